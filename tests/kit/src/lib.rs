//! What tests and benchmarks share. Everything here panics on failure, with what went wrong.

pub mod brute_force;
mod cluster;
mod collector;
mod data;
pub mod graphs;
mod process;
pub mod random;
pub mod sql;

pub use cluster::{Cluster, Node};
pub use collector::Collector;
pub use data::{read_data, test_data, without_delay};
pub use process::{Gridtide, Process, Signal, memory_mb, signal, wait_for};
