//! Trips from files and pipes.
//!
//! A source cuts its input into pieces, a pool of threads parses them, and [`Chunks`] hands the results on in order.

mod blocks;
mod chunk;
mod csv;
mod error;
mod field;
mod ledger;
mod pace;
mod pool;
mod sort;
mod source;
mod time;

pub use chunk::{Chunk, Place, Unreadable};
pub use csv::write::TripWriter;
pub use error::InputError;
pub use ledger::{Ledger, RejectedRow};
pub use pace::{Pace, Pacer};
pub use pool::{Chunks, Next};
pub use source::{Input, ReadOptions, read};
