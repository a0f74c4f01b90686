//! The cluster as the public API shows it.

use crate::catalogue::{cut_of, find_query, find_stream, made_stream};
use crate::graph_results::GraphResults;
use crate::results::Results;
use crate::roster::Roster;
use crate::steward::{available, owners};
use gridtide_engine::Millis;
use gridtide_language::{explain, parse_query};
use gridtide_node::{Identity, NodeId, Now};
use gridtide_proto::internal::{Catalogue, GraphCursor, Member, QueryEntry, StreamEntry};
use gridtide_proto::v1::{self, QueryState, Role};
use gridtide_proto::{MIRROR_PREFIX, format_cursor, timestamp};
use gridtide_sparql::Plan;
use std::collections::BTreeSet;
use std::ops::Bound;
use tonic::Status;

const MAX_PAGE_SIZE: usize = 1000;
/// Leaves a page of long queries within the 4 MiB that gRPC clients accept by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

/// A query that makes a stream.
pub(crate) struct Maker {
    pub name: String,
    pub id: u64,
    pub stream: String,
}

/// What the leader knows at one moment.
pub struct Overview<'a> {
    pub(crate) me: Identity,
    pub(crate) term: u64,
    pub(crate) catalogue: &'a Catalogue,
    pub(crate) roster: &'a Roster,
    pub(crate) results: &'a Results,
    pub(crate) graph_results: &'a GraphResults,
    pub(crate) voters: &'a [u64],
    pub(crate) now: Now,
}

