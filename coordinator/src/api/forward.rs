//! Lets any coordinator take any call: one that does not lead passes the call, undecoded, to the one that does.
//!
//! A task asks the core who leads once a tick, so no call has to. The same task sets the services' gRPC health.

use crate::CoordinatorCore;
use crate::core::Lead;
use dashmap::DashMap;
use futures_util::future::{BoxFuture, poll_fn};
use gridtide_node::TICK;
use gridtide_node::shell::{Dialer, Handle};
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
    lead: watch::Receiver<Lead>,
    dialer: Dialer,
    channels: Channels,
}

impl Forwarder {
    pub fn new(core: Handle<CoordinatorCore>, dialer: Dialer, health: HealthReporter) -> Forwarder {
        let (sender, lead) = watch::channel(Lead::Unknown);
        let channels = Channels::default();
        tokio::spawn(watch_lead(core, health, channels.clone(), sender));
        Forwarder { lead, dialer, channels }
    }

    /// Makes a service that calls `local` while this coordinator leads, and the leader otherwise.
    pub fn wrap<S>(&self, local: S) -> Forwarding<S> {
        Forwarding {
            forwarder: self.clone(),
            local,
        }
    }

    /// The leader's address, or None if it is this coordinator.
    async fn find_leader(&mut self) -> Result<Option<String>, Status> {
        // However the wait ends, the lead as it then is decides.
        let _ = tokio::time::timeout(ELECTION_PATIENCE, self.lead.wait_for(is_known)).await;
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

    async fn pass_on(&self, address: String, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let unreachable = |error: tonic::transport::Error| {
            Status::unavailable(format!("the leader at {address} does not answer: {error}"))
        };
        if request.headers().contains_key(FORWARDED) {
            return Err(Status::unavailable("the leader changed; try again"));
        }
        request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
        // The leader needs no token from a node.
        request.headers_mut().remove(http::header::AUTHORIZATION);
        let connect = || self.dialer.channel(&address);
        let mut channel = self
            .channels
            .entry(address.clone())
            .or_try_insert_with(connect)
            .map_err(unreachable)?
            .clone();
        poll_fn(|context| channel.poll_ready(context))
            .await
            .map_err(unreachable)?;
        channel.call(request).await.map_err(unreachable)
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

/// A service whose calls go to the leader. See [`Forwarder::wrap`].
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
        let Forwarding {
            mut forwarder,
            mut local,
        } = self.clone();
        Box::pin(async move {
            let leader = if request.uri().path() == INIT_PATH {
                Ok(None)
            } else {
                forwarder.find_leader().await
            };
            match leader {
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
