//! The operators that belong to one member alone. They take the member's share of the rows of its template's core.

use crate::Failure;
use crate::circuit::Circuit;
use crate::dataflow::Context;
use crate::dictionary::{Dictionary, Marks};
use crate::emitter::Emitter;
use crate::plan::Template;
use crate::rows::Delta;
use gridtide_instants::{Archive, Kept, keep};
use gridtide_model::MemberResult;

/// What a tail costs besides the rows that it holds.
const TAIL_ROWS: usize = 6;

/// One member's own operators. A member has a tail only while it has rows.
pub(super) struct Tail {
    circuit: Circuit,
    emitter: Emitter,
    /// The changes to the member's result since the last instant.
    pending: Delta,
    /// How many rows the tail has been given, less those that were taken back.
    given: i64,
}

impl Tail {
    pub fn new(template: &Template) -> Tail {
        let emitter = Emitter::of(template.emission, template.form, template.is_ordered);
        Tail {
            circuit: Circuit::new(&template.pieces.tail),
            emitter,
            pending: Delta::new(),
            given: 0,
        }
    }

    /// The tail of a member that has had no rows. Even so the member may have had a result, such as a count of 0.
    pub fn blank(template: &Template, has_past: bool, context: &mut Context) -> Result<Tail, Failure> {
        let mut tail = Tail::new(template);
        if has_past {
            tail.take(Delta::new(), context, 0)?;
            tail.settle(context.dictionary)?;
        }
        Ok(tail)
    }

    /// Passes `rows` through the operators. `rows_besides` are held elsewhere, and count towards the budget too.
    pub fn take(&mut self, rows: Delta, context: &mut Context, rows_besides: usize) -> Result<(), Failure> {
        for (_, copies) in &rows {
            self.given = self.given.wrapping_add(*copies);
        }
        context.reported = rows;
        let changes = self.circuit.step(context, rows_besides)?;
        self.pending.extend(changes.into_iter().flatten());
        Ok(())
    }

    /// Counts the rows taken so far as part of the instant before, so that they are not emitted as changes.
    pub fn settle(&mut self, dictionary: &Dictionary) -> Result<(), Failure> {
        let changes = std::mem::take(&mut self.pending);
        self.emitter.emit(changes, false, dictionary)?;
        Ok(())
    }

    pub fn emit(&mut self, member: u32, is_wanted: bool, dictionary: &Dictionary) -> MemberResult {
        let changes = std::mem::take(&mut self.pending);
        match self.emitter.emit(changes, is_wanted, dictionary) {
            Ok((kind, table)) => MemberResult {
                member,
                kind,
                table,
                failure: String::new(),
            },
            Err(failure) => failure.of_member(member),
        }
    }

    /// Whether every row that the tail was given has been taken back.
    pub fn is_drained(&self) -> bool {
        self.given == 0
    }

    pub fn rows(&self) -> usize {
        TAIL_ROWS + self.circuit.rows + self.emitter.rows() + self.pending.len()
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.pending, self.given);
        self.circuit.archive(archive)?;
        self.emitter.archive(archive)
    }

    pub fn mark(&self, marks: &mut Marks) {
        self.circuit.mark(marks);
        self.emitter.mark(marks);
        marks.mark(self.pending.iter().flat_map(|(row, _)| row));
    }
}
