//! One source's queue of events, and whether the merge waits for it.
//!
//! The stream's leader tells by the clock when a named source is silent. A partition's silence may be an outage, so there only
//! its binding's word counts, which it gives as the boundary of its batches:
//!
//! | Boundary | The partition | Its first event | The merge |
//! |---|---|---|---|
//! | `MidFile` | may have a backlog, or is out of reach | waits for witnesses | waits for it |
//! | `Live` | has been read to its end | is judged now | waits for it |
//! | `EndOfFile` | has had no event for the idle timeout | is judged now | goes on without it |

use super::BINDING_PREFIX;
use crate::admission::WITNESSES;
use crate::{Boundary, EventBatch, Millis, Origin};
use std::collections::VecDeque;
use std::sync::Arc;

/// About what an event takes besides its graph and its user's columns, and what a batch takes besides its events.
const EVENT_BYTES: usize = 160;
const BATCH_BYTES: usize = 512;

/// Whether a source is expected to send more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The merge waits for the source.
    Active,
    /// The source has been silent for the stream's `idle_timeout`.
    Idle,
    /// The source has ended its input.
    Ended,
}

/// A batch of which some events are still held.
pub(super) struct HeldBatch {
    pub events: Arc<EventBatch>,
    /// The origin of row 0.
    pub origin: Origin,
    pub next_row: usize,
    /// About what the whole batch takes.
    bytes: usize,
}

impl HeldBatch {
    pub fn new(events: Arc<EventBatch>, origin: Origin) -> HeldBatch {
        HeldBatch {
            bytes: BATCH_BYTES + events.len() * EVENT_BYTES + events.extra_bytes(0..events.len()),
            events,
            origin,
            next_row: 0,
        }
    }
}

pub(super) struct Source {
    pub name: String,
    /// False for the queue of the other producers, and for a source that has been taken out of the settings.
    pub is_declared: bool,
    pub activity: Activity,
    /// What followed the source's last batch.
    pub boundary: Boundary,
    /// None of these is used up.
    batches: VecDeque<HeldBatch>,
    held: usize,
    held_bytes: usize,
}

impl Source {
    pub fn undeclared(name: &str) -> Source {
        Source {
            name: name.to_owned(),
            is_declared: false,
            activity: Activity::Active,
            boundary: Boundary::Live,
            batches: VecDeque::new(),
            held: 0,
            held_bytes: 0,
        }
    }

    pub fn is_partition(&self) -> bool {
        self.name.starts_with(BINDING_PREFIX)
    }

    /// Has the merge wait for this source, unless it was declared before.
    pub fn declare(&mut self) {
        if self.is_declared {
            return;
        }
        self.is_declared = true;
        self.activity = Activity::Active;
        // A partition may have a backlog until its binding says otherwise.
        if self.is_partition() {
            self.boundary = Boundary::MidFile;
        }
    }

    /// No more events will come. Those that are held are still merged.
    pub fn dismiss(&mut self) {
        self.is_declared = false;
        self.activity = Activity::Ended;
    }

    /// Has the merge wait for this source again, after the end of the input or a reset. A partition is as its binding last said.
    pub fn begin_anew(&mut self) {
        self.activity = Activity::Active;
        self.reach(if self.is_partition() {
            self.boundary
        } else {
            Boundary::Live
        });
    }

    pub fn reach(&mut self, boundary: Boundary) {
        self.boundary = boundary;
        let is_open_partition = self.is_partition() && self.activity != Activity::Ended;
        self.activity = match boundary {
            Boundary::MidFile => Activity::Active,
            Boundary::EndOfInput => Activity::Ended,
            Boundary::Live if is_open_partition => Activity::Active,
            Boundary::EndOfFile if is_open_partition => Activity::Idle,
            Boundary::Live | Boundary::EndOfFile => self.activity,
        };
    }

    /// Whether the stream's clock must not move on by itself, since this source may yet have earlier events.
    pub fn holds_clock(&self) -> bool {
        self.activity == Activity::Active && (self.is_partition() || self.boundary == Boundary::MidFile)
    }

    pub fn fall_idle(&mut self) {
        self.activity = Activity::Idle;
        self.boundary = Boundary::EndOfFile;
    }

    pub fn is_awaited_when_empty(&self) -> bool {
        self.is_declared && self.activity == Activity::Active
    }

    /// Whether too few events stand behind the first to judge it, and more may come.
    pub fn lacks_witnesses(&self) -> bool {
        let is_live_feed = self.boundary == Boundary::Live && !self.is_partition();
        let may_send_more = self.activity == Activity::Active && (is_live_feed || self.boundary == Boundary::MidFile);
        self.held <= WITNESSES && may_send_more
    }

    pub fn push(&mut self, batch: HeldBatch) {
        if batch.events.is_empty() {
            return;
        }
        self.activity = Activity::Active;
        self.held += batch.events.len();
        self.held_bytes += batch.bytes;
        self.batches.push_back(batch);
    }

    /// Drops the first event.
    #[inline]
    pub fn pop(&mut self) {
        let batch = self.batches.front_mut().expect("the source has an event");
        batch.next_row += 1;
        self.held -= 1;
        if batch.next_row == batch.events.len() {
            self.held_bytes -= batch.bytes;
            self.batches.pop_front();
        }
    }

    #[inline]
    pub fn first_batch(&self) -> &HeldBatch {
        self.batches.front().expect("the source has an event")
    }

    pub fn batches(&self) -> impl Iterator<Item = &HeldBatch> {
        self.batches.iter()
    }

    #[inline]
    pub fn head_time(&self) -> Option<Millis> {
        self.batches.front().map(|batch| batch.events.time(batch.next_row))
    }

    pub fn head_origin(&self) -> Origin {
        let batch = self.first_batch();
        batch.origin.after(batch.next_row)
    }

    /// The times of the held events, in the order of their arrival.
    pub fn times(&self) -> impl Iterator<Item = Millis> {
        let times = self.batches().flat_map(|batch| &batch.events.times()[batch.next_row..]);
        times.copied().map(Millis)
    }

    pub fn first_offset_of(&self, producer: &str) -> Option<u64> {
        let batch = self.batches().find(|batch| batch.origin.producer == producer)?;
        Some(batch.origin.after(batch.next_row).offset)
    }

    pub fn held(&self) -> usize {
        self.held
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}
