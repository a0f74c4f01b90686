//! What a call can end in, once trying again is of no use.

use tonic::{Code, Status};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0:?} is not a server's address, such as 127.0.0.1:7420")]
    Address(String),
    #[error(
        "no coordinator answers at {servers} ({cause}). Start one, as `gridtide cluster` does, or name it with --server"
    )]
    Unreachable { servers: String, cause: String },
    #[error("TLS with {servers} failed: {cause}. Give its own --ca, and call it by a name that is in its certificate")]
    Tls { servers: String, cause: String },
    #[error("{0}")]
    Credentials(String),
    /// The cluster's own answer.
    #[error("{}", .0.message())]
    Status(Box<Status>),
}

impl Error {
    pub fn code(&self) -> Code {
        match self {
            Error::Address(_) | Error::Credentials(_) => Code::InvalidArgument,
            Error::Unreachable { .. } | Error::Tls { .. } => Code::Unavailable,
            Error::Status(status) => status.code(),
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        Status::new(error.code(), error.to_string())
    }
}
