//! Sorts query groups whose windows differ only in length into *nests*, and passes each nest's results to its groups.
//!
//! One job computes a whole nest, and holds each triple once. Nests are only a way to run: each group keeps its own query
//! versions, results, checkpoints and replays, and has a job of its own whenever no nest gives it what it needs.

use super::computation::{Capacity, GraphComputation, NestOrder, Nesting};
use super::epoch::Epoch;
use super::execution_mode::{MAX_NESTED_GROUPS, NestedGroup};
use super::{GraphResults, VersionKey};
use crate::jobs::{Context, Purpose};
use gridtide_model::{Millis, StreamId};
use gridtide_node::NodeId;
use gridtide_plans::Nestable;
use gridtide_proto::internal::{GraphReport, JobId};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

/// A nest has no window that is over this many times shorter than its longest. Such a window would save little, and
/// would wait long for the nest to be filled after a failure.
const MAX_RANGE_RATIO: i64 = 16;
const MAX_NESTED_TEMPLATES: usize = 256;

/// What the groups of a nest must agree in, as far as that is known without planning them.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct NestKey {
    stream: StreamId,
    steps: Vec<i64>,
    quota_millis: Option<u64>,
    /// For a group that runs apart: its template.
    apart: Option<String>,
}

struct Candidate {
    group: NestedGroup,
    nestable: Nestable,
    /// Whether its window is worth a nest.
    is_large: bool,
}

impl Candidate {
    /// `nest` begins with its longest window.
    fn fits(&self, nest: &[Candidate]) -> bool {
        let longest = &nest[0].nestable;
        let templates = || nest.iter().chain([self]).map(|member| member.group.templates.len());
        nest.len() < MAX_NESTED_GROUPS
            && self.nestable.range >= Millis(longest.range.0 / MAX_RANGE_RATIO)
            && longest.contains(&self.nestable)
            && templates().sum::<usize>() <= MAX_NESTED_TEMPLATES
    }
}

/// The nests of two groups or more, each from its longest window.
fn sort_into_nests(mut candidates: Vec<Candidate>) -> Vec<Vec<NestedGroup>> {
    candidates.sort_by_key(|candidate| (Reverse(candidate.nestable.extent()), candidate.group.key));
    let mut nests: Vec<Vec<Candidate>> = Vec::new();
    for candidate in candidates {
        match nests.iter_mut().find(|nest| candidate.fits(nest)) {
            Some(nest) => nest.push(candidate),
            None if candidate.is_large => nests.push(vec![candidate]),
            None => {}
        }
    }
    nests.retain(|nest| nest.len() > 1);
    let groups_of = |nest: Vec<Candidate>| nest.into_iter().map(|member| member.group).collect();
    nests.into_iter().map(groups_of).collect()
}

/// None unless a live computation is of a running query group that has one stream and lasts.
fn nest_key_of(live: &GraphComputation, context: &Context) -> Option<NestKey> {
    let epoch = live.running_epoch(context)?;
    let graph = epoch.query.graph.as_ref()?;
    let ([part], [needs]) = (&epoch.parts[..], &graph.needs[..]) else {
        return None;
    };
    let group = context.registry.query_group(epoch.query.id())?;
    if part.query_version.since().is_some() || group.name.starts_with(gridtide_proto::TIED_PREFIX) {
        return None;
    }
    let first_template = group.templates.first()?;
    Some(NestKey {
        stream: part.stream.id(),
        steps: needs.steps.clone(),
        quota_millis: graph.quota_millis,
        apart: graph.runs_apart.then(|| first_template.key.to_string()),
    })
}

/// A hash of what the groups of a nest agree in, by which the leader gives them one owner. 0 if the group is never nested.
pub(super) fn hashed_nest_key(live: &GraphComputation, context: &Context) -> u64 {
    nest_key_of(live, context).map_or(0, |key| Xxh3DefaultBuilder.hash_one(key))
}

impl GraphResults {
    /// Tells each nest which groups it is to compute, and each group what the nests do for it.
    pub(super) fn tend_nests(&mut self, capacity: &mut Capacity, context: &mut Context) {
        for key in self.known_nests() {
            let has_failed = self.nest(key).is_some_and(|nest| nest.failure.is_some());
            if has_failed && let Some(longest) = self.computations.get_mut(Purpose::Live(key)) {
                longest.nesting.has_outgrown_nests = true;
            }
        }
        let wanted = self.wanted_nests(capacity, context);
        for computation in self.computations.all_mut() {
            computation.nesting.wanted = None;
            computation.cancel_order();
        }
        for groups in wanted {
            self.order_nest(groups, context);
        }

        let is_concerned = |group: &&GraphComputation| group.nesting.is_concerned();
        let concerned = self.computations.all().filter(is_concerned);
        for key in Vec::from_iter(concerned.map(GraphComputation::key)) {
            self.update_nesting(key, context);
        }
        for key in self.known_nests() {
            if !self.nest(key).is_some_and(GraphComputation::has_order) && !self.is_serving(key) {
                self.computations.remove(Purpose::Nest(key), context.post);
            }
            self.computations.note_needed(Purpose::Nest(key), context.now);
        }
    }

