//! The commands that change static graphs. Tables are stored among them, and `tables` has what is checked for those alone.
//!
//! Each is a list of bases, whose triples or rows are records of the registry. Old versions stay for as long as
//! results that used them can be recomputed. A change leaves a barrier in every stream that is joined with the graph,
//! which fixes the events from which it counts.

use super::{Edit, Outcome};
use crate::registry::stored_piece;
use gridtide_cells::table::{TablePiece, TableSchema, table_name};
use gridtide_model::{BarrierId, DecodeError};
use gridtide_proto::internal::{Catalogue, GraphBase, GraphChanges, GraphVersion, Outdated, QueryEntry};
use gridtide_rdf::statics::{self, StaticGraph};
use std::collections::BTreeSet;
use tonic::Status;

const MAX_GRAPHS: usize = 1024;

/// The entries whose present text reads a static graph, with their names.
pub(super) fn readers<'a>(state: &'a Catalogue, iri: &'a str) -> impl Iterator<Item = (&'a String, &'a QueryEntry)> {
    state.queries.iter().filter(move |(_, entry)| {
        let graph = entry.graph.as_ref();
        graph.is_some_and(|graph| graph.statics.iter().any(|read| read == iri))
    })
}

/// The entries whose results, old or new, need a static graph.
pub(crate) fn dependants<'a>(state: &'a Catalogue, iri: &'a str) -> impl Iterator<Item = &'a QueryEntry> {
    state.queries.values().filter(move |entry| {
        let Some(graph) = &entry.graph else {
            return false;
        };
        graph.statics.iter().any(|read| read == iri) || graph.earlier_statics.contains_key(iri)
    })
}

fn has_dependants(state: &Catalogue, iri: &str) -> bool {
    dependants(state, iri).next().is_some()
}

/// The index of a graph's or a table's latest change.
pub(crate) fn changed_at(graph: &gridtide_proto::internal::StaticGraph) -> u64 {
    let latest = graph.versions.last();
    latest.map_or(0, |version| version.base.map_or(version.index, |base| base.changed_at))
}

/// Whether anything is kept that is not needed to make the graph as it was at `index`, or later.
pub(crate) fn has_outdated(versions: &[GraphVersion], index: BarrierId) -> bool {
    let first_change = versions.first().and_then(|version| version.base?.first_change);
    outdated_versions(versions, index) > 0 || first_change.is_some_and(|first| first <= index.0)
}

/// How many of the oldest versions are not needed to make the graph as it was at `index`, or later.
fn outdated_versions(versions: &[GraphVersion], index: BarrierId) -> usize {
    versions
        .iter()
        .rposition(|version| version.is_whole && version.index() <= index)
        .unwrap_or(0)
}

pub(super) fn damaged(error: DecodeError) -> Status {
    Status::invalid_argument(error.to_string())
}

