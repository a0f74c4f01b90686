//! The operators that have no inputs.

use super::Operator;
use crate::dataflow::{Context, Scanning};
use crate::dictionary::{Marks, TermId};
use crate::plan::{Relation, Slot, Variable};
use crate::rows::{Bag, Delta, Picker, consolidate};
use crate::{Failure, outside};
use gridtide_instants::share_of;
use gridtide_instants::{Archive, Kept};
use gridtide_rdf::Term;
use gridtide_rdf::term::stored;
use spargebra::algebra::{GraphPattern, PropertyPathExpression};
use spargebra::term::TermPattern;

/// Picks the columns of `relation` from the terms that match `slots`.
fn picker(relation: &Relation, slots: &[Slot]) -> Picker {
    let columns: Vec<Slot> = relation.variables.iter().copied().map(Slot::Variable).collect();
    Picker::new(&columns, slots)
}

/// One triple pattern.
pub(super) struct Scan {
    graph: usize,
    pattern: [Slot; 3],
    /// For each place, the first place that has the same variable.
    twins: [usize; 3],
    /// In a partitioned plan, the place whose term decides which worker has a triple.
    key: Option<usize>,
    output: Picker,
}

impl Scan {
    pub fn new(relation: &Relation, graph: usize, pattern: [Slot; 3], key: Option<usize>) -> Scan {
        let twins = pattern.map(|slot| pattern.iter().position(|other| *other == slot).unwrap_or(0));
        Scan {
            graph,
            pattern,
            twins,
            key,
            output: picker(relation, &pattern),
        }
    }
}

impl Operator for Scan {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        let is_read = |predicate: &&TermId| self.pattern[1].constant().is_none_or(|own| own == **predicate);
        let mut take = |[subject, object]: [TermId; 2], predicate: TermId, count: i64| {
            let triple = [subject, predicate, object];
            let fits =
                |place: usize| triple[place] == self.pattern[place].constant().unwrap_or(triple[self.twins[place]]);
            let is_mine = |place: usize| {
                share_of(context.dictionary.text(triple[place]).as_bytes(), context.shares) == context.share
            };
            if (0..3).all(fits) && self.key.is_none_or(is_mine) {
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

/// A property path. It is evaluated anew whenever its graph has changed.
pub(super) struct Path {
    graph: usize,
    ends: [Slot; 2],
    path: PropertyPathExpression,
    output: Picker,
    /// The rows of the last evaluation. None before the first.
    rows: Option<Bag>,
}

impl Path {
    pub fn new(relation: &Relation, graph: usize, ends: [Slot; 2], path: &PropertyPathExpression) -> Path {
        Path {
            graph,
            ends,
            path: path.clone(),
            output: picker(relation, &ends),
            rows: None,
        }
    }

    /// All rows of the path in its graph as that is now.
    fn evaluate(&self, context: &Context) -> Result<Delta, Failure> {
        let [subject, object] = self.ends.map(|end| match end {
            Slot::Constant(term) => TermPattern::from(oxrdf::Term::from(Term::of(context.dictionary.text(term)))),
            Slot::Variable(variable) => outside::argument(variable).into(),
        });
        let pattern = GraphPattern::Path {
            subject,
            path: self.path.clone(),
            object,
        };
        let variables = self.ends.map(|end| end.variable().map(outside::argument));
        let mut rows = Delta::new();
        outside::select(context, self.graph, pattern, 0, &[], |solution| {
            let term = |variable: &Option<oxrdf::Variable>| {
                context.dictionary.find(&stored(solution.get(variable.as_ref()?)?))
            };
            let ends = variables.each_ref().map(|variable| term(variable).unwrap_or_default());
            rows.push((self.output.pick(&ends), 1));
            context.meter.step(rows.len())
        })?;
        // A term is no steps from itself even if it is not in the graph, which `spareval` overlooks.
        if let Some(term) = self.ends.iter().find_map(|end| end.constant())
            && rows.is_empty()
            && may_have_no_steps(&self.path)
            && self.ends.iter().all(|end| end.constant().is_none_or(|own| own == term))
        {
            rows.push((self.output.pick(&[term, term]), 1));
        }
        Ok(rows)
    }
}

impl Operator for Path {
    fn apply(&mut self, _: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        if self.rows.is_some() && context.store.changed.iter().all(|(graph, _)| *graph != self.graph) {
            return Ok(Delta::new());
        }
        let rows = self.evaluate(context)?;
        Ok(self.rows.get_or_insert_default().replace(rows))
    }

    fn rows(&self) -> usize {
        self.rows.as_ref().map_or(0, Bag::len)
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.rows)
    }

    fn mark(&self, marks: &mut Marks) {
        if let Some(rows) = &self.rows {
            rows.mark(marks);
        }
    }
}

fn may_have_no_steps(path: &PropertyPathExpression) -> bool {
    use PropertyPathExpression::*;
    match path {
        ZeroOrMore(_) | ZeroOrOne(_) => true,
        Reverse(inner) | OneOrMore(inner) => may_have_no_steps(inner),
        Sequence(first, second) => may_have_no_steps(first) && may_have_no_steps(second),
        Alternative(first, second) => may_have_no_steps(first) || may_have_no_steps(second),
        NamedNode(_) | NegatedPropertySet(_) => false,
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
