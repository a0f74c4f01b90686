//! Publishes a queue's messages to a stream. A message is acknowledged only once the stream's log has it.
//!
//! Giving messages back has a price: it deletes an auto-delete queue, and a quorum queue drops them the 21st time. So a
//! binding consumes only once its stream takes events, and keeps its consumer for as long as the stream is in trouble.
//!
//! For a stream queue, the place of the last message is the bookmark of its batch, so the log has both or neither. The
//! binding is then always the same producer, and the stream skips what a former leader has sent already.

use super::context::Context;
use super::message::Reading;
use super::parcel::{first_events, pack};
use super::place::Place;
use super::progress::Progress;
use super::sender::{Batch, Sender};
use super::source::{Messages, Reader, Source, ended};
use super::target::Target;
use gridtide_formats::input::KnownColumns;
use gridtide_proto::v1::{Binding, Connector};
use lapin::message::Delivery;
use std::collections::VecDeque;
use std::convert::Infallible;
use tokio::sync::mpsc;
use tonic::Status;

/// How many messages may be unacknowledged.
const PREFETCH: u16 = 1024;

pub(super) async fn run(
    context: &Context,
    connector: &Connector,
    binding: &Binding,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let target = Target::new(&context.gateway.client, &binding.stream, progress);
    target.wait_until_it_takes_events().await?;
    let producer_name = format!("gridtide:binding/{}", connector.id);
    let producer = target
        .wait(target.client.producer(target.stream, &producer_name))
        .await?;
    // A stream forgets a producer that has long been quiet. The connector's own cursor has caught up by then.
    let last_read = Place::parse(&String::from_utf8_lossy(&producer.bookmark));
    let last_read = last_read.or_else(|| Place::parse(&progress.status().cursor));

    let reader = Reader {
        context,
        connector,
        progress,
        prefetch: PREFETCH,
        is_exclusive: true,
    };
    let Source { line, messages } = loop {
        match reader.open(last_read).await {
            Ok(source) => break source,
            Err(failure) => progress.back_off(&failure).await,
        }
    };
    let is_of_stream_queue = messages.is_of_stream_queue;
    if is_of_stream_queue && last_read.is_none() && progress.status().messages > 0 {
        progress.warn("no offset was kept for the stream queue, so it is read from its start; messages may come twice");
    }
    let sender = if is_of_stream_queue {
        Sender::as_named_producer(&target, &line, &producer_name, producer.offset, producer.bookmark)
    } else {
        Sender::as_new_producer(&target, &line, producer.bookmark)
    };
    let (outbox, inbox) = mpsc::channel(1);
    let transfer = async { tokio::try_join!(read(messages, binding, &target, outbox), sender.run(inbox)) };
    let failure = tokio::select! {
        biased;
        outcome = transfer => outcome.err().unwrap_or_else(ended),
        failure = reader.watch(&line, is_of_stream_queue) => failure,
    };
    Err(failure)
}

/// Makes batches of messages, until the broker cancels the consumer.
async fn read(
    mut messages: Messages<'_>,
    binding: &Binding,
    target: &Target<'_>,
    outbox: mpsc::Sender<Batch>,
) -> Result<(), Status> {
    let stream = target.wait(target.client.stream(target.stream)).await?;
    let mut reading = Reading::new(&stream, binding.time(), messages.is_of_stream_queue)?;
    target.progress.ready();
    let stopped = |_| Status::internal("the binding's sender has stopped");
    let mut is_fitted = false;
    let mut waiting = VecDeque::new();
    loop {
        // Messages gather while the stream is busy, so they are taken only when there is room for them.
        outbox.reserve().await.map_err(stopped)?;
        if waiting.is_empty() {
            waiting = messages.next_many(usize::from(PREFETCH) / 4).await?.into();
        }
        if waiting.is_empty() {
            return Ok(());
        }
        if !is_fitted {
            is_fitted = fit(&mut waiting, &mut reading, target).await?;
        }
        let parcels = |messages: &mut _, reading: &_| pack(messages, reading).into_iter().map(Batch::of).collect();
        let batches: Vec<Batch> = on_blocking_thread(&mut waiting, &reading, parcels).await?;
        for batch in batches {
            let room = outbox.reserve().await.map_err(stopped)?;
            room.send(batch);
        }
    }
}

/// Fits the stream to the first message that has events, and `reading` to the stream. False if no message has any.
async fn fit(messages: &mut VecDeque<Delivery>, reading: &mut Reading, target: &Target<'_>) -> Result<bool, Status> {
    loop {
        let columns_before = reading.options.columns.now();
        let first = on_blocking_thread(messages, reading, |messages, reading| first_events(messages, reading));
        let Some(events) = first.await? else {
            reading.options.columns = KnownColumns::new(columns_before);
            return Ok(false);
        };
        if let Some(mut stream) = target.fit(&events, &reading.options.columns.now()).await {
            // From here on, the stream counts as having those events.
            stream.held += events.len() as u64;
            *reading = Reading::new(&stream, reading.time, reading.has_places)?;
            return Ok(true);
        }
        if reading.options.wants_trips {
            return Err(Status::failed_precondition(
                "the stream takes neither trips nor rows of other columns",
            ));
        }
        reading.options.columns = KnownColumns::new(columns_before);
        reading.options.wants_trips = true;
    }
}

/// Lends the messages to `work`, which may take long.
async fn on_blocking_thread<T: Send + 'static>(
    messages: &mut VecDeque<Delivery>,
    reading: &Reading,
    work: fn(&mut VecDeque<Delivery>, &Reading) -> T,
) -> Result<T, Status> {
    let mut lent = std::mem::take(messages);
    let reading = reading.clone();
    let outcome = tokio::task::spawn_blocking(move || (work(&mut lent, &reading), lent)).await;
    let (made, rest) = outcome.map_err(|_| Status::internal("a message ran into a bug in gridtide"))?;
    *messages = rest;
    Ok(made)
}
