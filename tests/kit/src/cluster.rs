//! A cluster of real processes on loopback, in a temporary folder.

use crate::{Gridtide, Process, Signal, signal, wait_for};
use serde_json::Value;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// A node that this cluster started.
#[derive(Clone, Debug)]
pub struct Node {
    pub id: String,
    pub role: String,
    pub address: String,
    /// The node's URL, if the launcher started it.
    pub http: String,
    pub pid: u32,
    pub data: PathBuf,
}

pub struct Cluster {
    /// Calls it as a client.
    pub cli: Gridtide,
    pub nodes: Vec<Node>,
    flags: Vec<String>,
    /// The launcher, and nodes that were added later.
    processes: Vec<Process>,
    folder: TempDir,
}

impl Cluster {
    /// Runs `gridtide cluster` with these flags, and waits until it is ready.
    pub fn start(gridtide: &Gridtide, flags: &[&str]) -> Cluster {
        Cluster::start_in(
            tempfile::tempdir().expect("there is a temporary folder"),
            gridtide,
            flags,
        )
    }

    /// As [`Cluster::start`], in a folder that may hold a cluster already.
    pub fn start_in(folder: TempDir, gridtide: &Gridtide, flags: &[&str]) -> Cluster {
        let flags = flags.iter().map(|flag| (*flag).to_owned()).collect();
        let mut cluster = Cluster {
            cli: gridtide.clone(),
            nodes: Vec::new(),
            flags,
            processes: Vec::new(),
            folder,
        };
        cluster.launch();
        cluster
    }

    pub fn folder(&self) -> &str {
        self.folder
            .path()
            .to_str()
            .expect("the temporary folder has a plain name")
    }

    /// Starts it again on its folder, on new ports unless its flags name one.
    pub fn launch(&mut self) {
        let manifest = self.folder.path().join("cluster.json");
        let _ = std::fs::remove_file(&manifest);
        let flags = self.flags.iter().map(String::as_str);
        let arguments: Vec<&str> = ["cluster", "--data", self.folder()].into_iter().chain(flags).collect();
        let mut launcher = self.cli.with_variable("GRIDTIDE_PORT", "0").spawn(&arguments);
        let manifest: Value = wait_for("cluster.json", || {
            assert!(!launcher.has_ended(), "the cluster did not start");
            serde_json::from_slice(&std::fs::read(&manifest).ok()?).ok()
        });
        let text = |value: &Value| value.as_str().expect("it is text").to_owned();
        let node = |node: &Value| Node {
            id: text(&node["id"]),
            role: text(&node["role"]),
            address: text(&node["address"]),
            http: node["http"].as_str().unwrap_or_default().to_owned(),
            pid: node["pid"].as_u64().expect("it is a number") as u32,
            data: text(&node["data"]).into(),
        };
        self.nodes = manifest["nodes"]
            .as_array()
            .expect("it lists nodes")
            .iter()
            .map(node)
            .collect();
        self.cli = self.cli.with_server(&text(&manifest["server"]));
        self.processes = vec![launcher];
    }

    /// Stops it as Ctrl-C would.
    pub fn stop(&mut self) {
        self.processes.truncate(1);
        let launcher = self.processes.remove(0);
        signal(launcher.pid(), Signal::INT);
        launcher.succeed();
    }

    /// Kills every node at once.
    pub fn kill_all(&mut self) {
        self.nodes.iter().for_each(|node| signal(node.pid, Signal::KILL));
        self.processes.remove(0).end_with(1);
        self.processes.clear();
    }

    /// Kills one node, and waits until its folder and port are free.
    pub fn kill(&mut self, node: &Node) {
        self.end(node, Signal::KILL);
    }

    /// As [`Cluster::kill`], with any signal that ends the node.
    pub fn end(&mut self, node: &Node, how: Signal) {
        signal(node.pid, how);
        wait_for("the node to end", || {
            std::fs::File::open(&node.data).ok()?.try_lock().ok()
        });
        // The port may close a moment after the folder. If it stays taken, another test has been given it.
        let patience_ends = Instant::now() + Duration::from_secs(2);
        wait_for("its port to close", || {
            let is_taken = TcpListener::bind(&node.address).is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
            (!is_taken || Instant::now() > patience_ends).then_some(())
        });
        self.processes.retain(|process| process.pid() != node.pid);
        self.nodes.retain(|other| other.pid != node.pid);
    }

