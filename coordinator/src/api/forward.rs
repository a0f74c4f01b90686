//! Lets any coordinator take any call. Each serves publishers and subscribers itself. Any other call is passed, undecoded, to
//! the leader, and so are those while the coordinator is catching up.
//!
//! A task asks the core who leads once a tick, so no call has to. The same task sets the services' gRPC health.

use crate::CoordinatorCore;
use crate::core::Lead;
use dashmap::DashMap;
use futures_util::future::{BoxFuture, poll_fn};
use gridtide_node::TICK;
use gridtide_node::shell::{Dialer, Handle};
use gridtide_proto::internal::leading_client::LeadingClient;
use gridtide_proto::v1::{
    cluster_server, connectors_server, graphs_server, queries_server, streams_server, tables_server, users_server,
};
use http::{HeaderValue, Request, Response};
use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::transport::Channel;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower_service::Service;

/// Marks a call that has been passed on once, so that it cannot go round in circles.
const FORWARDED: &str = "gridtide-forwarded";
/// Init is the one call that needs no leader.
const INIT_PATH: &str = "/gridtide.v1.Cluster/Init";
/// The calls that carry events and results.
const DATA_PATHS: [&str; 7] = [
    "/gridtide.v1.Streams/Publish",
    "/gridtide.v1.Streams/PublishMany",
    "/gridtide.v1.Streams/GetProducer",
    "/gridtide.v1.Queries/Subscribe",
    "/gridtide.v1.Queries/SubscribeMany",
    "/gridtide.v1.Queries/SubscribeAll",
    "/gridtide.cluster.v1.ConnectorStore/Observe",
];
/// The calls whose answers depend on how far streams and queries have come, for which the leader wants fresh heartbeats.
const PROGRESS_PATHS: [&str; 8] = [
    "/gridtide.v1.Cluster/GetStatus",
    "/gridtide.v1.Streams/CreateStream",
    "/gridtide.v1.Streams/UpdateStream",
    "/gridtide.v1.Streams/GetStream",
    "/gridtide.v1.Streams/ListStreams",
    "/gridtide.v1.Queries/GetQuery",
    "/gridtide.v1.Queries/ListQueries",
    "/gridtide.v1.Queries/Explain",
];
/// How long a call waits for an election.
const ELECTION_PATIENCE: Duration = Duration::from_secs(2);

/// The services that report themselves healthy only while a leader is known.
const LED_SERVICES: [&str; 7] = [
    cluster_server::SERVICE_NAME,
    connectors_server::SERVICE_NAME,
    graphs_server::SERVICE_NAME,
    queries_server::SERVICE_NAME,
    streams_server::SERVICE_NAME,
    tables_server::SERVICE_NAME,
    users_server::SERVICE_NAME,
];

/// Connections by the leader's address. They are dropped whenever the lead changes.
type Channels = Arc<DashMap<String, Channel>>;

#[derive(Clone)]
pub(super) struct Forwarder {
    core: Handle<CoordinatorCore>,
    lead: watch::Receiver<Lead>,
    dialer: Dialer,
    channels: Channels,
}

impl Forwarder {
    pub fn new(core: Handle<CoordinatorCore>, dialer: Dialer, health: HealthReporter) -> Forwarder {
        let (sender, lead) = watch::channel(Lead::Unknown);
        let channels = Channels::default();
        tokio::spawn(watch_lead(core.clone(), health, channels.clone(), sender));
        Forwarder {
            core,
            lead,
            dialer,
            channels,
        }
    }

    /// Makes a service that calls `local` or the leader.
    pub fn wrap<S>(&self, local: S) -> Forwarding<S> {
        Forwarding {
            forwarder: self.clone(),
            local,
        }
    }

    /// The leader's address, or None if it is this coordinator.
    async fn find_leader(&self) -> Result<Option<String>, Status> {
        // However the wait ends, the lead as it then is decides.
        let _ = tokio::time::timeout(ELECTION_PATIENCE, self.lead.clone().wait_for(is_known)).await;
        match &*self.lead.borrow() {
            Lead::Here => Ok(None),
            Lead::At(address) => Ok(Some(address.clone())),
            Lead::Unknown => Err(Status::unavailable(
                "no coordinator leads; most of them must be running and in touch",
            )),
            Lead::Unfounded => Err(Status::unavailable(
                "this coordinator is not in a cluster yet; `gridtide init` founds one",
            )),
        }
    }

