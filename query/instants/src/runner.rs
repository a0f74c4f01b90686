//! One query or one query group on one worker, from projected batches to results.
//!
//! A runner may start anywhere early enough in its streams. Until it reaches the results that are wanted it only moves
//! its windows, and of all the instants before those results it evaluates just the last.

use crate::schedule::Step;
use crate::{Archive, Capture, Evaluator, Failure, Instant, Kept, Occasion, Schedule, SpillStore, guarded};
use gridtide_language::graph::Windowing;
use gridtide_model::{BarrierId, GraphCursor, GraphResult, Millis, ResultKind, WindowSize};
use gridtide_rdf::projected_batch::ProjectedBatch;
use std::collections::VecDeque;
use std::sync::Arc;

/// One call of [`Runner::run`] ends after this many steps of the merge, this much of the evaluator's work, or this many
/// bytes of results. The other jobs on the thread then have their turns.
const MAX_STEPS: usize = 16_384;
const MAX_WORK: u64 = 250_000;
const MAX_RESULT_BYTES: usize = 1 << 20;
/// What a result counts as, besides its table.
const RESULT_OVERHEAD_BYTES: usize = 256;
/// Even without instants, memory is freed once in this many steps.
const STEPS_PER_TIDYING: usize = 256;

/// Why [`Runner::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The runner has more to do.
    Busy,
    /// The runner needs the next projected batch of this source.
    Input(usize),
    /// The runner needs this version of the static graphs.
    Statics(u64),
    /// The runner needs to know the members of its query group as of this barrier.
    MembershipUpdate(u64),
    /// [`Runner::rests`] asks for a pause here, and a snapshot can be taken now.
    Rest,
    Finished,
}

/// Which part of a query version a runner computes.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// The runner's share of a partitioned query's keys, from 0.
    pub share: u32,
    /// How many shares there are.
    pub shares: u32,
    /// Results are wanted after this cursor.
    pub after: GraphCursor,
    /// No result is wanted after this cursor.
    pub until: Option<GraphCursor>,
    /// No result is wanted of an instant up to this time.
    pub quiet_until: Option<Millis>,
    /// The version of the static graphs when the query version began.
    pub statics: u64,
    /// No instant from before this barrier is evaluated, so the first after it gives all its rows. See
    /// [`MemberChange::opens_at`](crate::MemberChange::opens_at), which is the same for a member of a query group.
    pub opens_at: u64,
}

impl Default for Start {
    /// All of a query's first query version.
    fn default() -> Start {
        Start {
            share: 0,
            shares: 1,
            after: GraphCursor::start_of(0),
            until: None,
            quiet_until: None,
            statics: 0,
            opens_at: 0,
        }
    }
}

/// An instant that waits to be evaluated.
struct Due {
    instant: Instant,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// The instant's result is wanted.
    Result,
    /// The next result is compared with it.
    Baseline,
    /// The instant only brings a cumulative evaluator up to date.
    CatchingUp,
}

/// Where a runner pauses for a snapshot to be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rests {
    Never,
    WhereverPossible,
    /// At each multiple of this many events. All shares of a query so pause at the same cursors.
    Every(u64),
}

/// A runner's state, which stays as it is while the runner goes on.
pub struct Saved {
    pub chunks: Capture,
    /// The cursor that the state is as of, and the runner's position in each stream.
    pub cursor: GraphCursor,
    pub positions: Vec<u64>,
}

pub struct Runner<E: Evaluator> {
    start: Start,
    schedule: Schedule<E::Items>,
    pub evaluator: E,
    /// The latest instant before the wanted ones, while the windows fill.
    latest_unwanted: Option<Instant>,
    /// Kept in a snapshot, so that the runner that loads it can give a baseline.
    latest_evaluated: Option<Instant>,
    pub rests: Rests,
    /// The value of `steps` at the last [`Pause::Rest`]. The runner must move on before it rests again.
    rested_at: u64,
    /// Set once the windows have been filled. From then on, every instant is evaluated.
    is_filled: bool,
    /// How many steps of the merge have been taken.
    steps: u64,
    due: VecDeque<Due>,
    through: Option<GraphCursor>,
    is_finished: bool,
    spill_store: Option<Arc<dyn SpillStore>>,
}

impl<E: Evaluator> Runner<E> {
    pub fn new(evaluator: E, windowing: Windowing, start: &Start) -> Runner<E> {
        Runner {
            start: *start,
            schedule: Schedule::new(windowing, || evaluator.new_items(), start.after.epoch),
            evaluator,
            latest_unwanted: None,
            latest_evaluated: None,
            rests: Rests::Never,
            rested_at: 0,
            is_filled: false,
            steps: 0,
            due: VecDeque::new(),
            through: None,
            is_finished: false,
            spill_store: None,
        }
    }

