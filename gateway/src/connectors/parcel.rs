//! A broker's messages as batches for a stream.

use super::message::{Reading, read};
use super::sources::{Handle, Message, PublishRules};
use crate::events::{Read, Unreadable};
use gridtide_formats::input::{KnownColumns, SingleRows};
use gridtide_model::{Content, Datum, EventBatch, Millis, RowWriter, StreamColumn, StreamColumns, ValueType};
use gridtide_proto::v1::TimeSource;
use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A small message can stand for many bytes of events, so only this many full parcels are made at once.
const PARCELS_AT_ONCE: usize = 4;

/// What became of one message.
pub(super) struct Receipt {
    pub handle: Handle,
    /// The message's rows in the parcel, or why it has none.
    pub events: Result<Range<usize>, String>,
    /// The rows that were left out of a message whose other rows were read.
    pub unreadable: Unreadable,
}

#[derive(Default)]
pub(super) struct Parcel {
    pub events: EventBatch,
    /// Empty, or one key for each event, by which the stream recognises a repeat. It is 0 if the event's message has none.
    pub keys: Vec<u64>,
    pub receipts: Vec<Receipt>,
}

/// A message that meets a bug is rejected alone. Otherwise its neighbours would come back with it for ever.
fn read_alone(message: &Message, reading: &Reading, origin: &[u8]) -> Result<Read, String> {
    catch_unwind(AssertUnwindSafe(|| read(message, reading, origin)))
        .unwrap_or_else(|_| Err("it ran into a bug in gridtide".to_owned()))
}

/// The events of the first message that has any, with the stream's columns as that message leaves them.
pub(super) fn first_events(messages: &VecDeque<Message>, reading: &Reading) -> Option<(EventBatch, StreamColumns)> {
    let attempt = |message: &Message, may_lack_time: bool| {
        let mut reading = reading.clone();
        reading.options.columns = KnownColumns::new(reading.options.columns.now());
        reading.options.may_lack_time = may_lack_time;
        let events = read_alone(message, &reading, &[]).ok()?.events;
        (!events.is_empty()).then(|| (events, reading.options.columns.now()))
    };
    // Rows with several columns of times lack no time. Their user has to choose.
    let has_no_times = |(_, columns): &(EventBatch, StreamColumns)| {
        columns
            .list
            .iter()
            .all(|column| column.kind != Some(ValueType::Timestamp))
    };
    messages
        .iter()
        .find_map(|message| match attempt(message, reading.options.may_lack_time) {
            None if reading.may_turn_to_arrival => attempt(message, true).filter(has_no_times),
            first => first,
        })
}

/// Takes one or more of `messages`, from the front.
pub(super) fn pack(messages: &mut VecDeque<Message>, reading: &Reading, rules: PublishRules) -> Vec<Parcel> {
    let single_rows = SingleRows::new(&reading.options, messages.len());
    Packer::new(reading, rules, single_rows).pack(messages)
}

/// Fills one parcel after another.
struct Packer<'a> {
    reading: &'a Reading,
    rules: PublishRules,
    /// Reads most messages that are one row. It holds the latest of the open parcel's events.
    single_rows: Option<SingleRows>,
    /// What a row takes in its columns, however few values it has.
    row_bytes: usize,
    /// Scopes blank nodes. It differs for each message.
    origin: u128,
    full: Vec<Parcel>,
    open: Parcel,
    /// The messages of the open parcel, in the order of its receipts.
    messages: Vec<Message>,
    /// The size of the open parcel, with what `single_rows` holds.
    rows: usize,
    bytes: usize,
}

