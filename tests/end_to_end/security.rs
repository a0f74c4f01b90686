//! Certificates, tokens and limits.

use crate::support::{Trips, Watchers, gridtide, text};
use gridtide_client::{Client, Code, Credentials};
use gridtide_peers::{Http, Https, Reply};
use gridtide_testkit::{Cluster, Gridtide, Node, wait_for};
use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;

/// A cluster with TLS and tokens. Its `cli` has a node's rights.
pub struct Secured {
    pub cluster: Cluster,
    authority: TempDir,
}

fn new_authority() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    gridtide().ok(&["credentials", "init", &text(folder.path()), "one"]);
    folder
}

impl Secured {
    pub fn start(flags: &[&str]) -> Secured {
        let authority = new_authority();
        let as_node = gridtide().with_variable("GRIDTIDE_CREDENTIALS", &text(&authority.path().join("nodes/one")));
        Secured {
            cluster: Cluster::start(&as_node, flags),
            authority,
        }
    }

    pub fn path(&self, name: &str) -> String {
        text(&self.authority.path().join(name))
    }

    /// One that the cluster does not know, unless there is a token of this name.
    pub fn token(&self, name: &str) -> String {
        fs::read_to_string(self.path(&format!("tokens/{name}.token")))
            .unwrap_or("gt1_wrong".to_owned())
            .trim()
            .to_owned()
    }

    /// Adds a user, whose token then goes by the user's name. Returns the user's command line.
    pub fn add_user(&self, name: &str, flags: &[&str]) -> Gridtide {
        let token = self.cli("admin").ok(&[&["user", "add", name], flags].concat());
        fs::write(self.path(&format!("tokens/{name}.token")), token).unwrap();
        self.cli(name)
    }

    pub fn cli(&self, token: &str) -> Gridtide {
        let cli = gridtide()
            .with_server(self.cluster.cli.server())
            .with_variable("GRIDTIDE_CA", &self.path("ca.pem"));
        cli.with_variable("GRIDTIDE_TOKEN_FILE", &self.path(&format!("tokens/{token}.token")))
    }

    /// `anyone` has no token.
    pub fn client(&self, address: &str, caller: &str) -> Client {
        let trusting = Credentials::default().authority(fs::read(self.path("ca.pem")).unwrap());
        let credentials = if caller == "anyone" {
            trusting
        } else {
            trusting.token(&self.token(caller)).unwrap()
        };
        Client::with_credentials([address], credentials).unwrap()
    }

    pub fn request(&self, node: &Node, caller: &str, target: (&str, &str), more: &[(&str, &str)]) -> Reply {
        self.request_with_body(node, caller, target, more, "")
    }

    pub fn request_with_body(
        &self,
        node: &Node,
        caller: &str,
        (method, path): (&str, &str),
        more: &[(&str, &str)],
        body: &str,
    ) -> Reply {
        let bearer = format!("Bearer {}", self.token(caller));
        let mut headers = more.to_vec();
        headers.extend((caller != "anyone").then_some(("Authorization", &*bearer)));
        Https(node.http.clone(), self.path("ca.pem").into()).call(method, path, &headers, body)
    }
}

#[test]
fn with_tls_the_results_are_exact_through_a_failover_and_a_node_added_later() {
    let (trips, mut secured) = (
        Trips::generated(6000),
        Secured::start(&["--coordinators", "3", "--ingests", "3"]),
    );
    let watchers = Watchers::start(&secured.cli("admin"));
    secured.cli("publish").ok(&["send", &trips.part(0..3000)]);

    let later = gridtide().ok(&["credentials", "add-node", &secured.path(""), "later,10.9.8.7"]);
    secured.cluster.cli = secured.cluster.cli.with_variable("GRIDTIDE_CREDENTIALS", later.trim());
    let worker = secured.cluster.add("worker", Path::new("later"));
    secured.cluster.wait_until(&worker, |listed| listed["shards"] != 0);
    let leader = secured.cluster.busy("coordinator");
    secured.cluster.kill(&leader);
    secured.cli("publish").ok(&["send", &trips.part(3000..6000), "--end"]);
    watchers.assert_exact(&secured.cli("read"), &trips);
}

#[test]
fn a_publisher_sets_a_stream_up_but_changes_none_that_is_in_use() {
    let (trips, secured) = (Trips::generated(10), Secured::start(&["--coordinators", "2"]));
    secured.cli("admin").ok(&["stream", "create", "made"]);
    // One of them passes the call on.
    for node in secured.cluster.of_role("coordinator") {
        let (publisher, input) = (
            secured.cli("publish").with_server(&node.address),
            format!("{}={}", node.id, trips.path),
        );
        publisher.ok(&["send", "--stream", &input, "--lateness", "2h"]);
        publisher.ok(&["stream", "set", &node.id, "--lateness", "120m"]);
        for stream in [&*node.id, "made"] {
            assert!(
                publisher
                    .fails(1, &["stream", "set", stream, "--retain-for", "1s"])
                    .contains("needs admin")
            );
        }
        secured
            .cli("admin")
            .with_server(&node.address)
            .ok(&["stream", "set", &node.id, "--retain-for", "1d"]);
    }
}

