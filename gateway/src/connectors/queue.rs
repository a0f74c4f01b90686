//! The queue that a binding or a subscription reads: classic, quorum or stream.
//!
//! A connector has one consumer, with one prefetch, for as long as it can. Cancelling a consumer deletes an auto-delete
//! queue. And a quorum queue puts returned messages behind those that were returned earlier, so it keeps their order
//! only if each consumer takes as many as the one before could hold.

use super::context::Context;
use super::place::Place;
use super::progress::Progress;
use crate::amqp::{Line, OFFSET_HEADER, Purpose, ReadAhead, answered, broker_error, short};
use futures_util::{FutureExt, StreamExt};
use gridtide_proto::v1::{AmqpAddress, Connector};
use lapin::Consumer;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicQosOptions};
use lapin::types::{AMQPValue, FieldTable};
use std::time::Duration;
use tonic::{Code, Status};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A consumer that is leaving, such as the connector's own last one, is waited for this many times this long.
const VACANCY_CHECKS: u32 = 10;
const VACANCY_INTERVAL: Duration = Duration::from_millis(100);
/// How much later than its first message a stream queue may give the one that a connector resumes at.
const RESUME_PATIENCE: Duration = Duration::from_secs(5);

/// How a connector reads.
pub(super) struct Reader<'a> {
    pub context: &'a Context,
    pub connector: &'a Connector,
    pub progress: &'a Progress,
    pub prefetch: u16,
    /// The connector must be the queue's only consumer. That keeps the order even while a former leader thinks that it
    /// leads.
    pub is_exclusive: bool,
}

pub(super) struct Consuming<'a> {
    /// The consumer's channel, on which messages are acknowledged.
    pub line: Line,
    pub messages: Messages<'a>,
}

pub(super) struct Messages<'a> {
    consumer: Consumer,
    read_ahead: ReadAhead,
    progress: &'a Progress,
    pub is_of_stream_queue: bool,
    /// A message that was looked at and is still to be taken.
    peeked: Option<Delivery>,
    /// In a stream queue, the offset that should come next.
    next_offset: Option<i64>,
}

impl Messages<'_> {
    /// The next message, or None once the broker has cancelled the consumer. This call is safe to cancel and repeat.
    pub async fn next(&mut self) -> Result<Option<Delivery>, Status> {
        let Some(message) = self.receive().await? else {
            return Ok(None);
        };
        if let Some(Place { offset, .. }) = self.place_of(&message) {
            if let Some(expected) = self.next_offset
                && expected < offset
            {
                self.progress.warn(&format!(
                    "the stream queue gave no messages at offsets {expected} to {}; its retention may have taken them",
                    offset - 1
                ));
            }
            self.next_offset = Some(offset + 1);
        }
        Ok(Some(message))
    }

    /// Waits for one message, and adds the messages that have arrived already, up to `most` in all. Empty once the
    /// broker has cancelled the consumer.
    pub async fn next_many(&mut self, most: usize) -> Result<Vec<Delivery>, Status> {
        /// Taking a message makes room for another, so without a limit large ones could pile up here.
        const MOST_BYTES: usize = 8 << 20;
        let Some(first) = self.next().await? else {
            return Ok(Vec::new());
        };
        let mut bytes = first.data.len();
        let mut messages = vec![first];
        while messages.len() < most
            && bytes < MOST_BYTES
            && let Some(ready) = self.next().now_or_never()
            && let Some(message) = ready?
        {
            bytes += message.data.len();
            messages.push(message);
        }
        Ok(messages)
    }

    async fn receive(&mut self) -> Result<Option<Delivery>, Status> {
        if let Some(message) = self.peeked.take() {
            return Ok(Some(message));
        }
        let Some(message) = self.consumer.next().await else {
            return Ok(None);
        };
        let message = message.map_err(broker_error)?;
        self.read_ahead.release(&message.data);
        Ok(Some(message))
    }

    /// A message's place, if this consumer reads a stream queue. The header alone does not tell, since a message that
    /// was forwarded from a stream queue may still have it.
    pub fn place_of(&self, message: &Delivery) -> Option<Place> {
        if self.is_of_stream_queue {
            Place::of(message)
        } else {
            None
        }
    }
}

pub(super) fn ended() -> Status {
    Status::unavailable("the broker has ended the subscription; was the queue deleted?")
}

pub(super) fn closed() -> Status {
    Status::unavailable("the broker has closed the channel, as it does when messages wait past its consumer_timeout")
}

impl<'a> Reader<'a> {
    /// The queue that the connector names, or its own if it names an exchange.
    fn queue(&self) -> AmqpAddress {
        let source = self.connector.amqp().cloned().unwrap_or_default();
        let queue = if source.queue.is_empty() {
            self.context.name_of(self.connector)
        } else {
            source.queue
        };
        AmqpAddress {
            broker: source.broker,
            queue,
            ..AmqpAddress::default()
        }
    }

