//! How one connector fares, and how long it waits after a failure.

use super::definition::exchange_of;
use gridtide_model::wall_micros;
use gridtide_proto::timestamp_from_micros;
use gridtide_proto::v1::{Connector, ConnectorState, ConnectorStatus};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tonic::Status;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const MAX_ERROR_CHARS: usize = 500;

/// The ids of the connectors whose statuses may have changed since the supervisor last looked.
pub(super) type Touched = Arc<Mutex<BTreeSet<u64>>>;

pub(super) struct Progress {
    id: u64,
    touched: Touched,
    title: String,
    status: Mutex<ConnectorStatus>,
    health: Mutex<Health>,
}

/// A connector shows as running only while both of its parts are.
struct Health {
    /// The state of the part that moves messages.
    work: ConnectorState,
    /// The state of the binding between its exchange and its queue. Always running if it reads no exchange.
    route: ConnectorState,
    /// How long the work waits after its next failure.
    delay: Duration,
}

impl Progress {
    pub fn new(id: u64, connector: &Connector, touched: &Touched) -> Progress {
        let work = connector.state();
        let route = if exchange_of(connector).is_some() {
            work
        } else {
            ConnectorState::Running
        };
        Progress {
            id,
            touched: touched.clone(),
            title: format!("{} {}", connector.kind_name(), connector.id),
            status: Mutex::new(connector.status.clone().unwrap_or_default()),
            health: Mutex::new(Health {
                work,
                route,
                delay: FIRST_DELAY,
            }),
        }
    }

    /// The connector's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The status, to read or to change.
    pub fn status(&self) -> MutexGuard<'_, ConnectorStatus> {
        // The status is locked first, so the supervisor cannot find the id and then read the status before the change.
        let status = self.status.lock().expect("no holder of the lock panics");
        self.touched
            .lock()
            .expect("no holder of the lock panics")
            .insert(self.id);
        status
    }

    /// A copy of the status, for the supervisor.
    pub fn present_status(&self) -> ConnectorStatus {
        self.status.lock().expect("no holder of the lock panics").clone()
    }

    /// Edits the health, and sets the status's state to match before the health's lock is released.
    fn change<T>(&self, edit: impl FnOnce(&mut Health) -> T) -> T {
        let mut health = self.health.lock().expect("no holder of the lock panics");
        let outcome = edit(&mut health);
        self.status().set_state(match (health.work, health.route) {
            (ConnectorState::Running, ConnectorState::Running) => ConnectorState::Running,
            (ConnectorState::Retrying, _) | (_, ConnectorState::Retrying) => ConnectorState::Retrying,
            _ => ConnectorState::Starting,
        });
        outcome
    }

    /// Marks the connector as ready for messages.
    pub fn ready(&self) {
        self.change(|health| health.work = ConnectorState::Running);
    }

    /// Counts messages that the connector has dealt with. This ends a row of failures, so the delay starts over.
    pub fn count(&self, messages: usize) {
        self.status().messages += messages as u64;
        self.change(|health| {
            health.work = ConnectorState::Running;
            health.delay = FIRST_DELAY;
        });
    }

    /// Records a problem that does not stop the connector.
    pub fn note(&self, problem: &str) {
        let mut status = self.status();
        status.last_error = one_line(problem);
        status.last_error_at = Some(timestamp_from_micros(wall_micros()));
    }

    /// Records a loss and logs it too, so that it can be found after a later error has replaced it in the status.
    pub fn warn(&self, problem: &str) {
        self.note(problem);
        tracing::warn!("{}: {}", self.title, one_line(problem));
    }

    /// Records a problem that stops the connector from moving messages for now.
    pub fn fail(&self, problem: &str) {
        self.note(problem);
        self.change(|health| health.work = ConnectorState::Retrying);
    }

    /// Records a failure and waits, longer after each failure in a row. The wait is shortened a little at random, so
    /// that many connectors do not come back at once.
    pub async fn back_off(&self, failure: &Status) {
        self.fail(failure.message());
        let delay = self.change(|health| {
            let next = (2 * health.delay).min(LONGEST_DELAY);
            std::mem::replace(&mut health.delay, next)
        });
        if delay == FIRST_DELAY {
            tracing::warn!("{} will try again: {}", self.title, one_line(failure.message()));
        }
        tokio::time::sleep(delay.mul_f64(rand::random_range(0.75..1.0))).await;
    }

    pub fn route_is_sound(&self) {
        self.change(|health| health.route = ConnectorState::Running);
    }

    pub fn route_is_broken(&self, problem: &str) {
        // The route is checked every second, and a status that changes has to be recorded.
        if self.status().last_error != one_line(problem) {
            self.note(problem);
        }
        let before = self.change(|health| std::mem::replace(&mut health.route, ConnectorState::Retrying));
        if before != ConnectorState::Retrying {
            tracing::warn!("{} will try again: {}", self.title, one_line(problem));
        }
    }
}

fn one_line(problem: &str) -> String {
    problem
        .chars()
        .take(MAX_ERROR_CHARS)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}
