//! One job's supply of rounds.
//!
//! A feed starts far enough back in the log to fill its query's windows, and reads on at the pace at which the
//! coordinator merges. Near the end of the log it shares the batches that the leader has just applied.

use super::{Accepted, LogReader, StreamMachine, timeline};
use crate::Router;
use gridtide_consensus::{LogStore, StorageError};
use gridtide_engine::{Number, Position, SHARDS, Update};
use gridtide_language::parse_query;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Demand, Frontier, JobId, JobPlan, Round};
use std::collections::VecDeque;
use std::time::Duration;

const ROUNDS_IN_FLIGHT: usize = 4;
/// A job with nothing to say sends an empty round this often, by which a lost one is noticed.
const KEEP_ALIVE: Duration = Duration::from_millis(250);
/// Bounds the time that one round spends on entries and events that it passes over.
const MAX_ENTRIES_PER_ROUND: usize = 4096;
const MAX_SKIPPED_PER_ROUND: usize = 128 * 1024;
const TAIL_TRIPS: usize = 64 * 1024;
const TAIL_ENTRIES: usize = 1024;

/// The accepted events of the latest entries, so that feeds need not decode them again.
#[derive(Default)]
pub(super) struct Tail {
    /// It is complete after this index.
    after: u64,
    entries: VecDeque<Accepted>,
    trips: usize,
}

impl Tail {
    pub fn starting_after(index: u64) -> Tail {
        Tail { after: index, ..Tail::default() }
    }

    pub fn push(&mut self, accepted: Accepted) {
        self.trips += accepted.trips.len();
        self.entries.push_back(accepted);
        while self.trips > TAIL_TRIPS || self.entries.len() > TAIL_ENTRIES {
            let oldest = self.entries.pop_front().expect("the tail is over its limit");
            (self.after, self.trips) = (oldest.index, self.trips - oldest.trips.len());
        }
    }
}

/// A stream's committed log, as feeds read it.
pub(super) struct Source<'a> {
    pub log: &'a LogStore,
    pub applied: u64,
    pub machine: &'a StreamMachine,
    pub tail: &'a Tail,
}

pub(super) enum Stop {
    /// This job cannot go on, for this reason.
    Broken(String),
    Fault(StorageError),
}

impl From<StorageError> for Stop {
    fn from(fault: StorageError) -> Stop {
        Stop::Fault(fault)
    }
}

pub(super) struct Feed {
    id: u64,
    job: JobId,
    pub coordinator: NodeId,
    workers: Vec<NodeId>,
    span: u64,
    /// The query's text, until round 0 has carried it.
    query: String,
    pub router: Router,
    trips_per_round: usize,
    skip_before: i64,
    /// The last entry taken, what is left of it, and the position reached.
    index: u64,
    current: Option<Accepted>,
    frontier: Position,
    reader: Option<LogReader>,
    rounds_sent: u64,
    /// The number of trips in each round that is not merged yet.
    in_flight: VecDeque<usize>,
    paused: bool,
    finished: bool,
    last_round_at: Option<Duration>,
    pub last_demand_at: Duration,
}

impl Feed {
    pub fn start(
        id: u64,
        job: JobId,
        plan: &JobPlan,
        coordinator: NodeId,
        machine: &StreamMachine,
        now: Now,
    ) -> Result<Feed, String> {
        let span = machine.spans().iter().find(|span| span.id == plan.span).ok_or("its span is gone")?;
        let refill =
            timeline::refill(machine.restart_points(), span, plan.after).ok_or("its windows have left the log")?;
        let text = span.query.as_ref().map(|query| query.text.clone()).unwrap_or_default();
        let query = parse_query(&text).map_err(|error| error.to_string())?;
        let owners = plan.owners.iter().map(|owner| *owner as usize).filter(|owner| *owner < plan.workers.len());
        let owners: [usize; SHARDS] = owners.collect::<Vec<_>>().try_into().map_err(|_| "a shard has no worker")?;
        Ok(Feed {
            id,
            job,
            coordinator,
            workers: plan.workers.iter().copied().map(NodeId).collect(),
            span: plan.span,
            query: text,
            router: Router::new(&query, owners, plan.workers.len()),
            trips_per_round: query.trips_per_round(),
            skip_before: refill.skip_before,
            index: refill.point.index,
            current: None,
            frontier: Position(refill.point.position),
            reader: None,
            rounds_sent: 0,
            in_flight: VecDeque::new(),
            paused: false,
            finished: false,
            last_round_at: None,
            last_demand_at: now.steady,
        })
    }

    pub fn renew(&mut self, demand: &Demand, now: Now) {
        let unmerged = self.rounds_sent.saturating_sub(demand.merged) as usize;
        self.in_flight.drain(..self.in_flight.len().saturating_sub(unmerged));
        (self.paused, self.last_demand_at) = (demand.paused, now.steady);
    }

