//! Seeded SQL queries and streams, and their results by brute force. It shares no logic with the engine.

mod brute_force;
mod crossings;
mod events;
mod expressions;
mod queries;
mod tables;
mod variations;

pub use brute_force::{Shown, results, results_with_table, shown};
pub use crossings::Crossings;
pub use events::{Row, Value, batch, columns, json_lines, rows};
pub use queries::{Query, query, query_with_single_row, query_with_table};
pub use tables::{TABLE, Table, Versions};
pub use variations::vary;
