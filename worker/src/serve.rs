//! A worker as a process.

use crate::WorkerCore;
use crate::cell_task::CellTask;
use crate::graph_task::GraphTask;
use crate::recipient::Recipient;
use crate::tasks::Tasks;
use gridtide_node::Setup;
use gridtide_node::shell::{Handle, Services, Shell};
use gridtide_plans::Budget;
use gridtide_proto::internal::JobId;
use std::num::NonZeroUsize;
use xxhash_rust::xxh3::xxh3_64;

/// The threads that run a worker's tasks. All messages of one job go to the same thread.
struct TaskThreads {
    cell: Vec<Handle<Tasks<CellTask>>>,
    graph: Vec<Handle<Tasks<GraphTask>>>,
    /// For users' graph queries that may explode.
    apart: Vec<Handle<Tasks<GraphTask>>>,
}

impl TaskThreads {
    fn of_cell_job(&self, job: JobId) -> &Handle<Tasks<CellTask>> {
        &self.cell[job.number as usize % self.cell.len()]
    }

    fn of_graph_job(&self, job: JobId) -> &Handle<Tasks<GraphTask>> {
        // Jobs of graph queries go to the workers in turn, so one worker's numbers have a pattern.
        let hash = xxh3_64(&job.number.to_le_bytes());
        let threads = if job.runs_apart { &self.apart } else { &self.graph };
        &threads[hash as usize % threads.len()]
    }
}

/// Starts a worker. Jobs of cell queries are spread over `threads`, and jobs of graph queries over as many others,
/// since a graph query may take its whole budget of time. Jobs that run apart have a third set of threads, and
/// heartbeats have a thread to themselves.
pub fn start(shell: &Shell, setup: Setup, threads: NonZeroUsize, budget: Budget) -> Services {
    let mut core = WorkerCore::new(&setup, budget);
    let snapshot_transfer = shell.spawn("snapshots", core.snapshot_transfer.take().expect("a new core has one"));
    let mut task_threads = TaskThreads {
        cell: Vec::new(),
        graph: Vec::new(),
        apart: Vec::new(),
    };
    for _ in 0..threads.get() {
        task_threads
            .cell
            .push(shell.spawn("cell tasks", Tasks::new(&setup, &core.resources)));
        task_threads
            .graph
            .push(shell.spawn("graph tasks", Tasks::new(&setup, &core.resources)));
        task_threads
            .apart
            .push(shell.spawn("tasks apart", Tasks::new(&setup, &core.resources)));
    }
    let presence = shell.spawn("worker", core);
    let services = Services::of(presence.clone());
    let deliver = move |envelope| match Recipient::of(&envelope) {
        Recipient::Presence => presence.deliver(envelope),
        Recipient::SnapshotTransfer => snapshot_transfer.deliver(envelope),
        Recipient::CellTask(job) => task_threads.of_cell_job(job).deliver(envelope),
        Recipient::GraphTask(job) => task_threads.of_graph_job(job).deliver(envelope),
        Recipient::AnyTask(job) => {
            task_threads.of_cell_job(job).deliver(envelope.clone());
            task_threads.of_graph_job(job).deliver(envelope);
        }
    };
    Services {
        deliver: Box::new(deliver),
        ..services
    }
}
