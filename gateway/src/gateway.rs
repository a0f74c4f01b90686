//! The state that the HTTP server and the connectors share.

use crate::amqp::Brokers;
use crate::callbacks::Callbacks;
use crate::destinations::Destinations;
use crate::map_tiles::MapTiles;
use crate::producers::ProducerPool;
use gridtide_client::{Client, Credentials};
use gridtide_node::shell::Turns;
use gridtide_security::{Caller, Guard};
use std::sync::Arc;
use tonic::Status;
use tonic::metadata::MetadataMap;

pub(crate) struct Gateway {
    /// The gRPC address of the coordinator that serves this gateway.
    pub address: String,
    pub client: Client,
    /// The coordinator's own credentials, since callers have been judged by the time the gateway acts for them.
    pub credentials: Credentials,
    pub guard: Arc<Guard>,
    pub destinations: Destinations,
    pub callbacks: Callbacks,
    pub brokers: Brokers,
    pub producers: ProducerPool,
    /// Each kind of request takes turns on its own, so that readers hold up neither registering nor publishing.
    pub registering: Turns,
    pub publishing: Turns,
    pub reading: Turns,
    pub map_tiles: Option<MapTiles>,
    pub map_attribution: Option<String>,
}

/// A client that makes its calls for a caller. The coordinator then keeps a user to what is the user's own or granted.
pub(crate) fn acting_for(caller: &Caller, client: Client) -> Client {
    if !matches!(caller, Caller::User(_)) {
        return client;
    }
    let mut metadata = MetadataMap::new();
    caller.note_on(&mut metadata);
    client.with_metadata(metadata)
}

impl Gateway {
    pub fn client_for(&self, caller: &Caller) -> Client {
        acting_for(caller, self.client.clone())
    }

    /// A client on a connection of its own, so that results which wait for their reader hold up no others.
    pub fn separate_client(&self) -> Result<Client, Status> {
        Ok(Client::with_credentials([&self.address], self.credentials.clone())?.wait_for_start())
    }
}
