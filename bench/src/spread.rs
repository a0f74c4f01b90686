//! Queries that share nothing, on more and more workers.

use crate::machine::{cpu_seconds, largest, readings, resident_mb};
use crate::nested::NEVER_NESTED;
use gridtide_crowd::registry::{self, Feeder};
use gridtide_crowd::{catch_up, client, register};
use gridtide_proto::v1::QueryDefinition;
use gridtide_testkit::{Cluster, Gridtide};
use std::time::Instant;

const QUERIES: usize = 2000;
const SECONDS: usize = 600;

/// Each has a window of its own, and some are three times as long as others.
fn query(number: usize) -> QueryDefinition {
    let text = format!(
        "PREFIX org: <http://www.w3.org/ns/org#> SELECT ISTREAM ?person (COUNT(?org) AS ?seats) \
         FROM STREAM <memberships-{}> [RANGE {}s STEP 50s] {{ ?org org:hasMember ?person }} GROUP BY ?person HAVING(COUNT(?org) > 1)",
        number % 13,
        75 + number / 13
    );
    QueryDefinition {
        name: format!("q{number}"),
        text,
    }
}

pub fn run(gridtide: &Gridtide) {
    let (runtime, streams, mut alone) = (
        tokio::runtime::Runtime::new().expect("there are threads"),
        registry::streams(SECONDS),
        None,
    );
    println!(
        "\n{QUERIES} queries; the busiest worker\nworkers  CPU, s  fall  memory, MB  fall  coordinator's CPU, s  ingest's  elapsed, s"
    );
    for workers in [1, 2, 4] {
        let cluster = Cluster::start(gridtide, &["--workers", &workers.to_string(), NEVER_NESTED]);
        let (client, began) = (client(&cluster), Instant::now());
        runtime.block_on(async {
            register(&client, (0..QUERIES).map(query)).await;
            catch_up(&client).await;
            Feeder::new(&client, &streams).feed(0..SECONDS).await;
            catch_up(&client).await;
        });
        let [coordinator, ingest, work] =
            ["coordinator", "ingest", "worker"].map(|role| largest(readings(&cluster, role, cpu_seconds)));
        let (memory, elapsed) = (
            largest(readings(&cluster, "worker", resident_mb)),
            began.elapsed().as_secs_f64(),
        );
        let (all_work, all_memory) = *alone.get_or_insert((work, memory));
        let falls = (all_work / work, all_memory / memory);
        println!(
            "{workers:>7} {work:>7.1} {:>5.2} {memory:>11.0} {:>5.2} {coordinator:>21.1} {ingest:>9.1} {elapsed:>11.1}",
            falls.0, falls.1
        );
    }
}
