//! Every handler of the API, and who may call it.
//!
//! A handler's `#[utoipa::path]` gives its method and path to both the router and the OpenAPI description, so neither
//! can have a route that the other lacks. A handler without that attribute does not compile here.

use super::access::{ADMIN, OLD_ADMIN, OLD_PUBLISH, OLD_READ, READ};
use super::route::Route;
use super::{bindings, hub, knowledge, mirrors, observers, openapi, queries, result, results, streams, tables};
use utoipa::OpenApi;

macro_rules! route {
    ($who:ident, $handler:path) => {{
        // This derive is `utoipa`'s public way from a handler's name to its operation and schemas.
        #[derive(OpenApi)]
        #[openapi(paths($handler))]
        struct Described;
        Route::new($who, |call| Box::pin($handler(call)), Described::openapi())
    }};
}

pub(super) fn all() -> Vec<Route> {
    vec![
        route!(OLD_READ, streams::list),
        route!(OLD_READ, streams::show),
        route!(OLD_ADMIN, streams::put),
        route!(OLD_PUBLISH, streams::publish),
        route!(OLD_ADMIN, streams::delete),
        route!(READ, bindings::list),
        route!(ADMIN, bindings::add),
        route!(READ, bindings::show),
        route!(ADMIN, bindings::delete),
        route!(READ, mirrors::list),
        route!(ADMIN, mirrors::add),
        route!(READ, mirrors::show),
        route!(ADMIN, mirrors::delete),
        route!(OLD_READ, queries::list),
        route!(OLD_READ, queries::show),
        route!(OLD_ADMIN, queries::put),
        route!(OLD_ADMIN, queries::post),
        route!(OLD_ADMIN, queries::delete),
        route!(READ, result::show),
        route!(READ, results::subscribe),
        route!(READ, results::subscribe_tied),
        route!(OLD_READ, observers::list),
        route!(ADMIN, observers::add),
        route!(OLD_READ, observers::show),
        route!(OLD_ADMIN, observers::delete),
        route!(READ, tables::list),
        route!(READ, tables::show),
        route!(ADMIN, tables::put),
        route!(ADMIN, tables::append),
        route!(ADMIN, tables::delete),
        route!(OLD_READ, knowledge::ask),
        route!(OLD_ADMIN, knowledge::change),
        route!(OLD_ADMIN, knowledge::update),
        route!(OLD_ADMIN, hub::create),
        route!(OLD_PUBLISH, hub::publish),
        route!(OLD_ADMIN, hub::delete),
        route!(OLD_ADMIN, hub::subscribe),
        route!(READ, openapi::show),
    ]
}
