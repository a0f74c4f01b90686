//! Publishes a binding's batches to its stream, and settles their messages with the broker.

use super::parcel::{Parcel, Receipt};
use super::target::Target;
use super::unsettled::Unsettled;
use crate::broker::Line;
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
    events: usize,
    /// One for each message that the batch is made of.
    receipts: Vec<Receipt>,
}

impl Batch {
    pub fn of(parcel: Parcel) -> Batch {
        let Parcel {
            events, keys, receipts, ..
        } = parcel;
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
        let bookmark = match receipts.last() {
            Some(Receipt { place: Some(place), .. }) => place.to_string(),
            // A tag as the bookmark only tells a batch with no events from a repeat of the batch before.
            Some(Receipt { tag, .. }) => tag.to_string(),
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
}

pub(super) struct Sender<'a> {
    target: &'a Target<'a>,
    line: &'a Line,
    is_of_stream_queue: bool,
    publisher: Publisher,
    under_way: VecDeque<Batch>,
    unsettled: Unsettled,
    /// The bookmark of the latest batch.
    bookmark: Bytes,
}

impl<'a> Sender<'a> {
    /// A sender for a stream queue. It goes on from `offset` as the producer `name`.
    pub fn as_named_producer(
        target: &'a Target<'a>,
        line: &'a Line,
        name: &str,
        offset: u64,
        bookmark: Bytes,
    ) -> Sender<'a> {
        Sender {
            target,
            line,
            is_of_stream_queue: true,
            publisher: target.client.named_publisher(target.stream, name, offset),
            under_way: VecDeque::new(),
            unsettled: Unsettled::from_row(offset as usize),
            bookmark,
        }
    }

    /// A sender for a classic or a quorum queue.
    pub fn as_new_producer(target: &'a Target<'a>, line: &'a Line, bookmark: Bytes) -> Sender<'a> {
        Sender {
            target,
            line,
            is_of_stream_queue: false,
            publisher: target.client.publisher(target.stream),
            under_way: VecDeque::new(),
            unsettled: Unsettled::from_row(0),
            bookmark,
        }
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
                    self.ask_for_judgement();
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
            .take(answer, batch.receipts, self.line, self.target.progress)
            .await
    }

    /// Has the stream judge the events that wait for others to vouch for them.
    fn ask_for_judgement(&mut self) {
        let request = PublishRequest {
            boundary: Boundary::EndOfFile.into(),
            bookmark: self.bookmark.clone(),
            ..PublishRequest::default()
        };
        self.begin(Batch {
            request,
            events: 0,
            receipts: Vec::new(),
        });
    }

    /// Sends the batches again as a new producer, which is needed when the stream has forgotten the old producer.
    async fn start_over(&mut self, refusal: Status) -> Result<(), Status> {
        // A stream queue gives its messages again at no cost. And if another producer has given a new column another
        // type, the messages must be read again.
        if self.is_of_stream_queue || refusal.code() == Code::InvalidArgument {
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
