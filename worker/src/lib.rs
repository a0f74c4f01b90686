//! The worker role: the windows, counts and medians of its shards.
//!
//! An [`Operator`] turns one query's updates into changes to that worker's own top k. A worker stores nothing that
//! could be lost: a job that loses its operator is replaced by one that refills from the stream's log, or from a snapshot.

mod areas;
mod core;
mod courier;
mod graph_task;
mod graph_tasks;
mod keeping;
mod operator;
mod ranking;
mod routes;
mod serve;
mod shelf;
mod slots;
mod tasks;

pub use crate::core::WorkerCore;
pub use operator::Operator;
pub use serve::start;
