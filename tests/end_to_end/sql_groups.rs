//! SQL queries that differ only in their constants, on a cluster.

use crate::sql::rows_of;
use crate::support::{Trips, assert_same, gridtide};
use gridtide_testkit::random::{Pcg64, SeedableRng};
use gridtide_testkit::{Cluster, sql};
use serde_json::Value;

const SHAPES: [&str; 4] = [
    "SELECT ISTREAM who, n FROM s [RANGE 5s] WHERE distance(n, x, §, 1) < 400000",
    "SELECT who, n FROM s [LATEST BY who RANGE ALL] WHERE who = 'p§'",
    "SELECT count(*) AS events FROM s [RANGE 1m] WHERE n = §",
    "SELECT area, sum(x) + § AS total FROM s [RANGE 10s STEP 2s] WHERE n >= § GROUP BY area ORDER BY 2 DESC LIMIT 1§",
];

#[test]
fn each_gives_what_it_gives_alone_whenever_it_joins_and_whoever_dies() {
    let rows = sql::rows(&mut Pcg64::seed_from_u64(3), 600, false);
    let whole = Trips::new(sql::json_lines(&rows));
    let part = |range: std::ops::Range<usize>| {
        let file = whole.file(&format!("{}.jsonl", range.start), sql::json_lines(&rows[range]));
        format!("s={file}")
    };
    let queries = |constants: std::ops::Range<usize>| {
        let of_constant = |constant: usize| {
            let named = move |(shape, text): (usize, &&str)| {
                (format!("q{shape}-{constant}"), text.replace('§', &constant.to_string()))
            };
            SHAPES.iter().enumerate().map(named)
        };
        constants.flat_map(of_constant)
    };
    let mut cluster = Cluster::start(&gridtide(), &["--workers", "2"]);
    let cli = cluster.cli.clone();
    for (name, text) in queries(0..3) {
        cli.ok(&["query", "add", &name, &text]);
    }
    cli.ok(&["send", "--stream", &part(0..200)]);
    cluster.results("q0-0", "jsonl");
    cluster.kill(&cluster.busy("worker"));
    for (name, text) in queries(3..5) {
        cli.ok(&["query", "add", &name, &text]);
    }
    cli.ok(&["send", "--stream", &part(200..600), "--end"]);
    let plan = cli.ok(&["query", "explain", "q0-1"]);
    assert!(plan.contains("4 other"), "{plan}");

    let input = format!("s={}", whole.path);
    let alone = |name: &str, text: &str| gridtide().ok(&["run", "--stream", &input, "--query", text, "--name", name]);
    for (name, text) in queries(0..3) {
        assert_same(&cluster.results(&name, "jsonl"), &alone(&name, &text));
    }
    let current = |name: &str| cli.ok(&["query", "result", name]).parse::<Value>().unwrap()["rows"].take();
    for (name, text) in queries(0..5) {
        let expected = alone(&name, &text);
        assert!(expected.ends_with(&cluster.results(&name, "jsonl")), "{name}");
        if !text.contains("ISTREAM") {
            let last_rows = expected.lines().last().map_or(Value::Array(Vec::new()), rows_of);
            assert_eq!(current(&name), last_rows, "{name}");
        }
    }
}
