//! A batch as bytes, for the log and the network.
//!
//! Every format begins with its version and the number of rows. [`crate::columns`] has the encoding of a column.
//!
//! | Version | Has | Then |
//! |---|---|---|
//! | 1 | The trip's schema | The columns of [`Number::ALL`] and [`crate::Text::ALL`], with the time as the dropoff |
//! | 2 | The trip's schema, and contents | The same, and the contents |
//! | 3 | Any other schema, or graphs that have names | The schema, the times, each column, and the contents |

use crate::columns::{DecodeError, Reader, put_len, put_slice};
use crate::content::ContentColumn;
use crate::number_column;
use crate::text_column::TextColumn;
use crate::{Column, ColumnType, Content, Event, EventBatch, Label, MISSING, Number, Schema, Trip, Trips};
use gridtide_vectors::Processor;

const PLAIN_TRIPS: u8 = 1;
const TRIPS_WITH_CONTENTS: u8 = 2;
const ANY_SCHEMA: u8 = 3;

/// A constant column takes no room, so a few bytes could unpack to a great many values. A batch may have this many for
/// each row that its reader allows.
pub(crate) const VALUES_PER_ALLOWED_ROW: usize = 64;

/// The type of a trip's number is written as its decimal places, and the other types as these.
const TIMESTAMP_CODE: u8 = 0x80;
const LABEL_CODE: u8 = 0x81;
const TEXT_CODE: u8 = 0x82;
const NUMBER_CODE: u8 = 0x83;
const BOOLEAN_CODE: u8 = 0x84;

impl EventBatch {
    /// The batch as bytes that decode alone.
    pub fn pack(&self) -> Vec<u8> {
        let version = if self.schema != *Trip::schema() || self.contents.has_names() {
            ANY_SCHEMA
        } else if self.contents.rows() > 0 {
            TRIPS_WITH_CONTENTS
        } else {
            PLAIN_TRIPS
        };
        let mut out = Vec::with_capacity(256 + self.len() * (4 + 5 * self.schema.columns().len()));
        out.push(version);
        put_len(&mut out, self.len());
        if version == ANY_SCHEMA {
            put_schema(&mut out, &self.schema);
        }
        let mut integers: Vec<&Vec<i64>> = self.integers.iter().collect();
        integers.insert(place_of_times(version), &self.times);
        for column in integers {
            put_slice(&mut out, column);
        }
        for column in &self.texts {
            column.pack(&mut out);
        }
        for column in &self.numbers {
            number_column::pack(&mut out, column);
        }
        if version != PLAIN_TRIPS {
            self.contents.pack(&mut out);
        }
        out
    }

    /// Whether `bytes` claim to be in a format that this build reads.
    pub fn has_known_format(bytes: &[u8]) -> bool {
        matches!(bytes.first(), Some(PLAIN_TRIPS..=ANY_SCHEMA))
    }

    /// Whether `bytes` claim to be in a format that can hold graphs.
    pub fn may_have_graphs(bytes: &[u8]) -> bool {
        matches!(bytes.first(), Some(TRIPS_WITH_CONTENTS..=ANY_SCHEMA))
    }

    /// Reverses [`EventBatch::pack`]. Refuses more than `max_rows` events, and any value out of its column's range.
    pub fn unpack(bytes: &[u8], max_rows: usize) -> Result<EventBatch, DecodeError> {
        let max_values = max_rows.saturating_mul(VALUES_PER_ALLOWED_ROW);
        EventBatch::unpack_limited(bytes, max_rows, max_values, EventBatch::MAX_PUBLISHED_BYTES)
    }

    /// The schema of a packed batch, for which none of its events need be read.
    pub fn schema_of(bytes: &[u8]) -> Result<Schema, DecodeError> {
        let mut reader = Reader(bytes);
        if reader.array()? != [ANY_SCHEMA] {
            return Ok(Trip::schema().clone());
        }
        reader.row_count()?;
        read_schema(&mut reader)
    }

    /// As [`EventBatch::unpack`], for a batch that was put together from many. `max_bytes` limits the size of its graphs,
    /// and the number of its values.
    pub fn unpack_within(bytes: &[u8], max_rows: usize, max_bytes: usize) -> Result<EventBatch, DecodeError> {
        let max_values = max_rows.saturating_mul(VALUES_PER_ALLOWED_ROW).max(max_bytes);
        EventBatch::unpack_limited(bytes, max_rows, max_values, max_bytes)
    }

