//! Waits until a query has processed every event acknowledged so far, and gives its cursor then. That cursor is "now"
//! for a new subscription or observer, and the end for a subscription with `until_caught_up`.
//!
//! A fence tells where a stream's log stands. For a cell query that position is the cursor. A graph query's cursor is
//! known only when its job has read that far, so the core is polled until then. If another query makes the stream, that
//! query must first catch up and be published, and so on up the chain.

use super::Api;
use crate::Group;
use futures_util::future::BoxFuture;
use gridtide_model::{EntryIndex, GraphCursor, format_cursor};
use gridtide_node::{HEARTBEAT, TICK};
use gridtide_proto::internal::Answer;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use tonic::{Code, Status};

impl Api {
    /// Fences a stream again and again, until admission has accepted or rejected every event acknowledged so far. Events
    /// that only more input can decide are not waited for.
    pub(super) async fn settled_fence(&self, stream: &str) -> Result<Answer, Status> {
        let mut answer = self.fence(stream, "").await?;
        let acknowledged = answer.arrived;
        while answer.arrived - answer.soon_judged < acknowledged {
            tokio::time::sleep(HEARTBEAT).await;
            answer = self.fence(stream, "").await?;
        }
        Ok(answer)
    }

    /// By name, each group's cursor once it has given every result of the events acknowledged so far. A group that has
    /// been removed meanwhile is left out.
    pub(super) async fn catch_up_groups(&self, groups: &[Group]) -> Result<BTreeMap<String, String>, Status> {
        let mut fences = BTreeMap::new();
        let streams: BTreeSet<&String> = groups.iter().flat_map(|group| &group.streams).collect();
        for stream in streams {
            self.settle_derived(stream).await?;
            fences.insert(stream, self.settled_fence(stream).await?);
        }
        let mut cursors = BTreeMap::new();
        for group in groups {
            let cursor = if group.is_graph {
                let entries = group.streams.iter().map(|stream| fences[stream].last_input()).collect();
                match self.reach(group.name.clone(), entries).await {
                    Err(status) if status.code() == Code::NotFound => continue,
                    cursor => cursor?.to_string(),
                }
            } else {
                format_cursor(fences[&group.streams[0]].position())
            };
            cursors.insert(group.name.clone(), cursor);
        }
        Ok(cursors)
    }

    /// Waits until a graph query has given every result of its streams' acknowledged events, and returns its cursor.
    /// The future is boxed because it recurses through [`Api::settle_derived`].
    pub(super) fn catch_up(&self, name: String) -> BoxFuture<'_, Result<GraphCursor, Status>> {
        Box::pin(async move {
            let query = name.clone();
            let streams = self.look(move |overview| Ok(overview.query(&query)?.streams)).await?;
            let mut entries = Vec::new();
            for stream in streams {
                self.settle_derived(&stream).await?;
                entries.push(self.settled_fence(&stream).await?.last_input());
            }
            self.reach(name, entries).await
        })
    }

    /// Waits until a graph query or a query group has given every result of its streams' logs up to these entries, one
    /// for each stream. Returns its cursor.
    async fn reach(&self, name: String, entries: Vec<EntryIndex>) -> Result<GraphCursor, Status> {
        let began = Instant::now();
        loop {
            let name = name.clone();
            let entries = entries.clone();
            if let Some(cursor) = self.look(move |overview| overview.caught_up(&name, &entries)).await? {
                return Ok(cursor);
            }
            // The pause grows with the wait, so a short wait ends promptly and a long one asks the core seldom.
            let pause = (began.elapsed() / 8).clamp(Duration::from_millis(1), TICK);
            tokio::time::sleep(pause).await;
        }
    }

    /// If a query makes this stream, waits until the stream has all that the query can give for now.
    pub(super) async fn settle_derived(&self, stream: &str) -> Result<(), Status> {
        let find_maker = || {
            let stream = stream.to_owned();
            self.look(move |overview| Ok(overview.makers().find(|maker| maker.stream == stream)))
        };
        let Some(maker) = find_maker().await? else {
            return Ok(());
        };
        let end = self.catch_up(maker.name.clone()).await?;
        let id = maker.id;
        while self.look(move |overview| Ok(overview.published(id))).await? < Some(end) {
            let still_makes_it = find_maker().await?.is_some_and(|present| present.id == maker.id);
            if !still_makes_it {
                break;
            }
            tokio::time::sleep(TICK / 5).await;
        }
        Ok(())
    }
}
