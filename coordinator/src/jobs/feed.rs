//! The coordinator's hold on a job's feed.
//!
//! A feed runs on a stream's leader. It sends rounds only so far ahead of the latest *demand*, and ends when demands stop
//! coming. So one message starts a feed, keeps it alive and holds it back.

use crate::cluster_status::{ClusterStatus, StreamStatus};
use gridtide_cells::Floor;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Demand, JobId, JobPlan};
use std::time::Duration;

/// A message with no news is repeated this often, in case the last one was lost.
const REMINDER_INTERVAL: Duration = Duration::from_millis(300);

/// Decides when a node is told a value again: once the value has changed, or was last said a while ago.
pub(crate) struct Reminder<T> {
    last_said: Option<T>,
    said_at: Duration,
}

impl<T> Default for Reminder<T> {
    fn default() -> Reminder<T> {
        Reminder {
            last_said: None,
            said_at: Duration::ZERO,
        }
    }
}

impl<T: PartialEq> Reminder<T> {
    /// Whether `value` is to be said now. If so, it counts as said.
    pub fn is_due(&mut self, value: T, now: Now) -> bool {
        let is_news = self.last_said.as_ref() != Some(&value);
        if !is_news && now.since(self.said_at) < REMINDER_INTERVAL {
            return false;
        }
        self.last_said = Some(value);
        self.said_at = now.steady;
        true
    }
}

/// What a demand tells a feed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Pace {
    /// How many of the feed's rounds have been merged.
    pub merged: u64,
    /// The feed is to send only empty rounds.
    pub paused: bool,
    /// For a cell query: how many snapshots have been asked for.
    pub snapshots: u64,
    /// For a cell query: the floor for the next rounds.
    pub floor: Floor,
}

pub(crate) struct Feed {
    job: JobId,
    pub leader: NodeId,
    /// The Raft term of that leader. A feed does not outlast its term.
    term: u64,
    pub plan: JobPlan,
    reminder: Reminder<Pace>,
}

impl Feed {
    /// The feed starts with its first demand.
    pub fn new(job: JobId, stream: &StreamStatus, plan: JobPlan) -> Feed {
        Feed {
            job,
            leader: stream.leader,
            term: stream.report.term,
            plan,
            reminder: Reminder::default(),
        }
    }

    /// Whether the stream still has the leader that the feed was started on.
    pub fn has_its_leader(&self, cluster_status: &ClusterStatus) -> bool {
        let stream = cluster_status.streams.get(&self.plan.stream());
        stream.is_some_and(|stream| stream.report.term == self.term)
    }

    /// Until the feed is known to have started, the demand carries its plan.
    pub fn demand(&mut self, pace: Pace, has_started: bool, post: &mut Post, now: Now) {
        if !self.reminder.is_due(pace, now) {
            return;
        }
        let plan = if has_started { None } else { Some(self.plan.clone()) };
        let demand = Demand {
            job: Some(self.job),
            stream: self.plan.stream,
            merged: pace.merged,
            paused: pace.paused,
            snapshots: pace.snapshots,
            floor: pace.floor.0,
            sent_at_millis: now.steady.as_millis() as u64,
            plan,
        };
        post.send(self.leader, Body::Demand(demand));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_said_when_it_is_new_and_then_only_now_and_then() {
        let mut reminder = Reminder::default();
        let mut is_due = |value: u64, millis: u64| {
            reminder.is_due(
                value,
                Now {
                    steady: Duration::from_millis(millis),
                    ..Now::default()
                },
            )
        };
        let said = [
            is_due(0, 0),
            is_due(0, 10),
            is_due(1, 20),
            is_due(1, 319),
            is_due(1, 320),
        ];
        assert_eq!(said, [true, false, true, false, true]);
    }
}
