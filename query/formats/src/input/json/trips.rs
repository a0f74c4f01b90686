//! Trips in JSON lines: one object a line, with the names that columns have.

use super::members::{self, unquoted};
use super::rows::JsonRows;
use super::simple;
use crate::encoding::{utf8_or_windows_1252, without_mark};
use crate::input::bulk::Shape;
use crate::input::chunk::Chunk;
use crate::input::lines::{HEAD_LINES, lines};
use crate::input::notation::{Flaw, Notation};
use crate::input::own::records::RowFormat;
use crate::input::trips::field::{Draft, Field, Role};
use crate::input::trips::layout::{Layout, comes_along, role_in};
use crate::input::trips::line_format::{LineFormat, Unknown};
use crate::input::trips::lines::{Reading, Roles, TripLines, read_lines};
use crate::input::trips::naming::{Naming, recognise};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

#[derive(Clone)]
struct JsonLines {
    layout: Layout,
    /// The fields in each member that the first lines have.
    roles: HashMap<String, Vec<Role>>,
}

pub(crate) fn detect(head: &[u8], naming: Naming) -> Result<Arc<dyn LineFormat>, Unknown> {
    Ok(Arc::new(lines_of(head, naming)?))
}

fn lines_of(head: &[u8], naming: Naming) -> Result<JsonLines, Unknown> {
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
        return Err(Unknown::Yet("no line is a whole JSON object".to_owned()));
    }
    let names: Vec<String> = names.into_iter().collect();
    let layout = Layout::from_names(&names, naming).map_err(Unknown::Yet)?;
    Ok(JsonLines {
        roles: names.into_iter().zip(layout.columns().iter().cloned()).collect(),
        layout,
    })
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
    fn roles(&self, name: &str) -> Cow<'_, [Role]> {
        match self.roles.get(name) {
            Some(roles) => roles.into(),
            None => Vec::from_iter(recognise(name).map(|meaning| role_in(name, meaning.field))).into(),
        }
    }
}

/// Reads the lines of one chunk.
struct JsonTrips<'a> {
    format: &'a JsonLines,
    /// Set at a member that is no field.
    has_others: bool,
}

impl TripLines for JsonTrips<'_> {
    fn layout(&self) -> &Layout {
        &self.format.layout
    }

    /// A member that the first lines left out may be any field.
    fn may_have(&self, _: &str) -> bool {
        true
    }

    fn shape_of(&mut self, line: &[u8]) -> Option<(Shape, Roles)> {
        let (shape, paths) = simple::shape_of(line)?;
        let roles = Vec::from_iter(paths.iter().map(|path| self.format.roles(path[0]).into_owned()));
        let has_nested_field = paths
            .iter()
            .zip(&roles)
            .any(|(path, roles)| path.len() > 1 && !roles.is_empty());
        let fields = Vec::from_iter(roles.iter().flatten().map(|role| role.field));
        let has_field_twice = (0..fields.len()).any(|index| fields[..index].contains(&fields[index]));
        if has_nested_field || has_field_twice {
            return None;
        }
        self.has_others |= roles.iter().any(|roles| comes_along(roles));
        Some((shape, roles))
    }

    fn read(&mut self, line: &[u8], notation: &mut Notation) -> Result<Option<Draft>, Flaw> {
        if without_mark(line).trim_ascii().is_empty() {
            return Ok(None);
        }
        let mut draft = Draft::default();
        for_each_member(line, |name, text| {
            let roles = self.format.roles(name);
            self.has_others |= comes_along(&roles);
            notation.read(&roles, text, &mut draft)
        })?;
        self.format.layout.complete(&mut draft);
        Ok(Some(draft))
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
                for role in self.roles(name).iter() {
                    visit(role.field, text);
                }
                Ok(())
            });
        }
    }

    fn parse(&self, mut chunk: Chunk, start: usize, reading: Reading) -> Result<Chunk, String> {
        let mut trips = JsonTrips {
            format: self,
            has_others: false,
        };
        read_lines(&mut trips, &mut chunk, start, reading)?;
        chunk.has_other_columns = trips.has_others;
        Ok(chunk)
    }

    fn other_columns(&self) -> Option<Box<dyn RowFormat>> {
        let format = self.clone();
        Some(Box::new(JsonRows::without(move |name| {
            !comes_along(&format.roles(name))
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::ReadOptions;
    use crate::input::trips::lines::tests::check_against_plain;

    #[test]
    fn lines_read_in_bulk_as_they_do_plainly() {
        let lines = [
            r#"{"medallion": "a,b:}", "dropoff_datetime": "2015-01-15T19:05:39Z", "pickup_zone": 7, "dropoff_zone": "8", "x": {"y": true}, "fare_amount": -0.5, "tip_amount": 2}"#,
            r#"{"medallion": 17, "dropoff_datetime": 1421348739000, "pickup_zone": null, "dropoff_zone": 9, "x": {"y": "é"}, "fare_amount": 10.125, "tip_amount": ""}"#,
        ];
        let format = lines_of(format!("{}\n", lines[0]).as_bytes(), ReadOptions::default().naming())
            .ok()
            .unwrap();
        check_against_plain(
            &mut JsonTrips {
                format: &format,
                has_others: false,
            },
            &lines,
        );
    }
}
