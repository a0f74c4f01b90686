//! What is particular to an SQL query's results: its rows are plain values, and may have places.

use super::geojson::{Detail, FeatureWriter, Features};
use super::json::{Heading, json_string};
use super::packed_text::PackedText;
use super::places::{Places, geometry, write_zone_names};
use super::text::{Text, write_if_full};
use gridtide_rdf::{Plain, Table};
use std::io::{self, Write};

/// The names that CSV, GeoJSON and Parquet give to what every row has.
const TAKEN_NAMES: [&str; 4] = ["query", "cursor", "time", "rank"];
/// About what a short name and its value take in JSON.
const USUAL_MEMBER_BYTES: usize = 24;

/// A column's name beside those that every row has. A column `time` becomes `time_2`.
pub fn free_name(column: &str) -> String {
    let is_taken = TAKEN_NAMES.iter().any(|taken| taken.eq_ignore_ascii_case(column));
    [column, if is_taken { "_2" } else { "" }].concat()
}

fn write_value(out: &mut Vec<u8>, value: Plain) {
    match value {
        Plain::Null => out.put("null"),
        Plain::Boolean(truth) => out.put(if truth { "true" } else { "false" }),
        Plain::Exact(digits) | Plain::Double(digits) => out.put(digits),
        Plain::Text(text) | Plain::Timestamp(text) => json_string(out, text),
    };
}

/// Writes the members of a row's object.
fn write_members<'a>(out: &mut Vec<u8>, columns: &[String], values: impl Iterator<Item = Plain<'a>>) {
    for (index, (name, value)) in columns.iter().zip(values).enumerate() {
        if index > 0 {
            out.put(",");
        }
        json_string(out, name).put(":");
        write_value(out, value);
    }
}

/// Adds an array with an object for each row.
pub(crate) fn add_rows(text: &mut PackedText, columns: &[String], table: &Table) {
    text.reserve(table.cells.len() * USUAL_MEMBER_BYTES, 2 * table.counts.len() + 4);
    let comma = text.define_str(",");
    text.add_str("[");
    for (index, (row, count)) in table.counted().filter(|(_, count)| *count > 0).enumerate() {
        let object = text.define(|out| {
            let values = row.iter().map(|cell| Plain::of(table.term(*cell)));
            write_members(out.put("{"), columns, values);
            out.put("}");
        });
        if index > 0 {
            text.add(comma);
        }
        text.add(object);
        text.repeat(count as u64 - 1, |text| {
            text.add(comma);
            text.add(object);
        });
    }
    text.add_str("]");
}

/// An RDF literal may spell a number as JSON does not, such as `+1` or `INF`. It is then text.
fn for_json(value: Plain) -> Plain {
    match value {
        Plain::Exact(digits) | Plain::Double(digits) if digits.parse::<serde_json::Number>().is_err() => {
            Plain::Text(digits)
        }
        other => other,
    }
}

/// This serves graph queries too.
pub(crate) fn write_geojson(
    file: &mut dyn Write,
    features: Features,
    detail: Detail,
    heading: Heading,
    columns: &[String],
    places: &Places,
    table: &Table,
) -> io::Result<()> {
    let names: Vec<String> = columns.iter().map(|column| free_name(column)).collect();
    let places = places.now();
    let out = &mut Vec::new();
    let mut writer = FeatureWriter::begin(out, features, heading);
    for row in table.rows() {
        let mut values: Vec<Plain> = row.iter().map(|cell| for_json(Plain::of(table.term(*cell)))).collect();
        values.resize(columns.len(), Plain::Null);
        writer.add(out, geometry(&places, &values, detail), |out| {
            write_members(out, &names, values.iter().copied());
            write_zone_names(out, &places, &names, &values);
        });
        write_if_full(out, file)?;
    }
    writer.end(out);
    file.write_all(out)
}

/// A value in a table for people. A double is rounded, and text has nothing in it that a terminal would act on.
pub(crate) fn for_people(value: Plain) -> String {
    match value {
        Plain::Null => String::new(),
        Plain::Boolean(truth) => truth.to_string(),
        Plain::Double(digits) => match value.to_f64().filter(|number| (0.01..1e15).contains(&number.abs())) {
            Some(number) => format!("{number:.4}")
                .trim_end_matches('0')
                .trim_end_matches('.')
                .to_owned(),
            None => digits.to_owned(),
        },
        Plain::Exact(text) | Plain::Timestamp(text) | Plain::Text(text) => without_controls(text),
    }
}

/// The text with nothing in it that a terminal would act on.
pub fn without_controls(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
