//! What the catalogue has yet to hear of the connectors' statuses. Only those that have been touched are looked at.

use super::prefix::{Checkpoints, Dispatcher};
use super::progress::{Progress, Touched};
use gridtide_proto::internal::ConnectorNews;
use gridtide_proto::v1::{Connector, ConnectorStatus};
use gridtide_proto::{FROM_START, SHARED_CHECKPOINT};
use prost::Message;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A report ends once it is larger than this. The next has the rest.
const REPORT_BYTES: usize = 1 << 20;

struct Tracked {
    progress: Arc<Progress>,
    /// The status that the catalogue has.
    recorded: ConnectorStatus,
}

#[derive(Default)]
pub(super) struct Reporter {
    pub touched: Touched,
    tracked: BTreeMap<u64, Tracked>,
    /// The connectors that go into the next report, and those whose changes wait for the next round.
    due: BTreeSet<u64>,
    changed: BTreeSet<u64>,
    /// Where the observers of prefixes stood when this round began.
    checkpoints: Checkpoints,
    /// The shared checkpoint is recorded last in a round, when no observer that is behind still relies on the old one.
    is_shared_recorded: bool,
}

impl Reporter {
    /// `connector` is as the catalogue has it.
    pub fn track(&mut self, progress: Arc<Progress>, connector: &Connector) {
        if connector.observed_prefix().is_some() && connector.checkpoint() != Some(SHARED_CHECKPOINT) {
            // The next round gives the observer its cursor, also if it has caught up by then.
            self.checkpoints.behind.insert(progress.id(), Arc::default());
        }
        let recorded = connector.status.clone().unwrap_or_default();
        self.tracked.insert(progress.id(), Tracked { progress, recorded });
    }

    pub fn forget(&mut self, id: u64) {
        self.tracked.remove(&id);
    }

    /// Whether the last round has been recorded whole.
    pub fn is_idle(&self) -> bool {
        self.due.is_empty() && (self.checkpoints.shared.is_none() || self.is_shared_recorded)
    }

    /// Makes every change due, with the places of the observers of prefixes.
    pub fn begin_round(&mut self, dispatcher: &Dispatcher) {
        let old = std::mem::replace(&mut self.checkpoints, dispatcher.take_checkpoints());
        let number_of = |checkpoints: &Checkpoints| checkpoints.shared.as_ref()?.number;
        self.is_shared_recorded &= number_of(&old) == number_of(&self.checkpoints);
        for id in old.behind.keys().chain(self.checkpoints.behind.keys()) {
            let cursor = match self.checkpoints.behind.get(id).map(|checkpoint| checkpoint.number) {
                None => String::new(),
                Some(None) => FROM_START.to_owned(),
                Some(Some(number)) => number.to_string(),
            };
            if let Some(tracked) = self.tracked.get(id) {
                tracked.progress.status().cursor = cursor;
            }
        }
        self.look_at_touched();
        self.due.append(&mut self.changed);
    }

    /// A change of state is due at once, and any other with the next round.
    fn look_at_touched(&mut self) {
        let touched = std::mem::take(&mut *self.touched.lock().expect("no holder of the lock panics"));
        for id in touched {
            let Some(tracked) = self.tracked.get(&id) else { continue };
            let status = tracked.progress.present_status();
            if status.state != tracked.recorded.state {
                self.due.insert(id);
            } else if status != tracked.recorded {
                self.changed.insert(id);
            }
        }
    }

    /// The statuses that are due, with the checkpoints that they newly name.
    pub fn news(&mut self) -> ConnectorNews {
        self.look_at_touched();
        self.due.retain(|id| self.tracked.contains_key(id));
        let mut news = ConnectorNews::default();
        let mut bytes = 0;
        for id in &self.due {
            if bytes > REPORT_BYTES {
                return news;
            }
            let tracked = &self.tracked[id];
            let status = tracked.progress.present_status();
            if status.cursor != tracked.recorded.cursor
                && let Some(checkpoint) = self.checkpoints.behind.get(id)
                && let Some(number) = checkpoint.number
                && let Entry::Vacant(vacant) = news.observer_checkpoints.entry(number)
            {
                bytes += vacant.insert(checkpoint.place.to_cursors()).encoded_len();
            }
            bytes += status.encoded_len();
            news.statuses.insert(*id, status);
        }
        if let Some(shared) = &self.checkpoints.shared
            && !self.is_shared_recorded
        {
            news.observer_checkpoints
                .insert(SHARED_CHECKPOINT, shared.place.to_cursors());
        }
        news
    }

    pub fn mark_recorded(&mut self, news: ConnectorNews) {
        self.is_shared_recorded |= news.observer_checkpoints.contains_key(&SHARED_CHECKPOINT);
        for (id, status) in news.statuses {
            self.due.remove(&id);
            if let Some(tracked) = self.tracked.get_mut(&id) {
                tracked.recorded = status;
            }
        }
    }
}
