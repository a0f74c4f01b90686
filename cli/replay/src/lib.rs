//! Computes a query's results again from the folders of a cluster, for `gridtide run --replay`.
//!
//! This reads the coordinators' catalogue and the ingest nodes' logs, so it stands above the roles.

mod cell_query;
mod error;
mod graph_query;
mod recording;
mod stream;

pub use error::ReplayError;
pub use graph_query::{atlas_for, subject_of};
pub use recording::Recording;
