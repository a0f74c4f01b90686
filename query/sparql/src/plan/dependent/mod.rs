//! Plans a template as one dependent join with its members, after Neumann and Kemper, "Unnesting Arbitrary Queries".
//!
//! What has no parameter below it is computed once. Any other rows say in a hidden column which [variant](crate::variant)
//! of those parameters they are for, and groups, limits, DISTINCT and the right sides of joins take that as one more key.
//!
//! Rows are *matched* with variants as late as possible. Until then the conditions on parameters are *pending*, so that
//! several can be looked up together: a row of a common class is not first copied for every member.

mod joins;
mod scopes;

use super::anchors::{Anchoring, anchoring_of};
use super::joins::filtered;
use super::parameters::{Argument, Parameterised};
use super::relation::{Operation, Relation, Slice, Slot, Variable, distinct};
use crate::dictionary::Dictionary;
use crate::expression::{Expression, Function};
use gridtide_rdf::term::TYPE;
use scopes::{Scope, Scopes, parameters_of};

/// How likely some conditions are to tell members apart, from least to most. There are no statistics.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Selectivity {
    None,
    /// The members of a template mostly ask for the same class.
    Class,
    /// A range, or any other test that is no equation.
    Test,
    Object,
    /// A subject, or rows that are made of parameters alone.
    Subject,
}

/// Rows that serve all members. A member's own are those for which the pending conditions hold.
struct Part {
    rows: Relation,
    /// Conditions on parameters, over variables that every row binds.
    pending: Vec<Expression>,
    /// This many of `pending`, from the first, have been used to drop the rows that no member wants.
    gated: usize,
    selectivity: Selectivity,
}

impl Part {
    fn shared(rows: Relation) -> Part {
        Part {
            rows,
            pending: Vec::new(),
            gated: 0,
            selectivity: Selectivity::None,
        }
    }

    /// The parameters that a member's rows depend on.
    fn parameters(&self) -> Scope {
        self.pending.iter().flat_map(parameters_of).collect()
    }

    /// The scope of the rows' variants, if each row is matched with one and nothing else is pending.
    fn matched_scope(&self) -> Option<Scope> {
        match &self.pending[..] {
            [only] if scopes::is_variant_test(only) => Some(self.parameters()),
            _ => None,
        }
    }

    fn with_rows(self, change: impl FnOnce(Relation) -> Relation) -> Part {
        Part {
            rows: change(self.rows),
            ..self
        }
    }
}

/// A template in two pieces.
pub(crate) struct Pieces {
    /// What runs once for all members. Its columns are a member's variant, and then those that `tail` reads.
    pub core: Relation,
    /// What a member does with its own rows, and only while it has any. It has no parameters.
    pub tail: Relation,
    /// What the tables must have for `core` to have a row for a member. None if nothing is known.
    pub anchoring: Option<Anchoring>,
}

/// `template` is the number of the template in its query group.
pub(super) fn plan(example: Parameterised, terms: &Dictionary, template: usize) -> Pieces {
    let mut tail = example.whole;
    let depth = depth_of_core(&tail);
    let place = tail.descend(depth);
    let reported = Relation {
        operation: Operation::Reported,
        inputs: Vec::new(),
        variables: place.variables.clone(),
        certain: place.certain.clone(),
        order: None,
    };
    let read_by_tail = place.variables.clone();
    let core = std::mem::replace(place, reported);
    let anchoring = anchoring_of(&core, terms, &example.arguments);

    let mut planner = Planner {
        terms,
        scopes: Scopes::new(template, example.arguments.len(), example.next_variable),
        first_hidden: example.first_hidden,
        example: example.arguments,
    };
    let part = planner.relation(core, Vec::new());
    let everything = planner.scopes.of_members();
    let (part, member) = planner.matched(part, &everything);
    let columns: Vec<Variable> = member.into_iter().chain(read_by_tail).collect();
    let mut core = Relation {
        order: None,
        ..part.rows
    }
    .project(&columns);
    core.prune(&columns);
    Pieces { core, tail, anchoring }
}

/// How far down the chain of `whole` the core begins. An aggregate without GROUP BY has a row even for a member that
/// nothing matches. Where all such members have the same result it goes into the tail, and they hold nothing.
fn depth_of_core(whole: &Relation) -> usize {
    let is_plain = |relation: &&Relation| {
        let has_parameters = relation.expression().is_some_and(|own| !parameters_of(own).is_empty());
        !has_parameters && !relation.is_volatile()
    };
    let chain = whole.chain().take_while(is_plain).enumerate();
    let totals = chain.filter(|(_, relation)| is_total(relation));
    totals.last().map_or(0, |(depth, _)| depth + 1)
}

