//! The command that adds rows to a table, and what the catalogue checks for tables: that no query, and no stream's zones, lose
//! a column that they read, or its type.

use super::graph_uploads::check_bytes;
use super::graphs::{damaged, readers};
use super::{Edit, Outcome};
use gridtide_cells::table::{TableSchema, table_key, table_name};
use gridtide_language::{ZoneTable, put_table_remedy};
use gridtide_proto::internal::{AddedRows, Catalogue, GraphChanges, GraphVersion};
use gridtide_proto::v1::{StreamSettings, TablePiece};
use tonic::Status;

fn schema_of(version: &GraphVersion) -> Option<TableSchema> {
    TableSchema::of_packed(version.triples, &version.added).ok()
}

/// None if there is no such table.
pub(crate) fn table_schema(state: &Catalogue, name: &str) -> Option<TableSchema> {
    schema_of(state.graphs.get(&table_key(name))?.versions.last()?)
}

pub(crate) fn no_such_table(name: &str) -> Status {
    Status::not_found(format!("there is no table {name}; `gridtide table list` shows them"))
}

/// What a change of table takes from a column, if anything. It continues a sentence about the column.
fn loss_of(column: &str, before: &TableSchema, after: &TableSchema) -> Option<String> {
    if !after.offers(column) {
        return Some("which the new rows lack".to_owned());
    }
    let old_type = before.column(column)?.kind?;
    let new_type = after.column(column)?.kind?;
    (old_type != new_type)
        .then(|| format!("which is {old_type}, and in the new rows {new_type}; mend those, or remove the query first"))
}

fn zone_table(settings: &StreamSettings) -> Option<ZoneTable> {
    ZoneTable::parse(settings.zones()).ok()?
}

/// Refuses settings whose zones are in a table or a column that is not there.
pub(super) fn check_zones(state: &Catalogue, settings: &StreamSettings) -> Result<(), Status> {
    let Some(zones) = zone_table(settings) else {
        return Ok(());
    };
    let problem = match table_schema(state, &zones.table) {
        Some(schema) => zones.check(&schema).err(),
        None => Some(format!(
            "there is no table {}; {}",
            zones.table,
            put_table_remedy(&zones.table)
        )),
    };
    problem.map_or(Ok(()), |problem| {
        Err(Status::invalid_argument(format!("zones: {problem}")))
    })
}

/// The schema of the table `key` once it has these pieces too.
pub(super) fn with_pieces(key: &str, mut schema: TableSchema, pieces: &[TablePiece]) -> Result<TableSchema, Status> {
    for piece in pieces {
        let added = TableSchema::of_packed(piece.rows, &piece.columns).map_err(damaged)?;
        let outcome = schema.append(added);
        outcome.map_err(|problem| Status::invalid_argument(format!("{key}: {problem}")))?;
    }
    Ok(schema)
}

impl Edit<'_> {
    pub(super) fn add_rows(&mut self, AddedRows { table, pieces }: AddedRows) -> Outcome {
        let key = table_key(&table);
        let before = table_schema(self.state, &table).ok_or_else(|| no_such_table(&table))?;
        let schema = with_pieces(&key, before, &pieces)?;
        let outline = GraphVersion {
            added: schema.pack(),
            triples: schema.rows as u64,
            ..GraphVersion::default()
        };
        let latest = self.state.graphs[&key].versions.last();
        check_bytes(&latest.and_then(|latest| latest.base).unwrap_or_default())?;
        let streams = self.begin_change(&GraphChanges {
            changed: [(key.clone(), outline.clone())].into(),
            ..GraphChanges::default()
        })?;

        let latest = self
            .state
            .graphs
            .get_mut(&key)
            .and_then(|stored| stored.versions.last_mut());
        let latest = latest.expect("the table has a schema");
        let base = latest.base.as_mut().expect("each stored version has a base");
        for piece in pieces {
            self.registry
                .add_rows(base, &mut latest.triples, self.index.0, piece.into());
        }
        base.changed_at = self.index.0;
        latest.added = outline.added;
        Ok(streams)
    }

    /// The streams whose zones are in a table.
    fn zoned_by(&self, table: &str) -> impl Iterator<Item = (&String, ZoneTable)> {
        let streams = self.state.streams.iter();
        let zoned = streams.filter_map(|(name, stream)| Some((name, zone_table(stream.settings.as_ref()?)?)));
        zoned.filter(move |(_, zones)| zones.table == table)
    }

    pub(super) fn check_table_can_go(&self, table: &str) -> Result<(), Status> {
        let key = table_key(table);
        if !self.state.graphs.contains_key(&key) {
            return Err(no_such_table(table));
        }
        if let Some(query) = readers(self.state, &key).find_map(|(name, entry)| self.user_of(name, entry)) {
            return Err(Status::failed_precondition(format!(
                "query {query} reads the table {table}; remove its queries first"
            )));
        }
        if let Some((stream, _)) = self.zoned_by(table).next() {
            return Err(Status::failed_precondition(format!(
                "stream {stream} has its zones in the table {table}; first run `gridtide stream set {stream} --zones ''`"
            )));
        }
        Ok(())
    }

    pub(super) fn check_tables_keep_columns(&self, changes: &GraphChanges) -> Result<(), Status> {
        for (key, version) in &changes.changed {
            let Some(table) = table_name(key) else { continue };
            let schema = schema_of(version).ok_or_else(|| Status::invalid_argument("the table is damaged"))?;
            let before = table_schema(self.state, table).unwrap_or_default();
            for (name, entry) in readers(self.state, key) {
                let read = entry.graph.iter().filter_map(|graph| graph.table_columns.get(key));
                let mut columns = read.flat_map(|columns| &columns.names);
                if let Some((column, loss)) =
                    columns.find_map(|column| Some((column, loss_of(column, &before, &schema)?)))
                    && let Some(query) = self.user_of(name, entry)
                {
                    return Err(Status::failed_precondition(format!(
                        "query {query} reads the column `{column}` of table {table}, {loss}"
                    )));
                }
            }
            for (stream, zones) in self.zoned_by(table) {
                zones.check(&schema).map_err(|problem| {
                    Status::failed_precondition(format!("stream {stream} has its zones there, and the new {problem}"))
                })?;
            }
        }
        Ok(())
    }
}
