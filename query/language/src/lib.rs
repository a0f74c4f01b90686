//! Turns what users write (queries, durations, numbers, names) into plans and values, and back.
//!
//! ```
//! let query = gridtide_language::parse_query("areas(k = 5)").unwrap();
//! assert_eq!(
//!     gridtide_language::canonical_text(&query),
//!     "areas(k=5, cell=250, profit_window=15m, empty_window=30m)"
//! );
//! ```

mod arguments;
mod cell_query;
mod error;
mod explain;
mod fit;
mod geography;
pub mod graph;
mod minutes;
mod names;
mod quantity;
pub mod sql;
mod syntax;
mod zones;

pub use cell_query::{canonical_text, is_preset, parse_query, parse_query_for, stream_of};
pub use error::{QueryError, nearest};
pub use explain::explain;
pub use fit::{Surroundings, fit_to_columns, names_columns, put_table_remedy};
pub use geography::{Geography, parse_geography};
pub use gridtide_model::{TimeWriter, Zone, format_decimal, format_rfc3339, local_midnight, parse_decimal};
pub use minutes::{minute_warning, minute_warnings};
pub use names::{
    DEFAULT_STREAM, STREAM_PREFIX, check_name, check_source_name, check_table_name, check_user_name, parse_stream_name,
};
pub use quantity::{format_duration, parse_duration, parse_size};
pub use zones::{ZoneTable, column_of_names};
