//! Each operator turns the changes to its inputs into the changes to its output.

mod aggregate;
mod gate;
mod group;
mod join;
mod leaves;
mod rowwise;
mod side;
mod sum;
mod top;

pub(crate) use side::Side;

use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::Marks;
use crate::plan::{Operation, Relation};
use crate::rows::{Bag, Delta};
use gridtide_instants::{Archive, Kept};

pub(crate) trait Operator: Send {
    /// The first call gives all of the operator's output, even if the inputs are empty.
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure>;

    /// How many rows the operator holds.
    fn rows(&self) -> usize {
        0
    }

    /// Marks the terms that the operator holds, so that the dictionary keeps them.
    fn mark(&self, _: &mut Marks) {}

    /// Saves or loads all that the operator has come to hold since it was built.
    fn archive(&mut self, _: &mut Archive) -> Kept {
        Ok(())
    }
}

pub(crate) fn build(relation: &Relation) -> Box<dyn Operator> {
    if relation.is_volatile() {
        Box::new(Recomputed::new(relation))
    } else {
        build_incremental(relation)
    }
}

fn build_incremental(relation: &Relation) -> Box<dyn Operator> {
    match &relation.operation {
        Operation::Scan { graph, pattern, key } => Box::new(leaves::Scan::new(relation, *graph, *pattern, *key)),
        Operation::Path { graph, ends, path } => Box::new(leaves::Path::new(relation, *graph, *ends, path)),
        Operation::Values { columns, rows } => Box::new(leaves::Values::new(relation, columns, rows)),
        Operation::Gate {
            template,
            parameter,
            tested,
            copy,
        } => Box::new(gate::Gate::new(relation, *template, *parameter, *tested, *copy)),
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
        Operation::Top { columns, start, length } => Box::new(top::Top::new(relation, columns, *start, *length)),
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
