//! Probes, metrics, logs and completions.

use crate::support::{Trips, gridtide, text};
use gridtide_peers::Http;
use gridtide_testkit::{Cluster, Node, Signal, signal, wait_for};
use serde_json::Value;

fn metrics(node: &Node) -> String {
    Http(node.http.clone()).get("/metrics").body
}

pub fn value(node: &Node, series: &str) -> Option<f64> {
    metrics(node)
        .lines()
        .find_map(|line| line.strip_prefix(&format!("gridtide_{series} "))?.parse().ok())
}

#[test]
fn metrics_count_what_happened_and_do_not_grow_with_the_queries() {
    let (trips, mut cluster) = (Trips::generated(2000), Cluster::start(&gridtide(), &[]));
    let [coordinator, ingest, worker, _] = <[Node; 4]>::try_from(cluster.nodes.clone()).unwrap();
    cluster.cli.ok(&["query", "add", "q", "routes"]);
    cluster.cli.ok(&[
        "send",
        &trips.file(
            "more.csv",
            format!("{}nonsense\n{}\n", trips.rows, trips.rows.lines().next().unwrap()),
        ),
    ]);
    cluster.results("q", "jsonl");
    for (node, series, expected) in [
        (&coordinator, r#"stream_accepted_total{stream="trips"}"#, 2000.0),
        (
            &coordinator,
            r#"stream_rejected_total{reason="late",stream="trips"}"#,
            1.0,
        ),
        (
            &coordinator,
            r#"stream_rejected_total{reason="unreadable",stream="trips"}"#,
            1.0,
        ),
        (&coordinator, r#"queries{state="running"}"#, 1.0),
        (&coordinator, r#"raft_is_leader{log="catalogue"}"#, 1.0),
        (&ingest, r#"replica_events_total{stream="trips"}"#, 2000.0),
        (&ingest, r#"raft_voters{log="stream-1"}"#, 1.0),
        (&worker, "ready", 1.0),
    ] {
        wait_for(series, || (value(node, series) == Some(expected)).then_some(()));
    }
    for (node, series) in [
        (&coordinator, "result_delay_seconds_count"),
        (&coordinator, "publish_delay_seconds_sum"),
        (&worker, "worker_messages_total"),
        (&ingest, "peer_sent_bytes_total"),
    ] {
        assert!(value(node, series) > Some(0.0), "{series}");
    }
    let sizes = || [&coordinator, &ingest, &worker].map(|node| metrics(node).lines().count());
    let (before, batch) = (
        sizes(),
        (0..50).map(|k| format!("{{\"name\": \"q{k}\", \"query\": \"areas(k={})\"}}\n", k + 1)),
    );
    cluster.cli.ok(&[
        "query",
        "add",
        "--batch",
        &trips.file("batch.jsonl", batch.collect::<String>()),
    ]);
    assert_eq!(sizes(), before);
    cluster.kill(&worker);
    wait_for("the death", || {
        (value(&coordinator, r#"cluster_nodes{role="worker",state="dead"}"#) == Some(1.0)).then_some(())
    });
}

#[test]
fn a_node_is_ready_only_while_it_hears_a_leader() {
    let cluster = Cluster::start(&gridtide(), &[]);
    let status = |node: &Node| Http(node.http.clone()).get("/readyz").status;
    let (coordinator, others) = cluster.nodes.split_first().unwrap();
    cluster.cli.ok(&["stream", "create", "trips"]);
    cluster
        .nodes
        .iter()
        .for_each(|node| wait_for("readiness", || (status(node) == 200).then_some(())));
    signal(coordinator.pid, Signal::STOP);
    for node in others {
        wait_for("unreadiness", || (status(node) == 503).then_some(()));
        assert!(
            gridtide()
                .fails(1, &["health", "--http", &node.http])
                .contains("hears from no leading coordinator")
        );
        assert_eq!(gridtide().ok(&["health", "--live", "--http", &node.http]), "alive\n");
    }
    signal(coordinator.pid, Signal::CONT);
    for node in others.iter() {
        wait_for("readiness", || (status(node) == 200).then_some(()));
    }
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let data = tempfile::tempdir().unwrap();
    let flags = [
        "coordinator",
        "--data",
        &text(data.path()),
        "--listen",
        "127.0.0.1:0",
        "--log-format",
        "json",
    ];
    let node = gridtide().spawn(&flags);
    let lines = |log: &str| log.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>();
    let http = wait_for("its URL", || {
        lines(&node.stderr())
            .iter()
            .find_map(|line| Some(line["message"].as_str()?.strip_prefix("HTTP is at ")?.to_owned()))
    });
    assert!(
        gridtide()
            .fails(1, &["health", "--http", &http])
            .contains("gridtide init")
    );
    let last = lines(&gridtide().fails(1, &flags)).pop().unwrap();
    assert!(
        last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("in use"),
        "{last}"
    );
    signal(node.pid(), Signal::TERM);
    assert!(
        lines(&node.end_with(0).1)
            .iter()
            .all(|line| line["timestamp"].is_string())
    );
}

#[test]
fn the_shell_completes_commands_and_flags() {
    let script = gridtide().ok(&["completions", "bash"]);
    let trial =
        "COMP_WORDS=(gridtide query watch --unt); COMP_CWORD=3; _gridtide gridtide --unt watch; echo $COMPREPLY";
    let (files, mut bash) = (Trips::new(String::new()), std::process::Command::new("bash"));
    bash.arg(files.file("complete.bash", script + trial));
    assert_eq!(gridtide_testkit::Process::spawn(bash).succeed(), "--until-caught-up\n");
    assert!(
        ["zsh", "fish"]
            .iter()
            .all(|shell| gridtide().ok(&["completions", shell]).contains("token-file"))
    );
}
