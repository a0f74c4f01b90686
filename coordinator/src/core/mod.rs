//! The coordinator's core: the state machine that owns all the other parts, and hands each message to its part.
//!
//! Every coordinator steps its replica of the catalogue and records the heartbeats that it hears. While that replica is up to
//! date the core has a [`Session`], which runs jobs and takes requests, and while it leads, a [`Leader`] too, which takes
//! commands.

mod heartbeats;
mod leadership;
mod requests;

pub(crate) use leadership::Lead;

use crate::assignment::has_work_to_pass_on;
use crate::catalogue::CatalogueMachine;
use crate::cluster_status::ClusterStatus;
use crate::describe::Overview;
use crate::held_messages::{HeldMessages, needed_index};
use crate::jobs::Context;
use crate::leader::Leader;
use crate::polls::Polls;
use crate::reconciler;
use crate::registry::Users;
use crate::session::Session;
use gridtide_consensus::{LogFolder, Replica};
use gridtide_model::BarrierId;
use gridtide_node::{Core, Fault, NodeId, Now, Post, Presence, Readings, Setup, Watched};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{self, Envelope, Member};
use gridtide_proto::v1::Role;
use gridtide_storage::StorageError;
use std::time::Duration;
use tonic::Status;

/// The folder of the catalogue's log, within the node's folder.
pub(crate) const FOLDER: &str = "catalogue";
/// The catalogue's number among Raft groups. Streams have the others.
const RAFT_GROUP: u64 = 0;
/// The catalogue's entries are small, and are kept only back to its last snapshot but one.
pub(crate) const SEGMENT_BYTES: u64 = 256 << 10;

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

    /// Has the leader and the session do their upkeep without waiting.
    fn note_news(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.has_news = true;
        }
        if let Some(session) = &mut self.session {
            session.has_news = true;
        }
    }

    /// Merges the registry's runs, and deletes those that are no longer needed.
    fn tidy_runs(&mut self) -> Result<(), StorageError> {
        let in_use = self.catalogue.tidy_runs()?;
        self.replica.sweep_attachments(&self.catalogue, in_use)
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
