//! The cluster as the public API shows it.

use crate::catalogue::{find_query, find_stream};
use crate::results::Results;
use crate::roster::Roster;
use crate::steward::{available, owners};
use gridtide_engine::Millis;
use gridtide_language::{explain, parse_query};
use gridtide_node::{Identity, NodeId, Now};
use gridtide_proto::internal::{Catalogue, Member, QueryEntry, StreamEntry};
use gridtide_proto::v1::{self, QueryState, Role};
use gridtide_proto::{format_cursor, timestamp};
use std::collections::BTreeSet;
use std::ops::Bound;
use tonic::Status;

const MAX_PAGE_SIZE: usize = 1000;
/// Leaves a page of long queries within the 4 MiB that gRPC clients accept by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

/// What the leader knows at one moment.
pub struct Overview<'a> {
    pub(crate) me: Identity,
    pub(crate) catalogue: &'a Catalogue,
    pub(crate) roster: &'a Roster,
    pub(crate) results: &'a Results,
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
            queries: self.catalogue.queries.len() as u64,
            placement_epoch: self.catalogue.placement.as_ref().map_or(0, |placement| placement.epoch),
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
            drained: member.draining && shards == 0 && !voter && !self.results.uses(id),
            messages: self.roster.nodes.get(&id).map_or(0, |heard| heard.messages),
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
        let queries = self.catalogue.queries.values().filter(|query| query.stream == name);
        let node_name = |id: &u64| NodeId(*id).name(Role::Ingest);
        Ok(v1::Stream {
            name: name.to_owned(),
            settings: entry.settings.clone(),
            position: report.and_then(|report| report.latest).map_or(0, |latest| latest.position),
            clock: report.map(|report| report.clock).filter(|clock| *clock != Millis::NEVER.0).map(timestamp),
            accepted: report.map_or(0, |report| report.accepted),
            held: report.map_or(0, |report| report.held),
            rejected: report.and_then(|report| report.rejected),
            lag: queries.map(|query| self.progress(query).1).max().unwrap_or(0),
            leader: self
                .roster
                .led_stream(entry.id, self.now)
                .map(|status| node_name(&status.leader.0))
                .unwrap_or_default(),
            replicas: self.holders(entry).iter().map(node_name).collect(),
            log_bytes: report.map_or(0, |report| report.log_bytes),
            retained_after: report.map_or(0, |report| report.retained_after),
        })
    }

    /// A query's position, its lag and its state.
    fn progress(&self, query: &QueryEntry) -> (u64, u64, QueryState) {
        let stream = &self.catalogue.streams[&query.stream];
        let status = self.roster.streams.get(&stream.id);
        let position = status.map_or(0, |status| status.position());
        let Some(span) = status.and_then(|status| status.spans_of(query.id).last()).filter(|_| !query.paused) else {
            return (position, 0, if query.paused { QueryState::Paused } else { QueryState::Starting });
        };
        let checkpointed = stream.checkpoints.get(&span.id).map_or(span.kept_after, |checkpoint| checkpoint.through);
        let (through, is_running) = self.results.progress(stream.id, span.id).unwrap_or((checkpointed, false));
        (through, position.saturating_sub(through), if is_running { QueryState::Running } else { QueryState::Starting })
    }

    pub fn query(&self, name: &str) -> Result<v1::Query, Status> {
        let query = find_query(self.catalogue, name)?;
        let (through, lag, state) = self.progress(query);
        let (name, text, streams) = (name.to_owned(), query.text.clone(), vec![query.stream.clone()]);
        Ok(v1::Query { name, text, streams, state: state.into(), cursor: format_cursor(through), lag })
    }

    pub fn queries(&self, request: &v1::ListQueriesRequest) -> v1::ListQueriesResponse {
        let page_size =
            Some(request.page_size as usize).filter(|size| (1..MAX_PAGE_SIZE).contains(size)).unwrap_or(MAX_PAGE_SIZE);
        let first = request.page_token.as_str().max(&request.prefix);
        let names =
            self.catalogue.queries.range::<str, _>((Bound::Included(first), Bound::Unbounded)).map(|(name, _)| name);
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
        let query = parse_query(&find_query(self.catalogue, name)?.canonical)
            .map_err(|error| Status::internal(error.to_string()))?;
        let owners = owners(self.catalogue);
        let workers = owners.iter().collect::<BTreeSet<_>>().len();
        Ok(format!("{}\nshards       {} on {workers} workers", explain(&query), owners.len()))
    }
}
