//! Exactly-once publishing.

use crate::connection::Attempts;
use crate::{Client, Code, Error};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use gridtide_proto::MAX_REQUEST_BYTES;
use gridtide_proto::v1::streams_client::StreamsClient;
use gridtide_proto::v1::{Boundary, PublishRequest, PublishResponse, RdfEvents, Trip};
use std::collections::VecDeque;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

/// How many batches may be unacknowledged.
const WINDOW: usize = 6;

type Answers = BoxStream<'static, Result<PublishResponse, Status>>;

/// Publishes to one stream. It keeps each batch until that is acknowledged, and sends it again after any failure. The
/// stream knows the batch by its offset, and counts it once.
pub struct Publisher {
    client: Client,
    stream: String,
    producer: String,
    offset: u64,
    unacknowledged: VecDeque<PublishRequest>,
    call: Option<(mpsc::Sender<PublishRequest>, Answers)>,
    attempts: Attempts,
    is_held_up: bool,
}

impl Client {
    /// A publisher with a name of its own.
    pub fn publisher(&self, stream: &str) -> Publisher {
        self.named_publisher(stream, &format!("{:032x}", rand::random::<u128>()), 0)
    }

    /// A publisher that continues as `producer`, which has published `offset` trips. See [`Client::producer`].
    pub fn named_publisher(&self, stream: &str, producer: &str, offset: u64) -> Publisher {
        Publisher {
            client: self.clone(),
            stream: stream.to_owned(),
            producer: producer.to_owned(),
            offset,
            unacknowledged: VecDeque::new(),
            call: None,
            attempts: Attempts::default(),
            is_held_up: false,
        }
    }
}

impl Publisher {
    /// Publishes one batch, and waits until it and all before it are durable.
    pub async fn publish(&mut self, trips: Vec<Trip>, boundary: Boundary) -> Result<PublishResponse, Error> {
        let count = trips.len();
        self.publish_alone(PublishRequest { trips, boundary: boundary.into(), ..PublishRequest::default() }, count)
            .await
    }

    /// The same for RDF.
    pub async fn publish_rdf(&mut self, rdf: Vec<RdfEvents>, boundary: Boundary) -> Result<PublishResponse, Error> {
        let answer =
            self.publish_alone(PublishRequest { rdf, boundary: boundary.into(), ..PublishRequest::default() }, 0).await;
        match &answer {
            // Only the stream knows how many events the documents held.
            Ok(answer) => self.offset = answer.producer.as_ref().map_or(self.offset, |producer| producer.offset),
            Err(error) if error.code() == Code::InvalidArgument => self.unacknowledged.clear(),
            Err(_) => {}
        }
        answer
    }

    async fn publish_alone(&mut self, batch: PublishRequest, events: usize) -> Result<PublishResponse, Error> {
        while !self.is_idle() {
            self.acknowledgement().await?;
        }
        self.begin(batch, events);
        self.acknowledgement().await
    }

    /// Whether another batch may be begun.
    pub fn has_room(&self) -> bool {
        self.unacknowledged.len() < WINDOW
    }

    /// Whether everything has been acknowledged.
    pub fn is_idle(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    /// Starts to publish a batch of `trips` trips, filling in its stream, producer and offset.
    ///
    /// # Panics
    /// Unless [`Publisher::has_room`].
    pub fn begin(&mut self, batch: PublishRequest, trips: usize) {
        assert!(self.has_room(), "a batch is begun only when there is room for it");
        let batch = PublishRequest {
            stream: self.stream.clone(),
            producer: self.producer.clone(),
            offset: self.offset,
            ..batch
        };
        self.offset += trips as u64;
        // If the call has ended, its answers will say why, and a new one will take the batch.
        if let Some((requests, _)) = &self.call {
            let _ = requests.try_send(batch.clone());
        }
        self.unacknowledged.push_back(batch);
    }

    /// Waits for the answer to the oldest unacknowledged batch. It may be cancelled and called again.
    pub async fn acknowledgement(&mut self) -> Result<PublishResponse, Error> {
        loop {
            let status = match self.next_answer().await {
                Ok(answer) => {
                    self.unacknowledged.pop_front();
                    (self.attempts, self.is_held_up) = (Attempts::default(), false);
                    return Ok(answer);
                }
                Err(status) => status,
            };
            self.call = None;
            // Backpressure is no failure, however long it lasts.
            if status.code() == Code::ResourceExhausted {
                if !std::mem::replace(&mut self.is_held_up, true) {
                    tracing::warn!("waiting: {}", status.message());
                }
                self.attempts = Attempts::default();
            }
            self.client.before_retry(&mut self.attempts, status).await?;
        }
    }

    async fn next_answer(&mut self) -> Result<PublishResponse, Status> {
        let (_, answers) = match &mut self.call {
            Some(call) => call,
            None => {
                self.client.discover().await?;
                let (requests, queue) = mpsc::channel(WINDOW);
                self.unacknowledged.iter().for_each(|batch| drop(requests.try_send(batch.clone())));
                let mut streams =
                    StreamsClient::new(self.client.channel()).max_decoding_message_size(MAX_REQUEST_BYTES);
                // The call is kept while it opens, or cancelling this would send its batches again.
                let opening =
                    async move { streams.publish_many(ReceiverStream::new(queue)).await.map(Response::into_inner) };
                self.call.insert((requests, stream::once(opening).try_flatten().boxed()))
            }
        };
        answers.try_next().await?.ok_or_else(|| Status::unavailable("the server ended the call"))
    }
}
