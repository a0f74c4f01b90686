//! Tables, crossings and zones, through every way in and out.

use crate::rest::start;
use crate::sql::{generated, rows_of};
use crate::support::{Trips, assert_same, gridtide, quads, text};
use gridtide_peers::{Rabbit, Receiver};
use gridtide_testkit::Cluster;
use serde_json::{Value, json};

const CROSSINGS: &str = "crossings(stream=pings, key=vehicle, regions=yards, dwell=20s)";
/// The vehicle strays into the east yard for one position, and later moves there.
const PINGS: &str = "at,vehicle,lon,lat
2024-01-01T08:00:00Z,v1,10.5,50.5
2024-01-01T08:00:10Z,v1,11.5,50.5
2024-01-01T08:00:20Z,v1,10.5,50.5
2024-01-01T08:00:30Z,v1,11.5,50.5
2024-01-01T08:00:40Z,v1,,
2024-01-01T08:00:50Z,v1,11.6,50.5
";

/// A feature that is one degree wide and high.
fn square(properties: Value, west: f64, south: f64) -> Value {
    let (east, north) = (west + 1.0, south + 1.0);
    let ring = json!([
        [west, south],
        [east, south],
        [east, north],
        [west, north],
        [west, south]
    ]);
    json!({"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": [ring]}})
}

fn yards() -> String {
    let features = [
        square(json!({"name": "west", "id": 1}), 10.0, 50.0),
        square(json!({"name": "east", "id": 2}), 11.0, 50.0),
    ];
    json!({"type": "FeatureCollection", "features": features}).to_string()
}

/// Each result as its time of day, and the region and event of each row.
fn brief(results: &str) -> Vec<String> {
    let of_line = |line: &str| {
        let result: Value = line.parse().unwrap();
        let mut words = vec![&result["time"].as_str().unwrap()[11..19]];
        for row in result["rows"].as_array().unwrap() {
            words.extend([&row["event"], &row["region"]].map(|word| word.as_str().unwrap()));
        }
        words.join(" ")
    };
    results.lines().map(of_line).collect()
}

#[test]
fn dwell_hides_a_stray_position_and_any_format_of_table_gives_the_same() {
    let pings = Trips::new(PINGS.to_owned());
    let csv = "name;WKT\r\nwest;POLYGON((10 50,11 50,11 51,10 51,10 50))\r\neast;POLYGON((11 50,11 51,12 51,12 50,11 50))\r\n";
    for table in [pings.file("yards.geojson", yards()), pings.file("yards.csv", csv)] {
        let table = format!("--table=yards={table}");
        let run = |format: &str| gridtide().ok(&["run", &pings.path, &table, "--query", CROSSINGS, "--format", format]);
        assert_eq!(
            brief(&run("jsonl")),
            ["08:00:00 inside west", "08:00:50 exit west enter east"]
        );
        assert!(run("csv").ends_with(",2,v1,east,enter\n"));
        let feature: Value = run("geojsonl").lines().next().unwrap().parse().unwrap();
        assert_eq!(feature["geometry"], square(json!({}), 10.0, 50.0)["geometry"]);
    }
}

#[test]
fn a_mistake_in_a_table_or_its_query_is_named() {
    let pings = Trips::new(PINGS.to_owned());
    let flag = |content: String| format!("--table=yards={}", pings.file("yards.geojson", content));
    for (west, south, cause) in [(984_250.0, 200_000.0, "projected system"), (35.0, 139.0, "swapped")] {
        let table = flag(square(json!({"name": "a"}), west, south).to_string());
        let said = gridtide().fails(1, &["run", &pings.path, &table, "--query", CROSSINGS]);
        assert!(said.contains("yards.geojson") && said.contains(cause), "{said}");
    }
    let table = flag(yards());
    let join = "SELECT yards.name FROM pings [RANGE 1m] JOIN yards ON ST_Covers(yards.geometry, ST_Point(lon, lat))";
    for (query, cause) in [
        (CROSSINGS.replace("yards", "yard"), "table yard"),
        (CROSSINGS.replace("key=vehicle, ", ""), "needs `key`"),
        (CROSSINGS.replace("=vehicle", "=vehicel"), "did you mean `vehicle`?"),
        (CROSSINGS.replace("dwell", "name=nane, dwell"), "did you mean `name`?"),
        (
            CROSSINGS.replace("dwell", "lon=vehicle, dwell"),
            "not a number of degrees",
        ),
        (join.replace("yards.name", "yards.nane"), "did you mean `name`?"),
        (
            join.replace("yards.geometry", "yards.name"),
            "are called `yards.geometry`",
        ),
        (join.replace("JOIN", "FULL JOIN"), "JOIN or LEFT JOIN"),
    ] {
        let said = gridtide().fails(2, &["run", &pings.path, &table, "--query", &query]);
        assert!(said.contains(cause), "{query}: {said}");
    }
}

