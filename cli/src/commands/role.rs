//! `coordinator`, `ingest` and `worker`: one node each.

use super::stop_requested;
use crate::flags::{DEFAULT_SERVER, GatewayFlags, address, duration};
use gridtide_language::parse_size;
use gridtide_node::shell::NodeOptions;
use gridtide_node::{Fault, Tuning};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::convert::Infallible;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

const ANY_PORT: &str = "127.0.0.1:0";

/// Settings that should be the same on every node.
#[derive(clap::Args)]
#[command(next_help_heading = "Tuning")]
pub struct TuningFlags {
    /// A node that is silent for this long counts as dead
    #[arg(long, env = "GRIDTIDE_FAILURE_TIMEOUT", value_name = "D", default_value = "1s", value_parser = failure_timeout)]
    failure_timeout: Duration,
    /// The size of a log's files, which is the step by which retention frees space
    #[arg(long, env = "GRIDTIDE_SEGMENT_SIZE", value_name = "SIZE", default_value = "8MiB", value_parser = segment_size)]
    segment_size: u64,
    /// Producers wait while a stream is this many events ahead of its slowest query
    #[arg(long, env = "GRIDTIDE_MAX_LAG", value_name = "EVENTS", default_value_t = Tuning::default().max_lag)]
    max_lag: u64,
}

impl TuningFlags {
    /// The same settings, for another process.
    pub fn to_flags(&self) -> Vec<String> {
        vec![
            format!("--failure-timeout={}ms", self.failure_timeout.as_millis()),
            format!("--segment-size={}", self.segment_size),
            format!("--max-lag={}", self.max_lag),
        ]
    }
}

#[derive(clap::Args)]
pub struct NodeFlags {
    /// This node's own folder; it is made if there is none
    #[arg(long, env = "GRIDTIDE_DATA", value_name = "DIR")]
    data: PathBuf,
    /// [default: 127.0.0.1:7420 for a coordinator, else a free port on 127.0.0.1]
    #[arg(long, env = "GRIDTIDE_LISTEN", value_name = "ADDR", value_parser = address)]
    listen: Option<String>,
    /// Where other nodes reach this one [default: where it listens]
    #[arg(long, env = "GRIDTIDE_ADVERTISE", value_name = "ADDR", value_parser = address)]
    advertise: Option<String>,
    /// Addresses of coordinators [default: none for a coordinator, else 127.0.0.1:7420]
    #[arg(long, env = "GRIDTIDE_JOIN", value_name = "ADDR,…", value_delimiter = ',', value_parser = address)]
    join: Vec<String>,
    /// What to log: error, warn, info or debug [default: info]
    #[arg(long, env = "GRIDTIDE_LOG", value_name = "LEVEL")]
    log: Option<String>,
    /// Say the id and address on standard output, and end when standard input does
    #[arg(long, hide = true)]
    supervised: bool,
    #[command(flatten)]
    tuning: TuningFlags,
}

impl NodeFlags {
    pub fn log_filter(&self) -> String {
        self.log.clone().unwrap_or_else(|| if self.supervised { "warn" } else { "info" }.to_owned())
    }

    async fn serve<F>(
        self,
        default_listen: &str,
        default_join: &[&str],
        serve: impl FnOnce(NodeOptions) -> F,
    ) -> anyhow::Result<()>
    where
        F: Future<Output = Result<Infallible, Fault>>,
    {
        let stop = stop_requested()?;
        let TuningFlags { failure_timeout, segment_size, max_lag } = self.tuning;
        let options = NodeOptions {
            data: self.data,
            listen: self.listen.unwrap_or_else(|| default_listen.to_owned()),
            advertise: self.advertise,
            join: if self.join.is_empty() {
                default_join.iter().map(|address| (*address).to_owned()).collect()
            } else {
                self.join
            },
            tuning: Tuning { failure_timeout, segment_bytes: segment_size, max_lag },
            on_listening: if self.supervised {
                |id, address| drop(writeln!(io::stdout(), "{id} {address}"))
            } else {
                |_, _| {}
            },
        };
        let orphaned = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
        tokio::select! {
            Err(fault) = serve(options) => Err(fault.into()),
            () = stop => Ok(()),
            _ = orphaned, if self.supervised => Ok(()),
        }
    }
}

#[derive(clap::Args)]
pub struct Coordinator {
    /// Cut off a subscriber that takes nothing for this long
    #[arg(long, env = "GRIDTIDE_SUBSCRIBER_TIMEOUT", value_name = "D", default_value = "30s", value_parser = duration)]
    subscriber_timeout: Duration,
    /// Where to serve HTTP [default: the host of --listen, 755 ports higher: 8175 for 7420]
    #[arg(long, env = "GRIDTIDE_HTTP", value_name = "ADDR", value_parser = address)]
    http: Option<String>,
    #[command(flatten)]
    gateway: GatewayFlags,
    #[command(flatten)]
    pub node: NodeFlags,
}

impl Coordinator {
    pub async fn run(self) -> anyhow::Result<()> {
        // Each observer holds a connection, and the usual limit of 1,024 files would leave none for the logs.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let grpc = self.node.listen.as_deref().unwrap_or(DEFAULT_SERVER);
        let (listener, gateway) = self.gateway.open(self.http.as_deref(), grpc).await?;
        tracing::info!("HTTP is at http://{}", listener.local_addr()?);
        if self.node.supervised {
            writeln!(io::stdout(), "http://{}", listener.local_addr()?)?;
        }
        let serve = |options| {
            gridtide_coordinator::serve(options, self.subscriber_timeout, |address, routes| {
                gridtide_gateway::start(listener, gateway, address, routes)
            })
        };
        self.node.serve(DEFAULT_SERVER, &[], serve).await
    }
}

#[derive(clap::Args)]
pub struct Ingest {
    #[command(flatten)]
    pub node: NodeFlags,
}

impl Ingest {
    pub async fn run(self) -> anyhow::Result<()> {
        self.node.serve(ANY_PORT, &[DEFAULT_SERVER], gridtide_ingest::serve).await
    }
}

#[derive(clap::Args)]
pub struct Worker {
    /// How many queries it works on at once [default: the number of cores]
    #[arg(long, env = "GRIDTIDE_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    #[command(flatten)]
    budget: crate::flags::BudgetFlags,
    #[command(flatten)]
    pub node: NodeFlags,
}

impl Worker {
    pub async fn run(self) -> anyhow::Result<()> {
        let threads = self
            .threads
            .and_then(|threads| NonZeroUsize::new(threads.into()))
            .map_or_else(std::thread::available_parallelism, Ok)?;
        self.node
            .serve(ANY_PORT, &[DEFAULT_SERVER], |options| {
                gridtide_worker::serve(options, threads, self.budget.budget())
            })
            .await
    }
}

fn failure_timeout(text: &str) -> Result<Duration, String> {
    let timeout = duration(text)?;
    let range = Duration::from_millis(300)..=Duration::from_secs(60);
    if range.contains(&timeout) { Ok(timeout) } else { Err("it must be from 300ms to 60s".to_owned()) }
}

fn segment_size(text: &str) -> Result<u64, String> {
    let bytes = parse_size(text)?;
    if (4 << 10..=256 << 20).contains(&bytes) { Ok(bytes) } else { Err("it must be from 4KiB to 256MiB".to_owned()) }
}
