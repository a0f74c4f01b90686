//! The feed of a cell query.
//!
//! A feed starts far enough back in the log to fill its query's windows, and reads on at the pace at which the
//! coordinator merges.

use super::feed::{Coordinator, Feed, KEEP_ALIVE, Pumped};
use super::locator::{Locator, Locators};
use super::round_size::RoundSize;
use super::walk::{CommittedLog, Stop, Walk};
use super::{Accepted, StreamMachine, refill};
use gridtide_cells::{Router, SHARDS, Updates};
use gridtide_language::parse_query;
use gridtide_model::{FeedId, Millis, Position, VersionId};
use gridtide_node::{NodeId, Now, ROUNDS_IN_FLIGHT};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{CellPlan, Demand, Frontier, JobId, JobPlan, QueryVersion, Round, SnapshotSource};
use std::collections::VecDeque;
use std::time::Duration;

/// Bounds the time that one round spends on entries and events that it passes over.
const MAX_ENTRIES_PER_ROUND: usize = 4096;
const MAX_SKIPPED_PER_ROUND: usize = 128 * 1024;

/// What `CellFeed::fill` put into a round.
#[derive(Default)]
struct Filled {
    trips: usize,
    /// When the first of the trips was read, or 0.
    read_at_micros: i64,
}

pub(super) struct CellFeed {
    id: FeedId,
    job: JobId,
    coordinator: Coordinator,
    workers: Vec<NodeId>,
    query_version: VersionId,
    /// The feed ends here, if its query version does not end before.
    until: Position,
    /// One for each worker, until round 0 has carried them.
    unsent_plans: VecDeque<CellPlan>,
    locator: Locator,
    router: Router,
    round_size: RoundSize,
    /// Events from before this time are passed over, because they have left the windows where results are wanted.
    skip_before: Millis,
    /// No event after this position is passed over. Restored windows need all that follows their snapshot.
    skips_through: Position,
    walk: Walk,
    /// The last entry taken, while some of its events are still to be routed.
    current: Option<Accepted>,
    /// The position up to which events have been routed or passed over.
    frontier: Position,

    rounds_sent: u64,
    /// The number of trips in each round that is not merged yet.
    in_flight: VecDeque<usize>,
    snapshots_asked: u64,
    /// When the latest demand was sent, by the coordinator's clock, and the floor in it.
    demanded_at_millis: u64,
    floor: u64,
    paused: bool,
    finished: bool,
    last_round_at: Option<Duration>,
    last_round_trips: usize,
}

impl CellFeed {
    pub fn start(
        id: FeedId,
        job: JobId,
        plan: &JobPlan,
        coordinator: Coordinator,
        query_version: &QueryVersion,
        machine: &StreamMachine,
        locators: &mut Locators,
    ) -> Result<CellFeed, String> {
        let query = parse_query(&plan.queries.concat()).map_err(|error| error.to_string())?;
        let points = machine.restart_points();
        let refill = match plan.snapshot_position() {
            Some(position) => {
                refill::around_snapshot(points, query_version, position, plan.after(), query.taxi_window())
                    .ok_or("its snapshot is older than the log")?
            }
            None => refill::refill(points, query_version, plan.after()).ok_or("its windows have left the log")?,
        };
        let owners = owners_of_shards(plan).ok_or("a shard has no worker")?;
        let restored_through = plan.snapshot_position().unwrap_or(Position::START);
        Ok(CellFeed {
            id,
            job,
            coordinator,
            workers: plan.workers().collect(),
            query_version: plan.query_version(),
            until: plan.last_position().unwrap_or(Position::END),
            unsent_plans: (0..plan.workers.len())
                .map(|worker| plan_for(worker, plan, &owners))
                .collect(),
            locator: locators.of(query.grid),
            router: Router::new(&query, owners, plan.workers.len())
                .resuming_after(restored_through)
                .counting_load(),
            round_size: RoundSize::new(&query, plan.workers.len()),
            skip_before: refill.skip_before,
            skips_through: plan.snapshot_position().unwrap_or(Position::END),
            walk: Walk::after(refill.point.index()),
            current: None,
            frontier: refill.point.position(),

            rounds_sent: 0,
            in_flight: VecDeque::new(),
            snapshots_asked: 0,
            demanded_at_millis: 0,
            floor: 0,
            // Workers must have restored their snapshots before they get any event.
            paused: plan.resumes_after.is_some(),
            finished: false,
            last_round_at: None,
            last_round_trips: 0,
        })
    }
}

/// For each shard, the index of its worker among the plan's. None if a shard has none.
fn owners_of_shards(plan: &JobPlan) -> Option<[usize; SHARDS]> {
    let owners: [u32; SHARDS] = plan.owners[..].try_into().ok()?;
    let owners = owners.map(|owner| owner as usize);
    owners.iter().all(|owner| *owner < plan.workers.len()).then_some(owners)
}

/// What the worker with this index is told in round 0.
fn plan_for(worker: usize, plan: &JobPlan, owners: &[usize; SHARDS]) -> CellPlan {
    let is_own = |shard: &u8| owners[usize::from(*shard)] == worker;
    let is_needed = |source: &&SnapshotSource| source.part.iter().any(|part| part.shards.iter().any(is_own));
    CellPlan {
        query: plan.queries.concat(),
        is_shared: plan.is_shared,
        shards: (0..=u8::MAX).filter(is_own).collect(),
        resumes: plan.resumes.iter().filter(is_needed).cloned().collect(),
        saves: plan.saves.clone(),
    }
}

