//! Exactly-once publishing.
//!
//! A batch gets its offset when it is sent, from the batches before it that the stream has taken or may yet take. So a
//! refused batch leaves no gap, and nothing is sent behind a batch of RDF until the stream has counted its events.

use crate::answers::Answers;
use crate::connection::Attempts;
use crate::{Client, Code, Error};
use gridtide_proto::MAX_REQUEST_BYTES;
use gridtide_proto::v1::streams_client::StreamsClient;
use gridtide_proto::v1::{Boundary, PublishRequest, PublishResponse, RdfEvents, Rejection, Row, Trip};
use std::collections::VecDeque;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

/// How many batches may be unacknowledged.
const WINDOW: usize = 6;

/// Publishes to one stream. It keeps each batch until that is acknowledged, and sends it again after any failure. The
/// stream knows the batch by its offset, and counts it once.
///
/// # Errors
/// [`Code::InvalidArgument`] and [`Code::OutOfRange`] refuse the oldest unacknowledged batch. None of it was taken, it
/// is forgotten, and later batches go on as if it had never been begun.
///
/// [`Code::Aborted`] says that the stream lacks earlier events of this producer, as when it was removed and made again.
/// A publisher from [`Client::publisher`] treats that as a refusal, and starts anew.
///
/// After any other error the batch is kept. Do not publish it again: the next call sends it.
///
/// # Cancellation
/// Any call may be cancelled. A cancelled batch is published once or not at all, and later batches are not affected.
pub struct Publisher {
    client: Client,
    stream: String,
    producer: String,
    /// The publisher made up the producer's name, so nobody else relies on its offsets.
    has_own_name: bool,
    /// The offset of the oldest unacknowledged batch.
    offset: u64,
    unacknowledged: VecDeque<Batch>,
    call: Option<Call>,
    attempts: Attempts,
    is_held_up: bool,
    /// Rejections from answers that no caller was waiting for. The next answer carries them.
    unreported: Vec<Rejection>,
}

struct Batch {
    request: PublishRequest,
    /// None for RDF, whose events only the stream counts.
    events: Option<u64>,
    times_sent: u32,
}

struct Call {
    /// The channel never holds more than the unacknowledged batches.
    requests: mpsc::UnboundedSender<PublishRequest>,
    answers: Answers<PublishResponse>,
    /// How many of the unacknowledged batches this call has been given.
    sent: usize,
}

fn random_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Client {
    /// A publisher with a name of its own.
    pub fn publisher(&self, stream: &str) -> Publisher {
        Publisher {
            has_own_name: true,
            ..self.named_publisher(stream, &random_name(), 0)
        }
    }

    /// A publisher that continues as `producer`, which has published `offset` trips. See [`Client::producer`].
    pub fn named_publisher(&self, stream: &str, producer: &str, offset: u64) -> Publisher {
        Publisher {
            client: self.clone(),
            stream: stream.to_owned(),
            producer: producer.to_owned(),
            has_own_name: false,
            offset,
            unacknowledged: VecDeque::new(),
            call: None,
            attempts: Attempts::default(),
            is_held_up: false,
            unreported: Vec::new(),
        }
    }
}

impl Publisher {
    /// Publishes one batch, and waits until it and all before it are durable. If an earlier batch fails, the error
    /// says so, and this batch is not sent.
    pub async fn publish(&mut self, trips: Vec<Trip>, boundary: Boundary) -> Result<PublishResponse, Error> {
        self.publish_alone(PublishRequest {
            trips,
            boundary: boundary.into(),
            ..PublishRequest::default()
        })
        .await
    }

    /// As [`Publisher::publish`], for RDF events.
    pub async fn publish_rdf(&mut self, rdf: Vec<RdfEvents>, boundary: Boundary) -> Result<PublishResponse, Error> {
        self.publish_alone(PublishRequest {
            rdf,
            boundary: boundary.into(),
            ..PublishRequest::default()
        })
        .await
    }

