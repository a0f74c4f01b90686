//! The `Tables` service. Files are read away from the core's thread, and the core only stores the packed table.

use super::Api;
use super::access::Access;
use super::graphs::stored_bytes;
use crate::catalogue::{changed_at, no_such_table, table_schema};
use crate::registry::StoredTable;
use gridtide_cells::table::{self, StaticTable, TableSchema, table_key, table_name};
use gridtide_formats::input::read_table_bytes;
use gridtide_formats::output::{Excerpt, table_as_geojson};
use gridtide_language::{ZoneTable, check_table_name};
use gridtide_model::{DecodeError, StreamColumn};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{AddedRows, Catalogue, GraphChanges, GraphPart, StaticGraph, StreamEntry};
use gridtide_proto::v1::tables_server::Tables;
use gridtide_proto::v1::*;
use gridtide_proto::{MAX_RESPONSE_BYTES, MAX_TABLE_REQUEST_BYTES};
use prost::Message;
use std::collections::BTreeMap;
use tonic::{Request, Response, Status};

/// A table that comes in one request goes into the catalogue's log in parts of this many pieces.
const PIECES_IN_A_PART: usize = 8;

fn describe(name: &str, stored: &StaticGraph) -> Result<Table, Status> {
    let latest = stored.versions.last().ok_or_else(|| no_such_table(name))?;
    let schema =
        TableSchema::of_packed(latest.triples, &latest.added).map_err(|error| Status::internal(error.to_string()))?;
    Ok(Table {
        name: name.to_owned(),
        rows: latest.triples,
        columns: schema.columns.into_iter().map(Column::from).collect(),
        has_shapes: schema.has_shapes,
        bytes: stored_bytes(stored),
        version: changed_at(stored),
    })
}

/// Checks that workers will be able to read the pieces that a client has packed. An error continues a sentence about them.
fn check_pieces(pieces: &[TablePiece]) -> Result<(), String> {
    let checked = StaticTable::of_pieces(pieces.iter().cloned().map(Into::into));
    checked.map(drop).map_err(|error| error.to_string())
}

/// The rows that a request brings, read with the types of `known`, and its warnings. An error continues a sentence about
/// the rows.
fn read_rows(request: PutTableRequest, known: &[StreamColumn]) -> Result<(Vec<TablePiece>, Vec<String>), String> {
    if request.pieces.is_empty() {
        let file = read_table_bytes(&request.file, known)?;
        return Ok((file.table.pieces().map(Into::into).collect(), file.warnings));
    }
    if !request.file.is_empty() {
        return Err("give one of file and pieces".to_owned());
    }
    check_pieces(&request.pieces)?;
    Ok((request.pieces, Vec::new()))
}

/// All rows of a table, if one answer can hold them.
fn read_whole(name: &str, stored: &StoredTable) -> Result<Vec<table::TablePiece>, Status> {
    let mut versions = Vec::new();
    let mut bytes = 0;
    for version in stored.versions(None, u64::MAX) {
        bytes += version.bytes();
        if bytes > MAX_RESPONSE_BYTES {
            return Err(too_large(name, "compressed"));
        }
        versions.push(version);
    }
    let parts = versions.iter().map(|version| (version.triples, &version.added));
    Ok(table::TablePiece::of_versions(0, parts).collect())
}

fn too_large(name: &str, form: &str) -> Status {
    Status::failed_precondition(format!(
        "table {name} takes more than {MAX_RESPONSE_BYTES} bytes {form}, so it can be joined but not fetched"
    ))
}

