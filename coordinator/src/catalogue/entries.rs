//! Starts, pauses and removes the catalogue's query *entries*, and tells their streams by barriers.
//!
//! An entry is what streams and jobs know as one query: a query group, or a query that makes a stream or serves a
//! mirror. Each has jobs, query versions and checkpoints, so there can be only a few thousand.

use super::{Edit, made_stream};
use gridtide_proto::internal::{GraphEntry, GraphNeeds, Opening, QueryEntry, StandingQuery};
use tonic::Status;

/// The limit counts every entry of the Raft state. Users see it as a limit on query groups, since most entries are those.
pub(super) const MAX_ENTRIES: usize = 5000;

impl Edit<'_> {
    pub(super) fn check_room_for_entries(&self, new: usize) -> Result<(), Status> {
        if new > 0 && self.state.queries.len() + new > MAX_ENTRIES {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_ENTRIES} query groups, which are queries that share their windows; remove some first"
            )));
        }
        Ok(())
    }

    /// Adds the entry of a query that is in no query group, under a new id.
    pub(super) fn add_own_entry(&mut self, name: &str, mut entry: QueryEntry) {
        entry.id = self.new_query_id().0;
        self.store_entry(name, entry, Opening::Filled);
    }

    /// Adds or overwrites an entry. Unless the entry is paused, this begins a query version.
    pub(super) fn store_entry(&mut self, name: &str, mut entry: QueryEntry, opening: Opening) {
        let begins_version = !entry.paused;
        if let Some(graph) = &mut entry.graph {
            if let Some(known) = self.state.queries.get(name).and_then(|known| known.graph.as_ref()) {
                self.carry_history_over(known, graph);
                if begins_version {
                    graph.epoch += 1;
                }
            }
            if begins_version {
                graph.barrier = self.index.0;
                graph.failure = String::new();
                if opening == Opening::Filled {
                    graph.resumed_epoch = graph.epoch;
                }
            }
        }
        if begins_version {
            self.start_in_streams(name, &entry, opening);
        }

        let makes_new_stream = made_stream(&entry).is_some() && !self.state.queries.contains_key(name);
        let grid_source = makes_new_stream.then(|| entry.streams[0].clone());
        self.state.queries.insert(name.to_owned(), entry);
        if let Some(stream) = grid_source {
            self.pass_grid_on(&stream);
        }
    }

    /// Gives a graph query's new entry what its old results need from the entry that it overwrites.
    fn carry_history_over(&self, known: &GraphEntry, new: &mut GraphEntry) {
        new.epoch = known.epoch;
        new.barrier = known.barrier;
        new.resumed_epoch = known.resumed_epoch;
        new.cuts = known.cuts.clone();
        new.earlier_statics = known.earlier_statics.clone();
        for iri in &known.statics {
            new.earlier_statics.insert(iri.clone(), known.epoch);
        }
        new.earlier_statics.retain(|iri, _| self.state.graphs.contains_key(iri));
    }

    /// Tells each of an entry's streams to begin a query version at this command's barrier.
    fn start_in_streams(&mut self, name: &str, entry: &QueryEntry, opening: Opening) {
        for (stream_number, stream) in entry.streams.iter().enumerate() {
            let needs = entry.graph.as_ref().map(|graph| GraphNeeds {
                epoch: graph.epoch,
                opening: opening.into(),
                ..graph.needs[stream_number].clone()
            });
            // A stream needs no text for a group of graph queries: each job brings its own.
            let text = if entry.is_query_group && needs.is_some() {
                String::new()
            } else {
                entry.canonical.clone()
            };
            let query = StandingQuery {
                id: entry.id,
                name: name.to_owned(),
                text,
                graph: needs,
                since: self.since.map(|since| since.0),
            };
            self.barrier(stream).start.push(query);
        }
    }

    /// Tells each of an entry's streams to end its query version at this command's barrier.
    pub(super) fn pause_in_streams(&mut self, entry: &QueryEntry) {
        for stream in &entry.streams {
            self.barrier(stream).pause.push(entry.id);
        }
    }

    pub(super) fn set_entry_paused(&mut self, name: &str, paused: bool) {
        let entry = self.state.queries[name].clone();
        if paused {
            self.pause_in_streams(&entry);
        }
        self.store_entry(name, QueryEntry { paused, ..entry }, Opening::Filled);
    }

    pub(super) fn remove_entry(&mut self, name: &str) {
        let Some(entry) = self.state.queries.remove(name) else {
            return;
        };
        self.state.ownerships.remove(&entry.id);
        for stream in &entry.streams {
            self.barrier(stream).remove.push(entry.id);
        }
    }
}
