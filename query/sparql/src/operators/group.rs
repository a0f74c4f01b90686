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
use smallvec::SmallVec;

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

/// The groups of this many rows are found before any is changed. In loops of their own, the misses of the cache overlap.
const PREPARED_ROWS: usize = 256;
/// Up to this many free slots are not worth dropping.
const FEW_FREE: usize = 4;

/// The state of one group of rows.
#[derive(Default, Serialize, Deserialize)]
struct Members {
    /// How many rows are in the group, and one more while it is kept without any.
    count: i64,
    /// Most queries have one aggregate, which then needs no allocation for each group.
    accumulators: SmallVec<[Accumulator; 1]>,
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
    /// Each group's index in `groups`. Without the groups in it, this table mostly fits the processor's cache.
    slots: HashMap<Row, u32>,
    groups: Vec<Members>,
    /// The slots that no key has. Each has a group of no rows.
    free: Vec<u32>,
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
            slots: HashMap::default(),
            groups: Vec::new(),
            free: Vec::new(),
            rows: 0,
        }
    }

    /// The slot of a key's group, which is new if the key is.
    #[inline]
    fn slot_of(&mut self, key: &Row) -> u32 {
        if let Some(slot) = self.slots.get(key) {
            return *slot;
        }
        let slot = self.free.pop().unwrap_or_else(|| {
            self.groups.push(Members::new(&self.aggregates));
            self.groups.len() as u32 - 1
        });
        self.slots.insert(copy_of(key), slot);
        slot
    }

    /// Applies the changes to their groups, and returns the keys and slots of those groups. `kept` has the keys that are
    /// groups even without rows.
    fn accumulate(
        &mut self,
        input: &Delta,
        kept: &[(Row, i64)],
        context: &Context,
    ) -> Result<Vec<(Row, u32)>, Failure> {
        // A change of no copies makes the one group of a total, even if no row ever comes.
        let first = (self.is_total && self.slots.is_empty()).then(|| (Row::new(), 0));
        let mut touched = Vec::new();
        for (key, count) in first.iter().chain(kept) {
            self.meter_change(touched.len(), context)?;
            let slot = self.slot_of(key);
            if self.touch(slot, *count) {
                touched.push((key.clone(), slot));
            }
        }
        let mut slots = Vec::with_capacity(input.len().min(PREPARED_ROWS));
        for rows in input.chunks(PREPARED_ROWS) {
            slots.clear();
            for (row, _) in rows {
                slots.push(self.slot_of(&self.key.pick(row)));
            }
            touched.reserve(rows.len());
            for ((row, count), slot) in rows.iter().zip(&slots) {
                self.meter_change(touched.len(), context)?;
                if self.touch(*slot, *count) {
                    touched.push((self.key.pick(row), *slot));
                }
                let members = &mut self.groups[*slot as usize];
                for (accumulator, column) in members.accumulators.iter_mut().zip(&self.aggregates) {
                    accumulator.add(&column.aggregate, column.arguments.pick(row), *count, context)?;
                }
            }
        }
        Ok(touched)
    }

    /// Counts one change against the budget, along with the groups that have been `touched` so far.
    #[inline]
    fn meter_change(&self, touched: usize, context: &Context) -> Result<(), Failure> {
        let touched_rows = touched * (2 + self.aggregates.len());
        context.meter.steps(1 + self.aggregates.len(), touched_rows)
    }

    /// Moves the groups together, so that a burst of them does not keep its memory.
    fn drop_free_slots(&mut self) {
        let mut sparse = std::mem::take(&mut self.groups);
        for slot in self.slots.values_mut() {
            let members = std::mem::take(&mut sparse[*slot as usize]);
            *slot = self.groups.len() as u32;
            self.groups.push(members);
        }
        self.free = Vec::new();
    }

    /// Counts rows into a group. Tells whether that is its first change since it was last put out.
    #[inline]
    fn touch(&mut self, slot: u32, count: i64) -> bool {
        let members = &mut self.groups[slot as usize];
        members.count += count;
        if std::mem::replace(&mut members.is_touched, true) {
            return false;
        }
        // A new group has not been counted yet.
        if members.row.is_some() {
            self.rows -= members.rows();
        }
        true
    }

    /// Takes back the last row of each group that has changed, and puts out a new row unless the group has gone.
    fn emit(&mut self, touched: Vec<(Row, u32)>, context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::with_capacity(2 * touched.len());
        for (key, slot) in touched {
            let members = &mut self.groups[slot as usize];
            if members.count == 0 && !self.is_total {
                let gone = std::mem::replace(members, Members::new(&self.aggregates));
                output.extend(gone.row.map(|last| (last, -1)));
                self.slots.remove(&key);
                self.free.push(slot);
                continue;
            }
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
        let output = self.emit(touched, context)?;
        if self.free.len() > FEW_FREE.max(3 * self.slots.len()) {
            self.drop_free_slots();
        }
        Ok(output)
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.rows)?;
        archive.keep_each(&mut self.slots)?;
        archive.keep_each(&mut self.free)?;
        archive.keep_each(&mut self.groups)
    }

    fn mark(&self, marks: &mut Marks) {
        marks.mark(self.slots.keys().flatten());
        for members in &self.groups {
            marks.mark(members.row.iter().flatten());
            for accumulator in &members.accumulators {
                accumulator.mark(marks);
            }
        }
    }
}
