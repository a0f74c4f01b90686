//! Users' own columns and SQL, through every way in and out.

use crate::rest::start;
use crate::support::{Trips, assert_same, gridtide, text};
use gridtide_client::v1::{Boundary, Row, Start, SubscribeRequest, Value as Typed};
use gridtide_client::{Client, Unpacker};
use gridtide_peers::{Rabbit, encoded};
use gridtide_testkit::{Cluster, wait_for};
use serde_json::{Value, json};
use std::time::{Duration, UNIX_EPOCH};

pub const REVENUE: &str = include_str!("../../examples/revenue.sql");
const SHOP: &str = "at,zip,price,lon,lat,note
2024-01-01T08:00:00Z,01234,2.5,-73.98,40.75,=1+1
2024-01-01T08:00:30Z,01234,free,-73.98,40.75,
2024-01-01T08:00:40Z,99999,4,-73.95,40.78,
2024-01-01T08:00:50Z,01234,0.1,-73.98,40.75,
";
const BY_ZIP: &str = "SELECT zip, sum(price) AS total, max(note) AS note FROM shop [RANGE 1m STEP 1m] GROUP BY zip";

fn by_zip() -> Value {
    json!([{"zip": "01234", "total": 2.6, "note": "=1+1"}, {"zip": "99999", "total": 4, "note": null}])
}

pub fn generated(what: &str, count: usize) -> Trips {
    Trips::new(gridtide().ok(&["generate", what, "--count", &count.to_string()]))
}

pub fn rows_of(line: &str) -> Value {
    line.parse::<Value>().unwrap()["rows"].take()
}

#[test]
fn a_flat_file_needs_no_flag_and_a_bad_value_costs_its_row_alone() {
    let shop = Trips::new(SHOP.to_owned());
    let rejects = shop.file("rejects", "");
    let (results, said) = gridtide()
        .spawn(&["run", &shop.path, "--query", BY_ZIP, "--rejects", &rejects])
        .end_with(0);
    assert_eq!(rows_of(&results), by_zip());
    assert!(
        said.contains("line 3: rejected (unreadable): price \"free\" is not a number"),
        "{said}"
    );
    assert_eq!(
        std::fs::read_to_string(rejects).unwrap().trim(),
        SHOP.lines().nth(2).unwrap()
    );

    let misspelt = gridtide().fails(2, &["run", &shop.path, "--query", &BY_ZIP.replace("price", "prise")]);
    assert!(
        misspelt.contains("line 1, column 17") && misspelt.contains("did you mean `price`?"),
        "{misspelt}"
    );
    let all = gridtide().ok(&[
        "run",
        &shop.path,
        "--query",
        "SELECT * FROM shop [ELEMENTS 1]",
        "--final",
        "--format",
        "csv",
    ]);
    assert!(
        all.starts_with("query,cursor,time,rank,at,zip,price,lon,lat,note\n"),
        "{all}"
    );
}

#[test]
fn results_come_in_every_format() {
    let shop = Trips::new(SHOP.to_owned());
    let run = |query: &str, flags: &[&str]| gridtide().ok(&[&["run", &shop.path, "--query", query], flags].concat());
    assert!(run(BY_ZIP, &["--format", "csv"]).contains(",1,01234,2.6,'=1+1\n"));
    assert!(run(BY_ZIP, &["--format", "table"]).contains("zip    total  note\n01234    2.6  =1+1\n99999      4\n"));
    for (places, kind, points) in [
        ("lon, lat", "Point", 2),
        ("cell(lon, lat, 500)", "Polygon", 5),
        ("h3(lon, lat, 8)", "Polygon", 7),
        ("h3(lon, lat, 8), lon, lat", "LineString", 2),
    ] {
        let query = format!("SELECT {places} FROM shop [RANGE 1m STEP 1m] LIMIT 1");
        let feature: Value = run(&query, &["--format", "geojsonl"]).parse().unwrap();
        let coordinates = &feature["geometry"]["coordinates"];
        let outline = if kind == "Polygon" {
            &coordinates[0]
        } else {
            coordinates
        };
        assert_eq!(
            (&feature["geometry"]["type"], outline.as_array().unwrap().len()),
            (&json!(kind), points)
        );
        assert_eq!(feature["properties"]["time"], "2024-01-01T08:01:00Z");
        let collection: Value = run(&query, &["--format", "geojson"]).parse().unwrap();
        assert_eq!(collection["features"][0]["geometry"], feature["geometry"]);
    }

    // What is written as Parquet reads back with its types.
    run(BY_ZIP, &["--format", "parquet", "--out", &text(shop.folder.path())]);
    let written = text(&shop.folder.path().join("1.parquet"));
    assert_eq!(
        rows_of(&gridtide().ok(&["run", &written, "--query", &BY_ZIP.replace("price", "total")])),
        by_zip()
    );
}

