//! The `Graphs` service, which stores, queries and updates the static graphs.
//!
//! Parsing and evaluating are done away from the core's thread, on a copy of the graphs, and the core only stores the
//! outcome. So an update is committed on condition that what it read has not changed, and is worked out again
//! otherwise.

use super::Api;
use super::access::Access;
use crate::registry::{StoredGraph, stored_piece};
use crate::subscription::solutions;
use gridtide_cells::table::table_name;
use gridtide_formats::rdf::{format_of, read_graph};
use gridtide_language::graph::{Dataset, parse_static_query, parse_update_over, with_deep_stack};
use gridtide_model::{Millis, wall_micros};
use gridtide_plans::{Budget, Form, answer_once, apply_update};
use gridtide_proto::duration_millis;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{GraphChanges, GraphPart, GraphVersion, StaticGraph};
use gridtide_proto::v1::graphs_server::Graphs;
use gridtide_proto::v1::*;
use gridtide_rdf::statics::{self, Piece};
use gridtide_rdf::term::check_iri;
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tonic::{Code, Request, Response, Status};

/// What one entry of the catalogue's log may hold.
const MAX_CHANGE_BYTES: usize = 32 << 20;
/// A graph that comes in one request goes into that log in parts of this many pieces.
const PIECES_IN_A_PART: usize = 128;
/// How often an update is worked out again because another got in first.
const UPDATE_ATTEMPTS: usize = 8;

fn invalid(problem: impl ToString) -> Status {
    Status::invalid_argument(problem.to_string())
}

/// About what the records of a static graph or a table take.
pub(super) fn stored_bytes(graph: &StaticGraph) -> u64 {
    let bases = graph.versions.iter().flat_map(|version| version.base);
    bases.map(|base| base.bytes).sum()
}

fn describe(iri: &str, graph: &StaticGraph) -> Graph {
    Graph {
        iri: iri.to_owned(),
        triples: graph.versions.last().map_or(0, |version| version.triples),
        bytes: stored_bytes(graph),
    }
}

fn now() -> Millis {
    Millis(wall_micros() / 1000)
}

/// The triples that a request brings, either as a document or packed.
fn read_triples(request: &PutGraphRequest) -> Result<statics::Triples, Status> {
    match &request.document {
        Some(document) if request.packed_triples.is_empty() => {
            let document = gridtide_rdf::RdfDocument::from(document);
            read_graph(
                &request.iri,
                document.text.as_bytes(),
                format_of(document),
                document.base_iri,
            )
            .map_err(|error| invalid(format!("document, {error}")))
        }
        None if !request.packed_triples.is_empty() => {
            let version = GraphVersion::decode(request.packed_triples.clone()).map_err(invalid)?;
            statics::read_packed(version.into()).map_err(invalid)
        }
        _ => Err(invalid("give one of document and packed_triples")),
    }
}

/// Evaluates a one-off SPARQL query over the static graphs.
fn answer_query(
    request: QueryGraphsRequest,
    graphs: &BTreeMap<String, StoredGraph>,
    access: &Access,
) -> Result<QueryGraphsResponse, Status> {
    let mut query = parse_static_query(&request.query).map_err(invalid)?;
    let dataset = Dataset::new(&request.default_graph_uris, &request.named_graph_uris).map_err(invalid)?;
    dataset.apply_to(&mut query);
    let named: Vec<String> = query.statics.iter().map(|clause| clause.iri.clone()).collect();
    access.check_sources(&[], &named)?;
    let quota = access.user().and_then(|user| user.max_time);
    let budget = Budget {
        quota: quota.map(|quota| Duration::from_millis(duration_millis(quota) as u64)),
        ..Budget::default()
    };
    let answer = answer_once(query, graphs, now(), budget).map_err(invalid)?;
    Ok(match answer.form {
        Form::Ask => QueryGraphsResponse {
            boolean: Some(!answer.table.is_empty()),
            ..QueryGraphsResponse::default()
        },
        _ => QueryGraphsResponse {
            solutions: solutions(&answer.variables, &answer.table)?,
            variables: answer.variables,
            boolean: None,
            is_triples: answer.form == Form::Triples,
        },
    })
}

impl Api {
    /// The static graphs as the catalogue stores them, by IRI.
    async fn graphs(&self) -> Result<BTreeMap<String, StaticGraph>, Status> {
        let mut stored = self.look(|overview| Ok(overview.catalogue.graphs.clone())).await?;
        stored.retain(|key, _| table_name(key).is_none());
        Ok(stored)
    }

    /// The static graphs as queries and updates read them.
    async fn readable_graphs(&self) -> Result<BTreeMap<String, StoredGraph>, Status> {
        self.look(|overview| Ok(overview.static_graphs())).await
    }

    /// Stores a part of a static graph or a table.
    pub(super) async fn store_part(&self, part: GraphPart) -> Result<(), Status> {
        let heard_at = wall_micros();
        self.change(Kind::PutGraphPart(GraphPart { heard_at, ..part })).await
    }

    /// Stores a part. Returns the graph as it then is, if that was the last.
    async fn put_part(&self, part: GraphPart) -> Result<Graph, Status> {
        let (iri, is_last) = (part.iri.clone(), part.is_last);
        self.store_part(part).await?;
        let stored = if is_last {
            self.graphs().await?.remove(&iri)
        } else {
            None
        };
        Ok(describe(&iri, &stored.unwrap_or_default()))
    }

