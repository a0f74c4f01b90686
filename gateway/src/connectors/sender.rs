//! Publishes a binding's batches to its stream, and settles their messages with their source.

use super::parcel::{Parcel, Receipt};
use super::place::Place;
use super::sources::{Handle, Source};
use super::target::Target;
use super::unsettled::Unsettled;
use bytes::Bytes;
use gridtide_client::Publisher;
use gridtide_model::SILENCE;
use gridtide_proto::v1::{Boundary, PublishRequest, PublishResponse};
use std::collections::VecDeque;
use tokio::sync::mpsc;
use tonic::{Code, Status};

/// With fewer batches under way, each is larger and shares its sync among more messages.
const BATCHES_IN_FLIGHT: usize = 2;

pub(super) struct Batch {
    request: PublishRequest,
    pub events: usize,
    /// One for each message that the batch is made of.
    receipts: Vec<Receipt>,
}

impl Batch {
    pub fn of(parcel: Parcel) -> Batch {
        let Parcel { events, keys, receipts } = parcel;
        let mut unreadable = 0;
        let mut example = "";
        for receipt in &receipts {
            let (count, problem) = match &receipt.events {
                Ok(_) => (receipt.unreadable.count, &receipt.unreadable.first),
                Err(problem) => (1, problem),
            };
            if count > 0 {
                unreadable += count as u64;
                example = problem;
            }
        }
        let bookmark = match receipts.last().map(|receipt| receipt.handle) {
            Some(Handle { place: Some(place), .. }) => place.to_string(),
            // A tag as the bookmark only tells a batch with no events from a repeat of the batch before.
            Some(Handle { tag, .. }) => tag.to_string(),
            None => String::new(),
        };
        let has_keys = keys.iter().any(|key| *key != 0);
        let request = PublishRequest {
            packed_trips: events.pack().into(),
            event_keys: if has_keys { keys } else { Vec::new() },
            unreadable,
            unreadable_example: example.to_owned(),
            bookmark: bookmark.into(),
            ..PublishRequest::default()
        };
        Batch {
            request,
            events: events.len(),
            receipts,
        }
    }

    pub fn end_with(&mut self, boundary: Boundary) {
        self.request.set_boundary(boundary);
    }

    pub fn empty(bookmark: Bytes, boundary: Boundary) -> Batch {
        let request = PublishRequest {
            boundary: boundary.into(),
            bookmark,
            ..PublishRequest::default()
        };
        Batch {
            request,
            events: 0,
            receipts: Vec::new(),
        }
    }
}

/// The producer as which a binding reads a source whose messages have places. Each batch's bookmark is the place of its last
/// message, so the stream's log has both or neither, and the stream skips what another coordinator has sent already.
pub(super) struct NamedProducer {
    pub name: String,
    /// How many events it has published.
    pub offset: u64,
    pub bookmark: Bytes,
}

impl NamedProducer {
    pub fn last_read(&self) -> Option<Place> {
        Place::parse(&String::from_utf8_lossy(&self.bookmark))
    }
}

pub(super) struct Sender<'a> {
    target: &'a Target<'a>,
    source: &'a dyn Source,
    is_named: bool,
    publisher: Publisher,
    under_way: VecDeque<Batch>,
    unsettled: Unsettled,
    /// The bookmark of the latest batch.
    bookmark: Bytes,
}

impl<'a> Sender<'a> {
    /// A sender that goes on as `producer`, or without one begins as a new producer.
    pub fn new(source: &'a dyn Source, producer: Option<NamedProducer>, target: &'a Target<'a>) -> Sender<'a> {
        let mut sender = Sender {
            target,
            source,
            is_named: producer.is_some(),
            publisher: target.client.publisher(target.stream),
            under_way: VecDeque::new(),
            unsettled: Unsettled::from_row(0),
            bookmark: Bytes::new(),
        };
        if let Some(NamedProducer { name, offset, bookmark }) = producer {
            sender.publisher = target.client.named_publisher(target.stream, &name, offset);
            sender.unsettled = Unsettled::from_row(offset as usize);
            sender.bookmark = bookmark;
        }
        sender
    }

    /// Ends once `inbox` has ended and the stream has every batch from it. A queue that was deleted gives none of those
    /// messages again.
    pub async fn run(mut self, mut inbox: mpsc::Receiver<Batch>) -> Result<(), Status> {
        let mut has_more = true;
        while has_more || !self.under_way.is_empty() {
            tokio::select! {
                batch = inbox.recv(), if has_more && self.under_way.len() < BATCHES_IN_FLIGHT => match batch {
                    Some(batch) => self.begin(batch),
                    None => has_more = false,
                },
                answer = self.target.wait(self.publisher.acknowledgement()), if !self.under_way.is_empty() => match answer {
                    Ok(answer) => self.settle_oldest(answer).await?,
                    Err(refusal) => self.start_over(refusal.into()).await?,
                },
                () = tokio::time::sleep(SILENCE), if self.under_way.is_empty() && !self.unsettled.is_empty() => {
                    // This has the stream judge the events that wait for others to vouch for them.
                    self.begin(Batch::empty(self.bookmark.clone(), Boundary::EndOfFile));
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, batch: Batch) {
        self.bookmark = batch.request.bookmark.clone();
        self.publisher.begin(batch.request.clone(), batch.events);
        self.under_way.push_back(batch);
    }

    async fn settle_oldest(&mut self, answer: PublishResponse) -> Result<(), Status> {
        let batch = self.under_way.pop_front().expect("there is one");
        self.unsettled
            .take(answer, batch.receipts, self.source, self.target.progress)
            .await
    }

    /// Sends the batches again as a new producer, which is needed when the stream has forgotten the old producer.
    async fn start_over(&mut self, refusal: Status) -> Result<(), Status> {
        // A source with places gives its messages again at no cost. And if another producer has given a new column another
        // type, the messages must be read again.
        if self.is_named || refusal.code() == Code::InvalidArgument {
            return Err(refusal);
        }
        self.target.progress.back_off(&refusal).await;
        self.publisher = self.target.client.publisher(self.target.stream);
        self.unsettled.forget_producer();
        for batch in std::mem::take(&mut self.under_way) {
            self.begin(batch);
        }
        Ok(())
    }
}
