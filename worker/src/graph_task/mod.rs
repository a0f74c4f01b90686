//! A worker's part in one job of a graph query: rounds go into a runner, and what that gives is reported.

mod input;
mod snapshots;

use crate::tasks::{ABANDONED_AFTER, Coordinator, Resources, Task};
use gridtide_model::{GraphCursor, Millis};
use gridtide_node::{Now, Post};
use gridtide_plans::{Budget, Failure, MemberChange, Pause, Plan, Runner, Start};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{
    Assignment, Envelope, GraphPlan, GraphProgress, GraphReport, GraphRound, JobId, MembershipUpdate, SourceProgress,
    Statics,
};
use input::Input;
use snapshots::Snapshots;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// For the count of a worker's messages, this many bytes of events count as one message.
const BYTES_PER_MESSAGE: usize = 64;
const REPORTS_IN_FLIGHT: u64 = 4;
const KEEP_ALIVE: Duration = Duration::from_millis(250);

pub(crate) struct GraphTask {
    job: JobId,
    coordinator: Coordinator,
    runner: Runner,
    snapshots: Snapshots,
    /// How many membership updates the runner has taken.
    membership_updates: u64,
    /// How many pages it has taken of the version of its static graphs or tables that it waits for.
    statics_pages: u64,
    /// Tells this task's reports from those of another that a repeated assignment started for the same job.
    run: i64,
    resources: Resources,
    /// One for each of the query's streams.
    sources: Vec<Input>,
    /// Why the runner stands still. None while it may have something to do.
    pause: Option<Pause>,
    /// A failure to take static graphs or a membership update, which the next `advance` reports.
    failure: Option<Failure>,
    /// The progress in the last report that had any.
    reported: Option<GraphProgress>,
    /// How many reports with progress have been sent.
    sent: u64,
    /// How many of those reports the coordinator has used up.
    acknowledged: u64,
    /// When the last report of any kind was sent. None before the first.
    spoke_at: Option<Duration>,
    /// When the coordinator last sent the job's assignment.
    assigned_at: Duration,
}

/// Which part of its query version a plan asks for.
fn start_of(plan: &GraphPlan) -> Start {
    Start {
        share: plan.share,
        shares: plan.shares,
        after: plan.after.map_or(GraphCursor::start_of(0), GraphCursor::from),
        until: plan.until.map(GraphCursor::from),
        quiet_until: plan.quiet_until.map(Millis),
        statics: plan.statics,
        opens_at: plan.opens_at,
    }
}

/// A membership update, as the runner takes it.
fn members_of(update: MembershipUpdate) -> Result<gridtide_plans::MembershipUpdate, Failure> {
    let entries = MemberChange::unpack_all(&update.changes);
    Ok(gridtide_plans::MembershipUpdate {
        entries: entries.ok_or_else(|| Failure("the list of its query group's members is damaged".to_owned()))?,
        as_of: update.as_of,
    })
}

impl GraphTask {
    fn new(
        job: JobId,
        start: &GraphPlan,
        coordinator: Coordinator,
        resources: &Resources,
        now: Now,
    ) -> Result<GraphTask, String> {
        let parse = |text: &String| Plan::parse(text).map_err(|error| error.to_string());
        let plan = if start.examples.is_empty() {
            parse(&start.query)?
        } else {
            Plan::of_group(&start.examples.iter().map(parse).collect::<Result<Vec<_>, _>>()?)
        };
        let budget = Budget {
            quota: start.quota_millis.map(Duration::from_millis),
            ..resources.budget
        };
        let snapshots = Snapshots::new(resources, start, now);
        let mut runner = Runner::new(&plan, &start_of(start), budget);
        runner.spill_to(snapshots.files.clone());
        Ok(GraphTask {
            job,
            coordinator,
            runner,
            snapshots,
            membership_updates: 0,
            statics_pages: 0,
            run: now.wall_micros,
            resources: resources.clone(),
            sources: plan.streams.iter().map(|_| Input::new(now)).collect(),
            pause: None,
            failure: None,
            reported: None,
            sent: 0,
            acknowledged: 0,
            spoke_at: None,
            assigned_at: now.steady,
        })
    }

    fn renew(&mut self, assignment: &Assignment, now: Now) {
        self.acknowledged = self.acknowledged.max(assignment.acknowledged);
        self.assigned_at = now.steady;
        // Until the feeds have started, their silence is no sign of trouble.
        if assignment.is_early {
            for source in &mut self.sources {
                source.heard_at = now.steady;
            }
        }
    }

