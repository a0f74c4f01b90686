//! What `spareval` evaluates: single functions, and the EXISTS that no join stands for. It reads the same
//! tables as the operators do.

pub(crate) mod hooks;
mod median;

use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::TermId;
use crate::expression::Correlated;
use crate::meter::Room;
use crate::store::Table;
use gridtide_rdf::Term;
use gridtide_rdf::term::stored;
use oxrdf::{NamedNode, Variable};
use spareval::{InternalQuad, QueryEvaluator, QueryResults, QuerySolution, QueryableDataset};
use spargebra::Query;
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::TriplePattern;
use std::borrow::Cow;
use std::cell::Cell;
use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::panic::resume_unwind;
use std::rc::Rc;

/// The variables of the row that an EXISTS is asked of come in as triples `<ROW> <ROW0> value`.
const ROW: &str = "urn:gridtide:row";
/// How often `spareval` may hold the text of one value: it copies arguments and results, and a function may triple one.
const COPIES_OF_A_VALUE: usize = 8;

/// The variable that stands for a function's argument.
pub(crate) fn argument(index: usize) -> Variable {
    Variable::new_unchecked(index.to_string())
}

/// Evaluates `function`, whose variables are [`argument`]s, on terms in their stored form. None is an error in SPARQL.
pub(crate) fn call(function: &sparopt::algebra::Expression, arguments: &[Cow<str>]) -> Option<oxrdf::Term> {
    let variables: Vec<Variable> = (0..arguments.len()).map(argument).collect();
    let values = arguments.iter().map(|stored| Term::of(stored).into());
    QueryEvaluator::new().evaluate_expression(function, variables.iter().zip(values))
}

/// Passes on the solutions of `pattern`, with the plan's graph `graph` as the default graph. Its expressions hold
/// at most `width` values at once.
pub(crate) fn select(
    context: &Context,
    graph: usize,
    pattern: GraphPattern,
    width: usize,
    row: &[Option<Cow<str>>],
    mut take: impl FnMut(QuerySolution) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let failed = |error: spareval::QueryEvaluationError| Failure(error.to_string());
    let query = Query::Select {
        dataset: None,
        pattern,
        base_iri: context.plan.base.clone(),
    };
    let room = context.meter.room();
    let value_room = room.divided_by(COPIES_OF_A_VALUE * width);
    let tables = Tables {
        context,
        graph,
        row,
        value_room,
        usage: &Usage::default(),
    };
    let evaluator = hooks::evaluator(context.time, room, value_room);
    gridtide_language::graph::with_deep_stack(|| {
        let results = evaluator.prepare(&query).execute(tables).map_err(failed)?;
        if let QueryResults::Solutions(solutions) = results {
            for solution in solutions {
                take(solution.map_err(failed)?)?;
            }
        }
        Ok(())
    })
}

/// Whether `correlated`'s pattern has a solution. `row` has the values of `correlated`'s variables.
pub(crate) fn exists(context: &Context, correlated: &Correlated, row: &[Option<Cow<str>>]) -> Result<bool, Failure> {
    let binding = |index: usize| {
        let variable = correlated.variables.get(index).cloned();
        TriplePattern {
            subject: NamedNode::new_unchecked(ROW).into(),
            predicate: NamedNode::new_unchecked(format!("{ROW}{index}")).into(),
            object: variable.unwrap_or_else(|| Variable::new_unchecked(ROW)).into(),
        }
    };
    // The row gets one more value, so that even a row with no variables has a term for the meter to count.
    let row = [row, &[Some("\"".into())]].concat();
    let bindings = GraphPattern::Bgp {
        patterns: (0..row.len())
            .filter(|index| row[*index].is_some())
            .map(binding)
            .collect(),
    };
    let pattern = GraphPattern::Filter {
        expr: Expression::Exists(Box::new(correlated.pattern.clone())),
        inner: Box::new(bindings),
    };
    let mut exists = false;
    context.meter.steps(256, 0)?;
    select(context, correlated.graph, pattern, correlated.width, &row, |_| {
        exists = true;
        Ok(())
    })?;
    Ok(exists)
}

/// The store's tables, as a dataset for `spareval`.
#[derive(Clone, Copy)]
struct Tables<'a> {
    context: &'a Context<'a>,
    /// The plan's graph that serves as the default graph.
    graph: usize,
    /// The values of the row that an EXISTS is asked of.
    row: &'a [Option<Cow<'a, str>>],
    /// What one value of an expression may take.
    value_room: Room,
    usage: &'a Usage,
}

/// What `spareval` holds at present.
#[derive(Default)]
struct Usage {
    handles: Cell<usize>,
    /// The size of the terms that the dictionary lacks.
    made_bytes: Cell<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    Known(TermId),
    Other(Rc<str>),
}

/// `spareval` cannot be told of a failure, so the failure unwinds through it.
fn or_unwind<T>(outcome: Result<T, Failure>) -> T {
    outcome.unwrap_or_else(|failure| resume_unwind(Box::new(failure)))
}

/// A term in `spareval`'s hands. `spareval` has no budget, but it copies terms at every step. So the meter counts each
/// copy of a handle, and once the budget is spent, making a copy unwinds.
struct Handle<'a> {
    identity: Identity,
    context: &'a Context<'a>,
    usage: &'a Usage,
}

