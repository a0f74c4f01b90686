//! What a query that is valid may still get wrong in silence.
//!
//! A warning follows from the query and from its streams and static graphs as they are now. None is stored, so each
//! lasts exactly as long as its cause. A cluster and `gridtide run` both ask here.

use crate::Plan;
use gridtide_cells::CellQuery;
use gridtide_language::graph::{Extent, StaticClause, StaticRole, WindowClause};
use gridtide_language::{DEFAULT_STREAM, Geography, format_duration, format_rfc3339, nearest, parse_geography};
use gridtide_model::{Content, Millis, Settings, Tally, Window};
use gridtide_rdf::statics::{self, StaticGraph};
use gridtide_rdf::term::TYPE;
use gridtide_rdf::{COLUMN_NAMESPACE, GENERATED_AT_TIME, TripGraphs, column_predicate};
use std::collections::BTreeMap;

/// If a query has more warnings, the last one says how many are left out.
const MAX_WARNINGS: usize = 10;
/// A warning lists at most this many of a stream's columns.
const LISTED_COLUMNS: usize = 30;
/// Users' IRIs are cut to this many characters.
const SHOWN_CHARACTERS: usize = 200;

// These namespaces are in their stored form.
const TAXI: &str = "<urn:gridtide:taxi#";
const RDFS: &str = "<http://www.w3.org/2000/01/rdf-schema#";
const OWL: &str = "<http://www.w3.org/2002/07/owl#";

/// The axioms that entailment applies.
const RDFS_AXIOMS: [&str; 4] = ["subClassOf", "subPropertyOf", "domain", "range"];
/// The axioms that an ontology applies besides.
const APPLIED_OWL: [&str; 6] = [
    "inverseOf",
    "SymmetricProperty",
    "TransitiveProperty",
    "equivalentClass",
    "equivalentProperty",
    "sameAs",
];
/// OWL's predicates from which a reasoner would derive triples.
const OWL_AXIOMS: [&str; 14] = [
    "allValuesFrom",
    "equivalentClass",
    "equivalentProperty",
    "hasKey",
    "hasSelf",
    "hasValue",
    "imports",
    "intersectionOf",
    "inverseOf",
    "oneOf",
    "propertyChainAxiom",
    "sameAs",
    "someValuesFrom",
    "unionOf",
];
/// OWL's classes from which a reasoner would derive triples.
const OWL_CHARACTERISTICS: [&str; 5] = [
    "FunctionalProperty",
    "InverseFunctionalProperty",
    "ReflexiveProperty",
    "SymmetricProperty",
    "TransitiveProperty",
];

/// What warnings need to know of a stream.
#[derive(Clone, Debug, Default)]
pub struct StreamFacts {
    pub name: String,
    pub settings: Settings,
    /// Whether the stream's events are trips, as opposed to arbitrary RDF.
    pub has_trips: bool,
    /// None while the log has every event since the stream began or was reset.
    pub trimmed: Option<Trimmed>,
}

/// A log from which retention has taken events.
#[derive(Clone, Copy, Debug)]
pub struct Trimmed {
    /// The stream's clock and counts where the log now begins.
    pub oldest_clock: Millis,
    pub oldest_tally: Tally,
    /// Where the query stands in the stream.
    pub clock: Millis,
    pub tally: Tally,
}

impl StreamFacts {
    /// A cluster does not record what a stream's events are, but a trip always counts as the same number of triples.
    pub fn suggest_trips(name: &str, tally: Tally) -> bool {
        if tally.events == 0 {
            return name == DEFAULT_STREAM;
        }
        tally.triples == tally.events * u64::from(Content::TRIPLES_OF_A_TRIP)
    }

    /// Why this stream's trips never have a column that other trips do.
    fn lacks(&self, column: &str) -> Option<&'static str> {
        match column {
            "pickup_cell" | "dropoff_cell" if parse_geography(&self.settings.grid) == Ok(Geography::Zones) => {
                Some("it is a stream of zones, which has taxi:pickup_zone and taxi:dropoff_zone")
            }
            "fare_amount" if self.settings.lacks_fares => Some("its input has no fares"),
            "medallion" if self.settings.lacks_taxi_ids => Some("its input has no taxi ids"),
            _ => None,
        }
    }

    fn short_window(&self, window: &str, trimmed: Trimmed) -> String {
        format!(
            "the window {window} is longer than the retained log of stream {}, so results lack the events up to {}. \
             Retention has removed them; `gridtide stream set --retain-for` and `--retain-bytes` keep more from now on",
            shown(&self.name),
            format_rfc3339(trimmed.oldest_clock),
        )
    }
}

