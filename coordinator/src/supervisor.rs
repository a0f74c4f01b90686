//! One coordinator's computations of both kinds of query, and what they share: the ids of jobs, the workers' snapshots, and
//! the report that the other coordinators get.

use crate::ReaderId;
use crate::cell_results::CellResults;
use crate::graph_results::GraphResults;
use crate::jobs::{Context, SnapshotNeed, Subject, Supervision};
use crate::reconciler::{has_moved, members};
use crate::spread::{SPREADING_INTERVAL, smoothed};
use gridtide_model::{QueryId, VersionId};
use gridtide_node::{NodeId, Post, Timer};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{
    Command, CopyPiece, CopyRequest, EntryStatus, GraphReport, JobId, MovedCheckpoint, OwnerReport, QueryEntry,
    RoundDone, WorkerLoad,
};
use gridtide_proto::v1::Role;
use prost::Message;
use std::collections::BTreeMap;

/// Taking a worker's message costs about as much as this many bytes of one do.
const MESSAGE_WORK: usize = 100;

/// What merging an entry's results costs, in bytes of workers' messages.
#[derive(Default)]
struct MergeWork {
    /// In this round of spreading.
    latest: usize,
    /// In each of the earlier ones, smoothed.
    usual: f64,
}

pub(crate) struct Supervisor {
    pub cells: CellResults,
    pub graphs: GraphResults,
    last_job: JobId,
    /// By the id of an entry.
    work: BTreeMap<QueryId, MergeWork>,
    tidying: Timer,
}

impl Supervisor {
    pub fn new(session: u64) -> Supervisor {
        Supervisor {
            cells: CellResults::new(),
            graphs: GraphResults::new(),
            last_job: JobId {
                session,
                ..JobId::default()
            },
            work: BTreeMap::new(),
            tidying: Timer::default(),
        }
    }

    /// Brings computations and their jobs in line with the catalogue and the streams' reports.
    pub fn supervise(&mut self, is_leading: bool, context: &mut Context) {
        context.cluster_status.note_finished_versions(context.catalogue);
        let mut supervision = Supervision::new(&mut self.last_job, context);
        if self.tidying.is_due(context.now, SPREADING_INTERVAL) {
            self.work.retain(|entry, _| context.computes(*entry));
            for work in self.work.values_mut() {
                work.usual = smoothed(work.usual, std::mem::take(&mut work.latest) as f64);
            }
            self.graphs.spread(&supervision.workers, context);

            // Only the leader knows that an entry is gone, and not merely newer than its copy of the catalogue.
            let is_in_charge_of = |entry: QueryId| match context.catalogue.owner_of(entry) {
                Some(_) => context.owns(entry) && context.catalogue.successor_of(entry).is_none(),
                None => is_leading && context.catalogue.queries.values().all(|known| known.id() != entry),
            };
            let need_of = |subject: Subject| snapshot_need(subject, &self.cells, &self.graphs, context);
            for (worker, orders) in supervision
                .snapshots
                .orders(&supervision.workers, is_in_charge_of, need_of)
            {
                context.post.send(worker, Body::SnapshotOrders(orders));
            }
        }
        self.cells.supervise(&mut supervision, context);
        self.graphs.supervise(&mut supervision, context);
    }

    /// Answers the readers for which there is something to read.
    pub fn serve_readers(&mut self, context: &mut Context) {
        self.cells.serve_readers(context);
        self.graphs.serve_readers(context);
    }

    /// Ends a reader's replay, if it has one.
    pub fn forget_reader(&mut self, reader: ReaderId, post: &mut Post) {
        self.cells.computations.forget_reader(reader, post);
        self.graphs.computations.forget_reader(reader, post);
    }

    /// Takes a node's word that its part of a job has ended.
    pub fn broken(&mut self, job: JobId, reason: &str, context: &mut Context) {
        self.cells.computations.broken(job, reason, context);
        self.graphs.computations.broken(job, reason, context);
    }

    pub fn round_done(&mut self, worker: NodeId, done: RoundDone, context: &mut Context) {
        let bytes = done.changes.len();
        let entry = self.cells.round_done(worker, done, context);
        self.count_work(entry, bytes);
    }

    pub fn graph_report(&mut self, worker: NodeId, report: GraphReport, context: &mut Context) {
        let bytes = report.encoded_len();
        let entry = self.graphs.report(worker, report, context);
        self.count_work(entry, bytes);
    }

    fn count_work(&mut self, entry: Option<QueryId>, bytes: usize) {
        if let Some(entry) = entry {
            self.work.entry(entry).or_default().latest += MESSAGE_WORK + bytes;
        }
    }

