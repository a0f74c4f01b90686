//! A hash join that holds both sides, so that a change on either finds its partners on the other.

use super::{Operator, Side};
use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::expression::{Expression, Scope};
use crate::packed::Held;
use crate::plan::{JoinKind, Relation, Variable, common, distinct};
use crate::rows::{Delta, Row, consolidate};
use gridtide_instants::{Archive, Kept};

/// Keeps every sum of counts well within its type.
const MAX_COPIES: i64 = 1 << 38;

// The places of the two sides among the inputs.
const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The terms false and true, in that order, which an EXISTS binds.
type Truths = [TermId; 2];

/// Makes one row of a pair. For each column it has the place on the left and on the right; the bound term counts.
struct Merger(Vec<[usize; 2]>);

impl Merger {
    fn new(variables: &[Variable], left: &Relation, right: &Relation) -> Merger {
        // A side that lacks a variable gets a place beyond the end of its rows.
        let place = |side: &Relation, variable: &Variable| {
            side.variables
                .iter()
                .position(|own| own == variable)
                .unwrap_or(usize::MAX)
        };
        let places = |variable| [place(left, variable), place(right, variable)];
        Merger(variables.iter().map(places).collect())
    }

    #[inline]
    fn merge(&self, left: &[TermId], right: &[TermId]) -> Row {
        let term = |[on_left, on_right]: &[usize; 2]| {
            left.get(*on_left)
                .filter(|term| term.is_bound())
                .or(right.get(*on_right))
                .copied()
                .unwrap_or_default()
        };
        self.0.iter().map(term).collect()
    }
}

/// A filter on the pairs of a join.
struct Condition {
    /// The filter, over the rows that `columns` makes.
    expression: Expression,
    columns: Merger,
}

/// What becomes of a pair with equal keys, and of a row on the left alone.
struct Pairing {
    kind: JoinKind,
    /// MINUS removes a row only for a partner that binds one of the same variables, and here no key is such a variable.
    needs_loose_overlap: bool,
    /// The columns that both sides have, but that either may leave unbound.
    loose: Merger,
    condition: Option<Condition>,
    output: Merger,
    /// The output's column for an EXISTS.
    mark: Option<usize>,
}

impl Pairing {
    #[inline]
    fn matches(&self, left: &[TermId], right: &[TermId], context: &Context) -> Result<bool, Failure> {
        let mut overlaps = !self.needs_loose_overlap;
        for [on_left, on_right] in &self.loose.0 {
            if left[*on_left].is_bound() && right[*on_right].is_bound() {
                if left[*on_left] != right[*on_right] {
                    return Ok(false);
                }
                overlaps = true;
            }
        }
        match &self.condition {
            _ if !overlaps => Ok(false),
            Some(Condition { expression, columns }) => {
                Scope::new(context, &columns.merge(left, right), 0).holds(expression)
            }
            None => Ok(true),
        }
    }

    #[inline]
    fn emit_pair(
        &self,
        left: &[TermId],
        right: &[TermId],
        copies: [i64; 2],
        output: &mut Delta,
    ) -> Result<(), Failure> {
        if matches!(self.kind, JoinKind::Inner | JoinKind::Optional) {
            let product = copies[0].checked_mul(copies[1]);
            let Some(product) = product.filter(|product| product.abs() <= MAX_COPIES) else {
                return Err(Failure(format!(
                    "a join makes more than {MAX_COPIES} copies of a row; look for a cross product in `query explain`"
                )));
            };
            output.push((self.output.merge(left, right), product));
        }
        Ok(())
    }

    #[inline]
    fn emit_alone(&self, left: &[TermId], is_matched: bool, copies: i64, truths: Truths, output: &mut Delta) {
        match self.kind {
            JoinKind::Inner => {}
            JoinKind::Optional | JoinKind::Minus { .. } if is_matched => {}
            _ => {
                let mut row = self.output.merge(left, &[]);
                if let Some(column) = self.mark {
                    row[column] = truths[usize::from(is_matched)];
                }
                output.push((row, copies));
            }
        }
    }
}

