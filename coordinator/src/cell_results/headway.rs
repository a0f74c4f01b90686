//! Tells a job that waits in a long queue from one that has stalled.
//!
//! The rounds of all jobs on a stream pass through the same queues, so under load every job may be silent for long. A new
//! job would only join the end of those queues. So a job has stalled only if the queues stand still, or have passed it by.

use gridtide_node::Now;
use gridtide_proto::internal::Frontier;
use std::time::Duration;

/// How far the rounds of some jobs have come. Both times are of this coordinator's steady clock.
#[derive(Clone, Copy, Default)]
pub(super) struct Headway {
    /// When a round was last merged.
    merged_at: Duration,
    /// When the latest demand was sent whose round has come back through the stream's leader and all workers.
    answered_through: Duration,
}

impl Headway {
    /// The headway that a round shows when it is merged.
    pub fn of_round(frontier: &Frontier, now: Now) -> Headway {
        Headway {
            merged_at: now.steady,
            answered_through: Duration::from_millis(frontier.demanded_at_millis),
        }
    }

    pub fn include(&mut self, other: Headway) {
        self.merged_at = self.merged_at.max(other.merged_at);
        self.answered_through = self.answered_through.max(other.answered_through);
    }

    /// Whether the next round of a job that has been silent since `silent_since` may still be on its way.
    pub fn excuses(self, silent_since: Duration, patience: Duration, now: Now) -> bool {
        let is_moving = now.since(self.merged_at) <= patience;
        let has_passed_it = self.answered_through > silent_since + patience;
        is_moving && !has_passed_it
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_is_excused_only_while_older_rounds_keep_coming() {
        let seconds = Duration::from_secs;
        let is_excused = |merged_at: u64, answered_through: u64| {
            let headway = Headway {
                merged_at: seconds(merged_at),
                answered_through: seconds(answered_through),
            };
            let now = Now {
                steady: seconds(20),
                ..Now::default()
            };
            headway.excuses(seconds(10), seconds(2), now)
        };
        assert!(is_excused(19, 11));
        assert!(!is_excused(17, 11), "the queues stand still");
        assert!(!is_excused(19, 13), "later rounds have come through");
    }
}
