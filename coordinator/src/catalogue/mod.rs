//! The coordinators' state machine: members, streams, queries, static graphs, checkpoints and the placement of shards.
//!
//! A stream does not wait for this log. A command that bears on one leaves a marker for it, and takes effect where the
//! stream's own log gets that marker.

mod graph_queries;
mod graphs;

pub(crate) use graph_queries::made_stream;
pub(crate) use graphs::{dependants, outdated_versions};

use bytes::Bytes;
use gridtide_consensus::StateMachine;
use gridtide_language::{QueryError, canonical_text, check_name, parse_query_for, stream_of};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{
    Catalogue, Command, GraphNeeds, Marker, Member, Opening, Placement, Progress, QueryEntry, Standing, StreamChange,
    StreamEntry,
};
use gridtide_proto::v1::{QueryDefinition, StreamSettings};
use prost::Message;
use std::collections::{BTreeMap, BTreeSet};
use tonic::Status;

const MAX_QUERIES: usize = 1000;
const MAX_STREAMS: usize = 256;
/// Markers pile up only while a stream has no leader.
const MAX_PENDING_MARKERS: usize = 4096;

/// On success, the streams that must have their markers before the command counts as done.
pub(crate) type Outcome = Result<BTreeSet<String>, Status>;

#[derive(Default)]
pub(crate) struct CatalogueMachine {
    pub state: Catalogue,
    /// By log index, since the owner last took them.
    pub outcomes: Vec<(u64, Outcome)>,
    /// The indexes of the last two snapshots. The log is kept from the older, for followers that are a little behind.
    pub snapshots: [u64; 2],
    /// More than progress has been recorded since the owner last looked.
    pub has_news: bool,
    /// How much is logged between snapshots, unless a snapshot is larger.
    snapshot_spacing: usize,
    bytes_to_snapshot: usize,
}

impl StateMachine for CatalogueMachine {
    fn apply(&mut self, index: u64, data: Bytes) -> Result<bool, String> {
        self.bytes_to_snapshot = self.bytes_to_snapshot.saturating_sub(data.len() + 32);
        let kind = Command::decode(data).map_err(|error| error.to_string())?.kind;
        self.has_news |= !matches!(kind, Some(Kind::Progress(_)));
        let outcome = Edit { state: &mut self.state, index }
            .apply(kind.ok_or("it is of a kind that only a newer gridtide knows")?);
        self.outcomes.push((index, outcome));
        let is_due = self.bytes_to_snapshot == 0;
        if is_due {
            self.note_snapshot(index);
        }
        Ok(is_due)
    }

    fn snapshot(&self) -> Vec<u8> {
        self.state.encode_to_vec()
    }

    fn restore(&mut self, index: u64, state: Bytes) -> Result<(), String> {
        self.state = Catalogue::decode(state)
            .map_err(|error| format!("the snapshot at entry {index} is unreadable: {error}"))?;
        self.note_snapshot(index);
        self.has_news = true;
        Ok(())
    }
}

impl CatalogueMachine {
    pub fn new(snapshot_spacing: u64) -> CatalogueMachine {
        CatalogueMachine { snapshot_spacing: snapshot_spacing as usize, ..CatalogueMachine::default() }
    }

    fn note_snapshot(&mut self, index: u64) {
        self.snapshots = [self.snapshots[1], index];
        self.bytes_to_snapshot = self.snapshot_spacing.max(self.state.encoded_len());
    }
}

/// A query's entry as it would be registered, without an id.
pub(crate) fn compile(state: &Catalogue, definition: &QueryDefinition) -> Result<QueryEntry, Status> {
    check_name(&definition.name).map_err(Status::invalid_argument)?;
    let invalid = |error: QueryError| Status::invalid_argument(format!("query {}, {error}", definition.name));
    if gridtide_language::graph::is_graph_query(&definition.text) {
        return graph_queries::compile(state, &definition.text).map_err(invalid);
    }
    let settings =
        state.streams.get(&stream_of(&definition.text).map_err(invalid)?).and_then(|stream| stream.settings.clone());
    let query =
        parse_query_for(&definition.text, &settings.unwrap_or_else(StreamSettings::defaults)).map_err(invalid)?;
    Ok(QueryEntry {
        id: 0,
        text: definition.text.clone(),
        canonical: canonical_text(&query),
        streams: vec![query.stream],
        paused: false,
        graph: None,
    })
}