impl<'a> Packer<'a> {
    fn new(reading: &'a Reading, rules: PublishRules, single_rows: Option<SingleRows>) -> Packer<'a> {
        Packer {
            reading,
            rules,
            single_rows,
            row_bytes: reading.options.columns.now().list.len() * size_of::<i64>(),
            origin: rand::random(),
            full: Vec::new(),
            open: Parcel::default(),
            messages: Vec::new(),
            rows: 0,
            bytes: 0,
        }
    }

    fn pack(mut self, messages: &mut VecDeque<Message>) -> Vec<Parcel> {
        self.messages.reserve(messages.len());
        self.open.receipts.reserve(messages.len());
        while self.full.len() < PARCELS_AT_ONCE
            && let Some(message) = messages.pop_front()
        {
            let receipt = match self.add_single_row(&message, messages) {
                Some(receipt) => receipt,
                None => self.add_any(&message),
            };
            self.open.receipts.push(receipt);
            self.messages.push(message);
        }
        self.close();
        self.full
    }

    /// Closes the open parcel, unless it has room for a message of this size.
    fn make_room(&mut self, rows: usize, bytes: usize) {
        let fits_bytes = self.bytes == 0 || self.bytes + bytes <= self.rules.batch_bytes;
        if !fits_bytes || self.rows + rows > EventBatch::MAX_PUBLISHED {
            self.close();
        }
    }

    /// Counts a message's events into the open parcel, and returns their rows.
    fn count(&mut self, rows: usize, bytes: usize) -> Range<usize> {
        self.rows += rows;
        self.bytes += bytes;
        self.rows - rows..self.rows
    }

    /// None unless the message is one plain row. `add_any` then reads it, or says what is wrong with it.
    fn add_single_row(&mut self, message: &Message, following: &VecDeque<Message>) -> Option<Receipt> {
        self.single_rows.as_ref()?;
        let body = message.body.as_ref().ok()?;
        let may_name_charset = message.content_type.as_ref().is_some_and(|named| named.contains(';'));
        let lacks_timestamp = self.reading.time == TimeSource::Timestamp && message.timestamp.is_none();
        if may_name_charset || lacks_timestamp {
            return None;
        }
        let bytes = body.len().max(self.row_bytes) + topic_bytes(message);
        self.make_room(1, bytes);
        let bodies_ahead = following.iter().map(|next| next.body.as_deref().unwrap_or_default());
        if !self.single_rows.as_mut()?.read(body, bodies_ahead) {
            return None;
        }
        Some(Receipt {
            handle: message.handle,
            events: Ok(self.count(1, bytes)),
            unreadable: Unreadable::default(),
        })
    }

    fn add_any(&mut self, message: &Message) -> Receipt {
        self.origin = self.origin.wrapping_add(1);
        let (events, unreadable) = match read_alone(message, self.reading, &self.origin.to_le_bytes()) {
            Ok(Read { events, unreadable }) => {
                let rows = events.len();
                let body_bytes = message.body.as_ref().map_or(0, |body| body.len());
                let bytes = events.extra_bytes(0..rows).max(body_bytes) + rows * topic_bytes(message);
                self.make_room(rows, bytes);
                self.take_single_rows();
                self.open.events.extend_from(&events, 0..rows);
                (Ok(self.count(rows, bytes)), unreadable)
            }
            Err(problem) => (Err(with_topic(message, problem)), Unreadable::default()),
        };
        if let Some(single_rows) = &mut self.single_rows {
            single_rows.notice_new_columns(&self.reading.options);
        }
        Receipt {
            handle: message.handle,
            events,
            unreadable,
        }
    }

    /// Moves the events that `single_rows` holds into the open parcel.
    fn take_single_rows(&mut self) {
        let Some(single_rows) = &mut self.single_rows else {
            return;
        };
        let holds_none = self.rows == self.open.events.len();
        if holds_none {
            return;
        }
        let events = single_rows.take_events();
        if self.open.events.is_empty() {
            self.open.events = events;
        } else {
            self.open.events.extend_from(&events, 0..events.len());
        }
    }

    /// Gives the open parcel's events what they get from their messages besides the bodies, and begins another parcel.
    fn close(&mut self) {
        self.take_single_rows();
        let mut parcel = std::mem::take(&mut self.open);
        let messages = std::mem::take(&mut self.messages);
        if self.reading.time == TimeSource::Timestamp {
            stamp(&mut parcel, &messages);
        }
        if let Some(column) = &self.reading.options.added_column {
            add_topics(&mut parcel, &messages, column);
        }
        if messages.iter().any(|message| message.key.is_some()) {
            add_keys(&mut parcel, &messages, self.rules);
        }
        self.full.push(parcel);
        self.rows = 0;
        self.bytes = 0;
    }
}

/// With wildcards, only the topic tells which device has sent a bad message.
fn with_topic(message: &Message, problem: String) -> String {
    match &message.topic {
        Some(topic) => format!("in topic {topic:?}, {problem}"),
        None => problem,
    }
}

fn topic_bytes(message: &Message) -> usize {
    message.topic.as_ref().map_or(0, String::len)
}

/// Each message that has events, with their rows.
fn with_rows<'a>(
    messages: &'a [Message],
    receipts: &'a [Receipt],
) -> impl Iterator<Item = (&'a Message, Range<usize>)> {
    let pairs = messages.iter().zip(receipts);
    pairs.filter_map(|(message, receipt)| Some((message, receipt.events.as_ref().ok()?.clone())))
}

fn stamp(parcel: &mut Parcel, messages: &[Message]) {
    for (message, rows) in with_rows(messages, &parcel.receipts) {
        for row in rows {
            parcel.events.set_time(row, message.timestamp.unwrap_or(Millis::NEVER));
        }
    }
}

/// Graphs have no columns, and so get no topic.
fn add_topics(parcel: &mut Parcel, messages: &[Message], column: &str) {
    let column = StreamColumn {
        name: column.to_owned(),
        kind: Some(ValueType::Text),
    };
    let mut topics = RowWriter::new(&[column], parcel.events.len());
    let mut has_topics = false;
    for (message, rows) in with_rows(messages, &parcel.receipts) {
        for row in rows {
            if let (Some(topic), Content::Columns) = (&message.topic, parcel.events.content(row)) {
                topics.set(0, &Datum::Text(topic.into()));
                has_topics = true;
            }
            topics.finish_row(None);
        }
    }
    if has_topics {
        parcel.events.join_columns(topics.into_batch());
    }
}

fn add_keys(parcel: &mut Parcel, messages: &[Message], rules: PublishRules) {
    for (message, rows) in with_rows(messages, &parcel.receipts) {
        for (row, index) in rows.zip(0..) {
            let is_unique = !rules.keys_need_times || parcel.events.time(row) != Millis::NEVER;
            let key = match message.key {
                Some(key) if is_unique => key.wrapping_add(index),
                _ => 0,
            };
            parcel.keys.push(key);
        }
    }
}

#[cfg(test)]
#[path = "parcel_tests.rs"]
mod tests;
