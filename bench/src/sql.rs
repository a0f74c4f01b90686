//! SQL and C-SPARQL against the preset that they can stand for, and SQL over orders as its groups and its window grow.

use crate::days::Day;
use crate::machine::{median, peak_mb};
use crate::throughput::{DAYS, time};
use crate::turns::{Contestant, median_ratio, take_turns};
use gridtide_testkit::{Gridtide, Process};
use std::fs::File;
use std::path::Path;

const ROUTES_IN_SPARQL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/frequent-routes.rq");
const ORIGIN: &str = "cell(pickup_longitude, pickup_latitude, 500)";
const DESTINATION: &str = "cell(dropoff_longitude, dropoff_latitude, 500)";

#[derive(clap::Args)]
pub struct Flags {
    #[arg(long, default_value_t = 5_000_000)]
    orders: u64,
    /// How often each contestant runs; the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub fn run(flags: &Flags, gridtide: &Gridtide, day: &Day) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    routes(flags, gridtide, day, folder.path());
    orders(flags, gridtide, folder.path());
}

pub fn routes_in_sql(window: &str) -> String {
    format!(
        "SELECT {ORIGIN} AS origin, {DESTINATION} AS destination, count(*) AS trips FROM trips [{window}] \
         WHERE {ORIGIN} IS NOT NULL AND {DESTINATION} IS NOT NULL GROUP BY origin, destination ORDER BY trips DESC LIMIT 10"
    )
}

fn routes(flags: &Flags, gridtide: &Gridtide, day: &Day, folder: &Path) {
    let input = &day.repeat(DAYS * day.trips, usize::MAX);
    let out = &folder.to_string_lossy();
    let tlc = &input.in_layout_of_2015();
    let of_query = |name: &str, path: &str, query: &str, format: &str| -> Contestant {
        let arguments = ["run", path, "--query", query, "--format", format, "--out", out].map(str::to_owned);
        let command = move || gridtide.command(&arguments.each_ref().map(String::as_str));
        (name.to_owned(), Box::new(command))
    };
    let contestants = [
        of_query("routes", input.path(), "routes", "debs"),
        of_query("routes, layout of 2015", tlc.path(), "routes", "debs"),
        of_query(
            "SQL, after each event",
            input.path(),
            &routes_in_sql("RANGE 30m"),
            "csv",
        ),
        of_query(
            "SQL, by the minute",
            input.path(),
            &routes_in_sql("RANGE 30m STEP 1m"),
            "csv",
        ),
        of_query("C-SPARQL, by the minute", input.path(), ROUTES_IN_SPARQL, "csv"),
    ];
    let seconds = take_turns(&contestants, flags.rounds);
    println!("{} trips, {} rounds", input.trips, flags.rounds);
    println!("{:24} {:>12} {:>10}", "", "processor s", "× routes");
    for ((name, _), own) in contestants.iter().zip(&seconds) {
        println!(
            "{name:24} {:12.2} {:10.2}",
            median(own.clone()),
            median_ratio(own, &seconds[0])
        );
    }
}

/// Six measures of each of the hexagons of one resolution.
fn measures(resolution: u8, minutes: u32) -> String {
    format!(
        "SELECT h3(pickup.lon, pickup.lat, {resolution}) AS cell, count(*) AS orders, sum(price) AS revenue, count(tip) AS tipped, \
         quantile_cont(seconds, 0.9) AS p90, count(DISTINCT vehicle) AS vehicles FROM orders [RANGE {minutes}m STEP 1m] \
         WHERE payment = 'card' AND km > 2 AND pickup.lon IS NOT NULL GROUP BY cell HAVING count(*) >= 5 \
         ORDER BY revenue DESC LIMIT 10"
    )
}

fn orders(flags: &Flags, gridtide: &Gridtide, folder: &Path) {
    let file = &folder.join("orders.jsonl");
    let mut generate = gridtide.command(&["generate", "orders", "--count", &flags.orders.to_string()]);
    generate.stdout(File::create(file).expect("the disk has room"));
    time(generate);
    let (file, out) = (&file.to_string_lossy(), &folder.to_string_lossy());
    let of_size = |(resolution, minutes): (u8, u32)| -> Contestant {
        let query = measures(resolution, minutes);
        let command =
            move || gridtide.command(&["run", file, "--time-column", "done_at", "--query", &query, "--out", out]);
        (format!("resolution {resolution}, {minutes} minutes"), Box::new(command))
    };
    let contestants = [(8, 10), (8, 100), (11, 100), (8, 10_000)].map(of_size);
    let seconds = take_turns(&contestants, flags.rounds);
    println!("\n{} orders, {} rounds", flags.orders, flags.rounds);
    println!(
        "{:30} {:>20} {:>12} {:>8}",
        "", "events/processor-s", "× the first", "peak MB"
    );
    for ((name, command), own) in contestants.iter().zip(&seconds) {
        let mut process = Process::spawn(command());
        let peak_mb = peak_mb(&mut process);
        process.succeed();
        let rate = flags.orders as f64 / median(own.clone());
        println!(
            "{name:30} {rate:20.0} {:12.2} {peak_mb:8.0}",
            median_ratio(own, &seconds[0])
        );
    }
}
