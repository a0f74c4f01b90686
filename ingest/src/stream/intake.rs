//! What a stream's leader appends to its log, and when. All that depends on the wall clock is decided here.

use super::StreamMachine;
use super::record_clock::RecordClock;
use super::source_watch::SourceWatch;
use gridtide_consensus::Replica;
use gridtide_model::{BarrierId, EntryIndex, EventBatch, Millis, Position, SILENCE};
use gridtide_node::{NodeId, Now, Timer, Tuning};
use gridtide_proto::internal::record::Kind;
use gridtide_proto::internal::{Barrier, Call, Nothing, Record};
use prost::Message;
use std::collections::VecDeque;
use std::time::Duration;
use tonic::Status;

const MAX_QUEUED_BATCHES: usize = 4096;
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// A producer that has waited this long is told why, and sends again.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(2);
/// How often the clock of a quiet stream moves.
const TICK_INTERVAL: Millis = Millis::seconds(1);
/// Bounds the ticks of a stream whose clock they do not move.
const LEAST_TICK_INTERVAL: Duration = Duration::from_millis(500);
const TRIM_INTERVAL: Duration = Duration::from_millis(100);

/// Who waits for the answer to a record.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub node: NodeId,
    pub term: u64,
    pub id: u64,
    pub wants_query_versions: bool,
    /// The entry as of which the caller has them.
    pub has_versions_of: Option<EntryIndex>,
}

impl Caller {
    pub fn of(node: NodeId, call: &Call) -> Caller {
        let kind = call.record.as_ref().and_then(|record| record.kind.as_ref());
        Caller {
            node,
            term: call.term,
            id: call.id,
            wants_query_versions: matches!(kind, Some(Kind::Fence(_))),
            has_versions_of: call.has_versions_of.map(EntryIndex),
        }
    }
}

/// A batch that waits to be appended.
struct Queued {
    caller: Caller,
    kind: Kind,
    since: Duration,
    /// The name of the merge's queue that the batch is for, if the stream merges sources.
    source: Option<String>,
    /// The batch has no events, and so takes no room in the merge.
    is_empty: bool,
}

impl Queued {
    fn producer(&self) -> &str {
        match &self.kind {
            Kind::Batch(batch) => &batch.producer,
            _ => "",
        }
    }
}

/// A record in the log whose caller waits for it to be applied.
struct Appended {
    index: EntryIndex,
    caller: Caller,
    /// See [`Queued::source`].
    source: Option<String>,
}

/// The way into a stream's log. An intake lives for one term of leadership.
pub(super) struct Intake {
    tuning: Tuning,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    /// In order of index.
    appended: VecDeque<Appended>,
    sources: SourceWatch,
    /// Callers to turn away.
    pub refused: Vec<(Caller, Status)>,
    /// The last barrier that was appended, which the machine may not have applied yet.
    last_barrier: BarrierId,
    /// Bytes appended since the last restart point.
    bytes: u64,
    last_point_wall: Millis,
    /// Set when a restart point was due, but the last record's time did not suit one.
    owes_restart_point: bool,
    last_batch_at: Duration,
    trims: Timer,
    ticks: Timer,
    pub clock: RecordClock,
}

impl Intake {
    pub fn new(machine: &StreamMachine, tuning: Tuning, now: Now) -> Intake {
        let last_point = machine.restart_points().last().expect("a stream has a restart point");
        Intake {
            tuning,
            queue: VecDeque::new(),
            queued_bytes: 0,
            appended: VecDeque::new(),
            sources: SourceWatch::default(),
            refused: Vec::new(),
            last_barrier: machine.last_barrier,
            bytes: machine.bytes - last_point.bytes,
            last_point_wall: if last_point.wall() == Millis::ZERO {
                now.wall_millis()
            } else {
                last_point.wall().min(now.wall_millis())
            },
            owes_restart_point: false,
            last_batch_at: now.steady,
            trims: Timer::default(),
            ticks: Timer::default(),
            clock: RecordClock::new(machine),
        }
    }

    /// Everyone who still waits for an answer.
    pub fn into_callers(self) -> impl Iterator<Item = Caller> {
        let appended = self.appended.into_iter().map(|appended| appended.caller);
        let queued = self.queue.into_iter().map(|queued| queued.caller);
        appended.chain(queued)
    }

    /// Takes whoever waits for the answer to the entry with this index.
    pub fn take_caller(&mut self, index: EntryIndex, now: Now) -> Option<Caller> {
        let appended = self.appended.pop_front_if(|appended| appended.index == index)?;
        if let Some(source) = &appended.source {
            self.sources.note_applied(source, now);
        }
        Some(appended.caller)
    }

