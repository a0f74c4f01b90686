//! Snapshots of long windows.

use crate::support::{Trips, assert_same, gridtide, quads, text};
use gridtide_testkit::{Cluster, Node, wait_for};
use std::time::Duration;

const QUERY: &str = "PREFIX org: <http://www.w3.org/ns/org#> SELECT ISTREAM ?org (COUNT(?person) AS ?n) \
    FROM STREAM <s> [RANGE 2d STEP 1m] { ?org org:hasMember ?person } GROUP BY ?org HAVING(COUNT(?person) > 2)";

/// The files with their states.
fn snapshots(node: &Node) -> Vec<String> {
    let files = node
        .data
        .join("snapshots")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| text(&entry.path()));
    files
        .filter(|path| path.contains("about-"))
        .map(|path| path.replace("about-", "state-"))
        .collect()
}

/// Kills a worker once the others' heartbeats have told the coordinator of the copies that are on their disks.
fn kill_after_heartbeats(cluster: &mut Cluster, worker: &Node) {
    std::thread::sleep(Duration::from_secs(1));
    cluster.kill(worker);
}

/// The worker that runs the query, once it and one other have one snapshot each.
fn settled_worker(cluster: &Cluster) -> Node {
    wait_for("two copies of one snapshot", || {
        let (mut holders, plan) = (cluster.of_role("worker"), cluster.cli.ok(&["query", "explain", "q"]));
        holders.retain(|node| !snapshots(node).is_empty());
        let is_settled = holders.len() == 2 && holders.iter().all(|node| snapshots(node).len() == 1);
        holders.into_iter().find(|node| is_settled && plan.contains(&node.id))
    })
}

#[test]
fn a_query_goes_on_from_a_snapshot_when_its_worker_dies_and_from_the_log_when_that_is_damaged() {
    let (quads, files) = (
        gridtide().ok(&["generate", "registry", "--count", "900"]),
        Trips::new(String::new()),
    );
    let lines: Vec<&str> = quads.split_inclusive('\n').collect();
    let part = |(lines, number): (&[&str], u32)| format!("s={}", files.file(&format!("{number}.nq"), lines.concat()));
    let parts: Vec<String> = lines.chunks(lines.len() / 3).zip(0..).map(part).collect();
    let flags = ["--workers", "3", "--snapshot-above", "1000"];
    let mut cluster = Cluster::start(&gridtide().with_variable("GRIDTIDE_LOG", "info"), &flags);
    cluster.cli.ok(&["query", "add", "q", QUERY]);
    let mut watcher = cluster.cli.spawn(&["query", "watch", "q", "--from", "start"]);
    // A job that finds all events in the log may be through them before a snapshot is due.
    cluster.results("q", "jsonl");

    cluster.cli.ok(&["send", "--stream", &parts[0], "--rate", "300"]);
    let worker = settled_worker(&cluster);
    kill_after_heartbeats(&mut cluster, &worker);
    wait_for("the snapshot to be used", || {
        cluster.log().contains("continues from a snapshot").then_some(())
    });
    cluster.cli.ok(&["send", "--stream", &parts[1]]);
    cluster.results("q", "jsonl");
    assert!(!cluster.log().contains("of no use"));

    let worker = settled_worker(&cluster);
    cluster
        .of_role("worker")
        .iter()
        .flat_map(snapshots)
        .for_each(|state| std::fs::write(state, "damaged").unwrap());
    kill_after_heartbeats(&mut cluster, &worker);
    cluster.cli.ok(&["send", "--stream", &parts[2], "--end"]);
    let whole = format!("s={}", files.file("whole.nq", &quads));
    let expected = gridtide().ok(&["run", "--stream", &whole, "--query", QUERY, "--name", "q"]);
    assert_same(&watcher.wait_for_lines(expected.lines().count()), &expected);
    assert!(expected.lines().count() > 10 && cluster.log().contains("its snapshot is of no use"));

    cluster.cli.ok(&["query", "remove", "q"]);
    wait_for("the snapshots to go", || {
        cluster
            .of_role("worker")
            .iter()
            .all(|node| snapshots(node).is_empty())
            .then_some(())
    });
}

