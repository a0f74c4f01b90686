//! The results of cell queries. [`crate::jobs`] describes the machinery that they share with graph queries.
//!
//! A job of a cell query runs on every worker that owns a shard, and is merged here. It computes a whole query group:
//! the queries that differ only in `k` and `within`. A reader makes its own query's results of the group's.

mod computation;
mod copy;
mod headway;
mod job;
mod log;
mod page;
mod read;
mod stretch;
mod view;

pub(crate) use log::cause_of;
pub use page::{Gap, Members, Page, PageBaseline, Read};
pub use view::Shared;
pub(crate) use view::View;

use crate::cluster_status::ClusterStatus;
use crate::jobs::{
    Computation, Computations, Context, Copies, Purpose, Readers, Requests, SnapshotNeed, Supervision,
    VersionCheckpoint,
};
use crate::known_versions::is_finished;
use crate::registry::Registry;
use computation::CellComputation;
use copy::Results;
use gridtide_model::{BarrierId, GraphCursor, Position, QueryId, StreamId, VersionId};
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{
    Catalogue, CellFailure, Checkpoint, Cut, EntryStatus, LiveStatus, QueryEntry, QueryVersion, RoundDone, StreamEntry,
};
use headway::Headway;
use std::collections::BTreeMap;

/// The rows that all live computations together keep in memory: about 40 MB.
const LIVE_ROWS: usize = 1 << 20;

/// Names a query version of a cell query. Each stream numbers its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionKey {
    stream: StreamId,
    query_version: VersionId,
}

impl VersionKey {
    fn live(stream: StreamId, query_version: VersionId) -> Purpose<VersionKey> {
        Purpose::Live(VersionKey { stream, query_version })
    }
}

/// A query version that may need a live computation.
struct Wanted<'a> {
    /// The name of the query group.
    name: &'a str,
    stream: &'a StreamEntry,
    version: &'a QueryVersion,
    /// What the running queries of the group need, if there are any.
    view: Option<View>,
}

/// A query version that can go no further than a position.
struct Failed {
    /// The name and the id of the query group.
    name: String,
    group_id: QueryId,
    query_version: VersionId,
    impasse: Impasse,
}

/// The position past which a query version cannot be computed, and why.
struct Impasse {
    position: Position,
    reason: String,
}

pub(crate) struct CellResults {
    pub computations: Computations<VersionKey, CellComputation>,
    copies: Copies<Results>,
    pub requests: Requests,
    readers: Readers<Read, Page>,
    /// The failures that the last round of supervision found.
    failed: Vec<Failed>,
}

impl CellResults {
    pub fn new() -> CellResults {
        CellResults {
            computations: Computations::new(),
            copies: Copies::default(),
            requests: Requests::default(),
            readers: Readers::default(),
            failed: Vec::new(),
        }
    }

    /// Brings computations and their jobs in line with the catalogue and the streams' reports.
    pub fn supervise(&mut self, supervision: &mut Supervision, context: &mut Context) {
        self.computations.drop_others_entries(context);
        self.start_live_computations(context);
        self.share_headway();
        self.computations.retain(context, |computation, context| {
            computation.supervise(supervision, context)
        });
        self.computations.index_jobs();
        self.copies.supervise(context);
        self.requests.wake_all();
        self.readers.wake_all();
    }

    /// Tells each job how far the rounds of all jobs on its stream have come.
    fn share_headway(&mut self) {
        let mut by_stream: BTreeMap<StreamId, Headway> = BTreeMap::new();
        for computation in self.computations.all() {
            let headway = by_stream.entry(computation.stream).or_default();
            for job in computation.jobs().iter() {
                headway.include(job.headway);
            }
        }
        for computation in self.computations.all_mut() {
            let headway = by_stream[&computation.stream];
            for job in computation.jobs_mut().iter_mut() {
                job.headway = headway;
            }
        }
    }

