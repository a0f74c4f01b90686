//! The queries as the public API shows them.
//!
//! Jobs run the catalogue's *entries*. Most entries are query groups, and only a query that makes a stream or serves a
//! mirror has an entry of its own. So a registered query is described in two steps: first its query group's entry, and
//! then what its membership changes in that.

use crate::Overview;
use crate::catalogue::{Found, cut_of, find_query, made_stream, next_epoch};
use crate::graph_results::caught_up;
use crate::registry::{Membership, RegisteredQuery};
use gridtide_model::{BarrierId, EntryIndex, GraphCursor, Position, QueryId, format_cursor};
use gridtide_proto::MIRROR_PREFIX;
use gridtide_proto::internal::{EntryStatus, GraphEntry, LiveStatus, QueryEntry};
use gridtide_proto::v1::{self, QueryState};
use std::ops::Bound;
use tonic::Status;

/// A query that makes a stream.
pub(crate) struct Maker {
    pub name: String,
    pub id: QueryId,
    /// The stream that the query makes.
    pub stream: String,
}

/// An entry of the catalogue that a subscription to a prefix reads.
#[derive(Clone)]
pub struct Group {
    pub name: String,
    /// The query group's id. None for a query with an entry of its own.
    pub query_group: Option<QueryId>,
    pub streams: Vec<String>,
    pub is_graph: bool,
    /// The last barrier that all its streams have.
    pub barrier: BarrierId,
    /// Some of its queries may have been replaced or resumed.
    pub has_revisions: bool,
    /// Some of its queries have failed.
    pub has_failures: bool,
}

/// How far a group of cell queries has come.
pub(crate) struct CellProgress {
    /// The position up to which its results are complete.
    pub through: Position,
    /// How many events it has still to read.
    pub lag: u64,
    pub state: QueryState,
}

