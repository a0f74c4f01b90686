//! The results of graph queries. [`crate::jobs`] describes the machinery that they share with cell queries.
//!
//! A graph query may read several streams. One of its query versions is a stretch of each, and the barriers that begin
//! those stretches carry the same number, the *epoch*. A job runs whole on one worker, or is partitioned over all.

mod commands;
mod computation;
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
mod spread;

pub use computation::Coverage;
pub use page::{GraphPage, GraphRead, Since};
pub(crate) use reader_view::{evaluated_part, part_of};

use crate::catalogue::{made_stream, next_epoch};
use crate::cluster_status::ClusterStatus;
use crate::jobs::{Computation, Computations, Context, Purpose, Readers, SnapshotNeed, Supervision, VersionCheckpoint};
use computation::{Capacity, GraphComputation};
use epoch::Epoch;
use gridtide_model::{EntryIndex, GraphCursor, Position, QueryId, StreamId};
use gridtide_node::NodeId;
use gridtide_proto::internal::{Catalogue, GraphReport, QueryEntry};
use spread::{Loads, Movable, Overload};
use std::collections::{BTreeMap, BTreeSet};

/// What all live computations together keep in memory.
const LIVE_BYTES: usize = 64 << 20;
/// Planning a job takes time on the core's thread, so only so many start in one round of supervision.
const STARTS_PER_ROUND: usize = 128;
/// With more live computations than this for each worker, each is better off whole on one worker than in pieces on all.
const MAX_PARTITIONED_PER_WORKER: usize = 16;

/// Names a query version of a graph query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionKey {
    /// The id of the catalogue's entry.
    query: QueryId,
    epoch: u32,
}

/// How far the live computation of a query has come.
pub(crate) struct LiveStatus {
    pub through: GraphCursor,
    /// The position that it has read up to, in each of the query's streams.
    pub positions: Vec<Position>,
    /// A job has filled its windows and is going on.
    pub is_running: bool,
    /// The index of the stream that the job needs more of.
    pub waits_for: Option<usize>,
    pub workers: Vec<NodeId>,
    /// How many other query groups are in its nest.
    pub nested_with: usize,
}

pub(crate) struct GraphResults {
    pub computations: Computations<VersionKey, GraphComputation>,
    readers: Readers<GraphRead, GraphPage>,
    /// By the id of a query that makes a stream: the cursor up to which that stream has the query's results.
    published: BTreeMap<QueryId, GraphCursor>,
    overload: Overload,
}

impl GraphResults {
    pub fn new() -> GraphResults {
        GraphResults {
            computations: Computations::new(),
            readers: Readers::default(),
            published: BTreeMap::new(),
            overload: Overload::default(),
        }
    }

    /// Brings computations and their jobs in line with the catalogue and the streams' reports.
    pub fn supervise(&mut self, supervision: &mut Supervision, context: &mut Context) {
        self.start_live_computations(context);
        for key in Vec::from_iter(self.computations.live().map(GraphComputation::key)) {
            self.tend_stopgap(key, context);
        }
        let workers = &supervision.workers;
        // Each worker of a split group does the work for the whole window, so a group that is no more than one worker's share
        // of all bindings stays whole.
        let bindings: usize = context.registry.query_groups().map(|(_, group)| group.bindings).sum();
        let even_share = bindings.div_ceil(workers.len().max(1));
        let mut capacity = Capacity {
            bindings_per_worker: even_share.max(context.cluster_status.split_above),
            may_partition: self.computations.live().count() <= MAX_PARTITIONED_PER_WORKER * workers.len(),
            loads: self.loads(workers),
            starts_left: STARTS_PER_ROUND,
        };
        self.tend_nests(&mut capacity, context);
        self.computations.retain(context, |computation, context| {
            computation.supervise(supervision, &mut capacity, context)
        });
        self.computations.index_jobs();
        self.readers.wake_all();
    }

    /// Sees to it that each query version has a live computation until its end is checkpointed.
    fn start_live_computations(&mut self, context: &Context) {
        for (name, query) in &context.catalogue.queries {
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

    fn loads(&self, workers: &[NodeId]) -> Loads {
        let costs_of = |computation| GraphComputation::placed_on(computation).map(|worker| (worker, computation.cost));
        Loads::new(workers, self.computations.all().flat_map(costs_of))
    }

    /// Moves jobs from a worker that has had too much for a while to idler ones.
    pub fn spread(&mut self, workers: &[NodeId]) {
        for computation in self.computations.all_mut() {
            computation.measure();
        }
        let loads = self.loads(workers);
        if !self.overload.has_lasted(loads.overloaded()) {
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
                    worker,
                    cost: computation.cost,
                });
            }
        }
        for (purpose, worker) in loads.moves(movable) {
            if let Some(computation) = self.computations.get_mut(purpose) {
                computation.move_to(worker);
            }
        }
    }

    /// Takes a worker's report on a job.
    pub fn report(&mut self, worker: NodeId, report: GraphReport, context: &mut Context) {
        let max_bytes = self.computations.share_of(LIVE_BYTES);
        let Some(job) = report.job else { return };
        let Some(computation) = self.computations.of_job(job) else {
            return;
        };
        let key = computation.key();
        if computation.is_nest() {
            return self.report_of_nest((key, job), worker, report, max_bytes, context);
        }
        if self.tend_stopgap(key, context) {
            self.computations.index_jobs();
        }
        if let Some(computation) = self.computations.of_job(job) {
            computation.report(job, worker, report, max_bytes, context);
            self.readers.wake(&computation.query_version.name);
        }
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

    /// Where a new leader could continue each query version of a stream.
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

    /// The cursor that a query has reached, once it has made all it can of each stream's log up to these entries.
    pub fn caught_up(
        &self,
        query: &QueryEntry,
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
        let computation = self.latest(query)?;
        computation.has_read(entries).then_some(computation.log.through)
    }
}
