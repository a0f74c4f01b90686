//! One observer for all queries with a prefix.

use crate::graphs::{send, trig};
use crate::observers::{wait_for_connector, without_repeats};
use crate::rest::start;
use crate::support::{Trips, cursor_of, gridtide};
use gridtide_crowd::{client, users};
use gridtide_peers::{Http, Rabbit, Receiver};
use gridtide_testkit::{Cluster, Signal, signal, wait_for};
use std::ops::Range;

const QUERY: &str = "SELECT ?o FROM STREAM <s> [ELEMENTS 1] { <a> <p> ?o }";

fn observe(cluster: &Cluster, pattern: &str, url: &str, from: &str) -> String {
    cluster
        .cli
        .ok(&["query", "observe", pattern, "--callback", url, "--from", from])
}

fn feed(cluster: &Cluster, files: &Trips, seconds: Range<u32>, padding: usize) {
    let triples: Vec<String> = seconds
        .clone()
        .map(|second| format!("<a> <p> '{second}{}'", " ".repeat(padding)))
        .collect();
    let events: Vec<(u32, &str)> = seconds.zip(triples.iter().map(String::as_str)).collect();
    send(&cluster.cli, files, "s", &events, &[]);
}

/// The cursors of a query's results at a callback, once it has the last of them. With them come those of all results.
fn delivered(cluster: &Cluster, receiver: &Receiver, path: &str, query: &str) -> (Vec<String>, Vec<String>) {
    let all: Vec<String> = cluster.results(query, "jsonl").lines().map(cursor_of).collect();
    let cursors = wait_for(&format!("the last result of {query} at {path}"), || {
        let posts = receiver
            .taken(path)
            .into_iter()
            .filter(|post| post.header("gridtide-query") == query);
        let cursors: Vec<String> = posts.map(|post| post.header("gridtide-cursor").to_owned()).collect();
        (cursors.last() == all.last()).then_some(cursors)
    });
    (cursors, all)
}

#[track_caller]
fn assert_gets_each_once(cluster: &Cluster, receiver: &Receiver, path: &str, query: &str) {
    let (cursors, all) = delivered(cluster, receiver, path, query);
    assert!(!all.is_empty() && cursors == all, "{query} at {path}: {cursors:?}");
}

#[test]
fn it_gets_every_kind_of_query_also_those_that_come_later_and_no_other() {
    let (trips, (cluster, _), receiver) = (Trips::generated(400), start(&[]), Receiver::start());
    let cli = &cluster.cli;
    cli.ok(&["query", "add", "a/graph", QUERY]);
    cli.ok(&["query", "add", "a/routes", "routes(k=2)"]);
    cli.ok(&["query", "add", "b/routes", "routes(k=3)"]);
    cli.ok(&["query", "add", "b/graph", QUERY]);
    feed(&cluster, &trips, 0..5, 0);
    cli.ok(&["send", &trips.part(0..200)]);
    let earlier = cluster.results("b/routes", "jsonl").lines().count();
    let id = observe(&cluster, "a/*", &receiver.url("/a"), "start");
    assert_eq!(observe(&cluster, "a/*", &receiver.url("/a"), "now"), id);
    observe(&cluster, "b/r*", &receiver.url("/b"), "now");

    cli.ok(&[
        "query",
        "add",
        "a/sql",
        "SELECT count(*) AS n FROM trips [RANGE 1m STEP 10s]",
    ]);
    cli.ok(&[
        "query",
        "add",
        "a/maker",
        "REGISTER STREAM made AS CONSTRUCT { <b> <p> ?o } FROM STREAM <s> [ELEMENTS 1] { <a> <p> ?o }",
    ]);
    feed(&cluster, &trips, 5..10, 0);
    cli.ok(&[
        "query",
        "replace",
        "a/graph",
        &QUERY.replace("ELEMENTS 1", "ELEMENTS 2"),
    ]);
    feed(&cluster, &trips, 10..15, 0);
    cli.ok(&["send", &trips.part(200..400)]);
    for query in ["a/graph", "a/routes", "a/sql", "a/maker"] {
        assert_gets_each_once(&cluster, &receiver, "/a", query);
    }
    let (cursors, all) = delivered(&cluster, &receiver, "/b", "b/routes");
    assert_eq!(cursors, all[earlier..]);
    assert_eq!(receiver.taken("/b").len(), cursors.len());
    assert!(
        receiver
            .taken("/a")
            .iter()
            .all(|post| post.header("gridtide-query").starts_with("a/"))
    );

    cli.ok(&["query", "remove", "a/*"]);
    assert_eq!(cli.json(&["connector", "list", "--query", "a/*"])[0]["id"], id.trim());
    let refusal = cli.fails(
        1,
        &[
            "query",
            "observe",
            "a/*",
            "--callback",
            &receiver.url("/c"),
            "--from",
            "0000000000000001",
        ],
    );
    assert!(refusal.contains("`now` or `start`"), "{refusal}");
}

