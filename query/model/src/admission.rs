//! Which events a stream accepts, and in what order.
//!
//! An event passes three stages. One that is unreadable or from the future is rejected on arrival. One far ahead of all
//! before it *waits*, with those behind it, until they vouch for it or not. Then it is rejected if late, and otherwise
//! *sorted* for as long as `lateness` says. The outcome depends on the order of events, never on their batches.

use crate::{
    Cause, DecodeError, Event, EventBatch, Millis, Position, RejectReason, Rejected, Rejection, Settings, Tally,
};
use bytes::Bytes;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// On a live feed, waiting events are judged after this much silence.
pub const SILENCE: Duration = Duration::from_secs(1);
/// How many events vouch for one that jumps ahead.
pub(crate) const WITNESSES: usize = 100;
const FURTHEST_FUTURE: Millis = Millis::days(1);
/// Past this many, the oldest event is released before `lateness` has passed.
const MAX_SORTING: usize = 1_000_000;
/// Once the waiting events' graphs and users' columns take this much, the oldest event is released early too.
const MAX_SORTING_BYTES: usize = 128 << 20;

/// What follows a batch. This decides how long an event far ahead of the clock waits for others to vouch for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Boundary {
    /// The feed is live, so the event is judged after [`SILENCE`].
    #[default]
    Live,
    /// More of a file follows, however long that takes.
    MidFile,
    /// The file is complete, so the event is judged now.
    EndOfFile,
    /// As at the end of a file, and the events that lateness holds back are released too.
    EndOfInput,
}

/// Who sent an event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Empty for a producer with no name.
    pub producer: String,
    /// Which of the producer's events it is, from 0.
    pub offset: u64,
}

impl Origin {
    /// The origin of the event that the same producer sent this many later.
    pub(crate) fn after(&self, events: usize) -> Origin {
        Origin {
            producer: self.producer.clone(),
            offset: self.offset.wrapping_add(events as u64),
        }
    }
}

/// All that an [`Admission`] must store in order to go on after a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AdmissionState {
    /// The latest accepted event.
    pub latest: Cause,
    /// The stream's clock.
    pub clock: Millis,
    /// The latest time that has passed the wait.
    pub high_water: Millis,
    /// An event before this time is late.
    pub sealed_until: Millis,
    /// How many events have been published.
    pub arrived: u64,
    /// How many of those have been accepted.
    pub accepted: u64,
    /// How many have been rejected.
    pub rejected: Rejected,
    /// The stream's counts.
    pub tally: Tally,
    /// A packed batch of the events that wait to be judged, in order of arrival.
    pub waiting: Bytes,
    /// Who sent each of the waiting events.
    pub origins: Vec<Origin>,
    /// A packed batch of the events that lateness holds back, in order of time.
    pub sorting: Bytes,
}

/// What became of some events.
#[derive(Clone, Debug, Default)]
pub struct Admitted {
    /// The stream's position before the first of `events`.
    pub after: Position,
    /// The stream's counts before the first of `events`.
    pub tally: Tally,
    /// The accepted events, in the order of their positions.
    pub events: Arc<EventBatch>,
    /// The rejected events, each with its producer's name.
    pub rejections: Vec<(String, Rejection)>,
}

/// Why an event with this time of its own is rejected as soon as it arrives, if it is.
#[inline]
pub(crate) fn flaw_on_arrival(time: Millis, wall: Millis) -> Option<RejectReason> {
    if time == Millis::NEVER {
        Some(RejectReason::Unreadable)
    } else if time > wall + FURTHEST_FUTURE {
        Some(RejectReason::Future)
    } else {
        None
    }
}

/// Whether most of the events after one that jumps ahead have their times in the stretch that it would make late.
pub(crate) fn leaves_most_behind(skipped: Range<Millis>, witnesses: impl Iterator<Item = Millis>) -> bool {
    let mut all = 0;
    let mut left_behind = 0;
    for time in witnesses {
        all += 1;
        left_behind += usize::from(skipped.contains(&time));
    }
    2 * left_behind > all
}

