//! The events in a request or a message. Content types cannot be trusted, so the format is told from the text.

use crate::text::undeclared;
use gridtide_formats::input::{Channel, InputError, KnownColumns, ReadOptions, is_columnar, read_bytes};
use gridtide_formats::rdf::{detect_format, read_events, read_line_events};
use gridtide_language::Zone;
use gridtide_model::{Decimal, EventBatch, Settings};
use gridtide_proto::v1::{RejectReason, Rejection, Stream};
use gridtide_rdf::{RdfDocument, RdfFormat};
use tonic::Status;

const MAX_EVENTS: usize = 1_000_000;
/// Every row takes room in every column of its stream, so short rows can take far more memory than their text.
const MAX_EVENT_BYTES: usize = 256 << 20;

/// How input for a stream is read, as it is now.
pub(crate) fn options_for(stream: &Stream) -> Result<ReadOptions, Status> {
    let settings = Settings::from(&stream.settings.clone().unwrap_or_default());
    Ok(ReadOptions {
        zone: Zone::named(&settings.timezone).map_err(Status::internal)?,
        wants_trips: !stream.takes_own_columns(),
        may_lack_time: settings.stamp_on_arrival,
        columns: KnownColumns::new(settings.columns),
        channel: Channel::WithoutOptions,
        ..ReadOptions::default()
    })
}

/// The rows of a text that are no events. Only those of a stream's own columns are rejected alone.
#[derive(Clone, Default)]
pub(crate) struct Unreadable {
    pub count: usize,
    /// The place and the cause of the first.
    pub first: String,
}

#[derive(Default)]
pub(crate) struct Read {
    pub events: EventBatch,
    pub unreadable: Unreadable,
}

impl From<EventBatch> for Read {
    fn from(events: EventBatch) -> Read {
        let unreadable = Unreadable::default();
        Read { events, unreadable }
    }
}

/// RDF in any format, or rows or trips as CSV or JSON lines. `origin` scopes blank nodes.
pub(crate) fn read(text: &str, options: &ReadOptions, origin: &[u8]) -> Result<Read, String> {
    let zone = &options.zone;
    if let Some(events) = read_line_events(text.as_bytes(), zone, origin) {
        return Ok(events.into());
    }
    let is_empty_object = text
        .trim()
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start() == "}");
    let format = detect_format(text.as_bytes());
    let format = format.or(is_empty_object.then_some(RdfFormat::RdfJson));
    let Some(format) = format.filter(|format| !options.takes_for_rows(*format)) else {
        return read_rows(text.as_bytes(), options);
    };
    let document = RdfDocument {
        text: undeclared(text),
        format: Some(format),
        base_iri: None,
    };
    let events = read_events(document, zone, origin).map_err(|error| error.to_string())?;
    Ok(events.into())
}

/// Rows or trips, as text or in a columnar format.
pub(crate) fn read_rows(body: &[u8], options: &ReadOptions) -> Result<Read, String> {
    let is_own = || options.columns.now().is_own;
    let unfit = InputError::into_problem;
    let unrecognised = |error: InputError| {
        if is_own() || is_columnar(body) {
            return unfit(error);
        }
        let kind = if options.wants_trips { "trips" } else { "rows" };
        format!("it is no RDF that can be recognised, and as {kind}: {}", unfit(error))
    };
    let mut read = Read::default();
    for chunk in read_bytes(body, options).map_err(unrecognised)? {
        let chunk = chunk.map_err(unfit)?;
        if read.unreadable.count == 0
            && let Some(row) = chunk.unreadable.first()
        {
            let problem = format!("line {}: {}", row.place.line, row.reason);
            if !is_own() {
                return Err(problem);
            }
            read.unreadable.first = problem;
        }
        read.unreadable.count += chunk.unreadable.len();
        let rows = read.events.len() + chunk.events.len();
        if rows > MAX_EVENTS {
            return Err(format!(
                "a request has at most {MAX_EVENTS} trips or rows; send several"
            ));
        }
        let schema = chunk.events.schema();
        if schema.has_user_columns() && rows * schema.columns().len() * size_of::<Decimal>() > MAX_EVENT_BYTES {
            return Err(format!(
                "its rows take more than {MAX_EVENT_BYTES} bytes in their columns; send fewer at once"
            ));
        }
        read.events.extend_from(&chunk.events, 0..chunk.events.len());
    }
    if read.events.is_empty() && read.unreadable.count > 0 {
        return Err(read.unreadable.first);
    }
    // Any one line of text passes for a header of CSV, and must not vanish without a word.
    if read.events.is_empty() && is_own() && !matches!(body.trim_ascii(), b"" | b"[]") {
        return Err("it has no row; give JSON objects, or CSV with a header and rows".to_owned());
    }
    Ok(read)
}

/// Why a stream turned an event down.
pub(crate) fn explain(rejection: &Rejection) -> &'static str {
    match rejection.reason() {
        RejectReason::Late => {
            "it is from before the stream's clock; send in order of time, or raise the stream's lateness"
        }
        RejectReason::Jump => "it is far ahead of those after it",
        RejectReason::Future => "it is more than a day in the future",
        _ => "it has no time, and the stream is timed by its data",
    }
}
