//! `coordinator`, `ingest` and `worker`: one node each.

use super::admin::drain;
use crate::flags::{DEFAULT_SERVER, GatewayFlags, GuardFlags, address, duration};
use crate::logging::{LogFormat, Logging};
use gridtide_client::{Client, Credentials};
use gridtide_language::parse_size;
use gridtide_node::shell::{NodeOptions, Services, Shell};
use gridtide_node::{PROTOCOL, Setup, Tuning};
use gridtide_proto::v1::Role;
use gridtide_security::{AllowedOrigin, Policy};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};

const ANY_PORT: &str = "127.0.0.1:0";
/// A worker that is stopping waits no longer than an election takes, since the whole cluster may be stopping.
const PATIENCE_WHEN_STOPPING: Duration = Duration::from_secs(3);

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
    /// Split a group of graph queries over workers only if it has more than this many sets of constants
    #[arg(long, env = "GRIDTIDE_SPLIT_ABOVE", value_name = "N", default_value = "100000")]
    split_above: NonZeroUsize,
    /// Hold windows that differ only in length together, once the longest has this many triples
    #[arg(long, env = "GRIDTIDE_NEST_ABOVE", value_name = "N", default_value_t = Tuning::default().nest_above)]
    nest_above: u64,
    /// Workers keep snapshots of a query whose windows hold this many triples or trips
    #[arg(long, env = "GRIDTIDE_SNAPSHOT_ABOVE", value_name = "N", default_value_t = Tuning::default().snapshot_above)]
    snapshot_above: u64,
}

