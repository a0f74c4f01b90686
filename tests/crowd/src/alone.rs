//! What a query gives with no other beside it, which sharing must not change.

use crate::registry::Stream;
use gridtide_local::{GraphOptions, Network, Query};
use gridtide_model::{Admission, GraphResult, Settings};
use gridtide_plans::{Place, Plan};
use gridtide_testkit::Collector;

pub fn alone(text: &str, streams: &[Stream]) -> Vec<GraphResult> {
    let plan = Plan::parse(text).expect("the query is valid");
    let mut results = Collector::default();
    let mut network = Network::new(vec![Query::Graph(plan.clone())], GraphOptions::default());
    for stream in streams.iter().filter(|stream| plan.streams.contains(&stream.name)) {
        let mut admission = Admission::new(&Settings::default());
        admission.admit_derived(&stream.events);
        let fed = network.feed(&stream.name, &admission.take(), Place::default(), &mut results);
        fed.expect("a collector cannot fail");
    }
    assert_eq!(network.finish(&mut results).expect("a collector cannot fail"), []);
    results.1.remove(&0).unwrap_or_default()
}

/// What is compared of results: their cursors and their rows.
pub fn essence(results: &[GraphResult]) -> Vec<(String, &[u8])> {
    results
        .iter()
        .map(|result| (result.cursor.to_string(), &result.table[..]))
        .collect()
}
