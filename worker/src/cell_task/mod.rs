//! A worker's part in one job of a cell query: each round goes into an operator, and is answered with its changes.

mod reporter;
mod restoring;
mod saving;
#[cfg(test)]
mod tests;

use crate::snapshot_policy::SnapshotPolicy;
use crate::tasks::{ABANDONED_AFTER, Coordinator, Resources, Task};
use gridtide_cells::{Change, Floor, Operator, RoundRecord, Updates};
use gridtide_language::parse_query;
use gridtide_model::columns::MAX_ROWS;
use gridtide_model::{FeedId, WindowSize};
use gridtide_node::{HEARTBEAT, Now, Post, TICK};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Envelope, JobId, Round, RoundDone};
use reporter::Reporter;
use restoring::Restoring;
use saving::Saver;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// See [`SnapshotPolicy`].
const PACE: f64 = 10e6;

/// Packing a snapshot holds up every job on its thread, for about a second with this much memory. A task that would take
/// longer than the failure timeout gets no snapshots, since those jobs would seem to have stalled.
const BYTES_PACKED_PER_SECOND: f64 = 1e9;

enum State {
    /// The operator is being filled from a snapshot, and rounds must have no events.
    Restoring(Box<Restoring>),
    Running,
    /// The query version has ended. The coordinator may yet recall the last rounds, and then cancels the job.
    Finished,
    /// The query has exceeded its budget.
    Failed,
}

pub(crate) struct CellTask {
    job: JobId,
    coordinator: Coordinator,
    resources: Resources,
    operator: Operator,
    reporter: Reporter,
    state: State,
    /// None if the job takes no snapshots.
    saver: Option<Saver>,
    snapshot_policy: SnapshotPolicy,
    /// The id of the feed that sent round 0. A round from any other feed breaks the job.
    feed: FeedId,
    next_round: u64,
    last_round_at: Duration,
}

fn missed_round(round: &Round) -> String {
    format!("a worker missed the round before {}", round.number)
}

impl CellTask {
    fn take_round(&mut self, round: &Round, post: &mut Post, now: Now) -> Result<(), String> {
        let frontier = round.frontier.unwrap_or_default();
        if frontier.feed() != self.feed || round.number != self.next_round {
            return Err(missed_round(round));
        }
        self.next_round += 1;
        self.last_round_at = now.steady;
        let answer = RoundDone {
            job: Some(self.job),
            number: round.number,
            frontier: round.frontier,
            ..self.run_round(round, now)?
        };
        self.coordinator.tell(Body::RoundDone(answer), post);
        if frontier.finished && !matches!(self.state, State::Failed) {
            self.state = State::Finished;
        }
        Ok(())
    }

    fn answer_recall(&self, number: u64, post: &mut Post) -> Result<(), String> {
        let Some(changes) = self.reporter.recall(number) else {
            return Err(format!("a worker no longer has round {number}"));
        };
        let answer = RoundDone {
            job: Some(self.job),
            number,
            changes: Change::pack(&changes).into(),
            is_whole: true,
            ..RoundDone::default()
        };
        self.coordinator.tell(Body::RoundDone(answer), post);
        Ok(())
    }

    /// The answer to the next round, without the fields that only repeat the round's.
    fn run_round(&mut self, round: &Round, now: Now) -> Result<RoundDone, String> {
        let updates = Updates::unpack(&round.updates).map_err(|error| format!("a round is unreadable: {error}"))?;
        let floor = Floor(round.frontier.unwrap_or_default().floor);
        let opening = if self.reporter.needs_opening(floor) {
            self.operator.shortlist()
        } else {
            Vec::new()
        };
        let changes = match &mut self.state {
            State::Restoring(_) if !updates.is_empty() => return Err("events came before its snapshot".to_owned()),
            State::Restoring(restoring) => restoring.take_changes(),
            State::Running | State::Finished | State::Failed => self.process(&updates),
        };
        let size = self.operator.size();
        if let Err(failure) = check_limits(size, changes.len(), self.resources.budget.bytes) {
            self.state = State::Failed;
            return Ok(RoundDone {
                failure,
                ..RoundDone::default()
            });
        }
        if matches!(&self.state, State::Restoring(restoring) if restoring.is_done()) {
            self.state = State::Running;
            self.snapshot_policy.note_snapshot(size, now);
        }

        let most_packed = self.resources.tuning.failure_timeout.as_secs_f64() * BYTES_PACKED_PER_SECOND;
        let may_save = self.saver.is_some() && size.bytes as f64 <= most_packed;
        if may_save
            && let Some(saver) = &mut self.saver
            && saver.is_asked_by(round)
        {
            saver.begin(&self.operator, round, &self.resources);
            self.snapshot_policy.note_snapshot(size, now);
        }
        let changes = self
            .reporter
            .report(round.number, floor, RoundRecord { opening, changes });
        Ok(RoundDone {
            changes: Change::pack(&changes).into(),
            is_restoring: matches!(self.state, State::Restoring(_)),
            wants_snapshot: may_save && self.snapshot_policy.is_due(size, now),
            ..RoundDone::default()
        })
    }

