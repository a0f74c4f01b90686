//! Outgoing connections: one for each address and lane, made when first needed.
//!
//! Sending never blocks. A receiver that is behind stops reading, HTTP/2's flow control then fills the link's queue, and
//! the link counts as congested long before that is full. Letters are dropped only when their link is down, or when its
//! receiver takes nothing at all for long. Cores recover from that as from any loss.
//!
//! When a link breaks and nothing listens at its address any more, the node is told that its peer has gone.

use super::{CONNECTION_WINDOW, FRAME_BYTES, STREAM_WINDOW};
use crate::{Carrier, Lane, Readings, bundle};
use dashmap::DashMap;
use futures_util::{Stream, StreamExt, stream};
use gridtide_proto::internal::Envelope;
use gridtide_proto::internal::mailbox_client::MailboxClient;
use prost::Message;
use std::error::Error;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

/// A snapshot of the catalogue travels as one envelope.
pub(super) const MAX_ENVELOPE_BYTES: usize = 1 << 30;
/// The room in a link's queue. Letters that are larger than this take all of the room.
const MAX_QUEUED_BYTES: usize = 256 << 20;
/// A link with this much in its queue is congested. The rest of the room is for what needs no credit, and for what cores
/// make in the step before they hear of it.
const CONGESTED_BYTES: usize = 8 << 20;
/// Up to this many items of a link's queue are bundled together, if they are waiting already.
const MAX_ITEMS_BUNDLED: usize = 64;
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// On a connection that carries data, a ping waits behind megabytes, which take minutes over a slow link.
const PING_TIMEOUT_BEHIND_DATA: Duration = Duration::from_secs(120);
const RECONNECT_DELAY: Duration = Duration::from_millis(50);
/// Credentials that were refused will not be mended at once.
const DELAY_AFTER_REFUSAL: Duration = Duration::from_secs(3);
/// A process that is ending may listen for a moment after its connections have broken, so it is probed this often.
const PROBES: usize = 4;
const PROBE_INTERVAL: Duration = Duration::from_millis(10);
/// A host that is up refuses a connection at once. Silence proves nothing, and is left to the failure timeout.
const PROBE_TIMEOUT: Duration = Duration::from_millis(100);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// How one node connects to another: with its certificate, if it has one.
#[derive(Clone)]
pub struct Dialer(pub Option<ClientTlsConfig>);

impl Dialer {
    /// A name is looked up anew for each connection. Pings find a peer that has frozen or been cut off.
    pub fn channel(&self, address: &str) -> Result<Channel, tonic::transport::Error> {
        self.channel_with_timeout(address, PING_TIMEOUT)
    }

    fn channel_with_timeout(&self, address: &str, ping_timeout: Duration) -> Result<Channel, tonic::transport::Error> {
        let endpoint = match &self.0 {
            Some(tls) => Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls.clone())?,
            None => Endpoint::from_shared(format!("http://{address}"))?,
        };
        let endpoint = endpoint
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(ping_timeout)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES);
        Ok(gridtide_proto::lazy_channel(&endpoint))
    }
}

/// The memory that envelopes take while they wait in a queue.
pub(super) fn queued_bytes(envelopes: &[Envelope]) -> usize {
    size_of_val(envelopes) + envelopes.iter().map(Envelope::encoded_len).sum::<usize>()
}

/// Envelopes in a link's queue, with the room that they take there: a permit for each byte.
struct Queued {
    envelopes: Vec<Envelope>,
    _room: OwnedSemaphorePermit,
}

struct Link {
    /// The queue's limit is `room`.
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

impl Link {
    /// Queues `envelopes`, and tells whether there was room for them.
    fn try_queue(&self, envelopes: Vec<Envelope>) -> bool {
        let bytes = queued_bytes(&envelopes).min(MAX_QUEUED_BYTES) as u32;
        let Ok(room) = self.room.clone().try_acquire_many_owned(bytes) else {
            return false;
        };
        self.queue.send(Queued { envelopes, _room: room }).is_ok()
    }

