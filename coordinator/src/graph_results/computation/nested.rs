//! A query group's side of a [nest](crate::graph_results::nests).
//!
//! A nest's job knows what a group's result changes only from that group's second evaluation in it on. So the group takes
//! an evaluation only if it already has the one before, and until then needs a job of its own.

use super::{Capacity, GraphComputation};
use crate::cluster_status::ClusterStatus;
use crate::graph_results::VersionKey;
use crate::graph_results::epoch::Epoch;
use crate::graph_results::execution_mode::{ExecutionMode, NestedGroup, Scope};
use crate::graph_results::job::{Evaluation, GraphJob, Parcel};
use crate::jobs::{Context, Job};
use crate::registry::Registry;
use gridtide_model::{BindingId, EntryIndex, GraphCursor, ResultKind, TemplateId};
use gridtide_node::NodeId;
use gridtide_plans::{Nestable, Plan};
use std::collections::BTreeSet;

/// What one job of a nest does for a group.
#[derive(Clone)]
pub(in crate::graph_results) struct NestService {
    nest: VersionKey,
    /// The group's templates that the nest computes.
    pub templates: Vec<TemplateId>,
    /// The hash of all that it runs.
    pub script: u64,
    pub workers: Vec<NodeId>,
    /// The nest has made all it can of the stream's log up to this entry.
    pub read: EntryIndex,
    /// How many other groups it computes.
    pub other_groups: usize,
}

impl NestService {
    pub(super) fn of(nest: VersionKey, job: &GraphJob, group: &NestedGroup) -> NestService {
        NestService {
            nest,
            templates: group.templates.clone(),
            script: job.script_hash(),
            workers: job.workers().collect(),
            read: job.read_of_only_stream(),
            other_groups: job.nested_groups().len() - 1,
        }
    }
}

/// What planning a group's templates has shown.
struct Survey {
    templates: Vec<TemplateId>,
    nestable: Option<Nestable>,
}

/// A group that is `wanted` has its own job until the nest is awaited or gives it a service. One that has a service and is not
/// wanted is either about to finish, or is filling a job of its own.
#[derive(Default)]
pub(in crate::graph_results) struct Nesting {
    /// The nest that is to compute the group.
    pub wanted: Option<VersionKey>,
    /// That nest is filling its windows, and will then go on just where the group's results stand.
    pub is_awaited: bool,
    /// Set while a nest gives the group's results. It may be one that is no longer wanted.
    pub service: Option<NestService>,
    /// Set for the rest of the query version once a nest with this group's window as its longest has exceeded its budget.
    pub has_outgrown_nests: bool,
    /// The bindings that have failed in a nest, which holds more than they would alone. Only the group's own job can tell
    /// whether they are to blame, so the group stays out of nests while they run.
    pub dropped: BTreeSet<BindingId>,
    survey: Option<Survey>,
}

impl Nesting {
    pub fn served_by(service: Option<NestService>) -> Nesting {
        Nesting {
            service,
            ..Nesting::default()
        }
    }

    pub fn avoids_nests(&self) -> bool {
        self.has_outgrown_nests || !self.dropped.is_empty()
    }

    pub fn serving_nest(&self) -> Option<VersionKey> {
        Some(self.service.as_ref()?.nest)
    }

    /// Whether the group has, or had until now, to do with any nest.
    pub fn is_concerned(&self) -> bool {
        self.wanted.is_some() || self.is_awaited || self.service.is_some()
    }
}

