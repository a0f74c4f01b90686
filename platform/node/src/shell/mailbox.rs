//! The gRPC service at which other nodes' letters arrive.

use super::links::MAX_ENVELOPE_BYTES;
use crate::unbundle;
use futures_util::future::BoxFuture;
use gridtide_proto::internal::mailbox_server::{Mailbox, MailboxServer};
use gridtide_proto::internal::{Envelope, Nothing};
use tonic::{Request, Response, Status, Streaming};

/// Takes the letters that have come as one message. Their connection is not read again until it is done.
pub type Deliver = Box<dyn Fn(Vec<Envelope>) -> BoxFuture<'static, ()> + Send + Sync>;

pub(super) struct Slot(Deliver);

pub(super) fn service(deliver: Deliver) -> MailboxServer<Slot> {
    MailboxServer::new(Slot(deliver)).max_decoding_message_size(MAX_ENVELOPE_BYTES)
}

#[tonic::async_trait]
impl Mailbox for Slot {
    async fn deliver(&self, request: Request<Streaming<Envelope>>) -> Result<Response<Nothing>, Status> {
        let mut envelopes = request.into_inner();
        while let Some(envelope) = envelopes.message().await? {
            (self.0)(unbundle(envelope)).await;
        }
        Ok(Response::new(Nothing {}))
    }
}
