//! Merges the events of several sources by time, before a stream's [`Admission`] takes them.
//!
//! Each source has a queue. The earliest of the events at their heads goes next, and of equal times that of the earlier
//! source. So the merge stops while an active source has no event, and its order depends only on each source's own order,
//! never on how their batches are cut or interleaved. A source that has ended or is idle is not waited for.
//!
//! An event with a wrong date would stay at the head of its queue while the others pass, and make all behind it late. So a
//! head that jumps ahead must be vouched for by the events behind it, as in admission. It is judged again until it goes.
//!
//! Producers that are no source share one more queue, which is waited for only while it has events.

mod source;
mod state;
#[cfg(test)]
mod tests;

pub use source::Activity;
pub use state::{HeldBatchState, MergeState, SourceState};

use crate::admission::{WITNESSES, flaw_on_arrival, leaves_most_behind};
use crate::interleave::{Pick, interleave};
use crate::{Admission, Boundary, EventBatch, Millis, Origin, RejectReason, Settings};
use source::{HeldBatch, Source};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

/// The most sources of one stream.
pub const MAX_SOURCES: usize = 1024;
/// What the names of bindings' producers begin with.
pub const BINDING_PREFIX: &str = "gridtide:binding/";
/// The memory for held events, which the sources share equally. A source may pass its share by the batches under way.
const HELD_BYTES: usize = 32 << 20;
/// The name of the queue for the producers that are no source.
const OTHERS: &str = "";

/// The name of the source, and of the producer, for one partition of a Kafka binding.
pub fn partition_source(binding: &str, partition: usize) -> String {
    format!("{BINDING_PREFIX}{binding}/partition/{partition}")
}

/// The source that a producer counts as, if its stream has one of that name.
pub fn source_of(producer: &str) -> &str {
    if producer.starts_with(BINDING_PREFIX) {
        return producer;
    }
    producer.split_once('/').map_or(producer, |(source, _)| source)
}

/// What a source has for the merge.
#[derive(Clone, Copy, PartialEq)]
enum Head {
    /// An event of this time, which may go.
    At(Millis),
    /// The merge must wait for more of this source's events.
    Awaited,
    /// No event, and the merge goes on without the source.
    Absent,
}

/// The events of a stream's sources that are in its log, and have yet to be admitted.
pub struct Merge {
    /// The declared sources in order, then former ones that still hold events, and last the other producers. Empty for a
    /// stream that merges nothing.
    sources: Vec<Source>,
    /// The index in `sources` of each declared source.
    declared: HashMap<String, usize>,
    lateness: Millis,
    max_jump: Millis,
    /// The latest time that has been passed on.
    high_water: Millis,
    /// See [`Merge::beginnings`].
    beginnings: u64,
}

impl Merge {
    /// For a stream that has had no event.
    pub fn new(settings: &Settings) -> Merge {
        let mut merge = Merge {
            sources: Vec::new(),
            declared: HashMap::new(),
            lateness: settings.lateness,
            max_jump: settings.max_jump,
            high_water: Millis::NEVER,
            beginnings: 0,
        };
        merge.configure(settings);
        merge
    }

    /// Applies new settings. This releases nothing: see [`Merge::is_stalled`].
    pub fn configure(&mut self, settings: &Settings) {
        self.lateness = settings.lateness;
        self.max_jump = settings.max_jump;
        // Events that are timed by their arrival are in order as they come.
        let names = if settings.stamp_on_arrival {
            &[][..]
        } else {
            &settings.sources
        };
        let mut former = std::mem::take(&mut self.sources);
        let others = former.pop().unwrap_or_else(|| Source::undeclared(OTHERS));
        for name in names {
            let known = former.iter().position(|source| source.name == *name);
            let mut source = known.map_or_else(|| Source::undeclared(name), |place| former.remove(place));
            self.beginnings += u64::from(!source.is_declared);
            source.declare();
            self.sources.push(source);
        }
        for mut source in former {
            source.dismiss();
            self.sources.push(source);
        }
        self.sources.push(others);
        self.drop_spent_sources();
        self.index_declared_sources();
    }

    fn index_declared_sources(&mut self) {
        let declared = self.sources.iter().take_while(|source| source.is_declared);
        self.declared = declared.map(|source| source.name.clone()).zip(0..).collect();
    }

    /// Forgets the former sources that hold nothing, and the other producers' queue too if nothing else is left.
    fn drop_spent_sources(&mut self) {
        let is_needed = |source: &Source| source.is_declared || source.held() > 0;
        self.sources.retain(|source| is_needed(source) || source.name == OTHERS);
        if !self.sources.iter().any(is_needed) {
            self.sources.clear();
            self.high_water = Millis::NEVER;
        }
    }

    /// Whether the stream's events must pass through the merge.
    pub fn is_in_use(&self) -> bool {
        !self.sources.is_empty()
    }