    fn is_congested(&self) -> bool {
        MAX_QUEUED_BYTES - self.room.available_permits() >= CONGESTED_BYTES
    }
}

/// The envelopes of a link's queue in bundles, until the link falls idle.
fn bundles(queue: mpsc::UnboundedReceiver<Queued>) -> impl Stream<Item = Envelope> {
    let waiting = stream::unfold(queue, async |mut queue| {
        let mut items = Vec::new();
        let received = tokio::time::timeout(IDLE_TIMEOUT, queue.recv_many(&mut items, MAX_ITEMS_BUNDLED)).await;
        matches!(received, Ok(1..)).then_some((items, queue))
    });
    waiting.flat_map(|items| stream::iter(bundle(items.into_iter().flat_map(|item| item.envelopes))))
}

#[derive(Default)]
struct Counts {
    sent_bytes: AtomicU64,
    dropped: AtomicU64,
}

#[derive(Clone)]
pub struct Links {
    pub(super) dialer: Dialer,
    open: Arc<DashMap<(String, Lane), Link>>,
    counts: Arc<Counts>,
    /// Gets the addresses of peers that have gone.
    gone: mpsc::Sender<String>,
    runtime: tokio::runtime::Handle,
}

impl Links {
    pub(super) fn new(dialer: Dialer, gone: mpsc::Sender<String>) -> Links {
        Links {
            dialer,
            gone,
            open: Arc::default(),
            counts: Arc::default(),
            runtime: tokio::runtime::Handle::current(),
        }
    }

    /// Starts the task that carries a new link's letters. That task removes the link when its connection has ended.
    fn connect(&self, address: String, lane: Lane) -> Link {
        let (queue, letters) = mpsc::unbounded_channel();
        let links = self.clone();
        self.runtime.spawn(async move {
            let was_open = Arc::new(AtomicBool::new(false));
            if let Err(error) = links.transmit(&address, lane, letters, was_open.clone()).await {
                if lane == Lane::Control && was_open.load(Ordering::Relaxed) {
                    links.probe(address.clone());
                }
                let delay = report(&address, error);
                tokio::time::sleep(delay).await;
            }
            links.open.remove(&(address, lane));
        });
        Link {
            queue,
            room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
        }
    }

    /// Tells the node that its peer has gone, if nothing listens at `address`.
    pub(super) fn probe(&self, address: String) {
        let gone = self.gone.clone();
        self.runtime.spawn(async move {
            if refuses_connections(&address).await {
                // If the channel is full, the failure timeout will tell instead.
                let _ = gone.try_send(address);
            }
        });
    }

    /// Sends `letters` until the connection breaks or falls idle. `was_open` is set when it takes the first.
    async fn transmit(
        &self,
        address: &str,
        lane: Lane,
        letters: mpsc::UnboundedReceiver<Queued>,
        was_open: Arc<AtomicBool>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let counts = self.counts.clone();
        let envelopes = bundles(letters).inspect(move |envelope| {
            was_open.store(true, Ordering::Relaxed);
            let bytes = envelope.encoded_len() as u64;
            counts.sent_bytes.fetch_add(bytes, Ordering::Relaxed);
        });
        let mut prompt = MailboxClient::new(self.dialer.channel(address)?);
        if lane == Lane::Control {
            prompt.deliver(envelopes).await?;
            return Ok(());
        }
        // Late answers to pings do not show that the peer is gone, so an empty call on a second connection watches it.
        let mut patient = MailboxClient::new(self.dialer.channel_with_timeout(address, PING_TIMEOUT_BEHIND_DATA)?);
        tokio::select! {
            ended = patient.deliver(envelopes) => ended?,
            ended = prompt.deliver(stream::pending()) => ended?,
        };
        Ok(())
    }

    pub(super) fn measure(&self, readings: &mut Readings) {
        let sent = self.counts.sent_bytes.load(Ordering::Relaxed);
        let dropped = self.counts.dropped.load(Ordering::Relaxed);
        readings.add(
            "peer_sent_bytes_total",
            "Bytes of messages sent to nodes.",
            &[],
            sent as f64,
        );
        readings.add(
            "peer_dropped_messages_total",
            "Messages for a node whose link was down or full.",
            &[],
            dropped as f64,
        );
    }
}

impl Carrier for Links {
    fn carry(&mut self, address: &str, lane: Lane, envelopes: Vec<Envelope>) {
        let count = envelopes.len() as u64;
        let link = self
            .open
            .entry((address.to_owned(), lane))
            .or_insert_with(|| self.connect(address.to_owned(), lane));
        if !link.try_queue(envelopes) {
            self.counts.dropped.fetch_add(count, Ordering::Relaxed);
        }
    }

