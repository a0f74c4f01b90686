//! What each observer of a prefix has still to deliver. This does no I/O and reads no clock.
//!
//! An observer delivers its backlog first, then the batches in its inbox. If it has been left behind, all that it has missed
//! then becomes its next backlog. Each of those begins where the one before ends, so no result is lost or repeated.

use super::place::{Checkpoint, Checkpoints, Place};
use super::reader::{Delivery, Item};
use gridtide_proto::prefixes_of;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// An observer is left behind when more than this waits for it, besides the batch that it is delivering.
const MAX_INBOX_BYTES: usize = 1 << 20;

/// What one message has for one observer.
pub(super) struct Batch {
    pub items: Vec<Arc<Item>>,
    bytes: usize,
    read_at: Instant,
    /// The shared subscription's latest checkpoint before the message.
    since: Arc<Checkpoint>,
    /// The shared subscription's place after the message.
    after: Place,
}

/// Where an observer goes on that the shared subscription does not serve.
#[derive(Clone)]
struct Resumption {
    place: Place,
    /// A checkpoint that is not past `place`.
    since: Arc<Checkpoint>,
}

struct Backlog {
    from: Resumption,
    until: Place,
}

pub(super) enum Work {
    Backlog {
        from: Place,
        until: Place,
    },
    Batch(Arc<Batch>),
    /// There is nothing to do until this is notified.
    Wait(Arc<Notify>),
}

#[derive(Default)]
struct Inbox {
    prefix: String,
    backlog: Option<Backlog>,
    /// The first is being delivered, and stays until it has been.
    batches: VecDeque<Arc<Batch>>,
    /// The bytes of all batches but the first.
    waiting_bytes: usize,
    /// Set while the observer is left behind.
    missed: Option<Resumption>,
    has_work: Arc<Notify>,
}

impl Inbox {
    /// None if the observer has delivered everything up to the shared subscription's place.
    fn checkpoint(&self) -> Option<&Arc<Checkpoint>> {
        let of_backlog = self.backlog.as_ref().map(|backlog| &backlog.from.since);
        let of_batch = self.batches.front().map(|batch| &batch.since);
        of_backlog
            .or(of_batch)
            .or(self.missed.as_ref().map(|missed| &missed.since))
    }
}

fn next_checkpoint(last_number: &mut u64, place: &Place) -> Arc<Checkpoint> {
    *last_number += 1;
    Arc::new(Checkpoint {
        number: Some(*last_number),
        place: place.clone(),
    })
}

#[derive(Default)]
pub(super) struct Inboxes {
    by_id: HashMap<u64, Inbox>,
    ids_by_prefix: HashMap<String, Vec<u64>>,
    /// Where the shared subscription stands.
    place: Place,
    /// The latest checkpoint of `place`.
    checkpoint: Arc<Checkpoint>,
    last_number: u64,
    /// The sum of the inboxes' waiting bytes.
    waiting_bytes: usize,
}

impl Inboxes {
    /// Sets where the shared subscription begins. [`Inboxes::renew_checkpoint`] must follow before its first message.
    pub fn begin_at(&mut self, place: Place) {
        self.place = place;
    }

    /// Makes new checkpoints get numbers after this one.
    pub fn reserve_numbers_through(&mut self, number: u64) {
        self.last_number = self.last_number.max(number);
    }

    /// Takes a checkpoint of the shared subscription.
    pub fn renew_checkpoint(&mut self) {
        self.checkpoint = next_checkpoint(&mut self.last_number, &self.place);
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// Adds an observer that begins at a checkpoint, or with none, where the shared subscription stands.
    pub fn add(&mut self, id: u64, prefix: &str, behind: Option<Arc<Checkpoint>>) {
        let inbox = Inbox {
            prefix: prefix.to_owned(),
            missed: behind.map(|since| Resumption {
                place: since.place.clone(),
                since,
            }),
            ..Inbox::default()
        };
        self.by_id.insert(id, inbox);
        self.ids_by_prefix.entry(prefix.to_owned()).or_default().push(id);
    }

    pub fn remove(&mut self, id: u64) {
        let Some(inbox) = self.by_id.remove(&id) else { return };
        self.waiting_bytes -= inbox.waiting_bytes;
        if let Some(ids) = self.ids_by_prefix.get_mut(&inbox.prefix) {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.ids_by_prefix.remove(&inbox.prefix);
            }
        }
    }

    /// Puts a message of the shared subscription into the inboxes.
    pub fn dispatch(&mut self, delivery: Delivery, now: Instant) {
        for id in delivery.left_behind {
            self.leave_behind(id);
        }
        let mut after = self.place.clone();
        after.advance(&delivery.cursors);
        for (id, items) in self.items_by_observer(&delivery.items) {
            let batch = Batch {
                bytes: items.iter().map(|item| item.bytes()).sum(),
                items,
                read_at: now,
                since: self.checkpoint.clone(),
                after: after.clone(),
            };
            self.push(id, batch);
        }
        self.place = after;
    }