fn as_geojson(name: &str, pieces: Vec<table::TablePiece>) -> Result<String, Status> {
    let unreadable = |error: DecodeError| Status::failed_precondition(format!("table {name}: {error}"));
    let text = table_as_geojson(StaticTable::of_pieces(pieces).map_err(unreadable)?, Excerpt::default());
    if text.len() > MAX_RESPONSE_BYTES {
        return Err(too_large(name, "as GeoJSON"));
    }
    Ok(String::from_utf8(text).expect("JSON is written as UTF-8"))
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

    /// A table's description, and its rows as of then.
    async fn stored_table(&self, name: &str) -> Result<(Table, StoredTable), Status> {
        let name = name.to_owned();
        self.look(move |overview| {
            let stored = overview.catalogue.graphs.get(&table_key(&name));
            let rows = stored.and_then(|stored| overview.registry.stored_table(stored, u64::MAX));
            let (stored, rows) = stored.zip(rows).ok_or_else(|| no_such_table(&name))?;
            Ok((describe(&name, stored)?, rows))
        })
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

    async fn replace_rows(&self, name: &str, pieces: Vec<TablePiece>) -> Result<(), Status> {
        let upload = rand::random();
        let parts = pieces.len().div_ceil(PIECES_IN_A_PART);
        for (number, rows) in pieces.chunks(PIECES_IN_A_PART).enumerate() {
            let part = GraphPart {
                iri: table_key(name),
                upload,
                number: number as u64,
                rows: rows.to_vec(),
                is_last: number + 1 == parts,
                ..GraphPart::default()
            };
            self.store_part(part).await?;
        }
        Ok(())
    }

    async fn add_rows(&self, name: &str, pieces: Vec<TablePiece>) -> Result<(), Status> {
        let table = name.to_owned();
        let rows = AddedRows { table, pieces };
        if rows.encoded_len() > MAX_TABLE_REQUEST_BYTES {
            return Err(Status::invalid_argument(format!(
                "table {name}: the new rows take more than {MAX_TABLE_REQUEST_BYTES} bytes, compressed; add them in parts"
            )));
        }
        self.change(Kind::AddRows(rows)).await
    }
}

#[tonic::async_trait]
impl Tables for Api {
    async fn put_table(&self, request: Request<PutTableRequest>) -> Result<Response<PutTableResponse>, Status> {
        let request = request.into_inner();
        let name = request.name.clone();
        check_table_name(&name).map_err(Status::invalid_argument)?;
        let added_to = if request.append {
            self.table_schemas().await?.remove(&name)
        } else {
            None
        };
        let known = added_to.clone().unwrap_or_default().columns;
        let read = self
            .turns
            .changing_graphs
            .run(move || read_rows(request, &known))
            .await?;
        let (pieces, warnings) =
            read.map_err(|problem| Status::invalid_argument(format!("table {name}: {problem}")))?;
        match added_to {
            Some(_) => self.add_rows(&name, pieces).await?,
            None => self.replace_rows(&name, pieces).await?,
        }
        let table = Some(self.stored_table(&name).await?.0);
        Ok(Response::new(PutTableResponse { table, warnings }))
    }

    async fn put_table_part(&self, request: Request<PutTablePartRequest>) -> Result<Response<Table>, Status> {
        let PutTablePartRequest {
            name,
            upload,
            number,
            pieces,
            is_last,
        } = request.into_inner();
        check_table_name(&name).map_err(Status::invalid_argument)?;
        let check = move || check_pieces(&pieces).map(|()| pieces);
        let checked = self.turns.changing_graphs.run(check).await?;
        let part = GraphPart {
            iri: table_key(&name),
            upload,
            number,
            rows: checked.map_err(|problem| Status::invalid_argument(format!("table {name}: {problem}")))?,
            is_last,
            ..GraphPart::default()
        };
        self.store_part(part).await?;
        if !is_last {
            return Ok(Response::new(Table {
                name,
                ..Table::default()
            }));
        }
        Ok(Response::new(self.stored_table(&name).await?.0))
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
        let (described, stored) = self.stored_table(&request.name).await?;
        let is_known = described.version == request.known_version;
        let mut response = GetTableResponse {
            table: Some(described),
            ..GetTableResponse::default()
        };
        if is_known {
            return Ok(Response::new(response));
        }
        let fill = move || {
            let pieces = read_whole(&request.name, &stored)?;
            if request.packed {
                response.pieces = pieces.into_iter().map(Into::into).collect();
            } else {
                response.geojson = as_geojson(&request.name, pieces)?;
            }
            Ok(Response::new(response))
        };
        self.turns.spelling_out.run(fill).await?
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
