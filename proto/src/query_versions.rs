//! What follows from the query versions that a stream stores.

use crate::internal::{GraphNeeds, QueryVersion};
use crate::{TIED_PREFIX, USERS_GROUP_PREFIX};
use gridtide_model::{Lookback, Millis, Timing};

impl GraphNeeds {
    /// What each of a query's streams must know of the query. `lookbacks` has an entry for each stream.
    pub fn for_streams(timing: &Timing, lookbacks: &[Lookback]) -> Vec<GraphNeeds> {
        let stored = |lengths: &[Millis]| lengths.iter().map(|length| length.0).collect();
        let for_stream = |lookback: &Lookback| GraphNeeds {
            millis: lookback.time.0,
            events: lookback.events,
            triples: lookback.triples,
            periods: stored(&timing.periods),
            steps: stored(&timing.steps),
            is_joint: lookbacks.len() > 1,
            ..GraphNeeds::default()
        };
        lookbacks.iter().map(for_stream).collect()
    }

    /// When the query has its timed instants.
    pub fn timing(&self) -> Timing {
        Timing {
            periods: self.periods.iter().copied().map(Millis).collect(),
            steps: self.steps.iter().copied().map(Millis).collect(),
        }
    }
}

impl QueryVersion {
    /// Whether its queries are tied to subscriptions, or are users'. Such queries must have no effect on producers.
    pub fn is_untrusted(&self) -> bool {
        let name = self.query.as_ref().map_or("", |query| &query.name);
        name.starts_with(TIED_PREFIX) || name.starts_with(USERS_GROUP_PREFIX)
    }

    /// For a backtest: the time from which it has results.
    pub fn since(&self) -> Option<Millis> {
        self.query.as_ref()?.since.map(Millis)
    }

    /// None for a cell query.
    pub fn graph_needs(&self) -> Option<&GraphNeeds> {
        self.query.as_ref()?.graph.as_ref()
    }
}

/// The time up to which a query version's instants give no results, if there is one. `parts` is the query version as each
/// of its streams has it.
pub fn quiet_until<'a>(parts: impl Iterator<Item = &'a QueryVersion> + Clone) -> Option<Millis> {
    let since = parts
        .clone()
        .find_map(QueryVersion::since)
        .filter(|since| *since != Millis::NEVER);
    fired_before(parts).max(since.map(|since| since - Millis(1)))
}

/// The time up to which the query version before this one had fired its instants. None unless the query version reads on
/// in a stream whose input had ended.
fn fired_before<'a>(parts: impl Iterator<Item = &'a QueryVersion> + Clone) -> Option<Millis> {
    let rejoined = parts.clone().find(|part| part.had_ended)?;
    let timing = rejoined.graph_needs()?.timing();

    // The merge had come as far as the slowest of the streams that it still waited for.
    let awaited = parts.clone().filter(|part| !part.had_ended);
    if let Some(slowest) = awaited.map(|part| Millis(part.start_clock)).min() {
        return Some(slowest);
    }
    // Every stream had ended, so the final instants were fired too.
    let last = parts
        .map(|part| Millis(part.start_clock))
        .max()
        .filter(|last| *last != Millis::NEVER)?;
    Some(timing.final_instants(last).fold(last, Millis::max))
}
