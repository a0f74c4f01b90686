//! Other programs on the same work as `gridtide run`, in processor time. Each peer is measured only if it is given.

use crate::days::{Day, Input};
use crate::fences;
use crate::machine::median;
use crate::sql::routes_in_sql;
use crate::throughput::{DAYS, expected, peer_command, run_command};
use crate::turns::{Contestant, median_ratio, processor_seconds, take_turns};
use gridtide_testkit::{Gridtide, read_data};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(clap::Args)]
pub struct Flags {
    /// The challenge's winner. It is run by `sh`, with the input and two output files after it
    #[arg(long, value_name = "COMMAND")]
    winner: Option<String>,
    /// A program for these two queries alone, run in the same way, whose lines must be gridtide's without their delays
    #[arg(long, value_name = "COMMAND")]
    floor: Option<String>,
    /// A Python that has the packages `duckdb` and `apache-flink`
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    /// Tile38's server
    #[arg(long, value_name = "PROGRAM")]
    tile38: Option<PathBuf>,
    /// How often each quick contestant runs; the median counts. DuckDB, Flink and Tile38 run once
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub fn run(flags: &Flags, gridtide: &Gridtide, day: &Day) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let input = day.repeat(DAYS * day.trips, usize::MAX);
    println!("{:30} {:>12} {:>12}", "", "processor s", "× gridtide");
    both_queries(flags, gridtide, &input, folder.path());
    routes_by_the_minute(flags, gridtide, &input, folder.path());
    if let Some(program) = &flags.tile38 {
        println!("the day's dropoffs against 100,000 squares, with loading");
        let [own, peer] = fences::beside_tile38(program, gridtide, day, flags.rounds);
        print_row("gridtide run", own, 1.0);
        print_row("Tile38", peer, peer / own);
    }
}

fn print_row(name: &str, seconds: f64, ratio: f64) {
    println!("  {name:28} {seconds:12.2} {ratio:12.2}");
}

fn both_queries(flags: &Flags, gridtide: &Gridtide, input: &Input, out: &Path) {
    println!("both queries over {} trips", input.trips);
    let mut contestants: Vec<Contestant> = Vec::new();
    contestants.push((
        "gridtide run".to_owned(),
        Box::new(|| run_command(gridtide, input, out)),
    ));
    // The floor runs last, so its files are the ones that are left.
    for (name, command) in [("the winner", &flags.winner), ("the floor", &flags.floor)] {
        if let Some(command) = command {
            contestants.push((name.to_owned(), Box::new(|| peer_command(command, input, out))));
        }
    }
    let seconds = take_turns(&contestants, flags.rounds);
    for ((name, _), own) in contestants.iter().zip(&seconds) {
        print_row(name, median(own.clone()), median_ratio(own, &seconds[0]));
    }
    if flags.floor.is_some() {
        for (own, file) in expected(out).iter().zip(["peer-1", "peer-2"]) {
            let of_floor = read_data(&out.join(file));
            assert!(own.lines().eq(of_floor.lines()), "the floor's results differ");
        }
    }
}

fn routes_by_the_minute(flags: &Flags, gridtide: &Gridtide, input: &Input, out: &Path) {
    let Some(python) = &flags.python else { return };
    println!("the ten most frequent routes, each minute");
    let query = routes_in_sql("RANGE 30m STEP 1m");
    let folder = out.to_string_lossy();
    let command = || {
        gridtide.command(&[
            "run",
            input.path(),
            "--query",
            &query,
            "--format",
            "csv",
            "--out",
            &folder,
        ])
    };
    let own_seconds = median((0..flags.rounds).map(|_| processor_seconds(command())).collect());
    print_row("gridtide run, in SQL", own_seconds, 1.0);
    let own = read_data(&out.join("1.csv"));
    for (name, script) in [("DuckDB", "duckdb_routes.py"), ("Flink SQL", "flink_routes.py")] {
        let output = out.join("peer.csv");
        let mut command = Command::new(python);
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(script));
        command.arg(input.path()).arg(&output);
        let seconds = processor_seconds(command);
        // A peer's rows lack the query, the cursor and the time.
        let rows = own.lines().skip(1).filter_map(|line| line.splitn(4, ',').last());
        assert!(rows.eq(read_data(&output).lines()), "the rows of {name} differ");
        print_row(name, seconds, seconds / own_seconds);
    }
}
