//! Real processes die and freeze while the real day is being sent. Subscribers must not be able to tell.

use crate::support::{Trips, Watchers, gridtide};
use gridtide_testkit::{Cluster, Signal, signal, wait_for};

const REPLICATED: [&str; 6] = ["--coordinators", "3", "--ingests", "3", "--workers", "3"];

fn wait_for_position(cluster: &Cluster, position: u64) {
    wait_for("the stream to move on", || (cluster.position() >= position).then_some(()));
}

/// Does `harm` early in the day, while the sender is still at work.
fn survive(harm: impl FnOnce(&mut Cluster)) {
    let (trips, mut cluster) = (Trips::real_day(), Cluster::start(&gridtide(), &REPLICATED));
    // They are told of the leader alone.
    let cli = gridtide().with_server(&cluster.busy("coordinator").address);
    let watchers = Watchers::start(&cli);
    let mut sender = cli.spawn(&["send", &trips.path, "--end", "--rate", "60000"]);
    wait_for_position(&cluster, 50_000);
    assert!(!sender.has_ended());
    harm(&mut cluster);
    sender.succeed();
    watchers.assert_exact(&cluster.cli, &trips);
    assert_eq!(cluster.position(), trips.len() as u64);
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn a_worker_is_killed() {
    survive(|cluster| cluster.kill(&cluster.busy("worker")));
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn the_leading_coordinator_is_killed() {
    survive(|cluster| cluster.kill(&cluster.busy("coordinator")));
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn the_leading_ingest_node_is_lost_with_its_folder_and_replaced_so_that_another_can_be() {
    survive(|cluster| {
        let lost = cluster.busy("ingest");
        cluster.kill(&lost);
        std::fs::remove_dir_all(&lost.data).unwrap();
        let replacement = cluster.add("ingest", &lost.data);
        cluster.wait_until(&replacement, |listed| listed["voter"] == true);
        cluster.wait_until(&lost, |listed| listed["voter"] == false);
        cluster.cli.ok(&["node", "remove", &lost.id]);
        cluster.kill(&cluster.of_role("ingest")[0]);
    });
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn everything_is_killed_at_once() {
    survive(|cluster| {
        let nodes = cluster.nodes.clone();
        cluster.kill_all();
        cluster.revive(&nodes);
    });
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn each_kind_of_leader_is_frozen_past_the_timeout_and_thawed() {
    for role in ["worker", "coordinator", "ingest"] {
        survive(|cluster| {
            let frozen = cluster.busy(role);
            signal(frozen.pid, Signal::STOP);
            cluster.wait_until(&frozen, |listed| listed["alive"] == false);
            wait_for_position(cluster, (cluster.position() + 20_000).min(370_000));
            signal(frozen.pid, Signal::CONT);
            cluster.wait_until(&frozen, |listed| listed["alive"] == true);
        });
    }
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn workers_join_and_drain() {
    survive(|cluster| {
        let (leaving, joining) = (cluster.busy("worker"), cluster.add("worker", "worker-4".as_ref()));
        cluster.wait_until(&joining, |listed| listed["shards"] != 0);
        cluster.cli.ok(&["node", "drain", &leaving.id]);
        cluster.wait_until(&leaving, |listed| listed["shards"] == 0 && listed["drained"] == true);
    });
}

#[test]
fn a_killed_sender_continues_where_it_stopped() {
    let (clean, cluster) = (Trips::generated(40_000), Cluster::start(&gridtide(), &[]));
    let trips = Trips::new(clean.rows.replacen('\n', "\nno trip\n", 2));
    let watchers = Watchers::start(&cluster.cli);
    let send = ["send", &trips.path, "--producer", "nightly"];
    let sender = cluster.cli.spawn(&[&send[..], &["--rate", "2000"]].concat());
    wait_for_position(&cluster, 500);
    drop(sender);
    assert!(cluster.cli.fails(1, &["send", &clean.part(1..40_000), "--producer", "nightly"]).contains("other input"));
    for _ in 0..2 {
        assert!(cluster.cli.spawn(&send).end_with(0).1.contains("continuing after"));
    }
    watchers.assert_exact(&cluster.cli, &clean);
    let stream = cluster.cli.json(&["stream", "show", "trips"]);
    assert_eq!([&stream["accepted"], &stream["rejected"]["late"], &stream["rejected"]["unreadable"]], [40_000, 0, 2]);
}
