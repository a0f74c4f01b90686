//! A quick way to read many messages that each have one row of a stream's known columns, as a broker's mostly do.
//!
//! [`read_bytes`](super::read_bytes) finds out anew for each message what it is, which costs far more than reading its row. This
//! takes a message only if that is certain, and leaves all others to `read_bytes`.

use super::csv;
use super::json::JsonRows;
use super::notation::Notation;
use super::own::reading::RowCollector;
use super::own::records::RowFormat;
use super::reader::ReadOptions;
use gridtide_model::EventBatch;

/// Longer messages gain nothing here, and may be over the limit for a line.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

/// Gathers the events of the messages that it takes.
pub struct SingleRows {
    json: JsonRows,
    /// None if CSV with no header could not be told from other text.
    csv: Option<Box<dyn RowFormat>>,
    /// How many columns the stream had when this reader was made.
    column_count: usize,
    rows: RowCollector,
}

impl SingleRows {
    /// A reader with room for `capacity` events. None unless the stream has columns of its own.
    pub fn new(options: &ReadOptions, capacity: usize) -> Option<SingleRows> {
        let columns = options.columns.now();
        let needs_time = !options.may_lack_time;
        // Reading a message may choose the time column, as long as there is none and several are not in the way.
        let may_choose_time = columns.time.is_none() && columns.clone().choose_time().is_ok();
        if !columns.is_own || may_choose_time || options.date_order.is_some() {
            return None;
        }
        let notation = Notation {
            zone: options.zone.clone(),
            ..Notation::default()
        };
        Some(SingleRows {
            json: JsonRows::default(),
            csv: csv::rows_without_header(&options.columns_in_rows()),
            column_count: columns.list.len(),
            rows: RowCollector::new(columns, capacity, notation, needs_time),
        })
    }

    /// Adds the event in a message of UTF-8. False if the message must be read by `read_bytes`.
    pub fn read(&mut self, message: &[u8]) -> bool {
        let line = message.strip_suffix(b"\n").unwrap_or(message);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let is_one_line = line.len() <= MAX_MESSAGE_BYTES && memchr::memchr3(b'\n', b'\r', 0, line).is_none();
        if !is_one_line || str::from_utf8(line).is_err() {
            return false;
        }
        match (line.first(), &mut self.csv) {
            (Some(b'{'), _) => self.rows.add(&mut self.json, line),
            (Some(first), Some(csv)) if first.is_ascii_alphanumeric() && csv::is_only_cut_by_commas(line) => {
                self.rows.add(csv.as_mut(), line)
            }
            _ => false,
        }
    }

    /// Call this after `read_bytes` has read a message. If that has added a column, a row with no header must now have it too.
    pub fn notice_new_columns(&mut self, options: &ReadOptions) {
        if options.columns.now().list.len() != self.column_count {
            self.csv = None;
        }
    }

    /// The events so far. Later ones begin a new batch.
    pub fn take_events(&mut self) -> EventBatch {
        self.rows.take_events()
    }
}
