//! Outgoing connections: one for each address and lane, made when first needed.
//!
//! Sending never blocks. A letter is dropped when its link is down or full, and cores recover from that as from any
//! loss. In ordinary running, their own flow control keeps the links far from full.

use super::{CONNECTION_WINDOW, FRAME_BYTES, STREAM_WINDOW};
use crate::{Lane, Letter};
use dashmap::DashMap;
use gridtide_proto::internal::Envelope;
use gridtide_proto::internal::mailbox_client::MailboxClient;
use prost::Message;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Endpoint;

pub(super) const MAX_ENVELOPE_BYTES: usize = 256 << 20;
const MAX_QUEUED_LETTERS: usize = 16_384;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const RECONNECT_DELAY: Duration = Duration::from_millis(50);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// How one node connects to another. Pings find a peer that has frozen or been cut off.
pub fn endpoint(address: &str) -> Result<Endpoint, tonic::transport::Error> {
    Ok(Endpoint::from_shared(format!("http://{address}"))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES))
}

type Queued = (Envelope, OwnedSemaphorePermit);

struct Link {
    queue: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct Links {
    open: Arc<DashMap<(String, Lane), Link>>,
    runtime: tokio::runtime::Handle,
}

impl Links {
    pub(super) fn new() -> Links {
        Links { open: Arc::default(), runtime: tokio::runtime::Handle::current() }
    }

    pub(super) fn send(&self, Letter { address, lane, envelope }: Letter) {
        let link = self.open.entry((address.clone(), lane)).or_insert_with(|| {
            let (queue, letters) = mpsc::channel(MAX_QUEUED_LETTERS);
            let open = self.open.clone();
            self.runtime.spawn(async move {
                if let Err(error) = carry(&address, letters).await {
                    tracing::debug!("no connection to {address}: {error}");
                    tokio::time::sleep(RECONNECT_DELAY).await;
                }
                open.remove(&(address, lane));
            });
            Link { queue, room: Arc::new(Semaphore::new(MAX_ENVELOPE_BYTES)) }
        });
        if let Ok(room) = link.room.clone().try_acquire_many_owned(envelope.encoded_len() as u32) {
            let _ = link.queue.try_send((envelope, room));
        }
    }
}

/// Sends `letters` until the connection breaks or falls idle.
async fn carry(address: &str, letters: mpsc::Receiver<Queued>) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut mailbox = MailboxClient::new(endpoint(address)?.connect().await?);
    let envelopes = ReceiverStream::new(letters).timeout(IDLE_TIMEOUT).map_while(|queued| Some(queued.ok()?.0));
    mailbox.deliver(envelopes).await?;
    Ok(())
}
