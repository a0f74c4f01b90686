//! Feeds a stream from a queue. A message is acknowledged only once the stream's log has it.

use super::Context;
use super::parcel::{Parcel, Reading, Receipt, pack};
use super::progress::Progress;
use super::unsettled::Unsettled;
use crate::broker::{Line, Purpose, answered, broker_error, short};
use crate::feeder::{fit_stream, has_events};
use futures_util::StreamExt;
use gridtide_client::Client;
use gridtide_ingest::SILENCE;
use gridtide_language::{Geography, Zone};
use gridtide_proto::v1::{Binding, Boundary, Connector, PublishRequest};
use lapin::message::Delivery;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::RangeInclusive;
use tokio::sync::mpsc;
use tonic::Status;

/// How many messages may be unacknowledged. It begins with few, and goes by their size from there.
const PREFETCH: RangeInclusive<usize> = 8..=4096;
const PREFETCH_BYTES: usize = 64 << 20;
/// With fewer batches under way, each is larger and shares its sync among more messages.
const BATCHES_IN_FLIGHT: usize = 2;

/// A batch, how many events it has, and the messages that it is made of.
type Packed = (PublishRequest, usize, Vec<Receipt>);

pub(super) async fn run(
    context: &Context,
    connector: &Connector,
    binding: &Binding,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let (client, source) = (&context.gateway.client, binding.source.clone().unwrap_or_default());
    let (line, own) =
        (context.gateway.brokers.open(&source.broker, Purpose::Consuming).await?, context.name_of(connector));
    let (outbox, inbox) = mpsc::channel(1);
    let read = async {
        let (mut packer, mut wanted) = (Packer::new(binding, client, outbox).await?, *PREFETCH.start());
        // A consumer's prefetch is fixed, so another takes over when that should change.
        loop {
            let prefetch = wanted;
            // Alone on the queue, it keeps the order even while a former leader still thinks that it leads.
            let mut chunks = line.consume(&source, &own, prefetch as u16, true).await?.ready_chunks(prefetch / 4);
            progress.ready();
            let mut is_cancelled = false;
            // Messages gather while the stream is busy, so they are taken only when there is room for them.
            while packer.outbox.reserve().await.is_ok()
                && let Some(messages) = chunks.next().await
            {
                let messages = messages.into_iter().collect::<Result<Vec<_>, _>>().map_err(broker_error)?;
                wanted = (PREFETCH_BYTES / packer.measure(&messages)).clamp(*PREFETCH.start(), *PREFETCH.end());
                if !(prefetch / 2..prefetch * 4).contains(&wanted) && !std::mem::replace(&mut is_cancelled, true) {
                    answered(line.channel.basic_cancel(short(&own)?, Default::default())).await?;
                }
                packer.pass_on(messages).await?;
            }
            if !is_cancelled {
                return Err(Status::unavailable("the broker has ended the subscription; was the queue deleted?"));
            }
        }
    };
    tokio::select! {
        failure = read => failure,
        failure = publish(inbox, &line, client, &binding.stream, progress) => failure,
    }
}

struct Packer<'a> {
    client: &'a Client,
    outbox: mpsc::Sender<Packed>,
    reading: Reading,
    /// Its stream, until that has been fitted to the first events.
    unfitted: Option<&'a str>,
    /// The size of the largest message lately.
    largest: usize,
}

impl<'a> Packer<'a> {
    async fn new(binding: &'a Binding, client: &'a Client, outbox: mpsc::Sender<Packed>) -> Result<Packer<'a>, Status> {
        let stream = client.stream(&binding.stream).await?;
        let settings = stream.settings.clone().unwrap_or_default();
        let zone = Zone::named(settings.timezone()).map_err(Status::internal)?;
        let takes_zones = !has_events(&stream) || settings.grid() == Geography::Zones.to_string();
        let reading = Reading { time: binding.time(), zone, takes_zones };
        Ok(Packer { client, outbox, reading, unfitted: Some(&binding.stream), largest: 1 })
    }

    fn measure(&mut self, messages: &[Delivery]) -> usize {
        self.largest =
            messages.iter().fold(self.largest, |largest, message| (largest - largest / 1024).max(message.data.len()));
        self.largest
    }

    async fn pass_on(&mut self, messages: Vec<Delivery>) -> Result<(), Status> {
        let reading = self.reading.clone();
        let work = move || {
            let packed = |parcel: Parcel| (parcel.events.pack(), parcel);
            pack(messages, &reading).into_iter().map(packed).collect::<Vec<_>>()
        };
        let bug = |_| Status::internal("a message ran into a bug in gridtide");
        for (packed, Parcel { events, keys, receipts, .. }) in tokio::task::spawn_blocking(work).await.map_err(bug)? {
            if let Some(stream) = self.unfitted.take_if(|_| !events.is_empty()) {
                fit_stream(self.client, &self.client.stream(stream).await?, &events, true).await?;
                self.reading.takes_zones =
                    self.client.stream_settings(stream).await?.grid() == Geography::Zones.to_string();
            }
            let batch = PublishRequest {
                packed_trips: packed.into(),
                event_keys: if keys.iter().all(|key| *key == 0) { Vec::new() } else { keys },
                unreadable: receipts.iter().filter(|receipt| receipt.events.is_err()).count() as u64,
                unreadable_example: receipts
                    .iter()
                    .rev()
                    .find_map(|receipt| receipt.events.clone().err())
                    .unwrap_or_default(),
                // It tells a batch with no events from a repeat of the one before.
                bookmark: receipts.last().map_or(0, |last| last.tag).to_le_bytes().to_vec().into(),
                ..PublishRequest::default()
            };
            let _ = self.outbox.send((batch, events.len(), receipts)).await;
        }
        Ok(())
    }
}

async fn publish(
    mut inbox: mpsc::Receiver<Packed>,
    line: &Line,
    client: &Client,
    stream: &str,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let (mut publisher, mut unsettled) = (client.publisher(stream), Unsettled::default());
    let mut under_way = VecDeque::new();
    loop {
        tokio::select! {
            Some((batch, events, receipts)) = inbox.recv(), if under_way.len() < BATCHES_IN_FLIGHT => {
                publisher.begin(batch, events);
                under_way.push_back(receipts);
            }
            answer = publisher.acknowledgement(), if !under_way.is_empty() => {
                let receipts = under_way.pop_front().expect("there is one");
                unsettled.take(answer?, receipts, line, progress).await?;
            }
            () = tokio::time::sleep(SILENCE), if under_way.is_empty() && !unsettled.is_empty() => {
                publisher.begin(PublishRequest { boundary: Boundary::EndOfFile.into(), ..PublishRequest::default() }, 0);
                under_way.push_back(Vec::new());
            }
            else => return std::future::pending().await,
        }
    }
}
