//! The caller's thread routes, a pool of threads plays the workers, and one more merges and prints. A small round that
//! finds them idle is done by the caller, since waking a thread takes longer.

use crossbeam_channel::{Receiver, Sender, bounded};
use gridtide_cells::{CellQuery, Change, Merger, Operator, QueryResult, Router, Updates};
use gridtide_formats::output::Sink;
use gridtide_model::{EventBatch, Position};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::{io, thread};

const ROUNDS_IN_FLIGHT: usize = 2;
/// Bounds a round's memory however many queries and workers there are.
const MAX_ROUTED_PER_ROUND: usize = 128 * 1024;
/// A round is small up to this many trips, times the operators that they go to.
const SMALL_ROUND: usize = 256;

/// One thread's part of a round: something for each of its operators.
type Share<T> = Vec<T>;

/// Queries over one stream.
pub struct Plan {
    /// Each query with its number in the sink, where it must have begun.
    pub queries: Vec<(usize, CellQuery)>,
    pub workers: NonZeroUsize,
    /// Results up to here only prime the sink.
    pub after: Position,
}

/// The stages that follow routing. Rounds pass through them in order, whichever thread takes them.
struct Stages<'a> {
    /// Operator n, counting through each query's workers in turn, is on thread n modulo their number.
    operators: Vec<Mutex<Vec<Operator>>>,
    merge: Mutex<Merge<'a>>,
    rounds_in_flight: AtomicUsize,
}

fn lock<T>(stage: &Mutex<T>) -> MutexGuard<'_, T> {
    stage.lock().expect("a stage does not panic")
}

fn operate(operators: &Mutex<Vec<Operator>>, share: Share<Updates>) -> Share<Vec<Change>> {
    lock(operators)
        .iter_mut()
        .zip(share)
        .map(|(operator, updates)| operator.process(&updates))
        .collect()
}

/// Takes a stream's accepted trips.
pub struct Feeder<'a, 'b> {
    routers: Vec<Router>,
    trips_per_round: usize,
    trips_in_small_round: usize,
    stages: &'a Stages<'b>,
    threads: Vec<Sender<Share<Updates>>>,
    /// Announces each round to the merge, with the time its trips were read.
    rounds: Sender<i64>,
}

impl Feeder<'_, '_> {
    /// Feeds the trips that follow position `after`. False once the sink has failed, which [`run`] then reports.
    pub fn feed(&mut self, trips: &EventBatch, after: Position, read_at_micros: i64) -> bool {
        for start in (0..trips.len()).step_by(self.trips_per_round) {
            let rows = start..trips.len().min(start + self.trips_per_round);
            let shares = self.route(trips, after, rows);
            let is_small = trips.len() <= self.trips_in_small_round;
            let is_taken = if is_small && self.stages.rounds_in_flight.load(Ordering::Acquire) == 0 {
                self.do_round_here(shares, read_at_micros)
            } else {
                self.send_round(shares, read_at_micros)
            };
            if !is_taken {
                return false;
            }
        }
        true
    }

    /// Each thread's share of the round that has these `rows` of `trips`.
    fn route(&mut self, trips: &EventBatch, after: Position, rows: Range<usize>) -> Vec<Share<Updates>> {
        let route = |router: &mut Router| {
            let mut round = router.new_round();
            router.route(trips, after, rows.clone(), &mut round);
            round
        };
        round_robin(self.routers.iter_mut().flat_map(route), self.threads.len())
    }

    /// Does a round on the caller's thread, which needs the other threads to be idle. False once the sink has failed.
    fn do_round_here(&self, shares: Vec<Share<Updates>>, read_at_micros: i64) -> bool {
        let mut merge = lock(&self.stages.merge);
        let mut changes = Vec::with_capacity(shares.len());
        for (operators, share) in self.stages.operators.iter().zip(shares) {
            changes.push(operate(operators, share));
        }
        merge.take(changes, read_at_micros, || true)
    }

    /// Hands a round to the other threads. False if they have stopped, as they do once the sink has failed.
    fn send_round(&self, shares: Vec<Share<Updates>>, read_at_micros: i64) -> bool {
        self.stages.rounds_in_flight.fetch_add(1, Ordering::Relaxed);
        for (thread, share) in self.threads.iter().zip(shares) {
            if thread.send(share).is_err() {
                return false;
            }
        }
        self.rounds.send(read_at_micros).is_ok()
    }
}

/// Spreads `items` over `count` lists. Item n goes to list n modulo `count`.
fn round_robin<T>(items: impl Iterator<Item = T>, count: usize) -> Vec<Vec<T>> {
    let mut lists: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
    for (index, item) in items.enumerate() {
        lists[index % count].push(item);
    }
    lists
}

