//! RabbitMQ's own message headers.

use lapin::BasicProperties;
use lapin::types::AMQPValue;

/// Where and why a message was dead-lettered.
pub(crate) const DEATHS_HEADER: &str = "x-death";
/// A message's place in a stream queue. As a consumer's argument, it says where the consumer begins.
pub(crate) const OFFSET_HEADER: &str = "x-stream-offset";

pub(crate) fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}
