//! From rows of named values to a table's columns.

use super::TableFile;
use super::shapes::{looks_like_shape, parse_shape};
use crate::input::notation::{Flaw, Notation};
use crate::input::own::inference::Survey;
use crate::input::own::raw::Raw;
use crate::input::own::records::Records;
use gridtide_cells::expression::Value;
use gridtide_cells::regions::{Geometry, Shapes};
use gridtide_cells::table::{GEOMETRY, StaticTable, TableColumn};
use gridtide_model::{StreamColumn, StreamColumns, ValueType, same_name};
use std::collections::HashMap;

/// A column of shapes is looked for in this many rows.
const SEARCHED_ROWS: usize = 1000;

/// What messages call a record.
#[derive(Clone, Copy)]
pub(super) enum Numbering {
    Lines,
    Rows,
    Features,
}

impl Numbering {
    pub fn label(self, record: usize) -> String {
        let word = match self {
            Numbering::Lines => "line",
            Numbering::Rows => "row",
            Numbering::Features => "feature",
        };
        format!("{word} {}", record + 1)
    }
}

/// A file's rows, before their types are known.
pub(super) struct Rows {
    records: Box<dyn Records>,
    numbering: Numbering,
    notation: Notation,
    /// The shapes of GeoJSON's features. Other formats have their shapes in a column.
    pub shapes: Option<Shapes>,
    /// The name of that column, if the file says which it is.
    pub shape_column: Option<String>,
    /// The coordinate system that the file names.
    pub system: Option<String>,
    pub warnings: Vec<String>,
}

impl Rows {
    pub fn new(records: Box<dyn Records>, numbering: Numbering, notation: Notation) -> Rows {
        Rows {
            records,
            numbering,
            notation,
            shapes: None,
            shape_column: None,
            system: None,
            warnings: Vec::new(),
        }
    }

    /// Returns the table, and what messages call each of its rows. A `known` column keeps its type, or the file is refused.
    pub fn into_table(
        mut self,
        known: &[StreamColumn],
    ) -> Result<(TableFile, impl Fn(usize) -> String + use<>), String> {
        if self.shapes.is_none() && self.shape_column.is_none() {
            self.shape_column = self.find_shape_column();
        }
        let shape_column = self.shape_column.take();
        let typed = StreamColumns {
            list: known.iter().filter(|column| column.kind.is_some()).cloned().collect(),
            ..StreamColumns::default()
        };
        let survey = Survey::of(self.records.as_mut(), &typed, &self.notation.dates);
        let is_absent = |name: &String| !survey.names().any(|named| same_name(named, name));
        let absent = known
            .iter()
            .map(|column| column.name.clone())
            .filter(is_absent)
            .collect();
        let mut headings = [typed.list, survey.new_columns()].concat();
        headings.sort_by_cached_key(|heading| survey.names().position(|name| same_name(name, &heading.name)));
        headings.retain(|heading| !shape_column.as_ref().is_some_and(|name| same_name(name, &heading.name)));
        let mut filling = loop {
            let mut filling = Filling::new(&headings, shape_column.as_deref());
            self.fill(&mut filling)?;
            if filling.misfits.is_empty() {
                break filling;
            }
            // Text takes any value, so nothing is lost and the next pass is the last.
            for (column, problem) in filling.misfits {
                let heading = &mut headings[column];
                if known.contains(heading) {
                    return Err(problem);
                }
                heading.kind = Some(ValueType::Text);
                self.warnings
                    .push(format!("{problem}, so the column {} is text", heading.name));
            }
        };
        filling.table.shapes = self.shapes.or(filling.table.shapes);
        if let Some(index) = filling.table.position(GEOMETRY) {
            filling.table.columns[index].heading.name = format!("{GEOMETRY}_2");
        }
        let file = TableFile {
            table: filling.table,
            warnings: self.warnings,
            absent,
        };
        Ok((file, move |row: usize| self.numbering.label(filling.records[row])))
    }

