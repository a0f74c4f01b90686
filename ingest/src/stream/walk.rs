//! A feed's way through its stream's log. Near the end it shares the batches that the leader has just applied.

use super::{Accepted, LogReader, StreamMachine};
use gridtide_consensus::LogStore;
use gridtide_model::{EntryIndex, VersionId};
use gridtide_proto::internal::QueryVersion;
use gridtide_storage::StorageError;
use std::collections::VecDeque;

const TAIL_TRIPS: usize = 64 * 1024;
const TAIL_ENTRIES: usize = 1024;

/// The memory that an entry takes from a row on, counted in trips. A trip takes about 200 bytes.
pub(super) fn weight(accepted: &Accepted, first_row: usize) -> usize {
    let rows = first_row..accepted.events.len();
    rows.len() + accepted.events.extra_bytes(rows) / 200
}

/// The accepted events of the latest entries, so that feeds need not decode them again.
#[derive(Default)]
pub(super) struct Tail {
    /// The tail has the events of every entry after this index.
    after: EntryIndex,
    entries: VecDeque<TailEntry>,
    /// The total `weight` of all entries that the tail has ever had.
    total_weight: usize,
}

struct TailEntry {
    accepted: Accepted,
    /// The tail's `total_weight` before this entry.
    weight_before: usize,
}

impl Tail {
    pub fn starting_after(index: EntryIndex) -> Tail {
        Tail {
            after: index,
            ..Tail::default()
        }
    }

    pub fn push(&mut self, accepted: Accepted) {
        let weight_before = self.total_weight;
        self.total_weight += weight(&accepted, 0);
        self.entries.push_back(TailEntry {
            accepted,
            weight_before,
        });
        while self.weight_from(self.entries.front()) > TAIL_TRIPS || self.entries.len() > TAIL_ENTRIES {
            let oldest = self.entries.pop_front().expect("the tail is over its limit");
            self.after = oldest.accepted.index;
        }
    }

    fn first_after(&self, index: EntryIndex) -> Option<&TailEntry> {
        let passed = self.entries.partition_point(|entry| entry.accepted.index <= index);
        self.entries.get(passed)
    }

    /// The weight of an entry and all that follow it.
    fn weight_from(&self, entry: Option<&TailEntry>) -> usize {
        entry.map_or(0, |entry| self.total_weight - entry.weight_before)
    }
}

/// A stream's committed log, as feeds read it.
pub(super) struct CommittedLog<'a> {
    pub store: &'a LogStore,
    pub applied: EntryIndex,
    pub machine: &'a StreamMachine,
    pub tail: &'a Tail,
}

pub(super) enum Stop {
    /// This job cannot go on, for this reason.
    Broken(String),
    Fault(StorageError),
}

impl From<StorageError> for Stop {
    fn from(fault: StorageError) -> Stop {
        Stop::Fault(fault)
    }
}

impl<'a> CommittedLog<'a> {
    pub fn query_version(&self, id: VersionId) -> Result<&'a QueryVersion, Stop> {
        let query_versions = self.machine.query_versions();
        query_versions
            .binary_search_by_key(&id, QueryVersion::id)
            .map(|index| &query_versions[index])
            .map_err(|_| Stop::Broken("its query version is gone".into()))
    }
}

pub(super) struct Walk {
    /// The last entry taken.
    pub index: EntryIndex,
    reader: Option<LogReader>,
}

impl Walk {
    pub fn after(index: EntryIndex) -> Walk {
        Walk { index, reader: None }
    }

    /// About how much is left to read, counted in trips, up to `most`. `open` is what is left of the last entry taken.
    pub fn backlog(&self, open: usize, most: usize, log: &CommittedLog) -> usize {
        if self.index < log.tail.after {
            return most;
        }
        let untaken = log.tail.weight_from(log.tail.first_after(self.index));
        most.min(untaken + open)
    }

    /// Moves on by at least one entry, and returns its events if it has any that this feed has not had.
    pub fn next_entry(&mut self, log: &CommittedLog) -> Result<Option<Accepted>, Stop> {
        if self.index >= log.tail.after {
            Ok(self.next_from_tail(log))
        } else {
            self.next_from_log(log)
        }
    }

    fn next_from_tail(&mut self, log: &CommittedLog) -> Option<Accepted> {
        let next = log.tail.first_after(self.index).map(|entry| entry.accepted.clone());
        self.index = next.as_ref().map_or(log.applied, |entry| entry.index);
        self.reader = None;
        next
    }

    fn next_from_log(&mut self, log: &CommittedLog) -> Result<Option<Accepted>, Stop> {
        let points = log.machine.restart_points();
        let passed = points.partition_point(|point| point.index() <= self.index);
        let Some(start) = points[..passed].last() else {
            return Err(Stop::Broken("retention has overtaken it".into()));
        };
        let reader = match self.reader.take().filter(|reader| reader.index() >= start.index()) {
            Some(reader) => reader,
            None => LogReader::new(log.store, start.index())?,
        };
        let reader = self.reader.insert(reader);
        let accepted = reader.read(log.store, log.applied)?;
        // A new reader begins at a restart point, and so may read entries that this walk has taken.
        let unseen = accepted.filter(|accepted| accepted.index > self.index);
        self.index = self.index.max(reader.index());
        Ok(unseen)
    }
}
