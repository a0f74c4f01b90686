//! Checks what users say of a connector, and fills in what they left out.

use crate::amqp::{parse_broker, short};
use crate::callbacks::parse_url;
use crate::kafka;
use crate::mqtt::{self, Use};
use gridtide_language::{check_name, parse_stream_name};
use gridtide_model::StreamColumns;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::observer::Destination;
use gridtide_proto::v1::{AmqpAddress, Binding, Connector, TimeSource};
use tonic::Status;

const DEFAULT_EXCHANGE: &str = "amq.direct";
const DEFAULT_TOPIC_COLUMN: &str = "topic";

/// The exchange that a connector reads, if it reads one.
pub(super) fn exchange_of(connector: &Connector) -> Option<&AmqpAddress> {
    if !matches!(connector.kind, Some(Kind::Binding(_) | Kind::HubSubscription(_))) {
        return None;
    }
    connector.amqp().filter(|source| source.queue.is_empty())
}

fn complete_address(
    address: &mut AmqpAddress,
    default_exchange: &str,
    default_key: Option<&str>,
) -> Result<(), Status> {
    address.broker = address.broker.trim().to_owned();
    if address.queue.is_empty() {
        if address.exchange.is_empty() {
            default_exchange.clone_into(&mut address.exchange);
        }
        if address.routing_key.is_none() {
            address.routing_key = default_key.map(str::to_owned);
        }
    }
    if address.queue.is_empty() == address.exchange.is_empty() {
        return Err(Status::invalid_argument("name either a queue or an exchange"));
    }
    if !address.broker.is_empty() {
        parse_broker(&address.broker)?;
    }
    for name in [&address.queue, &address.exchange, address.routing_key()] {
        if name.contains(char::is_control) {
            let problem = format!("the name {name:?} has a control character");
            return Err(Status::invalid_argument(problem));
        }
        short(name)?;
    }
    Ok(())
}

fn complete_callback(url: &mut String) -> Result<(), Status> {
    parse_url(url)?;
    *url = url.trim().to_owned();
    Ok(())
}

fn check_prefix(prefix: &str) -> Result<(), Status> {
    if prefix.is_empty() {
        return Ok(());
    }
    check_name(prefix).map_err(|problem| Status::invalid_argument(format!("prefix: {problem}")))
}

fn complete_stream(name: &mut String) -> Result<(), Status> {
    *name = parse_stream_name(name).map_err(|problem| Status::invalid_argument(format!("stream: {problem}")))?;
    Ok(())
}

fn complete_source(binding: &mut Binding) -> Result<(), Status> {
    if binding.from_latest && binding.kafka.is_none() {
        return Err(Status::invalid_argument(
            "from: only a binding to Kafka can begin with the latest",
        ));
    }
    if binding.topic_column.is_some() && binding.mqtt.is_none() {
        return Err(Status::invalid_argument(
            "only a binding to MQTT has a column for its topics",
        ));
    }
    match (&mut binding.source, &mut binding.kafka, &mut binding.mqtt) {
        (source, None, None) => complete_address(source.get_or_insert_default(), "", Some("#")),
        (None, Some(address), None) => kafka::complete(address),
        (None, None, Some(address)) => {
            let column = binding
                .topic_column
                .get_or_insert_with(|| DEFAULT_TOPIC_COLUMN.to_owned());
            if !column.is_empty() {
                StreamColumns::default()
                    .check_room_for(column)
                    .map_err(Status::invalid_argument)?;
            }
            mqtt::complete(address, Use::Subscribing)
        }
        _ => Err(Status::invalid_argument(
            "a binding reads one of RabbitMQ, Kafka and MQTT",
        )),
    }
}

/// Checks a definition and fills in its defaults. Two definitions that do the same come out equal.
pub(crate) fn complete(mut kind: Kind) -> Result<Kind, Status> {
    match &mut kind {
        Kind::Observer(observer) => {
            // The results for a prefix go by the names of their own queries.
            let mut default_key = Some(observer.query.clone());
            if let Some(prefix) = observer.prefix() {
                check_prefix(prefix)?;
                observer.skip_empty = true;
                default_key = None;
            }
            let default = Destination::Amqp(AmqpAddress::default());
            match observer.destination.get_or_insert(default) {
                Destination::CallbackUrl(url) => complete_callback(url)?,
                Destination::Amqp(address) => complete_address(address, DEFAULT_EXCHANGE, default_key.as_deref())?,
                Destination::Kafka(address) => kafka::complete(address)?,
                Destination::Mqtt(address) => mqtt::complete(address, Use::Publishing)?,
            }
        }
        Kind::Binding(binding) => {
            TimeSource::try_from(binding.time)
                .map_err(|_| Status::invalid_argument("time: it is of no known source"))?;
            complete_stream(&mut binding.stream)?;
            complete_source(binding)?;
        }
        Kind::Mirror(mirror) => {
            complete_stream(&mut mirror.stream)?;
            complete_address(mirror.destination.get_or_insert_default(), &mirror.stream, Some(""))?;
        }
        Kind::HubSubscription(subscription) => {
            complete_callback(&mut subscription.callback_url)?;
            complete_address(subscription.source.get_or_insert_default(), "", Some(""))?;
        }
    }
    Ok(kind)
}
