//! Queries in their thousands and millions. `GRIDTIDE_TEST_QUERIES` sets how many.

use crate::support::{Feed, Trips, assert_same, gridtide};
use gridtide_crowd::registry::Feeder;
use gridtide_crowd::shapes::{Register, SHAPES};
use gridtide_crowd::watchlists::{Audience, Watchlists};
use gridtide_crowd::{alone, catch_up, client, drivers, essence, register, request};
use gridtide_display::deliver_all;
use gridtide_model::GraphResult;
use gridtide_proto::v1::{QueryDefinition, Start};
use gridtide_testkit::{Cluster, Collector, wait_for};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

fn size(default: usize) -> usize {
    std::env::var("GRIDTIDE_TEST_QUERIES").map_or(default, |size| size.parse().unwrap())
}

fn batch(queries: impl IntoIterator<Item = QueryDefinition>) -> String {
    queries
        .into_iter()
        .map(|query| format!("{}\n", json!({"name": query.name, "query": query.text})))
        .collect()
}

#[test]
fn graph_queries_give_what_they_give_alone_through_the_death_of_a_worker_and_of_the_leader() {
    graph_queries_survive(2000, 60);
}

#[test]
#[ignore = "takes long"]
fn many_graph_queries_give_what_they_give_alone_through_the_death_of_a_worker_and_of_the_leader() {
    graph_queries_survive(size(20_000), 1000);
}

#[test]
#[ignore = "takes long"]
fn users_watchlists_outlast_the_leader_and_reach_a_new_coordinator() {
    let watchlists = Watchlists {
        users: size(50_000) / gridtide_crowd::watchlists::QUERIES_OF_USER,
        register: Register { companies: 5000 },
    };
    let streams = watchlists.streams(200);
    let mut cluster = Cluster::start(&gridtide(), &["--coordinators", "3", "--failure-timeout", "5s"]);
    let (runtime, own) = (tokio::runtime::Runtime::new().unwrap(), client(&cluster));
    let mut audience = runtime.block_on(async {
        watchlists.set_up(&own).await;
        watchlists.register(&own, 0..watchlists.queries()).await;
        Audience::subscribe(watchlists, &own).await
    });
    let mut feeder = Feeder::new(&own, &streams);
    runtime.block_on(audience.listen_during(feeder.feed(0..140)));
    cluster.kill(&cluster.busy("coordinator"));
    runtime.block_on(audience.listen_during(feeder.feed(140..170)));

    let newcomer = cluster.add("coordinator", std::path::Path::new("newcomer"));
    cluster.wait_until(&newcomer, |listed| listed["voter"] == true);
    runtime.block_on(async {
        audience.listen_during(feeder.feed(170..200)).await;
        audience.hear_the_rest(&own).await;
    });
    assert!(audience.check_sample(100, &streams) >= 50);

    // A subscriber's own coordinator finds the query, so this shows that the newcomer has the registry.
    let through_newcomer = cluster.cli.with_server(&newcomer.address);
    let last = watchlists.query(watchlists.queries() - 1).name;
    let watch = ["query", "watch", &last, "--from", "start", "--until-caught-up"];
    assert_eq!(through_newcomer.ok(&watch), cluster.cli.ok(&watch));
    let files = std::fs::read_dir(newcomer.data.join("catalogue")).unwrap();
    assert!(
        files
            .flatten()
            .any(|file| file.file_name().to_string_lossy().starts_with("attached."))
    );
}

