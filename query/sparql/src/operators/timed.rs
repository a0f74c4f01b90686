//! FILTER and BIND with `NOW()`. A row is evaluated again only at the earliest time at which its value may change.

use super::Operator;
use super::rowwise::Evaluation;
use crate::Failure;
use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::rows::{Delta, Row};
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept};
use gridtide_model::Millis;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::BTreeSet;

const NEVER_AGAIN: Millis = Millis(i64::MAX);

#[derive(Serialize, Deserialize)]
struct Evaluated {
    copies: i64,
    /// What the row gives. None if the filter drops it.
    output: Option<Row>,
    /// When the row is to be evaluated again.
    due: Millis,
}

/// A time, and the numbers of a row's terms. Only the order of the work depends on those numbers.
type Appointment = (Millis, SmallVec<[u32; 4]>);

fn appointment(due: Millis, row: &Row) -> Appointment {
    (due, row.iter().map(|term| term.0).collect())
}

pub(super) struct Timed {
    evaluation: Evaluation,
    rows: HashMap<Row, Evaluated>,
    /// The rows whose value may yet change, earliest first.
    agenda: BTreeSet<Appointment>,
    /// The time of the last step.
    time: Millis,
}

impl Timed {
    pub fn new(evaluation: Evaluation) -> Timed {
        Timed {
            evaluation,
            rows: HashMap::default(),
            agenda: BTreeSet::new(),
            time: Millis::NEVER,
        }
    }

    fn evaluate(&mut self, row: &Row, copies: i64, context: &mut Context) -> Result<Evaluated, Failure> {
        let output = self.evaluation.output_of(row, 0, context)?;
        let due = match self.evaluation.steady_for(row, context) {
            NEVER_AGAIN => NEVER_AGAIN,
            steady => Millis(context.time.0.saturating_add(steady.0)),
        };
        if due != NEVER_AGAIN {
            self.agenda.insert(appointment(due, row));
        }
        Ok(Evaluated { copies, output, due })
    }

    /// Adds or removes copies of a row.
    fn change(&mut self, row: Row, copies: i64, context: &mut Context, output: &mut Delta) -> Result<(), Failure> {
        context.meter.step(output.len())?;
        let mut evaluated = match self.rows.remove(&row) {
            Some(known) => known,
            None => self.evaluate(&row, 0, context)?,
        };
        output.extend(evaluated.output.clone().map(|row| (row, copies)));
        evaluated.copies += copies;
        if evaluated.copies == 0 {
            self.agenda.remove(&appointment(evaluated.due, &row));
        } else {
            self.rows.insert(row, evaluated);
        }
        Ok(())
    }

    /// Takes the rows that are due off the agenda. If time has gone back, all are.
    fn take_due(&mut self, time: Millis) -> Vec<Row> {
        if time < std::mem::replace(&mut self.time, time) {
            self.agenda.clear();
            return self.rows.keys().cloned().collect();
        }
        let later = self
            .agenda
            .split_off(&(Millis(time.0.saturating_add(1)), SmallVec::new()));
        let due = std::mem::replace(&mut self.agenda, later);
        due.into_iter()
            .map(|(_, terms)| terms.into_iter().map(TermId).collect())
            .collect()
    }
}

impl Operator for Timed {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        let (gone, come): (Delta, Delta) = inputs[0].drain(..).partition(|(_, copies)| *copies < 0);
        for (row, copies) in gone {
            self.change(row, copies, context, &mut output)?;
        }
        for row in self.take_due(context.time) {
            context.meter.step(output.len())?;
            let old = self.rows.remove(&row).expect("the agenda has only rows that are held");
            let new = self.evaluate(&row, old.copies, context)?;
            if new.output != old.output {
                output.extend(old.output.map(|row| (row, -old.copies)));
                output.extend(new.output.clone().map(|row| (row, new.copies)));
            }
            self.rows.insert(row, new);
        }
        for (row, copies) in come {
            self.change(row, copies, context, &mut output)?;
        }
        Ok(output)
    }

    fn rows(&self) -> usize {
        self.rows.len() + self.agenda.len() / 2
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.time)?;
        archive.keep_each(&mut self.agenda)?;
        archive.keep_each(&mut self.rows)
    }

    fn mark(&self, marks: &mut Marks) {
        for (row, evaluated) in &self.rows {
            marks.mark(row.iter().chain(evaluated.output.iter().flatten()));
        }
    }
}