    /// Begins to consume: a stream queue after `last_read`, or without that from its first message.
    pub async fn open(&self, last_read: Option<Place>) -> Result<Consuming<'a>, Status> {
        let mut source = self.connect(last_read.map(|place| place.offset), self.prefetch).await?;
        self.progress.ready();
        if !source.messages.is_of_stream_queue {
            return Ok(source);
        }
        let Some(last_read) = last_read else {
            return Ok(source);
        };
        if self.resume(&mut source, last_read).await? {
            return Ok(source);
        }
        self.progress.warn(&format!(
            "{} no longer has the message that was read at offset {}. It must have been made again, and is read from its start",
            self.queue(),
            last_read.offset
        ));
        drop(source);
        self.connect(None, self.prefetch).await
    }

    /// Passes over the message that was read last. False if the queue is not the one that had it.
    async fn resume(&self, source: &mut Consuming<'a>, last_read: Place) -> Result<bool, Status> {
        let first = tokio::select! {
            biased;
            first = source.messages.receive() => first?.ok_or_else(ended)?,
            // A broker keeps silent about an offset that a queue has not reached.
            outcome = self.outwait_first_message() => return outcome.map(|()| false),
        };
        source.messages.next_offset = Some(last_read.offset + 1);
        match Place::of(&first) {
            Some(place) if place == last_read => source.line.acknowledge(first.delivery_tag).await?,
            Some(place) if place.offset <= last_read.offset => return Ok(false),
            _ => source.messages.peeked = Some(first),
        }
        Ok(true)
    }

    /// Returns a while after a stream queue has shown that it gives messages, so that a slow broker is not misjudged.
    async fn outwait_first_message(&self) -> Result<(), Status> {
        tokio::time::sleep(CHECK_INTERVAL).await;
        self.connect(None, 1).await?.messages.receive().await?;
        tokio::time::sleep(RESUME_PATIENCE).await;
        Ok(())
    }

    async fn connect(&self, offset: Option<i64>, prefetch: u16) -> Result<Consuming<'a>, Status> {
        let read_ahead = ReadAhead::default();
        let brokers = &self.context.gateway.brokers;
        let mut line = brokers.open_consuming(&self.queue().broker, &read_ahead).await?;
        let mut from_offset = FieldTable::default();
        let start = offset.map_or_else(|| AMQPValue::LongString("first".into()), AMQPValue::LongLongInt);
        from_offset.insert(OFFSET_HEADER.into(), start);
        // AMQP cannot ask for a queue's type, but only a stream queue takes an offset.
        let (consumer, is_of_stream_queue) = match self.consume(&line, prefetch, from_offset).await {
            Err(refusal) if refusal.code() == Code::FailedPrecondition && refusal.message().contains(OFFSET_HEADER) => {
                line = line.reopen().await?;
                if self.is_exclusive {
                    self.wait_until_vacant().await?;
                }
                (self.consume(&line, prefetch, FieldTable::default()).await?, false)
            }
            consumer => (consumer?, true),
        };
        let messages = Messages {
            consumer,
            read_ahead,
            progress: self.progress,
            is_of_stream_queue,
            peeked: None,
            next_offset: None,
        };
        Ok(Consuming { line, messages })
    }

    async fn consume(&self, line: &Line, prefetch: u16, arguments: FieldTable) -> Result<Consumer, Status> {
        let queue = short(&self.queue().queue)?;
        let tag = short(&self.context.name_of(self.connector))?;
        let options = BasicConsumeOptions {
            exclusive: self.is_exclusive,
            ..Default::default()
        };
        answered(line.channel.basic_qos(prefetch, BasicQosOptions::default())).await?;
        answered(line.channel.basic_consume(queue, tag, options, arguments)).await
    }

    fn not_exclusive(&self) -> Status {
        Status::failed_precondition(format!(
            "{} has another consumer, and a binding must be its only one",
            self.queue()
        ))
    }

    /// Waits briefly until the queue has no consumer. A quorum queue ignores `exclusive`, so its consumers are counted.
    async fn wait_until_vacant(&self) -> Result<(), Status> {
        let queue = self.queue();
        let brokers = &self.context.gateway.brokers;
        let line = brokers.open(&queue.broker, Purpose::Managing).await?;
        // A busy quorum queue reports no consumers when it cannot count them in time, so it is asked twice.
        let mut was_vacant = false;
        for _ in 0..VACANCY_CHECKS {
            match line.count_consumers(&queue.queue).await {
                Ok(0) if was_vacant => return Ok(()),
                Ok(0) => was_vacant = true,
                Ok(_) => {
                    was_vacant = false;
                    tokio::time::sleep(VACANCY_INTERVAL).await;
                }
                // The user may be allowed to consume and nothing else.
                Err(refusal) if refusal.code() == Code::PermissionDenied => return Ok(()),
                Err(failure) => return Err(failure),
            }
        }
        Err(self.not_exclusive())
    }

    /// Returns when the consumer on `line` must stop: its channel has closed, or it must be the queue's only consumer
    /// and there is another.
    pub async fn watch(&self, line: &Line, is_of_stream_queue: bool) -> Status {
        let queue = self.queue();
        let mut managing = None;
        let mut should_count = self.is_exclusive && !is_of_stream_queue;
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if !line.is_open() {
                return closed();
            }
            if !should_count {
                continue;
            }
            match self.count_consumers(&queue, &mut managing).await {
                Ok(0 | 1) => {}
                Ok(_) => return self.not_exclusive(),
                Err(refusal) if refusal.code() == Code::PermissionDenied => should_count = false,
                // The consumer hears for itself of a broker or a queue that has gone.
                Err(failure) => tracing::debug!("the consumers of {queue} were not counted: {}", failure.message()),
            }
        }
    }

    async fn count_consumers(&self, queue: &AmqpAddress, managing: &mut Option<Line>) -> Result<u32, Status> {
        let brokers = &self.context.gateway.brokers;
        let line = brokers.keep_managing(&queue.broker, managing).await?;
        line.count_consumers(&queue.queue).await
    }
}
