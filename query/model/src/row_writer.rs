//! Fills a batch with events of users' columns, one value at a time.

use crate::datum::EMPTY_TEXT;
use crate::schema::{MISSING_NUMBER, number_of};
use crate::{Column, Datum, Decimal, EventBatch, MISSING, Millis, Schema, StreamColumn, ValueType};

/// A row's values may come in any order, and those that do not come are NULL.
pub struct RowWriter {
    batch: EventBatch,
    /// For each of the stream's columns that has a type: that type, and its array's number among those of its storage.
    arrays: Vec<Option<(ValueType, usize)>>,
}

impl RowWriter {
    /// A writer for these columns, with room for `rows` events.
    pub fn new(columns: &[StreamColumn], rows: usize) -> RowWriter {
        let mut writer = RowWriter {
            batch: EventBatch::default(),
            arrays: Vec::new(),
        };
        writer.batch.times.reserve(rows);
        writer.take_columns(columns);
        writer
    }

    /// Goes on with more columns, or with types for those that had none. No row may be begun.
    pub fn take_columns(&mut self, columns: &[StreamColumn]) {
        let stored = |column: &StreamColumn| {
            Some(Column {
                name: column.name.clone(),
                kind: column.kind?.into(),
            })
        };
        self.batch.add_columns(&Schema::new(columns.iter().filter_map(stored)));
        let schema = &self.batch.schema;
        let array = |column: &StreamColumn| {
            let stored = stored(column)?;
            Some((
                column.kind?,
                number_of(&stored, schema.columns_in(stored.kind.storage()))?,
            ))
        };
        self.arrays = columns.iter().map(array).collect();
    }

    /// Sets a value of the row that is being written, in place of any that it had. The value must fit the column.
    #[inline(always)]
    pub fn set(&mut self, column: usize, value: &Datum) {
        let array = self.array_of(column, value.value_type());
        let rows = self.batch.len();
        match value {
            Datum::Number(number) => set_last(&mut self.batch.numbers[array], rows, number.0),
            Datum::Boolean(truth) => set_last(&mut self.batch.integers[array], rows, i64::from(*truth)),
            Datum::Timestamp(time) => set_last(&mut self.batch.integers[array], rows, time.0),
            Datum::Text(text) => {
                let texts = &mut self.batch.texts[array];
                texts.truncate(rows);
                texts.push(if text.is_empty() { EMPTY_TEXT } else { text.as_bytes() });
            }
        }
    }

    /// Whether the row that is being written has a value in the timestamp column `time_column`.
    #[inline]
    pub fn has_time(&self, time_column: Option<usize>) -> bool {
        match time_column.and_then(|column| self.arrays[column]) {
            Some((ValueType::Timestamp, array)) => self.batch.integers[array].len() > self.batch.len(),
            _ => false,
        }
    }

    /// Completes the row. Its time is its value in the timestamp column `time_column`, if it has one there.
    #[inline]
    pub fn finish_row(&mut self, time_column: Option<usize>) {
        let batch = &mut self.batch;
        let row = batch.len();
        for values in batch.integers.iter_mut().filter(|values| values.len() == row) {
            values.push(MISSING);
        }
        for values in batch.numbers.iter_mut().filter(|values| values.len() == row) {
            values.push(MISSING_NUMBER);
        }
        for texts in batch.texts.iter_mut().filter(|texts| texts.len() == row) {
            texts.push(&[]);
        }
        let time = match time_column.and_then(|column| self.arrays[column]) {
            Some((ValueType::Timestamp, array)) => batch.integers[array][row],
            _ => Millis::NEVER.0,
        };
        batch.times.push(time);
    }

    /// Begins several rows with their values in a column of numbers, each in billionths or [`MISSING`].
    #[inline]
    pub fn extend_numbers(&mut self, column: usize, billionths: &[i64]) {
        let widened = |value: &i64| {
            if *value == MISSING {
                MISSING_NUMBER
            } else {
                i128::from(*value)
            }
        };
        let array = self.array_of(column, ValueType::Number);
        self.batch.numbers[array].extend(billionths.iter().map(widened));
    }

    /// Replaces a number of the rows that have been begun. They count from 0.
    pub fn replace_number(&mut self, column: usize, row: usize, number: Decimal) {
        let array = self.array_of(column, ValueType::Number);
        let row = self.batch.len() + row;
        self.batch.numbers[array][row] = number.0;
    }

    /// As [`RowWriter::extend_numbers`], for timestamps in milliseconds, or booleans as 0 and 1.
    #[inline]
    pub fn extend_integers(&mut self, column: usize, kind: ValueType, values: &[i64]) {
        let array = self.array_of(column, kind);
        self.batch.integers[array].extend_from_slice(values);
    }

    /// As [`RowWriter::extend_numbers`], for texts of UTF-8 that fit a column. None is NULL.
    #[inline]
    pub fn extend_texts(&mut self, column: usize, texts: impl Iterator<Item = Option<impl AsRef<[u8]>>>) {
        let array = self.array_of(column, ValueType::Text);
        let values = &mut self.batch.texts[array];
        for text in texts {
            values.push(match text.as_ref().map(AsRef::as_ref) {
                None => &[],
                Some([]) => EMPTY_TEXT,
                Some(text) => text,
            });
        }
    }

    #[inline(always)]
    fn array_of(&self, column: usize, wanted: ValueType) -> usize {
        let (kind, array) = self.arrays[column].expect("a column has its type before it has a value");
        assert_eq!(kind, wanted, "a value has its column's type");
        array
    }

    /// Completes this many rows that were begun together, as [`RowWriter::finish_row`] does.
    pub fn finish_rows(&mut self, rows: usize, time_column: Option<usize>) {
        let batch = &mut self.batch;
        let (first, len) = (batch.len(), batch.len() + rows);
        for values in &mut batch.integers {
            values.resize(len, MISSING);
        }
        for values in &mut batch.numbers {
            values.resize(len, MISSING_NUMBER);
        }
        for texts in &mut batch.texts {
            texts.pad_to(len);
        }
        match time_column.and_then(|column| self.arrays[column]) {
            Some((ValueType::Timestamp, array)) => batch.times.extend_from_slice(&batch.integers[array][first..]),
            _ => batch.times.resize(len, Millis::NEVER.0),
        }
    }

    /// Forgets the values of the row that is being written.
    pub fn abandon_row(&mut self) {
        let batch = &mut self.batch;
        let rows = batch.len();
        for values in &mut batch.integers {
            values.truncate(rows);
        }
        for values in &mut batch.numbers {
            values.truncate(rows);
        }
        for texts in &mut batch.texts {
            texts.truncate(rows);
        }
    }

    /// The complete rows.
    pub fn into_batch(mut self) -> EventBatch {
        self.abandon_row();
        self.batch
    }
}

#[inline(always)]
fn set_last<T>(values: &mut Vec<T>, row: usize, value: T) {
    values.truncate(row);
    values.push(value);
}
