//! Sends an observer's or a mirror's results to its sink, in batches that the sink can take.

use super::context::Context;
use super::progress::Progress;
use super::shared_subscription::Topic;
use super::sinks::{self, Outgoing, Sink};
use crate::result_text::text_of;
use gridtide_formats::output::Message;
use gridtide_proto::v1::Connector;
use std::sync::Arc;
use tonic::{Code, Status};

/// A larger result that is spelled out whole takes its memory from [`Context::large_messages`].
const SMALL_BYTES: u64 = 1 << 20;

/// The first of `results`, and the results after it for as long as they fit `max_bytes` together.
async fn first_batch(results: &[Arc<Message>], max_bytes: u64) -> Result<Vec<Outgoing<'_>>, Status> {
    let mut batch = Vec::new();
    let mut bytes = 0u64;
    for result in results {
        let text = text_of(result).await?;
        bytes = bytes.saturating_add(text.spelled_len());
        if bytes > max_bytes && !batch.is_empty() {
            break;
        }
        batch.push(Outgoing { result, text });
    }
    Ok(batch)
}

pub(super) struct Outlet<'a> {
    context: &'a Context,
    sink: Box<dyn Sink + 'a>,
}

impl<'a> Outlet<'a> {
    pub fn new(context: &'a Context, connector: &'a Connector) -> Result<Outlet<'a>, Status> {
        let sink = sinks::of(context, connector)?;
        Ok(Outlet { context, sink })
    }

    /// Connects to the broker, if there is one.
    pub async fn connect(&mut self) -> Result<(), Status> {
        self.sink.connect().await
    }

    /// Whether results that are sent together keep their order through any failure.
    pub fn has_atomic_batches(&self) -> bool {
        self.sink.limits().has_atomic_batches
    }

    /// Sends the first of `results`, with as many more as make a small batch, and tells how many it has dealt with. A result
    /// that is too large to be delivered ever is left out, counted and reported, so that it holds up no later one.
    pub async fn send_first(
        &mut self,
        topic: &Topic,
        results: &[Arc<Message>],
        progress: &Progress,
    ) -> Result<usize, Status> {
        let batch = first_batch(results, self.sink.limits().batch_bytes).await?;
        let count = batch.len();
        match self.send(topic, &batch).await {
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
    async fn send(&mut self, topic: &Topic, batch: &[Outgoing<'_>]) -> Result<(), Status> {
        let bytes: u64 = batch.iter().map(|outgoing| outgoing.text.spelled_len()).sum();
        let limits = self.sink.limits();
        if bytes > limits.message_bytes {
            return Err(Status::out_of_range(format!(
                "it has {bytes} bytes, and a message has at most {}",
                limits.message_bytes
            )));
        }
        let _permit = if limits.needs_whole_text && bytes > SMALL_BYTES {
            // A broker that is out of reach must not keep the memory from others.
            self.sink.connect().await?;
            Some(self.context.large_messages.acquire_many(bytes as u32).await)
        } else {
            None
        };
        self.sink.send(topic, batch).await
    }
}