    fn items_by_observer(&self, items: &[Arc<Item>]) -> HashMap<u64, Vec<Arc<Item>>> {
        let mut by_observer: HashMap<u64, Vec<Arc<Item>>> = HashMap::new();
        for item in items {
            let observed = prefixes_of(&item.query).filter_map(|prefix| self.ids_by_prefix.get(prefix));
            for id in observed.flatten() {
                by_observer.entry(*id).or_default().push(item.clone());
            }
        }
        by_observer
    }

    fn push(&mut self, id: u64, batch: Batch) {
        let Some(inbox) = self.by_id.get_mut(&id).filter(|inbox| inbox.missed.is_none()) else {
            return;
        };
        if inbox.waiting_bytes > MAX_INBOX_BYTES {
            self.leave_behind(id);
            return;
        }
        if !inbox.batches.is_empty() {
            inbox.waiting_bytes += batch.bytes;
            self.waiting_bytes += batch.bytes;
        }
        inbox.batches.push_back(Arc::new(batch));
        inbox.has_work.notify_one();
    }

    /// Stops serving an observer, and drops all its batches but the first.
    fn leave_behind(&mut self, id: u64) {
        let Some(inbox) = self.by_id.get_mut(&id).filter(|inbox| inbox.missed.is_none()) else {
            return;
        };
        inbox.batches.truncate(1);
        self.waiting_bytes -= std::mem::take(&mut inbox.waiting_bytes);
        let (place, since) = match inbox.batches.front() {
            Some(batch) => (&batch.after, &batch.since),
            None => (&self.place, &self.checkpoint),
        };
        inbox.missed = Some(Resumption {
            place: place.clone(),
            since: since.clone(),
        });
        inbox.has_work.notify_one();
    }

    /// Leaves behind the observers that have batches waiting behind one that was read longer ago than `lateness`.
    pub fn leave_behind_later_than(&mut self, lateness: Duration, now: Instant) {
        let is_slow = |inbox: &Inbox| inbox.waiting_bytes > 0 && now - inbox.batches[0].read_at > lateness;
        let slow: Vec<u64> = self
            .by_id
            .iter()
            .filter(|(_, inbox)| is_slow(inbox))
            .map(|(id, _)| *id)
            .collect();
        for id in slow {
            self.leave_behind(id);
        }
    }

    /// What an observer is to do next. It stays so until [`Inboxes::finish`].
    pub fn next_work(&mut self, id: u64) -> Work {
        let Some(inbox) = self.by_id.get_mut(&id) else {
            // The observer has been removed, and its task is about to be ended.
            return Work::Wait(Arc::default());
        };
        if inbox.backlog.is_none()
            && inbox.batches.is_empty()
            && let Some(from) = inbox.missed.take()
        {
            let until = self.place.clone();
            inbox.backlog = Some(Backlog { from, until });
        }
        match (&inbox.backlog, inbox.batches.front()) {
            (Some(backlog), _) => Work::Backlog {
                from: backlog.from.place.clone(),
                until: backlog.until.clone(),
            },
            (None, Some(batch)) => Work::Batch(batch.clone()),
            (None, None) => Work::Wait(inbox.has_work.clone()),
        }
    }

    /// Records that an observer has delivered a message of its backlog, which moved these cursors.
    pub fn advance_backlog(&mut self, id: u64, moved: &BTreeMap<String, String>) {
        if let Some(backlog) = self.by_id.get_mut(&id).and_then(|inbox| inbox.backlog.as_mut()) {
            backlog.from.place.advance(moved);
        }
    }

    /// Records that an observer has done the work that it was last given.
    pub fn finish(&mut self, id: u64) {
        let Some(inbox) = self.by_id.get_mut(&id) else { return };
        if inbox.backlog.take().is_some() {
            return;
        }
        inbox.batches.pop_front();
        if let Some(next) = inbox.batches.front() {
            inbox.waiting_bytes -= next.bytes;
            self.waiting_bytes -= next.bytes;
        }
    }

    /// Takes checkpoints of the shared subscription and of the backlogs that have moved on.
    pub fn take_checkpoints(&mut self) -> Checkpoints {
        if self.checkpoint.place != self.place {
            self.renew_checkpoint();
        }
        let mut behind = HashMap::new();
        for (id, inbox) in &mut self.by_id {
            if let Some(Backlog { from, .. }) = &mut inbox.backlog
                && from.place != from.since.place
            {
                from.since = next_checkpoint(&mut self.last_number, &from.place);
            }
            behind.extend(inbox.checkpoint().map(|checkpoint| (*id, checkpoint.clone())));
        }
        let shared = (!self.is_empty()).then(|| self.checkpoint.clone());
        Checkpoints { shared, behind }
    }
}

#[cfg(test)]
mod tests;
