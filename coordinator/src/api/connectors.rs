//! The `ConnectorStore` service, which gateways call.
//!
//! A gateway runs the connectors, and the catalogue stores them. Gateways add, find, list and remove connectors for
//! their callers. Each also calls `exchange` many times a second, to learn what it should run and report on what it
//! runs.

use super::Api;
use super::access::Access;
use super::observe::ObservedStream;
use crate::Overview;
use crate::catalogue::{find_connector, find_query, find_twin, no_such_connector};
use crate::registry::subject_of;
use gridtide_model::{GraphCursor, format_cursor, parse_cursor};
use gridtide_node::TICK;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::connector_store_server::ConnectorStore;
use gridtide_proto::internal::{
    ConnectorEntry, ConnectorHosts, Cursors, FirstPrefixObserver, GatewayOrders, GatewayReport, Nothing,
    ObserveRequest, Partitions,
};
use gridtide_proto::v1::*;
use gridtide_proto::{FROM_START, MIRROR_PREFIX, SHARED_CHECKPOINT, stored_checkpoint};
use prost::Message;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use tonic::{Request, Response, Status};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A page of connectors ends once it is larger than this.
const PAGE_BYTES: usize = 1 << 20;
/// How long a call waits for a query to catch up, or for a connector to stop.
const PATIENCE: Duration = Duration::from_secs(3);

/// Refuses a connector that a user may not add. With the coordinators' broker, a user could write to any of its queues.
fn check_may_add(new: &Connector, access: &Access) -> Result<(), Status> {
    if new.observer().is_none() {
        access.refuse_users("add a connector other than an observer")?;
    }
    if new.amqp().is_some_and(|address| address.broker.is_empty()) {
        access.refuse_users("use the coordinators' broker; give a callback, or a broker of your own")?;
    }
    access.check_query(subject_of(new))
}

/// A connector that the caller may reach. To a user, no other exists.
fn find_own<'a>(id: &str, access: &Access, overview: &Overview<'a>) -> Result<(u64, &'a Connector), Status> {
    let (number, connector) = find_connector(overview.catalogue, id)?;
    if access.check_query(subject_of(connector)).is_err() {
        return Err(no_such_connector(id));
    }
    Ok((number, connector))
}

/// The ids, in order and from `first` on, of the connectors that a listing may have.
fn listed_ids<'a>(
    query: &str,
    first: u64,
    access: &Access,
    overview: &Overview<'a>,
) -> Box<dyn Iterator<Item = u64> + 'a> {
    let index = &overview.registry.connectors;
    let mut ids: BTreeSet<u64> = match access.user() {
        Some(user) => index.of_user(&user.name).collect(),
        None if query.is_empty() || query.starts_with(MIRROR_PREFIX) => {
            return Box::new(overview.catalogue.connectors.range(first..).map(|(id, _)| *id));
        }
        None => index.of_subject(query).collect(),
    };
    Box::new(ids.split_off(&first).into_iter())
}

impl Api {
    /// The command that adds an observer of a prefix.
    async fn adding_prefix_observer(&self, prefix: &str, mut new: Connector, from: &str) -> Result<Kind, Status> {
        match from {
            FROM_START => new.status.get_or_insert_default().cursor = FROM_START.to_owned(),
            "" | "now" => {
                // The observer gets whatever is computed after it is added. A query that lags delivers some earlier
                // results too, which is better than a refusal.
                let groups = self.list_groups(prefix).await?.groups;
                if let Ok(caught_up) = tokio::time::timeout(PATIENCE, self.catch_up_groups(&groups)).await {
                    caught_up?;
                }
            }
            _ => {
                return Err(Status::invalid_argument(
                    "from: an observer of a prefix begins from `now` or `start`",
                ));
            }
        }
        self.look(move |overview| {
            if overview.registry.connectors.has_prefix_observers() {
                return Ok(Kind::AddConnector(new));
            }
            Ok(Kind::AddFirstPrefixObserver(FirstPrefixObserver {
                connector: Some(new),
                now: Some(cursors_of_all_groups(&overview)),
            }))
        })
        .await
    }

