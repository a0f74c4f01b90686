//! The coordinator's part of a query that is split over several workers.
//!
//! No group is on two workers, so the first rows of all lie within the union of each worker's first rows.

use crate::board::Board;
use crate::emitter::Emitter;
use crate::row::Copies;
use gridtide_instants::{Budget, Failure};
use gridtide_language::sql::SqlQuery;
use gridtide_model::{GraphResult, ResultKind};

pub struct Gatherer {
    board: Board,
    emitter: Emitter,
    shares: usize,
    max_bytes: usize,
}

impl Gatherer {
    pub fn new(query: &SqlQuery, shares: u32, budget: Budget) -> Gatherer {
        Gatherer {
            board: Emitter::board_for(query),
            emitter: Emitter::new(query),
            shares: shares as usize,
            max_bytes: budget.bytes,
        }
    }

    /// The result at one instant, if there is one, from the shares that have reported it.
    pub fn gather(&mut self, parts: &[GraphResult]) -> Result<Option<GraphResult>, Failure> {
        let Some(first) = parts.first() else { return Ok(None) };
        if parts
            .iter()
            .any(|part| part.cursor != first.cursor || part.kind != first.kind)
        {
            return Err(Failure("its workers are at different instants".to_owned()));
        }
        for part in parts {
            for change in Copies::unpack(&part.table).map_err(|error| Failure(error.to_string()))? {
                self.board.change(change);
            }
        }
        if self.board.bytes() + self.emitter.bytes() > self.max_bytes {
            return Err(Failure(format!(
                "its rows take more than {} MB to merge",
                self.max_bytes as f64 / 1e6
            )));
        }
        // Every share reports its baseline, so one that has not is still filling its windows.
        let is_wanted = first.kind != ResultKind::Baseline;
        if !is_wanted && parts.len() < self.shares {
            return Ok(None);
        }
        let result = self.emitter.emit(&mut self.board, is_wanted)?;
        Ok(result.map(|GraphResult { kind, table, .. }| GraphResult {
            kind,
            table,
            ..first.clone()
        }))
    }
}
