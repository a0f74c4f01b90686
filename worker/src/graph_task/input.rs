//! The rounds that a graph query's task has had of one stream.

use gridtide_model::{EntryIndex, FeedId};
use gridtide_node::Now;
use gridtide_proto::internal::GraphRound;
use std::collections::VecDeque;
use std::time::Duration;

/// A feed may be silent for this many failure timeouts.
const PATIENCE: u32 = 3;
/// A feed may take this many failure timeouts to send anything, even an empty round. After a restart all feeds start at
/// once, and a new job would only queue behind them again.
const FIRST_PATIENCE: u32 = 15;

/// What a task has received of one of its query's streams.
pub(super) struct Input {
    /// The id of the feed that sent the first round. A round from any other feed breaks the job.
    pub feed: Option<FeedId>,
    /// How many rounds have come. Empty rounds do not count.
    pub received: u64,
    /// How many projected batches those rounds have brought.
    projected_batches: u64,
    /// The rounds that the runner has not used up, oldest first.
    pub unused: VecDeque<UnusedRound>,
    /// The entry of the stream's log up to which the rounds that are used up were complete.
    pub index: EntryIndex,
    pub heard_at: Duration,
}

pub(super) struct UnusedRound {
    /// How many projected batches the input had brought, up to and including this round's.
    projected_batches: u64,
    /// The entry of the stream's log up to which this round is complete.
    index: EntryIndex,
}

impl Input {
    pub fn new(now: Now) -> Input {
        Input {
            feed: None,
            received: 0,
            projected_batches: 0,
            unused: VecDeque::new(),
            index: EntryIndex::START,
            heard_at: now.steady,
        }
    }

    /// Notes the next round. An empty round only says that the round before it is complete up to a later entry.
    pub fn note(&mut self, round: &GraphRound, now: Now) {
        self.heard_at = now.steady;
        if !round.projected_batches.is_empty() {
            self.received += 1;
            self.projected_batches += round.projected_batches.len() as u64;
            self.unused.push_back(UnusedRound {
                projected_batches: self.projected_batches,
                index: round.index(),
            });
        } else if let Some(last) = self.unused.back_mut() {
            last.index = last.index.max(round.index());
        } else {
            self.index = self.index.max(round.index());
        }
    }

    /// Whether the feed has been silent for so long that the job should start over.
    pub fn is_silent(&self, failure_timeout: Duration, now: Now) -> bool {
        let patience = if self.feed.is_some() { PATIENCE } else { FIRST_PATIENCE };
        now.since(self.heard_at) > patience * failure_timeout
    }

    /// Forgets the rounds that lie within the first `used` projected batches.
    pub fn use_up(&mut self, used: u64) {
        while let Some(round) = self.unused.pop_front_if(|round| round.projected_batches <= used) {
            self.index = round.index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feed_has_longer_for_its_first_round_than_for_the_next() {
        let at = |seconds: u64| Now {
            steady: Duration::from_secs(seconds),
            ..Now::default()
        };
        let silent_at = |input: &Input| (0..).find(|seconds| input.is_silent(Duration::from_secs(1), at(*seconds)));
        let mut input = Input::new(at(0));
        assert_eq!(silent_at(&input), Some(16));

        input.feed = Some(FeedId(1));
        input.note(&GraphRound::default(), at(10));
        assert_eq!(silent_at(&input), Some(14));
    }
}
