//! Turns a stream's events into items, for the shares that have their groups.

use crate::StreamEnvironment;
use crate::items::Tag;
use gridtide_cells::expression::{Environment, EventInputs, Expression, Inputs};
use gridtide_instants::{Place, share_of};
use gridtide_language::sql::{Known, KnownStream, Route, Scan, SqlQuery, check_sql};
use gridtide_model::{Content, EventBatch, StreamColumns};
use gridtide_rdf::projected_batch::{ProjectedBatch, ProjectedBatchWriter};
use std::ops::Range;
use std::sync::Arc;

/// The most bytes that one event may give one scan. Each of a thousand expressions could copy a long text.
const MAX_ITEM_BYTES: usize = 1 << 20;
/// About what an event takes in a projected batch, with a short key and one argument.
const USUAL_EVENT_BYTES: usize = 32;

pub struct Selector {
    query: Arc<SqlQuery>,
    source: usize,
    shares: u32,
    environment: StreamEnvironment,
    /// The stream's columns that the query was last checked against, and why it does not fit them, if it does not.
    checked: Option<(StreamColumns, Option<String>)>,
    /// Buffers for the item that is being made.
    key: Vec<u8>,
    values: Vec<u8>,
    route: Vec<u8>,
}

impl Selector {
    /// A selector for the query's stream with the index `source`.
    pub fn new(query: &Arc<SqlQuery>, source: usize, shares: u32) -> Selector {
        Selector {
            query: query.clone(),
            source,
            shares: shares.max(1),
            environment: StreamEnvironment::default(),
            checked: None,
            key: Vec::new(),
            values: Vec::new(),
            route: Vec::new(),
        }
    }

    /// A projected batch of `rows` of `events` for each worker.
    pub fn select(&mut self, events: &EventBatch, rows: Range<usize>, place: Place) -> Vec<ProjectedBatch> {
        self.environment.follow(place.grid, place.timezone);
        let query = self.query.clone();
        let source = self.source;
        let scans = query.scans.iter().zip(&query.windows).zip(0..);
        let own_scans = scans.filter(|((_, window), _)| window.source == source);
        let mut readers: Vec<(u8, &Scan, EventInputs)> = own_scans
            .map(|((scan, _), number)| (number, scan, EventInputs::new(events, &scan.columns)))
            .collect();
        // A stream that has had only ticks has no columns yet.
        let has_events = rows.clone().any(|row| events.content(row) != Content::Tick);
        let misfit = if has_events { self.misfit(&place) } else { None };

        let mut writers: Vec<ProjectedBatchWriter> =
            (0..self.shares).map(|_| ProjectedBatchWriter::default()).collect();
        for writer in &mut writers {
            writer.reserve(rows.len() * USUAL_EVENT_BYTES);
        }
        for row in rows.clone() {
            let is_tick = events.content(row) == Content::Tick;
            for writer in &mut writers {
                writer.begin_event(events.time(row), (!is_tick).then_some(0));
            }
            if let Some(reason) = &misfit {
                fail(&mut writers, reason);
            } else if !is_tick {
                for (number, scan, inputs) in &mut readers {
                    inputs.row = row;
                    self.write_item(*number, scan, inputs, &mut writers);
                }
            }
            for writer in &mut writers {
                writer.end_event();
            }
        }
        place.project(events, rows, writers)
    }

    /// Why the query does not fit its stream, which has had events, if it does not.
    fn misfit(&mut self, place: &Place) -> Option<String> {
        let columns = place.columns?;
        if self.checked.as_ref().is_none_or(|(known, _)| known != columns) {
            let own_stream = &self.query.streams[self.source];
            let known = Known {
                streams: &|stream| (stream == own_stream).then(|| KnownStream::new(columns, place.grid, true)),
                ..Known::NOTHING
            };
            let reason = check_sql(&self.query.text, known).err().map(|error| {
                format!(
                    "it does not fit its stream: line {}, column {}: {}",
                    error.line, error.column, error.problem
                )
            });
            self.checked = Some((columns.clone(), reason));
        }
        self.checked.as_ref()?.1.clone()
    }

    /// With `LATEST BY`, the event that this one replaces may be in any group. So every other share hears of it too, and
    /// ingest need remember nothing.
    #[inline]
    fn write_item(&mut self, number: u8, scan: &Scan, inputs: &EventInputs, writers: &mut [ProjectedBatchWriter]) {
        let environment = &mut self.environment.environment;
        environment.begin_row();
        self.values.clear();
        if let Some(latest_by) = &scan.latest_by {
            let value = latest_by.evaluate(inputs, environment);
            if value.is_null() {
                return;
            }
            value.encode(&mut self.values);
        }
        let latest_len = self.values.len();

        let mut owners = 0..0;
        if scan
            .filter
            .as_ref()
            .is_none_or(|filter| filter.holds(inputs, environment))
        {
            let null_mark = (self.query.scans.len() > 1).then_some(number);
            write_key(&mut self.key, &scan.key, null_mark, inputs, environment);
            for value in &scan.values {
                value.evaluate(inputs, environment).encode(&mut self.values);
            }
            if self.key.len() + self.values.len() > MAX_ITEM_BYTES {
                return fail(
                    writers,
                    &format!("one event gives it over {MAX_ITEM_BYTES} bytes of values; select fewer long texts"),
                );
            }
            let only = |share: u32| share as usize..share as usize + 1;
            owners = match &scan.route {
                Route::ByKey => only(share_of(&self.key, self.shares)),
                Route::ByParts(parts) => {
                    write_key(&mut self.route, parts, None, inputs, environment);
                    only(share_of(&self.route, self.shares))
                }
                Route::ToAll => 0..writers.len(),
            };
            for writer in &mut writers[owners.clone()] {
                writer.item([&[Tag::Row(number).byte()], &self.key, &self.values]);
            }
        }
        if scan.latest_by.is_some() {
            for (_, writer) in writers
                .iter_mut()
                .enumerate()
                .filter(|(share, _)| !owners.contains(share))
            {
                writer.item([&[Tag::Replacement(number).byte()], &[], &self.values[..latest_len]]);
            }
        }
    }
}

/// Replaces `key` by the values of `parts`. NULL equals nothing in a join, so where scans are joined, each has a group of
/// its own for a key with a NULL. Such a key ends in `null_mark`.
#[inline]
pub(crate) fn write_key(
    key: &mut Vec<u8>,
    parts: &[Expression],
    null_mark: Option<u8>,
    inputs: &impl Inputs,
    environment: &mut Environment,
) {
    key.clear();
    let mut has_null = false;
    for part in parts {
        part.inspect(inputs, environment, |value| {
            has_null |= value.is_null();
            value.encode(key);
        });
    }
    if has_null {
        key.extend(null_mark);
    }
}

#[cold]
fn fail(writers: &mut [ProjectedBatchWriter], reason: &str) {
    for writer in writers {
        writer.item([&[Tag::Failure.byte()], reason.as_bytes(), &[]]);
    }
}
