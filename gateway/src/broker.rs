//! Connections to RabbitMQ. Publishers to one broker share one, with a channel each.

use crate::callbacks::parse_with_scheme;
use crate::destinations::Destinations;
use futures_util::future::try_join_all;
use gridtide_proto::v1::AmqpAddress;
use lapin::options::*;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::{FieldTable, ShortString};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer, ErrorKind, ExchangeKind,
};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tonic::{Code, Status};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// Short, so that a broker soon gives up a consumer whose coordinator has frozen.
const HEARTBEAT_SECONDS: u16 = 5;
const PERSISTENT: u8 = 2;
pub(crate) const CURSOR_HEADER: &str = "gridtide-cursor";
pub(crate) const QUERY_HEADER: &str = "gridtide-query";
/// As RabbitMQ's own stamps are named. The `timestamp` property has only seconds.
pub(crate) const MILLIS_HEADER: &str = "timestamp_in_ms";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Publishing,
    /// Apart from publishers, from whom a broker that is short of memory stops reading.
    Managing,
    /// Each on a connection of its own, since a message that cannot be decoded ends that.
    Consuming,
}

pub(crate) fn parse_broker(text: &str) -> Result<AMQPUri, Status> {
    let invalid = |problem: &str| Status::invalid_argument(format!("broker: {problem}"));
    let url = parse_with_scheme(text, ["amqp", "amqps"]).map_err(|problem| invalid(&problem))?;
    // Part of a password would be taken for the host, and be shown.
    if url[url::Position::BeforePath..].contains('@') {
        return Err(invalid("percent-encode any / ? # or @ in its password and virtual host"));
    }
    let mut uri: AMQPUri =
        url.as_str().parse().map_err(|_| invalid("its virtual host or parameters are unreadable"))?;
    if uri.vhost.is_empty() {
        uri.vhost = "/".to_owned();
    }
    uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
    uri.query.connection_timeout.get_or_insert(CONNECT_TIMEOUT.as_millis() as u64);
    Ok(uri)
}

pub(crate) fn short(text: &str) -> Result<ShortString, Status> {
    ShortString::try_new(text).map_err(|_| Status::invalid_argument("a name or a routing key has at most 255 bytes"))
}

pub(crate) fn broker_error(error: lapin::Error) -> Status {
    let refusal = match error.kind() {
        ErrorKind::ProtocolError(refusal) => refusal,
        ErrorKind::ParsingError(_) => {
            return Status::unavailable(
                "a message cannot be decoded, as when its id is not UTF-8 text; take it out of its queue",
            );
        }
        _ => return Status::unavailable(format!("the broker is out of reach: {error}")),
    };
    let code = match refusal.kind() {
        AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND) => Code::NotFound,
        AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) => Code::PermissionDenied,
        AMQPErrorKind::Soft(_) => Code::FailedPrecondition,
        AMQPErrorKind::Hard(_) => Code::Unavailable,
    };
    Status::new(code, format!("the broker says: {}", refusal.get_message()))
}

pub(crate) async fn answered<T>(request: impl Future<Output = lapin::Result<T>>) -> Result<T, Status> {
    let silent = |_| Status::unavailable("the broker does not answer; is it short of memory or disk?");
    tokio::time::timeout(ANSWER_TIMEOUT, request).await.map_err(silent)?.map_err(broker_error)
}

type Slot = Arc<tokio::sync::Mutex<Weak<Connection>>>;

pub(crate) struct Brokers {
    configured: Option<AMQPUri>,
    destinations: Destinations,
    slots: Mutex<HashMap<(String, Purpose), Slot>>,
}

impl Brokers {
    pub fn new(configured: Option<String>, destinations: Destinations) -> Result<Brokers, Status> {
        let configured = configured.as_deref().map(parse_broker).transpose()?;
        Ok(Brokers { configured, destinations, slots: Mutex::default() })
    }

    /// Where to connect for a broker's URL. An empty one stands for the configured broker, which is always allowed.
    pub async fn locate(&self, broker: &str) -> Result<Vec<AMQPUri>, Status> {
        if broker.is_empty() {
            let none =
                || Status::failed_precondition("no broker is set; start the coordinators with --broker amqp://…");
            return Ok(vec![self.configured.clone().ok_or_else(none)?]);
        }
        let uri = parse_broker(broker)?;
        let addresses = self.destinations.resolve(uri.authority.host.trim_matches(['[', ']'])).await?;
        // TLS needs the name, and its certificate check binds the connection to that.
        if uri.scheme == AMQPScheme::AMQPS {
            return Ok(vec![uri]);
        }
        let at = |address: std::net::SocketAddr| {
            let mut uri = uri.clone();
            uri.authority.host = address.ip().to_string();
            uri
        };
        Ok(addresses.into_iter().map(at).collect())
    }

