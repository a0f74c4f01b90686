//! Keeps a query group's results coming while a job with other templates fills its windows.
//!
//! The live log must have every member's results, so it stands still meanwhile. The old job goes on in a computation of its
//! own, the *stopgap*, for the readers that want only what that job computes. A stopgap records nothing and starts no job:
//! whatever goes wrong ends it, and its readers then wait for the live computation like the others.

use super::nested::NestService;
use super::{GraphComputation, Nesting};
use crate::graph_results::execution_mode::ExecutionMode;
use crate::graph_results::reader_view::ReaderView;
use crate::jobs::{Context, Succession};
use crate::registry::{JournalPlace, Name, Registry};
use gridtide_model::{BarrierId, BindingId, QueryId, TemplateId};
use gridtide_proto::internal::StopgapCoverage;
use std::collections::BTreeSet;

/// For the reader of a prefix, at most this many changed bindings, or this many of its queries, are looked through.
const MAX_SEARCHED: usize = 1000;

#[derive(Clone)]
pub(super) struct Stopgap {
    /// Every binding that the job lacks, and that has results to come, has changed since this barrier or is in `dropped`.
    since: BarrierId,
    /// The bindings that have failed in the nest that serves the stopgap.
    pub dropped: BTreeSet<BindingId>,
}

impl GraphComputation {
    /// If the job or the nest that gives results lacks a query, leaves it to a new computation.
    pub(in crate::graph_results) fn take_stopgap(&mut self, registry: &Registry) -> Option<GraphComputation> {
        let is_sound = self.failure.is_none() && self.failed_bindings.is_empty();
        if !is_sound || !self.is_served() {
            return None;
        }
        let wanted = self.wanted_mode(registry)?;
        let mut jobs = Succession::new(&self.query_version.name);
        let mut script = None;
        let mut service = None;
        if self.jobs.serving().is_some() {
            script = Some(self.script.take_if(|script| !script.mode.serves(&wanted))?);
            std::mem::swap(&mut jobs, &mut self.jobs);
        } else {
            let group_id = self.query_version.query();
            let has_dropped_one = !self.nesting.dropped.is_empty();
            let lacks_one = |service: &mut NestService| {
                has_dropped_one || !ExecutionMode::has_all_for(&service.templates, &wanted, group_id, registry)
            };
            service = Some(self.nesting.service.take_if(lacks_one)?);
        }
        Some(GraphComputation {
            query_version: self.query_version.clone(),
            scope: self.scope.clone(),
            replay: None,
            stopgap: Some(Stopgap {
                since: self.passed,
                dropped: if service.is_some() {
                    self.nesting.dropped.clone()
                } else {
                    BTreeSet::new()
                },
            }),
            nest: None,
            inputs: self.inputs.clone(),
            log: self.log.clone(),
            passed: self.passed,
            is_finished: self.is_finished,
            failure: None,
            failed_bindings: Default::default(),
            checkpoints: super::Checkpoints::new(None),
            jobs,
            nesting: Nesting::served_by(service),
            script,
            must_be_placed: self.must_be_placed,
            must_be_partitioned: self.must_be_partitioned,
            cost: self.cost,
            next_worker: None,
        })
    }

    /// False once nothing gives the stopgap results.
    pub(super) fn supervise_stopgap(&mut self, context: &mut Context) -> bool {
        self.note_passed_barriers(context.registry);
        self.drive_jobs(context);
        self.is_served()
    }

    /// Whether this live computation still lacks results that `stopgap` has, or may get.
    pub(in crate::graph_results) fn is_behind(&self, stopgap: &GraphComputation) -> bool {
        let is_over = self.is_finished || self.failure.is_some();
        !is_over && (!self.is_served() || self.log.through < stopgap.log.through)
    }

