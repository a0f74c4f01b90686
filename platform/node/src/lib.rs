//! What the three roles share.
//!
//! Each role is a [`Core`]: messages and ticks go in, messages come out, and time is passed in. A [`shell`] runs a
//! core on its own thread and carries its messages over gRPC. A simulation runs the same cores with neither.

mod bundle;
mod core;
mod error;
mod identity;
mod post;
mod presence;
mod protocol;
mod readings;
pub mod shell;

pub use crate::core::{Core, HEARTBEAT, Now, ROUNDS_IN_FLIGHT, Setup, TICK, Timer, Tuning, Watched};
pub use bundle::{bundle, unbundle};
pub use error::Fault;
pub use gridtide_proto::NodeId;
pub use identity::Identity;
pub use post::{Carrier, Lane, Letter, Post};
pub use presence::Presence;
pub use protocol::{PROTOCOL, VERSION, protocol_conflict};
pub use readings::{Delays, Readings};
