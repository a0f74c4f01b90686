//! The observers of prefixes, of which there may be one for each of many thousand users.
//!
//! The `dispatcher` reads the results for all of them by one subscription, and puts each into the `inboxes` of the observers
//! that want it. An observer whose inbox grows too long is left behind, so that it delays no other. It later joins again,
//! and first reads its *backlog* by a subscription of its own.

mod dispatcher;
mod inboxes;
mod observer;
mod place;
mod reader;

pub(super) use dispatcher::Dispatcher;
pub(super) use observer::run;
pub(super) use place::Checkpoints;
