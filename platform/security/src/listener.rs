//! Accepts connections within a limit, and shakes hands with those that begin TLS.
//!
//! One without TLS is taken too, so that probes and old clients have an answer and the rest a reason.

use crate::connection::Transport;
use crate::credentials::{NODE_NAME, is_for};
use crate::{Connection, Guard, Peer, Reason};
use futures_util::FutureExt;
use std::future::pending;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};

const TLS_HANDSHAKE: u8 = 0x16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Past the limit, this many more are kept for a moment. Nodes and probes get through so, and clients hear why not.
const MAX_SURPLUS: usize = 512;
const SURPLUS_LIFE: Duration = Duration::from_secs(2);
const STRANGER_LIFE: Duration = Duration::from_secs(30);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Grpc,
    Http,
}

impl Guard {
    /// Accepts connections for as long as the result is read.
    pub fn accept(self: &Arc<Self>, listener: TcpListener, port: Port) -> mpsc::Receiver<Connection> {
        let (guard, (accepted, connections)) = (self.clone(), mpsc::channel(64));
        let surplus = Arc::new(Semaphore::new(MAX_SURPLUS));
        tokio::spawn(async move {
            let mut was_failing = false;
            while !accepted.is_closed() {
                let (socket, from) = match listener.accept().await {
                    Ok(connection) => connection,
                    Err(error) => {
                        if !was_failing {
                            tracing::warn!("cannot accept connections: {error}");
                        }
                        was_failing = true;
                        sleep(PAUSE_AFTER_ERROR).await;
                        continue;
                    }
                };
                was_failing = false;
                let place = guard.places[port as usize].clone().try_acquire_owned();
                let is_surplus = place.is_err();
                let Ok(place) = place.or_else(|_| surplus.clone().try_acquire_owned()) else {
                    guard.count(Reason::Connections);
                    continue;
                };
                let guard = guard.clone();
                let accepted = accepted.clone();
                tokio::spawn(async move {
                    let greeting = guard.greet(socket, from.ip().to_canonical(), port, place, is_surplus);
                    if let Ok(Ok(connection)) =
                        timeout(if is_surplus { SURPLUS_LIFE } else { HANDSHAKE_TIMEOUT }, greeting).await
                    {
                        let _ = accepted.send(connection).await;
                    }
                });
            }
        });
        connections
    }

    async fn greet(
        &self,
        socket: TcpStream,
        address: IpAddr,
        port: Port,
        place: OwnedSemaphorePermit,
        is_surplus: bool,
    ) -> io::Result<Connection> {
        socket.set_nodelay(true)?;
        rustix::net::sockopt::set_socket_keepalive(&socket, true)?;
        rustix::net::sockopt::set_tcp_keepidle(&socket, Duration::from_secs(30))?;
        let mut first = [0];
        socket.peek(&mut first).await?;
        let credentials = if first == [TLS_HANDSHAKE] {
            self.credentials()
        } else {
            None
        };
        let (transport, is_node): (Box<dyn Transport>, bool) = match credentials {
            None => (Box::new(socket), false),
            Some(credentials) => {
                let stream = credentials.acceptor(port).accept(socket).await.inspect_err(|error| {
                    if self.count(Reason::Handshake) {
                        tracing::warn!("TLS with {address} failed: {error}");
                    }
                })?;
                let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                let is_node = shown.is_some_and(|certificate| is_for(certificate, NODE_NAME));
                (Box::new(stream), is_node)
            }
        };
        let is_surplus = Arc::new(AtomicBool::new(is_surplus && !is_node));
        let is_known = Arc::new(AtomicBool::new(is_node || self.credentials().is_none()));
        let peer = Peer {
            address,
            is_encrypted: credentials.is_some(),
            is_node,
            is_surplus: is_surplus.clone(),
            is_known: is_known.clone(),
            user_tokens: Default::default(),
        };
        let user_is_withdrawn = self.users.withdrawal_of(peer.user_tokens.clone());
        // A subscription must not outlast its token. Clients whose tokens stand connect again and resume.
        let withdrawals = match credentials {
            Some(credentials) if !is_node => Some(credentials.withdrawals.subscribe()),
            _ => None,
        };
        let withdrawn = async move {
            match withdrawals {
                Some(mut withdrawals) => drop(withdrawals.changed().await),
                None => pending().await,
            }
        };
        let unwelcome = async move {
            sleep(SURPLUS_LIFE).await;
            if !is_surplus.load(Ordering::Relaxed) {
                sleep(STRANGER_LIFE - SURPLUS_LIFE).await;
                if is_known.load(Ordering::Relaxed) {
                    pending::<()>().await;
                }
            }
        };
        let end = async move {
            tokio::select! {
                () = withdrawn => {}
                () = user_is_withdrawn => {}
                () = unwelcome => {}
            }
        };
        Ok(Connection {
            transport,
            peer,
            end: end.boxed().fuse(),
            _place: (!is_node).then_some(place),
        })
    }
}
