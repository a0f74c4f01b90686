//! Keeps the results of one query version of a graph query coming, through one job after another.
//!
//! [`supervision`] starts the jobs, [`reports`] takes in their results and failures, and [`checkpoints`] says where a new
//! owner could go on. [`stopgap`] keeps an old job going while a new template fills its windows. [`nest`] computes
//! several query groups in one job, and [`nested`] is such a group's side of that.

mod checkpoints;
mod nest;
mod nested;
mod reports;
mod stopgap;
mod supervision;

pub use stopgap::Coverage;

pub(super) use nest::NestOrder;
pub(super) use nested::Nesting;
pub(super) use supervision::Capacity;

use super::VersionKey;
use super::epoch::{Epoch, Part};
use super::execution_mode::{ExecutionMode, Reached, Scope};
use super::job::GraphJob;
use super::log::GraphLog;
use super::script::Script;
use crate::jobs::{Computation, Context, Job, Subject, Succession};
use crate::registry::Registry;
use crate::spread::{Cost, smoothed};
use checkpoints::Checkpoints;
use gridtide_model::{BarrierId, BindingId, EntryIndex, GraphCursor, Millis, Position, QueryId, StreamId, VersionId};
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::{GraphProgress, LiveStatus, QueryVersionId, SourceProgress};
use nest::Nest;
use reports::BindingFailure;
use std::collections::BTreeMap;
use stopgap::Stopgap;

/// A replay stops while this much waits for its reader.
const REPLAY_BYTES: usize = 1 << 20;

/// Which results of a query version the reader of a replay wants.
#[derive(Clone, Copy)]
pub(super) struct Replay {
    /// No result from before this barrier.
    pub since: BarrierId,
    /// No result of an instant up to this time.
    pub quiet_until: Option<Millis>,
    /// No result after this cursor.
    pub until: Option<GraphCursor>,
    /// Retention does not wait for the replay. It does wait for the results that a made stream has yet to be given.
    pub may_be_overtaken: bool,
}

/// One of the query's streams.
#[derive(Clone)]
struct Input {
    stream: StreamId,
    /// The id that the query version has in this stream.
    query_version: VersionId,
    /// The position up to which jobs have read.
    position: Position,
}

pub(crate) struct GraphComputation {
    pub(super) query_version: QueryVersionId,
    pub(super) scope: Scope,
    /// None of these three is set for a live computation.
    pub(super) replay: Option<Replay>,
    stopgap: Option<Stopgap>,
    nest: Option<Nest>,
    inputs: Vec<Input>,
    pub(super) log: GraphLog,
    /// No result is still to come that is from before this barrier.
    pub(super) passed: BarrierId,
    /// The log has the query version's last result, or the last that is wanted.
    pub(super) is_finished: bool,
    /// Why the whole query version cannot go on.
    pub(super) failure: Option<String>,
    /// By binding: the failures of single members that the catalogue has yet to record.
    failed_bindings: BTreeMap<BindingId, BindingFailure>,
    checkpoints: Checkpoints,

    jobs: Succession<GraphJob>,
    pub(super) nesting: Nesting,
    /// What jobs run. It is kept from job to job, since planning takes time.
    script: Option<Script>,
    /// Set once merging the query's partitions overloaded the coordinator. The query then runs on one worker.
    must_be_placed: bool,
    /// Set once the query's long windows were too much for one worker. It then does without snapshots.
    must_be_partitioned: bool,
    /// What the job takes of each of its workers.
    pub(super) cost: Cost,
    /// The worker that the next job is to run on, after a move.
    next_worker: Option<NodeId>,
}

impl GraphComputation {
    /// Goes on from the query version's checkpoint.
    pub(super) fn live(name: &str, epoch: &Epoch) -> GraphComputation {
        let input_of = |part: &Part| Input {
            stream: part.stream.id(),
            query_version: part.query_version.id(),
            position: part
                .checkpoint()
                .map_or(part.query_version.kept_after(), |checkpoint| checkpoint.through()),
        };
        GraphComputation {
            query_version: epoch.id(name),
            scope: if epoch.query.is_query_group {
                Scope::QueryGroup
            } else {
                Scope::Own
            },
            replay: None,
            stopgap: None,
            nest: None,
            inputs: epoch.parts.iter().map(input_of).collect(),
            log: GraphLog::after_checkpoint(epoch.checkpoint(), epoch.passed()),
            passed: epoch.passed(),
            is_finished: false,
            failure: None,
            failed_bindings: BTreeMap::new(),
            checkpoints: Checkpoints::new(epoch.snapshot()),
            jobs: Succession::new(name),
            nesting: Nesting::default(),
            script: None,
            must_be_placed: false,
            must_be_partitioned: false,
            cost: Cost::default(),
            next_worker: None,
        }
    }

    /// Computes one reader's `scope` into `log`, which is empty and begins where the reader stands.
    pub(super) fn replay(name: &str, epoch: &Epoch, scope: Scope, log: GraphLog, replay: Replay) -> GraphComputation {
        GraphComputation {
            scope,
            replay: Some(replay),
            log,
            passed: epoch.first_barrier(),
            ..GraphComputation::live(name, epoch)
        }
    }

    pub(super) fn key(&self) -> VersionKey {
        VersionKey {
            query: self.query_version.query(),
            epoch: self.query_version.epoch,
        }
    }

    /// The time up to which a replay wants no result.
    pub(super) fn quiet_until(&self) -> Option<Millis> {
        self.replay?.quiet_until
    }

    pub(super) fn reached(&self) -> Reached {
        let since = self.replay.map_or(BarrierId::START, |replay| replay.since);
        Reached {
            barrier: self.passed.max(since),
            cursor: self.log.through,
        }
    }

