//! The coordinator's core: the state machine that owns all the other parts, and hands each message to its part.
//!
//! Every coordinator steps its replica of the catalogue and records the heartbeats that it hears. While that replica is up to
//! date the core has a [`Session`], which runs jobs and takes requests, and while it leads, a [`Leader`] too, which takes
//! commands. A request that finds neither has its reply dropped, which tells the caller to try again.

use crate::assignment::has_work_to_pass_on;
use crate::catalogue::CatalogueMachine;
use crate::cell_results::{Page, Read};
use crate::cluster_status::ClusterStatus;
use crate::describe::Overview;
use crate::graph_results::{GraphPage, GraphRead};
use crate::held_messages::{HeldMessages, needed_index};
use crate::jobs::Context;
use crate::leader::Leader;
use crate::polls::{Polled, Polls};
use crate::registry::Users;
use crate::session::Session;
use crate::{ReaderId, Reply, reconciler};
use gridtide_consensus::{LogFolder, Replica};
use gridtide_model::BarrierId;
use gridtide_node::{Core, Fault, HEARTBEAT, NodeId, Now, Post, Presence, Readings, Setup, Watched, protocol_conflict};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{self, Answer, Envelope, Heartbeat, Member, Poll, View, command, record};
use gridtide_proto::v1::Role;
use gridtide_storage::StorageError;
use std::collections::BTreeSet;
use std::time::Duration;
use tonic::Status;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The folder of the catalogue's log, within the node's folder.
pub(crate) const FOLDER: &str = "catalogue";
/// The catalogue's number among Raft groups. Streams have the others.
const RAFT_GROUP: u64 = 0;
/// The catalogue's entries are small, and are kept only back to its last snapshot but one.
pub(crate) const SEGMENT_BYTES: u64 = 256 << 10;
/// A replica this close to the leader counts as up to date.
const CAUGHT_UP_ENTRIES: u64 = 64;
/// After this many heartbeats without a view, the last leader is no longer taken to lead.
const LEADER_SILENCE_HEARTBEATS: u32 = 5;
/// A session ends after this many failure timeouts without a leader, which is more than an election takes.
const LEADERLESS_TIMEOUTS: u32 = 2;
/// A session ends when the catalogue here has been behind for this many failure timeouts.
const BEHIND_TIMEOUTS: u32 = 5;

/// Who takes commands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lead {
    /// This coordinator leads.
    Here,
    /// The coordinator at this address leads.
    At(String),
    /// No leader has been heard from lately.
    Unknown,
    /// There is no cluster yet.
    Unfounded,
}

/// One coordinator, without its threads and sockets.
pub struct CoordinatorCore {
    setup: Setup,
    /// This node's place in the cluster, and its outgoing messages.
    presence: Presence,
    /// This node's copy of the catalogue's log.
    replica: Replica,
    /// The state after the entries that `replica` has applied.
    catalogue: CatalogueMachine,
    cluster_status: ClusterStatus,
    /// Set while this coordinator leads.
    leader: Option<Leader>,
    /// Set while this coordinator's copy of the catalogue is up to date.
    session: Option<Session>,
    /// How many sessions it has begun.
    sessions: u64,
    /// When the copy was last seen to be up to date.
    up_to_date_at: Duration,
    held: HeldMessages,
    /// Without a session no message is held back. One begins only when the catalogue has been applied up to this index,
    /// and so is not behind what those messages told.
    needed_for_session: u64,
    polls: Polls,
    /// The coordinator that sent the last view.
    last_leader: Option<NodeId>,
}

/// The parts of a core that has a session.
struct Parts<'a> {
    session: &'a mut Session,
    leader: Option<&'a mut Leader>,
    replica: &'a mut Replica,
}

impl CoordinatorCore {
    /// Recovers the catalogue from the node's folder.
    pub fn open(setup: Setup) -> Result<CoordinatorCore, Fault> {
        let folder = LogFolder::new(&setup.disk, FOLDER);
        let settings = replica_settings(&setup);
        let mut catalogue = CatalogueMachine::new(folder.disk()?, setup.boot, settings.segment_bytes);
        let replica = Replica::open(folder, settings, &mut catalogue)?;
        let presence = Presence::new(&setup);
        let cluster_status = ClusterStatus::new(setup.tuning);
        let mut core = CoordinatorCore {
            polls: Polls::new(setup.boot),
            setup,
            presence,
            replica,
            catalogue,
            cluster_status,
            leader: None,
            session: None,
            sessions: 0,
            up_to_date_at: Duration::ZERO,
            held: HeldMessages::default(),
            needed_for_session: 0,
            last_leader: None,
        };
        // A log without a cluster id means that the process stopped halfway through founding.
        if core.setup.identity.cluster == 0 && !core.replica.log().is_blank() {
            core.found()?;
        }
        core.tidy_runs()?;
        Ok(core)
    }