#[test]
fn a_node_with_a_foreign_certificate_or_none_cannot_join() {
    let (secured, foreign) = (Secured::start(&["--workers", "1"]), new_authority());
    // This one trusts the cluster, so only the cluster can refuse it.
    let trusting = gridtide()
        .ok(&["credentials", "add-node", &text(foreign.path()), "trusting"])
        .trim()
        .to_owned();
    let both =
        [text(&foreign.path().join("ca.pem")), secured.path("ca.pem")].map(|path| fs::read_to_string(path).unwrap());
    fs::write(format!("{trusting}/ca.pem"), both.concat()).unwrap();
    for (flags, cause) in [
        (
            vec!["--credentials", &text(&foreign.path().join("nodes/one"))],
            "UnknownIssuer",
        ),
        (vec!["--credentials", &trusting], "cannot work with the node"),
        (vec![], "needs --credentials"),
    ] {
        let data = tempfile::tempdir().unwrap();
        let node = gridtide().spawn(
            &[
                &[
                    "worker",
                    "--data",
                    &text(data.path()),
                    "--join",
                    secured.cluster.cli.server(),
                ],
                &flags[..],
            ]
            .concat(),
        );
        wait_for(cause, || node.stderr().contains(cause).then_some(()));
        assert_eq!(secured.cluster.status()["nodes"].as_array().unwrap().len(), 3);
    }
    let server = secured.cluster.cli.server();
    assert!(
        gridtide()
            .fails(
                1,
                &[
                    "status",
                    "--server",
                    server,
                    "--credentials",
                    &trusting,
                    "--retry-for",
                    "0"
                ]
            )
            .contains(server)
    );
    let stranger = secured
        .cli("admin")
        .with_variable("GRIDTIDE_CA", &text(&foreign.path().join("ca.pem")));
    assert!(
        stranger
            .fails(1, &["status", "--retry-for", "0"])
            .contains("Give its own --ca")
    );
}

#[test]
fn a_token_can_be_added_and_withdrawn_while_the_cluster_runs() {
    let (trips, secured) = (Trips::generated(2000), Secured::start(&[]));
    let watchers = Watchers::start(&secured.cli("admin"));
    secured.cli("publish").ok(&["send", &trips.part(0..1000)]);
    gridtide().ok(&["credentials", "add-token", &secured.path(""), "guest", "--role", "read"]);
    let status = || {
        secured
            .request(&secured.cluster.nodes[0], "guest", ("GET", "/queries"), &[])
            .status
    };
    wait_for("the token to count", || (status() == 200).then_some(()));
    let mut guest = secured.cli("guest").spawn(&["query", "watch", "routes"]);
    guest.wait_for_lines(1);
    gridtide().ok(&["credentials", "remove-token", &secured.path(""), "guest"]);
    assert!(guest.end_with(1).1.contains("not one of the cluster's"));

    fs::write(secured.path("nodes/one/tokens.json"), "{").unwrap();
    wait_for("a warning", || {
        secured
            .cluster
            .log()
            .contains("the tokens stay as they were")
            .then_some(())
    });
    secured.cli("publish").ok(&["send", &trips.part(1000..2000), "--end"]);
    watchers.assert_exact(&secured.cli("read"), &trips);
    assert!(
        ["read", "publish", "admin"]
            .iter()
            .all(|name| !secured.cluster.log().contains(&secured.token(name)))
    );
}

