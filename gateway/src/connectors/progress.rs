//! How one connector fares, and how long it waits after a failure.

use gridtide_proto::v1::{Connector, ConnectorState, ConnectorStatus};
use gridtide_proto::{timestamp_from_micros, wall_micros};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use tonic::Status;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const MAX_ERROR_CHARS: usize = 500;

pub(super) struct Progress {
    title: String,
    status: Mutex<ConnectorStatus>,
    delay: Mutex<Duration>,
}

impl Progress {
    pub fn new(connector: &Connector) -> Progress {
        Progress {
            title: format!("{} {}", connector.kind_name(), connector.id),
            status: Mutex::new(connector.status.clone().unwrap_or_default()),
            delay: Mutex::new(FIRST_DELAY),
        }
    }

    pub fn status(&self) -> MutexGuard<'_, ConnectorStatus> {
        self.status.lock().expect("no holder of the lock panics")
    }

    fn swap_delay(&self, next: impl FnOnce(Duration) -> Duration) -> Duration {
        let mut delay = self.delay.lock().expect("no holder of the lock panics");
        let before = *delay;
        *delay = next(before);
        before
    }

    /// It is ready for messages.
    pub fn ready(&self) {
        self.status().set_state(ConnectorState::Running);
    }

    /// It has dealt with this many more, so the next failure is a new one.
    pub fn count(&self, messages: usize) {
        self.ready();
        self.status().messages += messages as u64;
        self.swap_delay(|_| FIRST_DELAY);
    }

    /// Something went wrong that does not stop it.
    pub fn note(&self, problem: &str) {
        let mut status = self.status();
        status.last_error =
            problem.chars().take(MAX_ERROR_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
        status.last_error_at = Some(timestamp_from_micros(wall_micros()));
    }

    /// Waits longer after each failure in a row, and by chance a little less, so that many do not come back at once.
    pub async fn back_off(&self, failure: &Status) {
        self.note(failure.message());
        self.status().set_state(ConnectorState::Retrying);
        let delay = self.swap_delay(|delay| (2 * delay).min(LONGEST_DELAY));
        if delay == FIRST_DELAY {
            tracing::warn!("{} will try again: {}", self.title, self.status().last_error);
        }
        tokio::time::sleep(delay.mul_f64(rand::random_range(0.75..1.0))).await;
    }
}