pub(crate) fn find_query<'a>(state: &'a Catalogue, name: &str) -> Result<&'a QueryEntry, Status> {
    state
        .queries
        .get(name)
        .ok_or_else(|| Status::not_found(format!("there is no query {name:?}; `gridtide query list` shows them")))
}

pub(crate) fn find_stream<'a>(state: &'a Catalogue, name: &str) -> Result<&'a StreamEntry, Status> {
    state
        .streams
        .get(name)
        .ok_or_else(|| Status::not_found(format!("there is no stream {name:?}; `gridtide stream list` shows them")))
}

/// One command. It checks everything before it changes anything.
struct Edit<'a> {
    state: &'a mut Catalogue,
    index: u64,
}

impl Edit<'_> {
    fn apply(mut self, command: Kind) -> Outcome {
        match command {
            Kind::Register(definitions) => return self.register(&definitions.queries),
            Kind::Replace(definitions) => return self.replace(&definitions.queries),
            Kind::Pause(queries) => return self.set_paused(&queries.names, true),
            Kind::Resume(queries) => return self.set_paused(&queries.names, false),
            Kind::CreateStream(change) => return self.configure(change, true),
            Kind::UpdateStream(change) => return self.configure(change, false),
            Kind::ResetStream(name) => return self.reset(name),
            Kind::ChangeGraphs(changes) => return self.change_graphs(changes),
            Kind::ForgetVersions(outdated) => self.forget_versions(&outdated),
            Kind::Rejoin(span) => self.rejoin(&span),
            Kind::Fail(failure) => self.fail(failure),
            Kind::Remove(queries) => self.remove(&queries.names)?,
            Kind::RemoveStream(name) => self.remove_stream(&name)?,
            Kind::Admit(member) => self.admit(member),
            Kind::Drain(id) => self.state.members.get_mut(&id).into_iter().for_each(|member| member.draining = true),
            Kind::Expel(id) => self.state.removed.extend(self.state.members.remove(&id).map(|member| member.id)),
            Kind::Place(Placement { owners, .. }) => {
                let placement = self.state.placement.get_or_insert_default();
                (placement.epoch, placement.owners) = (placement.epoch + 1, owners);
            }
            Kind::Replicate(replicas) => self.replicate(replicas.stream, replicas.nodes),
            Kind::Progress(progress) => self.record(progress),
        }
        Ok(BTreeSet::new())
    }

    fn admit(&mut self, member: Member) {
        if !self.state.removed.contains(&member.id) {
            // Draining lasts until the node is restarted.
            let draining =
                self.state.members.get(&member.id).is_some_and(|known| known.draining && known.boot == member.boot);
            self.state.members.insert(member.id, Member { draining, ..member });
        }
    }

    fn stream_by_id(&mut self, id: u64) -> Option<&mut StreamEntry> {
        self.state.streams.values_mut().find(|stream| stream.id == id)
    }

    fn replicate(&mut self, stream: u64, nodes: Vec<u64>) {
        if let Some(stream) = self.stream_by_id(stream) {
            if stream.replicas.is_empty() {
                stream.founders = nodes.clone();
            }
            stream.replicas = nodes;
        }
    }

    fn record(&mut self, progress: Progress) {
        if let Some(stream) = self.stream_by_id(progress.stream) {
            stream.founders.clear();
            stream.markers.retain(|marker| marker.index > progress.marker);
            stream.checkpoints.extend(progress.checkpoints);
            stream.checkpoints.retain(|span, _| !progress.forgotten.contains(span));
        }
    }

    /// Checks that there is room for these streams and a marker on each.
    fn check_room(&self, streams: &BTreeSet<String>) -> Result<(), Status> {
        let new = streams.iter().filter(|name| !self.state.streams.contains_key(*name)).count();
        if self.state.streams.len() + new > MAX_STREAMS {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_STREAMS} streams; remove one first"
            )));
        }
        match streams.iter().find(|name| {
            self.state.streams.get(*name).is_some_and(|stream| stream.markers.len() >= MAX_PENDING_MARKERS)
        }) {
            Some(name) => Err(Status::failed_precondition(format!(
                "{MAX_PENDING_MARKERS} changes wait for a leader of stream {name}"
            ))),
            None => Ok(()),
        }
    }

    /// This command's marker for a stream, which comes into being if it is new.
    fn marker(&mut self, stream: &str) -> &mut Marker {
        let index = self.index;
        let stream = self.state.streams.entry(stream.to_owned()).or_insert_with(|| {
            self.state.last_stream += 1;
            let settings = Some(StreamSettings::defaults());
            let markers = vec![Marker { index, settings: settings.clone(), ..Marker::default() }];
            StreamEntry { id: self.state.last_stream, settings, markers, ..StreamEntry::default() }
        });
        if stream.markers.last().is_none_or(|marker| marker.index != index) {
            stream.markers.push(Marker { index, ..Marker::default() });
        }
        stream.markers.last_mut().expect("there is one now")
    }

    /// Unless the query is paused, this begins a span.
    fn store_query(&mut self, name: &str, mut query: QueryEntry, opening: Opening) {
        if let Some(graph) = &mut query.graph {
            if let Some(known) = self.state.queries.get(name).and_then(|known| known.graph.as_ref()) {
                (graph.epoch, graph.marker, graph.cuts) =
                    (known.epoch + u32::from(!query.paused), known.marker, known.cuts.clone());
                graph.earlier_statics = known
                    .statics
                    .iter()
                    .chain(&known.earlier_statics)
                    .filter(|iri| self.state.graphs.contains_key(*iri))
                    .cloned()
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .collect();
            }
            if !query.paused {
                (graph.marker, graph.failure) = (self.index, String::new());
            }
        }
        for (source, stream) in query.streams.iter().enumerate().filter(|_| !query.paused) {
            let graph = query.graph.as_ref().map(|graph| GraphNeeds {
                epoch: graph.epoch,
                opening: opening.into(),
                ..graph.needs[source].clone()
            });
            self.marker(stream).start.push(Standing {
                id: query.id,
                name: name.to_owned(),
                text: query.canonical.clone(),
                graph,
            });
        }
        made_stream(&query).map(|stream| self.marker(stream));
        self.state.queries.insert(name.to_owned(), query);
    }

    /// The definitions by name, and their streams.
    fn compile_all<'a>(
        &self,
        definitions: &'a [QueryDefinition],
    ) -> Result<(BTreeMap<&'a str, QueryEntry>, BTreeSet<String>), Status> {
        let mut queries = BTreeMap::new();
        for definition in definitions {
            let query = compile(self.state, definition)?;
            if queries
                .insert(definition.name.as_str(), query.clone())
                .is_some_and(|twin| twin.canonical != query.canonical)
            {
                return Err(Status::invalid_argument(format!(
                    "the name {} is given to two different queries",
                    definition.name
                )));
            }
        }
        graph_queries::check_chains(self.state, &queries)?;
        let streams =
            queries.values().flat_map(|query| query.streams.iter().chain(made_stream(query))).cloned().collect();
        self.check_room(&streams).map(|()| (queries, streams))
    }

    fn register(&mut self, definitions: &[QueryDefinition]) -> Outcome {
        let (mut queries, streams) = self.compile_all(definitions)?;
        for (name, query) in &queries {
            if let Some(known) = self.state.queries.get(*name).filter(|known| known.canonical != query.canonical) {
                return Err(Status::already_exists(format!(
                    "query {name} is already {}; replace it or choose another name",
                    if known.graph.is_some() { "another graph query" } else { &known.canonical }
                )));
            }
        }
        queries.retain(|name, _| !self.state.queries.contains_key(*name));
        if self.state.queries.len() + queries.len() > MAX_QUERIES {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_QUERIES} queries; remove some first"
            )));
        }
        for (name, query) in queries {
            self.state.last_query += 1;
            self.store_query(name, QueryEntry { id: self.state.last_query, ..query }, Opening::Filled);
        }
        Ok(streams)
    }

    fn replace(&mut self, definitions: &[QueryDefinition]) -> Outcome {
        let (queries, streams) = self.compile_all(definitions)?;
        for (name, query) in &queries {
            let known = find_query(self.state, name)?;
            let shape =
                |query: &'_ QueryEntry| (query.streams.clone(), query.graph.is_some(), made_stream(query).cloned());
            if shape(known) != shape(query) {
                let (kind, streams) = (if known.graph.is_some() { "graph" } else { "cell" }, known.streams.join(", "));
                let made = made_stream(known).map(|stream| format!(" and makes {stream}")).unwrap_or_default();
                return Err(Status::failed_precondition(format!(
                    "query {name} is a {kind} query that reads {streams}{made}, and its cursors go with that; remove it and add it again"
                )));
            }
        }
        for (name, query) in queries {
            let known = self.state.queries.get_mut(name).expect("it was just found");
            if known.canonical == query.canonical {
                known.text = query.text;
            } else {
                // A new text is the cure for a failure.
                let has_failed = known.graph.as_ref().is_some_and(|graph| !graph.failure.is_empty());
                let query = QueryEntry { id: known.id, paused: known.paused && !has_failed, ..query };
                self.store_query(name, query, Opening::Filled);
            }
        }
        Ok(streams)
    }

    fn streams_of(&self, queries: &[String]) -> Outcome {
        let found = queries.iter().map(|name| find_query(self.state, name)).collect::<Result<Vec<_>, _>>()?;
        Ok(found.into_iter().flat_map(|query| query.streams.clone()).collect())
    }

    fn set_paused(&mut self, names: &[String], paused: bool) -> Outcome {
        let streams = self.streams_of(names)?;
        self.check_room(&streams)?;
        for name in names {
            let query = self.state.queries[name].clone();
            if query.paused != paused {
                if paused {
                    query.streams.iter().for_each(|stream| self.marker(stream).pause.push(query.id));
                }
                self.store_query(name, QueryEntry { paused, ..query }, Opening::Filled);
            }
        }
        Ok(streams)
    }

    /// Waits for no stream, so that the queries of one that is lost for good can be removed.
    fn remove(&mut self, names: &[String]) -> Result<(), Status> {
        self.streams_of(names)?;
        for name in names {
            if let Some(query) = self.state.queries.remove(name) {
                query.streams.iter().for_each(|stream| self.marker(stream).remove.push(query.id));
            }
        }
        Ok(())
    }

    fn configure(&mut self, StreamChange { name, settings }: StreamChange, declare: bool) -> Outcome {
        let streams = BTreeSet::from([name.clone()]);
        self.check_room(&streams)?;
        let known = self.state.streams.get(&name);
        let current = known.and_then(|stream| stream.settings.clone());
        let settings = settings.unwrap_or_default().or(current.clone().unwrap_or_else(StreamSettings::defaults));
        if Some(&settings) != current.as_ref() {
            if declare && known.is_some_and(|stream| stream.declared) {
                return Err(Status::already_exists(format!(
                    "stream {name} exists with other settings; `gridtide stream set` changes them"
                )));
            }
            let replanned = self.replan(&name, &settings)?;
            self.marker(&name).settings = Some(settings.clone());
            replanned.into_iter().for_each(|(name, query)| self.store_query(&name, query, Opening::Filled));
        }
        let stream = self.state.streams.get_mut(&name).expect("a new stream's settings differ from none");
        (stream.settings, stream.declared) = (Some(settings), stream.declared || declare);
        Ok(streams)
    }

    /// The queries on a stream that these settings give another plan. It is an error if one would have none.
    fn replan(&self, stream: &str, settings: &StreamSettings) -> Result<Vec<(String, QueryEntry)>, Status> {
        let mut replanned = Vec::new();
        for (name, query) in
            self.state.queries.iter().filter(|(_, query)| query.graph.is_none() && query.streams == [stream])
        {
            let unfit = |error: QueryError| {
                Status::failed_precondition(format!(
                    "query {name} must first be replaced or removed: {}",
                    error.problem
                ))
            };
            let canonical = canonical_text(&parse_query_for(&query.text, settings).map_err(unfit)?);
            if canonical != query.canonical {
                replanned.push((name.clone(), QueryEntry { canonical, ..query.clone() }));
            }
        }
        Ok(replanned)
    }

    fn reset(&mut self, name: String) -> Outcome {
        find_stream(self.state, &name)?;
        let streams = BTreeSet::from([name.clone()]);
        self.check_room(&streams)?;
        self.marker(&name).reset = true;
        Ok(&streams | &self.empty_graph_queries(&name))
    }

    fn remove_stream(&mut self, name: &str) -> Result<(), Status> {
        find_stream(self.state, name)?;
        if let Some((query, _)) = self
            .state
            .queries
            .iter()
            .find(|(_, query)| query.streams.iter().chain(made_stream(query)).any(|stream| stream == name))
        {
            return Err(Status::failed_precondition(format!(
                "query {query} uses stream {name}; remove its queries first"
            )));
        }
        self.state.streams.remove(name);
        Ok(())
    }
}
