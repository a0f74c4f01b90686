//! As much of a Kafka client as bindings and observers need: finding a topic's leaders, fetching committed records, and
//! producing.
//!
//! `kafka-protocol` encodes the messages. Connections are made by the caller's [`Dial`], which so has its say on every address
//! that a broker advertises. Nothing here tries again: after an error the caller describes the topic anew, and reconnects.
//! There are no consumer groups, since a binding keeps its offsets in its stream's log.

#![warn(missing_docs)]

mod address;
mod batches;
mod cluster;
mod compression;
mod connection;
mod errors;
mod fetch;
mod produce;
mod sasl;

pub use address::{BrokerAddress, check_topic};
pub use batches::{Record, RecordBatch};
pub use cluster::{Cluster, Dial, Missing, Socket, Topic};
pub use connection::Connection;
pub use fetch::{End, FetchLimits, Fetched, Position};
pub use produce::{NewRecord, partition_of};
pub use sasl::{Login, Mechanism};
