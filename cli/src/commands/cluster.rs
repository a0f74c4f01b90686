//! `cluster`.

use super::role::TuningFlags;
use super::stop_requested;
use crate::launcher::{Layout, LocalCluster};
use crate::screen::say;
use clap::value_parser;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Cluster {
    /// The cluster's folder; started again on it, the cluster resumes
    #[arg(long, env = "GRIDTIDE_DATA", value_name = "DIR")]
    data: PathBuf,
    /// [default: as before, or 2]
    #[arg(long, env = "GRIDTIDE_WORKERS", value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// Three survive the loss of one [default: as before, or 1]
    #[arg(long, env = "GRIDTIDE_COORDINATORS", value_name = "N", value_parser = value_parser!(u16).range(1..=7))]
    coordinators: Option<u16>,
    /// Three survive the loss of one [default: as before, or 1]
    #[arg(long, env = "GRIDTIDE_INGESTS", value_name = "N", value_parser = value_parser!(u16).range(1..=64))]
    ingests: Option<u16>,
    /// The first coordinator's port, with the others' after it; 0 for any free ports
    #[arg(long, env = "GRIDTIDE_PORT", value_name = "P", default_value_t = 7420)]
    port: u16,
    /// The same for HTTP [default: 755 above --port, so 8175]
    #[arg(long, env = "GRIDTIDE_HTTP_PORT", value_name = "P")]
    http_port: Option<u16>,
    #[command(flatten)]
    gateway: crate::flags::GatewayFlags,
    #[command(flatten)]
    guard: crate::flags::GuardFlags,
    #[command(flatten)]
    tuning: TuningFlags,
    #[command(flatten)]
    budget: crate::flags::BudgetFlags,
}

impl Cluster {
    pub async fn run(self) -> anyhow::Result<()> {
        let Cluster {
            data,
            workers,
            coordinators,
            ingests,
            port,
            http_port,
            gateway,
            guard,
            tuning,
            budget,
        } = self;
        let stop = stop_requested()?;
        let mut cluster = LocalCluster::new(&data)?;
        let serve = async {
            cluster
                .start(&Layout {
                    coordinators,
                    ingests,
                    workers,
                    port,
                    http_port,
                    flags: [tuning.to_flags(), guard.to_flags()].concat(),
                    credentials: crate::flags::as_node(guard.credentials.as_deref())?,
                    variables: gateway.to_variables(),
                    worker_flags: budget.to_flags(),
                })
                .await?;
            say(format_args!(
                "The cluster is ready at {}, with its web page and REST at {}. Ctrl-C stops it.",
                cluster.servers().join(","),
                cluster.http().unwrap_or_default()
            ));
            Err(cluster.watch().await)
        };
        let outcome = tokio::select! {
            outcome = serve => outcome,
            () = stop => Ok(()),
        };
        cluster.stop().await;
        outcome
    }
}