impl Overview<'_> {
    pub(crate) fn owns(&self, entry: QueryId) -> bool {
        self.catalogue.owner_of(entry) == Some(self.me.id)
    }

    /// What another coordinator last reported of an entry that it owns.
    fn reported_status(&self, entry: QueryId) -> Option<&EntryStatus> {
        self.cluster_status
            .entry_status(self.catalogue.owner_of(entry)?, entry, self.now)
    }

    /// How far an entry's owner has come with its live computation. That of a graph query is of its latest query version.
    pub(crate) fn live_status(&self, entry: &QueryEntry) -> Option<LiveStatus> {
        if !self.owns(entry.id()) {
            let is_latest = |live: &LiveStatus| {
                entry
                    .graph
                    .as_ref()
                    .is_none_or(|graph| live.version == u64::from(graph.epoch))
            };
            self.reported_status(entry.id())?.live.clone().filter(is_latest)
        } else if entry.graph.is_some() {
            self.supervisor.graphs.live_status(entry)
        } else {
            self.supervisor
                .cells
                .status(entry, self.catalogue, self.cluster_status)
                .live
        }
    }

    /// The cursor up to which the stream that a query makes has that query's results.
    pub(crate) fn published(&self, maker: QueryId) -> Option<GraphCursor> {
        if self.owns(maker) {
            self.supervisor.graphs.published(maker)
        } else {
            self.reported_status(maker)?.published.map(Into::into)
        }
    }

    /// The position of the latest event in the stream that a group of cell queries reads.
    fn cell_stream_position(&self, entry: &QueryEntry) -> Position {
        let stream = &self.catalogue.streams[&entry.streams[0]];
        self.cluster_status
            .streams
            .get(&stream.id())
            .map_or(Position::START, |status| status.position())
    }

    pub(crate) fn cell_progress(&self, entry: &QueryEntry) -> CellProgress {
        let position = self.cell_stream_position(entry);
        let without_job = |state| CellProgress {
            through: position,
            lag: 0,
            state,
        };
        if entry.paused {
            return without_job(QueryState::Paused);
        }
        let stream = &self.catalogue.streams[&entry.streams[0]];
        let status = self.cluster_status.streams.get(&stream.id());
        let Some(query_version) = status.and_then(|status| status.query_versions_of(entry.id()).last()) else {
            return without_job(QueryState::Starting);
        };
        let checkpointed = stream
            .checkpoint(query_version.id())
            .map_or(query_version.kept_after(), |checkpoint| checkpoint.through());
        let live = self.live_status(entry).filter(|live| live.version == query_version.id);
        let through = live.as_ref().map_or(checkpointed, |live| live.through().position());
        let is_running = live.is_some_and(|live| live.is_running);
        CellProgress {
            through,
            lag: position.events_since(through),
            state: if is_running {
                QueryState::Running
            } else {
                QueryState::Starting
            },
        }
    }

    /// How many events of each of its streams a graph query has still to read. A lag that is not known is 0.
    pub(crate) fn graph_lags(&self, entry: &QueryEntry) -> Vec<u64> {
        let mut lags = vec![0; entry.streams.len()];
        if let Some(live_status) = self.live_status(entry)
            && !entry.paused
        {
            for (place, name) in entry.streams.iter().enumerate() {
                if let Some(status) = self.cluster_status.streams.get(&self.catalogue.streams[name].id()) {
                    lags[place] = status.position().events_since(Position(live_status.positions[place]));
                }
            }
        }
        lags
    }

    /// Describes an entry of the catalogue, leaving out its name.
    pub(crate) fn describe_entry(&self, entry: &QueryEntry) -> v1::Query {
        match &entry.graph {
            Some(graph) => self.describe_graph_entry(entry, graph),
            None => self.describe_cell_entry(entry),
        }
    }

    fn describe_cell_entry(&self, entry: &QueryEntry) -> v1::Query {
        let progress = self.cell_progress(entry);
        v1::Query {
            text: entry.text.clone(),
            streams: entry.streams.clone(),
            state: progress.state.into(),
            cursor: format_cursor(progress.through),
            lag: progress.lag,
            ..v1::Query::default()
        }
    }

    fn describe_graph_entry(&self, entry: &QueryEntry, graph: &GraphEntry) -> v1::Query {
        let live_status = self.live_status(entry);
        let lag = self.graph_lags(entry).iter().sum();
        let has_failed = !graph.failure.is_empty();
        let state = if has_failed {
            QueryState::Failed
        } else if entry.paused {
            QueryState::Paused
        } else if live_status.as_ref().is_some_and(|live_status| live_status.is_running) {
            QueryState::Running
        } else {
            QueryState::Starting
        };
        let cursor = if let Some(failed_at) = cut_of(graph, graph.epoch).and_then(|cut| cut.last()) {
            failed_at
        } else if entry.paused {
            GraphCursor::start_of(next_epoch(graph))
        } else if let Some(live_status) = &live_status {
            live_status.through()
        } else {
            GraphCursor::start_of(graph.epoch)
        };
        let earlier_failure = match graph.cuts.last() {
            Some(cut) if !has_failed => cut.reason.clone(),
            _ => String::new(),
        };
        let waits_for = match live_status.and_then(|live_status| live_status.waits_for) {
            Some(place) if lag > 0 && entry.streams.len() > 1 => entry.streams[place as usize].clone(),
            _ => String::new(),
        };
        v1::Query {
            text: entry.text.clone(),
            streams: entry.streams.clone(),
            state: state.into(),
            cursor: cursor.to_string(),
            lag,
            failure: graph.failure.clone(),
            earlier_failure,
            waits_for,
            into: graph.into.clone(),
            ..v1::Query::default()
        }
    }

    /// Describes a member of a query group, leaving out its name.
    fn describe_member(&self, registered: &RegisteredQuery, group_entry: &QueryEntry) -> v1::Query {
        let membership = registered.current();
        let failure = registered.failure();
        let last_cut = registered
            .memberships
            .iter()
            .rev()
            .find_map(|membership| membership.cut.as_ref());

        let mut query = self.describe_entry(group_entry);
        query.text = self.registry.text(membership);
        query.earlier_failure = match last_cut {
            Some(cut) if failure.is_none() => cut.reason.clone(),
            _ => String::new(),
        };
        query.failure = failure.unwrap_or_default().to_owned();
        if group_entry.graph.is_some() {
            query.cursor = member_cursor(membership, &query.cursor).to_string();
        } else if let Some(cut) = &membership.cut {
            query.cursor = format_cursor(cut.position());
        } else if !membership.is_open() {
            query.cursor = format_cursor(self.cell_stream_position(group_entry));
        }
        if !membership.is_open() {
            let state = if failure.is_some() {
                QueryState::Failed
            } else {
                QueryState::Paused
            };
            query.set_state(state);
            query.lag = 0;
            query.waits_for = String::new();
        }
        query
    }

    pub fn query(&self, name: &str) -> Result<v1::Query, Status> {
        let query = match find_query(self.catalogue, self.registry, name)? {
            Found::Own(entry) => self.describe_entry(entry),
            Found::Member(registered, group_entry) => self.describe_member(&registered, group_entry),
        };
        Ok(v1::Query {
            name: name.to_owned(),
            ..query
        })
    }

    /// The users' queries that have entries of their own, in order of name from `first` on.
    pub(crate) fn own_entries(&self, first: &str) -> impl Iterator<Item = (&String, &QueryEntry)> + use<'_> {
        let entries = self
            .catalogue
            .queries
            .range::<str, _>((Bound::Included(first), Bound::Unbounded));
        entries.filter(|(name, entry)| !entry.is_query_group && !name.starts_with(MIRROR_PREFIX))
    }

    pub(crate) fn makers(&self) -> impl Iterator<Item = Maker> {
        self.catalogue.queries.iter().filter_map(|(name, query)| {
            Some(Maker {
                stream: made_stream(query)?.clone(),
                name: name.clone(),
                id: query.id(),
            })
        })
    }

    /// The entries that run the queries with this prefix: first the query groups, then the queries' own entries.
    pub fn groups(&self, prefix: &str) -> Vec<Group> {
        self.groups_changed_since(prefix, BarrierId::START)
    }

    /// As [`Overview::groups`], without the query groups in which no query has started or stopped from this command on.
    pub fn groups_changed_since(&self, prefix: &str, first: BarrierId) -> Vec<Group> {
        let mut groups = Vec::new();
        for (id, query_group) in self.registry.query_groups() {
            let has_prefix = || prefix.is_empty() || self.registry.members(id, prefix).next().is_some();
            if query_group.changed_at >= first && has_prefix() {
                groups.push(self.group(&query_group.name, &self.catalogue.queries[&query_group.name]));
            }
        }
        for (name, entry) in self
            .own_entries(prefix)
            .take_while(|(name, _)| name.starts_with(prefix))
        {
            groups.push(self.group(name, entry));
        }
        groups
    }

    fn group(&self, name: &str, entry: &QueryEntry) -> Group {
        let last_barrier = |stream: &String| {
            let status = self.cluster_status.streams.get(&self.catalogue.streams[stream].id());
            status.map_or(BarrierId::START, |status| status.report.last_barrier())
        };
        let is_graph = entry.graph.is_some();
        let has_known_revisions = || {
            self.registry
                .revisions_from(entry.id(), Default::default())
                .next()
                .is_some()
        };
        let has_failures = self
            .registry
            .failures_from(entry.id(), Default::default())
            .next()
            .is_some();
        Group {
            name: name.to_owned(),
            query_group: entry.is_query_group.then_some(entry.id()),
            streams: entry.streams.clone(),
            is_graph,
            barrier: entry.streams.iter().map(last_barrier).min().unwrap_or(BarrierId::START),
            has_revisions: entry.is_query_group && (!is_graph || has_known_revisions()),
            has_failures,
        }
    }

    /// The cursor that a graph query or a query group has reached, once it has made all it can of each stream up to
    /// these entries of the streams' logs. None until then.
    pub fn caught_up(&self, name: &str, entries: &[EntryIndex]) -> Result<Option<GraphCursor>, Status> {
        let found = match self.catalogue.queries.get(name) {
            Some(entry) => Found::Own(entry),
            None => find_query(self.catalogue, self.registry, name)?,
        };
        // The caller knew a graph query by this name, so a cell query has taken the name since.
        if found.entry().graph.is_none() {
            return Err(Status::not_found(format!("query {name} has been removed")));
        }
        let entry = found.entry();
        let reached = || {
            caught_up(
                entry,
                self.live_status(entry),
                entries,
                self.catalogue,
                self.cluster_status,
            )
        };
        let Found::Member(registered, _) = &found else {
            return Ok(reached());
        };
        let membership = registered.current();
        if membership.is_open() {
            Ok(reached().map(|cursor| membership.own(cursor)))
        } else {
            Ok(Some(GraphCursor::start_of(membership.next_epoch())))
        }
    }
}

/// The cursor that a member of a group of graph queries has reached, given the cursor of the query group.
fn member_cursor(membership: &Membership, group_cursor: &str) -> GraphCursor {
    let reached = if membership.is_open() {
        GraphCursor::parse(group_cursor)
    } else {
        membership.last_cursor()
    };
    match reached {
        Some(cursor) => membership.own(cursor),
        None => GraphCursor::start_of(membership.next_epoch()),
    }
}
