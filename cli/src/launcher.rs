//! A cluster on this machine: a process for each node, in subfolders of one folder.

use crate::screen::say;
use anyhow::{Context, bail};
use gridtide_client::{Client, Credentials};
use gridtide_node::Identity;
use gridtide_node::shell::lock_folder;
use gridtide_proto::v1::{ClusterStatus, Role};
use gridtide_storage::Folder;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};

const MANIFEST: &str = "cluster.json";
const MANIFEST_FORMAT: u32 = 1;
const READY_WITHIN: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A count that is left out is that of the folders already there, or else the default.
#[derive(Default)]
pub struct Layout {
    pub coordinators: Option<u16>,
    pub ingests: Option<u16>,
    pub workers: Option<u16>,
    /// The first coordinator's, with the others' after it. 0 for any free ports.
    pub port: u16,
    /// The first coordinator's HTTP port. By default each coordinator derives its own from its gRPC port.
    pub http_port: Option<u16>,
    /// For every node.
    pub flags: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    /// For workers alone.
    pub worker_flags: Vec<String>,
    /// What the launcher calls them with.
    pub credentials: Credentials,
}

struct Node {
    id: String,
    role: Role,
    address: String,
    http: String,
    folder: PathBuf,
    pid: u32,
    process: Child,
    /// The node ends when this closes, so it cannot outlive the launcher however that ends.
    _lifeline: Option<ChildStdin>,
}

pub struct LocalCluster {
    folder: PathBuf,
    nodes: Vec<Node>,
    _lock: File,
}

impl LocalCluster {
    /// Takes the folder, and starts nothing yet.
    pub fn new(folder: &Path) -> anyhow::Result<LocalCluster> {
        let cluster = LocalCluster {
            _lock: lock_folder(folder)?,
            folder: folder.to_owned(),
            nodes: Vec::new(),
        };
        cluster.withdraw_manifest();
        Ok(cluster)
    }

