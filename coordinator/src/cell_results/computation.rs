//! Keeps the results of one query version of a cell query coming, through one job after another.

use super::copy::Results;
use super::job::CellJob;
use super::log::CellLog;
use super::view::View;
use crate::cluster_status::StreamStatus;
use crate::jobs::{Computation, Context, Snapshot, Snapshots, Subject, Succession, Supervision, Trouble};
use gridtide_cells::CellQuery;
use gridtide_language::{canonical_text, parse_query};
use gridtide_model::{GraphCursor, Position, QueryId, SnapshotId, StreamId, format_cursor};
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::{Checkpoint, Cut, JobId, JobPlan, Placement, QueryVersion, RoundDone};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// A replay stops reading while this many rows wait for its reader.
const REPLAY_ROWS: usize = 32 * 1024;

pub(crate) struct CellComputation {
    /// The name and the id of the query group.
    pub(super) name: String,
    group_id: QueryId,
    pub(super) stream: StreamId,
    /// The position at which the query version ends or has failed, once that is known.
    end: Option<Position>,
    /// The position after which retention keeps what the results are computed from.
    kept_after: Position,
    /// A hash of all that decides what the workers hold. A snapshot serves only a computation with the same.
    pub(super) script: u64,
    pub(super) results: Results,
    /// Why the computation can go no further than its log.
    pub(super) failure: Option<String>,
    is_replay: bool,
    jobs: Succession<CellJob>,
    /// The snapshot that the checkpoint names.
    snapshot: Option<SnapshotId>,
}

impl CellComputation {
    /// A live computation of the results after `from`. An error says why the query version's query cannot be read.
    pub(super) fn new(
        name: &str,
        stream: StreamId,
        version: &QueryVersion,
        view: View,
        from: Checkpoint,
    ) -> Result<CellComputation, String> {
        let stored = version.query.as_ref().ok_or("its stream has no text for it")?;
        let query =
            parse_query(&stored.text).map_err(|error| format!("its stream's text for it is unreadable: {error}"))?;
        // Workers hold the same trips whatever their k.
        let held = CellQuery {
            k: 1,
            ..view.apply(&query)
        };
        Ok(CellComputation {
            name: name.to_owned(),
            group_id: stored.id(),
            stream,
            end: version.end_position(),
            kept_after: version.kept_after(),
            script: xxh3_64(canonical_text(&held).as_bytes()),
            results: Results {
                query_version: version.id(),
                query: Arc::new(query),
                view,
                log: CellLog::starting_at(from),
            },
            failure: None,
            is_replay: false,
            jobs: Succession::new(name),
            snapshot: from.snapshot(),
        })
    }

    /// Makes the computation wait for its one reader, in place of forgetting results that have not been read.
    pub(super) fn into_replay(self) -> CellComputation {
        CellComputation {
            is_replay: true,
            ..self
        }
    }

    /// Where a new owner could go on. None until a job has filled its windows.
    pub(super) fn checkpoint(&self) -> Option<Checkpoint> {
        self.results.log.is_filled().then(|| self.continuation())
    }

    /// Where another computation would go on from this one.
    pub(super) fn continuation(&self) -> Checkpoint {
        Checkpoint {
            snapshot: self.snapshot.map_or(0, |snapshot| snapshot.0),
            ..self.results.log.end()
        }
    }

    /// Ends the jobs that can get nowhere, and starts one if the present placement has none. False if the query version or
    /// its query group is gone.
    pub(super) fn supervise(&mut self, supervision: &mut Supervision, context: &mut Context) -> bool {
        if !self.follow_query_version(context) {
            return false;
        }
        let is_finished = self.results.log.is_filled() && self.end.is_some_and(|end| self.results.log.through >= end);
        if is_finished || self.failure.is_some() {
            self.jobs.stop(context.post);
            return true;
        }
        // While no snapshot is on offer, as when a holder restarts, the last choice stays.
        if let Some(best) = self.best_snapshot(&supervision.snapshots) {
            self.snapshot = Some(best.id);
        }
        self.jobs.end_hopeless_jobs(context);
        self.start_job_if_needed(supervision, context);
        self.demand(context.post, context.now);
        true
    }

    /// Learns where the query version ends, from the stream's latest report and the catalogue. False if it is gone.
    fn follow_query_version(&mut self, context: &Context) -> bool {
        let group = context.catalogue.queries.get(&self.name);
        let Some(group) = group.filter(|group| group.id() == self.group_id) else {
            return false;
        };
        let Some(version) =
            context
                .cluster_status
                .query_version(self.stream, self.group_id, self.results.query_version)
        else {
            return false;
        };
        let cut = context.catalogue.streams[&group.streams[0]].cut(version.id());
        self.end = version.end_position().into_iter().chain(cut.map(Cut::position)).min();
        self.kept_after = version.kept_after();
        true
    }

    fn subject(&self) -> Subject {
        Subject {
            query: self.group_id,
            version: self.results.query_version.0,
        }
    }

