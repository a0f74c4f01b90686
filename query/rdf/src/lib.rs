//! RDF as gridtide holds it: terms as tagged text, and graphs and tables as bytes. Nothing here opens a file, reads a
//! clock or parses a syntax of RDF; the parsers are in `gridtide-formats`.

mod allowance;
mod columns;
mod document;
mod event;
mod graph;
#[cfg(test)]
mod packed_tests;
pub mod projected_batch;
pub mod removal;
pub mod row;
pub mod statics;
mod table;
pub mod term;
mod trip;
mod varint;

pub use allowance::{Allowance, Overspent};
pub use columns::{ColumnGraphs, NAMESPACE as COLUMN_NAMESPACE, Plain, column_predicate, write_literal};
pub use document::{RdfDocument, RdfFormat};
pub use event::{event_of, named_event_of};
pub use graph::{GraphWriter, check_packed_graphs, event_triples, triples};
pub use table::Table;
pub use term::{GENERATED_AT_TIME, Term};
pub use trip::{TripGraphs, parse_time, write_trip_quads};
