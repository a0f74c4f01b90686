//! The jobs of one computation, one after another.
//!
//! Whatever goes wrong, the cure is a new job from where the results stand. A job that is only on the wrong workers goes
//! on while its *successor* fills its windows, so the results do not pause. Both give the same results, and the log takes
//! each from whichever is first.

use super::{Context, Feed, Retries};
use crate::reconciler::members;
use gridtide_node::{NodeId, Now, Post};
use gridtide_proto::internal::JobId;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::v1::Role;
use std::time::Duration;

/// Under full load a successor may never catch up, so it takes over anyway some time after it has filled its windows.
/// That time is as long as the filling took, and at least this long.
const LEAST_OVERLAP: Duration = Duration::from_millis(250);

/// A job that works is replaced by a merely better one only once it has served this many times as long as it took to fill.
const REST_PER_FILLING: u32 = 4;

/// A job that has filled its windows but has no new result counts as working once it has gone on for this long. Before
/// that, it may be about to stall on the same event as the last.
const PROVEN_AFTER: Duration = Duration::from_secs(1);
/// How many failure timeouts to wait before retrying a job that exceeded its budget. Each attempt is costly, since it
/// fills windows up to the budget.
const BUDGET_RETRY_TIMEOUTS: u32 = 5;

/// Why a job cannot go on.
pub(crate) enum Trouble {
    /// Another job may do better.
    Broken(String),
    /// The query is to blame: it has exceeded its budget.
    Failed(String),
}

/// One attempt at computing a query version.
pub(crate) trait Job {
    type Cursor: Ord;

    /// The workers that a stalled job waits for come under suspicion, once this many jobs before it have failed.
    const FAILURES_BEFORE_BLAME: u32;

    fn id(&self) -> JobId;

    /// In order of id.
    fn workers(&self) -> impl Iterator<Item = NodeId> + Clone;

    /// One for each of the query's streams.
    fn feeds(&self) -> &[Feed];

    /// The cursor up to which the job has given its results. None until it has filled its windows.
    fn through(&self) -> Option<Self::Cursor>;

    /// If the job has been silent for too long: the workers that it waits for.
    fn stall(&self, patience: Duration, now: Now) -> Option<Vec<NodeId>>;

    /// Starts the job, keeps it alive and lets it go on. While `is_held_back`, it is to give no more results.
    fn demand(&mut self, is_held_back: bool, post: &mut Post, now: Now);
}

struct Running<J> {
    job: J,
    started_at: Duration,
    filled_at: Option<Duration>,
}

pub(crate) struct Succession<J> {
    /// The name of the catalogue's entry, for the log.
    name: String,
    /// Oldest first: no job, one, or one and its successor.
    running: Vec<Running<J>>,
    retries: Retries,
}

