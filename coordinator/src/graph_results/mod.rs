//! The results of graph queries. [`crate::jobs`] describes the machinery that they share with cell queries.
//!
//! A graph query may read several streams. One of its query versions is a stretch of each, and the barriers that begin
//! those stretches carry the same number, the *epoch*. A job runs whole on one worker, or is partitioned over all.

mod commands;
mod computation;
mod copy;
mod epoch;
mod execution_mode;
mod job;
mod log;
mod membership_sender;
mod nests;
mod page;
mod read;
mod reader_view;
mod script;

pub(crate) use commands::due_commands;
pub use computation::Coverage;
pub use page::{GraphPage, GraphRead, Since};
pub(crate) use reader_view::{evaluated_part, part_of};

use crate::catalogue::{made_stream, next_epoch};
use crate::cluster_status::ClusterStatus;
use crate::jobs::{
    Computation, Computations, Context, Copies, Purpose, Readers, Requests, SnapshotNeed, Supervision,
    VersionCheckpoint,
};
use crate::spread::{Cost, Loads, Movable, Mover};
use computation::{Capacity, GraphComputation};
use copy::LogCopy;
use epoch::Epoch;
use gridtide_model::{EntryIndex, GraphCursor, QueryId, StreamId};
use gridtide_node::NodeId;
use gridtide_proto::internal::{Catalogue, EntryStatus, GraphReport, LiveStatus, QueryEntry, WorkerLoad};
use std::collections::{BTreeMap, BTreeSet};

/// What all live computations together keep in memory.
const LIVE_BYTES: usize = 64 << 20;
/// Planning a job takes time on the core's thread, so only so many start in one round of supervision.
const STARTS_PER_ROUND: usize = 128;
/// With more running entries than this for each worker, each is better off whole on one worker than in pieces on all.
const MAX_PARTITIONED_PER_WORKER: usize = 16;

/// Names a query version of a graph query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionKey {
    /// The id of the catalogue's entry.
    query: QueryId,
    epoch: u32,
}

pub(crate) struct GraphResults {
    pub computations: Computations<VersionKey, GraphComputation>,
    copies: Copies<LogCopy>,
    pub requests: Requests,
    readers: Readers<GraphRead, GraphPage>,
    /// By the id of a query that makes a stream: the cursor up to which that stream has the query's results.
    published: BTreeMap<QueryId, GraphCursor>,
    mover: Mover<Purpose<VersionKey>>,
}

impl GraphResults {
    pub fn new() -> GraphResults {
        GraphResults {
            computations: Computations::new(),
            copies: Copies::default(),
            requests: Requests::default(),
            readers: Readers::default(),
            published: BTreeMap::new(),
            mover: Mover::default(),
        }
    }

    /// Brings computations and their jobs in line with the catalogue and the streams' reports.
    pub fn supervise(&mut self, supervision: &mut Supervision, context: &mut Context) {
        self.computations.drop_others_entries(context);
        self.start_live_computations(context);
        for key in Vec::from_iter(self.computations.live().map(GraphComputation::key)) {
            self.tend_stopgap(key, context);
        }
        let workers = &supervision.workers;
        // Each worker of a split group does the work for the whole window, so a group that is no more than one worker's share
        // of all bindings stays whole.
        let bindings: usize = context.registry.query_groups().map(|(_, group)| group.bindings).sum();
        let even_share = bindings.div_ceil(workers.len().max(1));
        let entries = context.catalogue.queries.values();
        let running = entries.filter(|entry| entry.graph.is_some() && !entry.paused).count();
        let mut capacity = Capacity {
            bindings_per_worker: even_share.max(context.cluster_status.split_above),
            may_partition: running <= MAX_PARTITIONED_PER_WORKER * workers.len(),
            loads: self.loads(workers, context),
            starts_left: STARTS_PER_ROUND,
        };
        self.tend_nests(&mut capacity, context);
        self.computations.retain(context, |computation, context| {
            computation.supervise(supervision, &mut capacity, context)
        });
        self.computations.index_jobs();
        self.copies.supervise(context);
        self.requests.wake_all();
        self.readers.wake_all();
    }