impl TuningFlags {
    /// These settings as flags, for a node that the launcher starts.
    pub fn to_flags(&self) -> Vec<String> {
        vec![
            format!("--failure-timeout={}ms", self.failure_timeout.as_millis()),
            format!("--segment-size={}", self.segment_size),
            format!("--max-lag={}", self.max_lag),
            format!("--split-above={}", self.split_above),
            format!("--nest-above={}", self.nest_above),
            format!("--snapshot-above={}", self.snapshot_above),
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
    /// Where to serve HTTP: probes and metrics, and a coordinator's REST and page [default: 755 ports above --listen]
    #[arg(long, env = "GRIDTIDE_HTTP", value_name = "ADDR", value_parser = address)]
    http: Option<String>,
    /// Where other nodes reach this one [default: where it listens, with the host's name for 0.0.0.0]
    #[arg(long, env = "GRIDTIDE_ADVERTISE", value_name = "ADDR", value_parser = address)]
    advertise: Option<String>,
    /// Addresses of coordinators [default: none for a coordinator, else 127.0.0.1:7420]
    #[arg(long, env = "GRIDTIDE_JOIN", value_name = "ADDR,…", value_delimiter = ',', value_parser = address)]
    join: Vec<String>,
    /// What to log: error, warn, info or debug [default: info]
    #[arg(long, env = "GRIDTIDE_LOG", value_name = "LEVEL")]
    log: Option<String>,
    #[arg(long, env = "GRIDTIDE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// On SIGTERM, how long it may take to pass its work to others
    #[arg(long, env = "GRIDTIDE_STOP_TIMEOUT", value_name = "D", default_value = "20s", value_parser = duration)]
    stop_timeout: Duration,
    /// Listen beyond loopback without --credentials, which gives full control to anyone who can connect
    #[arg(long, env = "GRIDTIDE_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    insecure: bool,
    /// Say the id, address and URL on standard output, and end when standard input does
    #[arg(long, hide = true)]
    supervised: bool,
    /// Claim to be of another release, to test upgrades
    #[arg(long, env = "GRIDTIDE_CLAIM_PROTOCOL", hide = true, default_value_t = PROTOCOL)]
    claim_protocol: u32,
    #[command(flatten)]
    guard: GuardFlags,
    #[command(flatten)]
    tuning: TuningFlags,
}

impl NodeFlags {
    pub fn logging(&self) -> Logging {
        let filter = self
            .log
            .clone()
            .unwrap_or_else(|| if self.supervised { "warn" } else { "info" }.to_owned());
        Logging {
            filter,
            format: self.log_format,
        }
    }

    fn options(&self, role: Role, policy: Policy) -> anyhow::Result<NodeOptions> {
        let TuningFlags {
            failure_timeout,
            segment_size,
            max_lag,
            split_above,
            nest_above,
            snapshot_above,
        } = self.tuning;
        let is_coordinator = role == Role::Coordinator;
        Ok(NodeOptions {
            data: self.data.clone(),
            listen: self
                .listen
                .clone()
                .unwrap_or_else(|| if is_coordinator { DEFAULT_SERVER } else { ANY_PORT }.to_owned()),
            http: self.http.clone(),
            advertise: self.advertise.clone(),
            join: if self.join.is_empty() && !is_coordinator {
                vec![DEFAULT_SERVER.to_owned()]
            } else {
                self.join.clone()
            },
            tuning: Tuning {
                failure_timeout,
                segment_bytes: segment_size,
                max_lag,
                split_above: split_above.get(),
                nest_above,
                snapshot_above,
                protocol: self.claim_protocol,
            },
            policy,
            is_insecure: self.insecure,
        })
    }

    async fn serve(
        self,
        role: Role,
        policy: Policy,
        start: impl FnOnce(&Shell, Setup) -> anyhow::Result<Services>,
    ) -> anyhow::Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (shell, setup) = Shell::open(self.options(role, policy)?, role).await?;
        let id = setup.identity.name();
        let coordinators = setup.seeds.clone();
        let dialer = shell.dialer();
        let greeting = format!("{id} {} {}", setup.address, shell.http_url());
        let services = start(&shell, setup)?;
        if self.supervised {
            writeln!(io::stdout(), "{greeting}")?;
        }
        let overseer = services.overseer.clone();
        let leave = async {
            if role != Role::Worker {
                overseer.step_down().await;
                return Ok(());
            }
            let credentials = dialer.0.into_iter().fold(Credentials::default(), Credentials::tls);
            let client = Client::with_credentials(coordinators, credentials)?.retry_for(PATIENCE_WHEN_STOPPING);
            drain(&client, &id, |_| {}).await.map(drop)
        };
        let stop = async {
            terminate.recv().await;
            tracing::info!("passes its work on, and then stops");
            tokio::select! {
                outcome = tokio::time::timeout(self.stop_timeout, leave) => match outcome {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => tracing::warn!("stops without draining: {error:#}"),
                    Err(_) => tracing::warn!("stops with work left, at its --stop-timeout"),
                },
                _ = terminate.recv() => {}
            }
        };
        let orphaned = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
        tokio::select! {
            fault = shell.serve(services) => Err(fault.into()),
            () = stop => Ok(()),
            _ = interrupt.recv() => Ok(()),
            _ = orphaned, if self.supervised => Ok(()),
        }
    }
}

#[derive(clap::Args)]
pub struct Coordinator {
    #[command(flatten)]
    pub node: NodeFlags,
    /// Own queries and serve clients, but take no part in elections or in committing changes
    #[arg(long, env = "GRIDTIDE_NON_VOTING", help_heading = "Coordinator")]
    non_voting: bool,
    #[command(flatten)]
    gateway: GatewayFlags,
}

impl Coordinator {
    pub async fn run(self) -> anyhow::Result<()> {
        let limits = self.gateway.limits();
        let GatewayFlags {
            public_url,
            allow_origin,
            broker,
            allow_destination,
            map,
            ..
        } = self.gateway;
        let policy = Policy {
            public_url,
            allowed_origins: allow_origin,
            ..self.node.guard.policy()?
        };
        anyhow::ensure!(
            policy.credentials.is_some() || !policy.allowed_origins.contains(&AllowedOrigin::Any),
            "--allow-origin '*' needs --credentials, or else every web site could command the cluster; name the origins"
        );
        let start = |shell: &Shell, mut setup: Setup| {
            setup.is_non_voting = self.non_voting;
            let options = gridtide_gateway::Options {
                address: setup.address.clone(),
                guard: shell.guard(),
                broker: broker.filter(|broker| !broker.is_empty()),
                allowed: allow_destination,
                is_on_loopback: shell.is_on_loopback(),
                map_tiles: map.map_tiles,
                map_attribution: map.map_attribution,
            };
            let services = gridtide_coordinator::start(shell, setup, limits)?;
            let (grpc, http) = gridtide_gateway::start(options, services.grpc).map_err(anyhow::Error::msg)?;
            Ok(Services { grpc, http, ..services })
        };
        self.node.serve(Role::Coordinator, policy, start).await
    }
}

#[derive(clap::Args)]
pub struct Ingest {
    #[command(flatten)]
    pub node: NodeFlags,
}

impl Ingest {
    pub async fn run(self) -> anyhow::Result<()> {
        let policy = self.node.guard.policy()?;
        self.node
            .serve(Role::Ingest, policy, |shell, setup| {
                Ok(gridtide_ingest::start(shell, setup)?)
            })
            .await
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
        let start = |shell: &Shell, setup| Ok(gridtide_worker::start(shell, setup, threads, self.budget.budget()));
        let policy = self.node.guard.policy()?;
        self.node.serve(Role::Worker, policy, start).await
    }
}

fn failure_timeout(text: &str) -> Result<Duration, String> {
    let timeout = duration(text)?;
    let range = Duration::from_millis(300)..=Duration::from_secs(60);
    if range.contains(&timeout) {
        Ok(timeout)
    } else {
        Err("it must be from 300ms to 60s".to_owned())
    }
}

fn segment_size(text: &str) -> Result<u64, String> {
    let bytes = parse_size(text)?;
    if (4 << 10..=256 << 20).contains(&bytes) {
        Ok(bytes)
    } else {
        Err("it must be from 4KiB to 256MiB".to_owned())
    }
}
