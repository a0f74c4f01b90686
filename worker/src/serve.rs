//! A worker as a process.

use crate::WorkerCore;
use crate::courier::Courier;
use crate::graph_tasks::GraphTasks;
use crate::tasks::Tasks;
use gridtide_node::Setup;
use gridtide_node::shell::{Services, Shell};
use gridtide_proto::internal::JobId;
use gridtide_sparql::Budget;
use std::num::NonZeroUsize;

/// Starts a worker. Jobs of cell queries are spread over `threads` and those of graph queries over as many others, since
/// one may take its whole budget of time. Heartbeats have a thread to themselves.
pub fn start(shell: &Shell, setup: Setup, threads: NonZeroUsize, budget: Budget) -> Services {
    let mut core = WorkerCore::new(&setup, budget);
    let courier = shell.spawn("courier", core.courier.take().expect("a new core has one"));
    let spawn = |(tasks, graph_tasks)| (shell.spawn("tasks", tasks), shell.spawn("graph tasks", graph_tasks));
    let threads: Vec<_> = (0..threads.get()).map(|_| spawn(core.more_tasks(&setup, budget))).collect();
    let membership = shell.spawn("worker", core);
    let services = Services::of(membership.clone());
    let deliver = move |envelope| {
        let of = |job: JobId| &threads[job.number as usize % threads.len()];
        match (Tasks::job_of(&envelope), GraphTasks::job_of(&envelope)) {
            (None, None) if Courier::takes(&envelope) => courier.deliver(envelope),
            (None, None) => membership.deliver(envelope),
            (Some(job), None) => of(job).0.deliver(envelope),
            (None, Some(job)) => of(job).1.deliver(envelope),
            (Some(job), Some(_)) => {
                of(job).0.deliver(envelope.clone());
                of(job).1.deliver(envelope);
            }
        }
    };
    Services { deliver: Box::new(deliver), ..services }
}