    /// Whether a job has made all it can of each stream's log up to these entries.
    pub(super) fn has_read(&self, entries: &[EntryIndex]) -> bool {
        let service = self.nesting.service.as_ref();
        service.is_some_and(|service| entries.first() <= Some(&service.read))
            || self.jobs.iter().any(|job| job.has_read(entries))
    }

    /// Whether a job of its own, or a nest, gives results.
    fn is_served(&self) -> bool {
        self.jobs.serving().is_some() || self.nesting.service.is_some()
    }

    pub(super) fn is_nest(&self) -> bool {
        self.nest.is_some()
    }

    /// The newest job's workers, unless that job is partitioned over all workers.
    pub(super) fn placed_on(&self) -> impl Iterator<Item = NodeId> + Clone {
        let placed = self.jobs.newest().filter(|job| !job.is_partitioned());
        placed.into_iter().flat_map(GraphJob::workers)
    }

    /// What the computation's snapshots are of.
    fn subject(&self) -> Subject {
        Subject {
            query: self.query_version.query(),
            version: self.query_version.epoch.into(),
        }
    }

    /// Whether this is a replay that has no job, and for which retention has taken what a new job would need.
    pub(super) fn is_overtaken(&self, epoch: &Epoch) -> bool {
        if self.jobs.newest().is_some() || !self.replay.is_some_and(|replay| replay.may_be_overtaken) {
            return false;
        }
        let kept_after = epoch.kept_after();
        let passed_over = self.log.kept_after().max(self.quiet_until());
        kept_after > passed_over && kept_after >= Some(self.log.through.time)
    }

    /// The hash of what the job runs, once it has filled its windows.
    pub(super) fn running_script(&self) -> Option<u64> {
        if let Some(service) = &self.nesting.service {
            return Some(service.script);
        }
        let script = self.script.as_ref()?;
        self.jobs.serving().map(|_| script.hash)
    }

    /// Updates the cost with what the job has done since the last call.
    pub(super) fn measure(&mut self) {
        let Some(mut latest) = self.jobs.iter_mut().next_back().and_then(GraphJob::take_cost) else {
            return;
        };
        latest.work = smoothed(self.cost.work, latest.work);
        self.cost = latest;
    }

    /// Has a job on `worker` take over.
    pub(super) fn move_to(&mut self, worker: NodeId) {
        self.next_worker = Some(worker);
    }

    /// Whether the computation's last move is over, and long enough ago for its measured cost to be the usual one. A
    /// computation with no job counts as settled.
    pub(super) fn has_settled(&self, now: Now) -> bool {
        self.jobs.newest().is_none() || self.next_worker.is_none() && self.jobs.has_rested(now)
    }

    /// What a job must compute now. None if no query has any result to come.
    fn wanted_mode(&self, registry: &Registry) -> Option<ExecutionMode> {
        ExecutionMode::of(&self.scope, self.query_version.query(), self.reached(), registry)
    }

    /// Ends the jobs if they would miss one of the queries that it should compute. Returns the wanted mode.
    fn update_mode(&mut self, registry: &Registry, post: &mut Post) -> Option<ExecutionMode> {
        let wanted = self.wanted_mode(registry);
        let is_served = match (&self.script, &wanted) {
            (Some(script), Some(wanted)) => script.mode.serves(wanted),
            _ => false,
        };
        if !is_served {
            self.jobs.stop(post);
            self.script = None;
        }
        wanted
    }

    /// Tells the jobs' workers of changes to the query group's members, and lets the jobs go on.
    fn drive_jobs(&mut self, context: &mut Context) {
        let own = self.reached();
        let reached = |group_id| match &self.nest {
            Some(nest) => nest.reached.get(&group_id).copied().unwrap_or(own),
            None => own,
        };
        for job in self.jobs.iter_mut() {
            job.send_membership_updates(self.query_version.query(), reached, context);
        }
        self.demand(context.post, context.now);
    }

    /// Lets the jobs go on, unless this is a replay whose reader is slow.
    pub(super) fn demand(&mut self, post: &mut Post, now: Now) {
        let is_held_back = self.replay.is_some() && self.log.weight() > REPLAY_BYTES;
        self.jobs.demand(is_held_back, post, now);
    }

    fn positions(&self) -> Vec<Position> {
        self.inputs.iter().map(|input| input.position).collect()
    }

    pub(super) fn live_status(&self) -> LiveStatus {
        let job = self.jobs.serving().or(self.jobs.newest());
        let progress = job.and_then(GraphJob::progress);
        let service = self.nesting.service.as_ref();
        let (workers, shares) = match service {
            Some(service) => {
                let source = SourceProgress {
                    index: service.read.0,
                    ..SourceProgress::default()
                };
                let progress = GraphProgress {
                    sources: vec![source],
                    ..GraphProgress::default()
                };
                (service.workers.clone(), vec![progress])
            }
            None => (
                job.into_iter().flat_map(GraphJob::workers).collect(),
                job.map(GraphJob::progress_of_shares).unwrap_or_default(),
            ),
        };
        LiveStatus {
            version: self.query_version.epoch.into(),
            through: Some(self.log.through.into()),
            is_running: self.is_served(),
            positions: self.inputs.iter().map(|input| input.position.0).collect(),
            waits_for: progress.and_then(|progress| progress.waits_for),
            workers: workers.iter().map(|worker| worker.0).collect(),
            nested_with: service.map_or(0, |service| service.other_groups as u32),
            shares,
        }
    }
}

impl Computation for GraphComputation {
    type Job = GraphJob;

    fn entry(&self) -> QueryId {
        self.query_version.query()
    }

    fn jobs(&self) -> &Succession<GraphJob> {
        &self.jobs
    }

    fn jobs_mut(&mut self) -> &mut Succession<GraphJob> {
        &mut self.jobs
    }
}
