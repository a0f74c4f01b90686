//! Coordinators share the query groups, and each of them serves every client.

use crate::monitoring::value;
use crate::support::{Feed, Trips, assert_same, gridtide, wait_for_position};
use gridtide_testkit::{Cluster, Gridtide, Node, Process, wait_for};

const GROUPS: usize = 6;

/// The names and texts of queries that share nothing.
fn queries() -> impl Iterator<Item = (String, String)> {
    (0..GROUPS).map(|number| (format!("q{number}"), format!("routes(window={}m)", 10 + number)))
}

fn through(node: &Node) -> Gridtide {
    gridtide().with_server(&node.address)
}

fn owned_groups(node: &Node) -> Option<usize> {
    value(node, "owned_query_groups").map(|count| count as usize)
}

fn wait_for_even_shares(coordinators: &[Node]) {
    let share = Some(GROUPS / coordinators.len());
    wait_for("the coordinators to own as many groups", || {
        coordinators
            .iter()
            .all(|node| owned_groups(node) == share)
            .then_some(())
    });
}

/// Registers the queries, each through one of the coordinators, and at once watches it through the next.
fn watch_all(coordinators: &[Node]) -> Vec<Process> {
    let watch = |(number, (name, text)): (usize, (String, String))| {
        let nth = |number: usize| through(&coordinators[number % coordinators.len()]);
        nth(number).ok(&["query", "add", &name, &text]);
        nth(number + 1).spawn(&["query", "watch", &name, "--from", "start"])
    };
    queries().enumerate().map(watch).collect()
}

#[track_caller]
fn assert_exact(watchers: Vec<Process>, trips: &Trips) {
    for (mut watcher, (name, text)) in watchers.into_iter().zip(queries()) {
        let expected = trips.results(&name, &text);
        assert_same(&watcher.wait_for_lines(expected.lines().count()), &expected);
    }
}

#[test]
fn groups_are_shared_evenly_and_pass_to_the_others_when_their_owner_dies() {
    let trips = Trips::generated(12_000);
    let mut cluster = Cluster::start(&gridtide(), &["--coordinators", "3"]);
    let coordinators = cluster.of_role("coordinator");
    let watchers = watch_all(&coordinators);
    wait_for_even_shares(&coordinators);

    let leader = cluster.busy("coordinator");
    let follower = coordinators.iter().find(|node| node.id != leader.id).unwrap();
    let feed = Feed::start(&through(follower), &trips);
    wait_for_position(&cluster, trips.len() / 8);
    cluster.kill(follower);
    wait_for_even_shares(&cluster.of_role("coordinator"));
    feed.finish();
    assert_exact(watchers, &trips);
}

#[test]
fn every_coordinator_gives_the_history_of_every_group() {
    let trips = Trips::generated(3000);
    let cluster = Cluster::start(&gridtide(), &["--coordinators", "3"]);
    for (name, text) in queries() {
        cluster.cli.ok(&["query", "add", &name, &text]);
    }
    cluster.cli.ok(&["send", &trips.path, "--end"]);
    for (name, text) in queries() {
        let expected = trips.results(&name, &text);
        for coordinator in cluster.of_role("coordinator") {
            let watch = ["query", "watch", &name, "--from", "start", "--until-caught-up"];
            assert_same(&through(&coordinator).ok(&watch), &expected);
        }
    }
}

#[test]
fn a_coordinator_without_a_vote_takes_over_groups_and_hands_them_back() {
    let trips = Trips::generated(12_000);
    let mut cluster = Cluster::start(&gridtide(), &[]);
    let voter = cluster.busy("coordinator");
    cluster.cli = cluster.cli.with_variable("GRIDTIDE_NON_VOTING", "true");
    let helper = cluster.add("coordinator", "helper".as_ref());
    let coordinators = [voter.clone(), helper.clone()];
    let watchers = watch_all(&coordinators);
    wait_for("the newcomer to own a group", || {
        owned_groups(&voter).filter(|owned| (1..GROUPS).contains(owned))
    });
    let is_helpers = |name: &str| {
        let explained = cluster.cli.ok(&["query", "explain", name]);
        explained.contains(&format!("\nowned by     {}\n", helper.id))
    };
    assert!(queries().into_iter().any(|(name, _)| is_helpers(&name)));
    let status = cluster.cli.ok(&["status"]);
    let is_marked = |line: &str| line.contains(&helper.id) && line.ends_with("non-voting");
    assert!(status.lines().any(is_marked), "{status}");
    let refusal = cluster.cli.fails(1, &["node", "drain", &voter.id]);
    assert!(refusal.contains("without --non-voting"), "{refusal}");

    let feed = Feed::start(&through(&helper), &trips);
    wait_for_position(&cluster, trips.len() / 8);
    cluster.wait_until(&helper, |listed| listed["voter"] == false);
    cluster.cli.ok(&["node", "drain", &helper.id]);
    cluster.wait_until(&helper, |listed| listed["drained"] == true);
    assert_eq!(owned_groups(&voter), Some(GROUPS));
    // One of two voters could not be lost like this.
    cluster.kill(&helper);
    cluster.cli.ok(&["node", "remove", &helper.id]);
    feed.finish();
    assert_exact(watchers, &trips);
}

#[test]
fn a_query_that_is_tied_to_a_subscription_on_a_follower_lasts_as_long_as_that() {
    let trips = Trips::generated(2000);
    let cluster = Cluster::start(&gridtide(), &["--coordinators", "3"]);
    let leader = cluster.busy("coordinator");
    let coordinators = cluster.of_role("coordinator");
    let follower = through(coordinators.iter().find(|node| node.id != leader.id).unwrap());
    let count = || cluster.cli.json(&["query", "list"]).as_array().unwrap().len();
    follower.ok(&["send", &trips.part(0..1000)]);

    let mut held = follower.spawn(&["query", "watch", "held", "--query", "routes"]);
    held.wait_for_lines(1);
    // This one is let go later than the other began, so its end shows that the other has outlasted the grace.
    follower.ok(&["query", "watch", "brief", "--query", "areas", "--until-caught-up"]);
    wait_for("the brief one to go", || (count() == 1).then_some(()));
    follower.ok(&["send", &trips.part(1000..2000)]);
    held.wait_for_lines(2);
    drop(held);
    wait_for("the held one to go", || (count() == 0).then_some(()));
}