    /// The index of a producer's queue, in a merge that is in use.
    fn place_of(&self, producer: &str) -> usize {
        let declared = self.declared.get(source_of(producer));
        declared.copied().unwrap_or(self.sources.len() - 1)
    }

    fn queue_of(&self, producer: &str) -> Option<&Source> {
        self.is_in_use().then(|| &self.sources[self.place_of(producer)])
    }

    /// The name of the queue that takes a producer's events, which is empty for a producer that is no source. None if the
    /// merge is not in use.
    pub fn queue_name(&self, producer: &str) -> Option<&str> {
        Some(&self.queue_of(producer)?.name)
    }

    /// Queues `events`, of which `producer` numbers the first `offset`.
    pub fn hold(&mut self, events: Arc<EventBatch>, producer: &str, offset: u64) {
        let origin = Origin {
            producer: producer.to_owned(),
            offset,
        };
        let place = self.place_of(producer);
        if !events.is_empty() {
            self.resume_input(place);
        }
        self.sources[place].push(HeldBatch::new(events, origin));
    }

    /// Takes what follows a producer's batch. Returns whether the stream's input has ended, which it does with its last
    /// source, or on the word of a producer that is none.
    pub fn reach(&mut self, producer: &str, boundary: Boundary) -> bool {
        let place = self.place_of(producer);
        if boundary == Boundary::MidFile {
            self.resume_input(place);
        }
        self.sources[place].reach(boundary);
        let ends = boundary == Boundary::EndOfInput && (!self.sources[place].is_declared || self.has_ended());
        if ends {
            self.end_all();
        }
        ends
    }

    fn has_ended(&self) -> bool {
        let is_over = |source: &Source| source.activity == Activity::Ended || !source.is_declared;
        self.sources.iter().all(is_over)
    }

    fn end_all(&mut self) {
        for source in &mut self.sources {
            source.activity = Activity::Ended;
        }
    }

    /// Takes word that the source at `place` has more. After the end of the input, the others are expected to have more too.
    fn resume_input(&mut self, place: usize) {
        if self.sources[place].is_declared && self.has_ended() {
            self.begin_anew();
        }
    }

    fn begin_anew(&mut self) {
        self.beginnings += 1;
        for source in &mut self.sources {
            source.begin_anew();
        }
    }

    /// A number that changes whenever the merge begins to wait for a source, whose silence until then must not count. It is
    /// not stored.
    pub fn beginnings(&self) -> u64 {
        self.beginnings
    }

    /// Takes word that the sources `paused` and `idle` have been silent. The merge stops waiting for those that are `idle`.
    pub fn note_silence(&mut self, paused: &[String], idle: &[String]) {
        for source in &mut self.sources {
            if idle.contains(&source.name) {
                source.fall_idle();
            } else if paused.contains(&source.name) {
                source.reach(Boundary::EndOfFile);
            }
        }
    }

    /// Releases all that is held, and then waits for every source anew.
    pub fn reset(&mut self, admission: &mut Admission, wall: Millis) {
        self.end_all();
        self.release(admission, wall);
        self.high_water = Millis::NEVER;
        self.begin_anew();
    }

    /// Gives `admission` the held events in order of time, until a source must be waited for.
    pub fn release(&mut self, admission: &mut Admission, wall: Millis) {
        // Ticks move the clock past all that the merge has seen.
        self.high_water = self.high_water.max(admission.clock());
        let mut heads = BinaryHeap::with_capacity(self.sources.len());
        let mut must_wait = false;
        for place in 0..self.sources.len() {
            match self.head_of(place, admission, wall) {
                Head::At(time) => heads.push(Reverse((time, place))),
                Head::Awaited => must_wait = true,
                Head::Absent => {}
            }
        }

        let mut merged = Merged::new(self.sources.len());
        while !must_wait && let Some(Reverse((time, place))) = heads.pop() {
            self.high_water = self.high_water.max(time);
            merged.take_head(&mut self.sources[place], place);
            match self.head_of(place, admission, wall) {
                Head::At(time) => heads.push(Reverse((time, place))),
                Head::Awaited => must_wait = true,
                Head::Absent => {}
            }
        }
        merged.hand_to(admission, wall);
        self.drop_spent_sources();
    }

