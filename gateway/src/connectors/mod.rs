//! Observers, bindings, mirrors and RabbitHub's subscriptions.
//!
//! The catalogue keeps them, with their cursors. `service` checks and stores new ones. On the leading coordinator,
//! `supervisor` keeps a `task` going for each, and `report` has the catalogue record how it fares. `prefix` has the
//! observers of prefixes.
//!
//! A `binding` reads one of the `sources`, and an observer's `outlet` writes to one of the `sinks`. RabbitMQ's bindings and
//! subscriptions read through `queue`, and `route` keeps that queue bound if they read an exchange.

mod binding;
mod context;
mod definition;
mod message;
mod observer;
mod outlet;
mod parcel;
mod place;
mod prefix;
mod progress;
mod queue;
mod quiet;
mod relay;
mod report;
mod route;
mod secrets;
mod sender;
mod service;
mod shared_subscription;
mod sinks;
mod sources;
mod supervisor;
mod target;
mod task;
mod unsettled;

pub(crate) use definition::complete;
pub(crate) use secrets::shown_to;
pub(crate) use service::{page, retire};
pub(crate) use supervisor::run;
