//! The coordinator's part of a partitioned query.

use crate::dataflow::Dataflow;
use crate::dictionary::TermId;
use crate::emitter::Emitter;
use crate::rows::{Delta, Row};
use crate::{Budget, Failure, Plan};
use gridtide_instants::guarded;
use gridtide_model::{GraphResult, ResultKind};
use gridtide_rdf::Table;
use std::sync::Arc;

/// Every runner of a query goes through the same instants, and reports the changes to its own rows at each.
pub struct Gatherer {
    flow: Dataflow,
    emitter: Emitter,
}

impl Gatherer {
    /// None unless the plan is partitioned.
    pub fn new(plan: &Arc<Plan>, budget: Budget) -> Option<Gatherer> {
        Some(Gatherer {
            flow: Dataflow::new(plan, &plan.partition.as_ref()?.merged, budget),
            emitter: Emitter::new(plan),
        })
    }

    /// The result at one instant, from what every runner reported for it.
    pub fn gather(&mut self, parts: &[GraphResult]) -> Result<GraphResult, Failure> {
        let all_agree_with = |first: &GraphResult| {
            parts
                .iter()
                .all(|part| part.cursor == first.cursor && part.kind == first.kind)
        };
        let first = match parts.first() {
            Some(first) if all_agree_with(first) => first,
            _ => return Err(Failure("its workers are at different instants".to_owned())),
        };
        if matches!(first.kind, ResultKind::Tick | ResultKind::End) {
            return Ok(first.clone());
        }
        guarded(|| {
            let mut reported = Delta::new();
            self.flow.meter.begin_instant();
            for part in parts {
                self.read_report(part, &mut reported)?;
            }
            let changes = self.flow.step(first.cursor, reported)?;
            let is_wanted = first.kind != ResultKind::Baseline;
            let (kind, table) = self.emitter.emit(changes, is_wanted, &self.flow.dictionary)?;
            self.flow.other_rows = self.emitter.rows();
            self.flow.sweep(0, |marks| self.emitter.mark(marks));
            self.flow.check_memory()?;
            Ok(GraphResult {
                kind,
                table,
                ..first.clone()
            })
        })
    }

    /// Adds the changes that one runner reported to `reported`, with the gatherer's own numbers for their terms.
    fn read_report(&mut self, part: &GraphResult, reported: &mut Delta) -> Result<(), Failure> {
        let table = Table::decode(&part.table).map_err(|error| Failure(error.to_string()))?;
        // A table numbers its terms from 1, and has 0 for an unbound cell.
        let mut terms = Vec::with_capacity(1 + table.terms.len());
        terms.push(TermId::UNBOUND);
        for term in &table.terms {
            terms.push(self.flow.dictionary.intern(term));
        }
        let row_of = |cells: &[u32]| -> Row { cells.iter().map(|cell| terms[*cell as usize]).collect() };
        reported.extend(table.counted().map(|(cells, count)| (row_of(cells), count)));
        Ok(())
    }
}
