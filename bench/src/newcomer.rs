//! The delay of a query group's results while a query of a new template fills their 30-day window.

use crate::machine::percentile;
use crate::window::{HOURS, Hours};
use gridtide_client::{PrefixSubscription, Publisher};
use gridtide_crowd::{catch_up, client, publish, register, request};
use gridtide_proto::v1::{QueryDefinition, Start};
use gridtide_testkit::{Cluster, Gridtide};
use std::time::{Duration, Instant};

const OTHERS: usize = 1000;
const CALM_STEPS: usize = 100;
const PAUSE: Duration = Duration::from_millis(50);

fn query(name: String, pattern: &str) -> QueryDefinition {
    QueryDefinition {
        name,
        text: format!(
            "PREFIX org: <http://www.w3.org/ns/org#> SELECT ISTREAM * FROM STREAM <s> [RANGE 30d STEP 1h] {{ {pattern} }}"
        ),
    }
}

fn organisation(number: usize) -> String {
    format!("<https://graph.ir.ee/organizations/ee-{}>", 11_100_000 + number)
}

struct Others {
    hours: Hours,
    hourly_triples: u64,
    publisher: Publisher,
    subscription: PrefixSubscription,
}

impl Others {
    /// Sends an hour's triples. Returns the milliseconds until the results of the instant that they fire.
    async fn step(&mut self) -> f64 {
        let events = self.hours.next(self.hourly_triples);
        let instant = Some(events.time(0).0);
        tokio::time::sleep(PAUSE).await;
        let began = Instant::now();
        publish(&mut self.publisher, events).await;
        loop {
            let responses = self
                .subscription
                .next()
                .await
                .expect("the cluster serves")
                .expect("it goes on");
            let mut results = responses.iter().flat_map(|response| &response.results);
            if results.any(|result| result.time.map(gridtide_proto::timestamp_millis) == instant) {
                return began.elapsed().as_secs_f64() * 1000.0;
            }
        }
    }
}

pub async fn run(gridtide: &Gridtide, triples: u64) {
    let cluster = Cluster::start(gridtide, &["--workers", "2", "--query-memory", "4GB"]);
    cluster.cli.ok(&["stream", "create", "s", "--max-jump", "2h"]);
    let client = client(&cluster);
    let member_of = |number: usize| format!("{} org:hasMember ?person", organisation(number));
    register(
        &client,
        (0..OTHERS).map(|number| query(format!("other/{number}"), &member_of(number))),
    )
    .await;
    let mut hours = Hours::new();
    let mut publisher = client.publisher("s");
    for _ in 0..HOURS {
        publish(&mut publisher, hours.next(triples / HOURS)).await;
    }
    catch_up(&client).await;
    let mut subscription = client.subscribe_all(request("other/", Start::Now, false));
    subscription.next().await.expect("the cluster serves");
    let mut others = Others {
        hours,
        hourly_triples: triples / HOURS,
        publisher,
        subscription,
    };
    let mut calm = Vec::new();
    for _ in 0..CALM_STEPS {
        calm.push(others.step().await);
    }

    let began = Instant::now();
    let leads = format!("{} . ?lead org:hasMember ?person", member_of(0));
    register(&client, [query("newcomer".to_owned(), &leads)]).await;
    let filled = tokio::spawn(async move { catch_up(&client).await });
    let mut filling = Vec::new();
    while !filled.is_finished() {
        filling.push(others.step().await);
    }
    println!(
        "\nthe new template filled {triples} triples in {:.1} s",
        began.elapsed().as_secs_f64()
    );
    println!("the others' delay  instants  median, ms  90th percentile  slowest");
    for (when, mut delays) in [("before", calm), ("meanwhile", filling)] {
        let [middle, most, slowest] = [0.5, 0.9, 1.0].map(|share| percentile(&mut delays, share));
        println!(
            "{when:<17} {:>9} {middle:>11.1} {most:>16.1} {slowest:>8.1}",
            delays.len()
        );
    }
}
