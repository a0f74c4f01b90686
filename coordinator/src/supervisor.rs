//! The leader's computations of both kinds of query, and what they share: the ids of jobs, and the workers' snapshots.

use crate::ReaderId;
use crate::cell_results::CellResults;
use crate::cluster_status::ClusterStatus;
use crate::graph_results::GraphResults;
use crate::jobs::{Context, SnapshotNeed, Subject, Supervision, VersionCheckpoint};
use gridtide_model::{StreamId, VersionId};
use gridtide_node::{NodeId, Post, Timer};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Catalogue, JobId};
use std::time::Duration;

/// How often graph jobs are moved off busy workers, and snapshots are copied and discarded.
const TIDYING_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Supervisor {
    pub cells: CellResults,
    pub graphs: GraphResults,
    last_job: JobId,
    /// Goes into the ids of this leader's snapshots, so that they differ from any that an earlier leader left on a worker.
    leader_tag: u64,
    tidying: Timer,
}

impl Supervisor {
    /// For the leader of this Raft term. `boot` is drawn at random when the node starts.
    pub fn new(term: u64, boot: u64) -> Supervisor {
        Supervisor {
            cells: CellResults::new(),
            graphs: GraphResults::new(),
            last_job: JobId {
                term,
                ..JobId::default()
            },
            leader_tag: xxhash_rust::xxh3::xxh3_64_with_seed(&term.to_le_bytes(), boot),
            tidying: Timer::default(),
        }
    }

    /// Brings computations and their jobs in line with the catalogue and the streams' reports.
    pub fn supervise(&mut self, context: &mut Context) {
        context.cluster_status.note_finished_versions(context.catalogue);
        let mut supervision = Supervision::new(&mut self.last_job, self.leader_tag, context);
        if self.tidying.is_due(context.now, TIDYING_INTERVAL) {
            self.graphs.spread(&supervision.workers);
            let need_of = |subject: Subject| snapshot_need(subject, &self.cells, &self.graphs, context);
            for (worker, orders) in supervision.snapshots.orders(&supervision.workers, need_of) {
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

    /// Where a new leader could continue each query version of a stream.
    pub fn checkpoints(&self, stream: StreamId) -> impl Iterator<Item = VersionCheckpoint> {
        self.cells.checkpoints(stream).chain(self.graphs.checkpoints(stream))
    }

    /// The commands that the computations call for, such as those that record failures.
    pub fn commands(&self, catalogue: &Catalogue, cluster_status: &ClusterStatus) -> Vec<Kind> {
        let mut commands = self.cells.commands(catalogue, cluster_status);
        commands.extend(self.graphs.commands(catalogue, cluster_status));
        commands
    }

    /// Whether any job runs on this worker.
    pub fn uses(&self, worker: NodeId) -> bool {
        self.cells.computations.uses(worker) || self.graphs.computations.uses(worker)
    }

    /// Ends all jobs, when this coordinator no longer leads.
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
