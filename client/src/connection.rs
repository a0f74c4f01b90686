//! The choice of coordinator, and when to try again.

use crate::{Channel, Credentials, Error};
use gridtide_proto::v1::cluster_client::ClusterClient;
use gridtide_proto::v1::{GetStatusRequest, Role};
use std::error::Error as _;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use tonic::metadata::MetadataMap;
use tonic::transport::Endpoint;
use tonic::{Code, Response, Status};

const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(60);
/// Where nothing has ever answered, the address is more likely wrong than the cluster busy.
const FIRST_CONTACT_WITHIN: Duration = Duration::from_secs(2);
const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_millis(100);
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(4);

struct Servers {
    /// The one in use comes first.
    all: Vec<(String, Endpoint)>,
    credentials: Credentials,
    channel: Option<tonic::transport::Channel>,
    has_answered: bool,
    knows_the_others: bool,
}

/// A connection to a cluster. Clones share it. It must be used within a Tokio runtime.
#[derive(Clone)]
pub struct Client {
    servers: Arc<Mutex<Servers>>,
    retry_for: Duration,
    first_contact_within: Duration,
    metadata: Option<Arc<MetadataMap>>,
}

/// The failures of one call so far.
#[derive(Default)]
pub(crate) struct Attempts {
    failing_since: Option<Instant>,
    count: u32,
    /// When the next attempt is due.
    retry_at: Option<Instant>,
}

impl Attempts {
    /// Waits until the next attempt is due. It may be cancelled and called again.
    pub async fn wait(&mut self) {
        let Some(retry_at) = self.retry_at else { return };
        tokio::time::sleep_until(retry_at.into()).await;
        self.retry_at = None;
        // A caller that cancelled and stayed away was not trying, so that time does not use up its patience.
        if let Some(failing_since) = &mut self.failing_since {
            *failing_since += retry_at.elapsed();
        }
    }
}

impl Client {
    /// A client for the coordinators at these `HOST:PORT` addresses. It connects when first used.
    pub fn new(servers: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Client, Error> {
        Client::with_credentials(servers, Credentials::default())
    }

    /// As [`Client::new`], for a cluster that has TLS and tokens.
    pub fn with_credentials(
        servers: impl IntoIterator<Item = impl AsRef<str>>,
        credentials: Credentials,
    ) -> Result<Client, Error> {
        let all = servers
            .into_iter()
            .map(|address| endpoint(address.as_ref(), &credentials))
            .collect::<Result<Vec<_>, _>>()?;
        if all.is_empty() {
            return Err(Error::Address(String::new()));
        }
        let servers = Arc::new(Mutex::new(Servers {
            all,
            credentials,
            channel: None,
            has_answered: false,
            knows_the_others: false,
        }));
        Ok(Client {
            servers,
            retry_for: DEFAULT_RETRY_FOR,
            first_contact_within: FIRST_CONTACT_WITHIN,
            metadata: None,
        })
    }

    /// Sets how long a call goes on trying while the cluster is unavailable: 60 s by default.
    pub fn retry_for(self, retry_for: Duration) -> Client {
        Client { retry_for, ..self }
    }

    /// Makes calls wait for a cluster that has never answered as long as for any other, in place of 2 s.
    pub fn wait_for_start(self) -> Client {
        Client {
            first_contact_within: Duration::MAX,
            ..self
        }
    }

    /// Sends this metadata with every call, such as what a proxy or a tracer wants.
    pub fn with_metadata(self, metadata: MetadataMap) -> Client {
        Client {
            metadata: Some(Arc::new(metadata)),
            ..self
        }
    }

    fn servers(&self) -> MutexGuard<'_, Servers> {
        self.servers.lock().expect("no holder of the lock panics")
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        self.servers().all.iter().map(|(address, _)| address.clone()).collect()
    }

    pub(crate) fn channel(&self) -> Channel {
        let Servers {
            all,
            credentials,
            channel,
            ..
        } = &mut *self.servers();
        let channel = channel.get_or_insert_with(|| gridtide_proto::lazy_channel(&all[0].1));
        Channel::new(channel.clone(), credentials.for_calls(self.metadata.clone()))
    }

