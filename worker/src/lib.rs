//! The worker role: the windows, counts and medians of its shards.
//!
//! An [`Operator`] turns one query's updates into changes to that worker's own top k. A worker stores nothing: a job
//! that loses its operator is replaced by one that refills from the stream's log.

mod areas;
mod core;
mod graph_task;
mod graph_tasks;
mod operator;
mod ranking;
mod routes;
mod serve;
mod tasks;

pub use crate::core::WorkerCore;
pub use operator::Operator;
pub use serve::start;
