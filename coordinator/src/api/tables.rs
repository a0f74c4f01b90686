//! The `Tables` service. Files are read away from the core's thread, and the core only stores the packed table.

use super::Api;
use super::access::Access;
use super::graphs::UPDATE_ATTEMPTS;
use crate::catalogue::{no_such_table, table_schema};
use gridtide_cells::table::{StaticTable, TableSchema, table_key, table_name};
use gridtide_formats::input::{TableFile, read_table_bytes};
use gridtide_formats::output::{Excerpt, table_as_geojson};
use gridtide_language::{ZoneTable, check_table_name};
use gridtide_model::StreamColumn;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Catalogue, GraphChanges, GraphVersion, StaticGraph, StreamEntry};
use gridtide_proto::v1::tables_server::Tables;
use gridtide_proto::v1::*;
use gridtide_proto::{MAX_RESPONSE_BYTES, MAX_TABLE_REQUEST_BYTES};
use gridtide_rdf::statics;
use prost::Message;
use std::collections::BTreeMap;
use tonic::{Code, Request, Response, Status};

/// Added rows are stored by themselves, until a table has this many parts. It is then stored whole again.
const MAX_PARTS: usize = 1000;

fn describe(name: &str, stored: &StaticGraph) -> Result<Table, Status> {
    let latest = stored.versions.last().ok_or_else(|| no_such_table(name))?;
    let schema = TableSchema::of_packed(latest.triples, &latest.added).map_err(damaged)?;
    Ok(Table {
        name: name.to_owned(),
        rows: latest.triples,
        columns: schema.columns.into_iter().map(Column::from).collect(),
        has_shapes: schema.has_shapes,
        bytes: stored.encoded_len() as u64,
        version: latest.index,
    })
}

fn damaged(error: gridtide_model::DecodeError) -> Status {
    Status::internal(error.to_string())
}

/// The rows that a request brings, read with the types of `known`. An error continues a sentence about them.
fn read_rows(request: &PutTableRequest, known: &[StreamColumn]) -> Result<TableFile, String> {
    match &request.packed {
        None => read_table_bytes(&request.file, known),
        Some(packed) if request.file.is_empty() => Ok(TableFile {
            table: StaticTable::unpack(packed.rows, &packed.columns).map_err(|error| error.to_string())?,
            warnings: Vec::new(),
        }),
        Some(_) => Err("give one of file and packed".to_owned()),
    }
}

/// The version that adds a request's rows to a table, with its warnings.
fn add_rows(request: &PutTableRequest, before: &statics::StaticGraph) -> Result<(GraphVersion, Vec<String>), String> {
    let mut whole = StaticTable::unpack_parts(before.table_parts()).map_err(|error| error.to_string())?;
    let TableFile { table, warnings } = read_rows(request, &whole.schema().columns)?;
    let mut added = whole.without_rows();
    added.append(table)?;
    // This also checks the limits on the table as a whole.
    whole.append(added.clone())?;
    let is_whole = before.since_whole().len() >= MAX_PARTS;
    let version = GraphVersion {
        is_whole,
        added: if is_whole { whole.pack()? } else { added.pack()? },
        triples: whole.rows as u64,
        ..GraphVersion::default()
    };
    Ok((version, warnings))
}

/// The version that a request makes, with its warnings. `before` is the table that it adds to.
fn make_version(request: &PutTableRequest, before: Option<StaticGraph>) -> Result<(GraphVersion, Vec<String>), String> {
    let (version, warnings) = match before {
        Some(before) => add_rows(request, &before.into())?,
        None => {
            let file = read_rows(request, &[])?;
            (file.version()?.into(), file.warnings)
        }
    };
    if version.encoded_len() > MAX_TABLE_REQUEST_BYTES {
        return Err(format!(
            "it takes more than {MAX_TABLE_REQUEST_BYTES} bytes, compressed; split it"
        ));
    }
    Ok((version, warnings))
}

/// The latest version in one piece.
fn pack_whole(stored: &statics::StaticGraph) -> Result<PackedTable, Status> {
    if let [only] = stored.since_whole() {
        return Ok(PackedTable {
            rows: only.triples,
            columns: only.added.clone(),
        });
    }
    let table = StaticTable::unpack_parts(stored.table_parts()).map_err(damaged)?;
    Ok(PackedTable {
        rows: table.rows as u64,
        columns: table.pack().map_err(Status::failed_precondition)?,
    })
}

/// Whether a caller is granted a table, or a stream whose zones it has. That stream's results are shown with their names.
fn may_see(table: &str, access: &Access, catalogue: &Catalogue) -> bool {
    let has_these_zones = |(name, stream): (&String, &StreamEntry)| {
        let zones = ZoneTable::parse(stream.settings.as_ref().map_or("", |settings| settings.zones()));
        access.may_read_stream(name) && matches!(zones, Ok(Some(zones)) if zones.table == table)
    };
    access.may_read_graph(table) || catalogue.streams.iter().any(has_these_zones)
}

