//! From SPARQL's algebra to relations.

use super::expressions::{conjuncts, has_exists};
use super::joins::{filtered, join_all};
use super::relation::{Aggregate, Aggregation, JoinKind, Operation, Relation, Slice, Slot, Variable};
use super::{Reads, Refusal};
use crate::dictionary::{Dictionary, TermId};
use crate::event_graphs::Layer;
use crate::expression::{Expression, Function};
use foldhash::HashMap;
use gridtide_language::graph::{MEDIAN, Percentile};
use gridtide_rdf::term::stored;
use spargebra::algebra::{self, AggregateExpression, AggregateFunction, GraphPattern, OrderExpression};
use spargebra::term::{GroundTerm, NamedNodePattern, TermPattern, TriplePattern};

/// `GRAPH ?g` repeats its pattern for each named graph, so a plan can be much larger than its text.
const MAX_PATTERNS: usize = 8000;
/// Ordering joins takes time with the cube of their number, and a coordinator has little to spare.
const MAX_JOINED: usize = 100;
const MAX_COLUMNS: usize = 256;

pub(super) struct Translator {
    pub dictionary: Dictionary,
    /// The name of each variable.
    pub names: Vec<String>,
    /// The variable of each name.
    numbers: HashMap<String, Variable>,
    pub graph_names: Vec<TermId>,
    /// The graph that triple patterns match at this point of the query.
    pub graph: usize,
    /// For each graph, whether a window is part of it.
    pub has_window: Vec<bool>,
    /// Within a pattern that matches each event's own graph: the variable for the event's name.
    pub event: Option<Variable>,
    /// What the query matches other than by its scans.
    pub reads: Reads,
    /// How many calls that make a random value have been numbered.
    pub random_sites: u32,
    /// How many calls of REGEX have had their chance to be compiled with the plan.
    pub regexes: usize,
    /// The sum of the cubes of the sizes of the joins so far.
    ordering_cost: usize,
    /// How many patterns have been translated.
    pub patterns: usize,
}

impl Translator {
    pub fn new(dictionary: Dictionary, graph_names: Vec<TermId>, has_window: Vec<bool>) -> Translator {
        Translator {
            dictionary,
            names: Vec::new(),
            numbers: HashMap::default(),
            graph_names,
            graph: 0,
            has_window,
            event: None,
            reads: Reads::default(),
            random_sites: 0,
            regexes: 0,
            ordering_cost: 0,
            patterns: 0,
        }
    }

    pub fn variable(&mut self, name: &str) -> Variable {
        if let Some(variable) = self.numbers.get(name) {
            return *variable;
        }
        let variable = self.names.len();
        self.names.push(name.to_owned());
        self.numbers.insert(name.to_owned(), variable);
        variable
    }

    /// A new variable that no text can name.
    pub fn hidden(&mut self, purpose: &str) -> Variable {
        self.variable(&format!("_:{purpose} {}", self.names.len()))
    }

