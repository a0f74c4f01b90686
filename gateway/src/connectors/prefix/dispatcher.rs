//! Runs the one subscription of all observers of prefixes, for as long as there is one of them.

use super::inboxes::Inboxes;
use super::place::{Checkpoint, Checkpoints, Place};
use super::reader::Reader;
use crate::gateway::Gateway;
use gridtide_proto::internal::Cursors;
use gridtide_proto::v1::Connector;
use gridtide_proto::{SHARED_CHECKPOINT, stored_checkpoint};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinHandle;
use tonic::{Code, Status};

/// While more than this waits in all inboxes together, the subscription stands still.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// Meanwhile, the observers that are this late are left behind.
const MAX_LATENESS: Duration = Duration::from_secs(2);
const ROOM_CHECKED_EVERY: Duration = Duration::from_millis(20);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// How many observers may read their backlogs at once.
const MAX_BACKLOG_READERS: usize = 256;

pub(in crate::connectors) struct Dispatcher {
    gateway: Arc<Gateway>,
    inboxes: Mutex<Inboxes>,
    /// Set while there are observers.
    reading: Mutex<Option<JoinHandle<()>>>,
    /// The version of the orders whose observers all have their inboxes.
    version: watch::Sender<u64>,
    /// Asks the supervisor to fetch its orders now.
    wants_orders: Arc<Notify>,
    pub(super) backlog_readers: Semaphore,
}

impl Dispatcher {
    pub fn new(gateway: Arc<Gateway>, wants_orders: Arc<Notify>) -> Arc<Dispatcher> {
        Arc::new(Dispatcher {
            gateway,
            inboxes: Mutex::default(),
            reading: Mutex::default(),
            version: watch::Sender::new(0),
            wants_orders,
            backlog_readers: Semaphore::new(MAX_BACKLOG_READERS),
        })
    }

    pub(super) fn inboxes(&self) -> MutexGuard<'_, Inboxes> {
        self.inboxes.lock().expect("no holder of the lock panics")
    }

    fn reading(&self) -> MutexGuard<'_, Option<JoinHandle<()>>> {
        self.reading.lock().expect("no holder of the lock panics")
    }

    /// Gives the observers of prefixes among `connectors` their inboxes. `stored` has the checkpoints that they name.
    pub fn add<'a>(
        self: &Arc<Self>,
        connectors: impl Iterator<Item = (u64, &'a Connector)>,
        stored: &BTreeMap<u64, Cursors>,
    ) {
        let places: BTreeMap<u64, Place> = stored
            .iter()
            .map(|(number, cursors)| (*number, Place::of(cursors)))
            .collect();
        for (id, connector) in connectors {
            let Some(prefix) = connector.observed_prefix() else {
                continue;
            };
            let named = connector.checkpoint();
            let number = named.and_then(|number| stored_checkpoint(stored, number));
            let place = number.map(|number| places[&number].clone()).unwrap_or_default();
            let mut inboxes = self.inboxes();
            if inboxes.is_empty() {
                inboxes.begin_at(places.get(&SHARED_CHECKPOINT).cloned().unwrap_or_default());
            }
            // A new checkpoint must not get a number that an observer names for an old one.
            inboxes.reserve_numbers_through(named.unwrap_or(SHARED_CHECKPOINT));
            let is_behind = number != Some(SHARED_CHECKPOINT);
            inboxes.add(id, prefix, is_behind.then(|| Arc::new(Checkpoint { number, place })));
        }
        let mut inboxes = self.inboxes();
        let mut reading = self.reading();
        if !inboxes.is_empty() && reading.is_none() {
            inboxes.renew_checkpoint();
            *reading = Some(tokio::spawn(self.clone().keep_reading()));
        }
    }

    /// Drops these connectors' inboxes. The subscription ends with the last.
    pub async fn remove(&self, ids: impl Iterator<Item = u64>) {
        let ended = {
            let mut inboxes = self.inboxes();
            for id in ids {
                inboxes.remove(id);
            }
            self.reading().take_if(|_| inboxes.is_empty())
        };
        if let Some(task) = ended {
            task.abort();
            // The task can only have been cancelled.
            let _ = task.await;
        }
    }

    /// Lets through the results that are for the observers of orders of this version.
    pub fn reach_version(&self, version: u64) {
        self.version.send_replace(version);
    }

    pub fn take_checkpoints(&self) -> Checkpoints {
        self.inboxes().take_checkpoints()
    }

    async fn keep_reading(self: Arc<Self>) {
        let mut last_problem = String::new();
        loop {
            let Err(failure) = self.read().await;
            // The cluster is unavailable whenever its leader or a stream's changes.
            if failure.code() != Code::Unavailable && failure.message() != last_problem {
                last_problem = failure.message().to_owned();
                tracing::warn!("the observers of prefixes get no results for now: {last_problem}");
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn read(&self) -> Result<Infallible, Status> {
        let place = self.inboxes().place().clone();
        let mut reader = Reader::open(&place, None, &self.gateway).await?;
        let mut known_version = self.version.subscribe();
        while let Some(delivery) = reader.next().await? {
            if *known_version.borrow() < delivery.version {
                self.wants_orders.notify_one();
                let is_known = known_version.wait_for(|known| *known >= delivery.version).await.is_ok();
                assert!(is_known, "the dispatcher holds the sender");
            }
            self.inboxes().dispatch(delivery, Instant::now());
            self.wait_for_room().await;
        }
        Err(Status::unavailable("the subscription has ended"))
    }

    async fn wait_for_room(&self) {
        while self.inboxes().waiting_bytes() > MAX_WAITING_BYTES {
            tokio::time::sleep(ROOM_CHECKED_EVERY).await;
            self.inboxes().leave_behind_later_than(MAX_LATENESS, Instant::now());
        }
    }
}
