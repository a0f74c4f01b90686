use crate::support::{PREFIXES, events, run, show, show_table};
use gridtide_language::graph::parse_static_query;
use gridtide_local::{GraphOptions, LocalQuery, StaticGraphs};
use gridtide_model::{EventBatch, Millis, Position};
use gridtide_plans::{Budget, Pause, Place, Plan, Selector, Start, answer_once};
use gridtide_rdf::projected_batch::ProjectedBatchReader;
use std::time::Duration;

#[test]
fn a_query_that_explodes_fails_alone() {
    let ring: String = (0..3000)
        .map(|node| format!(":n{node} :p :n{} . ", (node + 1) % 3000))
        .collect();
    let doubling: String = (0..40)
        .map(|step| format!("BIND(CONCAT(?t{step}, ?t{step}) AS ?t{}) ", step + 1))
        .collect();
    for (rest, reason) in [
        ("* { ?a :p ?b . ?c :p ?d . ?e :p ?f }".to_owned(), "budget"),
        ("* { ?a :p+ ?b }".to_owned(), "budget"),
        ("* { ?a :p ?b . ?c :p ?d FILTER(MD5(CONCAT(STR(?a), STR(?c))) = '') }".to_owned(), "budget of 200ms"),
        ("* { ?a :p ?b FILTER EXISTS { ?c :p ?d . ?e :p ?f . ?g :p ?h OPTIONAL { ?a :q ?b } FILTER(STR(?c) < STR(?e) && STR(?e) < STR(?g) && STR(?g) < STR(?c)) } }".to_owned(), "budget"),
        (format!("?t40 {{ :n0 :p ?b BIND(STR(?b) AS ?t0) {doubling} }}"), "budget"),
        ("(1 AS ?one) { [] :p [] . [] :p [] . [] :p [] }".to_owned(), "look for a cross product"),
    ] {
        let query = |rest: &str| format!("{PREFIXES} SELECT {rest} FROM STREAM <s> [RANGE 1s STEP 1s]");
        let options = GraphOptions { budget: Budget::new(20_000_000, Duration::from_millis(200)), ..GraphOptions::default() };
        let outcome = run(&[&query(&rest), &query("(COUNT(*) AS ?n) { ?a :p ?b }")], &[("s", events(&[(0, &ring), (1, ":a :p :b .")]))], options);
        assert!(matches!(&outcome.failures[..], [(0, failure)] if failure.0.contains(reason)), "{rest}: {:?}", outcome.failures);
        assert_eq!(show(outcome.results.get(&1)), ["1: 3000", "2: 1"]);
    }
}

#[test]
fn the_longest_chains_that_are_allowed_run_on_a_small_stack() {
    let sum = "+1".repeat(1900);
    let unions = " UNION { ?a :p ?b }".repeat(1900);
    let options = " OPTIONAL { ?a :p ?b }".repeat(1900);
    for (pattern, count) in [
        (format!("?a :p ?b FILTER(0{sum} = 1900)"), 1),
        (format!("{{ ?a :p ?b }}{unions}"), 1901),
        (format!("?a :p ?b{options}"), 1),
    ] {
        let query = format!("{PREFIXES} SELECT (COUNT(*) AS ?n) FROM STREAM <s> [RANGE 1s STEP 1s] {{ {pattern} }}");
        assert!(Plan::parse(&query).unwrap().explain().contains("group by"));
        let outcome = run(
            &[&query],
            &[("s", events(&[(0, ":a :p :b .")]))],
            GraphOptions {
                shares: 2,
                ..GraphOptions::default()
            },
        );
        assert_eq!(show(outcome.results.get(&0)), [format!("1: {count}")]);
    }
}

#[test]
fn an_unknown_function_is_refused_at_its_place() {
    let error = Plan::parse("PREFIX e: <http://e/>\nASK FROM STREAM <s> [RANGE 1s] { FILTER(e:nope(1)) }").unwrap_err();
    assert_eq!(
        (error.line, error.column, error.problem.as_str()),
        (2, 41, "there is no function <http://e/nope> with 1 arguments")
    );
}