    /// The column `geometry`, or else the first whose values are shapes.
    fn find_shape_column(&mut self) -> Option<String> {
        let mut found: Vec<String> = Vec::new();
        for record in self.records.rows().take(SEARCHED_ROWS) {
            // A record that is no row is refused when it is read.
            let _ = self.records.read(record, &mut |name, raw| {
                let is_new = found.iter().all(|known| known != name);
                if is_new && (same_name(name, GEOMETRY) || looks_like_shape(&raw.spelling())) {
                    found.push(name.to_owned());
                }
                Ok(())
            });
        }
        if let Some(named) = found.iter().find(|name| same_name(name, GEOMETRY)) {
            return Some(named.clone());
        }
        if let [first, second, ..] = &found[..] {
            self.warnings.push(format!(
                "its shapes are taken from the column {first}; to take those of {second}, call that {GEOMETRY}"
            ));
        }
        found.into_iter().next()
    }

    fn fill(&mut self, filling: &mut Filling) -> Result<(), String> {
        for record in self.records.rows() {
            let label = || self.numbering.label(record);
            let mut shape = None;
            let is_row = self.records.read(record, &mut |name, raw| {
                if Some(name) == filling.shape_column {
                    shape = parse_shape(raw).map_err(|problem| Flaw::Unreadable(format!("its {name} {problem}")))?;
                    return Ok(());
                }
                filling.set(name, raw, &mut self.notation, &label)
            });
            if is_row.map_err(|flaw| format!("{}: {}", label(), flaw.into_problem()))? {
                filling.end_row(record, shape)?;
            }
        }
        Ok(())
    }
}

/// One pass over the rows.
struct Filling<'a> {
    table: StaticTable,
    shape_column: Option<&'a str>,
    /// The index of the column for each spelling of a name.
    places: HashMap<String, Option<usize>>,
    /// The record that each row was.
    records: Vec<usize>,
    /// The columns that have a value of another type, each with the first such.
    misfits: Vec<(usize, String)>,
}

impl<'a> Filling<'a> {
    fn new(headings: &[StreamColumn], shape_column: Option<&'a str>) -> Filling<'a> {
        let column = |heading: &StreamColumn| TableColumn {
            heading: heading.clone(),
            values: Vec::new(),
        };
        Filling {
            table: StaticTable {
                rows: 0,
                columns: headings.iter().map(column).collect(),
                shapes: shape_column.map(|_| Shapes::default()),
            },
            shape_column,
            places: HashMap::new(),
            records: Vec::new(),
            misfits: Vec::new(),
        }
    }

    fn set(&mut self, name: &str, raw: Raw, notation: &mut Notation, label: &dyn Fn() -> String) -> Result<(), Flaw> {
        if let Raw::Null = raw {
            return Ok(());
        }
        let place = match self.places.get(name) {
            Some(place) => *place,
            None => *self.places.entry(name.to_owned()).or_insert(self.table.position(name)),
        };
        let Some(index) = place else {
            return Err(Flaw::Unreadable(format!(
                "a table has at most {} columns",
                StreamColumns::MAX
            )));
        };
        let TableColumn { heading, values } = &mut self.table.columns[index];
        let kind = heading.kind.unwrap_or(ValueType::Text);
        match raw.read(name, kind, notation) {
            Ok(datum) => {
                values.truncate(self.table.rows);
                values.push(datum.map_or(Value::Null, Value::from));
            }
            Err(flaw) if kind == ValueType::Text => return Err(flaw),
            Err(_) if self.misfits.iter().any(|(column, _)| *column == index) => {}
            Err(flaw) => self
                .misfits
                .push((index, format!("{}: {}", label(), flaw.into_problem()))),
        }
        Ok(())
    }

    fn end_row(&mut self, record: usize, shape: Option<Geometry>) -> Result<(), String> {
        let table = &mut self.table;
        table.rows += 1;
        self.records.push(record);
        for column in &mut table.columns {
            column.values.resize(table.rows, Value::Null);
        }
        if let Some(shapes) = &mut table.shapes {
            shapes.push(shape.as_ref());
        }
        let points = table.shapes.as_ref().map_or(0, Shapes::point_count);
        super::check_size(table.rows, table.columns.len(), points)
    }
}
