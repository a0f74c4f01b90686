//! How soon a failed job is followed by another, and how long that one may be silent.

use gridtide_node::Now;
use gridtide_proto::internal::JobId;
use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(25);
/// After this many jobs in a row have failed, the next begins from the log.
const SNAPSHOT_ATTEMPTS: u32 = 4;

/// Counts the jobs of a computation that have failed since one last got anywhere.
#[derive(Default)]
pub(crate) struct Retries {
    failures: u32,
    failed_at: Duration,
    /// Only a later job's progress shows that a failure is past. Otherwise a job that serves would have one failing
    /// successor after another, with no delay.
    last_failed: Option<JobId>,
    /// The jobs that have failed since the results last went on. A job may well load its snapshot before it fails.
    fruitless_jobs: u32,
    /// No job starts before this time.
    held_until: Duration,
    /// When the only job first exceeded its budget, if the results have not gone on since.
    over_budget_since: Option<Duration>,
}

impl Retries {
    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn note_failure(&mut self, job: JobId, now: Now) {
        self.failures += 1;
        self.fruitless_jobs += 1;
        self.last_failed = Some(job);
        self.failed_at = now.steady;
    }

    /// Notes that a job works, and whether the results have gone on with it.
    pub fn note_progress(&mut self, job: JobId, has_new_results: bool) {
        if Some(job) <= self.last_failed {
            return;
        }
        self.failures = 0;
        if has_new_results {
            self.fruitless_jobs = 0;
            self.over_budget_since = None;
        }
    }

    /// Lets no job start before a time of the steady clock.
    pub fn hold_until(&mut self, time: Duration) {
        self.held_until = time;
    }

    /// Notes that a job has exceeded its budget, and that no other gives results.
    pub fn note_over_budget(&mut self, now: Now) {
        self.over_budget_since.get_or_insert(now.steady);
    }

    /// For how long jobs have been exceeding their budget with no new result.
    pub fn time_over_budget(&self, now: Now) -> Duration {
        self.over_budget_since.map_or(Duration::ZERO, |since| now.since(since))
    }

    /// False once so many jobs have failed that their snapshot may be to blame.
    pub fn may_use_snapshot(&self) -> bool {
        self.fruitless_jobs < SNAPSHOT_ATTEMPTS
    }

    pub fn keeps_failing(&self) -> bool {
        self.fruitless_jobs > SNAPSHOT_ATTEMPTS
    }

    /// The delay about doubles with each failure, up to 775 ms.
    pub fn may_retry(&self, now: Now) -> bool {
        let delay = FIRST_DELAY * ((1 << self.failures.min(5)) - 1);
        now.since(self.failed_at) >= delay && now.steady >= self.held_until
    }

    /// How long a job may be silent before it counts as stalled. This grows with each failure, so that an overloaded
    /// cluster is not also made to start over and over.
    pub fn patience(&self, failure_timeout: Duration) -> Duration {
        failure_timeout * (2 << self.failures.min(3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Now {
        Now {
            steady: Duration::from_millis(millis),
            ..Now::default()
        }
    }

    fn job(number: u64) -> JobId {
        JobId {
            session: 1,
            number,
            runs_apart: false,
        }
    }

    #[test]
    fn delay_and_patience_grow_with_failures_up_to_a_limit_and_progress_ends_both() {
        let second = Duration::from_secs(1);
        let mut retries = Retries::default();
        retries.note_failure(job(1), at(0));
        assert!(!retries.may_retry(at(24)) && retries.may_retry(at(25)));
        assert_eq!(retries.patience(second), 4 * second);

        for _ in 0..100 {
            retries.note_failure(job(1), at(0));
        }
        assert!(!retries.may_retry(at(774)) && retries.may_retry(at(775)));
        assert_eq!(retries.patience(second), 16 * second);

        retries.note_progress(job(2), true);
        assert!(retries.may_retry(at(0)));
        assert_eq!(retries.patience(second), 2 * second);
    }
}
