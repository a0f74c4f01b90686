//! Decides whether a computation needs a new job, and where that runs.

use super::{GraphComputation, Input};
use crate::graph_results::epoch::Epoch;
use crate::graph_results::execution_mode::{ExecutionMode, Scope};
use crate::graph_results::job::GraphJob;
use crate::graph_results::script::Script;
use crate::jobs::{Context, Job, Snapshot, Supervision};
use crate::registry::Registry;
use crate::spread::Loads;
use gridtide_model::{BarrierId, EntryIndex, GraphCursor, StreamId};
use gridtide_node::{NodeId, Now};
use gridtide_proto::internal::{GraphPlan, JobId};

/// What decides where the jobs of one round of supervision run.
pub(in crate::graph_results) struct Capacity {
    pub loads: Loads,
    /// False if there are so many jobs that each is better off whole on one worker.
    pub may_partition: bool,
    /// A query group is split over one more worker for each this many bindings.
    pub bindings_per_worker: usize,
    /// How many more jobs may start in this round.
    pub starts_left: usize,
}

impl GraphComputation {
    /// Ends the jobs that can get nowhere, and starts one if none is on the right workers. False if the query version is gone.
    pub(in crate::graph_results) fn supervise(
        &mut self,
        supervision: &mut Supervision,
        capacity: &mut Capacity,
        context: &mut Context,
    ) -> bool {
        self.jobs.end_hopeless_jobs(context);
        if self.is_nest() {
            self.supervise_nest(supervision, capacity, context);
            return true;
        }
        let registry = context.registry;
        let id = &self.query_version;
        let query = context
            .catalogue
            .queries
            .get(&id.name)
            .filter(|query| query.id() == id.query());
        let epoch = query.and_then(|query| Epoch::find(query, id.epoch, context.catalogue, context.cluster_status));
        let Some(epoch) = epoch else { return false };
        if self.stopgap.is_some() {
            return self.supervise_stopgap(context);
        }

        self.forget_recorded_failures(registry);
        self.forget_dropped(registry);
        let group_id = self.query_version.query();
        let bindings = registry.query_group(group_id).map_or(0, |group| group.bindings);
        self.log.forget_parts(bindings, |id| registry.has_binding(group_id, id));
        self.note_passed_barriers(registry);
        self.choose_checkpoint_snapshot(&supervision.snapshots);
        let mode = self.update_mode(registry, context.post);
        let has_all_wanted = self.last_wanted(&epoch).is_some_and(|last| self.log.through >= last);
        if has_all_wanted || mode.is_none() && epoch.has_ended() {
            self.is_finished = true;
            self.failure = None;
            self.log.close();
        }
        let mode = match mode {
            Some(mode) if !self.is_finished && self.failure.is_none() => mode,
            _ => {
                self.jobs.stop(context.post);
                return true;
            }
        };

        if self.is_left_to_nest(context) {
            self.jobs.stop(context.post);
            self.script = None;
            return true;
        }
        let through = self.log.through;
        if self
            .jobs
            .newest()
            .is_some_and(|job| self.jobs.may_take_over(job.id(), through, context.now))
        {
            self.nesting.service = None;
        }

        let shares = self.shares_wanted(&mode, &supervision.workers, capacity, registry);
        let needs_job = self.needs_job(shares, &supervision.workers, capacity);
        // A replay is behind anyway, and retention may have taken what its successor would read.
        if needs_job && (self.replay.is_some() || supervision.workers.is_empty()) {
            self.jobs.stop(context.post);
        }
        if needs_job
            && capacity.starts_left > 0
            && self.may_start_job(&epoch, &supervision.workers, context)
            && let Some(job) = self.next_job(mode, shares, &epoch, supervision, capacity, context)
        {
            self.jobs.start(job, context.post, context.now);
        }
        self.jobs
            .hand_over_if_level(self.log.through, context.post, context.now);
        self.drive_jobs(context);
        true
    }

    /// The job to start now. None if the texts cannot be planned, and the computation has then failed.
    pub(super) fn next_job(
        &mut self,
        mode: ExecutionMode,
        shares: usize,
        epoch: &Epoch,
        supervision: &mut Supervision,
        capacity: &mut Capacity,
        context: &Context,
    ) -> Option<GraphJob> {
        capacity.starts_left -= 1;
        match self.script_for(mode, epoch, context.registry) {
            Ok(script) => {
                let job = self.new_job(&script, shares, epoch, supervision, capacity, context.now);
                self.script = Some(script);
                Some(job)
            }
            Err(problem) => {
                self.failure = Some(problem);
                self.log.close();
                None
            }
        }
    }

    /// A job that has made all it can of what came before its streams' latest barriers has passed those barriers too,
    /// though no result says so.
    pub(super) fn note_passed_barriers(&mut self, registry: &Registry) {
        if self.scope == Scope::Own || !self.is_served() {
            return;
        }
        let placed = self.inputs.iter().map(|input| registry.stamped(input.stream));
        let latest = placed.min().unwrap_or(BarrierId::START);
        if latest <= self.passed {
            return;
        }
        let last_entry_before = |input: &Input| registry.stamp(input.stream, latest).unwrap_or_default().last_input();
        let entries: Vec<EntryIndex> = self.inputs.iter().map(last_entry_before).collect();
        if self.has_read(&entries) {
            self.passed = latest;
        }
    }

    /// The cursor after which no result is wanted: the end of a replay, or the cut of a failure.
    fn last_wanted(&self, epoch: &Epoch) -> Option<GraphCursor> {
        let end_of_replay = self.replay.and_then(|replay| replay.until);
        end_of_replay.into_iter().chain(epoch.cut()).min()
    }

