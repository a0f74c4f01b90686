//! The coordinator role.
//!
//! Every coordinator holds a replica of the catalogue, and hears every node's heartbeats. The coordinator that leads
//! keeps the cluster in order, and gives each query group an owner among the coordinators, which runs its jobs. Each serves
//! its own publishers and subscribers, and forwards other calls to the leader.
//!
//! The *core* is a state machine that is given its messages and the time, so the simulation can run it:
//!
//! | Module | Holds |
//! |---|---|
//! | `core` | [`CoordinatorCore`], which owns the rest and hands each message to its part |
//! | `catalogue` | The state machine of the coordinators' Raft log |
//! | [`registry`] | The part of that state that holds the registered queries, by query group |
//! | `cluster_status` | What heartbeats say: which nodes are alive, and how far each stream has come |
//! | `leader` | The state that lasts for one term, such as the commands that wait for an answer |
//! | `assignment`, `spread` | Which coordinator owns which entry, and which worker runs which job |
//! | `session`, `stream_calls` | What any coordinator does while it is up to date, such as passing batches on |
//! | `held_messages`, `polls` | How a coordinator that does not lead keeps in step with the one that does |
//! | `reconciler` | The commands that the leader proposes unasked, and the views that it sends to nodes |
//! | `balance` | Which worker owns which shard |
//! | `jobs` | How results are kept coming and read, whatever the kind of query |
//! | [`cell_results`], `graph_results` | What is particular to the jobs of cell queries, and of graph queries |
//! | `supervisor` | Both of those together, as one coordinator runs them |
//! | `describe`, `describe_queries`, `explain`, `measure` | A coordinator's [`Overview`], as API answers and metrics |
//!
//! Around the core:
//!
//! | Module | Holds |
//! |---|---|
//! | [`subscription`] | Followers, which turn pages of results into a subscriber's messages without any I/O |
//! | `api` | The gRPC services, which do the slow work and the waiting away from the core's thread |
//! | `serve` | [`start`], which runs the core and the services in a process |

mod api;
mod assignment;
mod balance;
mod catalogue;
pub mod cell_results;
mod cluster_status;
mod core;
mod describe;
mod describe_queries;
mod explain;
mod graph_results;
mod held_messages;
mod jobs;
mod known_versions;
mod leader;
mod list_queries;
mod measure;
mod polls;
mod reconciler;
pub mod registry;
mod serve;
mod session;
mod spread;
mod stored_catalogue;
mod stream_calls;
pub mod subscription;
mod supervisor;

pub use crate::core::CoordinatorCore;
pub use catalogue::{TemplateForm, enrol};
pub use describe::Overview;
pub use describe_queries::Group;
pub use graph_results::{GraphPage, GraphRead, Since};
pub use jobs::ReaderId;
pub use leader::{EncodedCommand, Reply};
pub use serve::{Limits, start};
pub use stored_catalogue::{StoredCatalogue, read_catalogue};
