//! How a node joins a cluster and stays in touch with it.
//!
//! A node sends heartbeats to every coordinator it knows of. The leader admits the node and answers each heartbeat with
//! a view. The first view ties the node's folder to that cluster for good.

use crate::{Fault, HEARTBEAT, NodeId, Now, Post, Setup, Timer, VERSION, protocol, protocol_conflict};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Envelope, Heartbeat, Member, View};
use gridtide_proto::v1::Role;
use gridtide_storage::Disk;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

/// The place of a view in the coordinators' log. A later view compares as greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ViewPlace {
    term: u64,
    index: u64,
}

/// A node's place in its cluster.
pub struct Presence {
    pub post: Post,
    disk: Arc<dyn Disk>,
    boot: u64,
    is_non_voting: bool,
    failure_timeout: Duration,
    seeds: BTreeSet<String>,
    coordinators: Vec<NodeId>,
    latest_view: ViewPlace,
    /// When the latest view came. None before the first.
    last_view_at: Option<Duration>,
    /// Whether this node has heard from a coordinator of its own cluster, other than itself.
    has_met_peer: bool,
    heartbeats: Timer,
    complaints: Timer,
}

impl Presence {
    pub fn new(setup: &Setup) -> Presence {
        Presence {
            post: Post::new(setup),
            disk: setup.disk.clone(),
            boot: setup.boot,
            is_non_voting: setup.is_non_voting,
            failure_timeout: setup.tuning.failure_timeout,
            seeds: setup.seeds.iter().cloned().collect(),
            coordinators: Vec::new(),
            latest_view: ViewPlace::default(),
            last_view_at: None,
            has_met_peer: false,
            heartbeats: Timer::default(),
            complaints: Timer::default(),
        }
    }

    pub fn seeds(&self) -> impl Iterator<Item = &String> {
        self.seeds.iter()
    }

    pub fn add_seed(&mut self, address: String) {
        self.seeds.insert(address);
    }

