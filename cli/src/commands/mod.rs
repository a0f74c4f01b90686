//! The commands, one file for each or for each group.

mod admin;
mod cluster;
mod connector;
mod credentials;
mod demo;
mod generate;
mod graph;
mod health;
mod query;
mod role;
mod run;
mod send;
mod stream;
mod table;
mod user;
mod watch;

use crate::logging::Logging;
use clap::CommandFactory;
use std::io::{self, Write};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a local cluster in a temporary folder, and show both top tens of generated trips beside vehicles that cross districts
    Demo(demo::Demo),
    /// Answer queries over files in one process, with no cluster
    Run(run::Run),
    /// Start a cluster on this machine, one process for each node, and stay in the foreground
    Cluster(cluster::Cluster),
    /// Run one coordinator
    Coordinator(role::Coordinator),
    /// Run one ingest node
    Ingest(role::Ingest),
    /// Run one worker
    Worker(role::Worker),
    /// Found a cluster on the waiting coordinators; harmless to repeat
    Init(admin::Init),
    /// Publish trips or RDF to a cluster
    Send(send::Send),
    /// Register, watch and manage queries
    Query(query::Query),
    /// Manage streams and their settings
    Stream(stream::Stream),
    /// Put, query and update static graphs
    Graph(graph::Graph),
    /// Put, list and remove static tables, such as regions and fences
    Table(table::Table),
    /// List and remove observers, bindings and mirrors
    Connector(connector::Connector),
    /// Add and manage users, who each have a token, quotas and queries of their own
    User(user::User),
    /// Empty or forget a node
    Node(admin::Node),
    /// Show the nodes, leaders, shards, lag and rejected events
    Status(admin::Status),
    /// Write seeded synthetic input
    #[command(subcommand)]
    Generate(generate::Generate),
    /// Make the certificates and tokens of a cluster
    #[command(subcommand)]
    Credentials(credentials::Credentials),
    /// Ask one node whether it is ready, and end with status 1 if not
    Health(health::Health),
    /// Write a shell's completions
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Run(command) => command.run(),
            Command::Generate(command) => command.run(),
            Command::Credentials(command) => command.run(),
            Command::Health(command) => command.run(),
            Command::Completions { shell } => {
                // The generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "gridtide", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
            Command::Coordinator(command) => block_on(command.node.logging(), command.run()),
            Command::Ingest(command) => block_on(command.node.logging(), command.run()),
            Command::Worker(command) => block_on(command.node.logging(), command.run()),
            Command::Demo(command) => block_on(Logging::warnings(), command.run()),
            Command::Cluster(command) => block_on(Logging::warnings(), command.run()),
            Command::Init(command) => block_on(Logging::warnings(), command.run()),
            Command::Send(command) => block_on(Logging::warnings(), command.run()),
            Command::Query(command) => block_on(Logging::warnings(), command.run()),
            Command::Stream(command) => block_on(Logging::warnings(), command.run()),
            Command::Graph(command) => block_on(Logging::warnings(), command.run()),
            Command::Table(command) => block_on(Logging::warnings(), command.run()),
            Command::Connector(command) => block_on(Logging::warnings(), command.run()),
            Command::User(command) => block_on(Logging::warnings(), command.run()),
            Command::Node(command) => block_on(Logging::warnings(), command.run()),
            Command::Status(command) => block_on(Logging::warnings(), command.run()),
        }
    }
}

fn block_on(logging: Logging, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    logging.start();
    // Cores have threads of their own. These only move bytes, and more of them would mostly wake each other.
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("network")
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Takes over Ctrl-C and SIGTERM from now on. The result completes when one comes.
/// A hang-up is left as it was, so that `nohup` works.
fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
