//! An event of a user's own columns as a graph: one subject, with a triple for each value.

use crate::row::{RowKind, RowSubjects};
use crate::term::Term;
use gridtide_model::{Datum, EventBatch, Millis, Position, TimeWriter, Zone};
use std::fmt::Write;

/// The start of each column's predicate, stored.
pub const NAMESPACE: &str = "<urn:gridtide:column#";

/// Appends the stored form of the literal for a value.
pub fn write_literal(out: &mut Vec<u8>, value: &Datum, times: &mut TimeWriter) {
    match value {
        Datum::Number(number) => {
            let (_, billionths) = number.split();
            out.extend_from_slice(if billionths == 0 { b"#integer " } else { b"#decimal " });
            number.write(out);
        }
        Datum::Text(text) => {
            out.push(b'"');
            out.extend_from_slice(text.as_bytes());
        }
        Datum::Boolean(true) => out.extend_from_slice(b"#boolean true"),
        Datum::Boolean(false) => out.extend_from_slice(b"#boolean false"),
        Datum::Timestamp(time) => {
            out.extend_from_slice(b"#dateTime ");
            times.write_rfc3339(out, *time);
        }
    }
}

/// A term of an SQL query's result, as the plain value that it stands for. Any other term is text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plain<'a> {
    Null,
    Boolean(bool),
    /// The digits of a number. Like those of a double, they are valid JSON.
    Exact(&'a str),
    Double(&'a str),
    Text(&'a str),
    /// In the form of RFC 3339.
    Timestamp(&'a str),
}

impl<'a> Plain<'a> {
    pub fn of(term: Option<Term<'a>>) -> Plain<'a> {
        match term {
            None => Plain::Null,
            Some(Term::Xsd { name, value }) => match name {
                "boolean" => Plain::Boolean(value == "true"),
                "integer" | "decimal" => Plain::Exact(value),
                "double" => Plain::Double(value),
                "dateTime" => Plain::Timestamp(value),
                _ => Plain::Text(value),
            },
            Some(term) => Plain::Text(term.value()),
        }
    }

    /// The nearest double, if the value is a number.
    pub fn to_f64(self) -> Option<f64> {
        match self {
            Plain::Exact(digits) | Plain::Double(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// The instant, if the value is a timestamp.
    pub fn time(self) -> Option<Millis> {
        match self {
            Plain::Timestamp(text) => Zone::default().parse(text),
            _ => None,
        }
    }
}

pub struct ColumnGraphs {
    subjects: RowSubjects,
    times: TimeWriter,
    /// Buffers for the terms of the triple that is being given.
    predicate: String,
    object: Vec<u8>,
}

impl ColumnGraphs {
    pub fn new(stream: &str) -> ColumnGraphs {
        ColumnGraphs {
            subjects: RowSubjects::new(stream),
            times: TimeWriter::default(),

            predicate: String::new(),
            object: Vec::new(),
        }
    }

    /// Passes on the triples of an event, if it has its user's own columns. Their order depends on the batch, so all have
    /// the place of the last: a window of triples never divides the event.
    #[inline]
    pub fn of_event(
        &mut self,
        events: &EventBatch,
        row: usize,
        position: Position,
        mut take: impl FnMut(u32, [&[u8]; 3]),
    ) {
        if !events.is_own_event(row) {
            return;
        }
        let subject = self.subjects.of(RowKind::Own, position);
        let place = events.triples(row);
        for (name, value) in events.values_of(row) {
            write_predicate(&mut self.predicate, name);
            self.object.clear();
            write_literal(&mut self.object, &value, &mut self.times);
            take(place, [subject, self.predicate.as_bytes(), &self.object]);
        }
    }
}

/// In its stored form.
pub fn column_predicate(name: &str) -> String {
    let mut predicate = String::new();
    write_predicate(&mut predicate, name);
    predicate
}

/// Replaces `out` by a column's predicate. What cannot stand in an IRI, such as a space, is percent-encoded.
fn write_predicate(out: &mut String, name: &str) {
    out.clear();
    out.push_str(NAMESPACE);
    for character in name.chars() {
        if character.is_alphanumeric() || "-._~!$&'()*+,;=:@/?".contains(character) {
            out.push(character);
            continue;
        }
        for byte in character.encode_utf8(&mut [0; 4]).bytes() {
            write!(out, "%{byte:02X}").expect("a string takes any text");
        }
    }
}