pub(super) struct Join {
    left: Side,
    right: Side,
    pairing: Pairing,
}

impl Join {
    pub fn new(relation: &Relation, kind: JoinKind) -> Join {
        let left = &relation.inputs[LEFT];
        let right = &relation.inputs[RIGHT];
        let shared = common(&left.variables, &right.variables);
        let (keys, loose): (Vec<_>, Vec<_>) = shared
            .into_iter()
            .partition(|variable| left.certain.contains(variable) && right.certain.contains(variable));
        let condition = relation.expression().map(|condition| {
            let columns = distinct(condition.variables());
            Condition {
                expression: condition.over(&columns),
                columns: Merger::new(&columns, left, right),
            }
        });
        let mark = relation
            .variables
            .iter()
            .position(|variable| kind == JoinKind::Exists(*variable));
        let pairing = Pairing {
            kind,
            needs_loose_overlap: matches!(kind, JoinKind::Minus { keys_overlap } if !keys_overlap || keys.is_empty()),
            loose: Merger::new(&loose, left, right),
            condition,
            output: Merger::new(&relation.variables, left, right),
            mark,
        };
        Join {
            left: Side::new(&keys, &left.variables, kind != JoinKind::Inner),
            right: Side::new(&keys, &right.variables, false),
            pairing,
        }
    }

    fn change_left(
        &mut self,
        row: Row,
        copies: i64,
        truths: Truths,
        context: &Context,
        output: &mut Delta,
    ) -> Result<(), Failure> {
        let key = self.left.key.pick(&row);
        let pairing = &self.pairing;
        let mut matches = 0;
        self.right.each(&key, |partner, held| {
            context.meter.step(output.len())?;
            if pairing.matches(&row, partner, context)? {
                matches += held.copies;
                pairing.emit_pair(&row, partner, [copies, held.copies], output)?;
            }
            Ok(())
        })?;
        pairing.emit_alone(&row, matches > 0, copies, truths, output);
        self.left
            .add(key, row, Held { copies, matches }, context.meter.packs_from());
        Ok(())
    }

    fn change_right(
        &mut self,
        row: Row,
        copies: i64,
        truths: Truths,
        context: &Context,
        output: &mut Delta,
    ) -> Result<(), Failure> {
        let key = self.right.key.pick(&row);
        let pairing = &self.pairing;
        self.left.each(&key, |partner, held| {
            context.meter.step(output.len())?;
            if pairing.matches(partner, &row, context)? {
                pairing.emit_pair(partner, &row, [held.copies, copies], output)?;
                let was_matched = held.matches > 0;
                held.matches += copies;
                if was_matched != (held.matches > 0) {
                    pairing.emit_alone(partner, was_matched, -held.copies, truths, output);
                    pairing.emit_alone(partner, !was_matched, held.copies, truths, output);
                }
            }
            Ok(())
        })?;
        self.right
            .add(key, row, Held { copies, matches: 0 }, context.meter.packs_from());
        Ok(())
    }
}

impl Operator for Join {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let truths = match self.pairing.mark {
            Some(_) => [
                context.dictionary.intern("#boolean false"),
                context.dictionary.intern("#boolean true"),
            ],
            None => Truths::default(),
        };
        let mut output = Delta::new();
        // Rows go before others come, or pairs would be made only to be taken back.
        for (side, sign) in [(LEFT, -1), (RIGHT, -1), (RIGHT, 1), (LEFT, 1)] {
            for (row, copies) in inputs[side].iter_mut().filter(|(_, copies)| copies.signum() == sign) {
                let row = std::mem::take(row);
                if side == LEFT {
                    self.change_left(row, *copies, truths, context, &mut output)?;
                } else {
                    self.change_right(row, *copies, truths, context, &mut output)?;
                }
            }
        }
        // A row that is alone only for a moment must not be seen to go.
        Ok(if self.pairing.kind == JoinKind::Inner {
            output
        } else {
            consolidate(output)
        })
    }

    fn rows(&self) -> usize {
        self.left.rows() + self.right.rows()
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.left.archive(archive)?;
        self.right.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        self.left.mark(marks);
        self.right.mark(marks);
    }
}