impl Feed for CellFeed {
    fn renew(&mut self, demand: &Demand) {
        let unmerged = self.rounds_sent.saturating_sub(demand.merged) as usize;
        self.in_flight.drain(..self.in_flight.len().saturating_sub(unmerged));
        self.paused = demand.paused;
        self.snapshots_asked = self.snapshots_asked.max(demand.snapshots);
        if demand.sent_at_millis >= self.demanded_at_millis {
            self.demanded_at_millis = demand.sent_at_millis;
            self.floor = demand.floor;
        }
    }

    fn workers(&self) -> &[NodeId] {
        &self.workers
    }

    fn take_load(&mut self) -> [u64; SHARDS] {
        self.router.take_load()
    }

    fn trips_in_flight(&self) -> usize {
        self.in_flight.iter().sum()
    }

    fn appetite(&self, log: &CommittedLog, now: Now) -> Option<usize> {
        let has_unread = self.current.is_some() || self.walk.index < log.applied;
        if !self.may_send() || self.paused || !has_unread {
            return None;
        }
        let unrouted = |open: &Accepted| open.after.after(open.events.len()).events_since(self.frontier) as usize;
        let open = self.current.as_ref().map_or(0, unrouted);
        let trips = self.walk.backlog(open, self.round_size.full, log);
        let since_last = now.since(self.last_round_at.unwrap_or_default());
        let waits = self.round_size.waits(trips, self.last_round_trips, since_last);
        (!waits).then_some(trips)
    }

    fn pump(&mut self, log: &CommittedLog, reads: bool, now: Now) -> Result<Pumped, Stop> {
        let keep_alive = self.may_send() && self.last_round_at.is_none_or(|last| now.since(last) >= KEEP_ALIVE);
        if !reads && !keep_alive {
            return Ok(Pumped::default());
        }
        let version_end = log.query_version(self.query_version)?.end_position();
        let end = version_end.unwrap_or(Position::END).min(self.until);
        let frontier_before = self.frontier;
        let mut updates = self.router.new_round();
        let filled = if reads {
            self.fill(&mut updates, log, end)?
        } else {
            Filled::default()
        };
        self.finished = self.frontier >= end && !self.paused;
        let mut round = Vec::new();
        if keep_alive || self.finished || self.frontier > frontier_before {
            let frontier = Frontier {
                position: self.frontier.0,
                read_at_micros: filled.read_at_micros,
                finished: self.finished,
                feed: self.id.0,
                snapshots: self.snapshots_asked,
                demanded_at_millis: self.demanded_at_millis,
                floor: self.floor,
            };
            round = self.next_round(updates, frontier);
            self.in_flight.push_back(filled.trips);
            self.last_round_at = Some(now.steady);
            self.last_round_trips = filled.trips;
        }
        Ok(Pumped {
            round,
            has_got_further: reads,
        })
    }
}

impl CellFeed {
    fn may_send(&self) -> bool {
        !self.finished && self.in_flight.len() < ROUNDS_IN_FLIGHT
    }

    /// Routes the next events up to `end` into `round`.
    fn fill(&mut self, round: &mut [Updates], log: &CommittedLog, end: Position) -> Result<Filled, Stop> {
        let mut routed = 0;
        let mut skipped = 0;
        let mut read_at_micros = None;
        for _ in 0..MAX_ENTRIES_PER_ROUND {
            if routed == self.round_size.full || skipped > MAX_SKIPPED_PER_ROUND || self.frontier >= end {
                break;
            }
            let accepted = match self.current.take() {
                Some(accepted) => accepted,
                None if self.walk.index == log.applied => break,
                None => match self.walk.next_entry(log)? {
                    Some(accepted) => accepted,
                    None => continue,
                },
            };
            let times = accepted.events.times();
            // Rows before `done` are behind the frontier, rows before `first` are too old, and rows from `last` on are
            // past `end`.
            let done = (self.frontier.0 - accepted.after.0) as usize;
            let last = times.len().min((end.0 - accepted.after.0) as usize);
            let skippable = (self.skips_through.events_since(accepted.after) as usize).clamp(done, last);
            let first = done + times[done..skippable].partition_point(|time| Millis(*time) < self.skip_before);
            let rows = first..last.min(first + self.round_size.full - routed);
            if !rows.is_empty() {
                let ends = self.locator.locate(&accepted, rows.clone());
                self.router
                    .route_located(&accepted.events, accepted.after, rows.clone(), &ends, round);
            }
            routed += rows.len();
            skipped += first - done;
            read_at_micros.get_or_insert(accepted.read_at_micros);
            self.frontier = accepted.after.after(rows.end);
            self.current = (rows.end < times.len()).then_some(accepted);
        }
        Ok(Filled {
            trips: routed,
            read_at_micros: read_at_micros.unwrap_or(0),
        })
    }

    /// The message of the next round for each worker.
    fn next_round(&mut self, updates: Vec<Updates>, frontier: Frontier) -> Vec<Body> {
        let mut messages = Vec::with_capacity(updates.len());
        for updates in updates {
            messages.push(Body::Round(Round {
                job: Some(self.job),
                number: self.rounds_sent,
                coordinator: self.coordinator.id.0,
                coordinator_address: self.coordinator.address.clone(),
                plan: self.unsent_plans.pop_front(),
                updates: updates.pack().into(),
                frontier: Some(frontier),
            }));
        }
        self.rounds_sent += 1;
        messages
    }
}