    async fn change_graphs(&self, changes: GraphChanges) -> Result<(), Status> {
        for iri in changes.changed.keys() {
            check_iri(iri).map_err(invalid)?;
        }
        if let Some(key) = changes.removed.iter().find(|key| table_name(key).is_some()) {
            return Err(Status::not_found(format!("there is no graph {key:?}")));
        }
        if changes.encoded_len() > MAX_CHANGE_BYTES {
            return Err(invalid(format!(
                "one change has at most {MAX_CHANGE_BYTES} bytes, compressed; split the update"
            )));
        }
        self.change(Kind::ChangeGraphs(changes)).await
    }

    /// Works out what an update would change in the graphs as they are now, and the answer to give if that is
    /// committed.
    async fn work_out_update(
        &self,
        request: Arc<UpdateGraphsRequest>,
    ) -> Result<(GraphChanges, UpdateGraphsResponse), Status> {
        let dataset = Dataset::new(&request.using_graph_uris, &request.using_named_graph_uris).map_err(invalid)?;
        let graphs = self.readable_graphs().await?;
        let work_out = move || {
            with_deep_stack(|| {
                let update = parse_update_over(&request.update, &dataset).map_err(invalid)?;
                apply_update(&update, &graphs, now(), rand::random(), Budget::default()).map_err(invalid)
            })
        };
        let updated = self.turns.changing_graphs.run(work_out).await??;
        let changed = updated.changed.into_iter().map(|(iri, version)| (iri, version.into()));
        let changes = GraphChanges {
            changed: changed.collect(),
            removed: updated.removed,
            is_conditional: true,
            basis: updated.basis,
        };
        let response = UpdateGraphsResponse {
            inserted: updated.inserted,
            deleted: updated.deleted,
        };
        Ok((changes, response))
    }
}

#[tonic::async_trait]
impl Graphs for Api {
    async fn put_graph(&self, request: Request<PutGraphRequest>) -> Result<Response<Graph>, Status> {
        let request = request.into_inner();
        let iri = request.iri.clone();
        check_iri(&iri).map_err(invalid)?;
        let read = move || read_triples(&request).map(|triples| statics::cut_into_pieces(&triples));
        let mut pieces = self.turns.changing_graphs.run(read).await??.into_iter().peekable();
        let mut part = GraphPart {
            iri,
            upload: rand::random(),
            ..GraphPart::default()
        };
        loop {
            part.pieces = pieces.by_ref().take(PIECES_IN_A_PART).map(stored_piece).collect();
            part.is_last = pieces.peek().is_none();
            let graph = self.put_part(part.clone()).await?;
            if part.is_last {
                return Ok(Response::new(graph));
            }
            part.number += 1;
        }
    }

    async fn put_graph_part(&self, request: Request<PutGraphPartRequest>) -> Result<Response<Graph>, Status> {
        let request = request.into_inner();
        check_iri(&request.iri).map_err(invalid)?;
        let check = move || {
            let pieces = request
                .pieces
                .iter()
                .map(|table| Piece::checked(table).map(stored_piece));
            Ok::<_, Status>(GraphPart {
                pieces: pieces.collect::<Result<_, _>>().map_err(invalid)?,
                iri: request.iri,
                upload: request.upload,
                number: request.number,
                is_last: request.is_last,
                ..GraphPart::default()
            })
        };
        let part = self.turns.changing_graphs.run(check).await??;
        self.put_part(part).await.map(Response::new)
    }

    async fn list_graphs(&self, request: Request<ListGraphsRequest>) -> Result<Response<ListGraphsResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let mut stored = self.graphs().await?;
        stored.retain(|iri, _| access.may_read_graph(iri));
        let graphs = stored.iter().map(|(iri, graph)| describe(iri, graph)).collect();
        Ok(Response::new(ListGraphsResponse { graphs }))
    }

    async fn query_graphs(
        &self,
        request: Request<QueryGraphsRequest>,
    ) -> Result<Response<QueryGraphsResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let mut graphs = self.readable_graphs().await?;
        graphs.retain(|iri, _| access.may_read_graph(iri));
        let turns = match access.user() {
            Some(_) => &self.turns.querying_for_users,
            None => &self.turns.querying_graphs,
        };
        let answer = move || answer_query(request.into_inner(), &graphs, &access);
        turns.run(answer).await?.map(Response::new)
    }

    async fn update_graphs(
        &self,
        request: Request<UpdateGraphsRequest>,
    ) -> Result<Response<UpdateGraphsResponse>, Status> {
        let request = Arc::new(request.into_inner());
        let mut attempts = 0;
        loop {
            let (changes, response) = self.work_out_update(request.clone()).await?;
            attempts += 1;
            match self.change_graphs(changes).await {
                Ok(()) => return Ok(Response::new(response)),
                // Another change got in first.
                Err(status) if status.code() == Code::Aborted && attempts < UPDATE_ATTEMPTS => continue,
                Err(status) => return Err(status),
            }
        }
    }

    async fn remove_graph(
        &self,
        request: Request<RemoveGraphRequest>,
    ) -> Result<Response<RemoveGraphResponse>, Status> {
        let changes = GraphChanges {
            removed: vec![request.into_inner().iri],
            ..GraphChanges::default()
        };
        self.change_graphs(changes).await?;
        Ok(Response::new(RemoveGraphResponse {}))
    }
}
