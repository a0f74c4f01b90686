//! The coordinator role.
//!
//! Every coordinator holds a replica of the catalogue, and hears every node's heartbeats. The coordinator that leads
//! keeps the cluster in order, runs the jobs that make results, and answers the public API. The others forward calls
//! to it.
//!
//! The *core* is a state machine that is given its messages and the time, so the simulation can run it:
//!
//! | Module | Holds |
//! |---|---|
//! | `core` | [`CoordinatorCore`], which owns the rest and hands each message to its part |
//! | `catalogue` | The state machine of the coordinators' Raft log |
//! | [`registry`] | The part of that state that holds the registered queries, by query group |
//! | `cluster_status` | What heartbeats say: which nodes are alive, and how far each stream has come |
//! | `leader` | The state that lasts for one term, such as the requests that wait for an answer |
//! | `reconciler` | The commands that the leader proposes unasked, and the views that it sends to nodes |
//! | `balance` | Which worker owns which shard |
//! | `jobs` | How results are kept coming and read, whatever the kind of query |
//! | [`cell_results`], `graph_results` | What is particular to the jobs of cell queries, and of graph queries |
//! | `supervisor` | Both of those together, as the leader runs them |
//! | `describe`, `describe_queries`, `explain`, `measure` | The leader's [`Overview`], as API answers and metrics |
//!
//! Around the core:
//!
//! | Module | Holds |
//! |---|---|
//! | [`subscription`] | Followers, which turn pages of results into a subscriber's messages without any I/O |
//! | `api` | The gRPC services, which do the slow work and the waiting away from the core's thread |
//! | `serve` | [`start`], which runs the core and the services in a process |

mod api;
mod balance;
mod catalogue;
pub mod cell_results;
mod cluster_status;
mod core;
mod describe;
mod describe_queries;
mod explain;
mod graph_results;
mod jobs;
mod known_versions;
mod leader;
mod list_queries;
mod measure;
mod reconciler;
pub mod registry;
mod serve;
pub mod subscription;
mod supervisor;

pub use crate::core::{CoordinatorCore, StoredCatalogue, read_catalogue};
pub use catalogue::{abbreviated, enrol};
pub use describe::Overview;
pub use describe_queries::Group;
pub use graph_results::{GraphPage, GraphRead, Since};
pub use jobs::ReaderId;
pub use leader::Reply;
pub use serve::{Limits, start};