    /// None unless this is a stopgap.
    pub(in crate::graph_results) fn coverage(&self) -> Option<Coverage> {
        let Stopgap { since, dropped } = self.stopgap.clone()?;
        let mode = match &self.nesting.service {
            Some(service) => ExecutionMode::Shared(service.templates.clone()),
            None => self.script.as_ref()?.mode.clone(),
        };
        Some(Coverage {
            group_id: self.query_version.query(),
            since,
            dropped,
            mode,
        })
    }
}

/// Which queries of a group a stopgap computes.
#[derive(Clone, PartialEq)]
pub struct Coverage {
    pub(crate) group_id: QueryId,
    /// See [`Stopgap`].
    since: BarrierId,
    dropped: BTreeSet<BindingId>,
    mode: ExecutionMode,
}

impl Coverage {
    pub(in crate::graph_results) fn to_message(&self) -> StopgapCoverage {
        let mut message = StopgapCoverage {
            since: self.since.0,
            dropped: self.dropped.iter().map(|id| id.0).collect(),
            ..StopgapCoverage::default()
        };
        match &self.mode {
            ExecutionMode::Own | ExecutionMode::Nested(_) => {}
            ExecutionMode::Alone(id) => message.binding = Some(id.0),
            ExecutionMode::Shared(templates) => message.templates = templates.iter().map(|id| id.0).collect(),
        }
        message
    }

    pub(in crate::graph_results) fn from_message(message: StopgapCoverage, group_id: QueryId) -> Coverage {
        let mode = match message.binding {
            Some(id) => ExecutionMode::Alone(BindingId(id)),
            None => ExecutionMode::Shared(message.templates.into_iter().map(TemplateId).collect()),
        };
        Coverage {
            group_id,
            since: BarrierId(message.since),
            dropped: message.dropped.into_iter().map(BindingId).collect(),
            mode,
        }
    }

    fn computes(&self, id: BindingId, registry: &Registry) -> bool {
        match &self.mode {
            _ if self.dropped.contains(&id) => false,
            ExecutionMode::Own | ExecutionMode::Nested(_) => false,
            ExecutionMode::Alone(own) => *own == id,
            ExecutionMode::Shared(templates) => registry
                .binding(self.group_id, id)
                .is_none_or(|binding| templates.contains(&binding.template)),
        }
    }

    fn lacks(&self, query: &str, registry: &Registry) -> bool {
        registry.indexed_query(query).memberships.iter().any(|membership| {
            membership.query_group == self.group_id
                && membership.until > self.since
                && !self.computes(membership.binding, registry)
        })
    }

    /// The bindings that have changed since the stopgap began or were dropped, among which are all that it lacks.
    fn changed_bindings(&self, registry: &Registry) -> impl Iterator<Item = BindingId> {
        let first_change = JournalPlace {
            index: self.since,
            binding: BindingId::MIN,
        };
        let changed = registry
            .changes(self.group_id, first_change)
            .map(|(place, _)| place.binding);
        changed.chain(self.dropped.iter().copied())
    }

    /// The names of the queries with `prefix` whose results the stopgap lacks.
    pub(crate) fn lacked_queries<'a>(&'a self, prefix: &'a Name, registry: &'a Registry) -> impl Iterator<Item = Name> {
        self.changed_bindings(registry)
            .filter(|id| !self.computes(*id, registry))
            .flat_map(|id| registry.members_of_binding(self.group_id, id, prefix, ""))
            .filter(|name| self.lacks(name, registry))
    }

    /// Whether the stopgap computes all that a reader wants. The reader of a whole group wants the queries with `prefix`.
    pub(in crate::graph_results) fn covers(&self, view: &ReaderView, prefix: &Name, registry: &Registry) -> bool {
        if let Some(membership) = &view.membership {
            return self.computes(membership.binding, registry);
        }
        if self.changed_bindings(registry).nth(MAX_SEARCHED).is_none() {
            return self.lacked_queries(prefix, registry).next().is_none();
        }
        let mut members = registry.members(self.group_id, prefix);
        let lacks_one = members
            .by_ref()
            .take(MAX_SEARCHED)
            .any(|member| self.lacks(&member.name, registry));
        !lacks_one && members.next().is_none()
    }
}
