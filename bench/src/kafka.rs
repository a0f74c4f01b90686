//! A binding that feeds a stream from a backlog in Kafka, against consumers that only fetch.

use crate::machine::{cpu_seconds, median, readings};
use gridtide_client::Client;
use gridtide_client::v1::connector::Kind;
use gridtide_client::v1::{Binding, Boundary, KafkaAddress};
use gridtide_kafka::{Cluster as KafkaCluster, Dial, FetchLimits, Fetched, Missing, Position, Socket};
use gridtide_peers::Kafka;
use gridtide_testkit::{Cluster, Gridtide};
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::net::TcpStream;
use tonic::Status;

const ROUNDS: usize = 5;
const PARTITIONS: usize = 16;
/// As a binding has it.
const FETCH_LIMITS: FetchLimits = FetchLimits {
    wait: Duration::from_millis(5),
    bytes_of_partition: 1 << 20,
};

/// One topic's records.
struct Workload {
    name: &'static str,
    /// How `gridtide generate` makes them. The mock keeps 5 MB of each partition.
    generator: &'static [&'static str],
    header_lines: usize,
    lines_per_record: usize,
    compression: &'static str,
    /// The settings of the stream that takes them.
    flags: &'static [&'static str],
}

const WORKLOADS: [Workload; 5] = [
    Workload {
        name: "json-zstd",
        generator: &["orders", "--count", "1000000"],
        header_lines: 0,
        lines_per_record: 1,
        compression: "zstd",
        flags: &["--time-column", "done_at"],
    },
    Workload {
        name: "json-plain",
        generator: &["orders", "--count", "240000"],
        header_lines: 0,
        lines_per_record: 1,
        compression: "none",
        flags: &["--time-column", "done_at"],
    },
    Workload {
        name: "csv-lz4",
        generator: &["pings", "--count", "1500000"],
        header_lines: 1,
        lines_per_record: 1,
        compression: "lz4",
        flags: &[
            "--columns",
            "at timestamp, vehicle text, lon number, lat number, status text",
        ],
    },
    Workload {
        name: "trips-lz4",
        generator: &["trips", "--count", "400000"],
        header_lines: 0,
        lines_per_record: 1,
        compression: "lz4",
        flags: &[],
    },
    Workload {
        name: "rdf-zstd",
        generator: &["registry", "--count", "8000"],
        header_lines: 0,
        lines_per_record: 97, // An event's triples and its time.
        compression: "zstd",
        flags: &[],
    },
];

pub async fn run(gridtide: &Gridtide) {
    let mut kafka = Kafka::start(1);
    let cluster = Cluster::start(gridtide, &[]);
    let client = Client::new([cluster.cli.server()]).expect("it has an address");
    println!("\nrecords a second from {PARTITIONS} partitions, medians of {ROUNDS}");
    println!(
        "records       count  bytes  librdkafka  own client     binding  × librdkafka  × own  coordinator, µs  ingest, µs"
    );
    for workload in &WORKLOADS {
        let (count, bytes) = fill(workload, &mut kafka, gridtide);
        let roles = ["coordinator", "ingest"];
        let cpu = || roles.map(|role| readings(&cluster, role, cpu_seconds).iter().sum::<f64>());
        let cpu_before = cpu();
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let librdkafka = kafka.ask("drain", json!({"topic": workload.name, "count": count}));
            let own = fetch_only(&kafka.brokers, workload.name, count).await;
            let bound = bind(workload, count, &kafka.brokers, &cluster, &client).await;
            rounds
                .push([librdkafka.as_f64().expect("it is a number"), own, bound].map(|seconds| count as f64 / seconds));
        }
        let cpu_after = cpu();
        let [coordinator, ingest] =
            [0, 1].map(|role| 1e6 * (cpu_after[role] - cpu_before[role]) / (ROUNDS * count) as f64);
        let middle = |of: &dyn Fn(&[f64; 3]) -> f64| median(rounds.iter().map(of).collect());
        let [librdkafka, own, bound] = [0, 1, 2].map(|contestant| middle(&|rates| rates[contestant]));
        let [over_librdkafka, over_own] = [0, 1].map(|contestant| middle(&|rates| rates[2] / rates[contestant]));
        println!(
            "{:<10} {count:>8} {bytes:>6} {librdkafka:>11.0} {own:>11.0} {bound:>11.0} {over_librdkafka:>13.2} {over_own:>6.2} {coordinator:>16.2} {ingest:>11.2}",
            workload.name
        );
    }
}