    /// Learns of the coordinators that it was not given, so that a long call outlives those it was.
    pub(crate) async fn discover(&self) -> Result<(), Status> {
        if self.servers().knows_the_others {
            return Ok(());
        }
        let nodes = ClusterClient::new(self.channel())
            .get_status(GetStatusRequest {})
            .await?
            .into_inner()
            .nodes;
        let mut servers = self.servers();
        for node in nodes
            .iter()
            .filter(|node| node.role() == Role::Coordinator && node.alive)
        {
            if servers.all.iter().all(|(address, _)| *address != node.address) {
                match endpoint(&node.address, &servers.credentials) {
                    Ok(found) => servers.all.push(found),
                    Err(error) => tracing::warn!("cannot fail over to {}: {error}", node.id),
                }
            }
        }
        servers.knows_the_others = true;
        servers.has_answered = true;
        Ok(())
    }

    /// Makes a call of a generated client, again and again while that may help.
    pub async fn call<T, F>(&self, attempt: impl Fn(Channel) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut attempts = Attempts::default();
        loop {
            attempts.wait().await;
            match attempt(self.channel()).await {
                Ok(response) => {
                    self.servers().has_answered = true;
                    return Ok(response.into_inner());
                }
                Err(status) => self.plan_retry(&mut attempts, status)?,
            }
        }
    }

    /// Moves to the next coordinator and sets the time of the next attempt, or gives up.
    pub(crate) fn plan_retry(&self, attempts: &mut Attempts, status: Status) -> Result<(), Error> {
        // A status that was made on this side, from a broken connection, has that as its source.
        let cause = std::iter::successors(status.source(), |error| (*error).source())
            .last()
            .map(ToString::to_string);
        let is_passing = matches!(
            status.code(),
            Code::Unavailable | Code::ResourceExhausted | Code::Cancelled | Code::Unknown
        );
        let patience = {
            let mut servers = self.servers();
            servers.has_answered |= cause.is_none();
            if cause.is_some() || status.code() == Code::Unavailable {
                servers.all.rotate_left(1);
                servers.channel = None;
            }
            let has_tried_all = attempts.count as usize + 1 >= servers.all.len();
            if servers.has_answered || !has_tried_all {
                self.retry_for
            } else {
                self.retry_for.min(self.first_contact_within)
            }
        };
        if !(is_passing || cause.is_some())
            || attempts.failing_since.get_or_insert_with(Instant::now).elapsed() >= patience
        {
            // A caller that tries again gets the whole patience anew.
            *attempts = Attempts::default();
            return Err(match cause {
                Some(cause) => match (self.addresses().join(","), gridtide_proto::tls_failure(&status)) {
                    (servers, Some(cause)) => Error::Tls { servers, cause },
                    (servers, None) => Error::Unreachable { servers, cause },
                },
                None => Error::Status(Box::new(status)),
            });
        }
        tracing::debug!("trying again: {status}");
        attempts.count += 1;
        attempts.retry_at = Some(Instant::now() + (FIRST_DELAY * attempts.count).min(LONGEST_DELAY));
        Ok(())
    }
}

/// `HOST:PORT`, from that or from a URL.
pub fn parse_address(text: &str) -> Result<String, Error> {
    endpoint(text, &Credentials::default()).map(|(address, _)| address)
}

fn endpoint(address: &str, credentials: &Credentials) -> Result<(String, Endpoint), Error> {
    let address = address
        .trim()
        .trim_start_matches("http://")
        .trim_start_matches("https://")
        .trim_end_matches('/');
    let scheme = if credentials.tls.is_some() { "https" } else { "http" };
    let is_whole = |endpoint: &Endpoint| {
        endpoint.uri().port().is_some() && endpoint.uri().host().is_some_and(|host| !host.is_empty())
    };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
        .ok()
        .filter(is_whole)
        .ok_or_else(|| Error::Address(address.to_owned()))?;
    let unusable = |error: tonic::transport::Error| {
        Error::Credentials(format!(
            "cannot use TLS for {address}: {}",
            error.source().unwrap_or(&error)
        ))
    };
    let endpoint = credentials
        .tls
        .iter()
        .try_fold(endpoint, |plain, tls| plain.tls_config(tls.clone()))
        .map_err(unusable)?;
    let endpoint = endpoint
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    Ok((address.to_owned(), endpoint.max_frame_size(1 << 20)))
}
