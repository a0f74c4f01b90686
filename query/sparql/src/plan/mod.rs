//! What is to be computed for a query, and where.

mod anchors;
mod correlated;
mod dependent;
mod events;
mod exists;
mod explain;
mod expressions;
mod forms;
mod growth;
mod having;
mod hidden_joins;
mod joins;
mod lookup;
mod nesting;
mod outline;
mod parameters;
mod partition;
mod paths;
mod patterns;
mod query_group;
mod relation;
mod stars;
mod xpath;

pub(crate) use anchors::{Anchoring, End, Site};
pub(crate) use having::Having;
pub(crate) use lookup::{Key, Lookup, Wish};
pub use nesting::Nestable;
pub(crate) use parameters::Arguments;
pub(crate) use query_group::Template;
pub use query_group::{Likeness, QueryGroupPlan};
pub(crate) use relation::{
    Aggregate, Aggregation, JoinKind, Operation, Relation, Slice, Slot, Variable, common, distinct,
};

pub(crate) use stars::{Star, Stars, Test};

use crate::dictionary::{Dictionary, TermId};
use crate::event_graphs::Layer;
use crate::expression::Function;
use gridtide_instants::hashing::HashSet;
use gridtide_language::QueryError;
use gridtide_language::graph::{GraphQuery, StaticRole, WindowClause, parse_graph_query, with_deep_stack};
use gridtide_rdf::Term;
use partition::Partition;
use patterns::Translator;
use spargebra::algebra::PropertyPathExpression as Path;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Select,
    /// The result has one row of no columns for true, and none for false.
    Ask,
    /// CONSTRUCT and DESCRIBE.
    Triples,
}

/// Why a query that is well formed has no plan.
pub(crate) struct Refusal {
    iri: Option<String>,
    problem: String,
}

impl Refusal {
    fn new(problem: impl Into<String>) -> Refusal {
        Refusal {
            iri: None,
            problem: problem.into(),
        }
    }

    fn at(iri: &str, problem: String) -> Refusal {
        Refusal {
            iri: Some(iri.to_owned()),
            problem,
        }
    }
}

/// The predicates that a query reads.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reads {
    pub is_everything: bool,
    pub predicates: HashSet<TermId>,
    /// The query asks for the times of triples.
    pub has_times: bool,
    /// The query matches the graphs of single events.
    pub has_events: bool,
}

impl Reads {
    /// Notes that a predicate is read. None stands for any predicate.
    fn note(&mut self, predicate: Option<TermId>) {
        self.is_everything |= predicate.is_none();
        self.predicates.extend(predicate);
    }

    fn with_scans_of(mut self, root: &Relation) -> Reads {
        for relation in root.walk() {
            if let Operation::Scan { pattern, .. } = relation.operation {
                self.note(pattern[1].constant());
            }
        }
        self
    }

    fn note_path(&mut self, path: &Path, dictionary: &mut Dictionary) {
        match path {
            Path::NamedNode(predicate) => self.note(Some(dictionary.intern(&Term::Iri(predicate.as_str()).stored()))),
            Path::Reverse(inner) | Path::OneOrMore(inner) => self.note_path(inner, dictionary),
            Path::Sequence(first, second) | Path::Alternative(first, second) => {
                self.note_path(first, dictionary);
                self.note_path(second, dictionary);
            }
            // A path of no steps matches every node of the graph.
            Path::ZeroOrMore(_) | Path::ZeroOrOne(_) | Path::NegatedPropertySet(_) => self.note(None),
        }
    }

    pub fn includes(&self, predicate: TermId) -> bool {
        self.is_everything || self.predicates.contains(&predicate)
    }
}

