//! The subscriptions by which a gateway gets the results for its observers of prefixes.
//!
//! One subscription serves all the observers that keep up. An observer that has fallen behind reads its *backlog* by a
//! subscription of its own, which ends where the shared one stood when the observer joined it again.

use super::Api;
use super::outlet::Places;
use super::subscribe_all::PrefixSubscriber;
use crate::ReaderId;
use crate::subscription::{Message, PrefixSubscription};
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use gridtide_proto::internal::{ObserveRequest, Observed};
use tonic::Status;

pub(super) type ObservedStream = BoxStream<'static, Result<Observed, Status>>;

impl Api {
    pub(super) fn subscribe_for_observers(&self, request: ObserveRequest) -> ObservedStream {
        // The gateway limits these subscriptions itself, and subscribers must not be able to crowd them out.
        let messages = self.serve_subscriber(Places::new(), move |api, outlet| async move {
            let prefix = request.backlog.as_ref().map_or("", |backlog| &backlog.prefix);
            let listing = api.list_groups(prefix).await?;
            let first_reader = ReaderId(rand::random());
            let plans = api.plans.clone();
            let subscription =
                PrefixSubscription::for_observers(request, &listing.groups, listing.term, first_reader, plans)?;
            let subscriber = PrefixSubscriber::begin(subscription, &listing)?;
            let is_packed = true;
            api.run_subscription(subscriber, is_packed, None, &outlet).await
        });
        let api = self.clone();
        messages.and_then(move |message| api.clone().observed(message)).boxed()
    }

    async fn observed(self, mut message: Message) -> Result<Observed, Status> {
        let version = self
            .look(|overview| Ok(overview.registry.connectors.prefixes_version))
            .await?;
        Ok(Observed {
            version,
            left_behind: std::mem::take(&mut message.left_behind),
            results: Some(message.spell_out()?),
        })
    }
}
