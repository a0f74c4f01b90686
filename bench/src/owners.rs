//! How the coordinators share their work: the merging of queries that share nothing, and the serving of many subscribers.

use crate::days::Day;
use crate::machine::{cpu_seconds, largest, readings};
use futures_util::future::join_all;
use gridtide_cells::QueryResult;
use gridtide_client::Client;
use gridtide_crowd::{catch_up, client, drivers, register, request};
use gridtide_proto::v1::{QueryDefinition, Start};
use gridtide_testkit::{Cluster, Gridtide};
use std::time::Duration;

const UNSHARED_QUERIES: usize = 9;
const DAYS: usize = 6;
const DRIVERS: usize = 13_000;
/// The drivers are in fleets, each of which has one subscriber.
const FLEETS: usize = 6;
/// Trips a second for the drivers: slow enough that their subscribers keep up, and need no replay.
const DRIVERS_RATE: &str = "2000";

pub async fn run(gridtide: &Gridtide, day: &Day) {
    unshared(gridtide, day).await;
    let input = day.repeat(day.trips / 3, usize::MAX);
    println!("\n{DRIVERS} drivers in {FLEETS} fleets, over {} trips", input.trips);
    println!("coordinators    results  processor time of each, s");
    let mut busiest = Vec::new();
    for coordinators in ["1", "3"] {
        let cluster = Cluster::start(gridtide, &["--coordinators", coordinators]);
        let in_fleet = |(number, query): (usize, QueryDefinition)| QueryDefinition {
            name: format!("fleet-{}/{}", number % FLEETS, query.name),
            ..query
        };
        register(
            &client(&cluster),
            drivers::queries(DRIVERS).into_iter().enumerate().map(in_fleet),
        )
        .await;
        let prefixes = (0..FLEETS).map(|fleet| format!("fleet-{fleet}/"));
        let (results, times) = serve(&cluster, prefixes, &[input.path(), "--rate", DRIVERS_RATE]).await;
        println!("{coordinators:>12} {results:>10}  {times:.1?}");
        busiest.push((results, largest(times)));
    }
    assert_eq!(busiest[0].0, busiest[1].0, "both clusters give as many results");
    println!("the busiest one's time falls {:.2} times", busiest[0].1 / busiest[1].1);
}

async fn unshared(gridtide: &Gridtide, day: &Day) {
    let input = day.repeat(DAYS * day.trips, usize::MAX);
    let cluster = Cluster::start(gridtide, &["--coordinators", "3"]);
    let query = |number: usize| QueryDefinition {
        name: format!("q{number}/routes"),
        text: format!("routes(window={}m)", 26 + number),
    };
    register(&client(&cluster), (0..UNSHARED_QUERIES).map(query)).await;
    let prefixes = (0..UNSHARED_QUERIES).map(|number| format!("q{number}/"));
    let (results, times) = serve(&cluster, prefixes, &[input.path()]).await;
    let share = largest(times.clone()) / times.iter().sum::<f64>();
    println!(
        "\n{UNSHARED_QUERIES} queries that share nothing, over {} trips from one sender",
        input.trips
    );
    println!(
        "{results} results; processor time of each coordinator {times:.1?} s; the busiest has {:.0}%",
        100.0 * share
    );
}

/// Sends trips while the subscribers of these prefixes listen, connected to the coordinators in turn. Returns how many results
/// they got, and each coordinator's processor time for that.
async fn serve(cluster: &Cluster, prefixes: impl Iterator<Item = String>, input: &[&str]) -> (usize, Vec<f64>) {
    catch_up(&client(cluster)).await;
    let before = readings(cluster, "coordinator", cpu_seconds);
    let (end, has_ended) = tokio::sync::watch::channel(false);
    let coordinators = cluster.of_role("coordinator");
    let subscribe = |(prefix, coordinator): (String, &gridtide_testkit::Node)| {
        let client = Client::new([&coordinator.address]).expect("the address is valid");
        tokio::spawn(count_results(
            client.retry_for(Duration::from_secs(180)),
            prefix,
            has_ended.clone(),
        ))
    };
    let subscribers: Vec<_> = prefixes.zip(coordinators.iter().cycle()).map(subscribe).collect();
    tokio::task::block_in_place(|| cluster.cli.ok(&[&["send", "--end"], input].concat()));
    end.send_replace(true);
    let counts = join_all(subscribers).await.into_iter();
    let results = counts.map(|count| count.expect("a subscriber does not panic")).sum();
    let after = readings(cluster, "coordinator", cpu_seconds);
    (
        results,
        after.iter().zip(before).map(|(after, before)| after - before).collect(),
    )
}

/// Listens until the input has ended, and then until the prefix has caught up.
async fn count_results(client: Client, prefix: String, mut has_ended: tokio::sync::watch::Receiver<bool>) -> usize {
    let mut results = 0;
    let mut count = |responses: Vec<gridtide_proto::v1::SubscribeResponse>| {
        for response in responses {
            results += QueryResult::unpack(&response.packed_results)
                .expect("they are whole")
                .len();
        }
    };
    let mut live = client.subscribe_all(request(&prefix, Start::Oldest, false));
    loop {
        tokio::select! {
            _ = has_ended.changed() => break,
            responses = live.next() => count(responses.expect("the cluster serves").expect("it has no end")),
        }
    }
    let mut rest = request(&prefix, Start::Oldest, true);
    rest.after = live.cursors().clone();
    drop(live);
    let mut rest = client.subscribe_all(rest);
    while let Some(responses) = rest.next().await.expect("the cluster serves") {
        count(responses);
    }
    results
}