#[test]
fn a_restart_uses_a_snapshot_and_a_restore_does_not_use_one_of_the_abandoned_history() {
    let query = "SELECT ?o (COUNT(*) AS ?n) FROM STREAM <s> [RANGE 2d STEP 1m] { ?s <urn:p> ?o } GROUP BY ?o";
    let files = Trips::new(String::new());
    let events = |tag: &str, seconds| quads(seconds, |second| format!("<urn:{tag}:{second}> <urn:p> <urn:{tag}>"));
    let send = |cluster: &Cluster, events: &str| {
        // A snapshot is taken between two batches.
        let lines: Vec<&str> = events.split_inclusive('\n').collect();
        let mut results = String::new();
        for part in lines.chunks(lines.len() / 2) {
            cluster.cli.ok(&[
                "send",
                "--stream",
                &format!("s={}", files.file("part.nq", part.concat())),
            ]);
            results = cluster.results("q", "jsonl");
        }
        results
    };
    let copy = |from: &str, to: &str| {
        assert!(
            std::process::Command::new("cp")
                .args(["-r", from, to])
                .status()
                .unwrap()
                .success()
        );
    };
    let flags = ["--workers", "2", "--snapshot-above", "100"];
    let mut cluster = Cluster::start(&gridtide().with_variable("GRIDTIDE_LOG", "info"), &flags);
    cluster.cli.ok(&["query", "add", "q", query]);
    let (first, lost, new) = (
        events("first", 0..1000),
        events("lost", 1000..2000),
        events("new", 1000..3000),
    );
    send(&cluster, &first);
    let old_snapshots = snapshots(&settled_worker(&cluster));
    cluster.stop();
    let folders = ["coordinator", "ingest"].map(|role| text(&cluster.of_role(role)[0].data));
    let backup = |folder: &str| text(&files.folder.path().join(folder.rsplit('/').next().unwrap()));
    for folder in folders.iter() {
        copy(folder, &backup(folder));
    }

    cluster.launch();
    send(&cluster, &lost);
    assert!(cluster.log().contains("continues from a snapshot"));
    wait_for("a newer snapshot", || {
        (snapshots(&settled_worker(&cluster)) != old_snapshots).then_some(())
    });
    cluster.stop();
    // The workers keep their folders, but are kept from discarding what they have until the stream has passed it.
    let stores: Vec<String> = cluster
        .of_role("worker")
        .iter()
        .map(|node| text(&node.data.join("snapshots")))
        .collect();
    let kept = backup("kept");
    copy(&stores[0], &kept);
    for folder in &folders {
        std::fs::remove_dir_all(folder).unwrap();
        copy(&backup(folder), folder);
    }
    cluster.launch();
    send(&cluster, &new);
    cluster.stop();
    for store in &stores {
        std::fs::remove_dir_all(store).unwrap();
        copy(&kept, store);
    }
    cluster.launch();
    let last = events("last", 3000..3200);
    let whole = format!("s={}", files.file("whole.nq", first + &new + &last));
    send(&cluster, &last);
    // The history would be recomputed from the log, whatever the snapshots hold.
    let current = cluster.cli.ok(&["query", "watch", "q", "--until-caught-up"]);
    let expected = gridtide().ok(&["run", "--stream", &whole, "--query", query, "--name", "q"]);
    assert!(current.contains("urn:last") && expected.contains(&current), "{current}");
}

#[test]
fn cell_queries_go_on_from_the_snapshots_of_all_workers_when_one_dies() {
    let queries = [
        ("r", "routes(window=all)"),
        ("a", "areas(profit_window=2h, empty_window=10m)"),
    ];
    let trips = Trips::generated(12_000);
    let flags = ["--workers", "3", "--snapshot-above", "100"];
    let mut cluster = Cluster::start(&gridtide().with_variable("GRIDTIDE_LOG", "info"), &flags);
    let watchers = queries.map(|(name, query)| {
        cluster.cli.ok(&["query", "add", name, query]);
        cluster.cli.spawn(&["query", "watch", name, "--from", "start"])
    });
    cluster.cli.ok(&["send", &trips.part(0..6000)]);
    // Each query has a snapshot of three parts, and each part is on two workers.
    wait_for("the copies", || {
        let parts: Vec<String> = cluster.of_role("worker").iter().flat_map(snapshots).collect();
        let mut ids: Vec<&str> = parts.iter().map(|path| path.rsplit('-').next().unwrap()).collect();
        ids.sort_unstable();
        let copies: Vec<usize> = ids.chunk_by(|one, next| one == next).map(<[_]>::len).collect();
        (copies == [2; 6]).then_some(())
    });

    let victim = cluster.of_role("worker")[0].clone();
    kill_after_heartbeats(&mut cluster, &victim);
    cluster.cli.ok(&["send", &trips.part(6000..12_000), "--end"]);
    for (mut watcher, (name, query)) in watchers.into_iter().zip(queries) {
        let expected = trips.results(name, query);
        assert_same(&watcher.wait_for_lines(expected.lines().count()), &expected);
    }
    let log = cluster.log();
    assert!(
        log.matches("continues from a snapshot at cursor").count() >= 2 && !log.contains("of no use"),
        "{log}"
    );
}
