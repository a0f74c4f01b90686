//! What a format is given to open an input, and what it gives back.

use super::advice::Channel;
use super::notation::Notation;
use super::own::reading::{ColumnReader, KnownColumns, Purpose};
use super::pool::Source;
use super::time::DateFormat;
use super::trips::contents::Contents;
use super::trips::layout::Layout;
use super::trips::naming::{ColumnChoice, Naming};
use super::wanted::WantedColumns;
use gridtide_language::Zone;
use gridtide_model::StreamColumns;
use gridtide_rdf::RdfFormat;

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The name of the stream that is fed. No other stream shares its blank nodes.
    pub stream: String,
    /// The zone of times that are written without one.
    pub zone: Zone,
    /// The user's word on how dates are written. Without one, their order is told from the dates.
    pub dates: DateFormat,
    /// Decides what a refusal advises.
    pub channel: Channel,
    /// The user's word on which columns hold a trip's fields.
    pub choices: Vec<ColumnChoice>,
    /// The stream's columns. Reading adds those that it finds.
    pub columns: KnownColumns,
    /// Refuse input that is no trips, unless the stream has columns of its own.
    pub wants_trips: bool,
    /// The columns of trips that anything will read.
    pub wanted: WantedColumns,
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

    /// The notation of an input that has shown nothing of its own.
    pub(super) fn notation(&self) -> Notation {
        Notation {
            zone: self.zone.clone(),
            dates: self.dates.clone(),
            decimal_comma: false,
            channel: self.channel,
        }
    }

    pub(super) fn reader_of_events(&self) -> ColumnReader {
        let needs_time = !self.may_lack_time;
        self.column_reader(Purpose::Events { needs_time })
    }

    /// Makes the columns of zones' names known before any trip has one, so that a query may name them.
    pub(super) fn expect_zone_texts(&self, layout: &Layout) {
        if layout.has_free_zones() && self.wanted.has_others() {
            self.columns.add_texts(&gridtide_model::ZONE_TEXT_COLUMNS);
        }
    }

    pub(super) fn reader_beside_trips(&self) -> Option<ColumnReader> {
        self.wanted
            .has_others()
            .then(|| self.column_reader(Purpose::BesideTrips))
    }

    fn column_reader(&self, purpose: Purpose) -> ColumnReader {
        ColumnReader {
            known: self.columns.clone(),
            purpose,
            dates: self.dates.clone(),
            channel: self.channel,
        }
    }

    /// What decides which columns hold a trip's fields.
    pub(super) fn naming(&self) -> Naming<'_> {
        Naming {
            choices: &self.choices,
            wants_trips: self.wants_trips || !self.choices.is_empty(),
            channel: self.channel,
        }
    }
}

/// What the events in RDF are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Graphs {
    /// Named graphs, each of which should have a time.
    Named,
    /// Whole documents.
    Untimed,
}

/// An input whose start has been understood.
pub(super) struct Reader {
    /// What the input has of a trip. None if it is empty, or has columns of its own.
    pub contents: Option<Contents>,
    pub has_rows: bool,
    /// Whether its times, or some of them, have no offset.
    pub has_local_times: bool,
    /// What the user should know before the first row.
    pub notices: Vec<String>,
    /// None unless the input is RDF.
    pub rdf: Option<Graphs>,
    pub source: Source,
}

impl Reader {
    pub fn empty() -> Reader {
        Reader {
            contents: None,
            has_rows: false,
            has_local_times: false,
            notices: Vec::new(),
            rdf: None,
            source: Box::new(|| Ok(None)),
        }
    }
}