fn is_total(relation: &Relation) -> bool {
    matches!(&relation.operation, Operation::Group { keys, .. } if keys.is_empty()) && relation.order.is_none()
}

struct Planner<'a> {
    terms: &'a Dictionary,
    scopes: Scopes,
    /// The query's own variables are below this one.
    first_hidden: Variable,
    /// The arguments of the template's first query. They may sway the plan, since any plan is right for all members.
    example: Vec<Argument<'a>>,
}

impl Planner<'_> {
    /// Plans `relation` with `conditions` on top of it. Those have parameters, and read only what every row binds.
    /// The conditions go as far down as they can, to be among the first that rows are matched by.
    fn relation(&mut self, mut relation: Relation, mut conditions: Vec<Expression>) -> Part {
        let inputs = std::mem::take(&mut relation.inputs);
        let mut part = match &relation.operation {
            Operation::Join { kind, condition } => self.join(*kind, condition.as_ref(), inputs, &mut conditions),
            Operation::Filter(condition) => self.filter(condition, only(inputs), &mut conditions),
            Operation::Extend(..) | Operation::Unnest { .. } => self.extend(&relation, only(inputs), &mut conditions),
            Operation::Closure(_) => self.closure(&relation, inputs),
            _ if inputs.is_empty() => Part::shared(Relation::leaf(relation.operation.clone())),
            _ => self.by_variant(&relation, inputs),
        };
        part.rows.certain = distinct(relation.certain.into_iter().chain(part.rows.certain));
        part.rows.order = relation.order;
        for condition in conditions {
            part = self.restrict(part, condition);
        }
        part
    }

    /// Plans `input` with those of `conditions` that it can decide.
    fn input(&mut self, input: Relation, conditions: &mut Vec<Expression>) -> Part {
        let can_decide = |condition: &mut Expression| condition.reads_only(&input.certain);
        let taken = conditions.extract_if(.., can_decide).collect();
        self.relation(input, taken)
    }

    fn filter(&mut self, condition: &Expression, input: Relation, conditions: &mut Vec<Expression>) -> Part {
        let conjuncts = condition.conjuncts().into_iter().cloned();
        let (movable, staying): (Vec<_>, Vec<_>) = conjuncts.partition(|conjunct| may_be_pending(conjunct, &input));
        conditions.splice(0..0, movable);
        let mut part = self.input(input, conditions);
        for conjunct in staying {
            part = self.restrict(part, conjunct);
        }
        part
    }

    /// Keeps for each member the rows that meet `condition`.
    fn restrict(&mut self, mut part: Part, mut condition: Expression) -> Part {
        let parameters = parameters_of(&condition);
        let is_at_hand = parameters.is_empty() || part.matched_scope().is_some_and(|own| own.is_superset(&parameters));
        if is_at_hand || condition.is_volatile() {
            part = self.evaluable(part, &mut condition);
            return part.with_rows(|rows| filtered(rows, condition));
        }
        let may_wait = may_be_pending(&condition, &part.rows);
        part.selectivity = part.selectivity.max(self.selectivity(&condition, &part.rows));
        part.pending.push(condition);
        if may_wait {
            part
        } else {
            self.matched(part, &Scope::new()).0
        }
    }

    fn selectivity(&self, condition: &Expression, rows: &Relation) -> Selectivity {
        let Expression::Call(Function::SameTerm | Function::InList, operands) = condition else {
            return Selectivity::Test;
        };
        let (Expression::Variable(tested), Operation::Scan { pattern, .. }) = (&operands[0], &rows.operation) else {
            return Selectivity::Object;
        };
        if pattern[0] == Slot::Variable(*tested) {
            Selectivity::Subject
        } else if pattern[1]
            .constant()
            .is_some_and(|predicate| self.terms.text(predicate) == TYPE)
        {
            Selectivity::Class
        } else {
            Selectivity::Object
        }
    }

    /// BIND, or a list of values.
    fn extend(&mut self, relation: &Relation, input: Relation, conditions: &mut Vec<Expression>) -> Part {
        let mut part = self.input(input, conditions);
        let mut operation = relation.operation.clone();
        if let Operation::Extend(_, expression) | Operation::Unnest { list: expression, .. } = &mut operation {
            part = self.evaluable(part, expression);
        }
        part.with_rows(|rows| rows.then(operation))
    }

    /// One closure follows the chains from the starts of all members. A filter above it tells them apart.
    fn closure(&mut self, relation: &Relation, mut inputs: Vec<Relation>) -> Part {
        if inputs.len() > 1 {
            let starts = self.relation(inputs.remove(1), Vec::new());
            inputs.push(starts.rows);
        }
        Part::shared(Relation::new(relation.operation.clone(), inputs))
    }

    /// An operation that drops columns or takes several rows together, and so needs each row's variant.
    fn by_variant(&mut self, relation: &Relation, inputs: Vec<Relation>) -> Part {
        let columns: Vec<Vec<Variable>> = inputs.iter().map(|input| input.variables.clone()).collect();
        let parts: Vec<Part> = inputs
            .into_iter()
            .map(|input| self.relation(input, Vec::new()))
            .collect();
        let mut scope: Scope = parts.iter().flat_map(Part::parameters).collect();
        scope.extend(relation.expression().map(parameters_of).unwrap_or_default());
        let scope = self.scopes.settle(scope);
        let variant = self.scopes.column(&scope);

        let mut selectivity = Selectivity::Subject;
        let mut inputs = Vec::new();
        for (part, mut columns) in parts.into_iter().zip(columns) {
            let (mut part, _) = self.matched(part, &scope);
            selectivity = selectivity.min(part.selectivity);
            // Hidden columns would tell rows apart that DISTINCT must take for equal.
            columns.extend(variant);
            if part.rows.variables.iter().any(|variable| !columns.contains(variable)) {
                part.rows = Relation {
                    order: None,
                    ..part.rows
                }
                .project(&columns);
            }
            inputs.push(part.rows);
        }
        let mut operation = relation.operation.clone();
        match &mut operation {
            Operation::Group { keys, .. } if variant.is_some() => {
                if is_total(relation) {
                    inputs.push(self.scopes.variants(&scope));
                }
                keys.extend(variant);
            }
            Operation::Top {
                slice: Slice::OfVariant(bounds),
                ..
            } => self.scopes.localise(bounds, &scope),
            _ => {}
        }
        let mut rows = Relation::new(operation, inputs);
        rows.variables = relation.variables.iter().copied().chain(variant).collect();
        rows.certain.retain(|variable| rows.variables.contains(variable));
        rows.certain.extend(variant);
        self.part_of(rows, &scope, selectivity)
    }

    /// Rows that each name a variant of `scope`.
    fn part_of(&self, rows: Relation, scope: &Scope, selectivity: Selectivity) -> Part {
        let pending = Vec::from_iter(self.scopes.variant_test(scope));
        Part {
            rows,
            gated: pending.len(),
            pending,
            selectivity,
        }
    }

    /// Makes `expression` one that can be evaluated on the part's rows.
    fn evaluable(&mut self, part: Part, expression: &mut Expression) -> Part {
        let parameters = parameters_of(expression);
        if parameters.is_empty() {
            return part;
        }
        let (part, _) = self.matched(part, &parameters);
        self.scopes.localise(expression, &part.parameters());
        part
    }

    /// Pairs each row with the variants that want it, which also have the parameters in `wanted`. Returns their column
    /// too, unless there are no parameters.
    fn matched(&mut self, part: Part, wanted: &Scope) -> (Part, Option<Variable>) {
        let scope = self.scopes.settle(&part.parameters() | wanted);
        let variant = self.scopes.column(&scope);
        if variant.is_none() || part.matched_scope().as_ref() == Some(&scope) {
            return (part, variant);
        }
        let is_unit = matches!(&part.rows.operation, Operation::Values { rows, .. } if rows.len() == 1);
        if is_unit && part.pending.is_empty() {
            let rows = self.scopes.variants(&scope);
            return (self.part_of(rows, &scope, Selectivity::Subject), variant);
        }
        let mut rows = self.scopes.look_up(part.rows, part.pending, &scope, Operation::Match);
        self.scopes.drop_other_variants(&mut rows, &scope);
        (self.part_of(rows, &scope, part.selectivity), variant)
    }

    /// Drops the rows that no member wants, before they are joined.
    fn gated(&mut self, mut part: Part) -> Part {
        let conditions = part.pending[part.gated..].to_vec();
        if conditions.is_empty() {
            return part;
        }
        // A row is the same term as at most one variant has, so matching it costs no more.
        if part
            .pending
            .iter()
            .all(|condition| matches!(condition, Expression::Call(Function::SameTerm, _)))
        {
            return self.matched(part, &Scope::new()).0;
        }
        let scope = self.scopes.settle(conditions.iter().flat_map(parameters_of).collect());
        part.rows = self.scopes.look_up(part.rows, conditions, &scope, Operation::Gate);
        part.gated = part.pending.len();
        part
    }
}

fn only(mut inputs: Vec<Relation>) -> Relation {
    inputs.pop().expect("the operation has one input")
}

/// Whether a condition has parameters, and gives the same wherever above `rows` it is tested.
fn may_be_pending(condition: &Expression, rows: &Relation) -> bool {
    !parameters_of(condition).is_empty() && !condition.is_volatile() && condition.reads_only(&rows.certain)
}