/// The state of one stream that decides which events it accepts.
pub struct Admission {
    lateness: Millis,
    max_jump: Millis,
    stamp_on_arrival: bool,
    latest: Cause,
    clock: Millis,
    /// The latest time that has passed the wait. Without lateness it is the clock.
    high_water: Millis,
    arrived: u64,
    /// An event before this is late, although the clock has not reached it.
    sealed_until: Millis,
    tally: Tally,
    accepted: u64,
    rejected: Rejected,
    waiting: VecDeque<(Event, Origin)>,
    /// By time, then by order of arrival.
    sorting: BTreeMap<(Millis, u64), Event>,
    sorted: u64,
    sorting_bytes: usize,
    outcome: Admitted,
}

impl Admission {
    /// For a stream that has had no event.
    pub fn new(settings: &Settings) -> Admission {
        Admission {
            lateness: settings.lateness,
            max_jump: settings.max_jump,
            stamp_on_arrival: settings.stamp_on_arrival,
            latest: Cause::default(),
            clock: Millis::NEVER,
            high_water: Millis::NEVER,
            arrived: 0,
            sealed_until: Millis::NEVER,
            tally: Tally::default(),
            sorting_bytes: 0,
            accepted: 0,
            rejected: Rejected::default(),
            waiting: VecDeque::new(),
            sorting: BTreeMap::new(),
            sorted: 0,
            outcome: Admitted::default(),
        }
    }

    /// Applies new settings to the events from now on.
    pub fn configure(&mut self, settings: &Settings) {
        if settings.stamp_on_arrival && !self.stamp_on_arrival {
            self.reach(Boundary::EndOfInput);
        }
        self.lateness = settings.lateness;
        self.max_jump = settings.max_jump;
        self.stamp_on_arrival = settings.stamp_on_arrival;
    }

    /// The latest accepted event.
    pub fn latest(&self) -> Cause {
        self.latest
    }

    /// The time of the latest accepted event, or [`Millis::NEVER`].
    pub fn clock(&self) -> Millis {
        self.clock
    }

    /// How many events have been published.
    pub fn arrived(&self) -> u64 {
        self.arrived
    }

    /// How many events have been accepted, without ticks.
    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    /// How many events have been rejected.
    pub fn rejected(&self) -> Rejected {
        self.rejected
    }

    /// How many events wait for later ones to vouch for them.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// The offset of a producer's oldest event that waits to be judged.
    pub fn first_waiting(&self, producer: &str) -> Option<u64> {
        self.waiting
            .iter()
            .find(|(_, origin)| origin.producer == producer)
            .map(|(_, origin)| origin.offset)
    }

    /// How many events are neither accepted nor rejected yet.
    pub fn held(&self) -> usize {
        self.waiting.len() + self.sorting.len()
    }

    /// About how much the held events take.
    pub fn held_bytes(&self) -> usize {
        self.held() * 200 + self.sorting_bytes
    }

    /// The stream's counts after the latest accepted event.
    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Events from now on come after this barrier, and perhaps go with a new version of the static graphs.
    pub fn pass_barrier(&mut self, barrier: u64, has_statics: bool) {
        self.tally.barrier = barrier;
        if has_statics {
            self.tally.statics = barrier;
        }
        self.outcome.tally = self.tally;
    }

    /// An end of input has fired the instants up to `time`.
    pub fn seal(&mut self, time: Millis) {
        self.sealed_until = self.sealed_until.max(time);
    }

    /// Takes in a query's results. None is rejected: one from before the clock is timed at the clock.
    pub fn admit_derived(&mut self, events: &EventBatch) {
        self.arrived += events.len() as u64;
        self.reach(Boundary::EndOfInput);
        for mut event in events.events() {
            event.time = event.time.max(self.clock);
            self.accept(&event);
        }
    }

    /// Counts rows that a producer could not read, and so did not send.
    pub fn count_unreadable(&mut self, rows: u64) {
        self.rejected.unreadable = self.rejected.unreadable.saturating_add(rows);
    }

    /// What has been accepted and rejected since this was last called.
    pub fn take(&mut self) -> Admitted {
        std::mem::replace(
            &mut self.outcome,
            Admitted {
                after: self.latest.position,
                tally: self.tally,
                ..Admitted::default()
            },
        )
    }

    /// Takes in `events`, of which `producer` numbers the first `offset`. `wall` is the wall clock at their arrival.
    pub fn admit(&mut self, events: &Arc<EventBatch>, producer: &str, offset: u64, wall: Millis) {
        let origin_of = |row: usize| Origin {
            producer: producer.to_owned(),
            offset: offset.wrapping_add(row as u64),
        };
        self.admit_mixed(events, origin_of, wall);
    }