    /// Starts one more node, on a folder that may be new, and waits until the cluster has it.
    pub fn add(&mut self, role: &str, data: &Path) -> Node {
        let data = self.folder.path().join(data);
        let process = self.cli.spawn(&[
            role,
            "--data",
            &data.to_string_lossy(),
            "--listen",
            "127.0.0.1:0",
            "--join",
            self.cli.server(),
        ]);
        let (id, address) = wait_for("the node to listen", || {
            let log = process.stderr();
            let (before, after) = log.split_once(" listens on ")?;
            Some((before.rsplit(' ').next()?.to_owned(), after.lines().next()?.to_owned()))
        });
        let node = Node {
            id,
            role: role.to_owned(),
            address,
            http: String::new(),
            pid: process.pid(),
            data,
        };
        self.processes.push(process);
        self.wait_until(&node, |listed| {
            listed["alive"] == true && listed["address"] == node.address
        });
        self.nodes.push(node.clone());
        node
    }

    /// Starts nodes again on their folders and addresses, the last first. Returns their new process ids.
    pub fn revive(&mut self, nodes: &[Node]) -> Vec<u32> {
        for node in nodes.iter().rev() {
            let arguments = [
                &node.role,
                "--data",
                &node.data.to_string_lossy(),
                "--listen",
                &node.address,
                "--join",
                self.cli.server(),
            ];
            let cli = match node.http.split_once("://") {
                Some((_, address)) => self.cli.with_variable("GRIDTIDE_HTTP", address),
                None => self.cli.clone(),
            };
            self.processes.push(cli.spawn(&arguments));
        }
        self.processes
            .iter()
            .rev()
            .take(nodes.len())
            .map(Process::pid)
            .collect()
    }

    /// What its nodes have logged.
    pub fn log(&self) -> String {
        self.processes.iter().map(Process::stderr).collect()
    }

    pub fn status(&self) -> Value {
        self.cli.json(&["status", "--retry-for", "60s"])
    }

    /// Waits until the node's entry in the status is as wanted.
    pub fn wait_until(&self, node: &Node, is_wanted: impl Fn(&Value) -> bool) {
        wait_for(&format!("a change in {}", node.id), || {
            self.status()["nodes"]
                .as_array()?
                .iter()
                .any(|listed| listed["id"] == node.id && is_wanted(listed))
                .then_some(())
        });
    }

    pub fn of_role(&self, role: &str) -> Vec<Node> {
        self.nodes.iter().filter(|node| node.role == role).cloned().collect()
    }

    /// The node of this role that leads, or for a worker, one that has shards.
    pub fn busy(&self, role: &str) -> Node {
        wait_for("a leader", || {
            let status = self.status();
            let is_busy =
                |listed: &&Value| listed["role"] == role && (listed["leader"] == true || listed["shards"] != 0);
            status["nodes"]
                .as_array()?
                .iter()
                .filter(is_busy)
                .find_map(|listed| self.nodes.iter().find(|node| listed["id"] == node.id).cloned())
        })
    }

    /// The position of the first stream.
    pub fn position(&self) -> u64 {
        self.status()["streams"][0]["position"].as_u64().unwrap_or(0)
    }

    /// All results of a query so far.
    pub fn results(&self, query: &str, format: &str) -> String {
        self.cli.ok(&[
            "query",
            "watch",
            query,
            "--from",
            "start",
            "--until-caught-up",
            "--format",
            format,
        ])
    }
}

impl Drop for Cluster {
    /// The launcher ends even a node that a test has left stopped.
    fn drop(&mut self) {
        if let Some(launcher) = self.processes.first_mut()
            && !launcher.has_ended()
        {
            signal(launcher.pid(), Signal::INT);
            wait_for("the launcher to end", || launcher.has_ended().then_some(()));
        }
    }
}
