//! A deterministic simulation of a whole cluster.
//!
//! The real cores run in one thread, on disks in memory and a network that loses, delays and reorders. While producers,
//! subscribers and an operator go about their work, nodes crash, freeze, are cut off, lose their disks, join and drain,
//! clocks step, and backups are restored. Then all is mended, and every message that a subscriber got is checked. One
//! seed decides everything.

mod budget_scenario;
mod chaos;
mod clients;
#[cfg(test)]
mod faults;
mod founding;
mod graph_scenario;
mod graph_workload;
#[cfg(test)]
mod handovers;
#[cfg(test)]
mod membership_changes;
mod merge_scenario;
mod network;
mod oracle;
#[cfg(test)]
mod overload;
#[cfg(test)]
mod overtaken_replays;
#[cfg(test)]
mod owners;
mod producer;
mod scenario;
#[cfg(test)]
mod script;
mod static_graphs;
mod subscribers;
mod transcript;
mod trouble;
mod world;

use clap::Parser;
use graph_workload::Language;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::Mutex;

/// Runs a cluster through random failures, and checks every result.
#[derive(Parser)]
struct Flags {
    /// How many seeds to run
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// The first seed to run, so that a long run can be split
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Replay this seed alone, and tell what happens
    #[arg(long, conflicts_with_all = ["seeds", "first"])]
    seed: Option<u64>,
    /// Also tell of each command and of each message to a subscriber
    #[arg(long, requires = "seed")]
    verbose: bool,
}

/// Even seeds have cell queries. In one seed of twenty those exceed their budget, and in another their streams merge
/// sources. Odd seeds have graph queries, some over rows, or in one of three, SQL. Returns a checksum of all messages.
fn run(seed: u64) -> u32 {
    gridtide_plans::seed_tables(seed);
    if seed % 20 == 18 {
        budget_scenario::run(seed)
    } else if seed % 20 == 8 {
        merge_scenario::run(seed)
    } else if seed.is_multiple_of(2) {
        scenario::run(seed)
    } else if seed % 12 == 3 {
        graph_scenario::run(seed, Language::SparqlOverRows)
    } else if seed % 6 == 5 {
        graph_scenario::run(seed, Language::Sql)
    } else {
        graph_scenario::run(seed, Language::Sparql)
    }
}

/// How a range of seeds went.
#[derive(Default)]
struct Outcome {
    failed: Vec<u64>,
    /// Of all messages of the seeds that passed. A change that is only a refactoring leaves it as it was.
    checksum: u32,
}

/// Runs seeds on every core. Each that fails says why as it does.
fn run_all(seeds: Range<u64>) -> Outcome {
    let seeds = Mutex::new(seeds);
    let outcome = Mutex::new(Outcome::default());
    let next_seed = || seeds.lock().expect("no holder panics").next();
    let work = || {
        while let Some(seed) = next_seed() {
            let checksum = std::panic::catch_unwind(|| run(seed));
            let mut outcome = outcome.lock().expect("no holder panics");
            if let Ok(checksum) = checksum {
                outcome.checksum ^= checksum;
            } else {
                eprintln!("seed {seed} failed; `--seed {seed}` replays it");
                outcome.failed.push(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    outcome.into_inner().expect("no holder panics")
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    if flags.seed.is_some() {
        tracing_subscriber::fmt()
            .with_env_filter(if flags.verbose {
                "info,raft=warn,gridtide_simulation=debug"
            } else {
                "info,raft=warn"
            })
            .with_target(false)
            .with_ansi(false)
            .without_time()
            .init();
    }
    let seeds = flags
        .seed
        .map_or(flags.first..flags.first + flags.seeds, |seed| seed..seed + 1);
    let outcome = run_all(seeds.clone());
    let failed = outcome.failed.len() as u64;
    let passed = seeds.end - seeds.start - failed;
    println!("{passed} passed, {failed} failed, checksum {:08x}", outcome.checksum);
    ExitCode::from(u8::from(failed > 0))
}

#[test]
fn a_few_seeds_pass() {
    assert_eq!(run_all(0..10).failed, Vec::<u64>::new());
}

#[test]
fn a_seed_replays_to_the_last_message() {
    assert_eq!(run(3), run(3));
    assert_eq!(run(4), run(4));
    assert_ne!(run(3), run(4));
}
