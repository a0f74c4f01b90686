//! A large static graph: putting it, changing one triple, and joining a stream with it.

use crate::machine::{cpu_seconds, disk_mb, exact_cpu_seconds, median, readings};
use gridtide_client::Client;
use gridtide_crowd::{catch_up, client, publish};
use gridtide_model::{Event, Millis};
use gridtide_rdf::{GraphWriter, event_of};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};
use gridtide_testkit::{Cluster, Gridtide, memory_mb};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

const GRAPH: &str = "urn:register";
const ORGANISATION: &str = "https://graph.ir.ee/organizations/ee-";
const ORG: &str = "http://www.w3.org/ns/org#";
const FACTS: u64 = 10;
const TOWNS: u64 = 80;
const EVENT_TRIPLES: u64 = 96;
const EVENTS_PER_BATCH: u64 = 1000;
const JOINED_BATCHES: u64 = 60;
const UPDATES: u64 = 40;
const QUERY: &str = "SELECT ?town (COUNT(*) AS ?changes) FROM STREAM <s> [RANGE 1m STEP 1m] FROM <urn:register>
    { ?org <http://www.w3.org/ns/org#hasMember> ?person ; <urn:fact:town> ?town } GROUP BY ?town";

fn write_register(path: &Path, organisations: u64) -> std::io::Result<()> {
    let mut out = BufWriter::new(std::fs::File::create(path)?);
    for code in 0..organisations {
        writeln!(
            out,
            "<{ORGANISATION}{code}> <urn:fact:town> \"Town {}\" .",
            code % TOWNS
        )?;
        for fact in 1..FACTS {
            writeln!(
                out,
                "<{ORGANISATION}{code}> <urn:fact:{fact}> \"Value {}\" .",
                code * 7919 % 10_u64.pow(fact as u32)
            )?;
        }
    }
    out.flush()
}

/// An event at this second, in which these organisations gain members.
fn event(second: u64, codes: impl Iterator<Item = u64>) -> Event {
    let mut graph = GraphWriter::default();
    for code in codes {
        let terms = [
            format!("<{ORGANISATION}{code}"),
            format!("<{ORG}hasMember"),
            format!("<urn:person:{}", code % 300_000),
        ];
        graph.push(terms.each_ref().map(String::as_bytes));
    }
    event_of(&graph, Some(Millis::seconds(second as i64)), &mut Default::default()).expect("it is small")
}

async fn check_runs(client: &Client) {
    catch_up(client).await;
    assert_eq!(client.query("q").await.expect("it is there").failure, "");
}

pub async fn run(gridtide: &Gridtide, triples: u64) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let file = folder.path().join("register.nt");
    let organisations = triples / FACTS;
    write_register(&file, organisations).expect("the disk has room");
    let cluster = Cluster::start(gridtide, &["--workers", "1"]);
    let client = client(&cluster);
    let peak = |role: &str| readings(&cluster, role, |pid| memory_mb(pid, "VmHWM").unwrap_or(0.0))[0];

    let began = Instant::now();
    let put = cluster
        .cli
        .command(&["graph", "put", GRAPH, &file.to_string_lossy()])
        .status();
    assert!(put.is_ok_and(|status| status.success()));
    let stored = &client.graphs().await.expect("the cluster serves")[0];
    assert_eq!(stored.triples, organisations * FACTS);
    println!(
        "put {} triples, {:.0} MB as N-Triples, in {:.0} s; they take {:.0} MB, and the coordinator peaked at {:.0} MB",
        stored.triples,
        disk_mb(&file),
        began.elapsed().as_secs_f64(),
        stored.bytes as f64 / 1e6,
        peak("coordinator")
    );

    // The join's time includes the loading of the one predicate in ten that it reads.
    let all_nodes = || cluster.nodes.iter().map(|node| cpu_seconds(node.pid)).sum::<f64>();
    let before = all_nodes();
    client.register("q", QUERY).await.expect("it is valid");
    let mut publisher = client.publisher("s");
    let mut rng = Pcg64::seed_from_u64(1);
    let mut seconds = 0..;
    for _ in 0..JOINED_BATCHES {
        let random = |second| event(second, (0..EVENT_TRIPLES).map(|_| rng.random_range(0..organisations)));
        publish(
            &mut publisher,
            seconds.by_ref().take(EVENTS_PER_BATCH as usize).map(random).collect(),
        )
        .await;
    }
    check_runs(&client).await;
    let joined = (JOINED_BATCHES * EVENTS_PER_BATCH * EVENT_TRIPLES) as f64;
    println!(
        "the join does {:.0} triples a processor-second of all nodes; the worker peaked at {:.0} MB",
        joined / (all_nodes() - before),
        peak("worker")
    );

    // Each figure has the event and the instant that show the update, and what the nodes use while they wait.
    let mut costs = Vec::new();
    for update in 0..UPDATES {
        let before = exact_cpu_seconds(&cluster);
        let text =
            format!("INSERT DATA {{ GRAPH <{GRAPH}> {{ <{ORGANISATION}{update}> <urn:fact:town> 'New {update}.' }} }}");
        assert_eq!(client.update_graphs(&text).await.expect("it is valid").inserted, 1);
        let minute = seconds.start.next_multiple_of(60) + 60 * update;
        publish(
            &mut publisher,
            [event(minute, update..update + 1), event(minute + 60, 0..0)]
                .into_iter()
                .collect(),
        )
        .await;
        catch_up(&client).await;
        tokio::time::sleep(Duration::from_millis(5)).await;
        costs.push((exact_cpu_seconds(&cluster) - before) * 1000.0);
    }
    let results = cluster.results("q", "csv");
    assert!((0..UPDATES).all(|update| results.matches(&format!("New {update}.")).count() == 1));
    println!(
        "a one-triple update takes {:.1} ms of processor time in all, and is seen at the next instant",
        median(costs)
    );
}
