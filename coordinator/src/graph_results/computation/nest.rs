//! The computation of a [nest](crate::graph_results::nests). It has jobs as any other, but keeps no results: it hands them to
//! its groups' computations. Its query version is that of the group with the longest window.

use super::nested::NestService;
use super::{Capacity, GraphComputation};
use crate::graph_results::VersionKey;
use crate::graph_results::epoch::Epoch;
use crate::graph_results::execution_mode::{ExecutionMode, NestedGroup, Reached};
use crate::graph_results::job::{GraphJob, Parcel};
use crate::jobs::{Context, Job, Supervision, Trouble};
use gridtide_model::{GraphCursor, QueryId};
use gridtide_node::NodeId;
use gridtide_proto::internal::{GraphReport, JobId};
use std::collections::BTreeMap;

/// What a nest is to compute, as of the latest round of supervision.
pub(in crate::graph_results) struct NestOrder {
    /// From the longest window.
    pub groups: Vec<NestedGroup>,
    /// Where the results of the first group stand. A new job begins there.
    pub after: GraphCursor,
    /// False while a group has a failure that the catalogue has yet to record.
    pub may_start: bool,
    /// False while a stopgap may need the present job.
    pub may_change: bool,
}

#[derive(Default)]
pub(super) struct Nest {
    /// None once the nest is no longer wanted. Its job then goes on until no group depends on it.
    order: Option<NestOrder>,
    /// How far each group's live computation had come when it was last heard of.
    pub reached: BTreeMap<QueryId, Reached>,
}

impl GraphComputation {
    pub(in crate::graph_results) fn of_nest(name: &str, epoch: &Epoch) -> GraphComputation {
        GraphComputation {
            nest: Some(Nest::default()),
            ..GraphComputation::live(name, epoch)
        }
    }

    fn order(&self) -> Option<&NestOrder> {
        self.nest.as_ref()?.order.as_ref()
    }

    pub(in crate::graph_results) fn has_order(&self) -> bool {
        self.order().is_some()
    }

    pub(in crate::graph_results) fn take_order(&mut self, order: NestOrder) {
        let nest = self.nest.get_or_insert_default();
        let running = self.jobs.iter().flat_map(GraphJob::nested_groups);
        let ids: Vec<QueryId> = order
            .groups
            .iter()
            .chain(running)
            .map(|group| group.key.query)
            .collect();
        nest.reached.retain(|id, _| ids.contains(id));
        nest.order = Some(order);
    }

    pub(in crate::graph_results) fn cancel_order(&mut self) {
        if let Some(nest) = &mut self.nest {
            nest.order = None;
        }
    }

    /// Notes how far a group has come, if it is one of this nest's.
    pub(in crate::graph_results) fn note_reached(&mut self, key: VersionKey, reached: Reached) {
        let ordered = self.order().into_iter().flat_map(|order| &order.groups);
        let running = self.jobs.iter().flat_map(GraphJob::nested_groups);
        let is_own = ordered.chain(running).any(|group| group.key == key);
        if is_own && let Some(nest) = &mut self.nest {
            nest.reached.insert(key.query, reached);
        }
    }

    /// Starts a job if there is none, or if the one that there is has the wrong groups or workers.
    pub(super) fn supervise_nest(
        &mut self,
        supervision: &mut Supervision,
        capacity: &mut Capacity,
        context: &mut Context,
    ) {
        let entry = context.catalogue.queries.get(&self.query_version.name);
        let epoch = entry.and_then(|entry| Epoch::latest(entry, context.catalogue, context.cluster_status));
        if let Some((order, epoch)) = self.order().zip(epoch) {
            let mode = ExecutionMode::Nested(order.groups.clone());
            let is_outdated = self.script.as_ref().is_some_and(|script| !script.mode.serves(&mode));
            let is_time_to_change = is_outdated && order.may_change && self.jobs.has_rested(context.now);
            let shares = self.shares_wanted(&mode, &supervision.workers, capacity, context.registry);
            let needs_job = is_time_to_change || self.needs_job(shares, &supervision.workers, capacity);
            let may_start = order.may_start && self.failure.is_none() && capacity.starts_left > 0;
            if needs_job && may_start && self.may_start_job(&epoch, &supervision.workers, context) {
                self.log.through = order.after;
                if is_outdated {
                    self.script = None;
                }
                if let Some(job) = self.next_job(mode, shares, &epoch, supervision, capacity, context) {
                    let windows = job.nested_groups().len();
                    tracing::info!(
                        "query {} starts a job for {windows} nested windows",
                        self.query_version.name
                    );
                    self.jobs.start(job, context.post, context.now);
                }
            }
        }
        self.jobs
            .hand_over_if_level(self.log.through, context.post, context.now);
        self.drive_jobs(context);
    }

    /// Takes a worker's report on one of the nest's jobs, and returns what it has for each group.
    pub(in crate::graph_results) fn take_report_of_nest(
        &mut self,
        id: JobId,
        worker: NodeId,
        report: GraphReport,
        context: &mut Context,
    ) -> Vec<Parcel> {
        let key = self.key();
        let Some(job) = self.jobs.get_mut(id) else {
            return Vec::new();
        };
        let mut results = Vec::new();
        let outcome = job.report(worker, report, &mut results, context);
        let parcels = job.parcels(key, results, outcome.is_ok());
        match outcome {
            Ok(()) => {
                let before = self.log.through;
                self.log.through = job.through().map_or(before, |through| through.max(before));
                self.jobs.note_report(id, self.log.through > before, context.now);
                self.drive_jobs(context);
            }
            Err(Trouble::Broken(reason)) => self.jobs.fail(id, &reason, context.post, context.now),
            Err(Trouble::Failed(reason)) => {
                let why = format!("its window is no longer nested with others, since together {reason}");
                self.jobs.fail(id, &why, context.post, context.now);
                self.failure = Some(reason);
            }
        }
        parcels
    }

    /// What this nest does for a group's computation. None unless one of its jobs gives that all its further results.
    pub(in crate::graph_results) fn service_for(
        &self,
        group: &GraphComputation,
        context: &Context,
    ) -> Option<NestService> {
        let key = self.key();
        let through = group.log.through.in_epoch(key.epoch);
        let is_served_otherwise = match group.nesting.serving_nest() {
            Some(nest) => nest != key,
            None => group.jobs.serving().is_some(),
        };
        self.jobs.iter().rev().find_map(|job| {
            let (nested, latest) = job.nested_group(group.key())?;
            let is_level = job.through().is_some() && group.is_level_with(latest);
            let may_take_over = !is_served_otherwise || self.jobs.may_take_over(job.id(), through, context.now);
            let is_serving = is_level && may_take_over && group.is_computed_by(nested, context);
            is_serving.then(|| NestService::of(key, job, nested))
        })
    }

    /// Whether a group that has no results coming is better off waiting for this nest to fill its windows.
    pub(in crate::graph_results) fn is_awaited_by(&self, group: &GraphComputation, context: &Context) -> bool {
        let (groups, after) = match (self.jobs.newest(), self.order()) {
            (Some(job), _) => (job.nested_groups(), job.after()),
            (None, Some(order)) => (&order.groups[..], order.after),
            (None, None) => return false,
        };
        let is_about_to_serve = self.failure.is_none() && self.jobs.serving().is_none() && !self.jobs.keeps_failing();
        let has_group = groups
            .iter()
            .any(|nested| nested.key == group.key() && group.is_computed_by(nested, context));
        is_about_to_serve && has_group && group.jobs.serving().is_none() && group.stands_at(after)
    }
}
