//! Keeps one span's results coming, through one job after another.

use super::Standing;
use super::cast::{Cast, Purview, Reached};
use super::epoch::{Epoch, Part};
use super::job::{GraphJob, Script, Trouble};
use super::log::GraphLog;
use super::snapshots::Snapshots;
use super::spread::{Cost, Loads};
use crate::registry::Registry;
use crate::results::{Context, Retries};
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{
    Checkpoint, Cut, Failure, GraphCursor, GraphPlan, GraphReport, JobId, RowFailure, SpanOf, WindowSnapshot,
};
use std::collections::BTreeMap;
use std::time::Duration;

/// A replay stops while this much waits for its reader.
const REPLAY_BYTES: usize = 1 << 20;
/// After this many jobs in a row have failed, the next begins from the log.
const SNAPSHOT_ATTEMPTS: u32 = 4;

/// How far a computation had come at one moment.
struct Mark {
    reached: Reached,
    /// In each stream.
    read: Vec<u64>,
    is_finished: bool,
}

/// What all computations share in one round of supervision.
pub(super) struct Means<'a> {
    pub last_job: &'a mut JobId,
    pub workers: &'a [NodeId],
    pub loads: Loads,
    pub snapshots: &'a Snapshots,
    /// With many jobs, each is better off whole on one worker than in pieces on all.
    pub may_partition: bool,
    /// Planning takes time, so only so many jobs start in a round.
    pub starts_left: usize,
}

pub(super) struct Computation {
    pub span: SpanOf,
    pub purview: Purview,
    pub log: GraphLog,
    /// No result is still to come that is from before this marker.
    pub passed: u64,
    /// For a replay: it wants no result up to this time, and none after this cursor.
    pub quiet_until: Option<i64>,
    pub until: Option<GraphCursor>,
    /// Retention does not wait for it.
    pub may_be_overtaken: bool,
    pub job: Option<GraphJob>,
    script: Option<Script>,
    is_replay: bool,
    /// For each stream: its id, the span's id there, and how far it is read.
    parts: Vec<(u64, u64, u64)>,
    /// It is too much for the coordinator when partitioned.
    must_be_placed: bool,
    /// Its long windows are too much for one worker, so it does without snapshots.
    must_be_partitioned: bool,
    pub cost: Cost,
    /// Where its next job is to run.
    home: Option<NodeId>,
    pub failure: Option<String>,
    /// The rows whose failure the catalogue has yet to record, each with the catalogue's index when it was seen.
    failed_rows: BTreeMap<u32, (Cut, u64)>,
    pub is_finished: bool,
    /// What may become the checkpoint, and what will once the made stream has its results.
    settled: Option<Mark>,
    unsettled: Option<Mark>,
    retries: Retries,
    pub last_needed: Duration,
}

impl Computation {
    /// A replay has the purview of its reader.
    pub fn new(name: &str, epoch: &Epoch, from: GraphCursor, replay: Option<Purview>, now: Now) -> Computation {
        let read = |part: &Part| {
            part.stream.checkpoints.get(&part.span.id).map_or(part.span.kept_after, |checkpoint| checkpoint.through)
        };
        Computation {
            span: SpanOf { name: name.to_owned(), query: epoch.query.id, epoch: epoch.number },
            is_replay: replay.is_some(),
            purview: replay.unwrap_or(if epoch.query.is_family { Purview::Family } else { Purview::Own }),
            log: GraphLog::new(from),
            passed: epoch.passed(),
            quiet_until: None,
            may_be_overtaken: false,
            until: None,
            job: None,
            script: None,
            parts: epoch.parts.iter().map(|part| (part.stream.id, part.span.id, read(part))).collect(),
            must_be_placed: false,
            must_be_partitioned: false,
            cost: Cost::default(),
            home: None,
            failure: None,
            failed_rows: BTreeMap::new(),
            is_finished: false,
            settled: None,
            unsettled: None,
            retries: Retries::default(),
            last_needed: now.steady,
        }
    }

    fn reached(&self) -> Reached {
        Reached { marker: self.passed, cursor: self.log.through }
    }

    /// The workers of its job, unless that is partitioned over them all.
    pub fn placed_on(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.job.iter().filter(|job| !job.is_partitioned()).flat_map(GraphJob::workers)
    }

    /// Whether retention has taken what a new job would need.
    pub fn is_overtaken(&self, epoch: &Epoch) -> bool {
        let kept_after = epoch.kept_after().filter(|_| self.may_be_overtaken);
        kept_after > self.log.kept_after.max(self.quiet_until) && kept_after >= Some(self.log.through.time)
    }