impl Overview<'_> {
    pub fn status(&self) -> v1::ClusterStatus {
        let mut nodes: Vec<v1::Node> = self.catalogue.members.values().map(|member| self.node(member)).collect();
        nodes.sort_by_key(|node| node.role);
        v1::ClusterStatus {
            cluster: format!("{:016x}", self.me.cluster),
            nodes,
            streams: self.streams(),
            queries: self.catalogue.queries.keys().filter(|name| !name.starts_with(MIRROR_PREFIX)).count() as u64,
            placement_epoch: self.catalogue.placement.as_ref().map_or(0, |placement| placement.epoch),
            shard_owners: owners(self.catalogue).iter().map(|owner| NodeId(*owner).name(Role::Worker)).collect(),
            delay: self.roster.delay(self.now).and_then(|delay| delay.try_into().ok()),
        }
    }

    pub fn node(&self, member: &Member) -> v1::Node {
        let id = NodeId(member.id);
        let streams = || self.catalogue.streams.values();
        let holds = |stream: &StreamEntry| self.holders(stream).contains(&id.0);
        let leads = |stream: &StreamEntry| {
            self.roster.led_stream(stream.id, self.now).is_some_and(|status| status.leader == id)
        };
        let shards = owners(self.catalogue).iter().filter(|owner| **owner == id.0).count() as u32;
        let voter = self.voters.contains(&id.0) || streams().any(holds);
        v1::Node {
            id: id.name(member.role()),
            role: member.role,
            address: member.address.clone(),
            alive: id == self.me.id || self.roster.is_alive(id.0, self.now),
            leader: id == self.me.id || streams().any(leads),
            shards,
            voter,
            draining: member.draining,
            drained: member.draining && shards == 0 && !voter && !self.results.uses(id) && !self.graph_results.uses(id),
            messages: self.roster.nodes.get(&id).map_or(0, |heard| heard.messages),
            version: member.version.clone(),
            protocol: member.protocol,
        }
    }

    /// The ingest nodes that hold a stream's log, as far as is known.
    fn holders<'a>(&'a self, stream: &'a StreamEntry) -> &'a [u64] {
        self.roster.streams.get(&stream.id).map_or(&stream.replicas, |status| &status.report.voters)
    }

    /// The member with this id or address. Where a node has taken a dead one's address, the id must be given.
    pub fn member(&self, name: &str) -> Result<&Member, Status> {
        let is_named = |member: &&Member| NodeId(member.id).name(member.role()) == name || member.address == name;
        match self.catalogue.members.values().filter(is_named).collect::<Vec<_>>()[..] {
            [member] => Ok(member),
            [] => Err(Status::not_found(format!("there is no node {name:?}; `gridtide status` shows them"))),
            _ => Err(Status::invalid_argument(format!("several nodes have had the address {name}; give the id"))),
        }
    }

    /// The id of a node that may be drained.
    pub(crate) fn drainable(&self, name: &str) -> Result<u64, Status> {
        let member = self.member(name)?;
        if available(self.catalogue, self.roster, member.role(), self.now).iter().all(|other| *other == member.id) {
            return Err(Status::failed_precondition(format!(
                "no other {} could take over from {name}; start one first",
                member.role().name()
            )));
        }
        Ok(member.id)
    }

    /// The id of a node that may be forgotten.
    pub(crate) fn removable(&self, name: &str) -> Result<u64, Status> {
        let member = self.member(name)?;
        let node = self.node(member);
        if node.alive && !node.drained {
            return Err(Status::failed_precondition(format!("{name} is running; drain it or stop it first")));
        }
        let is_needed = |(_, stream): &(&String, &StreamEntry)| {
            self.holders(stream).contains(&member.id) && self.roster.led_stream(stream.id, self.now).is_none()
        };
        match self.catalogue.streams.iter().find(is_needed) {
            Some((stream, _)) => Err(Status::failed_precondition(format!(
                "stream {stream} cannot go on without {name}. Start that node again, or remove the stream first"
            ))),
            None => Ok(member.id),
        }
    }

    pub fn streams(&self) -> Vec<v1::Stream> {
        self.catalogue.streams.keys().filter_map(|name| self.stream(name).ok()).collect()
    }

    pub fn stream(&self, name: &str) -> Result<v1::Stream, Status> {
        let entry = find_stream(self.catalogue, name)?;
        let report = self.roster.streams.get(&entry.id).map(|status| &status.report);
        let lag = |query: &QueryEntry| {
            let source = query.streams.iter().position(|stream| stream == name)?;
            Some(if query.graph.is_some() { self.graph_lags(query)[source] } else { self.progress(query).1 })
        };
        let node_name = |id: &u64| NodeId(*id).name(Role::Ingest);
        Ok(v1::Stream {
            name: name.to_owned(),
            settings: entry.settings.clone(),
            position: report.and_then(|report| report.latest).map_or(0, |latest| latest.position),
            clock: report.map(|report| report.clock).filter(|clock| *clock != Millis::NEVER.0).map(timestamp),
            accepted: report.map_or(0, |report| report.accepted),
            held: report.map_or(0, |report| report.held),
            rejected: report.and_then(|report| report.rejected),
            lag: self.catalogue.queries.values().filter_map(lag).max().unwrap_or(0),
            leader: self
                .roster
                .led_stream(entry.id, self.now)
                .map(|status| node_name(&status.leader.0))
                .unwrap_or_default(),
            replicas: self.holders(entry).iter().map(node_name).collect(),
            log_bytes: report.map_or(0, |report| report.log_bytes),
            retained_after: report.map_or(0, |report| report.retained_after),
            is_created: entry.declared,
            is_leaving: entry.is_leaving,
        })
    }

    /// A cell query's position, its lag and its state.
    fn progress(&self, query: &QueryEntry) -> (u64, u64, QueryState) {
        let stream = &self.catalogue.streams[&query.streams[0]];
        let status = self.roster.streams.get(&stream.id);
        let position = status.map_or(0, |status| status.position());
        let Some(span) = status.and_then(|status| status.spans_of(query.id).last()).filter(|_| !query.paused) else {
            return (position, 0, if query.paused { QueryState::Paused } else { QueryState::Starting });
        };
        let checkpointed = stream.checkpoints.get(&span.id).map_or(span.kept_after, |checkpoint| checkpoint.through);
        let (through, is_running) = self.results.progress(stream.id, span.id).unwrap_or((checkpointed, false));
        (through, position.saturating_sub(through), if is_running { QueryState::Running } else { QueryState::Starting })
    }

    /// How many events of each of its streams a graph query has still to read.
    fn graph_lags(&self, query: &QueryEntry) -> Vec<u64> {
        let read = self.graph_results.standing(query).filter(|_| !query.paused).map(|standing| standing.positions);
        let lag = |(source, name): (usize, &String)| {
            Some(
                self.roster
                    .streams
                    .get(&self.catalogue.streams[name].id)?
                    .position()
                    .saturating_sub(read.as_ref()?[source]),
            )
        };
        query.streams.iter().enumerate().map(|stream| lag(stream).unwrap_or(0)).collect()
    }

    pub fn query(&self, name: &str) -> Result<v1::Query, Status> {
        let query = find_query(self.catalogue, name)?;
        let listed = v1::Query {
            name: name.to_owned(),
            text: query.text.clone(),
            streams: query.streams.clone(),
            ..v1::Query::default()
        };
        let Some(graph) = &query.graph else {
            let (through, lag, state) = self.progress(query);
            return Ok(v1::Query { state: state.into(), cursor: format_cursor(through), lag, ..listed });
        };
        let (standing, lag) = (self.graph_results.standing(query), self.graph_lags(query).iter().sum());
        let state = match &standing {
            _ if !graph.failure.is_empty() => QueryState::Failed,
            _ if query.paused => QueryState::Paused,
            Some(standing) if standing.is_running => QueryState::Running,
            _ => QueryState::Starting,
        };
        let cut = cut_of(graph, graph.epoch).and_then(|cut| cut.last);
        let earlier = graph.cuts.last().filter(|_| graph.failure.is_empty());
        let through = standing.as_ref().filter(|_| !query.paused).map(|standing| standing.through);
        let awaited = standing.and_then(|standing| standing.waits_for).filter(|_| lag > 0 && query.streams.len() > 1);
        Ok(v1::Query {
            state: state.into(),
            cursor: cut.or(through).unwrap_or(GraphCursor::start_of(graph.epoch + u32::from(query.paused))).to_string(),
            lag,
            failure: graph.failure.clone(),
            earlier_failure: earlier.map(|cut| cut.reason.clone()).unwrap_or_default(),
            waits_for: awaited.map(|source| query.streams[source].clone()).unwrap_or_default(),
            into: graph.into.clone(),
            ..listed
        })
    }

    pub(crate) fn makers(&self) -> impl Iterator<Item = Maker> {
        self.catalogue.queries.iter().filter_map(|(name, query)| {
            Some(Maker { stream: made_stream(query)?.clone(), name: name.clone(), id: query.id })
        })
    }

    /// The cursor that a graph query has reached, once it has made all it can of each stream up to these entries.
    pub fn caught_up(&self, name: &str, entries: &[u64]) -> Result<Option<GraphCursor>, Status> {
        let query = find_query(self.catalogue, name)?;
        query.graph.as_ref().ok_or_else(|| Status::not_found(format!("query {name} has been removed")))?;
        Ok(self.graph_results.caught_up(query, entries, self.catalogue, self.roster))
    }

    pub fn queries(&self, request: &v1::ListQueriesRequest) -> v1::ListQueriesResponse {
        let page_size =
            Some(request.page_size as usize).filter(|size| (1..MAX_PAGE_SIZE).contains(size)).unwrap_or(MAX_PAGE_SIZE);
        let first = request.page_token.as_str().max(&request.prefix);
        let names =
            self.catalogue.queries.range::<str, _>((Bound::Included(first), Bound::Unbounded)).map(|(name, _)| name);
        let names = names.filter(|name| !name.starts_with(MIRROR_PREFIX));
        let (mut page, mut bytes) = (v1::ListQueriesResponse::default(), 0);
        for query in names.take_while(|name| name.starts_with(&request.prefix)).filter_map(|name| self.query(name).ok())
        {
            if page.queries.len() == page_size || bytes > MAX_PAGE_BYTES {
                page.next_page_token = query.name;
                break;
            }
            bytes += query.text.len();
            page.queries.push(query);
        }
        page
    }

    pub fn explain(&self, name: &str) -> Result<String, Status> {
        let (entry, unreadable) = (find_query(self.catalogue, name)?, |error: gridtide_language::QueryError| {
            Status::internal(error.to_string())
        });
        if entry.graph.is_some() {
            let workers = self.graph_results.standing(entry).into_iter().flat_map(|standing| standing.workers);
            let workers = workers.map(|worker| worker.name(Role::Worker)).reduce(|all, next| format!("{all}, {next}"));
            let plan = Plan::parse(&entry.canonical).map_err(unreadable)?.explain();
            return Ok(format!("{plan}\nruns on      {}", workers.as_deref().unwrap_or("no worker now")));
        }
        let query = parse_query(&entry.canonical).map_err(unreadable)?;
        let owners = owners(self.catalogue);
        let workers = owners.iter().collect::<BTreeSet<_>>().len();
        Ok(format!("{}\nshards       {} on {workers} workers", explain(&query), owners.len()))
    }
}