/// Registers `count` queries, and checks `checked` of them.
fn graph_queries_survive(count: usize, checked: usize) {
    let register_of = Register {
        companies: 2 * count / SHAPES.len(),
    };
    let streams = [register_of.stream(400, 5 + count / 1000)];
    let query = |number: usize| register_of.query(number);
    let sample: BTreeSet<usize> = (0..2 * SHAPES.len())
        .chain((1..).map(|step| step * 104_729 % count))
        .scan(BTreeSet::new(), |seen, number| {
            (seen.len() < checked).then(|| (seen.insert(number), number).1)
        })
        .collect();
    let mut cluster = Cluster::start(
        &gridtide(),
        &[
            "--coordinators",
            "3",
            "--workers",
            "3",
            "--split-above",
            &(count / 20).to_string(),
        ],
    );
    let (runtime, client) = (tokio::runtime::Runtime::new().unwrap(), client(&cluster));
    runtime.block_on(register(&client, (0..count).map(query)));

    let number_of = |name: &str| name.rsplit('/').next().unwrap().parse::<usize>().unwrap();
    let (live, mut subscription) = (
        Arc::new(Mutex::new(Collector::default())),
        client.subscribe_all(request("user-", Start::Oldest, false)),
    );
    let (heard, wanted) = (live.clone(), sample.clone());
    let watcher = runtime.spawn(async move {
        while let Some(mut responses) = subscription.next().await.unwrap() {
            responses.retain(|response| wanted.contains(&number_of(&response.query)));
            deliver_all(&responses, number_of, &Default::default(), &mut *heard.lock().unwrap()).unwrap();
        }
    });
    let mut feeder = Feeder::new(&client, &streams);
    runtime.block_on(async {
        (
            feeder.feed(0..100).await,
            catch_up(&client).await,
            feeder.feed(100..150).await,
        )
    });
    cluster.kill(&cluster.busy("worker"));
    runtime.block_on(async {
        (
            feeder.feed(150..200).await,
            catch_up(&client).await,
            feeder.feed(200..300).await,
        )
    });
    cluster.kill(&cluster.busy("coordinator"));
    runtime.block_on(async { (feeder.feed(300..400).await, catch_up(&client).await) });

    let expected: BTreeMap<usize, _> = sample
        .iter()
        .map(|number| (*number, alone(&query(*number).text, &streams)))
        .collect();
    assert!(expected.values().filter(|results| !results.is_empty()).count() >= checked / 2);
    let total = |results: &BTreeMap<usize, Vec<GraphResult>>| results.values().map(Vec::len).sum::<usize>();
    wait_for("every result", || {
        (watcher.is_finished() || total(&live.lock().unwrap().1) >= total(&expected)).then_some(())
    });
    let live = live.lock().unwrap();
    for (number, expected) in &expected {
        assert!(
            essence(live.1.get(number).map_or(&[], Vec::as_slice)) == essence(expected),
            "query {number}"
        );
    }
    // A subscriber of one query, who comes when all is over.
    for (number, expected) in expected.iter().step_by(97) {
        assert_eq!(
            cluster.results(&query(*number).name, "jsonl").lines().count(),
            expected.len(),
            "query {number}"
        );
    }
}

