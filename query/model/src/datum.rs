//! The values in a batch, as the four types that users know.

use crate::schema::{MISSING_NUMBER, Storage};
use crate::text_column::TextColumn;
use crate::{Column, ColumnType, Decimal, EventBatch, Label, MISSING, Millis, Number, ValueType};
use crate::{format_rfc3339, same_name};
use std::borrow::Cow;
use std::fmt;

/// The stored form of a text that is empty, since no bytes at all stand for NULL. No UTF-8 text contains it.
pub(crate) const EMPTY_TEXT: &[u8] = &[0xfe];

/// One value of one column that is not NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Datum<'a> {
    /// A `number`.
    Number(Decimal),
    /// A `text`.
    Text(Cow<'a, str>),
    /// A `boolean`.
    Boolean(bool),
    /// A `timestamp`.
    Timestamp(Millis),
}

impl Datum<'_> {
    /// The type of the columns that can hold the value.
    pub fn value_type(&self) -> ValueType {
        match self {
            Datum::Number(_) => ValueType::Number,
            Datum::Text(_) => ValueType::Text,
            Datum::Boolean(_) => ValueType::Boolean,
            Datum::Timestamp(_) => ValueType::Timestamp,
        }
    }
}

impl fmt::Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Datum::Number(number) => number.fmt(f),
            Datum::Text(text) => text.fmt(f),
            Datum::Boolean(truth) => truth.fmt(f),
            Datum::Timestamp(time) => format_rfc3339(*time).fmt(f),
        }
    }
}

#[derive(Clone, Copy)]
enum Array<'a> {
    /// Each integer counts this many billionths.
    Fixed(&'a [i64], i64),
    Timestamps(&'a [i64]),
    Booleans(&'a [i64]),
    Labels(&'a TextColumn),
    Texts(&'a TextColumn),
    Numbers(&'a [i128]),
}

/// One column of a batch.
#[derive(Clone, Copy)]
pub struct ColumnValues<'a>(Array<'a>);

impl<'a> ColumnValues<'a> {
    /// The value in `row`, or None for NULL.
    #[inline(always)]
    pub fn get(self, row: usize) -> Option<Datum<'a>> {
        let integer = |values: &[i64]| Some(values[row]).filter(|value| *value != MISSING);
        match self.0 {
            Array::Fixed(..) | Array::Numbers(_) => self.number(row).map(Datum::Number),
            Array::Timestamps(values) => integer(values).map(|millis| Datum::Timestamp(Millis(millis))),
            Array::Booleans(values) => integer(values).map(|bit| Datum::Boolean(bit != 0)),
            Array::Labels(texts) => label(texts.get(row)).map(Datum::Text),
            Array::Texts(texts) => text(texts.get(row)).map(Datum::Text),
        }
    }

    /// The value in `row`, if it is a number.
    #[inline(always)]
    pub fn number(self, row: usize) -> Option<Decimal> {
        match self.0 {
            Array::Fixed(values, unit) if values[row] != MISSING => {
                Some(Decimal(i128::from(values[row]) * i128::from(unit)))
            }
            Array::Numbers(values) if values[row] != MISSING_NUMBER => Some(Decimal(values[row])),
            _ => None,
        }
    }
}

fn text(stored: &[u8]) -> Option<Cow<'_, str>> {
    match stored {
        [] => None,
        EMPTY_TEXT => Some("".into()),
        // The first call is the quicker for short texts. Only a producer's own packing can fail it.
        _ => Some(str::from_utf8(stored).map_or_else(|_| String::from_utf8_lossy(stored), Cow::Borrowed)),
    }
}

fn label(stored: &[u8]) -> Option<Cow<'_, str>> {
    if Label::as_hash(stored).is_some() {
        return Some(Label::from_stored(stored).to_string().into());
    }
    text(stored)
}

impl EventBatch {
    /// The column with this name, in any case. Trips' `dropoff_datetime` is their time.
    pub fn column(&self, name: &str) -> Option<ColumnValues<'_>> {
        let found = self.columns().find(|(column, _)| same_name(&column.name, name));
        if let Some((_, values)) = found {
            return Some(values);
        }
        (self.schema.has_trips() && same_name(name, Number::DropoffTime.name()))
            .then_some(ColumnValues(Array::Timestamps(&self.times)))
    }

    /// Each column of the schema, with its values.
    pub fn columns(&self) -> impl Iterator<Item = (&Column, ColumnValues<'_>)> {
        let stored = [Storage::Integers, Storage::Texts, Storage::Numbers].into_iter();
        let numbered = stored.flat_map(|storage| self.schema.columns_in(storage).iter().enumerate());
        numbered.map(|(number, column)| {
            let array = match column.kind {
                ColumnType::Fixed { decimals } => {
                    Array::Fixed(&self.integers[number], 10i64.pow(Decimal::PLACES - u32::from(decimals)))
                }
                ColumnType::Timestamp => Array::Timestamps(&self.integers[number]),
                ColumnType::Boolean => Array::Booleans(&self.integers[number]),
                ColumnType::Label => Array::Labels(&self.texts[number]),
                ColumnType::Text => Array::Texts(&self.texts[number]),
                ColumnType::Number => Array::Numbers(&self.numbers[number]),
            };
            (column, ColumnValues(array))
        })
    }

    /// The values of the event in `row` that are not NULL, each with the name of its column.
    pub fn values_of(&self, row: usize) -> impl Iterator<Item = (&str, Datum<'_>)> {
        self.columns()
            .filter_map(move |(column, values)| Some((column.name.as_str(), values.get(row)?)))
    }
}