    pub fn constant<'a>(&mut self, term: impl Into<oxrdf::TermRef<'a>>) -> TermId {
        self.dictionary.intern(&stored(term))
    }

    pub fn slot(&mut self, term: &TermPattern) -> Slot {
        match term {
            TermPattern::NamedNode(node) => Slot::Constant(self.constant(node)),
            TermPattern::Literal(literal) => Slot::Constant(self.constant(literal)),
            TermPattern::BlankNode(node) => Slot::Variable(self.variable(&node.to_string())),
            TermPattern::Variable(variable) => Slot::Variable(self.variable(variable.as_str())),
        }
    }

    pub fn slots(&mut self, pattern: &TriplePattern) -> [Slot; 3] {
        [
            self.slot(&pattern.subject),
            self.slot(&pattern.predicate.clone().into()),
            self.slot(&pattern.object),
        ]
    }

    pub fn scan(&mut self, pattern: [Slot; 3]) -> Relation {
        match self.event {
            Some(event) => self.scan_events(event, pattern),
            None => self.scan_of(Layer::Merged, pattern),
        }
    }

    pub fn scan_of(&self, layer: Layer, pattern: [Slot; 3]) -> Relation {
        Relation::leaf(Operation::Scan {
            graph: layer.of_graph(self.graph, self.graph_names.len()),
            pattern,
            key: None,
        })
    }

    fn variables(&mut self, variables: &[oxrdf::Variable]) -> Vec<Variable> {
        variables
            .iter()
            .map(|variable| self.variable(variable.as_str()))
            .collect()
    }

    pub fn relation(&mut self, pattern: &GraphPattern) -> Result<Relation, Refusal> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(Refusal::new(format!(
                "a plan has at most {MAX_PATTERNS} patterns, counting those in GRAPH ?g once for each graph"
            )));
        }
        let rows = self.translate(pattern)?;
        check_width(self.in_each_event(rows))
    }

    fn translate(&mut self, pattern: &GraphPattern) -> Result<Relation, Refusal> {
        Ok(match pattern {
            GraphPattern::Bgp { .. } | GraphPattern::Join { .. } => self.join(pattern, Vec::new())?,
            GraphPattern::Filter { expr, inner } => self.filter(inner, expr)?,
            GraphPattern::Path { subject, path, object } => {
                let ends = [self.slot(subject), self.slot(object)];
                self.whole_path(ends, path)
            }
            GraphPattern::LeftJoin {
                left,
                right,
                expression,
            } => self.optional(left, right, expression.as_ref())?,
            GraphPattern::Minus { left, right } => self.minus(left, right)?,
            GraphPattern::Union { left, right } => {
                Relation::new(Operation::Union, vec![self.relation(left)?, self.relation(right)?])
            }
            GraphPattern::Graph { name, inner } => self.in_graphs(name, inner)?,
            GraphPattern::Extend {
                inner,
                variable,
                expression,
            } => {
                let inner = self.relation(inner)?;
                let variable = self.variable(variable.as_str());
                self.extend(inner, variable, expression)?
            }
            GraphPattern::Values { variables, bindings } => self.values(variables, bindings),
            GraphPattern::OrderBy { inner, expression } => self.ordered(inner, expression)?,
            GraphPattern::Project { inner, variables } => {
                let rows = self.relation(inner)?;
                let columns = self.variables(variables);
                rows.project(&self.with_event(columns))
            }
            GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } => {
                without_repeats(self.relation(inner)?)
            }
            GraphPattern::Slice { .. } if self.event.is_some() => {
                return Err(Refusal::new(
                    "LIMIT and OFFSET cannot stand within an event's GRAPH; put them around it",
                ));
            }
            GraphPattern::Slice { inner, start, length } => sliced(self.relation(inner)?, *start, *length),
            GraphPattern::Group {
                inner,
                variables,
                aggregates,
            } => self.grouped(inner, variables, aggregates)?,
            _ => return Err(Refusal::new("SERVICE is refused: a query fetches nothing")),
        })
    }

    fn minus(&mut self, left: &GraphPattern, right: &GraphPattern) -> Result<Relation, Refusal> {
        let left = self.relation(left)?;
        let right = self.relation(right)?;
        // The event's name is no variable that the two sides have in common.
        let keys_overlap = self.event.is_none_or(|event| left.join_keys(&right) != [event]);
        Ok(left.join(JoinKind::Minus { keys_overlap }, right, None))
    }

    fn optional(
        &mut self,
        left: &GraphPattern,
        right: &GraphPattern,
        condition: Option<&algebra::Expression>,
    ) -> Result<Relation, Refusal> {
        let left = self.relation(left)?;
        let mut right = self.relation(right)?;
        let mut staying = Vec::new();
        for given in condition.into_iter().flat_map(conjuncts) {
            let conjunct = self.expression(given, None)?;
            // On the right side alone, an EXISTS may become a join.
            let is_of_right =
                |variable: &Variable| right.certain.contains(variable) || !left.variables.contains(variable);
            if has_exists(given) && !conjunct.is_random() && conjunct.variables().iter().all(is_of_right) {
                right = self.filtered_late(right, vec![given])?;
            } else {
                staying.push(conjunct);
            }
        }
        Ok(left.join(JoinKind::Optional, right, Expression::all_of(staying)))
    }

    fn values(&mut self, variables: &[oxrdf::Variable], bindings: &[Vec<Option<GroundTerm>>]) -> Relation {
        let mut rows = Vec::with_capacity(bindings.len());
        for binding in bindings {
            let mut row = Vec::with_capacity(binding.len());
            for term in binding {
                row.push(match term {
                    Some(term) => self.constant(&oxrdf::Term::from(term.clone())),
                    None => TermId::UNBOUND,
                });
            }
            rows.push(row);
        }
        let columns = self.variables(variables);
        Relation::leaf(Operation::Values { columns, rows })
    }

    /// The operands of a run of joins.
    fn joined(&mut self, pattern: &GraphPattern) -> Result<Vec<Relation>, Refusal> {
        let mut operands = Vec::new();
        match pattern {
            GraphPattern::Bgp { patterns } => {
                self.patterns += patterns.len();
                for pattern in patterns {
                    let slots = self.slots(pattern);
                    operands.push(self.scan(slots));
                }
            }
            GraphPattern::Join { left, right } => {
                operands.extend(self.joined(left)?);
                operands.extend(self.joined(right)?);
            }
            _ => operands.push(self.relation(pattern)?),
        }
        Ok(operands)
    }

    fn join(&mut self, pattern: &GraphPattern, filters: Vec<Expression>) -> Result<Relation, Refusal> {
        let operands = self.joined(pattern)?;
        self.ordering_cost += operands.len().pow(3);
        if operands.len() > MAX_JOINED || self.ordering_cost > 4 * MAX_JOINED.pow(3) {
            return Err(Refusal::new(format!(
                "a group joins at most {MAX_JOINED} patterns, and a query has at most four of that size"
            )));
        }
        Ok(self.in_each_event(join_all(operands, filters)))
    }

    fn filter(&mut self, inner: &GraphPattern, condition: &algebra::Expression) -> Result<Relation, Refusal> {
        let (late, early): (Vec<_>, Vec<_>) = conjuncts(condition).into_iter().partition(|part| has_exists(part));
        let mut filters = Vec::new();
        for condition in early {
            filters.push(self.expression(condition, None)?);
        }
        let relation = self.join(inner, filters)?;
        self.filtered_late(relation, late)
    }

    /// A condition with an EXISTS may add a join to the rows, so it is translated after the rows.
    pub fn filtered_late(
        &mut self,
        mut relation: Relation,
        conditions: Vec<&algebra::Expression>,
    ) -> Result<Relation, Refusal> {
        for condition in conditions {
            let condition = self.expression(condition, Some(&mut relation))?;
            relation = check_width(filtered(relation, condition))?;
        }
        Ok(relation)
    }

    fn extend(
        &mut self,
        mut relation: Relation,
        variable: Variable,
        expression: &algebra::Expression,
    ) -> Result<Relation, Refusal> {
        let expression = self.expression(expression, Some(&mut relation))?;
        Ok(relation.then(Operation::Extend(variable, expression)))
    }

    /// The named graphs are known from the query's text, so a variable there is a union over them.
    fn in_graphs(&mut self, name: &NamedNodePattern, inner: &GraphPattern) -> Result<Relation, Refusal> {
        let name = self.slot(&name.clone().into());
        if self.reaches_events(name) {
            return self.in_events(name, inner);
        }
        let outer = self.graph;
        let outer_event = self.event.take();
        let mut branches = Vec::new();
        for graph in 1..self.graph_names.len() {
            let own = self.graph_names[graph];
            self.graph = graph;
            match name {
                Slot::Constant(wanted) if wanted != own => {}
                Slot::Constant(_) => branches.push(self.relation(inner)?),
                Slot::Variable(variable) => branches.push(with_graph_name(self.relation(inner)?, variable, own)),
            }
        }
        self.graph = outer;
        self.event = outer_event;
        Ok(if branches.len() == 1 {
            branches.remove(0)
        } else {
            Relation::new(Operation::Union, branches)
        })
    }

    fn ordered(&mut self, inner: &GraphPattern, keys: &[OrderExpression]) -> Result<Relation, Refusal> {
        let mut relation = self.relation(inner)?;
        let descending = keys.iter().map(|key| matches!(key, OrderExpression::Desc(_))).collect();
        let mut arguments = Vec::new();
        for OrderExpression::Asc(key) | OrderExpression::Desc(key) in keys {
            arguments.push(self.expression(key, Some(&mut relation))?);
        }
        let key = Expression::Call(Function::SortKey(descending), arguments);
        let order = self.hidden("order");
        Ok(Relation {
            order: Some(order),
            ..relation.then(Operation::Extend(order, key))
        })
    }

    fn grouped(
        &mut self,
        inner: &GraphPattern,
        keys: &[oxrdf::Variable],
        calls: &[(oxrdf::Variable, AggregateExpression)],
    ) -> Result<Relation, Refusal> {
        let mut relation = self.relation(inner)?;
        let mut aggregates = Vec::new();
        for (output, call) in calls {
            let output = self.variable(output.as_str());
            // The parser makes up a random name for an aggregate's output.
            self.names[output] = format!("_:aggregate {output}");
            let aggregate = match call {
                AggregateExpression::CountSolutions { distinct } => self.count_of_rows(&relation, output, *distinct),
                AggregateExpression::FunctionCall { name, expr, distinct } => {
                    let argument = match expr {
                        algebra::Expression::Variable(variable) => self.variable(variable.as_str()),
                        _ => {
                            let argument = self.hidden("argument");
                            relation = self.extend(relation, argument, expr)?;
                            argument
                        }
                    };
                    aggregate_of(name, argument, output, *distinct)?
                }
            };
            aggregates.push(aggregate);
        }
        let keys = self.variables(keys);
        // With no GROUP BY, each event is a group, even of no rows.
        let every_event = match self.event {
            Some(event) if keys.is_empty() => Some(self.event_names(event)),
            _ => None,
        };
        let keys = self.with_event(keys);
        let inputs = [relation].into_iter().chain(every_event).collect();
        Ok(Relation::new(Operation::Group { keys, aggregates }, inputs))
    }

    /// `COUNT(*)`. With DISTINCT, rows are told apart by the variables that a text can name.
    fn count_of_rows(&self, rows: &Relation, output: Variable, is_distinct: bool) -> Aggregate {
        let is_named = |variable: &Variable| !self.names[*variable].starts_with("_:");
        let arguments = if is_distinct {
            rows.variables.iter().copied().filter(is_named).collect()
        } else {
            Vec::new()
        };
        Aggregate {
            output,
            aggregation: Aggregation::Count,
            arguments,
            counts_rows: true,
            is_distinct,
        }
    }
}

