//! Telling that two operations are the same, whatever their variables are called.

use super::relation::{JoinKind, Operation, Relation, Slice, Slot, Variable};
use crate::dictionary::TermId;
use crate::expression::Expression;

struct Renaming<'a> {
    variable: &'a mut dyn FnMut(Variable) -> Variable,
    term: &'a mut dyn FnMut(TermId) -> TermId,
}

impl Renaming<'_> {
    fn variables<'b>(&mut self, variables: impl IntoIterator<Item = &'b mut Variable>) {
        for variable in variables {
            *variable = (self.variable)(*variable);
        }
    }

    fn slots<'b>(&mut self, slots: impl IntoIterator<Item = &'b mut Slot>) {
        for slot in slots {
            match slot {
                Slot::Constant(term) => *term = (self.term)(*term),
                Slot::Variable(variable) => self.variables([variable]),
            }
        }
    }

    fn expression(&mut self, expression: &mut Expression) {
        match expression {
            Expression::Constant(term) => *term = (self.term)(*term),
            Expression::Variable(variable) => self.variables([variable]),
            Expression::Call(_, arguments) => {
                for argument in arguments {
                    self.expression(argument);
                }
            }
        }
    }

    fn operation(&mut self, operation: &mut Operation) {
        match operation {
            Operation::Scan { pattern, .. } => self.slots(pattern),
            Operation::Times { predicate, columns } => {
                *predicate = predicate.map(&mut self.term);
                self.variables(columns);
            }
            Operation::Closure(ends) => self.variables(ends),
            Operation::Values { columns, rows } => {
                self.variables(columns);
                for term in rows.iter_mut().flatten() {
                    *term = (self.term)(*term);
                }
            }
            Operation::Join { kind, condition } => {
                if let JoinKind::Exists(mark) = kind {
                    self.variables([mark]);
                }
                if let Some(condition) = condition {
                    self.expression(condition);
                }
            }
            Operation::Filter(condition) => self.expression(condition),
            Operation::Extend(variable, expression) => {
                self.variables([variable]);
                self.expression(expression);
            }
            Operation::Group { keys, aggregates } => {
                self.variables(keys);
                for aggregate in aggregates {
                    self.variables(&mut aggregate.arguments);
                    self.variables([&mut aggregate.output]);
                }
            }
            Operation::Top { columns, slice } => {
                self.variables(columns);
                if let Slice::OfVariant(bounds) = slice {
                    self.expression(bounds);
                }
            }
            Operation::Template { output, patterns } => {
                self.variables(output);
                self.slots(patterns.iter_mut().flatten());
            }
            Operation::Members { variant, .. } => self.variables([variant]),
            Operation::Unnest { columns, list } => {
                self.variables(columns);
                self.expression(list);
            }
            Operation::Hold(keys) => self.variables(keys),
            Operation::Match(lookup) | Operation::Gate(lookup) => {
                self.variables(lookup.probe.as_mut().map(|probe| &mut probe.column));
                if let Some(condition) = &mut lookup.condition {
                    self.expression(condition);
                }
            }
            Operation::AgedScan { read, ages } => {
                self.operation(read);
                for age in ages {
                    *age = (self.term)(*age);
                }
            }
            Operation::Within(age) => *age = (self.term)(*age),
            Operation::Star { .. } => unreachable!("a template has no stars"),
            Operation::Reported | Operation::Union | Operation::Distinct | Operation::Older => {}
        }
    }
}

/// Numbers variables in order of first appearance.
#[derive(Default)]
struct Numbering {
    seen: Vec<Variable>,
}

impl Numbering {
    fn number(&mut self, variable: Variable) -> usize {
        if let Some(number) = self.seen.iter().position(|known| *known == variable) {
            return number;
        }
        self.seen.push(variable);
        self.seen.len() - 1
    }

    /// The number of each column, and whether every row binds it. The pairs' `Debug` text is part of an outline.
    fn columns(&mut self, relation: &Relation) -> Vec<(usize, bool)> {
        let mut columns = Vec::new();
        for variable in &relation.variables {
            columns.push((self.number(*variable), relation.certain.contains(variable)));
        }
        columns
    }
}

impl Relation {
    /// Two relations with the same outline make the same rows of the same inputs. `term` numbers their constants.
    pub fn outline(&self, term: &mut dyn FnMut(TermId) -> TermId) -> String {
        let mut numbering = Numbering::default();
        let mut inputs = Vec::new();
        for input in &self.inputs {
            inputs.push(numbering.columns(input));
        }
        let output = numbering.columns(self);
        let mut operation = self.operation.clone();
        let mut renaming = Renaming {
            variable: &mut |variable| numbering.number(variable),
            term,
        };
        renaming.operation(&mut operation);
        format!("{inputs:?}{output:?}{}{operation:?}", self.order.is_some())
    }

    /// Gives the constants in this relation, and in all below it, the numbers of another dictionary.
    pub fn renumber(&mut self, term: &mut dyn FnMut(TermId) -> TermId) {
        let mut renaming = Renaming {
            variable: &mut |variable| variable,
            term,
        };
        renaming.operation(&mut self.operation);
        for input in &mut self.inputs {
            input.renumber(term);
        }
    }
}