    fn process(&mut self, updates: &Updates) -> Vec<Change> {
        self.resources
            .messages
            .fetch_add(updates.effects() as u64, Ordering::Relaxed);
        self.operator.process(updates)
    }
}

/// An error says why the query cannot go on after a round with this many changes.
fn check_limits(size: WindowSize, changes: usize, budget: usize) -> Result<(), String> {
    if size.bytes > budget {
        return Err(format!(
            "it needs more than its budget of {} MB of memory on one worker; shorten its windows, use larger cells, add \
             workers, or raise --query-memory",
            budget as f64 / 1e6
        ));
    }
    if changes > MAX_ROWS {
        return Err(format!(
            "over {MAX_ROWS} routes or areas of its query group change at once on one worker; use larger cells, or add workers"
        ));
    }
    Ok(())
}

impl Task for CellTask {
    fn job_of(body: &Body) -> Option<JobId> {
        match body {
            Body::Round(round) => round.job,
            Body::Recall(recall) => recall.job,
            _ => None,
        }
    }

    fn coordinator_in(envelope: &Envelope) -> Option<Coordinator> {
        let Some(Body::Round(round)) = &envelope.body else {
            return None;
        };
        Some(Coordinator {
            id: round.coordinator(),
            address: round.coordinator_address.clone(),
        })
    }

    fn start(
        job: JobId,
        first: &Body,
        coordinator: Coordinator,
        resources: &Resources,
        now: Now,
    ) -> Result<Self, String> {
        let Body::Round(round) = first else {
            return Err("it does not begin with a round".to_owned());
        };
        let plan = round.plan.as_ref().ok_or_else(|| missed_round(round))?;
        let query = parse_query(&plan.query).map_err(|error| error.to_string())?;
        let store = &resources.snapshot_store;
        Ok(CellTask {
            job,
            coordinator,
            resources: resources.clone(),
            operator: if plan.is_shared {
                Operator::of_all_changes(&query)
            } else {
                Operator::new(&query)
            },
            reporter: Reporter::default(),
            state: if plan.resumes.is_empty() {
                State::Running
            } else {
                State::Restoring(Box::new(Restoring::new(store, plan)))
            },
            saver: Saver::new(plan),
            snapshot_policy: SnapshotPolicy::new(resources.tuning.snapshot_above, PACE),
            feed: round.frontier.unwrap_or_default().feed(),
            next_round: 0,
            last_round_at: now.steady,
        })
    }

    fn receive(&mut self, body: Body, post: &mut Post, now: Now) -> Result<(), String> {
        match (body, &self.state) {
            (Body::Round(round), State::Restoring(_) | State::Running) => self.take_round(&round, post, now),
            (Body::Recall(recall), _) => self.answer_recall(recall.number, post),
            _ => Ok(()),
        }
    }

    /// The feed keeps the job alive, so there is nothing to do between rounds.
    fn tick(&mut self, _: &mut Post, _: Now) -> Result<(), String> {
        Ok(())
    }

    /// Only a task that waits for a snapshot has to look for it often.
    fn tick_interval(&self) -> Duration {
        match self.state {
            State::Restoring(_) => TICK,
            State::Running | State::Finished | State::Failed => HEARTBEAT,
        }
    }

    /// Reads one chunk of a snapshot.
    fn advance(&mut self, _: &mut Post, _: Now) -> Result<bool, String> {
        match &mut self.state {
            State::Restoring(restoring) => restoring
                .advance(&mut self.operator)
                .map_err(|failure| format!("its snapshot is of no use: {failure}")),
            State::Running | State::Finished | State::Failed => Ok(false),
        }
    }

    fn is_over(&self, now: Now) -> bool {
        matches!(self.state, State::Failed) || now.since(self.last_round_at) >= ABANDONED_AFTER
    }

    fn coordinator(&self) -> &Coordinator {
        &self.coordinator
    }
}
