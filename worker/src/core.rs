//! A worker as a whole.

use crate::tasks::Tasks;
use gridtide_node::{Core, Fault, Membership, Now, Post, Setup};
use gridtide_proto::internal::{Envelope, Heartbeat};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Keeps the worker in its cluster. It has tasks of its own too, which suffice where there is only one thread.
pub struct WorkerCore {
    membership: Membership,
    tasks: Tasks,
    messages: Arc<AtomicU64>,
}

impl WorkerCore {
    pub fn new(setup: &Setup) -> WorkerCore {
        let messages = Arc::<AtomicU64>::default();
        let tasks = Tasks::new(Post::new(setup.identity, setup.address.clone()), messages.clone());
        WorkerCore { membership: Membership::new(setup), tasks, messages }
    }

    /// Another set of tasks, to run on another thread.
    pub(crate) fn more_tasks(&self) -> Tasks {
        let post = &self.membership.post;
        Tasks::new(Post::new(post.identity(), post.own_address().to_owned()), self.messages.clone())
    }
}

impl Core for WorkerCore {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        if Tasks::job_of(&envelope).is_none() {
            return self.membership.open(envelope, now).map(drop);
        }
        self.tasks.receive(envelope, now)?;
        self.membership.post.take_over(self.tasks.post());
        Ok(())
    }

    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        if self.membership.heartbeat_is_due(now) {
            let messages = self.messages.load(Ordering::Relaxed);
            self.membership.send_heartbeat(Heartbeat { messages, ..Heartbeat::default() }, now);
        }
        self.tasks.tick(now)
    }

    fn advance(&mut self, _: Now) -> Result<bool, Fault> {
        Ok(false)
    }

    fn post(&mut self) -> &mut Post {
        &mut self.membership.post
    }
}
