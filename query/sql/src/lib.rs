//! SQL queries, kept up to date as their windows move. Nothing here does I/O or reads a clock.
//!
//! 1. On ingest, a [`Selector`] filters each event, works out its group's key and its aggregates' arguments, and sends
//!    those as an *item* to the share that has the key.
//! 2. On a worker, a runner of `gridtide-instants` moves the windows. At each instant an [`SqlEvaluator`] passes the items
//!    that came and went to their `groups`, makes the `row` of each group that has changed, and keeps the best on a `board`.
//! 3. With several shares, each reports how its own best rows have changed, and a [`Gatherer`] ranks them all.
//!
//! A scan with tables gets an event's values in place of its key, and the worker's `joiner` finds its groups. `crossings`
//! has the same selector, and then a [`CrossingsEvaluator`] in place of windows and groups. Queries that differ only in
//! their constants are evaluated together, in `sharing`.
//!
//! A *share* is one worker's part of the keys. An instant is *wanted* if its result is to be given; the last one before
//! those is evaluated as a *baseline*, which the first result is compared with.
//!
//! SQL travels as graph queries do, so its results are `GraphResult`s with a `gridtide_rdf::Table`. Its expressions are in
//! `gridtide-cells`, since the presets' `where` has them too.

mod aggregate;
mod board;
mod crossings;
mod emitter;
mod evaluator;
mod explain;
mod gatherer;
mod groups;
mod index;
mod items;
mod joiner;
mod kept_event;
mod new_rows;
mod ranking;
mod row;
mod scans;
mod selector;
mod sharing;
mod tables;
mod window;

pub use crossings::{CrossingsEvaluator, gather_crossings};
pub use evaluator::SqlEvaluator;
pub use explain::explain;
pub use gatherer::Gatherer;
pub use selector::Selector;
pub use sharing::{SqlGroupEvaluator, SqlTemplate, unshared_because};

use gridtide_cells::expression::Environment;
use gridtide_instants::{Failure, Kept};
use gridtide_language::graph::Extent;
use gridtide_language::sql::{Route, SqlQuery};
use gridtide_language::{Geography, parse_geography};
use gridtide_model::Zone;

/// Whether a query can be split over several workers. That takes a key, of which ingest can work out some part.
pub fn can_be_partitioned(query: &SqlQuery) -> bool {
    let has_no_route = |route: &Route| matches!(route, Route::ByParts(parts) if parts.is_empty());
    query.key_width > 0 && !query.scans.iter().any(|scan| has_no_route(&scan.route))
}

/// Whether a window of the query moves with every event. The query then has a result only when its rows change.
pub fn follows_events(query: &SqlQuery) -> bool {
    let has_no_step = |extent: Extent| {
        matches!(
            extent,
            Extent::Moving { .. } | Extent::Between { step: None, .. } | Extent::All { step: None }
        )
    };
    query.windows.iter().any(|window| has_no_step(window.extent))
}

fn check_memory(bytes: usize, max_bytes: usize) -> Kept {
    if bytes > max_bytes {
        return Err(Failure(format!(
            "it needs more than its budget of {} MB of memory on one worker; shorten its windows, have fewer groups, \
             add workers, or raise --query-memory",
            max_bytes as f64 / 1e6
        )));
    }
    Ok(())
}

/// An environment that follows a stream's settings.
#[derive(Default)]
struct StreamEnvironment {
    /// The grid and the time zone that `environment` was made of.
    settings: Option<(String, String)>,
    environment: Environment,
}

impl StreamEnvironment {
    /// Tells whether the settings differ from the last.
    #[inline]
    fn follow(&mut self, grid: &str, timezone: &str) -> bool {
        if self
            .settings
            .as_ref()
            .is_some_and(|known| known.0 == grid && known.1 == timezone)
        {
            return false;
        }
        let territory = match parse_geography(grid) {
            Ok(Geography::Grid(territory)) => Some(territory),
            Ok(Geography::Zones) | Err(_) => None,
        };
        // A stream's zone was checked when it was set, so only the empty name fails here, and that stands for UTC.
        self.environment = Environment::new(Zone::named(timezone).unwrap_or_default(), territory);
        self.settings = Some((grid.to_owned(), timezone.to_owned()));
        true
    }
}
