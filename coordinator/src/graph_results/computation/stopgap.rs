//! Keeps a query group's results coming while a job with other templates fills its windows.
//!
//! The live log must have every member's results, so it stands still meanwhile. The old job goes on in a computation of its
//! own, the *stopgap*, for the readers that want only what that job computes. A stopgap records nothing and starts no job:
//! whatever goes wrong ends it, and its readers then wait for the live computation like the others.

use super::GraphComputation;
use crate::graph_results::execution_mode::ExecutionMode;
use crate::graph_results::reader_view::ReaderView;
use crate::jobs::{Context, Succession};
use crate::registry::{JournalPlace, Membership, Name, RegisteredQuery, Registry};
use gridtide_model::{BarrierId, BindingId};

/// For the reader of a prefix, at most this many changed bindings, or this many of its queries, are looked through.
const MAX_SEARCHED: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct Stopgap {
    /// Every binding that the job lacks, and that has results to come, has changed since this barrier.
    since: BarrierId,
}

impl GraphComputation {
    /// If the job that gives results is about to be ended for lacking a query, moves it to a new computation.
    pub(in crate::graph_results) fn take_stopgap(&mut self, registry: &Registry) -> Option<GraphComputation> {
        let is_sound = self.failure.is_none() && self.failed_bindings.is_empty() && self.jobs.serving().is_some();
        let wanted = self.wanted_mode(registry).filter(|_| is_sound)?;
        let script = self.script.take_if(|script| !script.mode.serves(&wanted))?;
        Some(GraphComputation {
            query_version: self.query_version.clone(),
            scope: self.scope.clone(),
            replay: None,
            stopgap: Some(Stopgap { since: self.passed }),
            inputs: self.inputs.clone(),
            log: self.log.clone(),
            passed: self.passed,
            is_finished: self.is_finished,
            failure: None,
            failed_bindings: Default::default(),
            checkpoints: super::Checkpoints::new(None),
            jobs: std::mem::replace(&mut self.jobs, Succession::new(&self.query_version.name)),
            script: Some(script),
            must_be_placed: self.must_be_placed,
            must_be_partitioned: self.must_be_partitioned,
            cost: self.cost,
            next_worker: None,
        })
    }

    /// False once the stopgap has no job.
    pub(super) fn supervise_stopgap(&mut self, context: &mut Context) -> bool {
        self.note_passed_barriers(context.registry);
        self.drive_jobs(context);
        self.jobs.newest().is_some()
    }

    /// Whether this live computation still lacks results that `stopgap` has, or may get.
    pub(in crate::graph_results) fn is_behind(&self, stopgap: &GraphComputation) -> bool {
        let is_over = self.is_finished || self.failure.is_some();
        !is_over && (self.jobs.serving().is_none() || self.log.through < stopgap.log.through)
    }

    /// Whether this stopgap computes all that a reader wants. The reader of a whole group wants the queries with `prefix`.
    pub(in crate::graph_results) fn covers(&self, view: &ReaderView, prefix: &Name, registry: &Registry) -> bool {
        let (Some(Stopgap { since }), Some(script)) = (self.stopgap, &self.script) else {
            return false;
        };
        let group_id = self.query_version.query();
        let computes = |id: BindingId| match &script.mode {
            ExecutionMode::Own => false,
            ExecutionMode::Alone(own) => *own == id,
            ExecutionMode::Shared(templates) => registry
                .binding(group_id, id)
                .is_none_or(|binding| templates.contains(&binding.template)),
        };
        if let Some(membership) = view.membership {
            return computes(membership.binding);
        }

        let is_lacked = |membership: &Membership| {
            membership.query_group == group_id && membership.until > since && !computes(membership.binding)
        };
        let is_served = |(_, query): (&Name, &RegisteredQuery)| !query.memberships.iter().any(is_lacked);
        let first_change = JournalPlace {
            index: since,
            binding: BindingId::MIN,
        };
        let changed = registry.changes(group_id, first_change).map(|place| place.binding);
        let changed: Vec<BindingId> = changed.take(MAX_SEARCHED + 1).collect();
        if changed.len() <= MAX_SEARCHED {
            let mut lacked = changed.into_iter().filter(|id| !computes(*id));
            return lacked.all(|id| registry.members_of_binding(group_id, id, prefix).all(is_served));
        }
        let mut members = registry.members(group_id, prefix);
        members.by_ref().take(MAX_SEARCHED).all(is_served) && members.next().is_none()
    }
}