impl Trimmed {
    /// Whether a window would hold some of the removed events at its latest instant.
    fn cuts(self, extent: Extent) -> bool {
        let removed = self.oldest_tally;
        let latest = |count: u64, step: u64| count - count % step;
        match extent {
            Extent::Moving { range } => self.clock.0.saturating_sub(range.0) <= self.oldest_clock.0,
            Extent::Stepped { range, step } => {
                let instant = self.clock.0.saturating_sub(self.clock.0.rem_euclid(step.0));
                instant.saturating_sub(range.0) <= self.oldest_clock.0
            }
            Extent::Between { from, step, .. } => {
                let instant = step.map_or(self.clock, |step| step.last_edge(self.clock.max(Millis::EARLIEST)));
                from.before(instant.max(Millis::EARLIEST)) <= self.oldest_clock
            }
            Extent::Events { count, step } => latest(self.tally.events, step) < removed.events + count,
            Extent::Triples { count } => latest(self.tally.triples, count) < removed.triples + count,
            Extent::All { .. } => true,
        }
    }
}

pub fn cell_warnings(query: &CellQuery, stream: &StreamFacts) -> Vec<String> {
    let Some(trimmed) = stream.trimmed else {
        return Vec::new();
    };
    let window = match query.longest_window() {
        Window::All => "`all`".to_owned(),
        Window::Last(range) if trimmed.cuts(Extent::Moving { range }) => format!("of {}", format_duration(range)),
        Window::Last(_) => return Vec::new(),
    };
    vec![stream.short_window(&window, trimmed)]
}

/// The windows that reach further back than their streams' logs.
pub fn window_warnings(windows: &[WindowClause], streams: &[StreamFacts]) -> Vec<String> {
    let mut warnings = Vec::new();
    for window in windows {
        let stream = &streams[window.source];
        if let Some(trimmed) = stream.trimmed.filter(|trimmed| trimmed.cuts(window.extent)) {
            warnings.push(stream.short_window(&format!("[{}]", window.extent), trimmed));
        }
    }
    warnings
}

/// `streams` has the facts of each of the query's streams, in the query's order.
pub fn graph_warnings(plan: &Plan, streams: &[StreamFacts], graphs: &BTreeMap<String, StaticGraph>) -> Vec<String> {
    let mut warnings = window_warnings(&plan.query.windows, streams);
    for clause in &plan.query.statics {
        let Some(graph) = graphs.get(&clause.iri) else { continue };
        if clause.role.is_of_rules() {
            warnings.extend(ignored_axioms(clause, graph));
        } else {
            warnings.extend(unapplied_schema(plan, &clause.iri, graph));
        }
    }
    warnings.extend(absent_predicates(plan, streams, graphs));
    warnings.extend(unreached_times(plan));
    warnings.dedup();
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.split_off(MAX_WARNINGS - 1).len();
        warnings.push(format!("there are {more} more warnings"));
    }
    warnings
}

fn unreached_times(plan: &Plan) -> Option<String> {
    let names_times = plan
        .constants
        .find(GENERATED_AT_TIME)
        .is_some_and(|id| plan.reads.predicates.contains(&id));
    (names_times && !plan.reads.has_events).then(|| {
        "prov:generatedAtTime matches only triples within events here. For the events' own times, \
         name the event within a named window, as in WINDOW <w> { GRAPH ?event {} ?event prov:generatedAtTime ?time }"
            .to_owned()
    })
}

