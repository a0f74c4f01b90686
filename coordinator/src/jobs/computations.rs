//! The live computations and the replays of one kind of query, and when each is given up.

use super::{Context, Job, Succession};
use crate::ReaderId;
use gridtide_model::QueryId;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::JobId;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;
use tonic::Status;

const MAX_REPLAYS: usize = 256;
/// A replay ends when its reader has not come for this long.
const REPLAY_ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// How long the last results of a query version that has ended stay in memory.
const FINISHED_KEPT_FOR: Duration = Duration::from_secs(10);

/// Whom a computation serves. `K` names a query version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose<K> {
    /// Every reader that keeps up, and the checkpoints.
    Live(K),
    /// One reader that is further back.
    Replay { reader: ReaderId },
    /// The readers that need not wait while the live computation fills its windows for other queries.
    Stopgap(K),
    /// The live computations of several query groups, of which this one has the longest window.
    Nest(K),
}

/// Keeps the results of one query version coming.
pub(crate) trait Computation {
    type Job: Job;

    /// The id of the catalogue's entry.
    fn entry(&self) -> QueryId;

    fn jobs(&self) -> &Succession<Self::Job>;

    fn jobs_mut(&mut self) -> &mut Succession<Self::Job>;
}

struct Entry<C> {
    computation: C,
    last_needed: Duration,
}

pub(crate) struct Computations<K, C> {
    /// The live ones sort first.
    entries: BTreeMap<Purpose<K>, Entry<C>>,
    /// Finds the computation that a message about a job is for.
    by_job: BTreeMap<JobId, Purpose<K>>,
}

impl<K: Copy + Ord, C: Computation> Computations<K, C> {
    const FIRST_REPLAY: Purpose<K> = Purpose::Replay { reader: ReaderId::MIN };

    pub fn new() -> Self {
        Computations {
            entries: BTreeMap::new(),
            by_job: BTreeMap::new(),
        }
    }

    pub fn get(&self, purpose: Purpose<K>) -> Option<&C> {
        self.entries.get(&purpose).map(|entry| &entry.computation)
    }

    pub fn get_mut(&mut self, purpose: Purpose<K>) -> Option<&mut C> {
        self.entries.get_mut(&purpose).map(|entry| &mut entry.computation)
    }

    /// The computation that had this job at the last [`Computations::index_jobs`].
    pub fn of_job(&mut self, job: JobId) -> Option<&mut C> {
        self.get_mut(*self.by_job.get(&job)?)
    }

