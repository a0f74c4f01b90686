//! Up to a million SQL queries that each watch a circle of 200 m, on a cluster with one worker.
//!
//! The circles stand on a lattice and do not touch. A position lies in one of them or between them, so the number of results
//! is set apart from the number of queries.

use crate::machine::{cpu_seconds, largest, readings, resident_mb};
use gridtide_crowd::{catch_up, client, publish, register, request};
use gridtide_model::{Datum, Decimal, EventBatch, Millis, RowWriter, StreamColumns};
use gridtide_proto::v1::{QueryDefinition, Start};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};
use gridtide_testkit::{Cluster, Gridtide};
use std::time::Instant;

const STREAM: &str = "pings";
const COLUMNS: &str = "vehicle number, lon number, lat number, t timestamp";
const POSITIONS: usize = 500_000;
const BATCH: usize = 1000;
/// Places are in thousandths of a degree. From one circle to the next it is 1.1 km.
const SPACING: i64 = 10;
const CIRCLES_IN_A_ROW: usize = 1000;

fn centre(circle: usize) -> [i64; 2] {
    [circle % CIRCLES_IN_A_ROW, circle / CIRCLES_IN_A_ROW].map(|place| place as i64 * SPACING)
}

fn degrees(thousandths: i64) -> Decimal {
    Decimal(i128::from(thousandths) * 1_000_000)
}

fn query(circle: usize) -> QueryDefinition {
    let [lon, lat] = centre(circle).map(degrees);
    QueryDefinition {
        name: format!("circle/{circle}"),
        text: format!(
            "SELECT ISTREAM vehicle, t FROM {STREAM} [RANGE 1m] WHERE distance(lon, lat, {lon}, {lat}) <= 200"
        ),
    }
}

/// A batch of positions from number `first` on, of which every `period`th lies in a circle.
fn positions(rng: &mut Pcg64, columns: &StreamColumns, first: usize, circles: usize, period: usize) -> EventBatch {
    let mut writer = RowWriter::new(&columns.list, BATCH);
    for number in first..first + BATCH {
        let offset = if number % period == 0 { 1 } else { SPACING / 2 };
        let [lon, lat] = centre(rng.random_range(0..circles)).map(|place| degrees(place + offset));
        writer.set(0, &Datum::Number(degrees(number as i64 % 10_000 * 1000)));
        writer.set(1, &Datum::Number(lon));
        writer.set(2, &Datum::Number(lat));
        writer.set(3, &Datum::Timestamp(Millis::days(19_723) + Millis(number as i64)));
        writer.finish_row(Some(3));
    }
    writer.into_batch()
}

pub async fn run(gridtide: &Gridtide) {
    println!("\n  queries  register, s  results  worker, s  all nodes, s  coordinator, MB  worker, MB");
    for circles in [1000, 1_000_000] {
        measure(gridtide, circles).await;
    }
}

/// Processor time counts from a round's first position until a subscriber has had its every result.
async fn measure(gridtide: &Gridtide, circles: usize) {
    let cluster = Cluster::start(gridtide, &["--workers", "1"]);
    let client = client(&cluster);
    let columns = StreamColumns {
        list: StreamColumns::parse_list(COLUMNS).expect("it is a list"),
        time: Some("t".to_owned()),
        is_own: true,
    };
    client
        .create_stream(STREAM, columns.clone().into())
        .await
        .expect("the name is free");
    let began = Instant::now();
    register(&client, (0..circles).map(query)).await;
    catch_up(&client).await;
    let registration = began.elapsed().as_secs_f64();

    let used =
        || ["worker", "coordinator", "ingest"].map(|role| readings(&cluster, role, cpu_seconds).iter().sum::<f64>());
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut publisher = client.publisher(STREAM);
    let mut subscription = client.subscribe_all(request("", Start::Now, false));
    subscription.next().await.expect("the cluster serves");
    // The first round fills the window and the index, so the second is the one to compare with the third.
    for (round, period) in [100, 100, 1].into_iter().enumerate() {
        let before = used();
        let send = async {
            for first in (round * POSITIONS..(round + 1) * POSITIONS).step_by(BATCH) {
                publish(&mut publisher, positions(rng, &columns, first, circles, period)).await;
            }
        };
        let mut results = 0;
        let hear = async {
            while results < POSITIONS / period {
                let responses = subscription
                    .next()
                    .await
                    .expect("the cluster serves")
                    .expect("it goes on");
                results += responses.iter().map(|response| response.results.len()).sum::<usize>();
            }
        };
        tokio::join!(send, hear);
        let after = used();
        assert_eq!(results, POSITIONS / period);

        let worker = after[0] - before[0];
        let all_nodes = after.iter().sum::<f64>() - before.iter().sum::<f64>();
        let [coordinator_mb, worker_mb] =
            ["coordinator", "worker"].map(|role| largest(readings(&cluster, role, resident_mb)));
        println!(
            "{circles:>9} {registration:>12.1} {results:>8} {worker:>10.2} {all_nodes:>13.2} {coordinator_mb:>16.0} {worker_mb:>11.0}"
        );
    }
}
