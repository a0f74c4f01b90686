//! A cell query from end to end. Nothing here does I/O, reads a clock or starts a thread.
//!
//! 1. On ingest, a [`Router`] turns each event into [`Updates`] for the workers that own its cells.
//! 2. On a worker, an [`Operator`] keeps the windows, and answers with [`Change`]s to its own best [`Candidate`]s.
//! 3. On the coordinator, a [`Merger`] ranks all workers' candidates in a [`RangeTree`] and makes each [`QueryResult`].
//!    It suggests a [`Floor`], below which the workers of a cluster do not report.
//!
//! The range tree, [`Halves`] and [`expression`] serve the SQL of `gridtide-sql` too, and so do static [`table`]s and
//! their [`regions`].

mod area;
mod areas;
mod arrivals;
mod candidate;
mod cell;
mod change;
mod distributor;
mod double_sum;
mod ends;
pub mod expression;
mod floor;
mod grid;
mod halves;
mod median;
mod merge;
mod operator;
mod query;
mod range_tree;
mod ranking;
mod rankings;
pub mod regions;
mod result;
mod router;
mod routes;
mod shard;
mod shortlist;
mod slots;
mod snapshot;
pub mod table;
mod taxis;
mod timetable;
mod update;
mod window;
mod within;
pub mod zone_names;

pub use candidate::Candidate;
pub use cell::Cell;
pub use change::Change;
pub use double_sum::DoubleSum;
pub use ends::{Ends, locate_ends};
pub use floor::{Floor, RoundRecord};
pub use grid::{Grid, Territory};
pub use halves::Halves;
pub use median::RunningMedian;
pub use merge::Merger;
pub use operator::Operator;
pub use query::{CellQuery, Measure};
pub use range_tree::RangeTree;
pub use rankings::Rankings;
pub use result::QueryResult;
pub use router::Router;
pub use shard::{SHARDS, Shard};
pub use snapshot::SNAPSHOT_FORMAT;
pub use update::Updates;
pub use within::{Circle, Rectangle, Within};
