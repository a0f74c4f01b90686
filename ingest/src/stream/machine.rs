//! A stream's state machine: what each record of its log does.

use super::activity::EXAMPLES_PER_REASON;
use super::producers::Producers;
use super::seen::SeenKeys;
use super::timeline;
use bytes::Bytes;
use foldhash::HashSet;
use gridtide_consensus::{SnapshotWork, StateMachine};
use gridtide_model::{Admission, BarrierId, EntryIndex, EventBatch, Merge, Millis, Position, Settings, Tally};
use gridtide_proto::internal::record::Kind;
use gridtide_proto::internal::{Barrier, Batch, InputEnd, QueryVersion, Record, RestartPoint, StreamState, Timeline};
use gridtide_proto::timestamp;
use gridtide_proto::v1::{Boundary, PublishResponse, RejectReason, RejectedEvent, Rejection};
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Arc;
use tonic::Status;

/// The index of the snapshot with which every log begins.
const FOUNDING_INDEX: u64 = 1;

/// The events that one entry of the log made part of the stream.
#[derive(Clone, Debug)]
pub struct Accepted {
    pub index: EntryIndex,
    /// The position and the counts before the first of `events`.
    pub after: Position,
    pub tally: Tally,
    pub events: Arc<EventBatch>,
    /// Whether an end of input follows `events`.
    pub ends: bool,
    pub read_at_micros: i64,
    /// The stream's settings at that entry. A replay reads the events as they were first read.
    pub settings: Arc<Settings>,
}

/// What has happened since the machine's owner last looked.
#[derive(Default)]
pub(super) struct Effects {
    pub accepted: Vec<Accepted>,
    /// The answer to each batch and fence, with its index in the log.
    pub answers: Vec<(EntryIndex, Result<PublishResponse, Status>)>,
    pub passed_barrier: bool,
    pub was_reset: bool,
    /// A few examples of each entry's rejected events.
    pub rejected: Vec<RejectedEvent>,
    /// Set only while an entry is being applied, if that entry is an end of input.
    ends: bool,
}

/// Whether a batch was new to its stream.
#[derive(Clone, Copy)]
enum Novelty {
    /// The stream has had the whole batch before.
    Repeat,
    /// The batch moved its producer on. `skipped` events were left out because the stream has their keys.
    New { skipped: usize },
}

pub struct StreamMachine {
    pub(super) name: String,
    pub(super) settings: Arc<Settings>,
    /// If the stream has sources, events pass through this before their admission.
    pub(super) merge: Merge,
    pub(super) admission: Admission,
    producers: Producers,
    pub(super) seen: SeenKeys,
    pub(super) timeline: Timeline,
    /// The index in the catalogue's log of the last barrier that was applied.
    pub(super) last_barrier: BarrierId,
    /// Bytes logged since the stream began.
    pub(super) bytes: u64,
    /// The wall time of the last batch that brought events.
    pub(super) last_arrival: Millis,
    /// Whether more of the last batch's file is to come, or a source holds the clock.
    pub(super) mid_file: bool,
    /// The wall time up to which silence has been added to the stream's clock.
    pub(super) idle_since: Millis,
    /// Set from an end of input until the next event.
    input_end: Option<InputEnd>,
    /// The index of the last entry that gave queries anything to read.
    pub(super) last_input: EntryIndex,
    pub(super) effects: Effects,
}

