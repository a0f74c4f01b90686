//! Subscribers of queries that are paused, resumed and replaced.

use crate::rest::start;
use crate::support::{Trips, assert_same, gridtide, quads};
use gridtide_peers::Receiver;
use gridtide_testkit::{Cluster, Process, wait_for};
use serde_json::Value;

/// Starts a subscriber, and waits until the cluster has had its first read.
fn watch(cluster: &Cluster, name: &str, from: &str) -> Process {
    let http = gridtide_peers::Http(cluster.of_role("coordinator")[0].http.clone());
    let count = || {
        let metrics = http.get("/metrics").body;
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("gridtide_subscriptions ")?.parse::<u32>().ok())
            .unwrap()
    };
    let before = count();
    let watcher = cluster
        .cli
        .spawn(&["query", "watch", name, "--from", from, "--retry-for", "2m"]);
    wait_for("the subscription", || (count() > before).then_some(()));
    // The watcher needs no longer to find where `now` is than a subscription that begins later does.
    cluster.cli.ok(&["query", "watch", name, "--until-caught-up"]);
    cluster.cli.ok(&["query", "watch", name, "--until-caught-up"]);
    watcher
}

fn rows(line: &str) -> Value {
    serde_json::from_str::<Value>(line).unwrap()["rows"].clone()
}

/// What a new subscriber begins with.
fn current(cluster: &Cluster, name: &str) -> String {
    cluster.cli.ok(&["query", "watch", name, "--until-caught-up"])
}

fn send(cluster: &Cluster, files: &Trips, seconds: std::ops::Range<u32>) {
    let events = quads(seconds.clone(), |n| {
        format!("<urn:{}> <urn:p> <urn:{n}>", ["a", "b", "b"][n as usize % 3])
    });
    cluster.cli.ok(&[
        "send",
        "--stream",
        &format!("s={}", files.file(&format!("{seconds:?}.nq"), events)),
    ]);
}

#[test]
fn those_who_connect_during_a_pause_get_the_results_after_it() {
    let ((mut cluster, http), files, receiver) = (start(&[]), Trips::new(String::new()), Receiver::start());
    cluster.cli.ok(&[
        "query",
        "add",
        "q",
        "SELECT ISTREAM ?o FROM STREAM <s> [ELEMENTS 1] { ?s <urn:p> ?o }",
    ]);
    assert_eq!(http.post("/queries/q", receiver.url("/q")).status, 200);
    let mut early = watch(&cluster, "q", "start");
    send(&cluster, &files, 0..10);
    cluster.cli.ok(&["query", "pause", "q"]);
    let before = cluster.results("q", "jsonl").lines().count();
    early.wait_for_lines(before);
    let coordinator = cluster.of_role("coordinator").remove(0);
    cluster.kill(&coordinator);
    cluster.revive(std::slice::from_ref(&coordinator));
    cluster.nodes.push(coordinator);
    cluster.status();
    let mut late = watch(&cluster, "q", "now");

    cluster.cli.ok(&["query", "resume", "q"]);
    send(&cluster, &files, 10..20);
    let history = cluster.results("q", "jsonl");
    assert_same(&early.wait_for_lines(20), &history);
    assert!(before == 10 && history.ends_with(&late.wait_for_lines(10)));
    wait_for("the observer", || {
        receiver
            .taken("/q")
            .iter()
            .any(|post| post.body.contains("urn:19"))
            .then_some(())
    });
}

#[test]
fn a_prefix_has_a_replaced_querys_results_in_order_and_under_their_own_texts() {
    let (trips, cluster) = (Trips::generated(6000), Cluster::start(&gridtide(), &[]));
    let graph = |column: &str, size: u32| {
        format!("SELECT (COUNT(*) AS ?{column}) FROM STREAM <trips> [ELEMENTS {size}] {{ ?s a ?o }}")
    };
    for (step, cells) in ["routes(k=50,window=1h)", "areas(k=50)", "routes(k=5,window=1h)"]
        .into_iter()
        .enumerate()
    {
        let command = if step == 0 { "add" } else { "replace" };
        cluster.cli.ok(&["query", command, "cells", cells]);
        cluster
            .cli
            .ok(&["query", command, "graph", &graph(&format!("n{step}"), [2, 3, 2][step])]);
        cluster.cli.ok(&["send", &trips.part(step * 2000..(step + 1) * 2000)]);
    }
    for name in ["cells", "graph"] {
        let history = cluster.results(name, "jsonl");
        assert_same(&cluster.results(&format!("{name}*"), "jsonl"), &history);
        assert!(history.lines().count() > 1000);
    }
}

