//! Finds the joins that a query's expressions stand for: `f:timestamp` is one with the triples' times, and `=` between
//! the two sides of a join is a key of it.

use super::patterns::Translator;
use super::relation::{JoinKind, Operation, Relation};
use crate::expression::{Expression, Function};

/// The two sides of a condition that is an equation, if both read variables and nothing that changes by itself.
pub(super) fn equated(condition: &Expression) -> Option<[&Expression; 2]> {
    let Expression::Call(Function::Equal | Function::SameTerm, sides) = condition else {
        return None;
    };
    let has_variables = sides.iter().all(|side| !side.variables().is_empty());
    (has_variables && !condition.is_volatile()).then(|| [&sides[0], &sides[1]])
}

/// Puts `change` of a relation in its place.
fn replace(relation: &mut Relation, change: impl FnOnce(Relation) -> Relation) {
    *relation = change(std::mem::replace(relation, Relation::unit()));
}

impl Translator {
    /// Rewrites `relation` and all below it. Each keeps its columns.
    pub fn reveal_joins(&mut self, relation: &mut Relation) {
        if let Operation::Join { condition, .. } = &mut relation.operation
            && let Some(whole) = condition
            && whole.is_volatile()
        {
            *condition = filter_right_side(whole, &mut relation.inputs[1]);
        }
        for input in &mut relation.inputs {
            self.reveal_joins(input);
        }
        match (&mut relation.operation, &mut relation.inputs[..]) {
            (Operation::Filter(expression) | Operation::Extend(_, expression), [rows]) if !expression.is_random() => {
                expression.change_parts(&mut |part| self.join_times(part, rows));
            }
            (
                Operation::Join {
                    condition: Some(condition),
                    ..
                },
                [left, right],
            ) => {
                for sides in condition.conjuncts().into_iter().filter_map(equated) {
                    self.add_key(sides, left, right);
                }
            }
            _ => {}
        }
    }

    /// If `call` is of `f:timestamp`, joins `rows` with the times, and puts the time's column in the call's place.
    fn join_times(&mut self, call: &mut Expression, rows: &mut Relation) {
        let Expression::Call(Function::Timestamp, arguments) = call else {
            return;
        };
        if arguments.iter().any(Expression::is_volatile) {
            return;
        }
        let columns = ["subject", "predicate", "object", "time"].map(|purpose| self.hidden(purpose));
        let mut predicate = None;
        for (place, argument) in arguments.drain(..).enumerate() {
            match argument {
                Expression::Constant(term) if place == 1 => predicate = Some(term),
                _ => replace(rows, |rows| rows.with_key(columns[place], argument)),
            }
        }
        let times = Relation::leaf(Operation::Times { predicate, columns });
        replace(rows, |rows| rows.join(JoinKind::Optional, times, None));
        *call = Expression::Variable(columns[3]);
    }

    /// If each side of an equation follows from one side of a join, gives both a key. The equation is still tested.
    fn add_key(&mut self, [first, second]: [&Expression; 2], left: &mut Relation, right: &mut Relation) {
        // A variable that one side leaves unbound takes its term from the other, if that has it.
        let follows_from = |expression: &Expression, own: &Relation, other: &Relation| {
            let is_own = |variable| own.certain.contains(variable) || !other.variables.contains(variable);
            expression.variables().iter().all(is_own) && expression.reads_only(&own.variables)
        };
        let fits = |[on_left, on_right]: &[&Expression; 2]| {
            follows_from(on_left, left, right) && follows_from(on_right, right, left)
        };
        let Some(sides) = [[first, second], [second, first]].into_iter().find(fits) else {
            return;
        };
        let key = self.hidden("value");
        for (rows, side) in [left, right].into_iter().zip(sides) {
            let value = Expression::Call(Function::EqualityKey, vec![side.clone()]);
            replace(rows, |rows| rows.with_key(key, value));
        }
    }
}

/// Moves to the right side of a join the volatile conditions that it can decide alone, since a filter can keep up with
/// them and a join cannot. Returns the rest of `condition`.
fn filter_right_side(condition: &Expression, right: &mut Relation) -> Option<Expression> {
    if condition.is_random() {
        return Some(condition.clone());
    }
    let mut staying = Vec::new();
    for conjunct in condition.conjuncts().into_iter().cloned() {
        if conjunct.is_volatile() && conjunct.reads_only(&right.certain) {
            replace(right, |rows| rows.then(Operation::Filter(conjunct)));
        } else {
            staying.push(conjunct);
        }
    }
    Expression::all_of(staying)
}
