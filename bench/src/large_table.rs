//! A large table: putting it, and adding one row while a query joins a long window with it.

use crate::machine::{exact_cpu_seconds, median, readings};
use gridtide_crowd::{catch_up, client};
use gridtide_proto::v1::PutTableRequest;
use gridtide_testkit::{Cluster, Gridtide, memory_mb};
use std::fmt::Write;
use std::time::{Duration, Instant};

const EVENTS: u64 = 1_000_000;
const APPENDS: u64 = 40;
const QUERY: &str = "SELECT town, count(*) AS visits FROM visits [RANGE 1d STEP 1m]
    JOIN firms ON firms.code = firm GROUP BY town";

pub async fn run(gridtide: &Gridtide, rows: u64) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let write = |name: &str, header: &str, lines: &mut dyn Iterator<Item = String>| {
        let path = folder.path().join(name);
        let mut text = format!("{header}\n");
        for line in lines {
            writeln!(text, "{line}").expect("a string takes any text");
        }
        std::fs::write(&path, text).expect("the disk has room");
        path.to_string_lossy().into_owned()
    };
    let firm = |code: u64| {
        format!(
            "{code},Town {},Firm {:x}",
            code % 80,
            code.wrapping_mul(0x9e37_79b9_7f4a_7c15)
        )
    };
    let firms = write("firms.csv", "code,town,name", &mut (0..rows).map(firm));
    let cluster = Cluster::start(gridtide, &["--workers", "1"]);
    let client = client(&cluster);
    let peak = |role: &str| readings(&cluster, role, |pid| memory_mb(pid, "VmHWM").unwrap_or(0.0))[0];

    let began = Instant::now();
    cluster.cli.ok(&["table", "put", "firms", &firms]);
    println!(
        "put {rows} rows in {:.1} s; they take {:.0} MB, and the coordinator peaked at {:.0} MB",
        began.elapsed().as_secs_f64(),
        client.tables().await.expect("the cluster serves")[0].bytes as f64 / 1e6,
        peak("coordinator")
    );

    // The first events are of the firms that are added later.
    client.register("q", QUERY).await.expect("it is valid");
    let firm_of = |event: u64| {
        if event < APPENDS {
            rows + event
        } else {
            event * 7919 % rows
        }
    };
    let visit = |event: u64| format!("2025-01-01T00:00:00Z,{}", firm_of(event));
    let visits = write("visits.csv", "at,firm", &mut (0..EVENTS).map(visit));
    cluster.cli.ok(&["send", &format!("--stream=visits={visits}")]);
    let next_instant = async |minute: u64| {
        let tick = write(
            "tick.csv",
            "at,firm",
            &mut [format!("2025-01-01T00:{minute:02}:30Z,0")].into_iter(),
        );
        cluster.cli.ok(&["send", &format!("--stream=visits={tick}")]);
        catch_up(&client).await;
        tokio::time::sleep(Duration::from_millis(5)).await;
    };
    next_instant(1).await;

    let mut costs = Vec::new();
    for append in 0..APPENDS {
        let before = exact_cpu_seconds(&cluster);
        let request = PutTableRequest {
            name: "firms".to_owned(),
            file: format!("code,town\n{},New {append}.\n", rows + append).into(),
            append: true,
            ..PutTableRequest::default()
        };
        client.put_table_with(request).await.expect("it is valid");
        next_instant(2 + append).await;
        costs.push((exact_cpu_seconds(&cluster) - before) * 1000.0);
    }
    let results = cluster.results("q", "csv");
    let shows = |append: u64| results.matches(&format!("New {append}.")).count() as u64;
    assert!((0..APPENDS).all(|append| shows(append) == APPENDS - append));
    println!(
        "with {EVENTS} events in the window, adding a row takes {:.0} ms of processor time the first time, and then {:.1} ms; \
         the worker peaked at {:.0} MB",
        costs[0],
        median(costs.clone()),
        peak("worker")
    );
}
