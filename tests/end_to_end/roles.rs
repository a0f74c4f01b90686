//! Every call and route, with no token, a wrong one, and one of each role.

use crate::security::Secured;
use gridtide_client::{Client, Code};
use gridtide_peers::Http;
use gridtide_testkit::Node;
use std::collections::BTreeSet;
use std::path::Path;
use tonic::{Request, Response};

/// From the least to the most. The first two have no role.
const CALLERS: [&str; 5] = ["anyone", "wrong", "read", "publish", "admin"];

const CALLS: &str = "
    anyone   grpc.health.v1.Health  Check Watch
    read     grpc.reflection.v1.ServerReflection  ServerReflectionInfo
    read     grpc.reflection.v1alpha.ServerReflection  ServerReflectionInfo
    read     gridtide.v1.Cluster  GetStatus
    admin    gridtide.v1.Cluster  Init DrainNode RemoveNode
    read     gridtide.v1.Connectors  GetConnector ListConnectors
    admin    gridtide.v1.Connectors  AddConnector RemoveConnector
    read     gridtide.v1.Graphs  ListGraphs QueryGraphs
    admin    gridtide.v1.Graphs  PutGraph UpdateGraphs RemoveGraph
    read     gridtide.v1.Queries  GetQuery ListQueries Explain Subscribe SubscribeMany SubscribeAll
    admin    gridtide.v1.Queries  Register Replace Pause Resume Remove
    read     gridtide.v1.Streams  GetStream ListStreams GetActivity
    publish  gridtide.v1.Streams  Publish PublishMany GetProducer UpdateStream
    admin    gridtide.v1.Streams  CreateStream ResetStream RemoveStream
    read     gridtide.v1.Tables  ListTables GetTable
    admin    gridtide.v1.Tables  PutTable RemoveTable
    node     gridtide.cluster.v1.ConnectorStore  Store Find List Retire Exchange
    node     gridtide.cluster.v1.Founding  Identify Found
    node     gridtide.cluster.v1.Mailbox  Deliver";

/// `old` marks those that old clients may call with no token.
const ROUTES: &str = "
    anyone   new  GET     / /assets/{*name} /healthz /readyz
    read     new  GET     /metrics /openapi.json /results /queries/{name}/result /queries/{name}/results
    read     new  GET     /page/status /page/activity /page/graphs /page/queries /page/query /page/offers /page/tables
    read     new  GET     /tables /tables/{name}
    admin    new  PUT     /tables/{name}
    admin    new  POST    /tables/{name}
    admin    new  DELETE  /tables/{name}
    read     new  POST    /page/check
    read     new  GET     /streams/{iri}/bindings /streams/{iri}/bindings/{id} /streams/{iri}/mirrors /streams/{iri}/mirrors/{id}
    read     old  GET     /streams /streams/{iri} /queries /queries/{name} /kb
    read     old  GET     /queries/{name}/observers /queries/{name}/observers/{id}
    publish  old  POST    /streams/{iri} /endpoint/{facet}/{name}
    admin    old  PUT     /streams/{iri} /queries/{name} /endpoint/{facet}/{name}
    admin    old  POST    /queries/{name} /kb /updatekb /subscribe/{facet}/{name}
    admin    old  DELETE  /streams/{iri} /queries/{name} /queries/{name}/observers/{id} /endpoint/{facet}/{name}
    admin    new  POST    /streams/{iri}/bindings /streams/{iri}/mirrors /queries/{name}/observers
    admin    new  DELETE  /streams/{iri}/bindings/{id} /streams/{iri}/mirrors/{id}";

/// A row for each word after the first `N` of a line.
fn rows<const N: usize>(table: &str) -> Vec<([&str; N], &str)> {
    let lines = table
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines
        .flat_map(|words| {
            words[N..]
                .iter()
                .map(|last| (words[..N].try_into().unwrap(), *last))
                .collect::<Vec<_>>()
        })
        .collect()
}

fn expected(caller: &str, needed: &str) -> &'static str {
    let rank = |name: &str| CALLERS.iter().position(|known| *known == name).unwrap_or(CALLERS.len());
    match rank(caller) {
        own if own >= rank(needed) => "let in",
        0 | 1 => "unknown",
        _ => "forbidden",
    }
}

fn verdict(status: u16) -> &'static str {
    match status {
        401 => "unknown",
        403 => "forbidden",
        _ => "let in",
    }
}

fn declared_calls(folder: &Path) -> BTreeSet<String> {
    let (mut found, mut package, mut service) = (BTreeSet::new(), String::new(), String::new());
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(declared_calls(&path));
            continue;
        }
        for line in std::fs::read_to_string(path).unwrap().lines() {
            match line.trim().split([' ', ';', '(']).collect::<Vec<_>>()[..] {
                ["package", name, ..] => package = name.to_owned(),
                ["service", name, ..] => service = name.to_owned(),
                ["rpc", name, ..] => drop(found.insert(format!("{package}.{service}/{name}"))),
                _ => {}
            }
        }
    }
    found
}

