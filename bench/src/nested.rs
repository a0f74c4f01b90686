//! A worker's memory for eight windows of 23 to 30 days, nested and apart, against that for the longest alone.

use crate::machine::{cpu_seconds, largest, readings, resident_mb};
use crate::window::{HOURS, Hours};
use gridtide_crowd::{catch_up, client, publish, register};
use gridtide_proto::v1::QueryDefinition;
use gridtide_testkit::{Cluster, Gridtide};

const QUERIES_PER_WINDOW: usize = 100;
/// As `--nest-above`, this keeps every window apart.
pub const NEVER_NESTED: &str = "--nest-above=1000000000000";

fn query(days: u32, number: usize) -> QueryDefinition {
    let organisation = format!("<https://graph.ir.ee/organizations/ee-{}>", 11_100_000 + number);
    QueryDefinition {
        name: format!("q/{days}/{number}"),
        text: format!(
            "PREFIX org: <http://www.w3.org/ns/org#> SELECT ISTREAM * FROM STREAM <s> [RANGE {days}d STEP 1h] \
             {{ {organisation} org:hasMember ?person . ?lead org:hasMember ?person }}"
        ),
    }
}

pub async fn run(gridtide: &Gridtide, triples: u64) {
    println!("\n{triples} triples in 30 days; the worker\nwindows             memory, MB  over one  CPU, s  over one");
    let mut of_one = None;
    for (what, shortest, flag) in [
        ("the longest", 30, None),
        ("eight, nested", 23, None),
        ("eight, apart", 23, Some(NEVER_NESTED)),
    ] {
        let mut flags = vec!["--workers=1", "--query-memory=4GB"];
        flags.extend(flag);
        let cluster = Cluster::start(gridtide, &flags);
        cluster.cli.ok(&["stream", "create", "s", "--max-jump", "2h"]);
        let client = client(&cluster);
        let of_window = |days| (0..QUERIES_PER_WINDOW).map(move |number| query(days, number));
        register(&client, (shortest..=30).flat_map(of_window)).await;
        let mut hours = Hours::new();
        let mut publisher = client.publisher("s");
        // In the last ten days, triples leave all windows.
        for _ in 0..HOURS * 4 / 3 {
            publish(&mut publisher, hours.next(triples / HOURS)).await;
        }
        catch_up(&client).await;
        let [memory, work] = [resident_mb, cpu_seconds].map(|read| largest(readings(&cluster, "worker", read)));
        let (memory_of_one, work_of_one) = *of_one.get_or_insert((memory, work));
        println!(
            "{what:<19} {memory:>10.0} {:>9.2} {work:>7.1} {:>9.2}",
            memory / memory_of_one,
            work / work_of_one
        );
    }
}