    /// Gives a new runner a place for what outgrows its memory. Without one, it fails at its budget.
    pub fn spill_to(&mut self, store: Arc<dyn SpillStore>) {
        self.evaluator.spill_to(store.clone());
        self.spill_store = Some(store);
    }

    /// How many small steps the runner has taken.
    pub fn work(&self) -> u64 {
        self.evaluator.work() + self.steps
    }

    /// How much the runner's windows hold, and its memory.
    pub fn size(&self) -> WindowSize {
        self.evaluator.size(&self.schedule)
    }

    pub fn offer(&mut self, source: usize, projected_batch: ProjectedBatch) {
        self.schedule.sources[source].offer(projected_batch);
    }

    /// The query version has no more of this source.
    pub fn close(&mut self, source: usize) {
        self.schedule.sources[source].close();
    }

    /// All results up to here have been given. None while the windows fill.
    pub fn through(&self) -> Option<GraphCursor> {
        self.through
    }

    /// How many of a source's projected batches the runner is done with, and its position in that stream.
    pub fn progress(&self, source: usize) -> (u64, u64) {
        let source = &self.schedule.sources[source];
        (source.used, source.position)
    }

    /// Whether the runner has given all results of the projected batches that it is done with.
    pub fn is_settled(&self) -> bool {
        self.due.is_empty() && !self.schedule.is_ending()
    }

    /// Does a bounded piece of work. Results from before a failure are good.
    pub fn run(&mut self, results: &mut Vec<GraphResult>) -> Result<Pause, Failure> {
        guarded(|| self.run_unguarded(results))
    }

    fn run_unguarded(&mut self, results: &mut Vec<GraphResult>) -> Result<Pause, Failure> {
        let mut bytes = 0;
        let mut pause = None;
        let last_work = self.evaluator.work() + MAX_WORK;
        for step in 0.. {
            if let Some(interruption) = self.evaluate_due(results, &mut bytes)? {
                return Ok(interruption);
            }
            if self.is_filled {
                let reached = self.schedule.through.max(self.start.after);
                self.through = Some(self.start.until.map_or(reached, |until| reached.min(until)));
            }
            if step % STEPS_PER_TIDYING == 0 || pause.is_some() {
                self.tidy()?;
            }
            let has_done_enough = step >= MAX_STEPS || bytes >= MAX_RESULT_BYTES || self.evaluator.work() > last_work;
            if self.is_finished || pause.is_some() || has_done_enough {
                break;
            }
            if self.seeks_rest() && self.is_filled && self.steps > self.rested_at && self.schedule.is_between_events() {
                self.rested_at = self.steps;
                return Ok(Pause::Rest);
            }
            pause = self.advance();
        }
        if self.is_finished {
            return Ok(Pause::Finished);
        }
        Ok(pause.unwrap_or(Pause::Busy))
    }

    #[inline]
    fn seeks_rest(&self) -> bool {
        match self.rests {
            Rests::Never => false,
            Rests::WhereverPossible => true,
            Rests::Every(events) => {
                let position = self.schedule.through.events;
                position > 0 && position.is_multiple_of(events)
            }
        }
    }

    /// Evaluates the instants that are due, and adds the size of their results to `bytes`. Returns a pause if an
    /// instant has to wait, or takes another turn.
    #[inline]
    fn evaluate_due(&mut self, results: &mut Vec<GraphResult>, bytes: &mut usize) -> Result<Option<Pause>, Failure> {
        while let Some(Due { instant, purpose }) = self.due.front() {
            if let Some(pause) = self.evaluator.awaited_for(instant) {
                return Ok(Some(pause));
            }
            let is_evaluation = instant.occasion == Occasion::Evaluation && instant.barrier >= self.start.opens_at;
            if is_evaluation
                && !self
                    .evaluator
                    .step_towards(&self.schedule, instant, *purpose == Purpose::Result)?
            {
                self.tidy()?;
                return Ok(Some(Pause::Busy));
            }
            if let Some(result) = self.emit_next()? {
                self.tidy()?;
                *bytes += result_bytes(&result);
                results.push(result);
            }
        }
        Ok(None)
    }

    /// Takes one step of the merge. Returns a pause if the merge lacks input.
    fn advance(&mut self) -> Option<Pause> {
        let mut pause = None;
        self.steps += 1;
        match self.schedule.step(self.evaluator.context()) {
            Step::Instant(instant) if self.start.until.is_none_or(|until| instant.cursor <= until) => {
                self.consider(instant)
            }
            Step::Instant(_) | Step::Moved => {}
            Step::Starved(source) => pause = Some(Pause::Input(source)),
            Step::Finished => self.is_finished = true,
        }
        let through = self.schedule.through;
        self.is_finished |= self.start.until.is_some_and(|until| through >= until);
        let is_past_quiet = pause.is_some() || self.start.quiet_until.is_none_or(|quiet| through.time > quiet);
        if self.is_finished || (self.schedule.is_past_history() && through >= self.start.after && is_past_quiet) {
            self.finish_filling();
        }
        pause
    }

