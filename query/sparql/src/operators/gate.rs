//! Stands where a template's constant stood, and lets through the rows that any of its members might want.

use super::{Operator, Side};
use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::packed::Held;
use crate::plan::{Relation, Variable};
use crate::rows::{Delta, Picker, Row};
use foldhash::HashSet;
use gridtide_instants::{Archive, Kept};

pub(super) struct Gate {
    template: usize,
    parameter: usize,
    output: Picker,
    /// Every row of the input, by the term that is tested, since a later member may want any of them.
    rows: Side,
    /// The terms whose rows have been let through. A term stays open for as long as it has rows.
    open: HashSet<TermId>,
}

impl Gate {
    pub fn new(relation: &Relation, template: usize, parameter: usize, tested: Variable, copy: Variable) -> Gate {
        let input = &relation.inputs[0].variables;
        let sources: Vec<Variable> = relation
            .variables
            .iter()
            .map(|own| if *own == copy { tested } else { *own })
            .collect();
        Gate {
            template,
            parameter,
            output: Picker::new(&sources, input),
            rows: Side::new(&[tested], input, false),
            open: HashSet::default(),
        }
    }

    fn is_wanted(&self, term: TermId, context: &Context) -> bool {
        context.predicate_index.is_some_and(|predicate_index| {
            predicate_index.may_want(self.template, self.parameter, context.dictionary.text(term))
        })
    }

    /// Lets through the rows that were held back, and that a new member might want.
    fn open_for_newcomers(&mut self, context: &Context, output: &mut Delta) -> Result<(), Failure> {
        let Some(predicate_index) = context.predicate_index else {
            return Ok(());
        };
        if !predicate_index.has_newcomers(self.template) {
            return Ok(());
        }
        let terms: HashSet<TermId> = match predicate_index.newcomers_terms(self.template, self.parameter) {
            Some(terms) => terms.filter_map(|term| context.dictionary.find(term)).collect(),
            None => self.rows.iter().map(|(row, _)| self.rows.key.pick(&row)[0]).collect(),
        };
        for term in terms {
            let key = Row::from_slice(&[term]);
            if !self.rows.has(&key) || !self.is_wanted(term, context) {
                continue;
            }
            let is_newly_open = self.open.insert(term);
            if is_newly_open {
                self.rows.each(&key, |row, held| {
                    output.push((self.output.pick(row), held.copies));
                    context.meter.step(output.len())
                })?;
            }
        }
        Ok(())
    }
}

impl Operator for Gate {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        self.open_for_newcomers(context, &mut output)?;
        for (row, copies) in inputs[0].drain(..) {
            context.meter.step(output.len())?;
            let key = self.rows.key.pick(&row);
            let term = key[0];
            let mut is_open = self.open.contains(&term);
            if !is_open && !self.rows.has(&key) && self.is_wanted(term, context) {
                self.open.insert(term);
                is_open = true;
            }
            if is_open {
                output.push((self.output.pick(&row), copies));
            }
            let change = Held { copies, matches: 0 };
            self.rows.add(key.clone(), row, change, context.meter.packs_from());
            if is_open && copies < 0 && !self.rows.has(&key) {
                self.open.remove(&term);
            }
        }
        Ok(output)
    }

    fn rows(&self) -> usize {
        self.rows.rows() + self.open.len() / 8
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep_each(&mut self.open)?;
        self.rows.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        self.rows.mark(marks);
    }
}
