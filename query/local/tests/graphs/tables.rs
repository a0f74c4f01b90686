//! Joins with a table that changes, and crossings, against their definitions: on any workers, from any cursor, and through
//! snapshots.

use crate::support::seeds;
use gridtide_cells::table::table_key;
use gridtide_local::{LocalQuery, StaticGraphs};
use gridtide_model::{GraphCursor, GraphResult, Position, Tally};
use gridtide_plans::{Budget, Pause, Place, Plan, Rests, Runner, Selector, Start};
use gridtide_rdf::projected_batch::ProjectedBatch;
use gridtide_rdf::statics::{GraphVersion, StaticGraph};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};
use gridtide_testkit::sql::{self, Shown};
use std::sync::Arc;

const EVENTS: usize = 90;

struct Case {
    plan: Arc<Plan>,
    rows: Vec<sql::Row>,
    /// A version's index in the catalogue is the number of events before it.
    versions: Vec<(usize, sql::Table)>,
    /// For each version, whether it only adds rows to the one before, and is stored so.
    appends: Vec<bool>,
    expected: Vec<Shown>,
}

impl Case {
    fn random(rng: &mut Pcg64, is_crossings: bool) -> Case {
        let rows = sql::rows(rng, EVENTS, true);
        let mut versions = vec![(0, sql::Table::random(rng))];
        let mut appends = vec![false];
        for first in (0..EVENTS).step_by(15) {
            let mut table = sql::Table::random(rng);
            let is_appended = rng.random_bool(0.7);
            if is_appended {
                table.0.truncate(3);
                table.0.splice(..0, versions[versions.len() - 1].1.0.clone());
            }
            versions.push((first + rng.random_range(1..15), table));
            appends.push(is_appended);
        }
        let (text, expected) = if is_crossings {
            let crossings = sql::Crossings::random(rng, "a");
            let expected = crossings.results(&rows, &versions);
            (crossings.text, expected)
        } else {
            let query = sql::query_with_table(rng, &["a"]);
            let expected = sql::results_with_table(&query, std::slice::from_ref(&rows), &versions);
            (query.text, expected)
        };
        Case {
            plan: Plan::parse(&text).unwrap_or_else(|error| panic!("{error}")),
            rows,
            versions,
            appends,
            expected,
        }
    }

    fn statics(&self) -> StaticGraphs {
        let version = |(first, table): &(usize, sql::Table)| GraphVersion {
            index: *first as u64,
            ..table.version()
        };
        let mut versions: Vec<GraphVersion> = self.versions.iter().map(version).collect();
        for number in (0..versions.len()).filter(|number| self.appends[*number]) {
            let [before, after] = [number - 1, number].map(|number| &self.versions[number].1.0);
            versions[number].added = sql::Table(after[before.len()..].to_vec()).version().added;
            versions[number].is_whole = false;
        }
        [(table_key(sql::TABLE), StaticGraph { versions })].into()
    }

    /// For the events of each version, a projected batch for each share.
    fn batches(&self, shares: u32) -> Vec<Vec<ProjectedBatch>> {
        let events = sql::batch(&self.rows);
        let mut selector = Selector::new(&self.plan, 0, shares);
        let ends = self.versions[1..].iter().map(|(first, _)| *first).chain([EVENTS]);
        let project = |((first, _), end): (&(usize, sql::Table), usize)| {
            let place = Place {
                after: Position::START,
                tally: Tally {
                    statics: *first as u64,
                    ..Tally::default()
                },
                ends: true,
                ..Place::default()
            };
            selector.select(&events, *first..end, place)
        };
        self.versions.iter().zip(ends).map(project).collect()
    }

    fn run(&self, shares: u32, after: GraphCursor) -> Vec<GraphResult> {
        let start = Start {
            shares,
            after,
            ..Start::default()
        };
        let mut query = LocalQuery::new(&self.plan, &start, Budget::default());
        for batches in self.batches(query.shares()) {
            query.offer(0, batches);
        }
        let statics = self.statics();
        let mut results = Vec::new();
        while query.run(&statics, &mut results).unwrap() == Pause::Busy {}
        results
    }

