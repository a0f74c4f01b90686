//! The sets of parameters by which a template's rows are told apart, and the variants of each.

use crate::expression::{Expression, Function};
use crate::plan::lookup::{Lookup, plan_lookup};
use crate::plan::relation::{Operation, Relation, Variable};
use std::collections::{BTreeMap, BTreeSet};

/// A member may cost a variant for each scope. Past this many, rows are told apart by member.
const MAX_SCOPES: usize = 8;

/// The numbers of some parameters. A variant has their values in this order.
pub(super) type Scope = BTreeSet<usize>;

/// The parameters that an expression has yet to be given a variant for.
pub(super) fn parameters_of(expression: &Expression) -> Scope {
    let mut parameters = Scope::new();
    let mut pending = vec![expression];
    while let Some(part) = pending.pop() {
        match part {
            Expression::Call(_, arguments) if !arguments.is_empty() => pending.extend(arguments),
            Expression::Call(Function::Parameter(number), _) => parameters.extend([number]),
            Expression::Call(Function::Variant(numbers), _) => parameters.extend(numbers),
            _ => {}
        }
    }
    parameters
}

/// Whether [`Scopes::variant_test`] made this condition.
pub(super) fn is_variant_test(condition: &Expression) -> bool {
    let Expression::Call(Function::SameTerm, sides) = condition else {
        return false;
    };
    matches!(sides[1], Expression::Call(Function::Variant(_), _))
}

pub(super) struct Scopes {
    template: usize,
    /// How many parameters the template has. After them, a member's own variant has one value that no other has.
    parameters: usize,
    /// The hidden column that names the variants of each scope so far.
    columns: BTreeMap<Scope, Variable>,
    next_variable: Variable,
}

impl Scopes {
    pub fn new(template: usize, parameters: usize, next_variable: Variable) -> Scopes {
        Scopes {
            template,
            parameters,
            columns: [((0..=parameters).collect(), next_variable)].into(),
            next_variable: next_variable + 1,
        }
    }

    /// The scope whose variants are the members themselves.
    pub fn of_members(&self) -> Scope {
        (0..=self.parameters).collect()
    }

    /// The scope to use where these parameters are needed. It then has a column, unless it is empty.
    pub fn settle(&mut self, needed: Scope) -> Scope {
        if needed.is_empty() || self.columns.contains_key(&needed) {
            return needed;
        }
        let is_of_members = needed.len() >= self.parameters || needed.contains(&self.parameters);
        if is_of_members || self.columns.len() > MAX_SCOPES {
            return self.of_members();
        }
        self.columns.insert(needed.clone(), self.next_variable);
        self.next_variable += 1;
        needed
    }

    pub fn column(&self, scope: &Scope) -> Option<Variable> {
        self.columns.get(scope).copied()
    }

    /// The condition that a row's variant of `scope` is the member's.
    pub fn variant_test(&self, scope: &Scope) -> Option<Expression> {
        let wanted = Expression::Call(Function::Variant(scope.iter().copied().collect()), Vec::new());
        Some(Expression::same_term(Expression::Variable(self.column(scope)?), wanted))
    }

    /// One row for each variant of `scope` that any member has.
    pub fn variants(&self, scope: &Scope) -> Relation {
        let member = self.columns[&self.of_members()];
        let members = Relation::leaf(Operation::Members {
            template: self.template,
            variant: member,
        });
        let column = self.columns[scope];
        if column == member {
            return members;
        }
        let positions = scope.iter().copied().collect();
        let narrowed = Expression::Call(Function::Variant(positions), vec![Expression::Variable(member)]);
        members
            .with_key(column, narrowed)
            .project(&[column])
            .then(Operation::Distinct)
    }

    /// Has `expression` read its parameters from the column of `scope`, which must have them all.
    pub fn localise(&self, expression: &mut Expression, scope: &Scope) {
        let position = |number: &mut usize| *number = scope.range(..*number).count();
        expression.change_parts(&mut |part| {
            let Expression::Call(function, arguments) = part else {
                return;
            };
            match function {
                Function::Parameter(number) if arguments.is_empty() => position(number),
                Function::Variant(numbers) if arguments.is_empty() => numbers.iter_mut().for_each(position),
                _ => return,
            }
            arguments.push(Expression::Variable(self.columns[scope]));
        });
    }

    /// A `Match` or a `Gate` of `rows` with the variants of `scope`.
    pub fn look_up(
        &mut self,
        rows: Relation,
        mut conditions: Vec<Expression>,
        scope: &Scope,
        operation: fn(Lookup) -> Operation,
    ) -> Relation {
        for condition in &mut conditions {
            self.localise(condition, scope);
        }
        let columns = rows.variables.clone();
        let variant = self.columns[scope];
        let (held, lookup) = plan_lookup(rows, conditions, variant, &mut self.next_variable);
        let mut found = Relation::new(operation(lookup), vec![held, self.variants(scope)]);
        found
            .variables
            .retain(|variable| columns.contains(variable) || *variable == variant);
        found
    }

    /// Drops the columns of all variants but those of `scope`.
    pub fn drop_other_variants(&self, rows: &mut Relation, scope: &Scope) {
        for (other, column) in &self.columns {
            if other != scope {
                rows.variables.retain(|variable| variable != column);
                rows.certain.retain(|variable| variable != column);
            }
        }
    }
}
