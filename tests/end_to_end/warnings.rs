//! Warnings, wherever a query is registered, shown or run.

use crate::graphs::send;
use crate::rest::start;
use crate::support::{Trips, gridtide};
use gridtide_peers::Reply;
use gridtide_testkit::{Cluster, Gridtide, wait_for};
use serde_json::json;

const SHORT: &str = "longer than the retained log";
const MISSPELT: &str = "SELECT ?fare FROM STREAM <trips> [RANGE 1M STEP 1m] { ?trip <urn:gridtide:taxi#fare> ?fare }";
const OWL: &str = "<urn:p> <http://www.w3.org/2002/07/owl#inverseOf> <urn:q> .";

/// What a command that succeeds says on standard error.
fn said(cli: &Gridtide, arguments: &[&str]) -> String {
    cli.spawn(arguments).end_with(0).1
}

fn shown(cli: &Gridtide, name: &str) -> Vec<String> {
    serde_json::from_value(cli.json(&["query", "show", name])["warnings"].clone()).unwrap()
}

fn headers(reply: &Reply) -> Vec<&str> {
    reply
        .head
        .lines()
        .filter_map(|line| line.strip_prefix("gridtide-warning: "))
        .collect()
}

fn count(window: &str) -> String {
    format!("SELECT (COUNT(*) AS ?n) FROM STREAM <trips> [{window}] {{ ?trip a <urn:gridtide:taxi#Trip> }}")
}

/// Sends the first 3,000 trips to a stream that keeps as little as it can, and waits until most are gone.
fn send_and_lose(cluster: &Cluster, trips: &Trips) {
    cluster.cli.ok(&["stream", "create", "trips", "--retain-bytes", "1"]);
    for part in 0..3 {
        cluster.cli.ok(&["send", &trips.part(part * 1000..(part + 1) * 1000)]);
    }
    wait_for("retention", || {
        (cluster.status()["streams"][0]["retained_after"].as_u64() >= Some(2000)).then_some(())
    });
}

#[test]
fn a_window_that_is_longer_than_the_log_is_warned_of_wherever_it_starts() {
    let (trips, (mut cluster, http)) = (Trips::generated(3000), start(&["--segment-size", "4KiB"]));
    let cli = cluster.cli.clone();
    assert_eq!(
        said(&cli, &["query", "add", "paused", &count("RANGE 365d STEP 1m")]),
        ""
    );
    cli.ok(&["query", "pause", "paused"]);
    send_and_lose(&cluster, &trips);

    assert!(said(&cli, &["query", "resume", "paused"]).contains(SHORT));
    for (name, query) in [
        ("cells", "routes(window=365d)"),
        ("all", "routes(window=all)"),
        ("last", &count("ELEMENTS 2900 STEP 1")),
    ] {
        let warning = said(&cli, &["query", "add", name, query]);
        assert!(
            warning.starts_with(&format!("warning: query {name}: ")) && warning.contains(SHORT),
            "{warning}"
        );
        assert!(cli.ok(&["query", "show", name]).contains(SHORT));
    }
    assert!(said(&cli, &["query", "replace", "cells", "areas(empty_window=30d)"]).contains("window of 30d is longer"));
    assert!(
        said(
            &cli,
            &["query", "watch", "--query", "routes(window=2d)", "--until-caught-up"]
        )
        .contains(SHORT)
    );

    let line = |k: usize| {
        format!(
            "{}\n",
            json!({"name": format!("b{k}"), "query": format!("routes(k={k}, window=9d)")})
        )
    };
    let batch = said(
        &cli,
        &[
            "query",
            "add",
            "--batch",
            &trips.file("batch.jsonl", (1..=500).map(line).collect::<String>()),
        ],
    );
    assert!(
        batch.starts_with("warning: query b1 and 499 more: ") && batch.lines().count() == 1,
        "{batch}"
    );

    let put = http.put("/queries/r%C3%A4st", count("RANGE 365d"));
    assert_eq!(put.message(), format!("{}/queries/r%C3%A4st", http.0));
    assert!(
        headers(&put)[0].starts_with("query r%C3%A4st: the window [RANGE 365d] is longer"),
        "{}",
        put.head
    );
    http.post("/queries/cells", "action=pause").message();
    for reply in [
        http.post("/queries/cells", "action=restart"),
        http.get("/queries/cells"),
    ] {
        assert!(
            headers(&reply)[0].contains(SHORT) && !reply.body.contains(SHORT),
            "{reply:?}"
        );
    }
    assert!(
        http.get("/page/query?name=cells").json()["warnings"][0]
            .as_str()
            .unwrap()
            .contains(SHORT)
    );

    cluster.stop();
    assert!(
        said(
            &gridtide(),
            &["run", "--replay", cluster.folder(), "--query", "routes", "--final"]
        )
        .contains(SHORT)
    );
    cluster.launch();
    wait_for("the stream to report", || {
        (shown(&cluster.cli, "all").len() == 1).then_some(())
    });
}

