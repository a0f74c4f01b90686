//! The loop that serves every subscription, to one query or to a prefix.
//!
//! It fetches the pages that a [`Subscription`] asks for, hands it the answers, and delivers the messages that it
//! fills. A request goes out only after the message before it is delivered, so the subscriber sets the pace.

use super::Api;
use super::outlet::Outlet;
use crate::subscription::{AnyPage, AnyRead, Message, PageRequest, Subscription};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use gridtide_language::sql::is_sql;
use gridtide_model::Millis;
use gridtide_node::HEARTBEAT;
use gridtide_proto::v1::StreamSettings;
use std::time::Instant;
use tokio::task::block_in_place;
use tonic::Status;

/// One subscription, with the waiting and the I/O that differ between its two kinds.
pub(super) trait Subscriber: Send {
    fn subscription(&mut self) -> &mut dyn Subscription;

    /// Sends a message unless the subscriber has no use for it. Fails if the subscriber reads too slowly.
    fn deliver(
        &mut self,
        api: &Api,
        outlet: &Outlet,
        message: Message,
    ) -> impl Future<Output = Result<(), Status>> + Send;

    /// When [`Subscriber::search`] is next due. None if the subscription has all that it will ever read.
    fn next_search(&self) -> Option<Instant> {
        None
    }

    /// Looks for more that the subscription should read.
    fn search(&mut self, _api: &Api) -> impl Future<Output = Result<(), Status>> + Send {
        std::future::ready(Ok(()))
    }
}

/// The core's answer to a [`PageRequest`].
struct Answer {
    /// The request's name.
    name: String,
    page: Result<AnyPage, Status>,
}

/// Frees the replays of a subscription however it ends.
struct Served<'a, S: Subscriber> {
    api: &'a Api,
    subscriber: S,
}

impl<S: Subscriber> Drop for Served<'_, S> {
    fn drop(&mut self) {
        self.api.forget_readers(self.subscriber.subscription().readers());
    }
}

impl Api {
    /// Serves a subscription until it ends. Each turn delivers one message, or else waits for a page or a search.
    pub(super) async fn run_subscription(
        &self,
        subscriber: impl Subscriber,
        packed: bool,
        from_time: Option<Millis>,
        outlet: &Outlet,
    ) -> Result<(), Status> {
        let mut served = Served { api: self, subscriber };
        let subscriber = &mut served.subscriber;
        let mut answers = FuturesUnordered::new();
        loop {
            if subscriber.next_search().is_some_and(|due| Instant::now() >= due) {
                subscriber.search(self).await?;
            }
            let message = next_message(subscriber.subscription(), packed)?;
            self.forget_readers(subscriber.subscription().take_finished_readers());
            for request in subscriber.subscription().take_requests() {
                answers.push(self.fetch(request));
            }

            if let Some(mut message) = message {
                if let Some(time) = from_time {
                    message.drop_results_before(time);
                }
                self.add_stream_settings(&mut message).await?;
                subscriber.deliver(self, outlet, message).await?;
            } else if subscriber.subscription().has_ended() {
                return Ok(());
            } else if let Some(answer) = wait_for_answer(&mut answers, subscriber.next_search()).await? {
                subscriber.subscription().take(answer.name, answer.page)?;
            }

            // This sends the new requests, and takes the answers that have come, so that a busy group does not keep the
            // others' pages waiting.
            while let Some(Some(answer)) = answers.next().now_or_never() {
                subscriber.subscription().take(answer.name, answer.page)?;
            }
        }
    }

    /// Gives the baseline of an SQL query the settings of its first stream. A reader needs the grid to place cells.
    async fn add_stream_settings(&self, message: &mut Message) -> Result<(), Status> {
        for part in &mut message.parts {
            let Some(baseline) = part
                .response
                .baseline
                .as_mut()
                .filter(|baseline| is_sql(&baseline.text))
            else {
                continue;
            };
            let stream = self.plans.like(&baseline.text)?.streams[0].clone();
            let settings = self.look(move |overview| {
                let entry = overview.catalogue.streams.get(&stream);
                Ok(entry.and_then(|entry| entry.settings.clone()))
            });
            // The stream's columns are left out, since the message has counted no room for them.
            baseline.stream_settings = settings.await?.map(|settings| StreamSettings {
                columns: Vec::new(),
                ..settings
            });
        }
        Ok(())
    }

    /// Asks the core for a page. Nothing is sent until the future is polled.
    async fn fetch(&self, request: PageRequest) -> Answer {
        if request.should_wait {
            tokio::time::sleep(HEARTBEAT).await;
        }
        let page = match request.read {
            AnyRead::Cells(read) => {
                let page = self.core.ask(move |core, reply, now| core.read(read, reply, now));
                page.await.map(AnyPage::Cells)
            }
            AnyRead::Graph(read) => {
                let page = self.core.ask(move |core, reply, now| core.read_graph(read, reply, now));
                page.await.map(AnyPage::Graph)
            }
        };
        Answer {
            name: request.name,
            page,
        }
    }
}

/// Has a subscription fill a message. For long work, the thread first hands its other tasks on.
fn next_message(subscription: &mut dyn Subscription, packed: bool) -> Result<Option<Message>, Status> {
    let message = Message::new(packed);
    if subscription.takes_long() {
        block_in_place(|| subscription.next_message(message))
    } else {
        subscription.next_message(message)
    }
}

/// Waits for the next answer. None if the next search is due first.
async fn wait_for_answer(
    answers: &mut FuturesUnordered<impl Future<Output = Answer>>,
    next_search: Option<Instant>,
) -> Result<Option<Answer>, Status> {
    let Some(next_search) = next_search else {
        return match answers.next().await {
            Some(answer) => Ok(Some(answer)),
            None => Err(Status::internal("the groups of this subscription wait for each other")),
        };
    };
    tokio::select! {
        Some(answer) = answers.next() => Ok(Some(answer)),
        () = tokio::time::sleep_until(next_search.into()) => Ok(None),
    }
}
