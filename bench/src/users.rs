//! Many users with an observer each, and the delay of one user's results while another's query explodes.

use crate::machine::{largest, percentile, readings, resident_mb};
use gridtide_crowd::{catch_up, client, users};
use gridtide_peers::{Http, Receiver};
use gridtide_testkit::{Cluster, Gridtide, wait_for};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

/// Observers are added in this many parts, to show whether the last cost more than the first.
const PARTS: usize = 10;
const BURSTS: usize = 3;
const PACED_ROUNDS: usize = 100;
const PAUSE: Duration = Duration::from_millis(20);
/// The triples of one subject that the heavy queries multiply.
const SPOKES: usize = 2000;

pub fn run(gridtide: &Gridtide, runtime: &Runtime, count: usize) {
    crate::observers::use_all_files();
    println!("\n  users  observer of  first tenth added, s  last tenth, s  a result for each, s  coordinator, MB");
    for (count, ending, kind) in [(count.min(2000), "news", "one query"), (count, "*", "the prefix")] {
        let (cluster, receiver) = (Cluster::start(gridtide, &[]), Receiver::start());
        let client = runtime.block_on(async { client(&cluster) });
        runtime.block_on(users::add(&client, 0..count));
        let mut seconds = Vec::new();
        for part in 0..PARTS {
            let began = Instant::now();
            runtime.block_on(users::observe(
                &client,
                count * part / PARTS..count * (part + 1) / PARTS,
                ending,
                &receiver,
            ));
            seconds.push(began.elapsed().as_secs_f64());
        }
        let http = Http(cluster.nodes[0].http.clone());
        let mut bursts: Vec<f64> = (0..BURSTS)
            .map(|round| deliver(&http, &receiver, round, count))
            .collect();
        users::check(&receiver, 0..count, 0..BURSTS);
        let (first, last, burst) = (seconds[0], seconds[PARTS - 1], percentile(&mut bursts, 0.5));
        let memory = largest(readings(&cluster, "coordinator", resident_mb));
        println!("{count:>7} {kind:>12} {first:>21.2} {last:>14.2} {burst:>21.2} {memory:>16.0}");
    }
    beside_heavy_queries(gridtide, runtime);
}

/// Sends a round to the first `count` users, and returns the seconds until each has its result.
fn deliver(http: &Http, receiver: &Receiver, round: usize, count: usize) -> f64 {
    let before = receiver.total();
    let began = Instant::now();
    users::send_round(http, round, 0..count);
    wait_for("every delivery", || (receiver.total() >= before + count).then_some(()));
    receiver.latest().duration_since(began).as_secs_f64()
}

fn beside_heavy_queries(gridtide: &Gridtide, runtime: &Runtime) {
    println!("\nanother user's query        median delay, ms  slowest");
    let heavy = [
        ("none", "<urn:hub> <urn:spoke> ?x"),
        (
            "a cross product",
            "?a <urn:spoke> ?x . ?b <urn:spoke> ?y . ?c <urn:spoke> ?z",
        ),
        ("a product of one subject", "<urn:hub> <urn:spoke> ?x, ?y, ?z"),
    ];
    for (kind, pattern) in heavy {
        let (cluster, receiver) = (Cluster::start(gridtide, &["--workers", "1"]), Receiver::start());
        let client = runtime.block_on(async { client(&cluster) });
        runtime.block_on(users::add(&client, 0..1000));
        runtime.block_on(users::observe(&client, 0..1, "*", &receiver));
        let text = format!("SELECT (COUNT(DISTINCT *) AS ?n) FROM STREAM <news> [ELEMENTS 1] {{ {pattern} }}");
        runtime
            .block_on(client.register("u1/heavy", &text))
            .expect("the query is valid");
        let http = Http(cluster.nodes[0].http.clone());
        deliver(&http, &receiver, 0, 1);
        runtime.block_on(catch_up(&client));
        let mut delays = Vec::new();
        for round in 1..=PACED_ROUNDS {
            if round == PACED_ROUNDS / 4 {
                let spokes: String = (0..SPOKES)
                    .map(|spoke| format!("<urn:hub> <urn:spoke> {spoke} .\n"))
                    .collect();
                http.post("/streams/news", spokes).message();
            }
            std::thread::sleep(PAUSE);
            delays.push(1000.0 * deliver(&http, &receiver, round, 1));
        }
        let failure = runtime
            .block_on(client.query("u1/heavy"))
            .expect("it is registered")
            .failure;
        assert_eq!(failure.is_empty(), kind == "none", "{failure}");
        let [median, slowest] = [0.5, 1.0].map(|share| percentile(&mut delays, share));
        println!("{kind:<27} {median:>16.1} {slowest:>8.1}");
    }
}
