//! What a caller has, and what a call needs.

use serde::{Deserialize, Serialize};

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
}

/// Who may make a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    /// The least role.
    pub role: Clearance,
    /// Users may make it too.
    pub admits_users: bool,
}

impl Need {
    pub const fn role(role: Clearance) -> Need {
        Need {
            role,
            admits_users: false,
        }
    }

    pub const fn role_or_user(role: Clearance) -> Need {
        Need {
            role,
            admits_users: true,
        }
    }

    /// What the gRPC call with this path needs. One that is not named here is closed to all but admins.
    pub fn of_call(path: &str) -> Need {
        let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
        match (service.strip_prefix("gridtide.v1.").unwrap_or(service), method) {
            ("grpc.health.v1.Health", _) => Need::role(Clearance::Anyone),
            ("grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection", _)
            | ("Cluster", "GetStatus")
            | ("Connectors", "GetConnector" | "ListConnectors")
            | ("Graphs", "ListGraphs" | "QueryGraphs")
            | ("Queries", "GetQuery" | "ListQueries" | "Explain" | "Subscribe" | "SubscribeMany" | "SubscribeAll")
            | ("Streams", "GetStream" | "ListStreams" | "GetActivity")
            | ("Tables", "GetTable" | "ListTables")
            | ("Users", "GetUser" | "ListUsers") => Need::role_or_user(Clearance::Read),
            ("Streams", "Publish" | "PublishMany" | "GetProducer" | "UpdateStream") => Need::role(Clearance::Publish),
            ("Connectors", "AddConnector" | "RemoveConnector")
            | ("Queries", "Register" | "Replace" | "Pause" | "Resume" | "Remove") => {
                Need::role_or_user(Clearance::Admin)
            }
            _ if service.starts_with("gridtide.cluster.") => Need::role(Clearance::Node),
            _ => Need::role(Clearance::Admin),
        }
    }
}
