//! Delivers a query's results to a callback or a broker, in order and at least once. A mirror is an observer of a query
//! that copies its stream.

use super::context::Context;
use super::outlet::Outlet;
use super::progress::Progress;
use super::shared_subscription::{Page, SharedSubscription, Topic};
use gridtide_formats::output::{Message, Style};
use gridtide_proto::v1::Connector;
use gridtide_proto::v1::connector::Kind;
use std::convert::Infallible;
use std::sync::Arc;
use tonic::{Code, Status};

struct Observer<'a> {
    context: &'a Context,
    progress: &'a Progress,
    /// The subscription that gave the latest page. Holding it keeps it open until the next page is asked for.
    subscription: Option<Arc<SharedSubscription>>,
    topic: Topic,
    outlet: Outlet<'a>,
}

pub(super) async fn run(context: &Context, connector: &Connector, progress: &Progress) -> Result<Infallible, Status> {
    let mut observer = Observer {
        context,
        progress,
        subscription: None,
        topic: topic_of(connector),
        outlet: Outlet::new(context, connector)?,
    };
    observer.outlet.connect().await?;
    progress.ready();
    loop {
        let Some(page) = observer.next_page().await? else {
            continue;
        };
        observer.deliver(&page.results).await;
        if let Some(gap) = &page.gap {
            progress.warn(gap);
        }
        progress.status().cursor = page.through;
    }
}

fn topic_of(connector: &Connector) -> Topic {
    let query = connector.query().unwrap_or_default();
    match &connector.kind {
        Some(Kind::Observer(observer)) => Topic {
            query,
            style: Style::Standard,
            include_empty: !observer.skip_empty,
        },
        _ => Topic {
            query,
            style: Style::NTriples,
            include_empty: false,
        },
    }
}

impl Observer<'_> {
    /// Waits for the results after the connector's cursor. None if the caller must ask again, because the subscription
    /// or retention has left the cursor behind.
    async fn next_page(&mut self) -> Result<Option<Page>, Status> {
        let cursor = self.progress.status().cursor.clone();
        let found = self
            .context
            .subscriptions
            .find(&self.topic, &cursor, &self.context.gateway)?;
        let subscription = self.subscription.insert(found);
        match subscription.after(&cursor).await {
            Err(status) if status.code() == Code::OutOfRange && !cursor.is_empty() => {
                self.progress.warn(&format!(
                    "retention took results after cursor {cursor}; it went on with the oldest that is kept"
                ));
                self.progress.status().cursor.clear();
                Ok(None)
            }
            page => page,
        }
    }

    /// Sends results in order, trying again after each failure, and moves the connector's cursor past each batch.
    async fn deliver(&mut self, results: &[Arc<Message>]) {
        let progress = self.progress;
        // When results are sent together, a full queue of RabbitMQ may refuse one message and take the next. Only a mirror, whose
        // messages go by their ids, risks that.
        let mut is_pipelined = self.outlet.has_atomic_batches() || self.topic.style == Style::NTriples;
        let mut rest = results;
        while !rest.is_empty() {
            let offered = if is_pipelined { rest } else { &rest[..1] };
            match self.outlet.send_first(&self.topic, offered, progress).await {
                Ok(count) => {
                    progress.status().cursor.clone_from(&rest[count - 1].cursor);
                    rest = &rest[count..];
                }
                Err(failure) => {
                    // A waiting observer holds only this page, so a dead observer costs the cluster nothing.
                    self.subscription = None;
                    is_pipelined = false;
                    progress.back_off(&failure).await;
                }
            }
        }
    }
}
