//! The warnings of registered queries.
//!
//! Queries of one template differ only in constants that no warning depends on. So a call about thousands of queries
//! parses at most one text for each template, and does that away from the core's thread.

use super::Api;
use super::served_streams::unfed_warning;
use crate::Overview;
use crate::registry::Registry;
use crate::registry::StoredGraph;
use gridtide_cells::CellQuery;
use gridtide_language::{QueryError, is_preset, minute_warnings, parse_query};
use gridtide_model::Settings;
use gridtide_plans::{Plan, StreamFacts, Trimmed, cell_warnings};
use gridtide_rdf::statics::StaticGraph;
use quick_cache::sync::Cache;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use tonic::Status;

/// How many different warnings the answer to a change has.
const MAX_WARNINGS: usize = 100;
const MAX_KEPT_EXAMPLES: usize = 8192;
const MAX_KEPT_EXAMPLE_BYTES: usize = 4096;

/// The queries of a call that a warning is about.
#[derive(Clone, Copy)]
struct Subjects {
    /// The index of the first of these queries among the call's names.
    first: usize,
    count: usize,
}

/// A warning, and the queries that it is true of.
struct Finding {
    warning: String,
    subjects: Subjects,
}

/// The different warnings of a call, in the order in which they were first found.
#[derive(Default)]
struct Findings {
    in_order: Vec<Finding>,
    /// Each warning's index in `in_order`.
    places: HashMap<String, usize>,
}

impl Findings {
    fn add(&mut self, warnings: Vec<String>, subjects: Subjects) {
        for warning in warnings {
            if let Some(place) = self.places.get(&warning) {
                self.in_order[*place].subjects.count += subjects.count;
            } else {
                self.places.insert(warning.clone(), self.in_order.len());
                self.in_order.push(Finding { warning, subjects });
            }
        }
    }
}

#[derive(Clone)]
enum Parsed {
    Cell(Arc<CellQuery>),
    Graph(Arc<Plan>),
}

/// The examples that earlier calls have parsed, by their texts.
pub(super) struct ParsedExamples(Cache<String, Parsed>);

impl Default for ParsedExamples {
    fn default() -> ParsedExamples {
        ParsedExamples(Cache::new(MAX_KEPT_EXAMPLES))
    }
}

impl ParsedExamples {
    fn parse(&self, text: &str) -> Result<Parsed, QueryError> {
        if let Some(known) = self.0.get(text) {
            return Ok(known);
        }
        let parsed = if is_preset(text) {
            Parsed::Cell(parse_query(text)?.into())
        } else {
            Parsed::Graph(Plan::parse(text)?)
        };
        if text.len() <= MAX_KEPT_EXAMPLE_BYTES {
            self.0.insert(text.to_owned(), parsed.clone());
        }
        Ok(parsed)
    }
}

/// One parsed text, which stands for all the call's queries of its template.
struct Template {
    parsed: Parsed,
    subjects: Subjects,
}

impl Template {
    fn new(text: &str, first: usize, examples: &ParsedExamples) -> Result<Template, QueryError> {
        Ok(Template {
            parsed: examples.parse(text)?,
            subjects: Subjects { first, count: 1 },
        })
    }

    fn streams(&self) -> &[String] {
        match &self.parsed {
            Parsed::Cell(query) => std::slice::from_ref(&query.stream),
            Parsed::Graph(plan) => &plan.streams,
        }
    }

    /// The IRIs of the static graphs that the template reads.
    fn graphs(&self) -> Vec<String> {
        match &self.parsed {
            Parsed::Cell(_) => Vec::new(),
            Parsed::Graph(plan) => plan.statics(),
        }
    }

    fn warnings(&self, surroundings: &Surroundings) -> Vec<String> {
        let streams: Vec<StreamFacts> = self
            .streams()
            .iter()
            .map(|name| surroundings.streams[name].clone())
            .collect();
        let mut warnings = match &self.parsed {
            Parsed::Cell(query) => cell_warnings(query, &streams[0]),
            Parsed::Graph(plan) => plan.warnings(&streams, &surroundings.graphs),
        };
        for name in self.streams() {
            if let Some(warning) = surroundings.unfed.get(name) {
                warnings.push(warning.clone());
            }
        }
        warnings
    }
}

/// The streams and static graphs that some templates read, as they are now.
#[derive(Default)]
struct Surroundings {
    streams: BTreeMap<String, StreamFacts>,
    /// For each stream that nothing feeds and whose name is like that of a made one, the warning that says so.
    unfed: BTreeMap<String, String>,
    graphs: BTreeMap<String, StaticGraph>,
}

impl Surroundings {
    fn of(overview: &Overview, streams: BTreeSet<String>, graphs: BTreeSet<String>) -> Surroundings {
        let mut surroundings = Surroundings::default();
        for name in streams {
            if let Some(warning) = unfed_warning(overview, &name) {
                surroundings.unfed.insert(name.clone(), warning);
            }
            surroundings.streams.insert(name.clone(), stream_facts(overview, name));
        }
        for iri in graphs {
            let graph = overview.catalogue.graphs.get(&iri);
            if let Some(stored) = graph.and_then(|graph| overview.registry.stored_graph(graph, u64::MAX)) {
                surroundings.graphs.insert(iri, outline_of(&stored));
            }
        }
        surroundings
    }
}