    /// A client of the leader, or None if that is this coordinator.
    pub async fn other_leader(&self) -> Result<Option<LeadingClient<Channel>>, Status> {
        let address = self.find_leader().await?;
        let channel = address.map(|address| self.channel(&address)).transpose()?;
        Ok(channel.map(LeadingClient::new))
    }

    /// The address of the leader if a call with this path is for that. Otherwise the call is served here, and this waits until
    /// the core knows enough for it.
    async fn route(&self, path: &str) -> Result<Option<String>, Status> {
        if path == INIT_PATH {
            return Ok(None);
        }
        let leader = self.find_leader().await?;
        let must_refresh = if leader.is_none() {
            PROGRESS_PATHS.contains(&path)
        } else if DATA_PATHS.contains(&path) && self.has_session().await? {
            true
        } else {
            return Ok(leader);
        };
        if must_refresh {
            self.core.ask(|core, reply, now| core.refresh(reply, now)).await?;
        }
        Ok(None)
    }

    async fn has_session(&self) -> Result<bool, Status> {
        let answer = self.core.ask(|core, reply, _| {
            let _ = reply.send(Ok(core.has_session()));
        });
        answer.await
    }

    fn channel(&self, address: &str) -> Result<Channel, Status> {
        let channel = self.channels.entry(address.to_owned());
        let channel = channel.or_try_insert_with(|| self.dialer.channel(address));
        Ok(channel.map_err(|error| unreachable(address, &error))?.clone())
    }

    async fn pass_on(&self, address: String, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        if request.headers().contains_key(FORWARDED) {
            return Err(Status::unavailable("the leader changed; try again"));
        }
        request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
        // The leader needs no token from a node.
        request.headers_mut().remove(http::header::AUTHORIZATION);
        let mut channel = self.channel(&address)?;
        let ready = poll_fn(|context| channel.poll_ready(context)).await;
        ready.map_err(|error| unreachable(&address, &error))?;
        channel
            .call(request)
            .await
            .map_err(|error| unreachable(&address, &error))
    }
}

fn unreachable(address: &str, error: &tonic::transport::Error) -> Status {
    Status::unavailable(format!("the leader at {address} does not answer: {error}"))
}

/// The failure of a call to the leader, for the caller on whose behalf it was made. A broken connection is a reason to try
/// again, whatever code it has been given.
pub(super) fn as_passing(status: Status) -> Status {
    match std::error::Error::source(&status) {
        Some(cause) => Status::unavailable(format!("the leader does not answer: {cause}")),
        None => status,
    }
}

/// Asks the core who leads, for as long as the process runs, and announces each change.
async fn watch_lead(
    core: Handle<CoordinatorCore>,
    health: HealthReporter,
    channels: Channels,
    sender: watch::Sender<Lead>,
) {
    let mut announced = None;
    loop {
        let answer = core.ask(|core, reply, now| {
            let _ = reply.send(Ok(core.lead(now)));
        });
        let lead = answer.await.unwrap_or(Lead::Unknown);
        if announced.as_ref() != Some(&lead) {
            announced = Some(lead.clone());
            let status = if is_known(&lead) {
                ServingStatus::Serving
            } else {
                ServingStatus::NotServing
            };
            for service in LED_SERVICES {
                health.set_service_status(service, status).await;
            }
            channels.clear();
            sender.send_replace(lead);
        }
        tokio::time::sleep(TICK).await;
    }
}

fn is_known(lead: &Lead) -> bool {
    matches!(lead, Lead::Here | Lead::At(_))
}

/// A service whose calls may go to the leader. See [`Forwarder::wrap`].
#[derive(Clone)]
pub(super) struct Forwarding<S> {
    forwarder: Forwarder,
    local: S,
}

impl<S: NamedService> NamedService for Forwarding<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for Forwarding<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.local.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Forwarding { forwarder, mut local } = self.clone();
        Box::pin(async move {
            let path = request.uri().path().to_owned();
            match forwarder.route(&path).await {
                Ok(None) => local.call(request).await,
                Ok(Some(address)) => {
                    let response = forwarder.pass_on(address, request).await;
                    Ok(response.unwrap_or_else(Status::into_http))
                }
                Err(status) => Ok(status.into_http()),
            }
        })
    }
}
