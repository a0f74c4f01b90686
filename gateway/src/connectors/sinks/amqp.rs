//! Publishes results to a queue or an exchange of RabbitMQ.

use super::{Outgoing, Sink, SinkLimits};
use crate::amqp::{Line, Purpose, short};
use crate::connectors::context::{Context, MAX_BROKER_BYTES};
use crate::connectors::shared_subscription::Topic;
use crate::headers::{CURSOR_HEADER, MILLIS_HEADER, QUERY_HEADER};
use gridtide_formats::output::{Message, Style};
use gridtide_proto::v1::{AmqpAddress, Connector};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ExchangeKind};
use tonic::Status;
use xxhash_rust::xxh3::xxh3_64;

pub(super) struct AmqpSink<'a> {
    context: &'a Context,
    connector: &'a Connector,
    address: &'a AmqpAddress,
    /// The line of the latest batch. It is kept only if the broker confirmed that batch.
    line: Option<Line>,
}

impl<'a> AmqpSink<'a> {
    pub fn new(context: &'a Context, connector: &'a Connector, address: &'a AmqpAddress) -> AmqpSink<'a> {
        AmqpSink {
            context,
            connector,
            address,
            line: None,
        }
    }

    async fn take_or_open_line(&mut self) -> Result<Line, Status> {
        if let Some(line) = self.line.take()
            && line.is_open()
        {
            return Ok(line);
        }
        let brokers = &self.context.gateway.brokers;
        brokers.ensure(self.address, ExchangeKind::Fanout).await?;
        brokers.open(&self.address.broker, Purpose::Publishing).await
    }
}

#[tonic::async_trait]
impl Sink for AmqpSink<'_> {
    fn limits(&self) -> SinkLimits {
        SinkLimits {
            message_bytes: MAX_BROKER_BYTES,
            batch_bytes: 1 << 20,
            // A full queue may refuse one message and take the next.
            has_atomic_batches: false,
            needs_whole_text: true,
        }
    }

    async fn connect(&mut self) -> Result<(), Status> {
        self.line = Some(self.take_or_open_line().await?);
        Ok(())
    }

    async fn send(&mut self, topic: &Topic, batch: &[Outgoing<'_>]) -> Result<(), Status> {
        let line = self.take_or_open_line().await?;
        let bodies: Vec<Vec<u8>> = batch.iter().map(|outgoing| outgoing.text.to_vec()).collect();
        let mut sender_name = self.context.name_of(self.connector);
        let mut address = self.address.clone();
        if self.connector.observed_prefix().is_some() {
            // Queries have cursors in common, and a name may be too long for a message's id.
            sender_name += &format!(".{:016x}", xxh3_64(topic.query.as_bytes()));
            address.routing_key.get_or_insert_with(|| topic.query.clone());
        }
        let mut messages = Vec::new();
        for (outgoing, body) in batch.iter().zip(&bodies) {
            let properties = properties_of(outgoing.result, topic, &sender_name)?;
            messages.push((properties, &body[..]));
        }
        line.publish(&address, messages).await?;
        self.line = Some(line);
        Ok(())
    }
}

fn properties_of(result: &Message, topic: &Topic, sender_name: &str) -> Result<BasicProperties, Status> {
    let mut headers = FieldTable::default();
    headers.insert(
        CURSOR_HEADER.into(),
        AMQPValue::LongString(result.cursor.as_str().into()),
    );
    headers.insert(MILLIS_HEADER.into(), AMQPValue::LongLongInt(result.time.0));
    if topic.style == Style::Standard {
        headers.insert(QUERY_HEADER.into(), AMQPValue::LongString(topic.query.as_str().into()));
    }
    let id = short(&format!("{sender_name}.{}", result.cursor))?;
    Ok(BasicProperties::default()
        .with_content_type(result.content_type.into())
        .with_message_id(id)
        .with_timestamp(result.time.0.max(0) as u64 / 1000)
        .with_headers(headers))
}
