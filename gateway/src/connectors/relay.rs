//! A RabbitHub subscription: each message goes to a callback, and is acknowledged when that has taken it.

use super::Context;
use super::progress::Progress;
use crate::broker::{CURSOR_HEADER, Purpose, QUERY_HEADER, answered, broker_error};
use crate::callbacks::parse_url;
use futures_util::StreamExt;
use gridtide_proto::v1::{Connector, HubSubscription};
use lapin::options::BasicAckOptions;
use std::convert::Infallible;
use tonic::Status;

const PREFETCH: u16 = 16;

pub(super) async fn run(
    context: &Context,
    connector: &Connector,
    subscription: &HubSubscription,
    progress: &Progress,
) -> Result<Infallible, Status> {
    let (source, callback) = (subscription.source.clone().unwrap_or_default(), parse_url(&subscription.callback_url)?);
    let line = context.gateway.brokers.open(&source.broker, Purpose::Consuming).await?;
    let mut messages = line.consume(&source, &context.name_of(connector), PREFETCH, false).await?;
    progress.ready();
    while let Some(message) = messages.next().await {
        let (message, mut url) = (message.map_err(broker_error)?, callback.clone());
        let (key, properties) = (message.routing_key.as_str(), &message.properties);
        url.query_pairs_mut().append_pair("hub.topic", key);
        let passed_on = |name: &'static str| {
            Some((
                name,
                str::from_utf8(properties.headers().as_ref()?.inner().get(name)?.as_long_string()?.as_bytes()).ok()?,
            ))
        };
        let mut headers = vec![("x-amqp-routing-key", key)];
        headers.extend([CURSOR_HEADER, QUERY_HEADER].into_iter().filter_map(passed_on));
        let content_type =
            properties.content_type().as_ref().map_or("application/octet-stream", |named| named.as_str());
        let (body, callbacks) = (message.data.into(), &context.gateway.callbacks);
        // It waits here, since a message that went back to its queue could lose its place or be dead-lettered.
        while let Err(failure) = callbacks.post(&url, content_type, &headers, bytes::Bytes::clone(&body)).await {
            progress.back_off(&failure).await;
            if !line.channel.status().connected() {
                return Err(failure);
            }
        }
        answered(message.acker.ack(BasicAckOptions::default())).await?;
        progress.count(1);
    }
    Err(Status::unavailable("the broker has ended the subscription; was its queue deleted?"))
}
