//! Publishes the events of single requests, each exactly once.

use crate::events::Read;
use gridtide_client::{Client, Code};
use gridtide_proto::MAX_REQUEST_BYTES;
use gridtide_proto::v1::streams_client::StreamsClient;
use gridtide_proto::v1::{Boundary, PublishRequest, PublishResponse, Rejection};
use std::sync::Mutex;
use tonic::Status;

const BATCH_EVENTS: usize = 16_384;
const BATCH_BYTES: usize = 4 << 20;
const MAX_IDLE_PRODUCERS: usize = 1024;
/// What the names of producers begin with if their requests name no source.
const NO_SOURCE: &str = "gridtide:http";

struct Producer {
    stream: String,
    /// What `name` begins with, before a `/`. A stream counts the producer as its source of that name.
    source: String,
    name: String,
    offset: u64,
}

impl Producer {
    fn new(stream: &str, source: &str) -> Producer {
        Producer {
            stream: stream.to_owned(),
            source: source.to_owned(),
            name: format!("{source}/{:032x}", rand::random::<u128>()),
            offset: 0,
        }
    }
}

/// A stream remembers only so many producers, so requests take turns with a few.
#[derive(Default)]
pub(crate) struct ProducerPool {
    /// Ordered by the time of last use, with the latest at the end.
    idle: Mutex<Vec<Producer>>,
}

impl ProducerPool {
    fn take(&self, stream: &str, source: &str) -> Producer {
        let mut idle = self.idle.lock().expect("no holder of the lock panics");
        match idle
            .iter()
            .rposition(|producer| producer.stream == stream && producer.source == source)
        {
            Some(index) => idle.remove(index),
            None => Producer::new(stream, source),
        }
    }

    fn give_back(&self, producer: Producer) {
        let mut idle = self.idle.lock().expect("no holder of the lock panics");
        let excess = (idle.len() + 1).saturating_sub(MAX_IDLE_PRODUCERS);
        idle.drain(..excess);
        idle.push(producer);
    }

    /// Returns the rejections, each with its index in `events` as its offset.
    pub async fn publish(
        &self,
        client: &Client,
        stream: &str,
        source: Option<&str>,
        Read { events, unreadable }: &Read,
        end: Boundary,
    ) -> Result<Vec<Rejection>, Status> {
        let source = source.unwrap_or(NO_SOURCE);
        let mut producer = self.take(stream, source);
        let mut rejections = Vec::new();
        let mut start = 0;
        loop {
            let candidates = start..events.len().min(start + BATCH_EVENTS);
            let rows = start..events.fitting(candidates, BATCH_BYTES);
            let boundary = if rows.end == events.len() {
                end
            } else {
                Boundary::Unspecified
            };
            let mut request = PublishRequest {
                stream: stream.to_owned(),
                producer: producer.name.clone(),
                offset: producer.offset,
                boundary: boundary.into(),
                packed_trips: events.slice(rows.clone()).pack().into(),
                ..PublishRequest::default()
            };
            if start == 0 {
                request.unreadable = unreadable.count as u64;
                request.unreadable_example.clone_from(&unreadable.first);
            }
            let answer = match send(client, &request).await {
                // The stream has forgotten the producer, or has been made anew.
                Err(error) if error.code() == Code::Aborted && producer.offset > 0 => {
                    producer = Producer::new(stream, source);
                    continue;
                }
                answer => answer?,
            };
            for rejection in answer.rejections {
                // An event that was held over from an earlier request is counted by the stream alone.
                if let Some(offset) = (rejection.offset + start as u64).checked_sub(producer.offset) {
                    rejections.push(Rejection { offset, ..rejection });
                }
            }
            producer.offset += rows.len() as u64;
            start = rows.end;
            if start == events.len() {
                break;
            }
        }
        self.give_back(producer);
        Ok(rejections)
    }
}

async fn send(client: &Client, request: &PublishRequest) -> Result<PublishResponse, gridtide_client::Error> {
    let publish = |channel| async move {
        StreamsClient::new(channel)
            .max_decoding_message_size(MAX_REQUEST_BYTES)
            .publish(request.clone())
            .await
    };
    client.call(publish).await
}
