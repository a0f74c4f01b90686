//! A coordinator as a process.

use crate::{CoordinatorCore, api};
use gridtide_node::Fault;
use gridtide_node::shell::{NodeOptions, Shell};
use gridtide_proto::v1::Role;
use std::convert::Infallible;
use std::time::Duration;

/// Runs a coordinator until it fails. A subscriber that takes nothing for `subscriber_timeout` is cut off.
pub async fn serve(options: NodeOptions, subscriber_timeout: Duration) -> Result<Infallible, Fault> {
    let (shell, setup) = Shell::open(options, Role::Coordinator).await?;
    let core = shell.spawn("coordinator", CoordinatorCore::open(setup)?);
    let routes = api::routes(core.clone(), shell.health(), subscriber_timeout);
    Err(shell.serve(routes, move |envelope| core.deliver(envelope)).await)
}
