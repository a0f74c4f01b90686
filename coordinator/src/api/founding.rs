//! Founding a cluster, exactly once.
//!
//! Init first asks every coordinator that any of them has been told to join. If one is in a cluster, the rest join
//! that. Only if all answer and none is, the voter with the lowest id founds it. So a coordinator that has lost its
//! folder cannot start a second cluster, and two Inits at once choose the same founder.

use super::Api;
use gridtide_node::shell::Dialer;
use gridtide_node::{Lane, NodeId};
use gridtide_proto::internal::founding_client::FoundingClient;
use gridtide_proto::internal::founding_server::Founding;
use gridtide_proto::internal::{FoundRequest, IdentifyRequest, Identity};
use gridtide_proto::tls_failure;
use gridtide_proto::v1::InitResponse;
use std::collections::{BTreeMap, BTreeSet};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

const MAX_ADDRESSES: usize = 64;

/// A coordinator that has answered.
struct Peer {
    identity: Identity,
    client: FoundingClient<Channel>,
}

impl Peer {
    fn is_in_a_cluster(&self) -> bool {
        self.identity.cluster != 0
    }

    fn is_voting(&self) -> bool {
        !self.identity.is_non_voting
    }
}

/// What came of asking every coordinator who it is.
#[derive(Default)]
struct Survey {
    /// By node id, since one coordinator may answer at several addresses.
    peers: BTreeMap<NodeId, Peer>,
    /// The last failure to get an answer, if there was one.
    failure: Option<Status>,
}

#[tonic::async_trait]
impl Founding for Api {
    async fn identify(&self, _: Request<IdentifyRequest>) -> Result<Response<Identity>, Status> {
        self.own_identity().await.map(Response::new)
    }

    /// The founder begins the cluster, and any other coordinator learns where to join it.
    async fn found(&self, request: Request<FoundRequest>) -> Result<Response<Identity>, Status> {
        let request = request.into_inner();
        self.core.submit(Lane::Control, move |core, _| {
            if core.identify().id() == request.founder() {
                return core.found();
            }
            core.introduce(request.founder_address);
            Ok(())
        });
        self.own_identity().await.map(Response::new)
    }
}

impl Api {
    async fn own_identity(&self) -> Result<Identity, Status> {
        self.core
            .ask(|core, reply, _| {
                let _ = reply.send(Ok(core.identify()));
            })
            .await
    }

    /// Founds a cluster on this coordinator and those at `addresses`, or has them join the cluster that one is in.
    pub(super) async fn init_cluster(&self, mut addresses: Vec<String>) -> Result<InitResponse, Status> {
        addresses.push(self.own_identity().await?.address);
        let Survey { mut peers, failure } = survey(&self.dialer, addresses).await?;
        let clusters: BTreeSet<u64> = peers
            .values()
            .filter(|peer| peer.is_in_a_cluster())
            .map(|peer| peer.identity.cluster)
            .collect();
        if clusters.len() > 1 {
            return Err(Status::failed_precondition(
                "these coordinators belong to different clusters; check --server and --join",
            ));
        }
        // A coordinator that did not answer may be in a cluster already.
        if let Some(status) = failure
            && clusters.is_empty()
        {
            return Err(status);
        }
        // A coordinator that is in the cluster comes before any that is not, and then the lowest id.
        let founder = peers
            .values()
            .filter(|peer| peer.is_in_a_cluster() || peer.is_voting())
            .min_by_key(|peer| (!peer.is_in_a_cluster(), peer.identity.id()));
        let Some(Peer { identity: founder, .. }) = founder else {
            return Err(Status::failed_precondition(
                "all of these coordinators have --non-voting, and a cluster needs one that votes",
            ));
        };
        let request = FoundRequest {
            founder: founder.id,
            founder_address: founder.address.clone(),
        };
        for peer in peers.values_mut() {
            if !peer.is_in_a_cluster() {
                peer.client.found(request.clone()).await?;
            }
        }
        Ok(InitResponse {
            founded: clusters.is_empty(),
            coordinators: peers.values().filter(|peer| peer.is_voting()).count() as u32,
        })
    }
}

/// Asks the coordinators at these addresses who they are, and in turn all that they have been told to join.
async fn survey(dialer: &Dialer, mut unasked: Vec<String>) -> Result<Survey, Status> {
    let mut asked = BTreeSet::new();
    let mut survey = Survey::default();
    while let Some(address) = unasked.pop() {
        let is_new = asked.insert(address.clone());
        if !is_new {
            continue;
        }
        if asked.len() > MAX_ADDRESSES {
            return Err(Status::invalid_argument(format!(
                "a cluster is founded on at most {MAX_ADDRESSES} addresses"
            )));
        }
        match identify(dialer, &address).await {
            Ok(peer) => {
                unasked.extend(peer.identity.seeds.clone());
                survey.peers.insert(peer.identity.id(), peer);
            }
            Err(status) => survey.failure = Some(status),
        }
    }
    Ok(survey)
}

async fn identify(dialer: &Dialer, address: &str) -> Result<Peer, Status> {
    let silent = || {
        Status::unavailable(format!(
            "no coordinator answers at {address}; all must be running to found a cluster"
        ))
    };
    let mut client = FoundingClient::new(dialer.channel(address).map_err(|_| silent())?);
    let identity = client
        .identify(IdentifyRequest {})
        .await
        .map_err(|status| match tls_failure(&status) {
            Some(cause) => {
                Status::failed_precondition(format!("the coordinator at {address} has other credentials: {cause}"))
            }
            None => silent(),
        })?;
    Ok(Peer {
        identity: identity.into_inner(),
        client,
    })
}
