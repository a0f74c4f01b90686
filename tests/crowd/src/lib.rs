//! Workloads of very many queries. Everything here panics on failure.

mod alone;
pub mod drivers;
pub mod registry;
pub mod shapes;
pub mod users;
pub mod watchlists;

pub use alone::{alone, essence};

use gridtide_client::{Client, Publisher};
use gridtide_model::EventBatch;
use gridtide_proto::MAX_QUERIES_PER_CALL;
use gridtide_proto::v1::{Boundary, PublishRequest, QueryDefinition, Start, SubscribeAllRequest};
use gridtide_testkit::Cluster;
use std::time::Duration;

/// One that waits for as long as any test would.
pub fn client(cluster: &Cluster) -> Client {
    Client::new(cluster.cli.server().split(','))
        .expect("the addresses are valid")
        .retry_for(Duration::from_secs(180))
}

pub async fn register(client: &Client, queries: impl IntoIterator<Item = QueryDefinition>) {
    let mut queries = queries.into_iter().peekable();
    while queries.peek().is_some() {
        client
            .register_all(queries.by_ref().take(MAX_QUERIES_PER_CALL).collect())
            .await
            .expect("the queries are valid");
    }
}

/// Returns when the events are acknowledged.
pub async fn publish(publisher: &mut Publisher, events: EventBatch) {
    let packed_trips = events.pack().into();
    let boundary = Boundary::MidFile.into();
    publisher.begin(
        PublishRequest {
            packed_trips,
            boundary,
            ..PublishRequest::default()
        },
        events.len(),
    );
    publisher.acknowledgement().await.expect("the stream takes them");
}

pub fn request(prefix: &str, start: Start, until_caught_up: bool) -> SubscribeAllRequest {
    SubscribeAllRequest {
        prefix: prefix.to_owned(),
        start: start.into(),
        until_caught_up,
        packed: true,
        ..SubscribeAllRequest::default()
    }
}

/// Waits until every query has made all it can of what has been acknowledged.
pub async fn catch_up(client: &Client) {
    let mut subscription = client.subscribe_all(request("", Start::Now, true));
    while subscription.next().await.expect("the cluster serves").is_some() {}
}
