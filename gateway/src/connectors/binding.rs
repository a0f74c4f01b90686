//! Feeds a stream from a queue. A message is acknowledged only once the stream's log has it.

use super::Context;
use super::parcel::{Parcel, Receipt, pack};
use super::progress::Progress;
use crate::broker::{Line, Purpose, answered, broker_error};
use crate::events::explain;
use crate::feeder::fit_stream;
use futures_util::StreamExt;
use gridtide_client::Client;
use gridtide_ingest::{SILENCE, WITNESSES};
use gridtide_language::Zone;
use gridtide_proto::v1::{Binding, Boundary, Connector, PublishRequest, PublishResponse, Rejection};
use lapin::Consumer;
use lapin::options::{BasicAckOptions, BasicRejectOptions};
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use tokio::sync::mpsc;
use tonic::Status;

/// How many messages may be unacknowledged.
const PREFETCH: u16 = 4096;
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
    let line = context.gateway.brokers.open(&source.broker, Purpose::Consuming).await?;
    // Alone on the queue, it keeps the order even while a former leader still thinks that it leads.
    let consumer = line.consume(&source, &context.name_of(connector), PREFETCH, true).await?;
    progress.ready();
    let (outbox, inbox) = mpsc::channel(1);
    tokio::select! {
        failure = read(consumer, binding, client, outbox) => failure,
        failure = publish(inbox, &line, client, &binding.stream, progress) => failure,
    }
}

async fn read(
    consumer: Consumer,
    binding: &Binding,
    client: &Client,
    outbox: mpsc::Sender<Packed>,
) -> Result<Infallible, Status> {
    let settings = client.stream_settings(&binding.stream).await?;
    let (zone, time) = (Zone::named(settings.timezone()).map_err(Status::internal)?, binding.time());
    let (mut chunks, mut is_fitted) = (consumer.ready_chunks(usize::from(PREFETCH) / 4), false);
    // Messages gather while the stream is busy, so they are taken only when there is room for them.
    while outbox.reserve().await.is_ok()
        && let Some(messages) = chunks.next().await
    {
        let (messages, zone) =
            (messages.into_iter().collect::<Result<Vec<_>, _>>().map_err(broker_error)?, zone.clone());
        let work = move || {
            let packed = |parcel: Parcel| (parcel.events.pack(), parcel);
            pack(messages, time, &zone).into_iter().map(packed).collect::<Vec<_>>()
        };
        let bug = |_| Status::internal("a message ran into a bug in gridtide");
        for (packed, Parcel { events, keys, receipts, .. }) in tokio::task::spawn_blocking(work).await.map_err(bug)? {
            if !events.is_empty() && !std::mem::replace(&mut is_fitted, true) {
                fit_stream(client, &client.stream(&binding.stream).await?, &events).await?;
            }
            let batch = PublishRequest {
                packed_trips: packed.into(),
                event_keys: if keys.iter().all(|key| *key == 0) { Vec::new() } else { keys },
                unreadable: receipts.iter().filter(|receipt| receipt.events.is_err()).count() as u64,
                // It tells a batch with no events from a repeat of the one before.
                bookmark: receipts.last().map_or(0, |last| last.tag).to_le_bytes().to_vec().into(),
                ..PublishRequest::default()
            };
            let _ = outbox.send((batch, events.len(), receipts)).await;
        }
    }
    Err(Status::unavailable("the broker has ended the subscription; was the queue deleted?"))
}

async fn publish(
    mut inbox: mpsc::Receiver<Packed>,
    line: &Line,
    client: &Client,
    stream: &str,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let (mut publisher, mut unsettled) = (client.publisher(stream), Unsettled::default());
    // For each batch: whether it has the stream judge every event.
    let mut under_way = VecDeque::new();
    loop {
        tokio::select! {
            Some((batch, events, receipts)) = inbox.recv(), if under_way.len() < BATCHES_IN_FLIGHT => {
                publisher.begin(batch, events);
                under_way.push_back((false, receipts));
            }
            answer = publisher.acknowledgement(), if !under_way.is_empty() => {
                let (is_final, receipts) = under_way.pop_front().expect("there is one");
                unsettled.take(answer?, receipts, is_final, line, progress).await?;
            }
            () = tokio::time::sleep(SILENCE), if under_way.is_empty() && !unsettled.receipts.is_empty() => {
                publisher.begin(PublishRequest { boundary: Boundary::EndOfFile.into(), ..PublishRequest::default() }, 0);
                under_way.push_back((true, Vec::new()));
            }
            else => return std::future::pending().await,
        }
    }
}

/// Messages that are in the log, and that the stream may yet reject because it waits for others to vouch for their times.
#[derive(Default)]
struct Unsettled {
    /// Here their rows count from the first batch.
    receipts: VecDeque<Receipt>,
    rows: usize,
    rejections: BTreeMap<usize, Rejection>,
}

impl Unsettled {
    /// Rejects to the queue's dead-letter route the messages that the stream has nothing of, and acknowledges the others.
    async fn take(
        &mut self,
        answer: PublishResponse,
        receipts: Vec<Receipt>,
        is_final: bool,
        line: &Line,
        progress: &Progress,
    ) -> Result<(), Status> {
        let first = self.rows;
        for Receipt { tag, events } in receipts {
            let events = events.map(|rows| first + rows.start..first + rows.end);
            self.rows = events.as_ref().map_or(self.rows, |rows| rows.end);
            self.receipts.push_back(Receipt { tag, events });
        }
        self.rejections.extend(answer.rejections.into_iter().map(|rejection| (rejection.offset as usize, rejection)));
        let judged = self.rows.saturating_sub(if is_final { 0 } else { WITNESSES.min(answer.held as usize) });
        let (mut last_taken, mut taken) = (None, 0);
        while let Some(Receipt { tag, events }) =
            self.receipts.pop_front_if(|oldest| oldest.events.as_ref().ok().is_none_or(|rows| rows.end <= judged))
        {
            let problem = events.map_or_else(Some, |rows| {
                let rejected: Vec<_> =
                    self.rejections.extract_if(..rows.end, |_, _| true).filter(|(row, _)| rows.contains(row)).collect();
                rejected.first().filter(|_| rejected.len() == rows.len()).map(|(_, first)| explain(first).to_owned())
            });
            let Some(problem) = problem else {
                (last_taken, taken) = (Some(tag), taken + 1);
                continue;
            };
            answered(line.channel.basic_reject(tag, BasicRejectOptions { requeue: false })).await?;
            progress.note(&format!("a message was rejected: {problem}"));
            progress.status().rejected += 1;
        }
        if let Some(tag) = last_taken {
            answered(line.channel.basic_ack(tag, BasicAckOptions { multiple: true })).await?;
        }
        progress.count(taken);
        progress.status().repeated += answer.repeated_events;
        Ok(())
    }
}
