//! The best candidates of one worker, in no order, and the changes to that set.
//!
//! A shortlist has all of the worker's candidates from some rank up, and at least its top k. Ordering them is left to the
//! merger, which has to order them among the other workers' anyway.

use crate::{Candidate, Cell, Change};
use gridtide_model::{Cause, Position};
use hashbrown::HashMap;

/// Below every candidate.
pub(crate) const LOWEST: Candidate = Candidate::route(Cell(0), Cell(0), 0, Position(0));
/// With fewer changes for one event, cancelling those that undo each other is not worth its cost.
const FEW_CHANGES: usize = 64;

pub(crate) struct Shortlist {
    /// By their latest trips, which no two candidates share.
    members: HashMap<Position, Candidate>,
    /// Exactly the ranked candidates from this one up are members.
    pub threshold: Candidate,
    changes: Vec<Change>,
    /// Where the changes of the present event begin. They have no cause yet.
    event_start: usize,
    /// How many changes the present event had after they were last cancelled against each other.
    net_changes: usize,
}

impl Shortlist {
    pub fn new() -> Shortlist {
        Shortlist {
            members: HashMap::new(),
            threshold: LOWEST,
            changes: Vec::new(),
            event_start: 0,
            net_changes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// In an order that differs from run to run.
    pub fn members(&self) -> Vec<Candidate> {
        self.members.values().copied().collect()
    }

    #[inline]
    pub fn insert(&mut self, candidate: Candidate) {
        self.members.insert(candidate.latest, candidate);
        self.record(candidate, true);
    }

    #[inline]
    pub fn remove(&mut self, candidate: Candidate) {
        self.members.remove(&candidate.latest);
        self.record(candidate, false);
    }

    /// Raises the threshold so that `keep` members are left, which must be some but not all. Returns the others.
    pub fn trim(&mut self, keep: usize) -> Vec<Candidate> {
        let mut members = self.members();
        self.threshold = *members.select_nth_unstable_by(keep - 1, |a, b| b.cmp(a)).1;
        let mut dropped = members.split_off(keep);
        dropped.sort_unstable_by_key(|candidate| candidate.latest);
        for candidate in &dropped {
            self.remove(*candidate);
        }
        dropped
    }

    #[inline]
    fn record(&mut self, candidate: Candidate, enters: bool) {
        self.changes.push(Change {
            cause: Cause::default(),
            enters,
            candidate,
        });
        if self.changes.len() - self.event_start >= FEW_CHANGES + 2 * self.net_changes {
            self.cancel_changes();
        }
    }

    /// Keeps only how each route or area left first and entered last in the present event. A gap in the data can expire
    /// millions of trips of a few routes at once.
    #[cold]
    fn cancel_changes(&mut self) {
        let key = |change: &Change| (change.candidate.cell, change.candidate.destination);
        let mut of_event = self.changes.split_off(self.event_start);
        of_event.sort_by_key(key);
        for own in of_event.chunk_by(|a, b| key(a) == key(b)) {
            self.changes.extend(own.first().filter(|first| !first.enters));
            self.changes.extend(own.last().filter(|last| last.enters));
        }
        self.net_changes = self.changes.len() - self.event_start;
    }

    /// Names the event that has caused the changes since the last call.
    #[inline]
    pub fn end_event(&mut self, cause: Cause) {
        for change in &mut self.changes[self.event_start..] {
            change.cause = cause;
        }
        self.event_start = self.changes.len();
        self.net_changes = 0;
    }

    /// The changes of the events that have ended since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.event_start = 0;
        std::mem::take(&mut self.changes)
    }
}
