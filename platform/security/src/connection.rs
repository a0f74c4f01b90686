//! An accepted connection, with or without TLS, which can be cut from this side.

use crate::users::ShownTokens;
use futures_util::future::{BoxFuture, Fuse, FusedFuture, FutureExt};
use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tonic::transport::server::Connected;

/// What is known of the other end. Every request on the connection has it as an extension.
#[derive(Clone)]
pub struct Peer {
    pub(crate) address: IpAddr,
    pub(crate) is_encrypted: bool,
    /// The peer has shown a node's certificate.
    pub(crate) is_node: bool,
    /// The connection came past the limit, and stays just long enough to be told so.
    pub(crate) is_surplus: Arc<AtomicBool>,
    /// The peer has made a call that needs credentials. Other connections do not keep their places for long.
    pub(crate) is_known: Arc<AtomicBool>,
    pub(crate) user_tokens: ShownTokens,
}

pub(crate) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub struct Connection {
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) peer: Peer,
    /// Completes when the connection is to be cut.
    pub(crate) end: Fuse<BoxFuture<'static, ()>>,
    pub(crate) _place: Option<OwnedSemaphorePermit>,
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl Connection {
    fn unless_cut(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut dyn Transport>> {
        if self.end.is_terminated() || self.end.poll_unpin(context).is_ready() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(self.transport.as_mut()))
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_read(context, into)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.unless_cut(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.unless_cut(context)?.poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_shutdown(context)
    }
}
