//! Rows of plain values: events of a stream's own columns, and the results of SQL.

use super::{SolutionsSize, TooLarge};
use crate::v1::value::Kind;
use crate::v1::{Row, Value};
use crate::{timestamp, timestamp_millis};
use gridtide_cells::table::TablePiece;
use gridtide_model::{Datum, Decimal, Millis};
use gridtide_rdf::{Plain, Table};

impl Value {
    /// What the value stands for, which is None for NULL. An error says what is wrong with it.
    pub fn datum(&self) -> Result<Option<Datum<'_>>, &'static str> {
        const NO_NUMBER: &str = "is not a number below 10^18";
        if !self.exact_number.is_empty() {
            let number = Decimal::parse(self.exact_number.as_bytes()).ok_or(NO_NUMBER)?;
            return Ok(Some(Datum::Number(number)));
        }
        let datum = match &self.kind {
            None => return Ok(None),
            // Data frames write NaN for a number that is missing.
            Some(Kind::Number(number)) if number.is_nan() => return Ok(None),
            Some(Kind::Number(number)) => Datum::Number(Decimal::from_f64(*number).ok_or(NO_NUMBER)?),
            Some(Kind::Text(text)) => Datum::Text(text.into()),
            Some(Kind::Boolean(truth)) => Datum::Boolean(*truth),
            Some(Kind::Timestamp(time)) => Datum::Timestamp(Millis(timestamp_millis(*time))),
        };
        Ok(Some(datum))
    }
}

impl From<Kind> for Value {
    fn from(kind: Kind) -> Value {
        Value {
            kind: Some(kind),
            exact_number: String::new(),
        }
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Value {
        Kind::Number(number).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Kind::Text(text.to_owned()).into()
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Value {
        Kind::Boolean(truth).into()
    }
}

impl From<std::time::SystemTime> for Value {
    fn from(time: std::time::SystemTime) -> Value {
        Kind::Timestamp(time.into()).into()
    }
}

impl From<Plain<'_>> for Value {
    fn from(value: Plain) -> Value {
        match value {
            Plain::Null => Value::default(),
            Plain::Boolean(truth) => truth.into(),
            Plain::Text(text) => text.into(),
            Plain::Timestamp(_) => value
                .time()
                .map_or_else(Value::default, |time| Kind::Timestamp(timestamp(time.0)).into()),
            Plain::Double(_) => value.to_f64().map_or_else(Value::default, Value::from),
            Plain::Exact(digits) => {
                let nearest = value.to_f64().unwrap_or_default();
                let is_exact = nearest.to_string() == digits;
                Value {
                    exact_number: if is_exact { String::new() } else { digits.to_owned() },
                    ..nearest.into()
                }
            }
        }
    }
}

impl<'a> FromIterator<(&'a str, Value)> for Row {
    fn from_iter<I: IntoIterator<Item = (&'a str, Value)>>(values: I) -> Row {
        let named = values.into_iter().map(|(name, value)| (name.to_owned(), value));
        Row {
            values: named.collect(),
        }
    }
}

/// One row of an SQL query's table. Its NULLs are left out.
pub fn row(table: &Table, columns: &[String], cells: &[u32]) -> Row {
    let named = columns.iter().zip(cells).filter(|(_, cell)| **cell != 0);
    named
        .map(|(name, cell)| (name.as_str(), Plain::of(table.term(*cell)).into()))
        .collect()
}

/// All rows of an SQL query's table. They take no more room than its solutions would, and have the same limit.
pub fn rows(columns: &[String], table: &Table) -> Result<Vec<Row>, TooLarge> {
    if !SolutionsSize::of(columns, table).is_allowed() {
        return Err(TooLarge);
    }
    Ok(table.rows().map(|cells| row(table, columns, cells)).collect())
}

impl From<crate::v1::TablePiece> for TablePiece {
    fn from(piece: crate::v1::TablePiece) -> TablePiece {
        TablePiece {
            rows: piece.rows,
            columns: piece.columns,
        }
    }
}

impl From<TablePiece> for crate::v1::TablePiece {
    fn from(piece: TablePiece) -> crate::v1::TablePiece {
        crate::v1::TablePiece {
            rows: piece.rows,
            columns: piece.columns,
        }
    }
}
