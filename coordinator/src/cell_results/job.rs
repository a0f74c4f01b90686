//! One attempt at computing a query version of a cell query: a feed on the stream's leader, an operator on each worker,
//! and a merger here.

use super::headway::Headway;
use super::log::{CellLog, Standings};
use crate::cluster_status::StreamStatus;
use crate::jobs::{Feed, Job, Pace, Trouble};
use gridtide_cells::{Candidate, Change, Merger, QueryResult};
use gridtide_model::{FeedId, Position};
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::{Frontier, JobId, JobPlan, RoundDone};
use std::collections::VecDeque;
use std::time::Duration;

/// One worker's answer to a round.
struct Answer {
    changes: Vec<Change>,
    is_restoring: bool,
    wants_snapshot: bool,
}

pub(crate) struct CellJob {
    id: JobId,
    /// The number of the placement of shards that the job runs under.
    pub(super) placement_number: u64,
    feed: Feed,
    /// A repeated demand may start a second feed, whose rounds must not be mixed with the first's. This is the id of the
    /// feed that the first answered round came from.
    feed_id: Option<FeedId>,
    /// In order of id.
    workers: Vec<NodeId>,
    /// For each worker, its answers to the rounds that another worker has not answered yet.
    inboxes: Vec<VecDeque<Answer>>,
    merger: Merger,
    /// A worker has yet to restore its snapshots, so the feed must send no events.
    is_restoring: bool,
    /// The standings so far, until the job has read enough to give the results that it was started for.
    filling: Option<Standings>,
    /// How many rounds have been merged, and the position up to which they are complete.
    merged: u64,
    frontier: Position,
    last_merge_at: Duration,
    /// Of the job's own rounds, and as of the last round of supervision, of all jobs on its stream.
    pub(super) headway: Headway,
    /// How many snapshots the feed has been asked for.
    snapshots_asked: u64,
}

impl CellJob {
    pub(super) fn new(
        id: JobId,
        plan: JobPlan,
        k: usize,
        placement_number: u64,
        stream: &StreamStatus,
        now: Now,
    ) -> CellJob {
        CellJob {
            id,
            placement_number,
            feed_id: None,
            workers: plan.workers().collect(),
            inboxes: plan.workers.iter().map(|_| VecDeque::new()).collect(),
            merger: Merger::new(k),
            is_restoring: plan.resumes_after.is_some(),
            filling: Some(Standings::new(plan.is_shared)),
            feed: Feed::new(id, stream, plan),
            merged: 0,
            frontier: Position::START,
            last_merge_at: now.steady,
            headway: Headway::default(),
            snapshots_asked: 0,
        }
    }

    /// Takes a worker's answer to a round, and merges the round into `log` once every worker has answered it. Tells
    /// whether it did.
    pub(super) fn round_done(
        &mut self,
        worker: NodeId,
        done: RoundDone,
        log: &mut CellLog,
        now: Now,
    ) -> Result<bool, Trouble> {
        let Ok(slot) = self.workers.binary_search(&worker) else {
            return Ok(false);
        };
        let frontier = done.frontier.unwrap_or_default();
        let expected_number = self.merged + self.inboxes[slot].len() as u64;
        let feed_id = *self.feed_id.get_or_insert(frontier.feed());
        if done.number != expected_number || frontier.feed() != feed_id {
            return Err(Trouble::Broken(format!("round {} came out of turn", done.number)));
        }
        if !done.failure.is_empty() {
            return Err(Trouble::Failed(done.failure));
        }
        let changes = Change::unpack(&done.changes)
            .map_err(|error| Trouble::Broken(format!("a worker's changes are unreadable: {error}")))?;
        self.inboxes[slot].push_back(Answer {
            changes,
            is_restoring: done.is_restoring,
            wants_snapshot: done.wants_snapshot,
        });
        if self.inboxes.iter().any(VecDeque::is_empty) {
            return Ok(false);
        }
        self.merge_round(frontier, log, now);
        Ok(true)
    }