/// Every event has terms of its own, and each kind of operator holds some of them.
#[test]
fn terms_are_freed_when_they_leave_the_windows_and_not_before() {
    let query = "SELECT ?x (MAX(?y) AS ?most) (COUNT(DISTINCT ?t) AS ?n) FROM STREAM <s> [RANGE 3s STEP 1s]
        { ?x :p ?y BIND(CONCAT(STR(?y), 'x') AS ?t) ?x :p ?z FILTER(NOW() > '1960-01-01T00:00:00Z'^^xsd:dateTime) } GROUP BY ?x ORDER BY ?x LIMIT 1";
    let plan = Plan::parse(&[PREFIXES, query].concat()).unwrap();
    let mut selector = Selector::new(&plan, 0, 1);
    let mut query = LocalQuery::new(&plan, &Start::default(), Budget::default());
    let mut results = Vec::new();
    let mut most_terms = 0;
    for second in 0..600 {
        let turtle: String = (0..100)
            .map(|node| format!(":x{second:03}-{node:02} :p :y{second}-{node} . "))
            .collect();
        let place = Place {
            after: Position(second as u64),
            ..Place::default()
        };
        query.offer(0, selector.select(&events(&[(second, &turtle)]), 0..1, place));
        while query.run(&StaticGraphs::new(), &mut results).unwrap() == Pause::Busy {}
        most_terms = most_terms.max(query.terms());
    }
    let expected = (1..600).map(|second: i64| format!("{second}: x{0:03}-00 y{0}-0 1", (second - 3).max(0)));
    assert_eq!(show(Some(&results)), expected.collect::<Vec<_>>());
    assert!(most_terms < 600 * 400 / 8, "{most_terms}");
}

#[test]
fn a_worker_is_sent_only_the_triples_that_its_query_reads() {
    let plan = Plan::parse(&format!(
        "{PREFIXES} ASK FROM STREAM <s> [RANGE 1s] {{ ?x a :T ; :p ?y }}"
    ))
    .unwrap();
    let subjects: String = (0..50)
        .map(|node| format!(":n{node} a :T, :U ; :p 1 ; :q 2 . "))
        .collect();
    let batch: EventBatch = events(&[(0, &subjects)]);
    let mut counts = Vec::new();
    for projected_batch in Selector::new(&plan, 0, 3).select(&batch, 0..1, Place::default()) {
        counts.push(0);
        ProjectedBatchReader::default().read(&projected_batch.events, |_, [_, predicate, object]| {
            assert!(predicate == b"<http://e/p" || object == b"<http://e/T");
            *counts.last_mut().unwrap() += 1;
        });
    }
    assert!(
        counts.iter().sum::<i32>() == 100 && counts.iter().all(|count| *count > 10),
        "{counts:?}"
    );
}

/// The answer to a query of no graphs in which `?big` is a megabyte of `x`, or its failure. The budget is 20 MB.
fn answer_with_a_big_text(select: &str, pattern: &str) -> Result<String, String> {
    let tenfold = |step| {
        format!(
            "BIND(CONCAT({}) AS ?t{}) ",
            vec![format!("?t{step}"); 10].join(","),
            step + 1
        )
    };
    let growth: String = (0..4).map(tenfold).collect();
    let start = "x".repeat(100);
    let text = format!("SELECT {select} {{ BIND('{start}' AS ?t0) {growth} BIND(?t4 AS ?big) {pattern}");
    let query = parse_static_query(&text).map_err(|error| error.problem)?;
    let budget = Budget::new(20_000_000, Duration::from_secs(60));
    let answer = answer_once(query, &StaticGraphs::new(), Millis(0), budget).map_err(|failure| failure.0)?;
    Ok(show_table(&answer.table))
}

