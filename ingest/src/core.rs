//! An ingest node as a whole: its place in the cluster, and a host for each stream it holds.

use crate::stream::{FOLDER_PREFIX, Host, StepLoad};
use crate::wall_clock::WallClock;
use gridtide_consensus::LogFolder;
use gridtide_model::StreamId;
use gridtide_node::{Core, Fault, NodeId, Now, Post, Presence, Readings, Setup, Timer, Watched};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Broken, Call, Demand, Envelope, Heartbeat, StreamOrders, View};
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

pub struct IngestCore {
    setup: Setup,
    presence: Presence,
    hosts: BTreeMap<StreamId, Host>,
    /// The stream whose feeds read first in the latest step. The next step begins with the stream after it.
    first_reader: StreamId,
    hand_overs: Timer,
    clock: WallClock,
    /// The coordinators' sessions in the latest view.
    sessions: Vec<u64>,
}

impl IngestCore {
    pub fn open(setup: Setup) -> Result<IngestCore, Fault> {
        let presence = Presence::new(&setup);
        let mut core = IngestCore {
            setup,
            presence,
            hosts: BTreeMap::new(),
            first_reader: StreamId(0),
            hand_overs: Timer::default(),
            clock: WallClock::default(),
            sessions: Vec::new(),
        };
        for name in core.setup.disk.list()? {
            if let Some(id) = name.strip_prefix(FOLDER_PREFIX).and_then(|id| id.parse().ok()) {
                core.open_host(StreamOrders {
                    id,
                    ..StreamOrders::default()
                })?;
            }
        }
        // Only the coordinator can say whether a blank replica should begin its log or wait for it.
        core.hosts.retain(|_, host| !host.is_blank());
        Ok(core)
    }

    fn folder_of(&self, stream: StreamId) -> LogFolder {
        LogFolder::new(&self.setup.disk, &format!("{FOLDER_PREFIX}{stream}"))
    }

    fn open_host(&mut self, orders: StreamOrders) -> Result<(), Fault> {
        let id = orders.id();
        let host = Host::open(
            self.folder_of(id),
            orders,
            self.setup.replica_settings(),
            self.setup.tuning,
        )?;
        self.hosts.insert(id, host);
        Ok(())
    }

    /// Removes the streams that `view` shows to be gone, opens this node's new ones, and gives each host its orders.
    fn obey(&mut self, view: View, now: Now) -> Result<(), Fault> {
        let is_removed =
            |id: &StreamId| *id <= view.last_stream() && view.streams.iter().all(|orders| orders.id() != *id);
        let removed: Vec<StreamId> = self.hosts.keys().copied().filter(is_removed).collect();
        for id in removed {
            self.hosts.remove(&id);
            self.folder_of(id).remove()?;
        }
        for orders in &view.streams {
            if !self.hosts.contains_key(&orders.id()) && orders.has_replica(self.setup.identity.id) {
                self.open_host(orders.clone())?;
            }
        }
        self.sessions.retain(|session| !view.sessions.contains(session));
        let ended = std::mem::replace(&mut self.sessions, view.sessions.clone());
        for host in self.hosts.values_mut() {
            host.obey(&view, now)?;
            for session in &ended {
                host.end_session(*session);
            }
        }
        Ok(())
    }

    fn serve_call(&mut self, from: NodeId, call: Call, now: Now) {
        let is_from_current_term = call.term >= self.presence.leader_term();
        let post = &mut self.presence.post;
        match self.hosts.get_mut(&call.stream()) {
            Some(host) if is_from_current_term => host.call(from, call, post, now),
            _ => Host::turn_away(from, &call, post),
        }
    }

    fn serve_demand(&mut self, from: NodeId, demand: &Demand, now: Now) {
        let Some(job) = demand.job else {
            return;
        };
        let post = &mut self.presence.post;
        let is_served = match self.hosts.get_mut(&demand.stream()) {
            Some(host) => host.demand(from, job, demand, post, now),
            None => false,
        };
        if !is_served {
            let reason = "its stream has another leader".to_owned();
            post.send(from, Body::Broken(Broken { job: Some(job), reason }));
        }
    }

