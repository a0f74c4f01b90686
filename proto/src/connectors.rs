//! What the kinds of connector have in common.

use crate::internal::Cursors;
use crate::v1::connector::Kind;
use crate::v1::observer::Destination;
use crate::v1::{
    AmqpAddress, Binding, Connector, ConnectorState, KafkaAddress, MqttAddress, Observer, SaslMechanism, TimeSource,
};
use std::collections::BTreeMap;

/// What the names of the queries that serve mirrors begin with. No user's can.
pub const MIRROR_PREFIX: &str = "*mirror/";
/// The cursor of an observer of a prefix that begins with the oldest results. Any other has the number of its checkpoint
/// for a cursor, or none while it has the shared checkpoint.
pub const FROM_START: &str = "start";
/// The number of the checkpoint of the observers that keep up.
pub const SHARED_CHECKPOINT: u64 = 0;

/// The number of the stored checkpoint that stands for the one with this number, which may have been merged into it.
pub fn stored_checkpoint(checkpoints: &BTreeMap<u64, Cursors>, number: u64) -> Option<u64> {
    let (stored, _) = checkpoints
        .range(number.min(SHARED_CHECKPOINT + 1)..=number)
        .next_back()?;
    Some(*stored)
}

/// Every prefix of a name, from the empty one to the name itself.
pub fn prefixes_of(name: &str) -> impl Iterator<Item = &str> {
    let ends = name.char_indices().map(|(index, _)| index).chain([name.len()]);
    ends.map(|end| &name[..end])
}

/// A queue, an exchange or a topic, with its broker.
#[derive(Clone, Copy)]
pub enum Address<'a> {
    Amqp(&'a AmqpAddress),
    Kafka(&'a KafkaAddress),
    Mqtt(&'a MqttAddress),
}

impl Address<'_> {
    /// The broker's URL, or the addresses of Kafka's. Empty for the coordinators' own RabbitMQ.
    pub fn broker(self) -> String {
        match self {
            Address::Amqp(address) => address.broker.clone(),
            Address::Kafka(address) => address.brokers.join(","),
            Address::Mqtt(address) => address.broker.clone(),
        }
    }
}

impl std::fmt::Display for Address<'_> {
    /// Without its broker, which may hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Address::Amqp(address) => address.fmt(f),
            Address::Kafka(address) => write!(f, "Kafka topic {}", address.topic),
            Address::Mqtt(address) => write!(f, "MQTT topic {}", address.topic),
        }
    }
}

impl SaslMechanism {
    /// The words by which flags and forms choose one.
    pub const CHOICES: [(&str, SaslMechanism); 3] = [
        ("plain", SaslMechanism::Plain),
        ("scram-sha-256", SaslMechanism::ScramSha256),
        ("scram-sha-512", SaslMechanism::ScramSha512),
    ];
}

impl Observer {
    /// None if it observes one query.
    pub fn prefix(&self) -> Option<&str> {
        self.query.strip_suffix('*')
    }
}

impl Connector {
    pub fn observer(&self) -> Option<&Observer> {
        match &self.kind {
            Some(Kind::Observer(observer)) => Some(observer),
            _ => None,
        }
    }

    /// None unless it is an observer of a prefix.
    pub fn observed_prefix(&self) -> Option<&str> {
        self.observer()?.prefix()
    }

    /// For an observer of a prefix: the number of its checkpoint. None if it begins with the oldest results.
    pub fn checkpoint(&self) -> Option<u64> {
        match self.status.as_ref().map_or("", |status| &status.cursor) {
            "" => Some(SHARED_CHECKPOINT),
            cursor => cursor.parse().ok(),
        }
    }

    /// The query whose results it delivers. A mirror has one of its own.
    pub fn query(&self) -> Option<String> {
        match self.kind.as_ref()? {
            Kind::Observer(observer) => Some(observer.query.clone()),
            Kind::Mirror(_) => Some(format!("{MIRROR_PREFIX}{}", self.id)),
            Kind::Binding(_) | Kind::HubSubscription(_) => None,
        }
    }

    /// The stream that it feeds or mirrors.
    pub fn stream(&self) -> Option<&str> {
        match self.kind.as_ref()? {
            Kind::Binding(binding) => Some(&binding.stream),
            Kind::Mirror(mirror) => Some(&mirror.stream),
            Kind::Observer(_) | Kind::HubSubscription(_) => None,
        }
    }

    pub fn callback_url(&self) -> Option<&str> {
        match self.kind.as_ref()? {
            Kind::Observer(observer) => match observer.destination.as_ref()? {
                Destination::CallbackUrl(url) => Some(url),
                _ => None,
            },
            Kind::HubSubscription(subscription) => Some(&subscription.callback_url),
            Kind::Binding(_) | Kind::Mirror(_) => None,
        }
    }

    /// What it reads or writes at a broker. None for an observer with a callback.
    pub fn address(&self) -> Option<Address<'_>> {
        match self.kind.as_ref()? {
            Kind::Observer(observer) => match observer.destination.as_ref()? {
                Destination::CallbackUrl(_) => None,
                Destination::Amqp(address) => Some(Address::Amqp(address)),
                Destination::Kafka(address) => Some(Address::Kafka(address)),
                Destination::Mqtt(address) => Some(Address::Mqtt(address)),
            },
            Kind::Binding(binding) => binding.address(),
            Kind::Mirror(mirror) => mirror.destination.as_ref().map(Address::Amqp),
            Kind::HubSubscription(subscription) => subscription.source.as_ref().map(Address::Amqp),
        }
    }

    pub fn amqp(&self) -> Option<&AmqpAddress> {
        match self.address()? {
            Address::Amqp(address) => Some(address),
            Address::Kafka(_) | Address::Mqtt(_) => None,
        }
    }

    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            Some(Kind::Observer(_)) => "observer",
            Some(Kind::Binding(_)) => "binding",
            Some(Kind::Mirror(_)) => "mirror",
            Some(Kind::HubSubscription(_)) => "subscription",
            None => "connector",
        }
    }

    pub fn state(&self) -> ConnectorState {
        self.status
            .as_ref()
            .map_or(ConnectorState::Starting, |status| status.state())
    }
}

impl Binding {
    pub fn address(&self) -> Option<Address<'_>> {
        let kafka = self.kafka.as_ref().map(Address::Kafka);
        let mqtt = self.mqtt.as_ref().map(Address::Mqtt);
        kafka.or(mqtt).or(self.source.as_ref().map(Address::Amqp))
    }

    /// None if it leaves the timing to its stream.
    pub fn is_by_arrival(&self) -> Option<bool> {
        (self.time() != TimeSource::Unspecified).then(|| self.time() == TimeSource::Arrival)
    }
}

impl ConnectorState {
    pub fn name(self) -> &'static str {
        match self {
            ConnectorState::Unspecified | ConnectorState::Starting => "starting",
            ConnectorState::Running => "running",
            ConnectorState::Retrying => "retrying",
        }
    }
}

impl std::fmt::Display for AmqpAddress {
    /// Without its broker, which may hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.routing_key() {
            _ if !self.queue.is_empty() => write!(f, "queue {}", self.queue),
            "" => write!(f, "exchange {}", self.exchange),
            key => write!(f, "exchange {} with key {key}", self.exchange),
        }
    }
}