#[test]
fn the_tables_have_every_call_and_route() {
    let listed = rows(CALLS)
        .into_iter()
        .map(|([_, service], method)| format!("{service}/{method}"));
    let declared = declared_calls(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../proto/gridtide"));
    assert_eq!(
        listed
            .filter(|call| call.starts_with("gridtide"))
            .collect::<BTreeSet<_>>(),
        declared
    );

    let listed: BTreeSet<_> = rows(ROUTES)
        .into_iter()
        .map(|([_, _, method], path)| format!("{method} {path}"))
        .collect();
    let served = gridtide_gateway::route_list()
        .into_iter()
        .map(|(method, path)| format!("{method} {path}"));
    assert_eq!(
        listed,
        served
            .chain(gridtide_node::shell::MONITOR_ROUTES.map(|(path, _)| format!("GET {path}")))
            .collect()
    );
}

/// Sends one empty message, which every call can read, and takes the first answer.
async fn call(client: &Client, path: &str) -> Code {
    let attempt = |channel| async move {
        let mut grpc = tonic::client::Grpc::new(channel);
        grpc.ready().await.unwrap();
        let (request, codec) = (
            Request::new(futures_util::stream::iter([()])),
            tonic_prost::ProstCodec::<(), ()>::default(),
        );
        grpc.streaming(request, path.parse().unwrap(), codec)
            .await?
            .into_inner()
            .message()
            .await
            .map(Response::new)
    };
    client
        .call(attempt)
        .await
        .map_or_else(|error| error.code(), |_| Code::Ok)
}

#[tokio::test]
async fn each_call_needs_its_role_on_every_node() {
    let secured = Secured::start(&["--coordinators", "2", "--workers", "1"]);
    for (Node { address, role, .. }, caller) in secured
        .cluster
        .nodes
        .iter()
        .flat_map(|node| CALLERS.map(|caller| (node, caller)))
    {
        let client = secured.client(address, caller);
        for ([needed, service], method) in rows(CALLS) {
            let found = match call(&client, &format!("/{service}/{method}")).await {
                Code::Unauthenticated => "unknown",
                Code::PermissionDenied => "forbidden",
                Code::Unimplemented if role == "coordinator" => "missing",
                Code::Unavailable => "unavailable",
                _ => "let in",
            };
            assert_eq!(
                found,
                expected(caller, needed),
                "{service}/{method} by {caller} on a {role}"
            );
        }
        let plain = Client::new([address]).unwrap();
        assert_eq!(
            call(&plain, "/gridtide.cluster.v1.Mailbox/Deliver").await,
            Code::Unauthenticated
        );
    }
}

#[test]
fn each_route_needs_its_role() {
    let secured = Secured::start(&["--workers", "1", "--allow-old-clients", "127.0.0.2"]);
    for ([needed, _, method], route) in rows(ROUTES) {
        let is_everywhere = ["/healthz", "/readyz", "/metrics"].contains(&route);
        for node in secured
            .cluster
            .nodes
            .iter()
            .filter(|node| node.role == "coordinator" || is_everywhere)
        {
            for caller in CALLERS {
                let reply = secured.request(node, caller, (method, &route.replace(['{', '*', '}'], "")), &[]);
                assert_eq!(
                    verdict(reply.status),
                    expected(caller, needed),
                    "{method} {route} by {caller}: {reply:?}"
                );
                assert_eq!(reply.head.contains("www-authenticate: Bearer"), reply.status == 401);
                assert!(!reply.body.contains("no such route"), "{method} {route}");
            }
        }
    }
}

#[test]
fn old_clients_are_let_in_by_address_on_their_own_routes_only() {
    let secured = Secured::start(&["--workers", "1", "--allow-old-clients", "127.0.0.1/32"]);
    let node = &secured.cluster.nodes[0];
    let (plain, admin) = (
        Http(node.http.replace("https", "http")),
        format!("Bearer {}", secured.token("admin")),
    );
    for ([needed, age, method], route) in rows(ROUTES) {
        let (path, open) = (route.replace(['{', '*', '}'], ""), expected("anyone", needed));
        let by_address = if age == "old" { "let in" } else { open };
        assert_eq!(
            verdict(plain.call(method, &path, &[], "").status),
            by_address,
            "{method} {route}"
        );
        assert_eq!(
            verdict(secured.request(node, "anyone", (method, &path), &[]).status),
            by_address,
            "{method} {route}"
        );
        // A token is judged for itself, and is worth nothing in the clear.
        assert_eq!(
            verdict(secured.request(node, "wrong", (method, &path), &[]).status),
            open,
            "{method} {route}"
        );
        assert_eq!(
            verdict(plain.call(method, &path, &[("Authorization", &admin)], "").status),
            open,
            "{method} {route}"
        );
        for foreign in [("Host", "other.example"), ("Origin", "http://other.example")] {
            assert_eq!(
                plain.call(method, &path, &[foreign], "").status,
                403,
                "{method} {route}"
            );
        }
        let embedded = plain.call(method, &path, &[("Sec-Fetch-Site", "cross-site")], "");
        assert_eq!(embedded.status == 403, needed != "anyone", "{method} {route}");
    }
    assert!(plain.put("/queries/old", "routes").message().starts_with("http://"));
}
