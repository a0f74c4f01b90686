//! The operators that bring a template's rows and its variants together.

use super::variant_index::{file, hash_keys, offered, wanted_keys};
use super::{HeldRows, Operator, Side};
use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::expression::{Expression, Scope};
use crate::packed::Held;
use crate::plan::{Lookup, Relation, Variable};
use crate::rows::{Delta, Picker, Row, as_rows, consolidate, row_of};
use gridtide_instants::hashing::HashSet;
use gridtide_instants::{Archive, Kept, MemberIndex, Offered, Spill};

/// A gate tests a row against this many variants at most, and lets it through if more may want it.
const MAX_TESTED_AT_GATE: usize = 8;

/// Keeps rows for the variants that come later. Templates that hold the same rows by the same keys share one.
pub(super) struct Hold {
    columns: Picker,
    rows: Side,
}

impl Hold {
    pub fn new(relation: &Relation, keys: &[Variable]) -> Hold {
        Hold {
            columns: Picker::new(&relation.variables, &relation.inputs[0].variables),
            rows: Side::new(keys, &relation.variables, false),
        }
    }
}

impl Operator for Hold {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut changes = std::mem::take(&mut inputs[0]);
        for (row, copies) in &mut changes {
            *row = self.columns.pick(row);
            let key = self.rows.key.pick(row);
            self.rows
                .add(key, row.clone(), Held::copies(*copies), context.meter.packs_from());
        }
        Ok(changes)
    }

    fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.rows.spill(spill)
    }

    fn held(&mut self) -> Option<&mut Side> {
        Some(&mut self.rows)
    }

    fn rows(&self) -> usize {
        self.rows.rows()
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.rows.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        self.rows.mark(marks);
    }
}

/// Tells which variants of an index want a row.
struct Tester {
    lookup: Lookup,
    keys: Picker,
    probed_column: Option<usize>,
    /// Over a row with a variant after it.
    condition: Option<Expression>,
    /// The numbers of the variants that the last search found.
    found: Vec<u32>,
}

impl Tester {
    fn new(relation: &Relation, lookup: &Lookup) -> Tester {
        let held = &relation.inputs[0];
        let keys = held.held_by().expect("rows are looked up in a Hold");
        let probed = lookup.probe.as_ref().map(|probe| probe.column);
        Tester {
            lookup: lookup.clone(),
            keys: Picker::new(keys, &held.variables),
            probed_column: held.variables.iter().position(|column| Some(*column) == probed),
            condition: lookup
                .condition
                .as_ref()
                .map(|condition| condition.over(&paired_columns(relation))),
            found: Vec::new(),
        }
    }

    /// Finds variants that may want `row`: all of them, or at least `limit`.
    fn search(&mut self, index: &MemberIndex, row: &[TermId], limit: usize, context: &Context) -> Result<(), Failure> {
        let text = |term: &TermId| context.dictionary.text(*term);
        let keys = hash_keys(self.keys.pick(row).iter().map(text));
        let offered = match self.lookup.probe.as_ref().zip(self.probed_column) {
            Some((probe, column)) => offered(&probe.wish, text(&row[column])),
            None => Offered::Nothing,
        };
        self.found.clear();
        let looks = index.find(keys, offered, limit, &mut self.found);
        context.meter.steps(looks + self.found.len(), 0)
    }

    /// `row` with `variant` after it, if the variant wants it.
    fn pair(&self, row: &[TermId], variant: TermId, context: &Context) -> Result<Option<Row>, Failure> {
        let pair = row_of((0..row.len() + 1).map(|column| row.get(column).copied().unwrap_or(variant)));
        let is_wanted = match &self.condition {
            Some(condition) => Scope::new(context, &pair, 0).holds(condition)?,
            None => true,
        };
        Ok(is_wanted.then_some(pair))
    }

    /// Adds `variants` to `index`, or removes them.
    fn file(
        &self,
        index: &mut MemberIndex,
        variants: &[TermId],
        is_added: bool,
        context: &Context,
    ) -> Result<(), Failure> {
        for variant in variants {
            let entries = file(
                index,
                &self.lookup,
                *variant,
                context.dictionary.text(*variant),
                is_added,
            );
            context.meter.steps(entries, 0)?;
        }
        Ok(())
    }