    /// Takes a batch or a fence. Batches wait their turn while queries lag, or while their source is ahead of the others.
    pub fn offer(&mut self, caller: Caller, kind: Kind, replica: &mut Replica, machine: &StreamMachine, now: Now) {
        let Kind::Batch(batch) = &kind else {
            self.append_for(caller, None, kind, replica, machine, now);
            return;
        };
        let source = machine.merge.queue_name(&batch.producer);
        let is_empty = source.is_some() && EventBatch::unpack(&batch.events, 0).is_ok();
        // A binding's word that a partition is idle does not end the stream's silence.
        if !is_empty {
            self.last_batch_at = now.steady;
        }
        // The batches of sources that are ahead must not crowd out the one that they wait for.
        let is_needed = |source: &str| !machine.merge.is_ahead(&batch.producer) && !self.sources.has_queued(source);
        let is_full = self.queue.len() >= MAX_QUEUED_BATCHES || self.queued_bytes > MAX_QUEUED_BYTES;
        if is_full && !source.is_some_and(is_needed) {
            let status = Status::resource_exhausted("too many batches wait for this stream; send again");
            self.refused.push((caller, status));
            return;
        }
        if let Some(source) = source {
            self.sources.note_queued(source);
        }
        self.queued_bytes += kind.encoded_len();
        self.queue.push_back(Queued {
            is_empty,
            caller,
            kind,
            since: now.steady,
            source: source.map(str::to_owned),
        });
    }

    /// Appends the waiting batches that may go, and refuses those that have waited too long. None may go while the stream is
    /// too far past `checkpointed`.
    pub fn drain(&mut self, checkpointed: Option<Position>, replica: &mut Replica, machine: &StreamMachine, now: Now) {
        if machine.settings.stamp_on_arrival && self.clock.is_doubtful(now) {
            return;
        }
        let lag = checkpointed.map_or(0, |checkpointed| machine.position().events_since(checkpointed));
        let is_lagging = lag > self.tuning.max_lag;
        let mut place = 0;
        while let Some(queued) = self.queue.get(place) {
            let must_wait = is_lagging || self.is_held_back(place, machine);
            if must_wait && now.since(queued.since) <= MAX_QUEUE_TIME {
                if is_lagging {
                    return;
                }
                place += 1;
                continue;
            }
            let queued = self.dequeue(place, now);
            if must_wait {
                let reason = if is_lagging {
                    lag_reason(lag, machine)
                } else {
                    merge_reason(machine)
                };
                self.refused.push((queued.caller, Status::resource_exhausted(reason)));
            } else {
                self.append_for(queued.caller, queued.source, queued.kind, replica, machine, now);
            }
        }
    }

    /// Whether the batch at `place` must wait for the merge. A producer's batches keep their order.
    fn is_held_back(&self, place: usize, machine: &StreamMachine) -> bool {
        let queued = &self.queue[place];
        let Some(source) = &queued.source else { return false };
        if !self.sources.has_room_in_log(source) {
            return true;
        }
        // An empty batch may be what lets the merge go on, as when it ends the input or a binding begins anew.
        if queued.is_empty {
            return self
                .queue
                .range(..place)
                .any(|earlier| earlier.producer() == queued.producer());
        }
        machine.merge.is_ahead(source)
    }

    fn dequeue(&mut self, place: usize, now: Now) -> Queued {
        let queued = self.queue.remove(place).expect("the queue has a batch there");
        self.queued_bytes -= queued.kind.encoded_len();
        if let Some(source) = &queued.source {
            self.sources.note_dequeued(source, now);
        }
        queued
    }

    /// Appends the barriers that the log does not have yet, in order.
    pub fn append_barriers(&mut self, barriers: &[Barrier], replica: &mut Replica, machine: &StreamMachine, now: Now) {
        let first_new = barriers.partition_point(|barrier| barrier.index() <= self.last_barrier);
        for barrier in &barriers[first_new..] {
            let appended = self.append(Kind::Barrier(barrier.clone()), replica, machine, now);
            if appended.is_none() {
                return;
            }
            self.last_barrier = barrier.index();
        }
    }