    fn is_congested(&self, address: &str) -> bool {
        let link = self.open.get(&(address.to_owned(), Lane::Data));
        link.is_some_and(|link| link.is_congested())
    }
}

/// Whether the host at `address` says that nothing listens there.
async fn refuses_connections(address: &str) -> bool {
    for _ in 0..PROBES {
        match tokio::time::timeout(PROBE_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => return true,
            Ok(_) => tokio::time::sleep(PROBE_INTERVAL).await,
            Err(_silence) => return false,
        }
    }
    false
}

/// Logs why a link broke, and returns how long to wait before connecting again.
fn report(address: &str, error: Box<dyn Error + Send + Sync>) -> Duration {
    let refusal = match error.downcast_ref::<Status>() {
        Some(status) if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) => {
            Some(status.message().to_owned())
        }
        _ => gridtide_proto::tls_failure(error.as_ref()),
    };
    let Some(refusal) = refusal else {
        tracing::debug!("no connection to {address}: {error}");
        return RECONNECT_DELAY;
    };
    tracing::warn!(
        "cannot work with the node at {address}: {refusal}. All nodes need --credentials from one authority"
    );
    DELAY_AFTER_REFUSAL
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_proto::internal::envelope::Body;
    use gridtide_proto::internal::{RaftMessage, Round};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;
    use tokio_stream::wrappers::TcpListenerStream;

    /// Passes a connection on, but holds it up once it carries much, for longer than a ping on an idle one may take.
    async fn pass_slowly(mut from: TcpStream, to: std::net::SocketAddr) -> std::io::Result<()> {
        let mut to = TcpStream::connect(to).await?;
        let (mut requests, mut answers_out) = from.split();
        let (mut answers, mut requests_out) = to.split();
        let forward = async {
            tokio::io::copy(&mut (&mut requests).take(64 << 10), &mut requests_out).await?;
            tokio::time::sleep(2 * PING_INTERVAL + PING_TIMEOUT).await;
            tokio::io::copy(&mut requests, &mut requests_out).await?;
            requests_out.shutdown().await
        };
        tokio::try_join!(forward, tokio::io::copy(&mut answers, &mut answers_out))?;
        Ok(())
    }

    /// Starts a peer. It reads no further message while one waits in the channel that is returned.
    async fn start_peer() -> (std::net::SocketAddr, mpsc::Receiver<Vec<Envelope>>) {
        let peer = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = peer.local_addr().unwrap();
        let (slot, delivered) = mpsc::channel(1);
        let deliver: super::super::Deliver = Box::new(move |envelopes| {
            let slot = slot.clone();
            Box::pin(async move { slot.send(envelopes).await.unwrap() })
        });
        let mailbox = super::super::mailbox::service(deliver, Links::new(Dialer(None), mpsc::channel(1).0));
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(mailbox, TcpListenerStream::new(peer)));
        (address, delivered)
    }

    #[tokio::test]
    async fn a_receiver_that_is_behind_congests_the_link_and_loses_nothing() {
        let (address, mut delivered) = start_peer().await;
        let address = address.to_string();
        let round = |number: u64| Envelope {
            body: Some(Body::Round(Round {
                number,
                updates: vec![7; 300].into(),
                ..Round::default()
            })),
            ..Envelope::default()
        };
        let mut links = Links::new(Dialer(None), mpsc::channel(1).0);
        let mut sent = 0;
        while !links.is_congested(&address) || sent < 50_000 {
            links.carry(&address, Lane::Data, (sent..sent + 100).map(round).collect());
            sent += 100;
            tokio::task::yield_now().await;
        }

        let mut received = 0;
        while received < sent {
            let arrived = tokio::time::timeout(Duration::from_secs(60), delivered.recv()).await;
            let envelopes = arrived.expect("letters were lost").unwrap();
            assert!(envelopes.len() > 1, "the rounds are not bundled");
            for envelope in envelopes {
                assert_eq!(envelope, round(received));
                received += 1;
            }
        }
        assert!(!links.is_congested(&address));
    }

    #[tokio::test]
    async fn a_large_letter_arrives_over_a_link_that_is_too_slow_for_pings() {
        let (peer_address, mut delivered) = start_peer().await;
        let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = proxy.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            loop {
                tokio::spawn(pass_slowly(proxy.accept().await.unwrap().0, peer_address));
            }
        });

        let snapshot = RaftMessage {
            group: 1,
            message: vec![7; 16 << 20].into(),
            is_bulk: true,
        };
        let envelope = Envelope {
            body: Some(Body::Raft(snapshot)),
            ..Envelope::default()
        };
        let mut links = Links::new(Dialer(None), mpsc::channel(1).0);
        links.carry(&address, Lane::Data, vec![envelope.clone()]);
        let arrived = tokio::time::timeout(Duration::from_secs(60), delivered.recv()).await;
        assert!(arrived.expect("the letter was lost") == Some(vec![envelope]));
    }
}