#[derive(Debug)]
pub struct Plan {
    pub query: GraphQuery,
    pub form: Form,
    /// The names of the result's columns.
    pub variables: Vec<String>,
    /// Every dictionary for this plan begins as a copy of this one.
    pub(crate) constants: Dictionary,
    /// The name of each [`Variable`].
    names: Vec<String>,
    /// The name of each graph. The default graph comes first, and its name is unbound.
    pub(crate) graph_names: Vec<TermId>,
    pub(crate) base: Option<oxiri::Iri<String>>,
    /// The whole query as one tree. Its columns are the order, if there is one, and then the result's.
    pub(crate) whole: Relation,
    pub(crate) partition: Option<Partition>,
    /// The stars of `whole`, and of the workers' part of the partition.
    stars: Option<Arc<Stars>>,
    local_stars: Option<Arc<Stars>>,
    /// What the query matches in its graphs.
    pub(crate) reads: Reads,
    /// The part of `reads` that the query matches other than by its scans.
    pub(crate) unscanned: Reads,
    /// The plan is of query groups whose windows differ in length, and has those windows from the shortest.
    pub(crate) is_nested: bool,
}

impl Plan {
    /// The plan of a standing query.
    pub fn parse(text: &str) -> Result<Arc<Plan>, QueryError> {
        Plan::new(parse_graph_query(text)?)
    }

    pub fn new(query: GraphQuery) -> Result<Arc<Plan>, QueryError> {
        let plan = with_deep_stack(|| Plan::make(&query));
        plan.map(Arc::new)
            .map_err(|refusal| query.error_at(refusal.iri.as_deref(), refusal.problem))
    }

    fn make(query: &GraphQuery) -> Result<Plan, Refusal> {
        let mut dictionary = Dictionary::default();
        let graph_names = intern_graph_names(query, &mut dictionary);
        let has_window = graphs_with_windows(query, &graph_names, &dictionary);
        let mut translator = Translator::new(dictionary, graph_names, has_window);
        let forms::Translated { form, base, result } = forms::translate(&mut translator, &query.sparql)?;
        let columns = result.visible();
        let mut whole = result.project(&columns);
        translator.reveal_joins(&mut whole);
        let Translator {
            dictionary: mut constants,
            names,
            graph_names,
            reads: unscanned,
            ..
        } = translator;
        constants.pin();

        let reads = unscanned.clone().with_scans_of(&whole);
        let variables = match form {
            Form::Triples => ["subject", "predicate", "object"].map(str::to_owned).into(),
            _ => columns.iter().map(|column| names[*column].clone()).collect(),
        };
        let mut plan = Plan {
            query: query.clone(),
            form,
            variables,
            constants,
            names,
            graph_names,
            base,
            whole,
            partition: None,
            stars: None,
            local_stars: None,
            reads,
            unscanned,
            is_nested: false,
        };
        plan.check_windows_are_read()?;
        plan.partition = plan.find_partition();
        plan.whole.prune(&plan.whole.variables.clone());
        plan.stars = plan.find_stars(&plan.whole);
        if let Some(partition) = &plan.partition {
            plan.local_stars = plan.find_stars(&partition.local);
        }
        Ok(plan)
    }

    /// A forgotten WINDOW would otherwise give no results, and no reason.
    fn check_windows_are_read(&self) -> Result<(), Refusal> {
        let query = &self.query;
        let Some(first_window) = query.windows.first().and_then(|window| window.graph.as_ref()) else {
            return Ok(());
        };
        let graph_read_by = |relation: &Relation| match relation.operation {
            Operation::Scan { graph, .. } => Some(graph),
            _ => None,
        };
        let graphs: Vec<usize> = self.whole.walk().filter_map(graph_read_by).collect();
        let reads_only_default = !graphs.is_empty() && graphs.iter().all(|graph| *graph == 0);
        let is_default_empty = query.windows.iter().all(|window| window.graph.is_some())
            && query.statics.iter().all(|clause| clause.role != StaticRole::Default);
        if is_default_empty && reads_only_default {
            return Err(Refusal::at(
                first_window,
                "no pattern reads this window; put the patterns in WINDOW <…> { }, or write FROM STREAM".to_owned(),
            ));
        }
        Ok(())
    }

    fn find_partition(&self) -> Option<Partition> {
        if self.has_schema() || self.unscanned.has_times || self.reads.has_events {
            return None;
        }
        let has_window = graphs_with_windows(&self.query, &self.graph_names, &self.constants);
        let partition = partition::partition(&self.whole, &has_window)?;
        if needs_worker(&partition.merged) {
            return None;
        }
        Some(partition)
    }

