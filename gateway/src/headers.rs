//! The headers that the gateway gives a result, whatever carries it.

pub(crate) const CURSOR_HEADER: &str = "gridtide-cursor";
pub(crate) const QUERY_HEADER: &str = "gridtide-query";
/// A message's time in milliseconds, under RabbitMQ's own name for it. AMQP's `timestamp` property has only seconds.
pub(crate) const MILLIS_HEADER: &str = "timestamp_in_ms";
