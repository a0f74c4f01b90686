//! Every call and route, with no token, a wrong one, one of each role, and a user's. `users.rs` has what a user
//! then gets of the names that are the user's own, and of others.

use crate::security::Secured;
use gridtide_client::{Client, Code};
use gridtide_peers::Http;
use gridtide_testkit::Node;
use std::collections::BTreeSet;
use std::path::Path;
use tonic::{Request, Response};

/// From the least to the most. The first two have no role.
const CALLERS: [&str; 5] = ["anyone", "wrong", "read", "publish", "admin"];

/// The second column has `users` if users may make the call, and `named` if only with a name that is their own.
const CALLS: &str = "
    anyone   users  grpc.health.v1.Health  Check Watch
    read     users  grpc.reflection.v1.ServerReflection  ServerReflectionInfo
    read     users  grpc.reflection.v1alpha.ServerReflection  ServerReflectionInfo
    read     users  gridtide.v1.Cluster  GetStatus
    admin    -      gridtide.v1.Cluster  Init DrainNode RemoveNode
    read     users  gridtide.v1.Connectors  GetConnector ListConnectors
    admin    users  gridtide.v1.Connectors  AddConnector RemoveConnector
    read     users  gridtide.v1.Graphs  ListGraphs QueryGraphs
    admin    -      gridtide.v1.Graphs  PutGraph PutGraphPart UpdateGraphs RemoveGraph
    read     users  gridtide.v1.Queries  ListQueries SubscribeMany SubscribeAll
    read     named  gridtide.v1.Queries  GetQuery Explain Subscribe
    admin    users  gridtide.v1.Queries  Register Replace Pause Resume Remove
    read     users  gridtide.v1.Streams  GetStream ListStreams GetActivity
    publish  -      gridtide.v1.Streams  Publish PublishMany GetProducer UpdateStream
    admin    -      gridtide.v1.Streams  CreateStream ResetStream RemoveStream
    read     users  gridtide.v1.Tables  ListTables GetTable
    admin    -      gridtide.v1.Tables  PutTable PutTablePart RemoveTable
    read     users  gridtide.v1.Users  ListUsers
    read     named  gridtide.v1.Users  GetUser
    admin    -      gridtide.v1.Users  AddUsers UpdateUser RemoveUsers
    node     -      gridtide.cluster.v1.ConnectorStore  Store Find List Retire MergePartitions Exchange Observe
    node     -      gridtide.cluster.v1.Founding  Identify Found
    node     -      gridtide.cluster.v1.Leading  Change Hold
    node     -      gridtide.cluster.v1.Mailbox  Deliver";

/// `old` marks those that old clients may call with no token.
const ROUTES: &str = "
    anyone   users  new  GET     / /assets/{*name} /healthz /readyz
    read     -      new  GET     /metrics
    read     users  new  GET     /openapi.json /results /tables /tables/{name} /users /sparql
    read     named  new  GET     /queries/{name}/result /queries/{name}/results /page/query /users/{name}
    read     users  new  GET     /page/status /page/activity /page/graphs /page/queries /page/offers /page/tables
    admin    -      new  PUT     /tables/{name} /users/{name}
    admin    -      new  POST    /tables/{name} /users/{name}
    admin    -      new  DELETE  /tables/{name} /users/{name}
    read     users  new  POST    /page/check /sparql /cookie
    anyone   users  new  DELETE  /cookie
    read     -      new  GET     /streams/{iri}/bindings /streams/{iri}/bindings/{id} /streams/{iri}/mirrors /streams/{iri}/mirrors/{id}
    read     users  old  GET     /streams /streams/{iri} /queries /kb
    read     named  old  GET     /queries/{name} /queries/{name}/observers /queries/{name}/observers/{id}
    publish  -      old  POST    /streams/{iri} /endpoint/{facet}/{name}
    admin    -      old  PUT     /streams/{iri} /endpoint/{facet}/{name}
    admin    named  old  PUT     /queries/{name}
    admin    -      old  POST    /kb /updatekb /subscribe/{facet}/{name}
    admin    users  old  POST    /queries/{name}
    admin    -      old  DELETE  /streams/{iri} /endpoint/{facet}/{name}
    admin    named  old  DELETE  /queries/{name} /queries/{name}/observers/{id}
    admin    -      new  POST    /streams/{iri}/bindings /streams/{iri}/mirrors
    admin    users  new  POST    /queries/{name}/observers
    admin    -      new  DELETE  /streams/{iri}/bindings/{id} /streams/{iri}/mirrors/{id}";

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
        .map(|([_, _, service], method)| format!("{service}/{method}"));
    let declared = declared_calls(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../proto/gridtide"));
    assert_eq!(
        listed
            .filter(|call| call.starts_with("gridtide"))
            .collect::<BTreeSet<_>>(),
        declared
    );

    let listed: BTreeSet<_> = rows(ROUTES)
        .into_iter()
        .map(|([_, _, _, method], path)| format!("{method} {path}"))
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

async fn call(client: &Client, path: &str) -> Code {
    attempt(client, path)
        .await
        .map_or_else(|error| error.code(), |()| Code::Ok)
}

/// Sends one empty message, which every call can read, and takes the first answer.
async fn attempt(client: &Client, path: &str) -> Result<(), gridtide_client::Error> {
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
    client.call(attempt).await.map(drop)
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
        for ([needed, _, service], method) in rows(CALLS) {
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
    for ([needed, _, _, method], route) in rows(ROUTES) {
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

/// What a user gets of a call or a route whose names are not the user's own. A refusal says which rule it is by.
fn expected_of_user(column: &str) -> &'static str {
    match column {
        "users" => "let in",
        "named" => "not the user's",
        _ => "forbidden",
    }
}

fn refusal_of_user(problem: &str) -> &'static str {
    if problem.contains("user ann has only") || problem.contains("user ann may not") {
        "not the user's"
    } else {
        "forbidden"
    }
}

#[tokio::test]
async fn a_user_makes_only_the_calls_and_requests_for_users_and_only_on_coordinators() {
    let secured = Secured::start(&["--coordinators", "2", "--workers", "1"]);
    secured.add_user("ann", &[]);
    for node in &secured.cluster.nodes {
        let client = secured.client(&node.address, "ann");
        for ([needed, users, service], method) in rows(CALLS) {
            let found = match attempt(&client, &format!("/{service}/{method}")).await {
                Err(error) if error.code() == Code::Unauthenticated => "unknown",
                Err(error) if error.code() == Code::PermissionDenied => refusal_of_user(&error.to_string()),
                _ => "let in",
            };
            let knows_users = node.role == "coordinator" || needed == "anyone";
            let expected = if knows_users {
                expected_of_user(users)
            } else {
                "unknown"
            };
            assert_eq!(found, expected, "{service}/{method} on a {}", node.role);
        }
    }
    for node in secured.cluster.of_role("coordinator") {
        for ([_, users, _, method], route) in rows(ROUTES) {
            let reply = secured.request(&node, "ann", (method, &route.replace(['{', '*', '}'], "")), &[]);
            let found = match verdict(reply.status) {
                "forbidden" => refusal_of_user(&reply.body),
                other => other,
            };
            assert_eq!(found, expected_of_user(users), "{method} {route}: {reply:?}");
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
    for ([needed, _, age, method], route) in rows(ROUTES) {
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
