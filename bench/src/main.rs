//! Benchmarks of the `gridtide` binary beside this one. Each checks its output.

mod balance;
mod days;
mod drivers;
mod failover;
mod graphs;
mod machine;
mod many;
mod observers;
mod quads;
mod queue;
mod soak;
mod sort;
mod spread;
mod throughput;
mod weather;
mod window;

use clap::Parser;
use gridtide_testkit::Gridtide;
use std::path::PathBuf;

/// As in the binary, for what is measured in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "bench/run")]
struct Flags {
    /// One day of trips in the challenge's layout, perhaps as .xz
    /// [default: trips/2015-12-01.csv.xz in GRIDTIDE_TEST_DATA if that is set, else a generated day]
    #[arg(long, global = true, value_name = "FILE")]
    day: Option<PathBuf>,
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    #[command(flatten)]
    throughput: throughput::Flags,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Both queries over the day repeated six times: `run`, a cluster, and perhaps a peer (the default)
    Throughput(throughput::Flags),
    /// The pause in results when nodes join, drain and die, at 50,000 trips/s
    Failover,
    /// The busiest of four workers over the mean, day by day, as the hot spots move
    Balance,
    /// Graph queries against building each window anew for `spareval`
    Graphs(graphs::Flags),
    /// Both queries over the day as N-Quads, against `oxttl` only parsing it
    Quads,
    /// Feeding a stream from a queue, against a consumer that only acknowledges; needs Debian's RabbitMQ
    Queue,
    /// Up to 1,000 callbacks on one query
    Observers,
    /// From one graph query to a million: registration, memory, restart, delay and throughput
    Many(many::Flags),
    /// 13,000 `areas` queries over the day, with a subscriber to all
    Drivers,
    /// 2,000 queries that share nothing, on one, two and four workers
    Spread,
    /// The memory of a 30-day window, and the cost of its steps
    Window {
        #[arg(long, default_value_t = 60_000_000)]
        triples: u64,
    },
    /// The recovery of a 30-day window, from a snapshot and from the log
    Recovery {
        #[arg(long, default_value_t = 20_000_000)]
        triples: u64,
    },
    /// The memory that `--sort` takes
    Sort {
        #[arg(long, default_value_t = 20_000_000)]
        trips: usize,
    },
    /// Memory and disk over many generated trips, with retention on
    Soak {
        #[arg(long, default_value_t = 50_000_000)]
        trips: u64,
    },
}

fn main() {
    let flags = Flags::parse();
    let gridtide = Gridtide::new(std::env::current_exe().expect("this program has a path").with_file_name("gridtide"));
    machine::describe();
    let day = || days::Day::load(flags.day.as_deref(), &gridtide);
    match flags.benchmark.unwrap_or(Benchmark::Throughput(flags.throughput)) {
        Benchmark::Throughput(throughput) => throughput::run(&throughput, &gridtide, &day()),
        Benchmark::Graphs(flags) => graphs::run(&flags),
        Benchmark::Many(flags) => many::run(&flags, &gridtide),
        Benchmark::Drivers => drivers::run(&gridtide, &day()),
        Benchmark::Spread => spread::run(&gridtide),
        Benchmark::Window { triples } => window::run(triples),
        Benchmark::Recovery { triples } => {
            tokio::runtime::Runtime::new().expect("there are threads").block_on(window::recover(&gridtide, triples))
        }
        Benchmark::Quads => quads::run(&gridtide, &day()),
        Benchmark::Queue => queue::run(&gridtide),
        Benchmark::Observers => observers::run(&gridtide),
        Benchmark::Failover => failover::run(&gridtide, &day()),
        Benchmark::Balance => balance::run(&gridtide, &day()),
        Benchmark::Sort { trips } => sort::run(&gridtide, &day(), trips),
        Benchmark::Soak { trips } => soak::run(&gridtide, trips),
    }
}