/// Deals the records out to a new topic's partitions. Returns how many there are, and their mean size.
fn fill(workload: &Workload, kafka: &mut Kafka, gridtide: &Gridtide) -> (usize, usize) {
    let text = gridtide.ok(&[&["generate"], workload.generator].concat());
    let lines = Vec::from_iter(text.lines().skip(workload.header_lines));
    let records = Vec::from_iter(lines.chunks(workload.lines_per_record).map(|record| record.join("\n")));
    kafka.create(workload.name, PARTITIONS);
    for partition in 0..PARTITIONS {
        let share = Vec::from_iter(records.iter().skip(partition).step_by(PARTITIONS));
        kafka.produce(workload.name, partition, &share, workload.compression);
    }
    (records.len(), text.len() / records.len())
}

struct PlainDial;

#[tonic::async_trait]
impl Dial for PlainDial {
    async fn dial(&self, host: &str, port: u16) -> Result<Box<dyn Socket>, Status> {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}

/// The seconds in which the binding's own client fetches and decodes all records, and does nothing with them.
async fn fetch_only(broker: &str, topic: &str, mut count: usize) -> f64 {
    let began = Instant::now();
    let cluster = KafkaCluster {
        bootstrap: vec![broker.parse().expect("it is an address")],
        login: None,
        dial: Box::new(PlainDial),
    };
    let mut connection = cluster.connect_to_any().await.expect("the mock runs");
    connection
        .describe(topic, Missing::Refuse)
        .await
        .expect("it has the topic");
    let mut positions = Vec::from_iter((0..PARTITIONS as i32).map(|partition| Position { partition, offset: 0 }));
    while count > 0 {
        let answers = connection
            .fetch(topic, &positions, FETCH_LIMITS)
            .await
            .expect("the mock runs");
        for (position, fetched) in positions.iter_mut().zip(answers) {
            let Fetched::Records {
                batches, next_offset, ..
            } = fetched
            else {
                panic!("the mock has dropped records");
            };
            position.offset = next_offset;
            for batch in batches {
                count -= batch.decode().expect("it is whole").len();
            }
        }
    }
    began.elapsed().as_secs_f64()
}

/// The seconds from adding a binding until a new stream's log has all records.
async fn bind(workload: &Workload, count: usize, broker: &str, cluster: &Cluster, client: &Client) -> f64 {
    let name = workload.name;
    cluster.cli.ok(&[&["stream", "create", name], workload.flags].concat());
    let binding = Binding {
        stream: name.to_owned(),
        kafka: Some(KafkaAddress {
            brokers: vec![broker.to_owned()],
            topic: name.to_owned(),
            ..KafkaAddress::default()
        }),
        ..Binding::default()
    };
    let began = Instant::now();
    let added = client.add_connector(Kind::Binding(binding), "").await;
    let id = added.expect("it can be bound").id;
    loop {
        let stream = client.stream(name).await.expect("it is there");
        assert_eq!(stream.rejected.unwrap_or_default().total(), 0);
        if stream.accepted + stream.held == count as u64 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    // The last few events wait for later ones of the other partitions.
    let end = client.publisher(name).publish(Vec::new(), Boundary::EndOfInput).await;
    assert_eq!(end.expect("the cluster serves").position, count as u64);
    let seconds = began.elapsed().as_secs_f64();
    cluster.cli.ok(&["connector", "remove", &id]);
    cluster.cli.ok(&["stream", "remove", name]);
    seconds
}
