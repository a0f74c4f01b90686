//! A RabbitHub subscription: each message goes to a callback, and is acknowledged when that has taken it.
//!
//! While the callback is down, the message stays here. If the broker takes it back after its `consumer_timeout`, the
//! subscription consumes no more until the callback has taken the copy. An outage thus costs a message one delivery
//! however long it lasts, of the 20 that a quorum queue allows.

use super::context::Context;
use super::place::{Place, fingerprint};
use super::progress::Progress;
use super::queue::{Reader, closed, ended};
use crate::amqp::header;
use crate::callbacks::parse_url;
use crate::headers::{CURSOR_HEADER, QUERY_HEADER};
use gridtide_formats::output::PackedText;
use gridtide_proto::v1::{Connector, HubSubscription};
use lapin::message::Delivery;
use std::convert::Infallible;
use std::sync::Arc;
use tonic::Status;
use url::Url;

/// The prefetch is below a quorum queue's limit on deliveries, so that a callback which takes only one message in each
/// timeout loses none.
const PREFETCH: u16 = 16;

struct Relay<'a> {
    reader: Reader<'a>,
    callback: Url,
    /// The fingerprint of a message that the callback has, and that went back to its queue all the same.
    returned: Option<u64>,
}

pub(super) async fn run(
    context: &Context,
    connector: &Connector,
    subscription: &HubSubscription,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let reader = Reader {
        context,
        connector,
        progress,
        prefetch: PREFETCH,
        is_exclusive: false,
    };
    let mut relay = Relay {
        reader,
        callback: parse_url(&subscription.callback_url)?,
        returned: None,
    };
    loop {
        let Err(failure) = relay.consume().await;
        progress.back_off(&failure).await;
    }
}

impl Relay<'_> {
    async fn consume(&mut self) -> Result<Infallible, Status> {
        let progress = self.reader.progress;
        let last_read = Place::parse(&progress.status().cursor);
        let mut source = self.reader.open(last_read).await?;
        loop {
            let message = source.messages.next().await?.ok_or_else(ended)?;
            let tag = message.delivery_tag;
            let fingerprint = fingerprint(&message);
            let place = source.messages.place_of(&message);
            let returned = self.returned.take();
            let is_repeat = returned == Some(fingerprint) && message.redelivered;
            if !is_repeat {
                self.post(message).await;
                progress.count(1);
            }
            if let Some(place) = place {
                progress.status().cursor = place.to_string();
            }
            if !source.line.is_open() {
                self.returned = Some(fingerprint);
                return Err(closed());
            }
            source.line.acknowledge(tag).await?;
        }
    }

    /// Posts a message again and again until the callback takes it.
    async fn post(&self, message: Delivery) {
        let key = message.routing_key.as_str();
        let properties = &message.properties;
        let mut url = self.callback.clone();
        url.query_pairs_mut().append_pair("hub.topic", key);
        let mut headers = vec![("x-amqp-routing-key", key)];
        for name in [CURSOR_HEADER, QUERY_HEADER] {
            if let Some(value) = header(properties, name).and_then(|value| value.as_long_string())
                && let Ok(text) = str::from_utf8(value.as_bytes())
            {
                headers.push((name, text));
            }
        }
        let content_type = properties
            .content_type()
            .as_ref()
            .map_or("application/octet-stream", |named| named.as_str());
        let body = Arc::new(PackedText::from(message.data));
        let callbacks = &self.reader.context.gateway.callbacks;
        while let Err(failure) = callbacks.post(&url, content_type, &headers, body.clone()).await {
            self.reader.progress.back_off(&failure).await;
        }
    }
}
