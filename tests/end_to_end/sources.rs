//! Streams that merge named sources by time.

use crate::rest::start;
use crate::support::{assert_same, gridtide, text};
use gridtide_testkit::{Cluster, wait_for};
use serde_json::Value;
use std::path::Path;

pub const BUSIEST: &str = "SELECT shop, count(*) AS orders, sum(price) AS total FROM orders [RANGE 10m STEP 1m] GROUP BY shop ORDER BY total DESC, shop LIMIT 3";

/// An order as a line of JSON, this many seconds into 2024.
pub fn order(second: usize, shop: usize) -> String {
    let (day, hour, minute) = (1 + second / 86_400, second / 3600 % 24, second / 60 % 60);
    let time = format!("2024-01-{day:02}T{hour:02}:{minute:02}:{:02}Z", second % 60);
    format!(
        r#"{{"at":"{time}","shop":"shop-{shop}","price":{}.5}}"#,
        second * 7 % 40
    )
}

/// The orders of several sources, each of which begins three hours after the one before and has two a second.
pub fn staggered_orders(sources: usize, each: usize) -> Vec<Vec<String>> {
    let of_source = |source: usize| {
        (0..each)
            .map(|number| order(source * 3 * 3600 + number / 2, (number + source) % 7))
            .collect()
    };
    (0..sources).map(of_source).collect()
}

pub fn write_lines(folder: &Path, name: &str, lines: &[String]) -> String {
    std::fs::write(folder.join(name), lines.join("\n") + "\n").unwrap();
    text(&folder.join(name))
}

/// What `run` makes of the sources' orders in one file, by time and then by source.
pub fn merged_results(sources: &[Vec<String>]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut merged = sources.concat();
    merged.sort_by_key(|line| line.split('"').nth(3).unwrap().to_owned());
    let file = write_lines(folder.path(), "merged.jsonl", &merged);
    gridtide().ok(&["run", &file, "--query", BUSIEST, "--name", "busiest"])
}

#[track_caller]
pub fn wait_for_stream(cluster: &Cluster, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let mut last = Value::Null;
    wait_for(&format!("a change in stream {name}"), || {
        let stream = cluster.cli.json(&["stream", "show", name, "--retry-for", "60s"]);
        if stream != last {
            // The output of a test shows only if it fails.
            println!(
                "{} {} {} {}",
                stream["accepted"], stream["held"], stream["waits_for"], stream["rejected"]
            );
            last = stream.clone();
        }
        Some(stream).filter(&is_wanted)
    })
}

/// How many events the stream's log has.
pub fn logged(stream: &Value) -> usize {
    let rejected = stream["rejected"].as_object().unwrap().values();
    let counts = rejected.chain([&stream["accepted"], &stream["held"]]);
    counts.map(|count| count.as_u64().unwrap() as usize).sum()
}

#[test]
fn two_files_at_once_lose_nothing_and_the_faster_is_held_back_through_a_failover() {
    let mut cluster = Cluster::start(&gridtide(), &["--ingests", "3", "--segment-size", "300kB"]);
    let folder = tempfile::tempdir().unwrap();
    let sources = staggered_orders(2, 150_000);
    let [north, south] = [0, 1].map(|source| write_lines(folder.path(), &format!("{source}.jsonl"), &sources[source]));
    let create = [
        "stream",
        "create",
        "orders",
        "--sources",
        "north,south",
        "--time-column",
        "at",
    ];
    cluster.cli.ok(&create);
    cluster.cli.ok(&["query", "add", "busiest", BUSIEST]);
    let send = |file: &str, producer: &str| {
        cluster.cli.spawn(&[
            "send",
            "--stream",
            &format!("orders={file}"),
            "--producer",
            producer,
            "--end",
        ])
    };

    let ahead = send(&south, "south");
    wait_for("the faster source to be held back", || {
        ahead.stderr().contains("waits for its source north").then_some(())
    });
    let stream = wait_for_stream(&cluster, "orders", |stream| stream["waits_for"] == "north");
    assert!(
        stream["accepted"] == 0 && logged(&stream) < sources[1].len(),
        "{stream}"
    );

    let behind = send(&north, "north/monday");
    wait_for_stream(&cluster, "orders", |stream| stream["accepted"] != 0);
    cluster.kill(&cluster.busy("ingest"));
    ahead.succeed();
    behind.succeed();
    let expected = merged_results(&sources);
    assert_same(&cluster.results("busiest", "jsonl"), &expected);
    cluster.stop();
    assert_same(&gridtide().ok(&["run", "--replay", cluster.folder()]), &expected);
}

#[test]
fn a_silent_source_stops_counting_and_one_that_ends_does_at_once() {
    let (cluster, http) = start(&[]);
    http.put("/streams/orders?sources=a,b,c&timeColumn=at", "").json();
    http.post("/streams/orders?source=a", [order(1, 0), order(4, 0)].join("\n"))
        .json();
    http.post("/streams/orders?source=b", [order(2, 0), order(9, 0)].join("\n"))
        .json();
    http.post("/streams/orders?source=d", order(3, 0))
        .is_refusal(400, "has no source");
    // A source's first event waits a moment for others to vouch for it.
    let stream = wait_for_stream(&cluster, "orders", |stream| stream["waits_for"] == "c");
    assert_eq!((&stream["accepted"], &stream["held"]), (&0.into(), &4.into()));

    let end = ["send", "--stream", "orders=/dev/null", "--producer", "c", "--end"];
    cluster.cli.ok(&end);
    wait_for_stream(&cluster, "orders", |stream| {
        stream["waits_for"] == "a" && stream["accepted"] == 3
    });
    cluster.cli.ok(&["stream", "set", "orders", "--idle-timeout", "1s"]);
    let stream = wait_for_stream(&cluster, "orders", |stream| stream["accepted"] == 4);
    assert!(stream["waits_for"].is_null() && logged(&stream) == 4, "{stream}");
}

#[test]
fn sources_that_are_taken_away_release_their_events_and_a_bad_name_is_refused() {
    let (cluster, http) = start(&[]);
    for (names, problem) in [("a,a", "a is given twice"), ("a/b", "sources: ")] {
        assert!(
            cluster
                .cli
                .fails(1, &["stream", "create", "orders", "--sources", names])
                .contains(problem)
        );
    }
    cluster.cli.ok(&["stream", "create", "orders", "--sources", "a, b"]);
    http.post("/streams/orders?source=b", order(1, 0)).json();
    cluster.cli.ok(&["stream", "set", "orders", "--sources", ""]);
    let stream = wait_for_stream(&cluster, "orders", |stream| stream["accepted"] == 1);
    assert_eq!(stream["settings"]["sources"], serde_json::json!([]));
}
