//! A queue of RabbitMQ as a source. A message is acknowledged only once the stream has accepted it.
//!
//! Giving messages back has a price: it deletes an auto-delete queue, and a quorum queue drops them the 21st time. So a
//! binding consumes only once its stream takes events, and keeps its consumer for as long as the stream is in trouble.
//!
//! For a stream queue, the place of the last message is the bookmark of its batch, so the log has both or neither. The
//! binding is then always the same producer, and the stream skips what a former leader has sent already.

use super::{Arrival, Handle, Job, Message, PublishRules, Settled, Source};
use crate::amqp::{DEATHS_HEADER, Line, answered, header};
use crate::connectors::binding::transfer;
use crate::connectors::place::Place;
use crate::connectors::progress::Progress;
use crate::connectors::queue::{Consuming, Messages, Reader, ended};
use crate::connectors::sender::NamedProducer;
use crate::headers::MILLIS_HEADER;
use gridtide_model::{BINDING_PREFIX, Millis};
use gridtide_proto::v1::TimeSource;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::options::BasicRejectOptions;
use lapin::types::AMQPValue;
use std::convert::Infallible;
use tokio::sync::Mutex;
use tonic::Status;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How many messages may be unacknowledged.
const PREFETCH: u16 = 1024;
/// A timestamp from this value on is in milliseconds. As seconds it would be the year 5138, which no sender means.
const LEAST_MILLIS: u64 = 100_000_000_000;

struct Queue<'a> {
    line: Line,
    messages: Mutex<Messages<'a>>,
    time: TimeSource,
    progress: &'a Progress,
}

pub(super) async fn run(job: &Job<'_>) -> Result<Infallible, Status> {
    let progress = job.progress;
    job.target.wait_until_it_takes_events().await?;
    let producer = job
        .target
        .producer(format!("{BINDING_PREFIX}{}", job.connector.id))
        .await?;
    // A stream forgets a producer that has long been quiet. The connector's own cursor has caught up by then.
    let last_read = producer.last_read().or_else(|| Place::parse(&progress.status().cursor));

    let reader = Reader {
        context: job.context,
        connector: job.connector,
        progress,
        prefetch: PREFETCH,
        is_exclusive: true,
    };
    let Consuming { line, messages } = loop {
        match reader.open(last_read).await {
            Ok(consuming) => break consuming,
            Err(failure) => progress.back_off(&failure).await,
        }
    };
    let is_of_stream_queue = messages.is_of_stream_queue;
    if is_of_stream_queue && last_read.is_none() && progress.status().messages > 0 {
        progress.warn("no offset was kept for the stream queue, so it is read from its start; messages may come twice");
    }
    let queue = Queue {
        line,
        messages: Mutex::new(messages),
        time: job.binding.time(),
        progress,
    };
    let producer: Option<NamedProducer> = is_of_stream_queue.then_some(producer);
    let feed = async {
        let stream = job.target.describe().await?;
        progress.ready();
        transfer(&queue, producer, &stream, job).await
    };
    let failure = tokio::select! {
        biased;
        outcome = feed => outcome.err().unwrap_or_else(ended),
        failure = reader.watch(&queue.line, is_of_stream_queue) => failure,
    };
    Err(failure)
}

#[tonic::async_trait]
impl Source for Queue<'_> {
    fn rules(&self) -> PublishRules {
        PublishRules {
            waits_for_judgement: true,
            ..PublishRules::default()
        }
    }

    async fn receive(&self) -> Result<Arrival, Status> {
        let mut messages = self.messages.lock().await;
        let deliveries = messages.next_many(usize::from(PREFETCH) / 4).await?;
        if deliveries.is_empty() {
            return Ok(Arrival::End);
        }
        let converted = deliveries.into_iter().map(|delivery| Message {
            content_type: delivery.properties.content_type().as_ref().map(ToString::to_string),
            timestamp: timestamp(&delivery.properties),
            key: key_of(&delivery, self.time),
            topic: None,
            handle: Handle {
                tag: delivery.delivery_tag,
                place: messages.place_of(&delivery),
            },
            body: Ok(delivery.data.into()),
        });
        Ok(Arrival::Messages(converted.collect()))
    }

    /// A rejected message goes to the queue's dead-letter route. A stream queue has none, and keeps the message anyway.
    async fn settle(&self, messages: &[Settled]) -> Result<(), Status> {
        let mut last_to_acknowledge = None;
        for Settled { handle, is_rejected } in messages {
            if *is_rejected && handle.place.is_none() {
                let options = BasicRejectOptions { requeue: false };
                answered(self.line.channel.basic_reject(handle.tag, options)).await?;
            } else {
                last_to_acknowledge = Some(handle.tag);
            }
        }
        if let Some(place) = messages.last().and_then(|last| last.handle.place) {
            self.progress.status().cursor = place.to_string();
        }
        match last_to_acknowledge {
            Some(tag) => self.line.acknowledge(tag).await,
            None => Ok(()),
        }
    }
}

/// The key by which a stream recognises a repeated message, or None if the message has no id.
///
/// The key covers the body and the time, so a publisher that reuses an id or corrects a message loses nothing. A dead
/// letter that is put back counts as new.
fn key_of(message: &Delivery, time: TimeSource) -> Option<u64> {
    let id = message.properties.message_id().as_ref()?.as_str();
    if id.is_empty() {
        return None;
    }
    let deaths = header(&message.properties, DEATHS_HEADER);
    let mut seed = deaths.map_or(0, |deaths| xxh3_64_with_seed(format!("{deaths:?}").as_bytes(), 0));
    if time == TimeSource::Timestamp
        && let Some(stamp) = timestamp(&message.properties)
    {
        seed ^= stamp.0 as u64;
    }
    let id_hash = xxh3_64_with_seed(id.as_bytes(), seed);
    Some(xxh3_64_with_seed(&message.data, id_hash))
}

/// The time in a message's header of milliseconds, or else in its `timestamp` property. None if it is out of range.
fn timestamp(properties: &BasicProperties) -> Option<Millis> {
    let millis = match header(properties, MILLIS_HEADER).and_then(whole_number) {
        Some(exact) => exact,
        None => {
            let stamp = (*properties.timestamp())?;
            let millis = if stamp < LEAST_MILLIS { stamp * 1000 } else { stamp };
            i64::try_from(millis).ok()?
        }
    };
    Some(Millis(millis)).filter(|time| time.is_event_time())
}

/// Clients choose a header's type by its value or by their language, so a number may come as any of these.
fn whole_number(value: &AMQPValue) -> Option<i64> {
    match value {
        AMQPValue::ShortShortInt(number) => Some((*number).into()),
        AMQPValue::ShortShortUInt(number) => Some((*number).into()),
        AMQPValue::ShortInt(number) => Some((*number).into()),
        AMQPValue::ShortUInt(number) => Some((*number).into()),
        AMQPValue::LongInt(number) => Some((*number).into()),
        AMQPValue::LongUInt(number) => Some((*number).into()),
        AMQPValue::LongLongInt(number) => Some(*number),
        AMQPValue::Double(number) if number.is_finite() => Some(*number as i64),
        AMQPValue::LongString(digits) => str::from_utf8(digits.as_bytes()).ok()?.parse().ok(),
        _ => None,
    }
}
