//! What the users of a recorded cluster do, before it is stopped and after.

use gridtide_release::{CALLBACK_ADDRESS, Site};
use gridtide_testkit::{Gridtide, wait_for};
use std::fs;
use std::ops::Range;
use std::path::Path;

/// Small files give the logs snapshots and several segments, and the workers snapshots too.
pub const CLUSTER_FLAGS: [&str; 6] = [
    "--segment-size",
    "6kB",
    "--snapshot-above",
    "10",
    "--query-memory",
    "2MB",
];

const PREFIXES: &str = "PREFIX : <urn:e:> PREFIX taxi: <urn:gridtide:taxi#> ";

const CELL_QUERIES: [(&str, &str); 9] = [
    ("routes", "routes(k=2)"),
    ("routes-near", "routes(k=1, near=40.755:-73.985, radius=1km)"),
    ("routes-ever", "routes(k=1, window=all, cell=2000)"),
    ("areas", "areas(k=2, cell=1000)"),
    ("areas-by-profit", "areas(k=2, by=profit)"),
    ("cells-paused", "routes(k=1)"),
    ("cells-resumed", "routes(k=1, window=5m)"),
    ("cells-replaced", "routes(k=1, window=1m)"),
    ("zones", "routes(k=1, stream=zones)"),
];

const GRAPH_QUERIES: [(&str, &str); 21] = [
    (
        "count",
        "SELECT ?club (COUNT(*) AS ?n) FROM STREAM <a> [RANGE 2d STEP 1m] { ?who :joins ?club } GROUP BY ?club",
    ),
    (
        "added",
        "SELECT ISTREAM ?who ?club FROM STREAM <a> [RANGE 30s STEP 30s] { ?who :joins ?club }",
    ),
    (
        "removed",
        "SELECT DSTREAM ?who FROM STREAM <a> [RANGE 25s] { ?who :joins :club0 }",
    ),
    ("ask", "ASK FROM STREAM <a> [ELEMENTS 4] { :person1 :joins ?club }"),
    ("describe", "DESCRIBE :person2 FROM STREAM <a> [TRIPLES 10]"),
    (
        "construct",
        "CONSTRUCT { ?club :has ?who } FROM STREAM <a> [ELEMENTS 1 STEP 5] { ?who :joins ?club }",
    ),
    (
        "maker",
        "REGISTER STREAM made AS CONSTRUCT { ?club :grew ?who } FROM STREAM <a> [RANGE 1m TUMBLING] { ?who :joins ?club }",
    ),
    (
        "made-reader",
        "SELECT (COUNT(*) AS ?n) FROM STREAM <made> [ELEMENTS 2 STEP 1] { ?club :grew ?who }",
    ),
    (
        "two-streams",
        "REGISTER ISTREAM <both> AS SELECT ?who FROM NAMED WINDOW :w1 ON <a> [RANGE PT1M STEP PT1M] \
         FROM NAMED WINDOW :w2 ON <b> [RANGE PT20S STEP PT1M] { WINDOW :w1 { ?who :joins :club1 } WINDOW :w2 { ?who :joins ?any } }",
    ),
    (
        "static-join",
        "SELECT ?town FROM STREAM <a> [ELEMENTS 1 STEP 4] FROM :places { ?who :joins ?club . ?club :in ?town }",
    ),
    (
        "entailed",
        "SELECT (COUNT(*) AS ?n) FROM STREAM <a> [RANGE 1m STEP 1m] FROM SCHEMA :schema { ?who a :Person }",
    ),
    (
        "member-0",
        "SELECT ?club FROM STREAM <b> [RANGE 1m STEP 1m] { :person0 :joins ?club }",
    ),
    (
        "member-1",
        "SELECT ?club FROM STREAM <b> [RANGE 1m STEP 1m] { :person1 :joins ?club }",
    ),
    (
        "member-twin",
        "SELECT ?c FROM STREAM <b> [RANGE 1m STEP 1m] { :person1 :joins ?c }",
    ),
    (
        "graph-paused",
        "SELECT ?club FROM STREAM <b> [RANGE 1m STEP 1m] { :person2 :joins ?club }",
    ),
    (
        "graph-resumed",
        "SELECT ?age FROM STREAM <b> [ELEMENTS 1 STEP 3] { ?who :age ?age }",
    ),
    (
        "graph-replaced",
        "SELECT (MAX(?age) AS ?oldest) FROM STREAM <b> [RANGE 2m STEP 1m] { ?who :age ?age }",
    ),
    (
        "fares",
        "SELECT (SUM(?fare) AS ?sum) FROM STREAM <trips> [ELEMENTS 20] { ?trip taxi:fare_amount ?fare }",
    ),
    (
        "failed",
        "SELECT * FROM STREAM <b> [ELEMENTS 20] { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l }",
    ),
    (
        "arrivals",
        "SELECT ?o FROM STREAM <arrivals> [ELEMENTS 1] { ?s :says ?o }",
    ),
    (
        "removed-since",
        "SELECT ?who FROM STREAM <a> [ELEMENTS 7] { ?who :age 21 }",
    ),
];

