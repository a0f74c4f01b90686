//! What can go wrong with a folder. A node stops on any of these rather than risk a wrong result.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {path}: {cause}{}", remedy(cause))]
    Io {
        action: &'static str,
        path: String,
        cause: io::Error,
    },
    #[error(
        "{path} is damaged: {problem}. Restore this node's folder from a backup, or, if other nodes hold a copy, \
         empty the folder and start the node again"
    )]
    Damaged { path: String, problem: String },
    #[error("{path} has format version {found}, and this build reads up to {known}. Use a newer gridtide")]
    Newer { path: String, found: u32, known: u32 },
}

impl StorageError {
    /// The message without its remedy, as a part of another error's.
    pub fn cause(&self) -> String {
        match self {
            StorageError::Damaged { path, problem } => format!("{path} is unreadable: {problem}"),
            other => other.to_string(),
        }
    }
}

/// What a thread unwinds with when it cannot read state that it has no way to do without. It holds the message of a
/// [`StorageError`].
pub struct Unreadable(pub String);

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            ". The disk is full: free some space and start the node again. Nothing acknowledged was lost"
        }
        _ => "",
    }
}
