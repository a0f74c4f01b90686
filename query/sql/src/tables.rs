//! The version of its tables that an evaluator needs for an instant, and how it reads them.

use gridtide_cells::regions::Cover;
use gridtide_cells::table::{StaticTable, TablePiece, table_key};
use gridtide_instants::{Failure, Instant, Kept, Occasion, Pause, Start};
use gridtide_language::sql::{SqlQuery, TableRead};
use gridtide_rdf::statics::StaticGraph;
use std::collections::BTreeMap;

/// The most points of one table on a worker, which numbers them and their edges in 32 bits.
const MAX_POINTS: usize = 1 << 29;

/// Tables by their keys, with only the columns that the query reads. Their versions add rows to those that the evaluator has,
/// unless one is whole.
pub(crate) type Statics = BTreeMap<String, StaticGraph>;

/// A snapshot has no tables, so this starts anew after one.
pub(crate) struct TableVersion {
    /// The version when the query version began. None if the query reads no table.
    first: Option<u64>,
    pub supplied: Option<u64>,
}

impl TableVersion {
    pub fn new(query: &SqlQuery, start: &Start) -> TableVersion {
        TableVersion {
            first: (!query.tables.is_empty()).then_some(start.statics),
            supplied: None,
        }
    }

    #[inline]
    pub fn awaited_for(&self, instant: &Instant) -> Option<Pause> {
        let version = instant.statics.max(self.first?);
        let is_missing = instant.occasion == Occasion::Evaluation && self.supplied != Some(version);
        is_missing.then_some(Pause::Statics(version))
    }
}

/// What a worker holds of one table. Rows that are added cost only themselves.
#[derive(Default)]
pub(crate) struct LoadedTable {
    /// The columns, without the shapes.
    pub values: StaticTable,
    /// The cover of the table's shapes, if the query reads them.
    pub cover: Option<Cover>,
    /// How often its rows have been replaced.
    pub puts: u64,
    value_bytes: usize,
}

impl LoadedTable {
    /// Takes any rows that `statics` has for the table.
    pub fn take(&mut self, read: &TableRead, statics: &Statics) -> Kept {
        let Some(stored) = statics.get(&table_key(&read.name)) else {
            return Ok(());
        };
        if stored.versions.iter().any(|version| version.is_whole) {
            // The old rows go first, so that two versions are never in memory together.
            *self = LoadedTable {
                puts: self.puts + 1,
                ..LoadedTable::default()
            };
        }
        for piece in TablePiece::of_versions(self.values.rows, stored.table_parts()) {
            self.add(&piece)
                .map_err(|problem| Failure(format!("table {} cannot be read: {problem}", read.name)))?;
        }
        Ok(())
    }

    fn add(&mut self, piece: &TablePiece) -> Result<(), String> {
        let mut rows = piece.unpack().map_err(|error| error.to_string())?;
        if let Some(shapes) = rows.shapes.take() {
            let cover = self.cover.get_or_insert_default();
            if cover.shapes().point_count() + shapes.point_count() > MAX_POINTS {
                return Err(format!("its shapes have more than {MAX_POINTS} points"));
            }
            cover.add_rows(self.values.rows, &shapes);
        }
        self.value_bytes += rows.bytes();
        self.values.append(rows)
    }

    /// Makes the table ready, after the last rows of a version.
    pub fn finish(&mut self, read: &TableRead) -> Kept {
        let mut schema = self.values.schema();
        schema.has_shapes = self.cover.is_some();
        if let Some(column) = read.columns.iter().find(|column| !schema.offers(column)) {
            let name = &read.name;
            return Err(Failure(format!("table {name} no longer has the column `{column}`")));
        }
        if let Some(cover) = &mut self.cover {
            cover.cover_new_rows();
        }
        Ok(())
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.value_bytes + self.cover.as_ref().map_or(0, Cover::bytes)
    }
}