impl StreamMachine {
    pub fn new(name: &str) -> StreamMachine {
        let settings = Settings::default();
        let beginning = RestartPoint {
            index: FOUNDING_INDEX,
            clock: Millis::NEVER.0,
            ..RestartPoint::default()
        };
        StreamMachine {
            name: name.to_owned(),
            merge: Merge::new(&settings),
            admission: Admission::new(&settings),
            settings: Arc::new(settings),
            producers: Producers::default(),
            seen: SeenKeys::default(),
            timeline: Timeline {
                points: vec![beginning],
                ..Timeline::default()
            },
            last_barrier: BarrierId::START,
            bytes: 0,
            last_arrival: Millis::ZERO,
            mid_file: false,
            idle_since: Millis::ZERO,
            input_end: None,
            last_input: EntryIndex::START,
            effects: Effects::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn position(&self) -> Position {
        self.admission.latest().position
    }

    /// How many events are neither accepted nor rejected yet.
    pub(super) fn held(&self) -> usize {
        self.merge.held() + self.admission.held()
    }

    pub fn tally(&self) -> Tally {
        self.admission.tally()
    }

    pub fn query_versions(&self) -> &[QueryVersion] {
        &self.timeline.query_versions
    }

    pub fn last_barrier(&self) -> BarrierId {
        self.last_barrier
    }

    /// The log index of the last reset, or [`EntryIndex::START`].
    pub fn last_reset(&self) -> EntryIndex {
        self.timeline.reset()
    }

    pub fn restart_points(&self) -> &[RestartPoint] {
        &self.timeline.points
    }

    /// The oldest restart point, if retention has removed events that came after the last reset.
    pub fn trimmed_to(&self) -> Option<RestartPoint> {
        let oldest = self.timeline.points[0];
        let follows_events = oldest.tally.is_some_and(|tally| tally.events > 0);
        (follows_events && oldest.index() > self.last_reset()).then_some(oldest)
    }

    pub(super) fn expired_points(&self, wall: Millis, checkpointed: Position) -> usize {
        timeline::expired_points(&self.timeline, &self.settings, self.bytes, wall, checkpointed)
    }

    fn take_batch(&mut self, batch: &Batch, index: EntryIndex, wall: Millis) -> Result<PublishResponse, Status> {
        let novelty = self.admit(batch, index, wall)?;
        let anonymous = self.collect(index, wall, batch.read_at_micros);
        let rejections = if batch.producer.is_empty() {
            anonymous
        } else {
            self.producers.answer(batch, matches!(novelty, Novelty::Repeat))
        };
        let mut repeated_events = 0;
        if let Novelty::New { skipped } = novelty {
            self.remember_keys(batch, &rejections);
            repeated_events = skipped as u64;
        }
        Ok(PublishResponse {
            repeated_events,
            ..self.response(&batch.producer, rejections)
        })
    }

    /// Remembers the keys of a batch's events. A rejected event's key is left out, so that the event may be sent again
    /// once what was wrong is mended.
    fn remember_keys(&mut self, batch: &Batch, rejections: &[Rejection]) {
        if batch.event_keys.is_empty() {
            return;
        }
        let rejected: HashSet<u64> = rejections.iter().map(|rejection| rejection.offset).collect();
        let kept = (batch.offset..)
            .zip(&batch.event_keys)
            .filter(|(offset, _)| !rejected.contains(offset));
        self.seen.remember(kept.map(|(_, key)| *key));
    }

    /// Gives admission the events of `batch` that the stream has not had, and then the batch's boundary.
    fn admit(&mut self, batch: &Batch, index: EntryIndex, wall: Millis) -> Result<Novelty, Status> {
        let events = Arc::new(unpack_events(batch, &self.settings)?);
        let repeated = if batch.producer.is_empty() {
            Some(0)
        } else {
            self.producers
                .advance(batch, events.len(), index, &self.settings.sources)
                .map_err(Status::aborted)?
        };
        let novelty = if let Some(repeated) = repeated {
            self.count_unreadable(batch, wall);
            let skipped = self.admit_fresh(batch, &events, repeated, wall);
            Novelty::New { skipped }
        } else {
            // The boundary of a repeat counts only if no later events of its producer have come.
            let end = batch.offset + events.len() as u64;
            if end < self.producers.progress(&batch.producer).offset {
                return Ok(Novelty::Repeat);
            }
            Novelty::Repeat
        };
        if self.merge.is_in_use() {
            self.effects.ends = self.merge.reach(&batch.producer, batch.boundary().into());
            self.release_merged(wall);
            if self.effects.ends {
                self.admission.reach(gridtide_model::Boundary::EndOfInput);
            }
        } else {
            self.mid_file = batch.boundary() == Boundary::MidFile;
            self.admission.reach(batch.boundary().into());
            self.effects.ends = batch.boundary() == Boundary::EndOfInput;
        }
        Ok(novelty)
    }

    fn release_merged(&mut self, wall: Millis) {
        self.merge.release(&mut self.admission, wall);
        self.mid_file = self.merge.holds_clock();
    }

    /// Counts the events that the producer of `batch` could not read, and keeps its example of them.
    fn count_unreadable(&mut self, batch: &Batch, wall: Millis) {
        self.admission.count_unreadable(batch.unreadable);
        if batch.unreadable > 0 {
            self.effects.rejected.push(RejectedEvent {
                reason: RejectReason::Unreadable.into(),
                arrived_at: Some(timestamp(wall.0)),
                producer: batch.producer.clone(),
                detail: batch.unreadable_example.clone(),
                ..RejectedEvent::default()
            });
        }
    }

    /// Admits the events from `first_row` on whose keys are new. Returns how many were skipped for their keys.
    fn admit_fresh(&mut self, batch: &Batch, events: &Arc<EventBatch>, first_row: usize, wall: Millis) -> usize {
        let mut skipped = events.len() - first_row;
        for rows in self.seen.fresh_runs(&batch.event_keys, first_row..events.len()) {
            skipped -= rows.len();
            let offset = batch.offset + rows.start as u64;
            let fresh = if rows.len() == events.len() {
                events.clone()
            } else {
                Arc::new(events.slice(rows))
            };
            if batch.derived {
                self.admission.admit_derived(&fresh);
            } else if self.merge.is_in_use() {
                self.merge.hold(fresh, &batch.producer, offset);
            } else {
                self.admission.admit(&fresh, &batch.producer, offset, wall);
            }
            self.last_arrival = wall;
            self.idle_since = wall;
        }
        skipped
    }

    /// Applies a barrier, unless the stream has had it. Returns whether there must be a restart point here.
    fn pass_barrier(&mut self, barrier: Barrier, index: EntryIndex, wall: Millis) -> Result<bool, String> {
        if barrier.index() <= self.last_barrier {
            return Ok(false);
        }
        self.last_barrier = barrier.index();
        self.effects.passed_barrier = true;
        let was_merging = self.merge.is_in_use();
        if let Some(settings) = &barrier.settings {
            self.settings = Arc::new(settings.into());
            self.admission.configure(&self.settings);
            self.merge.configure(&self.settings);
        }
        self.admission.pass_barrier(barrier.index, barrier.statics);
        if barrier.reset {
            self.merge.reset(&mut self.admission, wall);
            self.admission.reset();
            self.effects.was_reset = true;
            self.input_end = None;
            self.seen = SeenKeys::default();
        }
        if was_merging || self.merge.is_in_use() {
            self.mid_file = self.merge.holds_clock();
        }
        let here = timeline::Here {
            index,
            latest: self.admission.latest().into(),
            clock: self.admission.clock(),
            input_end: self.input_end,
        };
        timeline::stamp(&mut self.timeline, &barrier, here, self.last_input);
        timeline::apply_barrier(&mut self.timeline, barrier, here)
    }

    /// Passes on what admission has decided, and returns the rejections that have no producer to be kept for.
    fn collect(&mut self, index: EntryIndex, wall: Millis, read_at_micros: i64) -> Vec<Rejection> {
        let admitted = self.admission.take();
        let ends = std::mem::take(&mut self.effects.ends);
        if !admitted.events.is_empty() && self.input_end.is_some() {
            self.input_end = None;
            timeline::reopen(&mut self.timeline);
        }
        if ends {
            let end = InputEnd {
                index: index.0,
                latest: Some(self.admission.latest().into()),
                clock: self.admission.clock().0,
            };
            let last_instant = timeline::end_input(&mut self.timeline, end);
            self.admission.seal(last_instant);
            self.input_end = Some(end);
        }
        if ends || !admitted.events.is_empty() {
            self.last_input = index;
            self.effects.accepted.push(Accepted {
                index,
                after: admitted.after,
                tally: admitted.tally,
                events: admitted.events,
                ends,
                read_at_micros,
                settings: self.settings.clone(),
            });
        }
        self.charge_rejections(admitted.rejections, wall)
    }

    /// Charges each rejection to its producer, and keeps a few as examples. Returns the rejections with no producer.
    fn charge_rejections(
        &mut self,
        rejections: Vec<(String, gridtide_model::Rejection)>,
        wall: Millis,
    ) -> Vec<Rejection> {
        let mut examples_by_reason = BTreeMap::new();
        let mut anonymous = Vec::new();
        for (producer, rejection) in rejections {
            let examples = examples_by_reason.entry(rejection.reason).or_insert(0);
            *examples += 1;
            let rejection = Rejection::from(rejection);
            if *examples <= EXAMPLES_PER_REASON {
                self.effects.rejected.push(example_of(&rejection, &producer, wall));
            }
            if producer.is_empty() {
                anonymous.push(rejection);
            } else {
                self.producers
                    .reject(&producer, rejection, &self.admission.rejected().into());
            }
        }
        anonymous
    }

    fn response(&self, producer: &str, rejections: Vec<Rejection>) -> PublishResponse {
        let first_waiting = self.admission.first_waiting(producer);
        let first_unjudged = first_waiting.or_else(|| self.merge.first_held(producer));
        let producer = (!producer.is_empty()).then(|| self.producers.progress(producer));
        PublishResponse {
            position: self.position().0,
            rejections,
            producer,
            held: self.held() as u64,
            repeated_events: 0,
            first_unjudged,
            row_problems: Vec::new(),
        }
    }

    fn add_restart_point(&mut self, index: EntryIndex, wall: Millis) {
        let point = RestartPoint {
            index: index.0,
            position: self.position().0,
            clock: self.admission.clock().0,
            wall: wall.0,
            bytes: self.bytes,
            tally: Some(self.admission.tally().into()),
        };
        self.timeline.points.push(point);
    }
}

/// The events of `batch`. They must fit the stream, and if the batch has keys, it must have one for each event.
fn unpack_events(batch: &Batch, settings: &Settings) -> Result<EventBatch, Status> {
    let events = EventBatch::unpack(&batch.events, EventBatch::MAX_PUBLISHED)
        .map_err(|error| Status::invalid_argument(format!("packed_trips is unreadable: {error}")))?;
    if let Some(column) = settings.columns.first_unknown(events.schema()) {
        let problem = format!("packed_trips has a column that its stream has not: {:?}", column.name);
        return Err(Status::invalid_argument(problem));
    }
    if !batch.event_keys.is_empty() && batch.event_keys.len() != events.len() {
        let problem = format!("event_keys: the batch has {} events", events.len());
        return Err(Status::invalid_argument(problem));
    }
    Ok(events)
}

/// A rejection as the list of a stream's latest rejected events shows it. `wall` is the time of its arrival.
fn example_of(rejection: &Rejection, producer: &str, wall: Millis) -> RejectedEvent {
    RejectedEvent {
        reason: rejection.reason,
        arrived_at: Some(timestamp(wall.0)),
        time: rejection.time,
        clock: rejection.clock,
        producer: producer.to_owned(),
        detail: format!("its event {}", rejection.offset.saturating_add(1)),
    }
}

impl StateMachine for StreamMachine {
    fn apply(&mut self, index: u64, data: Bytes) -> Result<bool, String> {
        let index = EntryIndex(index);
        self.bytes += data.len() as u64;
        let Record {
            wall,
            kind,
            mut restart_point,
        } = Record::decode(data).map_err(|error| error.to_string())?;
        let wall = Millis(wall);
        match kind.ok_or("it is of a kind that only a newer gridtide knows")? {
            Kind::Batch(batch) => {
                let answer = self.take_batch(&batch, index, wall);
                self.effects.answers.push((index, answer));
            }
            Kind::Fence(producer) => {
                let answer = self.response(&producer, Vec::new());
                self.effects.answers.push((index, Ok(answer)));
            }
            Kind::Barrier(barrier) => restart_point |= self.pass_barrier(barrier, index, wall)?,
            Kind::Lull(lull) => {
                self.merge.note_silence(&lull.paused, &lull.idle);
                self.release_merged(wall);
            }
            Kind::Silence(_) if self.mid_file => {}
            Kind::Silence(_) => self.admission.reach(gridtide_model::Boundary::EndOfFile),
            Kind::Tick(_) => {
                let silence = wall - self.idle_since;
                self.admission.tick(wall, silence);
                self.idle_since = self.idle_since.max(wall);
            }
            Kind::Trim(checkpointed) => {
                let expired = self.expired_points(wall, Position(checkpointed));
                timeline::drop_points(&mut self.timeline, expired);
            }
        }
        self.collect(index, wall, wall.0 * 1000);
        if restart_point {
            self.add_restart_point(index, wall);
        }
        Ok(restart_point)
    }

    fn snapshot(&mut self) -> SnapshotWork {
        let state = StreamState {
            name: self.name.clone(),
            settings: Some(self.settings().clone().into()),
            admission: Some(self.admission.save().into()),
            producers: self.producers.known.clone(),
            timeline: Some(self.timeline.clone()),
            last_barrier: self.last_barrier.0,
            bytes: self.bytes,
            last_arrival: self.last_arrival.0,
            mid_file: self.mid_file,
            idle_since: self.idle_since.0,
            input_end: self.input_end,
            last_input: self.last_input.0,
            event_keys: self.seen.order.iter().copied().collect(),
            merge: self.merge.save().map(Into::into),
        };
        SnapshotWork::done(state.encode_to_vec())
    }

    fn restore(&mut self, index: u64, state: Bytes) -> Result<(), String> {
        let unreadable =
            |problem: &dyn std::fmt::Display| format!("the snapshot at entry {index} is unreadable: {problem}");
        let state = StreamState::decode(state.as_ref()).map_err(|error| unreadable(&error))?;
        let settings = Settings::from(&state.settings.unwrap_or_default());
        let admission = Admission::load(state.admission.unwrap_or_default().into(), &settings)
            .map_err(|error| unreadable(&error))?;
        let merge = Merge::load(state.merge.map(Into::into), &settings).map_err(|error| unreadable(&error))?;
        let timeline = state
            .timeline
            .filter(|timeline| !timeline.points.is_empty())
            .ok_or_else(|| unreadable(&"no timeline"))?;
        let mut seen = SeenKeys::default();
        seen.remember(state.event_keys);
        *self = StreamMachine {
            name: state.name,
            merge,
            admission,
            settings: Arc::new(settings),
            producers: Producers::new(state.producers),
            seen,
            timeline,
            last_barrier: BarrierId(state.last_barrier),
            bytes: state.bytes,
            last_arrival: Millis(state.last_arrival),
            mid_file: state.mid_file,
            idle_since: Millis(state.idle_since),
            input_end: state.input_end,
            last_input: EntryIndex(state.last_input),
            effects: Effects::default(),
        };
        Ok(())
    }
}