/// What warnings look at in a static graph: which predicates it has, and its first axioms. This is read on the core's
/// thread, so it must be little.
fn outline_of(graph: &StoredGraph) -> StaticGraph {
    const MAX_PREDICATES: usize = 10_000;
    const MAX_PIECES: usize = 64;
    const SMALL_GRAPH_BYTES: u64 = 1 << 20;
    let has_few_types = graph.bytes() <= SMALL_GRAPH_BYTES;
    let is_axiom = move |predicate: &str| gridtide_plans::may_be_axiom(predicate, has_few_types);
    let mut versions = Vec::from_iter(graph.as_at(u64::MAX, is_axiom).take(MAX_PIECES));
    let no_triples = gridtide_rdf::statics::empty_table();
    versions[0].added = graph
        .predicates()
        .take(MAX_PREDICATES)
        .map(|predicate| (predicate, no_triples.clone()))
        .collect();
    StaticGraph { versions }
}

fn stream_facts(overview: &Overview, name: String) -> StreamFacts {
    let entry = overview.catalogue.streams.get(&name);
    let report = entry
        .and_then(|entry| overview.cluster_status.streams.get(&entry.id()))
        .map(|status| &status.report);
    let tally = report.and_then(|report| report.tally).unwrap_or_default().into();
    let settings = entry.and_then(|entry| entry.settings.as_ref());
    let trimmed = report.and_then(|report| {
        let oldest = report.trimmed_to?;
        Some(Trimmed {
            oldest_clock: oldest.clock(),
            oldest_tally: oldest.tally(),
            clock: report.clock(),
            tally,
        })
    });
    StreamFacts {
        settings: settings.map(Settings::from).unwrap_or_default(),
        has_trips: StreamFacts::suggest_trips(&name, tally),
        trimmed,
        name,
    }
}

/// By name, the texts of the named queries that have entries of their own, and so are not in the registry.
fn maker_texts(overview: &Overview, names: &[String]) -> BTreeMap<String, String> {
    let mut texts = BTreeMap::new();
    for name in names {
        if let Some(entry) = overview.catalogue.queries.get(name)
            && !entry.is_query_group
        {
            texts.insert(name.clone(), entry.text.clone());
        }
    }
    texts
}

/// Finds the templates of the named queries, and the warnings of their own texts. `makers` has the texts of the queries
/// that are not in the registry. A query that has just been removed has no warnings.
fn read_texts(
    names: &[String],
    registry: &Registry,
    makers: &BTreeMap<String, String>,
    examples: &ParsedExamples,
) -> Result<(Vec<Template>, Findings), Status> {
    let mut templates: Vec<Template> = Vec::new();
    let mut findings = Findings::default();
    // The index in `templates`, by the ids of a query group and its template.
    let mut places = HashMap::new();
    for (index, name) in names.iter().enumerate() {
        let unreadable = |error: QueryError| Status::internal(format!("query {name}, {error}"));
        let alone = Subjects { first: index, count: 1 };
        if let Some(text) = makers.get(name) {
            findings.add(minute_warnings(text), alone);
            templates.push(Template::new(text, index, examples).map_err(unreadable)?);
        } else if let Some(registered) = registry.registered_query(name) {
            let membership = registered.current();
            findings.add(minute_warnings(&registry.text(membership)), alone);
            let template = registry.template_of(membership);
            let place = *places
                .entry((membership.query_group, template.id))
                .or_insert(templates.len());
            match templates.get_mut(place) {
                Some(template) => template.subjects.count += 1,
                None => templates.push(Template::new(&template.example, index, examples).map_err(unreadable)?),
            }
        }
    }
    Ok((templates, findings))
}

impl Api {
    /// The warnings of one query.
    pub(super) async fn warnings_of(&self, name: &str) -> Result<Vec<String>, Status> {
        let findings = self.review(Arc::new([name.to_owned()])).await?;
        Ok(findings.in_order.into_iter().map(|finding| finding.warning).collect())
    }

    /// The warnings of the queries that a call has changed. Each is given once, and names its queries.
    pub(super) async fn warnings_of_all(&self, names: Vec<String>) -> Result<Vec<String>, Status> {
        let names: Arc<[String]> = names.into();
        let findings = self.review(names.clone()).await?.in_order;
        let mut warnings = Vec::new();
        for Finding { warning, subjects } in findings.iter().take(MAX_WARNINGS) {
            let others = if subjects.count > 1 {
                format!(" and {} more", subjects.count - 1)
            } else {
                String::new()
            };
            warnings.push(format!("query {}{others}: {warning}", names[subjects.first]));
        }
        if findings.len() > MAX_WARNINGS {
            let more = findings.len() - MAX_WARNINGS;
            warnings.push(format!(
                "there are {more} more warnings; `gridtide query show` gives those of a query"
            ));
        }
        Ok(warnings)
    }

    /// Finds the warnings of the named queries. The core is asked twice, for the texts and then for what they read, and
    /// the long work after each answer is done away from its thread.
    async fn review(&self, names: Arc<[String]>) -> Result<Findings, Status> {
        let wanted = names.clone();
        let texts = move |overview: Overview| Ok((overview.registry.clone(), maker_texts(&overview, &wanted)));
        let (registry, makers) = self.look(texts).await?;
        let examples = self.parsed_examples.clone();
        let parse = move || read_texts(&names, &registry, &makers, &examples);
        let (templates, mut findings) = self.turns.reviewing.run(parse).await??;

        let streams = templates.iter().flat_map(Template::streams).cloned().collect();
        let graphs = templates.iter().flat_map(Template::graphs).collect();
        let surroundings = self
            .look(move |overview| Ok(Surroundings::of(&overview, streams, graphs)))
            .await?;
        let judge = move || {
            for template in templates {
                findings.add(template.warnings(&surroundings), template.subjects);
            }
            findings
        };
        self.turns.reviewing.run(judge).await
    }
}
