//! A 30-day window of triples that are nearly all distinct: in this process, and on a cluster that loses its worker.

use crate::machine::{disk_mb, median, resident_mb};
use gridtide_crowd::{catch_up, client, publish};
use gridtide_local::{GraphOptions, Network, Query};
use gridtide_model::{Admission, EventBatch, Millis, Settings};
use gridtide_plans::{Budget, Place, Plan};
use gridtide_rdf::{GraphWriter, event_of};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};
use gridtide_testkit::{Cluster, Collector, Gridtide, wait_for};
use std::time::{Duration, Instant};

const QUERY: &str =
    "PREFIX org: <http://www.w3.org/ns/org#> SELECT ISTREAM ?person ?lead FROM STREAM <s> [RANGE 30d STEP 1h]
    { <https://graph.ir.ee/organizations/ee-11215399> org:hasMember ?person . ?lead org:hasMember ?person }";
pub const HOURS: u64 = 30 * 24;
const EVENT_TRIPLES: u64 = 96;
const ORGANISATIONS: u64 = 200_000;
const MEMBERS: u64 = 300_000;
const MEASURED_STEPS: u64 = 25;

/// Memberships at random, an hour at a time.
pub struct Hours {
    rng: Pcg64,
    terms: [Vec<String>; 2],
    hour: i64,
}

impl Hours {
    pub fn new() -> Hours {
        let organisations =
            (0..ORGANISATIONS).map(|code| format!("<https://graph.ir.ee/organizations/ee-{}", 11_100_000 + code));
        let members = (0..MEMBERS).map(|number| format!("<https://graph.ir.ee/persons/{number}"));
        Hours {
            rng: Pcg64::seed_from_u64(1),
            terms: [organisations.collect(), members.collect()],
            hour: 0,
        }
    }

    pub fn next(&mut self, triples: u64) -> EventBatch {
        self.hour += 1;
        let event = |_| {
            let mut graph = GraphWriter::default();
            for _ in 0..EVENT_TRIPLES {
                let [subject, object] = self
                    .terms
                    .each_ref()
                    .map(|terms| terms[self.rng.random_range(0..terms.len())].as_bytes());
                graph.push([subject, b"<http://www.w3.org/ns/org#hasMember", object]);
            }
            event_of(&graph, Some(Millis(self.hour * 3_600_000)), &mut Default::default()).expect("it is small")
        };
        (0..triples.div_ceil(EVENT_TRIPLES)).map(event).collect()
    }
}

struct Run {
    network: Network,
    admission: Admission,
    hours: Hours,
}

impl Run {
    fn new() -> Run {
        let options = GraphOptions {
            budget: Budget::new(16 << 30, Duration::from_secs(600)),
            ..GraphOptions::default()
        };
        let network = Network::new(vec![Query::Graph(Plan::parse(QUERY).expect("it is valid"))], options);
        Run {
            network,
            admission: Admission::new(&Settings::default()),
            hours: Hours::new(),
        }
    }

    /// Feeds an hour's triples, which fires the instant before them. Returns the seconds that it took, and the results.
    fn step(&mut self, triples: u64) -> (f64, usize) {
        self.admission.admit_derived(&self.hours.next(triples));
        let (admitted, mut results, began) = (self.admission.take(), Collector::default(), Instant::now());
        self.network
            .feed("s", &admitted, Place::default(), &mut results)
            .expect("a collector cannot fail");
        (began.elapsed().as_secs_f64(), results.1.values().map(Vec::len).sum())
    }
}

pub fn run(triples: u64) {
    println!(
        "\n   triples  filling, s  memory, MB  bytes a triple  ns for each triple that changes: usual step  a tenth  ten times"
    );
    // The largest is first, so that it finds no memory that another has freed.
    for (triples, is_first) in [(triples, true), (triples / 10, false)] {
        let (mut run, hourly) = (Run::new(), triples / HOURS);
        let (before, text) = (
            resident_mb(std::process::id()),
            run.hours.terms.iter().flatten().map(String::len).sum::<usize>(),
        );
        let (filling, results): (Vec<f64>, Vec<usize>) = (0..=HOURS).map(|_| run.step(hourly)).unzip();
        assert!(results.iter().sum::<usize>() > 0, "the query gives results");
        let mut cost = |entering: u64, steps: u64| {
            run.step(entering);
            median(
                (0..steps)
                    .map(|_| run.step(entering).0 * 1e9 / (entering + hourly) as f64)
                    .collect(),
            )
        };
        let usual = cost(hourly, MEASURED_STEPS);
        let memory = resident_mb(std::process::id()) - before;
        let (small, large, filling) = (
            cost(hourly / 10, MEASURED_STEPS),
            cost(hourly * 10, 5),
            filling.iter().sum::<f64>(),
        );
        let (memory, each) = if is_first {
            (
                format!("{memory:.0}"),
                format!("{:.1}", (memory * 1e6 - text as f64) / triples as f64),
            )
        } else {
            Default::default()
        };
        println!("{triples:>10} {filling:>11.1} {memory:>11} {each:>15} {usual:>44.0} {small:>8.0} {large:>10.0}");
    }
}

/// The worker is killed when the window is full. Then so is the next, whose snapshots are taken away.
pub async fn recover(gridtide: &Gridtide, triples: u64) {
    let mut cluster = Cluster::start(gridtide, &["--workers", "3", "--query-memory", "16GB"]);
    let (client, mut hours) = (client(&cluster), Hours::new());
    client.register("q", QUERY).await.expect("it is valid");
    let mut publisher = client.publisher("s");
    let mut feed = async |count: u64| {
        for events in (0..count).map(|_| hours.next(triples / HOURS)) {
            publish(&mut publisher, events).await;
        }
        catch_up(&client).await;
    };
    feed(HOURS).await;
    // Snapshots are paced by the clock, which for a live stream is far ahead of this one's.
    let (pace, folder) = (
        Duration::from_secs_f64(triples as f64 * 5e-6),
        |node: &gridtide_testkit::Node| node.data.join("snapshots"),
    );
    tokio::time::sleep(pace).await;
    feed(HOURS / 64).await;
    let size = wait_for("one snapshot, in two copies", || {
        std::thread::sleep(Duration::from_secs(1));
        let mut folders: Vec<_> = cluster
            .of_role("worker")
            .iter()
            .map(folder)
            .filter(|folder| disk_mb(folder) > 0.0)
            .collect();
        let is_settled = folders.len() == 2
            && folders
                .iter()
                .all(|folder| folder.read_dir().is_ok_and(|files| files.count() == 2));
        folders.dedup_by_key(|folder| disk_mb(folder).to_bits());
        (is_settled && folders.len() == 1).then(|| disk_mb(&folders[0]))
    });
    println!(
        "\n{triples} triples; the snapshot has {size:.0} MB, the log {:.0} MB",
        disk_mb(&cluster.of_role("ingest")[0].data)
    );
    for source in ["a snapshot", "the log"] {
        let plan = client.explain("q").await.expect("it is there");
        let (busy, others): (Vec<_>, Vec<_>) = cluster
            .of_role("worker")
            .into_iter()
            .partition(|node| plan.contains(&node.id));
        others
            .iter()
            .filter(|_| source == "the log")
            .for_each(|node| drop(std::fs::remove_dir_all(folder(node))));
        let began = Instant::now();
        cluster.kill(&busy[0]);
        feed(1).await;
        println!(
            "from the worker's death to the next result, from {source}: {:.1} s",
            began.elapsed().as_secs_f64()
        );
    }
}