    /// The held rows that have the keys of any of `variants`, and an index of those variants alone.
    fn rows_for(
        &self,
        variants: &[TermId],
        held: &mut HeldRows,
        context: &Context,
    ) -> Result<(Delta, MemberIndex), Failure> {
        let mut rows = Delta::new();
        let mut index = MemberIndex::default();
        if variants.is_empty() || held.side.is_empty() {
            return Ok((rows, index));
        }
        let mut keys: HashSet<Row> = HashSet::default();
        for variant in variants {
            let Some(combinations) = wanted_keys(&self.lookup.keys, context.dictionary.text(*variant)) else {
                keys = held.side.iter().map(|(row, _)| held.side.key.pick(&row)).collect();
                break;
            };
            // No row can have a term that the dictionary lacks.
            let known = |terms: Vec<_>| {
                terms
                    .iter()
                    .map(|term: &std::borrow::Cow<str>| context.dictionary.find(term))
                    .collect::<Option<Row>>()
            };
            keys.extend(combinations.into_iter().filter_map(known));
        }
        for key in keys {
            held.each(&key, |row, copies| {
                rows.push((row.into(), copies));
                context.meter.step(rows.len())
            })?;
        }
        if held.window.is_some() {
            rows = consolidate(rows);
        }
        if !rows.is_empty() {
            self.file(&mut index, variants, true, context)?;
        }
        Ok((rows, index))
    }
}

fn mark_variants(index: &MemberIndex, marks: &mut Marks) {
    for variant in index.members() {
        marks.mark([&TermId(variant)]);
    }
}

fn paired_columns(relation: &Relation) -> Vec<Variable> {
    [&relation.inputs[0].variables[..], &relation.inputs[1].variables].concat()
}

/// The variants that have come and gone.
#[derive(Default)]
struct Turnover {
    arrived: Vec<TermId>,
    left: Vec<TermId>,
}

impl Turnover {
    fn of(changes: &Delta) -> Turnover {
        let mut turnover = Turnover::default();
        for (row, count) in changes {
            let list = if *count > 0 {
                &mut turnover.arrived
            } else {
                &mut turnover.left
            };
            list.push(row[0]);
        }
        turnover
    }
}

/// Pairs rows with the variants that want them. A variant that no row fits costs only its entries in the index.
pub(super) struct Match {
    tester: Tester,
    index: MemberIndex,
    /// Picks the output from a row with a variant after it.
    output: Picker,
    /// Between [`Operator::apply`] and [`Operator::catch_up`].
    turnover: Turnover,
}

impl Match {
    pub fn new(relation: &Relation, lookup: &Lookup) -> Match {
        Match {
            tester: Tester::new(relation, lookup),
            index: MemberIndex::default(),
            output: Picker::new(&relation.variables, &paired_columns(relation)),
            turnover: Turnover::default(),
        }
    }

    /// Adds each pair of one of `rows` and a variant of `index` to `output`, with its copies times `sign`.
    fn pair_all(
        &mut self,
        rows: &Delta,
        index: &MemberIndex,
        sign: i64,
        context: &Context,
        output: &mut Delta,
    ) -> Result<(), Failure> {
        for (row, copies) in rows.iter().take_while(|_| !index.is_empty()) {
            self.tester.search(index, row, usize::MAX, context)?;
            for variant in &self.tester.found {
                if let Some(pair) = self.tester.pair(row, TermId(*variant), context)? {
                    output.push((self.output.pick(&pair), sign * copies));
                    context.meter.step(output.len())?;
                }
            }
        }
        Ok(())
    }
}

