//! A worker as a process.

use crate::WorkerCore;
use crate::cell_task::CellTask;
use crate::graph_task::GraphTask;
use crate::recipient::Recipient;
use crate::snapshot_transfer::SnapshotTransfer;
use crate::tasks::Tasks;
use gridtide_node::Setup;
use gridtide_node::shell::{Handle, Services, Shell};
use gridtide_plans::Budget;
use gridtide_proto::internal::{Envelope, JobId};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// The threads of a worker. All messages of one job go to the same thread.
struct Threads {
    presence: Handle<WorkerCore>,
    snapshot_transfer: Handle<SnapshotTransfer>,
    cell: Vec<Handle<Tasks<CellTask>>>,
    graph: Vec<Handle<Tasks<GraphTask>>>,
    /// For users' graph queries that may explode.
    apart: Vec<Handle<Tasks<GraphTask>>>,
}

/// Names one of the [`Threads`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Thread {
    Presence,
    SnapshotTransfer,
    Cell(usize),
    Graph(usize),
    Apart(usize),
}

impl Threads {
    fn of_cell_job(&self, job: JobId) -> Thread {
        Thread::Cell(job.number as usize % self.cell.len())
    }

    fn of_graph_job(&self, job: JobId) -> Thread {
        // Jobs of graph queries go to the workers in turn, so one worker's numbers have a pattern.
        let hash = xxh3_64(&job.number.to_le_bytes()) as usize;
        if job.runs_apart {
            Thread::Apart(hash % self.apart.len())
        } else {
            Thread::Graph(hash % self.graph.len())
        }
    }

    /// The letters for each thread that has any.
    fn sort(&self, envelopes: Vec<Envelope>) -> BTreeMap<Thread, Vec<Envelope>> {
        let mut by_thread: BTreeMap<Thread, Vec<Envelope>> = BTreeMap::new();
        for envelope in envelopes {
            let thread = match Recipient::of(&envelope) {
                Recipient::Presence => Thread::Presence,
                Recipient::SnapshotTransfer => Thread::SnapshotTransfer,
                Recipient::CellTask(job) => self.of_cell_job(job),
                Recipient::GraphTask(job) => self.of_graph_job(job),
                Recipient::AnyTask(job) => {
                    let copy = envelope.clone();
                    by_thread.entry(self.of_cell_job(job)).or_default().push(copy);
                    self.of_graph_job(job)
                }
            };
            by_thread.entry(thread).or_default().push(envelope);
        }
        by_thread
    }

    async fn deliver(self: Arc<Self>, envelopes: Vec<Envelope>) {
        for (thread, envelopes) in self.sort(envelopes) {
            match thread {
                Thread::Presence => self.presence.deliver(envelopes).await,
                Thread::SnapshotTransfer => self.snapshot_transfer.deliver(envelopes).await,
                Thread::Cell(index) => self.cell[index].deliver(envelopes).await,
                Thread::Graph(index) => self.graph[index].deliver(envelopes).await,
                Thread::Apart(index) => self.apart[index].deliver(envelopes).await,
            }
        }
    }
}

/// Starts a worker. Jobs of cell queries are spread over `threads`, and jobs of graph queries over as many others,
/// since a graph query may take its whole budget of time. Jobs that run apart have a third set of threads, and
/// heartbeats have a thread to themselves.
pub fn start(shell: &Shell, setup: Setup, threads: NonZeroUsize, budget: Budget) -> Services {
    let mut core = WorkerCore::new(&setup, budget);
    let snapshot_transfer = shell.spawn("snapshots", core.snapshot_transfer.take().expect("a new core has one"));
    let mut cell = Vec::new();
    let mut graph = Vec::new();
    let mut apart = Vec::new();
    for _ in 0..threads.get() {
        cell.push(shell.spawn("cell tasks", Tasks::new(&setup, &core.resources)));
        graph.push(shell.spawn("graph tasks", Tasks::new(&setup, &core.resources)));
        apart.push(shell.spawn("tasks apart", Tasks::new(&setup, &core.resources)));
    }
    let presence = shell.spawn("worker", core);
    let threads = Arc::new(Threads {
        presence: presence.clone(),
        snapshot_transfer,
        cell,
        graph,
        apart,
    });
    Services {
        deliver: Box::new(move |envelopes| Box::pin(threads.clone().deliver(envelopes))),
        ..Services::of(presence)
    }
}
