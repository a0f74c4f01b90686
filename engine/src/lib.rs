//! The data structures that every role shares. Nothing here does I/O, reads a clock or starts a thread.
//!
//! A [`Trip`] becomes [`Update`]s for the workers that own its cells. A worker answers with [`Change`]s to its
//! best [`Candidate`]s, and the coordinator ranks those in a [`RangeTree`] to make a [`QueryResult`].

mod batch;
mod candidate;
mod change;
mod columns;
mod content;
mod grid;
mod label;
mod median;
mod query;
mod range_tree;
mod rankings;
mod result;
mod shard;
mod sweep;
mod trip;
mod units;
mod update;
mod warm;
mod window;

pub use batch::TripBatch;
pub use candidate::Candidate;
pub use change::Change;
pub use columns::DecodeError;
pub use content::Content;
pub use grid::{Cell, Grid, Rectangle, Territory};
pub use label::Label;
pub use median::RunningMedian;
pub use query::{CellQuery, Measure};
pub use range_tree::RangeTree;
pub use rankings::Rankings;
pub use result::{Cause, QueryResult};
pub use shard::{SHARDS, Shard};
pub use sweep::make_room;
pub use trip::{MISSING, Number, Text, Trip};
pub use units::{Cents, Millis, Point, Position, Window};
pub use update::{Action, Update};
pub use warm::warm;
pub use window::SlidingWindow;
