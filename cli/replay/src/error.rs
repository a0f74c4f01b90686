//! What stops a replay.

use gridtide_storage::StorageError;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Output(#[from] io::Error),
    #[error("{0}")]
    Missing(String),
    #[error("query {0} has failed: {1}")]
    Failed(String, gridtide_plans::Failure),
}
