//! What a group of cell queries asks of its workers, and how a reader makes its own results of that.

use crate::registry::{Binding, Registry};
use gridtide_cells::{CellQuery, QueryResult, Rankings, Within};
use gridtide_model::QueryId;
use std::sync::Arc;

/// The most rows in a log of [`View::Changes`]. A new reader goes through the whole log to find the standings.
const MAX_CHANGE_ROWS: usize = 256 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// The best candidates of one rectangle, and so its top k, which serves any smaller k too.
    Top(usize, Option<Within>),
    /// Each candidate that changes, once. With several rectangles that is far less than the top k of each.
    Changes,
}

impl View {
    pub fn of_binding(binding: &Binding) -> View {
        let (k, within) = binding.cells();
        View::Top(k, within)
    }

    /// The least view that serves all of these bindings. None if there are none.
    pub fn of_bindings(mut bindings: impl Iterator<Item = Binding>) -> Option<View> {
        let (mut largest_k, within) = bindings.next()?.cells();
        for binding in bindings {
            let (k, own_rectangle) = binding.cells();
            if own_rectangle != within {
                return Some(View::Changes);
            }
            largest_k = largest_k.max(k);
        }
        Some(View::Top(largest_k, within))
    }

    /// The least view that serves a query group's running queries. None if all are paused.
    pub fn of_query_group(registry: &Registry, group_id: QueryId) -> Option<View> {
        let bindings = registry.bindings(group_id).map(|(_, binding)| binding);
        View::of_bindings(bindings.filter(|binding| binding.open > 0))
    }

    /// The least view that serves the queries of a paused group that ran last. None if the group has no query.
    pub fn of_last_to_run(registry: &Registry, group_id: QueryId) -> Option<View> {
        let bindings = || registry.bindings(group_id).map(|(_, binding)| binding);
        let paused_at = bindings().map(|binding| binding.changed_at).max()?;
        View::of_bindings(bindings().filter(|binding| binding.changed_at == paused_at))
    }

    /// Whether a reader that needs `other` can make its results of this view's.
    pub fn serves(self, other: View) -> bool {
        match (self, other) {
            (View::Top(most, within), View::Top(k, own)) => within == own && k <= most,
            (own, _) => own == View::Changes,
        }
    }

    /// How many rows a log of this view keeps, if it may keep `max_rows`.
    pub fn kept_rows(self, max_rows: usize) -> usize {
        match self {
            View::Changes => max_rows.min(MAX_CHANGE_ROWS),
            View::Top(..) => max_rows,
        }
    }

    /// The query group's query, as workers run it.
    pub fn apply(self, query_group: &CellQuery) -> CellQuery {
        match self {
            View::Top(k, within) => CellQuery {
                k,
                within,
                ..query_group.clone()
            },
            View::Changes => query_group.clone(),
        }
    }
}

/// Says that a page has its query group's results, and not yet the reader's own.
#[derive(Clone, Debug)]
pub struct Shared {
    pub view: View,
    /// The candidates before the page's results, unless the reader has them from its last page.
    pub table: Option<Arc<QueryResult>>,
}

impl Shared {
    /// Applies one of the page's results to a reader's rankings, which `emit` each top k that changes.
    pub fn feed(
        &self,
        rankings: &mut Rankings,
        result: &QueryResult,
        emit: impl FnMut(u64, &[gridtide_cells::Candidate]),
    ) {
        match self.view {
            View::Changes => rankings.apply(&result.rows, emit),
            View::Top(..) => rankings.replace(&result.rows, emit),
        }
    }
}
