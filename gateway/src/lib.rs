//! The edge of a cluster, served by every coordinator. It reaches the cluster by gRPC, as any client does.
//!
//! `http` answers the C-SPARQL server's and RabbitHub's routes. `connectors` push results to callbacks and brokers and
//! draw events from queues and topics; each gateway runs its share of them.

mod amqp;
mod callbacks;
mod connectors;
mod destinations;
mod dialer;
mod events;
mod gateway;
mod headers;
mod http;
mod kafka;
mod map_tiles;
mod mqtt;
mod producers;
mod result_text;
mod stream_settings;
mod text;
mod topic_choice;

pub use destinations::parse_range;
pub use http::route_list;
pub use ipnet::IpNet;
pub use map_tiles::MapTiles;
pub use topic_choice::{TopicAddress, TopicChoice};
pub use url::Url;

use amqp::Brokers;
use axum::Router;
use callbacks::Callbacks;
use destinations::Destinations;
use gateway::Gateway;
use gridtide_client::{Client, Credentials};
use gridtide_node::shell::Turns;
use gridtide_proto::v1::connectors_server::ConnectorsServer;
use gridtide_security::Guard;
use producers::ProducerPool;
use std::sync::Arc;
use std::time::Duration;
use tonic::service::Routes;

/// How long a request waits for a cluster that is unavailable.
const RETRY_FOR: Duration = Duration::from_secs(10);
/// How many requests of one kind may be parsed at once. The others wait their turn.
const HEAVY_REQUESTS: usize = 4;

pub struct Options {
    /// The gRPC address of the coordinator that serves this gateway.
    pub address: String,
    pub guard: Arc<Guard>,
    /// The broker of RabbitHub's routes, and of connectors that name none.
    pub broker: Option<String>,
    /// Where callbacks and other brokers may be.
    pub allowed: Vec<IpNet>,
    /// Both HTTP and gRPC listen on loopback, so loopback is allowed too.
    pub is_on_loopback: bool,
    pub map_tiles: Option<MapTiles>,
    /// Whom the map credits for its tiles.
    pub map_attribution: Option<String>,
}

/// Starts a coordinator's gateway. Returns `routes` with its gRPC service, and its routes for HTTP.
pub fn start(options: Options, routes: Routes) -> Result<(Routes, Router), String> {
    install_crypto();
    let Options {
        address,
        guard,
        broker,
        allowed,
        is_on_loopback,
        map_tiles,
        map_attribution,
    } = options;
    let destinations = Destinations::new(allowed, is_on_loopback);
    let credentials = match guard.credentials() {
        Some(own) => Credentials::default().tls(own.client_tls()),
        None => Credentials::default(),
    };
    let client = Client::with_credentials([&address], credentials.clone()).map_err(|error| error.to_string())?;
    let gateway = Arc::new(Gateway {
        address,
        callbacks: Callbacks::new(destinations.clone()),
        brokers: Brokers::new(broker, destinations.clone()).map_err(|status| format!("--{}", status.message()))?,
        producers: ProducerPool::default(),
        registering: Turns::new(HEAVY_REQUESTS),
        publishing: Turns::new(HEAVY_REQUESTS),
        reading: Turns::new(HEAVY_REQUESTS),
        client: client.retry_for(RETRY_FOR).wait_for_start(),
        credentials,
        guard,
        destinations,
        map_tiles,
        map_attribution,
    });
    tokio::spawn(connectors::run(gateway.clone()));
    let routes = routes.add_service(ConnectorsServer::from_arc(gateway.clone()));
    Ok((routes, http::router(gateway)))
}

#[allow(deprecated, reason = "the alternative to ring is a far larger C library")]
fn install_crypto() {
    // Installing fails only if there is a provider already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Parses an `http` or `https` URL to which paths can be appended.
pub fn parse_public_url(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
    let url = callbacks::parse_url(text).ok().filter(is_plain);
    url.ok_or_else(|| "give a URL such as https://streams.example.org".to_owned())
}