#[test]
fn a_live_view_gets_a_replaced_cell_querys_ranking_at_once_and_only_once() {
    let (trips, (cluster, http)) = (Trips::generated(2000), start(&[]));
    cluster.cli.ok(&["query", "add", "q", "routes(k=2)"]);
    cluster.cli.ok(&["send", &trips.part(0..1000)]);
    let events = |last_id: &str| {
        let body = http
            .call(
                "GET",
                "/queries/q/results?untilCaughtUp",
                &[("Last-Event-ID", last_id)],
                "",
            )
            .body;
        let results = body
            .split_inclusive('\n')
            .filter_map(|line| line.strip_prefix("data: "));
        let results: String = results.filter(|data| data.starts_with('{')).collect();
        (
            results,
            body.lines()
                .rev()
                .find_map(|line| line.strip_prefix("id: "))
                .unwrap()
                .to_owned(),
        )
    };
    let (mut one, mut all) = (watch(&cluster, "q", "now"), watch(&cluster, "q*", "now"));
    let (mut shown, mut last_id) = events("");
    let mut revisions = String::new();

    // The first is of the same query group, and the second is not.
    for text in ["routes(k=5)", "areas(k=3)"] {
        let history = cluster.results("q", "jsonl");
        cluster.cli.ok(&["query", "replace", "q", text]);
        let ranking = current(&cluster, "q");
        shown += &ranking;
        revisions += &ranking;
        assert_same(&one.wait_for_lines(shown.lines().count()), &shown);
        assert_same(&all.wait_for_lines(revisions.lines().count()), &revisions);
        let missed;
        (missed, last_id) = events(&last_id);
        assert_eq!((missed, events(&last_id).0), (ranking, String::new()));
        assert_same(&cluster.results("q", "jsonl"), &history);
    }
    let before = cluster.results("q", "jsonl").len();
    cluster.cli.ok(&["send", &trips.part(1000..2000)]);
    shown += &cluster.results("q", "jsonl")[before..];
    assert_same(&one.wait_for_lines(shown.lines().count()), &shown);

    cluster.cli.ok(&["stream", "reset", "trips"]);
    assert_eq!(
        rows(one.wait_for_lines(shown.lines().count() + 1).lines().last().unwrap()),
        Value::Array(Vec::new())
    );
}

#[test]
fn a_live_view_gets_a_replaced_graph_querys_result_at_once() {
    let (files, cluster) = (Trips::new(String::new()), Cluster::start(&gridtide(), &[]));
    let text = |subject: &str, range: u32| {
        format!("SELECT ?o FROM STREAM <s> [RANGE {range}s STEP 10s] {{ <urn:{subject}> <urn:p> ?o }}")
    };
    cluster.cli.ok(&["query", "add", "q", &text("a", 10)]);
    cluster.cli.ok(&["query", "add", "other", &text("a", 10)]);
    send(&cluster, &files, 0..35);
    let history = cluster.results("q", "jsonl");
    let (mut one, mut all) = (watch(&cluster, "q", "now"), watch(&cluster, "q*", "now"));

    // In the same query group, in a new one, and with no rows.
    for (count, (text, row_count)) in (1..).zip([(text("b", 10), 7), (text("b", 20), 14), (text("c", 20), 0)]) {
        cluster.cli.ok(&["query", "replace", "q", &text]);
        let shown = rows(one.wait_for_lines(count + 1).lines().last().unwrap());
        assert_eq!(shown.as_array().unwrap().len(), row_count, "{text}");
        assert_eq!(rows(all.wait_for_lines(count).lines().last().unwrap()), shown);
        assert!(row_count == 0 || rows(&current(&cluster, "q")) == shown);
    }
    assert_same(&cluster.results("q", "jsonl"), &history);
    assert_eq!((one.line_count(), all.line_count()), (4, 3));
}

#[test]
fn a_prefix_can_begin_with_the_current_results() {
    let (trips, cluster) = (Trips::generated(1000), Cluster::start(&gridtide(), &[]));
    let graph = |emission: &str, subject: &str| {
        format!("SELECT {emission} ?o FROM STREAM <s> [RANGE 10s STEP 10s] {{ <urn:{subject}> <urn:p> ?o }}")
    };
    let maker = "REGISTER STREAM made AS CONSTRUCT { ?s ?p ?o } FROM STREAM <s> [RANGE 10s STEP 10s] { ?s ?p ?o }";
    let (first, second, changes) = (graph("", "a"), graph("", "b"), graph("ISTREAM", "a"));
    let texts = ["routes(k=2)", "routes(k=4)", "areas", &first, maker, &changes, &second];
    let names: Vec<String> = (0..texts.len()).map(|number| format!("q{number}")).collect();
    for (name, text) in names.iter().zip(texts).take(6) {
        cluster.cli.ok(&["query", "add", name, text]);
    }
    cluster.cli.ok(&["send", &trips.path]);
    send(&cluster, &trips, 0..35);
    // This one comes after its query group's last instant.
    cluster.cli.ok(&["query", "add", &names[6], texts[6]]);

    let opening = cluster
        .cli
        .ok(&["query", "watch", "q*", "--from", "current", "--until-caught-up"]);
    let mut opening: Vec<&str> = opening.lines().collect();
    opening.sort_unstable();
    let each: String = names.iter().map(|name| current(&cluster, name)).collect();
    assert_eq!(
        opening.iter().map(|line| rows(line)).collect::<Vec<_>>(),
        each.lines().map(rows).collect::<Vec<_>>()
    );
    assert_eq!((opening.len(), current(&cluster, "q*")), (6, String::new()));
}

