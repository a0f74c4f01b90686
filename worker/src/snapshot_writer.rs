//! Writes the parts of snapshots that tasks have captured, a chunk at a time, on the worker's thread for snapshots.

use crate::snapshot_policy::warn_not_saved;
use crate::snapshot_store::PartWriter;
use crate::spill_files::lock;
use gridtide_plans::Failure;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>, Failure>> + Send>;

struct Unwritten {
    part: PartWriter,
    chunks: Chunks,
}

/// Empty once the part is complete, or has been given up.
type Slot = Mutex<Option<Unwritten>>;

/// The parts that wait to be written, oldest first. Each task has one at most.
#[derive(Default)]
pub(crate) struct SnapshotWriter(Mutex<VecDeque<Weak<Slot>>>);

/// A task's hold on the last part that it has handed over. A part whose task ends first is given up.
#[derive(Default)]
pub(crate) struct Writing(Arc<Slot>);

impl Writing {
    pub fn is_done(&self) -> bool {
        // The slot is locked only while a chunk is written.
        self.0.try_lock().is_ok_and(|slot| slot.is_none())
    }

    /// Writes the rest on the caller's thread.
    pub fn finish(&self) {
        while write_next(&self.0) {}
    }
}

impl SnapshotWriter {
    pub fn begin(
        &self,
        part: PartWriter,
        chunks: impl Iterator<Item = Result<Vec<u8>, Failure>> + Send + 'static,
    ) -> Writing {
        let chunks = Box::new(chunks);
        let slot = Arc::new(Mutex::new(Some(Unwritten { part, chunks })));
        lock(&self.0).push_back(Arc::downgrade(&slot));
        Writing(slot)
    }

    /// Does one step of the oldest part, and tells whether there was any.
    pub fn advance(&self) -> bool {
        let Some(oldest) = lock(&self.0).front().cloned() else {
            return false;
        };
        let has_more = oldest.upgrade().is_some_and(|slot| write_next(&slot));
        if !has_more {
            lock(&self.0).pop_front();
        }
        true
    }
}

/// Writes one chunk, or completes the part. Tells whether there is more to do.
fn write_next(slot: &Slot) -> bool {
    let mut slot = lock(slot);
    let Some(mut unwritten) = slot.take() else {
        return false;
    };
    let rest = match unwritten.chunks.next() {
        Some(chunk) => chunk
            .and_then(|chunk| unwritten.part.put(&chunk))
            .map(|()| Some(unwritten)),
        None => unwritten.part.finish().map(|()| None),
    };
    match rest {
        Ok(rest) => *slot = rest,
        Err(failure) => warn_not_saved(&failure),
    }
    slot.is_some()
}
