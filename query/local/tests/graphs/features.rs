//! What plain SPARQL does not define, and so the random tests cannot check.

use crate::support::{PREFIXES, events, results, run, show};
use gridtide_local::GraphOptions;
use gridtide_plans::Plan;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};

const TUMBLING: &str = "FROM STREAM <s> [RANGE 10s TUMBLING]";

#[test]
fn an_empty_result_is_emitted_once_and_a_gap_costs_nothing() {
    let stream = [
        (0, ":a :p :b ."),
        (1, ":a :q :b ."),
        (2, ":a :q :b ."),
        (1_000_000_000, ":c :p :d ."),
    ];
    let query = |emission: &str| format!("SELECT {emission} ?x FROM STREAM <s> [RANGE 1s STEP 1s] {{ ?x :p ?y }}");
    assert_eq!(results(&query(""), &stream, &[]), ["1: a", "2: ", "1000000001: c"]);
    assert_eq!(results(&query("ISTREAM"), &stream, &[]), ["1: a", "1000000001: c"]);
    assert_eq!(results(&query("DSTREAM"), &stream, &[]), ["2: a"]);
}

#[test]
fn terms_come_out_as_they_went_in_and_in_their_order() {
    let stream = [(
        0,
        r#":a :v "1.50"^^xsd:decimal, "+01"^^xsd:int, 1e0, "b", "a"@en, :z, "x"^^xsd:integer, 10, "\u0000é" ."#,
    )];
    let all = "z, 1e0, +01, 1.50, 10, \0é, a, b, x";
    assert_eq!(
        results(&format!("SELECT ?v {TUMBLING} {{ ?x :v ?v }}"), &stream, &[]),
        [format!("10: {all}")]
    );
    assert_eq!(
        results(&format!("SELECT ?v {TUMBLING} {{ ?x :v ?v }} LIMIT 2"), &stream, &[]),
        ["10: z, 1e0"]
    );
    assert_eq!(
        results(
            &format!("SELECT ?v {TUMBLING} {{ ?x :v ?v }} ORDER BY DESC(?v) LIMIT 3"),
            &stream,
            &[]
        ),
        ["10: x, b, a"]
    );
    let query = format!(
        "SELECT (SAMPLE(?v) AS ?s) (GROUP_CONCAT(?v; SEPARATOR=', ') AS ?all) {TUMBLING} {{ ?x :v ?v FILTER(isLiteral(?v)) }}"
    );
    assert_eq!(results(&query, &stream, &[]), [format!("10: 1e0 {}", &all[3..])]);
}

#[test]
fn a_row_that_only_moves_in_the_order_is_not_added() {
    let stream = [
        (0, ":a :v 1 . :b :v 2 ."),
        (10, ":a :v 3 . :b :v 2 . :c :v 9 . :d :v 0 ."),
    ];
    assert_eq!(
        results(
            &format!("SELECT ISTREAM ?x {TUMBLING} {{ ?x :v ?v }} ORDER BY DESC(?v)"),
            &stream,
            &[]
        ),
        ["10: b, a", "20: c, d"]
    );
}

#[test]
fn a_timestamp_is_the_latest_time_of_the_triple_in_the_window() {
    let stream = [(1, ":a :p :b ."), (3, ":c :p :b . :a :q :b ."), (7, ":a :p :b .")];
    let query = "SELECT ?x (f:timestamp(?x, :p, :b) AS ?t) (f:timestamp(?x, :q, :b) AS ?u) FROM STREAM <s> [RANGE 10s STEP 5s] { ?x :p :b }";
    assert_eq!(
        results(query, &stream, &[]),
        ["5: a 1000 3000, c 3000 -", "10: a 7000 3000, c 3000 -"]
    );
}