    /// Rejects the events at the head of a queue that cannot go, and tells what is there then.
    #[inline]
    fn head_of(&mut self, place: usize, admission: &mut Admission, wall: Millis) -> Head {
        // Disorder of up to `lateness` is expected, and is no jump.
        let reach = self.max_jump + self.lateness;
        let source = &mut self.sources[place];
        while let Some(time) = source.head_time() {
            let reason = if let Some(flaw) = flaw_on_arrival(time, wall) {
                flaw
            } else if time <= self.high_water + reach {
                return Head::At(time);
            } else if source.lacks_witnesses() {
                return Head::Awaited;
            } else {
                let witnesses = source.times().skip(1).take(WITNESSES);
                let witnesses = witnesses.filter(|time| flaw_on_arrival(*time, wall).is_none());
                // A witness counts even if the other sources have passed it while it stood behind this event.
                if !leaves_most_behind(Millis::NEVER..time - reach, witnesses) {
                    return Head::At(time);
                }
                RejectReason::Jump
            };
            admission.count_rejected(time, source.head_origin(), reason);
            source.pop();
        }
        if source.is_awaited_when_empty() {
            Head::Awaited
        } else {
            Head::Absent
        }
    }

    /// Whether the merge cannot go on without more events of this source.
    fn is_awaited(&self, source: &Source) -> bool {
        let Some(time) = source.head_time() else {
            return source.is_awaited_when_empty();
        };
        let jumps = time > self.high_water + (self.max_jump + self.lateness);
        jumps && source.lacks_witnesses()
    }

    /// The sources for which events are held.
    pub fn awaited(&self) -> impl Iterator<Item = Awaited<'_>> {
        let holds_events = self.held() > 0;
        let sources = self.sources.iter();
        let awaited = sources.filter(move |source| holds_events && self.is_awaited(source));
        awaited.map(|source| Awaited {
            name: &source.name,
            may_pause: source.held() > 0 && source.boundary != Boundary::MidFile,
            may_idle: !source.is_partition(),
        })
    }

    /// Whether events are held for no source, as after a change of settings. [`Merge::release`] mends that.
    pub fn is_stalled(&self) -> bool {
        self.held() > 0 && self.awaited().next().is_none()
    }

    /// Whether a producer's next batch should wait, since its source holds its share of events already.
    pub fn is_ahead(&self, producer: &str) -> bool {
        let is_full = |source: &Source| source.held_bytes() > HELD_BYTES / self.sources.len();
        self.queue_of(producer)
            .is_some_and(|source| is_full(source) && !self.is_awaited(source))
    }

    /// Whether the stream's clock must not move on by itself, since a source may yet have earlier events.
    pub fn holds_clock(&self) -> bool {
        self.sources.iter().any(Source::holds_clock)
    }

    /// How many events are held.
    pub fn held(&self) -> usize {
        self.sources.iter().map(Source::held).sum()
    }

    /// About how much the held events take.
    pub fn held_bytes(&self) -> usize {
        self.sources.iter().map(Source::held_bytes).sum()
    }

    /// The offset of a producer's oldest event that is held.
    pub fn first_held(&self, producer: &str) -> Option<u64> {
        self.queue_of(producer)?.first_offset_of(producer)
    }
}

/// A source that holds the merge up.
pub struct Awaited<'a> {
    /// Empty for the producers that are no source.
    pub name: &'a str,
    /// The source has an event that waits for others to vouch for it, which a short silence would settle.
    pub may_pause: bool,
    /// False for a partition, which is idle only on its binding's word.
    pub may_idle: bool,
}

/// The events that one release has taken from the queues, in order.
struct Merged {
    /// The batches that events were taken from, each with the origin of its row 0.
    batches: Vec<(Arc<EventBatch>, Origin)>,
    /// For each source, the index in `batches` of the last batch that an event was taken from.
    latest: Vec<Option<usize>>,
    picks: Vec<Pick>,
}

impl Merged {
    fn new(sources: usize) -> Merged {
        Merged {
            batches: Vec::new(),
            latest: vec![None; sources],
            picks: Vec::new(),
        }
    }

    /// Moves the first event of the source at `place` here.
    #[inline]
    fn take_head(&mut self, source: &mut Source, place: usize) {
        let held = source.first_batch();
        let batch = match self.latest[place] {
            Some(batch) if held.next_row > 0 && Arc::ptr_eq(&self.batches[batch].0, &held.events) => batch,
            _ => {
                self.batches.push((held.events.clone(), held.origin.clone()));
                self.batches.len() - 1
            }
        };
        self.latest[place] = Some(batch);
        self.picks.push(Pick {
            batch: batch as u32,
            row: held.next_row as u32,
        });
        source.pop();
    }

    fn hand_to(self, admission: &mut Admission, wall: Millis) {
        let events = match &self.batches[..] {
            [] => return,
            [(only, _)] if only.len() == self.picks.len() => only.clone(),
            several => {
                let batches = Vec::from_iter(several.iter().map(|(events, _)| events.as_ref()));
                Arc::new(interleave(&batches, &self.picks))
            }
        };
        let origin_of = |row: usize| {
            let pick = self.picks[row];
            self.batches[pick.batch as usize].1.after(pick.row as usize)
        };
        admission.admit_mixed(&events, origin_of, wall);
        // The events' own sources have vouched for them, so none has to wait for witnesses again.
        admission.reach(Boundary::EndOfFile);
    }
}
