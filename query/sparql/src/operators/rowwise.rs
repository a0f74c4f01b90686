//! The operators that take each row on its own, and so hold nothing.

use super::Operator;
use crate::dataflow::Context;
use crate::dictionary::TermId;
use crate::expression::{Expression, Scope};
use crate::plan::{Relation, Slot, Variable, distinct};
use crate::rows::{Delta, Picker, Row};
use crate::{Failure, variant};
use gridtide_instants::hashing::HashMap;
use gridtide_model::Millis;
use gridtide_rdf::Term;

/// BIND remembers its values for so many operands within a step. Where there are more, they seldom repeat.
const MAX_REMEMBERED: usize = 256;

/// A union or a projection. It has a picker for each input, unless that input has the right columns already.
pub(super) struct Union(Vec<Option<Picker>>);

impl Union {
    pub fn new(relation: &Relation) -> Union {
        let picker = |input: &Relation| {
            (input.variables != relation.variables).then(|| Picker::new(&relation.variables, &input.variables))
        };
        Union(relation.inputs.iter().map(picker).collect())
    }
}

impl Operator for Union {
    fn apply(&mut self, inputs: &mut [Delta], _: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        for (input, picker) in inputs.iter_mut().zip(&self.0) {
            if let Some(picker) = picker {
                for (row, _) in input.iter_mut() {
                    *row = picker.pick(row);
                }
            }
            if output.is_empty() {
                std::mem::swap(&mut output, input);
            } else {
                output.append(input);
            }
        }
        Ok(output)
    }
}

/// FILTER or BIND.
pub(super) struct Evaluation {
    expression: Expression,
    /// True for BIND, and false for FILTER.
    binds: bool,
    /// If the expression is random, each copy of a row gets a value of its own.
    is_random: bool,
    /// Set if BIND computes its value from this column alone.
    operand: Option<usize>,
    /// Picks the output from a row with the bound value after it.
    output: Picker,
}

impl Evaluation {
    pub fn new(relation: &Relation, expression: &Expression, binds: Option<Variable>) -> Evaluation {
        let input = &relation.inputs[0].variables;
        let columns: Vec<Variable> = input.iter().copied().chain(binds).collect();
        let expression = expression.over(input);
        let is_computed = binds.is_some() && matches!(expression, Expression::Call(..)) && !expression.is_random();
        Evaluation {
            operand: match distinct(expression.variables())[..] {
                [column] if is_computed => Some(column),
                _ => None,
            },
            binds: binds.is_some(),
            is_random: expression.is_random(),
            expression,
            output: Picker::new(&relation.variables, &columns),
        }
    }

    /// The term that BIND gives one copy of a row. An error in the expression leaves it unbound.
    #[inline]
    fn value(&self, row: &[TermId], copy: i64, context: &mut Context) -> Result<TermId, Failure> {
        match self.expression {
            Expression::Constant(term) => Ok(term),
            Expression::Variable(column) => Ok(row[column]),
            Expression::Call(..) => match Scope::new(context, row, copy).stored(&self.expression)? {
                Some(stored) => context.intern(&stored),
                None => Ok(TermId::UNBOUND),
            },
        }
    }

    /// What becomes of one copy of a row. None if the filter drops it.
    #[inline]
    pub fn output_of(&self, row: &[TermId], copy: i64, context: &mut Context) -> Result<Option<Row>, Failure> {
        if self.binds {
            let value = self.value(row, copy, context)?;
            return Ok(Some(self.output.pick_from_both(row, &[value])));
        }
        let holds = Scope::new(context, row, copy).holds(&self.expression)?;
        Ok(holds.then(|| self.output.pick(row)))
    }

