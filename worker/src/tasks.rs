//! A worker's part in the running jobs, whatever their kind of query. The jobs take turns.

use crate::snapshot_store::SnapshotStore;
use crate::snapshot_writer::SnapshotWriter;
use gridtide_node::{Core, Fault, NodeId, Now, Post, Setup, TICK, Tuning};
use gridtide_plans::Budget;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Broken, Envelope, JobId};
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

/// A task hears of its job several times a second, so a job that is silent for this long has ended.
pub(crate) const ABANDONED_AFTER: Duration = Duration::from_secs(20);
/// A thread with no task has nothing to time.
const IDLE_TICK_INTERVAL: Duration = Duration::from_secs(10);

/// What the tasks on all of a worker's threads share.
#[derive(Clone)]
pub(crate) struct Resources {
    /// What each task may use.
    pub budget: Budget,
    pub tuning: Tuning,
    pub snapshot_store: Arc<SnapshotStore>,
    pub snapshot_writer: Arc<SnapshotWriter>,
    /// How many messages the tasks have received, which is the worker's load.
    pub messages: Arc<AtomicU64>,
}

impl Resources {
    pub fn open(setup: &Setup, budget: Budget) -> Resources {
        Resources {
            budget,
            tuning: setup.tuning,
            snapshot_store: SnapshotStore::open(setup),
            snapshot_writer: Arc::default(),
            messages: Arc::default(),
        }
    }
}

/// The coordinator that leads a job.
#[derive(Clone)]
pub(crate) struct Coordinator {
    pub id: NodeId,
    pub address: String,
}

impl Coordinator {
    pub fn tell(&self, body: Body, post: &mut Post) {
        post.send_to_address(self.address.clone(), Some(self.id), body);
    }

    fn tell_broken(&self, job: JobId, reason: String, post: &mut Post) {
        self.tell(Body::Broken(Broken { job: Some(job), reason }), post);
    }
}

/// A worker's part in one job. An error from any method ends the task, and tells the coordinator why its job is broken.
pub(crate) trait Task: Sized {
    /// The job that a message is about, if the message is for this kind of task.
    fn job_of(body: &Body) -> Option<JobId>;

    /// The job's coordinator, if this is the kind of message that starts a task.
    fn coordinator_in(envelope: &Envelope) -> Option<Coordinator>;

    /// Starts a task by such a message, which the task then receives too.
    fn start(
        job: JobId,
        first: &Body,
        coordinator: Coordinator,
        resources: &Resources,
        now: Now,
    ) -> Result<Self, String>;

    fn receive(&mut self, body: Body, post: &mut Post, now: Now) -> Result<(), String>;

    fn tick(&mut self, post: &mut Post, now: Now) -> Result<(), String>;

    /// See [`Core::tick_interval`].
    fn tick_interval(&self) -> Duration {
        TICK
    }

    /// Does a bounded piece of work, and tells whether it did any.
    fn advance(&mut self, post: &mut Post, now: Now) -> Result<bool, String>;

    /// Whether the task has done all that it will, or its job has been abandoned.
    fn is_over(&self, now: Now) -> bool;

    fn coordinator(&self) -> &Coordinator;
}

/// The tasks of one kind, by job. A worker has one set of each kind for each of its threads.
pub(crate) struct Tasks<T> {
    post: Post,
    resources: Resources,
    running: BTreeMap<JobId, T>,
    /// Tasks take turns, starting after this job's.
    last_run: JobId,
}

impl<T: Task> Tasks<T> {
    pub fn new(setup: &Setup, resources: &Resources) -> Tasks<T> {
        Tasks {
            post: Post::new(setup),
            resources: resources.clone(),
            running: BTreeMap::new(),
            last_run: JobId::default(),
        }
    }

    /// Starts a task if this is the kind of message that does so, or tells the coordinator why it cannot be started.
    fn start(&mut self, job: JobId, envelope: &Envelope, now: Now) {
        let (Some(coordinator), Some(body)) = (T::coordinator_in(envelope), &envelope.body) else {
            return;
        };
        match T::start(job, body, coordinator.clone(), &self.resources, now) {
            Ok(task) => {
                self.running.insert(job, task);
            }
            Err(reason) => coordinator.tell_broken(job, reason, &mut self.post),
        }
    }

    fn give_up(&mut self, job: JobId, reason: String) {
        if let Some(task) = self.running.remove(&job) {
            task.coordinator().tell_broken(job, reason, &mut self.post);
        }
    }

    /// Advances the next task in turn that has something to do, and credit to report it. Returns its job, and whether it
    /// can go on.
    fn advance_next(&mut self, now: Now) -> Option<(JobId, Result<(), String>)> {
        let after_last_run = (Excluded(self.last_run), Unbounded);
        let up_to_last_run = (Unbounded, Included(self.last_run));
        for jobs in [after_last_run, up_to_last_run] {
            for (job, task) in self.running.range_mut(jobs) {
                if !self.post.has_credit_at(&task.coordinator().address) {
                    continue;
                }
                match task.advance(&mut self.post, now) {
                    Ok(false) => {}
                    Ok(true) => return Some((*job, Ok(()))),
                    Err(reason) => return Some((*job, Err(reason))),
                }
            }
        }
        None
    }
}

impl<T: Task> Core for Tasks<T> {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        if !self.post.is_addressee(&envelope) {
            return Ok(());
        }
        self.post.speak_for(envelope.cluster);
        self.post.note_catalogue_index(envelope.catalogue_index);
        if let Some(Body::Cancel(job)) = &envelope.body {
            self.running.remove(job);
            return Ok(());
        }
        let Some(job) = envelope.body.as_ref().and_then(T::job_of) else {
            return Ok(());
        };
        if !self.running.contains_key(&job) {
            self.start(job, &envelope, now);
        }
        if let (Some(task), Some(body)) = (self.running.get_mut(&job), envelope.body)
            && let Err(reason) = task.receive(body, &mut self.post, now)
        {
            self.give_up(job, reason);
        }
        Ok(())
    }

    /// A node's steady clock stands still while its thread is busy, so one query's long instant ends no other's job.
    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        self.running.retain(|_, task| !task.is_over(now));
        let mut broken = Vec::new();
        for (job, task) in &mut self.running {
            if let Err(reason) = task.tick(&mut self.post, now) {
                broken.push((*job, reason));
            }
        }
        for (job, reason) in broken {
            self.give_up(job, reason);
        }
        Ok(())
    }

    fn tick_interval(&self) -> Duration {
        let intervals = self.running.values().map(Task::tick_interval);
        intervals.min().unwrap_or(IDLE_TICK_INTERVAL)
    }

    fn advance(&mut self, now: Now) -> Result<bool, Fault> {
        let Some((job, outcome)) = self.advance_next(now) else {
            return Ok(false);
        };
        self.last_run = job;
        if let Err(reason) = outcome {
            self.give_up(job, reason);
        }
        Ok(true)
    }

    fn post(&mut self) -> &mut Post {
        &mut self.post
    }
}