#[test]
fn a_dead_one_delays_no_other_and_gets_each_result_once_when_it_is_back() {
    let (files, (cluster, _), receiver) = (Trips::new(String::new()), start(&[]), Receiver::start());
    for name in ["dead", "hang", "sound"] {
        cluster.cli.ok(&["query", "add", &format!("{name}/q"), QUERY]);
    }
    receiver.answer("/dead", 503);
    let [dead, ..] = ["dead", "hang", "sound"].map(|name| {
        observe(
            &cluster,
            &format!("{name}/*"),
            &receiver.url(&format!("/{name}")),
            "now",
        )
    });
    // More than an inbox holds.
    for part in 0..6 {
        feed(&cluster, &files, 50 * part..50 * (part + 1), 20_000);
    }
    assert_gets_each_once(&cluster, &receiver, "/sound", "sound/q");
    wait_for_connector(&cluster, &dead, |shown| {
        shown["state"] == "retrying" && shown["cursor"].is_string()
    });
    receiver.answer("/dead", 200);
    feed(&cluster, &files, 300..320, 0);
    assert_gets_each_once(&cluster, &receiver, "/dead", "dead/q");
    wait_for_connector(&cluster, &dead, |shown| {
        shown["messages"] == 320 && shown["cursor"].is_null()
    });
}

#[test]
fn neither_one_that_keeps_up_nor_one_that_is_behind_loses_a_result_when_the_leader_dies() {
    let (files, receiver) = (Trips::new(String::new()), Receiver::start());
    let mut cluster = Cluster::start(&gridtide(), &["--coordinators", "3"]);
    for name in ["dead", "sound"] {
        cluster.cli.ok(&["query", "add", &format!("{name}/q"), QUERY]);
    }
    let [dead, sound] = ["dead", "sound"].map(|name| {
        observe(
            &cluster,
            &format!("{name}/*"),
            &receiver.url(&format!("/{name}")),
            "now",
        )
    });
    feed(&cluster, &files, 0..20, 0);
    wait_for_connector(&cluster, &dead, |shown| {
        shown["messages"] == 20 && shown["cursor"].is_null()
    });
    receiver.answer("/dead", 503);
    feed(&cluster, &files, 20..40, 0);
    wait_for_connector(&cluster, &dead, |shown| shown["cursor"].is_string());
    wait_for_connector(&cluster, &sound, |shown| {
        shown["messages"] == 40 && shown["cursor"].is_null()
    });
    cluster.kill(&cluster.busy("coordinator"));
    feed(&cluster, &files, 40..60, 0);
    receiver.answer("/dead", 200);
    for name in ["dead", "sound"] {
        let (cursors, all) = delivered(&cluster, &receiver, &format!("/{name}"), &format!("{name}/q"));
        assert!(cursors.len() <= all.len() + 20, "{name} began again too early");
        let kept = without_repeats(cursors.into_iter().map(|cursor| (cursor, ())));
        assert!(kept.iter().map(|(cursor, ())| cursor).eq(&all), "{name}");
    }
}