fn shown(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The predicates that the query reads and that nothing it reads can have.
fn absent_predicates(plan: &Plan, streams: &[StreamFacts], graphs: &BTreeMap<String, StaticGraph>) -> Vec<String> {
    let columns: Vec<&str> = TripGraphs::predicates()
        .iter()
        .filter_map(|predicate| predicate.strip_prefix(TAXI))
        .collect();
    let is_static = |predicate: &str| {
        let read = plan.query.statics.iter().filter_map(|clause| graphs.get(&clause.iri));
        read.flat_map(|graph| &graph.versions)
            .any(|version| version.added.contains_key(predicate))
    };
    // A schema may derive any predicate from a trip's.
    let reads_only_trips = streams.iter().all(|stream| stream.has_trips) && !plan.has_schema();
    let reads_only_columns = streams.iter().all(|stream| stream.settings.columns.is_own) && !plan.has_schema();
    let mut predicates: Vec<&str> = plan
        .reads
        .predicates
        .iter()
        .map(|id| plan.constants.text(*id))
        .collect();
    predicates.sort_unstable();

    let mut warnings = Vec::new();
    for predicate in predicates {
        if predicate == TYPE || !predicate.starts_with('<') || is_static(predicate) {
            continue;
        }
        if reads_only_columns && let Some(name) = predicate.strip_prefix(COLUMN_NAMESPACE) {
            warnings.extend(absent_column(name, streams));
        } else if let Some(column) = predicate.strip_prefix(TAXI).filter(|column| columns.contains(column)) {
            if reads_only_trips
                && streams.iter().all(|stream| stream.lacks(column).is_some())
                && let Some(reason) = streams[0].lacks(column)
            {
                warnings.push(format!(
                    "no trip of stream {} has taxi:{column}: {reason}",
                    shown(&streams[0].name)
                ));
            }
        } else if reads_only_trips || predicate.starts_with(TAXI.trim_end_matches('#')) {
            let local_name = predicate.rsplit(['#', '/', ':']).next().unwrap_or(predicate);
            let advice = match nearest(&shown(local_name), &columns) {
                Some(column) => format!("did you mean {TAXI}{column}>?"),
                None => format!("in {TAXI}> it has {}", columns.join(", ")),
            };
            warnings.push(format!("a trip has no predicate {}>; {advice}", shown(predicate)));
        }
    }
    warnings
}

/// Warns if no stream has had a column whose predicate ends in `name`.
fn absent_column(name: &str, streams: &[StreamFacts]) -> Option<String> {
    let columns = streams.iter().flat_map(|stream| &stream.settings.columns.list);
    let predicates: Vec<String> = columns.map(|column| column_predicate(&column.name)).collect();
    let names: Vec<&str> = predicates
        .iter()
        .filter_map(|predicate| predicate.strip_prefix(COLUMN_NAMESPACE))
        .collect();
    if names.is_empty() || names.contains(&name) {
        return None;
    }
    let name = shown(name);
    let advice = match nearest(&name, &names) {
        Some(meant) => format!("did you mean {COLUMN_NAMESPACE}{meant}>?"),
        None => format!("there are {}", names[..names.len().min(LISTED_COLUMNS)].join(", ")),
    };
    Some(format!(
        "no column so far has the predicate {COLUMN_NAMESPACE}{name}>; {advice}"
    ))
}

/// Whether warnings look at the triples of a static graph that have this predicate. Those of `rdf:type` may be very many,
/// so the caller says whether it `can_give_types`.
pub fn may_be_axiom(predicate: &str, can_give_types: bool) -> bool {
    let is_among = |namespace: &str, names: &[&str]| {
        predicate
            .strip_prefix(namespace)
            .is_some_and(|name| names.contains(&name))
    };
    is_among(RDFS, &RDFS_AXIOMS) || is_among(OWL, &OWL_AXIOMS) || can_give_types && predicate == TYPE
}

/// Which of `predicates` and `classes`, which are local names in `namespace`, the graph now uses.
fn axioms_in<'a>(graph: &StaticGraph, namespace: &str, predicates: &[&'a str], classes: &[&'a str]) -> Vec<&'a str> {
    let find = |term: &[u8], names: &[&'a str]| {
        let name = term.strip_prefix(namespace.as_bytes())?;
        names.iter().copied().find(|own| own.as_bytes() == name)
    };
    let is_wanted =
        |predicate: &str| find(predicate.as_bytes(), predicates).is_some() || predicate == TYPE && !classes.is_empty();
    let Some(tables) = statics::select(graph, u64::MAX, is_wanted) else {
        return Vec::new();
    };
    let mut counts: BTreeMap<&str, i64> = BTreeMap::new();
    let read = statics::replay(&tables, |[_, predicate, object], is_added| {
        if let Some(axiom) = find(predicate, predicates).or_else(|| find(object, classes)) {
            *counts.entry(axiom).or_default() += if is_added { 1 } else { -1 };
        }
    });
    if read.is_err() {
        // The query itself fails on a graph that cannot be read, and says why.
        return Vec::new();
    }
    counts
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(axiom, _)| axiom)
        .collect()
}

