//! Subscriptions: a task for each reads pages from the core and sends them on at its subscriber's pace.

use super::{Api, convert};
use crate::catalogue::find_query;
use crate::results::{Ranker, Read};
use futures_util::future::try_join_all;
use gridtide_engine::QueryResult;
use gridtide_language::canonical_text;
use gridtide_node::{HEARTBEAT, Lane};
use gridtide_proto::internal::Answer;
use gridtide_proto::v1::{Baseline, Start, SubscribeRequest, SubscribeResponse};
use gridtide_proto::{CURSOR_METADATA, format_cursor, parse_cursor};
use std::time::Instant;
use tokio::sync::mpsc::error::SendTimeoutError;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

const MAX_SUBSCRIPTIONS_PER_CALL: usize = 1000;
const QUEUED_RESPONSES: usize = 2;

pub(super) type Responses = ReceiverStream<Result<SubscribeResponse, Status>>;
pub(super) type Outlet = mpsc::Sender<Result<SubscribeResponse, Status>>;

/// Frees a reader's replay however its subscription ends.
pub(super) struct ReaderId<'a>(pub &'a Api, pub u64);

impl Drop for ReaderId<'_> {
    fn drop(&mut self) {
        let reader = self.1;
        self.0.core.submit(Lane::Data, move |core, now| {
            core.forget_reader(reader, now);
            Ok(())
        });
    }
}

impl Api {
    pub(super) fn take_places(&self, subscriptions: usize) -> Result<OwnedSemaphorePermit, Status> {
        self.subscriptions.clone().try_acquire_many_owned(subscriptions as u32).map_err(|_| {
            let most = self.limits.max_subscriptions;
            Status::resource_exhausted(format!(
                "the cluster has its {most} subscriptions; try again, or raise --max-subscriptions"
            ))
        })
    }

