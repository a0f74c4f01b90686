//! What a coordinator has heard from the other nodes: which are alive, and how far each stream has come.
//!
//! None of it is stored, since heartbeats rebuild it in a moment. A node is judged by how long it has been silent. It
//! is *alive* for one failure timeout or until its process is known to have ended, *long dead* after ten, and *forgotten* after an hour.

use crate::balance::Balancer;
use crate::known_versions::KnownVersions;
use gridtide_model::{Position, QueryId, StreamId, VersionId};
use gridtide_node::{Delays, NodeId, Now, Tuning};
use gridtide_proto::internal::{
    Catalogue, EntryStatus, Heartbeat, Member, OwnerReport, QueryVersion, SnapshotPart, StreamReport,
};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A node's copy of a log is made anew elsewhere after this many failure timeouts of silence.
const REPLACEMENT_TIMEOUTS: u32 = 10;
/// For how many failure timeouts a worker that stalled a job is given no shards.
const SUSPICION_TIMEOUTS: u32 = 10;
/// For how many failure timeouts an absent worker may still return. Until then, a query that exceeds its budget on
/// the other workers is retried, and does not fail.
const RETURN_TIMEOUTS: u32 = 60;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

/// The latest heartbeat of a node.
pub(crate) struct Heard {
    pub member: Member,
    /// A worker's count of its messages.
    pub messages: u64,
    /// The snapshots that a worker holds.
    pub snapshots: Vec<SnapshotPart>,
    /// From a coordinator that has a session.
    pub owner: Option<OwnerReport>,
    /// When the heartbeat arrived.
    at: Duration,
    /// Set if its process has ended since.
    is_gone: bool,
    /// When this worker last stalled a job.
    suspected_at: Option<Duration>,
}

/// The latest report on a stream.
pub(crate) struct StreamStatus {
    pub leader: NodeId,
    /// The report's query versions have been moved to `versions`.
    pub report: StreamReport,
    pub versions: KnownVersions,
    /// When the last report with query versions arrived.
    at: Duration,
}

/// The longest delay of the results within one second.
#[derive(Clone, Copy, Default)]
struct LongestDelay {
    second: u64,
    /// None until there has been a result.
    micros: Option<i64>,
}

impl StreamStatus {
    pub fn position(&self) -> Position {
        self.report.position()
    }

    pub fn query_versions_of(&self, query: QueryId) -> &[QueryVersion] {
        self.versions.of_query(query)
    }
}

pub(crate) struct ClusterStatus {
    pub failure_timeout: Duration,
    pub split_above: usize,
    /// See [`Tuning::nest_above`].
    pub nest_above: u64,
    pub snapshot_above: u64,
    pub nodes: BTreeMap<NodeId, Heard>,
    pub streams: BTreeMap<StreamId, StreamStatus>,
    pub balancer: Balancer,
    /// See [`OwnerReport::is_leaving`], for this coordinator.
    pub is_leaving: bool,
    /// One slot for the last even second that had results, and one for the last odd second.
    longest_delays: [LongestDelay; 2],
    pub result_delays: Delays,
    pub publish_delays: Delays,
}

impl ClusterStatus {
    pub fn new(tuning: Tuning) -> ClusterStatus {
        ClusterStatus {
            failure_timeout: tuning.failure_timeout,
            split_above: tuning.split_above,
            nest_above: tuning.nest_above,
            snapshot_above: tuning.snapshot_above,
            nodes: BTreeMap::new(),
            streams: BTreeMap::new(),
            balancer: Balancer::new(),
            is_leaving: false,
            longest_delays: Default::default(),
            result_delays: Delays::new(
                "result_delay_seconds",
                "From reading an event to having its result, once a round.",
            ),
            publish_delays: Delays::new(
                "publish_delay_seconds",
                "From passing a batch to its stream until it is durable.",
            ),
        }
    }

    /// Whether a heartbeat that is yet to be recorded should not wait for the leader's next upkeep: its node was not
    /// alive, has begun or ended a session, or one of its streams has a new term or barrier.
    pub fn is_news(&self, from: NodeId, heartbeat: &Heartbeat, now: Now) -> bool {
        let has_changed = |report: &StreamReport| {
            let known = self.streams.get(&report.stream()).map(|status| &status.report);
            known.is_none_or(|known| known.term != report.term || known.last_barrier != report.last_barrier)
        };
        let session_of = |report: &Option<OwnerReport>| report.as_ref().map(|report| report.session);
        let known_session = self.nodes.get(&from).and_then(|heard| session_of(&heard.owner));
        !self.is_alive(from, now)
            || known_session != session_of(&heartbeat.owner)
            || heartbeat.streams.iter().any(has_changed)
    }

