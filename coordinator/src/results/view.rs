//! What a family of cell queries asks of its workers, and how a reader makes its own results of that.

use super::Page;
use crate::registry::{Registry, Row};
use gridtide_engine::{CellQuery, QueryResult, Rankings, Rectangle};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    /// Each worker's own top k of one rectangle, which serves any smaller k too.
    Top(usize, Option<Rectangle>),
    /// Each candidate that changes, once. With several rectangles that is far less than the top k of each.
    Changes,
}

impl View {
    pub fn of_row(row: &Row) -> View {
        let (k, within) = row.cells();
        View::Top(k, within)
    }

    /// The least that serves all of these.
    pub fn of_rows<'a>(mut rows: impl Iterator<Item = &'a Row>) -> Option<View> {
        let first = rows.next()?.cells();
        let widest = rows
            .map(Row::cells)
            .try_fold(first, |(most, within), (k, own)| (own == within).then_some((most.max(k), within)));
        Some(widest.map_or(View::Changes, |(k, within)| View::Top(k, within)))
    }

    /// For a family's queries that run.
    pub fn of_family(registry: &Registry, family: u64) -> Option<View> {
        View::of_rows(registry.rows(family).map(|(_, row)| row).filter(|row| row.open > 0))
    }

    pub fn serves(self, other: View) -> bool {
        match (self, other) {
            (View::Top(most, within), View::Top(k, own)) => within == own && k <= most,
            (own, _) => own == View::Changes,
        }
    }

    /// The family's query, as workers run it.
    pub fn apply(self, family: &CellQuery) -> CellQuery {
        match self {
            View::Top(k, within) => CellQuery { k, within, ..family.clone() },
            View::Changes => family.clone(),
        }
    }
}

/// Says that a page has its family's results, and not yet the reader's own.
#[derive(Clone, Debug)]
pub struct Shared {
    /// Each has the candidates that changed, and not a top k.
    pub has_changes: bool,
    /// The candidates before them, unless the reader has those from its last page.
    pub table: Option<Arc<QueryResult>>,
}

impl Shared {
    pub fn feed(
        &self,
        rankings: &mut Rankings,
        result: &QueryResult,
        emit: impl FnMut(u64, &[gridtide_engine::Candidate]),
    ) {
        if self.has_changes { rankings.apply(&result.rows, emit) } else { rankings.replace(&result.rows, emit) }
    }
}

/// Makes one query's results of its family's. It is each reader's own, so nothing is kept for a query that has none.
#[derive(Default)]
pub struct Ranker {
    rankings: Rankings,
    query: Option<Arc<CellQuery>>,
}

impl Ranker {
    /// It must see every page of its reader.
    pub fn rank(&mut self, page: &mut Page) {
        self.query = page.baseline.as_ref().map(|(query, ..)| query.clone()).or(self.query.take());
        let (Some(shared), Some(query)) = (&page.shared, &self.query) else { return };
        if let Some(table) = &shared.table {
            self.rankings = Rankings::new(&table.rows);
            let rows = self.rankings.watch(0, query.within, query.k);
            if let Some((.., at_start)) = &mut page.baseline {
                *at_start = Arc::new(QueryResult {
                    cause: at_start.cause,
                    read_at_micros: at_start.read_at_micros,
                    rows: rows.to_vec(),
                });
            }
        }
        for result in std::mem::take(&mut page.results) {
            let QueryResult { cause, read_at_micros, .. } = *result;
            let keep =
                |_, rows: &[_]| page.results.push(Arc::new(QueryResult { cause, read_at_micros, rows: rows.to_vec() }));
            shared.feed(&mut self.rankings, &result, keep);
        }
    }
}
