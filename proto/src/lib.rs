//! The gRPC interfaces, generated from the `.proto` files beside this crate, and the conventions they rely on.

mod codec;
mod connect;
mod connectors;
mod convert;
mod getters;
mod node_id;
mod owners;
mod query_versions;
mod time;
mod users;

pub use connect::{lazy_channel, tls_failure};
pub use connectors::{Address, FROM_START, MIRROR_PREFIX, SHARED_CHECKPOINT, prefixes_of, stored_checkpoint};
pub use convert::{
    MAX_SOLUTIONS_BYTES, SolutionsSize, TooLarge, cell_result, encode_solutions, row, rows, solution, solutions,
};
pub use node_id::NodeId;
pub use query_versions::quiet_until;
pub use time::{duration, duration_millis, timestamp, timestamp_from_micros, timestamp_micros, timestamp_millis};
pub use users::{
    MAX_USERS_PER_CALL, USERS_GROUP_PREFIX, owner_of, prefixes_of_user, registered_prefix_of, tied_prefix_of,
};

#[allow(clippy::large_enum_variant)]
mod gridtide {
    /// What clients use.
    pub mod v1 {
        tonic::include_proto!("gridtide.v1");
    }

    pub mod cluster {
        /// What nodes say to each other and keep on disk.
        pub mod v1 {
            tonic::include_proto!("gridtide.cluster.v1");
        }
    }
}

pub use gridtide::cluster::v1 as internal;
pub use gridtide::v1;

/// The public interface, encoded for server reflection.
pub const PUBLIC_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/public.descriptors"));

/// The largest request that a client may send.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
/// The most bytes of a request that puts a table. A million small fences take about 45 MB.
pub const MAX_TABLE_REQUEST_BYTES: usize = 64 << 20;

/// A change is applied in one go, which must not keep a coordinator from its heartbeats.
pub const MAX_QUERIES_PER_CALL: usize = 10_000;

/// The largest response, which is one result of a graph query.
pub const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// On the error that ends a subscription, the metadata key of the cursor to continue after.
pub const CURSOR_METADATA: &str = "gridtide-cursor";

/// What the names of queries that are tied to their subscriptions begin with.
pub const TIED_PREFIX: &str = "*tied/";

impl v1::Role {
    pub fn name(self) -> &'static str {
        match self {
            v1::Role::Unspecified => "node",
            v1::Role::Coordinator => "coordinator",
            v1::Role::Ingest => "ingest",
            v1::Role::Worker => "worker",
        }
    }
}
