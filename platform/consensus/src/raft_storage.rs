//! A [`LogStore`] as the `raft` crate wants it.

use crate::LogStore;
use gridtide_storage::StorageError;
use raft::eraftpb::{ConfState, Entry, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage};
use std::cell::RefCell;

pub(crate) struct RaftStorage {
    pub log: LogStore,
    /// As of the last applied entry.
    pub members: ConfState,
    /// `raft` panics on errors it does not expect, so a failed read is kept here for the driver to report.
    pub fault: RefCell<Option<StorageError>>,
}

impl RaftStorage {
    fn defer<T>(&self, read: Result<T, StorageError>, instead: raft::StorageError) -> raft::Result<T> {
        read.map_err(|fault| {
            self.fault.replace(Some(fault));
            instead.into()
        })
    }
}

impl Storage for RaftStorage {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.log.hard_state(), self.members.clone()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low < self.log.first_index() {
            return Err(raft::StorageError::Compacted.into());
        }
        let mut entries = Vec::new();
        let mut room = max.into().unwrap_or(u64::MAX);
        while low + (entries.len() as u64) < high && (room > 0 || entries.is_empty()) {
            let read = self.defer(
                self.log.entries(low + entries.len() as u64, high, room),
                raft::StorageError::Compacted,
            )?;
            room = room.saturating_sub(read.iter().map(|entry| entry.data.len() as u64).sum());
            entries.extend(read);
        }
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if index + 1 < self.log.first_index() {
            Err(raft::StorageError::Compacted.into())
        } else if index > self.log.last_index() {
            Err(raft::StorageError::Unavailable.into())
        } else {
            self.defer(self.log.term(index), raft::StorageError::Compacted)
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.log.first_index())
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.log.last_index())
    }

    /// The oldest snapshot, not the latest: the follower then gets the whole retained log as ordinary entries.
    fn snapshot(&self, _at_least: u64, follower: u64) -> raft::Result<Snapshot> {
        let oldest = self.log.snapshot(self.log.first_index() - 1);
        let mut snapshot = self.defer(oldest, raft::StorageError::SnapshotTemporarilyUnavailable)?;
        // `raft` ignores a snapshot that does not list its receiver, and this one may be from before it joined.
        let members = snapshot.mut_metadata().mut_conf_state();
        if !members.voters.contains(&follower) && !members.learners.contains(&follower) {
            members.learners.push(follower);
        }
        Ok(snapshot)
    }
}
