//! Who may do what.
//!
//! An [`Authority`] makes certificates and tokens. A node loads its share as [`Credentials`]. Its [`Guard`] accepts
//! connections, learns from TLS whether the peer is a node, and judges each call by its [`Need`]. The [`Caller`] of a call
//! that is let in has a role, or is a user.

mod authority;
mod caller;
mod clearance;
mod connection;
mod credentials;
mod error;
mod guard;
mod listener;
mod origins;
mod site;
pub mod token_cookie;
mod tokens;
mod users;

pub use authority::{Authority, NodeNames};
pub use caller::Caller;
pub use clearance::{Clearance, Need};
pub use connection::{Connection, Peer};
pub use credentials::{Credentials, expiry_of};
pub use error::AccessError;
pub use guard::{Admitted, Alternative, Guard, Policy, Reason, bearer};
pub use listener::Port;
pub use origins::{AllowedOrigin, PageTrust};
pub use users::{UserDirectory, UserToken};
