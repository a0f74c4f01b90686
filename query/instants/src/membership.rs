//! How a runner hears who the members of its query group are.

use crate::hashing::HashMap;
use crate::{Archive, Failure, Kept, MemberChange};
use gridtide_model::MemberResult;
use std::collections::BTreeSet;

/// The members of a query group that have changed.
#[derive(Clone, Debug, Default)]
pub struct MembershipUpdate {
    pub entries: Vec<MemberChange>,
    /// With this update, the runner has every change up to this index of the catalogue.
    pub as_of: Option<u64>,
}

impl Failure {
    /// A member's constants are not those of its template.
    pub fn misfit() -> Failure {
        Failure("it does not fit its stored template; remove it and add it again".to_owned())
    }

    /// The last result of a member that has failed.
    pub fn of_member(&self, member: u32) -> MemberResult {
        MemberResult {
            member,
            failure: self.0.clone(),
            ..MemberResult::default()
        }
    }
}

/// The members that leave at a barrier that is still to come.
#[derive(Default)]
pub struct Departures {
    barrier_by_member: HashMap<u32, u64>,
    /// Each departure as its barrier and its member, earliest first.
    in_order: BTreeSet<(u64, u32)>,
}

impl Departures {
    pub fn schedule(&mut self, id: u32, barrier: u64) {
        self.barrier_by_member.insert(id, barrier);
        self.in_order.insert((barrier, id));
    }

    pub fn cancel(&mut self, id: u32) {
        if let Some(barrier) = self.barrier_by_member.remove(&id) {
            self.in_order.remove(&(barrier, id));
        }
    }

    /// Takes out the next member that leaves at `barrier` or before.
    pub fn pop_due(&mut self, barrier: u64) -> Option<u32> {
        let &(leaves_at, id) = self.in_order.first()?;
        if leaves_at > barrier {
            return None;
        }
        self.in_order.pop_first();
        self.barrier_by_member.remove(&id);
        Some(id)
    }
}

/// The openers whose first instant is still to come. They take no part until then.
#[derive(Default)]
pub struct Openings {
    waiting: HashMap<u32, MemberChange>,
    /// The barrier of the latest instant. None before the first.
    reached: Option<u64>,
}

impl Openings {
    /// Keeps a new member if it is such an opener, and otherwise gives it back.
    pub fn hold_back(&mut self, change: MemberChange) -> Option<MemberChange> {
        if change.opens_at <= self.reached {
            return Some(change);
        }
        self.waiting.insert(change.member, change);
        None
    }

    pub fn cancel(&mut self, id: u32) {
        self.waiting.remove(&id);
    }

    /// Keeps only how far the instants have come, so that a member that has opened is not taken for an opener again.
    /// The openers that still wait are named again after a snapshot.
    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.reached)
    }

    /// Takes out the openers that begin at an instant after this barrier.
    pub fn take_due(&mut self, barrier: u64) -> Vec<MemberChange> {
        if self.reached >= Some(barrier) {
            return Vec::new();
        }
        self.reached = Some(barrier);
        let due = self.waiting.extract_if(|_, change| change.opens_at <= Some(barrier));
        due.map(|(_, change)| change).collect()
    }
}
