//! The commands that change static graphs. Tables are stored among them, and `tables` has what is checked for those alone.
//!
//! A graph is a list of versions, each either whole or a change to the one before. Old versions stay for as long as
//! results that used them can be recomputed. A change leaves a barrier in every stream that is joined with the graph,
//! which fixes the events from which it counts.

use super::{Edit, Outcome};
use gridtide_cells::table::table_name;
use gridtide_model::BarrierId;
use gridtide_proto::internal::{Catalogue, GraphChanges, GraphVersion, Outdated, QueryEntry};
use prost::Message;
use std::collections::BTreeSet;
use tonic::Status;

const MAX_GRAPHS: usize = 1024;
/// The size of all static graphs and tables, compressed. It is limited because a snapshot of the catalogue travels as one message.
const MAX_STATIC_BYTES: usize = 256 << 20;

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

/// How many of the oldest versions are not needed to make the graph as it was at `index`, or later.
pub(crate) fn outdated_versions(versions: &[GraphVersion], index: BarrierId) -> usize {
    versions
        .iter()
        .rposition(|version| version.is_whole && version.index() <= index)
        .unwrap_or(0)
}

impl Edit<'_> {
    pub(super) fn change_graphs(&mut self, changes: GraphChanges) -> Outcome {
        self.check_basis(&changes)?;
        self.check_graphs_can_go(&changes.removed)?;
        self.check_tables_keep_columns(&changes)?;
        self.check_room_for_graphs(&changes)?;
        let streams = self.streams_joined_with(&changes);
        self.check_room_for_barriers(&streams)?;

        for stream in &streams {
            self.barrier(stream).statics = true;
        }
        self.state.graphs.retain(|iri, _| !changes.removed.contains(iri));
        for (iri, version) in changes.changed {
            self.add_version(iri, version);
        }
        Ok(streams)
    }

    /// Refuses an update that was worked out from other versions than the latest.
    fn check_basis(&self, changes: &GraphChanges) -> Result<(), Status> {
        let is_of_table = changes.changed.keys().any(|key| table_name(key).is_some());
        let was_read = |key: &String| {
            if is_of_table {
                changes.changed.contains_key(key)
            } else {
                table_name(key).is_none()
            }
        };
        let latest = self
            .state
            .graphs
            .iter()
            .filter(|(key, _)| was_read(key))
            .map(|(iri, graph)| {
                let index = graph.versions.last().map_or(0, |version| version.index);
                (iri, index)
            });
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

        let mut bytes: usize = changes.changed.values().map(Message::encoded_len).sum();
        for (iri, graph) in graphs {
            // A whole new version frees the room of the old ones, unless results need those.
            let is_overwritten = changes.changed.get(iri).is_some_and(|version| version.is_whole);
            if !is_overwritten || has_dependants(self.state, iri) {
                bytes += graph.encoded_len();
            }
        }
        if !changes.changed.is_empty() && bytes > MAX_STATIC_BYTES {
            let largest = graphs.iter().max_by_key(|(_, graph)| graph.encoded_len());
            let largest = largest.map_or(String::new(), |(key, graph)| {
                format!(" The largest is {key}, with {} versions.", graph.versions.len())
            });
            return Err(Status::failed_precondition(format!(
                "static graphs and tables take at most {MAX_STATIC_BYTES} bytes, compressed, with the old versions that retained results \
                 need.{largest} Remove one, or shorten the retention of the streams that are joined with them, and their queries' windows \
                 or `forget`"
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

    fn add_version(&mut self, iri: String, version: GraphVersion) {
        let index = self.index.0;
        let graph = self.state.graphs.entry(iri.clone()).or_default();
        graph.versions.push(GraphVersion { index, ..version });
        if !has_dependants(self.state, &iri) {
            self.forget_versions(&Outdated { graph: iri, index });
        }
    }

    pub(super) fn forget_versions(&mut self, outdated: &Outdated) {
        if let Some(graph) = self.state.graphs.get_mut(&outdated.graph) {
            let count = outdated_versions(&graph.versions, outdated.index());
            graph.versions.drain(..count);
        }
    }
}
