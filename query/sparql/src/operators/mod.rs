//! Each operator turns the changes to its inputs into the changes to its output.

mod aged;
mod aggregate;
pub(crate) mod closure;
mod group;
mod join;
mod leaves;
mod matching;
mod ranking;
mod rowwise;
mod side;
mod sum;
mod timed;
mod top;
mod variant_index;

pub(crate) use aged::Within;
pub(crate) use aggregate::aggregate_of_nothing;
pub(crate) use side::{HeldRows, Side};

use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::Marks;
use crate::plan::{Operation, Relation};
use crate::rows::{Bag, Delta};
use gridtide_instants::{Archive, Kept, Spill};

pub(crate) trait Operator: Send {
    /// The first call gives all of the operator's output, even if the inputs are empty.
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure>;

    /// The rows that the operator keeps for those that read it.
    fn held(&mut self) -> Option<&mut Side> {
        None
    }

    /// Follows [`Operator::apply`] if an input keeps its rows, which already have that call's changes.
    fn catch_up(&mut self, _held: &mut HeldRows, _output: &mut Delta, _: &Context) -> Result<(), Failure> {
        Ok(())
    }

    /// How many rows the operator holds.
    fn rows(&self) -> usize {
        0
    }

    /// Marks the terms that the operator holds, so that the dictionary keeps them.
    fn mark(&self, _: &mut Marks) {}

    /// Offers what the operator can keep on disk.
    fn spill(&mut self, _: &mut Spill) -> Kept {
        Ok(())
    }

    /// Saves or loads all that the operator has come to hold since it was built.
    fn archive(&mut self, _: &mut Archive) -> Kept {
        Ok(())
    }
}

pub(crate) fn build(relation: &Relation) -> Box<dyn Operator> {
    let evaluation = |expression, binds| rowwise::Evaluation::new(relation, expression, binds);
    match &relation.operation {
        _ if relation.is_recomputed() => Box::new(Recomputed::new(relation)),
        Operation::Filter(condition) if condition.reads_clock() => {
            Box::new(timed::Timed::new(evaluation(condition, None)))
        }
        Operation::Extend(variable, expression) if expression.reads_clock() => {
            Box::new(timed::Timed::new(evaluation(expression, Some(*variable))))
        }
        _ => build_incremental(relation),
    }
}

fn build_incremental(relation: &Relation) -> Box<dyn Operator> {
    match &relation.operation {
        Operation::Scan { graph, pattern, key } => Box::new(leaves::Scan::new(relation, *graph, *pattern, *key)),
        Operation::Times { predicate, columns } => Box::new(leaves::Times::new(relation, *predicate, columns)),
        Operation::Star { number, .. } => Box::new(leaves::Star { number: *number }),
        Operation::Closure(ends) => Box::new(closure::Closure::new(relation, *ends)),
        Operation::Values { columns, rows } => Box::new(leaves::Values::new(relation, columns, rows)),
        Operation::Members { template, .. } => Box::new(leaves::Members { template: *template }),
        Operation::Unnest { columns, list } => Box::new(rowwise::Unnest::new(relation, columns, list)),
        Operation::Hold(keys) => Box::new(matching::Hold::new(relation, keys)),
        Operation::Match(lookup) => Box::new(matching::Match::new(relation, lookup)),
        Operation::Gate(lookup) => Box::new(matching::Gate::new(relation, lookup)),
        Operation::AgedScan { read, ages } => Box::new(aged::AgedScan::new(relation, read, ages)),
        Operation::Older => Box::new(aged::Older),
        Operation::Within(age) => Box::new(Within(*age)),
        Operation::Reported => Box::new(leaves::Reported),
        Operation::Join { kind, .. } => Box::new(join::Join::new(relation, *kind)),
        Operation::Union => Box::new(rowwise::Union::new(relation)),
        Operation::Filter(condition) => Box::new(rowwise::Evaluation::new(relation, condition, None)),
        Operation::Extend(variable, expression) => {
            Box::new(rowwise::Evaluation::new(relation, expression, Some(*variable)))
        }
        Operation::Template { output, patterns } => Box::new(rowwise::Template::new(relation, output, patterns)),
        Operation::Distinct => Box::new(group::Distinct::new(relation)),
        Operation::Group { keys, aggregates } => Box::new(group::Group::new(relation, keys, aggregates)),
        Operation::Top { columns, slice } => Box::new(top::Top::new(relation, columns, slice)),
    }
}

/// The operator for an operation whose output can change while its inputs do not. It holds the inputs, and gives all
/// of them to a new operator each time.
struct Recomputed {
    /// The operation, with inputs that have only their columns.
    relation: Relation,
    inputs: Vec<Bag>,
    output: Bag,
}

impl Recomputed {
    fn new(relation: &Relation) -> Recomputed {
        let columns_only = |relation: &Relation| Relation {
            operation: Operation::Union,
            inputs: Vec::new(),
            variables: relation.variables.clone(),
            certain: relation.certain.clone(),
            order: None,
        };
        Recomputed {
            relation: Relation {
                operation: relation.operation.clone(),
                inputs: relation.inputs.iter().map(columns_only).collect(),
                ..columns_only(relation)
            },
            inputs: relation.inputs.iter().map(|_| Bag::default()).collect(),
            output: Bag::default(),
        }
    }
}

impl Operator for Recomputed {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        for (held, input) in self.inputs.iter_mut().zip(&mut *inputs) {
            held.apply(std::mem::take(input));
            *input = held.to_delta();
        }
        let mut operator = build_incremental(&self.relation);
        let rows = operator.apply(inputs, context)?;
        Ok(self.output.replace(rows))
    }

    fn rows(&self) -> usize {
        self.inputs.iter().chain([&self.output]).map(Bag::len).sum()
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        for input in &mut self.inputs {
            input.archive(archive)?;
        }
        self.output.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        for input in &self.inputs {
            input.mark(marks);
        }
        self.output.mark(marks);
    }
}