#[test]
fn one_that_retention_overtakes_says_so_and_goes_on() {
    let (files, (mut cluster, _), receiver) = (
        Trips::new(String::new()),
        start(&["--segment-size", "4KiB"]),
        Receiver::start(),
    );
    cluster.cli.ok(&["stream", "create", "s", "--retain-for", "1s"]);
    cluster.cli.ok(&["query", "add", "a/q", QUERY]);
    receiver.answer("/a", 503);
    let id = observe(&cluster, "a/*", &receiver.url("/a"), "now");
    let unconcerned = observe(&cluster, "b/*", &receiver.url("/b"), "now");
    let mut seconds = 0..;
    wait_for("retention", || {
        let second = seconds.next()?;
        feed(&cluster, &files, second..second + 1, 20_000);
        (cluster.cli.json(&["stream", "show", "s"])["retained_after"].as_u64() >= Some(10)).then_some(())
    });
    wait_for_connector(&cluster, &id, |shown| shown["cursor"].is_string());
    // A restart takes the results that are in memory.
    cluster.stop();
    receiver.answer("/a", 200);
    cluster.launch();
    wait_for_connector(&cluster, &id, |shown| {
        shown["last_error"]
            .as_str()
            .is_some_and(|error| error.contains("retention took"))
    });
    Http(cluster.nodes[0].http.clone())
        .post("/streams/s", trig(&[(seconds.start, "<a> <p> 'last'")]))
        .message();
    wait_for("the last result", || {
        receiver.taken("/a").pop().filter(|post| post.body.contains("last"))
    });
    assert!(cluster.cli.json(&["connector", "show", unconcerned.trim()])["last_error"].is_null());
}

#[test]
fn a_new_template_that_cannot_fill_its_window_holds_up_only_the_observer_of_its_prefix() {
    let (files, receiver) = (Trips::new(String::new()), Receiver::start());
    let cluster = Cluster::start(&gridtide(), &["--workers", "2", "--failure-timeout", "60s"]);
    for name in ["old", "new"] {
        cluster.cli.ok(&[
            "query",
            "add",
            &format!("{name}/q"),
            &QUERY.replace('}', &format!("FILTER(STR(?o) != '{name}') }}")),
        ]);
        observe(
            &cluster,
            &format!("{name}/*"),
            &receiver.url(&format!("/{name}")),
            "now",
        );
    }
    feed(&cluster, &files, 0..5, 0);
    assert_gets_each_once(&cluster, &receiver, "/new", "new/q");

    // The new template's job goes to the idle worker.
    let plan = cluster.cli.ok(&["query", "explain", "old/q"]);
    let idle = cluster
        .of_role("worker")
        .into_iter()
        .find(|worker| !plan.contains(&worker.id))
        .unwrap();
    signal(idle.pid, Signal::STOP);
    let other_template = QUERY.replace("<a> <p> ?o", "?s <p> ?o");
    cluster.cli.ok(&["query", "add", "new/other", &other_template]);
    feed(&cluster, &files, 5..10, 0);
    wait_for("the old query's results", || {
        (receiver.taken("/old").len() == 10).then_some(())
    });
    let held_up = receiver.taken("/new").len();
    signal(idle.pid, Signal::CONT);
    assert_eq!(held_up, 5);

    for (path, query) in [("/old", "old/q"), ("/new", "new/q"), ("/new", "new/other")] {
        assert_gets_each_once(&cluster, &receiver, path, query);
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn at_an_exchange_each_result_has_the_name_of_its_query_as_routing_key() {
    let (files, rabbit) = (Trips::new(String::new()), Rabbit::start());
    let ((cluster, _), amqp) = (start(&["--broker", &rabbit.url()]), rabbit.connect());
    amqp.declare("second");
    amqp.bind("second", "amq.direct", "a/2");
    cluster.cli.ok(&["query", "observe", "a/*"]);
    cluster.cli.ok(&["query", "observe", "a/*", "--queue", "all"]);
    for name in ["a/1", "a/2", "b/2"] {
        cluster.cli.ok(&["query", "add", name, QUERY]);
    }
    feed(&cluster, &files, 0..3, 0);
    for _ in 0..3 {
        assert_eq!(amqp.take("second").routing_key.as_str(), "a/2");
    }
    wait_for("both queries' results", || (amqp.depth("all") == Some(6)).then_some(()));
}

fn each_user_gets_the_own_results(count: usize) {
    let ((cluster, http), receiver) = (start(&[]), Receiver::start());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = client(&cluster);
        users::add(&client, 0..count).await;
        users::observe(&client, 0..count, "*", &receiver).await;
    });
    for round in 0..2 {
        users::send_round(&http, round, 0..count);
        wait_for("every delivery", || {
            (receiver.total() >= (round + 1) * count).then_some(())
        });
    }
    users::check(&receiver, 0..count, 0..2);
}

#[test]
fn each_of_500_users_gets_the_own_results() {
    each_user_gets_the_own_results(500);
}

#[test]
#[ignore = "it takes a minute"]
fn each_of_50_000_users_gets_the_own_results() {
    each_user_gets_the_own_results(50_000);
}
