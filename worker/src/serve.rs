//! A worker as a process.

use crate::WorkerCore;
use crate::tasks::Tasks;
use gridtide_node::Fault;
use gridtide_node::shell::{NodeOptions, Shell};
use gridtide_proto::v1::Role;
use std::convert::Infallible;
use std::num::NonZeroUsize;
use tonic::service::Routes;

/// Runs a worker until it fails. Jobs are spread over `threads`, and heartbeats have a thread to themselves.
pub async fn serve(options: NodeOptions, threads: NonZeroUsize) -> Result<Infallible, Fault> {
    let (shell, setup) = Shell::open(options, Role::Worker).await?;
    let core = WorkerCore::new(&setup);
    let tasks: Vec<_> = (0..threads.get()).map(|_| shell.spawn("tasks", core.more_tasks())).collect();
    let membership = shell.spawn("worker", core);
    let deliver = move |envelope| match Tasks::job_of(&envelope) {
        Some(job) => tasks[job.number as usize % tasks.len()].deliver(envelope),
        None => membership.deliver(envelope),
    };
    Err(shell.serve(Routes::default(), deliver).await)
}
