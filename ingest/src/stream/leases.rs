//! The feeds that a stream's leader runs: one for each job, for as long as the job's coordinator demands it.

use super::StreamMachine;
use super::cell_feed::CellFeed;
use super::feed::Feed;
use super::graph_feed::GraphFeed;
use super::walk::{CommittedLog, Stop};
use gridtide_cells::SHARDS;
use gridtide_model::FeedId;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Broken, Demand, JobId, JobPlan};
use gridtide_storage::StorageError;
use std::collections::BTreeMap;
use std::time::Duration;

/// Bounds the memory that rounds take in the network and on workers, however many jobs there are.
const MAX_TRIPS_IN_FLIGHT: usize = 512 * 1024;
/// After this many rounds, Raft and producers get a turn.
const ROUNDS_PER_STEP: usize = 8;
/// A coordinator renews its demands several times a second.
const DEMAND_LAPSES_AFTER: Duration = Duration::from_secs(10);

struct Lease {
    feed: Box<dyn Feed>,
    coordinator: NodeId,
    last_demand_at: Duration,
}

/// The feeds of one term of a stream's leader.
pub(super) struct Leases {
    /// The stream leader's term. With `feeds_started`, it gives each feed an id that no other feed of the stream has.
    term: u64,
    feeds_started: u32,
    by_job: BTreeMap<JobId, Lease>,
    /// Feeds take turns, starting after this job's.
    last_fed: JobId,
}

impl Leases {
    pub fn new(term: u64) -> Leases {
        Leases {
            term,
            feeds_started: 0,
            by_job: BTreeMap::new(),
            last_fed: JobId::default(),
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
        match start_feed(id, job, plan, coordinator, machine) {
            Ok(feed) => {
                let lease = Lease {
                    feed,
                    coordinator,
                    last_demand_at: now.steady,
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

    /// Gives each feed a turn, and tells whether any got further.
    pub fn pump(&mut self, log: &CommittedLog, post: &mut Post, now: Now) -> Result<bool, StorageError> {
        let mut in_flight: usize = self.by_job.values().map(|lease| lease.feed.trips_in_flight()).sum();
        let mut rounds = 0;
        for job in self.jobs_in_turn() {
            let Lease { feed, coordinator, .. } = self.by_job.get_mut(&job).expect("it was just listed");
            in_flight -= feed.trips_in_flight();
            let may_read = rounds < ROUNDS_PER_STEP && in_flight < MAX_TRIPS_IN_FLIGHT;
            let outcome = feed.pump(log, may_read, post, now);
            in_flight += feed.trips_in_flight();
            match outcome {
                Ok(false) => {}
                Ok(true) => {
                    rounds += 1;
                    self.last_fed = job;
                }
                Err(Stop::Fault(fault)) => return Err(fault),
                Err(Stop::Broken(reason)) => {
                    post.send(*coordinator, Body::Broken(Broken { job: Some(job), reason }));
                    self.by_job.remove(&job);
                }
            }
        }
        Ok(rounds > 0)
    }

    fn jobs_in_turn(&self) -> Vec<JobId> {
        let mut jobs: Vec<JobId> = self.by_job.keys().copied().collect();
        let served = jobs.partition_point(|job| *job <= self.last_fed);
        jobs.rotate_left(served);
        jobs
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
    coordinator: NodeId,
    machine: &StreamMachine,
) -> Result<Box<dyn Feed>, String> {
    let version = machine
        .query_versions()
        .iter()
        .find(|version| version.id() == plan.query_version())
        .ok_or("its query version is gone")?;
    Ok(match version.graph_needs() {
        Some(_) => Box::new(GraphFeed::start(id, job, plan, version, machine)?),
        None => Box::new(CellFeed::start(id, job, plan, coordinator, version, machine)?),
    })
}