    pub fn all(&self) -> impl Iterator<Item = &C> + Clone {
        self.entries.values().map(|entry| &entry.computation)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut C> {
        self.entries.values_mut().map(|entry| &mut entry.computation)
    }

    pub fn live(&self) -> impl Iterator<Item = &C> {
        self.entries
            .range(..Self::FIRST_REPLAY)
            .map(|(_, entry)| &entry.computation)
    }

    pub fn live_mut(&mut self) -> impl Iterator<Item = &mut C> {
        self.entries
            .range_mut(..Self::FIRST_REPLAY)
            .map(|(_, entry)| &mut entry.computation)
    }

    /// The computations of nests, which sort last.
    pub fn nests(&self) -> impl Iterator<Item = &C> {
        let last_first = self.entries.iter().rev();
        let nests = last_first.take_while(|(purpose, _)| matches!(purpose, Purpose::Nest(_)));
        nests.map(|(_, entry)| &entry.computation)
    }

    pub fn nests_mut(&mut self) -> impl Iterator<Item = &mut C> {
        let last_first = self.entries.iter_mut().rev();
        let nests = last_first.take_while(|(purpose, _)| matches!(purpose, Purpose::Nest(_)));
        nests.map(|(_, entry)| &mut entry.computation)
    }

    pub fn live_within(&self, keys: RangeInclusive<K>) -> impl Iterator<Item = &C> {
        let purposes = Purpose::Live(*keys.start())..=Purpose::Live(*keys.end());
        self.entries.range(purposes).map(|(_, entry)| &entry.computation)
    }

    /// One computation's share of a budget that all have together.
    pub fn share_of(&self, budget: usize) -> usize {
        budget / self.entries.len().max(1)
    }

    /// Refuses a reader that would need one more replay than there may be.
    fn check_room_for_replay(&self) -> Result<(), Status> {
        let is_replay = |(purpose, _): &(&Purpose<K>, _)| matches!(purpose, Purpose::Replay { .. });
        if self.entries.range(Self::FIRST_REPLAY..).take_while(is_replay).count() >= MAX_REPLAYS {
            let reason = format!("{MAX_REPLAYS} subscribers are catching up already; try again");
            return Err(Status::resource_exhausted(reason));
        }
        Ok(())
    }

    /// There must be no computation for `purpose` yet.
    pub fn insert(&mut self, purpose: Purpose<K>, computation: C, now: Now) {
        self.entries.insert(
            purpose,
            Entry {
                computation,
                last_needed: now.steady,
            },
        );
    }

    /// Stops and removes all but the replays of the entries that this coordinator no longer computes.
    pub fn drop_others_entries(&mut self, context: &mut Context) {
        self.entries.retain(|purpose, entry| {
            if matches!(purpose, Purpose::Replay { .. }) || context.computes(entry.computation.entry()) {
                return true;
            }
            entry.computation.jobs_mut().stop(context.post);
            false
        });
    }

    /// Stops a computation and takes it out.
    pub fn remove(&mut self, purpose: Purpose<K>, post: &mut Post) -> Option<C> {
        let mut computation = self.entries.remove(&purpose)?.computation;
        computation.jobs_mut().stop(post);
        Some(computation)
    }

    /// Ends a reader's replay, if it has one.
    pub fn forget_reader(&mut self, reader: ReaderId, post: &mut Post) {
        self.remove(Purpose::Replay { reader }, post);
    }

    /// A reader's replay. If it has none that `is_usable`, `start` makes one, and is told whether there is room for it.
    pub fn replay_for(
        &mut self,
        reader: ReaderId,
        is_usable: impl FnOnce(&C) -> bool,
        start: impl FnOnce(Result<(), Status>) -> Result<C, Status>,
        post: &mut Post,
        now: Now,
    ) -> Result<&mut C, Status> {
        let purpose = Purpose::Replay { reader };
        if !self.get(purpose).is_some_and(is_usable) {
            self.remove(purpose, post);
            let replay = start(self.check_room_for_replay())?;
            self.insert(purpose, replay, now);
        }
        self.note_needed(purpose, now);
        Ok(self.get_mut(purpose).expect("the replay was found or inserted"))
    }

    /// Keeps a computation from being given up for a while.
    pub fn note_needed(&mut self, purpose: Purpose<K>, now: Now) {
        if let Some(entry) = self.entries.get_mut(&purpose) {
            entry.last_needed = now.steady;
        }
    }

    /// Stops and removes the computations that have not been needed for too long, and those of the others whose query
    /// version `still_exists` no longer finds.
    pub fn retain(&mut self, context: &mut Context, mut still_exists: impl FnMut(&mut C, &mut Context) -> bool) {
        self.entries.retain(|purpose, entry| {
            let kept_for = match purpose {
                Purpose::Live(_) | Purpose::Stopgap(_) | Purpose::Nest(_) => FINISHED_KEPT_FOR,
                Purpose::Replay { .. } => REPLAY_ABANDONED_AFTER,
            };
            let is_needed = context.now.since(entry.last_needed) < kept_for;
            if is_needed && still_exists(&mut entry.computation, context) {
                return true;
            }
            entry.computation.jobs_mut().stop(context.post);
            false
        });
    }

    /// Notes which computation has which job. It follows each round of supervision, and any other change of that.
    pub fn index_jobs(&mut self) {
        self.by_job.clear();
        for (purpose, entry) in &self.entries {
            for job in entry.computation.jobs().iter() {
                self.by_job.insert(job.id(), *purpose);
            }
        }
    }

    /// Takes a node's word that its part of a job has ended.
    pub fn broken(&mut self, job: JobId, reason: &str, context: &mut Context) {
        if let Some(computation) = self.of_job(job) {
            computation.jobs_mut().fail(job, reason, context.post, context.now);
        }
    }

    /// The workers of each job.
    pub fn workers(&self) -> impl Iterator<Item = NodeId> {
        let jobs = self.all().flat_map(|computation| computation.jobs().iter());
        jobs.flat_map(Job::workers)
    }

    /// Cancels every job.
    pub fn stop(&mut self, post: &mut Post) {
        for computation in self.all_mut() {
            computation.jobs_mut().stop(post);
        }
    }
}