#[test]
fn now_is_the_instant_and_chance_repeats_but_differs_by_row_and_instant() {
    let stream = [(0, ":a :p :b, :c ."), (10, ":a :p :b, :c .")];
    assert_eq!(
        results(
            &format!("SELECT DISTINCT (NOW() AS ?t) {TUMBLING} {{ ?x :p ?y }}"),
            &stream,
            &[]
        ),
        ["10: 1970-01-01T00:00:10Z", "20: 1970-01-01T00:00:20Z"]
    );
    let query = format!(
        "SELECT (RAND() AS ?r) (UUID() AS ?u) (STRUUID() AS ?s) (BNODE() AS ?b) (UUID() AS ?v) {TUMBLING} {{ ?x :p ?y }}"
    );
    let shown = results(&query, &stream, &[]);
    assert_eq!(
        results(
            &format!("SELECT (RAND() AS ?r) {TUMBLING} {{ SELECT DISTINCT ?x ?y {{ ?x :p ?y }} }}"),
            &stream,
            &[]
        )
        .len(),
        2
    );
    let values: std::collections::BTreeSet<&str> = shown
        .iter()
        .flat_map(|line| line[4..].split([' ', ',']))
        .filter(|value| !value.is_empty())
        .collect();
    assert_eq!(values.len(), 20, "{shown:?}");
}