impl Edit<'_> {
    pub(super) fn change_graphs(&mut self, changes: GraphChanges) -> Outcome {
        let streams = self.begin_change(&changes)?;
        for iri in &changes.removed {
            let removed = self.state.graphs.remove(iri).unwrap_or_default();
            self.spend_bases(removed.versions.iter().flat_map(|version| version.base));
        }
        for (iri, version) in changes.changed {
            self.add_version(iri, version)?;
        }
        Ok(streams)
    }

    /// Checks that a change may be made, and leaves its barriers. Returns their streams.
    pub(super) fn begin_change(&mut self, changes: &GraphChanges) -> Outcome {
        self.check_basis(changes)?;
        self.check_graphs_can_go(&changes.removed)?;
        self.check_tables_keep_columns(changes)?;
        self.check_room_for_graphs(changes)?;
        let streams = self.streams_joined_with(changes);
        self.check_room_for_barriers(&streams)?;
        for stream in &streams {
            self.barrier(stream).statics = true;
        }
        Ok(streams)
    }

    /// Refuses an update that was worked out from other versions than the latest.
    fn check_basis(&self, changes: &GraphChanges) -> Result<(), Status> {
        let latest = self
            .state
            .graphs
            .iter()
            .filter(|(key, _)| table_name(key).is_none())
            .map(|(iri, graph)| (iri, changed_at(graph)));
        let basis = changes.basis.iter().map(|(iri, index)| (iri, *index));
        if changes.is_conditional && !latest.eq(basis) {
            return Err(Status::aborted(
                "what the update read changed while it was worked out; send it again",
            ));
        }
        Ok(())
    }

    fn check_graphs_can_go(&self, iris: &[String]) -> Result<(), Status> {
        for iri in iris {
            if let Some(table) = table_name(iri) {
                self.check_table_can_go(table)?;
                continue;
            }
            if !self.state.graphs.contains_key(iri) {
                return Err(Status::not_found(format!(
                    "there is no graph {iri:?}; `gridtide graph list` shows them"
                )));
            }
            if let Some(name) = readers(self.state, iri).find_map(|(name, entry)| self.user_of(name, entry)) {
                return Err(Status::failed_precondition(format!(
                    "query {name} reads the graph {iri}; remove its queries first"
                )));
            }
        }
        Ok(())
    }

    fn check_room_for_graphs(&self, changes: &GraphChanges) -> Result<(), Status> {
        let graphs = &self.state.graphs;
        let new_graphs = changes.changed.keys().filter(|iri| !graphs.contains_key(*iri)).count();
        if graphs.len() + new_graphs > MAX_GRAPHS {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_GRAPHS} static graphs and tables; remove one first"
            )));
        }
        Ok(())
    }

    /// The streams of the running queries that read a changed graph.
    fn streams_joined_with(&self, changes: &GraphChanges) -> BTreeSet<String> {
        changes
            .changed
            .keys()
            .flat_map(|iri| readers(self.state, iri))
            .filter(|(_, entry)| !entry.paused)
            .flat_map(|(_, entry)| entry.streams.clone())
            .collect()
    }

    fn add_version(&mut self, iri: String, version: GraphVersion) -> Result<(), Status> {
        let index = self.index.0;
        self.store_version(&iri, GraphVersion { index, ..version })?;
        if !has_dependants(self.state, &iri) {
            self.forget_versions(&Outdated { graph: iri, index });
        }
        Ok(())
    }

    /// Appends a version to a graph or a table. The triples or rows that it has in itself become records.
    fn store_version(&mut self, key: &str, mut version: GraphVersion) -> Result<(), Status> {
        if !version.is_whole {
            return self.store_change(key, version);
        }
        let index = version.index;
        let base = match version.base {
            Some(uploaded) => uploaded,
            None => self.store_contents(key, &mut version)?,
        };
        version.base = Some(GraphBase {
            changed_at: index,
            kept_from: index,
            ..base
        });
        self.state
            .graphs
            .entry(key.to_owned())
            .or_default()
            .versions
            .push(version);
        Ok(())
    }

    /// Moves what a whole version has in itself into a new base.
    fn store_contents(&mut self, key: &str, version: &mut GraphVersion) -> Result<GraphBase, Status> {
        let mut base = new_base(key, version.index);
        if base.is_table {
            let piece = TablePiece {
                rows: version.triples,
                columns: std::mem::take(&mut version.added),
            };
            version.added = TableSchema::of_pieces([piece.clone()]).map_err(damaged)?.pack();
            self.registry.add_rows(&mut base, &mut 0, 0, piece);
            return Ok(base);
        }
        let versions = vec![version.clone().into()];
        let triples = statics::unpack(&StaticGraph { versions }).map_err(damaged)?;
        version.added.clear();
        version.removed.clear();
        let pieces = Vec::from_iter(statics::cut_into_pieces(&triples).into_iter().map(stored_piece));
        self.registry.add_pieces(&mut base, &pieces);
        Ok(base)
    }

    /// Applies a version that builds on the latest.
    fn store_change(&mut self, key: &str, change: GraphVersion) -> Result<(), Status> {
        let is_read_later = has_dependants(self.state, key);
        let latest = self
            .state
            .graphs
            .get_mut(key)
            .and_then(|graph| graph.versions.last_mut());
        let latest = latest.ok_or_else(|| Status::not_found(format!("there is no graph {key:?}")))?;
        let base = latest.base.as_mut().expect("each stored version has a base");
        if base.is_table {
            return Err(Status::invalid_argument("a table gains rows by a command of its own"));
        }
        latest.triples = change.triples;
        let change = change.into();
        self.registry.change_triples(base, &change).map_err(damaged)?;
        if is_read_later || base.first_change.is_some() {
            self.registry.add_to_journal(base, change);
        } else {
            base.kept_from = change.index;
        }
        Ok(())
    }

    /// Makes records of the graphs of an earlier release, whose snapshots had their triples in their versions.
    pub(super) fn migrate_graphs(&mut self) -> Result<(), Status> {
        let is_old = |_: &String, graph: &mut gridtide_proto::internal::StaticGraph| {
            graph.versions.iter().any(|version| version.base.is_none())
        };
        for (iri, graph) in Vec::from_iter(self.state.graphs.extract_if(.., is_old)) {
            for version in graph.versions {
                self.store_version(&iri, version)?;
            }
        }
        Ok(())
    }

    pub(super) fn forget_versions(&mut self, outdated: &Outdated) {
        let Some(graph) = self.state.graphs.get_mut(&outdated.graph) else {
            return;
        };
        let count = outdated_versions(&graph.versions, outdated.index());
        let spent = Vec::from_iter(graph.versions.drain(..count).flat_map(|version| version.base));
        if let Some(base) = graph.versions.first_mut().and_then(|version| version.base.as_mut()) {
            self.registry.trim_journal(base, outdated.index);
        }
        self.spend_bases(spent);
    }

    /// The records of a small base go at once. Those of a large one go by further commands of the leader.
    pub(super) fn spend_bases(&mut self, bases: impl IntoIterator<Item = GraphBase>) {
        for base in bases {
            self.state.spent_bases.push(base.id);
            self.clear_base(base.id);
        }
    }

    pub(super) fn clear_base(&mut self, base: u64) {
        self.give_up_upload_of(base);
        if self.state.spent_bases.contains(&base) && self.registry.clear_base(base) {
            self.state.spent_bases.retain(|other| *other != base);
        }
    }
}

/// One command may put several graphs, so the id follows from the graph too.
pub(super) fn new_base(iri: &str, index: u64) -> GraphBase {
    GraphBase {
        id: xxhash_rust::xxh3::xxh3_64_with_seed(iri.as_bytes(), index),
        is_table: table_name(iri).is_some(),
        ..GraphBase::default()
    }
}
