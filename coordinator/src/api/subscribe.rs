//! Subscriptions to single queries.
//!
//! This file finds where a subscription begins, and makes the [`Follower`] for its kind of query. One call may carry
//! many subscriptions, which then share a task and an outlet.

use super::Api;
use super::access::Access;
use super::convert::first_time;
use super::outlet::Outlet;
use super::subscription_loop::Subscriber;
use crate::ReaderId;
use crate::catalogue::find_query;
use crate::subscription::{
    CellFollower, Cursor, Follower, GraphFollower, Message, QuerySubscription, Subscription, begins_now,
};
use futures_util::future::try_join_all;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use gridtide_model::{GraphCursor, Position};
use gridtide_node::HEARTBEAT;
use gridtide_proto::CURSOR_METADATA;
use gridtide_proto::v1::{Start, SubscribeRequest, SubscribeResponse};
use std::time::Instant;
use tonic::Status;

const MAX_SUBSCRIPTIONS_PER_CALL: usize = 1000;

pub(super) type Responses = BoxStream<'static, Result<SubscribeResponse, Status>>;

struct QuerySubscriber {
    subscription: QuerySubscription,
    query: String,
    /// The cursor of the last message that was queued, which a subscriber that is cut off continues after.
    delivered_cursor: String,
    /// When the last message was sent.
    sent_at: Option<Instant>,
}

impl Subscriber for QuerySubscriber {
    fn subscription(&mut self) -> &mut dyn Subscription {
        &mut self.subscription
    }

    async fn deliver(&mut self, api: &Api, outlet: &Outlet, message: Message) -> Result<(), Status> {
        // A message that could be skipped is still sent once a heartbeat, so that the subscriber's cursor keeps up.
        let has_just_sent = self.sent_at.is_some_and(|at| at.elapsed() < HEARTBEAT);
        if has_just_sent && self.subscription.may_skip(&message) {
            return Ok(());
        }
        self.sent_at = Some(Instant::now());
        let cursor = message.parts[0].response.cursor.clone();
        let is_delivered = api.deliver(outlet, message).await;
        if !is_delivered {
            return Err(too_slow(&self.query, &self.delivered_cursor));
        }
        self.delivered_cursor = cursor;
        Ok(())
    }
}

impl Api {
    /// Serves these subscriptions as one stream of responses, which ends at the first error.
    pub(super) fn subscribe_each(&self, requests: Vec<SubscribeRequest>, access: Access) -> Result<Responses, Status> {
        if requests.len() > MAX_SUBSCRIPTIONS_PER_CALL {
            return Err(Status::invalid_argument(format!(
                "a call carries at most {MAX_SUBSCRIPTIONS_PER_CALL} subscriptions"
            )));
        }
        let places = self.take_places(requests.len(), &access)?;
        let messages = self.serve_subscriber(places, |api, outlet| async move {
            try_join_all(
                requests
                    .into_iter()
                    .map(|request| api.follow(request, &access, &outlet)),
            )
            .await?;
            Ok(())
        });
        // A follower of one query puts one part into each message.
        Ok(self
            .spell_out(messages)
            .map_ok(|mut message| message.responses.swap_remove(0))
            .boxed())
    }

    /// Serves one subscription until it ends.
    async fn follow(&self, mut request: SubscribeRequest, access: &Access, outlet: &Outlet) -> Result<(), Status> {
        let from_time = first_time(request.from_time)?;
        if from_time.is_some() {
            request.set_start(Start::Oldest);
        }
        let _hold = self.hold(&mut request, access).await?;
        let reader = ReaderId(rand::random());
        let follower = self.follower(&request, reader).await?;
        let subscriber = QuerySubscriber {
            subscription: QuerySubscription::new(&request.query, reader, follower),
            query: request.query,
            delivered_cursor: request.after,
            sent_at: None,
        };
        self.run_subscription(subscriber, request.packed, from_time, outlet)
            .await
    }

    async fn follower(&self, request: &SubscribeRequest, reader: ReaderId) -> Result<Box<dyn Follower>, Status> {
        let name = request.query.clone();
        let is_graph = self
            .look(move |overview| {
                let entry = find_query(overview.catalogue, overview.registry, &name)?.entry();
                Ok(entry.graph.is_some())
            })
            .await?;
        Ok(if is_graph {
            Box::new(self.graph_follower(request, reader).await?)
        } else {
            Box::new(self.cell_follower(request, reader).await?)
        })
    }

    async fn cell_follower(&self, request: &SubscribeRequest, reader: ReaderId) -> Result<CellFollower, Status> {
        let after = Position::given(&request.after)?;
        let name = request.query.clone();
        let stream = self
            .look(move |overview| Ok(overview.query(&name)?.streams.concat()))
            .await?;
        let answer = if request.until_caught_up {
            self.settle_derived(&stream).await?;
            self.settled_fence(&stream).await?
        } else {
            self.fence(&stream, "").await?
        };
        let now = answer.position();
        if after > Some(now) {
            return Err(past_the_end(request, &format!("stream {stream}")));
        }
        CellFollower::new(request, reader, Some(now))
    }

    async fn graph_follower(&self, request: &SubscribeRequest, reader: ReaderId) -> Result<GraphFollower, Status> {
        let after = GraphCursor::given(&request.after)?;
        let name = request.query.clone();
        let described = self.look(move |overview| overview.query(&name)).await?;
        // A cursor beyond the query's may still be good, since a new owner's job starts again from a checkpoint.
        let is_ahead = after > GraphCursor::parse(&described.cursor);
        let mut now = None;
        if begins_now(request) || request.until_caught_up || is_ahead {
            now = Some(self.catch_up(request.query.clone()).await?);
            if after > now {
                return Err(past_the_end(request, &format!("query {}", request.query)));
            }
        }
        let follower = GraphFollower::new(request, reader, now, self.plans.clone())?;
        let has_current = begins_now(request) && self.plans.like(&described.text)?.emits_whole();
        Ok(if has_current {
            follower
        } else {
            follower.without_current()
        })
    }
}

fn past_the_end(request: &SubscribeRequest, of: &str) -> Status {
    Status::out_of_range(format!(
        "cursor {} is past the end of {of}; is it another's?",
        request.after
    ))
}

/// The error for a subscriber that is cut off. Its metadata has the cursor to continue after.
fn too_slow(query: &str, cursor: &str) -> Status {
    let mut status = Status::resource_exhausted(format!(
        "this subscriber reads too slowly; continue {query} after cursor {cursor}"
    ));
    let cursor = cursor.parse().expect("a cursor that was accepted is ASCII");
    status.metadata_mut().insert(CURSOR_METADATA, cursor);
    status
}
