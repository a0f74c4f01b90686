//! The API's answers as people read them, for the command line and the gateway.
//!
//! [`deliver`] passes a subscription's results to the writers that `gridtide run` uses too, so their bytes agree.

mod current;
pub mod described;
mod received;
mod tables;
pub mod users;

pub use current::Current;
pub use received::{deliver, deliver_all, table_of};
pub use tables::{Follower, TableCache, fetch_table, fit_to_cluster, schema_of};