#[test]
fn the_median_is_that_of_the_sorted_window() {
    let rng = &mut Pcg64::seed_from_u64(1);
    let values: Vec<i64> = (0..300).map(|_| rng.random_range(0..12)).collect();
    let texts: Vec<String> = values.iter().map(|value| format!("[] :v {value} .")).collect();
    let stream: Vec<(i64, &str)> = (0..).zip(texts.iter().map(String::as_str)).collect();
    for (size, step) in [(8, 1), (9, 4), (30, 30)] {
        let median = |end: usize| {
            let mut window = values[end.saturating_sub(size)..end].to_vec();
            window.sort();
            format!(
                "{}: {}",
                end - 1,
                (window[(window.len() - 1) / 2] + window[window.len() / 2]) as f64 / 2.0
            )
        };
        let query =
            format!("SELECT (gt:median(?v) AS ?m) FROM STREAM <s> [ELEMENTS {size} STEP {step}] {{ ?x :v ?v }}");
        assert_eq!(
            results(&query, &stream, &[]),
            (step..=300).step_by(step).map(median).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_cell_is_that_of_the_streams_grid() {
    let query = format!(
        "SELECT (gt:cell(?x, ?y, 500) AS ?a) (gt:cell(?x, ?y, 250) AS ?b) (gt:cell(0, 0, 500) AS ?c) {TUMBLING} {{ [] :x ?x ; :y ?y }}"
    );
    assert_eq!(
        results(&query, &[(0, "[] :x -73.956528 ; :y 40.716976e0 .")], &[]),
        ["10: 161.170 321.339 -"]
    );
}

#[test]
fn decimals_multiply_and_divide_even_when_zero_or_long() {
    let query = format!(
        "SELECT (0 * ?v AS ?a) (0.0 / ?v AS ?b) (ROUND(1 / 3 * ?v * 1000) AS ?c) (?v / 0 AS ?d) {TUMBLING} {{ [] :v ?v }}"
    );
    assert_eq!(results(&query, &[(0, "[] :v 1.5 .")], &[]), ["10: 0 0 500 -"]);
}

#[test]
fn a_schema_entails_classes_and_properties_for_streams_and_static_graphs() {
    let schema = ":Red rdfs:subClassOf :Warm . :Warm rdfs:subClassOf :Colour . :Colour rdfs:subClassOf :Warm .
        :mixes rdfs:subPropertyOf :uses . :uses rdfs:domain :Painter ; rdfs:range :Red .";
    let stream = [(0, ":r a :Red . :ann :mixes :x, 'no resource' ."), (10, ":r a :Warm .")];
    let statics = [("schema", schema), ("known", ":k a :Red .")];
    let query = |pattern: &str| format!("SELECT ?x {TUMBLING} FROM :known FROM SCHEMA :schema {{ {pattern} }}");
    assert_eq!(
        results(&query("?x a :Colour"), &stream, &statics),
        ["10: k, r, x", "20: k, r"]
    );
    assert_eq!(
        results(&query("?x a :Painter ; :uses :x"), &stream, &statics),
        ["10: ann", "20: "]
    );
    assert_eq!(
        results(
            &query("?x :uses :x FILTER(f:timestamp(?x, :uses, :x) = 0)"),
            &stream,
            &statics
        ),
        ["10: ann", "20: "]
    );
    assert!(
        results(
            &query("?x a :Colour").replace("FROM SCHEMA :schema", ""),
            &stream,
            &statics
        )
        .is_empty()
    );
}

#[test]
fn jenas_liberties_give_the_rows_that_jena_would() {
    let stream = [(0, ":a :v 50, 60 . :b :v 10 . :c :v 41 .")];
    let construct = format!(
        "CONSTRUCT {{ ?x a :Alert }} {TUMBLING} {{ ?x :v ?v }} GROUP BY ?x HAVING(AVG(?v) > 40) ORDER BY DESC(?x) LIMIT 1"
    );
    assert_eq!(
        results(&construct, &stream, &[]),
        ["10: c http://www.w3.org/1999/02/22-rdf-syntax-ns#type Alert"]
    );
    let aliases = format!(
        "SELECT ?x (COUNT(*) AS ?n) (SUM(?v) AS ?sum) (?sum / ?n AS ?mean) {TUMBLING} {{ ?x :v ?v }} GROUP BY ?x HAVING(?mean > 40)"
    );
    assert_eq!(results(&aliases, &stream, &[]), ["10: a 2 110 55, c 1 41 41"]);
    assert_eq!(
        results(&(aliases + " VALUES ?x { :b :c }"), &stream, &[]),
        ["10: c 1 41 41"]
    );
}

#[test]
fn a_made_stream_has_an_event_for_each_result_and_a_clock_that_moves_without_them() {
    let up = format!(
        "{PREFIXES} REGISTER STREAM up AS CONSTRUCT {{ ?y :r [] }} FROM STREAM <s> [RANGE 1s STEP 1s] {{ ?x :p ?y }}"
    );
    let down = format!(
        "{PREFIXES} SELECT ?y (COUNT(?b) AS ?n) FROM STREAM <up> [RANGE 10s TUMBLING] {{ ?y :r ?b }} GROUP BY ?y"
    );
    let stream = events(&[
        (0, ":a :p :b ."),
        (3, ":a :p :b . :c :p :b ."),
        (9, ":a :p :d ."),
        (55, ":a :p :e ."),
    ]);
    let outcome = run(&[&down, &up], &[("s", stream)], GraphOptions::default());
    assert_eq!(show(outcome.results.get(&0)), ["10: b 3", "20: d 1", "30: ", "60: e 1"]);
}

#[test]
fn a_plan_says_where_it_runs_and_what_is_not_incremental() {
    let explain = |rest: &str| {
        Plan::parse(&format!("{PREFIXES} SELECT ?x {TUMBLING} {rest}"))
            .unwrap()
            .explain()
    };
    let star = explain("{ ?x :p ?y ; :v ?v FILTER NOT EXISTS { ?x :q ?y } } GROUP BY ?x ORDER BY SUM(?v) LIMIT 3");
    for part in [
        "partitioned by ?x",
        "incremental  every step",
        "only <http://e/p> <http://e/q> <http://e/v>",
        "3 rows from row 1, in a range tree",
    ] {
        assert!(star.contains(part), "{star}");
    }
    let chain = explain("{ ?x :p ?y . ?y :q ?z . ?z :q+ ?w . ?a :v ?b FILTER(RAND() < 1) }");
    for part in [
        "placed on one worker",
        "chains from ?z to ?w",
        "for random values",
        "cross product",
    ] {
        assert!(chain.contains(part), "{chain}");
    }
}

#[test]
fn the_end_of_input_shows_the_last_window_under_computed_every() {
    let query = format!("REGISTER ISTREAM <q> COMPUTED EVERY 3s AS SELECT ?x {TUMBLING} {{ ?x :p ?y }}");
    assert_eq!(
        results(&query, &[(1, ":a :p :b ."), (12, ":c :p :d .")], &[]),
        ["12: a", "21: c"]
    );
}

#[test]
fn a_named_window_is_described_and_cannot_be_left_unread() {
    let query =
        |form: &str, pattern: &str| format!("{form} FROM NAMED WINDOW <w> ON <s> [RANGE 10s TUMBLING] {{ {pattern} }}");
    assert_eq!(
        results(
            &query("DESCRIBE ?x", "WINDOW <w> { ?x :v 1 }"),
            &[(0, ":a :v 1 ; :p :b . :c :v 2 .")],
            &[]
        ),
        ["10: a p b, a v 1"]
    );
    assert!(
        Plan::parse(&query("SELECT *", "?s ?p ?o"))
            .unwrap_err()
            .problem
            .contains("no pattern reads this window")
    );
}

#[test]
fn a_percentile_is_the_value_at_its_nearest_rank_in_the_sorted_window() {
    let rng = &mut Pcg64::seed_from_u64(2);
    let values: Vec<i64> = (0..300).map(|_| rng.random_range(-20..20)).collect();
    let texts: Vec<String> = values.iter().map(|value| format!("[] :v {value} .")).collect();
    let stream: Vec<(i64, &str)> = (0..).zip(texts.iter().map(String::as_str)).collect();
    // In binary floating point, 0.07 times 100 is above 7.
    for (size, step, percent, distinct) in [
        (100, 10, 7, ""),
        (20, 1, 95, ""),
        (9, 4, 0, ""),
        (9, 4, 100, ""),
        (30, 3, 50, "DISTINCT"),
    ] {
        let percentile = |end: usize| {
            let mut window = values[end.saturating_sub(size)..end].to_vec();
            window.sort();
            if !distinct.is_empty() {
                window.dedup();
            }
            let rank = (1..).find(|rank| 100 * rank >= percent * window.len()).unwrap();
            format!("{}: {}", end - 1, window[rank - 1])
        };
        let call = format!("PERCENTILE({distinct} ?v, {}.{:02})", percent / 100, percent % 100);
        let query = format!("SELECT ({call} AS ?p) FROM STREAM <s> [ELEMENTS {size} STEP {step}] {{ ?x :v ?v }}");
        assert_eq!(
            results(&query, &stream, &[]),
            (step..=300).step_by(step).map(percentile).collect::<Vec<_>>()
        );
    }
}

#[test]
fn percentiles_mix_kinds_of_number_and_are_unbound_over_none_or_over_text() {
    let query =
        "SELECT (PERCENTILE(?v, 0.5) AS ?half) (PERCENTILE(?v, 1) AS ?top) FROM STREAM <s> [ELEMENTS 1] { ?x :v ?v }";
    let stream = [(1, ":a :v 10, 2.5, 3e0 ."), (2, ":a :v 1, 'text' ."), (3, ":a :w 1 .")];
    assert_eq!(results(query, &stream, &[]), ["1: 3e0 10", "2: - -", "3: - -"]);
}

#[test]
fn a_median_inside_an_exists_is_the_median_outside() {
    let query = "SELECT ?x FROM STREAM <s> [ELEMENTS 1] { ?x :w ?w
        FILTER EXISTS { { SELECT (<urn:gridtide:fn#median>(?v) AS ?m) { :a :v ?v } } FILTER(?m = ?w) } }";
    let stream = [
        (1, ":a :v 10, 2, 3 . :b :w 3 . :c :w 2 ."),
        (2, ":a :v 10, 2, 3, 1 . :b :w 3 . :c :w 2.5 ."),
    ];
    assert_eq!(results(query, &stream, &[]), ["1: b", "2: c"]);
}

#[test]
fn queries_that_differ_only_in_their_percentile_keep_their_own() {
    let query = |fraction: &str| {
        format!("{PREFIXES} SELECT (PERCENTILE(?v, {fraction}) AS ?p) FROM STREAM <s> [ELEMENTS 1] {{ :a :v ?v }}")
    };
    let outcome = run(
        &[&query("0.25"), &query("0.75")],
        &[("s", events(&[(1, ":a :v 1, 2, 3, 4 .")]))],
        Default::default(),
    );
    assert_eq!(
        [show(outcome.results.get(&0)), show(outcome.results.get(&1))],
        [["1: 1"], ["1: 3"]]
    );
}

#[test]
fn a_query_whose_static_graph_is_not_there_fails() {
    let query = "SELECT * FROM STREAM <s> [ELEMENTS 1] FROM <urn:gone> { ?s ?p ?o }";
    let outcome = run(&[query], &[("s", events(&[(1, ":a :v 1 .")]))], Default::default());
    assert!(outcome.results.is_empty() && outcome.failures[0].1.0.contains("urn:gone"));
}
