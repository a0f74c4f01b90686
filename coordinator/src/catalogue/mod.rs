//! The coordinators' state machine: members, streams, queries, users, static graphs and tables, connectors, checkpoints
//! and placement.
//!
//! A stream does not wait for this log. A command that bears on a stream leaves a barrier for it, and takes effect
//! where the stream's own log gets that barrier.
//!
//! This file applies the log's entries and takes snapshots. Each entry is a command, which `edit` hands to the file for
//! its subject. Stored logs are applied again at every start, so a command must always do the same to the same state.

mod connectors;
mod edit;
mod enrolment;
mod entries;
mod failures;
mod find;
mod graph_queries;
mod graphs;
mod memberships;
mod nodes;
mod observer_checkpoints;
mod placing;
mod pool;
mod queries;
mod registration;
mod streams;
mod tables;
#[cfg(test)]
pub(crate) mod tests;
mod users;
mod vetoes;

pub(crate) use connectors::{connectors, find_connector, find_twin, no_such_connector};
pub(crate) use enrolment::check_count;
pub use enrolment::enrol;
pub(crate) use find::{Found, find_query, find_stream, tied_names};
pub(crate) use graph_queries::{cut_of, made_stream, next_epoch};
pub(crate) use graphs::{dependants, outdated_versions};
pub(crate) use tables::{no_such_table, table_schema};
pub(crate) use users::{check_may_read, no_such_user};
pub(crate) use vetoes::{can_be_vetoed, vetoing_queries};

use crate::registry::{ConnectorIndex, Registry};
use bytes::Bytes;
use edit::Edit;
use gridtide_consensus::StateMachine;
use gridtide_model::BarrierId;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Catalogue, Command};
use prost::Message;
use std::collections::BTreeSet;
use tonic::Status;

/// A registry of this size takes too long to store on the core's thread.
const LARGE_REGISTRY_BYTES: usize = 4 << 20;
/// About what an entry takes in the log besides its command.
const ENTRY_OVERHEAD_BYTES: usize = 32;
/// About how many times smaller the registry is in a snapshot than in memory.
const REGISTRY_SHRINKAGE: usize = 16;

/// On success, the streams that must have their barriers before the command counts as done.
pub(crate) type Outcome = Result<BTreeSet<String>, Status>;

#[derive(Default)]
pub(crate) struct CatalogueMachine {
    pub state: Catalogue,
    pub registry: Registry,
    /// The log index and outcome of each command that was applied since the owner last took this list.
    pub outcomes: Vec<(BarrierId, Outcome)>,
    /// The indexes of the last two snapshots. The log is kept from the older, for followers that are a little behind.
    pub snapshots: [u64; 2],
    /// Set by any change other than a report of progress. The owner clears it when it has looked.
    pub has_news: bool,
    /// How many bytes are logged between snapshots, unless a snapshot is larger.
    snapshot_spacing: usize,
    /// How many more bytes may be logged before the next snapshot is due.
    bytes_to_snapshot: usize,
}

impl StateMachine for CatalogueMachine {
    fn apply(&mut self, index: u64, data: Bytes) -> Result<bool, String> {
        self.bytes_to_snapshot = self.bytes_to_snapshot.saturating_sub(data.len() + ENTRY_OVERHEAD_BYTES);
        let kind = Command::decode(data).map_err(|error| error.to_string())?.kind;
        let is_only_progress = matches!(kind, Some(Kind::Progress(_) | Kind::RecordConnectors(_)));
        self.has_news |= !is_only_progress;

        let command = kind.ok_or("it is of a kind that only a newer gridtide knows")?;
        let barrier = BarrierId(index);
        let outcome = Edit::new(&mut self.state, &mut self.registry, barrier).apply(command);
        self.outcomes.push((barrier, outcome));

        let is_snapshot_due = self.bytes_to_snapshot == 0;
        if is_snapshot_due {
            self.note_snapshot(index);
        }
        Ok(is_snapshot_due)
    }

    fn snapshot(&self) -> Vec<u8> {
        encode_snapshot(self.state.clone(), &self.registry)
    }

    fn slow_snapshot(&self) -> Option<Box<dyn FnOnce() -> Vec<u8> + Send>> {
        if self.registry.bytes <= LARGE_REGISTRY_BYTES {
            return None;
        }
        let state = self.state.clone();
        let registry = self.registry.clone();
        Some(Box::new(move || encode_snapshot(state, &registry)))
    }

    fn restore(&mut self, index: u64, state: Bytes) -> Result<(), String> {
        let unreadable = |problem: String| format!("the snapshot at entry {index} is unreadable: {problem}");
        self.state = Catalogue::decode(state).map_err(|error| unreadable(error.to_string()))?;
        let registry_parts = std::mem::take(&mut self.state.registry);
        self.registry = Registry::load(&registry_parts).map_err(unreadable)?;
        self.registry.connectors = ConnectorIndex::of(&self.state);
        self.note_snapshot(index);
        self.has_news = true;
        Ok(())
    }
}

impl CatalogueMachine {
    pub fn new(snapshot_spacing: u64) -> CatalogueMachine {
        CatalogueMachine {
            snapshot_spacing: snapshot_spacing as usize,
            ..CatalogueMachine::default()
        }
    }

    /// Records a snapshot at `index`. The next is due once the log has grown by at least this one's size, so that
    /// writing snapshots never costs much more than writing the log.
    fn note_snapshot(&mut self, index: u64) {
        self.snapshots = [self.snapshots[1], index];
        let snapshot_bytes = self.state.encoded_len() + self.registry.bytes / REGISTRY_SHRINKAGE;
        self.bytes_to_snapshot = self.snapshot_spacing.max(snapshot_bytes);
    }
}

/// A snapshot is the catalogue with its `registry` field filled in. In memory that field is empty.
fn encode_snapshot(mut state: Catalogue, registry: &Registry) -> Vec<u8> {
    state.registry = registry.save();
    state.encode_to_vec()
}
