//! Steps that keep up with time give what they give when they are done anew at each instant.

use crate::support::{events, results, run, seeds, show};
use gridtide_local::GraphOptions;
use gridtide_plans::Plan;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};

const DAY: i64 = 86_400;

fn random_time(rng: &mut Pcg64) -> String {
    let zone = pick(rng, &["Z", "Z", "+05:00", ""]);
    let (month, day, hour) = (
        rng.random_range(1..5),
        rng.random_range(1..29),
        pick(rng, &["00", "00", "13"]),
    );
    format!("'1970-0{month}-{day:02}T{hour}:00:00{zone}'^^xsd:dateTime")
}

fn random_condition(rng: &mut Pcg64) -> String {
    let spans = [
        "'P7D'^^xsd:dayTimeDuration",
        "'-PT13H'^^xsd:dayTimeDuration",
        "'P1M'^^xsd:yearMonthDuration",
        "'P1M2D'^^xsd:duration",
        "3",
    ];
    let span = pick(rng, &spans);
    let way = pick(rng, &["<", "<=", ">", ">=", "=", "!="]);
    match rng.random_range(0..8) {
        0 => format!("?t {way} NOW() - {span}"),
        1 => format!("NOW() - ?t {way} {span}"),
        2 => format!("NOW() {way} ?t + {span}"),
        3 => format!("(?t < NOW() && NOW() + {span} {way} ?t)"),
        4 => format!("MONTH(NOW()) {way} MONTH(?t)"),
        5 => format!(
            "f:timestamp(?x, :at, ?t) {way} {}",
            rng.random_range(0..90) * DAY * 1000
        ),
        6 => format!("f:timestamp(:a, :p, ?x) {way} f:timestamp(?x, ?k, ?t)"),
        _ => format!("COALESCE(f:timestamp(?x, :p, :b) > 0, ?t {way} NOW())"),
    }
}

#[test]
fn now_and_timestamp_agree_with_evaluating_every_row_again() {
    let mut with_rows = 0;
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let times: Vec<String> = (0..6).map(|_| random_time(rng)).chain(["'soon'".to_owned()]).collect();
        let mut second = 0;
        let mut stream = Vec::new();
        for _ in 0..15 {
            second += pick(rng, &[0, 1, 3, 11]) * DAY;
            let [x, y] = [(); 2].map(|()| pick(rng, &[":a", ":b"]));
            stream.push((second, format!("{x} :at {} ; :p {y} .", pick(rng, &times))));
        }
        let stream: Vec<(i64, &str)> = stream.iter().map(|(second, triples)| (*second, &triples[..])).collect();
        let windows = pick(
            rng,
            &[
                "[RANGE 30d STEP 1d]",
                "[RANGE 40d]",
                "[ELEMENTS 2] FROM STREAM <s> [RANGE 9d STEP 4d]",
            ],
        );
        let body = pick(
            rng,
            &[
                "?x ?k ?t FILTER(§)",
                "?x ?k ?t BIND(§ AS ?is)",
                "?y :p ?x OPTIONAL { ?x ?k ?t FILTER(§) }",
            ],
        );
        let query = |condition: &str| {
            let body = body.replace('§', condition);
            format!(
                "{} SELECT * FROM STREAM <s> {windows} {{ {body} }}",
                crate::support::PREFIXES
            )
        };
        let condition = random_condition(rng);
        let [kept, anew] = [query(&condition), query(&format!("IF(RAND() < 2, {condition}, false)"))];
        assert_eq!(Plan::parse(&kept).unwrap().unshared_because(), None, "{kept}");
        let outcome = run(&[&kept, &anew], &[("s", events(&stream))], GraphOptions::default());
        assert_eq!(outcome.failures, []);
        assert_eq!(
            show(outcome.results.get(&0)),
            show(outcome.results.get(&1)),
            "seed {seed}: {kept}"
        );
        with_rows += u64::from(outcome.results.contains_key(&0));
    }
    assert!(with_rows > seeds() / 2, "{with_rows}");
}

#[test]
fn a_constant_is_no_steps_from_itself_and_a_chain_outlasts_one_of_two_ways() {
    let stream = [
        (0, ":a :p :b ."),
        (1, ":a :p :c . :c :p :b . :b :p :a ."),
        (2, ":x :q :y ."),
    ];
    assert_eq!(
        results(
            "SELECT ?y FROM STREAM <s> [RANGE 2s STEP 1s] { :a :p+ ?y }",
            &stream,
            &[]
        ),
        ["1: b", "2: a, b, c", "3: a, b, c"]
    );
    assert_eq!(
        results(
            "SELECT ISTREAM ?y FROM STREAM <s> [RANGE 2s STEP 1s] { :c :p* ?y }",
            &stream,
            &[]
        ),
        ["1: c", "2: a, b"]
    );
}

#[test]
fn explain_marks_only_what_is_done_anew() {
    let explain = |body: &str| {
        let text = format!(
            "{} SELECT * FROM STREAM <s> [RANGE 1s] {{ {body} }}",
            crate::support::PREFIXES
        );
        Plan::parse(&text).unwrap().explain()
    };
    for body in [
        ":a (:p|:q)* ?y",
        "?x :at ?t FILTER(?t > NOW() - 'P7D'^^xsd:dayTimeDuration)",
        "?x :p ?y BIND(f:timestamp(?x, :p, ?y) AS ?t)",
        "?x :p ?y FILTER NOT EXISTS { ?y :q+ ?z FILTER NOT EXISTS { ?z :p ?y } }",
        "?x :p ?y OPTIONAL { ?y :q ?z FILTER EXISTS { ?z :p [] } }",
        "?a :v ?n . ?c :p ?d . ?b :v ?m FILTER(?n = ?m && STR(?b) = STR(?c))",
    ] {
        let text = explain(body);
        assert!(
            text.contains("incremental  every step") && !text.contains("cross product"),
            "{text}"
        );
    }
    assert!(explain("BIND(NOW() AS ?now)").contains("marked *, for NOW()"));
}
