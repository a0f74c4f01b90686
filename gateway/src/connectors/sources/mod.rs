//! Where a binding's messages come from: one implementation of [`Source`] for each protocol.
//!
//! Each module connects to its broker, and then has [`transfer`](super::binding::transfer) move each source's messages into
//! the stream. A Kafka topic is as many sources as it has partitions.

mod amqp;
mod kafka;
mod mqtt;

pub(super) use mqtt::delete_session;

use super::context::Context;
use super::place::Place;
use super::progress::Progress;
use super::quiet::CaughtUp;
use super::target::Target;
use bytes::Bytes;
use gridtide_model::Millis;
use gridtide_proto::Address;
use gridtide_proto::v1::{Binding, Boundary, Connector};
use std::convert::Infallible;
use tonic::Status;

/// The most that a batch has of its messages' bytes, unless its source says less.
const BATCH_BYTES: usize = 2 << 20;

/// A broker's message, whatever its protocol.
pub(super) struct Message {
    /// An error says why the message could not even be received.
    pub body: Result<Bytes, String>,
    pub content_type: Option<String>,
    /// None also for a time that no event may have.
    pub timestamp: Option<Millis>,
    /// By this the stream recognises the message if it comes again.
    pub key: Option<u64>,
    /// For the column of topics, if the binding has one.
    pub topic: Option<String>,
    pub handle: Handle,
}

/// What a source knows its message by.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    /// Differs from that of the message before.
    pub tag: u64,
    /// Set if the broker keeps the message at an offset.
    pub place: Option<Place>,
}

pub(super) enum Arrival {
    Messages(Vec<Message>),
    CaughtUp(CaughtUp),
    /// The broker gives no more.
    End,
}

/// A message that the stream's log has, or that has been turned down.
pub(super) struct Settled {
    pub handle: Handle,
    pub is_rejected: bool,
}

/// How a source's messages are published.
#[derive(Clone, Copy)]
pub(super) struct PublishRules {
    /// A message is settled only once the stream has judged its events, and not as soon as they are durable. So the broker
    /// hears of every rejection.
    pub waits_for_judgement: bool,
    /// A message's key counts only if its events have times of their own. Without those, another message may have the same.
    pub keys_need_times: bool,
    /// What follows each batch that has events.
    pub boundary: Boundary,
    pub batch_bytes: usize,
}

impl Default for PublishRules {
    fn default() -> PublishRules {
        PublishRules {
            waits_for_judgement: false,
            keys_need_times: false,
            boundary: Boundary::Unspecified,
            batch_bytes: BATCH_BYTES,
        }
    }
}

/// One sequence of messages. It is received from and told of settled messages at the same time.
#[tonic::async_trait]
pub(super) trait Source: Sync {
    fn rules(&self) -> PublishRules;

    /// How an error names a message.
    fn name_message(&self, handle: Handle) -> String {
        match handle.place {
            Some(place) => format!("the message at offset {}", place.offset),
            None => "a message".to_owned(),
        }
    }

    /// Waits for the next messages, and takes those too that have arrived with them.
    async fn receive(&self) -> Result<Arrival, Status>;

    /// Takes word of the oldest messages that were not settled yet, in their order.
    async fn settle(&self, messages: &[Settled]) -> Result<(), Status>;
}

/// What the parts of a binding share.
pub(super) struct Job<'a> {
    pub context: &'a Context,
    pub connector: &'a Connector,
    pub binding: &'a Binding,
    pub progress: &'a Progress,
    pub target: Target<'a>,
}

/// Runs a binding until it fails.
pub(super) async fn run(
    context: &Context,
    connector: &Connector,
    binding: &Binding,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let job = Job {
        context,
        connector,
        binding,
        progress,
        target: Target::new(&context.gateway.client, &binding.stream, progress),
    };
    match binding.address() {
        Some(Address::Amqp(_)) => amqp::run(&job).await,
        Some(Address::Kafka(address)) => kafka::run(&job, address).await,
        Some(Address::Mqtt(address)) => mqtt::run(&job, address).await,
        None => Err(Status::unimplemented(
            "its source is of a kind that only a newer gridtide knows",
        )),
    }
}