/// Runs `plan` over what `supply` feeds, and returns when `sink` has had every result.
/// Results are in order of position and then of query, whatever the batches and workers.
pub fn run<T>(plan: &Plan, sink: &mut dyn Sink, supply: impl FnOnce(&mut Feeder) -> T) -> io::Result<T> {
    let workers = plan.workers.get();
    let queries = || plan.queries.iter().map(|(_, query)| query);
    let operators = queries().flat_map(|query| (0..workers).map(|_| Operator::new(query)));
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(plan.queries.len() * workers);
    let mergers = queries().map(|query| Merger::new(query.k)).collect();
    let stages = &Stages {
        operators: round_robin(operators, threads).into_iter().map(Mutex::new).collect(),
        merge: Mutex::new(Merge {
            plan,
            mergers,
            sink,
            failure: None,
        }),
        rounds_in_flight: AtomicUsize::new(0),
    };
    let supplied = thread::scope(|scope| {
        let mut feeder = start_threads(scope, plan, stages)?;
        io::Result::Ok(supply(&mut feeder))
    })?;
    let mut merge = lock(&stages.merge);
    if let Some(failure) = merge.failure.take() {
        return Err(failure);
    }
    merge.sink.flush()?;
    Ok(supplied)
}

/// Starts the threads that operate and the thread that merges. They end once the feeder is dropped.
fn start_threads<'scope, 'sink>(
    scope: &'scope thread::Scope<'scope, '_>,
    plan: &Plan,
    stages: &'scope Stages<'sink>,
) -> io::Result<Feeder<'scope, 'sink>> {
    let mut threads = Vec::new();
    let mut changes = Vec::new();
    for operators in &stages.operators {
        let (update_sender, update_receiver) = bounded(ROUNDS_IN_FLIGHT);
        let (change_sender, change_receiver) = bounded(ROUNDS_IN_FLIGHT);
        let work = move || operate_rounds(operators, &update_receiver, &change_sender);
        thread::Builder::new()
            .name("operate".into())
            .spawn_scoped(scope, work)?;
        threads.push(update_sender);
        changes.push(change_receiver);
    }
    let (rounds, announced) = bounded(ROUNDS_IN_FLIGHT);
    let merge = move || merge_rounds(stages, &announced, &changes);
    thread::Builder::new().name("merge".into()).spawn_scoped(scope, merge)?;

    let workers = plan.workers.get();
    let queries = || plan.queries.iter().map(|(_, query)| query);
    let owners = std::array::from_fn(|shard| shard % workers);
    let operators = plan.queries.len().max(1) * workers;
    let fair_share = (MAX_ROUTED_PER_ROUND / operators).max(64);
    Ok(Feeder {
        routers: queries().map(|query| Router::new(query, owners, workers)).collect(),
        trips_per_round: queries().map(CellQuery::trips_per_round).fold(fair_share, usize::min),
        trips_in_small_round: SMALL_ROUND / operators,
        stages,
        threads,
        rounds,
    })
}

fn operate_rounds(
    operators: &Mutex<Vec<Operator>>,
    updates: &Receiver<Share<Updates>>,
    changes: &Sender<Share<Vec<Change>>>,
) {
    for share in updates {
        if changes.send(operate(operators, share)).is_err() {
            return;
        }
    }
}

fn merge_rounds(stages: &Stages, announced: &Receiver<i64>, threads: &[Receiver<Share<Vec<Change>>>]) {
    for read_at_micros in announced {
        let shares = threads
            .iter()
            .map(|thread| thread.recv().expect("operators do not panic"))
            .collect();
        if !lock(&stages.merge).take(shares, read_at_micros, || announced.is_empty()) {
            return;
        }
        stages.rounds_in_flight.fetch_sub(1, Ordering::Release);
    }
}

struct Merge<'a> {
    plan: &'a Plan,
    mergers: Vec<Merger>,
    sink: &'a mut dyn Sink,
    failure: Option<io::Error>,
}

impl Merge<'_> {
    /// Gives the sink a round's results, and flushes it if no round is to follow at once. False once the sink has
    /// failed.
    fn take(&mut self, shares: Vec<Share<Vec<Change>>>, read_at_micros: i64, is_last: impl FnOnce() -> bool) -> bool {
        let results = self.results_of(shares, read_at_micros);
        if self.failure.is_none() {
            self.failure = self.write(results, is_last).err();
        }
        self.failure.is_none()
    }

    /// Merges a round's changes into results, each with its query's number, in order of position and then of query.
    fn results_of(&mut self, shares: Vec<Share<Vec<Change>>>, read_at_micros: i64) -> Vec<(usize, QueryResult)> {
        let threads = shares.len();
        let mut results = Vec::new();
        let mut shares: Vec<_> = shares.into_iter().map(Vec::into_iter).collect();
        // Undoes `round_robin`, so each query's workers come one after another.
        let mut operators = (0..).map_while(|operator| shares[operator % threads].next());
        for (merger, (number, _)) in self.mergers.iter_mut().zip(&self.plan.queries) {
            let round = operators
                .by_ref()
                .take(self.plan.workers.get())
                .reduce(|all, changes| [all, changes].concat());
            merger.merge(round.unwrap_or_default(), read_at_micros, |result| {
                results.push((*number, result.clone()))
            });
        }
        results.sort_by_key(|(_, result)| result.cause.position);
        results
    }

    fn write(&mut self, results: Vec<(usize, QueryResult)>, is_last: impl FnOnce() -> bool) -> io::Result<()> {
        for (number, result) in results {
            if result.cause.position > self.plan.after {
                self.sink.result(number, &result)?;
            } else {
                self.sink.prime(number, &result);
            }
        }
        if is_last() {
            self.sink.flush()?;
        }
        Ok(())
    }
}
