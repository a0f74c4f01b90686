//! Static tables: rows that queries join their events with.
//!
//! The catalogue keeps a table among the static graphs, so both have the same versions, barriers and way to the workers.
//! Its [`table_key`] stands in place of an IRI, and its packed columns in place of predicates.

mod packing;

use crate::expression::Value;
use crate::regions::Shapes;
use gridtide_model::{StreamColumn, StreamColumns, same_name};

pub use packing::{PackedColumns, TablePiece};

/// The name of the column that has a table's shapes.
pub const GEOMETRY: &str = "geometry";
/// No IRI has a space.
const KEY_PREFIX: &str = "table ";

/// What a table is stored under. It reads well in a message, too.
pub fn table_key(name: &str) -> String {
    [KEY_PREFIX, name].concat()
}

/// The name of the table that is stored under `key`. None for a static graph's IRI.
pub fn table_name(key: &str) -> Option<&str> {
    key.strip_prefix(KEY_PREFIX)
}

/// The index of the column that goes with a longitude of this name, as `pickup.lat` does with `pickup.lon`.
pub fn latitude_of(longitude: &str, names: &[&str]) -> Option<usize> {
    const ENDINGS: [(&str, &str); 4] = [
        ("lon", "lat"),
        ("lng", "lat"),
        ("long", "lat"),
        ("longitude", "latitude"),
    ];
    let longitude = longitude.to_lowercase();
    ENDINGS.iter().find_map(|(ending, other_ending)| {
        let wanted = [longitude.strip_suffix(ending)?, other_ending].concat();
        names.iter().position(|name| name.to_lowercase() == wanted)
    })
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableColumn {
    pub heading: StreamColumn,
    /// One for each row.
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StaticTable {
    pub rows: usize,
    pub columns: Vec<TableColumn>,
    /// The column [`GEOMETRY`], if the table has it.
    pub shapes: Option<Shapes>,
}

/// What a query is checked against.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableSchema {
    pub rows: usize,
    pub columns: Vec<StreamColumn>,
    pub has_shapes: bool,
}

/// Gives a column the type of the rows that are added to it, unless it has another.
fn settle_type(heading: &mut StreamColumn, added: &StreamColumn) -> Result<(), String> {
    if let Some(new) = added.kind
        && let Err(known) = heading.take_type(new)
    {
        return Err(format!(
            "its column {} is {known}, and in the new rows {new}",
            heading.name
        ));
    }
    Ok(())
}

impl TableSchema {
    /// The most rows of a table. A worker numbers them in 32 bits.
    pub const MAX_ROWS: usize = 1_000_000_000;

    /// Becomes the schema of the table with these rows added. An error continues a sentence about the table.
    pub fn append(&mut self, added: TableSchema) -> Result<(), String> {
        for column in added.columns {
            match self.columns.iter_mut().find(|own| same_name(&own.name, &column.name)) {
                Some(own) => settle_type(own, &column)?,
                None => self.columns.push(column),
            }
        }
        self.has_shapes |= added.has_shapes;
        self.rows = self.rows.saturating_add(added.rows);
        check_limits([
            (self.rows, TableSchema::MAX_ROWS, "rows that a table may have"),
            (self.columns.len(), StreamColumns::MAX, "columns that a table may have"),
        ])
    }

    pub fn column(&self, name: &str) -> Option<&StreamColumn> {
        self.columns.iter().find(|column| same_name(&column.name, name))
    }

    /// Whether its rows have shapes, or else longitudes and latitudes.
    pub fn has_places(&self) -> bool {
        let names: Vec<&str> = self.columns.iter().map(|column| column.name.as_str()).collect();
        self.has_shapes || names.iter().any(|name| latitude_of(name, &names).is_some())
    }

    /// Whether a query may name this column. A file with no rows may not show its columns, so such a table has any.
    pub fn offers(&self, name: &str) -> bool {
        self.rows == 0 || self.column(name).is_some() || self.has_shapes && same_name(name, GEOMETRY)
    }
}

/// Each limit comes after a count, and before what it is of.
fn check_limits<const N: usize>(limits: [(usize, usize, &str); N]) -> Result<(), String> {
    match limits.into_iter().find(|(count, limit, _)| count > limit) {
        Some((_, limit, what)) => Err(format!("it has more than the {limit} {what}")),
        None => Ok(()),
    }
}

impl StaticTable {
    /// The most values that are read at once with all their columns, which take 1 GiB.
    pub const MAX_VALUES: usize = 32 << 20;

    /// The index of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| same_name(&column.heading.name, name))
    }

    /// The indices of the first columns that are a longitude and its latitude, by their names.
    pub fn coordinate_columns(&self) -> Option<[usize; 2]> {
        let names: Vec<&str> = self.columns.iter().map(|column| column.heading.name.as_str()).collect();
        (0..names.len()).find_map(|index| Some([index, latitude_of(names[index], &names)?]))
    }

    pub fn schema(&self) -> TableSchema {
        TableSchema {
            rows: self.rows,
            columns: self.columns.iter().map(|column| column.heading.clone()).collect(),
            has_shapes: self.shapes.is_some(),
        }
    }

    /// Refuses to read this much at once. An error continues a sentence about the rows.
    pub fn check_size(rows: usize, columns: usize, points: usize) -> Result<(), String> {
        let values = rows.saturating_mul(columns.max(1));
        check_limits([
            (values, StaticTable::MAX_VALUES, "values that are read at once"),
            (points, Shapes::MAX_POINTS, "points of shapes that are read at once"),
        ])
    }

    /// Adds the rows of `more`. A column that only one of the two has is NULL in the other's rows.
    pub fn append(&mut self, more: StaticTable) -> Result<(), String> {
        let rows = self.rows + more.rows;
        for column in more.columns {
            self.append_column(column)?;
        }
        for column in &mut self.columns {
            column.values.resize(rows, Value::Null);
        }
        if let Some(added) = &more.shapes {
            let shapes = self.shapes.get_or_insert_default();
            shapes.pad_to(self.rows);
            shapes.push_rows(added, 0..more.rows);
        }
        if let Some(shapes) = &mut self.shapes {
            shapes.pad_to(rows);
        }
        self.rows = rows;
        Ok(())
    }

    fn append_column(&mut self, more: TableColumn) -> Result<(), String> {
        let index = self.position(&more.heading.name).unwrap_or_else(|| {
            self.columns.push(TableColumn {
                heading: more.heading.clone(),
                values: vec![Value::Null; self.rows],
            });
            self.columns.len() - 1
        });
        let TableColumn { heading, values } = &mut self.columns[index];
        settle_type(heading, &more.heading)?;
        values.extend(more.values);
        Ok(())
    }

    /// About the memory that the columns take, without the shapes.
    pub fn bytes(&self) -> usize {
        let values = self.columns.iter().flat_map(|column| &column.values);
        values.map(|value| size_of::<Value>() + value.heap_bytes()).sum()
    }
}
