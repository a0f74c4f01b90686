//! Benchmarks of the `gridtide` binary beside this one. Each checks its output.

mod balance;
mod circles;
mod days;
mod delay;
mod drivers;
mod failover;
mod fences;
mod graphs;
mod kafka;
mod knowledge;
mod large_table;
mod long_window;
mod machine;
mod many;
mod nested;
mod newcomer;
mod observers;
mod owners;
mod peers;
mod plot;
mod quads;
mod queue;
mod registry;
mod scale;
mod shapes;
mod sort;
mod spread;
mod sql;
mod throughput;
mod tree;
mod turns;
mod users;
mod watchlists;
mod weather;
mod window;
mod year;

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
    /// The challenge's winner, DuckDB, Flink SQL and Tile38, each on the same work as `gridtide run`
    Peers(peers::Flags),
    /// Frequent routes in SQL, in C-SPARQL and from another layout against `routes`, and six measures over generated orders
    Sql(sql::Flags),
    /// `crossings` against regions, against 100,000 squares, and the loading of a million
    Fences(fences::Flags),
    /// The pause in results when nodes join, drain and die, at 50,000 trips/s
    Failover,
    /// The busiest of four workers over the mean, day by day, as the hot spots move
    Balance,
    /// Graph queries against building each window anew for `spareval`
    Graphs(graphs::Flags),
    /// Both queries over the day as N-Quads, against `oxttl` only parsing it
    Quads,
    /// Feeding a stream from a queue, against a consumer that only acknowledges; needs RabbitMQ 4
    Queue,
    /// Feeding a stream from Kafka, against consumers that only fetch; needs GRIDTIDE_TEST_PYTHON with confluent-kafka and scramp
    Kafka,
    /// Up to 1,000 callbacks on one query
    Observers,
    /// Many users with an observer each, and the delay of one while another's query explodes
    Users {
        #[arg(long, default_value_t = 50_000)]
        users: usize,
    },
    /// Up to a million graph queries: registration, memory, delay and restart
    Many(many::Flags),
    /// 65 million queries of 50,000 users over 26 streams: registration, memory, an hour of input, and a restart
    Watchlists(watchlists::Flags),
    /// Each of three coordinators' share of the work, for queries that share nothing and for 13,000 drivers
    Owners,
    /// What each shape of graph query costs, against the plainest
    Shapes,
    /// A thousand and a million SQL queries that each watch a circle, with few results and with many
    Circles,
    /// The others' delay while a new template fills a 30-day window
    Newcomer {
        #[arg(long, default_value_t = 3_000_000)]
        triples: u64,
    },
    /// A worker's memory for eight windows of different lengths, against the longest alone
    Nested {
        #[arg(long, default_value_t = 3_000_000)]
        triples: u64,
    },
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
    /// A large static graph: putting it, a one-triple update, and a stream that is joined with it
    Knowledge {
        #[arg(long, default_value_t = 20_000_000)]
        triples: u64,
    },
    /// A large table: putting it, and adding a row while a query joins a long window with it
    Table {
        #[arg(long, default_value_t = 5_000_000)]
        rows: u64,
    },
    /// A 365-day window under 100,000 queries, on a worker that a cgroup holds to 2 GB; needs the right to make one
    LongWindow(long_window::Flags),
    /// The memory that `--sort` takes
    Sort {
        #[arg(long, default_value_t = 20_000_000)]
        trips: usize,
    },
    /// The delay of results at 50,000 trips/s, in `run` and on a cluster
    Delay {
        /// A program whose lines end with their delay in microseconds; it is run as for `throughput`
        #[arg(long, value_name = "COMMAND")]
        peer: Option<String>,
    },
    /// Each role's processor time for a trip, with 1, 2, 4 and 8 workers
    Scale,
    /// A year of generated trips through `run` and a cluster, and a tenth of it
    Year {
        #[arg(long, default_value_t = 173_000_000)]
        trips: u64,
    },
    /// As many generated trips as `run` reads as N-Quads in this time
    QuadsFor {
        #[arg(default_value_t = 600)]
        seconds: u64,
    },
    /// The range tree's node capacity, against a `BTreeMap` and a list that is sorted again
    Tree {
        #[arg(long, default_value_t = 30)]
        days: usize,
        #[arg(long, value_name = "FILE", default_value = "range-tree.svg")]
        plot: PathBuf,
    },
    /// Delay and memory of the two registry queries against input rate, window and number of queries
    Registry {
        #[arg(long, value_name = "FILE", default_value = "registry.svg")]
        plot: PathBuf,
    },
}