    /// Logs what the passing of time calls for. No query needs the log up to `needed_after`.
    pub fn tick(&mut self, needed_after: Option<Position>, replica: &mut Replica, machine: &StreamMachine, now: Now) {
        if self.owes_restart_point {
            self.append_fence(replica, machine, now);
        }
        let tick_time = if self.clock.is_doubtful(now) {
            None
        } else {
            Some(self.clock.tick(machine, now))
        };
        // A barrier that is still to be applied may begin a query version that needs more of the log.
        if let Some(needed_after) = needed_after
            && self.last_barrier <= machine.last_barrier
            && self.trims.is_due(now, TRIM_INTERVAL)
            && machine.expired_points(self.clock.trim(now), needed_after) > 0
        {
            self.append(Kind::Trim(needed_after.0), replica, machine, now);
        }
        if !replica.is_settled() {
            return;
        }
        if let Some(lull) = self
            .sources
            .due_lull(&machine.merge, machine.settings.idle_timeout, now)
        {
            self.append(Kind::Lull(lull), replica, machine, now);
            return;
        }
        if !self.queue.is_empty() || machine.merge.held() > 0 {
            return;
        }
        let silence = now.since(self.last_batch_at);
        let idle_timeout = machine.settings.idle_timeout.0;
        let has_clock = machine.admission.clock() != Millis::NEVER || machine.admission.held() > 0;
        let is_idle = idle_timeout > 0 && has_clock && !machine.mid_file && silence.as_millis() as i64 >= idle_timeout;
        if machine.admission.waiting() > 0 && !machine.mid_file && silence >= SILENCE {
            self.append(Kind::Silence(Nothing {}), replica, machine, now);
        } else if (is_idle || machine.settings.stamp_on_arrival)
            && tick_time.is_some_and(|time| time.distance_to(machine.idle_since) >= TICK_INTERVAL)
            && self.ticks.is_due(now, LEAST_TICK_INTERVAL)
        {
            self.append(Kind::Tick(Nothing {}), replica, machine, now);
        }
    }

    /// Appends a fence that no caller waits for, and returns its index.
    pub fn append_fence(&mut self, replica: &mut Replica, machine: &StreamMachine, now: Now) -> Option<EntryIndex> {
        self.append(Kind::Fence(String::new()), replica, machine, now)
    }

    fn append_for(
        &mut self,
        caller: Caller,
        source: Option<String>,
        kind: Kind,
        replica: &mut Replica,
        machine: &StreamMachine,
        now: Now,
    ) {
        let Some(index) = self.append(kind, replica, machine, now) else {
            let status = Status::unavailable("the stream's log takes no entries now; send again");
            self.refused.push((caller, status));
            return;
        };
        if let Some(source) = &source {
            self.sources.note_appended(source);
        }
        self.appended.push_back(Appended { index, caller, source });
    }

    fn append(&mut self, kind: Kind, replica: &mut Replica, machine: &StreamMachine, now: Now) -> Option<EntryIndex> {
        let wall = self.clock.time_of(&kind, machine, now);
        let is_due = self.is_restart_point_due(machine, now);
        let restart_point = is_due && self.clock.suits_restart_point(wall, now);
        let record = Record {
            wall: wall.0,
            kind: Some(kind),
            restart_point,
        }
        .encode_to_vec();
        let len = record.len() as u64;
        let index = replica.propose(record)?;
        self.bytes += len;
        self.owes_restart_point = is_due && !restart_point;
        if restart_point {
            self.bytes = 0;
            self.last_point_wall = wall;
        }
        Some(EntryIndex(index))
    }

    fn is_restart_point_due(&self, machine: &StreamMachine, now: Now) -> bool {
        // A snapshot holds the held events and the latest keys, so with many of them it pays to take fewer.
        let snapshot_bytes = machine.merge.held_bytes() + machine.admission.held_bytes() + 8 * machine.seen.order.len();
        let spacing = self.tuning.segment_bytes.max(snapshot_bytes as u64);
        // Retention by age drops whole stretches between restart points, so a slow stream needs them by age too.
        let age = self.clock.restart_point(now) - self.last_point_wall;
        let is_overdue = age > Millis(machine.settings.retain_for.0 / 8).max(Millis::seconds(1));
        self.bytes >= spacing || is_overdue
    }
}

fn lag_reason(lag: u64, machine: &StreamMachine) -> String {
    let name = &machine.name;
    format!("the queries on stream {name} are {lag} events behind; send again, or add workers")
}

fn merge_reason(machine: &StreamMachine) -> String {
    let name = &machine.name;
    match machine.merge.awaited().find(|source| !source.name.is_empty()) {
        Some(source) => format!("stream {name} waits for its source {}, which is behind", source.name),
        None => format!("stream {name} merges its sources, and this one is ahead"),
    }
}
