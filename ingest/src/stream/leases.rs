//! The feeds that a stream's leader runs: one for each job, for as long as the job's coordinator demands it.
//!
//! The feeds of all of a node's streams take turns in *steps*. The rounds of one step leave together, and so reach each
//! worker as one message.
//!
//! A feed reads only with credit from both sides: the links to its workers must not be congested, and its coordinator
//! must not be too far behind with merging. Without credit it still sends the empty rounds that keep its job alive.
//!
//! The feeds of a large step read on all processor cores at once. They change nothing that another feed's rounds depend
//! on, and their rounds are sent in a fixed order, so the messages are the same as on one thread.

use super::StreamMachine;
use super::cell_feed::CellFeed;
use super::feed::{Coordinator, Feed, Pumped};
use super::graph_feed::GraphFeed;
use super::locator::Locators;
use super::walk::{CommittedLog, Stop};
use gridtide_cells::SHARDS;
use gridtide_model::FeedId;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Broken, Demand, JobId, JobPlan};
use gridtide_storage::StorageError;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Bounds the memory that the rounds of one coordinator's jobs take in the network and on workers, however many there are.
const MAX_TRIPS_IN_FLIGHT: usize = 512 * 1024;
/// After the feeds of all streams have read this much, Raft, producers and heartbeats get a turn.
const TRIPS_PER_STEP: usize = 64 * 1024;
/// A round costs about as much as this many trips, besides those that it has.
const TRIPS_PER_EMPTY_ROUND: usize = 32;
/// A smaller step is not worth waking other threads for.
const LEAST_TRIPS_IN_PARALLEL: usize = TRIPS_PER_STEP / 2;
/// A coordinator renews its demands several times a second.
const DEMAND_LAPSES_AFTER: Duration = Duration::from_secs(10);

struct Lease {
    feed: Box<dyn Feed>,
    coordinator: NodeId,
    last_demand_at: Duration,
    /// The number of the last step in which the feed read.
    last_step: u64,
}

impl Lease {
    fn send(&self, pumped: Pumped, post: &mut Post) {
        for (worker, message) in self.feed.workers().iter().zip(pumped.round) {
            post.send(*worker, message);
        }
    }
}

/// About how much the feeds of all streams read in one step, counted in trips.
#[derive(Default)]
pub(crate) struct StepLoad(usize);

impl StepLoad {
    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    fn is_full(&self) -> bool {
        self.0 >= TRIPS_PER_STEP
    }
}

/// The feeds of one stream that read in one step.
#[derive(Default)]
struct StepPart {
    readers: BTreeSet<JobId>,
    /// About how much they will read.
    trips: usize,
}

/// A feed that has something to read, and links to send it on.
struct Applicant {
    job: JobId,
    coordinator: NodeId,
    last_step: u64,
    /// About how much it would read.
    trips: usize,
}

impl StepPart {
    /// Takes the feeds that have waited longest, as far as `load` has room and their coordinators have credit. `in_flight` has
    /// the trips that each coordinator has yet to merge.
    fn of(mut applicants: Vec<Applicant>, mut in_flight: BTreeMap<NodeId, usize>, load: &mut StepLoad) -> StepPart {
        applicants.sort_by_key(|applicant| applicant.last_step);
        let mut step = StepPart::default();
        for applicant in applicants {
            if load.is_full() {
                break;
            }
            let in_flight = in_flight.entry(applicant.coordinator).or_default();
            if *in_flight < MAX_TRIPS_IN_FLIGHT {
                *in_flight += applicant.trips;
                let cost = applicant.trips + TRIPS_PER_EMPTY_ROUND;
                step.trips += cost;
                load.0 += cost;
                step.readers.insert(applicant.job);
            }
        }
        step
    }
}

/// The feeds of one term of a stream's leader.
pub(super) struct Leases {
    /// The stream leader's term. With `feeds_started`, it gives each feed an id that no other feed of the stream has.
    term: u64,
    feeds_started: u32,
    by_job: BTreeMap<JobId, Lease>,
    /// How many steps have been planned.
    steps: u64,
    locators: Locators,
}

impl Leases {
    pub fn new(term: u64) -> Leases {
        Leases {
            term,
            feeds_started: 0,
            by_job: BTreeMap::new(),
            steps: 0,
            locators: Locators::default(),
        }
    }

    /// Renews a job's feed, or starts it. Returns false if the job has no feed and the demand has no plan for one.
    pub fn demand(
        &mut self,
        coordinator: NodeId,
        job: JobId,
        demand: &Demand,
        machine: &StreamMachine,
        post: &mut Post,
        now: Now,
    ) -> bool {
        if let Some(lease) = self.by_job.get_mut(&job) {
            lease.feed.renew(demand);
            lease.last_demand_at = now.steady;
            return true;
        }
        let Some(plan) = &demand.plan else { return false };
        self.feeds_started = self.feeds_started.wrapping_add(1);
        let id = FeedId(self.term << 32 | u64::from(self.feeds_started));
        let demander = Coordinator {
            id: coordinator,
            address: post.address_of(coordinator).unwrap_or_default().to_owned(),
        };
        match start_feed(id, job, plan, demander, machine, &mut self.locators) {
            Ok(feed) => {
                let lease = Lease {
                    feed,
                    coordinator,
                    last_demand_at: now.steady,
                    last_step: 0,
                };
                self.by_job.insert(job, lease);
            }
            Err(reason) => post.send(coordinator, Body::Broken(Broken { job: Some(job), reason })),
        }
        true
    }