    /// Begins a cluster with this coordinator as its only member, unless it is in one. Others then join it.
    pub fn found(&mut self) -> Result<(), Fault> {
        if self.presence.post.identity().cluster != 0 {
            return Ok(());
        }
        let me = self.presence.member();
        self.catalogue.state.members.insert(me.id, me.clone());
        self.replica = Replica::found(
            LogFolder::new(&self.setup.disk, FOLDER),
            replica_settings(&self.setup),
            &[me.id],
            &mut self.catalogue,
        )?;
        // A cluster id of 0 would mean "no cluster".
        self.presence.join(self.setup.boot | 1)
    }

    /// Adds the address of a coordinator through which this one can join a cluster.
    pub(crate) fn introduce(&mut self, coordinator: String) {
        self.presence.add_seed(coordinator);
    }

    /// Who this coordinator is and whom it was told to join, which `Init` needs to choose a founder.
    pub(crate) fn identify(&self) -> internal::Identity {
        let me = self.presence.post.identity();
        internal::Identity {
            id: me.id.0,
            address: self.setup.address.clone(),
            cluster: me.cluster,
            seeds: self.presence.seeds().cloned().collect(),
            is_non_voting: self.setup.is_non_voting,
        }
    }

    /// Whether this coordinator can serve publishers and subscribers itself.
    pub(crate) fn has_session(&self) -> bool {
        self.session.is_some()
    }

    /// The users, as this coordinator's replica has them.
    pub(crate) fn users(&self) -> &Users {
        &self.catalogue.registry.users
    }

    pub(crate) fn lead(&self, now: Now) -> Lead {
        if self.leader.is_some() {
            return Lead::Here;
        }
        let post = &self.presence.post;
        let address = if let Some(leader) = self.last_leader
            && leader != post.identity().id
            && self.presence.silence(now) < LEADER_SILENCE_HEARTBEATS * HEARTBEAT
        {
            post.address_of(leader)
        } else {
            None
        };
        match address {
            Some(address) => Lead::At(address.to_owned()),
            None if post.identity().cluster == 0 => Lead::Unfounded,
            None => Lead::Unknown,
        }
    }

    /// Runs `work` if this coordinator has a session. Otherwise its reply is dropped, which tells the caller to try again.
    fn with_parts(&mut self, now: Now, work: impl FnOnce(Parts, &mut Context)) {
        let Some(session) = &mut self.session else { return };
        let mut context = Context {
            catalogue: &self.catalogue.state,
            registry: &self.catalogue.registry,
            index: BarrierId(self.replica.applied()),
            cluster_status: &mut self.cluster_status,
            post: &mut self.presence.post,
            now,
        };
        let parts = Parts {
            session,
            leader: self.leader.as_mut(),
            replica: &mut self.replica,
        };
        work(parts, &mut context);
    }

    fn in_session(&mut self, now: Now, work: impl FnOnce(&mut Session, &mut Context)) {
        self.with_parts(now, |parts, context| work(parts.session, context));
    }

    /// Commits a command, and replies once it has taken effect. Only the leader does.
    pub fn change(&mut self, command: command::Kind, reply: Reply<()>, _: Now) {
        if let Some(leader) = &mut self.leader {
            leader.propose(command, reply, &mut self.replica);
        }
    }

    /// Replies when this coordinator knows what the others knew just now. See [`crate::polls`].
    pub fn refresh(&mut self, reply: Reply<()>, now: Now) {
        self.polls.add(reply);
        self.advance_polls(now);
    }

    /// Appends a batch or a fence to a stream's log.
    pub fn append(&mut self, stream: &str, record: record::Kind, reply: Reply<Answer>, now: Now) {
        self.call(stream, Some(record), reply, now);
    }

    /// Asks a stream's leader for the stream's activity.
    pub(crate) fn activity(&mut self, stream: &str, reply: Reply<Answer>, now: Now) {
        self.call(stream, None, reply, now);
    }

    fn call(&mut self, stream: &str, record: Option<record::Kind>, reply: Reply<Answer>, now: Now) {
        let term = self.replica.term();
        self.in_session(now, |session, context| {
            session.calls.call(stream, record, term, reply, context)
        });
    }

    /// Replies with the next page of a cell query's results.
    pub fn read(&mut self, read: Read, reply: Reply<Page>, now: Now) {
        self.in_session(now, |session, context| {
            session.supervisor.cells.read(read, reply, context)
        });
    }

