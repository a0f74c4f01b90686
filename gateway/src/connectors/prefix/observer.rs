//! Delivers the results of all queries with a prefix, each query's in order and at least once.

use super::inboxes::Work;
use super::place::Place;
use super::reader::{Item, Reader};
use crate::connectors::context::Context;
use crate::connectors::outlet::Outlet;
use crate::connectors::progress::Progress;
use crate::connectors::shared_subscription::Topic;
use gridtide_formats::output::Style;
use gridtide_proto::internal::Backlog;
use gridtide_proto::v1::Connector;
use std::convert::Infallible;
use std::sync::Arc;
use tonic::Status;

struct Observer<'a> {
    context: &'a Context,
    prefix: &'a str,
    progress: &'a Progress,
    outlet: Outlet<'a>,
}

pub(in crate::connectors) async fn run(
    context: &Context,
    connector: &Connector,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let mut observer = Observer {
        context,
        prefix: connector.observed_prefix().unwrap_or_default(),
        progress,
        outlet: Outlet::new(context, connector)?,
    };
    // The futures that do the work are boxed, since most observers wait most of the time.
    Box::pin(observer.outlet.connect()).await?;
    progress.ready();
    loop {
        let work = context.dispatcher.inboxes().next_work(progress.id());
        match work {
            Work::Wait(has_work) => has_work.notified().await,
            Work::Batch(batch) => {
                Box::pin(observer.deliver(&batch.items, || {})).await;
                context.dispatcher.inboxes().finish(progress.id());
            }
            Work::Backlog { from, until } => Box::pin(observer.read_backlog(from, until)).await?,
        }
    }
}

impl Observer<'_> {
    /// Delivers a backlog to its end, or up to a message that has to be tried again.
    async fn read_backlog(&mut self, from: Place, until: Place) -> Result<(), Status> {
        let dispatcher = &self.context.dispatcher;
        let backlog = Backlog {
            prefix: self.prefix.to_owned(),
            until: Some(until.to_cursors()),
        };
        let permit = dispatcher.backlog_readers.acquire().await;
        let reader = Reader::open(&from, Some(backlog), &self.context.gateway).await?;
        let mut reading = Some((reader, permit));
        while let Some((reader, _)) = &mut reading {
            let Some(delivery) = reader.next().await? else {
                dispatcher.inboxes().finish(self.progress.id());
                break;
            };
            // A failure closes the subscription, and so ends the loop. A dead observer then costs the cluster nothing.
            let close_subscription = || reading = None;
            self.deliver(&delivery.items, close_subscription).await;
            dispatcher
                .inboxes()
                .advance_backlog(self.progress.id(), &delivery.cursors);
        }
        Ok(())
    }

    /// Sends results in order. After each failure it calls `before_waiting`, and tries again.
    async fn deliver(&mut self, items: &[Arc<Item>], mut before_waiting: impl FnMut()) {
        for item in items {
            let topic = Topic {
                query: item.query.clone(),
                style: Style::Standard,
                include_empty: false,
            };
            for result in item.results.chunks(1) {
                while let Err(failure) = self.outlet.send_first(&topic, result, self.progress).await {
                    before_waiting();
                    self.progress.back_off(&failure).await;
                }
            }
            if !item.gap.is_empty() {
                self.progress.warn(&item.gap);
            }
        }
    }
}
