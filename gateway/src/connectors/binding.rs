//! Moves the messages of one source into a binding's stream: reads them, makes batches, and has a sender publish those.

use super::message::Reading;
use super::parcel::{first_events, pack};
use super::quiet::QuietWatch;
use super::sender::{Batch, NamedProducer, Sender};
use super::sources::{Arrival, Job, Message, Source};
use gridtide_formats::input::KnownColumns;
use gridtide_proto::v1::Stream;
use std::collections::VecDeque;
use std::time::Instant;
use tokio::sync::mpsc;
use tonic::Status;

/// Ends when the source has, and the stream has all its messages. A source whose messages have places is read as `producer`,
/// and any other as a new one. `stream` is the binding's, as it is now.
pub(super) async fn transfer(
    source: &dyn Source,
    producer: Option<NamedProducer>,
    stream: &Stream,
    job: &Job<'_>,
) -> Result<(), Status> {
    let reader = Reader {
        job,
        reading: Reading::new(stream, job.binding)?,
        waiting: VecDeque::new(),
    };
    let sender = Sender::new(source, producer, &job.target);
    let (outbox, inbox) = mpsc::channel(1);
    tokio::try_join!(reader.run(source, outbox), sender.run(inbox))?;
    Ok(())
}

struct Reader<'a> {
    job: &'a Job<'a>,
    reading: Reading,
    /// The messages that have been received, and are in no batch yet.
    waiting: VecDeque<Message>,
}

impl Reader<'_> {
    /// Makes batches of messages, until the source ends.
    async fn run(mut self, source: &dyn Source, outbox: mpsc::Sender<Batch>) -> Result<(), Status> {
        fn stopped<E>(_: E) -> Status {
            Status::internal("the binding's sender has stopped")
        }
        let rules = source.rules();
        let mut quiet = QuietWatch::new(rules.boundary, Instant::now());
        let mut is_fitted = false;
        loop {
            // Messages gather while the stream is busy, so they are taken only when there is room for them.
            drop(outbox.reserve().await.map_err(stopped)?);
            if self.waiting.is_empty() {
                match source.receive().await? {
                    Arrival::Messages(messages) => self.waiting = messages.into(),
                    Arrival::CaughtUp(caught_up) => {
                        if let Some(boundary) = quiet.news_in(caught_up) {
                            let batch = Batch::empty(caught_up.place.to_string().into(), boundary);
                            outbox.send(batch).await.map_err(stopped)?;
                        }
                    }
                    Arrival::End => return Ok(()),
                }
                continue;
            }
            if !is_fitted {
                is_fitted = self.fit().await?;
            }
            // Messages that give no event must not leave their columns behind.
            let columns_before = (!is_fitted).then(|| self.reading.options.columns.now());
            let make_batches = move |messages: &mut VecDeque<Message>, reading: &Reading| {
                let parcels = pack(messages, reading, rules).into_iter();
                Vec::from_iter(parcels.map(Batch::of))
            };
            for mut batch in self.on_blocking_thread(make_batches).await? {
                batch.end_with(quiet.boundary_after(batch.events, Instant::now()));
                outbox.send(batch).await.map_err(stopped)?;
            }
            if let Some(columns) = columns_before {
                self.reading.options.columns = KnownColumns::new(columns);
            }
        }
    }

    /// Fits the stream to the first message that has events, and the reading to the stream. False if no message has any.
    async fn fit(&mut self) -> Result<bool, Status> {
        loop {
            let first = self.on_blocking_thread(|messages, reading| first_events(messages, reading));
            let Some((events, columns)) = first.await? else {
                return Ok(false);
            };
            if let Some(mut stream) = self.job.target.fit(&events, &columns).await {
                // From here on, the stream counts as having those events.
                stream.held += events.len() as u64;
                self.reading = Reading::new(&stream, self.job.binding)?;
                return Ok(true);
            }
            if self.reading.options.wants_trips {
                return Err(Status::failed_precondition(
                    "the stream takes neither trips nor rows of other columns",
                ));
            }
            self.reading.options.wants_trips = true;
        }
    }

    /// Lends the waiting messages to `work`, which may take long.
    async fn on_blocking_thread<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut VecDeque<Message>, &Reading) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let mut lent = std::mem::take(&mut self.waiting);
        let reading = self.reading.clone();
        let parsing = &self.job.context.parsing;
        let (made, rest) = parsing.run(move || (work(&mut lent, &reading), lent)).await?;
        self.waiting = rest;
        Ok(made)
    }
}
