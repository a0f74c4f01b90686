//! What a user gets of the user's own names, and of others. `roles.rs` has which calls a user may make at all.

use crate::graphs::{brief, send};
use crate::security::Secured;
use crate::support::{Trips, gridtide};
use gridtide_client::Code;
use gridtide_peers::Receiver;
use gridtide_proto::v1::SubscribeRequest;
use gridtide_security::Caller;
use gridtide_testkit::{Cluster, Gridtide, wait_for};
use serde_json::{Value, json};
use tonic::metadata::MetadataMap;

fn query(stream: &str) -> String {
    format!("SELECT ?o FROM STREAM <{stream}> [ELEMENTS 1] {{ <a> <p> ?o }}")
}

fn names(listing: Value, field: &str) -> Vec<String> {
    let name = |item: &Value| item[field].as_str().unwrap().to_owned();
    listing.as_array().unwrap().iter().map(name).collect()
}

#[track_caller]
fn assert_refused(cli: &Gridtide, arguments: &[&str], cause: &str) {
    let error = cli.fails(1, arguments);
    assert!(error.contains(cause), "{arguments:?}: {error}");
}

#[test]
fn a_user_registers_sees_watches_and_observes_only_under_the_own_name() {
    let (files, receiver) = (Trips::new(String::new()), Receiver::start());
    let secured = Secured::start(&["--coordinators", "2"]);
    let admin = secured.cli("admin");
    admin.ok(&["stream", "create", "s"]);
    let (ann, anna) = (secured.add_user("ann", &[]), secured.add_user("anna", &[]));
    ann.ok(&["query", "add", "ann/q", &query("s")]);
    anna.ok(&["query", "add", "anna/q", &query("s")]);
    admin.ok(&["query", "add", "q", &query("s")]);
    let own_observer = ann.ok(&["query", "observe", "ann/*", "--callback", &receiver.url("/ann")]);
    let other_observer = anna.ok(&["query", "observe", "anna/q", "--callback", &receiver.url("/anna")]);
    send(&admin, &files, "s", &[(1, "<a> <p> 7")], &[]);

    // One of the coordinators passes the calls on.
    for node in secured.cluster.of_role("coordinator") {
        let ann = ann.with_server(&node.address);
        for prefix in ["", "an", "ann/"] {
            assert_eq!(names(ann.json(&["query", "list", prefix]), "name"), ["ann/q"]);
            let pattern = format!("{prefix}*");
            let results = ann.ok(&[
                "query",
                "watch",
                &pattern,
                "--from",
                "start",
                "--until-caught-up",
                "--format",
                "jsonl",
            ]);
            assert_eq!(brief(&results), ["1: 7"]);
        }
        for name in ["anna/q", "q", "ann", "nobody/q"] {
            for action in ["show", "explain", "pause", "resume", "remove", "result", "watch"] {
                assert_refused(&ann, &["query", action, name], "user ann has only");
            }
            for action in ["add", "replace"] {
                assert_refused(&ann, &["query", action, name, &query("s")], "user ann has only");
            }
        }
        assert_refused(&ann, &["query", "watch", "anna*"], "user ann has only");
        for name in ["anna/q", "ann*", "*"] {
            assert_refused(
                &ann,
                &["query", "observe", name, "--callback", &receiver.url("/no")],
                "user ann has only",
            );
        }
        assert_eq!(names(ann.json(&["connector", "list"]), "id"), [own_observer.trim()]);
        for action in ["show", "remove"] {
            assert_refused(
                &ann,
                &["connector", action, other_observer.trim()],
                "there is no connector",
            );
        }
        assert_eq!(names(ann.json(&["user", "list"]), "name"), ["ann"]);
        assert_eq!(ann.json(&["status"])["queries"], 1);

        let request = |method, path, body| secured.request_with_body(&node, "ann", (method, path), &[], body);
        assert_eq!(names(request("GET", "/queries", "").json(), "id"), ["ann/q"]);
        assert_eq!(
            names(request("GET", "/queries/ann%2F*/observers", "").json(), "id"),
            [own_observer.trim()]
        );
        assert_eq!(request("GET", "/queries/anna%2F*/observers", "").json(), json!([]));
        assert!(
            request("GET", "/queries/ann%2Fq/results?from=start&untilCaughtUp", "")
                .body
                .contains("\"7\"")
        );
        request("POST", "/queries/anna%2Fq", "action=pause").is_refusal(403, "user ann has only");
        request("POST", "/queries/anna%2Fq/observers", &receiver.url("/no")).is_refusal(403, "user ann has only");
    }
    assert_eq!(receiver.wait_for("/ann", 1)[0].header("gridtide-query"), "ann/q");
    assert_eq!(receiver.taken("/ann").len(), 1);
}

