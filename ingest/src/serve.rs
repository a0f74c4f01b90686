//! An ingest node as a process.

use crate::IngestCore;
use gridtide_node::shell::{Services, Shell};
use gridtide_node::{Fault, Setup};

pub fn start(shell: &Shell, setup: Setup) -> Result<Services, Fault> {
    Ok(Services::of(shell.spawn("ingest", IngestCore::open(setup)?)))
}
