//! The gRPC service at which other nodes' letters arrive.

use super::links::{Links, MAX_ENVELOPE_BYTES};
use crate::unbundle;
use futures_util::future::BoxFuture;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::mailbox_server::{Mailbox, MailboxServer};
use gridtide_proto::internal::{Envelope, Nothing};
use tonic::{Request, Response, Status, Streaming};

/// Takes the letters that have come as one message. Their connection is not read again until it is done.
pub type Deliver = Box<dyn Fn(Vec<Envelope>) -> BoxFuture<'static, ()> + Send + Sync>;

pub(super) struct Slot {
    deliver: Deliver,
    links: Links,
}

/// A node whose heartbeats come by one call. When the call ends, however it does, the node is probed. A coordinator that does
/// not lead may have no link of its own to that node, and must still know that it has gone.
struct Heartbeater<'a> {
    address: String,
    links: &'a Links,
}

impl Drop for Heartbeater<'_> {
    fn drop(&mut self) {
        self.links.probe(std::mem::take(&mut self.address));
    }
}

pub(super) fn service(deliver: Deliver, links: Links) -> MailboxServer<Slot> {
    MailboxServer::new(Slot { deliver, links }).max_decoding_message_size(MAX_ENVELOPE_BYTES)
}

#[tonic::async_trait]
impl Mailbox for Slot {
    async fn deliver(&self, request: Request<Streaming<Envelope>>) -> Result<Response<Nothing>, Status> {
        let mut envelopes = request.into_inner();
        let mut heartbeater = None;
        while let Some(envelope) = envelopes.message().await? {
            if matches!(envelope.body, Some(Body::Heartbeat(_))) {
                heartbeater.get_or_insert_with(|| Heartbeater {
                    address: envelope.from_address.clone(),
                    links: &self.links,
                });
            }
            (self.deliver)(unbundle(envelope)).await;
        }
        Ok(Response::new(Nothing {}))
    }
}