impl Operator for Match {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        self.turnover = Turnover::of(&inputs[1]);
        let mut output = Delta::new();
        let index = std::mem::take(&mut self.index);
        let outcome = self.pair_all(&inputs[0], &index, 1, context, &mut output);
        self.index = index;
        outcome.map(|()| output)
    }

    fn catch_up(&mut self, held: &mut HeldRows, output: &mut Delta, context: &Context) -> Result<(), Failure> {
        let Turnover { arrived, left } = std::mem::take(&mut self.turnover);
        for (variants, sign) in [(&left, -1), (&arrived, 1)] {
            let (rows, index) = self.tester.rows_for(variants, held, context)?;
            self.pair_all(&rows, &index, sign, context, output)?;
            self.tester.file(&mut self.index, variants, sign > 0, context)?;
        }
        // A row that came while its variant left must not be seen to go.
        if !left.is_empty() {
            *output = consolidate(std::mem::take(output));
        }
        Ok(())
    }

    fn rows(&self) -> usize {
        as_rows(self.index.bytes())
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.index.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        mark_variants(&self.index, marks);
    }
}

/// Lets through the rows that any variant may want. A row stays through until it goes, even if its variants go first.
pub(super) struct Gate {
    tester: Tester,
    index: MemberIndex,
    output: Picker,
    /// The rows that have been let through.
    passed: Side,
    /// Between [`Operator::apply`] and [`Operator::catch_up`].
    turnover: Turnover,
}

impl Gate {
    pub fn new(relation: &Relation, lookup: &Lookup) -> Gate {
        let columns = &relation.inputs[0].variables;
        Gate {
            tester: Tester::new(relation, lookup),
            index: MemberIndex::default(),
            output: Picker::new(&relation.variables, columns),
            passed: Side::new(columns, columns, false),
            turnover: Turnover::default(),
        }
    }

    fn passed_copies(&mut self, row: &Row) -> Result<i64, Failure> {
        let mut copies = 0;
        self.passed.each(row, |_, held| {
            copies = held.copies;
            Ok(())
        })?;
        Ok(copies)
    }

    fn pass(&mut self, row: Row, copies: i64, context: &Context, output: &mut Delta) {
        if copies != 0 {
            output.push((self.output.pick(&row), copies));
            self.passed
                .add(row.clone(), row, Held::copies(copies), context.meter.packs_from());
        }
    }
}

impl Tester {
    fn may_be_wanted(&mut self, index: &MemberIndex, row: &[TermId], context: &Context) -> Result<bool, Failure> {
        self.search(index, row, MAX_TESTED_AT_GATE + 1, context)?;
        if self.found.len() > MAX_TESTED_AT_GATE {
            return Ok(true);
        }
        for variant in &self.found {
            if self.pair(row, TermId(*variant), context)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Operator for Gate {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        self.turnover = Turnover::of(&inputs[1]);
        let mut output = Delta::new();
        // Rows go before others come, so that only copies that had been let through are taken back.
        let (gone, come): (Delta, Delta) = inputs[0].drain(..).partition(|(_, copies)| *copies < 0);
        for (row, copies) in gone {
            let copies = copies.max(-self.passed_copies(&row)?);
            self.pass(row, copies, context, &mut output);
        }
        for (row, copies) in come {
            if self.tester.may_be_wanted(&self.index, &row, context)? {
                self.pass(row, copies, context, &mut output);
            }
        }
        Ok(output)
    }

    fn catch_up(&mut self, held: &mut HeldRows, output: &mut Delta, context: &Context) -> Result<(), Failure> {
        let Turnover { arrived, left } = std::mem::take(&mut self.turnover);
        let (rows, index) = self.tester.rows_for(&arrived, held, context)?;
        for (row, copies) in rows {
            let held_back = copies - self.passed_copies(&row)?;
            if held_back > 0 && self.tester.may_be_wanted(&index, &row, context)? {
                self.pass(row, held_back, context, output);
            }
        }
        self.tester.file(&mut self.index, &left, false, context)?;
        self.tester.file(&mut self.index, &arrived, true, context)
    }

    fn rows(&self) -> usize {
        as_rows(self.index.bytes()) + self.passed.rows()
    }

    fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.passed.spill(spill)
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.index.archive(archive)?;
        self.passed.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        mark_variants(&self.index, marks);
        self.passed.mark(marks);
    }
}
