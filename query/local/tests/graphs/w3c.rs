//! The W3C's SPARQL 1.0 and 1.1 query tests. Each test's data is the one event of a window.

use crate::support::run;
use gridtide_formats::rdf::{format_of_extension, read_events, read_graph};
use gridtide_language::Zone;
use gridtide_language::graph::parse_graph_query;
use gridtide_local::GraphOptions;
use gridtide_model::{EventBatch, Millis};
use gridtide_plans::{Form, Plan};
use gridtide_rdf::RdfDocument;
use gridtide_rdf::statics::{self, StaticGraph};
use gridtide_testkit::graphs::rows_of;
use gridtide_testkit::test_data;
use oxrdf::dataset::CanonicalizationAlgorithm;
use oxrdf::{BlankNode, Graph, Literal, NamedNode, NamedOrBlankNodeRef, Term, TermRef, Triple};
use oxrdfio::{RdfFormat, RdfParser};
use sparesults::{QueryResultsFormat, QueryResultsParser, SliceQueryResultsParserOutput};
use std::collections::BTreeMap;
use std::process::Command;

const MF: &str = "http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#";
const QT: &str = "http://www.w3.org/2001/sw/DataAccess/tests/test-query#";
const RS: &str = "http://www.w3.org/2001/sw/DataAccess/tests/result-set#";
const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
const WINDOW: &str = "[RANGE 1s STEP 1s]";

/// Each test that does not pass, with the reason.
const DEPARTURES: &[(&str, &str)] = &[
    (
        "functions#bnode01",
        "BNODE gives the same node for the same label within one expression, not across a row's expressions",
    ),
    (
        "open-world#date-2",
        "a date with a time zone and one without are unequal here, where the test wants an error",
    ),
    (
        "syntax-sparql3#syn-bad-26",
        "`?x<?a&&?b>?y` is read as two comparisons, where the longest token would be an IRI",
    ),
];

type Solution = BTreeMap<String, Term>;

fn text_of(iri: &str) -> String {
    std::fs::read_to_string(iri.strip_prefix("file://").unwrap()).unwrap()
}

fn extension(iri: &str) -> &str {
    iri.rsplit('.').next().unwrap()
}

fn graph_of(iri: &str) -> Graph {
    let parser = RdfParser::from_format(RdfFormat::from_extension(extension(iri)).unwrap())
        .with_base_iri(iri)
        .unwrap();
    parser
        .for_slice(&text_of(iri))
        .map(|quad| Triple::from(quad.unwrap()))
        .collect()
}

fn objects<'a>(graph: &'a Graph, subject: TermRef<'a>, namespace: &str, name: &str) -> Vec<TermRef<'a>> {
    let subject: NamedOrBlankNodeRef = match subject {
        TermRef::NamedNode(node) => node.into(),
        TermRef::BlankNode(node) => node.into(),
        TermRef::Literal(_) => return Vec::new(),
    };
    graph
        .objects_for_subject_predicate(subject, &NamedNode::new_unchecked([namespace, name].concat()))
        .collect()
}

fn value(term: &TermRef) -> String {
    gridtide_rdf::Term::from(*term).value().to_owned()
}

/// The rows, and whether their order is given. For true there is one empty row.
fn expected(iri: &str, form: Form) -> (Vec<Solution>, bool) {
    if let Some(format) = QueryResultsFormat::from_extension(extension(iri)) {
        let text = text_of(iri);
        let solution = |solution: sparesults::QuerySolution| {
            solution
                .iter()
                .map(|(name, term)| (name.as_str().to_owned(), term.clone()))
                .collect()
        };
        return match QueryResultsParser::from_format(format).for_slice(&text).unwrap() {
            SliceQueryResultsParserOutput::Boolean(truth) => (vec![Solution::new(); usize::from(truth)], false),
            SliceQueryResultsParserOutput::Solutions(solutions) => {
                (solutions.map(|row| solution(row.unwrap())).collect(), true)
            }
        };
    }
    let graph = &graph_of(iri);
    if form == Form::Triples {
        let row = |triple: Triple| {
            ["subject", "predicate", "object"]
                .map(str::to_owned)
                .into_iter()
                .zip([triple.subject.into(), triple.predicate.into(), triple.object])
                .collect()
        };
        return (graph.iter().map(|triple| row(triple.into_owned())).collect(), false);
    }
    let set = graph
        .iter()
        .find(|triple| value(&triple.object) == [RS, "ResultSet"].concat())
        .unwrap()
        .subject
        .into();
    if let Some(truth) = objects(graph, set, RS, "boolean").first() {
        return (vec![Solution::new(); usize::from(value(truth) == "true")], false);
    }
    let binding = |binding| {
        (
            value(&objects(graph, binding, RS, "variable")[0]),
            objects(graph, binding, RS, "value")[0].into_owned(),
        )
    };
    let row = |row| {
        (
            objects(graph, row, RS, "index")
                .first()
                .map(|index| value(index).parse::<u32>().unwrap()),
            objects(graph, row, RS, "binding").into_iter().map(binding).collect(),
        )
    };
    let mut rows: Vec<(Option<u32>, Solution)> = objects(graph, set, RS, "solution").into_iter().map(row).collect();
    rows.sort_by_key(|(index, _)| *index);
    let is_ordered = rows.iter().all(|(index, _)| index.is_some());
    (rows.into_iter().map(|(_, row)| row).collect(), is_ordered)
}