    /// Gives a round to the runner, unless it is a repeat.
    fn take_round(&mut self, round: GraphRound, now: Now) -> Result<(), String> {
        let index = round.source as usize;
        let source = self.sources.get_mut(index).ok_or("a round is of no stream")?;
        let feed = *source.feed.get_or_insert(round.feed());
        if feed != round.feed() || round.number > source.received {
            return Err(format!("a worker missed the round before {}", round.number));
        }
        if round.number < source.received {
            return Ok(());
        }
        source.note(&round, now);
        let mut bytes = 0;
        for batch in round.projected_batches {
            bytes += batch.events.len();
            self.runner.offer(index, batch.into());
        }
        if round.finished {
            self.runner.close(index);
        }
        if matches!(self.pause, Some(Pause::Input(_))) {
            self.pause = None;
        }
        let messages = (bytes / BYTES_PER_MESSAGE) as u64;
        self.resources.messages.fetch_add(messages, Ordering::Relaxed);
        Ok(())
    }

    fn take_statics(&mut self, statics: Statics) {
        if self.pause != Some(Pause::Statics(statics.version)) || statics.page != self.statics_pages {
            return;
        }
        self.pause = None;
        let graphs = statics
            .graphs
            .into_iter()
            .map(|(iri, graph)| (iri, graph.into()))
            .collect();
        let outcome = if statics.has_more {
            self.statics_pages += 1;
            self.runner.supply_part(&graphs)
        } else {
            self.statics_pages = 0;
            self.runner
                .supply(statics.version, (!statics.is_unchanged).then_some(&graphs))
        };
        self.note_failure(outcome);
    }

    /// Keeps the first failure until it has been reported.
    fn note_failure(&mut self, outcome: Result<(), Failure>) {
        if self.failure.is_none() {
            self.failure = outcome.err();
        }
    }

    fn take_membership_update(&mut self, update: MembershipUpdate, post: &mut Post, now: Now) {
        if update.number == self.membership_updates {
            self.membership_updates += 1;
            let outcome = members_of(update).and_then(|members| self.runner.take_membership_update(members));
            self.note_failure(outcome);
            if matches!(self.pause, Some(Pause::MembershipUpdate(_))) {
                self.pause = None;
            }
        }
        self.send(GraphReport::default(), post, now);
    }

    /// Does a bounded piece of work, and tells whether it did any.
    fn run(&mut self, post: &mut Post, now: Now) -> Result<bool, String> {
        if self.pause.is_some()
            || !self.snapshots.awaited.is_empty()
            || self.sent >= self.acknowledged + REPORTS_IN_FLIGHT
        {
            return Ok(false);
        }
        let mut results = Vec::new();
        self.runner.set_rests(self.snapshots.rests(&self.runner, now));
        let mut outcome = match self.failure.take() {
            Some(failure) => Err(failure),
            None => self.runner.run(&mut results),
        };
        if outcome == Ok(Pause::Rest) {
            self.snapshots.save(&mut self.runner, now);
            outcome = Ok(Pause::Busy);
        }
        // Members may have failed for it too, so none of these results counts.
        self.snapshots.check_files()?;
        self.pause = match outcome {
            Ok(Pause::Busy) => None,
            Ok(pause) => Some(pause),
            Err(_) => Some(Pause::Finished),
        };
        let progress = Some(self.progress(outcome.as_ref().ok().copied()));
        let failure = outcome.err().map(|failure| failure.0).unwrap_or_default();
        if progress != self.reported || !results.is_empty() || !failure.is_empty() {
            let report = GraphReport {
                results: results.into_iter().map(Into::into).collect(),
                progress: progress.clone(),
                failure,
                ..GraphReport::default()
            };
            self.send(report, post, now);
            self.reported = progress;
            self.sent += 1;
        } else if matches!(self.pause, Some(Pause::Statics(_) | Pause::MembershipUpdate(_))) {
            self.send(GraphReport::default(), post, now);
        }
        Ok(true)
    }

