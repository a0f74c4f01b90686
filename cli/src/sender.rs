//! Publishes input to a stream. A thread paces and packs batches; the caller's task sends them and takes the answers.

use crate::report::Report;
use anyhow::bail;
use gridtide_client::Publisher;
use gridtide_formats::input::{Chunk, Chunks, Pacer};
use gridtide_model::EventBatch;
use gridtide_proto::timestamp_from_micros;
use gridtide_proto::v1::{Boundary, Producer, PublishRequest, PublishResponse};
use std::time::Duration;
use tokio::sync::mpsc;

const MAX_BATCH_TRIPS: usize = 16_384;
/// Of graphs, before compression.
const MAX_BATCH_BYTES: usize = 4 << 20;
const QUEUED_PARCELS: usize = 2;
/// Each batch costs a disk sync and a message to every worker, so more of them would only wait for each other.
const BATCH_SPACING: Duration = Duration::from_millis(2);

/// What a producer leaves with each batch, to tell on resuming whether its input is the same.
#[derive(Clone, Copy, Default)]
pub struct Bookmark {
    last_trip: u32,
    /// How many unreadable rows have been counted.
    pub unreadable: u64,
}

impl Bookmark {
    pub fn of(producer: &Producer) -> Bookmark {
        let parts = producer
            .bookmark
            .split_first_chunk()
            .and_then(|(last_trip, rest)| Some((*last_trip, rest.try_into().ok()?)));
        parts.map_or_else(Bookmark::default, |(last_trip, rest)| Bookmark {
            last_trip: u32::from_le_bytes(last_trip),
            unreadable: u64::from_le_bytes(rest),
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        [&self.last_trip.to_le_bytes()[..], &self.unreadable.to_le_bytes()].concat()
    }
}

fn fingerprint(events: &EventBatch, row: usize) -> u32 {
    crc32fast::hash(&events.outline(row))
}

/// How to send one input.
pub struct Shipment {
    pub chunks: Chunks,
    pub pacer: Pacer,
    /// Where the producer stood before.
    pub resume: Producer,
    /// What follows each batch, and the last.
    pub between: Boundary,
    pub at_end: Boundary,
}

enum Parcel {
    /// Comes before the batches made of it.
    Read(Chunk),
    Batch(PublishRequest, usize),
    Failed(anyhow::Error),
}

/// Returns the last answer once everything is acknowledged.
pub async fn send(
    shipment: Shipment,
    mut publisher: Publisher,
    report: &mut Report<'_>,
) -> anyhow::Result<PublishResponse> {
    let (outbox, mut parcels) = mpsc::channel(QUEUED_PARCELS);
    let shipment = Shipment {
        pacer: shipment.pacer.spaced(BATCH_SPACING),
        ..shipment
    };
    let mut acknowledged = shipment.resume.offset;
    std::thread::Builder::new()
        .name("pack".into())
        .spawn(move || Packer::new(&shipment, outbox).run(shipment))?;
    let mut last_answer = PublishResponse::default();
    let mut failure = None;
    let mut is_reading = true;
    let mut batch_sizes = std::collections::VecDeque::new();
    while is_reading || !publisher.is_idle() {
        tokio::select! {
            parcel = parcels.recv(), if is_reading && publisher.has_room() => match parcel {
                Some(Parcel::Read(chunk)) => {
                    report.read(chunk)?;
                    report.settle(acknowledged);
                }
                Some(Parcel::Batch(batch, trips)) => {
                    publisher.begin(batch, trips);
                    batch_sizes.push_back(trips as u64);
                }
                Some(Parcel::Failed(error)) => failure = Some(error),
                None => is_reading = false,
            },
            answer = publisher.acknowledgement(), if !publisher.is_idle() => {
                last_answer = answer?;
                acknowledged += batch_sizes.pop_front().unwrap_or(0);
                let rejections = last_answer.rejections.iter().copied().map(Into::into);
                report.judged(rejections, acknowledged)?;
            }
        }
    }
    failure.map_or(Ok(last_answer), Err)
}

struct Packer {
    outbox: mpsc::Sender<Parcel>,
    bookmark: Bookmark,
    /// Counts of the input so far.
    trips: u64,
    unreadable: u64,
    unreadable_example: String,
    has_sent: bool,
}

impl Packer {
    fn new(shipment: &Shipment, outbox: mpsc::Sender<Parcel>) -> Packer {
        Packer {
            outbox,
            bookmark: Bookmark::of(&shipment.resume),
            trips: 0,
            unreadable: 0,
            unreadable_example: String::new(),
            has_sent: false,
        }
    }

    /// A closed outbox means that the sender has failed, and will say why.
    fn run(mut self, mut shipment: Shipment) {
        let boundary = match self.pack_all(&mut shipment) {
            Ok(()) => shipment.at_end,
            Err(error) => {
                if self.post(Parcel::Failed(error)).is_err() || !self.has_sent {
                    return;
                }
                // The events before the error still count, as a file of their own.
                Boundary::EndOfFile
            }
        };
        let _ = self.send(&EventBatch::default(), boundary, None);
    }

    fn pack_all(&mut self, shipment: &mut Shipment) -> anyhow::Result<()> {
        let sent_before = shipment.resume.offset;
        let other_input = "this producer has sent other input before. To continue, give the same files and flags; for new input, use a new --producer, which for a source is SOURCE/ANYTHING";
        for chunk in &mut shipment.chunks {
            let chunk = chunk?;
            let trips = chunk.events.clone();
            let read_at_micros = chunk.read_at_micros;
            let mut row = sent_before.saturating_sub(self.trips).min(trips.len() as u64) as usize;
            if row > 0
                && self.trips + row as u64 == sent_before
                && fingerprint(&trips, row - 1) != self.bookmark.last_trip
            {
                bail!(other_input);
            }
            self.trips += trips.len() as u64;
            self.unreadable += chunk.unreadable.len() as u64;
            if let Some(row) = chunk.unreadable.last() {
                let start = String::from_utf8_lossy(&row.text[..row.text.len().min(200)]);
                self.unreadable_example = format!("line {}: {}: {start}", row.place.line, row.reason);
            }
            self.post(Parcel::Read(chunk))?;
            while row < trips.len() {
                let due = shipment.pacer.wait(&trips, row);
                while row < due.end {
                    let rows = row..trips.fitting(row..due.end.min(row + MAX_BATCH_TRIPS), MAX_BATCH_BYTES);
                    row = rows.end;
                    let part = (rows.len() < trips.len()).then(|| trips.slice(rows));
                    self.send(
                        part.as_ref().unwrap_or(&trips),
                        shipment.between,
                        due.intended_micros.or(Some(read_at_micros)),
                    )?;
                }
            }
        }
        if self.trips < sent_before {
            bail!(other_input)
        } else {
            Ok(())
        }
    }

    fn send(&mut self, trips: &EventBatch, boundary: Boundary, read_at_micros: Option<i64>) -> anyhow::Result<()> {
        let unreadable = self.unreadable.saturating_sub(self.bookmark.unreadable);
        self.bookmark.unreadable += unreadable;
        self.bookmark.last_trip = trips
            .len()
            .checked_sub(1)
            .map_or(self.bookmark.last_trip, |last| fingerprint(trips, last));
        self.has_sent = true;
        let batch = PublishRequest {
            packed_trips: trips.pack().into(),
            bookmark: self.bookmark.to_bytes().into(),
            boundary: boundary.into(),
            unreadable,
            unreadable_example: std::mem::take(&mut self.unreadable_example),
            read_at: read_at_micros.map(timestamp_from_micros),
            ..PublishRequest::default()
        };
        self.post(Parcel::Batch(batch, trips.len()))
    }

    fn post(&self, parcel: Parcel) -> anyhow::Result<()> {
        self.outbox
            .blocking_send(parcel)
            .map_err(|_| anyhow::anyhow!("sending has stopped"))
    }
}
