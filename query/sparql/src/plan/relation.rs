//! A plan's tree of operations.

use super::lookup::Lookup;
use crate::dictionary::TermId;
use crate::expression::Expression;

/// An index into the plan's names.
pub(crate) type Variable = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Constant(TermId),
    Variable(Variable),
}

impl Slot {
    pub fn variable(self) -> Option<Variable> {
        if let Slot::Variable(variable) = self {
            Some(variable)
        } else {
            None
        }
    }

    pub fn constant(self) -> Option<TermId> {
        if let Slot::Constant(term) = self {
            Some(term)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Optional,
    /// Removes a row only for a partner that binds one of the same variables. The join's keys count as such, unless
    /// they are all a template's own.
    Minus {
        keys_overlap: bool,
    },
    /// Keeps every row on the left, and binds this variable to whether it has a match.
    Exists(Variable),
}

#[derive(Clone, Debug)]
pub(crate) enum Aggregation {
    Count,
    Sum,
    Average,
    Least,
    Greatest,
    Sample,
    Median,
    Percentile(gridtide_language::graph::Percentile),
    Concatenation(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    pub output: Variable,
    pub aggregation: Aggregation,
    /// One variable, or for `COUNT(*)`, those that tell rows apart.
    pub arguments: Vec<Variable>,
    pub counts_rows: bool,
    pub is_distinct: bool,
}

/// OFFSET and LIMIT.
#[derive(Clone, Debug)]
pub(crate) enum Slice {
    Fixed {
        start: usize,
        length: Option<usize>,
    },
    /// In a template, the rows of each variant are sliced apart. The expression gives a variant of the two numbers.
    OfVariant(Expression),
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// In a partitioned plan, `key` is the place in the pattern whose term decides which worker has a row.
    Scan {
        graph: usize,
        pattern: [Slot; 3],
        key: Option<usize>,
    },
    /// The rows of the windows that match the plan's star with this number. See [`super::stars`].
    Star {
        number: usize,
        columns: Vec<Variable>,
    },
    /// The latest time in the windows of each triple that has `predicate`, or of any triple. The columns are the
    /// subject, the predicate, the object and the time.
    Times {
        predicate: Option<TermId>,
        columns: [Variable; 4],
    },
    /// Each pair of nodes that a chain of the first input's edges leads between. With a second input, which binds the
    /// first variable, only the chains from those nodes.
    Closure([Variable; 2]),
    Values {
        columns: Vec<Variable>,
        rows: Vec<Vec<TermId>>,
    },
    /// The variant of each member of the template with this number.
    Members {
        template: usize,
        variant: Variable,
    },
    /// A template's VALUES: pairs each row with the rows whose cells are in the list.
    Unnest {
        columns: Vec<Variable>,
        list: Expression,
    },
    /// Passes its input on, and keeps it by these keys for the operations that read it.
    Hold(Vec<Variable>),
    /// Pairs the rows of a `Hold` with those variants of the second input for which the condition holds.
    Match(Lookup),
    /// Keeps the rows that `Match` would pair with any variant, and perhaps some others.
    Gate(Lookup),
    /// Does what `read`, a `Scan` or `Times`, does, for nested windows. The last column has the term in `ages` for the
    /// shortest window that has the row. Older rows are left out.
    AgedScan {
        read: Box<Operation>,
        ages: Vec<TermId>,
    },
    /// Puts the greater of two ages, which are the last columns, in their place.
    Older,
    /// Keeps the rows whose age is at most this, without their ages. Over a `Hold`, it is read as one.
    Within(TermId),
    /// The rows that the workers of a partitioned plan report, or that the core of a template gives one member.
    Reported,
    Join {
        kind: JoinKind,
        condition: Option<Expression>,
    },
    /// The union of any number of inputs. A union of one input is a projection.
    Union,
    Filter(Expression),
    Extend(Variable, Expression),
    Distinct,
    /// With a second input, each key that it has is a group, even of no rows.
    Group {
        keys: Vec<Variable>,
        aggregates: Vec<Aggregate>,
    },
    /// A slice of the rows, in the order of their terms in these columns.
    Top {
        columns: Vec<Variable>,
        slice: Slice,
    },
    /// Binds the three variables to each valid triple that a row makes of the patterns.
    Template {
        output: [Variable; 3],
        patterns: Vec<[Slot; 3]>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Relation {
    pub operation: Operation,
    pub inputs: Vec<Relation>,
    /// The relation's columns.
    pub variables: Vec<Variable>,
    /// The variables that every row binds.
    pub certain: Vec<Variable>,
    /// A hidden column that holds the key of an ORDER BY.
    pub order: Option<Variable>,
}

/// The variables without repeats, in order of first appearance.
pub(crate) fn distinct(variables: impl IntoIterator<Item = Variable>) -> Vec<Variable> {
    let mut seen = foldhash::HashSet::default();
    let mut unique = Vec::new();
    for variable in variables {
        if seen.insert(variable) {
            unique.push(variable);
        }
    }
    unique
}

pub(crate) fn common(these: &[Variable], those: &[Variable]) -> Vec<Variable> {
    these
        .iter()
        .copied()
        .filter(|variable| those.contains(variable))
        .collect()
}

pub(super) fn variables_in(slots: &[Slot]) -> Vec<Variable> {
    distinct(slots.iter().filter_map(|slot| slot.variable()))
}

/// The columns of the rows that `operation` makes of `inputs`.
fn output_variables(operation: &Operation, inputs: &[Relation]) -> Vec<Variable> {
    let of_inputs = inputs.iter().flat_map(|input| &input.variables).copied();
    match operation {
        Operation::Scan { pattern, .. } => variables_in(pattern),
        Operation::Times { columns, .. } => columns.to_vec(),
        Operation::Closure(ends) => ends.to_vec(),
        Operation::Values { columns, .. } | Operation::Star { columns, .. } => columns.clone(),
        Operation::Members { variant, .. } => vec![*variant],
        Operation::Unnest { columns, .. } => distinct(of_inputs.chain(columns.iter().copied())),
        Operation::Gate(_) => inputs[0].variables.clone(),
        Operation::Join { kind, .. } => match kind {
            JoinKind::Inner | JoinKind::Optional => distinct(of_inputs),
            JoinKind::Minus { .. } => inputs[0].variables.clone(),
            JoinKind::Exists(mark) => [&inputs[0].variables[..], &[*mark]].concat(),
        },
        Operation::Extend(variable, _) => distinct(of_inputs.chain([*variable])),
        Operation::Group { keys, aggregates } => {
            let outputs = aggregates.iter().map(|aggregate| aggregate.output);
            distinct(keys.iter().copied().chain(outputs))
        }
        Operation::Template { output, .. } => output.to_vec(),
        _ => distinct(of_inputs),
    }
}

/// The variables that are bound in every row that `operation` makes of `inputs`.
fn certain_variables(operation: &Operation, inputs: &[Relation]) -> Vec<Variable> {
    let in_any_input = distinct(inputs.iter().flat_map(|input| &input.certain).copied());
    match operation {
        Operation::Scan { pattern, .. } => variables_in(pattern),
        Operation::Times { columns, .. } => columns.to_vec(),
        Operation::Closure(ends) => ends.to_vec(),
        Operation::Members { variant, .. } => vec![*variant],
        Operation::Gate(_) => inputs[0].certain.clone(),
        Operation::Values { columns, rows } => {
            let is_certain = |column: &usize| rows.iter().all(|row| row[*column].is_bound());
            (0..columns.len())
                .filter(is_certain)
                .map(|column| columns[column])
                .collect()
        }
        Operation::Join { kind, .. } if *kind != JoinKind::Inner => inputs[0].certain.clone(),
        Operation::Union => inputs
            .iter()
            .fold(in_any_input, |certain, input| common(&certain, &input.certain)),
        Operation::Group { keys, .. } => common(keys, &in_any_input),
        Operation::Template { output, .. } => output.to_vec(),
        _ => in_any_input,
    }
}

impl Relation {
    pub fn new(operation: Operation, inputs: Vec<Relation>) -> Relation {
        let variables = output_variables(&operation, &inputs);
        let certain = certain_variables(&operation, &inputs);
        let order = if let Operation::Top { .. } = operation {
            inputs[0].order
        } else {
            None
        };
        Relation {
            operation,
            inputs,
            variables,
            certain,
            order,
        }
    }

    /// A relation without inputs.
    pub(super) fn leaf(operation: Operation) -> Relation {
        Relation::new(operation, Vec::new())
    }

    /// One row that binds nothing.
    pub fn unit() -> Relation {
        Relation::leaf(Operation::Values {
            columns: Vec::new(),
            rows: vec![Vec::new()],
        })
    }

    pub fn then(self, operation: Operation) -> Relation {
        Relation::new(operation, vec![self])
    }

    /// Binds `variable` to an expression. Joins then take it for a key, which is right if the expression is never an
    /// error, or if a row in which it is has no partner.
    pub fn with_key(self, variable: Variable, expression: Expression) -> Relation {
        let mut extended = self.then(Operation::Extend(variable, expression));
        extended.certain.push(variable);
        extended
    }

    pub fn join(self, kind: JoinKind, other: Relation, condition: Option<Expression>) -> Relation {
        Relation::new(Operation::Join { kind, condition }, vec![self, other])
    }

    /// The keys of a join that has this relation on the left: the variables that every row on both sides binds.
    pub fn join_keys(&self, right: &Relation) -> Vec<Variable> {
        let shared = common(&self.variables, &right.variables);
        common(&common(&shared, &self.certain), &right.certain)
    }

    /// The keys by which the rows are held, if this is a `Hold` or a window's view of one.
    pub fn held_by(&self) -> Option<&[Variable]> {
        match &self.operation {
            Operation::Hold(keys) => Some(keys),
            Operation::Within(_) => self.inputs[0].held_by(),
            _ => None,
        }
    }

    /// Keeps these columns, and the order.
    pub fn project(self, variables: &[Variable]) -> Relation {
        let order = self.order;
        let certain = common(variables, &self.certain);
        Relation {
            variables: order.into_iter().chain(variables.iter().copied()).collect(),
            certain,
            order,
            ..self.then(Operation::Union)
        }
    }

    /// The columns, without the hidden one that holds the order.
    pub fn visible(&self) -> Vec<Variable> {
        self.variables
            .iter()
            .copied()
            .filter(|variable| Some(*variable) != self.order)
            .collect()
    }

    pub fn expression(&self) -> Option<&Expression> {
        match &self.operation {
            Operation::Filter(expression)
            | Operation::Extend(_, expression)
            | Operation::Unnest { list: expression, .. }
            | Operation::Top {
                slice: Slice::OfVariant(expression),
                ..
            } => Some(expression),
            Operation::Join { condition, .. } => condition.as_ref(),
            Operation::Match(lookup) | Operation::Gate(lookup) => lookup.condition.as_ref(),
            _ => None,
        }
    }

    /// Whether the output can change while the inputs do not.
    pub fn is_volatile(&self) -> bool {
        self.expression().is_some_and(Expression::is_volatile)
    }

    /// Whether the operation must be done anew, on all its inputs, at each instant.
    pub fn is_recomputed(&self) -> bool {
        match &self.operation {
            Operation::Join { .. } => self.is_volatile(),
            _ => self.expression().is_some_and(Expression::is_unforeseeable),
        }
    }

    /// This relation and all below it, each before its inputs.
    pub fn walk(&self) -> impl Iterator<Item = &Relation> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.inputs.iter().rev());
            Some(next)
        })
    }

    /// This relation, its only input, that input's only input, and so on, down to a leaf or a branch.
    pub(super) fn chain(&self) -> impl Iterator<Item = &Relation> {
        std::iter::successors(Some(self), |relation| match &relation.inputs[..] {
            [only] => Some(only),
            _ => None,
        })
    }

    /// The relation that is `depth` steps down the [chain](Relation::chain).
    pub(super) fn descend(&mut self, depth: usize) -> &mut Relation {
        let mut relation = self;
        for _ in 0..depth {
            relation = &mut relation.inputs[0];
        }
        relation
    }

    /// Drops the columns that neither `needed` nor an operation above them needs.
    pub fn prune(&mut self, needed: &[Variable]) {
        if !matches!(self.operation, Operation::Distinct | Operation::Top { .. }) {
            self.variables.retain(|variable| needed.contains(variable));
        }
        let mut below = self.expression().map(Expression::variables).unwrap_or_default();
        match &self.operation {
            Operation::Group { keys, aggregates } => {
                below.extend(keys);
                below.extend(aggregates.iter().flat_map(|aggregate| &aggregate.arguments));
            }
            Operation::Template { patterns, .. } => {
                below.extend(patterns.iter().flatten().filter_map(|slot| slot.variable()));
                below.extend(&self.variables);
            }
            Operation::Closure(ends) => below.extend(ends),
            Operation::Hold(keys) => {
                self.variables = distinct(keys.iter().chain(&self.variables).copied());
                below.extend(&self.variables);
            }
            Operation::Match(lookup) | Operation::Gate(lookup) => {
                below.extend(lookup.probe.as_ref().map(|probe| probe.column));
                below.extend(&self.inputs[1].variables);
                below.extend(&self.variables);
            }
            Operation::Join { .. } => {
                below.extend(common(&self.inputs[0].variables, &self.inputs[1].variables));
                below.extend(&self.variables);
            }
            _ => below.extend(&self.variables),
        }
        for input in &mut self.inputs {
            input.prune(&below);
        }
    }
}
