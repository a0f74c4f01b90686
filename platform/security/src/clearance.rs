//! What a caller has, and what a call needs.

use serde::{Deserialize, Serialize};

/// On a call that was let in by a token, the metadata key of its role. A coordinator passes it on to the leader.
pub const CLEARANCE_METADATA: &str = "gridtide-clearance";

/// Each includes those before it. The three in the middle are the roles of tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clearance {
    #[serde(skip)]
    Anyone,
    Read,
    Publish,
    Admin,
    #[serde(skip)]
    Node,
}

impl Clearance {
    pub const ROLES: [Clearance; 3] = [Clearance::Read, Clearance::Publish, Clearance::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Clearance::Anyone => "anyone",
            Clearance::Read => "read",
            Clearance::Publish => "publish",
            Clearance::Admin => "admin",
            Clearance::Node => "node",
        }
    }

    /// What the gRPC call with this path needs. One that is not named here is closed to all but admins.
    pub fn for_call(path: &str) -> Clearance {
        let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
        match (service.strip_prefix("gridtide.v1.").unwrap_or(service), method) {
            ("grpc.health.v1.Health", _) => Clearance::Anyone,
            ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _)
            | ("Cluster", "GetStatus")
            | ("Connectors", "GetConnector" | "ListConnectors")
            | ("Graphs", "ListGraphs" | "QueryGraphs")
            | ("Queries", "GetQuery" | "ListQueries" | "Explain" | "Subscribe" | "SubscribeMany" | "SubscribeAll")
            | ("Streams", "GetStream" | "ListStreams" | "GetActivity")
            | ("Tables", "GetTable" | "ListTables") => Clearance::Read,
            ("Streams", "Publish" | "PublishMany" | "GetProducer" | "UpdateStream") => Clearance::Publish,
            _ if service.starts_with("gridtide.cluster.") => Clearance::Node,
            _ => Clearance::Admin,
        }
    }
}