#[test]
fn every_large_value_counts_against_the_budget_before_it_is_made() {
    let times = |count: usize, item: &str| vec![item; count].join(",");
    let rows = format!(
        "VALUES ?row {{ {} }}",
        (0..50).map(|row| format!("{row} ")).collect::<String>()
    );
    let copies: String = (0..30).map(|copy| format!("BIND(?big AS ?c{copy}) ")).collect();
    // OPTIONAL keeps an EXISTS from becoming a join.
    let in_exists = |pattern: &str| format!("FILTER EXISTS {{ OPTIONAL {{ ?a <a:p> ?big }} {pattern} }} }}");
    let too_long = |value: &str| format!("FILTER(STRLEN({value}) < 0)");
    let mut patterns = vec![
        format!("{rows} }} GROUP BY ?row HAVING(MAX(?big) = '')"),
        format!("{rows} }} HAVING(GROUP_CONCAT(?big) = '')"),
        format!("}} ORDER BY {}", "?big ".repeat(15)),
        format!(
            "{{ SELECT * {{ BIND(REPLACE('{}', 'x', '{0}') AS ?big) {copies} }} LIMIT 1 }} }}",
            "x".repeat(1000)
        ),
        in_exists(&format!(
            "{{ SELECT (GROUP_CONCAT('{}') AS ?all) {{ {rows} {} }} }}",
            "y".repeat(20_000),
            rows.replace("?row", "?r")
        )),
        in_exists(
            &(0..30)
                .map(|copy| format!("BIND(CONCAT(?big, '{copy}') AS ?c{copy}) "))
                .collect::<String>(),
        ),
    ];
    for value in [
        format!("CONCAT({})", times(30, "?big")),
        format!("CONCAT({})", times(30, "UCASE(?big)")),
        format!("REPLACE(?big, 'x', '{}')", "y".repeat(30)),
        format!("REPLACE(?big, 'x+', '{}')", "$0".repeat(30)),
    ] {
        patterns.push(format!("{} }}", too_long(&value)));
        patterns.push(in_exists(&too_long(&value)));
    }
    for pattern in patterns {
        let outcome = answer_with_a_big_text("(1 AS ?one)", &pattern);
        assert!(
            outcome
                .as_ref()
                .is_err_and(|failure| failure.contains("budget of 20 MB")),
            "{pattern:.200}: {outcome:?}"
        );
    }
}

#[test]
fn large_values_that_fit_the_budget_are_computed() {
    let length = |value: &str| answer_with_a_big_text("?n", &format!("BIND(STRLEN({value}) AS ?n) }}"));
    assert_eq!(length("CONCAT(?big, UCASE(?big))").as_deref(), Ok("2000000"));
    assert_eq!(
        length(&format!("REPLACE(?big, '^x', '{}')", "y".repeat(1000))).as_deref(),
        Ok("1000999")
    );
    // The values of one call are freed before the next.
    let many = vec!["STRLEN(UCASE(?big))"; 30].join(" + ");
    assert_eq!(
        answer_with_a_big_text("?n", &format!("BIND({many} AS ?n) }}")).as_deref(),
        Ok("30000000")
    );
}

#[test]
fn a_large_regular_expression_matches_or_fails_its_query() {
    let matches = |call: &str| answer_with_a_big_text("?m", &format!("BIND({call} AS ?m) }}"));
    assert_eq!(matches(r"REGEX(?t0, '^\\w{100}$')").as_deref(), Ok("true"));
    assert_eq!(matches("REGEX(?t0, '(')").as_deref(), Ok("-"));
    for call in [
        "REGEX(?t0, ?big)",
        r"REGEX(?t0, '\\w{10000}')",
        "REGEX(?big, '(.{100}){100}y')",
    ] {
        assert!(
            matches(call).unwrap_err().contains("regular expression is too large"),
            "{call}"
        );
    }
}

#[test]
fn lists_within_lists_are_counted_before_they_are_spelt_out() {
    let nested = (0..12).fold("?big".to_owned(), |inner, _| format!("({inner} IN (1, 2, 3))"));
    let pattern = format!("FILTER EXISTS {{ OPTIONAL {{ ?a <a:p> ?b }} BIND({nested} AS ?c) }} }}");
    assert!(
        answer_with_a_big_text("(1 AS ?one)", &pattern)
            .unwrap_err()
            .contains("before IN")
    );
}
