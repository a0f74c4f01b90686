//! A query under ISTREAM that opens at a barrier gives all its rows then, and from there on what it would have anyway.

use crate::support::{group, seeds, show_table, statics};
use gridtide_cells::table::table_key;
use gridtide_local::StaticGraphs;
use gridtide_model::{EventBatch, GraphCursor, GraphResult, ResultKind, Settings, Tally};
use gridtide_plans::{Budget, Constants, MemberChange, MembershipUpdate, Pause, Place, Plan, Runner, Selector, Start};
use gridtide_rdf::statics::StaticGraph;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};
use gridtide_testkit::{graphs, sql};
use std::sync::Arc;

struct Input {
    events: EventBatch,
    statics: StaticGraphs,
    settings: Settings,
}

impl Input {
    /// Runs a plan over the events, each of which comes after a barrier of its own number.
    fn run(&self, plan: &Arc<Plan>, opens_at: u64, members: Vec<MemberChange>) -> Vec<GraphResult> {
        let start = Start {
            opens_at,
            ..Start::default()
        };
        let mut runner = Runner::new(plan, &start, Budget::default());
        if !members.is_empty() {
            let update = MembershipUpdate {
                entries: members,
                as_of: Some(u64::MAX),
            };
            runner.take_membership_update(update).unwrap();
        }
        let mut selector = Selector::new(plan, 0, 1);
        let mut results = Vec::new();
        for row in 0..self.events.len() {
            let place = Place {
                tally: Tally {
                    barrier: row as u64,
                    ..Tally::default()
                },
                ..Place::under(&self.settings)
            };
            runner.offer(0, selector.select(&self.events, row..row + 1, place).remove(0));
            while let pause @ (Pause::Busy | Pause::Statics(_)) = runner.run(&mut results).unwrap() {
                if let Pause::Statics(version) = pause {
                    runner.supply(version, Some(&self.statics)).unwrap();
                }
            }
        }
        results
    }

    fn alone(&self, text: &str, opens_at: u64) -> Vec<GraphResult> {
        self.run(&Plan::parse(text).unwrap(), opens_at, Vec::new())
    }

    /// The results of a member that opens at a barrier, in a group with an equal one that was there all along.
    fn shared(&self, text: &str, opens_at: u64) -> Option<Vec<GraphResult>> {
        let plan = Plan::parse(text).unwrap();
        let constants = plan.likeness()?.constants;
        let member = |member, opens_at| MemberChange {
            member,
            template: Some(0),
            constants: Constants::pack(&constants),
            leaves_at: None,
            opens_at,
        };
        let results = self.run(
            &Plan::of_group(&[plan]),
            0,
            vec![member(0, None), member(1, Some(opens_at))],
        );
        let own = |result: GraphResult| {
            let part = result
                .members
                .iter()
                .find(|part| part.member == 1)
                .or(result.blanks.first())?;
            Some(GraphResult {
                kind: part.kind,
                table: part.table.clone(),
                ..result.clone()
            })
        };
        Some(results.into_iter().filter_map(own).collect())
    }
}

/// The cursors and the sorted rows of the results that have rows, from a barrier on.
fn shown_from(barrier: u64, results: &[GraphResult]) -> Vec<(GraphCursor, Vec<String>)> {
    let is_shown = |result: &&GraphResult| result.kind == ResultKind::Shown && result.barrier.0 >= barrier;
    results
        .iter()
        .filter(is_shown)
        .map(|result| (result.cursor, rows(result)))
        .collect()
}

fn rows(result: &GraphResult) -> Vec<String> {
    let mut rows: Vec<String> = show_table(&result.table).split(", ").map(str::to_owned).collect();
    rows.sort();
    rows
}

/// Tells whether the query's first result has more than it would have had anyway.
fn check(input: &Input, text: &str, barrier: u64, seed: u64) -> bool {
    let opened = shown_from(barrier, &input.alone(text, barrier));
    if let Some(shared) = input.shared(text, barrier) {
        assert_eq!(shown_from(barrier, &shared), opened, "seed {seed}: {text}");
    }
    let usual = shown_from(barrier, &input.alone(text, 0));
    if opened == usual {
        return false;
    }
    let [(first_cursor, first_rows), later @ ..] = &opened[..] else {
        panic!("seed {seed}: results are missing: {text}");
    };
    let usual_later: Vec<_> = usual.into_iter().filter(|(cursor, _)| cursor > first_cursor).collect();
    assert_eq!(later, usual_later, "seed {seed}: {text}");
    let whole = input.alone(&text.replace("ISTREAM", "RSTREAM"), 0);
    let whole_then = whole.iter().rfind(|result| result.cursor <= *first_cursor).unwrap();
    assert_eq!(*first_rows, rows(whole_then), "seed {seed}: {text}");
    true
}

#[test]
fn random_graph_queries_open_with_all_their_rows() {
    let mut differing = 0;
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let text = group(rng, &["a"])[0]
            .replace("RSTREAM", "ISTREAM")
            .replace("DSTREAM", "ISTREAM");
        let input = Input {
            events: graphs::events(rng, 30).iter().map(graphs::packed).collect(),
            statics: statics(rng),
            settings: Settings::default(),
        };
        differing += u64::from(check(&input, &text, rng.random_range(1..25), seed));
    }
    assert!(differing > seeds() / 10, "{differing}");
}

#[test]
fn random_sql_queries_open_with_all_their_rows() {
    let mut differing = 0;
    for seed in 0..2 * seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let text = match seed % 4 {
            0 => sql::query_with_single_row(rng, &["a"]).text,
            1 => sql::query_with_table(rng, &["a"]).text,
            _ => sql::query(rng, &["a"]).text,
        };
        let versions = vec![sql::Table::random(rng).version()];
        let input = Input {
            events: sql::batch(&sql::rows(rng, 60, true)),
            statics: [(table_key(sql::TABLE), StaticGraph { versions })].into(),
            settings: Settings {
                columns: sql::columns(),
                ..Settings::default()
            },
        };
        let text = text.replace("DSTREAM", "ISTREAM");
        if text.contains("ISTREAM") {
            differing += u64::from(check(&input, &text, rng.random_range(1..50), seed));
        }
    }
    assert!(differing > seeds() / 10, "{differing}");
}
