//! Observers, bindings, mirrors and RabbitHub's subscriptions.
//!
//! The catalogue keeps them, with their cursors. `service` checks and stores new ones. On the leading coordinator,
//! `supervisor` keeps a task going for each, and records how it fares.

mod binding;
mod definition;
mod feed;
mod observer;
mod parcel;
mod progress;
mod relay;
mod service;
mod supervisor;
mod unsettled;

pub(crate) use definition::complete;
pub(crate) use supervisor::run;

use crate::Gateway;
use feed::Feeds;
use gridtide_proto::v1::Connector;
use std::sync::Arc;

/// What the connectors of one term of leadership share.
struct Context {
    gateway: Arc<Gateway>,
    cluster: String,
    feeds: Feeds,
}

impl Context {
    /// The name of what a connector has on a broker. Several clusters may use one.
    fn name_of(&self, connector: &Connector) -> String {
        format!("gridtide.{}.{}", self.cluster, connector.id)
    }
}