    /// Forgets the rounds that the runner has used up, and tells how far it has come. `pause` is None after a failure.
    fn progress(&mut self, pause: Option<Pause>) -> GraphProgress {
        let mut sources = Vec::with_capacity(self.sources.len());
        for (index, source) in self.sources.iter_mut().enumerate() {
            let (used, position) = self.runner.progress(index);
            if self.runner.is_settled() {
                source.use_up(used);
            }
            sources.push(SourceProgress {
                rounds: source.received - source.unused.len() as u64,
                index: source.index.0,
                position,
            });
        }
        let waits_for = match pause {
            Some(Pause::Input(source)) => Some(source as u32),
            _ => None,
        };
        GraphProgress {
            sources,
            through: self.runner.through().map(Into::into),
            waits_for,
            finished: pause == Some(Pause::Finished),
        }
    }

    /// Keeps the job alive, unless a feed has been silent for long.
    fn keep_alive(&mut self, post: &mut Post, now: Now) -> Result<(), String> {
        // Before a snapshot keeps the thread busy, the coordinator hears for how long that may be.
        if self.spoke_at.is_some() {
            self.snapshots
                .resume(&mut self.runner, now)
                .map_err(|failure| format!("its snapshot is of no use: {failure}"))?;
        }
        if self.spoke_at.is_none_or(|at| now.since(at) >= KEEP_ALIVE) {
            self.send(GraphReport::default(), post, now);
        }
        let failure_timeout = self.resources.tuning.failure_timeout;
        if self.sources.iter().any(|source| source.is_silent(failure_timeout, now)) {
            return Err("a worker hears nothing of its stream".to_owned());
        }
        Ok(())
    }

    /// Sends `report`, with the fields that every report carries.
    fn send(&mut self, report: GraphReport, post: &mut Post, now: Now) {
        let needs_statics = match self.pause {
            Some(Pause::Statics(version)) => Some(version),
            _ => None,
        };
        let needs_members = match self.pause {
            Some(Pause::MembershipUpdate(barrier)) => Some(barrier),
            _ => None,
        };
        // A query group has its budget of time once more after a member has failed.
        let longest_busy = 2 * self.resources.budget.time + self.snapshots.allowance(&self.runner);
        let report = GraphReport {
            job: Some(self.job),
            number: self.sent,
            run: self.run,
            busy_millis: longest_busy.as_millis() as u64,
            needs_statics,
            has_statics: self.runner.statics(),
            statics_pages: self.statics_pages,
            membership_updates: self.membership_updates,
            needs_members,
            work: self.runner.work(),
            bytes: self.runner.size().bytes as u64,
            held: self.runner.size().held,
            ..report
        };
        self.coordinator.tell(Body::GraphReport(report), post);
        self.spoke_at = Some(now.steady);
    }
}

impl Task for GraphTask {
    fn job_of(body: &Body) -> Option<JobId> {
        match body {
            Body::Assignment(assignment) => assignment.job,
            Body::GraphRound(round) => round.job,
            Body::Statics(statics) => statics.job,
            Body::MembershipUpdate(update) => update.job,
            _ => None,
        }
    }

    fn coordinator_in(envelope: &Envelope) -> Option<Coordinator> {
        let Some(Body::Assignment(_)) = envelope.body else {
            return None;
        };
        Some(Coordinator {
            id: envelope.sender(),
            address: envelope.from_address.clone(),
        })
    }

    fn start(
        job: JobId,
        first: &Body,
        coordinator: Coordinator,
        resources: &Resources,
        now: Now,
    ) -> Result<Self, String> {
        match first {
            Body::Assignment(Assignment { plan: Some(plan), .. }) => {
                GraphTask::new(job, plan, coordinator, resources, now)
            }
            _ => Err("a worker no longer has it".to_owned()),
        }
    }

    fn receive(&mut self, body: Body, post: &mut Post, now: Now) -> Result<(), String> {
        match body {
            Body::Assignment(assignment) => self.renew(&assignment, now),
            Body::GraphRound(round) => self.take_round(round, now)?,
            Body::Statics(statics) => self.take_statics(statics),
            Body::MembershipUpdate(update) => self.take_membership_update(update, post, now),
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, post: &mut Post, now: Now) -> Result<(), String> {
        self.keep_alive(post, now)
    }

    fn advance(&mut self, post: &mut Post, now: Now) -> Result<bool, String> {
        self.run(post, now)
    }

    fn is_over(&self, now: Now) -> bool {
        now.since(self.assigned_at) >= ABANDONED_AFTER
    }

    fn coordinator(&self) -> &Coordinator {
        &self.coordinator
    }
}

#[cfg(test)]
mod tests;
