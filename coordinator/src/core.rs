//! The coordinator's core: the state machine that owns all the other parts, and hands each message to its part.
//!
//! Every coordinator steps its replica of the catalogue and records the heartbeats that it hears. While that replica
//! leads, the core also has a [`Leader`], which takes the requests and runs the jobs. A request that finds no `Leader`
//! has its reply dropped, which tells the caller to try again.

use crate::catalogue::CatalogueMachine;
use crate::cell_results::{Page, Read};
use crate::cluster_status::ClusterStatus;
use crate::describe::Overview;
use crate::graph_results::{GraphPage, GraphRead};
use crate::jobs::Context;
use crate::leader::Leader;
use crate::registry::{Registry, Users};
use crate::{ReaderId, Reply, reconciler};
use gridtide_consensus::{LogFolder, LogStore, Replica, StateMachine};
use gridtide_model::BarrierId;
use gridtide_node::{Core, Fault, HEARTBEAT, NodeId, Now, Post, Presence, Readings, Setup, Watched, protocol_conflict};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{self, Answer, Catalogue, Envelope, Heartbeat, Member, View, command, record};
use gridtide_proto::v1::Role;
use gridtide_storage::{Disk, StorageError};
use std::sync::Arc;
use tonic::Status;

/// The folder of the catalogue's log, within the node's folder.
const FOLDER: &str = "catalogue";
/// The catalogue's number among Raft groups. Streams have the others.
const RAFT_GROUP: u64 = 0;
/// The catalogue's entries are small, and are kept only back to its last snapshot but one.
const SEGMENT_BYTES: u64 = 256 << 10;
/// A replica this close to the leader counts as up to date.
const CAUGHT_UP_ENTRIES: u64 = 64;
/// After this many heartbeats without a view, the last leader is no longer taken to lead.
const LEADER_SILENCE_HEARTBEATS: u32 = 5;