    /// As [`Publisher::publish`], for events of the stream's own columns.
    ///
    /// ```no_run
    /// # use gridtide_client::{Client, Error, v1::{Boundary, Row}};
    /// # async fn example(client: Client) -> Result<(), Error> {
    /// let now = std::time::SystemTime::now();
    /// let order = Row::from_iter([("at", now.into()), ("zip", "01234".into()), ("price", 8.4.into())]);
    /// client.publisher("orders").publish_rows(vec![order], Boundary::Unspecified).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn publish_rows(&mut self, rows: Vec<Row>, boundary: Boundary) -> Result<PublishResponse, Error> {
        self.publish_alone(PublishRequest {
            rows,
            boundary: boundary.into(),
            ..PublishRequest::default()
        })
        .await
    }

    async fn publish_alone(&mut self, batch: PublishRequest) -> Result<PublishResponse, Error> {
        while !self.is_idle() {
            self.unreported = self.acknowledgement().await.map_err(of_earlier_batch)?.rejections;
        }
        self.begin(batch, 0);
        self.acknowledgement().await
    }

    /// Whether another batch may be begun.
    pub fn has_room(&self) -> bool {
        self.unacknowledged.len() < WINDOW
    }

    /// Whether everything has been acknowledged or refused.
    pub fn is_idle(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    /// Starts to publish a batch of `trips` trips, filling in its stream, producer and offset. For RDF, `trips` may be
    /// 0: later batches then wait until the stream has counted the events.
    ///
    /// # Panics
    /// Unless [`Publisher::has_room`].
    pub fn begin(&mut self, batch: PublishRequest, trips: usize) {
        assert!(self.has_room(), "a batch is begun only when there is room for it");
        let events = if !batch.trips.is_empty() {
            Some(batch.trips.len() as u64)
        } else if !batch.rows.is_empty() {
            Some(batch.rows.len() as u64)
        } else if !batch.rdf.is_empty() && trips == 0 {
            None
        } else {
            Some(trips as u64)
        };
        self.unacknowledged.push_back(Batch {
            request: batch,
            events,
            times_sent: 0,
        });
        self.send_ready();
    }

    /// Waits for the answer to the oldest unacknowledged batch. It may be cancelled and called again.
    pub async fn acknowledgement(&mut self) -> Result<PublishResponse, Error> {
        loop {
            self.attempts.wait().await;
            let status = match self.next_answer().await {
                Ok(answer) => return Ok(self.acknowledge(answer)),
                Err(status) => status,
            };
            self.call = None;
            // Backpressure is no failure, however long it lasts.
            if status.code() == Code::ResourceExhausted {
                if !self.is_held_up {
                    tracing::warn!("waiting: {}", status.message());
                }
                self.is_held_up = true;
                self.attempts = Attempts::default();
            }
            if let Err(error) = self.client.plan_retry(&mut self.attempts, status) {
                return self.settle_failure(error).await;
            }
        }
    }

    async fn next_answer(&mut self) -> Result<PublishResponse, Status> {
        if self.call.is_none() {
            let (requests, queue) = mpsc::unbounded_channel();
            let answers = Answers::new(&self.client, |channel| async move {
                let mut streams = StreamsClient::new(channel).max_decoding_message_size(MAX_REQUEST_BYTES);
                streams.publish_many(UnboundedReceiverStream::new(queue)).await
            });
            self.call = Some(Call {
                requests,
                answers,
                sent: 0,
            });
            self.send_ready();
        }
        self.call
            .as_mut()
            .expect("there is a call now")
            .answers
            .expect_next()
            .await
    }

    /// Gives the open call each batch that it lacks and whose offset is known.
    fn send_ready(&mut self) {
        let Some(call) = &mut self.call else { return };
        let mut offset = self.offset;
        for (index, batch) in self.unacknowledged.iter_mut().enumerate() {
            if index == call.sent {
                let request = PublishRequest {
                    stream: self.stream.clone(),
                    producer: self.producer.clone(),
                    offset,
                    ..batch.request.clone()
                };
                if call.requests.send(request).is_err() {
                    // The call has ended. Its answers will say why, and a new call will take the batch.
                    return;
                }
                call.sent += 1;
                batch.times_sent = batch.times_sent.saturating_add(1);
            }
            let Some(events) = batch.events else { return };
            offset = offset.saturating_add(events);
        }
    }

    /// Takes the stream's answer to the oldest batch.
    fn acknowledge(&mut self, mut answer: PublishResponse) -> PublishResponse {
        match (
            self.unacknowledged.pop_front().and_then(|batch| batch.events),
            &answer.producer,
        ) {
            (Some(events), _) => self.offset = self.offset.saturating_add(events),
            (None, Some(producer)) => self.offset = producer.offset,
            (None, None) => {}
        }
        if let Some(call) = &mut self.call {
            call.sent = call.sent.saturating_sub(1);
        }
        self.send_ready();
        self.attempts = Attempts::default();
        self.is_held_up = false;
        answer.rejections.splice(..0, std::mem::take(&mut self.unreported));
        answer
    }

    /// Decides what becomes of the oldest batch after an error that trying again will not mend.
    async fn settle_failure(&mut self, error: Error) -> Result<PublishResponse, Error> {
        match error.code() {
            Code::InvalidArgument | Code::OutOfRange => {
                if let Some(answer) = self.lost_answer().await? {
                    return Ok(self.acknowledge(answer));
                }
                self.unacknowledged.pop_front();
            }
            Code::Aborted if self.has_own_name => {
                self.unacknowledged.pop_front();
                self.producer = random_name();
                self.offset = 0;
            }
            _ => {}
        }
        Err(error)
    }

    /// Stands in for the answer to the oldest batch, if the stream took it on an earlier attempt. Coordinators may
    /// differ in their limits, and giving such a batch's offset to the next would have that skipped as a repeat.
    async fn lost_answer(&self) -> Result<Option<PublishResponse>, Error> {
        let Some(batch) = self.unacknowledged.front().filter(|batch| batch.times_sent > 1) else {
            return Ok(None);
        };
        let producer = match self.client.producer(&self.stream, &self.producer).await {
            Ok(producer) => producer,
            Err(error) if matches!(error.code(), Code::NotFound | Code::InvalidArgument) => return Ok(None),
            Err(error) => return Err(error),
        };
        let taken = producer.offset.saturating_sub(self.offset);
        if taken == 0 || batch.events.is_some_and(|events| events == 0 || taken < events) {
            return Ok(None);
        }
        let stream = self.client.stream(&self.stream).await?;
        Ok(Some(PublishResponse {
            position: stream.position,
            held: stream.held,
            producer: Some(producer),
            ..PublishResponse::default()
        }))
    }
}

/// Keeps a caller from blaming its own batch for the failure of one that was begun before.
fn of_earlier_batch(error: Error) -> Error {
    let Error::Status(status) = error else { return error };
    let message = format!(
        "this batch was not sent, because an earlier one failed: {}",
        status.message()
    );
    Error::Status(Box::new(Status::new(status.code(), message)))
}
