//! Aggregates without GROUP BY have a row even when their input has none. Whether a HAVING keeps that row depends only on
//! the member's constants, so it can be found out when the member arrives.

use super::parameters::Arguments;
use super::relation::{Aggregate, Variable};
use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::TermId;
use crate::expression::{Expression, Function, Scope};
use crate::operators::aggregate_of_nothing;
use crate::rows::Row;

/// Stands for the variable of a column that has a parameter. No relation has it.
const NO_VARIABLE: Variable = Variable::MAX;

/// Where one column of the row comes from.
#[derive(Clone, Debug)]
enum Column {
    Aggregate(Aggregate),
    Parameter(usize),
    /// Over the columns before it.
    Bound(Expression),
}

/// The row of some aggregates over no rows, with what is bound and tested above them.
#[derive(Clone, Debug)]
pub(crate) struct Having {
    columns: Vec<Column>,
    /// The variable of each column.
    variables: Vec<Variable>,
    /// Over the columns.
    conditions: Vec<Expression>,
}

impl Having {
    pub(super) fn new(aggregates: &[Aggregate]) -> Having {
        Having {
            columns: aggregates.iter().cloned().map(Column::Aggregate).collect(),
            variables: aggregates.iter().map(|aggregate| aggregate.output).collect(),
            conditions: Vec::new(),
        }
    }

    /// Adds a BIND, which must not be volatile.
    pub(super) fn bind(&mut self, variable: Variable, expression: &Expression) {
        let expression = self.over_columns(expression);
        self.columns.push(Column::Bound(expression));
        self.variables.push(variable);
    }

    /// Adds a FILTER. Its volatile parts are left out, since they may hold at any later time.
    pub(super) fn filter(&mut self, condition: &Expression) {
        for conjunct in condition.conjuncts() {
            if !conjunct.is_volatile() {
                let conjunct = self.over_columns(conjunct);
                self.conditions.push(conjunct);
            }
        }
    }

    /// `expression` over the columns, which gain one for each of its parameters.
    fn over_columns(&mut self, expression: &Expression) -> Expression {
        let mut expression = expression.over(&self.variables);
        expression.change_parts(&mut |part| {
            if let Expression::Call(Function::Parameter(number), _) = *part {
                *part = Expression::Variable(self.columns.len());
                self.columns.push(Column::Parameter(number));
                self.variables.push(NO_VARIABLE);
            }
        });
        expression
    }

    /// Whether the member with these arguments is sure to drop the row.
    pub fn drops_row(&self, arguments: &Arguments, context: &mut Context) -> Result<bool, Failure> {
        let mut row = Row::new();
        for column in &self.columns {
            let term = match column {
                Column::Aggregate(aggregate) => aggregate_of_nothing(aggregate, context)?,
                Column::Parameter(number) => context.dictionary.intern(&arguments.value(*number)),
                Column::Bound(expression) => match Scope::new(context, &row, 0).stored(expression)? {
                    Some(stored) => context.dictionary.intern(&stored),
                    None => TermId::UNBOUND,
                },
            };
            row.push(term);
        }
        for condition in &self.conditions {
            if !Scope::new(context, &row, 0).holds(condition)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
