//! Results as text. `gridtide run` and `gridtide query watch` both write through a [`Sink`], so their bytes agree.

mod board;
mod csv;
mod csv_field;
mod debs;
mod geojson;
mod graph;
mod json;
mod messages;
mod options;
mod packed_text;
mod parquet;
mod places;
mod printer;
mod sink;
mod sql;
mod standard;
mod subject;
mod table;
mod text;

pub use board::Board;
pub use csv_field::CsvText;
pub use geojson::Features;
pub use graph::GraphSubject;
pub use messages::{Body, Message, Messages, Style};
pub use options::{Format, Selection};
pub use packed_text::{Chunks, PackedText};
pub use parquet::ParquetFiles;
pub use sink::{Destination, Sink, Writer};
pub use subject::Subject;
pub use table::align;
