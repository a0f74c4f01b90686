//! The worker role: it runs its share of each job, which holds the windows, counts, medians and joins.
//!
//! A worker stores nothing that could be lost. A job that loses a worker is replaced by one that fills its windows
//! again from the stream's log, or from a snapshot.

mod cell_task;
mod core;
mod graph_task;
mod recipient;
mod serve;
mod snapshot_policy;
mod snapshot_store;
mod snapshot_transfer;
mod snapshot_writer;
mod spill_files;
mod tasks;

pub use crate::core::WorkerCore;
pub use serve::start;
