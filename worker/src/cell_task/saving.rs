//! Saves a worker's part of a snapshot. The operator is packed at once, and written a chunk at a time between rounds.

use crate::snapshot_policy::warn_not_saved;
use crate::snapshot_store::{PartWriter, SnapshotStore};
use gridtide_cells::{Operator, SNAPSHOT_FORMAT};
use gridtide_model::{GraphCursor, Position};
use gridtide_plans::Failure;
use gridtide_proto::internal::{CellPlan, Round, SnapshotPart};
use std::collections::VecDeque;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) struct Saver {
    store: Arc<SnapshotStore>,
    /// What every part that this task saves is of. Its `snapshot` is a seed that all the job's workers share.
    template: SnapshotPart,
    /// How many snapshots the feed had been asked for when the last was begun.
    asked: u64,
    unwritten: Option<Unwritten>,
}

struct Unwritten {
    writer: PartWriter,
    chunks: VecDeque<Vec<u8>>,
    /// The position that the part is as of.
    position: Position,
}

impl Saver {
    /// None if the job takes no snapshots.
    pub fn new(store: &Arc<SnapshotStore>, plan: &CellPlan) -> Option<Saver> {
        let template = SnapshotPart {
            format: SNAPSHOT_FORMAT,
            shards: plan.shards.clone(),
            ..plan.saves.clone()?
        };
        Some(Saver {
            store: store.clone(),
            template,
            asked: 0,
            unwritten: None,
        })
    }

    /// Whether a snapshot is to follow `round`.
    pub fn is_asked_by(&self, round: &Round) -> bool {
        round.frontier.is_some_and(|frontier| frontier.snapshots > self.asked)
    }

    /// Begins the part that is as of the end of `round`.
    pub fn begin(&mut self, operator: &Operator, round: &Round) {
        // The other workers' parts of the last snapshot would be of no use without this worker's.
        while self.advance() {}

        // Every worker comes to the same id for the snapshot, and to another for its part.
        let frontier = round.frontier.unwrap_or_default();
        self.asked = frontier.snapshots;
        let name_of_round = [frontier.feed, round.number].map(u64::to_le_bytes);
        let snapshot = xxh3_64_with_seed(name_of_round.as_flattened(), self.template.snapshot);
        let part = SnapshotPart {
            id: xxh3_64_with_seed(&self.template.shards, snapshot),
            snapshot,
            ..self.template.clone()
        };
        match self.store.begin_part(part) {
            Ok(writer) => {
                self.unwritten = Some(Unwritten {
                    writer,
                    chunks: operator.save().into(),
                    position: frontier.position(),
                });
            }
            Err(failure) => warn_not_saved(&failure),
        }
    }

    /// Writes one chunk, or completes the part. Tells whether there was anything to do.
    pub fn advance(&mut self) -> bool {
        let Some(unwritten) = self.unwritten.take() else {
            return false;
        };
        match unwritten.write_next() {
            Ok(rest) => self.unwritten = rest,
            Err(failure) => warn_not_saved(&failure),
        }
        true
    }
}

impl Unwritten {
    /// Returns what is still to be written.
    fn write_next(mut self) -> Result<Option<Unwritten>, Failure> {
        let Some(chunk) = self.chunks.pop_front() else {
            self.writer
                .finish(GraphCursor::at_position(self.position), vec![self.position.0])?;
            return Ok(None);
        };
        self.writer.put(&chunk)?;
        Ok(Some(self))
    }
}
