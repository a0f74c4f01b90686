//! The subscriptions by which a gateway gets the results for its observers of prefixes.
//!
//! One subscription serves all the observers that keep up. An observer that has fallen behind reads its *backlog* by a
//! subscription of its own, which ends where the shared one stood when the observer joined it again.

use super::Api;
use super::outlet::Places;
use super::subscribe_all::PrefixSubscriber;
use crate::ReaderId;
use crate::registry::Registry;
use crate::subscription::{Message, PrefixSubscription};
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use gridtide_proto::internal::{ObserveRequest, Observed};
use gridtide_proto::v1::SubscribeResponse;
use tonic::Status;

pub(super) type ObservedStream = BoxStream<'static, Result<Observed, Status>>;

impl Api {
    pub(super) fn subscribe_for_observers(&self, request: ObserveRequest) -> ObservedStream {
        let is_shared = request.backlog.is_none();
        // The gateway limits these subscriptions itself, and subscribers must not be able to crowd them out.
        let messages = self.serve_subscriber(Places::new(), move |api, outlet| async move {
            let prefix = request.backlog.as_ref().map_or("", |backlog| &backlog.prefix);
            let listing = api.list_groups(prefix).await?;
            let first_reader = ReaderId(rand::random());
            let plans = api.plans.clone();
            let subscription =
                PrefixSubscription::for_observers(request, &listing.groups, listing.index, first_reader, plans)?;
            let subscriber = PrefixSubscriber::begin(subscription, &listing)?;
            let is_packed = true;
            api.run_subscription(subscriber, is_packed, None, &outlet).await
        });
        let api = self.clone();
        messages
            .and_then(move |message| api.clone().observed(message, is_shared))
            .boxed()
    }

    async fn observed(self, mut message: Message, is_shared: bool) -> Result<Observed, Status> {
        let registry = self.look(|overview| Ok(overview.registry.clone())).await?;
        let left_behind = std::mem::take(&mut message.left_behind);
        let mut results = message.spell_out()?;
        if is_shared {
            results.responses = address_losses(results.responses, &registry);
        }
        Ok(Observed {
            version: registry.connectors.prefixes_version,
            left_behind,
            results: Some(results),
        })
    }
}

/// Turns each notice about a whole query group into one for each observed prefix that has a query in it.
fn address_losses(responses: Vec<SubscribeResponse>, registry: &Registry) -> Vec<SubscribeResponse> {
    let mut addressed = Vec::with_capacity(responses.len());
    for response in responses {
        let group = if response.gap.is_empty() {
            None
        } else {
            registry.query_groups().find(|(_, group)| group.name == response.query)
        };
        let Some((group_id, _)) = group else {
            addressed.push(response);
            continue;
        };
        for prefix in registry.connectors.observed_prefixes() {
            if registry.members(group_id, prefix).next().is_some() {
                addressed.push(SubscribeResponse {
                    query: prefix.to_string(),
                    ..response.clone()
                });
            }
        }
    }
    addressed
}
