//! Takes a job's reports: its results, and the failures that the catalogue must record.
//!
//! A query that exceeds its budget fails at a cursor, its *cut*. Whether it does depends on the machine, so the cut is
//! recorded in the catalogue, and every later computation ends there too. In a query group, one binding can fail alone.

use super::GraphComputation;
use crate::graph_results::execution_mode::{ExecutionMode, Scope};
use crate::graph_results::script::Script;
use crate::jobs::{Context, Job, Trouble};
use crate::reconciler::owners;
use crate::registry::Registry;
use gridtide_model::{BarrierId, BindingId, GraphCursor, GraphResult};
use gridtide_node::NodeId;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{self, Cut, Failure, GraphProgress, GraphReport, JobId};

/// The failures of at most this many bindings of one query group are proposed at a time.
const MAX_PROPOSED_BINDING_FAILURES: usize = 1000;

/// A failure of one binding, until the catalogue has recorded it.
pub(super) struct BindingFailure {
    cut: Cut,
    /// The catalogue's index when the failure was seen. [`BarrierId::START`] in a replay, which records nothing.
    seen_at: BarrierId,
}

impl GraphComputation {
    /// Takes a worker's report on a job. A live computation keeps up to `max_bytes` of its results.
    pub(in crate::graph_results) fn report(
        &mut self,
        id: JobId,
        worker: NodeId,
        report: GraphReport,
        max_bytes: usize,
        context: &mut Context,
    ) {
        if self.stopgap.is_none() {
            self.update_mode(context.registry, context.post);
        }
        let Some(job) = self.jobs.get_mut(id) else { return };
        let before = self.log.through;
        let mut results = Vec::new();
        let outcome = job.report(worker, report, &mut results, context);
        let is_partitioned = job.is_partitioned();
        let progress = job.progress().cloned();
        let has_failure = |result: &GraphResult| result.members.iter().any(|part| !part.failure.is_empty());
        if self.stopgap.is_some() && (outcome.is_err() || results.iter().any(has_failure)) {
            return self.jobs.stop(context.post);
        }
        for result in results {
            self.take_result(result, context);
        }
        match outcome {
            Err(Trouble::Broken(reason)) => return self.jobs.fail(id, &reason, context.post, context.now),
            Err(Trouble::Failed(reason)) => return self.take_failure(id, reason, is_partitioned, context),
            Ok(()) if self.failure.is_some() => return self.jobs.stop(context.post),
            Ok(()) => {}
        }

        if let Some(progress) = progress {
            self.take_progress(&progress);
        }
        self.jobs.note_report(id, self.log.through > before, context.now);
        self.jobs
            .hand_over_if_level(self.log.through, context.post, context.now);
        if self.replay.is_none() {
            self.log.make_way_for_new(before, max_bytes, context);
        }
        self.drive_jobs(context);
    }

    pub(super) fn take_result(&mut self, result: GraphResult, context: &Context) {
        for part in &result.members {
            if !part.failure.is_empty() {
                self.fail_binding(part.binding(), &part.failure, result.barrier, context);
            }
        }
        if self.failure.is_none() {
            self.passed = self.passed.max(result.barrier);
            self.log.push(result);
        }
    }

    /// Takes the progress of a job that has filled its windows.
    pub(super) fn take_progress(&mut self, progress: &GraphProgress) {
        for (input, source) in self.inputs.iter_mut().zip(&progress.sources) {
            input.position = input.position.max(source.position());
        }
        if let Some(through) = progress.through() {
            self.log.through = self.log.through.max(through);
        }
        self.log.fill();
        self.is_finished |= progress.finished;
    }

    /// The query has exceeded a budget. It fails, unless it may do better when it is spread over the workers otherwise.
    fn take_failure(&mut self, job: JobId, reason: String, was_partitioned: bool, context: &mut Context) {
        let awaits_worker = self.is_split_over_all(job, context) && self.jobs.lacks_a_worker(job, context);
        if awaits_worker || self.jobs.is_handing_over() && !was_partitioned {
            return self.jobs.fail_for_now(job, &reason, context);
        }
        if was_partitioned {
            self.must_be_placed = true;
            let reason = format!("it is now placed on one worker, since partitioned, {reason}");
            return self.start_over(job, &reason, context);
        }
        let script = self.script.as_ref();
        let was_placed_for_snapshots =
            script.is_some_and(|script| script.is_partitionable() && script.is_better_whole());
        if was_placed_for_snapshots && !self.must_be_partitioned {
            self.must_be_partitioned = true;
            let reason = format!("it is now partitioned, since on one worker, {reason}");
            return self.start_over(job, &reason, context);
        }

        tracing::warn!("query {} has failed: {reason}", self.query_version.name);
        match script.map(|script| &script.mode) {
            Some(&ExecutionMode::Alone(binding)) if self.scope == Scope::QueryGroup => {
                self.fail_binding(binding, &reason, self.passed, context)
            }
            _ => self.failure = Some(reason),
        }
        self.log.close();
        self.jobs.stop(context.post);
    }

