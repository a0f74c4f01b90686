//! `init`, `status` and `node`.

use crate::flags::ServerFlags;
use crate::listing::{self, node_table, stream_table, stream_warnings};
use crate::screen::say;
use anyhow::bail;
use gridtide_client::Client;
use gridtide_display::described::{node_json, stream_json};
use gridtide_proto::v1::Role;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const JOINED_WITHIN: Duration = Duration::from_secs(30);
const REMINDER_AFTER: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    server: ServerFlags,
}

impl Init {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.patient_client()?.wait_for_start();
        let outcome = client.init().await?;
        let began = Instant::now();
        loop {
            let status = client.status().await?;
            let voters = status
                .nodes
                .iter()
                .filter(|node| node.role() == Role::Coordinator && node.voter)
                .count();
            if !outcome.founded || voters >= outcome.coordinators as usize {
                let verb = if outcome.founded {
                    "is founded"
                } else {
                    "was founded before"
                };
                say(format_args!(
                    "Cluster {} {verb}. Voting coordinators: {voters}.",
                    status.cluster
                ));
                return Ok(());
            }
            if began.elapsed() > JOINED_WITHIN {
                bail!(
                    "only {voters} of {} coordinators have joined; check that they can reach each other's --advertise",
                    outcome.coordinators
                );
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

#[derive(clap::Args)]
pub struct Status {
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<()> {
        let status = self.server.client()?.status().await?;
        let shows_all_nodes = status.user.is_empty();
        let is_missing =
            |role: &Role| shows_all_nodes && !status.nodes.iter().any(|node| node.role() == *role && node.alive);
        let missing = [Role::Ingest, Role::Worker]
            .into_iter()
            .filter(is_missing)
            .map(|role| format!("no {0} node is running; `gridtide {0}` starts one", role.name()));
        let warnings: Vec<String> = missing.chain(status.streams.iter().flat_map(stream_warnings)).collect();
        if self.json {
            listing::print_json(&serde_json::json!({
                "cluster": status.cluster,
                "nodes": status.nodes.iter().map(node_json).collect::<Vec<_>>(),
                "streams": status.streams.iter().map(stream_json).collect::<Vec<_>>(),
                "queries": status.queries,
                "placement_epoch": status.placement_epoch,
                "warnings": warnings,
            }))?;
        } else {
            let heading = format!(
                "cluster {}, queries: {}, placement epoch: {}",
                status.cluster, status.queries, status.placement_epoch
            );
            let mut sections = vec![heading, node_table(&status.nodes).join("\n")];
            sections.extend((!status.streams.is_empty()).then(|| stream_table(&status.streams).join("\n")));
            listing::print([sections.join("\n\n")])?;
        }
        for warning in warnings.iter() {
            say(format_args!("warning: {warning}"));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Node {
    #[command(subcommand)]
    action: NodeAction,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Subcommand)]
enum NodeAction {
    /// Move all work off a node, and wait until it has none; it takes work again when restarted
    Drain {
        /// The node's id or address
        id: String,
    },
    /// Forget a dead or drained node; its folder cannot rejoin
    Remove {
        /// The node's id or address
        id: String,
    },
}

impl Node {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            NodeAction::Remove { id } => client.remove_node(&id).await?,
            NodeAction::Drain { id } => {
                let remind = |id: &str| {
                    say(format_args!(
                        "{id} still has work; the drain goes on even if this command is stopped"
                    ))
                };
                say(format_args!(
                    "{} is drained and can be stopped.",
                    drain(&client, &id, remind).await?
                ));
            }
        }
        Ok(())
    }
}

/// Waits until the node with this id or address has no work, and returns its id. `remind` is called if that takes long.
pub async fn drain(client: &Client, node: &str, remind: impl Fn(&str)) -> anyhow::Result<String> {
    let id = client.drain_node(node).await?.id;
    let mut reminder = Some(Instant::now());
    loop {
        let nodes = client.status().await?.nodes;
        let Some(node) = nodes.iter().find(|node| node.id == id && !node.drained) else {
            return Ok(id);
        };
        if !nodes
            .iter()
            .any(|other| other.role == node.role && other.alive && !other.draining)
            && node.draining
        {
            bail!(
                "no {} is left to take over from {id}; the drain goes on when one is started",
                node.role().name()
            );
        }
        if !node.draining {
            bail!("{id} was restarted, and so takes work again");
        }
        if reminder.take_if(|began| began.elapsed() > REMINDER_AFTER).is_some() {
            remind(&id);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
