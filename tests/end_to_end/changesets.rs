//! A company registry: removals, a large static graph, and windows that do not fit their memory.

use crate::rest::start;
use crate::support::{Trips, gridtide, text};
use gridtide_crowd::client;
use gridtide_proto::v1::{Boundary, RdfDocument, RdfEvents, RdfFormat};
use gridtide_testkit::{Cluster, wait_for};

const JOINS: &str = "SELECT ISTREAM ?who FROM STREAM <trips> [RANGE ALL STEP 1d] { <urn:acme> <urn:member> ?who }";

/// Ann joins, leaves for Bo, and comes back.
fn comings_and_goings() -> String {
    let days = ["A ann", "D ann\nA bo", "A ann"].into_iter().zip(1..);
    let transaction = |(rows, day): (&str, u32)| {
        let row = |row: &str| format!("{} <urn:acme> <urn:member> <urn:{}> .\n", &row[..1], &row[2..]);
        let rows = String::from_iter(rows.lines().map(row));
        format!(
            "H time \"2025-01-0{day}T00:00:00Z\"^^<http://www.w3.org/2001/XMLSchema#dateTime> .\nTX .\n{rows}TC .\n"
        )
    };
    days.map(transaction).collect()
}

/// The last field of each row of CSV.
fn last_fields(results: &str) -> Vec<&str> {
    results
        .lines()
        .skip(1)
        .filter_map(|row| row.rsplit(',').next())
        .collect()
}

#[tokio::test]
async fn a_member_who_leaves_and_comes_back_is_news_again() {
    let files = Trips::generated(1);
    let patch = comings_and_goings();
    let file = files.file("changes", &patch);
    let run = |query: &str| gridtide().ok(&["run", &file, "-q", query, "--format", "csv"]);
    let expected = ["urn:ann", "urn:bo", "urn:ann"];
    assert_eq!(last_fields(&run(JOINS)), expected);
    assert_eq!(last_fields(&run(&JOINS.replace("ISTREAM", "DSTREAM"))), ["urn:ann"]);

    let (cluster, http) = start(&[]);
    for stream in ["sent", "posted", "published"] {
        http.put(&format!("/streams/{stream}?time=data"), "").message();
        cluster
            .cli
            .ok(&["query", "add", stream, &JOINS.replace("trips", stream)]);
    }
    cluster.cli.ok(&["send", "--stream", &format!("sent={file}"), "--end"]);
    http.post("/streams/posted?end", &*patch).message();
    let document = RdfDocument {
        text: patch,
        format: RdfFormat::Patch.into(),
        ..RdfDocument::default()
    };
    let mut publisher = client(&cluster).publisher("published");
    publisher
        .publish_rdf(
            vec![RdfEvents {
                document: Some(document),
                ..RdfEvents::default()
            }],
            Boundary::EndOfInput,
        )
        .await
        .unwrap();
    for stream in ["sent", "posted", "published"] {
        assert_eq!(last_fields(&cluster.results(stream, "csv")), expected, "{stream}");
    }
}

#[test]
fn an_event_may_replace_what_was_said_of_its_subjects() {
    let files = Trips::generated(1);
    let file = files.file(
        "changes.rdfp",
        comings_and_goings().replace("D <urn:acme>", "A <urn:other>"),
    );
    let query = JOINS.replace("ISTREAM", "DSTREAM");
    let run = gridtide().ok(&["run", &file, "-q", &query, "--format", "csv", "--replace-subjects"]);
    assert_eq!(last_fields(&run), ["urn:ann", "urn:bo"]);
    let (cluster, http) = start(&[]);
    http.put("/streams/trips?time=data&replaceSubjects", "").message();
    cluster.cli.ok(&["query", "add", "q", &query]);
    cluster.cli.ok(&["send", &file, "--end"]);
    assert_eq!(last_fields(&cluster.results("q", "csv")), last_fields(&run));
}

#[test]
fn a_graph_is_put_in_parts_and_its_updates_reach_a_running_query() {
    let files = Trips::generated(1);
    let name = |number: u64| {
        format!(
            "{:032x}",
            u128::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        )
    };
    let register: String = (0..150_000)
        .map(|number| format!("<urn:p{number}> <urn:name> \"{}\" .\n", name(number)))
        .collect();
    let file = files.file("register.nt", register + "<urn:ann> <urn:name> \"Ann\" .\n");
    let mut cluster = Cluster::start(&gridtide(), &["--coordinators", "3", "--query-memory", "10MB"]);
    cluster.cli.ok(&["graph", "put", "urn:g", &file]);
    let query =
        "SELECT ?name FROM STREAM <trips> [ELEMENTS 1] FROM <urn:g> { ?org <urn:member> ?who . ?who <urn:name> ?name }";
    cluster.cli.ok(&["query", "add", "q", query]);
    let event = files.file("event.nt", "<urn:acme> <urn:member> <urn:ann> .\n");
    cluster.cli.ok(&["send", &event]);
    assert_eq!(last_fields(&cluster.results("q", "csv")), ["Ann"]);
    let rename = "WITH <urn:g> DELETE { <urn:ann> <urn:name> ?old } INSERT { <urn:ann> <urn:name> 'Anna' } WHERE { <urn:ann> <urn:name> ?old }";
    cluster.cli.ok(&["graph", "update", rename]);
    cluster
        .cli
        .ok(&["send", &files.file("next.nt", "<urn:other> <urn:member> <urn:ann> .\n")]);
    cluster.kill_all();
    cluster.launch();
    assert_eq!(last_fields(&cluster.results("q", "csv")), ["Ann", "Anna"]);
    assert_eq!(cluster.cli.json(&["graph", "list"])[0]["triples"], 150_001);
    assert!(
        cluster
            .cli
            .ok(&["graph", "query", "SELECT ?name { <urn:p77> ?p ?name }"])
            .contains(&name(77))
    );
}