#[test]
fn a_short_window_is_warned_of_only_for_as_long_as_it_is_short() {
    let (trips, cluster) = (
        Trips::generated(6000),
        Cluster::start(&gridtide(), &["--segment-size", "4KiB"]),
    );
    let cli = &cluster.cli;
    send_and_lose(&cluster, &trips);
    cli.ok(&["query", "add", "last", &count("ELEMENTS 2500 STEP 500")]);
    cli.ok(&["query", "add", "all", "routes(window=all)"]);
    assert_eq!([shown(cli, "last").len(), shown(cli, "all").len()], [1, 1]);
    cli.ok(&["send", &trips.part(3000..6000)]);
    wait_for("the window to fill", || shown(cli, "last").is_empty().then_some(()));
    assert_eq!(shown(cli, "all").len(), 1);
    cli.ok(&["stream", "reset", "trips"]);
    assert_eq!(shown(cli, "all"), [""; 0]);
}

#[test]
fn a_cluster_and_run_warn_alike_of_predicates_minutes_and_axioms() {
    let (trips, cluster) = (Trips::generated(200), Cluster::start(&gridtide(), &[]));
    let (cli, schema) = (&cluster.cli, trips.file("schema.ttl", OWL));
    cli.ok(&["graph", "put", "urn:schema", &schema]);
    cli.ok(&["send", &trips.path]);
    let reasoning = format!("{} FROM SCHEMA <urn:schema>", count("RANGE 1m"));
    let foreign = MISSPELT
        .replace("1M", "1m")
        .replace("urn:gridtide:taxi#fare", "http://ex.org/tip_amount");
    for (name, query, expected) in [
        (
            "misspelt",
            MISSPELT,
            &["`1M` means 1 minute", "did you mean <urn:gridtide:taxi#fare_amount>?"][..],
        ),
        ("foreign", &foreign, &["did you mean <urn:gridtide:taxi#tip_amount>?"]),
        ("cells", "routes(window=3M)", &["`3M` means 3 minutes"]),
        ("twin", "routes(window=3m)", &[]),
        ("reasoning", &reasoning, &["ignored: owl:inverseOf"]),
    ] {
        let registered = said(cli, &["query", "add", name, query]);
        assert_eq!(
            [registered.lines().count(), shown(cli, name).len()],
            [expected.len(); 2],
            "{registered}"
        );
        assert!(expected.iter().all(|part| registered.contains(part)), "{registered}");
        let statics = format!("urn:schema={schema}");
        let run = said(
            cli,
            &[
                "run",
                &trips.path,
                "--query",
                query,
                "--name",
                name,
                "--static",
                &statics,
                "--final",
            ],
        );
        assert_eq!(
            run.split_inclusive('\n')
                .filter(|line| line.starts_with("warning"))
                .collect::<String>(),
            registered
        );
    }
    cli.ok(&["graph", "update", &format!("DELETE DATA {{ {OWL} }}")]);
    assert_eq!(shown(cli, "reasoning"), [""; 0]);
    assert_eq!(
        said(cli, &["stream", "set", "trips", "--retain-for", "6M"])
            .matches("means 6 minutes")
            .count(),
        1
    );

    // Any predicate may come in a stream of RDF.
    send(cli, &trips, "rdf", &[(1, "<a> <p> 1")], &[]);
    assert_eq!(
        said(cli, &["query", "add", "rdf", &foreign.replace("<trips>", "<rdf>")]),
        ""
    );
}

#[test]
fn send_points_to_the_stream_that_a_query_waits_for_and_explains_a_second_sending() {
    let cluster = Cluster::start(&gridtide(), &[]);
    let vans = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/vans.csv");
    cluster
        .cli
        .ok(&["query", "add", "q", "SELECT van FROM vans [LATEST BY van]"]);
    cluster.cli.ok(&["stream", "create", "alerts"]);
    let first = said(&cluster.cli, &["send", vans]);
    assert!(first.contains("`--stream vans=FILE` sends them there"), "{first}");
    let second = cluster.cli.fails(1, &["send", vans]);
    assert!(second.contains("with `gridtide stream reset trips`"), "{second}");
}
