//! Posts each result to a callback.

use super::{Outgoing, Sink, SinkLimits};
use crate::callbacks::{Callbacks, parse_url};
use crate::connectors::context::Context;
use crate::connectors::shared_subscription::Topic;
use crate::headers::{CURSOR_HEADER, QUERY_HEADER};
use tonic::Status;
use url::Url;

pub(super) struct CallbackSink<'a> {
    callbacks: &'a Callbacks,
    url: Url,
}

impl<'a> CallbackSink<'a> {
    pub fn new(context: &'a Context, url: &str) -> Result<CallbackSink<'a>, Status> {
        Ok(CallbackSink {
            callbacks: &context.gateway.callbacks,
            url: parse_url(url)?,
        })
    }
}

#[tonic::async_trait]
impl Sink for CallbackSink<'_> {
    fn limits(&self) -> SinkLimits {
        SinkLimits {
            // A body is spelled out as it is sent, but must be answered within the callback's time.
            message_bytes: 256 << 20,
            batch_bytes: 0,
            has_atomic_batches: false,
            needs_whole_text: false,
        }
    }

    /// A callback is reached only by posting to it.
    async fn connect(&mut self) -> Result<(), Status> {
        Ok(())
    }

    async fn send(&mut self, topic: &Topic, batch: &[Outgoing<'_>]) -> Result<(), Status> {
        for Outgoing { result, text } in batch {
            let headers = [
                (CURSOR_HEADER, result.cursor.as_str()),
                (QUERY_HEADER, topic.query.as_str()),
            ];
            self.callbacks
                .post(&self.url, result.content_type, &headers, text.clone())
                .await?;
        }
        Ok(())
    }
}