    /// A nest is known by the group that has its longest window.
    fn nest(&self, key: VersionKey) -> Option<&GraphComputation> {
        self.computations.get(Purpose::Nest(key))
    }

    fn known_nests(&self) -> Vec<VersionKey> {
        self.computations.nests().map(GraphComputation::key).collect()
    }

    /// Whether any group gets its results from this nest.
    fn is_serving(&self, nest: VersionKey) -> bool {
        self.computations
            .all()
            .any(|group| group.nesting.serving_nest() == Some(nest))
    }

    fn wanted_nests(&mut self, capacity: &mut Capacity, context: &Context) -> Vec<Vec<NestedGroup>> {
        let is_large = |live: &GraphComputation| live.is_worth_nesting(context.cluster_status);
        if !self.computations.live().any(is_large) {
            return Vec::new();
        }
        let mut by_key: BTreeMap<NestKey, Vec<&mut GraphComputation>> = BTreeMap::new();
        for live in self.computations.live_mut() {
            if !live.nesting.avoids_nests()
                && let Some(key) = nest_key_of(live, context)
            {
                by_key.entry(key).or_default().push(live);
            }
        }
        by_key.retain(|_, alike| alike.len() > 1 && alike.iter().any(|live| is_large(live)));

        let mut nests = Vec::new();
        for alike in by_key.into_values() {
            let mut candidates = Vec::new();
            for live in alike {
                if let Some((group, nestable)) = live.nestable(capacity, context.registry) {
                    let is_large = is_large(live);
                    candidates.push(Candidate {
                        group,
                        nestable,
                        is_large,
                    });
                }
            }
            nests.extend(sort_into_nests(candidates));
        }
        nests
    }

    /// Has a nest compute these groups. It is made if it is new.
    fn order_nest(&mut self, groups: Vec<NestedGroup>, context: &Context) {
        let key = groups[0].key;
        let live = |group: &NestedGroup| self.computations.get(Purpose::Live(group.key));
        let has_stopgap = |group: &NestedGroup| self.computations.get(Purpose::Stopgap(group.key)).is_some();
        let Some(longest) = live(&groups[0]) else { return };
        let order = NestOrder {
            after: longest.log.through,
            may_start: groups.iter().filter_map(live).all(|live| live.horizon().is_none()),
            may_change: !groups.iter().any(has_stopgap),
            groups,
        };
        if self.nest(key).is_none() {
            let name = &longest.query_version.name;
            let entry = &context.catalogue.queries[name];
            let Some(epoch) = Epoch::find(entry, key.epoch, context.catalogue, context.cluster_status) else {
                return;
            };
            let nest = GraphComputation::of_nest(name, &epoch);
            self.computations.insert(Purpose::Nest(key), nest, context.now);
        }
        for group in &order.groups {
            if let Some(live) = self.computations.get_mut(Purpose::Live(group.key)) {
                live.nesting.wanted = Some(key);
            }
        }
        if let Some(nest) = self.computations.get_mut(Purpose::Nest(key)) {
            nest.take_order(order);
        }
    }

    /// Brings up to date what a group's computations know of their nests, and the nests of the group.
    fn update_nesting(&mut self, key: VersionKey, context: &Context) {
        for purpose in [Purpose::Live(key), Purpose::Stopgap(key)] {
            let Some(group) = self.computations.get(purpose) else {
                continue;
            };
            let Nesting { wanted, .. } = group.nesting;
            let nests = [wanted, group.nesting.serving_nest()];
            let service = nests
                .into_iter()
                .flatten()
                .find_map(|nest| self.nest(nest)?.service_for(group, context));
            let is_awaited = wanted
                .and_then(|nest| self.nest(nest))
                .is_some_and(|nest| nest.is_awaited_by(group, context));
            if let Some(group) = self.computations.get_mut(purpose) {
                group.nesting.service = service;
                group.nesting.is_awaited = is_awaited;
            }
        }
        let reached = self.computations.get(Purpose::Live(key)).map(GraphComputation::reached);
        if let Some(reached) = reached {
            for nest in self.computations.nests_mut() {
                nest.note_reached(key, reached);
            }
        }
    }

    /// Takes a worker's report on a job of the nest `key`. Each group keeps up to `max_bytes` of its results.
    pub(super) fn report_of_nest(
        &mut self,
        (key, job): (VersionKey, JobId),
        worker: NodeId,
        report: GraphReport,
        max_bytes: usize,
        context: &mut Context,
    ) {
        let Some(nest) = self.computations.get_mut(Purpose::Nest(key)) else {
            return;
        };
        for parcel in nest.take_report_of_nest(job, worker, report, context) {
            let key = parcel.group.key;
            if let Some(live) = self.computations.get_mut(Purpose::Live(key)) {
                live.note_dropped(&parcel);
            }
            if self.tend_stopgap(key, context) {
                self.computations.index_jobs();
            }
            if let Some(stopgap) = self.computations.get_mut(Purpose::Stopgap(key)) {
                stopgap.take_parcel(parcel.clone(), max_bytes, context);
            }
            if let Some(live) = self.computations.get_mut(Purpose::Live(key)) {
                live.take_parcel(parcel, max_bytes, context);
                self.readers.wake(&live.query_version.name);
                self.requests.wake(key.query);
            }
            self.update_nesting(key, context);
        }
    }
}
