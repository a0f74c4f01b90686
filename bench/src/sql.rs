//! SQL against the preset that it can stand for, against DuckDB, and over orders as its groups and its window grow.
//!
//! All times are processor time, of all threads together. Contestants take turns.

use crate::days::Day;
use crate::machine::{children_cpu_seconds, median, peak_mb};
use crate::throughput::{DAYS, time};
use gridtide_testkit::{Gridtide, Process, read_data};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

const ORIGIN: &str = "cell(pickup_longitude, pickup_latitude, 500)";
const DESTINATION: &str = "cell(dropoff_longitude, dropoff_latitude, 500)";

#[derive(clap::Args)]
pub struct Flags {
    /// A Python that has the package `duckdb`, to time that too
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    #[arg(long, default_value_t = 5_000_000)]
    orders: u64,
    /// How often each contestant runs; the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

type Contestant<'a> = (String, Box<dyn Fn() -> Command + 'a>);

pub fn run(flags: &Flags, gridtide: &Gridtide, day: &Day) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    routes(flags, gridtide, day, folder.path());
    orders(flags, gridtide, folder.path());
}

/// Each contestant's processor time in each round.
fn take_turns(contestants: &[Contestant], rounds: u16) -> Vec<Vec<f64>> {
    let mut seconds = vec![Vec::new(); contestants.len()];
    for _ in 0..rounds {
        for ((_, command), seconds) in contestants.iter().zip(&mut seconds) {
            let before = children_cpu_seconds();
            time(command());
            seconds.push(children_cpu_seconds() - before);
        }
    }
    seconds
}

fn median_ratio(own: &[f64], other: &[f64]) -> f64 {
    median(own.iter().zip(other).map(|(own, other)| own / other).collect())
}

fn routes_in_sql(window: &str) -> String {
    format!(
        "SELECT {ORIGIN} AS origin, {DESTINATION} AS destination, count(*) AS trips FROM trips [{window}] \
         WHERE {ORIGIN} IS NOT NULL AND {DESTINATION} IS NOT NULL GROUP BY origin, destination ORDER BY trips DESC LIMIT 10"
    )
}

fn routes(flags: &Flags, gridtide: &Gridtide, day: &Day, folder: &Path) {
    let input = &day.repeat(DAYS * day.trips, usize::MAX);
    let out = &folder.to_string_lossy();
    let of_duckdb = folder.join("duckdb.csv");
    let of_query = |name: &str, query: String, format: &'static str| -> Contestant {
        let command =
            move || gridtide.command(&["run", input.path(), "--query", &query, "--format", format, "--out", out]);
        (name.to_owned(), Box::new(command))
    };
    let mut contestants = vec![
        of_query("routes", "routes".to_owned(), "jsonl"),
        of_query("SQL, after each event", routes_in_sql("RANGE 30m"), "jsonl"),
        of_query("SQL, by the minute", routes_in_sql("RANGE 30m STEP 1m"), "csv"),
    ];
    if let Some(python) = &flags.python {
        let command = || {
            let mut command = Command::new(python.clone());
            command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/duckdb_routes.py"));
            command.arg(input.path()).arg(&of_duckdb);
            command
        };
        contestants.push(("DuckDB, by the minute".to_owned(), Box::new(command)));
    }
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
    if flags.python.is_some() {
        let own = read_data(&folder.join("1.csv"));
        // DuckDB's rows lack the query, the cursor and the time.
        let rows = own.lines().skip(1).filter_map(|line| line.splitn(4, ',').last());
        assert!(rows.eq(read_data(&of_duckdb).lines()), "DuckDB's rows differ");
        println!(
            "DuckDB gives the same rows in {:.1} times the time",
            median_ratio(&seconds[3], &seconds[2])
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