/// The suite writes computed numbers in no one form, so those of a type are compared by value.
fn by_value(term: Term) -> Term {
    match &term {
        Term::Literal(literal)
            if ["decimal", "float", "double"]
                .iter()
                .any(|name| literal.datatype().as_str() == [XSD, name].concat()) =>
        {
            literal.value().parse::<f64>().map_or(term.clone(), |number| {
                Literal::new_typed_literal(format!("{number:.12e}"), literal.datatype()).into()
            })
        }
        _ => term,
    }
}

/// A graph that is equal for two results that differ only in the labels of blank nodes.
fn canonical(rows: Vec<Solution>, is_ordered: bool) -> Graph {
    let mut graph = Graph::new();
    for (index, row) in rows.into_iter().enumerate() {
        let node = BlankNode::default();
        let place = Literal::from(if is_ordered { index as i64 } else { 0 });
        for (name, term) in row.into_iter().chain([(String::new(), place.into())]) {
            graph.insert(&Triple::new(
                node.clone(),
                NamedNode::new_unchecked(format!("v:{name}")),
                by_value(term),
            ));
        }
    }
    graph.canonicalize(CanonicalizationAlgorithm::Unstable);
    graph
}

fn event(files: &[String]) -> EventBatch {
    let event = |iri: &String| {
        let document = RdfDocument {
            text: &text_of(iri),
            format: format_of_extension(extension(iri)).unwrap().into(),
            base_iri: Some(iri),
        };
        read_events(document, &Zone::default(), iri.as_bytes())
            .unwrap()
            .event(0)
    };
    let mut events: Vec<_> = files
        .iter()
        .map(event)
        .chain(crate::support::events(&[(0, "")]).events())
        .collect();
    for event in events.iter_mut() {
        event.time = Millis(0);
    }
    events.into_iter().collect()
}

fn evaluate(query: &str, data: &[String], named: &[String], result: &str) -> Result<(), String> {
    let mut text = format!("BASE <{query}>\n{}\nFROM STREAM <urn:default> {WINDOW}", text_of(query));
    // A query's own FROM names static graphs, and replaces the test's dataset.
    let own = parse_graph_query(&text).map_err(|error| error.to_string())?.statics;
    let (data, named) = if own.is_empty() {
        (data, named)
    } else {
        (&[][..], &[][..])
    };
    text.extend(named.iter().map(|iri| format!("\nFROM NAMED STREAM <{iri}> {WINDOW}")));
    let plan = Plan::parse(&text).map_err(|error| error.to_string())?;
    let read = |iri: &str| {
        read_graph(
            iri,
            text_of(iri).as_bytes(),
            format_of_extension(extension(iri)).unwrap(),
            Some(iri),
        )
        .unwrap()
    };
    let statics: BTreeMap<_, _> = own
        .iter()
        .map(|clause| {
            (
                clause.iri.clone(),
                StaticGraph {
                    versions: vec![statics::whole(&read(&clause.iri))],
                },
            )
        })
        .collect();
    let batches: Vec<_> = named
        .iter()
        .map(|iri| (iri.as_str(), event(std::slice::from_ref(iri))))
        .chain([("urn:default", event(data))])
        .collect();
    let (expected, has_order) = expected(result, plan.form);
    let is_ordered = has_order && text.to_uppercase().rsplit('}').next().unwrap().contains("ORDER BY");
    for shares in [1, 3] {
        let outcome = run(
            &[&text],
            &batches,
            GraphOptions {
                statics: statics.clone(),
                shares,
                include_empty: true,
                ..GraphOptions::default()
            },
        );
        let result = outcome.results.get(&0).ok_or(format!("{:?}", outcome.failures))?;
        let solution = |row: Vec<Option<Term>>| {
            plan.variables
                .iter()
                .cloned()
                .zip(row)
                .filter_map(|(name, term)| Some((name, term?)))
                .collect()
        };
        let (found, mut expected): (Vec<Solution>, _) = (
            rows_of(&result[0].table).into_iter().map(solution).collect(),
            expected.clone(),
        );
        if text.contains("REDUCED") {
            expected = expected
                .iter()
                .enumerate()
                .filter(|(index, row)| !expected[..*index].contains(row))
                .map(|(_, row)| row.clone())
                .collect();
        }
        if canonical(found.clone(), is_ordered) != canonical(expected.clone(), is_ordered) {
            let show = |rows: &[Solution], others: &[Solution]| {
                rows.iter()
                    .filter(|row| !others.contains(row))
                    .take(3)
                    .flatten()
                    .map(|(name, term)| format!("?{name}={term} "))
                    .collect::<String>()
            };
            return Err(format!(
                "{} rows with {}for {} with {}",
                found.len(),
                show(&found, &expected),
                expected.len(),
                show(&expected, &found)
            ));
        }
    }
    Ok(())
}