    fn start_live_computations(&mut self, context: &mut Context) {
        self.failed.clear();
        let catalogue = context.catalogue;
        for (name, group) in &catalogue.queries {
            if group.graph.is_some() || !context.computes(group.id()) {
                continue;
            }
            let Context {
                registry,
                cluster_status,
                post,
                now,
                ..
            } = context;
            let stream = &catalogue.streams[&group.streams[0]];
            let Some(status) = cluster_status.streams.get(&stream.id()) else {
                continue;
            };
            let view = View::of_query_group(registry, group.id());
            for version in status.versions.unfinished_of(group.id()) {
                let wanted = Wanted {
                    name,
                    stream,
                    version,
                    view,
                };
                if let Err(impasse) = self.keep_live(wanted, registry, post, *now) {
                    self.failed.push(Failed {
                        name: name.clone(),
                        group_id: group.id(),
                        query_version: version.id(),
                        impasse,
                    });
                }
            }
        }
    }

    /// Sees to it that a query version has a live computation until its end is checkpointed.
    fn keep_live(&mut self, wanted: Wanted, registry: &Registry, post: &mut Post, now: Now) -> Result<(), Impasse> {
        let Wanted {
            name,
            stream,
            version,
            view,
        } = wanted;
        if is_checkpointed(stream, version) {
            return Ok(());
        }
        let purpose = VersionKey::live(stream.id(), version.id());
        self.computations.note_needed(purpose, now);
        if let Some(known) = self.computations.get(purpose) {
            if let Some(reason) = &known.failure {
                return Err(Impasse {
                    position: known.results.log.through,
                    reason: reason.clone(),
                });
            }
            // A query version that has ended keeps its view. A reader that this does not serve gets a replay.
            if version.end.is_some() || view.is_none_or(|view| known.results.view == view) {
                return Ok(());
            }
        }

        let mut from = match stream.checkpoint(version.id()) {
            Some(checkpoint) if checkpoint.through() >= version.kept_after() => *checkpoint,
            _ => Checkpoint {
                through: version.kept_after,
                cause: version.start,
                ..Checkpoint::default()
            },
        };
        if version.end_position().is_some_and(|end| from.through() >= end) {
            return Ok(());
        }
        if let Some(outdated) = self.computations.remove(purpose, post) {
            from = outdated.continuation();
        }
        let Some(view) = view.or_else(|| View::of_last_to_run(registry, version.query_id())) else {
            return Ok(());
        };
        let computation = CellComputation::new(name, stream.id(), version, view, from).map_err(|reason| Impasse {
            position: from.through(),
            reason,
        })?;
        self.computations.insert(purpose, computation, now);
        Ok(())
    }

    /// Takes a worker's answer to one round of a job. Returns the id of the job's query group.
    pub fn round_done(&mut self, worker: NodeId, done: RoundDone, context: &mut Context) -> Option<QueryId> {
        let max_rows = self.computations.share_of(LIVE_ROWS);
        let job = done.job?;
        let computation = self.computations.of_job(job)?;
        if computation.round_done(job, worker, done, max_rows, context) {
            self.readers.wake(&computation.name);
            self.requests.wake(computation.entry());
        }
        Some(computation.entry())
    }

    /// The commands that record what has failed, of the entries that this coordinator owns.
    pub fn failures(&self, context: &Context) -> Vec<Kind> {
        let owned = self.failed.iter().filter(|failed| context.owns(failed.group_id));
        let failures = owned.filter_map(|failed| failed.unrecorded(context.catalogue, context.cluster_status));
        failures.map(Kind::FailCells).collect()
    }

    /// Where a new owner could continue each query version of a stream.
    pub fn checkpoints(&self, stream: StreamId) -> impl Iterator<Item = VersionCheckpoint> {
        let key = |query_version| VersionKey { stream, query_version };
        let live = self.computations.live_within(key(VersionId::MIN)..=key(VersionId::MAX));
        live.filter_map(|computation| {
            Some(VersionCheckpoint {
                query: computation.entry(),
                query_version: computation.results.query_version,
                checkpoint: computation.checkpoint()?,
            })
        })
    }

