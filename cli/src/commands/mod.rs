//! The commands, one file for each or for each group.

mod admin;
mod cluster;
mod connector;
mod demo;
mod generate;
mod graph;
mod query;
mod role;
mod run;
mod send;
mod stream;

use std::io::{self, IsTerminal};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a local cluster in a temporary folder, feed it generated trips and show both top tens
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
    /// List and remove observers, bindings and mirrors
    Connector(connector::Connector),
    /// Empty or forget a node
    Node(admin::Node),
    /// Show the nodes, leaders, shards, lag and rejected events
    Status(admin::Status),
    /// Write seeded synthetic input
    #[command(subcommand)]
    Generate(generate::Generate),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Run(command) => command.run(),
            Command::Generate(command) => command.run(),
            Command::Coordinator(command) => block_on(command.node.log_filter(), command.run()),
            Command::Ingest(command) => block_on(command.node.log_filter(), command.run()),
            Command::Worker(command) => block_on(command.node.log_filter(), command.run()),
            Command::Demo(command) => block_on(warnings(), command.run()),
            Command::Cluster(command) => block_on(warnings(), command.run()),
            Command::Init(command) => block_on(warnings(), command.run()),
            Command::Send(command) => block_on(warnings(), command.run()),
            Command::Query(command) => block_on(warnings(), command.run()),
            Command::Stream(command) => block_on(warnings(), command.run()),
            Command::Graph(command) => block_on(warnings(), command.run()),
            Command::Connector(command) => block_on(warnings(), command.run()),
            Command::Node(command) => block_on(warnings(), command.run()),
            Command::Status(command) => block_on(warnings(), command.run()),
        }
    }
}

fn warnings() -> String {
    std::env::var("GRIDTIDE_LOG").unwrap_or_else(|_| "warn".to_owned())
}

fn block_on(log_filter: String, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // The `raft` crate, which logs as `slog`, narrates every vote, and `lapin` may log what it sends, passwords too.
    let filter = EnvFilter::new(format!("slog=error,{log_filter},lapin=off"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .with_writer(io::stderr)
        .init();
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
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
