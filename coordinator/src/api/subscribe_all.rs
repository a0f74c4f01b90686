//! A subscription to all queries with a prefix.
//!
//! A [`PrefixSubscription`] reads each query group that has such queries, and fans the results out to the queries, away
//! from the core's thread. This file finds where the subscription begins, and looks now and then for groups that are
//! new.

use super::Api;
use super::access::Access;
use super::convert::first_time;
use super::outlet::Outlet;
use super::subscription_loop::Subscriber;
use crate::registry::Registry;
use crate::subscription::{Message, PrefixSubscription, Subscription};
use crate::{Group, ReaderId};
use futures_util::stream::BoxStream;
use gridtide_model::BarrierId;
use gridtide_proto::v1::{Start, SubscribeAllRequest, SubscribeAllResponse};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tokio::task::block_in_place;
use tonic::Status;

/// How often a subscription looks for query groups that are new.
const SEARCH_INTERVAL: Duration = Duration::from_millis(250);

pub(super) type AllResponses = BoxStream<'static, Result<SubscribeAllResponse, Status>>;

/// The groups that run the queries with a prefix, with the registry and the catalogue's index at the same moment.
pub(super) struct Listing {
    pub groups: Vec<Group>,
    pub registry: Registry,
    pub index: BarrierId,
}

pub(super) struct PrefixSubscriber {
    subscription: PrefixSubscription,
    /// None if the subscription is to end, and so follows only the groups that existed at the start.
    next_search: Option<Instant>,
    /// The index of the catalogue at the last search.
    searched: BarrierId,
}

impl PrefixSubscriber {
    /// Begins to follow the groups of `listing`.
    pub fn begin(mut subscription: PrefixSubscription, listing: &Listing) -> Result<PrefixSubscriber, Status> {
        block_in_place(|| subscription.follow(&listing.groups, &listing.registry, listing.index))?;
        let next_search = (!subscription.is_to_end()).then(|| Instant::now() + SEARCH_INTERVAL);
        Ok(PrefixSubscriber {
            subscription,
            next_search,
            searched: listing.index,
        })
    }
}

impl Subscriber for PrefixSubscriber {
    fn subscription(&mut self) -> &mut dyn Subscription {
        &mut self.subscription
    }

    async fn deliver(&mut self, api: &Api, outlet: &Outlet, message: Message) -> Result<(), Status> {
        if message.is_empty() {
            return Ok(());
        }
        let is_delivered = api.deliver(outlet, message).await;
        if !is_delivered {
            return Err(Status::unavailable(
                "this subscriber reads too slowly; continue after its cursors",
            ));
        }
        Ok(())
    }

    fn next_search(&self) -> Option<Instant> {
        self.next_search
    }

    async fn search(&mut self, api: &Api) -> Result<(), Status> {
        let prefix = self.subscription.prefix();
        let Listing {
            groups,
            registry,
            index,
        } = api.list_groups_since(prefix, self.searched.next()).await?;
        self.searched = index;
        if self.subscription.finds_news_in(&groups) {
            block_in_place(|| self.subscription.follow(&groups, &registry, index))?;
        }
        self.next_search = Some(Instant::now() + SEARCH_INTERVAL);
        Ok(())
    }
}

impl Api {
    pub(super) fn subscribe_to_prefix(
        &self,
        mut request: SubscribeAllRequest,
        access: &Access,
    ) -> Result<AllResponses, Status> {
        request.prefix = access.narrow(&request.prefix)?;
        let from_time = first_time(request.from_time)?;
        if from_time.is_some() {
            request.set_start(Start::Oldest);
        }
        // A prefix counts as one subscription, however many queries it has.
        let places = self.take_places(1, access)?;
        let messages = self.serve_subscriber(places, move |api, outlet| async move {
            let subscriber = api.begin_prefix(&request).await?;
            api.run_subscription(subscriber, request.packed, from_time, &outlet)
                .await
        });
        Ok(self.spell_out(messages))
    }

    pub(super) async fn list_groups(&self, prefix: &str) -> Result<Listing, Status> {
        self.list_groups_since(prefix, BarrierId::START).await
    }

    /// Leaves out the query groups that have not changed from the command `first` on.
    async fn list_groups_since(&self, prefix: &str, first: BarrierId) -> Result<Listing, Status> {
        let prefix = prefix.to_owned();
        self.look(move |overview| {
            Ok(Listing {
                groups: overview.groups_changed_since(&prefix, first),
                registry: overview.registry.clone(),
                index: overview.index,
            })
        })
        .await
    }

    /// Builds the subscription. If that starts or ends at "now", this first finds each group's cursor for now.
    async fn begin_prefix(&self, request: &SubscribeAllRequest) -> Result<PrefixSubscriber, Status> {
        let listing = self.list_groups(&request.prefix).await?;
        let needs_now = request.start() != Start::Oldest || request.until_caught_up;
        let now = if needs_now {
            self.catch_up_groups(&listing.groups).await?
        } else {
            BTreeMap::new()
        };
        let first_reader = ReaderId(rand::random());
        let plans = self.plans.clone();
        let subscription = PrefixSubscription::new(request, &listing.groups, listing.index, now, first_reader, plans);
        PrefixSubscriber::begin(subscription, &listing)
    }
}
