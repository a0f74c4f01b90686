//! Publishes the events of single requests, each exactly once.

use crate::events::{are_zoned, begins_untimed};
use gridtide_client::{Client, Code};
use gridtide_engine::TripBatch;
use gridtide_language::Geography;
use gridtide_proto::MAX_REQUEST_BYTES;
use gridtide_proto::v1::streams_client::StreamsClient;
use gridtide_proto::v1::{Boundary, PublishRequest, Rejection, Stream, StreamSettings};
use std::sync::Mutex;
use tonic::Status;

const BATCH_EVENTS: usize = 16_384;
const BATCH_BYTES: usize = 4 << 20;
const MAX_IDLE_PRODUCERS: usize = 1024;

struct Producer {
    stream: String,
    name: String,
    offset: u64,
}

impl Producer {
    fn new(stream: &str) -> Producer {
        Producer {
            stream: stream.to_owned(),
            name: format!("gridtide:http/{:032x}", rand::random::<u128>()),
            offset: 0,
        }
    }
}

/// A stream remembers only so many producers, so requests take turns with a few.
#[derive(Default)]
pub(crate) struct Feeder {
    idle: Mutex<Vec<Producer>>,
}

impl Feeder {
    fn take_producer(&self, stream: &str) -> Producer {
        let mut idle = self.idle.lock().expect("no holder of the lock panics");
        let place = idle.iter().rposition(|producer| producer.stream == stream);
        place.map_or_else(|| Producer::new(stream), |place| idle.remove(place))
    }

    /// Returns the rejections, each with its index in `events` as its offset.
    pub async fn publish(
        &self,
        client: &Client,
        stream: &str,
        events: &TripBatch,
        end: Boundary,
    ) -> Result<Vec<Rejection>, Status> {
        let (mut producer, mut rejections, mut start) = (self.take_producer(stream), Vec::new(), 0);
        loop {
            let rows = start..events.fitting(start..events.len().min(start + BATCH_EVENTS), BATCH_BYTES);
            let request = &PublishRequest {
                stream: stream.to_owned(),
                producer: producer.name.clone(),
                offset: producer.offset,
                boundary: if rows.end == events.len() { end } else { Boundary::Unspecified }.into(),
                packed_trips: events.slice(rows.clone()).pack().into(),
                ..PublishRequest::default()
            };
            let publish = |channel| async move {
                StreamsClient::new(channel).max_decoding_message_size(MAX_REQUEST_BYTES).publish(request.clone()).await
            };
            let answer = match client.call(publish).await {
                // The stream has forgotten the producer, or has been made anew.
                Err(error) if error.code() == Code::Aborted && producer.offset > 0 => {
                    producer = Producer::new(stream);
                    continue;
                }
                answer => answer?,
            };
            // An event that was held over from an earlier request is counted by the stream alone.
            rejections.extend(answer.rejections.into_iter().filter_map(|rejection| {
                Some(Rejection { offset: (rejection.offset + start as u64).checked_sub(producer.offset)?, ..rejection })
            }));
            (producer.offset, start) = (producer.offset + rows.len() as u64, rows.end);
            if start == events.len() {
                break;
            }
        }
        let mut idle = self.idle.lock().expect("no holder of the lock panics");
        let excess = (idle.len() + 1).saturating_sub(MAX_IDLE_PRODUCERS);
        idle.drain(..excess);
        idle.push(producer);
        Ok(rejections)
    }
}

fn has_events(stream: &Stream) -> bool {
    stream.accepted + stream.held > 0
}

/// Gives a stream that has no events yet the settings that its first ones call for.
pub(crate) async fn fit_stream(client: &Client, stream: &Stream, events: &TripBatch) -> Result<(), Status> {
    let (settings, zones) = (stream.settings.clone().unwrap_or_default(), Geography::Zones.to_string());
    let needed = StreamSettings {
        stamp_on_arrival: (begins_untimed(events) && !settings.stamp_on_arrival() && !has_events(stream))
            .then_some(true),
        grid: (are_zoned(events) && settings.grid() != zones).then_some(zones),
        ..StreamSettings::default()
    };
    if needed != StreamSettings::default() {
        client.update_stream(&stream.name, needed).await?;
    }
    Ok(())
}

/// Makes a stream timed by arrival or by its events' own times, unless it has events that were timed the other way.
pub(crate) async fn time_stream(client: &Client, name: &str, by_arrival: bool) -> Result<(), Status> {
    let stream = client.update_stream(name, StreamSettings::default()).await?;
    if stream.settings.as_ref().is_some_and(StreamSettings::stamp_on_arrival) == by_arrival {
        return Ok(());
    } else if has_events(&stream) {
        let (now, wanted) = if by_arrival { ("their data", "arrival") } else { ("arrival", "data") };
        return Err(Status::failed_precondition(format!(
            "stream {name} has events timed by {now}. Use another, or run `gridtide stream set {name} --time {wanted}` \
             and `gridtide stream reset {name}`"
        )));
    }
    client
        .update_stream(name, StreamSettings { stamp_on_arrival: Some(by_arrival), ..StreamSettings::default() })
        .await?;
    if !by_arrival {
        // Its clock has followed the wall clock, and a backlog would be late.
        client.reset_stream(name).await?;
    }
    Ok(())
}
