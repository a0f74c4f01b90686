//! Where a new owner could go on with a live computation.
//!
//! A checkpoint lets retention take the events before it. So for a query that makes a stream, the checkpoint must not
//! pass a result until that stream has it.

use super::GraphComputation;
use crate::graph_results::execution_mode::Reached;
use crate::jobs::{Snapshots, VersionCheckpoint};
use gridtide_model::{GraphCursor, Position, SnapshotId, StreamId};
use gridtide_proto::internal::Checkpoint;

/// How far a computation had come at one moment.
struct Mark {
    reached: Reached,
    /// The position in each stream.
    positions: Vec<Position>,
    is_finished: bool,
}

pub(super) struct Checkpoints {
    /// The latest mark that may become the checkpoint.
    settled: Option<Mark>,
    /// The oldest mark that waits for the made stream to get its results.
    waiting: Option<Mark>,
    /// The snapshot that the checkpoint names.
    snapshot: Option<SnapshotId>,
}

impl Checkpoints {
    pub fn new(snapshot: Option<SnapshotId>) -> Checkpoints {
        Checkpoints {
            settled: None,
            waiting: None,
            snapshot,
        }
    }

    pub fn names_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }
}

impl GraphComputation {
    /// Moves the checkpoint on, as far as results are safe from being needed again.
    pub(in crate::graph_results) fn settle(&mut self, is_safe: impl Fn(GraphCursor) -> bool) {
        // A new owner must come upon a failure again if the catalogue has not recorded it.
        let may_mark = self.log.is_filled() && self.failed_bindings.is_empty();
        let present = may_mark.then(|| Mark {
            reached: self.reached(),
            positions: self.positions(),
            is_finished: self.is_finished,
        });
        let checkpoints = &mut self.checkpoints;
        for mark in [checkpoints.waiting.take(), present].into_iter().flatten() {
            if is_safe(mark.reached.cursor) {
                checkpoints.settled = Some(mark);
            } else if checkpoints.waiting.is_none() {
                checkpoints.waiting = Some(mark);
            }
        }
    }

    /// Chooses the snapshot that the next checkpoint names. While none is on offer, as when its holder restarts, the
    /// last choice stays.
    pub(super) fn choose_checkpoint_snapshot(&mut self, snapshots: &Snapshots) {
        let of_nest = self.nesting.service.as_ref().map(|service| service.script);
        if let Some(script) = of_nest.or(self.script.as_ref().map(|script| script.hash))
            && let Some(settled) = &self.checkpoints.settled
            && let Some(best) = snapshots.best(self.subject(), script, settled.reached.cursor)
        {
            self.checkpoints.snapshot = Some(best.id);
        }
    }

    /// The query version's checkpoint in one of its streams.
    pub(in crate::graph_results) fn checkpoint(&self, stream: StreamId) -> Option<VersionCheckpoint> {
        let mark = self.checkpoints.settled.as_ref()?;
        let index = self.inputs.iter().position(|input| input.stream == stream)?;
        let checkpoint = Checkpoint {
            through: mark.positions[index].0,
            cause: None,
            cursor: Some(mark.reached.cursor.into()),
            finished: mark.is_finished,
            barrier: mark.reached.barrier.0,
            snapshot: self.checkpoints.snapshot.map_or(0, |snapshot| snapshot.0),
        };
        Some(VersionCheckpoint {
            query: self.query_version.query(),
            query_version: self.inputs[index].query_version,
            checkpoint,
        })
    }
}
