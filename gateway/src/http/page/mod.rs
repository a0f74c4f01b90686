//! The web page: its files, and under `/page/` the data that only it needs.

mod data;
mod map;

use super::access::{ANYONE, READ_OR_USER, Who};
use super::answer::{Answer, not_found, typed};
use super::call::Call;
use super::route::{Endpoint, Handler};
use axum::http::{HeaderValue, Method, header};

/// The page runs only its own scripts, and loads nothing from elsewhere but the map's tiles. So users' text can cause no
/// load and no script.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "api.js",
    "chart.js",
    "connectors.js",
    "dom.js",
    "editor.js",
    "format.js",
    "header.js",
    "main.js",
    "map/atlas.js",
    "map/colours.js",
    "map/density.js",
    "map/fence.js",
    "map/finder.js",
    "map/followed.js",
    "map/gestures.js",
    "map/layer.js",
    "map/marks.js",
    "map/outlines.js",
    "map/projection.js",
    "map/ranking.js",
    "map/shapes.js",
    "map/sketch.js",
    "map/streets.js",
    "results.js",
    "status.js",
    "tables.js",
    "token.js",
    "views/cluster.js",
    "views/map.js",
    "views/queries.js",
    "views/query.js",
    "views/streams.js",
];

async fn file(call: Call) -> Answer {
    let name = call.path().strip_prefix("/assets/").unwrap_or("index.html");
    let (_, content) = FILES
        .iter()
        .find(|(own, _)| *own == name)
        .ok_or_else(|| not_found("there is no such file".to_owned()))?;
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=UTF-8",
        Some("css") => "text/css; charset=UTF-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=UTF-8",
    };
    let mut response = typed(content_type, *content);
    let policy = match &call.gateway().map_tiles {
        Some(tiles) => format!("{POLICY}; img-src 'self' {}", tiles.origin()),
        None => POLICY.to_owned(),
    };
    let policy = HeaderValue::try_from(policy).expect("an origin is plain ASCII");
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, policy);
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    Ok(response)
}

pub(super) fn endpoints() -> [Endpoint; 10] {
    [
        get("/", ANYONE, |call| Box::pin(file(call))),
        get("/assets/{*name}", ANYONE, |call| Box::pin(file(call))),
        get("/page/status", READ_OR_USER, |call| Box::pin(data::status(call))),
        get("/page/activity", READ_OR_USER, |call| Box::pin(data::activity(call))),
        get("/page/graphs", READ_OR_USER, |call| Box::pin(data::graphs(call))),
        get("/page/queries", READ_OR_USER, |call| Box::pin(data::queries(call))),
        get("/page/query", READ_OR_USER, |call| Box::pin(data::query(call))),
        get("/page/offers", READ_OR_USER, |call| Box::pin(map::offers(call))),
        get("/page/tables", READ_OR_USER, |call| Box::pin(map::tables(call))),
        Endpoint {
            method: Method::POST,
            path: "/page/check".to_owned(),
            who: READ_OR_USER,
            parameters: Vec::new(),
            handler: |call| Box::pin(data::check(call)),
        },
    ]
}

fn get(path: &str, who: Who, handler: Handler) -> Endpoint {
    Endpoint {
        method: Method::GET,
        path: path.to_owned(),
        who,
        parameters: Vec::new(),
        handler,
    }
}
