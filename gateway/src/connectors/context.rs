//! The state that the connectors of one term of leadership share.

use super::prefix::Dispatcher;
use super::shared_subscription::SharedSubscriptions;
use crate::gateway::Gateway;
use gridtide_node::shell::Turns;
use gridtide_proto::v1::Connector;
use std::sync::Arc;
use tokio::sync::{Notify, Semaphore};
use xxhash_rust::xxh3::xxh3_64;

/// The largest message for a broker, and the memory that all large messages share. Each is spelled out whole.
pub(super) const MAX_BROKER_BYTES: u64 = 128 << 20;

pub(super) struct Context {
    pub gateway: Arc<Gateway>,
    cluster: String,
    pub subscriptions: SharedSubscriptions,
    pub dispatcher: Arc<Dispatcher>,
    /// The bytes that large messages for brokers may take together.
    pub large_messages: Semaphore,
    /// Bindings take turns to decode and read their messages, since a topic may have a thousand partitions.
    pub parsing: Turns,
}

impl Context {
    pub fn new(gateway: Arc<Gateway>, cluster: String, wants_orders: Arc<Notify>) -> Context {
        Context {
            dispatcher: Dispatcher::new(gateway.clone(), wants_orders),
            gateway,
            cluster,
            subscriptions: SharedSubscriptions::default(),
            large_messages: Semaphore::new(MAX_BROKER_BYTES as usize),
            parsing: Turns::new(std::thread::available_parallelism().map_or(1, usize::from)),
        }
    }

    /// The name of what a connector has on a broker. It includes the cluster, since several may use one broker.
    pub fn name_of(&self, connector: &Connector) -> String {
        format!("gridtide.{}.{}", self.cluster, connector.id)
    }

    /// The connector's client id in MQTT. It is a hash, since a broker need take only up to 23 letters and digits.
    pub fn client_id_of(&self, connector: &Connector) -> String {
        format!("gridtide{:015x}", xxh3_64(self.name_of(connector).as_bytes()) >> 4)
    }
}
