//! Rows of Parquet as trips.

use super::cursor::Columns;
use super::values::{MAX_TEXT_BYTES, Value};
use crate::input::chunk::{Chunk, Place};
use crate::input::notation::{Flaw, Notation};
use crate::input::trips::field::Field;
use crate::input::trips::rows::Rows;
use crate::input::trips::writer::TripWriter;
use gridtide_model::{Millis, Number, Trip};

/// Makes trips of the values of the columns that hold fields.
#[derive(Clone)]
pub(super) struct TripParser {
    /// For each of the columns that are read, the field in it.
    pub fields: Vec<Option<Field>>,
    pub notation: Notation,
}

impl TripParser {
    /// Fills in `chunk`. An error is about the whole input.
    pub fn parse(mut self, mut chunk: Chunk, columns: &Columns) -> Result<Chunk, String> {
        let mut rows = Rows::with_capacity(columns.rows);
        for row in 0..columns.rows {
            let place = Place::within_chunk(row as u64);
            let mut trip = Trip::default();
            match self.read_row(columns, row, &mut trip) {
                Ok(()) => rows.add_trip(&trip, place),
                Err(flaw) => {
                    let text = TripWriter::new(self.notation.zone.clone()).line(&trip);
                    rows.reject(flaw, place, text)?;
                }
            }
        }
        rows.fill(&mut chunk);
        Ok(chunk)
    }

    /// Returns the first flaw. Every field is tried, so that a rejected row is kept as whole as it can be.
    fn read_row(&mut self, columns: &Columns, row: usize, trip: &mut Trip) -> Result<(), Flaw> {
        let mut outcome = Ok(());
        for (field, values) in self.fields.iter().zip(&columns.values) {
            if let Some(field) = field {
                let of_field = set(trip, *field, &values[row], &mut self.notation);
                outcome = outcome.and(of_field);
            }
        }
        outcome
    }
}

fn set(trip: &mut Trip, field: Field, value: &Value, notation: &mut Notation) -> Result<(), Flaw> {
    match (value, field) {
        (Value::Null, _) => {}
        (Value::Text(text) | Value::Digits(text), _) => notation.read(field, text, trip)?,
        (Value::Boolean(truth), _) => notation.read(field, truth.to_string().as_bytes(), trip)?,
        (Value::Number(number), Field::Number(column)) if !column.is_time() => {
            let value = column.from_f64(*number).ok_or_else(|| out_of_range(column))?;
            trip[column] = in_range(column, value)?;
        }
        (Value::Number(number), _) => notation.read(field, number.to_string().as_bytes(), trip)?,
        (Value::Time { time, is_utc }, Field::Number(column)) if column.is_time() => {
            // The time is checked before its zone is applied too, since that could overflow.
            let time = Millis(in_range(column, time.0)?);
            let instant = if *is_utc { time } else { notation.zone.instant(time) };
            trip[column] = in_range(column, instant.0)?;
        }
        (Value::Time { .. }, _) => return Err(Flaw::Unreadable(format!("its {} is a time", field.name()))),
        (Value::TooLong, _) => {
            return Err(Flaw::Unreadable(format!(
                "its {} has more than {MAX_TEXT_BYTES} bytes",
                field.name()
            )));
        }
    }
    Ok(())
}

fn in_range(column: Number, value: i64) -> Result<i64, Flaw> {
    if column.range().contains(&value) {
        Ok(value)
    } else {
        Err(out_of_range(column))
    }
}

fn out_of_range(column: Number) -> Flaw {
    Flaw::Unreadable(format!("its {} is out of range", column.name()))
}
