//! Fills a new operator from the parts of a snapshot, a chunk at a time, so that the thread's other jobs go on.

use crate::snapshot_store::{Chunks, SnapshotStore};
use gridtide_cells::{Change, Operator, SHARDS, Shard};
use gridtide_model::PartId;
use gridtide_plans::Failure;
use gridtide_proto::internal::{CellPlan, SnapshotPart};
use std::sync::Arc;

/// Restoring waits for the next round once it has caused this many changes, which bounds the size of an answer.
const MAX_UNSENT_CHANGES: usize = 256 * 1024;

pub(super) struct Restoring {
    store: Arc<SnapshotStore>,
    /// By shard: whether this worker has it.
    is_own: [bool; SHARDS],
    /// The ids of the parts that have not been opened.
    awaited: Vec<PartId>,
    /// The part that is being read.
    open: Option<Chunks>,
    /// The changes that the coordinator has yet to hear of.
    unsent: Vec<Change>,
}

impl Restoring {
    /// Has the parts fetched that are on other workers.
    pub fn new(store: &Arc<SnapshotStore>, plan: &CellPlan) -> Restoring {
        let mut is_own = [false; SHARDS];
        for shard in &plan.shards {
            is_own[Shard(*shard).index()] = true;
        }
        for source in &plan.resumes {
            store.want(source);
        }
        let parts = plan.resumes.iter().filter_map(|source| source.part.as_ref());
        Restoring {
            store: store.clone(),
            is_own,
            awaited: parts.map(SnapshotPart::id).collect(),
            open: None,
            unsent: Vec::new(),
        }
    }

    /// Opens a part that has arrived, or restores a chunk of the open one. Tells whether it could do either.
    pub fn advance(&mut self, operator: &mut Operator) -> Result<bool, Failure> {
        if self.unsent.len() >= MAX_UNSENT_CHANGES {
            return Ok(false);
        }
        let Some(chunks) = &mut self.open else {
            return self.open_next();
        };
        if chunks.is_at_end() {
            self.open = None;
            if self.awaited.is_empty() {
                operator.finish_restoring();
            }
            return Ok(true);
        }
        let chunk = chunks.read()?;
        match operator.restore(&chunk, |shard| self.is_own[shard.index()]) {
            Ok(changes) => self.unsent.extend(changes),
            Err(error) => {
                chunks.discard();
                return Err(Failure(error.to_string()));
            }
        }
        Ok(true)
    }

    fn open_next(&mut self) -> Result<bool, Failure> {
        let Some(place) = self.awaited.iter().position(|id| !self.store.is_on_its_way(*id)) else {
            return Ok(false);
        };
        self.open = Some(self.store.open_part(self.awaited.remove(place))?);
        Ok(true)
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.unsent)
    }

    /// Whether every part has been restored, and all its changes taken.
    pub fn is_done(&self) -> bool {
        self.awaited.is_empty() && self.open.is_none() && self.unsent.is_empty()
    }
}
