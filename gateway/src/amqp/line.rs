//! A channel to a broker, the requests that are made on it, and their errors as statuses.

use futures_util::future::try_join_all;
use gridtide_proto::v1::AmqpAddress;
use lapin::options::*;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::{FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ErrorKind, ExchangeKind};
use std::sync::Arc;
use std::time::Duration;
use tonic::{Code, Status};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const PERSISTENT: u8 = 2;

pub(crate) fn short(text: &str) -> Result<ShortString, Status> {
    ShortString::try_new(text).map_err(|_| Status::invalid_argument("a name or a routing key has at most 255 bytes"))
}

pub(crate) fn broker_error(error: lapin::Error) -> Status {
    let ErrorKind::ProtocolError(refusal) = error.kind() else {
        return Status::unavailable(format!("the broker is out of reach: {error}"));
    };
    // RabbitMQ has no code of its own for a message over its `max_message_size`.
    let is_too_large = refusal
        .get_message()
        .as_str()
        .starts_with("PRECONDITION_FAILED - message size");
    let code = match refusal.kind() {
        AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND) => Code::NotFound,
        AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) => Code::PermissionDenied,
        AMQPErrorKind::Soft(_) if is_too_large => Code::OutOfRange,
        AMQPErrorKind::Soft(_) => Code::FailedPrecondition,
        AMQPErrorKind::Hard(_) => Code::Unavailable,
    };
    Status::new(code, format!("the broker says: {}", refusal.get_message()))
}

pub(crate) async fn answered<T>(request: impl Future<Output = lapin::Result<T>>) -> Result<T, Status> {
    let silent = |_| Status::unavailable("the broker does not answer; is it short of memory or disk?");
    tokio::time::timeout(ANSWER_TIMEOUT, request)
        .await
        .map_err(silent)?
        .map_err(broker_error)
}

/// A channel. Dropping it gives back to their queues the messages that it has not acknowledged.
pub(crate) struct Line {
    pub channel: Channel,
    pub(super) connection: Arc<Connection>,
}

impl Line {
    pub(super) async fn on(connection: Arc<Connection>) -> Result<Line, Status> {
        Ok(Line {
            channel: answered(connection.create_channel()).await?,
            connection,
        })
    }

    /// A new channel on the same connection, for after a refusal has closed this one.
    pub async fn reopen(&self) -> Result<Line, Status> {
        Line::on(self.connection.clone()).await
    }

    pub fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    /// Makes a durable queue, or an exchange of that kind.
    pub async fn declare(&self, address: &AmqpAddress, kind: ExchangeKind) -> Result<(), Status> {
        self.send_declaration(address, kind, false).await
    }

    async fn send_declaration(&self, address: &AmqpAddress, kind: ExchangeKind, passive: bool) -> Result<(), Status> {
        let no_arguments = FieldTable::default();
        if address.queue.is_empty() {
            let options = ExchangeDeclareOptions {
                passive,
                durable: true,
                ..Default::default()
            };
            let exchange = short(&address.exchange)?;
            answered(self.channel.exchange_declare(exchange, kind, options, no_arguments)).await?;
        } else {
            let options = QueueDeclareOptions {
                passive,
                durable: true,
                ..Default::default()
            };
            let queue = short(&address.queue)?;
            answered(self.channel.queue_declare(queue, options, no_arguments)).await?;
        }
        Ok(())
    }

    /// Fails with NOT_FOUND unless the queue or exchange exists.
    pub async fn find(&self, address: &AmqpAddress) -> Result<(), Status> {
        self.send_declaration(address, ExchangeKind::Fanout, true).await
    }

    pub async fn delete(&self, address: &AmqpAddress) -> Result<(), Status> {
        if address.queue.is_empty() {
            let exchange = short(&address.exchange)?;
            answered(self.channel.exchange_delete(exchange, ExchangeDeleteOptions::default())).await?;
        } else {
            let queue = short(&address.queue)?;
            answered(self.channel.queue_delete(queue, QueueDeleteOptions::default())).await?;
        }
        Ok(())
    }

    pub async fn count_consumers(&self, queue: &str) -> Result<u32, Status> {
        let options = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let queue = short(queue)?;
        let found = answered(self.channel.queue_declare(queue, options, FieldTable::default())).await?;
        Ok(found.consumer_count())
    }

    /// Acknowledges every message up to the one with this tag.
    pub async fn acknowledge(&self, tag: u64) -> Result<(), Status> {
        answered(self.channel.basic_ack(tag, BasicAckOptions { multiple: true })).await
    }

    /// Publishes persistent messages, and waits until the broker has confirmed them all.
    pub async fn publish(&self, to: &AmqpAddress, messages: Vec<(BasicProperties, &[u8])>) -> Result<(), Status> {
        let is_queue = !to.queue.is_empty();
        let exchange = short(&to.exchange)?;
        let key = short(if is_queue { &to.queue } else { to.routing_key() })?;
        let options = BasicPublishOptions {
            mandatory: is_queue,
            immediate: false,
        };
        let mut confirms = Vec::new();
        for (properties, body) in messages {
            let properties = properties.with_delivery_mode(PERSISTENT);
            let publishing = self
                .channel
                .basic_publish(exchange.clone(), key.clone(), options, body, properties);
            confirms.push(answered(publishing).await?);
        }
        for confirmation in answered(try_join_all(confirms)).await? {
            match confirmation {
                Confirmation::Ack(None) => {}
                Confirmation::Ack(Some(_)) => return Err(Status::not_found(format!("the broker has no {to}"))),
                _ => {
                    let problem = format!("the broker did not take a message for {to}; is a queue full?");
                    return Err(Status::unavailable(problem));
                }
            }
        }
        Ok(())
    }
}
