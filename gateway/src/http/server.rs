//! The state that all HTTP requests share, and its limits.

use crate::amqp::Line;
use crate::gateway::Gateway;
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::sync::Semaphore;

/// The most bytes that the bodies of all requests under way may take together.
const BODIES_BYTES: usize = 256 << 20;
pub(super) const MAX_EVENT_STREAMS: usize = 1024;
pub(super) const MAX_VERIFICATIONS: usize = 256;
const MAX_IDLE_LINES: usize = 16;

pub(super) struct Server {
    pub gateway: Arc<Gateway>,
    /// One permit for each byte of a request's body that is held in memory.
    pub body_bytes: Arc<Semaphore>,
    /// One permit for each open stream of server-sent events.
    pub event_streams: Arc<Semaphore>,
    /// Channels to the configured broker, which RabbitHub's routes reuse from one request to the next.
    idle_lines: Mutex<Vec<Line>>,
    /// One permit for each RabbitHub callback that is being verified.
    pub verifications: Arc<Semaphore>,
}

impl Server {
    pub fn new(gateway: Arc<Gateway>) -> Server {
        Server {
            gateway,
            body_bytes: Arc::new(Semaphore::new(BODIES_BYTES)),
            event_streams: Arc::new(Semaphore::new(MAX_EVENT_STREAMS)),
            idle_lines: Mutex::default(),
            verifications: Arc::new(Semaphore::new(MAX_VERIFICATIONS)),
        }
    }

    fn idle_lines(&self) -> MutexGuard<'_, Vec<Line>> {
        self.idle_lines.lock().expect("no holder of the lock panics")
    }

    /// Takes the latest idle channel that is still open, and drops the closed ones that it passes.
    pub fn take_idle_line(&self) -> Option<Line> {
        loop {
            let line = self.idle_lines().pop()?;
            if line.is_open() {
                return Some(line);
            }
        }
    }

    /// Keeps a channel for a later request, unless enough are idle already.
    pub fn keep_idle_line(&self, line: Line) {
        let mut idle = self.idle_lines();
        if idle.len() < MAX_IDLE_LINES {
            idle.push(line);
        }
    }
}
