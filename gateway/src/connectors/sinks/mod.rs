//! Where results go: one implementation of [`Sink`] for each protocol.

mod amqp;
mod callback;
mod kafka;
mod mqtt;

use super::context::Context;
use super::shared_subscription::Topic;
use crate::headers::{CURSOR_HEADER, MILLIS_HEADER, QUERY_HEADER};
use gridtide_formats::output::{Message, PackedText};
use gridtide_proto::Address;
use gridtide_proto::v1::Connector;
use std::sync::Arc;
use tonic::Status;

/// A result that is about to be sent.
pub(super) struct Outgoing<'a> {
    pub result: &'a Message,
    pub text: Arc<PackedText>,
}

impl Outgoing<'_> {
    /// The result's headers, for a protocol in which all are text.
    fn headers(&self, topic: &Topic) -> Vec<(&'static str, String)> {
        vec![
            (CURSOR_HEADER, self.result.cursor.clone()),
            (QUERY_HEADER, topic.query.clone()),
            (MILLIS_HEADER, self.result.time.0.to_string()),
        ]
    }
}

#[derive(Clone, Copy)]
pub(super) struct SinkLimits {
    /// A larger result can never be delivered.
    pub message_bytes: u64,
    /// Several results go together only up to this size.
    pub batch_bytes: u64,
    /// A batch is taken whole or not at all, so sending several results together cannot disturb their order.
    pub has_atomic_batches: bool,
    /// A result is spelled out whole in memory, and not as it is sent.
    pub needs_whole_text: bool,
}

#[tonic::async_trait]
pub(super) trait Sink: Send {
    fn limits(&self) -> SinkLimits;

    /// Reaches the other side ahead of the first result, so that a connector which cannot says so at once.
    async fn connect(&mut self) -> Result<(), Status>;

    /// Returns once the other side has taken all of one query's results. After a failure it may have any of them, and the
    /// next call connects anew. Fails with OUT_OF_RANGE if they are too large.
    async fn send(&mut self, topic: &Topic, batch: &[Outgoing<'_>]) -> Result<(), Status>;
}

/// The sink of an observer or a mirror.
pub(super) fn of<'a>(context: &'a Context, connector: &'a Connector) -> Result<Box<dyn Sink + 'a>, Status> {
    Ok(match connector.address() {
        Some(Address::Amqp(address)) => Box::new(amqp::AmqpSink::new(context, connector, address)),
        Some(Address::Kafka(address)) => Box::new(kafka::KafkaSink::new(context, address)?),
        Some(Address::Mqtt(address)) => Box::new(mqtt::MqttSink::new(context, connector, address)),
        None => Box::new(callback::CallbackSink::new(
            context,
            connector.callback_url().unwrap_or_default(),
        )?),
    })
}
