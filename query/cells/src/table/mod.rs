//! Static tables: rows that queries join their events with.
//!
//! The catalogue keeps a table among the static graphs, so both have the same versions, barriers and way to the workers.
//! Its [`table_key`] stands in place of an IRI, and its packed columns in place of predicates.

mod packing;

use crate::expression::Value;
use crate::regions::Shapes;
use gridtide_model::{StreamColumn, same_name};

pub use packing::PackedColumns;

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

impl TableSchema {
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

impl StaticTable {
    pub const MAX_ROWS: usize = 4_000_000;
    /// The most values in all columns together, which take 1 GiB.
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

    /// Refuses a table of this size. An error continues a sentence about the table.
    pub fn check_size(rows: usize, columns: usize, points: usize) -> Result<(), String> {
        let limits = [
            (rows, StaticTable::MAX_ROWS, "rows"),
            (rows.saturating_mul(columns), StaticTable::MAX_VALUES, "values"),
            (points, Shapes::MAX_POINTS, "points in its shapes"),
        ];
        match limits.into_iter().find(|(count, limit, _)| count > limit) {
            Some((_, limit, what)) => Err(format!("it has more than the {limit} {what} that a table may have")),
            None => Ok(()),
        }
    }

    /// A table with the same columns, and no rows.
    pub fn without_rows(&self) -> StaticTable {
        let emptied = |column: &TableColumn| TableColumn {
            heading: column.heading.clone(),
            values: Vec::new(),
        };
        StaticTable {
            rows: 0,
            columns: self.columns.iter().map(emptied).collect(),
            shapes: self.shapes.as_ref().map(|_| Shapes::default()),
        }
    }

    /// Adds the rows of `more`. A column that only one of the two has is NULL in the other's rows.
    pub fn append(&mut self, more: StaticTable) -> Result<(), String> {
        let new_columns = more
            .columns
            .iter()
            .filter(|column| self.position(&column.heading.name).is_none());
        let points = [&self.shapes, &more.shapes].map(|shapes| shapes.as_ref().map_or(0, Shapes::point_count));
        let rows = self.rows + more.rows;
        StaticTable::check_size(rows, self.columns.len() + new_columns.count(), points[0] + points[1])?;
        for column in more.columns {
            self.append_column(column)?;
        }
        for column in &mut self.columns {
            column.values.resize(rows, Value::Null);
        }
        if self.shapes.is_some() || more.shapes.is_some() {
            let shapes = self.shapes.get_or_insert_default();
            while shapes.rows() < self.rows {
                shapes.push(None);
            }
            for row in 0..more.rows {
                shapes.push(more.shapes.as_ref().and_then(|more| more.geometry([row])).as_ref());
            }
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
        if let Some((known, new)) = heading.kind.zip(more.heading.kind)
            && known != new
        {
            return Err(format!(
                "its column {} is {known}, and in the new rows {new}",
                heading.name
            ));
        }
        heading.kind = heading.kind.or(more.heading.kind);
        values.extend(more.values);
        Ok(())
    }

    /// About the memory that the columns take, without the shapes.
    pub fn bytes(&self) -> usize {
        let values = self.columns.iter().flat_map(|column| &column.values);
        values.map(|value| size_of::<Value>() + value.heap_bytes()).sum()
    }
}