    /// Records a heartbeat, with its reports on the streams that the node leads. Returns the streams whose reports were of
    /// no use, since they go on from query versions that are not known here.
    pub fn hear(&mut self, from: NodeId, heartbeat: Heartbeat, now: Now) -> Vec<StreamId> {
        let heard = Heard {
            member: heartbeat.member.unwrap_or_default(),
            messages: heartbeat.messages,
            snapshots: heartbeat.snapshots,
            owner: heartbeat.owner,
            at: now.steady,
            is_gone: false,
            suspected_at: self.nodes.get(&from).and_then(|earlier| earlier.suspected_at),
        };
        self.nodes.insert(from, heard);
        let mut lacking = Vec::new();
        for report in heartbeat.streams {
            self.balancer.measure(&report.shard_load, now);
            let stream = report.stream();
            if !self.take_report(from, report, now) {
                lacking.push(stream);
            }
        }
        lacking
    }

    /// Records a report that has query versions, unless a later one is known. False if it has only changes, to query
    /// versions that are not known here.
    pub fn take_report(&mut self, leader: NodeId, mut report: StreamReport, now: Now) -> bool {
        let known = self.streams.get(&report.stream());
        if known.is_some_and(|known| (report.term, report.index) < (known.report.term, known.report.index)) {
            return true;
        }
        if report.versions_since > known.map(|known| known.versions.as_of.0) {
            return false;
        }
        let earlier = self.streams.remove(&report.stream());
        let mut versions = earlier.map(|earlier| earlier.versions).unwrap_or_default();
        versions.take_from(&mut report);
        let status = StreamStatus {
            leader,
            report,
            versions,
            at: now.steady,
        };
        self.streams.insert(status.report.stream(), status);
        true
    }

    /// Leaves the query versions that the catalogue has as finished out of the leader's regular work.
    pub fn note_finished_versions(&mut self, catalogue: &Catalogue) {
        for stream in catalogue.streams.values() {
            if let Some(status) = self.streams.get_mut(&stream.id()) {
                status.versions.note_finished(stream);
            }
        }
    }

    /// Takes a report that has no query versions, if the known ones are still right: only barriers and retention change
    /// them.
    pub fn take_counts(&mut self, report: StreamReport) {
        let basis = |report: &StreamReport| (report.term, report.last_barrier, report.retained_after);
        if let Some(known) = self.streams.get_mut(&report.stream()).map(|status| &mut status.report)
            && basis(known) == basis(&report)
            && known.index < report.index
        {
            *known = StreamReport {
                stamps: std::mem::take(&mut known.stamps),
                ..report
            };
        }
    }

    /// Records the delay of a new result, whose event was read at `read_at_micros` by the wall clock.
    pub fn measure_delay(&mut self, read_at_micros: i64, now: Now) {
        let micros = now.wall_micros.saturating_sub(read_at_micros).max(0);
        self.result_delays.observe(Duration::from_micros(micros as u64));

        let second = now.steady.as_secs();
        let longest = &mut self.longest_delays[(second % 2) as usize];
        if longest.second != second {
            *longest = LongestDelay { second, micros: None };
        }
        longest.micros = longest.micros.max(Some(micros));
    }

    /// The longest delay of a result in this second and the one before, if they had any.
    pub fn delay(&self, now: Now) -> Option<Duration> {
        let recent = self
            .longest_delays
            .iter()
            .filter(|longest| longest.second + 1 >= now.steady.as_secs());
        let micros = recent.filter_map(|longest| longest.micros).max()?;
        Some(Duration::from_micros(micros as u64))
    }

    pub fn forget_the_long_silent(&mut self, now: Now) {
        self.nodes.retain(|_, heard| now.since(heard.at) < FORGOTTEN_AFTER);
        self.streams.retain(|_, status| now.since(status.at) < FORGOTTEN_AFTER);
    }

