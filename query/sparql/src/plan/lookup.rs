//! How a row finds the variants for which a condition holds: equations by hash, and one range or piece of text by an
//! index. The whole condition is then tested on the variants that those let through.

use super::relation::{Operation, Relation, Variable};
use crate::expression::{Expression, Function};
use std::cmp::Ordering;

/// What a variant wants in one of the key columns of a `Hold`. The numbers are positions in the variant.
#[derive(Clone, Debug)]
pub(crate) enum Key {
    /// This very term.
    Term(usize),
    /// The variant of these values.
    Variant(Vec<usize>),
    /// The equality key of any term in this list.
    AnyOf(usize),
}

/// What a variant wants of one more column. The numbers are positions in the variant.
#[derive(Clone, Debug)]
pub(crate) enum Wish {
    Between { lower: Option<usize>, upper: Option<usize> },
    Prefix(usize),
    Part(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub column: Variable,
    pub wish: Wish,
}

#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    /// One for each key of the `Hold`.
    pub keys: Vec<Key>,
    pub probe: Option<Probe>,
    pub condition: Option<Expression>,
}

/// A condition that compares something of the row alone with something of the variant alone.
struct Comparison<'a> {
    function: &'a Function,
    subject: &'a mut Expression,
    /// [`Function::Parameter`] or [`Function::Variant`].
    wanted: &'a Function,
}

impl Comparison<'_> {
    fn of(condition: &mut Expression, variant: Variable) -> Option<Comparison<'_>> {
        let Expression::Call(function, arguments) = condition else {
            return None;
        };
        let [
            subject,
            Expression::Call(wanted @ (Function::Parameter(_) | Function::Variant(_)), _),
        ] = &mut arguments[..]
        else {
            return None;
        };
        let is_of_row = !subject.variables().contains(&variant);
        is_of_row.then_some(Comparison {
            function,
            subject,
            wanted,
        })
    }

    fn wish(&self) -> Option<Wish> {
        let Function::Parameter(position) = *self.wanted else {
            return None;
        };
        let between = |lower, upper| Some(Wish::Between { lower, upper });
        match self.function {
            Function::StrStarts => Some(Wish::Prefix(position)),
            Function::Contains | Function::StrEnds => Some(Wish::Part(position)),
            Function::Compare([Ordering::Greater, _]) => between(Some(position), None),
            Function::Compare(_) => between(None, Some(position)),
            _ => None,
        }
    }
}

/// The rows that are looked up, with the columns that the look-up needs.
struct Columns<'a> {
    rows: Relation,
    next_variable: &'a mut Variable,
}

impl Columns<'_> {
    fn add(&mut self, expression: Expression) -> Variable {
        let column = *self.next_variable;
        *self.next_variable += 1;
        let rows = std::mem::replace(&mut self.rows, Relation::unit());
        self.rows = rows.then(Operation::Extend(column, expression));
        column
    }

    /// The column that has the value of `subject`, which reads that column from now on.
    fn of(&mut self, subject: &mut Expression) -> Variable {
        match subject {
            Expression::Variable(variable) if self.rows.variables.contains(variable) => *variable,
            _ => {
                let column = self.add(subject.clone());
                *subject = Expression::Variable(column);
                column
            }
        }
    }
}

/// The `Hold` of `rows`, and the look-up for `conditions`, which read their parameters from the column `variant`.
pub(super) fn plan_lookup(
    rows: Relation,
    mut conditions: Vec<Expression>,
    variant: Variable,
    next_variable: &mut Variable,
) -> (Relation, Lookup) {
    let mut columns = Columns { rows, next_variable };
    let mut key_columns = Vec::new();
    let mut keys = Vec::new();
    let mut others = Vec::new();
    for comparison in conditions
        .iter_mut()
        .filter_map(|condition| Comparison::of(condition, variant))
    {
        let key = match (comparison.function, comparison.wanted) {
            (Function::SameTerm, Function::Parameter(position)) => Key::Term(*position),
            (Function::SameTerm, Function::Variant(positions)) => Key::Variant(positions.clone()),
            (Function::InList, Function::Parameter(position)) => Key::AnyOf(*position),
            _ => {
                others.push(comparison);
                continue;
            }
        };
        let mut column = columns.of(comparison.subject);
        if let Key::AnyOf(_) = key {
            column = columns.add(Expression::Call(
                Function::EqualityKey,
                vec![Expression::Variable(column)],
            ));
        }
        if !key_columns.contains(&column) {
            key_columns.push(column);
            keys.push(key);
        }
    }
    let probe = best_probe(others, &mut columns);
    let lookup = Lookup {
        keys,
        probe,
        condition: Expression::all_of(conditions),
    };
    (columns.rows.then(Operation::Hold(key_columns)), lookup)
}

/// A piece of text narrows more than a range, and a range with two ends more than one with one.
fn best_probe(comparisons: Vec<Comparison>, columns: &mut Columns) -> Option<Probe> {
    // Each wish, with the first of the comparisons that it stands for.
    let mut wishes: Vec<(Wish, Comparison)> = Vec::new();
    for comparison in comparisons {
        let Some(wish) = comparison.wish() else { continue };
        let subject = format!("{:?}", comparison.subject);
        let range_of_subject = wishes.iter_mut().find(|(wish, earlier)| {
            matches!(wish, Wish::Between { .. }) && format!("{:?}", earlier.subject) == subject
        });
        match (range_of_subject, &wish) {
            (
                Some((Wish::Between { lower, upper }, _)),
                Wish::Between {
                    lower: new_lower,
                    upper: new_upper,
                },
            ) => {
                *lower = lower.or(*new_lower);
                *upper = upper.or(*new_upper);
            }
            _ => wishes.push((wish, comparison)),
        }
    }
    let (wish, comparison) = wishes.into_iter().min_by_key(|(wish, _)| match wish {
        Wish::Prefix(_) | Wish::Part(_) => 0,
        Wish::Between {
            lower: Some(_),
            upper: Some(_),
        } => 1,
        Wish::Between { .. } => 2,
    })?;
    let column = columns.of(comparison.subject);
    Some(Probe { column, wish })
}
