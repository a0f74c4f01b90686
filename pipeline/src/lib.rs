//! The routers, operators and mergers of a cluster, wired together in one process with no network and no disk.

mod replay;
mod threads;

pub use replay::{Recording, ReplayError};
pub use threads::{Feeder, Plan, run};
