//! The operators on rows that serve several nested windows. The last column of such a row is its
//! [age](crate::nested_triples): a term that stands for the shortest window that has the row.

use super::Operator;
use super::leaves::Pattern;
use crate::Failure;
use crate::dataflow::{Context, Scanning};
use crate::dictionary::TermId;
use crate::expression::Number;
use crate::nested_triples::Recency;
use crate::plan::{Operation, Relation, Slot};
use crate::rows::{Delta, Picker, Row, consolidate};
use crate::store::Triple;

/// A triple pattern, or the triples' times, over nested windows.
pub(super) struct AgedScan {
    predicate: Option<TermId>,
    /// None if the times are read.
    pattern: Option<Pattern>,
    /// The term for each age that is wanted.
    ages: Vec<TermId>,
    /// Picks the output, but for the age, from a triple with its time after it.
    output: Picker,
}

impl AgedScan {
    /// `read` is the operation that would read one window.
    pub fn new(relation: &Relation, read: &Operation, ages: &[TermId]) -> AgedScan {
        let (predicate, pattern, slots) = match read {
            Operation::Scan { pattern, .. } => (pattern[1].constant(), Some(Pattern::new(*pattern)), pattern.to_vec()),
            Operation::Times { predicate, columns } => (*predicate, None, columns.map(Slot::Variable).to_vec()),
            _ => panic!("only scans and times read a window"),
        };
        let without_age = &relation.variables[..relation.variables.len() - 1];
        let columns: Vec<Slot> = without_age.iter().copied().map(Slot::Variable).collect();
        AgedScan {
            predicate,
            pattern,
            ages: ages.to_vec(),
            output: Picker::new(&columns, &slots),
        }
    }

    /// Adds the row of a triple, if it fits the pattern and is recent enough.
    fn put(
        &self,
        (triple, recency): (Triple, Option<Recency>),
        copies: i64,
        context: &mut Context,
        output: &mut Delta,
    ) -> Result<(), Failure> {
        let Some(recency) = recency.filter(|recency| recency.age < self.ages.len()) else {
            return Ok(());
        };
        let mut row = match &self.pattern {
            Some(pattern) if pattern.fits(triple) => self.output.pick(&triple),
            Some(_) => return Ok(()),
            None => {
                let time = context.intern(&Number::whole(recency.time.0).stored())?;
                self.output.pick_from_both(&triple, &[time])
            }
        };
        row.push(self.ages[recency.age]);
        output.push((row, copies));
        Ok(())
    }
}

impl Operator for AgedScan {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        let triples = context.store.nested.as_ref().expect("the plan has nested windows");
        let sign = match context.scanning {
            Scanning::Nothing => return Ok(output),
            Scanning::Changes => 1,
            // What was held before is what is held now, less the changes.
            Scanning::Before => {
                for held in triples.iter(self.predicate) {
                    self.put(held, 1, context, &mut output)?;
                }
                -1
            }
        };
        let age = |recency: Option<Recency>| Some(recency?.age);
        for shift in triples.shifts(self.predicate) {
            if self.pattern.is_none() || age(shift.before) != age(shift.after) {
                self.put((shift.triple, shift.before), -sign, context, &mut output)?;
                self.put((shift.triple, shift.after), sign, context, &mut output)?;
            }
        }
        if context.scanning == Scanning::Before {
            output = consolidate(output);
        }
        Ok(output)
    }
}

/// Gives a joined row the greater of its two ages, which are its last columns.
pub(super) struct Older;

impl Operator for Older {
    fn apply(&mut self, inputs: &mut [Delta], _: &mut Context) -> Result<Delta, Failure> {
        let mut changes = std::mem::take(&mut inputs[0]);
        for (row, _) in &mut changes {
            let age = row.drain(row.len() - 2..).max_by_key(|age| age.0);
            row.extend(age);
        }
        Ok(consolidate(changes))
    }
}

/// One window's view of aged rows: those that are no older than this, without their ages.
#[derive(Clone, Copy)]
pub(crate) struct Within(pub TermId);

impl Within {
    /// None if the row is too old.
    #[inline]
    pub fn view(self, row: &[TermId]) -> Option<&[TermId]> {
        let (age, rest) = row.split_last()?;
        (age.0 <= self.0.0).then_some(rest)
    }
}

impl Operator for Within {
    fn apply(&mut self, inputs: &mut [Delta], _: &mut Context) -> Result<Delta, Failure> {
        let in_view = inputs[0]
            .iter()
            .filter_map(|(row, copies)| Some((Row::from_slice(self.view(row)?), *copies)));
        // A row that only grows older within the window does not change.
        Ok(consolidate(in_view.collect()))
    }
}
