//! Runs cores for real: a locked folder, a listening socket, threads and gRPC connections.

mod links;
mod mailbox;
mod monitor;
mod ports;
mod runner;
mod servers;
mod turns;

pub use links::{Dialer, Links};
pub use mailbox::Deliver;
pub use monitor::{LIVENESS_PATH, MONITOR_ROUTES, Overseer, READINESS_PATH};
pub use ports::http_beside;
pub use runner::Handle;
pub use turns::Turns;

use crate::{Core, Fault, Identity, Lane, Readings, Setup, Tuning, Watched};
use axum::Router;
use gridtide_proto::v1::Role;
use gridtide_security::{Credentials, Guard, Policy};
use gridtide_storage::Folder;
use monitor::Monitor;
use ports::Ports;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::mpsc;
use tonic::service::Routes;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

/// Flow-control windows large enough that a batch never waits for an acknowledgement of its first half.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const FRAME_BYTES: u32 = 1 << 20;
/// Anyone may send a health request, so it must be small.
const MAX_GONE_PEERS: usize = 1024;
const MAX_HEALTH_REQUEST_BYTES: usize = 1024;

pub struct NodeOptions {
    pub data: PathBuf,
    pub listen: String,
    /// Where the node serves HTTP. By default, beside `listen`.
    pub http: Option<String>,
    /// Where other nodes reach this one. By default, the address it listens on.
    pub advertise: Option<String>,
    pub join: Vec<String>,
    pub tuning: Tuning,
    pub policy: Policy,
    /// Whether the node may listen beyond loopback without credentials.
    pub is_insecure: bool,
}

/// What a role gives its shell to serve.
pub struct Services {
    pub grpc: Routes,
    pub http: Router,
    pub overseer: Overseer,
    /// Takes the letters from other nodes.
    pub deliver: Deliver,
    /// Tells the main core that the process at an address has ended.
    pub note_gone: Box<dyn Fn(String) + Send + Sync>,
    /// Adds what is measured outside the core.
    pub more_readings: Box<dyn Fn(&mut Readings) + Send + Sync>,
}

impl Services {
    /// The services of a node that is only this core.
    pub fn of<C: Core + Watched + 'static>(core: Handle<C>) -> Services {
        let main_core = core.clone();
        let note_gone = move |address: String| {
            main_core.submit(Lane::Control, move |core, _| {
                core.note_gone(&address);
                Ok(())
            });
        };
        Services {
            note_gone: Box::new(note_gone),
            grpc: Routes::default(),
            http: Router::new(),
            overseer: Overseer::of(core.clone()),
            deliver: Box::new(move |envelopes| Box::pin(core.deliver(envelopes))),
            more_readings: Box::new(|_| {}),
        }
    }
}

/// A node's process, from when it has its folder and ports until it stops.
pub struct Shell {
    identity: Identity,
    protocol: u32,
    ports: Ports,
    guard: Arc<Guard>,
    links: Links,
    /// A core's thread sends the fault that stopped it here, which ends `serve`.
    fault_sender: mpsc::Sender<Fault>,
    faults: mpsc::Receiver<Fault>,
    /// The addresses of peers whose processes have ended.
    gone: mpsc::Receiver<String>,
    health: HealthReporter,
    _lock: File,
}

impl Shell {
    pub async fn open(options: NodeOptions, role: Role) -> Result<(Shell, Setup), Fault> {
        let lock = lock_folder(&options.data)?;
        let disk = Arc::new(Folder::new(&options.data));
        let identity = Identity::establish(disk.as_ref(), role, rand::random())?;
        let ports = Ports::open(&options).await?;
        let address = ports.advertised(&options);
        let guard = Guard::start(options.policy, ports.http_address.ip().is_loopback());
        let (fault_sender, faults) = mpsc::channel(1);
        let (gone_sender, gone) = mpsc::channel(MAX_GONE_PEERS);
        let shell = Shell {
            identity,
            protocol: options.tuning.protocol,
            ports,
            links: Links::new(Dialer(guard.credentials().map(Credentials::client_tls)), gone_sender),
            gone,
            guard,
            fault_sender,
            faults,
            health: HealthReporter::new(),
            _lock: lock,
        };
        tracing::info!("HTTP is at {}", shell.http_url());
        tracing::info!("{} listens on {address}", identity.name());
        let setup = Setup {
            disk,
            identity,
            address,
            seeds: options.join,
            boot: rand::random(),
            is_non_voting: false,
            tuning: options.tuning,
        };
        Ok((shell, setup))
    }

    pub fn http_url(&self) -> String {
        let has_tls = self.guard.credentials().is_some();
        let scheme = if has_tls { "https" } else { "http" };
        format!("{scheme}://{}", self.ports.http_address)
    }

    pub fn is_on_loopback(&self) -> bool {
        self.ports.grpc_address.ip().is_loopback() && self.ports.http_address.ip().is_loopback()
    }

    pub fn guard(&self) -> Arc<Guard> {
        self.guard.clone()
    }

    pub fn dialer(&self) -> Dialer {
        self.links.dialer.clone()
    }

    pub fn health(&self) -> HealthReporter {
        self.health.clone()
    }

    /// Runs `core` on a thread of its own.
    pub fn spawn<C: Core + Send + 'static>(&self, name: &str, core: C) -> Handle<C> {
        runner::spawn(name, core, self.links.clone(), self.fault_sender.clone())
    }

    /// Serves the role's services, with the mailbox, the health service and the monitor, until a core fails.
    pub async fn serve(mut self, services: Services) -> Fault {
        let health = HealthServer::new(HealthService::from_health_reporter(self.health))
            .max_decoding_message_size(MAX_HEALTH_REQUEST_BYTES);
        let mailbox = mailbox::service(services.deliver, self.links.clone());
        let grpc_routes = services.grpc.add_service(mailbox).add_service(health);
        let monitor = Monitor {
            overseer: services.overseer,
            guard: self.guard.clone(),
            links: self.links,
            identity: self.identity,
            protocol: self.protocol,
            more_readings: services.more_readings,
        };
        let http_routes = monitor.add_to(services.http);
        tokio::spawn(servers::http(self.ports.http, http_routes, self.guard.clone()));
        tokio::spawn(async move {
            while let Some(address) = self.gone.recv().await {
                (services.note_gone)(address);
            }
        });
        let grpc_server = tokio::spawn(servers::grpc(self.ports.grpc, grpc_routes, self.guard));
        tokio::select! {
            ended = grpc_server => Fault::Unusable(format!("the gRPC server stopped: {ended:?}")),
            Some(fault) = self.faults.recv() => fault,
        }
    }
}

/// Makes the folder if there is none, and keeps other processes out of it for as long as the result lives.
pub fn lock_folder(path: &Path) -> Result<File, Fault> {
    let unusable = |error| Fault::Unusable(format!("cannot use the folder {}: {error}", path.display()));
    fs::create_dir_all(path).map_err(unusable)?;
    let folder = File::open(path).map_err(unusable)?;
    match folder.try_lock() {
        Ok(()) => Ok(folder),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
        Err(TryLockError::WouldBlock) => Err(Fault::Unusable(format!(
            "the folder {} is in use by another gridtide process. Stop that one, or choose another folder with --data",
            path.display()
        ))),
    }
}