    /// One share's results, and the chunks of its first snapshot with their cursor. `parts` are loaded first.
    fn run_share(&self, start: Start, parts: &[Part], rests: Rests) -> (Vec<GraphResult>, Option<Part>) {
        let mut runner = Runner::new(&self.plan, &start, Budget::default());
        for (_, chunks) in parts {
            let mut chunks = chunks.iter().cloned();
            runner.load(&mut || Ok(chunks.next().unwrap())).unwrap();
        }
        runner.set_rests(rests);
        for mut batches in self.batches(start.shares) {
            runner.offer(0, batches.remove(start.share as usize));
        }
        let statics = self.statics();
        let mut results = Vec::new();
        let mut part = None;
        loop {
            match runner.run(&mut results).unwrap() {
                Pause::Busy => {}
                Pause::Statics(version) => {
                    let selected = self.plan.select_statics(runner.statics(), version, &statics);
                    runner.supply(version, Some(&selected.unwrap())).unwrap();
                }
                Pause::Rest => {
                    let saved = runner.save().unwrap();
                    part.get_or_insert((saved.cursor, saved.chunks.map(Result::unwrap).collect()));
                }
                _ => return (results, part),
            }
        }
    }
}

type Part = (GraphCursor, Vec<Vec<u8>>);

fn shown_after(results: &[GraphResult], cursor: GraphCursor) -> Vec<Shown> {
    sql::shown(&results[results.partition_point(|result| result.cursor <= cursor)..])
}

#[test]
fn joins_and_crossings_agree_with_brute_force_while_their_table_changes() {
    let seeds = 3 * seeds();
    let mut with_rows = 0;
    for seed in 0..seeds {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let case = Case::random(rng, seed % 3 == 0);
        let text = case.plan.text();
        with_rows += u64::from(case.expected.iter().any(|(_, rows)| !rows.is_empty()));
        let whole = case.run(1, GraphCursor::start_of(0));
        let found = sql::shown(&whole);
        let difference = found
            .iter()
            .zip(&case.expected)
            .find(|(found, expected)| found != expected);
        assert!(found == case.expected, "seed {seed}: {text}\n{difference:?}");

        let after = whole
            .get(rng.random_range(0..20))
            .map_or(GraphCursor::start_of(0), |result| result.cursor);
        let split = case.run(rng.random_range(2..5), after);
        assert!(sql::shown(&split) == shown_after(&whole, after), "seed {seed}: {text}");
    }
    assert!(with_rows > seeds * 2 / 3, "only {with_rows} have rows");
}

#[test]
fn any_workers_go_on_from_the_parts_of_a_snapshot() {
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let case = Case::random(rng, seed % 2 == 0);
        let most_shares = if case.plan.has_snapshots_in_shares() { 4 } else { 1 };
        let mut starts = |after: GraphCursor| {
            let shares = rng.random_range(1..=most_shares);
            (0..shares).map(move |share| Start {
                share,
                shares,
                after,
                ..Start::default()
            })
        };
        let rests = Rests::Every(1 + seed % 80);
        let take_part = |start: Start| case.run_share(start, &[], rests).1.expect("there is such an event");
        let parts: Vec<Part> = starts(GraphCursor::start_of(0)).map(take_part).collect();
        let after = parts[0].0;
        assert!(parts.iter().all(|(cursor, _)| *cursor == after), "seed {seed}");

        let resume = |start: Start| case.run_share(start, &parts, Rests::Never).0;
        let mut results: Vec<GraphResult> = starts(after).flat_map(resume).collect();
        results.sort_by_key(|result| result.cursor);
        let whole = case.run(1, GraphCursor::start_of(0));
        assert!(
            sql::shown(&results) == shown_after(&whole, after),
            "seed {seed}: {}",
            case.plan.text()
        );
    }
}
