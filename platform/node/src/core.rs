//! The shape of a role, apart from threads, sockets and clocks.

use crate::{Fault, Identity, NodeId, PROTOCOL, Post, Readings};
use gridtide_consensus::ReplicaSettings;
use gridtide_model::Millis;
use gridtide_proto::internal::Envelope;
use gridtide_proto::v1::Role;
use gridtide_storage::{Disk, MemoryDisk};
use std::sync::Arc;
use std::time::Duration;

/// The usual time between calls of [`Core::tick`].
pub const TICK: Duration = Duration::from_millis(25);
/// The time between a node's heartbeats.
pub const HEARTBEAT: Duration = Duration::from_millis(100);
/// A feed sends at most this many rounds that its coordinator has not merged. So a worker need remember no more.
pub const ROUNDS_IN_FLIGHT: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// How long the node has been running. It stands still while the process is stopped or starved, so that a node
    /// that wakes up does not take its own absence for everyone else's.
    pub steady: Duration,
    /// How long the node has been running, including the time in which it was stopped or its machine asleep. The wall
    /// clock is checked against this.
    pub uptime: Duration,
    /// Microseconds since 1970.
    pub wall_micros: i64,
}

impl Now {
    pub fn wall_millis(self) -> Millis {
        Millis(self.wall_micros / 1000)
    }

    /// The time that has passed since `steady` was the time.
    pub fn since(self, steady: Duration) -> Duration {
        self.steady.saturating_sub(steady)
    }
}

/// Paces something that is done over and over.
#[derive(Default)]
pub struct Timer {
    last: Option<Duration>,
}

impl Timer {
    /// True the first time, and then once in every `period`.
    pub fn is_due(&mut self, now: Now, period: Duration) -> bool {
        let due = self.last.is_none_or(|last| now.since(last) >= period);
        if due {
            self.last = Some(now.steady);
        }
        due
    }
}

/// A role as a state machine. The caller sends what is in [`Core::post`] after every call.
pub trait Core {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault>;
    /// Receives the letters that have come as one message.
    fn receive_all(&mut self, envelopes: Vec<Envelope>, now: Now) -> Result<(), Fault> {
        for envelope in envelopes {
            self.receive(envelope, now)?;
        }
        Ok(())
    }
    fn tick(&mut self, now: Now) -> Result<(), Fault>;
    /// How long after the last tick the core needs the next, as things stand. Waking a thread costs as much as hundreds of
    /// events do, so a core that has nothing to time should ask for few ticks. Its steady clock may then run slow.
    fn tick_interval(&self) -> Duration {
        TICK
    }
    /// Does a bounded piece of the work that messages and ticks have left, and tells whether there may be more.
    fn advance(&mut self, now: Now) -> Result<bool, Fault>;
    fn post(&mut self) -> &mut Post;
    /// Takes word that the process at `address` has ended, so that the core need not wait for a timeout. The word may come
    /// late, after that node has started again, or not at all.
    fn note_gone(&mut self, _address: &str) {}
}

/// What an operator's tools ask of a node's main core.
pub trait Watched {
    /// Whether the node is at work and up to date, so that the next node may be restarted. If not, why.
    fn readiness(&self, now: Now) -> Result<(), String>;
    fn measure(&self, readings: &mut Readings, now: Now);
    /// Passes on what the node leads or owns, and tells whether nothing is left that another node could take.
    fn step_down(&mut self, now: Now) -> bool;
}

/// Settings that every node of a cluster should share.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A node that is silent for this long counts as dead.
    pub failure_timeout: Duration,
    /// The size of a log's files, and the distance between its snapshots.
    pub segment_bytes: u64,
    /// Producers wait while a stream is this many events ahead of its slowest query.
    pub max_lag: u64,
    /// A group of graph queries is split over workers only if it has more than this many sets of constants.
    pub split_above: usize,
    /// A window that holds this many triples is held together with the shorter ones that step as it does.
    pub nest_above: u64,
    /// A query whose windows hold this many triples or trips on one worker gets snapshots.
    pub snapshot_above: u64,
    /// The version of the protocol that the node claims to speak. Only tests of upgrades choose another.
    pub protocol: u32,
}

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning {
            failure_timeout: Duration::from_secs(1),
            segment_bytes: 8 << 20,
            max_lag: 2_000_000,
            split_above: 100_000,
            nest_above: 20_000,
            snapshot_above: 1_000_000,
            protocol: PROTOCOL,
        }
    }
}

/// All that a core is started with.
pub struct Setup {
    pub disk: Arc<dyn Disk>,
    pub identity: Identity,
    /// Where other nodes reach this one.
    pub address: String,
    /// Addresses of coordinators.
    pub seeds: Vec<String>,
    /// A random number, different for each start, and the core's only source of chance.
    pub boot: u64,
    /// For a coordinator: it has a copy of the catalogue, but no vote.
    pub is_non_voting: bool,
    pub tuning: Tuning,
}

impl Setup {
    /// A node that knows of no other and has its disk in memory, for the tests of cores.
    pub fn in_memory(id: NodeId, role: Role) -> Setup {
        Setup {
            disk: Arc::new(MemoryDisk::default()),
            identity: Identity { id, role, cluster: 1 },
            address: format!("node-{}", id.0),
            seeds: Vec::new(),
            boot: 0,
            is_non_voting: false,
            tuning: Tuning::default(),
        }
    }

    pub fn replica_settings(&self) -> ReplicaSettings {
        let ticks_per_timeout = (self.tuning.failure_timeout.as_millis() / TICK.as_millis()) as usize;
        ReplicaSettings {
            id: self.identity.id.0,
            election_ticks: ticks_per_timeout.max(8),
            segment_bytes: self.tuning.segment_bytes,
            seed: self.boot,
        }
    }
}