    /// The cursor after which a new observer begins. Empty for the oldest result.
    async fn first_cursor(&self, query: &str, from: String) -> Result<String, Status> {
        let name = query.to_owned();
        let (is_graph, described) = self
            .look(move |overview| {
                let entry = find_query(overview.catalogue, overview.registry, &name)?.entry();
                Ok((entry.graph.is_some(), overview.query(&name)?))
            })
            .await?;
        if from == FROM_START {
            return Ok(String::new());
        }
        let now = if is_graph {
            match tokio::time::timeout(PATIENCE, self.catch_up(query.to_owned())).await {
                Ok(caught_up) => caught_up?.to_string(),
                // A query that lags delivers some earlier results too, which is better than a refusal.
                Err(_) => described.cursor,
            }
        } else {
            let answer = self.fence(&described.streams[0], "").await?;
            format_cursor(answer.position())
        };
        // A cell query's cursor may name a revision too, which would sort after its position as text.
        let is_reached = if is_graph {
            GraphCursor::parse(&from).is_some_and(|cursor| Some(cursor) <= GraphCursor::parse(&now))
        } else {
            parse_cursor(&from).is_some_and(|position| Some(position) <= parse_cursor(&now))
        };
        match from.as_str() {
            "" | "now" => Ok(now),
            _ if is_reached => Ok(from),
            _ => Err(Status::invalid_argument(format!(
                "from: give `now`, `start`, or the cursor of a result of {query}"
            ))),
        }
    }
}

#[tonic::async_trait]
impl ConnectorStore for Api {
    async fn store(&self, request: Request<AddConnectorRequest>) -> Result<Response<Connector>, Status> {
        let access = self.access(request.metadata()).await?;
        let AddConnectorRequest { connector, from } = request.into_inner();
        let mut status = ConnectorStatus::default();
        status.set_state(ConnectorState::Starting);
        let mut new = Connector {
            id: String::new(),
            kind: connector.and_then(|connector| connector.kind),
            status: Some(status),
        };
        check_may_add(&new, &access)?;
        let command = if let Some(prefix) = new.observed_prefix() {
            self.adding_prefix_observer(prefix, new.clone(), &from).await?
        } else {
            if let Some(observer) = new.observer() {
                let cursor = self.first_cursor(&observer.query, from).await?;
                new.status.get_or_insert_default().cursor = cursor;
            }
            Kind::AddConnector(new.clone())
        };
        self.change(command).await?;
        // The catalogue gives the id, so the stored connector is found by what it does.
        self.look(
            move |overview| match find_twin(overview.catalogue, overview.registry, &new) {
                Some((_, stored)) => Ok(Response::new(stored.clone())),
                None => Err(Status::aborted("the connector was removed as it was added")),
            },
        )
        .await
    }

    async fn find(&self, request: Request<GetConnectorRequest>) -> Result<Response<Connector>, Status> {
        let access = self.access(request.metadata()).await?;
        self.look(move |overview| {
            let (_, connector) = find_own(&request.get_ref().id, &access, &overview)?;
            Ok(Response::new(connector.clone()))
        })
        .await
    }

    async fn list(&self, request: Request<ListConnectorsRequest>) -> Result<Response<ListConnectorsResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let ListConnectorsRequest {
            query,
            stream,
            page_token,
        } = request.into_inner();
        let first: u64 = if page_token.is_empty() {
            0
        } else {
            page_token
                .parse()
                .map_err(|_| Status::invalid_argument("page_token: take it from the page before"))?
        };
        self.look(move |overview| {
            let is_wanted = |connector: &&Connector| {
                (query.is_empty() || connector.query().as_ref() == Some(&query))
                    && (stream.is_empty() || connector.stream() == Some(&stream))
            };
            let mut page = ListConnectorsResponse::default();
            let mut bytes = 0;
            let entries = listed_ids(&query, first, &access, &overview).map(|id| &overview.catalogue.connectors[&id]);
            let staying = entries
                .filter(|entry| !entry.is_leaving)
                .flat_map(|entry| &entry.connector);
            for connector in staying.filter(is_wanted) {
                if bytes > PAGE_BYTES {
                    page.next_page_token.clone_from(&connector.id);
                    break;
                }
                bytes += connector.encoded_len();
                page.connectors.push(connector.clone());
            }
            Ok(page.into())
        })
        .await
    }

    async fn retire(
        &self,
        request: Request<RemoveConnectorRequest>,
    ) -> Result<Response<RemoveConnectorResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let id = self
            .look(move |overview| Ok(find_own(&request.get_ref().id, &access, &overview)?.0))
            .await?;
        self.change(Kind::RetireConnector(id)).await?;
        // The connector stays in the catalogue until it has stopped. The call succeeds even if that takes too long.
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let is_stored = self
                .look(move |overview| Ok(overview.catalogue.connectors.contains_key(&id)))
                .await;
            if !is_stored.unwrap_or(false) {
                break;
            }
            tokio::time::sleep(TICK / 2).await;
        }
        Ok(RemoveConnectorResponse {}.into())
    }

    async fn merge_partitions(&self, request: Request<Partitions>) -> Result<Response<Nothing>, Status> {
        self.change(Kind::MergePartitions(request.into_inner())).await?;
        Ok(Nothing {}.into())
    }

    async fn exchange(&self, request: Request<GatewayReport>) -> Result<Response<GatewayOrders>, Status> {
        let mut report = request.into_inner();
        let news = report.news.take();
        let followed = (report.term, report.hosts_version);
        let orders = self
            .look(move |overview| Ok(gateway_orders(&overview, &report)))
            .await?;
        // A gateway that follows older orders may report on connectors that another runs by now. Term 0 means no orders.
        if let Some(news) = news
            && orders.term != 0
            && followed == (orders.term, orders.hosts_version)
        {
            self.change(Kind::RecordConnectors(news)).await?;
        }
        Ok(orders.into())
    }

    type ObserveStream = ObservedStream;

    async fn observe(&self, request: Request<ObserveRequest>) -> Result<Response<ObservedStream>, Status> {
        Ok(Response::new(self.subscribe_for_observers(request.into_inner())))
    }
}

