//! A quick way to read many messages that each have one row, as a broker's mostly do: of a stream's known columns, or a trip in
//! the challenge's.
//!
//! [`read_bytes`](super::read_bytes) finds out anew for each message what it is, which costs far more than reading its row. This
//! takes a message only if that is certain, and leaves all others to `read_bytes`.

use super::csv::{self, SingleTrips};
use super::json::JsonRows;
use super::own::records::RowFormat;
use super::own::rows::RowCollector;
use super::reader::ReadOptions;
use gridtide_model::EventBatch;

/// Longer messages gain nothing here, and may be over the limit for a line.
const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// How many of the following messages are looked at for trips to convert at the same time.
const MESSAGES_AHEAD: usize = 128;

/// Gathers the events of the messages that it takes.
pub struct SingleRows {
    reader: RowReader,
    /// How many columns the stream had when this reader was made.
    column_count: usize,
    /// False once the stream has more, since a row with no header then means something else.
    takes_csv: bool,
}

enum RowReader {
    Trips(Box<SingleTrips>),
    Own(Box<OwnRows>),
}

struct OwnRows {
    json: JsonRows,
    /// None if CSV with no header could not be told from other text.
    csv: Option<Box<dyn RowFormat>>,
    rows: RowCollector,
}

impl SingleRows {
    /// A reader with room for `capacity` events. None if even a plain row might be read in more than one way.
    pub fn new(options: &ReadOptions, capacity: usize) -> Option<SingleRows> {
        let columns = options.columns.now();
        // Reading a message may choose the time column, as long as there is none and several are not in the way.
        let may_choose_time = columns.is_own && columns.time.is_none() && columns.clone().choose_time("").is_ok();
        if may_choose_time || options.dates.is_given() || !options.choices.is_empty() {
            return None;
        }
        let notation = options.notation();
        let column_count = columns.list.len();
        let reader = if columns.is_own {
            let needs_time = !options.may_lack_time;
            RowReader::Own(Box::new(OwnRows {
                json: JsonRows::default(),
                csv: csv::rows_without_header(&options.columns_in_rows()),
                rows: RowCollector::new(columns, capacity, notation, needs_time),
            }))
        } else {
            RowReader::Trips(Box::new(SingleTrips::new(notation, capacity)))
        };
        Some(SingleRows {
            reader,
            column_count,
            takes_csv: true,
        })
    }

    /// Adds the event in a message of UTF-8. False if the message must be read by `read_bytes`. The `following` messages are
    /// those that are likely to be read next. They change only the speed.
    pub fn read<'a>(&mut self, message: &[u8], following: impl Iterator<Item = &'a [u8]>) -> bool {
        let Some(line) = only_line(message) else {
            return false;
        };
        let is_csv = self.takes_csv && is_csv_row(line);
        match &mut self.reader {
            RowReader::Trips(trips) => {
                let lines_ahead = following.take(MESSAGES_AHEAD).filter_map(only_line);
                is_csv && trips.read(line, lines_ahead.filter(|line| is_csv_row(line)))
            }
            RowReader::Own(own) if line.starts_with(b"{") => own.rows.add(&mut own.json, line),
            RowReader::Own(own) => is_csv && own.csv.as_mut().is_some_and(|csv| own.rows.add(csv.as_mut(), line)),
        }
    }

    /// Call this after `read_bytes` has read a message, which may have given the stream new columns.
    pub fn notice_new_columns(&mut self, options: &ReadOptions) {
        self.takes_csv &= options.columns.now().list.len() == self.column_count;
    }

    /// The events so far. Later ones begin a new batch.
    pub fn take_events(&mut self) -> EventBatch {
        match &mut self.reader {
            RowReader::Trips(trips) => trips.take_events(),
            RowReader::Own(own) => own.rows.take_events(),
        }
    }
}

/// The line of a message that is one line of UTF-8, without its ending.
fn only_line(message: &[u8]) -> Option<&[u8]> {
    let line = message.strip_suffix(b"\n").unwrap_or(message);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let is_one_line = line.len() <= MAX_MESSAGE_BYTES && memchr::memchr3(b'\n', b'\r', 0, line).is_none();
    (is_one_line && str::from_utf8(line).is_ok()).then_some(line)
}

fn is_csv_row(line: &[u8]) -> bool {
    line.first().is_some_and(u8::is_ascii_alphanumeric) && csv::is_only_cut_by_commas(line)
}
