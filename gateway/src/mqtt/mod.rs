//! A client of MQTT 5, with QoS 1.
//!
//! `rumqttc` encodes the packets. The connection is the gateway's own, so that it is held to the allowed destinations, reads
//! no faster than its stream takes events, and can pass over a message that is too large.

mod address;
mod connection;

pub(crate) use address::{Use, complete, parse_broker, topic_for, url_with_login};
pub(crate) use connection::{Connection, Incoming, Inlet, Outlet, Session};
