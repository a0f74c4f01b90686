//! A binding that feeds a stream from a backlog in RabbitMQ, against a consumer that only acknowledges.

use crate::machine::median;
use gridtide_client::Client;
use gridtide_client::v1::connector::Kind;
use gridtide_client::v1::{AmqpAddress, Binding, TimeSource};
use gridtide_peers::{BasicProperties, Rabbit};
use gridtide_testkit::{Cluster, Gridtide, wait_for};
use std::time::{Duration, Instant};

const ROUNDS: usize = 3;
/// As a binding has it.
const PREFETCH: u16 = 1024;
/// Triples in a message, and messages in a round.
const SIZES: [(usize, usize); 3] = [(1, 60_000), (10, 30_000), (96, 10_000)];

pub fn run(gridtide: &Gridtide) {
    let (rabbit, runtime) = (
        Rabbit::start(),
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("it starts"),
    );
    let (cluster, amqp) = (Cluster::start(gridtide, &["--broker", &rabbit.url()]), rabbit.connect());
    let client = Client::new([cluster.cli.server()]).expect("it has an address");
    let quads = gridtide.ok(&["generate", "registry", "--count", "2000"]);
    let triples: Vec<String> = quads
        .lines()
        .filter_map(|line| line.split_once(" <urn:gridtide:event/"))
        .map(|(triple, _)| format!("{triple} .\n"))
        .collect();
    println!("\nmessages a second, medians of {ROUNDS}");
    println!("triples  bytes   acks each    acks 256     binding   × each   ×  256");
    for (size, count) in SIZES {
        let bodies: Vec<String> = triples.chunks_exact(size).map(<[String]>::concat).collect();
        let fill = |queue: &str| {
            amqp.declare(queue);
            let message = |index: usize| {
                (
                    BasicProperties::default().with_message_id(index.to_string().into()),
                    &bodies[index % bodies.len()],
                )
            };
            amqp.publish("", queue, (0..count).map(message));
        };
        let bare = |at_once: usize| {
            fill("bare");
            let began = Instant::now();
            amqp.drain("bare", count, PREFETCH, at_once);
            count as f64 / began.elapsed().as_secs_f64()
        };
        let bound = |name: &str| {
            fill(name);
            let source = Some(AmqpAddress {
                queue: name.to_owned(),
                ..AmqpAddress::default()
            });
            let binding = Kind::Binding(Binding {
                stream: name.to_owned(),
                source,
                time: TimeSource::Arrival.into(),
                ..Binding::default()
            });
            cluster.cli.ok(&["stream", "create", name, "--time", "arrival"]);
            let began = Instant::now();
            let id = runtime
                .block_on(client.add_connector(binding, ""))
                .expect("it can be bound")
                .id;
            wait_for("the stream to have every message", || {
                std::thread::sleep(Duration::from_millis(5));
                (runtime.block_on(client.stream(name)).expect("it is there").accepted == count as u64).then_some(())
            });
            let rate = count as f64 / began.elapsed().as_secs_f64();
            cluster.cli.ok(&["connector", "remove", &id]);
            cluster.cli.ok(&["stream", "remove", name]);
            rate
        };
        let rounds: Vec<[f64; 3]> = (0..ROUNDS)
            .map(|round| [bare(1), bare(256), bound(&format!("s{size}-{round}"))])
            .collect();
        let middle = |of: &dyn Fn(&[f64; 3]) -> f64| median(rounds.iter().map(of).collect());
        let [each, batched, own] = [0, 1, 2].map(|contestant| middle(&|rates| rates[contestant]));
        let [over_each, over_batched] = [0, 1].map(|contestant| middle(&|rates| rates[2] / rates[contestant]));
        let bytes = bodies.iter().map(String::len).sum::<usize>() / bodies.len();
        println!("{size:>7} {bytes:>6} {each:>11.0} {batched:>11.0} {own:>11.0} {over_each:>8.2} {over_batched:>8.2}");
    }
}