    pub fn cancel(&mut self, job: JobId) {
        self.by_job.remove(&job);
    }

    /// Ends the feeds whose demand has lapsed.
    pub fn expire(&mut self, now: Now) {
        self.by_job
            .retain(|_, lease| now.since(lease.last_demand_at) < DEMAND_LAPSES_AFTER);
    }

    pub fn end_session(&mut self, session: u64) {
        self.by_job.retain(|job, _| job.session != session);
    }

    /// Does this stream's part of a step, adds it to `load`, and tells whether there may be more to do.
    pub fn pump(
        &mut self,
        log: &CommittedLog,
        load: &mut StepLoad,
        post: &mut Post,
        now: Now,
    ) -> Result<bool, StorageError> {
        let step = self.plan_step(log, load, post, now);
        let mut turns = Vec::new();
        let mut readers = Vec::new();
        for (job, lease) in &mut self.by_job {
            if step.readers.contains(job) {
                readers.push((*job, lease));
                continue;
            }
            let outcome = lease.feed.pump(log, false, now);
            if !outcome.as_ref().is_ok_and(|pumped| pumped.round.is_empty()) {
                turns.push((*job, outcome));
            }
        }
        let read = |(job, lease): (JobId, &mut Lease)| (job, lease.feed.pump(log, true, now));
        if readers.len() > 1 && step.trips >= LEAST_TRIPS_IN_PARALLEL {
            turns.par_extend(readers.into_par_iter().map(read));
        } else {
            turns.extend(readers.into_iter().map(read));
        }

        let mut has_got_further = false;
        for (job, outcome) in turns {
            let lease = &self.by_job[&job];
            match outcome {
                Ok(pumped) => {
                    has_got_further |= pumped.has_got_further;
                    lease.send(pumped, post);
                }
                Err(Stop::Fault(fault)) => return Err(fault),
                Err(Stop::Broken(reason)) => {
                    post.send(lease.coordinator, Body::Broken(Broken { job: Some(job), reason }));
                    self.by_job.remove(&job);
                }
            }
        }
        Ok(has_got_further || load.is_full())
    }

    /// Chooses the next feeds in turn that have something to read, and credit for it.
    fn plan_step(&mut self, log: &CommittedLog, load: &mut StepLoad, post: &Post, now: Now) -> StepPart {
        let mut in_flight: BTreeMap<NodeId, usize> = BTreeMap::new();
        let mut applicants = Vec::new();
        for (job, lease) in &self.by_job {
            *in_flight.entry(lease.coordinator).or_default() += lease.feed.trips_in_flight();
            if let Some(trips) = lease.feed.appetite(log, now)
                && lease.feed.workers().iter().all(|worker| post.has_credit(*worker))
            {
                applicants.push(Applicant {
                    job: *job,
                    coordinator: lease.coordinator,
                    last_step: lease.last_step,
                    trips,
                });
            }
        }
        let step = StepPart::of(applicants, in_flight, load);
        self.steps += 1;
        for job in &step.readers {
            let lease = self.by_job.get_mut(job).expect("a reader has a lease");
            lease.last_step = self.steps;
        }
        step
    }

    /// The updates that all feeds have sent for each shard since the last call.
    pub fn take_load(&mut self) -> Vec<u64> {
        let mut totals = vec![0; SHARDS];
        for lease in self.by_job.values_mut() {
            for (total, load) in totals.iter_mut().zip(lease.feed.take_load()) {
                *total += load;
            }
        }
        totals
    }
}

fn start_feed(
    id: FeedId,
    job: JobId,
    plan: &JobPlan,
    coordinator: Coordinator,
    machine: &StreamMachine,
    locators: &mut Locators,
) -> Result<Box<dyn Feed>, String> {
    let version = machine
        .query_versions()
        .iter()
        .find(|version| version.id() == plan.query_version())
        .ok_or("its query version is gone")?;
    Ok(match version.graph_needs() {
        Some(_) => Box::new(GraphFeed::start(id, job, plan, version, machine)?),
        None => Box::new(CellFeed::start(id, job, plan, coordinator, version, machine, locators)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_of_a_coordinator_that_is_short_of_credit_take_turns() {
        let job = |number: usize| JobId {
            number: number as u64,
            ..JobId::default()
        };
        // The first coordinator has four jobs, and credit for one in each step. The second has two, and all its credit.
        let coordinators = [1, 1, 1, 1, 2, 2].map(NodeId);
        let mut last_steps = [0; 6];
        let mut turns = [0; 6];
        for step_number in 1..=8 {
            let applicant = |number: usize| Applicant {
                job: job(number),
                coordinator: coordinators[number],
                last_step: last_steps[number],
                trips: 100,
            };
            let in_flight = BTreeMap::from([(NodeId(1), MAX_TRIPS_IN_FLIGHT - 1)]);
            let step = StepPart::of((0..6).map(applicant).collect(), in_flight, &mut StepLoad::default());
            for number in (0..6).filter(|number| step.readers.contains(&job(*number))) {
                last_steps[number] = step_number;
                turns[number] += 1;
            }
        }
        assert_eq!(turns, [2, 2, 2, 2, 8, 8]);
    }
}