    /// Runs one step of the feeds, and tells whether there may be more to do. All streams share the step, since the node sends
    /// and receives nothing while it lasts. A stream that finds it full only keeps its jobs alive.
    fn pump_feeds(&mut self, now: Now) -> Result<bool, Fault> {
        let mut load = StepLoad::default();
        let mut worked = false;
        let later = (Excluded(self.first_reader), Unbounded);
        let earlier = (Unbounded, Included(self.first_reader));
        for streams in [later, earlier] {
            for (stream, host) in self.hosts.range_mut(streams) {
                let was_empty = load.is_empty();
                worked |= host.pump_feeds(&mut load, &mut self.presence.post, now)?;
                if was_empty && !load.is_empty() {
                    self.first_reader = *stream;
                }
            }
        }
        Ok(worked)
    }

    fn send_heartbeat(&mut self, now: Now) {
        let mut heartbeat = Heartbeat::default();
        for host in self.hosts.values_mut() {
            if let Some(report) = host.report(now) {
                heartbeat.streams.push(report);
            }
        }
        self.presence.send_heartbeat(heartbeat, now);
    }
}

impl Core for IngestCore {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        let now = self.clock.correct(now);
        let Some((from, body)) = self.presence.open(envelope, now)? else {
            return Ok(());
        };
        match body {
            Body::View(view) => self.obey(view, now)?,
            Body::Raft(raft) => {
                if let Some(host) = self.hosts.get_mut(&StreamId(raft.group)) {
                    host.step(&raft.message)?;
                }
            }
            Body::Call(call) => self.serve_call(from, call, now),
            Body::Demand(demand) => self.serve_demand(from, &demand, now),
            Body::Poll(poll) => {
                self.send_heartbeat(now);
                self.presence.post.send(from, Body::PollAnswer(poll.number));
            }
            Body::WholeReportWanted(stream) => {
                if let Some(host) = self.hosts.get_mut(&StreamId(stream)) {
                    host.ask_for_whole_report();
                }
            }
            Body::Cancel(job) => {
                for host in self.hosts.values_mut() {
                    host.cancel(job);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        let now = self.clock.correct(now);
        for host in self.hosts.values_mut() {
            host.tick(self.clock.doubt(), now);
        }
        if self.presence.heartbeat_is_due(now) {
            self.send_heartbeat(now);
        }
        // A leader that reaches its followers but not the coordinators is of no use. Another replica may do better.
        let patience = 3 * self.setup.tuning.failure_timeout;
        if self.presence.silence(now) > patience && self.hand_overs.is_due(now, patience) {
            for host in self.hosts.values_mut() {
                host.hand_over();
            }
        }
        Ok(())
    }

    fn advance(&mut self, now: Now) -> Result<bool, Fault> {
        let now = self.clock.correct(now);
        let mut worked = false;
        let mut has_news = false;
        for host in self.hosts.values_mut() {
            worked |= host.advance(&mut self.presence.post, now)?;
            has_news |= host.take_news();
        }
        worked |= self.pump_feeds(now)?;
        if has_news {
            self.send_heartbeat(now);
        }
        Ok(worked)
    }

    fn post(&mut self) -> &mut Post {
        &mut self.presence.post
    }

    fn note_gone(&mut self, address: &str) {
        for node in self.presence.post.nodes_at(address) {
            for host in self.hosts.values_mut() {
                host.note_gone(node);
            }
        }
    }
}

impl Watched for IngestCore {
    fn readiness(&self, now: Now) -> Result<(), String> {
        self.presence.readiness(now)?;
        for host in self.hosts.values() {
            host.readiness(self.setup.identity.id)?;
        }
        Ok(())
    }

    fn measure(&self, readings: &mut Readings, _: Now) {
        for host in self.hosts.values() {
            host.measure(readings);
        }
    }

    fn step_down(&mut self, _: Now) -> bool {
        let mut are_all_free = true;
        for host in self.hosts.values_mut() {
            are_all_free &= host.step_down();
        }
        are_all_free
    }
}