#[test]
fn a_column_that_appears_late_in_a_file_is_null_before() {
    let early = "{\"at\":\"2024-01-01T08:00:00Z\",\"n\":1}\n".repeat(40_000);
    let file = Trips::new(early + "{\"at\":\"2024-01-01T08:00:01Z\",\"late\":{\"n\":2}}\n");
    let query = "SELECT count(*) AS events, sum(late.n) AS late FROM s [RANGE ALL STEP 1m]";
    let expected = json!([{"events": 40_001, "late": 2}]);
    assert_eq!(
        rows_of(&gridtide().ok(&["run", &file.path, "--query", query])),
        expected
    );

    let cluster = Cluster::start(&gridtide(), &[]);
    cluster.cli.ok(&["send", "--stream", &format!("s={}", file.path)]);
    cluster.cli.ok(&["query", "add", "q", query]);
    cluster.cli.ok(&["query", "add", "past", query, "--from", "start"]);
    cluster
        .cli
        .ok(&["send", "--stream", &format!("s={}", file.file("empty", "")), "--end"]);
    for name in ["q", "past"] {
        assert_eq!(rows_of(&cluster.cli.ok(&["query", "result", name])), expected);
    }
    let columns = json!([{"name": "at", "type": "timestamp"}, {"name": "n", "type": "number"}, {"name": "late.n", "type": "number"}]);
    assert_eq!(cluster.cli.json(&["stream", "show", "s"])["columns"], columns);
}

#[test]
fn the_examples_give_the_same_on_a_cluster_as_in_run_also_after_a_restart() {
    let orders = generated("orders", 3000);
    let pings = generated("pings", 30_000);
    let [of_orders, of_pings] = [format!("orders={}", orders.path), format!("pings={}", pings.path)];
    let of_orders = ["--stream", &of_orders, "--time-column", "orders=done_at"];
    let of_pings = ["--stream", &of_pings];
    let both = [&of_orders[..], &of_pings].concat();
    let graph =
        "SELECT (COUNT(*) AS ?n) FROM STREAM <orders> [RANGE 5m STEP 1m] { ?o <urn:gridtide:column#payment> 'card' }";
    let queries: [(&str, &str, &[&str]); 5] = [
        ("follow", include_str!("../../examples/follow.sql"), &both),
        ("revenue", REVENUE, &of_orders),
        ("nearest", include_str!("../../examples/nearest.sql"), &of_pings),
        ("surge", include_str!("../../examples/surge.sql"), &both),
        ("graph", graph, &of_orders),
    ];
    let mut cluster = Cluster::start(&gridtide(), &["--workers", "3"]);
    for (name, query, _) in queries {
        cluster.cli.ok(&["query", "add", name, &orders.file(name, query)]);
    }
    cluster.cli.ok(&[&["send", "--end"], &both[..]].concat());
    assert!(
        cluster
            .cli
            .ok(&["query", "explain", "surge"])
            .contains("partitioned by key")
    );
    cluster.stop();
    cluster.launch();
    for (name, query, inputs) in queries {
        let expected =
            gridtide().ok(&[&["run", "--query", &orders.file(name, query), "--name", name], inputs].concat());
        assert!(expected.lines().count() > 5, "{name}: {expected}");
        assert_same(&cluster.results(name, "jsonl"), &expected);
    }
    let grid_is_known = cluster.results("revenue", "geojsonl");
    assert!(grid_is_known.contains("Polygon"), "{grid_is_known}");
}