impl<'a> Handle<'a> {
    fn new(identity: Identity, context: &'a Context<'a>, usage: &'a Usage) -> Handle<'a> {
        usage.handles.update(|handles| handles + 1);
        or_unwind(context.meter.step(usage.handles.get()));
        if let Identity::Other(stored) = &identity {
            // Whoever takes the handle may hash or compare the text.
            or_unwind(context.meter.read_text(stored.len()));
        }
        Handle {
            identity,
            context,
            usage,
        }
    }

    fn text(&self) -> &str {
        match &self.identity {
            Identity::Known(term) => self.context.dictionary.text(*term),
            Identity::Other(stored) => stored,
        }
    }

    /// A term that the dictionary lacks is in no table, and neither is [`TermId::UNBOUND`].
    fn id(&self) -> TermId {
        if let Identity::Known(term) = self.identity {
            term
        } else {
            TermId::UNBOUND
        }
    }
}

impl Clone for Handle<'_> {
    fn clone(&self) -> Self {
        Handle::new(self.identity.clone(), self.context, self.usage)
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        self.usage.handles.update(|handles| handles - 1);
        if let Identity::Other(stored) = &self.identity
            && Rc::strong_count(stored) == 1
        {
            self.usage.made_bytes.update(|bytes| bytes - stored.len());
        }
    }
}

impl PartialEq for Handle<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Handle<'_> {}

impl Hash for Handle<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl<'a> Tables<'a> {
    fn known(self, term: TermId) -> Handle<'a> {
        Handle::new(Identity::Known(term), self.context, self.usage)
    }

    fn handle(self, stored: &str) -> Handle<'a> {
        if let Some(term) = self.context.dictionary.find(stored) {
            return self.known(term);
        }
        self.usage.made_bytes.update(|bytes| bytes + stored.len());
        or_unwind(self.context.meter.check_bytes(self.usage.made_bytes.get()));
        Handle::new(Identity::Other(stored.into()), self.context, self.usage)
    }

    /// The triple that brings in one value of the row, if `subject` and `predicate` ask for one. See [`ROW`].
    fn binding(self, subject: &Handle<'a>, predicate: &Handle<'a>) -> Option<InternalQuad<Handle<'a>>> {
        let suffix = predicate.text().strip_prefix(subject.text())?;
        if &subject.text()[1..] != ROW {
            return None;
        }
        let index: usize = suffix.parse().ok()?;
        let object = self.handle(self.row.get(index)?.as_ref()?);
        Some(InternalQuad {
            subject: subject.clone(),
            predicate: predicate.clone(),
            object,
            graph_name: None,
        })
    }

    /// The graphs that a pattern's `graph_name` asks for, each with its name unless it is the default graph.
    /// `Some(None)` asks for the default graph, and None for every named graph.
    fn graphs(self, graph_name: Option<Option<&Handle<'a>>>) -> Vec<(usize, Option<TermId>)> {
        let names = &self.context.plan.graph_names;
        match graph_name {
            Some(None) => vec![(self.graph, None)],
            wanted => (1..names.len())
                .filter(|graph| wanted.flatten().is_none_or(|name| name.id() == names[*graph]))
                .map(|graph| (graph, Some(names[graph])))
                .collect(),
        }
    }
}

impl<'a> QueryableDataset<'a> for Tables<'a> {
    type InternalTerm = Handle<'a>;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Handle<'a>>,
        predicate: Option<&Handle<'a>>,
        object: Option<&Handle<'a>>,
        graph_name: Option<Option<&Handle<'a>>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Handle<'a>>, Infallible>> + use<'a> {
        let this = *self;
        let binding = subject
            .zip(predicate)
            .and_then(|(subject, predicate)| this.binding(subject, predicate));
        let binding = binding.filter(|quad| object.is_none_or(|object| *object == quad.object));
        let graphs = this.graphs(graph_name);
        let ends = [subject, object].map(|end| end.map(Handle::id));
        let predicate = predicate.map(Handle::id);
        let of_graph = move |(graph, name): (usize, Option<TermId>)| {
            let tables = this.context.store.tables(graph);
            let of_predicate = predicate.and_then(|predicate| tables.get_key_value(&predicate));
            let of_any_predicate = predicate.is_none().then(|| tables.iter());
            let of_table = move |(predicate, table): (&'a TermId, &'a Table)| {
                let pairs = table
                    .candidates(ends)
                    .filter(move |pair| ends[1].is_none_or(|object| object == pair[1]));
                pairs.map(move |[subject, object]| InternalQuad {
                    subject: this.known(subject),
                    predicate: this.known(*predicate),
                    object: this.known(object),
                    graph_name: name.map(|name| this.known(name)),
                })
            };
            of_predicate
                .into_iter()
                .chain(of_any_predicate.into_iter().flatten())
                .flat_map(of_table)
        };
        binding.into_iter().chain(graphs.into_iter().flat_map(of_graph)).map(Ok)
    }

    fn internal_named_graphs(&self) -> impl Iterator<Item = Result<Handle<'a>, Infallible>> + use<'a> {
        let this = *self;
        this.context.plan.graph_names[1..]
            .iter()
            .map(move |name| Ok(this.known(*name)))
    }

    fn contains_internal_graph_name(&self, name: &Handle<'a>) -> Result<bool, Infallible> {
        Ok(self.context.plan.graph_names[1..].contains(&name.id()))
    }

    fn internalize_term(&self, term: oxrdf::Term) -> Result<Handle<'a>, Infallible> {
        Ok(self.handle(&stored(&term)))
    }

    fn externalize_term(&self, term: Handle<'a>) -> Result<oxrdf::Term, Infallible> {
        or_unwind(self.value_room.check_bytes(term.text().len()));
        or_unwind(self.context.meter.read_text(term.text().len()));
        Ok(Term::of(term.text()).into())
    }
}