/// What is run on the cluster after it was stopped. A named producer goes on where it stopped.
pub const CONTINUATION: [&[&str]; 8] = [
    &["query", "resume", "cells-paused", "graph-paused"],
    &[
        "send",
        "input/trips-1.csv",
        "input/trips-2.csv",
        "input/trips-3.csv",
        "--producer",
        "fleet",
        "--end",
    ],
    &["send", "--stream", "zones=input/zones-2.csv", "--end"],
    &[
        "graph",
        "update",
        "INSERT DATA { GRAPH <urn:e:places> { <urn:e:club2> <urn:e:in> <urn:e:west> } }",
    ],
    &[
        "query",
        "add",
        "member-3",
        "SELECT ?club FROM STREAM <b> [RANGE 1m STEP 1m] { <urn:e:person3> <urn:e:joins> ?club }",
    ],
    &["send", "--stream", "a=input/a-3.nq", "--end"],
    &["send", "--stream", "b=input/b-3.nq", "--end"],
    &["query", "pause", "member-twin"],
];

pub fn write_input(binary: &Gridtide, folder: &Path) {
    fs::create_dir_all(folder).expect("the disk has room");
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).expect("the disk has room");
    let trips = binary.ok(&["generate", "trips", "--count", "180"]);
    let trips: Vec<&str> = trips.split_inclusive('\n').collect();
    for (part, number) in trips.chunks(60).zip(1..) {
        write(&format!("trips-{number}.csv"), &part.concat());
    }
    write("zones-1.csv", &zoned_trips(0..10));
    write("zones-2.csv", &zoned_trips(10..20));
    for (stream, stride) in [("a", 1), ("b", 2)] {
        for (events, number) in [0..20, 20..40, 40..60].into_iter().zip(1..) {
            write(&format!("{stream}-{number}.nq"), &memberships(events, stride));
        }
    }
    write(
        "places.ttl",
        "@prefix : <urn:e:> .\n:club0 :in :north .\n:club1 :in \"Zürich\"@de, [ :named \"east\" ] .\n",
    );
    write(
        "schema.ttl",
        "<urn:e:joins> <http://www.w3.org/2000/01/rdf-schema#domain> <urn:e:Person> .\n",
    );
}

fn zoned_trips(minutes: Range<u32>) -> String {
    let mut text = "tpep_pickup_datetime,tpep_dropoff_datetime,PULocationID,DOLocationID,fare_amount\n".to_owned();
    for minute in minutes {
        let from = 100 + minute % 3;
        let to = 200 + minute % 2;
        text += &format!("2024-01-01 07:{minute:02}:00,2024-01-01 08:{minute:02}:00,{from},{to},9.5\n");
    }
    text
}

/// An event every ten seconds, in which a person joins a club.
fn memberships(events: Range<u32>, stride: u32) -> String {
    let mut text = String::new();
    for event in events {
        let person = event * stride % 5;
        let club = event % 3;
        let time = format!("2024-01-01T00:{:02}:{}0Z", event / 6, event % 6);
        text += &format!(
            "<urn:e:person{person}> <urn:e:joins> <urn:e:club{club}> <urn:event:{event}> .\n\
             <urn:e:person{person}> <urn:e:age> \"{}\"^^<http://www.w3.org/2001/XMLSchema#integer> <urn:event:{event}> .\n\
             <urn:event:{event}> <http://www.w3.org/ns/prov#generatedAtTime> \
             \"{time}\"^^<http://www.w3.org/2001/XMLSchema#dateTime> .\n",
            20 + event
        );
    }
    text
}