impl<J: Job> Succession<J> {
    pub fn new(name: &str) -> Succession<J> {
        Succession {
            name: name.to_owned(),
            running: Vec::new(),
            retries: Retries::default(),
        }
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &J> + Clone {
        self.running.iter().map(|running| &running.job)
    }

    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut J> {
        self.running.iter_mut().map(|running| &mut running.job)
    }

    pub fn get_mut(&mut self, id: JobId) -> Option<&mut J> {
        self.iter_mut().find(|job| job.id() == id)
    }

    /// The job that will go on.
    pub fn newest(&self) -> Option<&J> {
        self.iter().next_back()
    }

    /// The oldest job that has filled its windows.
    pub fn serving(&self) -> Option<&J> {
        self.iter().find(|job| job.through().is_some())
    }

    /// Whether one job gives results, and none is about to take over from it.
    pub fn is_settled(&self) -> bool {
        self.running.len() == 1 && self.serving().is_some()
    }

    /// Whether a job has failed since one last got anywhere.
    pub fn is_retrying(&self) -> bool {
        self.retries.failures() > 0
    }

    /// Whether the last failure is long enough ago.
    pub fn may_start(&self, now: Now) -> bool {
        self.retries.may_retry(now)
    }

    /// Whether even jobs that began from the log have failed, with no result since.
    pub fn keeps_failing(&self) -> bool {
        self.retries.keeps_failing()
    }

    /// False once so many jobs have failed that their snapshot may be to blame.
    pub fn may_use_snapshot(&self) -> bool {
        self.retries.may_use_snapshot()
    }

    /// Adds a job, which starts with its first demand. The newest job that gives results goes on until the new one can
    /// take over, and any other ends.
    pub fn start(&mut self, job: J, post: &mut Post, now: Now) {
        let serving = self.running.iter().rposition(|running| running.job.through().is_some());
        let serving = serving.map(|place| self.running.remove(place));
        self.stop(post);
        self.running.extend(serving);
        self.running.push(Running {
            job,
            started_at: now.steady,
            filled_at: None,
        });
    }

    /// Notes that a job has reported, and whether the results have gone on with that.
    pub fn note_report(&mut self, id: JobId, has_new_results: bool, now: Now) {
        let Some(running) = self.running.iter_mut().find(|running| running.job.id() == id) else {
            return;
        };
        if running.job.through().is_none() {
            return;
        }
        let filled_at = *running.filled_at.get_or_insert(now.steady);
        if has_new_results || now.since(filled_at) >= PROVEN_AFTER {
            self.retries.note_progress(id, has_new_results);
        }
    }

    /// Ends the old job once its successor has caught up with the results, which have come as far as `through`.
    pub fn hand_over_if_level(&mut self, through: J::Cursor, post: &mut Post, now: Now) {
        let [_, successor] = &self.running[..] else { return };
        if self.may_take_over(successor.job.id(), through, now) {
            cancel(self.running.remove(0).job, post);
        }
    }

    /// Whether a job has caught up with results that have come as far as `through`, or has had long enough to.
    pub fn may_take_over(&self, id: JobId, through: J::Cursor, now: Now) -> bool {
        let Some(running) = self.running.iter().find(|running| running.job.id() == id) else {
            return false;
        };
        let Some(filled_at) = running.filled_at else {
            return false;
        };
        let longest_overlap = LEAST_OVERLAP.max(filled_at - running.started_at);
        running.job.through() >= Some(through) || now.since(filled_at) > longest_overlap
    }

    /// Whether the one job has served so long that filling another would add little to the work.
    pub fn has_rested(&self, now: Now) -> bool {
        let [only] = &self.running[..] else { return false };
        only.filled_at
            .is_some_and(|filled_at| now.since(filled_at) >= REST_PER_FILLING * (filled_at - only.started_at))
    }

    /// Ends the jobs that have stalled, whose stream has another leader, or one of whose workers is dead.
    pub fn end_hopeless_jobs(&mut self, context: &mut Context) {
        let now = context.now;
        let patience = self.retries.patience(context.cluster_status.failure_timeout);
        let stalled = self.iter().find_map(|job| Some((job.id(), job.stall(patience, now)?)));
        if let Some((id, awaited)) = stalled {
            if self.retries.failures() >= J::FAILURES_BEFORE_BLAME {
                for worker in awaited {
                    context.cluster_status.suspect(worker, now);
                }
            }
            self.fail(id, "it has stalled", context.post, now);
        }

        let cluster = &*context.cluster_status;
        let is_doomed = |running: &mut Running<J>| {
            let has_feeds = running.job.feeds().iter().all(|feed| feed.has_its_leader(cluster));
            let has_workers = running.job.workers().all(|worker| cluster.is_alive(worker, now));
            !has_feeds || !has_workers
        };
        for running in self.running.extract_if(.., is_doomed) {
            cancel(running.job, context.post);
        }
    }

    /// Ends a job that has gone wrong. The next round of supervision starts another.
    pub fn fail(&mut self, id: JobId, reason: &str, post: &mut Post, now: Now) {
        let Some(place) = self.running.iter().position(|running| running.job.id() == id) else {
            return;
        };
        tracing::info!("query {} continues with a new job: {reason}", self.name);
        cancel(self.running.remove(place).job, post);
        self.retries.note_failure(id, now);
    }

    /// Whether there are two jobs, so that one of them can fail while the results go on.
    pub fn is_handing_over(&self) -> bool {
        self.running.len() > 1
    }

    /// Whether the cluster has a worker that is not in this job, and that is alive or may be only restarting. If the job
    /// is split over its workers, each of them would hold less with that one.
    pub fn lacks_a_worker(&self, id: JobId, context: &Context) -> bool {
        let Some(job) = self.iter().find(|job| job.id() == id) else {
            return false;
        };
        // A drained worker takes work again only if it is restarted.
        let has_waited = self.retries.time_over_budget(context.now) >= context.cluster_status.longest_restart();
        members(context.catalogue, Role::Worker)
            .filter(|member| !member.draining || !has_waited)
            .map(|member| member.id())
            .filter(|&worker| job.workers().all(|used| used != worker))
            .any(|worker| context.cluster_status.may_return(worker, context.now))
    }

    /// Ends a job that has exceeded its budget, for a query that may yet fit on other workers.
    pub fn fail_for_now(&mut self, id: JobId, reason: &str, context: &mut Context) {
        tracing::warn!(
            "query {} does not fit the workers that it was to run on, and tries again: {reason}",
            self.name
        );
        self.fail(id, "it has exceeded its budget", context.post, context.now);
        let delay = BUDGET_RETRY_TIMEOUTS * context.cluster_status.failure_timeout;
        self.retries.hold_until(context.now.steady + delay);
        if self.running.is_empty() {
            self.retries.note_over_budget(context.now);
        }
    }

    /// See [`Job::demand`].
    pub fn demand(&mut self, is_held_back: bool, post: &mut Post, now: Now) {
        for job in self.iter_mut() {
            job.demand(is_held_back, post, now);
        }
    }

    /// Ends every job.
    pub fn stop(&mut self, post: &mut Post) {
        for running in self.running.drain(..) {
            cancel(running.job, post);
        }
    }
}

fn cancel(job: impl Job, post: &mut Post) {
    let stream_leaders = job.feeds().iter().map(|feed| feed.leader);
    for node in job.workers().chain(stream_leaders) {
        post.send(node, Body::Cancel(job.id()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_node::Setup;

    /// A job with no node, whose progress the test sets.
    struct Scripted {
        number: u64,
        through: Option<u64>,
    }

    impl Job for Scripted {
        type Cursor = u64;
        const FAILURES_BEFORE_BLAME: u32 = 0;

        fn id(&self) -> JobId {
            id(self.number)
        }

        fn workers(&self) -> impl Iterator<Item = NodeId> + Clone {
            std::iter::empty()
        }

        fn feeds(&self) -> &[Feed] {
            &[]
        }

        fn through(&self) -> Option<u64> {
            self.through
        }

        fn stall(&self, _: Duration, _: Now) -> Option<Vec<NodeId>> {
            None
        }

        fn demand(&mut self, _: bool, _: &mut Post, _: Now) {}
    }

    fn id(number: u64) -> JobId {
        JobId {
            session: 1,
            number,
            runs_apart: false,
        }
    }

    fn at(millis: u64) -> Now {
        Now {
            steady: Duration::from_millis(millis),
            ..Now::default()
        }
    }

    struct Script {
        jobs: Succession<Scripted>,
        post: Post,
    }

    impl Script {
        /// Job 1 has given the results up to 100, and job 2 is filling its windows.
        fn with_successor() -> Script {
            let setup = Setup::in_memory(NodeId(1), Role::Coordinator);
            let mut script = Script {
                jobs: Succession::new("q"),
                post: Post::new(&setup),
            };
            script.start(1);
            script.report(1, 100, 0);
            script.start(2);
            script
        }

        fn start(&mut self, number: u64) {
            self.jobs
                .start(Scripted { number, through: None }, &mut self.post, at(0));
        }

        fn report(&mut self, number: u64, through: u64, millis: u64) {
            self.jobs.get_mut(id(number)).unwrap().through = Some(through);
            self.jobs.note_report(id(number), true, at(millis));
            self.jobs.hand_over_if_level(100, &mut self.post, at(millis));
        }

        fn numbers(&self) -> Vec<u64> {
            self.jobs.iter().map(|job| job.number).collect()
        }
    }

    #[test]
    fn the_job_that_serves_outlasts_its_successors_until_one_is_level() {
        let mut script = Script::with_successor();
        script.start(3);
        script.report(3, 99, 10);
        assert_eq!(script.numbers(), [1, 3]);
        script.report(3, 100, 20);
        assert_eq!(script.numbers(), [3]);
    }

    #[test]
    fn a_successor_that_stays_behind_takes_over_after_as_long_again_as_it_took_to_fill() {
        let mut script = Script::with_successor();
        script.report(2, 50, 1000);
        script.report(2, 60, 2000);
        assert_eq!(script.numbers(), [1, 2]);
        script.report(2, 70, 2001);
        assert_eq!(script.numbers(), [2]);
    }

    #[test]
    fn a_job_that_has_only_filled_its_windows_does_not_yet_excuse_the_failures_before_it() {
        let mut script = Script::with_successor();
        script.jobs.fail(id(1), "a test", &mut script.post, at(0));
        script.jobs.get_mut(id(2)).unwrap().through = Some(100);
        script.jobs.note_report(id(2), false, at(10));
        assert!(script.jobs.is_retrying());
        script.jobs.note_report(id(2), false, at(1010));
        assert!(!script.jobs.is_retrying());
    }

    #[test]
    fn the_old_jobs_progress_does_not_excuse_its_failed_successors() {
        let mut script = Script::with_successor();
        for number in 2..6 {
            script.jobs.fail(id(number), "a test", &mut script.post, at(0));
            script.report(1, 100, 0);
            script.start(number + 1);
        }
        assert!(!script.jobs.may_start(at(0)) && !script.jobs.may_use_snapshot());
        script.report(6, 100, 0);
        assert!(script.jobs.may_start(at(0)) && script.jobs.may_use_snapshot());
    }
}