    /// Whether a job's keys are split over all the workers that are there, even if that is only one.
    fn is_split_over_all(&self, id: JobId, context: &Context) -> bool {
        let Some(job) = self.jobs.iter().find(|job| job.id() == id) else {
            return false;
        };
        let can_be_split = !self.must_be_placed && self.script.as_ref().is_some_and(Script::is_partitionable);
        let mut usable = owners(context.catalogue).filter(|owner| context.cluster_status.is_alive(*owner, context.now));
        can_be_split && usable.all(|owner| job.workers().any(|worker| worker == owner))
    }

    /// Ends a job that has failed, and any other that is spread over the workers in the same way.
    fn start_over(&mut self, job: JobId, reason: &str, context: &mut Context) {
        self.jobs.fail(job, reason, context.post, context.now);
        self.jobs.stop(context.post);
    }

    /// Notes that a binding has no results after the log's end.
    fn fail_binding(&mut self, binding: BindingId, reason: &str, barrier: BarrierId, context: &Context) {
        let cut = Cut {
            last: Some(self.log.through.into()),
            reason: reason.to_owned(),
            barrier: barrier.0,
        };
        let mut seen_at = context.index;
        if self.replay.is_some() {
            // A replay may meet a failure that is on record. Any other shows that it cannot give the results again.
            let known = context.registry.binding(self.query_version.query(), binding);
            let is_on_record = known.is_none_or(|binding| binding.failed_after.as_deref() >= Some(&self.log.through));
            if !is_on_record {
                self.failure = Some(cut.reason);
                return;
            }
            seen_at = BarrierId::START;
        }
        self.failed_bindings
            .entry(binding)
            .or_insert(BindingFailure { cut, seen_at });
    }

    /// The cursor past which results must not be read until the catalogue has recorded a binding's failure.
    pub(in crate::graph_results) fn horizon(&self) -> Option<GraphCursor> {
        self.failed_bindings
            .values()
            .filter_map(|failure| failure.cut.last())
            .min()
    }

    /// Adds the commands that record what has failed.
    pub(in crate::graph_results) fn record_failures(&self, commands: &mut Vec<Kind>) {
        if let Some(reason) = &self.failure {
            commands.push(Kind::Fail(Failure {
                reason: reason.clone(),
                query_version: Some(self.query_version.clone()),
                cut: Some(self.log.through.into()),
            }));
        }
        for (binding, failure) in self.failed_bindings.iter().take(MAX_PROPOSED_BINDING_FAILURES) {
            commands.push(Kind::FailBinding(internal::BindingFailure {
                query_group: self.query_version.query,
                binding: binding.0,
                cut: Some(failure.cut.clone()),
            }));
        }
    }

    /// Forgets the failures of bindings that the catalogue has recorded, or that are gone.
    pub(super) fn forget_recorded_failures(&mut self, registry: &Registry) {
        for (id, failure) in std::mem::take(&mut self.failed_bindings) {
            let Some(binding) = registry.binding(self.query_version.query(), id) else {
                continue;
            };
            let recorded_cut = binding.failed_after.as_deref().copied();
            // A binding that is open again must have been closed, and resumed, since the failure was seen.
            let has_been_closed = binding.open == 0 || binding.changed_at > failure.seen_at;
            let is_recorded = |cut: &GraphCursor| Some(*cut) >= failure.cut.last() && has_been_closed;
            let Some(cut) = recorded_cut.filter(is_recorded) else {
                self.failed_bindings.insert(id, failure);
                continue;
            };
            // Where the binding ran alone, there is no result between the log's end and the recorded cut.
            let ran_alone = self
                .script
                .as_ref()
                .is_some_and(|script| script.mode == ExecutionMode::Alone(id));
            if ran_alone && cut.epoch == self.query_version.epoch && binding.open == 0 {
                self.log.through = self.log.through.max(cut);
            }
        }
    }
}
