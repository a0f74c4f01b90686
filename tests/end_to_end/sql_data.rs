//! SQL against results that others have computed, and its output in others' programs.

use crate::sql::{REVENUE, generated};
use crate::support::{gridtide, text};
use gridtide_testkit::random::{Pcg64, SeedableRng, pick};
use gridtide_testkit::{Cluster, Process, read_data, sql, test_data, wait_for};
use serde_json::Value;
use std::process::Command;

const QUERIES: [(&str, &[&str]); 8] = [
    ("each-event", &["orders"]),
    ("last-500", &["orders"]),
    ("measures", &["orders"]),
    ("nearest", &["pings"]),
    ("surge", &["requests", "pings"]),
    ("neighbourhoods", &["requests"]),
    ("newly-free", &["pings"]),
    ("crossings", &["pings"]),
];
const TABLES: [(&str, &str); 2] = [("tracts", "tracts.geojson"), ("zones", "taxi-zones.geojson")];

/// Numbers need agree only to one part in 10^9.
fn agree(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Number(one), Value::Number(other)) => {
            let [one, other] = [one, other].map(|number| number.as_f64().unwrap());
            (one - other).abs() <= 1e-9 * other.abs().max(1.0)
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| agree(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys()) && one.values().zip(other.values()).all(|(one, other)| agree(one, other))
        }
        _ => found == expected,
    }
}

#[track_caller]
fn assert_agree(found: &str, expected: &str, what: &str) {
    for (found, expected) in found.lines().zip(expected.lines()) {
        let [one, other] = [found, expected].map(|line| line.parse::<Value>().unwrap());
        assert!(
            one["time"] == other["time"] && agree(&one["rows"], &other["rows"]),
            "{what}\n{found}\n{expected}"
        );
    }
    assert_eq!(found.lines().count(), expected.lines().count(), "{what}");
}

fn path(name: &str) -> String {
    text(&test_data(&format!("events/{name}")))
}

fn inputs(streams: &[&str]) -> Vec<String> {
    let mut flags = Vec::new();
    for stream in streams {
        let extension = if *stream == "orders" { "jsonl" } else { "csv" };
        flags.push(format!("--stream={stream}={}", path(&format!("{stream}.{extension}"))));
        if *stream == "orders" {
            flags.push("--time-column=orders=done_at".to_owned());
        }
    }
    flags
}

