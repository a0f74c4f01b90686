//! Conversions between generated messages and the types of `query/`, which know no message.
//!
//! A core converts what it receives as it takes the message in, and what it sends as it posts the message.

mod admission;
mod graph_jobs;
mod merge;
mod rdf;
mod results;
mod rows;
mod settings;

pub use rdf::{encode_solutions, solution};
pub use results::{MAX_SOLUTIONS_BYTES, SolutionsSize, TooLarge, cell_result, solutions};
pub use rows::{row, rows};
