//! Keeps one span's results coming, through one job after another.

use super::Standing;
use super::epoch::Epoch;
use super::job::{GraphJob, Trouble};
use super::log::GraphLog;
use crate::results::{Context, Retries};
use crate::steward::owners;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::{Checkpoint, Failure, GraphCursor, GraphPlan, GraphReport, JobId, SpanOf};
use gridtide_sparql::Plan;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// A replay stops while this much waits for its reader.
const REPLAY_BYTES: usize = 1 << 20;

/// How far a computation had come at one moment.
struct Mark {
    cursor: GraphCursor,
    /// In each stream.
    read: Vec<u64>,
    is_finished: bool,
}

pub(super) struct Computation {
    pub span: SpanOf,
    pub plan: Arc<Plan>,
    pub log: GraphLog,
    pub job: Option<GraphJob>,
    is_replay: bool,
    /// For each stream: its id, the span's id there, and how far it is read.
    parts: Vec<(u64, u64, u64)>,
    /// It is too much for the coordinator when partitioned.
    must_be_placed: bool,
    pub failure: Option<String>,
    pub is_finished: bool,
    /// What may become the checkpoint, and what will once the made stream has its results.
    settled: Option<Mark>,
    unsettled: Option<Mark>,
    retries: Retries,
    pub last_needed: Duration,
}

impl Computation {
    /// None if the span's query is not one that this build can read.
    pub fn new(name: &str, epoch: &Epoch, from: GraphCursor, is_replay: bool, now: Now) -> Option<Computation> {
        let read = |part: &super::epoch::Part| {
            part.stream.checkpoints.get(&part.span.id).map_or(part.span.kept_after, |checkpoint| checkpoint.through)
        };
        Some(Computation {
            span: SpanOf { name: name.to_owned(), query: epoch.query.id, epoch: epoch.number },
            plan: Plan::parse(epoch.text()).ok()?,
            log: GraphLog::new(from),
            job: None,
            is_replay,

            parts: epoch.parts.iter().map(|part| (part.stream.id, part.span.id, read(part))).collect(),
            must_be_placed: false,
            failure: None,
            is_finished: false,
            settled: None,
            unsettled: None,
            retries: Retries::default(),
            last_needed: now.steady,
        })
    }

    fn is_partitioned(&self) -> bool {
        self.plan.is_partitioned() && !self.must_be_placed
    }

    pub fn placed_on(&self) -> Option<NodeId> {
        self.job.as_ref().filter(|_| !self.is_partitioned())?.workers().next()
    }

    /// `loads` counts the placed jobs on each worker. Tells whether the span still exists.
    pub fn supervise(
        &mut self,
        last_job: &mut JobId,
        loads: &mut BTreeMap<NodeId, usize>,
        context: &mut Context,
    ) -> bool {
        let now = context.now;
        if let Some(worker) = self
            .job
            .as_ref()
            .and_then(|job| job.silent_worker(self.retries.patience(context.roster.failure_timeout), now))
        {
            // The first time, its thread may only have been busy with another query.
            if self.retries.failures > 1 {
                context.roster.suspect(worker, now);
            }
            self.restart("it has stalled", context);
        }
        let Context { catalogue, roster, post, .. } = context;
        let query = catalogue.queries.get(&self.span.name).filter(|query| query.id == self.span.query);
        let Some(epoch) = query.and_then(|query| Epoch::find(query, self.span.epoch, catalogue, roster)) else {
            return false;
        };
        if epoch.cut().is_some_and(|cut| self.log.through >= cut) {
            (self.is_finished, self.log.is_filled, self.failure) = (true, true, None);
        }
        if self.is_finished || self.failure.is_some() {
            self.stop(post);
            return true;
        }
        let all: BTreeSet<NodeId> = owners(catalogue).iter().copied().map(NodeId).collect();
        let working: Vec<NodeId> = all.iter().copied().filter(|worker| roster.is_alive(worker.0, now)).collect();
        let fits = |job: &GraphJob| match self.is_partitioned() {
            true => job.workers().eq(working.iter().copied()),
            false => job.workers().all(|worker| working.contains(&worker)),
        };
        if self.job.as_ref().is_some_and(|job| !job.reads_from(&epoch) || !fits(job)) {
            self.stop(post);
        }
        let has_leaders = epoch.parts.iter().all(|part| roster.led_stream(part.stream.id, now).is_some());
        if let Some(idlest) = working.iter().copied().min_by_key(|worker| loads.get(worker).copied())
            && self.job.is_none()
            && has_leaders
            && self.retries.may_retry(now)
        {
            let workers = if self.is_partitioned() { &working[..] } else { &[idlest] };
            *loads.entry(idlest).or_default() += usize::from(!self.is_partitioned());
            let start = GraphPlan {
                query: epoch.text().to_owned(),
                after: Some(self.log.through),
                until: epoch.cut(),
                quiet_until: epoch.quiet_until().max(self.log.kept_after),
                statics: epoch.parts[0].span.marker,
                ..GraphPlan::default()
            };
            last_job.number += 1;
            self.job = Some(GraphJob::new(*last_job, &self.plan, start, &epoch, workers, now));
        }
        self.demand(post, now);
        true
    }