    pub fn trips_in_flight(&self) -> usize {
        self.in_flight.iter().sum()
    }

    /// Sends the next round if one is due, with events only if `may_read`. Tells whether it got any further.
    pub fn pump(&mut self, source: &Source, may_read: bool, post: &mut Post, now: Now) -> Result<bool, Stop> {
        if self.finished || self.in_flight.len() >= ROUNDS_IN_FLIGHT {
            return Ok(false);
        }
        let keep_alive = self.last_round_at.is_none_or(|last| now.since(last) >= KEEP_ALIVE);
        let may_read = may_read && !self.paused && (self.current.is_some() || self.index < source.applied);
        if !may_read && !keep_alive {
            return Ok(false);
        }
        let spans = source.machine.spans();
        let span = spans
            .binary_search_by_key(&self.span, |span| span.id)
            .map_err(|_| Stop::Broken("its span is gone".into()))?;
        let end = Position(spans[span].end.unwrap_or(u64::MAX));

        let frontier_before = self.frontier;
        let available = source.machine.position().0.saturating_sub(self.frontier.0) as usize;
        let mut round = self.router.new_round(if may_read { available.min(self.trips_per_round) } else { 0 });
        let (trips, read_at_micros) = if may_read { self.fill(&mut round, source, end)? } else { (0, 0) };
        self.finished = self.frontier >= end;
        if keep_alive || self.finished || self.frontier > frontier_before {
            self.send(
                round,
                Frontier { position: self.frontier.0, read_at_micros, finished: self.finished, feed: self.id },
                post,
            );
            self.in_flight.push_back(trips);
            self.last_round_at = Some(now.steady);
        }
        Ok(may_read)
    }

    /// Routes the next events up to `end`. Returns how many, and when the first of them was read.
    fn fill(&mut self, round: &mut [Vec<Update>], source: &Source, end: Position) -> Result<(usize, i64), Stop> {
        let (mut routed, mut skipped, mut read_at_micros) = (0, 0, None);
        for _ in 0..MAX_ENTRIES_PER_ROUND {
            if routed == self.trips_per_round || skipped > MAX_SKIPPED_PER_ROUND || self.frontier >= end {
                break;
            }
            let accepted = match self.current.take() {
                Some(accepted) => accepted,
                None if self.index == source.applied => break,
                None => match self.next_entry(source)? {
                    Some(accepted) => accepted,
                    None => continue,
                },
            };
            let times = accepted.trips.numbers(Number::DropoffTime);
            let (done, last) =
                ((self.frontier.0 - accepted.after.0) as usize, times.len().min((end.0 - accepted.after.0) as usize));
            let first = done + times[done..last].partition_point(|time| *time < self.skip_before);
            let rows = first..last.min(first + self.trips_per_round - routed);
            self.router.route(&accepted.trips, accepted.after, rows.clone(), round);
            (routed, skipped) = (routed + rows.len(), skipped + first - done);
            read_at_micros.get_or_insert(accepted.read_at_micros);
            self.frontier = accepted.after.after(rows.end);
            self.current = (rows.end < times.len()).then_some(accepted);
        }
        Ok((routed, read_at_micros.unwrap_or(0)))
    }

    /// Moves on by at least one entry, and returns its events if it has any that this feed has not had.
    fn next_entry(&mut self, source: &Source) -> Result<Option<Accepted>, Stop> {
        if self.index >= source.tail.after {
            let entries = &source.tail.entries;
            let next = entries.get(entries.partition_point(|entry| entry.index <= self.index)).cloned();
            (self.index, self.reader) = (next.as_ref().map_or(source.applied, |entry| entry.index), None);
            return Ok(next);
        }
        let points = source.machine.restart_points();
        let start = points[..points.partition_point(|point| point.index <= self.index)].last();
        let start = start.ok_or_else(|| Stop::Broken("retention has overtaken it".into()))?.index;
        let reader = match self.reader.take().filter(|reader| reader.index() >= start) {
            Some(reader) => self.reader.insert(reader),
            None => self.reader.insert(LogReader::new(source.log, start)?),
        };
        let accepted = reader.read(source.log, source.applied)?.filter(|accepted| accepted.index > self.index);
        self.index = self.index.max(reader.index());
        Ok(accepted)
    }

    fn send(&mut self, round: Vec<Vec<Update>>, frontier: Frontier, post: &mut Post) {
        let header = Round {
            job: Some(self.job),
            number: self.rounds_sent,
            coordinator: self.coordinator.0,
            coordinator_address: post.address_of(self.coordinator).unwrap_or_default().to_owned(),
            query: std::mem::take(&mut self.query),
            updates: Default::default(),
            frontier: Some(frontier),
        };
        for (worker, updates) in self.workers.iter().zip(round) {
            post.send(*worker, Body::Round(Round { updates: Update::pack(&updates).into(), ..header.clone() }));
        }
        self.rounds_sent += 1;
    }
}
