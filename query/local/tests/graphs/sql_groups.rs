//! SQL queries that differ only in their constants have one template, and give what each gives alone.

use crate::sql::batches;
use crate::support::{run, seeds};
use gridtide_cells::table::table_key;
use gridtide_local::GraphOptions;
use gridtide_plans::{Budget, Plan};
use gridtide_rdf::statics::StaticGraph;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};
use gridtide_testkit::sql;
use std::collections::BTreeSet;
use std::time::Duration;

/// Checks the queries over random rows. Tells whether they shared and any of them had a result with rows.
fn check(rng: &mut Pcg64, seed: u64, queries: &[String], names: &[&str]) -> bool {
    let template_of = |text: &String| {
        let plan = Plan::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        plan.likeness()
            .map(|likeness| (likeness.query_group, likeness.template))
    };
    let template = template_of(&queries[0]);
    for text in queries {
        assert!(template_of(text) == template, "seed {seed}:\n{}\n{text}", queries[0]);
    }

    let streams: Vec<_> = names.iter().map(|_| sql::rows(rng, 90, true)).collect();
    let batches = batches(rng, names, &streams);
    let versions = vec![sql::Table::random(rng).version()];
    let options = GraphOptions {
        statics: [(table_key(sql::TABLE), StaticGraph { versions })].into(),
        include_empty: rng.random(),
        ..GraphOptions::default()
    };
    let texts: Vec<&str> = queries.iter().map(String::as_str).collect();
    let mut together = run(&texts, &batches, options.clone());
    assert_eq!(together.failures, [], "seed {seed}");
    let mut has_rows = false;
    for (number, text) in texts.iter().enumerate() {
        let alone = run(&[text], &batches, options.clone()).results.remove(&0);
        let [shared, alone] = [together.results.remove(&number), alone].map(Option::unwrap_or_default);
        let shown = sql::shown(&alone);
        assert_eq!(sql::shown(&shared), shown, "seed {seed}: {text}");
        assert!(shared == alone, "seed {seed}: {text}");
        has_rows |= shown.iter().any(|(_, rows)| !rows.is_empty());
    }
    template.is_some() && has_rows
}

#[test]
fn random_queries_with_other_constants_agree_with_each_alone() {
    let mut shared = 0;
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let names = pick(rng, &[&["a"][..], &["a"], &["a"], &["a", "b"]]);
        let query = match seed % 6 {
            0 => sql::query_with_single_row(rng, names),
            1 => sql::query_with_table(rng, names),
            _ => sql::query(rng, names),
        };
        let mut queries: Vec<String> = (0..4).map(|_| sql::vary(rng, &query.text)).collect();
        queries.push(query.text);
        shared += u64::from(check(rng, seed, &queries, names));
    }
    assert!(shared > seeds() / 2, "{shared}");
}

/// A condition of each kind that the index of members knows. Longitudes go past 180.
fn indexed_condition(rng: &mut Pcg64, kind: u64) -> String {
    let (x, y) = (rng.random_range(-5..4), rng.random_range(-2..6));
    let (east, north) = (x + rng.random_range(1..6), y + rng.random_range(1..6));
    let metres = pick(rng, &[0, 120_000, 400_000, 9_000_000]);
    let who = rng.random_range(0..4);
    match kind {
        0 => format!("distance(n, x, {x}, {y}) <= {metres}"),
        1 => format!("{metres} > distance({}, {y}, n + 178, x)", x + 176),
        2 => format!(
            "ST_Covers(ST_GeomFromText('POLYGON(({x} {y}, {east} {y}, {x} {north}, {x} {y}))'), ST_Point(n, x))"
        ),
        3 => format!("n BETWEEN {x} AND {east} AND x >= {y} AND x < {north}"),
        4 => format!("who = 'p{who}' AND n > {x}"),
        5 => format!("who IN ('p{who}', 'p0') AND n IN ({x}, {y}, {east})"),
        6 => format!("area LIKE '{}'", pick(rng, &["%or%", "_st", "e%t", "%", "", "Ö%"])),
        7 => format!("who = 'p{who}' AND distance(n, x, {x}, {y}) < {metres}"),
        _ => format!("t >= '2013-01-01 00:00:0{who}' AND x <= {y}"),
    }
}

#[test]
fn the_index_finds_every_member_that_wants_an_event() {
    let mut shared = 0;
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let emission = pick(rng, &["", "ISTREAM", "DSTREAM"]);
        let columns = pick(rng, &["who, n", "count(*), max(x)"]);
        let window = pick(
            rng,
            &["RANGE 2s", "RANGE 2s STEP 1s", "LATEST BY who RANGE ALL", "ELEMENTS 5"],
        );
        let query = |_| {
            let condition = indexed_condition(rng, seed % 9);
            format!("SELECT {emission} {columns} FROM a [{window}] WHERE {condition}")
        };
        let queries: Vec<String> = (0..8).map(query).collect();
        shared += u64::from(check(rng, seed, &queries, &["a"]));
    }
    assert!(shared > seeds() * 3 / 4, "{shared}");
}

#[test]
fn a_test_against_a_tables_shapes_stays_with_the_join() {
    let query = |least: i32| {
        format!(
            "SELECT who, ST_Covers(p.geometry, ST_Point(n + 1, x)) AS is_near, x * {least} AS y
             FROM a [RANGE 2s] JOIN {} AS p ON p.name = area WHERE n > {least}",
            sql::TABLE
        )
    };
    let has_rows = |seed: &u64| check(&mut Pcg64::seed_from_u64(*seed), *seed, &[-1, 0, 1].map(query), &["a"]);
    assert!((0..20).filter(has_rows).count() > 5);
}

#[test]
fn a_member_that_outgrows_its_budget_fails_alone() {
    let rows = sql::rows(&mut Pcg64::seed_from_u64(1), 600, false);
    let query = |least: i32| {
        let measures: Vec<String> = (0..12).map(|number| format!("median(x + {number})")).collect();
        format!(
            "SELECT t, {} FROM a [RANGE 1h STEP 10s] WHERE n > {least} GROUP BY t LIMIT 1",
            measures.join(", ")
        )
    };
    let queries = [1000, -1000, 2000].map(query);
    let options = GraphOptions {
        budget: Budget::new(300_000, Duration::from_secs(10)),
        include_empty: true,
        ..GraphOptions::default()
    };
    let outcome = run(
        &queries.each_ref().map(String::as_str),
        &[("a", sql::batch(&rows))],
        options,
    );
    let failed: BTreeSet<usize> = outcome.failures.iter().map(|(number, _)| *number).collect();
    assert_eq!(failed, [1].into());
    assert!(outcome.results[&0].len() > 3 && outcome.results[&0] == outcome.results[&2]);
}
