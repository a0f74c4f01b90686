//! An ingest node as a process.

use crate::IngestCore;
use gridtide_node::Fault;
use gridtide_node::shell::{NodeOptions, Shell};
use gridtide_proto::v1::Role;
use std::convert::Infallible;
use tonic::service::Routes;

/// Runs an ingest node until it fails.
pub async fn serve(options: NodeOptions) -> Result<Infallible, Fault> {
    let (shell, setup) = Shell::open(options, Role::Ingest).await?;
    let core = shell.spawn("ingest", IngestCore::open(setup)?);
    Err(shell.serve(Routes::default(), move |envelope| core.deliver(envelope)).await)
}
