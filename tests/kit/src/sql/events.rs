//! Streams that are thick with NULLs, ties, negative numbers and hot keys.

use crate::random::{Pcg64, RngExt, pick};
use gridtide_model::{Datum, Decimal, EventBatch, Millis, RowWriter, StreamColumns, format_rfc3339};

/// The columns of a [`Row`], in order.
pub(super) const NAMES: [&str; 5] = ["who", "area", "n", "x", "flag"];

/// Numbers are multiples of a quarter, so a double holds them and their sums exactly. NULL sorts last.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Boolean(bool),
    Number(f64),
    Text(String),
    Null,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub time: Millis,
    pub values: [Value; 5],
}

/// With `has_gaps`, there are silences that empty every window.
pub fn rows(rng: &mut Pcg64, count: usize, has_gaps: bool) -> Vec<Row> {
    let people = pick(rng, &[2, 6, 60]);
    let spread = pick(rng, &[2, 5, 100]);
    let mut time = Millis::days(15_706) + Millis(rng.random_range(0..1000));
    let mut rows = Vec::new();
    for _ in 0..count {
        let is_gap = has_gaps && rng.random_bool(0.03);
        time = time
            + Millis(if is_gap {
                60_000
            } else {
                pick(rng, &[0, 0, 1, 250, 500])
            });
        let person = if rng.random_bool(0.4) {
            0
        } else {
            rng.random_range(0..people)
        };
        let values = [
            Value::Text(format!("p{person}")),
            Value::Text(pick(rng, &["north", "North", "east", "Öst", ""]).to_owned()),
            Value::Number(rng.random_range(-spread..=spread).into()),
            Value::Number(f64::from(rng.random_range(-8..4 * spread)) / 4.0),
            Value::Boolean(rng.random()),
        ];
        let values = values.map(|value| if rng.random_bool(0.12) { Value::Null } else { value });
        rows.push(Row { time, values });
    }
    rows
}

/// The columns of a stream of these rows.
pub fn columns() -> StreamColumns {
    let list = "who text, area text, n number, x number, flag boolean, t timestamp";
    StreamColumns {
        list: StreamColumns::parse_list(list).expect("it is a list"),
        time: Some("t".to_owned()),
        is_own: true,
    }
}

pub fn batch(rows: &[Row]) -> EventBatch {
    let mut writer = RowWriter::new(&columns().list, rows.len());
    for row in rows {
        for (column, value) in row.values.iter().enumerate() {
            match value {
                Value::Boolean(truth) => writer.set(column, &Datum::Boolean(*truth)),
                Value::Number(number) => writer.set(column, &Datum::Number(Decimal((number * 1e9) as i128))),
                Value::Text(text) => writer.set(column, &Datum::Text(text.into())),
                Value::Null => {}
            }
        }
        writer.set(NAMES.len(), &Datum::Timestamp(row.time));
        writer.finish_row(Some(NAMES.len()));
    }
    writer.into_batch()
}

pub fn json_lines(rows: &[Row]) -> String {
    let mut lines = String::new();
    for row in rows {
        let mut object = serde_json::json!({"t": format_rfc3339(row.time)});
        for (name, value) in NAMES.into_iter().zip(&row.values) {
            object[name] = match value {
                Value::Boolean(truth) => (*truth).into(),
                Value::Number(number) => (*number).into(),
                Value::Text(text) => text.as_str().into(),
                Value::Null => serde_json::Value::Null,
            };
        }
        lines += &format!("{object}\n");
    }
    lines
}
