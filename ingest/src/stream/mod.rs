//! A stream on an ingest node: a Raft group whose log holds what arrived.
//!
//! Every replica applies the log to a `machine`, which merges and admits events and keeps the `timeline` of queries and restart
//! points. On the leader, the `host` takes in batches through the `intake`, and its `leases` run a `feed` for each job.
//! Anything can be recomputed by a [`LogReader`], which applies the same log to another machine.

mod activity;
mod agreement;
mod cell_feed;
mod feed;
mod graph_feed;
mod host;
mod intake;
mod leases;
mod locator;
mod machine;
mod producers;
mod reader;
mod record_clock;
mod refill;
mod round_size;
mod seen;
mod source_watch;
mod timeline;
mod version_changes;
mod walk;

pub use graph_feed::Projector;
pub(crate) use host::Host;
pub(crate) use leases::StepLoad;
pub use machine::{Accepted, StreamMachine};
pub use reader::LogReader;

/// The start of the name of a stream's folder. The stream's id follows.
pub const FOLDER_PREFIX: &str = "stream-";