    /// Starts every node, founds the cluster if it is new, and writes `cluster.json` when it is ready.
    pub async fn start(&mut self, layout: &Layout) -> anyhow::Result<Client> {
        if self.has_joined(Role::Ingest)? && !self.has_joined(Role::Coordinator)? {
            bail!(
                "{} holds stream logs but no coordinator of their cluster. Restore it from a backup",
                self.folder.display()
            );
        }
        let counts = [
            (Role::Coordinator, layout.coordinators, 1),
            (Role::Ingest, layout.ingests, 1),
            (Role::Worker, layout.workers, 2),
        ];
        for (role, numbers) in counts
            .map(|(role, wanted, default)| self.numbers(role, wanted, default).map(|numbers| (role, numbers)))
            .into_iter()
            .collect::<anyhow::Result<Vec<_>>>()?
        {
            for (index, number) in (0..).zip(numbers) {
                self.spawn(role, number, index, layout).await?;
            }
        }
        let patient_client = Client::with_credentials(self.servers(), layout.credentials.clone())?;
        let client = patient_client.clone().retry_for(Duration::ZERO);
        let began = Instant::now();
        loop {
            if let Some(ending) = self.reap().first() {
                bail!("{ending}; see its message above");
            }
            let status = async { client.init().await.and(client.status().await) }.await;
            match status {
                Ok(status) if self.is_ready(&status) => break,
                status if began.elapsed() > READY_WITHIN => {
                    bail!("the cluster is not ready after {READY_WITHIN:?}: {:?}", status?.nodes)
                }
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
        self.publish_manifest()
            .with_context(|| format!("cannot write {}", self.folder.join(MANIFEST).display()))?;
        Ok(patient_client)
    }

    fn node_folder(&self, role: Role, number: u16) -> PathBuf {
        self.folder.join(format!("{}-{number}", role.name()))
    }

    /// The numbers of the folders of a role that are there.
    fn existing(&self, role: Role) -> anyhow::Result<Vec<u16>> {
        let number = |entry: &fs::DirEntry| {
            entry
                .file_name()
                .to_str()?
                .strip_prefix(role.name())?
                .strip_prefix('-')?
                .parse()
                .ok()
        };
        let entries = fs::read_dir(&self.folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let entries = entries.with_context(|| format!("cannot read {}", self.folder.display()))?;
        let mut numbers: Vec<u16> = entries.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn has_joined(&self, role: Role) -> anyhow::Result<bool> {
        for number in self.existing(role)? {
            let identity = Identity::read(&Folder::new(&self.node_folder(role, number)))?;
            if identity.is_some_and(|identity| identity.cluster != 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn numbers(&self, role: Role, wanted: Option<u16>, default: u16) -> anyhow::Result<Vec<u16>> {
        let existing = self.existing(role)?;
        let wanted = wanted.map_or(
            if existing.is_empty() {
                default.into()
            } else {
                existing.len()
            },
            usize::from,
        );
        if wanted < existing.len() && role != Role::Worker {
            let role = role.name();
            let count = existing.len();
            bail!(
                "{} has {count} {role} folders, and their logs need them. Drain and remove a node, then delete its folder",
                self.folder.display()
            );
        }
        Ok(existing
            .iter()
            .copied()
            .chain((1..).filter(|number| !existing.contains(number)))
            .take(wanted)
            .collect())
    }

    /// Starts the node in folder `number`, which is the role's `index`th.
    async fn spawn(&mut self, role: Role, number: u16, index: u16, layout: &Layout) -> anyhow::Result<()> {
        let folder = self.node_folder(role, number);
        let is_coordinator = role == Role::Coordinator;
        let address = |first: u16| {
            format!(
                "127.0.0.1:{}",
                if is_coordinator && first != 0 {
                    first.saturating_add(index)
                } else {
                    0
                }
            )
        };
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args([role.name(), "--supervised", "--listen", &address(layout.port), "--data"])
            .arg(&folder)
            .args(&layout.flags)
            .envs(layout.variables.iter().cloned());
        if role == Role::Worker {
            command.args(&layout.worker_flags);
        }
        if is_coordinator && let Some(first) = layout.http_port {
            command.arg(format!("--http={}", address(first)));
        }
        if !self.nodes.is_empty() {
            command.args(["--join", &self.servers().join(",")]);
        }
        // These variables are about one node, or else come as flags.
        for variable in ["ADVERTISE", "JOIN", "HTTP", "CREDENTIALS", "ALLOW_OLD_CLIENTS"] {
            command.env_remove(format!("GRIDTIDE_{variable}"));
        }
        // In a group of its own, a node does not get the terminal's Ctrl-C and report it.
        command.process_group(0);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start a node")?;
        let mut lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        let greeting = lines.next_line().await?.unwrap_or_default();
        let Ok([id, address, http]) =
            <[String; 3]>::try_from(greeting.split(' ').map(str::to_owned).collect::<Vec<_>>())
        else {
            process.wait().await?;
            bail!("{} did not start; see its message above", folder.display());
        };
        let pid = process.id().unwrap_or(0);
        let _lifeline = process.stdin.take();
        self.nodes.push(Node {
            id,
            role,
            address,
            http,
            folder,
            pid,
            process,
            _lifeline,
        });
        Ok(())
    }

    /// The coordinators' addresses.
    pub fn servers(&self) -> Vec<String> {
        self.nodes
            .iter()
            .filter(|node| node.role == Role::Coordinator)
            .map(|node| node.address.clone())
            .collect()
    }

    /// The first coordinator's URL.
    pub fn http(&self) -> Option<&str> {
        self.nodes
            .iter()
            .find(|node| node.role == Role::Coordinator)
            .map(|node| node.http.as_str())
    }

    fn is_ready(&self, status: &ClusterStatus) -> bool {
        let is_at_work = |node: &Node| {
            let listed = status
                .nodes
                .iter()
                .find(|listed| listed.id == node.id && listed.address == node.address && listed.alive);
            listed.is_some_and(|listed| match node.role {
                Role::Coordinator => listed.voter,
                Role::Worker => listed.shards > 0,
                _ => true,
            })
        };
        self.nodes.iter().all(is_at_work)
    }

    fn publish_manifest(&self) -> std::io::Result<()> {
        let node = |node: &Node| serde_json::json!({"id": node.id, "role": node.role.name(), "pid": node.pid, "address": node.address, "http": node.http, "data": node.folder.to_string_lossy()});
        let nodes: Vec<_> = self.nodes.iter().map(node).collect();
        let manifest = serde_json::json!({"format": MANIFEST_FORMAT, "server": self.servers().join(","), "http": self.http(), "nodes": nodes});
        let draft = self.folder.join("cluster.json.draft");
        fs::write(&draft, format!("{manifest:#}\n"))?;
        fs::rename(draft, self.folder.join(MANIFEST))
    }

    fn withdraw_manifest(&self) {
        let _ = fs::remove_file(self.folder.join(MANIFEST));
    }

    /// Forgets the nodes that have ended, and says how each did.
    fn reap(&mut self) -> Vec<String> {
        let mut endings = Vec::new();
        self.nodes.retain_mut(|node| {
            let status = node.process.try_wait().ok().flatten();
            endings
                .extend(status.map(|status| format!("{} in {} has ended ({status})", node.id, node.folder.display())));
            status.is_none()
        });
        endings
    }

    /// Reports nodes as they end, until none is left.
    pub async fn watch(&mut self) -> anyhow::Error {
        while !self.nodes.is_empty() {
            self.reap().iter().for_each(say);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        anyhow::anyhow!("every node has ended")
    }

    /// Nodes sync all that they acknowledge, so they need no warning.
    pub async fn stop(mut self) {
        self.withdraw_manifest();
        self.nodes.iter_mut().for_each(|node| drop(node.process.start_kill()));
        for node in &mut self.nodes {
            let _ = node.process.wait().await;
        }
    }
}
