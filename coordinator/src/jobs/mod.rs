//! How a coordinator keeps results coming, whatever the kind of query.
//!
//! Results are never stored. They follow from the streams' logs, so whatever is lost or no longer in memory is computed
//! again, with the same cursors.
//!
//! - A [`Job`] is one attempt at computing a query version: a [`Feed`] on the leader of each stream, and a task on each of
//!   some workers. Any fault ends the job. It fills its windows from the log, or from one of the workers' [`Snapshots`].
//! - A [`Computation`] runs a [`Succession`] of jobs, and keeps the latest results in a [`ResultLog`].
//! - Each query version has a *live* computation, which serves all readers that keep up. A reader that is further back
//!   gets a *replay* of its own until it has caught up. [`Computations`] holds both.
//! - Only the coordinator that *owns* an entry runs its live computations. Any other that has readers for it keeps one of its
//!   [`Copies`] of their logs. Replays run where their readers are.
//! - A reader asks for one page at a time, and waits among the [`Readers`] until there is one. Nothing is pushed, so a
//!   slow reader holds nothing up.
//!
//! [`crate::cell_results`] adds what is particular to cell queries, and [`crate::graph_results`] to graph queries.
//! [`crate::supervisor`] holds both.

mod computations;
mod copies;
mod feed;
mod readers;
mod result_log;
mod retries;
mod snapshots;
mod succession;
mod supervision;

pub(crate) use computations::{Computation, Computations, Purpose};
pub(crate) use copies::{Answer, Asker, Copies, Requests};
pub(crate) use feed::{Feed, Pace, Reminder};
use gridtide_model::{BarrierId, QueryId, VersionId};
pub use readers::ReaderId;
pub(crate) use readers::{
    Attempt, Readers, cannot_recompute, gap_notice, has_failed, readable_query, removed, too_old,
};
pub(crate) use result_log::{Logged, ResultLog};
use retries::Retries;
pub(crate) use snapshots::{Snapshot, SnapshotNeed, Snapshots, Subject};
pub(crate) use succession::{Job, Succession, Trouble};
pub(crate) use supervision::Supervision;

use crate::cluster_status::ClusterStatus;
use crate::registry::Registry;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::{Catalogue, Checkpoint, OwnerReport};

/// What a coordinator knows, and its means of sending, for one step.
pub(crate) struct Context<'a> {
    pub catalogue: &'a Catalogue,
    pub registry: &'a Registry,
    /// The index of the last command that the catalogue and the registry have applied.
    pub index: BarrierId,
    pub cluster_status: &'a mut ClusterStatus,
    pub post: &'a mut Post,
    pub now: Now,
}

impl Context<'_> {
    /// Whether this coordinator owns an entry.
    pub fn owns(&self, entry: QueryId) -> bool {
        self.catalogue.owner_of(entry) == Some(self.post.identity().id)
    }

    /// The latest reports of the other coordinators that have sessions.
    pub fn other_owners(&self) -> impl Iterator<Item = (NodeId, &OwnerReport)> {
        let me = self.post.identity().id;
        self.cluster_status
            .owners(self.now)
            .filter(move |(owner, _)| *owner != me)
    }

    /// How many of those have lower ids than this coordinator.
    pub fn rank_among_owners(&self) -> usize {
        let me = self.post.identity().id;
        self.other_owners().filter(|(owner, _)| *owner < me).count()
    }

    /// Whether this coordinator is to run an entry's live computations, as its owner or its successor.
    pub fn computes(&self, entry: QueryId) -> bool {
        self.owns(entry) || self.catalogue.successor_of(entry) == Some(self.post.identity().id)
    }
}

/// Where a new owner could continue one query version of a stream.
pub(crate) struct VersionCheckpoint {
    /// The id of the catalogue's entry.
    pub query: QueryId,
    pub query_version: VersionId,
    pub checkpoint: Checkpoint,
}
