//! The life of one connector's task: moving messages until its lease ends, or cleaning up after its removal.

use super::context::Context;
use super::progress::Progress;
use super::route::Route;
use super::service::retire;
use super::{observer, prefix, relay, sources};
use futures_util::FutureExt;
use gridtide_model::wall_micros;
use gridtide_proto::timestamp_micros;
use gridtide_proto::v1::Connector;
use gridtide_proto::v1::connector::Kind;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::time::Duration;
use tonic::Status;

/// How long a task keeps trying to delete the queue or the session of a removed connector.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(3600);
/// A lease that seems to have ended already is looked at again after this long, in case the wall clock was wrong.
const CLOCK_PATIENCE: Duration = Duration::from_secs(5);

/// Runs a connector, and runs it again after each failure.
async fn move_messages(context: &Context, connector: &Connector, progress: &Progress) -> Infallible {
    loop {
        let attempt = async {
            match &connector.kind {
                Some(Kind::Observer(observer)) if observer.prefix().is_some() => {
                    prefix::run(context, connector, progress).await
                }
                // These futures are large, and every task would be as large as the largest.
                Some(Kind::Observer(_) | Kind::Mirror(_)) => {
                    Box::pin(observer::run(context, connector, progress)).await
                }
                Some(Kind::Binding(binding)) => Box::pin(sources::run(context, connector, binding, progress)).await,
                Some(Kind::HubSubscription(subscription)) => {
                    Box::pin(relay::run(context, connector, subscription, progress)).await
                }
                None => Err(Status::unimplemented(
                    "it is of a kind that only a newer gridtide knows",
                )),
            }
        };
        // A task that a panic had ended would show as running for ever.
        let failure = match AssertUnwindSafe(attempt).catch_unwind().await {
            Ok(Err(failure)) => failure,
            Err(_) => Status::internal("the connector ran into a bug in gridtide"),
        };
        progress.back_off(&failure).await;
    }
}

/// Moves a connector's messages, and keeps its queue bound if it reads an exchange.
async fn work(context: &Context, connector: &Connector, progress: &Progress) -> Infallible {
    match Route::new(context, connector, progress) {
        Some(route) => Box::pin(work_with_route(route, context, connector, progress)).await,
        None => move_messages(context, connector, progress).await,
    }
}

async fn work_with_route(
    mut route: Route<'_>,
    context: &Context,
    connector: &Connector,
    progress: &Progress,
) -> Infallible {
    // The first check makes the queue that is to be read.
    route.check().await;
    tokio::select! {
        never = route.keep() => never,
        never = move_messages(context, connector, progress) => never,
    }
}

/// The time until a RabbitHub subscription's lease ends. A connector with no lease lasts for ever.
fn lease_left(connector: &Connector) -> Duration {
    if let Some(Kind::HubSubscription(subscription)) = &connector.kind
        && let Some(end) = subscription.lease_ends
    {
        let micros = timestamp_micros(end) - wall_micros();
        return Duration::from_micros(micros.max(0) as u64);
    }
    Duration::MAX
}

/// Runs a connector until its lease ends, and then removes it from the catalogue.
pub(super) async fn keep_going(context: &Context, connector: &Connector, progress: &Progress) {
    if lease_left(connector).is_zero() {
        tokio::time::sleep(CLOCK_PATIENCE).await;
    }
    let lease = lease_left(connector);
    let Err(_lease_has_ended) = tokio::time::timeout(lease, work(context, connector, progress)).await;
    while let Err(failure) = Box::pin(retire(&connector.id, &context.gateway.client)).await {
        progress.back_off(&failure).await;
    }
}

/// Deletes what a connector has made on its broker: the queue for an exchange, or an MQTT session.
pub(super) async fn clean_up(context: &Context, connector: &Connector, progress: &Progress) {
    let mut route = Route::new(context, connector, progress);
    let persist = async {
        loop {
            let outcome = match &mut route {
                Some(route) => route.remove().await,
                None => sources::delete_session(context, connector).await,
            };
            match outcome {
                Ok(()) => return,
                Err(failure) => progress.back_off(&failure).await,
            }
        }
    };
    if tokio::time::timeout(CLEANUP_PATIENCE, persist).await.is_err() {
        let left = if route.is_some() {
            format!("the queue and the exchange {}", context.name_of(connector))
        } else {
            format!("the session of the client {}", context.client_id_of(connector))
        };
        tracing::warn!("{left} could not be deleted; do that on the broker");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size_of_future<F>(_: impl Fn(&'static Context, &'static Connector, &'static Progress) -> F) -> usize {
        size_of::<F>()
    }

    #[test]
    fn a_task_is_small_since_there_may_be_one_for_each_of_many_users() {
        let bytes = size_of_future(keep_going);
        assert!(bytes < 4096, "{bytes}");
    }
}