fn check_width(relation: Relation) -> Result<Relation, Refusal> {
    if relation.variables.len() > MAX_COLUMNS {
        return Err(Refusal::new(format!(
            "at most {MAX_COLUMNS} variables and EXISTS may be in scope at once"
        )));
    }
    Ok(relation)
}

/// Binds `variable` to the `name` of the graph that `rows` come from. Rows that bind it already must agree.
fn with_graph_name(rows: Relation, variable: Variable, name: TermId) -> Relation {
    if !rows.variables.contains(&variable) {
        return rows.then(Operation::Extend(variable, Expression::Constant(name)));
    }
    let binding = Relation::leaf(Operation::Values {
        columns: vec![variable],
        rows: vec![vec![name]],
    });
    rows.join(JoinKind::Inner, binding, None)
}

fn sliced(rows: Relation, start: usize, length: Option<usize>) -> Relation {
    let columns = rows.order.into_iter().chain(rows.visible()).collect();
    let slice = Slice::Fixed { start, length };
    rows.then(Operation::Top { columns, slice })
}

/// DISTINCT. If the rows have an order, the first of equal rows stays.
pub(super) fn without_repeats(relation: Relation) -> Relation {
    let Some(order) = relation.order else {
        return relation.then(Operation::Distinct);
    };
    let first = Aggregate {
        output: order,
        aggregation: Aggregation::Least,
        arguments: vec![order],
        counts_rows: false,
        is_distinct: false,
    };
    let keys = relation.visible();
    Relation {
        order: Some(order),
        ..relation.then(Operation::Group {
            keys,
            aggregates: vec![first],
        })
    }
}

