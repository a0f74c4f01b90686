//! Graph queries over the streams of [`crate::sql::rows`].

use super::STATIC_GRAPH;
use crate::random::{Pcg64, RngExt, pick};
use gridtide_model::Position;
use gridtide_rdf::column_predicate;
use gridtide_rdf::row::{RowKind, RowSubjects};
use gridtide_rdf::statics::{self, GraphVersion};

/// A query that reads each of `streams`, and the static graph.
pub fn query_over_rows(rng: &mut Pcg64, streams: &[&str]) -> String {
    let windows = ["RANGE 3s STEP 1s", "RANGE 2s", "ELEMENTS 20 STEP 5", "RANGE 2d STEP 2s"];
    let clause = |stream: &&str| format!("FROM STREAM <{stream}> [{}] ", pick(rng, &windows));
    let from = String::from_iter(streams.iter().map(clause));
    let (columns, rest) = pick(
        rng,
        &[
            ("?row ?n", "{ ?row c:who 'p0' ; c:n ?n } ORDER BY DESC(?n) LIMIT 2"),
            (
                "?who (SUM(?n) AS ?sum)",
                "{ ?row c:who ?who ; c:n ?n ; c:flag true } GROUP BY ?who",
            ),
            (
                "(COUNT(*) AS ?count)",
                "{ ?row c:n ?n OPTIONAL { ?row c:x ?x } FILTER(!BOUND(?x)) }",
            ),
        ],
    );
    format!("PREFIX c: <urn:gridtide:column#> SELECT {columns} {from} FROM <{STATIC_GRAPH}> {rest}")
}

/// One triple, which in half of these graphs gives a row of `stream` another value.
pub fn graph_about_rows(rng: &mut Pcg64, stream: &str) -> GraphVersion {
    let mut subjects = RowSubjects::new(stream);
    let subject = if rng.random() {
        String::from_utf8_lossy(subjects.of(RowKind::Own, Position(rng.random_range(1..200))))
    } else {
        "<http://e/thing".into()
    };
    statics::whole(&[[column_predicate("n"), subject.into_owned(), "#integer 7".to_owned()]].into())
}