#[test]
fn a_table_is_managed_by_commands_and_by_rest_and_its_change_reaches_a_running_query() {
    let (mut cluster, http) = start(&[]);
    let pings = Trips::new(PINGS.to_owned());
    let cli = cluster.cli.clone();
    let send = |rows: &str| {
        cli.ok(&[
            "send",
            "--end",
            &format!("--stream=pings={}", pings.file("sent.csv", rows)),
        ])
    };
    cli.ok(&["table", "put", "yards", &pings.file("yards.geojson", yards())]);
    cli.ok(&["query", "add", "gate", CROSSINGS]);
    send(PINGS);

    assert!(cli.fails(1, &["table", "remove", "yards"]).contains("gate"));
    let nameless = square(json!({"label": "a"}), 0.0, 0.0).to_string();
    http.put("/tables/yards", nameless).is_refusal(409, "gate");
    http.put("/tables/yards", "{").is_refusal(400, "not JSON");
    let shed = square(json!({"name": "shed"}), 11.5, 50.0).to_string();
    assert_eq!(http.post("/tables/yards", shed).json()["rows"], 3);
    send("at,vehicle,lon,lat\n2024-01-01T08:01:00Z,v1,11.6,50.5\n2024-01-01T08:01:20Z,v1,11.6,50.5\n");
    let expected = [
        "08:00:00 inside west",
        "08:00:50 exit west enter east",
        "08:01:20 enter shed",
    ];
    let results = cluster.results("gate", "jsonl");
    assert_eq!(brief(&results), expected);
    let near = http.get("/tables/yards?bbox=12.2,50,13,51").json();
    assert_eq!(near["features"][0]["properties"], json!({"name": "shed", "id": null}));
    assert_eq!(near["features"].as_array().unwrap().len(), 1);

    cluster.kill_all();
    cluster.launch();
    assert_same(&cluster.results("gate", "jsonl"), &results);
    let copy = pings.file("copy.geojson", cluster.cli.ok(&["table", "get", "yards"]));
    cluster.cli.ok(&["table", "put", "copy", &copy]);
    cluster.cli.ok(&["query", "remove", "gate"]);
    cluster.cli.ok(&["table", "remove", "yards"]);
    let listed = cluster.cli.json(&["table", "list"]);
    assert_eq!((&listed[0]["name"], &listed[0]["rows"]), (&json!("copy"), &json!(3)));
    assert_eq!(listed[1], Value::Null);
}

#[test]
fn added_rows_cost_their_own_size_and_no_change_takes_a_type_from_a_query() {
    let (cluster, http) = start(&[]);
    let (files, districts) = city(1);
    cluster.cli.ok(&["table", "put", "yards", &districts]);
    cluster.cli.ok(&["query", "add", "gate", CROSSINGS]);
    let bytes = || http.get("/tables").json()[0]["bytes"].as_u64().unwrap();
    let at_first = bytes();
    // These names look like numbers, and are read as the table has them.
    let row = |name: u32| format!("name,wkt\n{name},\"POLYGON((10 50,11 50,11 51,10 51,10 50))\"\n");
    http.post("/tables/yards", row(7)).json();
    cluster
        .cli
        .ok(&["table", "put", "yards", "--append", &files.file("row.csv", row(8))]);
    assert!(bytes() < at_first * 3 / 2, "{at_first} bytes became {}", bytes());

    http.put("/tables/yards", row(9))
        .is_refusal(409, "which is text, and in the new rows number");
    cluster.cli.ok(&[
        "send",
        "--end",
        &format!("--stream=pings={}", files.file("pings.csv", PINGS)),
    ]);
    assert_eq!(
        brief(&cluster.results("gate", "jsonl"))[0],
        "08:00:00 inside 7 inside 8"
    );
    assert_eq!(
        http.get("/tables/yards?bbox=-350,50,-349,51").json()["numberMatched"],
        2
    );
    cluster.cli.ok(&[
        "table",
        "put",
        "yards",
        "--columns=name text",
        &files.file("row.csv", row(9)),
    ]);
}

#[test]
fn depots_that_are_points_are_joined_by_distance() {
    let pings = Trips::new(PINGS.to_owned());
    let table = format!(
        "--table=depots={}",
        pings.file("depots.csv", "name,wkt\n1.10,POINT(11.6 50.501)\n")
    );
    let query = "SELECT name FROM pings [ELEMENTS 1] \
                 JOIN depots ON distance(lon, lat, depots.geometry.lon, depots.geometry.lat) < 500";
    let results = gridtide().ok(&[
        "run",
        &pings.path,
        &table,
        "--columns=depots=name text",
        "--query",
        query,
    ]);
    assert_eq!(rows_of(&results), json!([{"name": "1.10"}]));
}

