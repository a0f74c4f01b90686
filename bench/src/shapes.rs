//! What each shape of graph query costs on a cluster, with as many queries of it on the same input.

use crate::machine::{cpu_seconds, median, readings};
use gridtide_crowd::registry::{Feeder, Stream};
use gridtide_crowd::shapes::{Register, SHAPES};
use gridtide_crowd::{catch_up, client, register, request};
use gridtide_proto::v1::{QueryDefinition, Start};
use gridtide_testkit::{Cluster, Gridtide};

const REGISTER: Register = Register { companies: 200_000 };
const QUERIES: usize = 20_000;
const SECONDS: usize = 1000;
const TRIPLES_PER_SECOND: usize = 1000;
/// `RANGE 1m STEP 1s`.
const WINDOW: usize = 3;
const ROUNDS: usize = 3;

pub async fn run(gridtide: &Gridtide) {
    let streams = [REGISTER.stream(SECONDS, TRIPLES_PER_SECOND)];
    println!("\nshape            results  workers, s  all nodes, s  over the plainest");
    let mut plainest = None;
    for (shape, (name, ..)) in SHAPES.iter().enumerate() {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push(measure(shape, &streams, gridtide).await);
        }
        let workers = median(rounds.iter().map(|cost| cost.workers).collect());
        let all = median(rounds.iter().map(|cost| cost.all_nodes).collect());
        let ratio = all / *plainest.get_or_insert(all);
        println!(
            "{name:<15} {:>8} {workers:>11.2} {all:>13.2} {ratio:>18.2}",
            rounds[0].results
        );
    }
}

struct Cost {
    results: usize,
    /// Processor seconds.
    workers: f64,
    all_nodes: f64,
}

/// The cost from the first event until a subscriber has had every result.
async fn measure(shape: usize, streams: &[Stream], gridtide: &Gridtide) -> Cost {
    let cluster = Cluster::start(gridtide, &["--workers", "1"]);
    let client = client(&cluster);
    // A list has ten companies on average, so a tenth as many queries give as many results.
    let is_list = ["LIST", "COMMAS"].iter().any(|list| SHAPES[shape].2.contains(list));
    let query = |about: usize| QueryDefinition {
        name: format!("q{about}"),
        text: REGISTER.text(shape, WINDOW, about),
    };
    register(&client, (0..if is_list { QUERIES / 10 } else { QUERIES }).map(query)).await;
    catch_up(&client).await;
    let used =
        || ["worker", "coordinator", "ingest"].map(|role| readings(&cluster, role, cpu_seconds).iter().sum::<f64>());
    let before = used();
    Feeder::new(&client, streams).feed(0..SECONDS).await;
    let mut results = 0;
    let mut subscription = client.subscribe_all(request("", Start::Oldest, true));
    while let Some(responses) = subscription.next().await.expect("the cluster serves") {
        results += responses.iter().map(|response| response.results.len()).sum::<usize>();
    }
    let after = used();
    Cost {
        results,
        workers: after[0] - before[0],
        all_nodes: after.iter().sum::<f64>() - before.iter().sum::<f64>(),
    }
}
