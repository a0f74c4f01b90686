//! Graph queries against public benchmarks and other people's queries.

use crate::graphs::{brief, trig};
use crate::support::{QUERIES, Trips, assert_same, gridtide, text};
use gridtide_formats::input::{Input, Opened, ReadOptions};
use gridtide_model::{Position, Settings};
use gridtide_testkit::{Cluster, read_data, test_data, wait_for, without_delay};
use serde_json::Value;
use std::io::Write;

/// The results that have rows, with rows as a multiset and numbers by value.
fn normalised(results: &str) -> Vec<(Value, Vec<String>)> {
    let term = |(name, term): (&String, &Value)| {
        let value = term["value"].as_str().unwrap();
        format!(
            "{name}={} ",
            value
                .parse::<f64>()
                .map_or(value.to_owned(), |number| format!("{number:.9}"))
        )
    };
    let result = |line: &str| {
        let result: Value = serde_json::from_str(line).unwrap();
        let row = |row: &Value| {
            row.as_object()
                .unwrap()
                .iter()
                .map(term)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect()
        };
        let mut rows: Vec<String> = result["rows"].as_array().unwrap().iter().map(row).collect();
        rows.sort();
        (result["time"].clone(), rows)
    };
    results
        .lines()
        .map(result)
        .filter(|(_, rows)| !rows.is_empty())
        .collect()
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn csrbench_gives_its_results_in_run_and_on_three_workers_of_which_one_dies() {
    let (stream, names) = (
        format!("http://ex.org/streams/test={}", text(&test_data("csrbench/stream.nq"))),
        (1..=7).map(|number| format!("q{number}")),
    );
    let query = |name: &str| text(&test_data(&format!("csrbench/{name}.rq")));
    for kills in [false, true] {
        let mut cluster = Cluster::start(&gridtide(), &["--workers", "3"]);
        names
            .clone()
            .for_each(|name| drop(cluster.cli.ok(&["query", "add", &name, &query(&name)])));
        let mut watchers: Vec<_> = names
            .clone()
            .map(|name| cluster.cli.spawn(&["query", "watch", &name, "--from", "start"]))
            .collect();
        // A stream's first event waits for 100 others or the end of a file, and it has only 34, so it is sent in two halves.
        let all = read_data(&test_data("csrbench/stream.nq"));
        let (first, second) = all.split_at(all.find("<urn:event:17> <http://www.w3.org/ns/prov#").unwrap());
        let halves = Trips::new(String::new());
        cluster.cli.ok(&[
            "send",
            "--stream",
            &format!("http://ex.org/streams/test={}", halves.file("1.nq", first)),
        ]);
        let sender = cluster.cli.spawn(&[
            "send",
            "--end",
            "--rate",
            "10",
            "--stream",
            &format!("http://ex.org/streams/test={}", halves.file("2.nq", second)),
        ]);
        if kills {
            wait_for("the stream to move on", || (cluster.position() > 19).then_some(()));
            cluster.kill(&cluster.busy("worker"));
        }
        sender.succeed();
        for (name, watcher) in names.clone().zip(&mut watchers) {
            let of_run = gridtide().ok(&["run", "--stream", &stream, "--query", &query(&name), "--name", &name]);
            assert_eq!(
                normalised(&of_run),
                normalised(&read_data(&test_data(&format!("csrbench/{name}.expected.jsonl")))),
                "{name}"
            );
            assert_same(&cluster.results(&name, "jsonl"), &of_run);
            assert_same(&watcher.wait_for_lines(of_run.lines().count()), &of_run);
        }
    }
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn every_query_from_the_wild_registers_and_starts() {
    let (cluster, files) = (Cluster::start(&gridtide(), &[]), Trips::new(String::new()));
    let paths: Vec<_> = test_data("queries")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    for path in &paths {
        for graph in gridtide_language::graph::parse_graph_query(&read_data(path))
            .unwrap()
            .statics
        {
            cluster
                .cli
                .ok(&["graph", "put", &graph.iri, &files.file("graph.ttl", "<a> <b> <c> .")]);
        }
        cluster
            .cli
            .ok(&["query", "add", path.file_name().unwrap().to_str().unwrap(), &text(path)]);
    }
    let running = || {
        cluster
            .cli
            .json(&["query", "list"])
            .as_array()
            .unwrap()
            .iter()
            .filter(|query| query["state"] == "running")
            .count()
    };
    wait_for("all to run", || (running() == paths.len()).then_some(()));
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn the_queries_that_take_jenas_liberties_give_the_right_rows() {
    let files = Trips::new(String::new());
    let prefixes = "PREFIX mc: <http://www.modaclouds.eu/ontologies/2013/2/monitoring#> PREFIX c: <http://www.streamreasoning.org/ontologies/2018/9/colors#>\n";
    let run = |query: &str, streams: &[(&str, &str)], statics: &str| {
        let input = |(index, (stream, triples)): (usize, &(&str, &str))| {
            format!(
                "--stream={stream}={}",
                files.file(&format!("{index}.trig"), [prefixes, &trig(&[(1, triples)])].concat())
            )
        };
        let graph = format!(
            "--static=http://streamreasoning.org/modaclouds/ModaCloudsSK.rdf={}",
            files.file("graph.ttl", [prefixes, statics].concat())
        );
        let arguments: Vec<String> = streams
            .iter()
            .enumerate()
            .map(input)
            .chain([graph, format!("--query={}", text(&test_data("queries").join(query)))])
            .collect();
        brief(
            &gridtide().ok(&["run"]
                .into_iter()
                .chain(arguments.iter().map(String::as_str))
                .collect::<Vec<_>>()),
        )
    };
    let load = |vm: u8, value: u8| {
        format!(
            "<dc{vm}> mc:observes [ mc:hasMonitoredMetric mc:CPUUtilization ; mc:isAbout <m{vm}> ; mc:hasValue {value} ] . "
        )
    };
    let machine = |vm: u8| format!("<m{vm}> a mc:MySQL ; mc:isIn <vm{vm}> . <vm{vm}> mc:exposes <dc{vm}> . ");
    let loads = [load(1, 30), load(1, 60), load(2, 30), load(2, 50)].concat();
    let alerts = run(
        "csparql-HelloWorldCSPARQL_7.rq",
        &[("http://myexample.org/stream", &loads)],
        &(machine(1) + &machine(2)),
    );
    let node = &alerts[0][3..alerts[0].find(" isOn").unwrap()];
    assert_eq!(alerts, [format!("5: {node} isOn vm1, {node} type CPUUtilizationAlert")]);

    let readings = "<a> <v> 1, 2, 3, 9 . <b> <v> 1, 2";
    assert_eq!(
        run(
            "csparql-HelloWorldCSPARQL_10.rq",
            &[("http://myexample.org/stream", readings)],
            ""
        ),
        ["10: a 1 4 0.25"]
    );
    let colours = [
        ("http://localhost:1255/streams/red", "<a> a c:Red . <b> a c:Red"),
        ("http://localhost:1255/streams/green", "<c> a c:Green"),
    ];
    assert_eq!(run("rsp4j-qTwoStreams.rspql", &colours, ""), ["5: 2 1 true"]);
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn the_real_day_as_quads_gives_the_expected_results() {
    let day = Trips::real_day();
    let (path, mut position) = (day.folder.path().join("day.nq"), Position(0));
    let mut file = std::fs::File::create(&path).unwrap();
    for chunk in Opened::new(vec![Input::File(day.path.clone().into())], ReadOptions::default())
        .unwrap()
        .read(&Settings::default())
    {
        let (trips, mut quads) = (chunk.unwrap().events, String::new());
        gridtide_rdf::write_trip_quads(&mut quads, &trips, 0..trips.len(), position);
        file.write_all(quads.as_bytes()).unwrap();
        position = position.after(trips.len());
    }
    let out = text(&day.folder.path().join("out"));
    gridtide().ok(&[
        "run",
        &text(&path),
        "--query",
        "routes",
        "--query",
        "areas",
        "--format",
        "debs",
        "--out",
        &out,
    ]);
    for (query, number) in QUERIES.into_iter().zip(1..) {
        let found = without_delay(&read_data(format!("{out}/{number}.csv").as_ref()));
        assert_same(
            &found,
            &read_data(&test_data(&format!("expected/2015-12-01.{query}.csv.xz"))),
        );
    }
}
