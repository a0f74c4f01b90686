//! How evenly four workers share `routes`, before and after the hot spots move.

use crate::days::Day;
use crate::failover::{RATE, SECONDS};
use gridtide_testkit::{Cluster, Gridtide, wait_for};

/// Counted from 0.
const MOVED_FROM_DAY: usize = 4;

pub fn run(gridtide: &Gridtide, day: &Day) {
    let input = day.repeat(RATE * SECONDS, MOVED_FROM_DAY);
    let cluster = Cluster::start(gridtide, &["--workers", "4"]);
    cluster.cli.ok(&["query", "add", "routes", "routes"]);
    let mut watcher = cluster.cli.spawn(&["query", "watch", "routes", "--from", "start"]);
    let sender = cluster
        .cli
        .spawn(&["send", input.path(), "--end", "--rate", &RATE.to_string()]);

    println!(
        "{SECONDS} s at {RATE} trips/s, `routes` on 4 workers\nday  busiest worker's messages over the mean  moves of shards"
    );
    let (mut before, mut epoch_before) = (vec![0; 4], cluster.status()["placement_epoch"].as_u64().unwrap_or(0));
    for number in 0..input.trips / day.trips {
        let status = wait_for("the day's end", || {
            Some(cluster.status())
                .filter(|status| status["streams"][0]["position"].as_u64() >= Some(((number + 1) * day.trips) as u64))
        });
        let workers = status["nodes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|node| node["role"] == "worker");
        let totals: Vec<u64> = workers.filter_map(|worker| worker["messages"].as_u64()).collect();
        let messages: Vec<f64> = totals
            .iter()
            .zip(&before)
            .map(|(total, before)| (total - before) as f64)
            .collect();
        let imbalance = messages.iter().copied().fold(0.0, f64::max) * 4.0 / messages.iter().sum::<f64>();
        let epoch = status["placement_epoch"].as_u64().unwrap_or(0);
        let remark = if number == MOVED_FROM_DAY {
            "  (the hot spots have moved)"
        } else {
            ""
        };
        println!(
            "{:3}  {imbalance:39.3}  {:15}{remark}",
            number + 1,
            epoch - epoch_before
        );
        before = totals;
        epoch_before = epoch;
    }
    sender.succeed();
    let expected = gridtide.ok(&["run", input.path(), "--query", "routes"]);
    assert!(
        watcher.wait_for_lines(expected.lines().count()) == expected,
        "the results differ from those of `run`"
    );
    println!("the output was equal to that of `run`");
}