    /// The time since a node's last heartbeat. With none on record, the time since the steady clock began.
    fn silence(&self, node: NodeId, now: Now) -> Duration {
        now.since(self.nodes.get(&node).map_or(Duration::ZERO, |heard| heard.at))
    }

    pub fn is_alive(&self, node: NodeId, now: Now) -> bool {
        self.nodes.get(&node).is_some_and(|heard| !heard.is_gone) && self.silence(node, now) < self.failure_timeout
    }

    /// The latest reports of the coordinators that are alive and have sessions, in order of id.
    pub fn owners(&self, now: Now) -> impl Iterator<Item = (NodeId, &OwnerReport)> {
        let reports = self
            .nodes
            .iter()
            .filter_map(|(node, heard)| Some((*node, heard.owner.as_ref()?)));
        reports.filter(move |(node, _)| self.is_alive(*node, now))
    }

    /// What a coordinator that is alive last reported of an entry.
    pub fn entry_status(&self, coordinator: NodeId, entry: QueryId, now: Now) -> Option<&EntryStatus> {
        if !self.is_alive(coordinator, now) {
            return None;
        }
        self.last_entry_status(coordinator, entry)
    }

    /// As [`ClusterStatus::entry_status`], also for a coordinator that has died since.
    pub fn last_entry_status(&self, coordinator: NodeId, entry: QueryId) -> Option<&EntryStatus> {
        let entries = &self.nodes.get(&coordinator)?.owner.as_ref()?.entries;
        let place = entries.binary_search_by_key(&entry.0, |status| status.query).ok()?;
        Some(&entries[place])
    }

    /// Counts a node as dead until its next heartbeat.
    pub fn note_gone(&mut self, node: NodeId) {
        if let Some(heard) = self.nodes.get_mut(&node) {
            heard.is_gone = true;
        }
    }

    /// Whether a node has been silent for so long that it is not just restarting.
    pub fn is_long_dead(&self, node: NodeId, now: Now) -> bool {
        self.silence(node, now) > REPLACEMENT_TIMEOUTS * self.failure_timeout
    }

    /// Whether a node is alive, or has been silent for no longer than a restart takes.
    pub fn may_return(&self, node: NodeId, now: Now) -> bool {
        self.silence(node, now) < self.longest_restart()
    }

    pub fn longest_restart(&self) -> Duration {
        RETURN_TIMEOUTS * self.failure_timeout
    }

    pub fn is_forgotten(&self, node: NodeId, now: Now) -> bool {
        self.silence(node, now) >= FORGOTTEN_AFTER
    }

    /// Marks a worker whose heartbeats arrive but whose rounds do not.
    pub fn suspect(&mut self, worker: NodeId, now: Now) {
        if self.is_alive(worker, now)
            && let Some(heard) = self.nodes.get_mut(&worker)
        {
            heard.suspected_at = Some(now.steady);
        }
    }

    /// The workers that have stalled a job of this coordinator lately.
    pub fn own_suspects(&self, now: Now) -> impl Iterator<Item = NodeId> {
        let is_recent = move |at: Duration| now.since(at) < SUSPICION_TIMEOUTS * self.failure_timeout;
        let suspects = self
            .nodes
            .iter()
            .filter(move |(_, heard)| heard.suspected_at.is_some_and(is_recent));
        suspects.map(|(worker, _)| *worker)
    }

    /// The workers that have stalled a job of any coordinator lately.
    pub fn suspects(&self, now: Now) -> BTreeSet<NodeId> {
        let reported = self.owners(now).flat_map(|(_, report)| &report.suspects);
        reported.copied().map(NodeId).chain(self.own_suspects(now)).collect()
    }

    /// A stream's status, if its leader has reported lately.
    pub fn led_stream(&self, stream: StreamId, now: Now) -> Option<&StreamStatus> {
        let status = self.streams.get(&stream)?;
        let is_gone = self.nodes.get(&status.leader).is_some_and(|heard| heard.is_gone);
        (!is_gone && now.since(status.at) < self.failure_timeout).then_some(status)
    }

    /// One query version of a catalogue's entry, as its stream last reported it.
    pub fn query_version(&self, stream: StreamId, query: QueryId, id: VersionId) -> Option<&QueryVersion> {
        self.streams.get(&stream)?.versions.get(query, id)
    }
}
