//! The whole pipeline against the definition of its queries.

use gridtide_cells::{CellQuery, Change, Floor, Merger, Operator, QueryResult, RoundRecord, Router, SHARDS, Updates};
use gridtide_language::parse_query;
use gridtide_local::{Plan, run};
use gridtide_model::{Admission, Boundary, EventBatch, Millis, Position, Settings, Trip};
use gridtide_testkit::random::{self, Pcg64, RngExt, SeedableRng, pick};
use gridtide_testkit::{Collector, brute_force};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

fn batches<'a>(rng: &mut Pcg64, mut trips: &'a [Trip]) -> Vec<&'a [Trip]> {
    let longest = pick(rng, &[1, 7, 100, 1000]);
    std::iter::from_fn(|| trips.split_off(..rng.random_range(1..=longest).min(trips.len().max(1)))).collect()
}

#[test]
fn any_query_on_any_workers_and_batches_agrees_with_brute_force() {
    let mut results = 0;
    for seed in 0..230 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let trips = random::trips(&mut rng, 500);
        let texts: Vec<String> = (0..3).map(|_| random::query(&mut rng, "trips")).collect();
        let queries = texts
            .iter()
            .map(|text| parse_query(text).unwrap())
            .enumerate()
            .collect();
        let plan = Plan {
            queries,
            workers: NonZeroUsize::new(pick(&mut rng, &[1, 2, 3, 8])).unwrap(),
            after: Position(0),
        };

        let mut found = Collector::default();
        let mut admission = Admission::new(&Settings::default());
        run(&plan, &mut found, |feeder| {
            for batch in batches(&mut rng, &trips).into_iter().chain([&[][..]]) {
                admission.admit(&Arc::new(EventBatch::of_trips(batch)), "", 0, Millis::days(30_000));
                admission.reach(if batch.is_empty() {
                    Boundary::EndOfInput
                } else {
                    Boundary::MidFile
                });
                let admitted = admission.take();
                assert!(feeder.feed(&admitted.events, admitted.after, 0));
            }
        })
        .unwrap();

        let accepted = brute_force::accepted(&trips);
        for (number, query) in &plan.queries {
            let expected = brute_force::results(query, &accepted);
            assert!(
                found.0.remove(number).unwrap_or_default() == expected,
                "seed {seed}: {}",
                texts[*number]
            );
            results += expected.len();
        }
    }
    assert!(results > 50_000, "the trips are too dull: {results} results");
}

/// A router, its operators under a random placement, and their merger.
struct Pipeline {
    router: Router,
    owners: [usize; SHARDS],
    operators: Vec<Operator>,
    merger: Merger,
    /// The floor of the last round, and of the next.
    last_floor: Floor,
    floor: Floor,
    /// How many changes the floors have kept back, and how many rounds had to be merged whole.
    withheld: usize,
    recalls: usize,
}

impl Pipeline {
    fn new(query: &CellQuery, restored_through: usize, rng: &mut Pcg64) -> Pipeline {
        let workers = rng.random_range(1..6);
        let owners = [(); SHARDS].map(|()| rng.random_range(0..workers));
        Pipeline {
            router: Router::new(query, owners, workers).resuming_after(Position(restored_through as u64)),
            owners,
            operators: (0..workers).map(|_| Operator::new(query)).collect(),
            merger: Merger::new(query.k),
            last_floor: Floor::NONE,
            floor: Floor::NONE,
            withheld: 0,
            recalls: 0,
        }
    }