/// Generated pings, and the path of the generated districts.
pub fn city(count: usize) -> (Trips, String) {
    let pings = generated("pings", count);
    let districts = pings.file("districts.geojson", gridtide().ok(&["generate", "districts"]));
    (pings, districts)
}

#[test]
fn the_examples_with_districts_give_the_same_on_a_cluster_whose_workers_die() {
    let (pings, districts) = city(40_000);
    let queries = [
        ("crossings", include_str!("../../examples/crossings.query")),
        ("districts", include_str!("../../examples/districts.sql")),
    ];
    let mut cluster = Cluster::start(&gridtide(), &["--workers", "3", "--snapshot-above", "1000"]);
    cluster.cli.ok(&["table", "put", "districts", &districts]);
    for (name, query) in queries {
        cluster.cli.ok(&["query", "add", name, "--", query]);
    }
    let lines: Vec<&str> = pings.rows.split_inclusive('\n').collect();
    for (rows, worker) in lines[1..].chunks(20_000).zip(cluster.of_role("worker")) {
        let part = pings.file("part.csv", lines[0].to_owned() + &rows.concat());
        cluster.cli.ok(&["send", &format!("--stream=pings={part}")]);
        assert!(cluster.results("crossings", "jsonl").contains("exit"));
        cluster.kill(&worker);
    }
    cluster
        .cli
        .ok(&["send", "--end", &format!("--stream=pings={}", pings.file("empty", ""))]);
    for (name, query) in queries {
        let table = format!("--table=districts={districts}");
        let expected = gridtide().ok(&["run", &pings.path, &table, "--name", name, &format!("--query={query}")]);
        assert!(expected.lines().count() > 5, "{expected}");
        assert_same(&cluster.results(name, "jsonl"), &expected);
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn every_kind_of_observer_gets_crossings() {
    let (rabbit, receiver, pings) = (Rabbit::start(), Receiver::start(), Trips::new(PINGS.to_owned()));
    let (cluster, http) = start(&["--broker", &rabbit.url()]);
    let amqp = rabbit.connect();
    amqp.declare("routed");
    amqp.bind("routed", "amq.fanout", "");
    http.put("/tables/yards", yards()).json();
    http.put("/queries/gate", CROSSINGS).message();
    for target in [
        ["--callback", &receiver.url("/gate")],
        ["--queue", "direct"],
        ["--exchange", "amq.fanout"],
    ] {
        cluster.cli.ok(&["query", "observe", "gate", target[0], target[1]]);
    }
    cluster
        .cli
        .ok(&["send", "--end", &format!("--stream=pings={}", pings.path)]);

    let results = cluster.results("gate", "jsonl");
    let expected: Vec<Value> = results.lines().map(rows_of).collect();
    assert_eq!(expected.len(), 2);
    let called = receiver.wait_for("/gate", 2);
    assert_eq!(
        called.iter().map(|call| rows_of(&call.body)).collect::<Vec<_>>(),
        expected
    );
    for queue in ["direct", "routed"] {
        let taken = [(); 2].map(|()| rows_of(str::from_utf8(&amqp.take(queue).data).unwrap()));
        assert_eq!(taken.to_vec(), expected);
    }
    let events = http.get("/queries/gate/results?from=start&untilCaughtUp").body;
    assert!(results.lines().all(|line| events.contains(line)), "{events}");
}

#[test]
fn zones_have_names_and_shapes_in_every_format_in_run_and_on_a_cluster() {
    let trips = Trips::new(
        "tpep_pickup_datetime,tpep_dropoff_datetime,PULocationID,DOLocationID,fare_amount,tip_amount
2024-01-01 08:00:00,2024-01-01 08:05:00,2,1,10,1
2024-01-01 08:01:00,2024-01-01 08:06:00,1,2,10,1
"
        .to_owned(),
    );
    let zones = trips.file("zones.geojson", yards());
    let table = format!("--table=zones={zones}");
    let run = |query: &str, flags: &[&str]| {
        let first = [
            "run",
            &trips.path,
            &table,
            "--zones=zones.id",
            "--name=q",
            "--query",
            query,
        ];
        gridtide().ok(&[&first, flags].concat())
    };
    let by_zone = "SELECT pickup_zone, count(*) AS trips FROM trips [RANGE 1h] GROUP BY pickup_zone LIMIT 1";
    let route = &rows_of(&run("routes", &["--final"]))[0];
    assert_eq!(
        [&route["from"], &route["from_name"], &route["to_name"]],
        ["1", "west", "east"]
    );
    assert_eq!([&route["from_longitude"], &route["to_longitude"]], [10.5, 11.5]);
    assert!(run(by_zone, &["--format", "geojson"]).contains(r#""pickup_zone_name":"west""#));
    for (query, column) in [("routes", "from_name"), ("areas(by=profit)", "name")] {
        for format in ["table", "csv", "geojson"] {
            let shown = run(query, &["--final", "--format", format]);
            assert!(shown.contains("west"), "{query}: {shown}");
        }
        run(query, &["--format", "parquet", "--out", &text(trips.folder.path())]);
        let parquet = format!("--table=t={}", text(&trips.folder.path().join("1.parquet")));
        let all = &format!("SELECT t.{column} FROM trips [ELEMENTS 1] JOIN t ON t.rank = pickup_zone");
        assert!(
            gridtide()
                .ok(&["run", &trips.path, &parquet, "--query", all])
                .contains("west")
        );
    }
    for query in ["areas(by=profit)", by_zone] {
        let collection: Value = run(query, &["--final", "--format", "geojson"]).parse().unwrap();
        assert_eq!(
            collection["features"][0]["geometry"],
            square(json!({}), 10.0, 50.0)["geometry"]
        );
    }

    let (cluster, http) = start(&[]);
    cluster.cli.ok(&["table", "put", "zones", &zones]);
    assert!(
        cluster
            .cli
            .fails(1, &["stream", "create", "trips", "--zones=zones.nr"])
            .contains("`nr`")
    );
    cluster.cli.ok(&["query", "add", "q", "routes"]);
    cluster.cli.ok(&["send", &trips.path, "--zones=zones.id", "--end"]);
    for format in ["jsonl", "csv", "geojson"] {
        assert_same(&cluster.results("q", format), &run("routes", &["--format", format]));
    }
    assert_eq!(&http.get("/queries/q/result").json()["rows"][0], route);
    assert!(cluster.cli.fails(1, &["table", "remove", "zones"]).contains("trips"));
}

#[test]
fn graph_queries_have_geosparql_hexagons_and_geojson() {
    let point = |second: u32| {
        format!(
            "<urn:v{second}> <urn:at> \"POINT({second}.5 50.5)\"^^<http://www.opengis.net/ont/geosparql#wktLiteral>"
        )
    };
    let events = Trips::new(quads(9..13, point));
    let query = r#"PREFIX geof: <http://www.opengis.net/def/function/geosparql/>
        PREFIX geo: <http://www.opengis.net/ont/geosparql#>
        SELECT ?who ?at (<urn:gridtide:fn#h3>(-122.418307270836, 37.7752702151959, 9) AS ?cell)
          (ROUND(geof:distance(?at, "POINT(10.5 51.5)"^^geo:wktLiteral, <http://www.opengis.net/def/uom/OGC/1.0/metre>) / 1000) AS ?km)
        FROM STREAM <s> [RANGE 1m STEP 1m]
        { ?who <urn:at> ?at FILTER geof:sfWithin(?at, "POLYGON((10 50, 11 50, 11 51, 10 51, 10 50))"^^geo:wktLiteral) }"#;
    let stream = format!("--stream=s={}", events.path);
    let run = |format: &str| gridtide().ok(&["run", &stream, "--query", query, "--format", format]);
    let csv = run("csv");
    assert!(
        csv.ends_with(",1,urn:v10,POINT(10.5 50.5),8928308280fffff,111\n") && csv.lines().count() == 2,
        "{csv}"
    );
    let feature: Value = run("geojsonl").parse().unwrap();
    assert_eq!(
        feature["geometry"],
        json!({"type": "Point", "coordinates": [10.5, 50.5]})
    );
}

#[test]
fn the_map_is_offered_its_queries_whatever_sorts_before_them() {
    let (cluster, http) = start(&[]);
    let files = Trips::new(String::new());
    let graph = |number: u32| format!("SELECT ?o FROM STREAM <s> [RANGE 1m STEP 1m] {{ <urn:{number}> <urn:p> ?o }}");
    let lines: String = (0..12_000)
        .map(|number| {
            let query = if number % 2 == 0 {
                graph(number)
            } else {
                "routes(stream=other)".to_owned()
            };
            json!({"name": format!("a{number}"), "query": query}).to_string() + "\n"
        })
        .collect();
    cluster
        .cli
        .ok(&["query", "add", "--batch", &files.file("batch.jsonl", lines)]);
    let points = "SELECT pickup_longitude, pickup_latitude FROM trips [ELEMENTS 5]";
    let placeless = "SELECT count(*) FROM trips [ELEMENTS 5]";
    for (name, query) in [("w", placeless), ("x", "routes"), ("y", "areas"), ("z", points)] {
        cluster.cli.ok(&["query", "add", name, query]);
    }
    let expected = json!({"routes": ["x"], "areas": ["y"], "layers": ["z"]});
    assert_eq!(http.get("/page/offers?stream=trips").json(), expected);
    assert_eq!(http.get("/page/offers?prefix=a1199").json()["routes"][1], "a11991");
}