#[test]
fn a_query_that_does_not_fit_its_first_events_fails_with_the_reason() {
    let shop = Trips::new(SHOP.to_owned());
    let cluster = Cluster::start(&gridtide(), &["--max-lag", "1"]);
    let cli = &cluster.cli;
    let stream = format!("shop={}", shop.path);
    cli.ok(&["query", "add", "early", "SELECT sum(prise) FROM shop [RANGE 1m]"]);
    cli.ok(&["send", "--stream", &stream]);
    let failure = wait_for("the failure", || {
        cli.json(&["query", "show", "early"])["failure"]
            .as_str()
            .map(str::to_owned)
    });
    assert!(failure.contains("did you mean `price`?"), "{failure}");
    cli.ok(&[
        "send",
        "--stream",
        &format!("shop={}", shop.file("more", SHOP.replace("T08", "T09"))),
    ]);

    assert!(
        cli.fails(2, &["query", "add", "late", "SELECT sum(zip) FROM shop [RANGE 1m]"])
            .contains("CAST")
    );
    assert!(
        cli.fails(2, &["query", "add", "late", "routes(stream=shop)"])
            .contains("SQL")
    );
    assert!(
        cli.fails(1, &["stream", "set", "shop", "--columns", "zip number"])
            .contains("is of type text")
    );
}

#[test]
fn a_query_with_a_dot_is_no_file_and_a_row_with_an_id_is_no_json_ld() {
    let file = Trips::new("{\"at\":\"2024-01-01T08:00:00Z\",\"@id\":\"a\",\"fee\":3}\n".to_owned());
    let run = |format: &str| {
        let query = "SELECT \"@id\" AS id, fee / 2.0 AS time FROM s [ELEMENTS 1]";
        gridtide().ok(&[
            "run",
            &file.path,
            "--time-column",
            "at",
            "--query",
            query,
            "--format",
            format,
        ])
    };
    assert_eq!(rows_of(&run("jsonl")), json!([{"id": "a", "time": 1.5}]));
    assert!(run("csv").starts_with("query,cursor,time,rank,id,time_2\n"));
}

#[test]
fn rest_takes_rows_and_gives_the_current_result() {
    let (cluster, http) = start(&[]);
    http.put(
        &format!("/streams/shop?timeColumn=at&columns={}", encoded("zip text")),
        "",
    )
    .message();
    http.put("/queries/q", BY_ZIP).message();
    http.post("/streams/shop", "no row").is_refusal(400, "it has no row");
    let before = http.get("/queries/q/result").json();
    assert_eq!((&before["time"], &before["rows"]), (&Value::Null, &json!([])));
    http.put("/streams/bare?timeColumn=at", "").message();
    http.put("/queries/all", "SELECT * FROM bare [RANGE 1m]")
        .is_refusal(400, "name the columns");
    http.post("/streams/shop", SHOP)
        .is_refusal(409, "took 3 events and rejected 1, first line 3: price");
    http.post(
        "/streams/shop",
        "[\n {\"at\": \"2024-01-01T08:01:10Z\",\n  \"zip\": 5}\n]",
    )
    .message();

    let result = http.get("/queries/q/result").json();
    assert_eq!(
        (&result["time"], &result["rows"]),
        (&json!("2024-01-01T08:01:00Z"), &by_zip())
    );
    assert_eq!(
        cluster.cli.ok(&["query", "result", "q"]).parse::<Value>().unwrap(),
        result
    );
    assert!(
        http.call("GET", "/queries/q/result", &[("Accept", "text/csv")], "")
            .body
            .contains(",1,01234,2.6,")
    );
    assert_eq!(
        http.get("/queries/q/result?format=geojson").json()["type"],
        "FeatureCollection"
    );
    assert_eq!(
        cluster.cli.json(&["stream", "show", "shop"])["rejected"]["unreadable"],
        1
    );

    http.put("/queries/bad", "SELECT zap FROM shop [RANGE 1m]")
        .is_refusal(400, "did you mean `zip`?");
    http.put("/queries/top", "routes").message();
    assert_eq!(http.get("/queries/top/result").json()["time"], Value::Null);
    http.post("/queries/top", "action=pause").message();
    http.get("/queries/top/result").is_refusal(409, "paused");
}

