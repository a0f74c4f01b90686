//! A subscription to a graph query.

use super::Api;
use super::convert::{graph_baseline, graph_result};
use super::deal_graphs::plan_like;
use super::subscribe::{Outlet, cursor_in};
use crate::graph_results::GraphRead;
use futures_util::future::BoxFuture;
use gridtide_node::TICK;
use gridtide_proto::internal::graph_result::Kind;
use gridtide_proto::internal::{GraphCursor, GraphResult};
use gridtide_proto::v1::{Start, SubscribeRequest, SubscribeResponse};
use gridtide_sparql::Form;
use std::time::{Duration, Instant};
use tonic::Status;

impl Api {
    pub(super) async fn follow_graph(
        &self,
        request: SubscribeRequest,
        reader: u64,
        outlet: &Outlet,
    ) -> Result<(), Status> {
        let (after, until) =
            (cursor_in(&request.after, GraphCursor::parse)?, cursor_in(&request.until, GraphCursor::parse)?);
        let mut wants_current = after.is_none() && request.start() != Start::Oldest;
        let mut read = GraphRead {
            query: request.query.clone(),
            reader,
            after,
            until,
            skips_quiet: !request.include_empty,
            ..GraphRead::default()
        };
        let name = request.query.clone();
        let listed = self.look(move |overview| overview.query(&name)).await?;
        let reached = GraphCursor::parse(&listed.cursor);
        read.wants_current = wants_current && plan_like(&listed.text, &self.recogniser)?.emits_whole();
        if wants_current || request.until_caught_up || after > reached {
            let end = self.catch_up(request.query.clone()).await?;
            if after.is_some_and(|after| after > end) {
                return Err(Status::out_of_range(format!(
                    "cursor {} is past the end of query {}; is it another's?",
                    request.after, request.query
                )));
            }
            (read.after, read.until) =
                (after.or(wants_current.then_some(end)), until.or(request.until_caught_up.then_some(end)));
        }
        let mut plan = None;
        loop {
            let next = read.clone();
            let mut page = self.core.ask(move |core, reply, now| core.read_graph(next, reply, now)).await?;
            let end = read.until.map(|until| until.to_string()).unwrap_or_default();
            let mut response = SubscribeResponse {
                query: read.query.clone(),
                cursor: page.through.to_string(),
                end,
                gap: page.gap.take().unwrap_or_default(),
                ..Default::default()
            };
            page.results
                .retain(|result| result.kind() == Kind::Shown || result.kind() == Kind::Quiet && request.include_empty);
            if let Some((text, current)) = page.baseline.take() {
                let own = plan_like(&text, &self.recogniser)?;
                let is_current = |result: &GraphResult| {
                    wants_current && own.emits_whole() && (!result.table.is_empty() || own.form == Form::Ask)
                };
                page.results.splice(..0, current.filter(is_current));
                response.baseline = Some(graph_baseline(&own, text));
                plan = Some(own);
            }
            if let Some(plan) = &plan {
                response.results = page
                    .results
                    .iter()
                    .map(|result| graph_result(plan, result, request.packed))
                    .collect::<Result<_, _>>()?;
            }
            self.deliver(outlet, response, || read.after.map(|after| after.to_string())).await?;
            read.turn(&page);
            wants_current = false;
            if read.until.is_some_and(|until| page.through >= until) {
                return Ok(());
            }
        }
    }

    /// Waits until a query has made all it can of what its streams have acknowledged, and returns its cursor.
    pub(super) fn catch_up(&self, name: String) -> BoxFuture<'_, Result<GraphCursor, Status>> {
        Box::pin(async move {
            let (own, mut entries) = (name.clone(), Vec::new());
            for stream in self.look(move |overview| Ok(overview.query(&own)?.streams)).await? {
                self.settle_derived(&stream).await?;
                entries.push(self.settled_barrier(&stream, true).await?.last_input);
            }
            self.reach(name, entries).await
        })
    }

    /// The same up to these entries of its streams, for a query or a family.
    pub(super) async fn reach(&self, name: String, entries: Vec<u64>) -> Result<GraphCursor, Status> {
        let began = Instant::now();
        loop {
            let (name, entries) = (name.clone(), entries.clone());
            if let Some(cursor) = self.look(move |overview| overview.caught_up(&name, &entries)).await? {
                return Ok(cursor);
            }
            tokio::time::sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), TICK)).await;
        }
    }

    /// If a query makes this stream, waits until the stream has all that the query can give for now.
    pub(super) async fn settle_derived(&self, stream: &str) -> Result<(), Status> {
        let maker = || {
            let stream = stream.to_owned();
            self.look(move |overview| Ok(overview.makers().find(|maker| maker.stream == stream)))
        };
        let Some(first) = maker().await? else { return Ok(()) };
        let end = self.catch_up(first.name.clone()).await?;
        while self.derived.get(&first.id).is_none_or(|published| *published < end)
            && maker().await?.is_some_and(|maker| maker.id == first.id)
        {
            tokio::time::sleep(TICK / 5).await;
        }
        Ok(())
    }
}
