//! The operators that have no inputs.

use super::Operator;
use crate::Failure;
use crate::dataflow::{Context, Scanning};
use crate::dictionary::TermId;
use crate::expression::Number;
use crate::plan::{Relation, Slot, Variable};
use crate::rows::{Delta, Picker, consolidate};
use crate::store::Triple;
use gridtide_instants::{Archive, Kept, share_of};
use gridtide_model::Millis;

/// Picks the columns of `relation` from the terms that match `slots`.
fn picker(relation: &Relation, slots: &[Slot]) -> Picker {
    let columns: Vec<Slot> = relation.variables.iter().copied().map(Slot::Variable).collect();
    Picker::new(&columns, slots)
}

pub(super) struct Pattern {
    slots: [Slot; 3],
    /// For each place, the first place that has the same variable.
    twins: [usize; 3],
}

impl Pattern {
    pub fn new(slots: [Slot; 3]) -> Pattern {
        let twins = slots.map(|slot| slots.iter().position(|other| *other == slot).unwrap_or(0));
        Pattern { slots, twins }
    }

    #[inline]
    pub fn fits(&self, triple: Triple) -> bool {
        (0..3).all(|place| triple[place] == self.slots[place].constant().unwrap_or(triple[self.twins[place]]))
    }
}

/// One triple pattern.
pub(super) struct Scan {
    graph: usize,
    pattern: Pattern,
    /// In a partitioned plan, the place whose term decides which worker has a triple.
    key: Option<usize>,
    output: Picker,
}

impl Scan {
    pub fn new(relation: &Relation, graph: usize, pattern: [Slot; 3], key: Option<usize>) -> Scan {
        Scan {
            graph,
            pattern: Pattern::new(pattern),
            key,
            output: picker(relation, &pattern),
        }
    }
}

impl Operator for Scan {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        let is_read = |predicate: &&TermId| self.pattern.slots[1].constant().is_none_or(|own| own == **predicate);
        let mut take = |[subject, object]: [TermId; 2], predicate: TermId, count: i64| {
            let triple = [subject, predicate, object];
            let is_mine = |place: usize| {
                share_of(context.dictionary.text(triple[place]).as_bytes(), context.shares) == context.share
            };
            if self.pattern.fits(triple) && self.key.is_none_or(is_mine) {
                output.push((self.output.pick(&triple), count));
            }
        };
        let tables = context.store.tables(self.graph);
        match context.scanning {
            Scanning::Nothing => {}
            Scanning::Changes => {
                let changed = context.store.changed.iter().filter(|(graph, _)| *graph == self.graph);
                for predicate in changed.map(|(_, predicate)| predicate).filter(is_read) {
                    for (pair, count) in &tables[predicate].changes {
                        take(*pair, *predicate, *count);
                    }
                }
            }
            Scanning::Before => {
                for (predicate, table) in tables.iter().filter(|(predicate, _)| is_read(predicate)) {
                    // What the table held before is what it holds now, less its changes.
                    for pair in table.candidates([None, None]) {
                        take(pair, *predicate, 1);
                    }
                    for (pair, count) in &table.changes {
                        take(*pair, *predicate, -count);
                    }
                }
                output = consolidate(output);
            }
        }
        Ok(output)
    }
}

/// The rows that have been matched whole.
pub(super) struct Star {
    pub number: usize,
}

impl Operator for Star {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let changes = &mut context.stars[self.number];
        Ok(std::mem::replace(changes, Delta::with_capacity(changes.len())))
    }
}

/// The latest time of each triple in the windows.
pub(super) struct Times {
    predicate: Option<TermId>,
    output: Picker,
}

impl Times {
    pub fn new(relation: &Relation, predicate: Option<TermId>, columns: &[Variable]) -> Times {
        Times {
            predicate,
            output: Picker::new(&relation.variables, columns),
        }
    }
}

impl Operator for Times {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let store = context.store;
        let mut output = Delta::new();
        let scanning = context.scanning;
        let mut take = |triple: Triple, time: Option<Millis>, count: i64| {
            if let Some(time) = time
                && self.predicate.is_none_or(|own| own == triple[1])
            {
                let time = context.intern(&Number::whole(time.0).stored())?;
                output.push((self.output.pick_from_both(&triple, &[time]), count));
            }
            Ok::<(), Failure>(())
        };
        match scanning {
            Scanning::Nothing => {}
            Scanning::Changes => {
                for (&triple, &before) in &store.retimed {
                    let now = store.latest_time(triple);
                    if now != before {
                        take(triple, before, -1)?;
                        take(triple, now, 1)?;
                    }
                }
            }
            Scanning::Before => {
                for (triple, time) in store.times_before() {
                    take(triple, time, 1)?;
                }
            }
        }
        Ok(output)
    }
}

/// The variants of the members that have joined or left a template.
pub(super) struct Members {
    pub template: usize,
}

impl Operator for Members {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        Ok(context.members.remove(&self.template).unwrap_or_default())
    }
}

/// Fixed rows, which are put out once.
pub(super) struct Values(Delta);

impl Values {
    pub fn new(relation: &Relation, columns: &[Variable], rows: &[Vec<TermId>]) -> Values {
        let output = Picker::new(&relation.variables, columns);
        Values(rows.iter().map(|row| (output.pick(row), 1)).collect())
    }
}

impl Operator for Values {
    fn apply(&mut self, _: &mut [Delta], _: &mut Context) -> Result<Delta, Failure> {
        Ok(std::mem::take(&mut self.0))
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.0)
    }
}

/// The rows that workers have reported, or that a template's core gives one member.
pub(super) struct Reported;

impl Operator for Reported {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        Ok(std::mem::take(&mut context.reported))
    }
}