#[tokio::test(flavor = "multi_thread")]
async fn grpc_takes_and_gives_typed_rows() {
    let cluster = Cluster::start(&gridtide(), &[]);
    let client = Client::new([cluster.cli.server()]).unwrap();
    client
        .register(
            "q",
            "SELECT who, sum(n) AS n, max(t) AS t FROM s [RANGE 1m STEP 1m] GROUP BY who",
        )
        .await
        .unwrap();
    let time = || ("t", Typed::from(UNIX_EPOCH + Duration::from_secs(1_700_000_000)));
    let large = |digits: &str| Typed {
        exact_number: digits.to_owned(),
        ..digits.parse::<f64>().unwrap().into()
    };
    let rows = vec![
        Row::from_iter([time(), ("who", "ann".into()), ("n", large("123456789012345678"))]),
        Row::from_iter([time(), ("who", "ann".into()), ("n", true.into())]),
        Row::from_iter([time(), ("who", "ann".into()), ("n", 0.5.into())]),
    ];
    let answer = client
        .publisher("s")
        .publish_rows(rows, Boundary::EndOfInput)
        .await
        .unwrap();
    assert_eq!(
        answer
            .rejections
            .iter()
            .map(|rejection| rejection.offset)
            .collect::<Vec<_>>(),
        [1]
    );
    assert!(answer.row_problems[0].starts_with("rows[1]: its n is of type boolean"));

    for packed in [false, true] {
        let request = SubscribeRequest {
            query: "q".into(),
            start: Start::Oldest.into(),
            until_caught_up: true,
            packed,
            ..Default::default()
        };
        let mut subscription = client.subscribe(request);
        let mut unpacker = Unpacker::default();
        let mut rows = Vec::new();
        while let Some(mut response) = subscription.next().await.unwrap() {
            unpacker.unpack(&mut response).unwrap();
            rows.extend(response.results.into_iter().flat_map(|result| result.rows));
        }
        assert_eq!(
            rows,
            [Row::from_iter([
                time(),
                ("who", "ann".into()),
                ("n", large("123456789012345678.5"))
            ])]
        );
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_binding_takes_rows() {
    let rabbit = Rabbit::start();
    let amqp = rabbit.connect();
    let (cluster, _) = start(&["--broker", &rabbit.url()]);
    amqp.declare("shop");
    cluster.cli.ok(&["query", "add", "q", BY_ZIP]);
    cluster.cli.ok(&[
        "stream",
        "bind",
        "shop",
        "--queue",
        "shop",
        "--time-column",
        "at",
        "--columns",
        "zip text",
    ]);
    let messages = [
        SHOP,
        "no row",
        r#"{"at": "2024-01-01T08:01:10Z", "zip": 5, "new": true}"#,
    ];
    amqp.publish("", "shop", messages.map(|message| (Default::default(), message)));
    wait_for("the result", || {
        (rows_of(&cluster.cli.ok(&["query", "result", "q"])) == by_zip()).then_some(())
    });
    assert_eq!(
        cluster.cli.json(&["stream", "show", "shop"])["rejected"]["unreadable"],
        2
    );
}

#[test]
fn a_preset_with_where_gives_what_it_gives_on_only_those_trips() {
    let trips = Trips::generated(3000);
    let by_card: String = trips
        .rows
        .split_inclusive('\n')
        .filter(|line| line.contains(",CRD,"))
        .collect();
    let last_rows = |file: &str, query: &str| rows_of(&gridtide().ok(&["run", file, "--query", query, "--final"]));
    for kind in ["routes(window=all", "areas(profit_window=all, empty_window=all"] {
        let filtered = last_rows(
            &trips.path,
            &format!("{kind}, min_trips=2, where=payment_type = 'CRD')"),
        );
        assert_eq!(
            filtered,
            last_rows(&trips.file("card.csv", &by_card), &format!("{kind}, min_trips=2)"))
        );
        assert_ne!(filtered, last_rows(&trips.path, &format!("{kind}, min_trips=2)")));
    }
}