    async fn connect(&self, broker: &str) -> Result<Connection, Status> {
        let mut outcome = Err(Status::unavailable("the broker's host has no address"));
        for uri in self.locate(broker).await? {
            let properties = ConnectionProperties::default().with_connection_name("gridtide".into());
            outcome = Connection::connect_uri(uri, properties).await.map_err(broker_error);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    pub async fn open(&self, broker: &str, purpose: Purpose) -> Result<Line, Status> {
        let slot = if purpose == Purpose::Consuming {
            Slot::default()
        } else {
            let mut slots = self.slots.lock().expect("no holder of the lock panics");
            slots.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|held| held.strong_count() > 0)
            });
            slots.entry((broker.to_owned(), purpose)).or_default().clone()
        };
        let open = async {
            let mut shared = slot.lock().await;
            // One that is broken, or has no channel left, gives way to a new one.
            if let Some(connection) = shared.upgrade()
                && let Ok(channel) = connection.create_channel().await
            {
                return Ok(Line { channel, _connection: connection });
            }
            let connection = Arc::new(self.connect(broker).await?);
            *shared = Arc::downgrade(&connection);
            Ok::<_, Status>(Line {
                channel: connection.create_channel().await.map_err(broker_error)?,
                _connection: connection,
            })
        };
        let silent = |_| Status::unavailable("the broker does not answer");
        let line = tokio::time::timeout(CONNECT_TIMEOUT, open).await.map_err(silent)??;
        if purpose == Purpose::Publishing {
            answered(line.channel.confirm_select(ConfirmSelectOptions::default())).await?;
        }
        Ok(line)
    }

    /// Makes a durable queue, or an exchange of that kind, unless one has the name. Tells whether it did.
    pub async fn ensure(&self, address: &AmqpAddress, kind: ExchangeKind) -> Result<bool, Status> {
        match self.open(&address.broker, Purpose::Managing).await?.find(address).await {
            Err(status) if status.code() == Code::NotFound => {}
            found => return found.map(|()| false),
        }
        // A refusal closes its channel.
        self.open(&address.broker, Purpose::Managing).await?.declare(address, kind, false).await.map(|()| true)
    }
}

/// A channel. Dropping it gives back to their queues the messages that it has not acknowledged.
pub(crate) struct Line {
    pub channel: Channel,
    _connection: Arc<Connection>,
}

impl Line {
    async fn declare(&self, address: &AmqpAddress, kind: ExchangeKind, passive: bool) -> Result<(), Status> {
        let (channel, no_arguments) = (&self.channel, FieldTable::default());
        if address.queue.is_empty() {
            let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
            answered(channel.exchange_declare(short(&address.exchange)?, kind, options, no_arguments)).await
        } else {
            let options = QueueDeclareOptions { passive, durable: true, ..Default::default() };
            answered(channel.queue_declare(short(&address.queue)?, options, no_arguments)).await.map(drop)
        }
    }

    /// NOT_FOUND unless the queue or exchange is there.
    pub async fn find(&self, address: &AmqpAddress) -> Result<(), Status> {
        self.declare(address, ExchangeKind::Fanout, true).await
    }

    pub async fn delete(&self, address: &AmqpAddress) -> Result<(), Status> {
        if address.queue.is_empty() {
            answered(self.channel.exchange_delete(short(&address.exchange)?, ExchangeDeleteOptions::default())).await
        } else {
            answered(self.channel.queue_delete(short(&address.queue)?, QueueDeleteOptions::default())).await.map(drop)
        }
    }

    /// Reads a queue, or an exchange through the durable queue `own`.
    pub async fn consume(
        &self,
        source: &AmqpAddress,
        own: &str,
        prefetch: u16,
        exclusive: bool,
    ) -> Result<Consumer, Status> {
        let queue = if source.queue.is_empty() { own } else { &source.queue };
        if source.queue.is_empty() {
            self.declare(&AmqpAddress { queue: own.to_owned(), ..AmqpAddress::default() }, ExchangeKind::Fanout, false)
                .await?;
            let (exchange, key) = (short(&source.exchange)?, short(source.routing_key())?);
            answered(self.channel.queue_bind(short(own)?, exchange, key, Default::default(), Default::default()))
                .await?;
        }
        answered(self.channel.basic_qos(prefetch, BasicQosOptions::default())).await?;
        let options = BasicConsumeOptions { exclusive, ..Default::default() };
        answered(self.channel.basic_consume(short(queue)?, short(own)?, options, FieldTable::default())).await
    }

    /// Publishes persistent messages, and waits until the broker has confirmed them all.
    pub async fn publish(&self, to: &AmqpAddress, messages: Vec<(BasicProperties, &[u8])>) -> Result<(), Status> {
        let is_queue = !to.queue.is_empty();
        let (exchange, key) = (short(&to.exchange)?, short(if is_queue { &to.queue } else { to.routing_key() })?);
        let (options, mut confirms) = (BasicPublishOptions { mandatory: is_queue, immediate: false }, Vec::new());
        for (properties, body) in messages {
            let properties = properties.with_delivery_mode(PERSISTENT);
            confirms.push(
                answered(self.channel.basic_publish(exchange.clone(), key.clone(), options, body, properties)).await?,
            );
        }
        answered(try_join_all(confirms)).await?.into_iter().try_for_each(|confirmation| match confirmation {
            Confirmation::Ack(None) => Ok(()),
            Confirmation::Ack(Some(_)) => Err(Status::not_found(format!("the broker has no {to}"))),
            _ => Err(Status::unavailable(format!("the broker did not take a message for {to}; is a queue full?"))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::callbacks::without_password;

    #[test]
    fn a_password_is_neither_shown_nor_quoted_in_an_error() {
        assert_eq!(without_password("amqp://ann:s3cret@host/v"), "amqp://ann:***@host/v");
        assert_eq!(without_password("\u{a0}amqp://ann:s3cret@host"), "***");
        for url in [
            "amqp://ann:s3cret/x@host",
            "amqp://ann:1/s3cret@host",
            "ann:s3cret@host",
            "amqp://ann:s3cret@host?heartbeat=x",
        ] {
            assert!(!parse_broker(url).unwrap_err().message().contains("s3cret"), "{url}");
        }
        let uri = parse_broker("amqp://ann:s3%2Fcret@host/").unwrap();
        assert_eq!((uri.authority.userinfo.password.as_str(), uri.vhost.as_str()), ("s3/cret", "/"));
    }
}
