//! What a log asks of the state machine that its entries are applied to.

use crate::Attachment;
use bytes::Bytes;
use gridtide_storage::StorageError;

/// What a log's entries are applied to. It must decide by nothing but them.
pub trait StateMachine {
    /// How many bytes of entries are applied in one step, though never less than one entry. The replica is silent
    /// meanwhile, so this must take a small part of an election timeout.
    const APPLIED_BYTES_AT_ONCE: u64 = 4 << 20;

    /// Applies a committed entry, and tells whether to take a snapshot after it. Raft's own entries are not passed.
    fn apply(&mut self, index: u64, data: Bytes) -> Result<bool, String>;
    /// Begins a snapshot of the present state. The work on the last one has ended by then.
    fn snapshot(&mut self) -> SnapshotWork;
    /// Replaces the state by a snapshot that was taken after entry `index`. Its attachments are in the log's folder.
    fn restore(&mut self, index: u64, state: Bytes) -> Result<(), String>;
    /// The attachments that a snapshot names.
    fn attachments_of(&self, _state: &Bytes) -> Result<Vec<Attachment>, String> {
        Ok(Vec::new())
    }
    /// Reads the whole of an attachment in the log's folder, and fails if it is damaged.
    fn verify_attachment(&self, _attachment: &Attachment) -> Result<(), StorageError> {
        Ok(())
    }
}

/// What is left to do for a snapshot. It needs nothing of the state machine, which may go on meanwhile.
pub struct SnapshotWork {
    /// Makes the attachments durable, and gives the snapshot's bytes.
    pub finish: Box<dyn FnOnce() -> Result<Vec<u8>, StorageError> + Send>,
    /// The work would hold the replica up, so another thread does it.
    pub is_slow: bool,
}

impl SnapshotWork {
    /// For a snapshot that has been made already.
    pub fn done(state: Vec<u8>) -> SnapshotWork {
        SnapshotWork {
            finish: Box::new(move || Ok(state)),
            is_slow: false,
        }
    }
}
