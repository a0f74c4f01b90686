//! Founding a cluster by hand, and changing its nodes.

use crate::support::{Trips, Watchers, gridtide, text};
use gridtide_testkit::{Cluster, Gridtide, Process, wait_for};
use std::path::Path;

fn start(role: &str, data: &Path, join: &[&str]) -> (Process, String) {
    start_with(&gridtide(), role, data, join)
}

fn start_with(cli: &Gridtide, role: &str, data: &Path, join: &[&str]) -> (Process, String) {
    let join: Vec<&str> = join.iter().flat_map(|address| ["--join", *address]).collect();
    let process = cli.spawn(&[&[role, "--data", &text(data), "--listen", "127.0.0.1:0"], &join[..]].concat());
    let address = wait_for("it to listen", || {
        Some(
            process
                .stderr()
                .split_once(" listens on ")?
                .1
                .lines()
                .next()?
                .to_owned(),
        )
    });
    (process, address)
}

#[test]
fn nodes_wait_for_init_and_an_emptied_coordinator_founds_no_second_cluster() {
    let trips = Trips::generated(2000);
    let folder = |name: &str| trips.folder.path().join(name);
    let (first, one) = start("coordinator", &folder("c1"), &[]);
    let (_second, two) = start("coordinator", &folder("c2"), &[&one]);
    let (_third, three) = start("coordinator", &folder("c3"), &[&one]);
    let _others = [
        start("ingest", &folder("i"), &[&two]),
        start("worker", &folder("w"), &[&three]),
    ];
    let cli = gridtide().with_server(&[&*one, &two, &three].join(","));
    assert!(cli.fails(1, &["status", "--retry-for", "0"]).contains("gridtide init"));
    assert!(
        cli.spawn(&["init"])
            .end_with(0)
            .1
            .contains("is founded. Voting coordinators: 3")
    );
    assert!(cli.spawn(&["init"]).end_with(0).1.contains("was founded before"));
    let (watchers, cluster) = (Watchers::start(&cli), cli.json(&["status"])["cluster"].clone());

    drop(first);
    let (_reborn, four) = start("coordinator", &folder("empty"), &[&two]);
    let reborn = gridtide().with_server(&four);
    assert!(reborn.spawn(&["init"]).end_with(0).1.contains("was founded before"));
    assert_eq!(reborn.json(&["status"])["cluster"], cluster);
    reborn.ok(&["send", &trips.path, "--end"]);
    watchers.assert_exact(&reborn, &trips);

    // One that cannot reach those it was told to join founds nothing either.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (_lonely, five) = start(
        "coordinator",
        &folder("lonely"),
        &[&silent.local_addr().unwrap().to_string()],
    );
    assert!(
        gridtide()
            .fails(1, &["init", "--server", &five, "--retry-for", "0"])
            .contains("all must be running")
    );
}

#[test]
fn only_a_coordinator_that_votes_founds_a_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let non_voting = gridtide().with_variable("GRIDTIDE_NON_VOTING", "true");
    let (_first, one) = start_with(&non_voting, "coordinator", &folder.path().join("c1"), &[]);
    let refusal = gridtide().fails(1, &["init", "--server", &one]);
    assert!(refusal.contains("needs one that votes"), "{refusal}");

    let (_second, two) = start("coordinator", &folder.path().join("c2"), &[&one]);
    let (_, said) = gridtide().spawn(&["init", "--server", &two]).end_with(0);
    assert!(said.contains("is founded. Voting coordinators: 1"), "{said}");
    wait_for("the one without a vote to join", || {
        let status = gridtide().with_server(&one).json(&["status"]);
        (status["nodes"].as_array()?.len() == 2).then_some(())
    });
}

#[test]
fn every_node_can_be_replaced_while_the_stream_runs() {
    let (trips, mut cluster) = (Trips::generated(8000), Cluster::start(&gridtide(), &["--workers", "1"]));
    let originals = cluster.nodes.clone();
    cluster.cli.ok(&["stream", "create", "trips"]);
    for query in crate::support::QUERIES {
        cluster.cli.ok(&["query", "add", query, query]);
    }
    assert!(
        cluster
            .cli
            .fails(1, &["node", "drain", &originals[2].id])
            .contains("no other worker")
    );
    assert!(
        cluster
            .cli
            .fails(1, &["node", "remove", &originals[2].id])
            .contains("is running")
    );
    cluster.cli.ok(&["send", &trips.part(0..2000)]);

    let successors: Vec<_> = originals
        .iter()
        .map(|node| cluster.add(&node.role, Path::new(&format!("new-{}", node.role))))
        .collect();
    cluster.cli = cluster.cli.with_server(&successors[0].address);
    let watchers = Watchers::start(&cluster.cli);
    for (node, part) in originals.iter().zip(1..) {
        let sender = cluster
            .cli
            .spawn(&["send", &trips.part(part * 2000..part * 2000 + 2000), "--rate", "2000"]);
        cluster.cli.ok(&["node", "drain", &node.address]);
        cluster.kill(node);
        cluster.cli.ok(&["node", "remove", &node.id]);
        sender.succeed();
    }
    watchers.assert_exact(&cluster.cli, &trips);
    assert_eq!(cluster.status()["nodes"].as_array().unwrap().len(), 3);
    let said = gridtide().fails(
        1,
        &[
            "worker",
            "--data",
            &text(&originals[2].data),
            "--join",
            cluster.cli.server(),
        ],
    );
    assert!(said.contains("has been removed"), "{said}");
}

#[test]
fn a_minority_of_ingest_nodes_begins_no_stream() {
    let (trips, mut cluster) = (Trips::generated(10), Cluster::start(&gridtide(), &["--ingests", "3"]));
    let down = &cluster.of_role("ingest")[1..];
    for node in down {
        cluster.kill(node);
        cluster.wait_until(node, |listed| listed["alive"] == false);
    }
    assert!(
        cluster
            .cli
            .fails(1, &["send", &trips.path, "--retry-for", "0"])
            .contains("no ingest node leads")
    );
    cluster.add("ingest", &down[0].data);
    cluster.cli.ok(&["send", &trips.path]);
    assert_eq!(cluster.position(), 10);
}
