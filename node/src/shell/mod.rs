//! Runs cores for real: a locked folder, a listening socket, threads and gRPC connections.

mod links;
mod mailbox;
mod runner;

pub use links::{Links, endpoint};
pub use runner::Handle;

use crate::{Core, Fault, Identity, Setup, Tuning};
use gridtide_consensus::Folder;
use gridtide_proto::internal::Envelope;
use gridtide_proto::v1::Role;
use std::fs::{self, File, TryLockError};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_health::server::HealthReporter;

/// Flow-control windows large enough that a batch never waits for an acknowledgement of its first half.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const FRAME_BYTES: u32 = 1 << 20;
const MAX_CALLS_PER_CONNECTION: u32 = 4096;

#[derive(Clone, Debug)]
pub struct NodeOptions {
    pub data: PathBuf,
    pub listen: String,
    /// By default, the address it listens on.
    pub advertise: Option<String>,
    pub join: Vec<String>,
    pub tuning: Tuning,
    /// Is told the node's id and address once it listens.
    pub on_listening: fn(&str, &str),
}

/// A node's process, from when it has its folder and port until it stops.
pub struct Shell {
    listener: TcpListener,
    links: Links,
    faults: (mpsc::Sender<Fault>, mpsc::Receiver<Fault>),
    health: HealthReporter,
    _lock: File,
}

impl Shell {
    pub async fn open(options: NodeOptions, role: Role) -> Result<(Shell, Setup), Fault> {
        let lock = lock_folder(&options.data)?;
        let disk = Arc::new(Folder::new(&options.data));
        let identity = Identity::establish(disk.as_ref(), role, rand::random())?;
        let cannot_listen = |error| {
            Fault::Unusable(format!(
                "cannot listen on {}: {error}. Choose another address with --listen",
                options.listen
            ))
        };
        let listener = TcpListener::bind(&options.listen).await.map_err(cannot_listen)?;
        let address = advertised(options.advertise.as_deref(), listener.local_addr().map_err(cannot_listen)?)?;
        tracing::info!("{} listens on {address}", identity.name());
        (options.on_listening)(&identity.name(), &address);
        let shell = Shell {
            listener,
            links: Links::new(),
            faults: mpsc::channel(1),
            health: HealthReporter::new(),
            _lock: lock,
        };
        Ok((
            shell,
            Setup { disk, identity, address, seeds: options.join, boot: rand::random(), tuning: options.tuning },
        ))
    }

    pub fn health(&self) -> HealthReporter {
        self.health.clone()
    }

    /// Runs `core` on a thread of its own.
    pub fn spawn<C: Core + Send + 'static>(&self, name: &str, core: C) -> Handle<C> {
        runner::spawn(name, core, self.links.clone(), self.faults.0.clone())
    }

    /// Serves `routes`, the health service and the mailbox, whose letters go to `deliver`, until a core fails.
    pub async fn serve(mut self, routes: Routes, deliver: impl Fn(Envelope) + Send + Sync + 'static) -> Fault {
        let health = tonic_health::server::HealthService::from_health_reporter(self.health);
        let routes = routes
            .add_service(mailbox::service(deliver))
            .add_service(tonic_health::pb::health_server::HealthServer::new(health));
        let server = Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES)
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .add_routes(routes)
            .serve_with_incoming(
                TcpIncoming::from(self.listener).with_nodelay(Some(true)).with_keepalive(Some(Duration::from_secs(30))),
            );
        tokio::select! {
            ended = server => Fault::Unusable(format!("the gRPC server stopped: {ended:?}")),
            Some(fault) = self.faults.1.recv() => fault,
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

fn advertised(given: Option<&str>, bound: SocketAddr) -> Result<String, Fault> {
    match given {
        Some(address) => Ok(address.to_owned()),
        None if bound.ip().is_unspecified() => Err(Fault::Unusable(format!(
            "other nodes cannot reach this one at {bound}. Give the address they should use with --advertise HOST:{}",
            bound.port()
        ))),
        None => Ok(bound.to_string()),
    }
}
