//! The version of its tables that an evaluator needs for an instant, and how it reads them.

use gridtide_cells::table::{StaticTable, table_key};
use gridtide_instants::{Failure, Instant, Occasion, Pause, Start};
use gridtide_language::sql::{SqlQuery, TableRead};
use gridtide_rdf::statics::StaticGraph;
use std::collections::BTreeMap;

/// Tables and static graphs by their keys, with only the versions and the columns that the query needs now.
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

pub(crate) fn unpack(read: &TableRead, statics: &Statics) -> Result<StaticTable, Failure> {
    let name = &read.name;
    let stored = statics.get(&table_key(name));
    let stored = stored.ok_or_else(|| Failure(format!("table {name} is gone")))?;
    let table = StaticTable::unpack_parts(stored.table_parts())
        .map_err(|error| Failure(format!("table {name} cannot be read: {error}")))?;
    let schema = table.schema();
    match read.columns.iter().find(|column| !schema.offers(column)) {
        Some(column) => Err(Failure(format!("table {name} no longer has the column `{column}`"))),
        None => Ok(table),
    }
}