#[tokio::test]
async fn a_tied_query_is_its_users_alone_and_no_caller_can_claim_to_be_another() {
    let secured = Secured::start(&[]);
    secured.cli("admin").ok(&["stream", "create", "s"]);
    secured.add_user("ann", &["--max-queries", "1"]);
    secured.add_user("bob", &[]);
    let [ann, bob] = ["ann", "bob"].map(|user| secured.client(&secured.cluster.nodes[0].address, user));
    let tie = SubscribeRequest {
        text: query("s"),
        ..SubscribeRequest::default()
    };
    let mut subscription = ann.subscribe(tie.clone());
    let name = subscription.next().await.unwrap().unwrap().query;
    let resume = SubscribeRequest {
        query: name,
        ..SubscribeRequest::default()
    };
    assert!(ann.subscribe(resume.clone()).next().await.is_ok());
    let past_quota = ann.subscribe(tie).next().await.unwrap_err();
    assert!(past_quota.to_string().contains("quota of 1 queries"), "{past_quota}");

    let mut claim = MetadataMap::new();
    Caller::User("ann".to_owned()).note_on(&mut claim);
    for bob in [bob.clone(), bob.with_metadata(claim)] {
        assert_eq!(
            bob.subscribe(resume.clone()).next().await.unwrap_err().code(),
            Code::PermissionDenied
        );
    }
}

#[test]
fn a_user_reads_only_what_is_granted() {
    let (files, secured) = (Trips::new(String::new()), Secured::start(&[]));
    let admin = secured.cli("admin");
    for name in ["open", "shut"] {
        admin.ok(&[
            "stream",
            "create",
            &format!("{name}1"),
            "--columns",
            "t timestamp, n integer",
        ]);
        admin.ok(&[
            "graph",
            "put",
            &format!("urn:{name}"),
            &files.file("g.nt", format!("<a:{name}> <a:p> <a:o> .")),
        ]);
        admin.ok(&["table", "put", &format!("{name}2"), &files.file("t.csv", "n,m\n1,2\n")]);
    }
    let ann = secured.add_user("ann", &["--streams", "open", "--graphs", "urn:open,open"]);
    assert_eq!(names(ann.json(&["stream", "list"]), "name"), ["open1"]);
    assert_eq!(names(ann.json(&["status"])["streams"].take(), "name"), ["open1"]);
    assert_eq!(names(ann.json(&["graph", "list"]), "iri"), ["urn:open"]);
    assert_eq!(names(ann.json(&["table", "list"]), "name"), ["open2"]);
    let subjects = ann.ok(&["graph", "query", "SELECT ?s { ?s ?p ?o }"]);
    assert!(
        subjects.contains("a:open") && !subjects.contains("a:shut"),
        "{subjects}"
    );
    assert_refused(
        &ann,
        &["graph", "query", "SELECT * FROM <urn:shut> { ?s ?p ?o }"],
        "may not read the static graph",
    );
    assert_refused(&ann, &["stream", "show", "shut1"], "may not read stream shut1");

    let node = &secured.cluster.nodes[0];
    let put = |text: &str| secured.request_with_body(node, "ann", ("PUT", "/queries/ann%2Fq"), &[], text);
    for (text, cause) in [
        ("routes(stream=shut1)", "stream shut1"),
        ("SELECT nothing FROM shut1 [RANGE 1m]", "stream shut1"),
        (
            "SELECT m FROM open1 [RANGE 1m] AS e JOIN shut2 AS r ON r.n = e.n",
            "table shut2",
        ),
        (
            "ASK FROM STREAM <open1> [RANGE 1m] FROM STREAM <shut1> [RANGE 1m] {}",
            "stream shut1",
        ),
        (
            "ASK FROM STREAM <open1> [RANGE 1m] FROM <urn:shut> {}",
            "static graph <urn:shut>",
        ),
    ] {
        put(text).is_refusal(403, cause);
    }
    let maker = "REGISTER STREAM made AS CONSTRUCT { <a> <p> 1 } FROM STREAM <open1> [RANGE 1m] {}";
    assert_refused(&ann, &["query", "add", "ann/q", maker], "makes a stream");
    secured
        .request(node, "ann", ("GET", "/tables/shut2"), &[])
        .is_refusal(403, "table shut2");
    put(&query("open-but-missing")).is_refusal(404, "there is no stream");
    assert_refused(
        &ann,
        &["stream", "mirror", "open1", "--broker", "amqp://127.0.0.1:1"],
        "other than an observer",
    );

    put("SELECT m FROM open1 [RANGE 1m] AS e JOIN open2 AS r ON r.n = e.n").message();
    assert_refused(
        &admin,
        &["user", "update", "ann", "--graphs", "urn:open"],
        "ann/q reads table open2",
    );
    admin.ok(&["user", "update", "ann", "--streams", "*"]);
    assert_eq!(names(ann.json(&["stream", "list"]), "name"), ["open1", "shut1"]);
}

