//! What a format is given to open an input, and what it gives back.

use super::own::reading::{ColumnReader, KnownColumns, Purpose};
use super::pool::Source;
use super::time::DateOrder;
use super::trips::columns::{ColumnChoice, Contents};
use gridtide_language::Zone;
use gridtide_model::StreamColumns;
use gridtide_rdf::RdfFormat;

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The name of the stream that is fed. No other stream shares its blank nodes.
    pub stream: String,
    /// The zone of times that are written without one.
    pub zone: Zone,
    /// None if the order is to be told from the dates.
    pub date_order: Option<DateOrder>,
    /// The user's word on which columns hold a trip's fields.
    pub choices: Vec<ColumnChoice>,
    /// The stream's columns. Reading adds those that it finds.
    pub columns: KnownColumns,
    /// Refuse input that is no trips, unless the stream has columns of its own.
    pub wants_trips: bool,
    /// Leave out the columns that come along with trips, since nothing will read them.
    pub skips_other_columns: bool,
    /// The stream times its events by something else than their columns.
    pub may_lack_time: bool,
    /// A column of the stream that the caller fills in, so that rows with no header do not have it.
    pub added_column: Option<String>,
    /// Order all the inputs together by time.
    pub sort: bool,
}

impl ReadOptions {
    /// Whether what looks like RDF in `format` is rows all the same. A stream's own columns may be called `@id` or `ns:id`.
    pub fn takes_for_rows(&self, format: RdfFormat) -> bool {
        matches!(format, RdfFormat::JsonLd | RdfFormat::RdfJson) && self.columns.now().is_own
    }

    /// The columns that a row has in its order, if no header names others.
    pub(super) fn columns_in_rows(&self) -> StreamColumns {
        let mut columns = self.columns.now();
        if let Some(added) = self.added_column.as_ref().and_then(|name| columns.position(name)) {
            columns.list.remove(added);
        }
        columns
    }

    pub(super) fn reader_of_events(&self) -> ColumnReader {
        let needs_time = !self.may_lack_time;
        ColumnReader {
            known: self.columns.clone(),
            purpose: Purpose::Events { needs_time },
        }
    }

    pub(super) fn reader_beside_trips(&self) -> Option<ColumnReader> {
        (!self.skips_other_columns).then(|| ColumnReader {
            known: self.columns.clone(),
            purpose: Purpose::BesideTrips,
        })
    }
}

/// An input whose start has been understood.
pub(super) struct Reader {
    /// What the input has of a trip. None if it is empty, or has columns of its own.
    pub contents: Option<Contents>,
    pub has_rows: bool,
    /// Something that the user should know before the first row.
    pub notice: Option<String>,
    /// The input's syntax, if it is RDF.
    pub rdf: Option<RdfFormat>,
    pub source: Source,
}

impl Reader {
    pub fn empty() -> Reader {
        Reader {
            contents: None,
            has_rows: false,
            notice: None,
            rdf: None,
            source: Box::new(|| Ok(None)),
        }
    }
}
