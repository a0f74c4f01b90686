//! A plan in words.

use crate::canonical_text;
use crate::cell_query::format_window;
use gridtide_cells::{CellQuery, Measure};

/// What each role does for `query`, a line for each.
pub fn explain(query: &CellQuery) -> String {
    let median = |window| {
        format!(
            "a running median of profit for each cell (window {})",
            format_window(window)
        )
    };
    let (routed, held) = match query.measure {
        Measure::Trips { window } => (
            "each route to the owner of its pickup cell",
            format!("a count of trips for each route (window {})", format_window(window)),
        ),
        Measure::Profit { profit_window } => ("each profit to the owner of its pickup cell", median(profit_window)),
        Measure::Profitability {
            profit_window,
            empty_window,
        } => (
            "each profit to the owner of its pickup cell, and each taxi's move to the owners of its new and old cell",
            format!(
                "{} and a count of empty taxis (window {})",
                median(profit_window),
                format_window(empty_window)
            ),
        ),
    };
    let k = query.k;
    let cells = query.grid.map_or("by zone".to_owned(), |grid| {
        format!("on a grid of {0} × {0} cells of {1} m", grid.side(), grid.cell_metres())
    });
    let within = query
        .within
        .map(|within| match within.circle {
            Some(circle) => format!(", only for cells whose centres lie within {} m", circle.metres),
            None => format!(", for cells in {} only", within.rectangle),
        })
        .unwrap_or_default();
    let filter = query
        .filter
        .as_ref()
        .map(|filter| format!(", the trips where {}", filter.text))
        .unwrap_or_default();
    let least = match query.min_trips {
        1 => String::new(),
        trips => format!(" among those with at least {trips} trips"),
    };
    format!(
        "{}\n\
         ingest       reads `{}` {cells}{filter}; sends {routed}{within}\n\
         workers      keep {held}; send changes to their own top {k}{least}\n\
         coordinator  merges those in a range tree; emits the top {k} when it changes\n\
         placement    partitioned by cell; every step is incremental",
        canonical_text(query),
        query.stream,
    )
}
