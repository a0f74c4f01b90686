//! A healthy cluster, through the command line.

use crate::support::{Trips, Watchers, after, assert_same, cursor_of, gridtide, text};
use gridtide_testkit::{Cluster, Process, Signal, signal, wait_for, without_delay};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

#[test]
fn it_gives_the_bytes_of_run_in_every_format_and_from_every_cursor() {
    let (trips, cluster) = (
        Trips::generated(20_000),
        Cluster::start(&gridtide(), &["--coordinators", "3", "--workers", "3"]),
    );
    // Any coordinator will do.
    let servers: Vec<_> = cluster
        .cli
        .server()
        .split(',')
        .map(|server| gridtide().with_server(server))
        .collect();
    let watchers = Watchers::start(&servers[0]);
    servers[1].ok(&["query", "add", "profit", "areas(by=profit, k=3)"]);
    servers[2].ok(&["send", &trips.path, "--end"]);
    watchers.assert_exact(&servers[1], &trips);

    for format in ["csv", "geojson", "table"] {
        assert_same(
            &cluster.results("profit", format),
            &gridtide().ok(&[
                "run",
                &trips.path,
                "-q",
                "areas(by=profit, k=3)",
                "--name",
                "profit",
                "--format",
                format,
            ]),
        );
    }
    let all = trips.results("routes", "routes");
    let watch = |from: &str, format: &str| {
        cluster.cli.ok(&[
            "query",
            "watch",
            "routes",
            "--from",
            from,
            "--until-caught-up",
            "--format",
            format,
        ])
    };
    assert_same(&watch("now", "jsonl"), all.split_inclusive('\n').next_back().unwrap());
    let debs = without_delay(&cluster.results("routes", "debs"));
    for (skipped, line) in all.lines().enumerate().skip(500).take(5) {
        assert_same(
            &watch(&cursor_of(line), "jsonl"),
            &all.split_inclusive('\n').skip(skipped + 1).collect::<String>(),
        );
        assert!(debs.ends_with(&without_delay(&watch(&cursor_of(line), "debs"))));
    }
    assert!(
        cluster
            .cli
            .fails(1, &["query", "watch", "routes", "--from", "00000000ffffffff"])
            .contains("past the end")
    );
}

#[test]
fn queries_come_and_go_while_the_stream_runs_and_replay_agrees() {
    let (trips, cluster) = (
        Trips::generated(12_000),
        Cluster::start(&gridtide(), &["--segment-size", "64kB"]),
    );
    let cli = &cluster.cli;
    let send = |thousands: std::ops::Range<usize>| {
        cli.ok(&["send", &trips.part(thousands.start * 1000..thousands.end * 1000)])
    };
    let between = |query: &str, from: usize, to: usize| {
        let results = trips.results("q", query);
        after(&results, from * 1000)
            .strip_suffix(&after(&results, to * 1000))
            .unwrap()
            .to_owned()
    };
    send(0..3);
    cli.ok(&["query", "add", "q", "areas"]);
    cli.ok(&["query", "add", "q", "areas( k = 10 )"]);
    assert!(cli.fails(1, &["query", "add", "q", "routes"]).contains("already"));
    let mut watcher = cli.spawn(&["query", "watch", "q", "--from", "start"]);
    send(3..5);
    cli.ok(&["query", "pause", "q"]);
    assert_eq!(cli.json(&["query", "show", "q"])["state"], "paused");
    send(5..7);
    cli.ok(&["query", "resume", "q"]);
    send(7..9);
    cli.ok(&["query", "replace", "q", "routes(window=all)"]);
    send(9..12);

    let expected = [
        between("areas", 3, 5),
        between("areas", 7, 9),
        between("routes(window=all)", 9, 12),
    ]
    .concat();
    assert_same(&cluster.results("q", "jsonl"), &expected);
    assert_same(&watcher.wait_for_lines(expected.lines().count()), &expected);
    assert_same(&gridtide().ok(&["run", "--replay", cluster.folder()]), &expected);
    assert_same(
        &gridtide().ok(&["run", "--replay", cluster.folder(), "-q", "routes"]),
        &trips.results("routes", "routes"),
    );
    assert!(cli.ok(&["query", "explain", "q"]).contains("256 on 2 workers"));

    assert!(cli.fails(1, &["stream", "remove", "trips"]).contains("query q uses"));
    cli.ok(&["query", "remove", "q"]);
    assert!(watcher.end_with(1).1.contains("has been removed"));
    assert!(cli.fails(1, &["query", "remove", "q"]).contains("no query"));
    cli.ok(&["stream", "remove", "trips"]);
    wait_for("the log to be deleted", || {
        (cluster.of_role("ingest")[0].data.read_dir().unwrap().count() == 1).then_some(())
    });
}