fn with<'a>(first: &[&'a str], more: &'a [String]) -> Vec<&'a str> {
    first.iter().copied().chain(more.iter().map(String::as_str)).collect()
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_DATA"]
fn the_queries_over_real_events_give_their_results_in_run_and_on_three_workers_of_which_one_dies() {
    let query = |name: &str| path(&format!("{name}.{}", if name == "crossings" { "query" } else { "sql" }));
    let tables = TABLES.map(|(name, file)| format!("--table={name}={}", path(file)));
    let expected = |name: &str| read_data(path(&format!("{name}.expected.jsonl")).as_ref());
    for (name, streams) in QUERIES {
        assert_agree(
            &gridtide().ok(&with(
                &["run", "--query", &query(name), &tables[0], &tables[1]],
                &inputs(streams),
            )),
            &expected(name),
            name,
        );
    }
    for kills in [false, true] {
        let mut cluster = Cluster::start(&gridtide(), &["--workers", "3"]);
        for (name, file) in TABLES {
            cluster.cli.ok(&["table", "put", name, &path(file)]);
        }
        let mut watchers = QUERIES.map(|(name, _)| {
            cluster.cli.ok(&["query", "add", name, &query(name)]);
            cluster.cli.spawn(&["query", "watch", name, "--from", "start"])
        });
        let mut sender = cluster.cli.spawn(&with(
            &["send", "--end", "--speed", "300"],
            &inputs(&["orders", "pings", "requests"]),
        ));
        if kills {
            wait_for("the first results", || (watchers[2].line_count() > 1).then_some(()));
            cluster.kill(&cluster.busy("worker"));
            assert!(!sender.has_ended(), "the worker was to die in mid-stream");
        }
        sender.succeed();
        for ((name, _), watcher) in QUERIES.into_iter().zip(&mut watchers) {
            assert_agree(&cluster.results(name, "jsonl"), &expected(name), name);
            assert_agree(
                &watcher.wait_for_lines(expected(name).lines().count()),
                &expected(name),
                name,
            );
        }
    }
}

/// Runs a script in the Python that `GRIDTIDE_TEST_PYTHON` names, and returns its output.
pub fn python(script: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(std::env::var("GRIDTIDE_TEST_PYTHON").expect("GRIDTIDE_TEST_PYTHON is set"));
    command.args(["-c", script]).args(arguments);
    Process::spawn(command).succeed()
}

/// Evaluates each `query.sql` under a folder by the reference, and writes the results beside it. One process does them
/// all, since loading DuckDB takes longer than a query.
const BY_REFERENCE: &str = r#"
import json, pathlib, runpy, sys
reference = runpy.run_path(sys.argv[1])
for query in pathlib.Path(sys.argv[2]).glob("*/query.sql"):
    database = reference["Database"]({path.stem: path for path in query.parent.glob("*.jsonl")})
    lines = [json.dumps(result) + "\n" for result in database.results(query.read_text())]
    query.with_name("expected").write_text("".join(lines))
"#;

#[test]
#[ignore = "needs GRIDTIDE_TEST_PYTHON and GRIDTIDE_TEST_REFERENCE"]
fn random_queries_agree_with_duckdb() {
    let reference = std::env::var("GRIDTIDE_TEST_REFERENCE").expect("GRIDTIDE_TEST_REFERENCE is set");
    // Each part has a process of its own, which ends well within a test's patience.
    for part in 0..10 {
        let folder = tempfile::tempdir().unwrap();
        let mut cases = Vec::new();
        for seed in 30 * part..30 * (part + 1) {
            let rng = &mut Pcg64::seed_from_u64(seed);
            let names = pick(rng, &[&["a"][..], &["a"], &["a", "b"]]);
            let query = sql::query(rng, names).text.replace("SELECT  ", "SELECT ");
            let case = folder.path().join(seed.to_string());
            std::fs::create_dir(&case).unwrap();
            std::fs::write(case.join("query.sql"), &query).unwrap();
            let mut flags = Vec::new();
            for name in names {
                let file = case.join(format!("{name}.jsonl"));
                std::fs::write(&file, sql::json_lines(&sql::rows(rng, 30, false))).unwrap();
                flags.push(format!("--stream={name}={}", text(&file)));
            }
            cases.push((gridtide().ok(&with(&["run", "--query", &query], &flags)), case, query));
        }
        python(BY_REFERENCE, &[&reference, &text(folder.path())]);
        for (found, case, query) in cases {
            assert_agree(
                &found,
                &read_data(&case.join("expected")),
                &format!("{case:?}: {query}"),
            );
        }
    }
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_PYTHON"]
fn arrow_reads_and_writes_our_parquet_and_gdal_opens_a_series_of_features() {
    let orders = generated("orders", 3000);
    let query = orders.file("revenue.sql", REVENUE);
    let out = text(orders.folder.path());
    let run = |file: &str, flags: &[&str]| {
        gridtide().ok(&[&["run", file, "--query", &query, "--time-column", "done_at"], flags].concat())
    };
    let expected = run(&orders.path, &[]);
    let rows = expected.matches("\"cell\"").count();
    run(&orders.path, &["--format", "parquet", "--out", &out]);
    run(&orders.path, &["--format", "geojsonl", "--out", &out]);
    let nothing = "SELECT id FROM orders [RANGE 1h] WHERE km < 0";
    let flags = [
        "--time-column",
        "done_at",
        "--format",
        "parquet",
        "--out",
        &format!("{out}/none"),
    ];
    gridtide().ok(&[&["run", &orders.path, "--query", nothing], &flags[..]].concat());
    let script = r#"
import os, sys, pyarrow.json, pyarrow.parquet, pyogrio
os.chdir(sys.argv[1])
assert pyarrow.parquet.read_table("none/1.parquet").column_names[-1] == "id"
table = pyarrow.parquet.read_table("1.parquet")
print(table.num_rows, *(table.schema.field(name).type for name in ("time", "cell", "revenue", "orders")))
layer = pyogrio.read_info("1.geojsonl", force_feature_count=True)
print(layer["features"], layer["geometry_type"], dict(zip(layer["fields"], layer["dtypes"]))["time"])
pyarrow.parquet.write_table(pyarrow.json.read_json("trips.csv"), "orders.parquet")
"#;
    let seen = format!("{rows} timestamp[ms, tz=UTC] string double int64\n{rows} Polygon datetime64[ms]\n");
    assert_eq!(python(script, &[&out]), seen);
    assert_eq!(run(&format!("{out}/orders.parquet"), &[]), expected);
}