    fn unpack_limited(
        bytes: &[u8],
        max_rows: usize,
        max_values: usize,
        max_bytes: usize,
    ) -> Result<EventBatch, DecodeError> {
        let mut reader = Reader(bytes);
        let [version] = reader.array()?;
        if !EventBatch::has_known_format(bytes) {
            let reason = format!("it has format version {version}; this build reads 1 to {ANY_SCHEMA}");
            return Err(DecodeError(reason));
        }
        let rows = reader.row_count()?;
        if rows > max_rows {
            return Err(DecodeError(format!("it has {rows} events; the limit is {max_rows}")));
        }
        let schema = match version {
            ANY_SCHEMA => read_schema(&mut reader)?,
            _ => Trip::schema().clone(),
        };
        let values = rows * schema.columns().len();
        if values > max_values {
            return Err(DecodeError(format!(
                "it has {values} values; the limit is {max_values}"
            )));
        }

        let mut batch = EventBatch::default();
        for _ in 0..=schema.integer_columns().len() {
            batch.integers.push(reader.column(rows)?);
        }
        batch.times = batch.integers.remove(place_of_times(version));
        for column in schema.text_columns() {
            let max_len = match column.kind {
                ColumnType::Label => Label::MAX_LEN,
                _ => ColumnType::MAX_TEXT_BYTES,
            };
            batch.texts.push(TextColumn::unpack(&mut reader, rows, max_len)?);
        }
        for _ in schema.number_columns() {
            batch.numbers.push(number_column::unpack(&mut reader, rows)?);
        }
        batch.schema = schema;
        batch.check_ranges()?;
        if version != PLAIN_TRIPS {
            batch.contents = ContentColumn::unpack(&mut reader, rows, max_bytes)?;
        }
        reader.finish()?;
        Ok(batch)
    }

    fn check_ranges(&self) -> Result<(), DecodeError> {
        check_range("time", ColumnType::Timestamp, &self.times)?;
        for (column, values) in self.schema.integer_columns().iter().zip(&self.integers) {
            check_range(&column.name, column.kind, values)?;
        }
        Ok(())
    }

    /// Bytes by which a producer can know the event in `row` again. They have its graph's size in place of the graph,
    /// whose blank nodes may be labelled anew each time it is read.
    ///
    /// Streams keep a checksum of them for `send`, so they must never change: the event is packed as a trip, or
    /// if it has its user's own columns, is its values as text.
    pub fn outline(&self, row: usize) -> Vec<u8> {
        if self.is_own_event(row) {
            let mut values: Vec<String> = self.values_of(row).map(|(_, value)| value.to_string()).collect();
            values.sort_unstable();
            return values.join("\n").into_bytes();
        }
        let event = self.event(row);
        let mut trip = Trips::of(self).trip(row);
        if event.content() != Content::Columns && !event.has_values() {
            trip[Number::PickupTime] = event.time.0;
        }
        let outline = Event {
            content: event.content().unnamed().to_stored().len().to_le_bytes().into(),
            ..Event::from(&trip)
        };
        EventBatch::from_iter([outline]).pack()
    }
}

/// How many columns of integers a format has before the times.
fn place_of_times(version: u8) -> usize {
    match version {
        ANY_SCHEMA => 0,
        _ => Number::DropoffTime as usize,
    }
}

fn check_range(name: &str, kind: ColumnType, values: &[i64]) -> Result<(), DecodeError> {
    let (least, most) = kind.range().into_inner();
    let is_valid = |value: i64| (value == MISSING) | (least <= value) & (value <= most);
    // Without an early exit, the loop is vectorised.
    let are_valid = Processor::default().vectorise(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & is_valid(*value)),
    );
    if are_valid {
        Ok(())
    } else {
        Err(DecodeError(format!("a {name} is out of range")))
    }
}

/// Writes the number of columns, and for each its type, the length of its name in one byte, and the name.
fn put_schema(out: &mut Vec<u8>, schema: &Schema) {
    put_len(out, schema.columns().len());
    for column in schema.columns() {
        out.push(match column.kind {
            ColumnType::Fixed { decimals } => decimals,
            ColumnType::Timestamp => TIMESTAMP_CODE,
            ColumnType::Label => LABEL_CODE,
            ColumnType::Text => TEXT_CODE,
            ColumnType::Number => NUMBER_CODE,
            ColumnType::Boolean => BOOLEAN_CODE,
        });
        out.push(u8::try_from(column.name.len()).expect("a column's name is within its limit"));
        out.extend_from_slice(column.name.as_bytes());
    }
}

fn read_schema(reader: &mut Reader) -> Result<Schema, DecodeError> {
    let count = reader.row_count()?;
    if count > Schema::MAX_COLUMNS {
        let reason = format!("it has {count} columns; the limit is {}", Schema::MAX_COLUMNS);
        return Err(DecodeError(reason));
    }
    let mut columns = Vec::with_capacity(count);
    for _ in 0..count {
        let [code, name_bytes] = reader.array()?;
        let kind = match code {
            decimals @ ..=ColumnType::MAX_DECIMALS => ColumnType::Fixed { decimals },
            TIMESTAMP_CODE => ColumnType::Timestamp,
            LABEL_CODE => ColumnType::Label,
            TEXT_CODE => ColumnType::Text,
            NUMBER_CODE => ColumnType::Number,
            BOOLEAN_CODE => ColumnType::Boolean,
            _ => return Err(DecodeError::new("a column has an unknown type")),
        };
        let Ok(name) = str::from_utf8(reader.bytes(name_bytes.into())?) else {
            return Err(DecodeError::new("a column's name is not UTF-8"));
        };
        let name = name.to_owned();
        columns.push(Column { name, kind });
    }
    let schema = Schema::new(columns.iter().cloned());
    if schema.columns() != columns {
        return Err(DecodeError::new("its columns are repeated or out of order"));
    }
    Ok(schema)
}
