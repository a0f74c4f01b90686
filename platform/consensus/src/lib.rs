//! A replicated log over a state machine. The coordinators' catalogue is one, and so is every stream.
//!
//! A [`Replica`] drives the `raft` crate: messages and ticks go in, messages come out, and committed entries reach a
//! [`StateMachine`]. Its [`LogStore`] keeps entries in checksummed segments, and keeps every snapshot since the oldest
//! retained entry, so that a reader can start at any of them. All files go through a [`Disk`], which tests replace.

mod attachments;
mod log_folder;
mod machine;
mod raft_storage;
mod replica;
mod segment;
mod sent_snapshots;
mod store;
mod wire;

pub use attachments::{ATTACHMENT_PREFIX, Attachment};
pub use log_folder::LogFolder;
pub use machine::{SnapshotWork, StateMachine};
pub use replica::{Replica, ReplicaSettings};
pub use store::LogStore;
pub use wire::Outgoing;
