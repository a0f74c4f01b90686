//! Tables that are put in several parts, and that gain rows while queries read them.

use crate::support::{Trips, gridtide};
use gridtide_testkit::Cluster;

const QUERY: &str = "SELECT town, count(*) AS visits FROM visits [RANGE 1h]
    LEFT JOIN firms ON firms.code = firm GROUP BY town ORDER BY town";
const ROWS: usize = 40_000;

/// A table whose notes do not compress, so that putting it takes several parts.
fn firms() -> String {
    let row = |code: usize| {
        let note = (0..8).map(|part| (code as u64 * 8 + part).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let note = String::from_iter(note.map(|word| format!("{word:x}")));
        format!("{code},town {},x{note}\n", code % 2)
    };
    "code,town,note\n".to_owned() + &String::from_iter((0..ROWS).map(row))
}

#[test]
fn a_table_of_many_parts_gains_rows_and_outlasts_a_restart() {
    let files = Trips::generated(1);
    let mut cluster = Cluster::start(&gridtide(), &["--workers", "2", "--segment-size", "1MB"]);
    cluster
        .cli
        .ok(&["table", "put", "firms", &files.file("firms.csv", firms())]);
    cluster.cli.ok(&["query", "add", "q", QUERY]);
    let visit = |cluster: &Cluster, minute: usize, firm: usize| {
        let file = files.file("visit.csv", format!("at,firm\n2025-01-01T08:{minute:02}:00Z,{firm}\n"));
        cluster.cli.ok(&["send", &format!("--stream=visits={file}")]);
        cluster.results("q", "csv");
        let result: serde_json::Value = serde_json::from_str(&cluster.cli.ok(&["query", "result", "q"])).unwrap();
        let rows = result["rows"].to_string();
        rows.replace(['"', '[', ']', '{', '}'], "")
            .replace("town:", "")
            .replace(",visits", "")
    };
    let append = |cluster: &Cluster, rows: String| {
        cluster
            .cli
            .ok(&["table", "put", "firms", "--append", &files.file("more.csv", rows)]);
    };
    visit(&cluster, 0, ROWS);
    visit(&cluster, 1, ROWS + 1);
    assert_eq!(visit(&cluster, 2, ROWS - 1), "town 1:1,null:2");
    append(&cluster, format!("code,town\n{ROWS},new\n"));
    assert_eq!(visit(&cluster, 3, 0), "new:1,town 0:1,town 1:1,null:1");
    append(&cluster, format!("town,size,code\nnewer,3,{}\n", ROWS + 1));
    assert_eq!(visit(&cluster, 4, 0), "new:1,newer:1,town 0:2,town 1:1");

    let before = cluster.results("q", "jsonl");
    cluster.stop();
    assert_eq!(gridtide().ok(&["run", "--replay", cluster.folder()]), before);
    cluster.launch();
    assert_eq!(cluster.results("q", "jsonl"), before);
    let listed = &cluster.cli.json(&["table", "list"])[0];
    assert_eq!(listed["rows"], ROWS + 2);
    assert_eq!(listed["columns"].as_array().unwrap().len(), 4);
    let features: serde_json::Value = serde_json::from_str(&cluster.cli.ok(&["table", "get", "firms"])).unwrap();
    assert_eq!(features["features"][ROWS + 1]["properties"]["size"], 3);
}

#[test]
fn given_types_that_fit_neither_the_file_nor_the_table_are_pointed_out() {
    let files = Trips::generated(1);
    let cluster = Cluster::start(&gridtide(), &["--workers", "1"]);
    let file = files.file("towns.csv", "zip,size\n01067,3\n");
    let put = |status: i32, flags: &[&str]| {
        let arguments = [&["table", "put", "towns", &file], flags].concat();
        cluster.cli.spawn(&arguments).end_with(status).1
    };
    let said = put(0, &["--columns", "zipp text"]);
    assert!(said.contains("it has no column zipp, which --columns names"), "{said}");
    assert_eq!(put(0, &["--columns", "ZIP text"]), "towns: 1 row\n");

    let said = put(2, &["--append", "--columns", "size text"]);
    assert!(said.contains("the table's column size is number"), "{said}");
    assert_eq!(put(0, &["--append", "--columns", "zip text"]), "towns: 2 rows\n");

    let said = put(2, &["--columns", "zip text, ZIP number"]);
    assert!(said.contains("given twice, as text and as number"), "{said}");

    let misspelt = files.file("more.csv", "zipp,size\n01069,4\n");
    let append = ["table", "put", "towns", &misspelt, "--append"];
    let said = cluster.cli.spawn(&append).end_with(0).1;
    assert!(said.contains("its rows get no value in the table's ZIP\n"), "{said}");
    assert!(said.contains("earlier rows get no value in its zipp\n"), "{said}");
}