    /// Runs one round through the wire formats, and returns its results.
    fn run(&mut self, trips: &EventBatch, rows: Range<usize>) -> Vec<QueryResult> {
        let mut round = self.router.new_round();
        self.router.route(trips, Position(0), rows, &mut round);
        let mut records = Vec::new();
        for (operator, updates) in self.operators.iter_mut().zip(round) {
            let updates = Updates::unpack(&updates.pack()).unwrap();
            records.push(RoundRecord {
                opening: operator.shortlist(),
                changes: operator.process(&updates),
            });
        }
        let through_wire = |changes: Vec<Change>| Change::unpack(&Change::pack(&changes)).unwrap();
        let report = |record: &RoundRecord| through_wire(record.report(self.floor, self.last_floor));
        let reports = records.iter().flat_map(report).collect();
        self.last_floor = self.floor;
        if let Some(results) = self.merger.merge_above(self.floor, reports, 0) {
            let changes = records.iter().flat_map(|record| &record.changes);
            self.withheld += changes.filter(|change| !self.floor.admits(&change.candidate)).count();
            return results;
        }
        self.recalls += 1;
        let whole = records.iter().flat_map(|record| through_wire(record.whole()));
        self.merger.merge_whole(whole.collect(), 0)
    }

    fn restore(&mut self, chunks: &[Vec<u8>]) {
        for (worker, operator) in self.operators.iter_mut().enumerate() {
            for chunk in chunks {
                let changes = operator.restore(chunk, |shard| self.owners[shard.index()] == worker);
                self.merger.merge(changes.unwrap(), 0, |_| {});
            }
            operator.finish_restoring();
        }
    }
}

#[test]
fn any_placement_under_any_floors_gives_the_same_through_the_wire_format() {
    let mut withheld = 0;
    let mut recalls = 0;
    for seed in 0..200 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let trips = brute_force::accepted(&random::trips(&mut rng, 400));
        let query = parse_query(&random::query(&mut rng, "trips")).unwrap();
        let events = EventBatch::of_trips(&trips);
        let mut pipeline = Pipeline::new(&query, 0, &mut rng);
        let mut found = Vec::new();
        let mut done = 0;
        for batch in batches(&mut rng, &trips) {
            found.extend(pipeline.run(&events, done..done + batch.len()));
            done += batch.len();
            // A suggestion may arrive late or not at all, and no floor may change the results.
            match rng.random_range(0..10) {
                0 => pipeline.floor = Floor(pick(&mut rng, &[0, 1, 2, 3, 1000, u64::MAX])),
                1..6 => pipeline.floor = pipeline.merger.suggested_floor(),
                _ => {}
            }
        }
        assert!(found == brute_force::results(&query, &trips), "seed {seed}");
        withheld += pipeline.withheld;
        recalls += pipeline.recalls;
    }
    assert!(
        withheld > 1000 && recalls > 1000,
        "{withheld} changes withheld, {recalls} recalls"
    );
}

#[test]
fn snapshots_go_on_under_any_other_placement() {
    for seed in 0..150 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let trips = brute_force::accepted(&random::trips(&mut rng, 400));
        let query = parse_query(&random::query(&mut rng, "trips")).unwrap();
        let events = EventBatch::of_trips(&trips);
        let saved = rng.random_range(1..trips.len());
        let mut twin_rng = rng.clone();
        let mut first = Pipeline::new(&query, 0, &mut rng);
        first.run(&events, 0..saved);
        let mut twin = Pipeline::new(&query, 0, &mut twin_rng);
        twin.run(&events, 0..saved);
        assert_eq!(first.operators[0].save(), twin.operators[0].save(), "seed {seed}");
        assert_eq!(first.operators[0].size(), twin.operators[0].size(), "seed {seed}");

        let mut second = Pipeline::new(&query, saved, &mut rng);
        second.restore(&first.operators.iter().flat_map(Operator::save).collect::<Vec<_>>());
        if let Some(window) = query.taxi_window() {
            let start = window.start(events.time(saved - 1));
            let first_taxi = events.times().partition_point(|time| *time < start.0);
            second.run(&events, first_taxi..saved);
        }
        let mut expected = brute_force::results(&query, &trips);
        expected.retain(|result| result.cause.position > Position(saved as u64));
        assert!(second.run(&events, saved..trips.len()) == expected, "seed {seed}");
    }
}