    /// Replies with the next page of a graph query's results.
    pub fn read_graph(&mut self, read: GraphRead, reply: Reply<GraphPage>, now: Now) {
        self.in_session(now, |session, context| {
            session.supervisor.graphs.read(read, reply, context)
        });
    }

    /// Ends the replay of a reader that has left, if it had one.
    pub(crate) fn forget_reader(&mut self, reader: ReaderId, now: Now) {
        self.in_session(now, |session, context| {
            session.supervisor.forget_reader(reader, context.post)
        });
    }

    /// What this coordinator knows of the cluster. Fails unless it has a session.
    pub fn overview(&self, now: Now) -> Result<Overview<'_>, Status> {
        let session = self.session.as_ref();
        let session =
            session.ok_or_else(|| Status::unavailable("this coordinator has lost touch with the leader; try again"))?;
        Ok(Overview {
            me: self.presence.post.identity(),
            session: session.id,
            is_leading: self.leader.is_some(),
            index: BarrierId(self.replica.applied()),
            catalogue: &self.catalogue.state,
            registry: &self.catalogue.registry,
            cluster_status: &self.cluster_status,
            supervisor: &session.supervisor,
            voters: self.replica.voters(),
            now,
        })
    }

    /// Hands a message to the part that it is for.
    fn take_message(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        let needed = needed_index(&envelope);
        let Some((from, body)) = self.presence.open(envelope, now)? else {
            return Ok(());
        };
        if self.session.is_none() {
            self.needed_for_session = self.needed_for_session.max(needed);
        }
        match body {
            Body::Heartbeat(heartbeat) => self.hear(from, heartbeat, now),
            Body::View(_) => self.last_leader = Some(from),
            Body::Raft(raft) if raft.group == RAFT_GROUP => {
                self.replica.step(&raft.message)?;
                self.follow_replica(now);
            }
            Body::Poll(poll) => self.answer_poll(from, poll, now),
            Body::PollAnswer(number) if needed <= self.replica.applied() => self.polls.take_answer(from, number),
            body => self.in_session(now, |session, context| session.receive(from, body, context)),
        }
        Ok(())
    }

    fn answer_poll(&mut self, from: NodeId, poll: Poll, now: Now) {
        if poll.wants_heartbeat {
            self.send_heartbeat(now);
        } else if self.leader.is_none() {
            return;
        }
        let answer = Body::PollAnswer(poll.number);
        self.presence.post.send_as_of(from, answer, self.replica.applied());
    }

    fn advance_polls(&mut self, now: Now) {
        if self.polls.is_idle() {
            return;
        }
        let polled = if self.leader.is_some() {
            let me = self.presence.post.identity().id;
            let owners = self.cluster_status.owners(now).map(|(owner, _)| owner);
            let mut reporters = BTreeSet::from_iter(owners.filter(|owner| *owner != me));
            // All batches pass through a coordinator that is alone, so it knows the streams' counts anyway.
            if !reporters.is_empty() {
                let streams = self.cluster_status.streams.keys();
                let led = streams.filter_map(|stream| self.cluster_status.led_stream(*stream, now));
                reporters.extend(led.map(|stream| stream.leader));
            }
            Polled::Reporters(reporters)
        } else {
            Polled::Leader(self.replica.leader().map(NodeId))
        };
        self.polls.advance(&polled, &mut self.presence.post, now);
    }

    fn send_heartbeat(&mut self, now: Now) {
        let mut heartbeat = Heartbeat::default();
        self.with_parts(now, |parts, context| {
            heartbeat.owner = Some(parts.session.supervisor.report(parts.leader.is_some(), context));
        });
        self.presence.send_heartbeat(heartbeat, now);
    }

    /// Has the leader and the session do their upkeep without waiting.
    fn note_news(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.has_news = true;
        }
        if let Some(session) = &mut self.session {
            session.has_news = true;
        }
    }

    /// Records a node's heartbeat and answers it.
    fn hear(&mut self, from: NodeId, heartbeat: Heartbeat, now: Now) {
        let member = heartbeat.member.clone().unwrap_or_default();
        let is_lost = heartbeat.lost;
        if let Some(reason) = self.conflict_with_living_nodes(from, member.protocol, now) {
            if self.leader.is_some() {
                self.presence.post.send(from, Body::Refusal(reason));
            }
            return;
        }
        if self.cluster_status.is_news(from, &heartbeat, now) {
            self.note_news();
        }
        for stream in self.cluster_status.hear(from, heartbeat, now) {
            self.presence.post.send(from, Body::WholeReportWanted(stream.0));
        }

        if let Some(reason) = self.reason_to_refuse(from) {
            self.presence.post.send(from, Body::Refusal(reason));
        } else if self.leader.is_some() {
            self.send_view(&member, now);
        } else if is_lost {
            self.send_coordinators(from);
        }
    }

    /// Why a node of this protocol cannot work with one of the other nodes that are alive, if it cannot.
    fn conflict_with_living_nodes(&self, node: NodeId, protocol: u32, now: Now) -> Option<String> {
        self.cluster_status
            .nodes
            .iter()
            .filter(|(id, _)| **id != node && self.cluster_status.is_alive(**id, now))
            .find_map(|(_, other)| protocol_conflict(protocol, other.member.protocol))
    }

    /// Why the catalogue has no place for a node, if it has none.
    fn reason_to_refuse(&self, node: NodeId) -> Option<String> {
        let catalogue = &self.catalogue.state;
        if catalogue.removed.contains(&node.0) {
            let reason = "it has been removed from the cluster. To add it again, give it an empty folder";
            return Some(reason.to_owned());
        }
        if catalogue.members.len() >= reconciler::MAX_MEMBERS && catalogue.member(node).is_none() {
            return Some(format!(
                "a cluster has at most {} nodes. Forget dead ones with `gridtide node remove`",
                reconciler::MAX_MEMBERS
            ));
        }
        None
    }

    /// Sends a node its view of the cluster, if this coordinator leads.
    fn send_view(&mut self, to: &Member, now: Now) {
        if let Some(leader) = &self.leader {
            let applied = BarrierId(self.replica.applied());
            let view = reconciler::view(&self.catalogue, &self.cluster_status, to, leader.term, applied, now);
            self.presence.post.send(to.id(), Body::View(view));
        }
    }

    /// Names the coordinators to a node that has lost touch with the leader, so that it can find the leader again.
    fn send_coordinators(&mut self, to: NodeId) {
        let coordinators = reconciler::members(&self.catalogue.state, Role::Coordinator);
        let view = View {
            members: coordinators.cloned().collect(),
            ..View::default()
        };
        self.presence.post.send(to, Body::View(view));
    }

    /// Merges the registry's runs, and deletes those that are no longer needed.
    fn tidy_runs(&mut self) -> Result<(), StorageError> {
        let in_use = self.catalogue.tidy_runs()?;
        self.replica.sweep_attachments(&self.catalogue, in_use)
    }

    /// Keeps `leader` and `session` in step with the replica. Each term in which the replica leads gets a new leader.
    fn follow_replica(&mut self, now: Now) {
        let leading_term = self.replica.is_leading().then(|| self.replica.term());
        if let Some(former) = self.leader.take_if(|leader| Some(leader.term) != leading_term) {
            tracing::info!("no longer leads the cluster");
            // A leader gives up within its term when it no longer hears from a majority.
            if former.term == self.replica.term() {
                self.end_session();
            }
        }
        if let Some(term) = leading_term
            && self.leader.is_none()
        {
            tracing::info!("leads the cluster in term {term}");
            self.leader = Some(Leader::new(term, now));
        }

        let is_up_to_date = self.leader.is_some() || self.follows_a_leader(now);
        if is_up_to_date {
            self.up_to_date_at = now.steady;
        }
        let timeout = self.setup.tuning.failure_timeout;
        if self.session.is_none() {
            let knows_enough = self.leader.is_some() || self.replica.applied() >= self.needed_for_session;
            if is_up_to_date && knows_enough {
                self.begin_session(now);
            }
        } else if self.leader.is_none()
            && (self.presence.silence(now) > LEADERLESS_TIMEOUTS * timeout
                || now.since(self.up_to_date_at) > BEHIND_TIMEOUTS * timeout)
        {
            self.end_session();
        }
    }

    /// Whether another coordinator leads, and this one's copy of the catalogue is close behind that one's.
    fn follows_a_leader(&self, now: Now) -> bool {
        let has_leader =
            self.replica.leader().is_some() && self.presence.silence(now) < self.setup.tuning.failure_timeout;
        has_leader && self.last_leader.is_some() && !self.is_behind()
    }

    fn is_behind(&self) -> bool {
        self.replica.log().is_blank() || self.replica.applied() + CAUGHT_UP_ENTRIES < self.presence.leader_index()
    }

    fn begin_session(&mut self, now: Now) {
        self.sessions += 1;
        let id = xxh3_64_with_seed(&self.sessions.to_le_bytes(), self.setup.boot);
        self.session = Some(Session::new(id));
        self.send_heartbeat(now);
    }

    fn end_session(&mut self) {
        if let Some(session) = self.session.take() {
            tracing::info!("no longer runs jobs, until it is in touch with a leader again");
            session.supervisor.stop(&mut self.presence.post);
        }
    }

    /// Tells the leader how the commands that were just applied came out. If they recorded more than progress, the
    /// ingest nodes get their views at once, so that barriers need not wait for a heartbeat.
    fn pass_on_outcomes(&mut self, now: Now) {
        let outcomes = std::mem::take(&mut self.catalogue.outcomes);
        let is_news = std::mem::take(&mut self.catalogue.has_news);
        if is_news {
            self.presence.hear_of(self.catalogue.state.members.values());
        }
        self.with_parts(now, |parts, context| {
            if let Some(leader) = parts.leader {
                for (index, outcome) in outcomes {
                    leader.applied(index, outcome, context);
                }
            }
        });
        if is_news {
            self.note_news();
            let ingest_nodes: Vec<Member> = reconciler::members(&self.catalogue.state, Role::Ingest)
                .cloned()
                .collect();
            for member in ingest_nodes {
                self.send_view(&member, now);
            }
        }
    }
}

