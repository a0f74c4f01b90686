//! Runs a coordinator in a process: its core on a thread of its own, and the gRPC services that call that core.

use crate::{CoordinatorCore, api};
use gridtide_node::shell::{Services, Shell};
use gridtide_node::{Fault, Setup};
use std::time::Duration;

/// What a coordinator allows its clients.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A subscriber that takes nothing for this long is cut off.
    pub subscriber_timeout: Duration,
    pub max_subscriptions: usize,
    pub max_queries: u64,
    /// The memory that the registered queries may take on one coordinator and all workers, as estimated.
    pub max_query_bytes: u64,
}

/// Opens the coordinator's folder, starts its core, and returns the services to serve.
pub fn start(shell: &Shell, setup: Setup, limits: Limits) -> Result<Services, Fault> {
    let core = shell.spawn("coordinator", CoordinatorCore::open(setup)?);
    Ok(api::services(core, shell, limits))
}