fn main() {
    let flags = Flags::parse();
    let gridtide = Gridtide::new(
        std::env::current_exe()
            .expect("this program has a path")
            .with_file_name("gridtide"),
    );
    machine::describe();
    let day = || days::Day::load(flags.day.as_deref(), &gridtide);
    let runtime = || tokio::runtime::Runtime::new().expect("there are threads");
    match flags.benchmark.unwrap_or(Benchmark::Throughput(flags.throughput)) {
        Benchmark::Throughput(throughput) => throughput::run(&throughput, &gridtide, &day()),
        Benchmark::Peers(flags) => peers::run(&flags, &gridtide, &day()),
        Benchmark::Sql(flags) => sql::run(&flags, &gridtide, &day()),
        Benchmark::Fences(flags) => fences::run(&flags, &gridtide, &day()),
        Benchmark::Graphs(flags) => graphs::run(&flags),
        Benchmark::Many(flags) => many::run(&flags, &gridtide),
        Benchmark::Watchlists(flags) => runtime().block_on(watchlists::run(&flags, &gridtide)),
        Benchmark::Owners => runtime().block_on(owners::run(&gridtide, &day())),
        Benchmark::Drivers => drivers::run(&gridtide, &day()),
        Benchmark::Spread => spread::run(&gridtide),
        Benchmark::Window { triples } => window::run(triples),
        Benchmark::Shapes => runtime().block_on(shapes::run(&gridtide)),
        Benchmark::Circles => runtime().block_on(circles::run(&gridtide)),
        Benchmark::Newcomer { triples } => runtime().block_on(newcomer::run(&gridtide, triples)),
        Benchmark::Nested { triples } => runtime().block_on(nested::run(&gridtide, triples)),
        Benchmark::Recovery { triples } => runtime().block_on(window::recover(&gridtide, triples)),
        Benchmark::Knowledge { triples } => runtime().block_on(knowledge::run(&gridtide, triples)),
        Benchmark::Table { rows } => runtime().block_on(large_table::run(&gridtide, rows)),
        Benchmark::LongWindow(flags) => runtime().block_on(long_window::run(&gridtide, flags)),
        Benchmark::Quads => quads::run(&gridtide, &day()),
        Benchmark::Queue => queue::run(&gridtide),
        Benchmark::Kafka => runtime().block_on(kafka::run(&gridtide)),
        Benchmark::Users { users } => users::run(&gridtide, &runtime(), users),
        Benchmark::Observers => observers::run(&gridtide),
        Benchmark::Failover => failover::run(&gridtide, &day()),
        Benchmark::Balance => balance::run(&gridtide, &day()),
        Benchmark::Sort { trips } => sort::run(&gridtide, &day(), trips),
        Benchmark::Delay { peer } => delay::run(&gridtide, &day(), peer.as_deref()),
        Benchmark::Scale => scale::run(&gridtide, &day()),
        Benchmark::Year { trips } => year::run(&gridtide, trips),
        Benchmark::QuadsFor { seconds } => year::quads_for(&gridtide, seconds),
        Benchmark::Tree { days, plot } => tree::run(&day(), days, &plot),
        Benchmark::Registry { plot } => registry::run(&gridtide, &plot),
    }
}