fn replica_settings(setup: &Setup) -> gridtide_consensus::ReplicaSettings {
    gridtide_consensus::ReplicaSettings {
        segment_bytes: SEGMENT_BYTES.min(setup.tuning.segment_bytes),
        ..setup.replica_settings()
    }
}

impl Core for CoordinatorCore {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        // A leader must answer even a node whose stream is ahead of the catalogue, as after a restore from the wrong backup.
        let is_for_leader = self.leader.is_some() && matches!(envelope.body, Some(Body::Heartbeat(_)));
        if self.session.is_none() || is_for_leader || !self.presence.post.is_for_me(&envelope) {
            return self.take_message(envelope, now);
        }
        match self.held.hold(envelope, self.replica.applied()) {
            Some(envelope) => self.take_message(envelope, now),
            None => Ok(()),
        }
    }

    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        self.replica.tick();
        self.follow_replica(now);
        if self.presence.heartbeat_is_due(now) {
            self.send_heartbeat(now);
            self.cluster_status.forget_the_long_silent(now);
            self.tidy_runs()?;
        }
        Ok(())
    }

    fn advance(&mut self, now: Now) -> Result<bool, Fault> {
        self.with_parts(now, |parts, context| {
            let is_leading = parts.leader.is_some();
            if let Some(leader) = parts.leader {
                leader.advance(parts.replica, &mut parts.session.supervisor, context);
            }
            parts.session.advance(is_leading, context);
        });
        let worked = self.replica.advance(&mut self.catalogue)?;
        self.presence.post.send_raft(RAFT_GROUP, self.replica.take_messages());
        let [older_snapshot, _] = self.catalogue.snapshots;
        let needed_after = self.replica.needed_by_followers().unwrap_or(u64::MAX);
        self.replica.compact(older_snapshot.min(needed_after))?;
        self.follow_replica(now);
        self.pass_on_outcomes(now);

        // Once the session has ended, the messages that it held no longer have anything to wait for.
        let applied = if self.session.is_some() {
            self.replica.applied()
        } else {
            u64::MAX
        };
        let released = self.held.release(applied);
        let has_released = !released.is_empty();
        for envelope in released {
            self.take_message(envelope, now)?;
        }
        self.advance_polls(now);
        Ok(worked || has_released)
    }

    fn post(&mut self) -> &mut Post {
        &mut self.presence.post
    }

    fn note_gone(&mut self, address: &str) {
        for node in self.presence.post.nodes_at(address) {
            self.replica.note_gone(node.0);
            self.cluster_status.note_gone(node);
        }
        self.note_news();
    }
}

impl Watched for CoordinatorCore {
    fn readiness(&self, now: Now) -> Result<(), String> {
        self.presence.readiness(now)?;
        if self.is_behind() {
            Err("its copy of the catalogue is catching up".to_owned())
        } else {
            Ok(())
        }
    }

    fn measure(&self, readings: &mut Readings, now: Now) {
        readings.add_replica(FOLDER, &self.replica);
        readings.add_delays(&self.cluster_status.result_delays);
        readings.add_delays(&self.cluster_status.publish_delays);
        if let Ok(overview) = self.overview(now) {
            overview.measure(readings);
        }
    }

    fn step_down(&mut self, now: Now) -> bool {
        self.cluster_status.is_leaving = true;
        let mut has_work = false;
        self.with_parts(now, |_, context| has_work = has_work_to_pass_on(context));
        self.replica.step_down() && !has_work
    }
}
