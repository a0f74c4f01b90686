//! What the feeds of both kinds of query have in common. A feed reads a stream's log for one job, and sends it in rounds.

use super::walk::{CommittedLog, Stop};
use gridtide_cells::SHARDS;
use gridtide_node::{NodeId, Now};
use gridtide_proto::internal::Demand;
use gridtide_proto::internal::envelope::Body;
use std::time::Duration;

/// A job with nothing to say sends an empty round this often, so that a lost round is noticed.
pub(super) const KEEP_ALIVE: Duration = Duration::from_millis(250);

/// The coordinator that demands a feed.
#[derive(Clone)]
pub(super) struct Coordinator {
    pub id: NodeId,
    pub address: String,
}

/// What came of a feed's turn.
#[derive(Default)]
pub(super) struct Pumped {
    /// A message for each of the feed's workers, or none if no round was due.
    pub round: Vec<Body>,
    pub has_got_further: bool,
}

pub(super) trait Feed: Send {
    /// Takes the coordinator's latest word on how far the job has come.
    fn renew(&mut self, demand: &Demand);

    fn workers(&self) -> &[NodeId];

    /// About how much the next round would read, counted in trips. None if the feed has nothing to read, or is to wait.
    fn appetite(&self, log: &CommittedLog, now: Now) -> Option<usize>;

    /// Makes the next round if one is due. It has events only if `reads`, which needs the feed to have an appetite.
    fn pump(&mut self, log: &CommittedLog, reads: bool, now: Now) -> Result<Pumped, Stop>;

    /// The trips in the rounds that are not merged yet. A graph query's rounds are bounded by their bytes instead.
    fn trips_in_flight(&self) -> usize {
        0
    }

    /// The updates for each shard since this was last called.
    fn take_load(&mut self) -> [u64; SHARDS] {
        [0; SHARDS]
    }
}
