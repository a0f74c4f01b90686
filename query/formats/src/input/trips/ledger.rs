//! Traces a rejected event back to its line. A stream names it only by its offset among all that were sent.

use super::writer::TripWriter;
use crate::input::blocks::recycle;
use crate::input::chunk::{Chunk, Place};
use crate::input::quoted_breaks::with_breaks;
use gridtide_language::{Zone, format_duration, format_rfc3339};
use gridtide_model::{Content, Datum, EventBatch, Position, RejectReason, Rejection, Trips};
use std::collections::VecDeque;

/// A trip is judged before this many more have been.
const UNDECIDED_TRIPS: u64 = 256;

pub struct RejectedRow {
    pub place: Place,
    pub reason: RejectReason,
    pub detail: String,
    /// The line, without its newline.
    pub text: Vec<u8>,
}

struct Entry {
    /// The offset of the chunk's first trip.
    offset: u64,
    chunk: Chunk,
    /// Where each line of the chunk's text ends. It is empty until a line is needed.
    line_ends: Vec<usize>,
}

impl Entry {
    /// The event in `row` as it was read, or written anew if that text is not kept.
    fn text_of(&mut self, row: usize, writer: &mut TripWriter) -> Vec<u8> {
        let events = &self.chunk.events;
        if let Content::Graph { .. } = events.content(row) {
            let mut quads = String::new();
            gridtide_rdf::write_trip_quads(&mut quads, events, row..row + 1, Position(self.offset));
            return quads.trim_end().as_bytes().to_vec();
        }
        if self.chunk.text.is_empty() && events.is_own_event(row) {
            return json_line(events, row);
        }
        if self.chunk.text.is_empty() {
            return writer.line(&Trips::of(events).trip(row));
        }
        let index = self.chunk.places[row].line - self.chunk.start.line;
        with_breaks(self.line(index as usize)).into_owned()
    }

    /// The line of the chunk's text with this index, without its newline.
    fn line(&mut self, index: usize) -> &[u8] {
        if self.line_ends.is_empty() {
            self.line_ends.extend(memchr::memchr_iter(b'\n', &self.chunk.text));
        }
        let start = if index == 0 { 0 } else { self.line_ends[index - 1] + 1 };
        &self.chunk.text[start..self.line_ends[index]]
    }
}

/// The recent chunks of one producer.
pub struct Ledger {
    entries: VecDeque<Entry>,
    next_offset: u64,
    writer: TripWriter,
}

impl Ledger {
    pub fn new(zone: Zone) -> Ledger {
        Ledger {
            entries: VecDeque::new(),
            next_offset: 0,
            writer: TripWriter::new(zone),
        }
    }

    /// The offset of the next chunk's first trip.
    pub fn next_offset(&self) -> u64 {
        self.next_offset
    }

    /// Takes the next chunk, and returns its unreadable rows.
    pub fn record(&mut self, mut chunk: Chunk) -> Vec<RejectedRow> {
        let unreadable = std::mem::take(&mut chunk.unreadable).into_iter();
        let offset = self.next_offset;
        self.next_offset += chunk.events.len() as u64;
        if self.next_offset > offset {
            self.entries.push_back(Entry {
                offset,
                chunk,
                line_ends: Vec::new(),
            });
        }
        unreadable
            .map(|row| RejectedRow {
                place: row.place,
                reason: RejectReason::Unreadable,
                detail: row.reason,
                text: with_breaks(&row.text).into_owned(),
            })
            .collect()
    }

    /// Lets go of what cannot be rejected any more, now that the stream has had all trips before `offset`.
    pub fn settle(&mut self, offset: u64) {
        while self
            .entries
            .get(1)
            .is_some_and(|next| next.offset + UNDECIDED_TRIPS <= offset)
        {
            let settled = self.entries.pop_front().expect("there are two");
            recycle(settled.chunk.text);
        }
    }

    /// None if the chunk of the rejected event is not kept.
    pub fn trace(&mut self, rejection: &Rejection) -> Option<RejectedRow> {
        let index = self
            .entries
            .partition_point(|entry| entry.offset <= rejection.offset)
            .checked_sub(1)?;
        let entry = &mut self.entries[index];
        let row = (rejection.offset - entry.offset) as usize;
        let place = *entry.chunk.places.get(row)?;
        Some(RejectedRow {
            place,
            reason: rejection.reason,
            detail: explain(rejection, &entry.chunk.events, row),
            text: entry.text_of(row, &mut self.writer),
        })
    }
}

fn json_line(events: &EventBatch, row: usize) -> Vec<u8> {
    let member = |(name, value): (&str, Datum)| {
        let name = serde_json::Value::from(name);
        match value {
            Datum::Number(_) | Datum::Boolean(_) => format!("{name}:{value}"),
            Datum::Text(_) | Datum::Timestamp(_) => format!("{name}:{}", serde_json::Value::from(value.to_string())),
        }
    };
    let members: Vec<String> = events.values_of(row).map(member).collect();
    format!("{{{}}}", members.join(",")).into_bytes()
}

fn explain(rejection: &Rejection, events: &EventBatch, row: usize) -> String {
    let Some(time) = rejection.time else {
        let need = match events.content(row) {
            Content::Graph { .. } => "a graph needs a prov:generatedAtTime, or its stream --stamp-on-arrival",
            _ if events.is_own_event(row) => "a row needs a value in its stream's time column",
            _ => "a trip needs a dropoff time",
        };
        return format!("it has no time: {need}");
    };
    let how = match (rejection.reason, rejection.clock) {
        (RejectReason::Late, Some(clock)) => {
            format!("{} before the stream's clock", format_duration(clock - time))
        }
        (RejectReason::Future, _) => "more than a day in the future".to_owned(),
        _ => "far ahead of the events after it".to_owned(),
    };
    format!("its time, {}, is {how}", format_rfc3339(time))
}