    fn may_yet_be_partitioned(&self) -> bool {
        !self.must_be_partitioned
            && self.script.as_ref().is_some_and(|script| script.is_partitionable() && script.is_long())
    }

    /// The hash of what its job runs, once that has filled its windows.
    pub fn running_script(&self) -> Option<u64> {
        self.job.as_ref()?.progress().and(self.script.as_ref()).map(|script| script.hash)
    }

    pub fn measure(&mut self) {
        if let Some(latest) = self.job.as_mut().and_then(GraphJob::take_cost) {
            self.cost = Cost {
                work: if self.cost.work == 0.0 { latest.work } else { 0.75 * self.cost.work + 0.25 * latest.work },
                ..latest
            };
        }
    }

    pub fn move_to(&mut self, worker: NodeId, post: &mut Post) {
        self.stop(post);
        self.home = Some(worker);
    }

    /// Its results cannot be read past here until the catalogue knows of a failure.
    pub fn horizon(&self) -> Option<GraphCursor> {
        self.failed_rows.values().filter_map(|(cut, _)| cut.last).min()
    }

    /// Ends a job that would miss one of the queries that it should compute. Returns what a job must compute now.
    fn recast(&mut self, registry: &Registry, post: &mut Post) -> Option<Cast> {
        let wanted = Cast::of(&self.purview, self.span.query, self.reached(), registry);
        if wanted.as_ref().zip(self.script.as_ref()).is_none_or(|(wanted, script)| !script.cast.serves(wanted)) {
            self.stop(post);
            self.script = None;
        }
        wanted
    }

    /// Tells whether the span still exists.
    pub fn supervise(&mut self, means: &mut Means, context: &mut Context) -> bool {
        let now = context.now;
        let patience = self.retries.patience(context.roster.failure_timeout);
        if let Some(worker) = self.job.as_ref().and_then(|job| job.silent_worker(patience, now)) {
            // The first time, its thread may only have been busy with another query.
            if self.retries.failures > 1 {
                context.roster.suspect(worker, now);
            }
            self.restart("it has stalled", context);
        }
        let Context { catalogue, registry, roster, post, index, .. } = context;
        let query = catalogue.queries.get(&self.span.name).filter(|query| query.id == self.span.query);
        let Some(epoch) = query.and_then(|query| Epoch::find(query, self.span.epoch, catalogue, roster)) else {
            return false;
        };
        self.forget_recorded_failures(registry);
        self.note_passing(registry);
        let (cast, until) = (self.recast(registry, post), self.until.into_iter().chain(epoch.cut()).min());
        if until.is_some_and(|until| self.log.through >= until) || cast.is_none() && epoch.has_ended() {
            (self.is_finished, self.log.is_filled, self.failure) = (true, true, None);
        }
        let Some(cast) = cast.filter(|_| !self.is_finished && self.failure.is_none()) else {
            self.stop(post);
            return true;
        };
        let rows = registry.kin(self.span.query).filter(|_| matches!(cast, Cast::Shared(_))).map_or(0, |kin| kin.rows);
        let shares = rows.div_ceil(roster.split_above).clamp(1, means.workers.len().max(1));
        let is_better_split = |script: &Script| self.must_be_partitioned || means.may_partition && !script.is_long();
        let partitions = |script: &Script| script.is_partitionable() && !self.must_be_placed && is_better_split(script);
        let fits = |job: &GraphJob| match self.script.as_ref().is_some_and(partitions) {
            true => job.workers().eq(means.workers.iter().copied()),
            false => {
                let is_fit = !job.is_partitioned() && (shares..=2 * shares).contains(&job.workers().count());
                is_fit && job.workers().all(|worker| means.workers.contains(&worker))
            }
        };
        if let Some(job) = self.job.take_if(|job| !job.reads_from(&epoch) || !fits(job)) {
            job.cancel(post);
        }
        let has_leaders = epoch.parts.iter().all(|part| roster.led_stream(part.stream.id, now).is_some());
        let may_start =
            has_leaders && !means.workers.is_empty() && self.retries.may_retry(now) && self.failed_rows.is_empty();
        if self.job.is_none() && may_start && !self.is_overtaken(&epoch) && means.starts_left > 0 {
            let script =
                self.script.take().map_or_else(|| Script::new(cast, self.span.query, epoch.text(), registry), Ok);
            let script = match script {
                Ok(script) => self.script.insert(script),
                Err(problem) => {
                    (self.failure, self.log.is_filled) = (Some(problem), true);
                    return true;
                }
            };
            let is_whole = !partitions(script) || means.workers.len() == 1;
            let snapshot = means.snapshots.best(&self.span, script.hash, self.log.through);
            let snapshot = snapshot.filter(|_| is_whole && self.retries.failures < SNAPSHOT_ATTEMPTS);
            let mut homes =
                self.home.take().into_iter().chain(snapshot.iter().flat_map(|copies| copies.holders.clone()));
            let workers = match homes.find(|home| shares == 1 && means.workers.contains(home)) {
                _ if partitions(script) => means.workers.to_vec(),
                Some(home) => vec![home],
                None => means.loads.place(self.cost, shares),
            };
            let start = GraphPlan {
                after: Some(self.log.through),
                until,
                quiet_until: epoch.quiet_until().max(self.log.kept_after).max(self.quiet_until),
                statics: epoch.parts[0].span.marker,
                resumes: snapshot.map(|copies| copies.source.clone()),
                saves: (is_whole && !self.is_replay).then(|| WindowSnapshot {
                    id: means.last_job.term << 32 ^ means.last_job.number,
                    query: self.span.query,
                    epoch: self.span.epoch,
                    script: script.hash,
                    ..WindowSnapshot::default()
                }),
                ..GraphPlan::default()
            };
            snapshot.inspect(|copies| {
                tracing::info!(
                    "query {} continues from a snapshot at {}",
                    self.span.name,
                    copies.snapshot.cursor.unwrap_or_default()
                )
            });
            (means.last_job.number, means.starts_left) = (means.last_job.number + 1, means.starts_left - 1);
            self.job = Some(GraphJob::new(*means.last_job, script, start, &epoch, self.quiet_until, &workers, now));
        }
        let (family, reached) = (self.span.query, self.reached());
        self.job.iter_mut().for_each(|job| job.call_roll(family, reached, registry, *index, post, now));
        self.demand(post, now);
        true
    }

