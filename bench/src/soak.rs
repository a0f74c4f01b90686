//! Whether memory and disk stay flat.

use crate::machine::{disk_mb, memory_mb};
use gridtide_testkit::{Cluster, Gridtide, Process, Signal, signal};
use std::process::Stdio;
use std::time::Duration;

const QUERIES: [&str; 2] = ["routes", "areas"];
const RETAINED: &str = "100MB";
const PERIODS: u64 = 10;
/// Subscribers get every result, and print the last of each hour to be compared.
const SELECTION: [&str; 2] = ["--every", "1h"];

pub fn run(gridtide: &Gridtide, trips: u64) {
    let cluster = Cluster::start(gridtide, &[]);
    cluster.cli.ok(&["stream", "create", "trips", "--retain-bytes", RETAINED]);
    let watchers = QUERIES.map(|query| {
        cluster.cli.ok(&["query", "add", query, query]);
        cluster.cli.spawn(&[&["query", "watch", query, "--from", "start"][..], &SELECTION].concat())
    });
    println!("{trips} generated trips, both queries, {RETAINED} of log retained; the peak of each period, in MB");
    let names = cluster.nodes.iter().map(|node| node.role.as_str()).chain(["all folders"]);
    println!("{:>12}{}", "up to trip", names.map(|name| format!("{name:>13}")).collect::<String>());
    piped(&cluster.cli, trips, &["send", "--end"], |sender| {
        for period in 1..=PERIODS {
            let mut peaks = vec![0.0; cluster.nodes.len() + 1];
            while cluster.position() < trips * period / PERIODS && !sender.has_ended() {
                let memory =
                    cluster.nodes.iter().map(|node| memory_mb(node.pid, "VmRSS").expect("the node is running"));
                peaks
                    .iter_mut()
                    .zip(memory.chain([disk_mb(cluster.folder().as_ref())]))
                    .for_each(|(peak, now)| *peak = now.max(*peak));
                std::thread::sleep(Duration::from_millis(200));
            }
            println!(
                "{:12}{}",
                trips * period / PERIODS,
                peaks.iter().map(|peak| format!("{peak:13.0}")).collect::<String>()
            );
        }
    });

    let expected = piped(
        gridtide,
        trips,
        &[&["run", "--query", QUERIES[0], "--query", QUERIES[1]][..], &SELECTION].concat(),
        |_| {},
    );
    for (query, watcher) in QUERIES.iter().zip(watchers) {
        signal(watcher.pid(), Signal::INT);
        let of_query = expected.lines().filter(|line| line.starts_with(&format!("{{\"query\":\"{query}\"")));
        assert!(watcher.succeed().lines().eq(of_query), "the cluster's {query} differ from those of `run`");
    }
    println!("the last result of every hour was equal to that of `run`");
}

/// The output of a command that is piped generated trips.
fn piped(gridtide: &Gridtide, trips: u64, arguments: &[&str], meanwhile: impl FnOnce(&mut Process)) -> String {
    let mut generator = gridtide
        .command(&["generate", "trips", "--count", &trips.to_string()])
        .stdout(Stdio::piped())
        .spawn()
        .expect("gridtide starts");
    let mut command = gridtide.command(arguments);
    command.stdin(generator.stdout.take().expect("it is piped"));
    let mut process = Process::spawn(command);
    meanwhile(&mut process);
    let output = process.succeed();
    assert!(generator.wait().expect("it is a child").success());
    output
}
