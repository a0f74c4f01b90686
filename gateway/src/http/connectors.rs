//! What the routes of observers, bindings and mirrors share. A request's path tells which kind it is about.

use super::answer::{Answer, Message, Refusal, Url, bad_request, found, json, not_found};
use super::call::Call;
use super::connector_answer::ConnectorAnswer;
use super::fields::Fields;
use super::streams;
use crate::connectors::{retire, shown_to};
use crate::{TopicAddress, TopicChoice};
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::{AmqpAddress, Connector, ListConnectorsRequest, SaslMechanism, TimeSource};

/// The values of a binding's field `time`.
pub(super) const TIMES: &[(&str, TimeSource)] = &[
    ("arrival", TimeSource::Arrival),
    ("timestamp", TimeSource::Timestamp),
    ("data", TimeSource::Data),
];
/// The fields that [`address`] reads.
pub(super) const ADDRESS_FIELDS: [&str; 4] = ["broker", "queue", "exchange", "routingKey"];

pub(super) fn address(fields: &Fields) -> AmqpAddress {
    AmqpAddress {
        broker: fields.or_empty("broker"),
        queue: fields.or_empty("queue"),
        exchange: fields.or_empty("exchange"),
        routing_key: fields.get("routingKey").map(str::to_owned),
    }
}

/// The topic in Kafka or MQTT that the fields name, if they name one.
pub(super) fn topic_address(fields: &Fields) -> Result<Option<TopicAddress>, Refusal> {
    let given = |name: &str| fields.non_empty(name).map(str::to_owned);
    let choice = TopicChoice {
        kafka: given("kafka"),
        mqtt: given("mqtt"),
        topic: given("topic"),
        tls: fields.flag("tls")?,
        ca_pem: given("brokerCa"),
        sasl: fields.choice("sasl", &SaslMechanism::CHOICES)?,
        user: given("brokerUser"),
        password: given("brokerPassword"),
    };
    let topic = choice.into_address().map_err(bad_request)?;
    if topic.is_some() && address(fields) != AmqpAddress::default() {
        return Err(bad_request(
            "queue, exchange, routingKey and broker are for RabbitMQ, and do not go with a topic",
        ));
    }
    Ok(topic)
}

fn describe(connector: Connector, call: &Call) -> ConnectorAnswer {
    ConnectorAnswer::of(&shown_to(call.caller.role(), connector))
}

/// Adds a connector, and answers with its URL. `collection` is `queries` or `streams`, and `owner` is a name in it.
pub(super) async fn add(call: &Call, kind: Kind, from: String, collection: &str, owner: &str) -> Answer {
    let added = call.gateway().add(kind, from, call.client()).await?;
    let kind_plural = format!("{}s", added.kind_name());
    json(Url(call.url(&[collection, owner, &kind_plural, &added.id])))
}

/// The query or stream that the path names, which must exist, or the `PREFIX*` in its place.
async fn owner(call: &Call) -> Result<ListConnectorsRequest, Refusal> {
    let mut owner = ListConnectorsRequest::default();
    let name = call.segment(1);
    if call.segment(0) != "queries" {
        owner.stream = streams::find(call).await?.name;
    } else if name.ends_with('*') {
        owner.query = name;
    } else {
        owner.query = call.client().query(&name).await?.name;
    }
    Ok(owner)
}

fn is_of_kind(connector: &Connector, call: &Call) -> bool {
    call.segment(2).strip_suffix('s') == Some(connector.kind_name())
}

async fn find(call: &Call) -> Result<Connector, Refusal> {
    let owner = owner(call).await?;
    let id = call.segment(3);
    let is_owned = |connector: &Connector| {
        connector.query() == Some(owner.query.clone()) || connector.stream() == Some(&owner.stream)
    };
    if let Some(connector) = found(call.client().connector(&id).await)?
        && is_of_kind(&connector, call)
        && is_owned(&connector)
    {
        return Ok(connector);
    }
    Err(not_found(format!(
        "{id:?} is not among the {} of {}{}",
        call.segment(2),
        owner.query,
        owner.stream
    )))
}

pub(super) async fn list(call: Call) -> Answer {
    let connectors = call.client().connectors(owner(&call).await?).await?;
    let of_kind = connectors.into_iter().filter(|connector| is_of_kind(connector, &call));
    json(of_kind.map(|connector| describe(connector, &call)).collect::<Vec<_>>())
}

pub(super) async fn show(call: Call) -> Answer {
    json(describe(find(&call).await?, &call))
}

pub(super) async fn delete(call: Call) -> Answer {
    let connector = find(&call).await?;
    retire(&connector.id, call.client()).await?;
    let message = format!("{} {} is unregistered", connector.kind_name(), connector.id);
    json(Message(message))
}