#[test]
fn users_outlast_a_failover_and_a_restart_and_a_removal_ends_only_that_users_calls() {
    let (files, receiver) = (Trips::new(String::new()), Receiver::start());
    let mut secured = Secured::start(&["--coordinators", "3", "--segment-size", "4KiB"]);
    let admin = secured.cli("admin");
    admin.ok(&["stream", "create", "s"]);
    let (ann, bob) = (
        secured.add_user("ann", &["--max-queries", "2"]),
        secured.add_user("bob", &[]),
    );
    for (cli, name) in [(&ann, "ann/1"), (&ann, "ann/2"), (&bob, "bob/1")] {
        cli.ok(&["query", "add", name, &query("s")]);
    }
    ann.ok(&["query", "observe", "ann/*", "--callback", &receiver.url("/ann")]);
    // These fill the log, so that it is restarted from a snapshot.
    let crowd: String = (0..300)
        .map(|number| format!("{{\"name\": \"u{number}\"}}\n"))
        .collect();
    let tokens = admin.ok(&[
        "user",
        "add",
        "--batch",
        &files.file("users.jsonl", crowd),
        "--max-time",
        "250ms",
    ]);
    assert_eq!(tokens.lines().count(), 300);

    let leader = secured.cluster.busy("coordinator");
    secured.cluster.kill(&leader);
    assert_refused(&ann, &["query", "add", "ann/3", &query("s")], "quota of 2 queries");
    secured.cluster.stop();
    secured.cluster.launch();
    let [admin, ann, bob] = ["admin", "ann", "bob"].map(|caller| secured.cli(caller));
    assert_refused(&ann, &["query", "add", "ann/3", &query("s")], "quota of 2 queries");
    assert_eq!(admin.json(&["user", "show", "u299"])["max_time"], "250ms");
    assert_refused(&admin, &["user", "add", "ann"], "there is a user ann already");

    let watch = |cli: &Gridtide| cli.spawn(&["query", "watch", "*", "--from", "start", "--format", "jsonl"]);
    let (mut of_ann, mut of_bob) = (watch(&ann), watch(&bob));
    send(&admin, &files, "s", &[(1, "<a> <p> 7")], &[]);
    of_ann.wait_for_lines(2);
    admin.ok(&["user", "remove", "ann"]);
    of_ann.end_with(1);
    send(&admin, &files, "s", &[(2, "<a> <p> 8")], &[]);
    assert_eq!(brief(&of_bob.wait_for_lines(2)), ["1: 7", "2: 8"]);
    assert_eq!(names(admin.json(&["query", "list"]), "name"), ["bob/1"]);
    assert_eq!(admin.json(&["connector", "list"]), json!([]));

    let new_token = files.file("bob.token", admin.ok(&["user", "update", "bob", "--new-token"]));
    assert!(of_bob.end_with(1).1.contains("not one of the cluster's"));
    bob.ok(&["query", "show", "bob/1", "--token-file", &new_token]);
}

#[test]
fn a_users_heavy_query_fails_alone_and_holds_up_no_producer() {
    let files = Trips::new(String::new());
    let cluster = Cluster::start(
        &gridtide(),
        &["--workers", "1", "--query-time", "1h", "--query-memory", "8GB"],
    );
    let cli = &cluster.cli;
    let counting =
        |pattern: &str| format!("SELECT (COUNT(DISTINCT *) AS ?n) FROM STREAM <s> [RANGE 5s STEP 1s] {{ {pattern} }}");
    for user in ["ann", "bob"] {
        cli.ok(&["user", "add", user, "--max-time", "100ms"]);
    }
    cli.ok(&["query", "add", "ann/light", &counting("<a> <p> ?x")]);
    cli.ok(&["query", "add", "bob/anchored", &counting("<hub> <p> ?x, ?y, ?z")]);
    cli.ok(&[
        "query",
        "add",
        "bob/product",
        &counting("?a <p> ?x . ?b <p> ?y . ?c <p> ?z"),
    ]);
    cli.ok(&[
        "query",
        "add",
        "bob/yearly",
        "ASK FROM STREAM <s> [RANGE 365d STEP 365d] {}",
    ]);
    assert!(cli.ok(&["query", "explain", "ann/light"]).contains("1 other"));

    let hub = (0..600).fold("<a> <p> 2".to_owned(), |triples, spoke| {
        format!("{triples} . <hub> <p> {spoke}")
    });
    send(cli, &files, "s", &[(1, "<a> <p> 1"), (2, &hub)], &["--end"]);
    // An admin's query with a step of a year would have made this late.
    send(cli, &files, "s", &[(4, "<a> <p> 3")], &["--end"]);
    assert_eq!(
        brief(&cluster.results("ann/light", "jsonl")),
        ["2: 1", "3: 2", "4: 2", "5: 3"]
    );
    for name in ["bob/anchored", "bob/product"] {
        let failure = wait_for("the failure", || {
            cli.json(&["query", "show", name])["failure"]
                .as_str()
                .map(str::to_owned)
        });
        assert!(failure.contains("quota of 100ms"), "{failure}");
    }
}