#[test]
fn drivers_get_what_they_get_alone_through_the_death_of_a_worker_and_of_the_leader() {
    drivers_survive(&Trips::generated(30_000), 1000);
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn drivers_get_what_they_get_alone_on_the_real_day_through_the_death_of_a_worker_and_of_the_leader() {
    drivers_survive(&Trips::real_day(), 13_000);
}

fn drivers_survive(trips: &Trips, count: usize) {
    let mut queries = drivers::queries(count);
    let sampled = queries.iter_mut().step_by(count / if size(0) > 0 { 100 } else { 10 });
    let sample: Vec<QueryDefinition> = sampled
        .map(|query| (query.name.insert_str(0, "sample/"), query.clone()).1)
        .collect();
    let mut cluster = Cluster::start(&gridtide(), &["--coordinators", "3", "--workers", "3"]);
    cluster
        .cli
        .ok(&["query", "add", "--batch", &trips.file("queries.jsonl", batch(queries))]);
    let mut watcher = cluster.cli.spawn(&["query", "watch", "sample/*", "--from", "start"]);
    let feed = Feed::start(&cluster.cli, trips);
    for (position, role) in [(trips.len() / 8, "worker"), (trips.len() * 2 / 5, "coordinator")] {
        wait_for("the stream to move on", || {
            (cluster.position() >= position as u64).then_some(())
        });
        cluster.kill(&cluster.busy(role));
    }
    feed.finish();
    let expected: Vec<String> = sample
        .iter()
        .map(|query| trips.results(&query.name, &query.text))
        .collect();
    let found = watcher.wait_for_lines(expected.iter().map(|results| results.lines().count()).sum());
    let mut by_query = BTreeMap::<&str, String>::new();
    found.split_inclusive('\n').for_each(|line| {
        by_query
            .entry(line.split('"').nth(3).unwrap())
            .or_default()
            .push_str(line)
    });
    assert!(by_query.len() > sample.len() / 2);
    for (query, expected) in sample.iter().zip(&expected) {
        assert_same(by_query.get(&*query.name).map_or("", String::as_str), expected);
    }
    assert_same(&cluster.results(&sample[1].name, "jsonl"), &expected[1]);
}

#[test]
fn commands_take_a_prefix_and_a_file_larger_than_a_call() {
    let (trips, cluster) = (
        Trips::generated(3000),
        Cluster::start(&gridtide(), &["--max-queries", "12100"]),
    );
    let (cli, listed) = (&cluster.cli, |prefix: &str| {
        cluster.cli.json(&["query", "list", prefix]).as_array().unwrap().len()
    });
    let good = batch(drivers::queries(12_000));
    let bad = trips.file(
        "bad.jsonl",
        good.clone() + r#"{"name": "last", "query": "ASK FROM STREAM <s> [RANGE 1s] {"}"#,
    );
    assert!(
        cli.fails(1, &["query", "add", "--batch", &bad])
            .contains("line 12001: query last")
    );
    assert_eq!(listed(""), 0);
    cli.ok(&["query", "add", "--batch", &trips.file("good.jsonl", good)]);
    assert_eq!((listed("driver/"), listed("driver/119*")), (12_000, 111));
    let more = trips.file("more.jsonl", batch(drivers::queries(12_200)));
    let refusal = cli.fails(1, &["query", "add", "--batch", &more]);
    assert!(
        refusal.contains("only the first 10,000") && refusal.contains("--max-queries is 12100"),
        "{refusal}"
    );
    let plan = cli.ok(&["query", "explain", "driver/7"]);
    assert!(plan.contains("11,999") || plan.contains("11999"), "{plan}");

    // A prefix also follows queries that come later, of any kind and query group.
    let mut watcher = cli.spawn(&["query", "watch", "mine/*", "--from", "start"]);
    let mine = [
        ("mine/a", "routes(k=3)"),
        ("mine/b", "areas(k=2)"),
        (
            "mine/c",
            "SELECT (COUNT(*) AS ?n) FROM STREAM <trips> [RANGE 1m STEP 1m] { ?s ?p ?o }",
        ),
    ];
    for (name, text) in mine.iter() {
        drop(cli.ok(&["query", "add", name, text]));
    }
    cli.ok(&["send", &trips.path, "--end"]);
    let expected = mine.map(|(name, text)| trips.results(name, text));
    let live = watcher.wait_for_lines(expected.concat().lines().count());
    for found in [live, cluster.results("mine/*", "jsonl")] {
        for ((name, _), expected) in mine.iter().zip(&expected) {
            assert_same(
                &found
                    .split_inclusive('\n')
                    .filter(|line| line.contains(name))
                    .collect::<String>(),
                expected,
            );
        }
    }
    assert!(
        cli.fails(2, &["query", "watch", "mine/*", "--format", "debs"])
            .contains("does not name its query")
    );

    cli.ok(&["query", "pause", "mine/*"]);
    assert_eq!(cli.json(&["query", "show", "mine/b"])["state"], "paused");
    assert!(
        cli.fails(1, &["query", "remove", "mine/a", "nobody/*"])
            .contains("no query's name starts with")
    );
    cli.fails(1, &["query", "remove", "mine/a", "nobody"]);
    cli.ok(&["query", "remove", "driver/*", "mine/a"]);
    assert_eq!(listed(""), 2);
}