    fn forget_recorded_failures(&mut self, registry: &Registry) {
        self.failed_rows.retain(|id, (cut, seen_at)| {
            let Some(row) = registry.row(self.span.query, *id) else { return false };
            let recorded = row
                .failed_after
                .as_deref()
                .filter(|failed| Some(**failed) >= cut.last && (row.open == 0 || row.changed_at > *seen_at));
            // Where it failed alone, there is no result between the two cursors.
            let is_alone = self.script.as_ref().is_some_and(|script| script.cast == Cast::Alone(*id));
            if let Some(failed) = recorded.filter(|failed| is_alone && failed.epoch == self.span.epoch && row.open == 0)
            {
                self.log.through = self.log.through.max(*failed);
            }
            recorded.is_none()
        });
    }

    /// A job that has made all it can of what came before its streams' latest markers has passed those too.
    fn note_passing(&mut self, registry: &Registry) {
        let Some(job) = self.job.as_ref().filter(|_| self.purview != Purview::Own) else { return };
        let latest = self.parts.iter().map(|(stream, ..)| registry.stamped(*stream)).min().unwrap_or(0);
        let entries = || {
            self.parts
                .iter()
                .map(|(stream, ..)| registry.stamp(*stream, latest).unwrap_or_default().last_input)
                .collect::<Vec<_>>()
        };
        if latest > self.passed && job.has_read(&entries()) {
            self.passed = latest;
        }
    }

    pub fn demand(&mut self, post: &mut Post, now: Now) {
        let is_held_back = self.is_replay && self.log.bytes > REPLAY_BYTES;
        self.job.iter_mut().for_each(|job| job.demand(is_held_back, post, now));
    }

