//! Publishes the results of queries that make streams.
//!
//! The owner does it as any client would: it reads the results from a cursor, and leaves that cursor with each batch
//! as its bookmark. After a failure, or under a new owner, it asks the stream for the bookmark and goes on from there.

use super::Api;
use super::outlet::ReaderGuard;
use crate::describe_queries::Maker;
use crate::graph_results::GraphRead;
use gridtide_model::{EventBatch, GraphCursor, GraphResult, QueryId, ResultKind};
use gridtide_node::HEARTBEAT;
use gridtide_plans::add_derived_events;
use gridtide_proto::internal::{Batch, record};
use gridtide_proto::v1::Boundary;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::convert::Infallible;
use std::time::Duration;
use tokio::task::JoinHandle;
use tonic::{Code, Status};

const BATCH_BYTES: usize = 8 << 20;
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(2);

/// The last result that the stream has all of, and how many events had been published with it. It is stored as
/// the text `CURSOR OFFSET`, where the cursor is empty before the first result.
#[derive(Clone, Copy, Default)]
struct Bookmark {
    cursor: Option<GraphCursor>,
    offset: u64,
}

impl Bookmark {
    fn parse(bytes: &[u8]) -> Option<Bookmark> {
        if bytes.is_empty() {
            return Some(Bookmark::default());
        }
        let (cursor, offset) = str::from_utf8(bytes).ok()?.split_once(' ')?;
        let cursor = if cursor.is_empty() {
            None
        } else {
            Some(GraphCursor::parse(cursor)?)
        };
        Some(Bookmark {
            cursor,
            offset: offset.parse().ok()?,
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        let cursor = self.cursor.map(|cursor| cursor.to_string()).unwrap_or_default();
        format!("{cursor} {}", self.offset).into_bytes()
    }
}

impl Api {
    /// Keeps one task going for each query that makes a stream and that this coordinator owns.
    pub(super) async fn derive_streams(self) {
        let mut tasks: BTreeMap<QueryId, JoinHandle<()>> = BTreeMap::new();
        loop {
            // A coordinator that has no session finds no makers, and so ends all its tasks.
            let makers: Vec<Maker> = self
                .look(|overview| Ok(overview.makers().filter(|maker| overview.owns(maker.id)).collect()))
                .await
                .unwrap_or_default();
            let is_gone = |id: QueryId| makers.iter().all(|maker| maker.id != id);
            for (_, task) in tasks.extract_if(.., |id, task| task.is_finished() || is_gone(*id)) {
                task.abort();
            }
            for maker in makers {
                if let Entry::Vacant(place) = tasks.entry(maker.id) {
                    place.insert(tokio::spawn(self.clone().derive_until_failure(maker)));
                }
            }
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    /// One query's task. [`Api::derive_streams`] starts another when it ends, so it lingers after an unexpected error.
    async fn derive_until_failure(self, maker: Maker) {
        let Err(status) = self.derive(&maker).await;
        // These codes come with a change of leader, a stream that lags, and a query's removal.
        let is_expected = matches!(
            status.code(),
            Code::Unavailable | Code::ResourceExhausted | Code::NotFound
        );
        if !is_expected {
            tracing::warn!("stream {} is not being made: {}", maker.stream, status.message());
            tokio::time::sleep(RETRY_AFTER_ERROR).await;
        }
    }

    /// Reads a query's results from its stream's bookmark on, and publishes them.
    async fn derive(&self, maker: &Maker) -> Result<Infallible, Status> {
        let reader = ReaderGuard::new(self);
        let producer = format!("gridtide:query/{}", maker.id);
        let mut done = self.stored_bookmark(&maker.stream, &producer).await?;
        let mut read = GraphRead {
            query: maker.name.clone(),
            reader: reader.id,
            after: done.cursor,
            is_publisher: true,
            ..GraphRead::default()
        };
        loop {
            let next = read.clone();
            let page = self
                .core
                .ask(move |core, reply, now| core.read_graph(next, reply, now))
                .await?;
            let fresh = page
                .results
                .iter()
                .filter(|result| Some(result.cursor) > done.cursor && result.kind != ResultKind::Baseline)
                .collect::<Vec<_>>();
            // A batch can mark the end of input only after its last event.
            for results in fresh.split_inclusive(|result| result.kind == ResultKind::End) {
                done = self.publish_results(&maker.stream, &producer, results, done).await?;
            }
            read.turn(&page);
        }
    }

    /// The bookmark that `producer` last left in a stream.
    async fn stored_bookmark(&self, stream: &str, producer: &str) -> Result<Bookmark, Status> {
        let answer = self.fence(stream, producer).await?;
        let known = answer
            .published
            .and_then(|published| published.producer)
            .unwrap_or_default();
        Bookmark::parse(&known.bookmark).ok_or_else(|| Status::internal("its bookmark is unreadable"))
    }

    /// Publishes the events of one or more results that follow the bookmark `before`, and returns the bookmark after
    /// them. They may take several batches. Only the last batch moves the bookmark, since until then the stream does
    /// not have all of the results.
    async fn publish_results(
        &self,
        stream: &str,
        producer: &str,
        results: &[&GraphResult],
        before: Bookmark,
    ) -> Result<Bookmark, Status> {
        let mut events = EventBatch::default();
        for result in results {
            add_derived_events(result, &mut events).map_err(|failure| Status::internal(failure.0))?;
        }
        let last_result = results[results.len() - 1];
        let after = Bookmark {
            cursor: Some(last_result.cursor),
            offset: before.offset + events.len() as u64,
        };
        let mut start = 0;
        loop {
            let limit = events.len().min(start + EventBatch::MAX_PUBLISHED);
            let end = events.fitting(start..limit, BATCH_BYTES);
            let is_last = end == events.len();
            let bookmark = if is_last { after } else { before };
            let boundary = if is_last && last_result.kind == ResultKind::End {
                Boundary::EndOfInput
            } else {
                Boundary::Unspecified
            };
            let batch = Batch {
                events: events.slice(start..end).pack().into(),
                producer: producer.to_owned(),
                offset: before.offset + start as u64,
                bookmark: bookmark.to_bytes().into(),
                boundary: boundary.into(),
                read_at_micros: last_result.read_at_micros,
                derived: true,
                ..Batch::default()
            };
            self.append(stream.to_owned(), record::Kind::Batch(batch)).await?;
            if is_last {
                return Ok(after);
            }
            start = end;
        }
    }
}
