//! Saves a worker's part of a snapshot. The operator is packed at once, and another thread writes it.

use crate::snapshot_writer::Writing;
use crate::spill_files::FileUses;
use crate::tasks::Resources;
use gridtide_cells::{Operator, SNAPSHOT_FORMAT};
use gridtide_model::GraphCursor;
use gridtide_proto::internal::{CellPlan, Round, SnapshotPart};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) struct Saver {
    /// What every part that this task saves is of. Its `snapshot` is a seed that all the job's workers share.
    template: SnapshotPart,
    /// How many snapshots the feed had been asked for when the last was begun.
    asked: u64,
    writing: Writing,
}

impl Saver {
    /// None if the job takes no snapshots.
    pub fn new(plan: &CellPlan) -> Option<Saver> {
        let template = SnapshotPart {
            format: SNAPSHOT_FORMAT,
            shards: plan.shards.clone(),
            ..plan.saves.clone()?
        };
        Some(Saver {
            template,
            asked: 0,
            writing: Writing::default(),
        })
    }

    /// Whether a snapshot is to follow `round`.
    pub fn is_asked_by(&self, round: &Round) -> bool {
        round.frontier.is_some_and(|frontier| frontier.snapshots > self.asked)
    }

    /// Begins the part that is as of the end of `round`.
    pub fn begin(&mut self, operator: &Operator, round: &Round, resources: &Resources) {
        // The other workers' parts of the last snapshot would be of no use without this worker's.
        self.writing.finish();

        // Every worker comes to the same id for the snapshot, and to another for its part.
        let frontier = round.frontier.unwrap_or_default();
        self.asked = frontier.snapshots;
        let name_of_round = [frontier.feed, round.number].map(u64::to_le_bytes);
        let snapshot = xxh3_64_with_seed(name_of_round.as_flattened(), self.template.snapshot);
        let part = SnapshotPart {
            id: xxh3_64_with_seed(&self.template.shards, snapshot),
            snapshot,
            cursor: Some(GraphCursor::at_position(frontier.position()).into()),
            positions: vec![frontier.position().0],
            ..self.template.clone()
        };
        let store = &resources.snapshot_store;
        let part = store.begin_part(part, FileUses::new(&store.spill_files));
        self.writing = resources
            .snapshot_writer
            .begin(part, operator.save().into_iter().map(Ok));
    }
}
