//! One command while it is applied: which method carries it out, and the barriers that it leaves for streams.
//!
//! The other files of this folder each add the methods for one subject to [`Edit`].

use super::Outcome;
use super::find::{Found, lookup};
use super::streams::{IfUsed, Intent};
use crate::registry::{Name, Registry};
use gridtide_model::{BarrierId, Millis, QueryId, StreamId};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Barrier, Catalogue, QueryEntry, StreamEntry};
use gridtide_proto::v1::StreamSettings;
use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use tonic::Status;

const MAX_STREAMS: usize = 256;
/// Barriers pile up only while a stream has no leader.
const MAX_PENDING_BARRIERS: usize = 4096;

/// The application of one command. Nothing is rolled back, so a command checks everything before it changes anything.
pub(super) struct Edit<'a> {
    pub state: &'a mut Catalogue,
    pub registry: &'a mut Registry,
    /// The command's index in the log, which also identifies its barriers.
    pub index: BarrierId,
    /// The query groups in which the command has opened or closed a membership.
    pub touched_groups: BTreeSet<QueryId>,
    /// The query groups that may have lost a membership altogether, and so may be empty.
    pub left_groups: BTreeSet<QueryId>,
    /// Set while the command registers backtests: the time from which they have results.
    pub since: Option<Millis>,
}

impl<'a> Edit<'a> {
    pub fn new(state: &'a mut Catalogue, registry: &'a mut Registry, index: BarrierId) -> Edit<'a> {
        Edit {
            state,
            registry,
            index,
            touched_groups: BTreeSet::new(),
            left_groups: BTreeSet::new(),
            since: None,
        }
    }

    pub fn apply(mut self, command: Kind) -> Outcome {
        let outcome = self.carry_out(command);
        self.settle_query_groups();
        outcome
    }

    fn carry_out(&mut self, command: Kind) -> Outcome {
        match command {
            // These commands are done once the streams that they return have their barriers.
            Kind::Register(definitions) => return self.register(&self.parse(definitions)?),
            Kind::Replace(definitions) => return self.replace(&self.parse(definitions)?),
            Kind::Enrol(enrolment) if enrolment.replaces => return self.replace(&enrolment),
            Kind::Enrol(enrolment) => return self.register(&enrolment),
            Kind::Pause(queries) => return self.set_paused(&queries.names, true),
            Kind::Resume(queries) => return self.set_paused(&queries.names, false),
            Kind::CreateStream(change) => return self.configure(change, Intent::Create),
            Kind::UpdateStream(change) => return self.configure(change, Intent::Update),
            Kind::ResetStream(name) => return self.reset(name),
            Kind::ChangeGraphs(changes) => return self.change_graphs(changes),
            Kind::PutGraphPart(part) => return self.put_graph_part(part),
            Kind::AddRows(rows) => return self.add_rows(rows),
            Kind::AddConnector(connector) => return self.add_connector(connector),
            Kind::MergePartitions(partitions) => return self.merge_partitions(partitions),
            Kind::AddFirstPrefixObserver(first) => return self.add_first_prefix_observer(first),

            // These commands wait for no stream.
            Kind::Remove(queries) => self.remove_queries(&queries.names)?,
            Kind::Rejoin(version) => self.rejoin(&version),
            Kind::Fail(failure) => self.fail(failure),
            Kind::FailCells(failure) => self.fail_cells(failure),
            Kind::FailBinding(failure) => self.fail_binding(failure),
            Kind::ForgetVersions(outdated) => self.forget_versions(&outdated),
            Kind::ClearBase(base) => self.clear_base(base),
            Kind::RemoveStream(name) => self.remove_stream(&name, IfUsed::Refuse)?,
            Kind::ReleaseStream(name) => self.remove_stream(&name, IfUsed::Wait)?,
            Kind::Replicate(replicas) => self.replicate(replicas),
            Kind::Progress(progress) => self.record_progress(progress),
            Kind::RetireConnector(id) => self.retire_connector(id)?,
            Kind::RecordConnectors(news) => self.record_connectors(news),
            Kind::AddUsers(new) => self.add_users(new.users)?,
            Kind::UpdateUser(change) => self.update_user(change)?,
            Kind::RemoveUsers(users) => self.remove_users(&users.names)?,
            Kind::Admit(member) => self.admit_node(member),
            Kind::Drain(id) => self.drain_node(id),
            Kind::Expel(id) => self.expel_node(id),
            Kind::Forget(id) => self.forget_node(id),
            Kind::Own(ownerships) => self.own(ownerships),
            Kind::HostConnectors(coordinators) => self.host_connectors(coordinators),
            Kind::Place(placement) => self.place_shards(placement.owners),
        }
        Ok(BTreeSet::new())
    }

    pub fn lookup(&self, name: &str) -> Option<Found<'_>> {
        lookup(self.state, self.registry, name)
    }

    /// The name of a user's query that an entry stands for now. A query group may have only former members, and so
    /// none.
    pub fn user_of(&self, entry_name: &str, entry: &QueryEntry) -> Option<Name> {
        if !entry.is_query_group {
            return Some(entry_name.into());
        }
        let member = self.registry.members(entry.id(), "").find(|member| member.is_current)?;
        Some(member.name)
    }

    /// Gives out the next id. Queries and query groups share one series.
    pub fn new_query_id(&mut self) -> QueryId {
        self.state.last_query += 1;
        QueryId(self.state.last_query)
    }

    /// Checks that there is room for these streams and a barrier on each.
    pub fn check_room_for_barriers(&self, streams: &BTreeSet<String>) -> Result<(), Status> {
        let known = &self.state.streams;
        let new_streams = streams.iter().filter(|name| !known.contains_key(*name)).count();
        if known.len() + new_streams > MAX_STREAMS {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_STREAMS} streams; remove one first"
            )));
        }
        for name in streams {
            let pending = known.get(name).map_or(0, |stream| stream.barriers.len());
            if pending >= MAX_PENDING_BARRIERS {
                return Err(Status::failed_precondition(format!(
                    "{MAX_PENDING_BARRIERS} changes wait for a leader of stream {name}"
                )));
            }
        }
        Ok(())
    }

    /// This command's barrier for a stream. The first call adds the barrier, and also the stream if that is new.
    pub fn barrier(&mut self, stream_name: &str) -> &mut Barrier {
        let index = self.index;
        let stream = match self.state.streams.entry(stream_name.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                self.state.last_stream += 1;
                vacant.insert(new_stream(StreamId(self.state.last_stream), index))
            }
        };
        if stream.barriers.last().is_none_or(|barrier| barrier.index() != index) {
            stream.barriers.push(Barrier {
                index: index.0,
                stamped: self.registry.stamped(stream.id()).0,
                ..Barrier::default()
            });
        }
        stream.barriers.last_mut().expect("there is one now")
    }
}

/// A stream with the default settings, and a first barrier that carries them into its log.
fn new_stream(id: StreamId, index: BarrierId) -> StreamEntry {
    let settings = Some(StreamSettings::defaults());
    let first_barrier = Barrier {
        index: index.0,
        settings: settings.clone(),
        ..Barrier::default()
    };
    StreamEntry {
        id: id.0,
        settings,
        barriers: vec![first_barrier],
        ..StreamEntry::default()
    }
}
