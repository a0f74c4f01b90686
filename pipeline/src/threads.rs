//! The caller's thread routes, a pool of threads plays the workers, and one more merges and prints.

use crossbeam_channel::{Receiver, Sender, bounded};
use gridtide_coordinator::Merger;
use gridtide_engine::{CellQuery, Change, Position, QueryResult, TripBatch, Update};
use gridtide_ingest::Router;
use gridtide_output::Sink;
use gridtide_worker::Operator;
use std::io;
use std::num::NonZeroUsize;
use std::thread;

const ROUNDS_IN_FLIGHT: usize = 2;
/// Bounds a round's memory however many queries and workers there are.
const MAX_ROUTED_PER_ROUND: usize = 128 * 1024;

/// Queries over one stream.
pub struct Plan {
    /// Each with its number in the sink, where it must have begun.
    pub queries: Vec<(usize, CellQuery)>,
    pub workers: NonZeroUsize,
    /// Results up to here only prime the sink.
    pub after: Position,
}

/// Takes a stream's accepted trips.
pub struct Feeder {
    routers: Vec<Router>,
    trips_per_round: usize,
    /// Operator n, counting through each query's workers in turn, is on thread n modulo their number.
    threads: Vec<Sender<Vec<Vec<Update>>>>,
    /// Announces each round to the merge, with the time its trips were read.
    rounds: Sender<i64>,
}

impl Feeder {
    /// Feeds the trips that follow position `after`. False once the sink has failed, which [`run`] then reports.
    pub fn feed(&mut self, trips: &TripBatch, after: Position, read_at_micros: i64) -> bool {
        for start in (0..trips.len()).step_by(self.trips_per_round) {
            let rows = start..trips.len().min(start + self.trips_per_round);
            let route = |router: &mut Router| {
                let mut round = router.new_round(rows.len());
                router.route(trips, after, rows.clone(), &mut round);
                round
            };
            let shares = deal(self.routers.iter_mut().flat_map(route), self.threads.len());
            if !(self.threads.iter().zip(shares).all(|(thread, share)| thread.send(share).is_ok())
                && self.rounds.send(read_at_micros).is_ok())
            {
                return false;
            }
        }
        true
    }
}

fn deal<T>(items: impl Iterator<Item = T>, hands: usize) -> Vec<Vec<T>> {
    let mut dealt: Vec<Vec<T>> = (0..hands).map(|_| Vec::new()).collect();
    items.enumerate().for_each(|(index, item)| dealt[index % hands].push(item));
    dealt
}

/// Runs `plan` over what `supply` feeds, and returns when `sink` has had every result.
/// Results are in order of position and then of query, whatever the batches and workers.
pub fn run<T>(plan: &Plan, sink: &mut dyn Sink, supply: impl FnOnce(&mut Feeder) -> T) -> io::Result<T> {
    let workers = plan.workers.get();
    let queries = || plan.queries.iter().map(|(_, query)| query);
    let operators = queries().flat_map(|query| (0..workers).map(|_| Operator::new(query)));
    let threads = thread::available_parallelism().map_or(1, usize::from).min(plan.queries.len() * workers);
    thread::scope(|scope| {
        let start = |operators: Vec<Operator>| {
            let ((updates, inbox), (outbox, changes)) = (bounded(ROUNDS_IN_FLIGHT), bounded(ROUNDS_IN_FLIGHT));
            thread::Builder::new()
                .name("operate".into())
                .spawn_scoped(scope, move || operate(operators, &inbox, &outbox))?;
            Ok((updates, changes))
        };
        let (threads, changes): (Vec<_>, Vec<_>) =
            deal(operators, threads).into_iter().map(start).collect::<io::Result<_>>()?;
        let (rounds, announced) = bounded(ROUNDS_IN_FLIGHT);
        let merging = thread::Builder::new()
            .name("merge".into())
            .spawn_scoped(scope, move || merge(plan, &announced, &changes, sink))?;

        let owners = std::array::from_fn(|shard| shard % workers);
        let fair_share = (MAX_ROUTED_PER_ROUND / plan.queries.len().max(1) / workers).max(64);
        let trips_per_round = queries().map(CellQuery::trips_per_round).fold(fair_share, usize::min);
        let routers = queries().map(|query| Router::new(query, owners, workers)).collect();
        let supplied = supply(&mut Feeder { routers, trips_per_round, threads, rounds });
        merging.join().expect("the merge does not panic").map(|()| supplied)
    })
}

fn operate(mut operators: Vec<Operator>, inbox: &Receiver<Vec<Vec<Update>>>, outbox: &Sender<Vec<Vec<Change>>>) {
    for round in inbox {
        if outbox
            .send(operators.iter_mut().zip(round).map(|(operator, updates)| operator.process(&updates)).collect())
            .is_err()
        {
            return;
        }
    }
}

fn merge(
    plan: &Plan,
    announced: &Receiver<i64>,
    threads: &[Receiver<Vec<Vec<Change>>>],
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let mut mergers: Vec<Merger> = plan.queries.iter().map(|(_, query)| Merger::new(query.k)).collect();
    let mut results: Vec<(usize, QueryResult)> = Vec::new();
    for read_at_micros in announced {
        let mut shares: Vec<_> =
            threads.iter().map(|thread| thread.recv().expect("operators do not panic").into_iter()).collect();
        let mut operators = (0..).map_while(|operator| shares[operator % threads.len()].next());
        for (merger, (number, _)) in mergers.iter_mut().zip(&plan.queries) {
            let round = operators.by_ref().take(plan.workers.get()).reduce(|all, changes| [all, changes].concat());
            merger.merge(round.unwrap_or_default(), read_at_micros, |result| results.push((*number, result.clone())));
        }
        results.sort_by_key(|(_, result)| result.cause.position);
        for (number, result) in results.drain(..) {
            if result.cause.position > plan.after { sink.result(number, &result)? } else { sink.prime(number, &result) }
        }
        if announced.is_empty() {
            sink.flush()?;
        }
    }
    sink.flush()
}