impl GraphComputation {
    /// The query version of a query group, if no barrier has ended it and it has not failed.
    pub(in crate::graph_results) fn running_epoch<'a>(&self, context: &'a Context) -> Option<Epoch<'a>> {
        let entry = context.catalogue.queries.get(&self.query_version.name)?;
        let epoch = Epoch::latest(entry, context.catalogue, context.cluster_status)?;
        let is_sound = self.scope == Scope::QueryGroup && self.failure.is_none() && !self.is_finished;
        (is_sound && !entry.paused && epoch.key() == self.key()).then_some(epoch)
    }

    /// Whether the group's window holds enough triples, or is known to without a job that would say so.
    pub(in crate::graph_results) fn is_worth_nesting(&self, status: &ClusterStatus) -> bool {
        let has_large_snapshot = self.checkpoints.names_snapshot() && status.snapshot_above >= status.nest_above;
        self.nesting.is_concerned() || has_large_snapshot || self.jobs.iter().any(|job| job.held() >= status.nest_above)
    }

    /// Notes the members that a nest has dropped for their failures.
    pub(in crate::graph_results) fn note_dropped(&mut self, parcel: &Parcel) {
        self.nesting.dropped.extend(&parcel.dropped);
    }

    /// Forgets the dropped members that have no results to come.
    pub(super) fn forget_dropped(&mut self, registry: &Registry) {
        let (group_id, reached) = (self.query_version.query(), self.reached());
        let is_needed = |id: &BindingId| {
            registry
                .binding(group_id, *id)
                .is_some_and(|binding| reached.needs(&binding))
        };
        self.nesting.dropped.retain(is_needed);
    }

    /// None if the group cannot be in a nest, or if there is no time in this round to find out.
    pub(in crate::graph_results) fn nestable(
        &mut self,
        capacity: &mut Capacity,
        registry: &Registry,
    ) -> Option<(NestedGroup, Nestable)> {
        let group = registry.query_group(self.query_version.query())?;
        let templates: Vec<TemplateId> = group.templates.iter().map(|template| template.id).collect();
        let is_surveyed = self
            .nesting
            .survey
            .as_ref()
            .is_some_and(|survey| survey.templates == templates);
        if !is_surveyed {
            capacity.starts_left = capacity.starts_left.checked_sub(1)?;
            let examples: Result<Vec<_>, _> = group
                .templates
                .iter()
                .map(|template| Plan::parse(&template.example))
                .collect();
            self.nesting.survey = Some(Survey {
                templates: templates.clone(),
                // A group whose text cannot be planned is told so when its own job starts.
                nestable: examples.ok().and_then(|examples| Plan::nestable(&examples)),
            });
        }
        let nestable = self.nesting.survey.as_ref()?.nestable.clone()?;
        let nested = NestedGroup {
            key: self.key(),
            query_version: self.inputs[0].query_version,
            templates,
        };
        nested.can_number_members(registry).then_some((nested, nestable))
    }

    /// Whether the group needs no job of its own. One that has ended is left to the nest that is about to finish it.
    pub(super) fn is_left_to_nest(&self, context: &Context) -> bool {
        let stays = self.nesting.wanted.is_some() || self.running_epoch(context).is_none();
        self.nesting.is_awaited || self.nesting.service.is_some() && stays
    }

    /// Whether a nest's results may still be this query version's. The nest's feed ends at a reset. It goes on past a
    /// pause, but by then every member has left the group.
    fn is_open_to_nests(&self, context: &Context) -> bool {
        let entry = context.catalogue.queries.get(&self.query_version.name);
        let graph = entry.and_then(|entry| entry.graph.as_ref());
        let was_resumed = graph.is_none_or(|graph| graph.resumed_epoch > self.query_version.epoch);
        !was_resumed && !self.is_finished && self.failure.is_none() && self.nesting.dropped.is_empty()
    }

    /// Whether `nested` has every template that this computation needs, and the computation may take its results.
    pub(super) fn is_computed_by(&self, nested: &NestedGroup, context: &Context) -> bool {
        let wanted = match &self.stopgap {
            Some(_) => self
                .nesting
                .service
                .as_ref()
                .map(|service| ExecutionMode::Shared(service.templates.clone())),
            None => self.wanted_mode(context.registry),
        };
        let has_all =
            |wanted| ExecutionMode::has_all_for(&nested.templates, &wanted, nested.key.query, context.registry);
        self.is_open_to_nests(context) && nested.can_number_members(context.registry) && wanted.is_none_or(has_all)
    }

    /// Whether a job that gives results after this cursor, of any group's epoch, begins just where this group stands.
    pub(super) fn stands_at(&self, after: GraphCursor) -> bool {
        !after.is_start() && after.in_epoch(self.query_version.epoch) == self.log.through
    }

    /// Whether the log has all results up to a nest's `latest` evaluation of the group.
    pub(super) fn is_level_with(&self, latest: Option<GraphCursor>) -> bool {
        self.log.is_filled() && latest.is_some_and(|latest| latest <= self.log.through)
    }

    /// Takes what follows on the log's results. A live computation keeps up to `max_bytes` of them.
    pub(in crate::graph_results) fn take_parcel(&mut self, parcel: Parcel, max_bytes: usize, context: &mut Context) {
        if let Some(stopgap) = &self.stopgap
            && !parcel.dropped.iter().all(|id| stopgap.dropped.contains(id))
        {
            self.nesting.service = None;
            return;
        }
        let is_expected = [self.nesting.wanted, self.nesting.serving_nest()].contains(&Some(parcel.nest));
        // Only a job that begins where the log does gives the right baseline.
        let has_baseline = self.log.is_filled() || self.stands_at(parcel.after);
        if !is_expected || !has_baseline || !self.is_computed_by(&parcel.group, context) {
            return;
        }

        let before = self.log.through;
        for Evaluation { previous, result } in parcel.evaluations {
            let has_previous = previous.is_some_and(|previous| previous <= self.log.through);
            if result.cursor <= self.log.through || has_previous && result.kind != ResultKind::Baseline {
                self.take_result(result, context);
            }
        }
        if parcel.latest.is_none_or(|latest| latest > self.log.through) {
            return;
        }
        if let Some(progress) = &parcel.progress {
            self.take_progress(progress);
        }
        self.log.make_way_for_new(before, max_bytes, context);
    }
}