/// All that happens before the cluster is stopped.
pub fn fill(site: &Site) {
    create_streams(site);
    site.run(&["graph", "put", "urn:e:places", "input/places.ttl"]);
    site.run(&["graph", "put", "urn:e:schema", "input/schema.ttl"]);
    for (name, text) in CELL_QUERIES {
        site.run(&["query", "add", name, text]);
    }
    for (name, text) in GRAPH_QUERIES {
        site.run(&["query", "add", name, &format!("{PREFIXES}{text}")]);
    }
    add_connectors(site);

    site.run(&["send", "input/trips-1.csv", "--producer", "fleet"]);
    site.run(&["send", "--stream", "zones=input/zones-1.csv"]);
    site.run(&["send", "--stream", "a=input/a-1.nq", "--stream", "b=input/b-1.nq"]);
    site.rest("POST", "/streams/arrivals", "<urn:e:ann> <urn:e:says> \"over REST\" .");
    site.rest(
        "POST",
        "/endpoint/x/news",
        "<urn:e:bo> <urn:e:says> \"through the broker\" .",
    );

    site.run(&[
        "query",
        "pause",
        "cells-paused",
        "cells-resumed",
        "graph-paused",
        "graph-resumed",
    ]);
    site.run(&[
        "query",
        "replace",
        "cells-replaced",
        "routes(k=2, window=10m, cell=1000)",
    ]);
    let youngest = "SELECT (MIN(?age) AS ?youngest) FROM STREAM <b> [RANGE 1m STEP 1m] { ?who <urn:e:age> ?age }";
    site.run(&["query", "replace", "graph-replaced", youngest]);
    site.run(&["query", "remove", "removed-since"]);
    site.run(&[
        "graph",
        "update",
        "DELETE WHERE { GRAPH <urn:e:places> { <urn:e:club0> ?p ?o } }",
    ]);
    site.run(&["send", "input/trips-1.csv", "input/trips-2.csv", "--producer", "fleet"]);
    site.run(&["send", "--stream", "a=input/a-2.nq", "--stream", "b=input/b-2.nq"]);
    site.run(&["query", "resume", "cells-resumed", "graph-resumed"]);
    wait_for("the query to fail", || {
        (site.admin.json(&["query", "show", "failed"])["state"] == "failed").then_some(())
    });
    wait_for("the broker's message", || {
        (site.admin.json(&["stream", "show", "arrivals"])["accepted"] == 2).then_some(())
    });
}

/// A record is opened years after it was made, so retention must keep all of it.
fn create_streams(site: &Site) {
    let streams: [&[&str]; 6] = [
        &["trips", "--timezone", "America/New_York"],
        &["zones", "--grid", "zones"],
        &["a"],
        &["b", "--max-jump", "1h"],
        &["made"],
        &["arrivals", "--time", "arrival"],
    ];
    for settings in streams {
        site.run(&[&["stream", "create", "--retain-for", "36500d"], settings].concat());
    }
}

fn add_connectors(site: &Site) {
    let callback = |path: &str| format!("http://{CALLBACK_ADDRESS}{path}");
    site.run(&[
        "query",
        "observe",
        "count",
        "--callback",
        &callback("/count"),
        "--skip-empty",
    ]);
    site.run(&["query", "observe", "routes", "--queue", "routes"]);
    site.run(&["stream", "mirror", "a"]);
    site.rest("PUT", "/endpoint/x/news", "");
    site.run(&["stream", "bind", "arrivals", "--exchange", "news"]);
    let form = format!(
        "hub.mode=subscribe&hub.verify=sync&hub.topic=&hub.lease_seconds=3000000000&hub.callback={}",
        callback("/hub")
    );
    site.rest("POST", "/subscribe/x/news", &form);
}