    /// As [`Admission::admit`], for the events of several producers. `origin_of` says who sent a row.
    pub(crate) fn admit_mixed(&mut self, events: &Arc<EventBatch>, origin_of: impl Fn(usize) -> Origin, wall: Millis) {
        self.arrived += events.len() as u64;
        let mut row = 0;
        while row < events.len() {
            let in_order = row + self.count_in_order(events, row, wall);
            if in_order > row {
                self.accept_rows(events, row..in_order);
                row = in_order;
            } else {
                self.admit_one(events.event(row), origin_of(row), wall);
                row += 1;
            }
        }
    }

    /// Counts an event that has been rejected on its way here.
    pub(crate) fn count_rejected(&mut self, time: Millis, origin: Origin, reason: RejectReason) {
        self.arrived += 1;
        self.reject(time, origin, reason);
    }

    /// How many events from `row` on [`Admission::admit_one`] would accept at once and as they are.
    fn count_in_order(&self, events: &EventBatch, row: usize, wall: Millis) -> usize {
        if self.held() > 0 || self.lateness > Millis(0) || self.stamp_on_arrival || self.sealed_until > self.clock {
            return 0;
        }
        let mut clock = self.clock;
        let times = &events.times()[row..];
        for (count, time) in times.iter().copied().map(Millis).enumerate() {
            let follows = (clock..=clock + self.max_jump).contains(&time);
            if !follows || flaw_on_arrival(time, wall).is_some() {
                return count;
            }
            clock = time;
        }
        times.len()
    }

    fn admit_one(&mut self, mut event: Event, origin: Origin, wall: Millis) {
        if event.is_blank() {
            self.reject(event.time, origin, RejectReason::Unreadable);
        } else if self.stamp_on_arrival {
            event.time = wall.max(self.clock);
            if event.time < self.sealed_until {
                self.reject(event.time, origin, RejectReason::Late);
            } else {
                self.accept(&event);
            }
        } else if let Some(flaw) = flaw_on_arrival(event.time, wall) {
            self.reject(event.time, origin, flaw);
        } else {
            self.waiting.push_back((event, origin));
            self.judge(WITNESSES);
        }
    }

    /// Lets waiting events go on, up to the first that jumps ahead and has fewer than `witnesses` behind it.
    fn judge(&mut self, witnesses: usize) {
        // Disorder of up to `lateness` is expected, and is no jump.
        let reach = self.max_jump + self.lateness;
        while let Some(time) = self.waiting.front().map(|(event, _)| event.time) {
            let jumps = time > self.high_water + reach;
            if jumps && self.waiting.len() <= witnesses {
                return;
            }
            let (event, origin) = self.waiting.pop_front().expect("its time was just read");
            let later_times = self.waiting.iter().map(|(other, _)| other.time);
            if time < self.clock.max(self.sealed_until) {
                self.reject(time, origin, RejectReason::Late);
            } else if jumps && leaves_most_behind(self.clock..time - reach, later_times) {
                self.reject(time, origin, RejectReason::Jump);
            } else {
                self.high_water = self.high_water.max(time);
                self.sorted += 1;
                self.sorting_bytes += event.extra_bytes();
                self.sorting.insert((time, self.sorted), event);
                self.release(self.high_water - self.lateness);
            }
        }
    }

    /// Accepts the sorted events up to this time, and as many more as it takes to keep within the limits.
    fn release(&mut self, up_to: Millis) {
        loop {
            let is_overfull = self.sorting.len() > MAX_SORTING || self.sorting_bytes > MAX_SORTING_BYTES;
            let event = match self.sorting.first_entry() {
                Some(oldest) if is_overfull || oldest.get().time <= up_to => oldest.remove(),
                _ => return,
            };
            self.sorting_bytes -= event.extra_bytes();
            self.accept(&event);
        }
    }

    /// Does what the end of a file or of all input calls for. Silence counts as the end of a file.
    pub fn reach(&mut self, boundary: Boundary) {
        if matches!(boundary, Boundary::EndOfFile | Boundary::EndOfInput) {
            self.judge(0);
        }
        if boundary == Boundary::EndOfInput {
            self.release(Millis(i64::MAX));
        }
    }

