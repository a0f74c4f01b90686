//! A coordinator as a process.

use crate::{CoordinatorCore, api};
use gridtide_node::Fault;
use gridtide_node::shell::{NodeOptions, Shell};
use gridtide_proto::v1::Role;
use std::convert::Infallible;
use std::time::Duration;
use tonic::service::Routes;

/// Runs a coordinator until it fails. A subscriber that takes nothing for `subscriber_timeout` is cut off. `extend` is
/// given the node's address, and may add services.
pub async fn serve(
    options: NodeOptions,
    subscriber_timeout: Duration,
    extend: impl FnOnce(&str, Routes) -> Result<Routes, String>,
) -> Result<Infallible, Fault> {
    let (shell, setup) = Shell::open(options, Role::Coordinator).await?;
    let address = setup.address.clone();
    let core = shell.spawn("coordinator", CoordinatorCore::open(setup)?);
    let routes =
        extend(&address, api::routes(core.clone(), shell.health(), subscriber_timeout)).map_err(Fault::Unusable)?;
    Err(shell.serve(routes, move |envelope| core.deliver(envelope)).await)
}