    /// Queues an instant for evaluation, or while the windows fill, remembers it as the latest.
    fn consider(&mut self, instant: Instant) {
        let is_quiet = self.start.quiet_until.is_some_and(|quiet| instant.cursor.time <= quiet);
        let is_wanted = instant.cursor > self.start.after && !instant.is_history && !is_quiet;
        // A gap or an end of input matters only to the stream that a query makes.
        let feeds_stream = is_wanted && self.evaluator.makes_stream();
        if instant.occasion != Occasion::Evaluation && !feeds_stream {
            return;
        }
        if is_wanted {
            self.finish_filling();
        }
        if self.is_filled {
            let purpose = if is_wanted { Purpose::Result } else { Purpose::Baseline };
            self.due.push_back(Due { instant, purpose });
            return;
        }
        if self.evaluator.is_cumulative() {
            self.due.push_back(Due {
                instant: instant.clone(),
                purpose: Purpose::CatchingUp,
            });
        }
        self.latest_unwanted = Some(instant);
    }

    /// Ends the filling of the windows. The latest instant that was passed over becomes the baseline.
    fn finish_filling(&mut self) {
        self.is_filled = true;
        if let Some(instant) = self.latest_unwanted.take() {
            self.due.push_back(Due {
                instant,
                purpose: Purpose::Baseline,
            });
        }
    }

    /// The result of the first instant that is due, which the evaluator has reached. None if it has no result.
    #[inline]
    fn emit_next(&mut self) -> Result<Option<GraphResult>, Failure> {
        let Due { instant, purpose } = self.due.pop_front().expect("an instant is due");
        let of_kind = |kind: ResultKind| GraphResult {
            kind,
            ..GraphResult::default()
        };
        let mut result = match instant.occasion {
            Occasion::Gap => Some(of_kind(ResultKind::Tick)),
            Occasion::EndOfInput => Some(of_kind(ResultKind::End)),
            Occasion::Evaluation if purpose == Purpose::CatchingUp => None,
            Occasion::Evaluation if instant.barrier < self.start.opens_at => match purpose {
                Purpose::Result => Some(of_kind(ResultKind::Quiet)),
                _ => Some(of_kind(ResultKind::Baseline)),
            },
            Occasion::Evaluation => self.evaluator.emit(&instant, purpose == Purpose::Result)?,
        };
        if let Some(result) = &mut result {
            result.cursor = instant.cursor;
            result.read_at_micros = instant.read_at_micros;
            result.barrier = BarrierId(instant.barrier);
        }
        if instant.occasion == Occasion::Evaluation {
            self.latest_evaluated = Some(instant);
        }
        Ok(result)
    }

    /// Frees what nothing needs any more, and checks what is left against the budget.
    fn tidy(&mut self) -> Result<(), Failure> {
        if let Some(instant) = &self.latest_unwanted {
            self.evaluator.fill_towards(&self.schedule, instant)?;
        }
        let due = self.due.iter().map(|due| &due.instant);
        let waiting = self.latest_unwanted.iter().chain(due);
        self.schedule
            .trim(waiting.map(|instant| &instant.holds[..]), self.evaluator.pinned());
        self.evaluator.tidy(&mut self.schedule)
    }

    /// Captures the runner's state, after [`Pause::Rest`].
    pub fn save(&mut self) -> Result<Saved, Failure> {
        let mut chunks = Capture::default();
        guarded(|| self.archive(&mut Archive::Saving(&mut chunks)))?;
        Ok(Saved {
            chunks,
            cursor: self.schedule.through,
            positions: self.schedule.sources.iter().map(|source| source.position).collect(),
        })
    }

    /// Restores what [`Runner::save`] gave. The runner must be new, be of the same texts, and want its results after
    /// the saved cursor or a later one. Its projected batches may begin anywhere up to the saved positions.
    pub fn load(&mut self, next: &mut dyn FnMut() -> Result<Vec<u8>, Failure>) -> Kept {
        let mut archive = Archive::Loading {
            chunk: Vec::new(),
            used: 0,
            next,
            store: self.spill_store.clone(),
        };
        guarded(|| self.archive(&mut archive))?;
        // Evaluating the latest instant again changes nothing, and gives the baseline.
        self.latest_unwanted.clone_from(&self.latest_evaluated);
        Ok(())
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.latest_evaluated)?;
        self.evaluator.archive(&mut self.schedule, archive)
    }
}

/// What a result counts as towards [`MAX_RESULT_BYTES`].
fn result_bytes(result: &GraphResult) -> usize {
    let members = result.members.iter().map(|own| own.table.len() + RESULT_OVERHEAD_BYTES);
    result.table.len() + RESULT_OVERHEAD_BYTES + members.sum::<usize>()
}