    /// The stars of a runner that is one of so many. None if it is to get rows as triples.
    pub(crate) fn stars(&self, shares: u32) -> Option<&Arc<Stars>> {
        match &self.partition {
            Some(_) if shares > 1 => self.local_stars.as_ref(),
            _ => self.stars.as_ref(),
        }
    }

    /// With a schema, a triple with any predicate may entail a triple that the query reads.
    pub(crate) fn has_schema(&self) -> bool {
        self.query.statics.iter().any(|clause| clause.role.is_of_rules())
    }

    /// Whether no step is done anew at each instant.
    pub(crate) fn is_incremental(&self) -> bool {
        !self.whole.walk().any(Relation::is_recomputed)
    }

    /// Whether the query can be split over several workers.
    pub fn is_partitioned(&self) -> bool {
        self.partition.is_some()
    }

    /// `stored` is a predicate in its stored form.
    pub fn reads_predicate(&self, stored: &str) -> bool {
        self.has_schema()
            || self.reads.is_everything
            || self
                .constants
                .find(stored)
                .is_some_and(|predicate| self.reads.includes(predicate))
    }

    /// The only subjects whose triples the query can match, in their stored form. None if there are no such few.
    pub(crate) fn subjects(&self) -> Option<Vec<&str>> {
        if self.has_schema() || self.unscanned.is_everything || !self.unscanned.predicates.is_empty() {
            return None;
        }
        let subjects = self.whole.walk().filter_map(|relation| match relation.operation {
            Operation::Scan { pattern, .. } => Some(pattern[0].constant()),
            _ => None,
        });
        subjects.map(|subject| Some(self.constants.text(subject?))).collect()
    }

    /// The number of the graph with this name, or of the default graph.
    pub(crate) fn graph_of(&self, name: Option<&str>) -> usize {
        let name = name
            .and_then(|name| self.constants.find(&Term::Iri(name).stored()))
            .unwrap_or_default();
        self.graph_names.iter().position(|other| *other == name).unwrap_or(0)
    }

    /// How many graphs the tables have, with the hidden ones of events.
    pub(crate) fn graph_count(&self) -> usize {
        let layers = if self.reads.has_events { Layer::ALL.len() } else { 1 };
        layers * self.graph_names.len()
    }

    /// The most columns that any row in the plan has.
    pub(crate) fn width(&self) -> usize {
        self.whole
            .walk()
            .map(|relation| relation.variables.len())
            .max()
            .unwrap_or(0)
    }
}

/// The names of the query's graphs without repeats: the default graph, the named windows, the named static graphs.
fn intern_graph_names(query: &GraphQuery, dictionary: &mut Dictionary) -> Vec<TermId> {
    let named_windows = query.windows.iter().filter_map(|window| window.graph.as_ref());
    let named_statics = query
        .statics
        .iter()
        .filter(|clause| clause.role == StaticRole::Named)
        .map(|clause| &clause.iri);
    let mut graph_names = vec![TermId::UNBOUND];
    for name in named_windows.chain(named_statics) {
        let name = dictionary.intern(&Term::Iri(name).stored());
        if !graph_names.contains(&name) {
            graph_names.push(name);
        }
    }
    graph_names
}

/// For each of `graph_names`, whether a window is part of that graph.
fn graphs_with_windows(query: &GraphQuery, graph_names: &[TermId], dictionary: &Dictionary) -> Vec<bool> {
    let name_of = |window: &WindowClause| dictionary.find(&Term::Iri(window.graph.as_ref()?).stored());
    let of_windows: Vec<TermId> = query
        .windows
        .iter()
        .map(|window| name_of(window).unwrap_or(TermId::UNBOUND))
        .collect();
    graph_names.iter().map(|name| of_windows.contains(name)).collect()
}

/// Whether `tree` has a closure, which is too much work for a coordinator, or looks at the graphs or at the territory.
fn needs_worker(tree: &Relation) -> bool {
    let looks_at_graphs =
        |function: &Function| matches!(function, Function::Timestamp | Function::Exists(_) | Function::Cell);
    tree.walk().any(|relation| {
        matches!(relation.operation, Operation::Closure(_))
            || relation
                .expression()
                .is_some_and(|expression| expression.calls(&looks_at_graphs))
    })
}
