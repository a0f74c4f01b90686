//! Sends batches of an observer's or a mirror's results to its callback or its broker.

use super::context::{Context, MAX_BROKER_BYTES};
use super::progress::Progress;
use super::shared_subscription::Topic;
use crate::broker::{CURSOR_HEADER, Line, MILLIS_HEADER, Purpose, QUERY_HEADER, short};
use crate::callbacks::parse_url;
use crate::result_text::text_of;
use gridtide_formats::output::{Message, PackedText, Style};
use gridtide_proto::v1::{AmqpAddress, Connector};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ExchangeKind};
use std::sync::Arc;
use tonic::{Code, Status};
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

/// A callback's body is spelled out as it is sent, but must be answered within the callback's time.
const MAX_CALLBACK_BYTES: u64 = 256 << 20;
/// A batch of more bytes has only one result. For a broker, it takes its memory from [`Context::large_messages`].
const SMALL_BYTES: u64 = 1 << 20;

/// A result that is about to be sent.
struct Outgoing<'a> {
    result: &'a Message,
    text: Arc<PackedText>,
}

/// The first of `results`, and the results after it for as long as they are small together.
async fn first_batch(results: &[Arc<Message>]) -> Result<Vec<Outgoing<'_>>, Status> {
    let mut batch = Vec::new();
    let mut bytes = 0u64;
    for result in results {
        let text = text_of(result).await?;
        bytes = bytes.saturating_add(text.spelled_len());
        if bytes > SMALL_BYTES && !batch.is_empty() {
            break;
        }
        batch.push(Outgoing { result, text });
    }
    Ok(batch)
}

pub(super) enum Outlet<'a> {
    Callback(CallbackOutlet<'a>),
    Broker(BrokerOutlet<'a>),
}

impl<'a> Outlet<'a> {
    pub fn new(context: &'a Context, connector: &'a Connector) -> Result<Outlet<'a>, Status> {
        if let Some(address) = connector.amqp() {
            return Ok(Outlet::Broker(BrokerOutlet {
                context,
                connector,
                address,
                line: None,
            }));
        }
        let url = parse_url(connector.callback_url().unwrap_or_default())?;
        Ok(Outlet::Callback(CallbackOutlet { context, url }))
    }

    /// Connects to the broker, if there is one.
    pub async fn connect(&mut self) -> Result<(), Status> {
        if let Outlet::Broker(broker) = self {
            broker.line = Some(broker.take_or_open_line().await?);
        }
        Ok(())
    }

    /// Sends the first of `results`, with as many more as make a small batch, and tells how many it has dealt with. A result
    /// that is too large to be delivered ever is left out, counted and reported, so that it holds up no later one.
    pub async fn send_first(
        &mut self,
        topic: &Topic,
        results: &[Arc<Message>],
        progress: &Progress,
    ) -> Result<usize, Status> {
        let batch = first_batch(results).await?;
        let count = batch.len();
        match self.send(topic, batch).await {
            Ok(()) => progress.count(count),
            Err(refusal) if refusal.code() == Code::OutOfRange && count == 1 => {
                progress.status().rejected += 1;
                progress.warn(&format!(
                    "the result of query {} at cursor {} was left out: {}",
                    topic.query,
                    results[0].cursor,
                    refusal.message()
                ));
                progress.ready();
            }
            Err(failure) => return Err(failure),
        }
        Ok(count)
    }

    /// Fails with OUT_OF_RANGE if a result is too large.
    async fn send(&mut self, topic: &Topic, batch: Vec<Outgoing<'_>>) -> Result<(), Status> {
        let bytes: u64 = batch.iter().map(|outgoing| outgoing.text.spelled_len()).sum();
        let limit = match self {
            Outlet::Callback(_) => MAX_CALLBACK_BYTES,
            Outlet::Broker(_) => MAX_BROKER_BYTES,
        };
        if bytes > limit {
            return Err(Status::out_of_range(format!(
                "it has {bytes} bytes, and a message has at most {limit}"
            )));
        }
        match self {
            Outlet::Callback(callback) => callback.post(topic, batch).await,
            Outlet::Broker(broker) => broker.publish(topic, batch, bytes).await,
        }
    }
}

pub(super) struct CallbackOutlet<'a> {
    context: &'a Context,
    url: Url,
}

impl CallbackOutlet<'_> {
    async fn post(&self, topic: &Topic, batch: Vec<Outgoing<'_>>) -> Result<(), Status> {
        let callbacks = &self.context.gateway.callbacks;
        for Outgoing { result, text } in batch {
            let headers = [
                (CURSOR_HEADER, result.cursor.as_str()),
                (QUERY_HEADER, topic.query.as_str()),
            ];
            callbacks.post(&self.url, result.content_type, &headers, text).await?;
        }
        Ok(())
    }
}

pub(super) struct BrokerOutlet<'a> {
    context: &'a Context,
    connector: &'a Connector,
    address: &'a AmqpAddress,
    /// The line of the latest batch. It is kept only if the broker confirmed that batch.
    line: Option<Line>,
}

impl BrokerOutlet<'_> {
    /// `bytes` is the size of the batch's texts when they are spelled out.
    async fn publish(&mut self, topic: &Topic, batch: Vec<Outgoing<'_>>, bytes: u64) -> Result<(), Status> {
        let line = self.take_or_open_line().await?;
        let _permit = if bytes > SMALL_BYTES {
            Some(self.context.large_messages.acquire_many(bytes as u32).await)
        } else {
            None
        };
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
