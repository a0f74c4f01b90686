//! Up to a million graph queries, of every shape and over eight windows, on three coordinators, one ingest node and two
//! workers.

use crate::machine::{largest, percentile, readings, resident_mb};
use gridtide_client::Client;
use gridtide_crowd::registry::{Feeder, Stream};
use gridtide_crowd::shapes::{Register, STREAM};
use gridtide_crowd::{alone, catch_up, client, essence, register, request};
use gridtide_display::deliver_all;
use gridtide_proto::timestamp_millis;
use gridtide_proto::v1::{Start, StreamSettings};
use gridtide_testkit::{Cluster, Collector, Gridtide};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

const NODES: [&str; 6] = ["--coordinators", "3", "--ingests", "1", "--workers", "2"];
const REGISTER: Register = Register { companies: 200_000 };
const TRIPLES_PER_SECOND: usize = 100;
/// The longest window.
const FILLING_SECONDS: usize = 600;
/// So many queries are compared with what they give alone.
const SAMPLE: usize = 1000;
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Flags {
    #[arg(long, value_delimiter = ',', default_value = "10000,100000,1000000")]
    queries: Vec<usize>,
    /// For how long delay is measured
    #[arg(long, default_value_t = 100)]
    seconds: usize,
}

pub fn run(flags: &Flags, gridtide: &Gridtide) {
    let runtime = tokio::runtime::Runtime::new().expect("there are threads");
    let streams = [REGISTER.stream(FILLING_SECONDS + flags.seconds, TRIPLES_PER_SECOND)];
    println!(
        "\n  queries  register, s  status, ms  coordinator, MB  ingest, MB  worker, MB  results  median, ms  p99, ms  restart, s  elections"
    );
    for count in flags.queries.iter().filter(|count| **count > 0) {
        runtime.block_on(measure(*count, flags.seconds, &streams, gridtide));
    }
}

async fn measure(count: usize, seconds: usize, streams: &[Stream], gridtide: &Gridtide) {
    let mut cluster = Cluster::start(&gridtide.with_variable("GRIDTIDE_LOG", "info"), &NODES);
    let own = client(&cluster);
    own.create_stream(STREAM, StreamSettings::default())
        .await
        .expect("the name is free");
    let leads = |cluster: &Cluster| cluster.log().matches("leads the cluster in term").count();
    let led = leads(&cluster);
    let (registration, slowest_status) = register_while_asking(&cluster, count).await;
    let mut feeder = Feeder::new(&own, streams);
    feeder.feed(0..FILLING_SECONDS).await;
    let (results, mut delays) = pace(&own, &mut feeder, streams, seconds).await;
    let [coordinator, ingest, worker] =
        ["coordinator", "ingest", "worker"].map(|role| largest(readings(&cluster, role, resident_mb)));
    assert!(led > 0, "the first election is in the log");
    let elections = leads(&cluster) - led;
    check_sample(&own, count, streams).await;

    cluster.stop();
    let began = Instant::now();
    cluster.launch();
    catch_up(&client(&cluster)).await;
    let restart = began.elapsed().as_secs_f64();
    let [middle, slowest] = [0.5, 0.99].map(|share| percentile(&mut delays, share));
    println!(
        "{count:>9} {registration:>12.2} {slowest_status:>11.0} {coordinator:>16.0} {ingest:>11.0} {worker:>11.0} {results:>8} {middle:>11.1} {slowest:>8.1} {restart:>11.1} {elections:>10}"
    );
}

/// Returns the seconds until all queries run, and the milliseconds of the slowest answer to `status` meanwhile.
async fn register_while_asking(cluster: &Cluster, count: usize) -> (f64, f64) {
    let queries: Vec<_> = (0..count).map(|number| REGISTER.query(number)).collect();
    let began = Instant::now();
    let mut slowest = Duration::ZERO;
    let registering = async {
        let own = client(cluster);
        register(&own, queries).await;
        catch_up(&own).await;
    };
    let asking = async {
        let own = client(cluster);
        loop {
            let asked = Instant::now();
            own.status().await.expect("the cluster serves");
            slowest = slowest.max(asked.elapsed());
            tokio::time::sleep(STATUS_INTERVAL).await;
        }
    };
    tokio::select! {
        () = registering => {}
        () = asking => {}
    }
    (began.elapsed().as_secs_f64(), slowest.as_secs_f64() * 1000.0)
}

/// Sends each second's event on time. Returns how many results came, and for each instant that has any, the milliseconds
/// from when its event was to be sent until its last result.
async fn pace(client: &Client, feeder: &mut Feeder<'_>, streams: &[Stream], seconds: usize) -> (usize, Vec<f64>) {
    let mut subscription = client.subscribe_all(request("", Start::Now, false));
    subscription.next().await.expect("the cluster serves");
    let origin = streams[0].events.time(FILLING_SECONDS).0;
    let began = Instant::now() + Duration::from_secs(1);
    let mut results = 0;
    let mut delays = BTreeMap::new();
    let send = async {
        for second in 0..seconds {
            tokio::time::sleep_until((began + Duration::from_secs(second as u64)).into()).await;
            feeder
                .feed(FILLING_SECONDS + second..FILLING_SECONDS + second + 1)
                .await;
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    };
    let hear = async {
        while let Some(responses) = subscription.next().await.expect("the cluster serves") {
            let heard = began.elapsed().as_secs_f64() * 1000.0;
            let all = responses.iter().flat_map(|response| &response.results);
            for instant in all.filter_map(|result| result.time) {
                let due = timestamp_millis(instant) - origin;
                results += 1;
                delays.insert(due, heard - due as f64);
            }
        }
    };
    tokio::select! {
        () = send => {}
        () = hear => {}
    }
    (results, delays.into_values().collect())
}

/// Half of the sample is spread over all queries, and half over those that have had results.
async fn check_sample(client: &Client, count: usize, streams: &[Stream]) {
    let number_of = |name: &str| {
        name.rsplit('/')
            .next()
            .and_then(|last| last.parse().ok())
            .expect("it is numbered")
    };
    let mut shared = Collector::default();
    let mut subscription = client.subscribe_all(request("", Start::Oldest, true));
    while let Some(responses) = subscription.next().await.expect("the cluster serves") {
        deliver_all(&responses, number_of, &Default::default(), &mut shared).expect("the results can be read");
    }
    let step = |total: usize| (2 * total / SAMPLE).max(1) | 1;
    let with_results = shared.1.keys().copied().step_by(step(shared.1.len()));
    let sample: BTreeSet<usize> = (0..count).step_by(step(count)).chain(with_results).collect();
    for number in sample {
        let found = shared.1.remove(&number).unwrap_or_default();
        assert!(
            essence(&found) == essence(&alone(&REGISTER.query(number).text, streams)),
            "query {number} differs"
        );
    }
}
