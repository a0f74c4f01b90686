//! The plan of a cell query.

use crate::expression::Filter;
use crate::{Grid, Within};
use gridtide_model::{Number, Text, Window};
use std::sync::Arc;

/// What a cell query ranks by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    /// Routes, by their trips.
    Trips { window: Window },
    /// Areas, by median profit over empty taxis.
    Profitability {
        profit_window: Window,
        empty_window: Window,
    },
    /// Areas, by median profit alone.
    Profit { profit_window: Window },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CellQuery {
    /// The name of the stream it reads.
    pub stream: String,
    pub measure: Measure,
    pub k: usize,
    /// None in a stream of zones, where the zone is the cell.
    pub grid: Option<Grid>,
    pub within: Option<Within>,
    /// A trip that fails this only moves the clock, as one outside the grid does.
    pub filter: Option<Arc<Filter>>,
    /// A route or an area is ranked only while its window has this many trips. It is at least 1.
    pub min_trips: u64,
}

impl CellQuery {
    /// The columns that it reads besides a trip's times and places.
    pub fn columns(&self) -> Vec<String> {
        let of_measure: &[&str] = match self.measure {
            Measure::Trips { .. } => &[],
            Measure::Profit { .. } => &[Number::Fare.name(), Number::Tip.name()],
            Measure::Profitability { .. } => &[Number::Fare.name(), Number::Tip.name(), Text::Medallion.name()],
        };
        let of_filter = self.filter.iter().flat_map(|filter| filter.columns.iter().cloned());
        of_measure
            .iter()
            .map(|name| (*name).to_owned())
            .chain(of_filter)
            .collect()
    }

    pub const MAX_K: usize = 1000;

    /// `routes` or `areas`.
    pub fn kind(&self) -> &'static str {
        match self.measure {
            Measure::Trips { .. } => "routes",
            Measure::Profitability { .. } | Measure::Profit { .. } => "areas",
        }
    }

    /// No event from before this window has any bearing on the query's result.
    pub fn longest_window(&self) -> Window {
        match self.measure {
            Measure::Trips { window } | Measure::Profit { profit_window: window } => window,
            Measure::Profitability {
                profit_window,
                empty_window,
            } => profit_window.max(empty_window),
        }
    }

    /// The window of the empty taxis, if the query counts them.
    pub fn taxi_window(&self) -> Option<Window> {
        match self.measure {
            Measure::Profitability { empty_window, .. } => Some(empty_window),
            Measure::Trips { .. } | Measure::Profit { .. } => None,
        }
    }

    /// The most trips to process in one round. Each may cause a result of k rows, so this bounds a round's memory.
    pub fn trips_per_round(&self) -> usize {
        (128 * 1024 / self.k).min(8192)
    }
}
