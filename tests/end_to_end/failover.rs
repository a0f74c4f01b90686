//! Real processes die and freeze while trips are being sent. Subscribers must not be able to tell.

use crate::support::{Feed, Trips, Watchers, gridtide, wait_for_position};
use gridtide_testkit::{Cluster, Signal, signal};

const REPLICATED: [&str; 6] = ["--coordinators", "3", "--ingests", "3", "--workers", "3"];

/// Makes two tests of each scenario: one on generated trips, and one on the real day.
macro_rules! on_both_inputs {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use crate::support::Trips;

            #[test]
            fn on_generated_trips() {
                super::$scenario(&Trips::generated(30_000));
            }

            #[test]
            #[ignore = "needs GRIDTIDE_TEST_DATA"]
            fn on_the_real_day() {
                super::$scenario(&Trips::real_day());
            }
        }
    )*};
}

on_both_inputs!(
    a_worker_is_killed,
    the_leading_coordinator_is_killed,
    the_leading_ingest_node_is_lost_with_its_folder_and_replaced_so_that_another_can_be,
    everything_is_killed_at_once,
    each_kind_of_leader_is_frozen_past_the_timeout_and_thawed,
    workers_join_and_drain,
);

/// Does `harm` early in the input, while the sender is still at work.
fn survive(trips: &Trips, harm: impl FnOnce(&mut Cluster)) {
    let mut cluster = Cluster::start(&gridtide(), &REPLICATED);
    // The clients are told of the leader alone.
    let cli = gridtide().with_server(&cluster.busy("coordinator").address);
    let watchers = Watchers::start(&cli);
    let feed = Feed::start(&cli, trips);
    wait_for_position(&cluster, trips.len() / 8);
    harm(&mut cluster);
    feed.finish();
    watchers.assert_exact(&cluster.cli, trips);
    assert_eq!(cluster.position(), trips.len() as u64);
}

fn a_worker_is_killed(trips: &Trips) {
    survive(trips, |cluster| cluster.kill(&cluster.busy("worker")));
}

fn the_leading_coordinator_is_killed(trips: &Trips) {
    survive(trips, |cluster| cluster.kill(&cluster.busy("coordinator")));
}

fn the_leading_ingest_node_is_lost_with_its_folder_and_replaced_so_that_another_can_be(trips: &Trips) {
    survive(trips, |cluster| {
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

fn everything_is_killed_at_once(trips: &Trips) {
    survive(trips, |cluster| {
        let nodes = cluster.nodes.clone();
        cluster.kill_all();
        cluster.revive(&nodes);
    });
}

fn each_kind_of_leader_is_frozen_past_the_timeout_and_thawed(trips: &Trips) {
    for role in ["worker", "coordinator", "ingest"] {
        survive(trips, |cluster| {
            let frozen = cluster.busy(role);
            signal(frozen.pid, Signal::STOP);
            cluster.wait_until(&frozen, |listed| listed["alive"] == false);
            wait_for_position(
                cluster,
                (cluster.position() as usize + trips.len() / 20).min(trips.len() * 3 / 4),
            );
            signal(frozen.pid, Signal::CONT);
            cluster.wait_until(&frozen, |listed| listed["alive"] == true);
        });
    }
}

fn workers_join_and_drain(trips: &Trips) {
    survive(trips, |cluster| {
        let (leaving, joining) = (cluster.busy("worker"), cluster.add("worker", "worker-4".as_ref()));
        cluster.wait_until(&joining, |listed| listed["shards"] != 0);
        cluster.cli.ok(&["node", "drain", &leaving.id]);
        cluster.wait_until(&leaving, |listed| listed["shards"] == 0 && listed["drained"] == true);
    });
}

#[test]
fn a_node_whose_process_has_ended_is_replaced_without_waiting_for_the_timeout() {
    let trips = Trips::generated(4000);
    let mut cluster = Cluster::start(&gridtide(), &[&REPLICATED[..], &["--failure-timeout", "60s"]].concat());
    let watchers = Watchers::start(&cluster.cli);
    cluster.cli.ok(&["send", &trips.part(0..1000)]);
    for (role, first) in [("worker", 1000), ("ingest", 2000), ("coordinator", 3000)] {
        let victim = cluster.busy(role);
        cluster.kill(&victim);
        cluster
            .cli
            .ok(&["send", &trips.part(first..first + 1000), "--retry-for", "20s"]);
    }
    // The new leader did not lead when the first two ended.
    let status = cluster.status();
    let nodes = status["nodes"].as_array().unwrap();
    assert_eq!(
        nodes.iter().filter(|node| node["alive"] == false).count(),
        3,
        "{status}"
    );
    watchers.assert_exact(&cluster.cli, &trips);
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
    assert!(
        cluster
            .cli
            .fails(1, &["send", &clean.part(1..40_000), "--producer", "nightly"])
            .contains("other input")
    );
    for _ in 0..2 {
        assert!(cluster.cli.spawn(&send).end_with(0).1.contains("continuing after"));
    }
    watchers.assert_exact(&cluster.cli, &clean);
    let stream = cluster.cli.json(&["stream", "show", "trips"]);
    assert_eq!(
        [
            &stream["accepted"],
            &stream["rejected"]["late"],
            &stream["rejected"]["unreadable"]
        ],
        [40_000, 0, 2]
    );
}
