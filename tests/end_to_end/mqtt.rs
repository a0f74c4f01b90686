//! Bindings and observers against a real Mosquitto.

use crate::observers::wait_for_connector;
use crate::queues::wait_for_error;
use crate::sources::{BUSIEST, logged, merged_results, order, wait_for_stream};
use crate::support::{Trips, assert_same, cursor_of, gridtide, text};
use gridtide_peers::{Mosquitto, free_port};
use gridtide_testkit::{Cluster, wait_for};
use serde_json::{Value, json};

fn bind(cluster: &Cluster, stream: &str, url: &str, topic: &str, flags: &[&str]) -> String {
    cluster
        .cli
        .ok(&[&["stream", "bind", stream, "--mqtt", url, "--topic", topic], flags].concat())
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_lasting_session_gives_each_message_once_whoever_dies() {
    let mut broker = Mosquitto::start("");
    let mut cluster = Cluster::start(&gridtide(), &["--ingests", "3"]);
    let orders = Vec::from_iter((0..24_000).map(|second| order(second, second % 7)));
    cluster.cli.ok(&["query", "add", "busiest", BUSIEST]);
    let id = bind(
        &cluster,
        "orders",
        &broker.url(),
        "shops/+/orders",
        &["--topic-column", ""],
    );

    for (round, part) in orders.chunks(6000).enumerate() {
        let before = logged(&wait_for_stream(&cluster, "orders", |_| true));
        std::thread::scope(|scope| {
            scope.spawn(|| broker.publish("shops/7/orders", &part.join("\n"), &[]));
            wait_for_stream(&cluster, "orders", |stream| logged(stream) > before);
            match round {
                0 => cluster.kill(&cluster.busy("ingest")),
                1 => {
                    let coordinator = cluster.busy("coordinator");
                    cluster.kill(&coordinator);
                    cluster.revive(&[coordinator]);
                }
                _ => {}
            }
        });
        if round == 2 {
            broker.stop();
            wait_for_error(&cluster, &id, "retrying", "broker");
            broker.launch();
        }
    }
    let stream = wait_for_stream(&cluster, "orders", |stream| stream["accepted"] == orders.len());
    assert_eq!(logged(&stream), orders.len(), "{stream}");
    cluster.cli.ok(&["send", "--stream", "orders=/dev/null", "--end"]);
    assert_same(&cluster.results("busiest", "jsonl"), &merged_results(&[orders]));

    broker.stop();
    broker.forget_sessions();
    broker.launch();
    wait_for_error(&cluster, &id, "running", "the broker has lost the binding's session");
    cluster.cli.ok(&["connector", "remove", id.trim()]);
    wait_for("a connection that deletes the session", || {
        let is_clean_start = |line: &str| line.contains(" as gridtide") && line.contains("c1");
        broker.log().lines().any(is_clean_start).then_some(())
    });
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_topic_is_a_column_and_a_message_that_is_unreadable_or_huge_stops_nothing() {
    let mut broker = Mosquitto::start("");
    let cluster = Cluster::start(&gridtide(), &[]);
    let query =
        "SELECT topic, count(*) AS readings, max(value) AS most FROM sensors [RANGE 1h] GROUP BY topic ORDER BY topic";
    cluster.cli.ok(&["query", "add", "readings", query]);
    broker.publish("sensors/cellar/heat", "11", &["--retain"]);
    let id = bind(&cluster, "sensors", &broker.url(), "sensors/#", &[]);
    let folder = tempfile::tempdir().unwrap();
    let huge = folder.path().join("huge");
    std::fs::write(&huge, vec![b'7'; 20 << 20]).unwrap();

    broker.publish("sensors/attic/heat", "21.5\n21.5\nnot a reading", &[]);
    broker.publish_file("sensors/attic/camera", &huge);
    broker.publish("elsewhere", "99", &[]);
    wait_for_connector(&cluster, &id, |shown| shown["rejected"] == 2);
    // A retained message does not come again with each connection.
    broker.stop();
    broker.launch();
    broker.publish("sensors/attic/heat", r#"{"value": 23}"#, &[]);
    wait_for_stream(&cluster, "sensors", |stream| stream["accepted"] == 4);
    let result: Value = cluster.cli.ok(&["query", "result", "readings"]).parse().unwrap();
    let expected = json!([
        {"topic": "sensors/attic/heat", "readings": 3, "most": 23},
        {"topic": "sensors/cellar/heat", "readings": 1, "most": 11},
    ]);
    assert_eq!(result["rows"], expected);

    // Another spelling of the login changes the binding, and makes no second one.
    let respelled = broker.url().replace("://a", "://%61");
    assert_eq!(bind(&cluster, "sensors", &respelled, "sensors/#", &[]), id);

    let url = broker.url();
    let observe = |topic| ["query", "observe", "readings", "--mqtt", &url, "--topic", topic];
    let refusal = cluster.cli.fails(1, &observe("sensors/{query}"));
    assert!(refusal.contains("its own events"), "{refusal}");
    cluster.cli.ok(&observe("results/{query}"));
    let everything = ["stream", "bind", "sensors", "--mqtt", &url, "--topic", "#"];
    assert!(cluster.cli.fails(1, &everything).contains("its own events"));

    bind(&cluster, "lamps", &broker.url(), "lamps/+", &[]);
    broker.publish("lamps/hall", "ON\noffline", &[]);
    wait_for_stream(&cluster, "lamps", |stream| stream["accepted"] == 2);
}

#[test]
#[ignore = "needs Mosquitto"]
fn results_go_over_tls_to_the_topic_of_their_query_and_no_password_is_shown() {
    let folder = tempfile::tempdir().unwrap();
    let credentials = text(&folder.path().join("credentials"));
    gridtide().ok(&["credentials", "init", &credentials, "broker"]);
    let port = free_port();
    let node = format!("{credentials}/nodes/broker");
    let broker = Mosquitto::start(&format!(
        "listener {port} 127.0.0.1\ncertfile {node}/node.pem\nkeyfile {node}/node.key"
    ));
    let cluster = Cluster::start(&gridtide(), &[]);
    let mut subscriber = broker.subscribe("results/#");
    let observe = |password: &str| {
        let (url, ca) = (format!("mqtts://127.0.0.1:{port}"), format!("{credentials}/ca.pem"));
        let flags = [
            "--mqtt",
            &url,
            "--topic",
            "results/{query}",
            "--broker-ca",
            &ca,
            "--broker-user",
            Mosquitto::USER,
        ];
        let cli = cluster.cli.with_variable("GRIDTIDE_BROKER_PASSWORD", password);
        cli.ok(&[&["query", "observe", "ann/*"], &flags[..]].concat())
    };
    cluster.cli.ok(&["query", "add", "ann/c++", "routes(k=2)"]);
    observe(Mosquitto::PASSWORD);
    wait_for_error(
        &cluster,
        &observe("s3cret-but-wrong"),
        "retrying",
        "refuses the user's name or password",
    );
    cluster.cli.ok(&["send", &Trips::generated(100).path]);

    let expected = cluster.results("ann/c++", "jsonl");
    let received = subscriber.wait_for_lines(expected.lines().count());
    for (line, expected) in received.lines().zip(expected.lines()) {
        let message: Value = line.parse().unwrap();
        assert_eq!(message["topic"], "results/ann/c%2B%2B");
        assert_eq!(message["payload"].as_str().unwrap().trim_end(), expected);
        assert!(
            message["properties"].to_string().contains(&cursor_of(expected)),
            "{message}"
        );
    }
    for shown in [cluster.cli.ok(&["connector", "list", "--json"]), cluster.log()] {
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

#[test]
fn a_mistake_in_a_topic_or_its_flags_is_named() {
    let cluster = Cluster::start(&gridtide(), &[]);
    cluster.cli.ok(&["query", "add", "q", "routes"]);
    let url = "mqtt://127.0.0.1:1";
    let mistakes: [(&[&str], &str); 8] = [
        (&["stream", "bind", "s", "--mqtt", url], "--topic"),
        (
            &["stream", "bind", "s", "--mqtt", url, "--topic", "a/#/b"],
            "# only for the last",
        ),
        (
            &["stream", "bind", "s", "--mqtt", url, "--topic", "a", "--from", "latest"],
            "cannot be used with",
        ),
        (
            &["stream", "bind", "s", "--mqtt", url, "--topic", "a", "--tls"],
            "mqtts://",
        ),
        (
            &["stream", "bind", "s", "--mqtt", "127.0.0.1:1", "--topic", "a"],
            "mqtt://",
        ),
        (
            &["stream", "bind", "s", "--kafka", "127.0.0.1:1", "--topic", "a/b"],
            "a Kafka topic's name",
        ),
        (
            &["stream", "bind", "s", "--kafka", "SSL://127.0.0.1:1", "--topic", "a"],
            "HOST:PORT",
        ),
        (&["query", "observe", "q", "--mqtt", url, "--topic", "a/+"], "wildcard"),
    ];
    for (arguments, problem) in mistakes {
        // The command finds what is wrong with its flags, and the cluster what is wrong with an address.
        let is_usage = ["--topic", "cannot be used with", "mqtts://", "mqtt://"].contains(&problem);
        let said = cluster.cli.fails(if is_usage { 2 } else { 1 }, arguments);
        assert!(said.contains(problem), "{said}");
    }
}
