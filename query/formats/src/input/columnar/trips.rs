//! Rows of a columnar file as trips.

use super::value::{Columns, MAX_TEXT_BYTES, Value};
use crate::input::chunk::{Chunk, Place};
use crate::input::notation::{Flaw, Notation};
use crate::input::trips::field::{Draft, Field, Role};
use crate::input::trips::layout::Layout;
use crate::input::trips::rows::Rows;
use crate::input::trips::writer::TripWriter;
use gridtide_model::Number;

/// Makes trips of the values of the columns that hold fields.
#[derive(Clone)]
pub(super) struct TripParser {
    pub layout: std::sync::Arc<Layout>,
    /// The index in the layout of each column that is read.
    pub wanted: Vec<usize>,
    pub notation: Notation,
}

impl TripParser {
    /// Fills in `chunk`. An error is about the whole input.
    pub fn parse(mut self, mut chunk: Chunk, columns: &Columns) -> Result<Chunk, String> {
        let mut rows = Rows::new(columns.rows, |_| true);
        for row in 0..columns.rows {
            let place = Place::within_chunk(row as u64);
            let mut draft = Draft::default();
            match self.read_row(columns, row, &mut draft) {
                Ok(()) => rows.add_trip(draft, place),
                Err(flaw) => {
                    let text = TripWriter::new(self.notation.zone.clone()).line(&draft.trip);
                    rows.reject(flaw, place, text)?;
                }
            }
        }
        rows.fill(&mut chunk);
        Ok(chunk)
    }

    /// Returns the first flaw. Every field is tried, so that a rejected row is kept as whole as it can be.
    fn read_row(&mut self, columns: &Columns, row: usize, draft: &mut Draft) -> Result<(), Flaw> {
        let mut outcome = Ok(());
        for (column, values) in self.wanted.iter().zip(&columns.values) {
            for role in &self.layout.columns()[*column] {
                let of_field = set(draft, *role, &values[row], &mut self.notation);
                if !role.is_optional {
                    outcome = outcome.and(of_field);
                }
            }
        }
        self.layout.complete(draft);
        outcome
    }
}

fn set(draft: &mut Draft, role: Role, value: &Value, notation: &mut Notation) -> Result<(), Flaw> {
    let field = role.field;
    match (value, field) {
        (Value::Null, _) => {}
        (Value::Text(text) | Value::Digits(text), _) => notation.read(&[role], text, draft)?,
        (Value::Boolean(truth), _) => notation.read(&[role], truth.to_string().as_bytes(), draft)?,
        (Value::Number(number), Field::Number(column)) if !column.is_time() && !role.has_free_zones() => {
            let value = column.from_f64(*number).ok_or_else(|| out_of_range(column))?;
            draft.trip[column] = in_range(column, value)?;
        }
        (Value::Number(number), _) => notation.read(&[role], number.to_string().as_bytes(), draft)?,
        (Value::Time(time), Field::Number(column)) if column.is_time() => {
            draft.trip[column] = time.instant(&mut notation.zone).ok_or_else(|| out_of_range(column))?.0;
        }
        (Value::Time(_), _) => return Err(Flaw::Unreadable(format!("its {} is a time", field.name()))),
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
