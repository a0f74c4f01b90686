//! Credentials: those that a node is guarded with, and those that a client shows.

use super::read_text;
use anyhow::Context;
use gridtide_gateway::{IpNet, parse_range};
use gridtide_security::{Credentials, Policy};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DEFAULT_MAX_CONNECTIONS: u64 = 10_000;
const MAX_FILE_BYTES: u64 = 1 << 20;
const TOKEN_VARIABLE: &str = "GRIDTIDE_TOKEN";

#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
pub struct GuardFlags {
    /// A node's folder from `gridtide credentials`; it turns TLS and tokens on
    #[arg(long, env = "GRIDTIDE_CREDENTIALS", value_name = "DIR")]
    pub credentials: Option<PathBuf>,
    /// Let old REST clients at these addresses call their routes with no token, such as 10.1.2.0/24
    #[arg(long, env = "GRIDTIDE_ALLOW_OLD_CLIENTS", value_name = "RANGE,…", value_delimiter = ',', value_parser = parse_range, requires = "credentials")]
    allow_old_clients: Vec<IpNet>,
    /// How many clients may be connected to each port [default: 10000, or a quarter of the limit on open files]
    #[arg(long, env = "GRIDTIDE_MAX_CONNECTIONS", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    max_connections: Option<u64>,
}

impl GuardFlags {
    /// These settings as flags, for a node that the launcher starts.
    pub fn to_flags(&self) -> Vec<String> {
        let credentials = self
            .credentials
            .iter()
            .map(|folder| format!("--credentials={}", folder.display()));
        let ranges = self
            .allow_old_clients
            .iter()
            .map(|range| format!("--allow-old-clients={range}"));
        credentials
            .chain(ranges)
            .chain(self.max_connections.map(|most| format!("--max-connections={most}")))
            .collect()
    }

    pub fn policy(&self) -> anyhow::Result<Policy> {
        // The usual limit of 1,024 files would let connections leave none for the logs.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: files.maximum,
                ..files
            },
        );
        let affordable = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
        Ok(Policy {
            credentials: self
                .credentials
                .as_deref()
                .map(Credentials::load)
                .transpose()?
                .map(Arc::new),
            old_clients: self.allow_old_clients.clone(),
            public_url: None,
            allowed_origins: Vec::new(),
            max_connections: self.max_connections.unwrap_or(DEFAULT_MAX_CONNECTIONS.min(affordable)) as usize,
        })
    }
}

/// What a client shows to act as a node with this folder.
pub fn as_node(folder: Option<&Path>) -> anyhow::Result<gridtide_client::Credentials> {
    let none = gridtide_client::Credentials::default();
    Ok(match folder {
        Some(folder) => none.tls(Credentials::load(folder)?.client_tls()),
        None => none,
    })
}

#[derive(clap::Args)]
pub struct ClientCredentialFlags {
    /// The cluster's ca.pem [default: the system's authorities, if there is a token]
    #[arg(long, env = "GRIDTIDE_CA", global = true, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A file with a token; GRIDTIDE_TOKEN may hold the token itself
    #[arg(long, env = "GRIDTIDE_TOKEN_FILE", global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// In place of both, a node's folder, which has every right
    #[arg(long, env = "GRIDTIDE_CREDENTIALS", global = true, value_name = "DIR")]
    credentials: Option<PathBuf>,
}

impl ClientCredentialFlags {
    pub fn load(&self) -> anyhow::Result<gridtide_client::Credentials> {
        let read = |path: &Path| {
            read_text(File::open(path), MAX_FILE_BYTES).with_context(|| format!("cannot read {}", path.display()))
        };
        let token = match &self.token_file {
            Some(path) => Some((read(path)?, path.display().to_string())),
            None => std::env::var(TOKEN_VARIABLE)
                .ok()
                .filter(|token| !token.is_empty())
                .map(|token| (token, TOKEN_VARIABLE.to_owned())),
        };
        // Whoever gives a token means to have no more than its rights.
        if self.credentials.is_some() && token.is_none() {
            return as_node(self.credentials.as_deref());
        }
        let mut credentials = gridtide_client::Credentials::default();
        if let Some(path) = self
            .ca
            .clone()
            .or_else(|| Some(self.credentials.as_ref()?.join("ca.pem")))
        {
            let pem = read(&path)?;
            anyhow::ensure!(
                pem.contains("-BEGIN CERTIFICATE-"),
                "{} holds no certificate in PEM",
                path.display()
            );
            credentials = credentials.authority(pem);
        }
        match token {
            Some((token, place)) => credentials.token(&token).context(place),
            None => Ok(credentials),
        }
    }
}