    /// Takes note of coordinators that this node may not have known of. An address that it already has stands.
    pub fn hear_of<'a>(&mut self, members: impl Iterator<Item = &'a Member>) {
        for member in members {
            let node = NodeId(member.id);
            if self.post.address_of(node).is_none() {
                self.post.learn(node, &member.address);
            }
            if member.role() == Role::Coordinator && !self.coordinators.contains(&node) {
                self.coordinators.push(node);
            }
        }
    }

    /// The term of the latest leading coordinator that this node has heard from.
    pub fn leader_term(&self) -> u64 {
        self.latest_view.term
    }

    /// How long this node has gone without hearing from a leading coordinator.
    pub fn silence(&self, now: Now) -> Duration {
        now.since(self.last_view_at.unwrap_or_default())
    }

    /// The index that the leading coordinator had applied when it was last heard.
    pub fn leader_index(&self) -> u64 {
        self.latest_view.index
    }

    /// Whether this node is in a cluster and hears from its leader. If not, why.
    pub fn readiness(&self, now: Now) -> Result<(), String> {
        if self.post.identity().cluster == 0 {
            return Err("it has not joined a cluster; a new one needs `gridtide init`".to_owned());
        }
        match self.last_view_at {
            Some(at) if now.since(at) < self.failure_timeout => Ok(()),
            _ => Err("it hears from no leading coordinator".to_owned()),
        }
    }

    pub fn member(&self) -> Member {
        let identity = self.post.identity();
        let address = self.post.own_address().to_owned();
        Member {
            id: identity.id.0,
            role: identity.role.into(),
            address,
            boot: self.boot,
            draining: false,
            version: VERSION.to_owned(),
            protocol: self.post.protocol,
            is_non_voting: self.is_non_voting,
        }
    }

    pub fn join(&mut self, cluster: u64) -> Result<(), Fault> {
        self.post.identity.cluster = cluster;
        tracing::info!("joined cluster {cluster:016x}");
        Ok(self.post.identity.save(self.disk.as_ref())?)
    }

    pub fn heartbeat_is_due(&mut self, now: Now) -> bool {
        self.heartbeats.is_due(now, HEARTBEAT)
    }

    /// Sends `heartbeat`, with who this node is, to every coordinator.
    pub fn send_heartbeat(&mut self, heartbeat: Heartbeat, now: Now) {
        let lost = self.last_view_at.is_none() || self.silence(now) > 3 * HEARTBEAT;
        let heartbeat = Heartbeat {
            member: Some(self.member()),
            lost,
            ..heartbeat
        };
        let known = self.coordinators.iter().filter_map(|node| self.post.address_of(*node));
        let mut addresses: BTreeSet<String> = known.map(str::to_owned).collect();
        // Once in touch, a node leaves the seeds alone: a seed may since have gone, and its address to a stranger.
        if lost || !self.has_met_peer {
            addresses.extend(self.seeds.iter().cloned());
        }
        if self.silence(now) > COMPLAINT_INTERVAL && self.complaints.is_due(now, COMPLAINT_INTERVAL) {
            tracing::warn!("no leading coordinator answers at {addresses:?}; a new cluster needs `gridtide init`");
        }
        for address in addresses {
            self.post
                .send_to_address(address, None, Body::Heartbeat(heartbeat.clone()));
        }
    }

    /// Checks an envelope and deals with what concerns the node's place in the cluster. Returns the sender and what is left for the role,
    /// which includes views from the leader, but never one older than the last.
    pub fn open(&mut self, envelope: Envelope, now: Now) -> Result<Option<(NodeId, Body)>, Fault> {
        if !self.post.is_addressee(&envelope) || !self.screen(&envelope, now)? {
            return Ok(None);
        }
        let sender = NodeId(envelope.from);
        self.post.learn(sender, &envelope.from_address);
        if sender != self.post.identity().id && matches!(envelope.body, Some(Body::View(_) | Body::Raft(_))) {
            self.has_met_peer = true;
        }
        let body = match envelope.body {
            Some(Body::View(view)) => self.accept_view(sender, view, now)?.map(Body::View),
            body => body,
        };
        Ok(body.map(|body| (sender, body)))
    }

    /// Deals with refusals and with joining, which may pass between nodes that are not of one cluster. Tells whether
    /// the envelope is to be opened.
    fn screen(&mut self, envelope: &Envelope, now: Now) -> Result<bool, Fault> {
        let me = self.post.identity();
        let is_coordinator = me.role == Role::Coordinator;
        let protocols_agree = protocol::agree(self.post.protocol, envelope.protocol);
        match &envelope.body {
            // A stranger that has taken over a coordinator's address must not be able to stop a working node.
            Some(Body::Refusal(reason)) if envelope.cluster == me.cluster || self.has_only_met_strangers(now) => {
                Err(Fault::Refused {
                    by: envelope.from_address.clone(),
                    reason: reason.clone(),
                })
            }
            Some(Body::Refusal(_)) => Ok(false),
            Some(Body::Heartbeat(_)) if is_coordinator && me.cluster != 0 => {
                if let Some(reason) = self.reason_to_refuse(envelope, now) {
                    let sender = Some(NodeId(envelope.from));
                    self.post
                        .send_to_address(envelope.from_address.clone(), sender, Body::Refusal(reason));
                    return Ok(false);
                }
                Ok(protocols_agree)
            }
            // A coordinator that was given no one to join, and has come back empty, is found by its old peers.
            Some(Body::Heartbeat(heartbeat))
                if is_coordinator
                    && is_from_coordinator(heartbeat)
                    && envelope.cluster != 0
                    && self.seeds.is_empty() =>
            {
                self.add_seed(envelope.from_address.clone());
                Ok(false)
            }
            Some(Body::View(view)) if me.cluster == 0 && protocols_agree => {
                let is_admitted = view.members.iter().any(|member| member.id == me.id.0);
                if is_admitted {
                    self.join(envelope.cluster)?;
                }
                Ok(true)
            }
            Some(Body::View(view))
                if view.term > 0 && !protocols_agree && [0, envelope.cluster].contains(&me.cluster) =>
            {
                match protocol::conflict_unknown_to_leader(self.post.protocol, envelope.protocol) {
                    Some(reason) => Err(Fault::Unusable(format!("this node cannot join its cluster: {reason}"))),
                    None => Ok(false),
                }
            }
            _ => Ok(self.post.is_for_me(envelope)),
        }
    }

    fn has_only_met_strangers(&self, now: Now) -> bool {
        !self.has_met_peer && now.steady > 10 * HEARTBEAT
    }

    fn reason_to_refuse(&self, envelope: &Envelope, now: Now) -> Option<String> {
        let theirs = envelope.cluster;
        let ours = self.post.identity().cluster;
        if theirs != 0 && theirs != ours {
            return Some(format!(
                "its folder belongs to cluster {theirs:016x}, not {ours:016x}. Correct --join, or give it an empty folder"
            ));
        }
        // One coordinator of the wrong release must not stop all the others, so it takes a leader on its side.
        let conflict = protocol_conflict(envelope.protocol, self.post.protocol)?;
        let hears_leader = self.readiness(now).is_ok();
        hears_leader.then_some(conflict)
    }

    /// Learns the members from a view. Returns the view if it is a leader's latest, and this node is in a cluster.
    fn accept_view(&mut self, sender: NodeId, view: View, now: Now) -> Result<Option<View>, Fault> {
        // A view with no term is not a leader's, and only tells of other members.
        if view.term == 0 {
            self.hear_of(view.members.iter());
            return Ok(None);
        }
        let place = ViewPlace {
            term: view.term,
            index: view.index,
        };
        if place < self.latest_view {
            return Ok(None);
        }
        for member in view.members.iter().filter(|member| member.id != sender.0) {
            self.post.learn(NodeId(member.id), &member.address);
        }
        self.coordinators.clear();
        self.hear_of(view.members.iter());
        self.latest_view = place;
        if self.last_view_at.is_none() {
            // A node that its cluster turns away leaves its folder as it was, so that the older release can still run there.
            self.post.identity().raise_format(self.disk.as_ref())?;
        }
        self.last_view_at = Some(now.steady);
        let has_joined = self.post.identity().cluster != 0;
        Ok(has_joined.then_some(view))
    }
}

fn is_from_coordinator(heartbeat: &Heartbeat) -> bool {
    heartbeat
        .member
        .as_ref()
        .is_some_and(|member| member.role() == Role::Coordinator)
}