    /// Takes another coordinator's request for the results of one of this one's entries.
    pub fn copy_request(&mut self, from: NodeId, request: CopyRequest, context: &Context) {
        let requests = match context.catalogue.queries.get(&request.name) {
            Some(entry) if entry.graph.is_some() => &mut self.graphs.requests,
            Some(_) => &mut self.cells.requests,
            // The other coordinator will learn that the entry is gone.
            None => return,
        };
        requests.add(from, request, context.now);
    }

    pub fn copy_piece(&mut self, piece: CopyPiece, context: &mut Context) {
        if self.graphs.has_copy(piece.key.unwrap_or_default()) {
            self.graphs.take_piece(piece, context);
        } else {
            self.cells.take_piece(piece, context);
        }
    }

    /// The checkpoints of this coordinator's entries that the catalogue lacks.
    pub fn moved_checkpoints(&mut self, context: &Context) -> Vec<MovedCheckpoint> {
        self.graphs.settle(context.catalogue);
        let mut moved = Vec::new();
        for stream in context.catalogue.streams.values() {
            for present in self
                .cells
                .checkpoints(stream.id())
                .chain(self.graphs.checkpoints(stream.id()))
            {
                if context.owns(present.query) && has_moved(stream, present.query_version, &present.checkpoint) {
                    moved.push(MovedCheckpoint {
                        stream: stream.id,
                        query_version: present.query_version.0,
                        checkpoint: Some(present.checkpoint),
                    });
                }
            }
        }
        moved
    }

    /// The commands that record the failures of this coordinator's entries.
    pub fn failures(&self, context: &Context) -> Vec<Kind> {
        let mut commands = self.cells.failures(context);
        commands.extend(self.graphs.failures(context));
        commands
    }

    /// The worker of each task of each job.
    pub fn workers(&self) -> impl Iterator<Item = NodeId> {
        self.cells
            .computations
            .workers()
            .chain(self.graphs.computations.workers())
    }

    /// What the other coordinators are told with each heartbeat. A leader records its checkpoints and failures itself.
    pub fn report(&mut self, is_leading: bool, context: &Context) -> OwnerReport {
        let mut report = OwnerReport {
            session: self.last_job.session,
            as_of: context.index.0,
            is_leaving: context.cluster_status.is_leaving,
            ..OwnerReport::default()
        };
        let is_alone = members(context.catalogue, Role::Coordinator).nth(1).is_none();
        if is_alone {
            return report;
        }
        let computed = context
            .catalogue
            .queries
            .values()
            .filter(|entry| context.computes(entry.id()));
        report.entries = computed.map(|entry| self.status(entry, context)).collect();
        report.entries.sort_unstable_by_key(|status| status.query);
        if !is_leading {
            report.checkpoints = self.moved_checkpoints(context);
            let failures = self.failures(context).into_iter();
            report.failures = failures.map(|kind| Command { kind: Some(kind) }).collect();
        }

        let mut loads: BTreeMap<NodeId, WorkerLoad> =
            self.workers().map(|worker| (worker, WorkerLoad::default())).collect();
        self.graphs.add_loads(&mut loads);
        let with_worker = |(worker, load): (NodeId, WorkerLoad)| WorkerLoad {
            worker: worker.0,
            ..load
        };
        report.loads = loads.into_iter().map(with_worker).collect();
        let status = &context.cluster_status;
        report.suspects = status.own_suspects(context.now).map(|worker| worker.0).collect();
        report.delay_micros = status.delay(context.now).map(|delay| delay.as_micros() as u64);
        report
    }

    fn status(&self, entry: &QueryEntry, context: &Context) -> EntryStatus {
        let status = if entry.graph.is_some() {
            self.graphs.status(entry, context)
        } else {
            self.cells.status(entry, context.catalogue, context.cluster_status)
        };
        EntryStatus {
            query: entry.id,
            work: self.work.get(&entry.id()).map_or(0.0, |work| work.usual),
            ..status
        }
    }

    /// Ends all jobs, when the session ends.
    pub fn stop(mut self, post: &mut Post) {
        self.cells.computations.stop(post);
        self.graphs.computations.stop(post);
    }
}

/// Which snapshots of a query version are still of use.
fn snapshot_need(subject: Subject, cells: &CellResults, graphs: &GraphResults, context: &Context) -> SnapshotNeed {
    let mut entries = context.catalogue.queries.values();
    let Some(entry) = entries.find(|entry| entry.id() == subject.query) else {
        return SnapshotNeed::None;
    };
    // A graph query's versions are known by their epochs, and a cell query's by their ids in its one stream.
    if entry.graph.is_some() {
        graphs.snapshot_need(entry, subject.version as u32, context)
    } else {
        cells.snapshot_need(entry, VersionId(subject.version), context)
    }
}
