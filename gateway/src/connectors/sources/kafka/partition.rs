//! One partition as a source: the batches that its fetcher hands it, decoded into messages.

use super::TopicReader;
use super::fetcher::Delivery;
use crate::connectors::place::Place;
use crate::connectors::progress::Progress;
use crate::connectors::quiet::CaughtUp;
use crate::connectors::sources::{Arrival, Handle, Message, PublishRules, Settled, Source};
use bytes::Bytes;
use gridtide_kafka::RecordBatch;
use gridtide_model::Millis;
use gridtide_proto::v1::Boundary;
use std::collections::VecDeque;
use tokio::sync::{Mutex, mpsc};
use tonic::Status;

/// The connector's cursor shows this many partitions, since it is recorded every second.
const SHOWN_PARTITIONS: usize = 100;

/// Shows in the connector's status how far the partitions have been read.
pub(super) struct ShownOffsets<'a> {
    next_offsets: std::sync::Mutex<Vec<i64>>,
    progress: &'a Progress,
}

impl<'a> ShownOffsets<'a> {
    pub fn new(mut next_offsets: Vec<i64>, progress: &'a Progress) -> ShownOffsets<'a> {
        next_offsets.truncate(SHOWN_PARTITIONS);
        show(&next_offsets, progress);
        ShownOffsets {
            next_offsets: std::sync::Mutex::new(next_offsets),
            progress,
        }
    }

    fn move_on(&self, partition: usize, next_offset: i64) {
        let mut next_offsets = self.next_offsets.lock().expect("no holder of the lock panics");
        if let Some(shown) = next_offsets.get_mut(partition) {
            *shown = next_offset;
            show(&next_offsets, self.progress);
        }
    }
}

fn show(next_offsets: &[i64], progress: &Progress) {
    let pairs = next_offsets.iter().enumerate();
    let pairs = Vec::from_iter(pairs.map(|(partition, offset)| format!("{partition}:{offset}")));
    progress.status().cursor = pairs.join(",");
}

struct Inbox {
    deliveries: mpsc::Receiver<Delivery>,
    /// What is left of the latest delivery.
    undecoded: VecDeque<RecordBatch>,
    caught_up: Option<CaughtUp>,
}

pub(super) struct Partition<'a> {
    number: usize,
    inbox: Mutex<Inbox>,
    cursor: &'a ShownOffsets<'a>,
    reader: &'a TopicReader<'a>,
}

impl<'a> Partition<'a> {
    pub fn new(
        number: usize,
        deliveries: mpsc::Receiver<Delivery>,
        cursor: &'a ShownOffsets<'a>,
        reader: &'a TopicReader<'a>,
    ) -> Partition<'a> {
        let inbox = Inbox {
            deliveries,
            undecoded: VecDeque::new(),
            caught_up: None,
        };
        Partition {
            number,
            inbox: Mutex::new(inbox),
            cursor,
            reader,
        }
    }
}

fn message(body: Result<Bytes, String>, offset: i64, timestamp: i64, fingerprint: u64) -> Message {
    Message {
        body,
        content_type: None,
        // Kafka has -1 for a record with no time.
        timestamp: Some(Millis(timestamp)).filter(|time| timestamp >= 0 && time.is_event_time()),
        key: None,
        topic: None,
        handle: Handle {
            tag: offset as u64,
            place: Some(Place { offset, fingerprint }),
        },
    }
}

/// Decodes batches from the front until their records have `enough_bytes`, since a batch may grow a thousandfold. One that is
/// damaged becomes one unreadable message.
fn decode(batches: &mut VecDeque<RecordBatch>, enough_bytes: usize, fingerprint: u64) -> Vec<Message> {
    let mut messages = Vec::new();
    let mut bytes = 0;
    while bytes < enough_bytes
        && let Some(batch) = batches.pop_front()
    {
        let records = match batch.decode() {
            Ok(records) => records,
            Err(problem) => {
                let problem = format!(
                    "its batch, from offset {} on, is unreadable: {problem}",
                    batch.offsets.start
                );
                messages.push(message(Err(problem), batch.offsets.end - 1, -1, fingerprint));
                continue;
            }
        };
        messages.reserve(records.len());
        for record in records {
            bytes += record.value.len().max(1);
            messages.push(message(Ok(record.value), record.offset, record.timestamp, fingerprint));
        }
    }
    messages
}

#[tonic::async_trait]
impl Source for Partition<'_> {
    fn rules(&self) -> PublishRules {
        PublishRules {
            // More is on the way, until the broker has said otherwise.
            boundary: Boundary::MidFile,
            batch_bytes: self.reader.bytes_of_partition(),
            ..PublishRules::default()
        }
    }

    fn name_message(&self, handle: Handle) -> String {
        format!("the record at offset {} of partition {}", handle.tag, self.number)
    }

    async fn receive(&self) -> Result<Arrival, Status> {
        let mut inbox = self.inbox.lock().await;
        while inbox.undecoded.is_empty() {
            if let Some(caught_up) = inbox.caught_up.take() {
                return Ok(Arrival::CaughtUp(caught_up));
            }
            let Some(delivery) = inbox.deliveries.recv().await else {
                return Ok(Arrival::End);
            };
            inbox.undecoded = delivery.batches.into();
            inbox.caught_up = delivery.caught_up;
        }
        let mut lent = std::mem::take(&mut inbox.undecoded);
        let enough_bytes = self.reader.bytes_of_partition();
        let fingerprint = self.reader.fingerprint();
        let parsing = &self.reader.job.context.parsing;
        let (messages, rest) = parsing
            .run(move || (decode(&mut lent, enough_bytes, fingerprint), lent))
            .await?;
        inbox.undecoded = rest;
        Ok(Arrival::Messages(messages))
    }

    async fn settle(&self, messages: &[Settled]) -> Result<(), Status> {
        if let Some(place) = messages.last().and_then(|last| last.handle.place) {
            self.cursor.move_on(self.number, place.offset + 1);
        }
        Ok(())
    }
}