const SEATS: &str = "SELECT (COUNT(*) AS ?n) FROM STREAM <trips> [RANGE 1d STEP 5m]
    { ?org <http://www.w3.org/ns/org#hasMember> ?who . ?who <http://schema.org/jobTitle> ?role }";

fn registry(files: &Trips, count: &str) -> String {
    files.file(
        &format!("{count}.rdfp"),
        gridtide().ok(&["generate", "registry", "--format", "patch", "--count", count]),
    )
}

#[test]
fn a_window_that_has_spilled_goes_on_from_another_workers_copy() {
    let files = Trips::generated(1);
    let (first, all) = (registry(&files, "2000"), registry(&files, "3000"));
    let expected = gridtide().ok(&["run", &all, "-q", SEATS, "--format", "csv"]);
    assert_eq!(
        gridtide().ok(&["run", &all, "-q", SEATS, "--format", "csv", "--query-memory", "2MB"]),
        expected
    );

    let flags = ["--workers", "2", "--query-memory", "2MB", "--snapshot-above", "30000"];
    let mut cluster = Cluster::start(&gridtide(), &flags);
    cluster.cli.ok(&["query", "add", "q", SEATS]);
    cluster.cli.ok(&["send", &first]);
    let has_files = |node: &gridtide_testkit::Node| {
        ["spill", "snapshots"]
            .iter()
            .all(|folder| node.data.join(folder).read_dir().is_ok_and(|files| files.count() > 1))
    };
    wait_for("a copy of the snapshot", || {
        cluster.of_role("worker").iter().all(has_files).then_some(())
    });
    let plan = cluster.cli.ok(&["query", "explain", "q"]);
    let busy = cluster
        .of_role("worker")
        .into_iter()
        .find(|node| plan.contains(&node.id))
        .unwrap();
    cluster.kill(&busy);
    let text = std::fs::read_to_string(&all).unwrap();
    let rest = files.file("rest.rdfp", &text[std::fs::metadata(&first).unwrap().len() as usize..]);
    cluster.cli.ok(&["send", &rest, "--end"]);
    assert_eq!(last_fields(&cluster.results("q", "csv")), last_fields(&expected));
}

#[test]
fn a_query_that_cannot_spill_fails_alone() {
    let cluster = Cluster::start(&gridtide(), &["--workers", "1", "--query-memory", "2MB"]);
    std::fs::write(cluster.of_role("worker")[0].data.join("spill"), "in the way").unwrap();
    check_that_it_fails_alone(&cluster, "cannot keep the rest on disk");
}

#[test]
#[ignore = "needs root, to mount a small file system"]
fn a_query_that_fills_the_disk_fails_alone() {
    let mut cluster = Cluster::start(&gridtide(), &["--workers", "1"]);
    let folder = tempfile::tempdir().unwrap();
    let data = text(folder.path());
    let mount = "mount -t tmpfs -o size=300k tmpfs \"$0\" && exec \"$@\"";
    let cramped = gridtide().through(&["unshare", "--mount", "sh", "-c", mount, &data]);
    let _worker = cramped.spawn(&[
        "worker",
        "--data",
        &data,
        "--join",
        cluster.cli.server(),
        "--query-memory",
        "2MB",
    ]);
    wait_for("the cramped worker", || {
        let status = cluster.status();
        let is_live_worker = |node: &&serde_json::Value| node["role"] == "worker" && node["alive"] == true;
        status["nodes"]
            .as_array()?
            .iter()
            .filter(is_live_worker)
            .nth(1)
            .map(drop)
    });
    // While another worker may come back, a query that does not fit is tried again.
    let roomy = cluster.of_role("worker").remove(0);
    cluster.cli.ok(&["node", "drain", &roomy.id]);
    cluster.kill(&roomy);
    cluster.cli.ok(&["node", "remove", &roomy.id]);
    check_that_it_fails_alone(&cluster, "is nearly full");
}

fn check_that_it_fails_alone(cluster: &Cluster, cause: &str) {
    let files = Trips::generated(1);
    cluster.cli.ok(&["query", "add", "large", SEATS]);
    cluster
        .cli
        .ok(&["query", "add", "small", &SEATS.replace("1d STEP 5m", "10s STEP 10s")]);
    cluster.cli.ok(&["send", &registry(&files, "2000"), "--end"]);
    let failure = |name: &str| {
        Some(
            cluster.cli.json(&["query", "show", name])["failure"]
                .as_str()?
                .to_owned(),
        )
    };
    let reason = wait_for("the failure", || failure("large"));
    assert!(reason.contains(cause), "{reason}");
    assert_eq!(last_fields(&cluster.results("small", "csv")).len(), 200);
    assert_eq!(failure("small"), None);
}