    /// How far this coordinator has come with a query group.
    pub fn status(&self, group: &QueryEntry, catalogue: &Catalogue, cluster_status: &ClusterStatus) -> EntryStatus {
        let mut status = EntryStatus::default();
        let stream = &catalogue.streams[&group.streams[0]];
        let Some(reported) = cluster_status.streams.get(&stream.id()) else {
            return status;
        };
        let live = |version: &QueryVersion| self.computations.get(VersionKey::live(stream.id(), version.id()));
        let latest = reported.query_versions_of(group.id()).last().and_then(live);
        status.live = latest
            .filter(|latest| latest.results.log.is_filled())
            .map(|latest| LiveStatus {
                version: latest.results.query_version.0,
                through: Some(GraphCursor::at_position(latest.results.log.through).into()),
                is_running: latest.jobs().serving().is_some(),
                ..LiveStatus::default()
            });
        let is_level = |version: &QueryVersion| {
            let checkpoint = stream.checkpoint(version.id()).copied().unwrap_or_default();
            let log = live(version).map(|live| &live.results.log);
            is_finished(stream, version)
                || log.is_some_and(|log| log.is_filled() && log.through >= checkpoint.through())
        };
        status.is_level = reported.versions.unfinished_of(group.id()).all(is_level);
        status.has_failed = self.failed.iter().any(|failed| failed.group_id == group.id());
        status
    }

    /// What one query version of a query group needs of its snapshots.
    pub fn snapshot_need(&self, group: &QueryEntry, query_version: VersionId, context: &Context) -> SnapshotNeed {
        let stream = &context.catalogue.streams[&group.streams[0]];
        let Some(status) = context.cluster_status.streams.get(&stream.id()) else {
            return SnapshotNeed::Unknown;
        };
        let is_over = match context
            .cluster_status
            .query_version(stream.id(), group.id(), query_version)
        {
            Some(version) => is_checkpointed(stream, version),
            None => query_version <= status.report.last_query_version(),
        };
        if is_over {
            return SnapshotNeed::None;
        }
        let live = self.computations.get(VersionKey::live(stream.id(), query_version));
        let running = live.filter(|live| live.jobs().serving().is_some());
        match running.zip(stream.checkpoint(query_version)) {
            Some((live, checkpoint)) => SnapshotNeed::From {
                script: live.script,
                checkpoint: GraphCursor::at_position(checkpoint.through()),
            },
            None => SnapshotNeed::Unknown,
        }
    }
}

/// Whether the catalogue knows that a query version has been computed to its end, or to its failure.
fn is_checkpointed(stream: &StreamEntry, version: &QueryVersion) -> bool {
    let Some(checkpoint) = stream.checkpoint(version.id()) else {
        return false;
    };
    checkpoint.finished || version.end_position().is_some_and(|end| checkpoint.through() >= end)
}

impl Failed {
    /// The command that records this failure. None if the catalogue has it already, or its query version is gone.
    fn unrecorded(&self, catalogue: &Catalogue, cluster_status: &ClusterStatus) -> Option<CellFailure> {
        let group = catalogue
            .queries
            .get(&self.name)
            .filter(|group| group.id() == self.group_id)?;
        let stream = &catalogue.streams[&group.streams[0]];
        if stream.cut(self.query_version).is_some() {
            return None;
        }
        let version = cluster_status.query_version(stream.id(), group.id(), self.query_version)?;
        let last_barrier = cluster_status.streams.get(&stream.id())?.report.last_barrier;
        Some(CellFailure {
            name: self.name.clone(),
            query: group.id,
            query_version: version.id,
            cut: Some(Cut {
                last: Some(GraphCursor::at_position(self.impasse.position).into()),
                reason: self.impasse.reason.clone(),
                barrier: BarrierId::START.0,
            }),
            is_open_at: version.end.is_none().then_some(last_barrier),
        })
    }
}
