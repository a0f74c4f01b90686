//! The task that serves a call's subscriptions, and the way from that task to its subscriber.
//!
//! The task pulls pages from the core, and puts messages into a short queue, its *outlet*. So a slow subscriber slows
//! only its own task, and one that takes nothing for too long is cut off.

use super::Api;
use super::access::Access;
use crate::ReaderId;
use crate::subscription::Message;
use futures_util::stream::{BoxStream, StreamExt};
use gridtide_node::Lane;
use gridtide_proto::v1::SubscribeAllResponse;
use std::sync::Arc;
use tokio::sync::mpsc::error::SendTimeoutError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

/// How many messages may wait for a subscriber. The queue has one more place, for a last error.
const QUEUED_MESSAGES: usize = 2;
const MAX_SUBSCRIPTIONS_OF_USER: usize = 1000;

/// Counts a call's subscriptions against the limits, until it is dropped.
pub(super) type Places = Vec<OwnedSemaphorePermit>;
pub(super) type Messages = BoxStream<'static, Result<Message, Status>>;
pub(super) type Outlet = mpsc::Sender<Result<Message, Status>>;

/// A reader's id. Dropping the guard frees the reader's replay, however the reader's task ends.
pub(super) struct ReaderGuard<'a> {
    api: &'a Api,
    pub id: ReaderId,
}

impl ReaderGuard<'_> {
    pub fn new(api: &Api) -> ReaderGuard<'_> {
        ReaderGuard {
            api,
            id: ReaderId(rand::random()),
        }
    }
}

impl Drop for ReaderGuard<'_> {
    fn drop(&mut self) {
        self.api.forget_readers(vec![self.id]);
    }
}

impl Api {
    pub(super) fn take_places(&self, subscriptions: usize, access: &Access) -> Result<Places, Status> {
        let take = |from: &Arc<Semaphore>| from.clone().try_acquire_many_owned(subscriptions as u32);
        let mut places = Places::new();
        if let Some(user) = access.user() {
            let own = self.users_subscriptions.entry(user.name.clone());
            let own = own.or_insert_with(|| Arc::new(Semaphore::new(MAX_SUBSCRIPTIONS_OF_USER)));
            places.push(take(&own).map_err(|_| {
                Status::resource_exhausted(format!(
                    "a user has at most {MAX_SUBSCRIPTIONS_OF_USER} subscriptions; subscribe to '{}/*' in their place",
                    user.name
                ))
            })?);
        }
        places.push(take(&self.subscriptions).map_err(|_| {
            let most = self.limits.max_subscriptions;
            Status::resource_exhausted(format!(
                "this coordinator has its {most} subscriptions; try again, use another, or raise --max-subscriptions"
            ))
        })?);
        Ok(places)
    }

    /// Runs `serve` until it ends or its subscriber leaves.
    pub(super) fn serve_subscriber<F>(&self, places: Places, serve: impl FnOnce(Api, Outlet) -> F) -> Messages
    where
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let (outlet, messages) = mpsc::channel(QUEUED_MESSAGES + 1);
        // Even a subscriber that has stopped reading must find out why it was cut off.
        let last_word = outlet.clone().try_reserve_owned().expect("the channel is new");
        let serving = serve(self.clone(), outlet.clone());
        tokio::spawn(async move {
            tokio::select! {
                outcome = serving => {
                    if let Err(status) = outcome {
                        last_word.send(Err(status));
                    }
                }
                () = outlet.closed() => {}
            }
            drop(places);
        });
        ReceiverStream::new(messages).boxed()
    }

    /// Spells out each message only when the connection can take it, so a subscriber that has stopped reading holds up
    /// no more than packed results.
    pub(super) fn spell_out(&self, messages: Messages) -> BoxStream<'static, Result<SubscribeAllResponse, Status>> {
        let turns = self.turns.clone();
        let spell_out = move |message: Result<Message, Status>| {
            let turns = turns.clone();
            async move {
                let message = message?;
                if message.is_heavy() {
                    turns.spelling_out.run(|| message.spell_out()).await?
                } else {
                    message.spell_out()
                }
            }
        };
        messages.then(spell_out).boxed()
    }

    /// Queues a message. False if the subscriber has not made room for it in time.
    pub(super) async fn deliver(&self, outlet: &Outlet, message: Message) -> bool {
        let sent = outlet.send_timeout(Ok(message), self.limits.subscriber_timeout).await;
        !matches!(sent, Err(SendTimeoutError::Timeout(_)))
    }

    /// Ends these readers' replays. If the core's queue is full, the replays end a minute later by themselves.
    pub(super) fn forget_readers(&self, readers: Vec<ReaderId>) {
        if readers.is_empty() {
            return;
        }
        self.core.submit(Lane::Data, move |core, now| {
            for reader in readers {
                core.forget_reader(reader, now);
            }
            Ok(())
        });
    }
}
