//! How large the rounds of a cell query's feed are.
//!
//! A round costs every worker a few wake-ups, whatever it holds. So that more workers do not cost more in total, rounds
//! grow with the workers. Under bulk load a feed also waits a little for a round to fill. Otherwise it never waits.

use gridtide_cells::CellQuery;
use std::time::Duration;

/// A full round is at most this many times what it is for one worker.
const MAX_GROWTH: usize = 4;
/// A round with this many trips shows that the stream is under bulk load.
const BULK_TRIPS: usize = 2048;
/// How long after such a round the next waits to fill: for each worker but the first, and in all.
const WAIT_PER_WORKER: Duration = Duration::from_millis(4);
const MAX_WAIT: Duration = Duration::from_millis(25);

pub(super) struct RoundSize {
    /// The trips in a full round.
    pub full: usize,
    wait: Duration,
}

impl RoundSize {
    pub fn new(query: &CellQuery, workers: usize) -> RoundSize {
        RoundSize {
            full: query.trips_per_round() * (workers / 2).clamp(1, MAX_GROWTH),
            wait: MAX_WAIT.min(WAIT_PER_WORKER * workers.saturating_sub(1) as u32),
        }
    }

    /// Whether a round of `trips` is to wait for more, if the last had `last_trips` and left `since_last` ago.
    pub fn waits(&self, trips: usize, last_trips: usize, since_last: Duration) -> bool {
        trips < self.full && last_trips >= BULK_TRIPS && since_last < self.wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_partial_round_soon_after_a_large_one_waits_and_only_for_several_workers() {
        let query = gridtide_language::parse_query("routes").unwrap();
        let soon = Duration::from_millis(1);
        let eight = RoundSize::new(&query, 8);
        assert!(eight.waits(5000, 5000, soon));
        assert!(!eight.waits(eight.full, 5000, soon));
        assert!(!eight.waits(5000, 100, soon));
        assert!(!eight.waits(5000, 5000, MAX_WAIT));
        assert!(!RoundSize::new(&query, 1).waits(5000, 5000, soon));
    }
}
