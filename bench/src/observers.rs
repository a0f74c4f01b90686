//! Many callbacks on one query.

use gridtide_peers::{Http, Receiver};
use gridtide_testkit::{Cluster, Gridtide, wait_for};
use std::time::Instant;

const PACED_RESULTS: usize = 50;
const BURST_DELIVERIES: usize = 200_000;

/// A receiver has a connection from each callback.
pub fn use_all_files() {
    rustix::process::setrlimit(rustix::process::Resource::Nofile, {
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        rustix::process::Rlimit {
            current: files.maximum,
            ..files
        }
    })
    .expect("a process may use all its files");
}

pub fn run(gridtide: &Gridtide) {
    use_all_files();
    println!("\nobservers   dead   to the last, median ms   slowest ms   deliveries/s in a burst");
    for (observers, dead) in [(1, 0), (100, 0), (1000, 0), (1000, 100)] {
        let (cluster, receiver) = (Cluster::start(gridtide, &[]), Receiver::start());
        let http = Http(cluster.nodes[0].http.clone());
        let query = http
            .put("/queries/q", "SELECT ?s ?o FROM STREAM <s> [ELEMENTS 1] { ?s ?p ?o }")
            .message();
        receiver.answer("/refusing", 503);
        let dead_paths = (0..dead).map(|number| format!("/{}?{number}", ["hang", "refusing"][number % 2]));
        for path in dead_paths.chain((0..observers).map(|number| format!("/{number}"))) {
            http.post(&query, receiver.url(&path)).message();
        }
        // Feeds that many events, and gives the seconds until every observer has the last.
        let mut results = 0;
        let mut feed = |count: usize| {
            let events: String = (results..results + count)
                .map(|number| format!("<a:s> <a:p> \"{number}\" <a:{number}> .\n"))
                .collect();
            let began = Instant::now();
            http.post("/streams/s", events).message();
            results += count;
            wait_for("every delivery", || {
                (receiver.total() >= results * observers).then_some(())
            });
            receiver.latest().duration_since(began).as_secs_f64()
        };
        feed(1);
        let mut delays: Vec<f64> = (0..PACED_RESULTS).map(|_| 1000.0 * feed(1)).collect();
        delays.sort_by(f64::total_cmp);
        let burst = (BURST_DELIVERIES / observers).min(20_000);
        let rate = (burst * observers) as f64 / feed(burst);
        for number in 0..observers {
            let is_next =
                |(index, post): (usize, &gridtide_peers::Received)| post.body.contains(&format!("\"{index}\""));
            let taken = receiver.taken(&format!("/{number}"));
            assert!(
                taken.len() == results && taken.iter().enumerate().all(is_next),
                "observer {number} got other results"
            );
        }
        let (median, slowest) = (delays[PACED_RESULTS / 2], delays[PACED_RESULTS - 1]);
        println!("{observers:>9} {dead:>6} {median:>24.1} {slowest:>12.1} {rate:>25.0}");
    }
}
