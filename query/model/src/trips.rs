//! The events of a batch, read as trips.

use crate::text_column::TextColumn;
use crate::{Cause, EventBatch, Label, MISSING, Millis, Number, Position, Text, Trip, TripColumns};

/// The trip's columns in a batch of any schema. A column that the batch lacks is NULL throughout.
pub struct Trips<'a> {
    events: &'a EventBatch,
    numbers: [Option<&'a [i64]>; Number::COUNT],
    texts: [Option<&'a TextColumn>; Text::COUNT],
    /// Stands in for each absent column of numbers. It is empty if there is none.
    nulls: Vec<i64>,
}

impl<'a> Trips<'a> {
    /// Finds the columns by name, so it is for a whole batch and not for each row.
    pub fn of(events: &'a EventBatch) -> Trips<'a> {
        let numbers = Number::ALL.map(|column| numbers_in(events, column));
        let texts = Text::ALL.map(|column| texts_in(events, column));
        let nulls = if numbers.contains(&None) {
            vec![MISSING; events.len()]
        } else {
            Vec::new()
        };
        Trips {
            events,
            numbers,
            texts,
            nulls,
        }
    }

    /// The batch that is being read.
    pub fn events(&self) -> &'a EventBatch {
        self.events
    }

    /// A whole numeric column, with [`MISSING`] for empty fields.
    #[inline]
    pub fn numbers(&self, column: Number) -> &[i64] {
        self.numbers[column as usize].unwrap_or(&self.nulls)
    }

    /// A text in the stored form of a [`Label`].
    #[inline]
    pub fn text(&self, column: Text, row: usize) -> &'a [u8] {
        self.texts[column as usize].map_or(&[], |texts| texts.get(row))
    }

    /// Gives each row's value in a column of text that came along with the trips. None if there is no such column.
    pub fn other_texts(&self, name: &str) -> Option<impl Fn(usize) -> Option<&'a str> + use<'a>> {
        let is_wanted = |column: &crate::Column| column.kind == crate::ColumnType::Text && column.name == name;
        let texts = &self.events.texts[self.events.schema().text_columns().iter().position(is_wanted)?];
        Some(move |row| str::from_utf8(texts.get(row)).ok().filter(|text| !text.is_empty()))
    }

    /// The pickup time that queries see for the event in `row`.
    pub fn pickup(&self, row: usize) -> Millis {
        Trip::pickup_or(self.numbers(Number::PickupTime)[row], self.events.time(row))
    }

    /// A copy of one trip.
    pub fn trip(&self, row: usize) -> Trip {
        Trip {
            numbers: Number::ALL.map(|column| self.numbers(column)[row]),
            texts: Text::ALL.map(|column| Label::from_stored(self.text(column, row))),
        }
    }

    /// A copy of each trip, in order.
    pub fn iter(&self) -> impl Iterator<Item = Trip> {
        (0..self.events.len()).map(|row| self.trip(row))
    }
}

fn numbers_in(events: &EventBatch, column: Number) -> Option<&[i64]> {
    let Some(number) = column.number_in_schema() else {
        return Some(events.times());
    };
    if events.schema == *Trip::schema() {
        return Some(&events.integers[number]);
    }
    events.integers(&Trip::schema().integer_columns()[number])
}

fn texts_in(events: &EventBatch, column: Text) -> Option<&TextColumn> {
    if events.schema == *Trip::schema() {
        return Some(&events.texts[column as usize]);
    }
    events.texts(&Trip::schema().text_columns()[column as usize])
}

impl EventBatch {
    /// A batch of these trips.
    pub fn of_trips<T: std::borrow::Borrow<Trip>>(trips: impl IntoIterator<Item = T>) -> EventBatch {
        let mut columns = TripColumns::new(0, |_| true);
        for trip in trips {
            columns.push(trip.borrow());
        }
        columns.into_batch()
    }

    /// How a result names the event in `row`, which has `position`.
    pub fn cause(&self, row: usize, position: Position) -> Cause {
        let time = self.time(row);
        let pickup = numbers_in(self, Number::PickupTime).map_or(MISSING, |pickups| pickups[row]);
        Cause {
            position,
            pickup: Trip::pickup_or(pickup, time),
            time,
        }
    }
}

/// The columns of text that have a pickup's and a dropoff's zone, where the trip's numeric field cannot: for names, and
/// for numbers that mean no zone there.
pub const ZONE_TEXT_COLUMNS: [&str; 2] = ["pickup_zone_as_text", "dropoff_zone_as_text"];