/// Who serves the public API.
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
    /// The coordinator that sent the last view.
    last_leader: Option<NodeId>,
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
            setup,
            presence,
            replica,
            catalogue,
            cluster_status,
            leader: None,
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
        }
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

    /// Runs `work` if this coordinator leads. Otherwise its reply is dropped, which tells the caller to try again.
    fn as_leader(&mut self, now: Now, work: impl FnOnce(&mut Leader, &mut Replica, &mut Context)) {
        if let Some(leader) = &mut self.leader {
            let mut context = Context {
                catalogue: &self.catalogue.state,
                registry: &self.catalogue.registry,
                index: BarrierId(self.replica.applied()),
                cluster_status: &mut self.cluster_status,
                post: &mut self.presence.post,
                now,
            };
            work(leader, &mut self.replica, &mut context);
        }
    }

    /// Commits a command, and replies once it has taken effect.
    pub fn change(&mut self, command: command::Kind, reply: Reply<()>, now: Now) {
        self.as_leader(now, |leader, replica, _| leader.propose(command, reply, replica));
    }

    /// Appends a batch or a fence to a stream's log.
    pub fn append(&mut self, stream: &str, record: record::Kind, reply: Reply<Answer>, now: Now) {
        self.as_leader(now, |leader, _, context| {
            leader.call(stream, Some(record), reply, context)
        });
    }

    /// Asks a stream's leader for the stream's activity.
    pub(crate) fn activity(&mut self, stream: &str, reply: Reply<Answer>, now: Now) {
        self.as_leader(now, |leader, _, context| leader.call(stream, None, reply, context));
    }

    /// Replies with the next page of a cell query's results.
    pub fn read(&mut self, read: Read, reply: Reply<Page>, now: Now) {
        self.as_leader(now, |leader, _, context| {
            leader.supervisor.cells.read(read, reply, context)
        });
    }

    /// Replies with the next page of a graph query's results.
    pub fn read_graph(&mut self, read: GraphRead, reply: Reply<GraphPage>, now: Now) {
        self.as_leader(now, |leader, _, context| {
            leader.supervisor.graphs.read(read, reply, context)
        });
    }

    /// Ends the replay of a reader that has left, if it had one.
    pub(crate) fn forget_reader(&mut self, reader: ReaderId, now: Now) {
        self.as_leader(now, |leader, _, context| {
            leader.supervisor.forget_reader(reader, context.post);
        });
    }

    /// What this coordinator knows of the cluster. Fails unless it leads.
    pub fn overview(&self, now: Now) -> Result<Overview<'_>, Status> {
        let leader = self
            .leader
            .as_ref()
            .ok_or_else(|| Status::unavailable("the leader changed; try again"))?;
        Ok(Overview {
            me: self.presence.post.identity(),
            term: leader.term,
            catalogue: &self.catalogue.state,
            registry: &self.catalogue.registry,
            cluster_status: &self.cluster_status,
            supervisor: &leader.supervisor,
            voters: self.replica.voters(),
            now,
        })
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
        if let Some(leader) = &mut self.leader {
            leader.has_news |= self.cluster_status.is_news(from, &heartbeat, now);
        }
        for stream in self.cluster_status.hear(from, heartbeat, now) {
            self.presence.post.send(from, Body::WholeReportWanted(stream.0));
        }

        if let Some(reason) = self.reason_to_refuse(from) {
            self.presence.post.send(from, Body::Refusal(reason));
        } else if self.leader.is_some() {
            self.send_view(&member);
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
    fn send_view(&mut self, to: &Member) {
        if let Some(leader) = &self.leader {
            let applied = BarrierId(self.replica.applied());
            let view = reconciler::view(&self.catalogue, &self.cluster_status, to, leader.term, applied);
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

    /// Keeps `leader` in step with the replica: each term in which the replica leads gets a new one.
    fn follow_leadership(&mut self) {
        let leading_term = self.replica.is_leading().then(|| self.replica.term());
        if let Some(former) = self.leader.take_if(|leader| Some(leader.term) != leading_term) {
            tracing::info!("no longer leads the cluster");
            former.supervisor.stop(&mut self.presence.post);
        }
        if let Some(term) = leading_term
            && self.leader.is_none()
        {
            tracing::info!("leads the cluster in term {term}");
            self.leader = Some(Leader::new(term, self.setup.boot));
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
        self.as_leader(now, |leader, _, context| {
            leader.has_news |= is_news;
            for (index, outcome) in outcomes {
                leader.applied(index, outcome, context);
            }
        });
        if is_news {
            let ingest_nodes: Vec<Member> = reconciler::members(&self.catalogue.state, Role::Ingest)
                .cloned()
                .collect();
            for member in ingest_nodes {
                self.send_view(&member);
            }
        }
    }
}

/// What a coordinator's folder holds after the last entry in its log.
#[derive(Default)]
pub struct StoredCatalogue {
    /// The index of that entry.
    pub index: BarrierId,
    pub catalogue: Catalogue,
    pub registry: Registry,
}

/// Reads the folder of a coordinator, running or not. None if the folder holds no catalogue, as with the other roles.
pub fn read_catalogue(folder: &Arc<dyn Disk>) -> Result<Option<StoredCatalogue>, StorageError> {
    if !folder.list()?.iter().any(|name| name == FOLDER) {
        return Ok(None);
    }
    let folder = LogFolder::new(folder, FOLDER);
    let log = LogStore::read(folder.clone(), u64::MAX)?;
    if log.is_blank() {
        return Ok(None);
    }
    // This machine takes no snapshot, so it writes nothing.
    let mut catalogue = CatalogueMachine::new(folder.disk()?, 0, u64::MAX);
    let (mut index, state) = log.state_before(log.last_index())?;
    catalogue
        .restore(index, state)
        .map_err(|problem| log.damaged(&problem))?;
    catalogue.registry.disk_map().verify()?;
    while index < log.last_index() {
        for (entry, data) in log.records(index + 1, log.last_index() + 1, SEGMENT_BYTES)? {
            index = entry;
            if !data.is_empty() {
                catalogue.apply(entry, data).map_err(|problem| log.damaged(&problem))?;
            }
        }
    }
    Ok(Some(StoredCatalogue {
        index: BarrierId(index),
        catalogue: catalogue.state,
        registry: catalogue.registry,
    }))
}

fn replica_settings(setup: &Setup) -> gridtide_consensus::ReplicaSettings {
    gridtide_consensus::ReplicaSettings {
        segment_bytes: SEGMENT_BYTES.min(setup.tuning.segment_bytes),
        ..setup.replica_settings()
    }
}

impl Core for CoordinatorCore {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        let Some((from, body)) = self.presence.open(envelope, now)? else {
            return Ok(());
        };
        match body {
            Body::Heartbeat(heartbeat) => self.hear(from, heartbeat, now),
            Body::View(_) => self.last_leader = Some(from),
            Body::Raft(raft) if raft.group == RAFT_GROUP => {
                self.replica.step(&raft.message)?;
                self.follow_leadership();
            }
            Body::Answer(answer) => self.as_leader(now, |leader, _, context| leader.answered(from, answer, context)),
            Body::RoundDone(done) => self.as_leader(now, |leader, _, context| {
                leader.supervisor.cells.round_done(from, done, context)
            }),
            Body::GraphReport(report) => self.as_leader(now, |leader, _, context| {
                leader.supervisor.graphs.report(from, report, context)
            }),
            Body::Broken(broken) => {
                let job = broken.job.unwrap_or_default();
                self.as_leader(now, |leader, _, context| {
                    leader.supervisor.broken(job, &broken.reason, context);
                });
            }
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        self.replica.tick();
        self.follow_leadership();
        if self.presence.heartbeat_is_due(now) {
            self.presence.send_heartbeat(Heartbeat::default(), now);
            self.cluster_status.forget_the_long_silent(now);
            self.tidy_runs()?;
        }
        Ok(())
    }

    fn advance(&mut self, now: Now) -> Result<bool, Fault> {
        self.as_leader(now, Leader::advance);
        let worked = self.replica.advance(&mut self.catalogue)?;
        self.presence.post.send_raft(RAFT_GROUP, self.replica.take_messages());
        let [older_snapshot, _] = self.catalogue.snapshots;
        let needed_after = self.replica.needed_by_followers().unwrap_or(u64::MAX);
        self.replica.compact(older_snapshot.min(needed_after))?;
        self.follow_leadership();
        self.pass_on_outcomes(now);
        Ok(worked)
    }

    fn post(&mut self) -> &mut Post {
        &mut self.presence.post
    }

    fn note_gone(&mut self, address: &str) {
        for node in self.presence.post.nodes_at(address) {
            self.replica.note_gone(node.0);
            self.cluster_status.note_gone(node);
        }
        if let Some(leader) = &mut self.leader {
            leader.has_news = true;
        }
    }
}

impl Watched for CoordinatorCore {
    fn readiness(&self, now: Now) -> Result<(), String> {
        self.presence.readiness(now)?;
        let is_behind =
            self.replica.log().is_blank() || self.replica.applied() + CAUGHT_UP_ENTRIES < self.presence.leader_index();
        if is_behind {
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

    fn step_down(&mut self) -> bool {
        self.replica.step_down()
    }
}
