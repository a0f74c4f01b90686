use crate::support::{PREFIXES, graphs, show_table};
use gridtide_language::graph::{parse_static_query, parse_update};
use gridtide_local::StaticGraphs;
use gridtide_model::Millis;
use gridtide_plans::{Budget, answer_once, apply_update};

/// Every quad after an update of two graphs, as the catalogue would apply it.
fn after(update: &str) -> Result<String, String> {
    let mut all: StaticGraphs = graphs(&[("g", ":a :v 1 . :b :v 2 . :c :v 3 . :d :v 4 ."), ("h", ":a :v 1 .")]);
    let update = parse_update(&[PREFIXES, update].concat()).map_err(|error| error.problem)?;
    let changes = apply_update(&update, &all, Millis(0), 1, Budget::default()).map_err(|failure| failure.0)?;
    all.retain(|iri, _| !changes.removed.contains(iri));
    changes
        .changed
        .into_iter()
        .for_each(|(iri, version)| all.entry(iri).or_default().versions.push(version));
    let query = parse_static_query("SELECT ?g ?s ?o { GRAPH ?g { ?s ?p ?o } }").unwrap();
    Ok(show_table(
        &answer_once(query, &all, Millis(0), Budget::default()).unwrap().table,
    ))
}

#[test]
fn updates_change_what_they_say() {
    for (update, expected) in [
        (
            "INSERT DATA { GRAPH :h { :b :v 07 } }",
            "g a 1, g b 2, g c 3, g d 4, h a 1, h b 07",
        ),
        ("DELETE DATA { :a :v 1 }", "g b 2, g c 3, g d 4"),
        ("DROP ALL; INSERT DATA { :a :v 1 }", "urn:gridtide:graph/default a 1"),
        (
            "WITH :g DELETE { ?s :v ?v } INSERT { ?s :v ?w } WHERE { ?s :v ?v FILTER(?v < 3) BIND(?v + 1 AS ?w) }",
            "g a 2, g b 3, g c 3, g d 4, h a 1",
        ),
        (
            "DELETE WHERE { GRAPH ?g { :a ?p ?o } }; MOVE :g TO :k; DELETE WHERE { GRAPH :k { ?s ?p 2 } }",
            "k c 3, k d 4",
        ),
        ("CLEAR GRAPH :g; ADD :h TO :g", "g a 1, h a 1"),
    ] {
        assert_eq!(after(update).as_deref(), Ok(expected), "{update}");
    }
}

#[test]
fn an_update_fetches_nothing_and_says_what_is_wrong() {
    for (update, problem) in [
        ("LOAD <http://e/x>", "fetches nothing"),
        ("DROP GRAPH :k", "no graph"),
        ("CREATE GRAPH :g", "exists"),
        ("INSERT DATA { :s :p }", "`}` is not expected"),
    ] {
        assert!(after(update).unwrap_err().contains(problem), "{update}");
    }
}

#[test]
fn the_operations_of_an_update_share_one_budget() {
    let operation = |number| format!("INSERT DATA {{ <a:s> <a:p{number}> '{}' }};", "x".repeat(10_000));
    let apply = |operations: usize| {
        let update = parse_update(&(0..operations).map(operation).collect::<String>()).unwrap();
        let budget = Budget {
            bytes: 1_000_000,
            ..Budget::default()
        };
        apply_update(&update, &StaticGraphs::new(), Millis(0), 1, budget).map(|updated| updated.inserted)
    };
    assert_eq!(apply(50), Ok(50));
    assert!(apply(200).unwrap_err().0.contains("budget of memory"));
}
