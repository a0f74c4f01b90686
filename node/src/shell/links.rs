//! Outgoing connections: one for each address and lane, made when first needed.
//!
//! Sending never blocks. A letter is dropped when its link is down or full, and cores recover from that as from any
//! loss. In ordinary running, their own flow control keeps the links far from full.

use super::{CONNECTION_WINDOW, FRAME_BYTES, STREAM_WINDOW};
use crate::{Lane, Letter, Readings};
use dashmap::DashMap;
use gridtide_proto::internal::Envelope;
use gridtide_proto::internal::mailbox_client::MailboxClient;
use prost::Message;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

/// A snapshot of the catalogue travels as one.
pub(super) const MAX_ENVELOPE_BYTES: usize = 1 << 30;
/// A larger letter takes all of it.
const MAX_QUEUED_BYTES: usize = 256 << 20;
const MAX_QUEUED_LETTERS: usize = 16_384;
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const RECONNECT_DELAY: Duration = Duration::from_millis(50);
/// Credentials that were refused will not be mended at once.
const DELAY_AFTER_REFUSAL: Duration = Duration::from_secs(3);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// How one node connects to another: with its certificate, if it has one.
#[derive(Clone)]
pub struct Dialer(pub Option<ClientTlsConfig>);

impl Dialer {
    /// A name is looked up anew for each connection. Pings find a peer that has frozen or been cut off.
    pub fn channel(&self, address: &str) -> Result<Channel, tonic::transport::Error> {
        let endpoint = match &self.0 {
            Some(tls) => Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls.clone())?,
            None => Endpoint::from_shared(format!("http://{address}"))?,
        };
        let endpoint = endpoint
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES);
        Ok(gridtide_proto::lazy_channel(&endpoint))
    }
}

type Queued = (Envelope, OwnedSemaphorePermit);

struct Link {
    queue: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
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
    runtime: tokio::runtime::Handle,
}

impl Links {
    pub(super) fn new(dialer: Dialer) -> Links {
        Links { dialer, open: Arc::default(), counts: Arc::default(), runtime: tokio::runtime::Handle::current() }
    }

    pub(super) fn send(&self, Letter { address, lane, envelope }: Letter) {
        let link = self.open.entry((address.clone(), lane)).or_insert_with(|| {
            let (queue, letters) = mpsc::channel(MAX_QUEUED_LETTERS);
            let links = self.clone();
            self.runtime.spawn(async move {
                if let Err(error) = links.carry(&address, letters).await {
                    tokio::time::sleep(report(&address, error)).await;
                }
                links.open.remove(&(address, lane));
            });
            Link { queue, room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)) }
        });
        let room = link.room.clone().try_acquire_many_owned(envelope.encoded_len().min(MAX_QUEUED_BYTES) as u32);
        if !room.is_ok_and(|room| link.queue.try_send((envelope, room)).is_ok()) {
            self.counts.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Sends `letters` until the connection breaks or falls idle.
    async fn carry(&self, address: &str, letters: mpsc::Receiver<Queued>) -> Result<(), Box<dyn Error + Send + Sync>> {
        let (mut mailbox, counts) = (MailboxClient::new(self.dialer.channel(address)?), self.counts.clone());
        let envelopes = ReceiverStream::new(letters).timeout(IDLE_TIMEOUT).map_while(move |queued| {
            let (envelope, room) = queued.ok()?;
            counts.sent_bytes.fetch_add(room.num_permits() as u64, Ordering::Relaxed);
            Some(envelope)
        });
        mailbox.deliver(envelopes).await?;
        Ok(())
    }

    pub(super) fn measure(&self, readings: &mut Readings) {
        let [sent, dropped] =
            [&self.counts.sent_bytes, &self.counts.dropped].map(|count| count.load(Ordering::Relaxed));
        readings.add("peer_sent_bytes_total", "Bytes of messages sent to nodes.", &[], sent as f64);
        readings.add(
            "peer_dropped_messages_total",
            "Messages for a node whose link was down or full.",
            &[],
            dropped as f64,
        );
    }
}

/// Logs why a link broke, and returns how long to leave it.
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
