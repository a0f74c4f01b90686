//! Every handler of the API, and who may call it.
//!
//! A handler's `#[utoipa::path]` gives its method and path to both the router and the OpenAPI description, so neither
//! can have a route that the other lacks. A handler without that attribute does not compile here.

use super::access::{
    ADMIN, ADMIN_OR_USER, ANYONE, OLD_ADMIN, OLD_ADMIN_OR_USER, OLD_PUBLISH, OLD_READ_OR_USER, READ, READ_OR_USER,
    READ_OR_USER_BY_COOKIE,
};
use super::route::Route;
use super::{
    bindings, browsers, hub, knowledge, mirrors, observers, openapi, queries, result, results, sparql, streams, tables,
    users,
};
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
        route!(OLD_READ_OR_USER, streams::list),
        route!(OLD_READ_OR_USER, streams::show),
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
        route!(OLD_READ_OR_USER, queries::list),
        route!(OLD_READ_OR_USER, queries::show),
        route!(OLD_ADMIN_OR_USER, queries::put),
        route!(OLD_ADMIN_OR_USER, queries::post),
        route!(OLD_ADMIN_OR_USER, queries::delete),
        route!(READ_OR_USER, result::show),
        route!(READ_OR_USER_BY_COOKIE, results::subscribe),
        route!(READ_OR_USER_BY_COOKIE, results::subscribe_tied),
        route!(READ_OR_USER, browsers::store_cookie),
        route!(ANYONE, browsers::remove_cookie),
        route!(OLD_READ_OR_USER, observers::list),
        route!(ADMIN_OR_USER, observers::add),
        route!(OLD_READ_OR_USER, observers::show),
        route!(OLD_ADMIN_OR_USER, observers::delete),
        route!(READ_OR_USER, tables::list),
        route!(READ_OR_USER, tables::show),
        route!(ADMIN, tables::put),
        route!(ADMIN, tables::append),
        route!(ADMIN, tables::delete),
        route!(READ_OR_USER, users::list),
        route!(READ_OR_USER, users::show),
        route!(ADMIN, users::put),
        route!(ADMIN, users::update),
        route!(ADMIN, users::delete),
        route!(OLD_READ_OR_USER, knowledge::ask),
        route!(OLD_ADMIN, knowledge::change),
        route!(OLD_ADMIN, knowledge::update),
        route!(READ_OR_USER, sparql::get),
        route!(READ_OR_USER, sparql::post),
        route!(OLD_ADMIN, hub::create),
        route!(OLD_PUBLISH, hub::publish),
        route!(OLD_ADMIN, hub::delete),
        route!(OLD_ADMIN, hub::subscribe),
        route!(READ_OR_USER, openapi::show),
    ]
}