    pub(super) fn subscribe_each(&self, requests: Vec<SubscribeRequest>) -> Result<Responses, Status> {
        if requests.len() > MAX_SUBSCRIPTIONS_PER_CALL {
            return Err(Status::invalid_argument(format!(
                "a call carries at most {MAX_SUBSCRIPTIONS_PER_CALL} subscriptions"
            )));
        }
        let places = self.take_places(requests.len())?;
        let (outlet, responses) = mpsc::channel(QUEUED_RESPONSES + 1);
        // Even a subscriber that has stopped reading must find out why it was cut off.
        let last_word = outlet.clone().try_reserve_owned().expect("the channel is new");
        let api = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                outcome = try_join_all(requests.into_iter().map(|request| api.follow(request, &outlet))) => {
                    if let Err(status) = outcome {
                        last_word.send(Err(status));
                    }
                }
                () = outlet.closed() => {}
            }
            drop(places);
        });
        Ok(ReceiverStream::new(responses))
    }

    async fn follow(&self, mut request: SubscribeRequest, outlet: &Outlet) -> Result<(), Status> {
        let _hold = self.hold(&mut request).await?;
        let reader = ReaderId(self, rand::random());
        let name = request.query.clone();
        if self
            .look(move |overview| Ok(find_query(overview.catalogue, overview.registry, &name)?.entry().graph.is_some()))
            .await?
        {
            return self.follow_graph(request, reader.1, outlet).await;
        }
        let mut read = self.first_read(&request, reader.1).await?;
        let mut wants_current = request.after.is_empty() && request.start() != Start::Oldest;
        let (mut query, mut ranker, mut sent_at) = (None, Ranker::default(), Instant::now());
        loop {
            let next = read.clone();
            let mut page = self.core.ask(move |core, reply, now| core.read(next, reply, now)).await?;
            ranker.rank(&mut page);
            // A page of its family's may have nothing for it, and then moves its cursor only now and then.
            let is_bare = page.shared.is_some() && page.results.is_empty() && page.baseline.is_none();
            if is_bare && sent_at.elapsed() < HEARTBEAT && read.until.is_none_or(|until| page.through < until) {
                read.turn(&page);
                continue;
            }
            sent_at = Instant::now();
            let mut response = SubscribeResponse {
                query: read.query.clone(),
                cursor: format_cursor(page.through),
                ..Default::default()
            };
            response.end = read.until.map(format_cursor).unwrap_or_default();
            let mut results: Vec<&QueryResult> = page.results.iter().map(AsRef::as_ref).collect();
            if let Some((plan, settings, at_start)) = &page.baseline {
                let is_sent_as_result = wants_current && !at_start.rows.is_empty();
                results.splice(..0, is_sent_as_result.then_some(at_start.as_ref()));
                let result = (!is_sent_as_result).then(|| convert::result(plan, at_start));
                response.baseline = Some(Baseline {
                    text: canonical_text(plan),
                    stream_settings: Some(settings.clone()),
                    result,
                    ..Baseline::default()
                });
                query = Some(plan.clone());
            }
            match query.as_ref().filter(|_| !results.is_empty()) {
                Some(_) if request.packed => response.packed_results = QueryResult::pack(&results).into(),
                Some(query) => response.results = results.iter().map(|result| convert::result(query, result)).collect(),
                None => {}
            }
            self.deliver(outlet, response, || read.after.map(format_cursor)).await?;
            read.turn(&page);
            wants_current = false;
            if read.until.is_some_and(|until| page.through >= until) {
                return Ok(());
            }
        }
    }

    async fn first_read(&self, request: &SubscribeRequest, reader: u64) -> Result<Read, Status> {
        let (after, until) = (cursor_in(&request.after, parse_cursor)?, cursor_in(&request.until, parse_cursor)?);
        let name = request.query.clone();
        let stream = self.look(move |overview| Ok(overview.query(&name)?.streams.concat())).await?;
        if request.until_caught_up {
            self.settle_derived(&stream).await?;
        }
        let answer = self.settled_barrier(&stream, request.until_caught_up).await?;
        let position = answer.published.unwrap_or_default().position;
        if after.is_some_and(|after| after > position) {
            return Err(Status::out_of_range(format!(
                "cursor {} is past the end of stream {stream}; is it another's?",
                request.after
            )));
        }
        Ok(Read {
            query: request.query.clone(),
            reader,
            after: after.or((request.start() != Start::Oldest).then_some(position)),
            until: until.or(request.until_caught_up.then_some(position)),
            ..Read::default()
        })
    }

    /// A barrier. If `waits`, it comes after events that wait for others to vouch for them, which were acknowledged too.
    pub(super) async fn settled_barrier(&self, stream: &str, waits: bool) -> Result<Answer, Status> {
        let mut answer = self.barrier(stream, "").await?;
        let acknowledged = answer.arrived;
        while waits && answer.arrived - answer.soon_judged < acknowledged {
            tokio::time::sleep(HEARTBEAT).await;
            answer = self.barrier(stream, "").await?;
        }
        Ok(answer)
    }

    /// `before` gives the cursor that the subscriber has reached.
    pub(super) async fn deliver(
        &self,
        outlet: &Outlet,
        response: SubscribeResponse,
        before: impl FnOnce() -> Option<String>,
    ) -> Result<(), Status> {
        let query = response.query.clone();
        let Err(SendTimeoutError::Timeout(_)) = outlet.send_timeout(Ok(response), self.limits.subscriber_timeout).await
        else {
            return Ok(());
        };
        let cursor = before().unwrap_or_default();
        let mut status = Status::resource_exhausted(format!(
            "this subscriber reads too slowly; continue {query} after cursor {cursor}"
        ));
        status.metadata_mut().insert(CURSOR_METADATA, cursor.parse().expect("a cursor is hexadecimal"));
        Err(status)
    }
}

/// None if `text` is empty.
pub(super) fn cursor_in<C>(text: &str, parse: fn(&str) -> Option<C>) -> Result<Option<C>, Status> {
    match parse(text) {
        None if !text.is_empty() => {
            Err(Status::invalid_argument(format!("{text:?} is not a cursor of this query; take one from a result")))
        }
        cursor => Ok(cursor),
    }
}