    /// Over how many workers the bindings of a query group should be split, each of which then holds the whole windows.
    pub(super) fn shares_wanted(
        &self,
        mode: &ExecutionMode,
        workers: &[NodeId],
        capacity: &Capacity,
        registry: &Registry,
    ) -> usize {
        let groups = mode.groups(self.query_version.query());
        let known = groups.iter().filter_map(|(id, _)| registry.query_group(*id));
        let bindings: usize = known.map(|group| group.bindings).sum();
        bindings
            .div_ceil(capacity.bindings_per_worker)
            .clamp(1, workers.len().max(1))
    }

    /// Whether a job should be split by its keys over all workers.
    fn should_partition(&self, script: &Script, capacity: &Capacity) -> bool {
        let is_better_split = self.must_be_partitioned || capacity.may_partition && !script.is_better_whole();
        script.is_partitionable() && !self.must_be_placed && is_better_split
    }

    /// Whether there is no job, or the newest is not on the workers that it should be on.
    pub(super) fn needs_job(&self, shares: usize, workers: &[NodeId], capacity: &Capacity) -> bool {
        let Some(job) = self.jobs.newest() else { return true };
        if self
            .script
            .as_ref()
            .is_some_and(|script| self.should_partition(script, capacity))
        {
            return !job.workers().eq(workers.iter().copied());
        }
        // A group that shrinks keeps its workers until it needs fewer than half, so that it does not move to and fro.
        let has_right_size = (shares..=2 * shares).contains(&job.workers().count());
        let has_usable_workers = job.workers().all(|worker| workers.contains(&worker));
        self.next_worker.is_some() || job.is_partitioned() || !has_right_size || !has_usable_workers
    }

    pub(super) fn may_start_job(&self, epoch: &Epoch, workers: &[NodeId], context: &Context) -> bool {
        let has_leader = |stream: StreamId| context.cluster_status.led_stream(stream, context.now).is_some();
        !workers.is_empty()
            && epoch.parts.iter().all(|part| has_leader(part.stream.id()))
            && self.jobs.may_start(context.now)
            && self.failed_bindings.is_empty()
            && !self.is_overtaken(epoch)
    }

    /// The last job's script if that still serves, or else a new one. An error says why the query cannot be planned.
    fn script_for(&mut self, mode: ExecutionMode, epoch: &Epoch, registry: &Registry) -> Result<Script, String> {
        match self.script.take() {
            Some(script) => Ok(script),
            None => Script::new(mode, self.query_version.query(), epoch.text(), registry),
        }
    }

    /// A job for the results after the log's end.
    fn new_job(
        &mut self,
        script: &Script,
        shares: usize,
        epoch: &Epoch,
        supervision: &mut Supervision,
        capacity: &mut Capacity,
        now: Now,
    ) -> GraphJob {
        let graph = epoch.query.graph.as_ref();
        let id = JobId {
            runs_apart: graph.is_some_and(|graph| graph.runs_apart),
            ..supervision.new_job_id()
        };
        let is_partitioned = self.should_partition(script, capacity);
        let has_snapshots = !is_partitioned || supervision.workers.len() == 1 || script.plan.has_snapshots_in_shares();
        let snapshot = if has_snapshots && self.jobs.may_use_snapshot() {
            supervision
                .snapshots
                .best(self.subject(), script.hash, self.log.through)
        } else {
            None
        };
        let moved_to = self.next_worker.take();
        let workers = if is_partitioned {
            supervision.workers.clone()
        } else if shares == 1
            && let Some(worker) = preferred_worker(moved_to, snapshot, &supervision.workers)
        {
            vec![worker]
        } else {
            capacity.loads.place(self.cost, shares)
        };

        let quiet_until = epoch.quiet_until().max(self.log.kept_after()).max(self.quiet_until());
        let mut plan = GraphPlan {
            after: Some(self.log.through.into()),
            until: self.last_wanted(epoch).map(Into::into),
            quiet_until: quiet_until.map(|time| time.0),
            statics: epoch.barrier().0,
            opens_at: script.opens_at.unwrap_or(BarrierId::START).0,
            quota_millis: graph.and_then(|graph| graph.quota_millis),
            ..GraphPlan::default()
        };
        if let Some(snapshot) = snapshot {
            let name = &self.query_version.name;
            tracing::info!("query {name} continues from a snapshot at {}", snapshot.cursor);
            plan.resumes = snapshot.parts.iter().map(|copies| copies.source.clone()).collect();
        }
        if has_snapshots && self.replay.is_none() {
            let parts = if is_partitioned { workers.len() } else { 1 };
            plan.saves = Some(supervision.snapshot_template(id, self.subject(), script.hash, parts));
        }
        let is_backtest = epoch.parts[0].query_version.since().is_some();
        let backtest_start = if is_backtest { epoch.quiet_until() } else { None };
        let passed_over = self.quiet_until().max(backtest_start);
        GraphJob::new(id, script, plan, epoch, passed_over, &workers, now)
    }
}

/// A job for one worker goes where it was moved to, or else to a holder of its snapshot, if that is one of `usable`.
fn preferred_worker(moved_to: Option<NodeId>, snapshot: Option<&Snapshot>, usable: &[NodeId]) -> Option<NodeId> {
    let parts = snapshot.into_iter().flat_map(|snapshot| &snapshot.parts);
    let holders = parts.flat_map(|copies| copies.holders.iter().copied());
    moved_to
        .into_iter()
        .chain(holders)
        .find(|worker| usable.contains(worker))
}