    pub fn demand(&mut self, post: &mut Post, now: Now) {
        let is_held_back = self.is_replay && self.log.bytes > REPLAY_BYTES;
        self.job.iter_mut().for_each(|job| job.demand(is_held_back, post, now));
    }

    /// A live computation keeps up to `max_bytes` of results.
    pub fn report(&mut self, worker: NodeId, report: GraphReport, max_bytes: usize, context: &mut Context) {
        let Some(job) = &mut self.job else { return };
        let before = self.log.through;
        match job.report(worker, report, &mut self.log, context) {
            Ok(()) => {}
            Err(Trouble::Broken(reason)) => return self.restart(&reason, context),
            Err(Trouble::Failed(reason)) if job.workers().count() > 1 => {
                self.must_be_placed = true;
                return self.restart(&format!("it is now placed on one worker, since partitioned, {reason}"), context);
            }
            Err(Trouble::Failed(reason)) => {
                tracing::warn!("query {} has failed: {reason}", self.span.name);
                (self.failure, self.log.is_filled) = (Some(reason), true);
                return self.stop(context.post);
            }
        }
        if let Some(progress) = job.progress() {
            self.parts
                .iter_mut()
                .zip(&progress.sources)
                .for_each(|((.., read), source)| *read = source.position.max(*read));
            (self.is_finished, self.retries.failures) = (progress.finished, 0);
        }
        if !self.is_replay {
            self.log
                .newest_after(before)
                .inspect(|newest| context.roster.measure_delay(newest.read_at_micros, context.now));
            // This report's results stay, however many, or even a reader that keeps up would miss them.
            self.log.forget(|cursor, bytes| bytes > max_bytes && cursor <= before);
        }
        self.demand(context.post, context.now);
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
        let present = self.log.is_filled.then(|| Mark {
            cursor: self.log.through,
            read: self.parts.iter().map(|(.., read)| *read).collect(),
            is_finished: self.is_finished,
        });
        for mark in [self.unsettled.take(), present].into_iter().flatten() {
            if safe(mark.cursor) {
                self.settled = Some(mark);
            } else {
                self.unsettled.get_or_insert(mark);
            }
        }
    }

    /// The span's id in this stream, and its checkpoint there.
    pub fn checkpoint(&self, stream: u64) -> Option<(u64, Checkpoint)> {
        let (mark, source) = (self.settled.as_ref()?, self.parts.iter().position(|(own, ..)| *own == stream)?);
        let (through, cursor) = (mark.read[source], Some(mark.cursor));
        Some((self.parts[source].1, Checkpoint { through, cause: None, cursor, finished: mark.is_finished }))
    }

    pub fn unrecorded_failure(&self) -> Option<Failure> {
        Some(Failure { reason: self.failure.clone()?, span: Some(self.span.clone()), cut: Some(self.log.through) })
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
