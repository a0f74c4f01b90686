//! A subscription as server-sent events. Results are spelled out only as fast as the client reads them.

use super::sse::event;
use crate::result_text::text_of;
use gridtide_display::{Follower, deliver};
use gridtide_formats::output::{Chunks, Message, Messages, PackedText};
use gridtide_proto::v1::SubscribeResponse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

/// With `latest`, no more than one result is sent in this time.
const FRAME: Duration = Duration::from_millis(200);
/// With `latest`, a longer result is left out, since no display could keep up with results of that size.
const MAX_LATEST_BYTES: u64 = 64 << 20;
/// Small events are sent together until they come to this much.
const BURST_BYTES: usize = 64 << 10;

/// A part of a response that is still to be sent.
enum Pending {
    Bytes(Vec<u8>),
    Result(Arc<Message>),
    /// The rest of a result that has been begun.
    Text(Chunks<Arc<PackedText>>),
}

pub(super) struct EventStream {
    subscription: Follower,
    messages: Messages,
    pending: VecDeque<Pending>,
    /// Whether to leave out results that a later one overtakes before it can be sent.
    wants_latest: bool,
    wants_name: bool,
    /// The text after the cursor in an event's id: the query's name with `wants_name`, or else nothing.
    id_suffix: String,
    /// Counts this stream against the server's limit on event streams.
    _permit: OwnedSemaphorePermit,
}

impl EventStream {
    pub fn new(
        subscription: Follower,
        messages: Messages,
        wants_latest: bool,
        wants_name: bool,
        permit: OwnedSemaphorePermit,
    ) -> EventStream {
        EventStream {
            subscription,
            messages,
            pending: VecDeque::new(),
            wants_latest,
            wants_name,
            id_suffix: String::new(),
            _permit: permit,
        }
    }

    /// The next bytes of the event stream, or a comment after `patience`. None at the end that was asked for.
    pub async fn next(&mut self, patience: Duration) -> Result<Option<Vec<u8>>, Status> {
        if self.pending.is_empty() {
            let Ok(response) = tokio::time::timeout(patience, self.subscription.next()).await else {
                return Ok(Some(b":\n\n".to_vec()));
            };
            let Some(mut response) = response? else { return Ok(None) };
            if self.wants_latest {
                self.skip_ahead(&mut response).await?;
            }
            self.queue(&response)?;
        }
        self.next_burst().await.map(Some)
    }

    /// Spells out about `BURST_BYTES` of the pending parts.
    async fn next_burst(&mut self) -> Result<Vec<u8>, Status> {
        let mut burst = Vec::new();
        while burst.len() < BURST_BYTES
            && let Some(pending) = self.pending.pop_front()
        {
            match pending {
                Pending::Bytes(bytes) => burst.extend(bytes),
                Pending::Result(result) => burst.extend(self.begin(&result).await?),
                Pending::Text(mut chunks) => {
                    if let Some(chunk) = chunks.next() {
                        burst.extend(chunk);
                        self.pending.push_front(Pending::Text(chunks));
                    }
                }
            }
        }
        Ok(burst)
    }

    /// Reads on for a frame's time, and leaves the newest results in `response`. Older results are not even unpacked.
    async fn skip_ahead(&mut self, response: &mut SubscribeResponse) -> Result<(), Status> {
        let end = tokio::time::Instant::now() + FRAME;
        // A failure comes again with the next call, after the results before it have been sent. A gap must be told.
        while response.gap.is_empty()
            && tokio::time::Instant::now() < end
            && let Ok(Ok(Some(next))) = tokio::time::timeout_at(end, self.subscription.next()).await
        {
            let has_results = !next.results.is_empty() || !next.packed_results.is_empty();
            if !has_results && next.baseline.is_none() {
                response.cursor = next.cursor;
                response.gap = next.gap;
            } else if !has_results {
                // A baseline overtakes no result, and the results before it must be read with the previous baseline.
                let mut earlier = std::mem::replace(response, next);
                keep_last(&mut earlier.results);
                self.queue(&earlier)?;
            } else {
                // The earlier results are overtaken, but later results still need their baseline.
                let SubscribeResponse { query, baseline, .. } = std::mem::replace(response, next);
                let without_results = SubscribeResponse {
                    query,
                    baseline,
                    ..SubscribeResponse::default()
                };
                deliver(&without_results, 0, self.subscription.atlas(), &mut self.messages)?;
            }
        }
        keep_last(&mut response.results);
        Ok(())
    }

    fn queue(&mut self, response: &SubscribeResponse) -> Result<(), Status> {
        deliver(response, 0, self.subscription.atlas(), &mut self.messages)?;
        let mut results = self.messages.take();
        if self.wants_latest {
            keep_last(&mut results);
        }
        if self.wants_name {
            self.id_suffix.clone_from(&response.query);
        }
        let ends_with_result = results.last().is_some_and(|last| last.cursor == response.cursor);
        self.pending
            .extend(results.into_iter().map(|result| Pending::Result(Arc::new(result))));
        if !response.gap.is_empty() {
            self.pending.push_back(Pending::Bytes(event("gap", &response.gap)));
        }
        if !ends_with_result {
            self.pending.push_back(Pending::Bytes(self.bare_id(&response.cursor)));
        }
        Ok(())
    }

    /// An id with no data. A browser fires no event for it, but resumes from it.
    fn bare_id(&self, cursor: &str) -> Vec<u8> {
        format!("id: {cursor}{}\n\n", self.id_suffix).into_bytes()
    }

    /// Returns the start of a result's event, and puts the rest of it first in line.
    async fn begin(&mut self, result: &Arc<Message>) -> Result<Vec<u8>, Status> {
        let text = text_of(result).await?;
        let bytes = text.spelled_len();
        if self.wants_latest && bytes > MAX_LATEST_BYTES {
            let reason = format!("a result has {bytes} bytes, and a display is sent at most {MAX_LATEST_BYTES}");
            return Ok([self.bare_id(&result.cursor), event("oversize", &reason)].concat());
        }
        // A text is one line with its line feed, so one more ends the event.
        self.pending.push_front(Pending::Bytes(b"\n".to_vec()));
        self.pending.push_front(Pending::Text(Chunks::new(text)));
        Ok(format!("id: {}{}\ndata: ", result.cursor, self.id_suffix).into_bytes())
    }
}

fn keep_last<T>(items: &mut Vec<T>) {
    items.drain(..items.len().saturating_sub(1));
}