    fn merge_round(&mut self, frontier: Frontier, log: &mut CellLog, now: Now) {
        let answers: Vec<Answer> = self.inboxes.iter_mut().filter_map(VecDeque::pop_front).collect();
        self.is_restoring = answers.iter().any(|answer| answer.is_restoring);
        let wants_snapshot = answers.iter().any(|answer| answer.wants_snapshot);
        let changes = answers.into_iter().flat_map(|answer| answer.changes).collect();
        self.merge_changes(changes, frontier.read_at_micros, log);
        self.merged += 1;
        self.frontier = frontier.position();
        self.last_merge_at = now.steady;
        self.headway.include(Headway::of_round(&frontier, now));
        log.through = log.through.max(frontier.position());

        let is_filled = !self.is_restoring && frontier.position() >= self.feed.plan.after();
        if is_filled && let Some(at_start) = self.filling.take() {
            log.fill(at_start);
        }
        // Until the windows are full, they may lack events that the feed has passed over, and so get no snapshot.
        let has_taken_last = frontier.snapshots == self.snapshots_asked;
        if is_filled && wants_snapshot && has_taken_last {
            self.snapshots_asked += 1;
        }
    }

    fn merge_changes(&mut self, changes: Vec<Change>, read_at_micros: i64, log: &mut CellLog) {
        let wanted_after = self.feed.plan.after();
        let take = |result: &QueryResult| match &mut self.filling {
            Some(so_far) if result.cause.position <= wanted_after => so_far.follow(result),
            _ => log.push(result),
        };
        if self.feed.plan.is_shared {
            group_by_event(changes, read_at_micros, take);
        } else {
            self.merger.merge(changes, read_at_micros, take);
        }
    }
}

impl Job for CellJob {
    type Cursor = Position;

    /// A round nearly always takes milliseconds, so a worker that holds one up is taken to be in trouble.
    const FAILURES_BEFORE_BLAME: u32 = 0;

    fn id(&self) -> JobId {
        self.id
    }

    fn workers(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.workers.iter().copied()
    }

    fn feeds(&self) -> &[Feed] {
        std::slice::from_ref(&self.feed)
    }

    fn through(&self) -> Option<Position> {
        self.filling.is_none().then_some(self.frontier)
    }

    fn stall(&self, patience: Duration, now: Now) -> Option<Vec<NodeId>> {
        if now.since(self.last_merge_at) <= patience || self.headway.excuses(self.last_merge_at, patience, now) {
            return None;
        }
        // If no worker has answered, it may be the feed that is silent.
        if self.inboxes.iter().all(VecDeque::is_empty) {
            return Some(Vec::new());
        }
        let silent = self.workers().zip(&self.inboxes).filter(|(_, inbox)| inbox.is_empty());
        Some(silent.map(|(worker, _)| worker).collect())
    }

    fn demand(&mut self, is_held_back: bool, post: &mut Post, now: Now) {
        let pace = Pace {
            merged: self.merged,
            paused: is_held_back || self.is_restoring,
            snapshots: self.snapshots_asked,
        };
        self.feed.demand(pace, self.feed_id.is_some(), post, now);
    }
}

/// Gives `take` one result for each event, with the candidates that the event changed. A candidate that is no longer
/// ranked has no latest trip.
fn group_by_event(mut round: Vec<Change>, read_at_micros: i64, mut take: impl FnMut(&QueryResult)) {
    let row_of = |change: &Change| {
        let latest = if change.enters {
            change.candidate.latest
        } else {
            Position(0)
        };
        Candidate {
            latest,
            ..change.candidate
        }
    };
    round.sort_by_key(|change| change.cause.position);
    for changes in round.chunk_by(|a, b| a.cause.position == b.cause.position) {
        let rows = changes.iter().map(row_of).collect();
        take(&QueryResult {
            cause: changes[0].cause,
            read_at_micros,
            rows,
        });
    }
}