#[test]
fn a_late_joiner_can_begin_with_the_matches_in_its_window() {
    let (files, mut cluster) = (
        Trips::new(String::new()),
        Cluster::start(&gridtide(), &["--workers", "2"]),
    );
    let cli = cluster.cli.clone();
    let shared = "SELECT ISTREAM ?o FROM STREAM <s> [RANGE 1m STEP 1s] { <a> <p> ?o } ORDER BY ?o";
    let unshared = shared.replace("?o }", "?o FILTER(RAND() < 2) }");
    cli.ok(&["query", "add", "early", shared]);
    send(
        &cli,
        &files,
        "s",
        &[(1, "<a> <p> 1"), (2, "<a> <p> 2"), (3, "<a> <p> 3")],
        &[],
    );
    cli.ok(&["query", "add", "late", shared]);
    cli.ok(&["query", "add", "opener", shared, "--include-existing"]);
    cli.ok(&["query", "add", "lone", &unshared, "--include-existing"]);
    send(&cli, &files, "s", &[(4, "<a> <p> 4"), (5, "")], &[]);
    for _ in 0..2 {
        assert_eq!(brief(&cluster.results("late", "jsonl")), ["4: 3", "5: 4"]);
        for name in ["opener", "lone"] {
            assert_eq!(brief(&cluster.results(name, "jsonl")), ["4: 1, 2, 3", "5: 4"]);
        }
        // After a restart, the results are computed again for each subscriber.
        cluster.stop();
        cluster.launch();
    }
}

#[test]
fn a_user_never_comes_to_own_a_query_that_reads_what_is_not_granted() {
    let secured = Secured::start(&[]);
    let admin = secured.cli("admin");
    admin.ok(&["query", "add", "ops/payroll", &query("secret")]);
    assert_refused(
        &admin,
        &["user", "add", "ops"],
        "query ops/payroll would belong to user ops",
    );
    let ann = secured.add_user("ann", &["--streams", "news"]);
    assert_refused(
        &admin,
        &["query", "add", "ann/pay", &query("secret")],
        "who may not read stream secret",
    );
    assert_eq!(ann.json(&["status"])["warnings"], json!([]));

    let coordinator = &secured.cluster.of_role("coordinator")[0];
    let reply = secured.request(coordinator, "admin", ("PUT", "/users/bob?streams=news"), &[]);
    assert_eq!(reply.status, 400);
    admin.ok(&["user", "remove", "a*"]);
    assert_eq!(admin.json(&["user", "list"]), json!([]));
}

#[test]
fn a_query_that_is_replaced_by_its_own_text_gets_its_users_new_quota() {
    let (files, cluster) = (Trips::new(String::new()), Cluster::start(&gridtide(), &[]));
    let cli = &cluster.cli;
    let text = "SELECT (COUNT(DISTINCT *) AS ?n) FROM STREAM <s> [ELEMENTS 1] { <hub> <p> ?x, ?y }";
    cli.ok(&["user", "add", "ann", "--max-time", "1ms"]);
    cli.ok(&["query", "add", "ann/q", text]);
    let hub = Vec::from_iter((0..300).map(|spoke| format!("<hub> <p> {spoke}"))).join(" . ");
    send(cli, &files, "s", &[(1, &hub)], &["--end"]);
    wait_for("the failure", || {
        cli.json(&["query", "show", "ann/q"])["failure"]
            .is_string()
            .then_some(())
    });

    cli.ok(&["user", "update", "ann", "--max-time", "1m"]);
    cli.ok(&["query", "replace", "ann/q", text]);
    send(cli, &files, "s", &[(2, &hub)], &["--end"]);
    assert_eq!(brief(&cli.ok(&["query", "result", "ann/q"])), ["2: 90000"]);
}