    /// Sees to it that each query version has a live computation until its end is checkpointed.
    fn start_live_computations(&mut self, context: &Context) {
        for (name, query) in &context.catalogue.queries {
            if !context.computes(query.id()) {
                continue;
            }
            for epoch in Epoch::unfinished(query, context.catalogue, context.cluster_status) {
                let purpose = Purpose::Live(epoch.key());
                if self.computations.get(purpose).is_some() {
                    self.computations.note_needed(purpose, context.now);
                } else {
                    self.computations
                        .insert(purpose, GraphComputation::live(name, &epoch), context.now);
                }
            }
        }
    }

    /// Starts a live computation's stopgap if it needs one, or ends that once it has caught up. Tells whether it started one.
    fn tend_stopgap(&mut self, key: VersionKey, context: &mut Context) -> bool {
        let purpose = Purpose::Stopgap(key);
        let live = self.computations.get(Purpose::Live(key));
        if let Some(stopgap) = self.computations.get(purpose) {
            if live.is_some_and(|live| live.is_behind(stopgap)) {
                self.computations.note_needed(purpose, context.now);
                return false;
            }
            self.computations.remove(purpose, context.post);
        }
        let live = self.computations.get_mut(Purpose::Live(key));
        let Some(stopgap) = live.and_then(|live| live.take_stopgap(context.registry)) else {
            return false;
        };
        self.computations.insert(purpose, stopgap, context.now);
        true
    }

    /// What one query version needs of its snapshots.
    pub fn snapshot_need(&self, entry: &QueryEntry, epoch: u32, context: &Context) -> SnapshotNeed {
        let catalogue = context.catalogue;
        let found = Epoch::find(entry, epoch, catalogue, context.cluster_status);
        let Some(unfinished) = found.filter(|found| !found.is_checkpointed()) else {
            let is_over = Epoch::are_all_known(entry, catalogue, context.cluster_status);
            return if is_over {
                SnapshotNeed::None
            } else {
                SnapshotNeed::Unknown
            };
        };
        let live = self.computations.get(Purpose::Live(unfinished.key()));
        match live.and_then(GraphComputation::running_script) {
            Some(script) => SnapshotNeed::From {
                script,
                checkpoint: unfinished.checkpoint(),
            },
            None => SnapshotNeed::Unknown,
        }
    }

    /// The cost of each of this coordinator's jobs on each of its workers, but for those that are on all workers.
    fn placed_costs(&self) -> impl Iterator<Item = (NodeId, Cost)> + Clone {
        let costs_of = |computation| GraphComputation::placed_on(computation).map(|worker| (worker, computation.cost));
        self.computations.all().flat_map(costs_of)
    }

    /// Adds this coordinator's jobs to the loads of their workers.
    pub fn add_loads(&self, loads: &mut BTreeMap<NodeId, WorkerLoad>) {
        for (worker, cost) in self.placed_costs() {
            let load = loads.entry(worker).or_default();
            load.jobs += 1;
            load.work += cost.work;
            load.bytes += cost.bytes;
        }
    }

    /// What the jobs of all coordinators take of these workers.
    fn loads(&self, workers: &[NodeId], context: &Context) -> Loads {
        let others = Vec::from_iter(context.other_owners());
        let of_others = others.iter().flat_map(|(_, report)| &report.loads);
        let costs = of_others
            .filter(|load| load.jobs > 0)
            .map(|load| (NodeId(load.worker), Cost::of_several(load.work, load.bytes, load.jobs)));
        Loads::new(workers, self.placed_costs().chain(costs)).in_turn(context.rank_among_owners())
    }

    /// Moves jobs from a worker that has had too much for a while to idler ones.
    pub fn spread(&mut self, workers: &[NodeId], context: &Context) {
        for computation in self.computations.all_mut() {
            computation.measure();
        }
        let loads = self.loads(workers, context);
        let has_settled = |purpose| {
            let computation = self.computations.get(purpose);
            computation.is_none_or(|computation| computation.has_settled(context.now))
        };
        // Coordinators that moved their jobs at the same time would overshoot, so each waits for another number of rounds.
        if !self.mover.is_due(&loads, context.rank_among_owners(), has_settled) {
            return;
        }
        let mut movable = Vec::new();
        let live = self.computations.live().map(|live| (Purpose::Live(live.key()), live));
        let nests = self.computations.nests().map(|nest| (Purpose::Nest(nest.key()), nest));
        for (purpose, computation) in live.chain(nests) {
            let placed_on: Vec<NodeId> = computation.placed_on().collect();
            let is_measured = computation.cost.bytes > 0.0 && computation.jobs().is_settled();
            if let [worker] = placed_on[..]
                && is_measured
            {
                movable.push(Movable {
                    job: purpose,
                    node: worker,
                    cost: computation.cost,
                });
            }
        }
        for (purpose, worker) in self.mover.moves(loads, movable) {
            if let Some(computation) = self.computations.get_mut(purpose) {
                computation.move_to(worker);
            }
        }
    }

