//! The HTTP server. Each handler of its API describes itself, and `routes` lists the handlers. The router and the OpenAPI
//! description are both made from that list.

mod accept;
mod access;
mod answer;
mod bindings;
mod browsers;
mod call;
mod connector_answer;
mod connectors;
mod event_stream;
mod fields;
mod hub;
mod knowledge;
mod mirrors;
mod observers;
mod openapi;
mod page;
mod queries;
mod result;
mod results;
mod route;
mod routes;
mod server;
mod sparql;
mod sse;
mod streams;
mod tables;
mod users;

use crate::gateway::Gateway;
use answer::{Refusal, not_found};
use axum::Router;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::routing::{MethodFilter, on};
use route::Endpoint;
use server::Server;
use std::sync::Arc;

fn all_endpoints() -> impl Iterator<Item = Endpoint> {
    let api = routes::all().into_iter().map(|route| route.endpoint);
    api.chain(page::endpoints())
}

/// The method and path of every route, including the web page's.
pub fn route_list() -> Vec<(Method, String)> {
    all_endpoints()
        .map(|endpoint| (endpoint.method, endpoint.path))
        .collect()
}

pub(crate) fn router(gateway: Arc<Gateway>) -> Router {
    let guard = gateway.guard.clone();
    let server = Arc::new(Server::new(gateway));
    let mut router = Router::new();
    for endpoint in all_endpoints() {
        let endpoint = Arc::new(endpoint);
        let path = endpoint.path.clone();
        let method = MethodFilter::try_from(endpoint.method.clone()).expect("the table has standard methods");
        let server = server.clone();
        let answer = move |request: Request| endpoint.answer(server, request);
        router = router.route(&path, on(method, answer));
    }
    router = router.fallback(no_route).method_not_allowed_fallback(no_method);
    if guard.allows_other_origins() {
        router = router.layer(browsers::cors(&guard));
    }
    router
}

async fn no_route() -> Refusal {
    let problem = "there is no such route; /openapi.json lists them. An IRI in a path is percent-encoded, slashes too";
    not_found(problem.to_owned())
}

async fn no_method(request: Request) -> Refusal {
    let problem = format!("this route takes no {}", request.method());
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, problem)
}