fn check_syntax(query: &str, is_valid: bool) -> Result<(), String> {
    match parse_graph_query(&format!(
        "BASE <{query}>\n{}\nFROM STREAM <urn:default> {WINDOW}",
        text_of(query)
    )) {
        // An unknown function is good syntax, and is refused only when the plan is made.
        Ok(parsed) if is_valid => Plan::new(parsed)
            .err()
            .filter(|error| !error.problem.contains("no function"))
            .map_or(Ok(()), |error| Err(error.to_string())),
        Ok(_) => Err("it is accepted".to_owned()),
        Err(error) if is_valid => Err(error.to_string()),
        Err(_) => Ok(()),
    }
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn the_w3c_suites_pass_but_for_the_listed_tests() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        Command::new("tar")
            .arg("xf")
            .arg(test_data("w3c-sparql-tests.tar.xz"))
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let suites = ["sparql10", "sparql11"]
        .into_iter()
        .flat_map(|suite| folder.path().join("w3c/sparql").join(suite).read_dir().unwrap());
    let mut counts = [0, 0];
    let mut failures = BTreeMap::new();
    for manifest in suites
        .map(|entry| entry.unwrap().path().join("manifest.ttl"))
        .filter(|path| path.is_file())
    {
        let graph = &graph_of(&format!("file://{}", manifest.display()));
        let mut list = graph
            .iter()
            .find(|triple| triple.predicate.as_str() == [MF, "entries"].concat())
            .unwrap()
            .object;
        while let Some(test) = objects(graph, list, RDF, "first").pop() {
            list = objects(graph, list, RDF, "rest")[0];
            let kind = value(&objects(graph, test, RDF, "type")[0]);
            let action = objects(graph, test, MF, "action")[0];
            let all = |name: &str| objects(graph, action, QT, name).iter().map(value).collect::<Vec<_>>();
            let (query, outcome) = if kind.contains("SyntaxTest") {
                counts[1] += 1;
                (value(&action), check_syntax(&value(&action), kind.contains("Positive")))
            } else if kind.ends_with("QueryEvaluationTest") {
                counts[0] += 1;
                (
                    all("query").remove(0),
                    evaluate(
                        &all("query")[0],
                        &all("data"),
                        &all("graphData"),
                        &value(&objects(graph, test, MF, "result")[0]),
                    ),
                )
            } else {
                continue;
            };
            let name = format!(
                "{}#{}",
                query.rsplit('/').nth(1).unwrap(),
                value(&test).rsplit('#').next().unwrap()
            );
            failures.extend(outcome.err().map(|problem| (name, problem)));
        }
    }
    assert_eq!(counts, [515, 302]);
    let mut listed: Vec<&str> = DEPARTURES.iter().map(|(name, _)| *name).collect();
    listed.sort();
    assert!(failures.keys().eq(&listed), "{failures:#?}");
    assert!(failures.len() * 50 <= 515 + 302);
}