    /// The latest snapshot that a job could begin from, unless retention has taken events that follow it.
    fn best_snapshot<'a>(&self, snapshots: &'a Snapshots) -> Option<&'a Snapshot> {
        // Snapshots of both kinds of query are ordered by a `GraphCursor`, of which a cell query uses only the position.
        let best = snapshots.best(
            self.subject(),
            self.script,
            GraphCursor::at_position(self.results.log.through),
        );
        best.filter(|snapshot| snapshot.cursor.position() >= self.kept_after)
    }

    fn start_job_if_needed(&mut self, supervision: &mut Supervision, context: &mut Context) {
        let now = context.now;
        let Some(placement) = &context.catalogue.placement else {
            return;
        };
        let has_job = self
            .jobs
            .newest()
            .is_some_and(|job| job.placement_number == placement.number);
        if has_job || !self.jobs.may_start(now) {
            return;
        }
        let Some(stream) = context.cluster_status.led_stream(self.stream, now) else {
            return;
        };
        if placement
            .owners()
            .all(|owner| context.cluster_status.is_alive(owner, now))
        {
            let job = self.new_job(placement, stream, supervision, now);
            self.jobs.start(job, context.post, now);
        }
    }

    /// A job for the results after the log's end. Every worker of `placement` must be alive.
    fn new_job(
        &self,
        placement: &Placement,
        stream: &StreamStatus,
        supervision: &mut Supervision,
        now: Now,
    ) -> CellJob {
        let id = supervision.new_job_id();
        let query = self.results.view.apply(&self.results.query);
        let workers = &supervision.workers;
        let index_of = |owner: NodeId| workers.partition_point(|worker| *worker < owner) as u32;
        let mut plan = JobPlan {
            stream: self.stream.0,
            query_version: self.results.query_version.0,
            after: self.results.log.through.0,
            until: self.end.map(|end| end.0),
            workers: workers.iter().map(|worker| worker.0).collect(),
            owners: placement.owners().map(index_of).collect(),
            queries: vec![canonical_text(&query)],
            // A shared job reports every change, and not only its top k.
            is_shared: self.results.view == View::Changes,
            ..JobPlan::default()
        };
        if self.jobs.may_use_snapshot()
            && let Some(snapshot) = self.best_snapshot(&supervision.snapshots)
        {
            let position = snapshot.cursor.position();
            tracing::info!(
                "query {} continues from a snapshot at cursor {}",
                self.name,
                format_cursor(position)
            );
            plan.resumes_after = Some(position.0);
            plan.resumes = snapshot.parts.iter().map(|copies| copies.source.clone()).collect();
        }
        if !self.is_replay {
            plan.saves = Some(supervision.snapshot_template(id, self.subject(), self.script, workers.len()));
        }
        CellJob::new(id, plan, query.k, placement.number, stream, now)
    }

    /// Lets the jobs go on, unless this is a replay whose reader is slow.
    pub(super) fn demand(&mut self, post: &mut Post, now: Now) {
        let is_held_back = self.is_replay && self.results.log.weight() > REPLAY_ROWS;
        self.jobs.demand(is_held_back, post, now);
    }

    /// Takes a worker's answer to a round, and tells whether readers have something new. A live computation keeps up to
    /// `max_rows` of its results.
    pub(super) fn round_done(
        &mut self,
        id: JobId,
        worker: NodeId,
        done: RoundDone,
        max_rows: usize,
        context: &mut Context,
    ) -> bool {
        let Some(job) = self.jobs.get_mut(id) else {
            return false;
        };
        let before = self.results.log.through;
        let was_filled = self.results.log.is_filled();
        match job.round_done(worker, done, &mut self.results.log, context.post, context.now) {
            Ok(true) => {}
            Ok(false) => return false,
            Err(Trouble::Broken(reason)) => {
                self.jobs.fail(id, &reason, context.post, context.now);
                return false;
            }
            Err(Trouble::Failed(reason)) => {
                if self.jobs.lacks_a_worker(id, context) || self.jobs.is_handing_over() {
                    self.jobs.fail_for_now(id, &reason, context);
                    return false;
                }
                tracing::warn!("query {} has failed: {reason}", self.name);
                self.failure = Some(reason);
                self.jobs.stop(context.post);
                return true;
            }
        }
        let has_gone_on = self.results.log.through > before;
        self.jobs.note_report(id, has_gone_on, context.now);
        self.jobs
            .hand_over_if_level(self.results.log.through, context.post, context.now);
        if !self.is_replay {
            let max_rows = self.results.view.kept_rows(max_rows);
            self.results.log.make_way_for_new(before, max_rows, context);
        }
        self.demand(context.post, context.now);
        has_gone_on || self.results.log.is_filled() != was_filled
    }
}

impl Computation for CellComputation {
    type Job = CellJob;

    fn entry(&self) -> QueryId {
        self.group_id
    }

    fn jobs(&self) -> &Succession<CellJob> {
        &self.jobs
    }

    fn jobs_mut(&mut self) -> &mut Succession<CellJob> {
        &mut self.jobs
    }
}
