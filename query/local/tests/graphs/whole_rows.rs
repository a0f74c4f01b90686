//! Rows that are matched whole give what their triples give. A query group has no stars, so two equal queries are the plain path.

use crate::support::{PREFIXES, graphs, run, seeds, show};
use gridtide_formats::rdf::read_events;
use gridtide_local::GraphOptions;
use gridtide_model::{Event, EventBatch, Millis};
use gridtide_plans::{Budget, Plan};
use gridtide_rdf::RdfDocument;
use gridtide_rdf::row::{RowKind, RowSubjects};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick, trip_events};
use gridtide_testkit::sql;

const NAMES: &str = "PREFIX t: <urn:gridtide:taxi#> PREFIX c: <urn:gridtide:column#> ";
/// For trips and for own columns, the predicates that stand for `P1` to `P3`, and a value that the first often has.
const VOCABULARIES: [([&str; 3], &str); 3] = [
    (["t:fare_amount", "t:tip_amount", "t:pickup_cell"], "0.5"),
    (["t:pickup_cell", "t:dropoff_cell", "t:medallion"], "'1.1'"),
    (["c:n", "c:x", "c:who"], "1"),
];

fn random_query(rng: &mut Pcg64, (predicates, value): ([&str; 3], &str)) -> String {
    let pattern = pick(
        rng,
        &[
            "?r P1 ?a ; P2 ?b",
            "?r P1 ?a ; P2 ?b ; P3 ?c FILTER(?a != ?b) FILTER(STRLEN(STR(?c)) > 1)",
            "?r P1 ?a ; P2 ?a",
            "?r P1 VALUE ; P3 ?a",
            "?r P1 ?a ; P1 ?b",
            "?r a ?b ; P1 ?a",
            "{ ?r P1 ?r } UNION { ?r P2 ?a }",
            "?r P1 ?a OPTIONAL { ?r P2 ?b FILTER(?b != ?a) }",
            "?r P1 ?a MINUS { ?r P2 ?b ; P3 ?c }",
            "{ ?r P1 ?a FILTER(!BOUND(?b)) } ?r P2 ?b",
            "?r P1 ?a ; P3 ?c . ?other P2 ?b ; P3 ?c",
            "?r P1 ?a ; :note ?b ; P2 ?c",
            "?r P1 ?a FILTER NOT EXISTS { ?other P2 ?a }",
        ],
    );
    let (columns, modifiers) = pick(
        rng,
        &[
            ("?r ?a ?b", ""),
            ("?a ?b", ""),
            ("?a (COUNT(*) AS ?n)", "GROUP BY ?a ORDER BY DESC(?n) LIMIT 2"),
            ("(COUNT(*) AS ?n) (MAX(?b) AS ?most)", ""),
        ],
    );
    let window = pick(rng, &["RANGE 40s STEP 10s", "RANGE 9s", "ELEMENTS 7", "TRIPLES 30"]);
    let text = format!("SELECT {columns} FROM STREAM <s> [{window}] FROM :g {{ {pattern} }} {modifiers}");
    let [first, second, third] = predicates;
    let text = text.replace("P1", first).replace("P2", second).replace("P3", third);
    [PREFIXES, NAMES, &text.replace("VALUE", value)].concat()
}

fn iri(name: &str) -> String {
    let name = name.replace("t:", "urn:gridtide:taxi#");
    format!("<{}>", name.replace("c:", "urn:gridtide:column#"))
}

/// An event that adds or removes one triple.
fn changeset(change: &str, time: Millis) -> Event {
    let document = RdfDocument {
        text: &format!("TX .\n{change} .\nTC .\n"),
        ..RdfDocument::default()
    };
    let mut event = read_events(document, &Default::default(), b"").unwrap().event(0);
    event.time = time;
    event
}

/// Batches of rows, with graphs between them that may speak of those rows.
fn random_stream(rng: &mut Pcg64, predicates: [&str; 3], subjects: &mut impl FnMut(u64) -> String) -> Vec<EventBatch> {
    let mut trips = trip_events(rng, 60);
    trips.sort_by_key(|trip| trip.time);
    let rows = sql::rows(rng, 60, true);
    let kinds = pick(rng, &[1, 2, 3, 4]);
    let mut batches = Vec::new();
    let mut position = 0;
    for start in (0..60).step_by(10) {
        let batch = if predicates[0].starts_with("t:") {
            trips[start..start + 10].iter().cloned().collect()
        } else {
            sql::batch(&rows[start..start + 10])
        };
        position += 11;
        let recent = subjects(position - rng.random_range(0..4));
        let predicate = iri(pick(rng, &predicates));
        let number = "\"1\"^^<http://www.w3.org/2001/XMLSchema#integer>";
        let change = match rng.random_range(0..kinds) {
            0 => format!("A <http://e/thing> {predicate} {number}"),
            1 => format!("A {recent} <http://e/note> {number}"),
            2 => format!("A {recent} {predicate} {number}"),
            _ => format!("D {recent} {predicate} {number}"),
        };
        let graph = EventBatch::from_iter([changeset(&change, batch.time(9))]);
        batches.extend([batch, graph]);
    }
    batches
}

#[test]
fn whole_rows_give_what_their_triples_give_also_once_something_alters_them() {
    let (mut with_rows, mut with_stars) = (0, 0);
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let vocabulary = pick(rng, &VOCABULARIES);
        let (predicates, _) = vocabulary;
        let kind = if predicates[0].starts_with("t:") {
            RowKind::Trip
        } else {
            RowKind::Own
        };
        let mut subjects = RowSubjects::new("s");
        let mut subject = |position| {
            let stored = subjects.of(kind, gridtide_model::Position(position));
            format!("{}>", str::from_utf8(stored).unwrap())
        };
        let stream = Vec::from_iter(
            random_stream(rng, predicates, &mut subject)
                .into_iter()
                .map(|batch| ("s", batch)),
        );
        let known = if rng.random_ratio(1, 6) {
            subject(15)
        } else {
            ":known".to_owned()
        };
        let statics = format!("{known} {} 1 ; {} 1 .", iri(predicates[0]), iri(predicates[1]));
        let query = random_query(rng, vocabulary);
        let options = |shares, packs_from| GraphOptions {
            statics: graphs(&[("g", &statics)]),
            shares,
            budget: Budget {
                packs_from,
                ..Budget::default()
            },
            ..GraphOptions::default()
        };
        let plain = run(&[&query, &query], &stream, options(1, 1000));
        let whole = run(
            &[&query],
            &stream,
            options(pick(rng, &[1, 3]), pick(rng, &[1, 5, 1000])),
        );
        assert_eq!((&plain.failures, &whole.failures), (&Vec::new(), &Vec::new()));
        assert_eq!(
            show(whole.results.get(&0)),
            show(plain.results.get(&0)),
            "seed {seed}: {query}"
        );
        with_stars += u64::from(Plan::parse(&query).unwrap().explain().contains("matched whole"));
        with_rows += u64::from(plain.results.contains_key(&0));
    }
    assert!(with_rows.min(with_stars) > seeds() * 2 / 3, "{with_rows}, {with_stars}");
}
