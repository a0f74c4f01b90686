//! Trips in JSON lines: one object a line, with the names that columns have.

use super::members::{self, unquoted};
use super::rows::JsonRows;
use crate::encoding::{utf8_or_windows_1252, without_mark};
use crate::input::chunk::{Chunk, Place};
use crate::input::lines::{HEAD_LINES, lines};
use crate::input::notation::{Flaw, Notation};
use crate::input::own::records::RowFormat;
use crate::input::trips::columns::{ColumnChoice, Layout, recognise};
use crate::input::trips::field::Field;
use crate::input::trips::line_format::{LineFormat, Unknown};
use crate::input::trips::rows::Rows;
use gridtide_model::Trip;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

#[derive(Clone)]
struct JsonLines {
    layout: Layout,
    /// The field of each member that the first lines have, if it holds one.
    fields: HashMap<String, Option<Field>>,
}

pub(crate) fn detect(head: &[u8], choices: &[ColumnChoice]) -> Result<Arc<dyn LineFormat>, Unknown> {
    let mut names = BTreeSet::new();
    for line in lines(head).take(10 * HEAD_LINES) {
        let mut of_line = Vec::new();
        let outcome = for_each_member(line, |name, _| {
            of_line.push(name.to_owned());
            Ok(())
        });
        // A line that is no object is reported when it is read.
        if outcome.is_ok() {
            names.extend(of_line);
        }
    }
    if names.is_empty() {
        return Err(Unknown::Yet(
            "no line is a whole JSON object; `jq -c .` puts each on one".to_owned(),
        ));
    }
    let names: Vec<String> = names.into_iter().collect();
    let layout = Layout::from_names(&names, choices).map_err(Unknown::Yet)?;
    Ok(Arc::new(JsonLines {
        fields: names.into_iter().zip(layout.0.iter().copied()).collect(),
        layout,
    }))
}

/// Shows `visit` each member's name, and its value as a field of CSV would have it.
fn for_each_member(line: &[u8], mut visit: impl FnMut(&str, &[u8]) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let line = utf8_or_windows_1252(without_mark(line));
    members::for_each_member(&line, |name, value| match value {
        "null" => visit(name, b""),
        _ if value.starts_with('"') => visit(name, unquoted(value)?.as_bytes()),
        _ => visit(name, value.as_bytes()),
    })
}

impl JsonLines {
    /// A member that the first lines left out still counts.
    fn field(&self, name: &str) -> Option<Field> {
        match self.fields.get(name) {
            Some(field) => *field,
            None => recognise(name).map(|meaning| meaning.field),
        }
    }

    /// Sets `has_others` at a member that is no field.
    fn trip(&self, line: &[u8], notation: &mut Notation, has_others: &mut bool) -> Result<Option<Trip>, Flaw> {
        if without_mark(line).trim_ascii().is_empty() {
            return Ok(None);
        }
        let mut trip = Trip::default();
        for_each_member(line, |name, text| match self.field(name) {
            Some(field) => notation.read(field, text, &mut trip),
            None => {
                *has_others = true;
                Ok(())
            }
        })?;
        Ok(Some(trip))
    }
}

impl LineFormat for JsonLines {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn preamble(&self) -> usize {
        0
    }

    fn survey(&self, lines: &mut dyn Iterator<Item = &[u8]>, visit: &mut dyn FnMut(Field, &[u8])) {
        for line in lines {
            // A line that is no object is reported when it is read.
            let _ = for_each_member(line, |name, text| {
                if let Some(field) = self.field(name) {
                    visit(field, text);
                }
                Ok(())
            });
        }
    }

    fn parse(&self, mut chunk: Chunk, start: usize, mut notation: Notation) -> Result<Chunk, String> {
        let mut rows = Rows::with_capacity(0);
        for line in lines(&chunk.text[start..]) {
            let row = self.trip(line, &mut notation, &mut chunk.has_other_columns);
            rows.add_line(row, Place::within_chunk(chunk.lines), line)?;
            chunk.lines += 1;
        }
        rows.fill(&mut chunk);
        Ok(chunk)
    }

    fn other_columns(&self) -> Option<Box<dyn RowFormat>> {
        let format = self.clone();
        Some(Box::new(JsonRows::without(move |name| format.field(name).is_some())))
    }
}
