//! Rows, trips and RDF from files and pipes, as people have them.
//!
//! Each input is first *opened*: its wrapping is taken off, and its format, columns and notation are told from its
//! start. It then gives pieces, a pool of threads parses them, and [`Chunks`] hands the results on in order.
//!
//! The modules form layers. None uses a later layer, and no two use each other.
//!
//! | Layer | Modules | Job |
//! |---|---|---|
//! | 1. Basics | `error`, `advice`, `file`, `chunk`, `wanted` | What is read, and what comes of it |
//! | 2. Bytes | `wrapping`, `blocks`, `item_lines`, `quoted_breaks`, `lines` | From a file to a row on each line |
//! | 3. Values | `number`, `time`, `notation`, `bulk` | From the text of one field to its value, or of a whole column |
//! | 4. Flow | `pool`, `sort`, `sample`, `order`, `repeated_hour`, `pace` | Chunks on their way, of whose events only the time is read |
//! | 5. Events | `own`, then `trips` | Rows as events of their own columns, or as trips |
//! | 6. Readers | `reader`, `survey`, `choice` | What a format is given and gives back, and which of the two it reads |
//! | 7. Formats | `csv`, `json`, `columnar`, `graphs` | Pieces of one format, and how each is parsed |
//! | 8. Opening | `text`, `opened`, `single_rows` | Which format an input has |
//! | 9. Tables | `table` | A whole file as a static table |
//!
//! Layers 1 to 4 know no column. Neither do `csv::split` and the cursors of `columnar`, which cut rows into fields.
//!
//! A new format is a module in layer 7. If it has a row on each line, it implements `RowFormat`, and `LineFormat` for
//! trips, and `text::format_of` recognises it. Any other has an `open` that returns a `Reader`, which `opened::open`
//! calls; if it is binary, `wrapping::unwrap` recognises its first bytes. `docs/architecture.md` has the steps for a
//! syntax of RDF.
//!
//! REST bodies and brokers' messages come through [`read_bytes`], which takes no compression off.

mod advice;
mod blocks;
mod bulk;
mod choice;
mod chunk;
mod columnar;
mod csv;
mod error;
mod file;
mod graphs;
mod item_lines;
mod json;
mod lines;
mod notation;
mod number;
mod opened;
mod order;
mod own;
mod pace;
mod pool;
mod quoted_breaks;
mod reader;
mod repeated_hour;
mod sample;
mod single_rows;
mod sort;
mod survey;
mod table;
mod text;
mod time;
mod trips;
mod wanted;
mod wrapping;

pub use advice::Channel;
pub use chunk::{Chunk, Place, Unreadable};
pub use error::InputError;
pub use file::Input;
pub use graphs::read_static_graph;
pub(crate) use notation::shown;
pub use opened::{Opened, read_bytes};
pub use own::reading::KnownColumns;
pub use pace::{DueRows, Pace, Pacer};
pub use pool::{Chunks, Next};
pub use reader::ReadOptions;
pub use single_rows::SingleRows;
pub use table::{TableFile, read_table, read_table_bytes};
pub use time::DateFormat;
pub(crate) use time::parse_self_evident;
pub use trips::contents::{Contents, are_zoned};
pub use trips::coverage::Coverage;
pub use trips::ledger::{Ledger, RejectedRow};
pub use trips::naming::ColumnChoice;
pub use trips::writer::TripWriter;
pub use wanted::WantedColumns;
pub use wrapping::{is_columnar, is_compressed};