fn ignored_axioms(clause: &StaticClause, schema: &StaticGraph) -> Option<String> {
    let mut axioms = axioms_in(schema, OWL, &OWL_AXIOMS, &OWL_CHARACTERISTICS);
    let applies_owl = clause.role == StaticRole::Ontology;
    if applies_owl {
        axioms.retain(|axiom| !APPLIED_OWL.contains(axiom));
    }
    if axioms.is_empty() {
        return None;
    }
    let (kind, also) = if applies_owl {
        ("ontology", " and")
    } else {
        ("schema", ". With FROM ONTOLOGY it also applies")
    };
    Some(format!(
        "the {kind} <{}> has axioms that are ignored: owl:{}. Entailment applies only rdfs:{}{also} owl:{}",
        shown(&clause.iri),
        axioms.join(", owl:"),
        RDFS_AXIOMS.join(", rdfs:"),
        APPLIED_OWL.join(", owl:"),
    ))
}

/// The C-SPARQL engine can be set to reason over any graph in FROM, so its queries name their schemas there.
fn unapplied_schema(plan: &Plan, iri: &str, graph: &StaticGraph) -> Option<String> {
    // A query that matches axioms uses them as data. A query that has a schema counts as reading everything.
    if RDFS_AXIOMS
        .iter()
        .any(|axiom| plan.reads_predicate(&[RDFS, axiom].concat()))
    {
        return None;
    }
    let axioms = axioms_in(graph, RDFS, &RDFS_AXIOMS, &[]);
    if axioms.is_empty() {
        return None;
    }
    Some(format!(
        "the graph <{}> has axioms that are ignored: rdfs:{}. To apply them, name it in FROM SCHEMA too",
        shown(iri),
        axioms.join(", rdfs:"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_formats::rdf::read_graph;
    use gridtide_language::parse_query;
    use gridtide_model::StreamColumns;
    use gridtide_rdf::RdfFormat;

    const PREFIXES: &str = "PREFIX taxi: <urn:gridtide:taxi#> PREFIX owl: <http://www.w3.org/2002/07/owl#>
        PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> ";

    fn stream(has_trips: bool) -> StreamFacts {
        StreamFacts {
            name: "s".into(),
            settings: Settings::default(),
            has_trips,
            trimmed: None,
        }
    }

    /// An event of two triples came each second up to `now`, and the first hundred are gone.
    fn trimmed(now: u64) -> StreamFacts {
        let tally = |events: u64| Tally {
            events,
            triples: 2 * events,
            ..Tally::default()
        };
        let trimmed = Some(Trimmed {
            oldest_clock: Millis::seconds(100),
            oldest_tally: tally(100),
            clock: Millis::seconds(now as i64),
            tally: tally(now),
        });
        StreamFacts {
            trimmed,
            ..stream(false)
        }
    }

    /// `rest` follows the window of an ASK, and `turtle` is the static graph `<urn:g>`.
    fn warnings(window: &str, rest: &str, stream: StreamFacts, turtle: &str) -> String {
        let plan = Plan::parse(&format!("{PREFIXES} ASK FROM STREAM <s> [{window}] {rest}")).unwrap();
        let triples = read_graph("urn:g", [PREFIXES, turtle].concat().as_bytes(), RdfFormat::Turtle, None);
        let graph = StaticGraph {
            versions: vec![statics::whole(&triples.unwrap())],
        };
        graph_warnings(&plan, &[stream], &[("urn:g".to_owned(), graph)].into()).join("\n")
    }

    #[test]
    fn a_window_is_short_until_the_last_removed_event_has_left_it() {
        for (window, first_whole) in [
            ("RANGE 50s", 151),
            ("RANGE 50s STEP 20s", 160),
            ("ELEMENTS 50 STEP 20", 160),
            ("TRIPLES 60", 150),
        ] {
            assert!(
                warnings(window, "{}", trimmed(first_whole - 1), "").contains("up to 1970-01-01T00:01:40Z"),
                "{window}"
            );
            assert_eq!(warnings(window, "{}", trimmed(first_whole), ""), "", "{window}");
            assert_eq!(warnings(window, "{}", stream(false), ""), "");
        }
        let count = |query: &str, now: u64| cell_warnings(&parse_query(query).unwrap(), &trimmed(now)).len();
        assert_eq!(
            [150, 151].map(|now| count("areas(profit_window=1s, empty_window=50s)", now)),
            [1, 0]
        );
        assert_eq!(count("routes(window=all)", 1_000_000), 1);
    }

    #[test]
    fn a_predicate_is_warned_of_only_if_nothing_that_is_read_can_have_it() {
        let of = |rest: &str, stream: StreamFacts| warnings("RANGE 1s", rest, stream, "<urn:a> <urn:owner> 1 .");
        for misspelt in [
            "taxi:fare",
            "taxi:fareAmount",
            "<urn:gridtide:taxi/fare_amount>",
            "taxi:tip_amount|taxi:fare",
        ] {
            let said = of(&format!("{{ ?trip {misspelt} ?x }}"), stream(false));
            assert!(
                said.ends_with("did you mean <urn:gridtide:taxi#fare_amount>?"),
                "{said}"
            );
        }
        assert!(of("{ ?trip <urn:owner> ?x }", stream(true)).contains("no predicate <urn:owner>; in "));
        assert_eq!(of("{ ?trip <urn:owner> ?x }", stream(false)), "");
        assert_eq!(
            of(
                "FROM <urn:g> { ?trip a taxi:Trip ; taxi:pickup_cell ?c ; <urn:owner> ?x }",
                stream(true)
            ),
            ""
        );
        let mut zones = stream(true);
        zones.settings.grid = "zones".into();
        assert!(of("{ ?trip taxi:pickup_cell ?c }", zones).contains("taxi:pickup_zone"));

        let many: String = (0..30).map(|number| format!("?trip taxi:p{number} ?x . ")).collect();
        assert!(of(&format!("{{ {many} }}"), stream(true)).ends_with("there are 21 more warnings"));
    }

    #[test]
    fn a_column_that_the_stream_lacks_is_warned_of() {
        let mut own = stream(false);
        own.settings.columns.is_own = true;
        own.settings.columns.list = StreamColumns::parse_list("van text, Zip Code text").unwrap();
        let of = |name: &str, stream: &StreamFacts| {
            let pattern = format!("{{ ?event {COLUMN_NAMESPACE}{name}> ?value }}");
            warnings("RANGE 1s", &pattern, stream.clone(), "")
        };
        assert_eq!(of("van", &own), "");
        assert_eq!(of("Zip%20Code", &own), "");
        assert!(of("VAN", &own).ends_with("did you mean <urn:gridtide:column#van>?"));
        assert!(of("kmh", &own).ends_with("there are van, Zip%20Code"));
        // A stream of RDF may have any predicate.
        assert_eq!(of("kmh", &stream(false)), "");
    }

    #[test]
    fn the_times_of_events_need_graph() {
        let time = format!("?event {GENERATED_AT_TIME}> ?time");
        let of = |rest: String| warnings("RANGE 1s", &rest, stream(false), "");
        assert!(of(format!("{{ {time} }}")).contains("GRAPH ?event"));
        assert_eq!(
            of(format!(
                "FROM NAMED WINDOW <w> ON <s> [RANGE 1s] {{ WINDOW <w> {{ GRAPH ?event {{}} {time} }} }}"
            )),
            ""
        );
    }

    #[test]
    fn axioms_that_have_no_effect_are_named() {
        let rdfs = "<urn:a> a owl:Class ; rdfs:label 'a' ; rdfs:subClassOf <urn:b> .";
        let owl = format!("{rdfs} <urn:p> a owl:TransitiveProperty ; owl:inverseOf <urn:q> .");
        let of = |rest: &str, turtle: &str| warnings("RANGE 1s", rest, stream(false), turtle);
        assert_eq!(of("FROM SCHEMA <urn:g> FROM <urn:g> { ?s a <urn:b> }", rdfs), "");
        assert!(of("FROM SCHEMA <urn:g> { ?s a <urn:b> }", &owl).contains(": owl:TransitiveProperty, owl:inverseOf."));
        assert_eq!(of("FROM ONTOLOGY <urn:g> { ?s a <urn:b> }", &owl), "");
        assert!(of("FROM <urn:g> { ?s a <urn:b> }", rdfs).contains("FROM SCHEMA"));
        assert_eq!(of("FROM <urn:g> { ?s a/rdfs:subClassOf <urn:b> }", rdfs), "");
    }
}
