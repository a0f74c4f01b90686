//! DISTINCT and GROUP BY.

use super::Operator;
use super::aggregate::Accumulator;
use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::Marks;
use crate::plan::{Aggregate, Relation, Variable};
use crate::rows::{Bag, Delta, Picker, Row, copy_of};
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept};
use serde::{Deserialize, Serialize};
use std::collections::hash_map::Entry;

pub(super) struct Distinct {
    columns: Picker,
    rows: Bag,
}

impl Distinct {
    pub fn new(relation: &Relation) -> Distinct {
        Distinct {
            columns: Picker::new(&relation.variables, &relation.inputs[0].variables),
            rows: Bag::default(),
        }
    }
}

impl Operator for Distinct {
    fn apply(&mut self, inputs: &mut [Delta], _: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        // Rows come before others go, so that a row that stays never seems to go.
        for sign in [1, -1] {
            for (row, count) in inputs[0].iter().filter(|(_, count)| count.signum() == sign) {
                let row = self.columns.pick(row);
                let before = self.rows.add(copy_of(&row), *count);
                if before == 0 || before + count == 0 {
                    output.push((row, sign));
                }
            }
        }
        Ok(output)
    }

    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.rows.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        self.rows.mark(marks);
    }
}

/// The state of one group of rows.
#[derive(Serialize, Deserialize)]
struct Members {
    /// How many rows are in the group, and one more while it is kept without any.
    count: i64,
    accumulators: Vec<Accumulator>,
    /// The row that the group last put out.
    row: Option<Row>,
    /// Set while the group has changes that have not been put out.
    is_touched: bool,
}

impl Members {
    fn new(aggregates: &[Column]) -> Members {
        Members {
            count: 0,
            accumulators: aggregates
                .iter()
                .map(|column| Accumulator::new(&column.aggregate))
                .collect(),
            row: None,
            is_touched: false,
        }
    }

    /// The size of what the group holds, counted in rows.
    fn rows(&self) -> usize {
        2 + self.accumulators.iter().map(Accumulator::rows).sum::<usize>()
    }
}

/// A column of the output that an aggregate computes.
struct Column {
    aggregate: Aggregate,
    /// Picks the aggregate's arguments from a row of the input.
    arguments: Picker,
}

pub(super) struct Group {
    key: Picker,
    aggregates: Vec<Column>,
    /// Picks the output from the key with the aggregates' values after it.
    output: Picker,
    /// Without GROUP BY there is one group, even of no rows.
    is_total: bool,
    groups: HashMap<Row, Members>,
    /// The sum of [`Members::rows`] over the groups that are not touched.
    rows: usize,
}

impl Group {
    pub fn new(relation: &Relation, keys: &[Variable], aggregates: &[Aggregate]) -> Group {
        let input = &relation.inputs[0].variables;
        let columns: Vec<Variable> = keys
            .iter()
            .copied()
            .chain(aggregates.iter().map(|aggregate| aggregate.output))
            .collect();
        Group {
            key: Picker::new(keys, input),
            aggregates: aggregates
                .iter()
                .map(|aggregate| Column {
                    aggregate: aggregate.clone(),
                    arguments: Picker::new(&aggregate.arguments, input),
                })
                .collect(),
            output: Picker::new(&relation.variables, &columns),
            is_total: keys.is_empty() && relation.order.is_none(),
            groups: HashMap::default(),
            rows: 0,
        }
    }

    /// Applies the changes to their groups, and returns the keys of those groups. `kept` has the keys that are groups
    /// even without rows.
    fn accumulate(&mut self, input: &Delta, kept: &[(Row, i64)], context: &Context) -> Result<Vec<Row>, Failure> {
        let mut touched = Vec::new();
        // A change of no copies makes the one group of a total, even if no row ever comes.
        let first = (self.is_total && self.groups.is_empty()).then(|| (Row::new(), 0));
        let keys_alone = first.iter().chain(kept).map(|(key, count)| (key.clone(), None, count));
        let rows = input.iter().map(|(row, count)| (self.key.pick(row), Some(row), count));
        for (key, row, count) in keys_alone.chain(rows) {
            let touched_rows = touched.len() * (2 + self.aggregates.len());
            context.meter.steps(1 + self.aggregates.len(), touched_rows)?;
            let members = self
                .groups
                .entry(copy_of(&key))
                .or_insert_with(|| Members::new(&self.aggregates));
            if !members.is_touched {
                members.is_touched = true;
                // A new group has not been counted yet.
                if members.row.is_some() {
                    self.rows -= members.rows();
                }
                touched.push(key);
            }
            members.count += count;
            let Some(row) = row else { continue };
            for (accumulator, column) in members.accumulators.iter_mut().zip(&self.aggregates) {
                accumulator.add(&column.aggregate, column.arguments.pick(row), *count, context)?;
            }
        }
        Ok(touched)
    }

    /// Takes back the last row of each group that has changed, and puts out a new row unless the group has gone.
    fn emit(&mut self, touched: Vec<Row>, context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::with_capacity(2 * touched.len());
        for key in touched {
            let Entry::Occupied(mut group) = self.groups.entry(copy_of(&key)) else {
                unreachable!("it was touched");
            };
            if group.get().count == 0 && !self.is_total {
                output.extend(group.remove().row.map(|last| (last, -1)));
                continue;
            }
            let members = group.get_mut();
            let mut values = key;
            for (accumulator, column) in members.accumulators.iter_mut().zip(&self.aggregates) {
                values.push(accumulator.value(&column.aggregate, context)?);
            }
            let row = self.output.pick(&values);
            if members.row.as_ref() != Some(&row) {
                output.extend(members.row.replace(copy_of(&row)).map(|last| (last, -1)));
                output.push((row, 1));
            }
            members.is_touched = false;
            self.rows += members.rows();
        }
        Ok(output)
    }
}

impl Operator for Group {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let touched = self.accumulate(&inputs[0], inputs.get(1).map_or(&[], Vec::as_slice), context)?;
        self.emit(touched, context)
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.rows)?;
        archive.keep_each(&mut self.groups)
    }

    fn mark(&self, marks: &mut Marks) {
        for (key, members) in &self.groups {
            marks.mark(key.iter().chain(members.row.iter().flatten()));
            for accumulator in &members.accumulators {
                accumulator.mark(marks);
            }
        }
    }
}