#[test]
fn credentials_are_kept_secret_and_mistakes_with_them_are_named() {
    let (ours, theirs, data) = (new_authority(), new_authority(), tempfile::tempdir().unwrap());
    let path = |name: &str| text(&ours.path().join(name));
    for secret in ["ca.key", "tokens/admin.token", "nodes/one/node.key"] {
        assert_eq!(
            fs::metadata(path(secret)).unwrap().permissions().mode() & 0o777,
            0o600,
            "{secret}"
        );
    }
    let token = fs::read_to_string(path("tokens/admin.token")).unwrap();
    assert!(
        !fs::read_to_string(path("nodes/one/tokens.json"))
            .unwrap()
            .contains(token.trim())
    );
    assert_eq!(
        gridtide().json(&["credentials", "list", &path("")])["tokens"][0]["role"],
        "admin"
    );

    let (folder, node, data) = (path(""), path("nodes/one"), text(data.path()));
    let worker = ["worker", "--data", &data, "--join", "127.0.0.1:1"];
    for (status, arguments, message) in [
        (1, vec!["credentials", "init", &folder], "holds credentials already"),
        (2, vec!["credentials", "add-node", &folder, "../up"], "is no host name"),
        (2, vec!["credentials", "add-node", &folder, "c1:7420"], "without ports"),
        (1, vec!["credentials", "add-node", &node, "two"], "has no ca.key"),
        (
            1,
            vec!["credentials", "add-token", &folder, "../up", "--role", "read"],
            "a token's name",
        ),
        (
            1,
            vec!["credentials", "add-token", &folder, "read", "--role", "admin"],
            "already",
        ),
        (
            1,
            vec!["credentials", "remove-token", &folder, "nobody"],
            "there is no token nobody",
        ),
        (
            1,
            vec!["status", "--token-file", &path("ca.pem")],
            "ca.pem: a token is one word",
        ),
        (1, vec!["status", "--ca", &path("tokens.json")], "holds no certificate"),
        (
            1,
            [&worker[..], &["--credentials", &folder]].concat(),
            "has no node.pem",
        ),
        (
            1,
            [&worker[..], &["--listen", "0.0.0.0:0"]].concat(),
            "--listen 0.0.0.0:0 is not loopback",
        ),
        (1, [&worker[..], &["--http", "[::]:0"]].concat(), "--insecure"),
    ] {
        let said = gridtide().fails(status, &arguments);
        assert!(said.contains(message), "{arguments:?} said: {said}");
    }
    let foreign = |name: &str| fs::read_to_string(theirs.path().join("nodes/one").join(name)).unwrap();
    for (name, content, message) in [
        ("tokens.json", r#"{"format": 2}"#.to_owned(), "Use a newer gridtide"),
        (
            "node.key",
            foreign("node.key"),
            "node.key: it is not the key of its certificate",
        ),
        ("node.pem", foreign("node.pem"), "node.pem: other nodes would refuse it"),
        ("ca.pem", String::new(), "ca.pem: it holds no certificate"),
    ] {
        fs::write(format!("{node}/{name}"), content).unwrap();
        let said = gridtide().fails(1, &[&worker[..], &["--credentials", &node]].concat());
        assert!(said.contains(message), "{name}: {said}");
    }
}

#[tokio::test]
async fn past_the_limits_clients_are_told_so_while_nodes_and_probes_get_through() {
    let mut cluster = Cluster::start(&gridtide(), &["--max-connections", "40", "--max-subscriptions", "1"]);
    let (node, client) = (cluster.nodes[0].clone(), || {
        Client::new([cluster.cli.server()]).unwrap().retry_for(Duration::ZERO)
    });
    cluster.cli.ok(&["query", "add", "q", "routes"]);
    let request = gridtide_client::v1::SubscribeRequest {
        query: "q".into(),
        ..Default::default()
    };
    let mut first = client().subscribe(request.clone());
    first.next().await.unwrap();
    assert!(
        client()
            .subscribe(request)
            .next()
            .await
            .unwrap_err()
            .to_string()
            .contains("--max-subscriptions")
    );

    let http = Http(node.http.clone());
    let occupy = |address: &str, greeting: &str| {
        let mut connection = TcpStream::connect(address).unwrap();
        std::io::Write::write_all(&mut connection, greeting.as_bytes()).unwrap();
        connection
    };
    let (greetings, mut crowd) = (
        [
            (&*node.address, "PRI * HTTP/2.0\r\n"),
            (&node.http["http://".len()..], "GET"),
        ],
        Vec::new(),
    );
    // Connections are taken in no particular order, so a client may overtake the crowd.
    let refusal = loop {
        assert!(crowd.len() < 400, "nobody is refused");
        crowd.extend(
            greetings
                .iter()
                .cycle()
                .take(80)
                .map(|(address, greeting)| occupy(address, greeting)),
        );
        if let Err(refusal) = client().status().await {
            break refusal;
        }
    };
    assert!(
        refusal.code() == Code::ResourceExhausted && refusal.to_string().contains("--max-connections"),
        "{refusal}"
    );
    http.get("/queries").is_refusal(429, "--max-connections");
    assert_eq!(http.get("/healthz").status, 200);
    let data = tempfile::tempdir().unwrap();
    let worker = cluster
        .cli
        .spawn(&["worker", "--data", &text(data.path()), "--join", &node.address]);
    wait_for("a node to join", || {
        worker.stderr().contains("joined cluster").then_some(())
    });
    drop(crowd);
    wait_for("room", || (http.get("/queries").status == 200).then_some(()));
    cluster.stop();
}

#[tokio::test]
async fn a_stranger_holds_no_memory_and_no_connection_for_long() {
    let secured = Secured::start(&["--workers", "1"]);
    let node = &secured.cluster.nodes[0];
    let mut silent = TcpStream::connect(&node.address).unwrap();
    std::io::Write::write_all(&mut silent, b"P").unwrap();
    // The answer does not wait for the body that is promised.
    assert_eq!(
        Http(node.http.replace("https", "http"))
            .call("GET", "/", &[("Content-Length", "16000000")], "")
            .status,
        200
    );
    let check = |channel| async move {
        let mut grpc = tonic::client::Grpc::new(channel);
        grpc.ready().await.unwrap();
        let (path, codec) = (
            "/grpc.health.v1.Health/Check".parse().unwrap(),
            tonic_prost::ProstCodec::<String, ()>::default(),
        );
        grpc.unary(tonic::Request::new("x".repeat(2000)), path, codec).await
    };
    assert_eq!(
        Client::new([&node.address])
            .unwrap()
            .call(check)
            .await
            .unwrap_err()
            .code(),
        Code::OutOfRange
    );
    silent.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    std::io::copy(&mut silent, &mut std::io::sink()).unwrap();
}