    /// Takes a worker's report on a job. Returns the id of the job's entry.
    pub fn report(&mut self, worker: NodeId, report: GraphReport, context: &mut Context) -> Option<QueryId> {
        let max_bytes = self.computations.share_of(LIVE_BYTES);
        let job = report.job?;
        let computation = self.computations.of_job(job)?;
        let key = computation.key();
        if computation.is_nest() {
            self.report_of_nest((key, job), worker, report, max_bytes, context);
            return Some(key.query);
        }
        if self.tend_stopgap(key, context) {
            self.computations.index_jobs();
        }
        let computation = self.computations.of_job(job)?;
        computation.report(job, worker, report, max_bytes, context);
        self.readers.wake(&computation.query_version.name);
        self.requests.wake(key.query);
        Some(key.query)
    }

    /// Lets checkpoints follow the results, but not past what a made stream has yet to be given.
    pub fn settle(&mut self, catalogue: &Catalogue) {
        let makers = catalogue.queries.values().filter(|query| made_stream(query).is_some());
        let makers: BTreeSet<QueryId> = makers.map(|query| query.id()).collect();
        self.published.retain(|query, _| makers.contains(query));
        for computation in self.computations.live_mut() {
            let query = computation.query_version.query();
            computation.settle(|cursor| !makers.contains(&query) || self.published.get(&query) >= Some(&cursor));
        }
    }

    /// Where a new owner could continue each query version of a stream.
    pub fn checkpoints(&self, stream: StreamId) -> impl Iterator<Item = VersionCheckpoint> {
        self.computations
            .live()
            .filter_map(move |computation| computation.checkpoint(stream))
    }

    /// The live computation of a query's latest query version.
    fn latest(&self, query: &QueryEntry) -> Option<&GraphComputation> {
        let epoch = query.graph.as_ref()?.epoch;
        self.computations.get(Purpose::Live(VersionKey {
            query: query.id(),
            epoch,
        }))
    }

    pub fn live_status(&self, query: &QueryEntry) -> Option<LiveStatus> {
        self.latest(query).map(GraphComputation::live_status)
    }

    /// The cursor up to which the stream that a query makes has its results.
    pub fn published(&self, query: QueryId) -> Option<GraphCursor> {
        self.published.get(&query).copied()
    }

    /// How far this coordinator has come with an entry.
    pub fn status(&self, query: &QueryEntry, context: &Context) -> EntryStatus {
        let latest = self.latest(query);
        let mut status = EntryStatus {
            live: latest.map(GraphComputation::live_status),
            nest_key: latest.map_or(0, |live| nests::hashed_nest_key(live, context)),
            is_large: latest.is_some_and(|live| live.is_worth_nesting(context.cluster_status)),
            is_level: Epoch::are_all_known(query, context.catalogue, context.cluster_status),
            published: self.published(query.id()).map(Into::into),
            ..EntryStatus::default()
        };
        for epoch in Epoch::unfinished(query, context.catalogue, context.cluster_status) {
            let live = self.computations.get(Purpose::Live(epoch.key()));
            status.is_level &= live.is_some_and(|live| live.log.is_filled() && live.log.through >= epoch.checkpoint());
            status.has_failed |= live.is_some_and(|live| live.failure.is_some() || live.horizon().is_some());
        }
        status
    }
}

/// The cursor that a query has reached, once it has made all it can of each stream's log up to these entries. `live` is the
/// status of its latest query version.
pub(crate) fn caught_up(
    query: &QueryEntry,
    live: Option<LiveStatus>,
    entries: &[EntryIndex],
    catalogue: &Catalogue,
    cluster_status: &ClusterStatus,
) -> Option<GraphCursor> {
    if query.paused {
        return Some(GraphCursor::start_of(next_epoch(query.graph.as_ref()?)));
    }
    if Epoch::latest(query, catalogue, cluster_status)?.is_reopened() {
        // The events since an end of input are for a query version that is still to begin.
        return None;
    }
    let live = live?;
    live.has_read(entries).then(|| live.through())
}
