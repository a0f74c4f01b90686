//! Seeded SQL queries and streams, and their results by brute force. It shares no logic with the engine.

mod brute_force;
mod events;
mod expressions;
mod queries;

pub use brute_force::{Shown, results, shown};
pub use events::{Row, Value, batch, columns, json_lines, rows};
pub use queries::{Query, query};