    /// Moves the clock of a quiet stream: to `wall` if it follows that, and otherwise on by `silence`.
    pub fn tick(&mut self, wall: Millis, silence: Millis) {
        self.reach(Boundary::EndOfInput);
        let time = if self.stamp_on_arrival {
            wall
        } else {
            self.clock + silence
        };
        if time > self.clock && time.is_event_time() {
            self.accept(&Event::tick(time));
        }
    }

    /// Releases what is held and frees the clock. Positions go on.
    pub fn reset(&mut self) {
        self.reach(Boundary::EndOfInput);
        self.clock = Millis::NEVER;
        self.high_water = Millis::NEVER;
        self.sealed_until = Millis::NEVER;
        self.tally.events = 0;
        self.tally.triples = 0;
    }

    fn accept(&mut self, event: &Event) {
        Arc::make_mut(&mut self.outcome.events).push(event);
        self.move_on(1);
    }

    fn accept_rows(&mut self, events: &Arc<EventBatch>, rows: Range<usize>) {
        if rows.len() == events.len() && self.outcome.events.is_empty() {
            self.outcome.events = events.clone();
        } else {
            Arc::make_mut(&mut self.outcome.events).extend_from(events, rows.clone());
        }
        self.move_on(rows.len());
    }

    /// Counts the last `count` events of the outcome into the position and the clock.
    fn move_on(&mut self, count: usize) {
        let accepted = &self.outcome.events;
        let added = accepted.tally(accepted.len() - count..accepted.len());
        self.accepted += added.events;
        self.tally.events += added.events;
        self.tally.triples += added.triples;
        self.latest = accepted.cause(accepted.len() - 1, self.latest.position.after(count));
        self.clock = self.latest.time;
        self.high_water = self.high_water.max(self.clock);
    }

    fn reject(&mut self, time: Millis, origin: Origin, reason: RejectReason) {
        self.rejected.count(reason);
        if reason == RejectReason::Late {
            let needed = (self.high_water - time).max(Millis(0));
            self.rejected.lateness_needed = self.rejected.lateness_needed.max(Some(needed));
        }
        let known = |time: Millis| (time != Millis::NEVER).then_some(time);
        let rejection = Rejection {
            offset: origin.offset,
            reason,
            time: known(time),
            clock: known(self.clock.max(self.sealed_until)),
        };
        self.outcome.rejections.push((origin.producer, rejection));
    }

    /// The state to store.
    pub fn save(&self) -> AdmissionState {
        let waiting: EventBatch = self.waiting.iter().map(|(event, _)| event).collect();
        let sorting: EventBatch = self.sorting.values().collect();
        AdmissionState {
            latest: self.latest,
            clock: self.clock,
            high_water: self.high_water,
            sealed_until: self.sealed_until,
            arrived: self.arrived,
            accepted: self.accepted,
            rejected: self.rejected,
            tally: self.tally,
            waiting: waiting.pack().into(),
            origins: self.waiting.iter().map(|(_, origin)| origin.clone()).collect(),
            sorting: sorting.pack().into(),
        }
    }

    /// Goes on from a stored state.
    pub fn load(state: AdmissionState, settings: &Settings) -> Result<Admission, DecodeError> {
        let waiting =
            EventBatch::unpack_within(&state.waiting, WITNESSES, WITNESSES * EventBatch::MAX_PUBLISHED_BYTES)?;
        let sorting = EventBatch::unpack_within(&state.sorting, MAX_SORTING, 2 * MAX_SORTING_BYTES)?;
        Ok(Admission {
            latest: state.latest,
            clock: state.clock,
            high_water: state.high_water,
            sealed_until: state.sealed_until,
            arrived: state.arrived,
            accepted: state.accepted,
            rejected: state.rejected,
            tally: state.tally,
            waiting: waiting.events().zip(state.origins).collect(),
            sorting: sorting
                .events()
                .zip(1..)
                .map(|(event, order)| ((event.time, order), event))
                .collect(),
            sorted: sorting.len() as u64,
            sorting_bytes: sorting.events().map(|event| event.extra_bytes()).sum(),
            outcome: Admitted {
                after: state.latest.position,
                tally: state.tally,
                ..Admitted::default()
            },
            ..Admission::new(settings)
        })
    }
}

#[cfg(test)]
#[path = "admission_tests.rs"]
mod tests;
