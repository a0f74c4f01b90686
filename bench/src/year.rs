//! A year of generated trips through a pipe: whether time for a trip, memory and disk stay flat.

use crate::machine::{disk_mb, largest, peak_mb, readings};
use crate::throughput::QUERIES;
use gridtide_model::parse_cursor;
use gridtide_testkit::{Cluster, Gridtide, Process, memory_mb};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const RETAINED: &str = "100MB";
const BOTH: [&str; 5] = ["run", "--query", QUERIES[0], "--query", QUERIES[1]];

/// The number of lines, up to `most`, and a hash of them without their delays.
fn digest(results: impl Read, most: u64) -> (u64, u64) {
    let mut results = BufReader::with_capacity(1 << 16, results);
    let mut line = Vec::new();
    let mut lines = 0;
    let mut hash = 0;
    while lines < most && results.read_until(b'\n', &mut line).expect("the pipe is readable") > 0 {
        let delay_start = memchr::memrchr(b',', &line).unwrap_or(0);
        hash = xxh3_64_with_seed(&line[..delay_start], hash);
        lines += 1;
        line.clear();
    }
    (lines, hash)
}

/// The generator, and the command that it is piped into.
fn piped(gridtide: &Gridtide, trips: u64, format: &str, arguments: &[&str]) -> (Child, Process) {
    let mut generator = gridtide.command(&["generate", "trips", "--count", &trips.to_string(), "--format", format]);
    let mut generator = generator.stdout(Stdio::piped()).spawn().expect("gridtide starts");
    let mut command = gridtide.command(arguments);
    command.stdin(generator.stdout.take().expect("it is piped"));
    (generator, Process::spawn(command))
}

fn in_one_process(gridtide: &Gridtide, trips: u64) -> [(u64, u64); 2] {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let pipes = ["1.csv", "2.csv"].map(|name| folder.path().join(name));
    assert!(
        Command::new("mkfifo")
            .args(&pipes)
            .status()
            .expect("mkfifo is there")
            .success()
    );
    let digests = pipes.map(|pipe| thread::spawn(|| digest(File::open(pipe).expect("it was made"), u64::MAX)));
    let (began, out) = (Instant::now(), folder.path().to_string_lossy());
    let (mut generator, mut process) = piped(
        gridtide,
        trips,
        "csv",
        &[&BOTH[..], &["--format", "debs", "--out", &out]].concat(),
    );
    let mut peak = 0.0;
    while !process.has_ended() {
        peak = memory_mb(process.pid(), "VmHWM").unwrap_or(peak);
        thread::sleep(Duration::from_millis(50));
    }
    let seconds = began.elapsed().as_secs_f64();
    process.succeed();
    assert!(generator.wait().expect("it is a child").success());
    let digests = digests.map(|digest| digest.join().expect("it does not panic"));
    println!(
        "{trips:>10} run     {seconds:>8.1} {:>8.0}  {peak:.0}; {} results",
        seconds * 1e9 / trips as f64,
        digests[0].0 + digests[1].0
    );
    digests
}

fn on_a_cluster(gridtide: &Gridtide, trips: u64, expected: [(u64, u64); 2]) {
    let cluster = Cluster::start(gridtide, &[]);
    cluster
        .cli
        .ok(&["stream", "create", "trips", "--retain-bytes", RETAINED]);
    let watch = |(query, (lines, _)): (&str, (u64, u64))| {
        cluster.cli.ok(&["query", "add", query, query]);
        let mut watcher = cluster
            .cli
            .command(&["query", "watch", query, "--from", "start", "--format", "debs"]);
        let mut watcher = watcher.stdout(Stdio::piped()).spawn().expect("gridtide starts");
        thread::spawn(move || {
            let found = digest(watcher.stdout.as_mut().expect("it is piped"), lines);
            watcher
                .kill()
                .and_then(|()| watcher.wait())
                .map(|_| found)
                .expect("it is a child")
        })
    };
    let (watchers, began, mut disk): (Vec<_>, _, f64) = (
        QUERIES.into_iter().zip(expected).map(watch).collect(),
        Instant::now(),
        0.0,
    );
    let (mut generator, mut sender) = piped(&cluster.cli, trips, "csv", &["send", "--end"]);
    while !sender.has_ended() {
        disk = disk.max(disk_mb(cluster.folder().as_ref()));
        thread::sleep(Duration::from_millis(100));
    }
    sender.succeed();
    assert!(
        watchers
            .into_iter()
            .map(|watcher| watcher.join().expect("it does not panic"))
            .eq(expected),
        "the results differ"
    );
    let seconds = began.elapsed().as_secs_f64();
    assert!(generator.wait().expect("it is a child").success());
    let peak = |role: &str| {
        format!(
            "{role} {:.0}",
            largest(readings(&cluster, role, |pid| memory_mb(pid, "VmHWM").unwrap_or(0.0)))
        )
    };
    let peaks = ["coordinator", "ingest", "worker"].map(peak).join(", ");
    println!(
        "{trips:>10} cluster {seconds:>8.1} {:>8.0}  {peaks}, disk {disk:.0}; equal results",
        seconds * 1e9 / trips as f64
    );
}

pub fn run(gridtide: &Gridtide, trips: u64) {
    println!("\n     trips          seconds  ns/trip  peak MB");
    for trips in [trips / 10, trips] {
        on_a_cluster(gridtide, trips, in_one_process(gridtide, trips));
    }
}

pub fn quads_for(gridtide: &Gridtide, seconds: u64) {
    let (mut generator, mut process) = piped(gridtide, 1 << 40, "nquads", &[&BOTH[..], &["--final"]].concat());
    thread::sleep(Duration::from_secs(seconds));
    generator.kill().and_then(|()| generator.wait()).expect("it is a child");
    let peak = peak_mb(&mut process);
    let last: serde_json::Value =
        serde_json::from_str(process.succeed().lines().last().expect("there is a result")).expect("it is JSON");
    let position = last["cursor"].as_str().and_then(parse_cursor).expect("it has a cursor");
    let trips = position.0;
    println!(
        "in {seconds} s: {trips} trips from 2013-01-01 to {}, {:.0} quads/s, {peak:.0} MB at the peak",
        last["time"],
        19.0 * trips as f64 / seconds as f64
    );
}
