//! SQL against its definition, on any number of workers and through snapshots.

use crate::support::{run, seeds};
use gridtide_local::GraphOptions;
use gridtide_model::{EventBatch, GraphResult, Position};
use gridtide_plans::{Budget, Pause, Place, Plan, Rests, Runner, Selector, Start};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};
use gridtide_testkit::sql;
use std::time::Duration;

/// The streams' rows in batches of random sizes, interleaved at random.
pub fn batches<'a>(rng: &mut Pcg64, names: &[&'a str], streams: &[Vec<sql::Row>]) -> Vec<(&'a str, EventBatch)> {
    let mut rests: Vec<&[sql::Row]> = streams.iter().map(Vec::as_slice).collect();
    let mut batches = Vec::new();
    while rests.iter().any(|rest| !rest.is_empty()) {
        let source = rng.random_range(0..names.len());
        let size = rng.random_range(0..20).min(rests[source].len());
        batches.push((names[source], sql::batch(rests[source].split_off(..size).unwrap())));
    }
    batches
}

#[test]
fn random_queries_agree_with_brute_force_on_any_workers() {
    let seeds = 3 * seeds();
    let mut with_rows = 0;
    for seed in 0..seeds {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let names = pick(rng, &[&["a"][..], &["a"], &["a"], &["a", "b"]]);
        let query = if seed % 8 == 0 {
            sql::query_with_single_row(rng, names)
        } else {
            sql::query(rng, names)
        };
        let streams: Vec<_> = names.iter().map(|_| sql::rows(rng, 90, true)).collect();
        let expected = sql::results(&query, &streams);
        with_rows += u64::from(expected.iter().any(|(_, rows)| !rows.is_empty()));

        let [whole, split] = [1, rng.random_range(2..5)].map(|shares| {
            let options = GraphOptions {
                shares,
                include_empty: true,
                ..GraphOptions::default()
            };
            let mut outcome = run(&[&query.text], &batches(rng, names, &streams), options);
            assert_eq!(outcome.failures, [], "seed {seed}: {}", query.text);
            outcome.results.remove(&0).unwrap_or_default()
        });
        let found = sql::shown(&whole);
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert!(found == expected, "seed {seed}: {}\n{difference:?}", query.text);
        assert!(
            whole == split,
            "seed {seed}: workers changed the results of {}",
            query.text
        );
    }
    assert!(with_rows > seeds * 4 / 5, "only {with_rows} have rows");
}

/// Runs until the runner asks for input, or rests.
fn drain(runner: &mut Runner, results: &mut Vec<GraphResult>) -> Pause {
    loop {
        match runner.run(results).unwrap() {
            Pause::Busy => {}
            pause => return pause,
        }
    }
}

#[test]
fn a_runner_that_loads_a_snapshot_goes_on_as_the_one_that_saved_it() {
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let query = sql::query(rng, &["a"]);
        let rows = sql::rows(rng, 90, true);
        let plan = Plan::parse(&query.text).unwrap();
        let events = sql::batch(&rows);
        let offer = |runner: &mut Runner, rows: std::ops::Range<usize>| {
            let place = Place {
                ends: true,
                after: Position::START,
                ..Place::default()
            };
            runner.offer(0, Selector::new(&plan, 0, 1).select(&events, rows, place).remove(0));
        };

        let mut results = Vec::new();
        let mut first = Runner::new(&plan, &Start::default(), Budget::default());
        let middle = rng.random_range(1..80);
        offer(&mut first, 0..middle);
        drain(&mut first, &mut results);
        first.set_rests(Rests::WhereverPossible);
        offer(&mut first, middle..90);
        assert_eq!(drain(&mut first, &mut results), Pause::Rest, "seed {seed}");
        let mut saved = first.save().unwrap();
        let after = saved.cursor;

        let mut second = Runner::new(
            &plan,
            &Start {
                after,
                ..Start::default()
            },
            Budget::default(),
        );
        second.load(&mut || saved.chunks.next().unwrap()).unwrap();
        offer(&mut second, middle / 2..90);
        drain(&mut second, &mut results);
        assert!(
            sql::shown(&results) == sql::results(&query, &[rows]),
            "seed {seed}: {}",
            query.text
        );
    }
}

#[test]
fn a_query_that_outgrows_its_budget_fails_alone() {
    let rows = sql::rows(&mut Pcg64::seed_from_u64(1), 5000, false);
    let queries = [
        "SELECT t, count(*) FROM a [RANGE ALL STEP 1s] GROUP BY t LIMIT 1",
        "SELECT count(*) FROM a [RANGE 1s STEP 1s]",
    ];
    let batches: Vec<_> = rows.chunks(100).map(|rows| ("a", sql::batch(rows))).collect();
    let options = GraphOptions {
        budget: Budget::new(100_000, Duration::from_secs(10)),
        ..GraphOptions::default()
    };
    let outcome = run(&queries, &batches, options);
    assert_eq!(outcome.failures.len(), 1);
    assert!(
        outcome.failures[0].1.0.contains("--query-memory"),
        "{:?}",
        outcome.failures
    );
    assert!(outcome.results[&1].len() > 2 * outcome.results[&0].len());
}