    /// Binds the first of `rows` in place, for as long as their operands are few. Returns how many.
    fn bind_repeated(&self, operand: usize, rows: &mut [(Row, i64)], context: &mut Context) -> Result<usize, Failure> {
        let mut values: HashMap<TermId, TermId> = HashMap::default();
        for (done, (row, _)) in rows.iter_mut().enumerate() {
            context.meter.step(done)?;
            let value = match values.get(&row[operand]) {
                Some(value) => *value,
                None if values.len() == MAX_REMEMBERED => return Ok(done),
                None => *values.entry(row[operand]).or_insert(self.value(row, 0, context)?),
            };
            *row = self.output.pick_from_both(row, &[value]);
        }
        Ok(rows.len())
    }

    /// For how long a row is sure to give what it gives now.
    pub fn steady_for(&self, row: &[TermId], context: &Context) -> Millis {
        Scope::new(context, row, 0).steady_for(&self.expression)
    }
}

impl Operator for Evaluation {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        if let Some(operand) = self.operand
            && inputs[0].len() > 2
        {
            let done = self.bind_repeated(operand, &mut inputs[0], context)?;
            let rest = inputs[0].split_off(done);
            output = std::mem::replace(&mut inputs[0], rest);
        }
        for (row, count) in inputs[0].drain(..) {
            let (copies, count) = if self.is_random { (count, 1) } else { (1, count) };
            for copy in 0..copies {
                context.meter.step(output.len())?;
                if let Some(row) = self.output_of(&row, copy, context)? {
                    output.push((row, count));
                }
            }
        }
        Ok(output)
    }
}

/// A template's VALUES.
pub(super) struct Unnest {
    list: Expression,
    width: usize,
    /// Picks the output from a row with the cells of one of the list's rows after it.
    output: Picker,
}

impl Unnest {
    pub fn new(relation: &Relation, columns: &[Variable], list: &Expression) -> Unnest {
        let input = &relation.inputs[0].variables;
        Unnest {
            list: list.over(input),
            width: columns.len(),
            output: Picker::new(&relation.variables, &[input, columns].concat()),
        }
    }
}

impl Operator for Unnest {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        for (row, count) in &inputs[0] {
            let Some(list) = Scope::new(context, row, 0).stored(&self.list)? else {
                continue;
            };
            let mut cells = Vec::new();
            for cell in variant::values(&list) {
                cells.push(if cell.is_empty() {
                    TermId::UNBOUND
                } else {
                    context.intern(cell)?
                });
            }
            for listed in cells.chunks(self.width) {
                output.push((self.output.pick_from_both(row, listed), *count));
                context.meter.step(output.len())?;
            }
        }
        Ok(output)
    }
}

/// Makes triples of each row, for CONSTRUCT and DESCRIBE, and leaves out those that are not valid RDF.
pub(super) struct Template {
    patterns: Vec<[Expression; 3]>,
    output: Picker,
}

impl Template {
    pub fn new(relation: &Relation, output: &[Variable; 3], patterns: &[[Slot; 3]]) -> Template {
        let term = |slot: Slot| match slot {
            Slot::Constant(term) => Expression::Constant(term),
            Slot::Variable(variable) => Expression::Variable(variable).over(&relation.inputs[0].variables),
        };
        Template {
            patterns: patterns.iter().map(|pattern| pattern.map(term)).collect(),
            output: Picker::new(
                &relation.variables,
                &[output, &relation.inputs[0].variables[..]].concat(),
            ),
        }
    }
}

impl Operator for Template {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        for (row, count) in &inputs[0] {
            context.meter.steps(self.patterns.len(), output.len())?;
            for pattern in &self.patterns {
                let triple = pattern.each_ref().map(|term| match term {
                    Expression::Constant(term) => *term,
                    Expression::Variable(column) => row[*column],
                    Expression::Call(..) => TermId::UNBOUND,
                });
                let [subject, predicate, _] = triple.map(|term| Term::of(context.dictionary.text(term)));
                if !subject.is_literal() && matches!(predicate, Term::Iri(_)) && triple[2].is_bound() {
                    output.push((self.output.pick_from_both(&triple, row), *count));
                }
            }
        }
        Ok(output)
    }
}