    /// A live computation keeps up to `max_bytes` of results.
    pub fn report(&mut self, worker: NodeId, report: GraphReport, max_bytes: usize, context: &mut Context) {
        self.recast(context.registry, context.post);
        let Some(job) = &mut self.job else { return };
        let (before, mut results) = (self.log.through, Vec::new());
        let (outcome, is_partitioned) = (job.report(worker, report, &mut results, context), job.is_partitioned());
        let progress = job.progress().cloned().filter(|_| outcome.is_ok());
        for result in results {
            for own in result.members.iter().filter(|own| !own.failure.is_empty()) {
                self.fail_row(own.member, &own.failure, result.marker, context);
            }
            if self.failure.is_none() {
                self.passed = self.passed.max(result.marker);
                self.log.push(result);
            }
        }
        match (outcome, self.script.as_ref().map(|script| &script.cast)) {
            (Ok(()), _) if self.failure.is_some() => return self.stop(context.post),
            (Ok(()), _) => {}
            (Err(Trouble::Broken(reason)), _) => return self.restart(&reason, context),
            (Err(Trouble::Failed(reason)), _) if is_partitioned => {
                self.must_be_placed = true;
                return self.restart(&format!("it is now placed on one worker, since partitioned, {reason}"), context);
            }
            (Err(Trouble::Failed(reason)), _) if self.may_yet_be_partitioned() => {
                self.must_be_partitioned = true;
                return self.restart(&format!("it is now partitioned, since on one worker, {reason}"), context);
            }
            (Err(Trouble::Failed(reason)), cast) => {
                tracing::warn!("query {} has failed: {reason}", self.span.name);
                match cast {
                    Some(&Cast::Alone(row)) if self.purview == Purview::Family => {
                        self.fail_row(row, &reason, self.passed, context)
                    }
                    _ => self.failure = Some(reason),
                }
                self.log.is_filled = true;
                return self.stop(context.post);
            }
        }
        if let Some(progress) = progress {
            self.parts
                .iter_mut()
                .zip(&progress.sources)
                .for_each(|((.., read), source)| *read = source.position.max(*read));
            (self.log.through, self.log.is_filled) = (self.log.through.max(progress.through.unwrap_or(before)), true);
            (self.is_finished, self.retries.failures) = (progress.finished, 0);
        }
        if !self.is_replay {
            self.log
                .newest_after(before)
                .inspect(|newest| context.roster.measure_delay(newest.read_at_micros, context.now));
            // This report's results stay, however many, or even a reader that keeps up would miss them.
            self.log.forget(|cursor, bytes| bytes > max_bytes && cursor <= before);
        }
        let (family, reached, Context { registry, index, post, now, .. }) = (self.span.query, self.reached(), context);
        self.job.iter_mut().for_each(|job| job.call_roll(family, reached, registry, *index, post, *now));
        self.demand(post, *now);
    }

    fn fail_row(&mut self, row: u32, reason: &str, marker: u64, context: &Context) {
        let cut = Cut { last: Some(self.log.through), reason: reason.to_owned(), marker };
        // A replay records nothing, but may meet a failure that is on record.
        let is_known = context
            .registry
            .row(self.span.query, row)
            .is_none_or(|row| row.failed_after.as_deref() >= cut.last.as_ref());
        if self.is_replay && !is_known {
            self.failure = Some(cut.reason);
        } else {
            self.failed_rows.entry(row).or_insert((cut, if self.is_replay { 0 } else { context.index }));
        }
    }

    pub fn restart(&mut self, reason: &str, context: &mut Context) {
        tracing::info!("query {} continues from cursor {} with a new job: {reason}", self.span.name, self.log.through);
        self.stop(context.post);
        self.retries.note_failure(context.now);
    }

    pub fn stop(&mut self, post: &mut Post) {
        self.job.take().into_iter().for_each(|job| job.cancel(post));
    }

    /// Moves on what may become the checkpoint, as far as results are `safe` from being needed again.
    pub fn settle(&mut self, safe: impl Fn(GraphCursor) -> bool) {
        let present = (self.log.is_filled && self.failed_rows.is_empty()).then(|| Mark {
            reached: self.reached(),
            read: self.parts.iter().map(|(.., read)| *read).collect(),
            is_finished: self.is_finished,
        });
        for mark in [self.unsettled.take(), present].into_iter().flatten() {
            if safe(mark.reached.cursor) {
                self.settled = Some(mark);
            } else {
                self.unsettled.get_or_insert(mark);
            }
        }
    }

    /// The span's id in this stream, and its checkpoint there.
    pub fn checkpoint(&self, stream: u64) -> Option<(u64, Checkpoint)> {
        let (mark, source) = (self.settled.as_ref()?, self.parts.iter().position(|(own, ..)| *own == stream)?);
        let (through, Reached { marker, cursor }) = (mark.read[source], mark.reached);
        Some((
            self.parts[source].1,
            Checkpoint { through, cause: None, cursor: Some(cursor), finished: mark.is_finished, marker },
        ))
    }

    /// The commands that record what has failed.
    pub fn unrecorded_failures(&self) -> impl Iterator<Item = Kind> {
        let whole = self.failure.iter().map(|reason| {
            Kind::Fail(Failure { reason: reason.clone(), span: Some(self.span.clone()), cut: Some(self.log.through) })
        });
        let of_row = |(row, (cut, _)): (&u32, &(Cut, u64))| {
            Kind::FailRow(RowFailure { family: self.span.query, row: *row, cut: Some(cut.clone()) })
        };
        whole.chain(self.failed_rows.iter().take(1000).map(of_row))
    }

    pub fn standing(&self) -> Standing {
        let progress = self.job.as_ref().and_then(GraphJob::progress);
        Standing {
            through: self.log.through,
            positions: self.parts.iter().map(|(.., read)| *read).collect(),
            is_running: progress.is_some(),
            waits_for: progress.and_then(|progress| progress.waits_for).map(|source| source as usize),
            workers: self.job.iter().flat_map(GraphJob::workers).collect(),
        }
    }
}
