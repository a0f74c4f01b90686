//! One attempt at computing a query version of a cell query: a feed on the stream's leader, an operator on each worker,
//! and a merger here.

use super::headway::Headway;
use super::log::{CellLog, Standings};
use crate::cluster_status::StreamStatus;
use crate::jobs::{Feed, Job, Pace, Trouble};
use gridtide_cells::{Candidate, Change, Floor, Merger, QueryResult};
use gridtide_model::{FeedId, Position};
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Frontier, JobId, JobPlan, Recall, RoundDone};
use std::collections::VecDeque;
use std::time::Duration;

/// One worker's answer to a round.
struct Answer {
    frontier: Frontier,
    /// None once they have been taken to be merged. If that fails, the round is recalled, and this awaits the answer.
    changes: Option<Vec<Change>>,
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
    /// For each worker, its answers to the rounds that are not merged yet.
    inboxes: Vec<VecDeque<Answer>>,
    merger: Merger,
    /// The top k sank below the floor in the next round to be merged, so the workers have been asked for all of it.
    is_recalling: bool,
    /// The floor that the feed is to send with its rounds.
    floor: Floor,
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
            is_recalling: false,
            floor: Floor::NONE,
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

    /// Takes a worker's answer to a round, and merges into `log` the rounds that every worker has answered. Tells whether
    /// it merged any.
    pub(super) fn round_done(
        &mut self,
        worker: NodeId,
        done: RoundDone,
        log: &mut CellLog,
        post: &mut Post,
        now: Now,
    ) -> Result<bool, Trouble> {
        let Ok(slot) = self.workers.binary_search(&worker) else {
            return Ok(false);
        };
        if done.is_whole {
            self.take_recalled(slot, &done)?;
        } else {
            self.take_answer(slot, done)?;
        }
        let merged_before = self.merged;
        while self.inboxes.iter().all(has_next_changes) {
            match self.merge_next_round() {
                Some(results) => self.finish_round(results, log, now),
                None => self.recall(post, now),
            }
        }
        Ok(self.merged > merged_before)
    }

    fn take_answer(&mut self, slot: usize, done: RoundDone) -> Result<(), Trouble> {
        let frontier = done.frontier.unwrap_or_default();
        let expected_number = self.merged + self.inboxes[slot].len() as u64;
        let feed_id = *self.feed_id.get_or_insert(frontier.feed());
        if done.number != expected_number || frontier.feed() != feed_id {
            return Err(out_of_turn(&done));
        }
        if !done.failure.is_empty() {
            return Err(Trouble::Failed(done.failure));
        }
        self.inboxes[slot].push_back(Answer {
            frontier,
            changes: Some(changes_in(&done)?),
            is_restoring: done.is_restoring,
            wants_snapshot: done.wants_snapshot,
        });
        Ok(())
    }

    fn take_recalled(&mut self, slot: usize, done: &RoundDone) -> Result<(), Trouble> {
        match self.inboxes[slot].front_mut() {
            Some(answer) if self.is_recalling && done.number == self.merged => {
                answer.changes = Some(changes_in(done)?);
                Ok(())
            }
            _ => Err(out_of_turn(done)),
        }
    }

    /// The results of the next round, whose changes every worker must have given. None if the floor was too high for it.
    fn merge_next_round(&mut self) -> Option<Vec<QueryResult>> {
        let mut frontier = Frontier::default();
        let mut changes = Vec::new();
        for answer in self.inboxes.iter_mut().filter_map(VecDeque::front_mut) {
            frontier = answer.frontier;
            changes.extend(answer.changes.take().unwrap_or_default());
        }
        let read_at_micros = frontier.read_at_micros;
        if self.feed.plan.is_shared {
            Some(group_by_event(changes, read_at_micros))
        } else if std::mem::take(&mut self.is_recalling) {
            Some(self.merger.merge_whole(changes, read_at_micros))
        } else {
            self.merger.merge_above(Floor(frontier.floor), changes, read_at_micros)
        }
    }

    fn recall(&mut self, post: &mut Post, now: Now) {
        // All workers have just answered, and the round has to wait in their queues once more.
        self.last_merge_at = now.steady;
        self.is_recalling = true;
        let recall = Recall {
            job: Some(self.id),
            number: self.merged,
        };
        for worker in &self.workers {
            post.send(*worker, Body::Recall(recall));
        }
    }

    /// Logs the results of the next round, and moves past it.
    fn finish_round(&mut self, results: Vec<QueryResult>, log: &mut CellLog, now: Now) {
        let answers: Vec<Answer> = self.inboxes.iter_mut().filter_map(VecDeque::pop_front).collect();
        let frontier = answers[0].frontier;
        self.is_restoring = answers.iter().any(|answer| answer.is_restoring);
        let wants_snapshot = answers.iter().any(|answer| answer.wants_snapshot);
        for result in results {
            match &mut self.filling {
                Some(so_far) if result.cause.position <= self.feed.plan.after() => so_far.follow(&result),
                _ => log.push(result),
            }
        }
        // A worker that restores a snapshot changes its shortlist between rounds, so it could not answer a recall.
        if !self.is_restoring {
            self.floor = self.merger.suggested_floor();
        }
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
}

/// Whether a worker has given its changes for the next round to be merged.
fn has_next_changes(inbox: &VecDeque<Answer>) -> bool {
    inbox.front().is_some_and(|answer| answer.changes.is_some())
}

fn changes_in(done: &RoundDone) -> Result<Vec<Change>, Trouble> {
    Change::unpack(&done.changes)
        .map_err(|error| Trouble::Broken(format!("a worker's changes are unreadable: {error}")))
}

fn out_of_turn(done: &RoundDone) -> Trouble {
    Trouble::Broken(format!("round {} came out of turn", done.number))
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
        // If no worker has answered, it may be the feed that is silent, or this node that is not heard.
        if !self.inboxes.iter().any(has_next_changes) {
            return Some(Vec::new());
        }
        let silent = self
            .workers()
            .zip(&self.inboxes)
            .filter(|(_, inbox)| !has_next_changes(inbox));
        Some(silent.map(|(worker, _)| worker).collect())
    }

    fn demand(&mut self, is_held_back: bool, post: &mut Post, now: Now) {
        let pace = Pace {
            merged: self.merged,
            paused: is_held_back || self.is_restoring,
            snapshots: self.snapshots_asked,
            floor: self.floor,
        };
        self.feed.demand(pace, self.feed_id.is_some(), post, now);
    }
}

/// One result for each event, with the candidates that the event changed. A candidate that is no longer
/// ranked has no latest trip.
fn group_by_event(mut round: Vec<Change>, read_at_micros: i64) -> Vec<QueryResult> {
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
    let result_of = |changes: &[Change]| QueryResult {
        cause: changes[0].cause,
        read_at_micros,
        rows: changes.iter().map(row_of).collect(),
    };
    let events = round.chunk_by(|a, b| a.cause.position == b.cause.position);
    events.map(result_of).collect()
}
