//! A worker as a whole.

use crate::graph_tasks::GraphTasks;
use crate::tasks::Tasks;
use gridtide_node::{Core, Fault, Membership, Now, Post, Readings, Setup, Watched};
use gridtide_proto::internal::{Envelope, Heartbeat};
use gridtide_sparql::Budget;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Keeps the worker in its cluster. It has tasks of its own too, which suffice where there is only one thread.
pub struct WorkerCore {
    membership: Membership,
    tasks: Tasks,
    graph_tasks: GraphTasks,
    messages: Arc<AtomicU64>,
}

impl WorkerCore {
    pub fn new(setup: &Setup, budget: Budget) -> WorkerCore {
        let messages = Arc::<AtomicU64>::default();
        let (tasks, graph_tasks) = new_tasks(setup, budget, &messages);
        WorkerCore { membership: Membership::new(setup), tasks, graph_tasks, messages }
    }

    /// More sets of tasks, to run on other threads.
    pub(crate) fn more_tasks(&self, setup: &Setup, budget: Budget) -> (Tasks, GraphTasks) {
        new_tasks(setup, budget, &self.messages)
    }
}

fn new_tasks(setup: &Setup, budget: Budget, messages: &Arc<AtomicU64>) -> (Tasks, GraphTasks) {
    let post = || Post::new(setup);
    (
        Tasks::new(post(), messages.clone()),
        GraphTasks::new(post(), budget, setup.tuning.failure_timeout, messages.clone()),
    )
}

impl Core for WorkerCore {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        match (Tasks::job_of(&envelope), GraphTasks::job_of(&envelope)) {
            (None, None) => self.membership.open(envelope, now).map(drop),
            (Some(_), None) => self.tasks.receive(envelope, now),
            (None, Some(_)) => self.graph_tasks.receive(envelope, now),
            (Some(_), Some(_)) => {
                self.tasks.receive(envelope.clone(), now).and(self.graph_tasks.receive(envelope, now))
            }
        }
    }

    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        if self.membership.heartbeat_is_due(now) {
            let messages = self.messages.load(Ordering::Relaxed);
            self.membership.send_heartbeat(Heartbeat { messages, ..Heartbeat::default() }, now);
        }
        self.tasks.tick(now).and(self.graph_tasks.tick(now))
    }

    fn advance(&mut self, now: Now) -> Result<bool, Fault> {
        self.graph_tasks.advance(now)
    }

    fn post(&mut self) -> &mut Post {
        self.membership.post.take_over(self.tasks.post());
        self.membership.post.take_over(self.graph_tasks.post());
        &mut self.membership.post
    }
}

impl Watched for WorkerCore {
    fn readiness(&self, now: Now) -> Result<(), String> {
        self.membership.readiness(now)
    }

    fn measure(&self, readings: &mut Readings, _: Now) {
        let help = "Routes, profits, taxi moves and events received, which is this worker's load.";
        readings.add("worker_messages_total", help, &[], self.messages.load(Ordering::Relaxed) as f64);
    }

    fn step_down(&mut self) -> bool {
        true
    }
}
