//! The HTTP server. `routes` is the one table of its API, from which the router and the OpenAPI description are made.

mod answer;
mod call;
mod connectors;
mod hub;
mod knowledge;
mod openapi;
mod page;
mod queries;
mod results;
mod routes;
mod site;
mod streams;

use crate::Gateway;
use answer::Refusal;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, on};
use axum::serve::ListenerExt;
use call::Call;
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// What the bodies of all requests under way may come to.
const BODIES_BYTES: usize = 256 << 20;

/// What requests share.
struct Server {
    gateway: Arc<Gateway>,
    body_bytes: Arc<Semaphore>,
    event_streams: Arc<Semaphore>,
    hub: hub::Hub,
}

pub(crate) async fn serve(listener: TcpListener, gateway: Arc<Gateway>) {
    let server = Arc::new(Server {
        gateway,
        body_bytes: Arc::new(Semaphore::new(BODIES_BYTES)),
        event_streams: Arc::new(Semaphore::new(results::MAX_EVENT_STREAMS)),
        hub: hub::Hub::default(),
    });
    let mut router = Router::new();
    let public = routes::all().into_iter().map(|route| (route.method, route.path, route.handler));
    for (method, path, handler) in public.chain(page::routes()) {
        let server = server.clone();
        let answer = move |request: Request| async move { handler(Call::read(server, request).await?).await };
        let method = MethodFilter::try_from(method).expect("the table has standard methods");
        router = router.route(path, on(method, answer));
    }
    let no_route = async || {
        let problem =
            "there is no such route; /openapi.json lists them. An IRI in a path is percent-encoded, slashes too";
        Refusal(StatusCode::NOT_FOUND, problem.to_owned()).into_response()
    };
    let no_method = async |request: Request| {
        Refusal(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes no {}", request.method())).into_response()
    };
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    if let Err(error) = axum::serve(listener, router.fallback(no_route).method_not_allowed_fallback(no_method)).await {
        tracing::error!("the HTTP server has stopped: {error}");
    }
}