impl Api {
    async fn check_may_see(&self, table: String, access: Access) -> Result<(), Status> {
        self.look(move |overview| {
            if may_see(&table, &access, overview.catalogue) {
                return Ok(());
            }
            access.check_sources(&[], &[table_key(&table)])
        })
        .await
    }

    async fn stored_table(&self, name: &str) -> Result<Option<StaticGraph>, Status> {
        let key = table_key(name);
        self.look(move |overview| Ok(overview.catalogue.graphs.get(&key).cloned()))
            .await
    }

    pub(super) async fn table_schemas(&self) -> Result<BTreeMap<String, TableSchema>, Status> {
        self.look(|overview| {
            let names = overview.catalogue.graphs.keys().filter_map(|key| table_name(key));
            let with_schema = |name: &str| Some((name.to_owned(), table_schema(overview.catalogue, name)?));
            Ok(names.filter_map(with_schema).collect())
        })
        .await
    }

    /// Returns the warnings. [`Code::Aborted`] if rows were to be added, and another change got in first.
    async fn store_table(&self, request: PutTableRequest) -> Result<Vec<String>, Status> {
        let key = table_key(&request.name);
        let mut changes = GraphChanges {
            is_conditional: request.append,
            ..GraphChanges::default()
        };
        let mut before = None;
        if request.append {
            before = self.stored_table(&request.name).await?;
            if let Some(latest) = before.as_ref().and_then(|before| before.versions.last()) {
                changes.basis.insert(key.clone(), latest.index);
            }
        }
        let make = move || make_version(&request, before);
        let made = self.turns.changing_graphs.run(make).await?;
        let (version, warnings) = made.map_err(|problem| Status::invalid_argument(format!("{key}: {problem}")))?;
        changes.changed.insert(key, version);
        self.change(Kind::ChangeGraphs(changes)).await?;
        Ok(warnings)
    }
}

#[tonic::async_trait]
impl Tables for Api {
    async fn put_table(&self, request: Request<PutTableRequest>) -> Result<Response<PutTableResponse>, Status> {
        let request = request.into_inner();
        let name = &request.name;
        check_table_name(name).map_err(Status::invalid_argument)?;
        let mut attempts = 1;
        let warnings = loop {
            match self.store_table(request.clone()).await {
                Err(status) if status.code() == Code::Aborted && attempts < UPDATE_ATTEMPTS => attempts += 1,
                outcome => break outcome?,
            }
        };
        let stored = self.stored_table(name).await?.ok_or_else(|| no_such_table(name))?;
        let table = Some(describe(name, &stored)?);
        Ok(Response::new(PutTableResponse { table, warnings }))
    }

    async fn list_tables(&self, request: Request<ListTablesRequest>) -> Result<Response<ListTablesResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let tables = self.look(move |overview| {
            let all = overview.catalogue.graphs.iter();
            all.filter_map(|(key, stored)| Some((table_name(key)?, stored)))
                .filter(|(name, _)| may_see(name, &access, overview.catalogue))
                .map(|(name, stored)| describe(name, stored))
                .collect()
        });
        Ok(Response::new(ListTablesResponse { tables: tables.await? }))
    }

    async fn get_table(&self, request: Request<GetTableRequest>) -> Result<Response<GetTableResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let request = request.into_inner();
        self.check_may_see(request.name.clone(), access).await?;
        let name = &request.name;
        let stored = self.stored_table(name).await?.ok_or_else(|| no_such_table(name))?;
        let described = describe(name, &stored)?;
        let is_known = described.version == request.known_version;
        let mut response = GetTableResponse {
            table: Some(described),
            ..GetTableResponse::default()
        };
        if is_known {
            return Ok(Response::new(response));
        }
        let stored = statics::StaticGraph::from(stored);
        if request.packed {
            response.packed = Some(self.turns.spelling_out.run(move || pack_whole(&stored)).await??);
            return Ok(Response::new(response));
        }
        let write = move || {
            StaticTable::unpack_parts(stored.table_parts()).map(|table| table_as_geojson(table, Excerpt::default()))
        };
        let text = self.turns.spelling_out.run(write).await?.map_err(damaged)?;
        if text.len() > MAX_RESPONSE_BYTES {
            return Err(Status::failed_precondition(format!(
                "as GeoJSON, table {name} takes more than {MAX_RESPONSE_BYTES} bytes"
            )));
        }
        response.geojson = String::from_utf8(text).expect("JSON is written as UTF-8");
        Ok(Response::new(response))
    }

    async fn remove_table(
        &self,
        request: Request<RemoveTableRequest>,
    ) -> Result<Response<RemoveTableResponse>, Status> {
        let changes = GraphChanges {
            removed: vec![table_key(&request.into_inner().name)],
            ..GraphChanges::default()
        };
        self.change(Kind::ChangeGraphs(changes)).await?;
        Ok(Response::new(RemoveTableResponse {}))
    }
}