#[test]
fn a_reset_frees_the_clock_and_keeps_the_queries() {
    let (trips, cluster) = (Trips::generated(2000), Cluster::start(&gridtide(), &[]));
    let batch = trips.file(
        "batch.jsonl",
        "{\"name\": \"a\", \"query\": \"routes\"}\n\n{\"name\": \"b\", \"query\": \"areas\"}\n",
    );
    cluster.cli.ok(&["query", "add", "--batch", &batch]);
    assert_eq!(cluster.cli.json(&["query", "list"])[1]["query"], "areas");
    cluster.cli.ok(&["send", &trips.path]);
    assert!(
        cluster
            .cli
            .fails(1, &["send", &trips.part(0..1000)])
            .contains("were late")
    );
    assert_eq!(cluster.cli.json(&["stream", "show", "trips"])["rejected"]["late"], 1000);
    assert!(cluster.status()["warnings"][0].as_str().unwrap().contains("--lateness"));
    cluster.cli.ok(&["stream", "reset", "trips"]);
    cluster.cli.ok(&["send", &trips.path]);
    let once = without_delay(&gridtide().ok(&["run", &trips.path, "-q", "areas", "--format", "debs"]));
    assert_same(&without_delay(&cluster.results("b", "debs")), &once.repeat(2));
}

#[test]
fn arrival_stamps_and_idle_ticks_empty_the_windows_and_are_in_the_log() {
    let (trips, cluster) = (Trips::generated(5), Cluster::start(&gridtide(), &[]));
    for (stream, setting, value) in [("stamped", "--time", "arrival"), ("idle", "--idle-timeout", "200ms")] {
        cluster.cli.ok(&[
            "query",
            "add",
            stream,
            &format!("routes(window=500ms, stream={stream})"),
        ]);
        cluster.cli.ok(&["stream", "create", stream, setting, value]);
        assert!(
            cluster
                .cli
                .fails(1, &["stream", "create", stream, "--lateness", "1m"])
                .contains("other settings")
        );
        cluster
            .cli
            .ok(&["send", "--stream", &format!("{stream}={}", trips.path)]);
        let results = wait_for("an empty window", || {
            Some(cluster.results(stream, "jsonl")).filter(|results| results.ends_with("\"rows\":[]}\n"))
        });
        assert_eq!(results.contains("\"time\":\"2013-"), stream == "idle");
        assert_same(
            &gridtide().ok(&["run", "--replay", cluster.folder(), "--name", stream]),
            &results,
        );
    }
}

#[test]
fn a_live_feed_gets_results_while_it_is_open_and_held_trips_outlive_a_restart() {
    let (trips, mut cluster) = (Trips::generated(50), Cluster::start(&gridtide(), &[]));
    cluster.cli.ok(&["query", "add", "routes", "routes"]);
    let mut command = cluster.cli.command(&["send", "--lateness", "1m"]);
    command.stdin(Stdio::piped());
    let mut sender = Process::spawn(command);
    let mut feed = sender.take_stdin();
    feed.write_all(trips.rows.as_bytes()).unwrap();
    cluster
        .cli
        .spawn(&["query", "watch", "routes", "--from", "start"])
        .wait_for_lines(1);
    drop(feed);
    assert!(sender.end_with(0).1.contains("held back"));

    cluster.stop();
    cluster.launch();
    cluster.cli.ok(&["send", "--end"]);
    assert_same(&cluster.results("routes", "jsonl"), &trips.results("routes", "routes"));
}

fn is_running(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn pids_in(manifest: &Path) -> Option<Vec<u32>> {
    let manifest: serde_json::Value = serde_json::from_slice(&std::fs::read(manifest).ok()?).ok()?;
    Some(
        manifest["nodes"]
            .as_array()?
            .iter()
            .map(|node| node["pid"].as_u64().unwrap() as u32)
            .collect(),
    )
}

#[test]
#[cfg(target_os = "linux")]
fn the_demo_shows_both_top_tens_and_crossings_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let gridtide = gridtide().with_variable("TMPDIR", &text(folder.path()));
    let shown = gridtide.ok(&["demo", "--trips", "5000"]);
    assert!(
        [
            "routes at 2013",
            "profitability",
            "districts at 2013",
            "crossings at 2013"
        ]
        .iter()
        .all(|title| shown.contains(title)),
        "{shown}"
    );

    for ending in [Signal::INT, Signal::KILL] {
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        let demo = gridtide.spawn(&["demo", "--speed", "1"]);
        let pids = wait_for("the nodes", || {
            pids_in(&folder.path().read_dir().ok()?.next()?.ok()?.path().join("cluster.json"))
        });
        assert!(pids.len() == 4 && pids.iter().all(|pid| is_running(*pid)));
        signal(demo.pid(), ending);
        wait_for("the nodes to end", || {
            (!pids.iter().any(|pid| is_running(*pid))).then_some(())
        });
        if ending == Signal::INT {
            demo.succeed();
        }
    }
}