/// How far each group that a subscription to all queries would read has come.
fn cursors_of_all_groups(overview: &Overview) -> Cursors {
    let mut cursors = Cursors::default();
    for group in overview.groups("") {
        let described = overview.describe_entry(&overview.catalogue.queries[&group.name]);
        cursors.by_group.insert(group.name, described.cursor);
    }
    cursors
}

/// The coordinator that runs a connector. When a host comes or goes, only its own connectors move. A host that takes
/// over the observers of prefixes begins anew with all of its own.
fn host_of(id: u64, entry: &ConnectorEntry, hosts: &ConnectorHosts) -> Option<u64> {
    let connector = entry.connector.as_ref()?;
    if connector.observed_prefix().is_some() {
        return Some(hosts.for_prefixes);
    }
    // The observers of one query share a subscription.
    let key = match connector.observer() {
        Some(observer) => xxh3_64(observer.query.as_bytes()),
        None => id,
    };
    let draw = |host: &u64| xxh3_64_with_seed(&key.to_le_bytes(), *host);
    hosts.since.keys().copied().max_by_key(draw)
}

/// The orders for a gateway. The connectors that it has already are left out.
fn gateway_orders(overview: &Overview, report: &GatewayReport) -> GatewayOrders {
    let catalogue = overview.catalogue;
    let Some(hosts) = &catalogue.connector_hosts else {
        return GatewayOrders::default();
    };
    let is_there = |host: u64| {
        catalogue
            .members
            .get(&host)
            .is_some_and(|member| member.address == report.address)
    };
    let Some((&host, &since)) = hosts.since.iter().find(|(host, _)| is_there(**host)) else {
        return GatewayOrders::default();
    };
    let mut orders = GatewayOrders {
        term: since,
        version: catalogue.connectors_version,
        hosts_version: hosts.version,
        cluster: format!("{:016x}", overview.me.cluster),
        ..GatewayOrders::default()
    };
    let has_same_share = (report.term, report.hosts_version) == (since, hosts.version);
    let ids = match overview.registry.connectors.changed_since(report.version) {
        Some(changed) if has_same_share => Vec::from_iter(changed),
        _ => {
            orders.is_whole = true;
            catalogue.connectors.keys().copied().collect()
        }
    };
    for id in ids {
        match catalogue.connectors.get(&id) {
            Some(entry) if host_of(id, entry, hosts) == Some(host) => {
                orders.connectors.insert(id, entry.clone());
            }
            Some(_) => {}
            None => orders.removed.push(id),
        }
    }
    add_checkpoints(&mut orders, overview);
    orders
}

/// Adds the checkpoints that the observers of prefixes in the orders name, and the shared one.
fn add_checkpoints(orders: &mut GatewayOrders, overview: &Overview) {
    let stored = &overview.catalogue.observer_checkpoints;
    let connectors = orders.connectors.values().flat_map(|entry| &entry.connector);
    let observers = connectors.filter(|connector| connector.observed_prefix().is_some());
    let named: BTreeSet<u64> = observers
        .flat_map(|observer| [observer.checkpoint(), Some(SHARED_CHECKPOINT)])
        .flatten()
        .filter_map(|number| stored_checkpoint(stored, number))
        .collect();
    for number in named {
        orders.observer_checkpoints.insert(number, stored[&number].clone());
    }
}
