//! The `Connectors` service. REST calls the same functions.

use super::definition::complete;
use super::secrets::shown_to;
use crate::callbacks::parse_url;
use crate::gateway::Gateway;
use crate::stream_settings::check_timing;
use crate::{kafka, mqtt};
use gridtide_client::Client;
use gridtide_language::parse_stream_name;
use gridtide_proto::Address;
use gridtide_proto::internal::Partitions;
use gridtide_proto::internal::connector_store_client::ConnectorStoreClient;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::connectors_server::Connectors;
use gridtide_proto::v1::*;
use gridtide_security::{Caller, Clearance};
use std::time::{Duration, Instant};
use tonic::{Code, Request, Response, Status};

/// How long adding a connector waits for its broker.
const START_PATIENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Calls a method of the catalogue's `ConnectorStore` service.
macro_rules! store {
    ($client:expr, $method:ident ($request:expr)) => {{
        let request = &$request;
        let call = |channel| async move { ConnectorStoreClient::new(channel).$method(request.clone()).await };
        $client.call(call).await.map_err(Status::from)
    }};
}

impl Gateway {
    /// `client` acts for the caller.
    pub(crate) async fn add(&self, kind: Kind, from: String, client: &Client) -> Result<Connector, Status> {
        let new = Connector {
            kind: Some(complete(kind)?),
            ..Connector::default()
        };
        self.check_new(&new, client).await?;
        let request = AddConnectorRequest {
            connector: Some(new),
            from,
        };
        let mut added = store!(client, store(request))?;
        let began = Instant::now();
        // Messages that are published to an exchange before the connector's queue is bound would be missed, and so
        // would those that reach an MQTT broker before its subscription.
        while added.address().is_some() && added.state() == ConnectorState::Starting && began.elapsed() < START_PATIENCE
        {
            tokio::time::sleep(POLL_INTERVAL).await;
            added = find(&added.id, client).await?;
        }
        Ok(shown_to(Clearance::Admin, added))
    }

    /// Refuses a connector whose destination is not allowed, or whose timing is at odds with its stream's events.
    async fn check_new(&self, new: &Connector, client: &Client) -> Result<(), Status> {
        if let Some(url) = new.callback_url() {
            self.destinations.check(&parse_url(url)?).await?;
        }
        if let Some(address) = new.address() {
            self.check_is_allowed(address).await?;
        }
        if let Some(Kind::Binding(binding)) = &new.kind
            && let Some(by_arrival) = binding.is_by_arrival()
        {
            match client.stream(&binding.stream).await {
                Err(error) if error.code() == Code::NotFound => {}
                Err(error) => return Err(error.into()),
                Ok(stream) => {
                    check_timing(&stream, by_arrival)?;
                }
            }
        }
        Ok(())
    }

    /// Every connection is checked again, also those to the brokers that Kafka names later.
    async fn check_is_allowed(&self, address: Address<'_>) -> Result<(), Status> {
        let hosts = match address {
            Address::Amqp(address) => return self.brokers.locate(&address.broker).await.map(drop),
            Address::Kafka(address) => {
                Vec::from_iter(kafka::parse_brokers(address)?.into_iter().map(|broker| broker.host))
            }
            Address::Mqtt(address) => vec![mqtt::parse_broker(&address.broker)?.host],
        };
        for host in hosts {
            self.destinations.resolve(&host).await?;
        }
        Ok(())
    }
}

/// Has a binding's stream merge the `count` partitions of its topic.
pub(super) async fn merge_partitions(id: &str, count: usize, client: &Client) -> Result<(), Status> {
    let partitions = Partitions {
        connector: id
            .parse()
            .map_err(|_| Status::internal("a connector's id is a number"))?,
        count: count as u32,
    };
    store!(client, merge_partitions(partitions)).map(drop)
}

/// A connector as it is stored, with its password.
async fn find(id: &str, client: &Client) -> Result<Connector, Status> {
    store!(client, find(GetConnectorRequest { id: id.to_owned() }))
}

/// One page of connectors as they are stored, with their passwords.
pub(crate) async fn page(request: &ListConnectorsRequest, client: &Client) -> Result<ListConnectorsResponse, Status> {
    store!(client, list(*request))
}

pub(crate) async fn retire(id: &str, client: &Client) -> Result<(), Status> {
    find(id, client).await?;
    match store!(client, retire(RemoveConnectorRequest { id: id.to_owned() })) {
        // An earlier attempt may have lost its answer.
        Err(status) if status.code() != Code::NotFound => Err(status),
        _ => Ok(()),
    }
}

#[tonic::async_trait]
impl Connectors for Gateway {
    async fn add_connector(&self, request: Request<AddConnectorRequest>) -> Result<Response<Connector>, Status> {
        let client = self.client_for(&Caller::of(request.metadata()));
        let AddConnectorRequest { connector, from } = request.into_inner();
        match connector.and_then(|connector| connector.kind) {
            None | Some(Kind::HubSubscription(_)) => {
                Err(Status::invalid_argument("give an observer, a binding or a mirror"))
            }
            Some(kind) => self.add(kind, from, &client).await.map(Response::new),
        }
    }

    async fn get_connector(&self, request: Request<GetConnectorRequest>) -> Result<Response<Connector>, Status> {
        let caller = Caller::of(request.metadata());
        let connector = find(&request.get_ref().id, &self.client_for(&caller)).await?;
        Ok(shown_to(caller.role(), connector).into())
    }

    async fn list_connectors(
        &self,
        request: Request<ListConnectorsRequest>,
    ) -> Result<Response<ListConnectorsResponse>, Status> {
        let caller = Caller::of(request.metadata());
        let mut request = request.into_inner();
        request.stream = parse_stream_name(&request.stream).unwrap_or(request.stream);
        let page = page(&request, &self.client_for(&caller)).await?;
        let connectors = page
            .connectors
            .into_iter()
            .map(|connector| shown_to(caller.role(), connector))
            .collect();
        Ok(ListConnectorsResponse { connectors, ..page }.into())
    }

    async fn remove_connector(
        &self,
        request: Request<RemoveConnectorRequest>,
    ) -> Result<Response<RemoveConnectorResponse>, Status> {
        let client = self.client_for(&Caller::of(request.metadata()));
        retire(&request.get_ref().id, &client).await?;
        Ok(RemoveConnectorResponse {}.into())
    }
}
