//! What subscribers should have got.

use crate::clients::Subscriber;
use gridtide_engine::{CellQuery, Position, QueryResult, Trip, TripBatch};
use gridtide_pipeline::{Plan, Recording};
use gridtide_testkit::{Collector, brute_force};
use std::num::NonZeroUsize;

/// From the producer's own trips, so that nothing the cluster stored has a say.
pub fn from_input(query: CellQuery, trips: &[Trip]) -> Vec<QueryResult> {
    let (plan, mut results) =
        (Plan { queries: vec![(0, query)], workers: NonZeroUsize::MIN, after: Position(0) }, Collector::default());
    let accepted: TripBatch = brute_force::accepted(trips).iter().collect();
    gridtide_pipeline::run(&plan, &mut results, |feeder| feeder.feed(&accepted, Position(0), 0))
        .expect("a collector cannot fail");
    results.0.remove(&0).unwrap_or_default()
}

/// From the logs, for a query whose results depend on when things happened.
pub fn from_logs(recording: &Recording, name: &str) -> Vec<QueryResult> {
    let mut results = Collector::default();
    recording.replay(name, 0, NonZeroUsize::MIN, &Default::default(), &mut results).expect("the logs are whole");
    results.0.remove(&0).unwrap_or_default()
}

/// Checks that each page has exactly the results between its cursors. With `is_steady`, the query ran all along, so
/// each baseline is the result before.
pub fn check(subscriber: &Subscriber, expected: &[QueryResult], is_steady: bool, may_be_trimmed: bool) {
    let name = &subscriber.read.query;
    assert!(may_be_trimmed || subscriber.overtaken == 0, "{name}: a cursor was too old although nothing was dropped");
    let count_through = |position: u64| expected.partition_point(|result| result.cause.position.0 <= position);
    for (after, page) in &subscriber.pages {
        let end = count_through(page.through);
        let start = match after {
            None if may_be_trimmed => end.saturating_sub(page.results.len()),
            _ => count_through(after.unwrap_or(0)),
        };
        assert!(Some(page.through) >= *after, "{name}: the cursor went back from {after:?} to {}", page.through);
        assert!(
            page.results.iter().map(AsRef::as_ref).eq(&expected[start..end]),
            "{name}: wrong results from {after:?} to {}",
            page.through
        );
        if let Some((_, _, baseline)) = page.baseline.as_ref().filter(|_| is_steady) {
            let before = start.checked_sub(1).map_or(&[][..], |index| &expected[index].rows);
            assert!(baseline.shows(before.iter()), "{name}: wrong baseline at {after:?}");
        }
    }
}
