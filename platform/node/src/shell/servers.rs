//! The gRPC and HTTP servers, behind the guard.

use super::{CONNECTION_WINDOW, FRAME_BYTES, STREAM_WINDOW};
use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use gridtide_security::{Guard, Port};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::Connected;
use tower_service::Service;

const MAX_CALLS_PER_CONNECTION: u32 = 4096;
/// A client that has vanished is found by a ping, and gives up its subscriptions.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(30);
/// An HTTP connection is closed when it has gone this long without a whole head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);

pub(super) async fn grpc(
    listener: TcpListener,
    routes: Routes,
    guard: Arc<Guard>,
) -> Result<(), tonic::transport::Error> {
    let connections = ReceiverStream::new(guard.accept(listener, Port::Grpc)).map(Ok::<_, Infallible>);
    let check = move |call: Request, next: Next| {
        let (mut head, body) = call.into_parts();
        let guard = guard.clone();
        async move {
            match guard.admit_call(&mut head).await {
                Ok(()) => next.run(Request::from_parts(head, body)).await,
                Err(status) => status.into_http::<Body>(),
            }
        }
    };
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .add_routes(routes.into_axum_router().layer(from_fn(check)).into())
        .serve_with_incoming(connections)
        .await
}

/// Each route of `router` asks the guard itself, since it knows what it needs.
pub(super) async fn http(listener: TcpListener, router: Router, guard: Arc<Guard>) {
    let mut connections = guard.accept(listener, Port::Http);
    let router = router.with_state::<()>(());
    while let Some(connection) = connections.recv().await {
        let router = router.clone();
        let peer = connection.connect_info();
        let answer = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(peer.clone());
            router.clone().call(request)
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
        tokio::spawn(server.serve_connection(TokioIo::new(connection), answer));
    }
}
