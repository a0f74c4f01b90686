//! An EXISTS becomes a join where putting a row's values into its pattern comes to the same as joining with it.

use super::Refusal;
use super::expressions::{conjuncts, has_exists};
use super::patterns::Translator;
use super::relation::{JoinKind, Operation, Relation, Variable};
use crate::expression::Expression;
use spargebra::algebra::GraphPattern;

impl Translator {
    /// With `rows`, the EXISTS may become a join that is added to them.
    pub fn exists(&mut self, pattern: &GraphPattern, rows: Option<&mut Relation>) -> Result<Expression, Refusal> {
        let Some(rows) = rows else {
            return self.correlated(pattern);
        };
        let (inner, conditions) = match pattern {
            GraphPattern::Filter { expr, inner } => (&**inner, conjuncts(expr)),
            _ => (pattern, Vec::new()),
        };
        // The join's own condition sees the row, but can have no further join.
        let (nested, plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|condition| has_exists(condition));
        let mark = self.hidden("exists");
        let inner = self.relation(inner)?;
        let inner = self.filtered_late(inner, nested)?;
        if !is_independent(&inner, &rows.variables) {
            return self.correlated(pattern);
        }
        let mut condition = Vec::new();
        for conjunct in plain {
            condition.push(self.expression(conjunct, None)?);
        }
        let outer = std::mem::replace(rows, Relation::unit());
        *rows = outer.join(JoinKind::Exists(mark), inner, Expression::all_of(condition));
        Ok(Expression::Variable(mark))
    }
}

/// Whether binding the `outer` variables beforehand would only choose among the rows of `relation`.
fn is_independent(relation: &Relation, outer: &[Variable]) -> bool {
    let is_settled_by =
        |variable: &Variable, rows: &Relation| !outer.contains(variable) || rows.certain.contains(variable);
    let read = relation.expression().map(Expression::variables).unwrap_or_default();
    let reads_own = read.iter().all(|variable| is_settled_by(variable, relation));
    let inputs = &relation.inputs;
    let input_variables = || inputs.iter().flat_map(|input| &input.variables);
    let is_itself_independent = match &relation.operation {
        Operation::Scan { .. } | Operation::Values { .. } | Operation::Closure(_) | Operation::Distinct => true,
        Operation::Filter(_)
        | Operation::Join {
            kind: JoinKind::Inner, ..
        } => true,
        Operation::Join {
            kind: JoinKind::Optional | JoinKind::Exists(_),
            ..
        } => inputs[1]
            .variables
            .iter()
            .all(|variable| is_settled_by(variable, &inputs[0])),
        Operation::Extend(variable, _) => is_settled_by(variable, relation),
        // A subquery hides the variables that it does not select.
        Operation::Union => {
            input_variables().all(|variable| !outer.contains(variable) || relation.variables.contains(variable))
        }
        _ => relation
            .walk()
            .all(|below| below.variables.iter().all(|variable| !outer.contains(variable))),
    };
    let is_random = relation.expression().is_some_and(Expression::is_random);
    is_itself_independent && reads_own && !is_random && inputs.iter().all(|input| is_independent(input, outer))
}
