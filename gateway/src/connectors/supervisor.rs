//! Keeps a task going for each connector that this coordinator is to run, and has the catalogue record how they fare.

use super::context::Context;
use super::progress::Progress;
use super::report::Reporter;
use super::task::{clean_up, keep_going};
use crate::gateway::Gateway;
use gridtide_client::Client;
use gridtide_proto::MAX_RESPONSE_BYTES;
use gridtide_proto::internal::connector_store_client::ConnectorStoreClient;
use gridtide_proto::internal::{ConnectorEntry, ConnectorNews, GatewayOrders, GatewayReport};
use gridtide_proto::v1::Connector;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often counts and cursors are recorded. After a failover, about this much time's messages are delivered again.
const RECORD_INTERVAL: Duration = Duration::from_secs(1);
/// Without word from the catalogue for this long, another coordinator may be running the connectors.
const LEASE: Duration = Duration::from_secs(3);
/// A coordinator that has lost the catalogue says so at once. An answer that is only slow comes from one that is busy, and
/// starting all connectors anew would make that worse.
const SLOWEST_ANSWER: Duration = Duration::from_secs(30);

struct Task {
    /// The catalogue's entry for the connector, without its status.
    entry: ConnectorEntry,
    handle: JoinHandle<()>,
}

fn without_status(entry: &ConnectorEntry) -> ConnectorEntry {
    let connector = entry.connector.clone().map(|connector| Connector {
        status: None,
        ..connector
    });
    ConnectorEntry { connector, ..*entry }
}

#[derive(Default)]
struct Supervisor {
    /// The term and the versions of the orders that the tasks carry out.
    term: u64,
    version: u64,
    hosts_version: u64,
    context: Option<Arc<Context>>,
    tasks: BTreeMap<u64, Task>,
    /// The removed connectors whose tasks clean up after them.
    leaving: BTreeSet<u64>,
    reporter: Reporter,
    /// Cuts the wait for the next exchange short.
    wants_orders: Arc<Notify>,
}

pub(crate) async fn run(gateway: Arc<Gateway>) {
    let client = gateway.client.clone().retry_for(Duration::ZERO);
    let mut supervisor = Supervisor::default();
    let mut heard_at = Instant::now();
    let mut round_began_at = Instant::now();
    loop {
        if round_began_at.elapsed() >= RECORD_INTERVAL
            && supervisor.reporter.is_idle()
            && let Some(context) = &supervisor.context
        {
            supervisor.reporter.begin_round(&context.dispatcher);
            round_began_at = Instant::now();
        }
        let report = supervisor.report(&gateway.address);
        match tokio::time::timeout(SLOWEST_ANSWER, exchange(&client, &report)).await {
            Ok(Ok(orders)) => {
                heard_at = Instant::now();
                // The catalogue passes over news that was given under other hosts.
                if orders.hosts_version == report.hosts_version {
                    supervisor.reporter.mark_recorded(report.news.unwrap_or_default());
                }
                supervisor.carry_out(orders, &gateway).await;
            }
            _ if heard_at.elapsed() >= LEASE => {
                if !supervisor.tasks.is_empty() {
                    tracing::warn!("the connectors stop here, since the catalogue has not answered for {LEASE:?}");
                }
                supervisor.carry_out(GatewayOrders::default(), &gateway).await;
            }
            // News that was not recorded goes into the next report too.
            _ => {}
        }
        tokio::select! {
            () = tokio::time::sleep(POLL_INTERVAL) => {}
            () = supervisor.wants_orders.notified() => {}
        }
    }
}

/// Sends the catalogue a report, and returns its orders.
async fn exchange(client: &Client, report: &GatewayReport) -> Result<GatewayOrders, gridtide_client::Error> {
    let call = |channel| async move {
        ConnectorStoreClient::new(channel)
            .max_decoding_message_size(MAX_RESPONSE_BYTES)
            .exchange(report.clone())
            .await
    };
    client.call(call).await
}

impl Supervisor {
    fn report(&mut self, address: &str) -> GatewayReport {
        let is_cleaned_up = |id: &u64| self.tasks[id].handle.is_finished();
        let news = ConnectorNews {
            gone: self.leaving.iter().copied().filter(is_cleaned_up).collect(),
            ..self.reporter.news()
        };
        let has_news = news != ConnectorNews::default();
        GatewayReport {
            address: address.to_owned(),
            term: self.term,
            version: self.version,
            hosts_version: self.hosts_version,
            news: has_news.then_some(news),
        }
    }

    /// Stops and starts tasks so that they match the orders.
    async fn carry_out(&mut self, mut orders: GatewayOrders, gateway: &Arc<Gateway>) {
        let is_new_term = orders.term != self.term;
        if !is_new_term && (orders.version, orders.hosts_version) == (self.version, self.hosts_version) {
            return;
        }
        self.stop(self.outdated(&orders, is_new_term)).await;
        self.term = orders.term;
        self.version = orders.version;
        self.hosts_version = orders.hosts_version;
        if is_new_term {
            self.context = None;
            self.reporter = Reporter::default();
        }
        let new_context = || Arc::new(Context::new(gateway.clone(), orders.cluster, self.wants_orders.clone()));
        let context = self.context.get_or_insert_with(new_context).clone();

        orders.connectors.retain(|id, _| !self.tasks.contains_key(id));
        let staying = orders.connectors.iter().filter(|(_, entry)| !entry.is_leaving);
        let new = staying.filter_map(|(id, entry)| Some((*id, entry.connector.as_ref()?)));
        context.dispatcher.add(new, &orders.observer_checkpoints);
        context.dispatcher.reach_version(orders.version);
        for (id, entry) in orders.connectors {
            self.start(id, entry, context.clone());
        }
    }

    /// The ids of the tasks whose entries have changed or gone. A new term outdates every task.
    fn outdated(&self, orders: &GatewayOrders, is_new_term: bool) -> Vec<u64> {
        let mut ids = orders.removed.clone();
        if is_new_term || orders.is_whole {
            let is_gone = |id: &&u64| is_new_term || !orders.connectors.contains_key(id);
            ids.extend(self.tasks.keys().filter(is_gone));
        }
        for (id, entry) in &orders.connectors {
            if self
                .tasks
                .get(id)
                .is_some_and(|task| task.entry != without_status(entry))
            {
                ids.push(*id);
            }
        }
        ids
    }

    async fn stop(&mut self, ids: Vec<u64>) {
        let mut stopping = Vec::new();
        for id in &ids {
            self.reporter.forget(*id);
            self.leaving.remove(id);
            if let Some(task) = self.tasks.remove(id) {
                task.handle.abort();
                stopping.push(task.handle);
            }
        }
        // Until the tasks have ended, a new query could be served from the shared subscription of an old query of the
        // same name.
        for handle in stopping {
            let _ = handle.await;
        }
        if let Some(context) = &self.context {
            context.dispatcher.remove(ids.into_iter()).await;
        }
    }

    fn start(&mut self, id: u64, entry: ConnectorEntry, context: Arc<Context>) {
        let bare_entry = without_status(&entry);
        let connector = entry.connector.unwrap_or_default();
        let progress = Arc::new(Progress::new(id, &connector, &self.reporter.touched));
        let handle = if entry.is_leaving {
            self.leaving.insert(id);
            tokio::spawn(async move { clean_up(&context, &connector, &progress).await })
        } else {
            self.reporter.track(progress.clone(), &connector);
            tokio::spawn(async move { keep_going(&context, &connector, &progress).await })
        };
        self.tasks.insert(
            id,
            Task {
                entry: bare_entry,
                handle,
            },
        );
    }
}
