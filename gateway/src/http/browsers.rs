//! What web pages on other origins need: the headers of CORS, and `/cookie`, by which an `EventSource` can show a token.

use super::answer::{Answer, Message, WARNING_HEADER, json};
use super::call::Call;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderName, HeaderValue, Method};
use gridtide_security::{Guard, PageTrust, token_cookie};
use std::sync::Arc;
use std::time::Duration;
use tower_http::cors::{AllowCredentials, AllowHeaders, AllowOrigin, CorsLayer};

/// How long a browser may remember that a kind of request is allowed.
const PREFLIGHT_LASTS: Duration = Duration::from_secs(600);

/// Lets pages of the allowed origins read the answers. The guard, and not this layer, refuses the requests of others.
pub(super) fn cors(guard: &Arc<Guard>) -> CorsLayer {
    let trust_of = {
        let guard = guard.clone();
        move |origin: &HeaderValue| guard.trust_of(origin.to_str().ok()?)
    };
    let may_call = {
        let trust_of = trust_of.clone();
        AllowOrigin::predicate(move |origin, _| trust_of(origin).is_some())
    };
    let may_use_cookie = AllowCredentials::predicate(move |origin, _| trust_of(origin) == Some(PageTrust::Full));
    CorsLayer::new()
        .allow_origin(may_call)
        .allow_credentials(may_use_cookie)
        .allow_methods([Method::GET, Method::PUT, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .allow_private_network(true)
        .expose_headers([HeaderName::from_static(WARNING_HEADER)])
        .max_age(PREFLIGHT_LASTS)
}

/// Keep the request's token in a cookie
///
/// The cookie stands for the token only in requests for server-sent events, until the browser is closed.
#[utoipa::path(post, path = "/cookie", responses(Message))]
pub(super) async fn store_cookie(call: Call) -> Answer {
    let has_tokens = call.gateway().guard.credentials().is_some();
    match call.token() {
        Some(token) if has_tokens => with_cookie("the token is in a cookie", token_cookie::storing(token)),
        _ => json(Message("no token is needed".to_owned())),
    }
}

/// Remove the token's cookie
#[utoipa::path(delete, path = "/cookie", responses(Message))]
pub(super) async fn remove_cookie(_: Call) -> Answer {
    with_cookie("the cookie is removed", token_cookie::removing())
}

fn with_cookie(message: &str, cookie: HeaderValue) -> Answer {
    let mut response = json(Message(message.to_owned()))?;
    response.headers_mut().insert(SET_COOKIE, cookie);
    Ok(response)
}
