//! The commands that create, configure, reset and remove streams, and that record what their logs have reached.
//!
//! A stream comes into being with its first barrier, so naming it in a query is enough. A stream that was created on
//! purpose is *declared*, and keeps its own grid.

use super::connectors::check_timing;
use super::placing::{Placing, place_cells};
use super::pool::Pool;
use super::{Edit, Outcome, connectors, find_stream, made_stream, tied_names};
use crate::registry::Name;
use gridtide_model::StreamId;
use gridtide_proto::TIED_PREFIX;
use gridtide_proto::internal::{Catalogue, Progress, QueryEntry, Replicas, StreamChange, StreamEntry};
use gridtide_proto::v1::StreamSettings;
use std::collections::BTreeSet;
use tonic::Status;

/// Why a stream is given settings. Either way the stream is made if there is none.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    /// Declares the stream. A stream that is declared already must have these settings.
    Create,
    Update,
}

/// What the removal of a stream does if queries use it.
#[derive(Clone, Copy)]
pub(super) enum IfUsed {
    Refuse,
    /// Releases the stream, which then goes with the last of those queries.
    Wait,
}

impl Edit<'_> {
    /// Gives a stream the settings that `change` names. The others stay as they are.
    pub(super) fn configure(&mut self, change: StreamChange, intent: Intent) -> Outcome {
        let name = change.name;
        let streams = BTreeSet::from([name.clone()]);
        self.check_room_for_barriers(&streams)?;

        let known = self.state.streams.get(&name);
        let current = known.and_then(|stream| stream.settings.clone());
        let fallback = current.clone().unwrap_or_else(StreamSettings::defaults);
        let settings = change.settings.unwrap_or_default().applied_to(fallback);
        let settings = settings.map_err(|problem| Status::invalid_argument(format!("stream {name}: {problem}")))?;
        if Some(&settings) != current.as_ref() {
            if intent == Intent::Create && known.is_some_and(|stream| stream.declared) {
                return Err(Status::already_exists(format!(
                    "stream {name} exists with other settings; `gridtide stream set` changes them"
                )));
            }
            check_timing(self.state, &name, settings.stamp_on_arrival())?;
            super::tables::check_zones(self.state, &settings)?;
            let replanned = self.replan(&name, &settings)?;

            self.barrier(&name).settings = Some(settings.clone());
            for (query, placing) in replanned {
                self.replace_text(&query, &placing);
            }
        }

        let has_new_grid = current.is_some_and(|current| current.grid != settings.grid);
        let stream = self.state.streams.get_mut(&name);
        let stream = stream.expect("a new stream's settings differ from none");
        stream.settings = Some(settings);
        if intent == Intent::Create {
            stream.declared = true;
            stream.is_leaving = false;
        }
        if has_new_grid {
            self.pass_grid_on(&name);
        }
        Ok(streams)
    }

    /// Gives a stream's grid to the streams made by queries that have it as their first stream. Made streams come into
    /// being here if they are new. A declared stream keeps its own grid.
    pub(super) fn pass_grid_on(&mut self, source: &str) {
        let settings = self.state.streams[source].settings.as_ref();
        let grid = settings.and_then(|settings| settings.grid.clone());
        let made_streams: Vec<String> = self
            .state
            .queries
            .values()
            .filter(|entry| entry.streams[0] == source)
            .filter_map(made_stream)
            .cloned()
            .collect();
        for name in made_streams {
            self.barrier(&name);
            if self.state.streams[&name].declared {
                continue;
            }
            let settings = Some(StreamSettings {
                grid: grid.clone(),
                ..StreamSettings::default()
            });
            // The change is refused if a cell query does not fit the grid, and the stream then keeps its own.
            let _ = self.configure(StreamChange { name, settings }, Intent::Update);
        }
    }

    /// The cell queries on a stream that these settings give another plan, each with its new placing. It is an error if
    /// a query would have no plan.
    fn replan(&self, stream: &str, settings: &StreamSettings) -> Result<Vec<(Name, Placing)>, Status> {
        let entries = self.state.queries.values();
        let cell_groups = entries.filter(|entry| entry.graph.is_none() && entry.streams == [stream]);
        let mut replanned = Vec::new();
        for group in cell_groups {
            for member in self.registry.members(group.id(), "").filter(|member| member.is_current) {
                let name = member.name;
                let registered = self.registry.indexed_query(&name);
                let text = self.registry.text(registered.current());
                let placing = place_cells(&text, Pool::of(&name, self.registry), settings).map_err(|error| {
                    Status::failed_precondition(format!(
                        "query {name} must first be replaced or removed: {}",
                        error.problem
                    ))
                })?;
                if !self.is_placed_as(registered.current(), &placing) {
                    replanned.push((name, placing));
                }
            }
        }
        Ok(replanned)
    }

    /// Resets a stream. A graph query that reads it begins again with empty windows on all its streams.
    pub(super) fn reset(&mut self, name: String) -> Outcome {
        find_stream(self.state, &name)?;
        let mut streams = BTreeSet::from([name.clone()]);
        self.check_room_for_barriers(&streams)?;

        self.barrier(&name).reset = true;
        let joined_streams = self.empty_graph_queries(&name);
        streams.extend(joined_streams);
        Ok(streams)
    }

    pub(super) fn remove_stream(&mut self, name: &str, if_used: IfUsed) -> Result<(), Status> {
        find_stream(self.state, name)?;
        if let Some((id, connector)) = connectors(self.state).find(|(_, connector)| connector.stream() == Some(name)) {
            return Err(Status::failed_precondition(format!(
                "stream {name} has a {}; first run `gridtide connector remove {id}`",
                connector.kind_name()
            )));
        }
        let Some(query) = self.user_of_stream(name) else {
            return self.remove_unused_stream(name);
        };
        match if_used {
            IfUsed::Refuse => Err(Status::failed_precondition(format!(
                "query {query} uses stream {name}; remove its queries first"
            ))),
            IfUsed::Wait => {
                if let Some(stream) = self.state.streams.get_mut(name) {
                    stream.declared = false;
                    stream.is_leaving = true;
                }
                Ok(())
            }
        }
    }

    /// Removes a stream, with the tied queries that read it.
    fn remove_unused_stream(&mut self, name: &str) -> Result<(), Status> {
        let reads_stream = |query: &Name| {
            let found = self.lookup(query);
            found.is_some_and(|found| found.entry().streams.iter().any(|read| read == name))
        };
        let tied_readers: Vec<String> = tied_names(self.registry)
            .filter(|query| reads_stream(query))
            .map(|name| name.to_string())
            .collect();
        // Removing queries also removes the streams that are leaving, which must not lead back here.
        if let Some(stream) = self.state.streams.get_mut(name) {
            stream.is_leaving = false;
        }
        self.remove_queries(&tied_readers)?;
        if let Some(stream) = self.state.streams.remove(name) {
            self.registry.forget_stream(stream.id());
        }
        Ok(())
    }

    /// Removes the released streams that nothing uses any more.
    pub(super) fn drop_released_streams(&mut self) {
        let released: Vec<String> = self
            .state
            .streams
            .iter()
            .filter(|(_, stream)| stream.is_leaving)
            .map(|(name, _)| name.clone())
            .collect();
        for name in released {
            // A stream that is still in use is refused, and waits for the next removal of queries.
            let _ = self.remove_stream(&name, IfUsed::Refuse);
        }
    }

    /// The name of a query that reads or makes a stream. Tied queries do not count, since they go with the stream.
    fn user_of_stream(&self, stream: &str) -> Option<String> {
        let uses_stream = |entry: &QueryEntry| {
            let mut used = entry.streams.iter().chain(made_stream(entry));
            used.any(|used| used == stream)
        };
        self.state
            .queries
            .iter()
            .filter(|(name, entry)| uses_stream(entry) && !name.starts_with(TIED_PREFIX))
            .find_map(|(name, entry)| self.user_of(name, entry))
            .map(|name| name.to_string())
    }

    /// Sets the ingest nodes that should hold a stream's log. The first nodes that a stream gets also begin its log.
    pub(super) fn replicate(&mut self, replicas: Replicas) {
        let Some(stream) = stream_by_id(self.state, replicas.stream()) else {
            return;
        };
        if stream.replicas.is_empty() {
            stream.founders = replicas.nodes.clone();
        }
        stream.replicas = replicas.nodes;
    }

    /// Records which barriers a stream's log has and where they stand, and the checkpoints of its query versions.
    pub(super) fn record_progress(&mut self, progress: Progress) {
        let Some(stream) = stream_by_id(self.state, progress.stream()) else {
            return;
        };
        self.registry.add_stamps(
            stream.id(),
            &progress.stamps,
            progress.barrier(),
            progress.retained_after(),
        );
        // Progress shows that the log has begun.
        stream.founders.clear();
        stream.barriers.retain(|barrier| barrier.index > progress.barrier);
        stream.checkpoints.extend(progress.checkpoints);
        stream
            .checkpoints
            .retain(|version, _| !progress.forgotten.contains(version));
        stream.cuts.retain(|version, _| !progress.forgotten.contains(version));
    }
}

fn stream_by_id(state: &mut Catalogue, id: StreamId) -> Option<&mut StreamEntry> {
    state.streams.values_mut().find(|stream| stream.id() == id)
}