#[test]
fn a_display_gets_the_last_result_before_a_pause() {
    let (files, (cluster, http)) = (Trips::new(String::new()), start(&[]));
    cluster.cli.ok(&[
        "query",
        "add",
        "q",
        "SELECT ?o FROM STREAM <s> [ELEMENTS 1] { ?s <urn:p> ?o }",
    ]);
    send(&cluster, &files, 0..5);
    cluster.cli.ok(&["query", "pause", "q"]);
    cluster.cli.ok(&["query", "resume", "q"]);
    assert!(
        http.get("/queries/q/results?from=start&untilCaughtUp&latest")
            .body
            .contains("urn:4")
    );
}

#[test]
fn a_current_result_that_retention_has_taken_is_a_gap_and_ends_no_subscription() {
    let (files, cluster) = (
        Trips::new(String::new()),
        Cluster::start(&gridtide(), &["--segment-size", "4KiB"]),
    );
    let text =
        |subject: &str| format!("SELECT ?o FROM STREAM <s> [RANGE 30s STEP 10s] {{ <urn:{subject}> <urn:p> ?o }}");
    cluster.cli.ok(&["stream", "create", "s", "--retain-bytes", "1"]);
    cluster.cli.ok(&["query", "add", "q-old", &text("a")]);
    for first in (0..65).step_by(5) {
        // Each batch fills a segment.
        let filler: String = (0..1500u64)
            .map(|n| format!("{:x}", n * 2_654_435_761 % 4_294_967_291))
            .collect();
        let events = quads(first..first + 5, |n| {
            format!("<urn:a> <urn:p> <urn:{n}>\n<urn:a> <urn:q> \"{filler}\"")
        });
        cluster
            .cli
            .ok(&["send", "--stream", &format!("s={}", files.file("part.nq", events))]);
    }
    wait_for("the log to shrink", || {
        (cluster.status()["streams"][0]["retained_after"].as_u64() >= Some(15)).then_some(())
    });
    cluster.cli.ok(&["query", "add", "q-new", &text("b")]);
    for (name, results) in [("q-new", 0), ("q*", 1)] {
        let watcher = cluster
            .cli
            .spawn(&["query", "watch", name, "--from", "current", "--until-caught-up"]);
        let (printed, said) = watcher.end_with(0);
        assert!(
            printed.lines().count() == results && said.contains("query q-new is left out"),
            "{printed}{said}"
        );
    }
}

#[test]
fn a_prefix_is_told_once_of_each_query_that_fails() {
    let (files, cluster) = (
        Trips::new(String::new()),
        Cluster::start(&gridtide(), &["--query-memory", "2MB"]),
    );
    let product = |subject: &str, range: u32| {
        format!("SELECT * FROM STREAM <s> [RANGE {range}s STEP 100s] {{ <urn:{subject}> ?p ?x . ?b ?q ?y . ?c ?r ?z }}")
    };
    // One is alone in its query group, and one shares its query group with a query that goes on.
    for (name, text) in [
        ("q-alone", product("a", 100)),
        ("q-shared", product("a", 99)),
        ("q-fine", product("none", 99)),
    ] {
        cluster.cli.ok(&["query", "add", name, &text]);
    }
    let live = watch(&cluster, "q*", "now");
    send(&cluster, &files, 0..101);
    let times_told =
        |said: String| ["alone", "shared"].map(|name| said.matches(&format!("q-{name} has failed")).count());
    wait_for("the failures", || (times_told(live.stderr()) == [1, 1]).then_some(()));
    for (from, times) in [("start", 1), ("now", 0)] {
        let watcher = cluster
            .cli
            .spawn(&["query", "watch", "q*", "--from", from, "--until-caught-up"]);
        assert_eq!(times_told(watcher.end_with(0).1), [times; 2]);
    }
}