fn aggregate_of(
    function: &AggregateFunction,
    argument: Variable,
    output: Variable,
    is_distinct: bool,
) -> Result<Aggregate, Refusal> {
    let aggregation = aggregation(function)?;
    let is_distinct = match aggregation {
        Aggregation::Percentile(percentile) => percentile.is_distinct,
        _ => is_distinct,
    };
    Ok(Aggregate {
        output,
        aggregation,
        arguments: vec![argument],
        counts_rows: false,
        is_distinct,
    })
}

fn aggregation(function: &AggregateFunction) -> Result<Aggregation, Refusal> {
    Ok(match function {
        AggregateFunction::Count => Aggregation::Count,
        AggregateFunction::Sum => Aggregation::Sum,
        AggregateFunction::Avg => Aggregation::Average,
        AggregateFunction::Min => Aggregation::Least,
        AggregateFunction::Max => Aggregation::Greatest,
        AggregateFunction::Sample => Aggregation::Sample,
        AggregateFunction::GroupConcat { separator } => {
            Aggregation::Concatenation(separator.clone().unwrap_or_else(|| " ".to_owned()))
        }
        AggregateFunction::Custom(name) if name.as_str() == MEDIAN => Aggregation::Median,
        AggregateFunction::Custom(name) => match Percentile::of_iri(name.as_str()) {
            Some(percentile) => Aggregation::Percentile(percentile),
            None => return Err(Refusal::at(name.as_str(), format!("there is no aggregate {name}"))),
        },
    })
}
