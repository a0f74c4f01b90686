//! The map's layers, streets and fences, in headless Chromium.

use crate::page::{MARKUP, open};
use crate::places::city;
use crate::rest::start;
use crate::support::{Trips, text};
use gridtide_peers::{Browser, TileServer};
use gridtide_testkit::{test_data, wait_for};
use serde_json::{Value, json};

const WINDOW: &str = "FROM pings [LATEST BY vehicle RANGE 2m STEP 30s]";

fn is_true(browser: &Browser, expression: &str, given: Value) {
    wait_for(expression, || {
        (browser.evaluate(expression, given.clone()) == true).then_some(())
    });
}

/// Waits until the canvas has a name written on it.
fn sees_name(browser: &Browser, name: &str) {
    let record = "void (window.written ??= (() => {
        const texts = new Set(), pen = CanvasRenderingContext2D.prototype, write = pen.fillText;
        pen.fillText = function (text, ...rest) { texts.add(text); write.call(this, text, ...rest); };
        return texts;
    })())";
    browser.evaluate(record, Value::Null);
    browser.click("Fit");
    is_true(browser, "[...written].some(text => text.includes(given))", json!(name));
}

/// Brings a layer's first row to the middle of the map, and returns that row.
fn go_to_first_row(browser: &Browser, layer: &str) -> Vec<String> {
    let card = format!("[data-layer={layer}]");
    let row = wait_for("a row", || browser.rows(&card).into_iter().next());
    browser.evaluate("$(given + ' tbody tr').click()", json!(card));
    browser.evaluate("$('.atlas canvas').focus()", Value::Null);
    browser.press("+");
    row
}

fn assert_fits_a_phone(browser: &Browser, picture: &str) {
    browser.resize(375, 740);
    browser.click("Fit");
    is_true(browser, "$('.atlas canvas').width <= 375", Value::Null);
    let overflows = "[document.documentElement, $('main')].some(e => e.scrollWidth > e.clientWidth)";
    assert_eq!(browser.evaluate(overflows, Value::Null), false);
    browser.screenshot(picture);
}

#[track_caller]
fn assert_no_complaints(browser: &Browser) {
    let mut complaints = browser.complaints();
    complaints.retain(|complaint| !complaint.contains("getImageData"));
    assert_eq!(complaints, [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn each_kind_of_layer_is_drawn_at_its_place_over_the_streets() {
    let tiles = TileServer::start();
    let (cluster, http) = start(&["--map-tiles", &tiles.template, "--map-attribution", MARKUP]);
    let (pings, districts) = city(20_000);
    let by_cell = |cell: &str| {
        format!(
            "SELECT {cell} AS cell, count(*) AS vehicles, min(status) AS status {WINDOW} GROUP BY cell ORDER BY vehicles DESC"
        )
    };
    let moves = "SELECT vehicle, min(lon) AS from_lon, min(lat) AS from_lat, max(lon) AS to_lon, max(lat) AS to_lat, \
                 count(*) AS pings FROM pings [RANGE 5m STEP 1m] GROUP BY vehicle ORDER BY to_lat - from_lat DESC LIMIT 20";
    let layers = [
        ("squares", by_cell("cell(lon, lat, 500)")),
        ("hexagons", by_cell("h3(lon, lat, 8)")),
        ("regions", include_str!("../../examples/districts.sql").to_owned()),
        ("lines", moves.to_owned()),
        ("points", format!("SELECT vehicle, status, lon, lat {WINDOW} LIMIT 40")),
    ];
    cluster.cli.ok(&["table", "put", "districts", &districts]);
    for (name, query) in &layers {
        cluster.cli.ok(&["query", "add", name, "--", query]);
    }
    let stream = format!("--stream=pings={}", pings.path);
    cluster.cli.ok(&["send", &stream, "--timezone=Asia/Kolkata", "--end"]);

    let browser = open(&http);
    for (name, _) in layers {
        browser.open(&format!("{}/#/map?layer={name}", http.0));
        let card = format!("[data-layer={name}]");
        browser.sees(&format!("{card} header"), "GMT+5:30");
        browser.sees(".credit", MARKUP);
        is_true(
            &browser,
            "$$('.streets img').every(tile => tile.naturalWidth > 0)",
            Value::Null,
        );
        is_true(&browser, "$(given + ' .scale').children.length > 1", json!(card));
        browser.screenshot(&format!("layer-{name}"));

        let row = go_to_first_row(&browser, name);
        browser.sees(".tip", &format!("{name}: "));
        browser.sees(".tip", &row[0]);
        let is_painted = "(map => map.getContext('2d').getImageData(map.width / 2 - 4, map.height / 2 - 4, 8, 8).data
            .some((part, at) => at % 4 == 3 && part > 80))($('.atlas canvas'))";
        is_true(&browser, is_painted, Value::Null);
        if ["regions", "points"].contains(&name) {
            sees_name(&browser, &row[0]);
        }
    }
    // At zoom 8, Manhattan is in one tile.
    let is_of_manhattan = |[zoom, column, row]: &[u32; 3]| [column, row].map(|index| index >> (zoom - 8)) == [75, 96];
    assert!(tiles.served().iter().any(is_of_manhattan), "{:?}", tiles.served());

    browser.open(&format!("{}/#/map?layer=hexagons&layer=points", http.0));
    browser.sees("[data-layer=hexagons] .scale", "1");
    let choose = "Object.assign($('[data-layer=hexagons] select'), {value: 'status'}).onchange()";
    browser.evaluate(choose, Value::Null);
    browser.sees("[data-layer=hexagons] .scale", "free");
    browser.click("Add a query");
    browser.fill("dialog [name=name]", "reg");
    browser.click("regions");
    browser.sees("[data-layer=regions]", "vehicles");
    assert_fits_a_phone(&browser, "layers-phone");
    assert_no_complaints(&browser);
}

#[test]
#[ignore = "needs Chromium"]
fn a_drawn_fence_becomes_a_table_and_a_query_whose_crossings_are_shown() {
    let (cluster, http) = start(&[]);
    let files = Trips::new(String::new());
    let send = |rows: &str| {
        let file = files.file("pings.csv", format!("at,vehicle,lon,lat\n{rows}"));
        cluster.cli.ok(&["send", "--end", &format!("--stream=pings={file}")]);
    };
    let points = "SELECT vehicle, lon, lat FROM pings [LATEST BY vehicle]";
    cluster.cli.ok(&["query", "add", "vehicles", points]);
    send("2024-01-01T08:00:00Z,v1,13.4,52.5\n");

    let browser = open(&http);
    browser.sees("[data-layer=vehicles]", "v1");
    browser.sees(".ruler", "m");
    let middle = "(box => [box.x + box.width / 2, box.y + box.height / 2].map(Math.round))($('.atlas canvas').getBoundingClientRect())";
    let [x, y]: [i64; 2] = serde_json::from_value(browser.evaluate(middle, Value::Null)).unwrap();
    browser.click("Draw a fence");
    for corner in [(x - 90, y + 60), (x + 90, y + 60), (x, y - 90)] {
        browser.point(&[corner, corner]);
    }
    browser.screenshot("fence-drawn");
    browser.click("Close the fence");
    browser.fill("dialog [name=name]", MARKUP);
    browser.click("Save");
    browser.click("Register");
    browser.sees("[data-layer=fences-crossings]", "fences-crossings");

    send("2024-01-01T08:00:10Z,v1,13.5,52.5\n");
    browser.sees("[data-layer=fences-crossings]", "exit");
    send("2024-01-01T08:00:20Z,v1,13.4,52.5\n");
    browser.sees("[data-layer=fences-crossings] tbody", "enter");
    assert_eq!(
        browser.rows("[data-layer=fences-crossings]")[0],
        ["08:00:20", "v1", MARKUP, "enter"]
    );
    browser.screenshot("fence-crossed");
    let hosts = "[...new Set(performance.getEntriesByType('resource').map(entry => new URL(entry.name).origin))]";
    assert_eq!(browser.evaluate(hosts, Value::Null), json!([http.0]));
    assert_no_complaints(&browser);
}

#[test]
#[ignore = "needs Chromium and the public data"]
fn the_trips_of_2025_draw_a_map_of_named_zones() {
    let (cluster, http) = start(&[]);
    let cli = &cluster.cli;
    let trips = text(&test_data("layouts/tlc-yellow-2025.parquet"));
    cli.ok(&["query", "add", "routes", "routes"]);
    cli.ok(&["query", "add", "areas", "areas(by=profit)"]);
    cli.ok(&["send", &trips, "--end", "--timezone=America/New_York"]);
    let browser = open(&http);
    browser.sees(".atlas .note", "--zones");

    cli.ok(&["table", "put", "zones", &text(&test_data("events/taxi-zones.geojson"))]);
    cli.ok(&["stream", "set", "trips", "--zones", "zones.LocationID"]);
    let result: Value = cli.ok(&["query", "result", "routes"]).parse().unwrap();
    let name = result["rows"][0]["from_name"].as_str().unwrap();
    browser.sees("#routes", name);
    browser.sees("#routes header", "EST");
    sees_name(&browser, name);
    assert_eq!(
        browser.evaluate("$('main').innerText.includes('$')", Value::Null),
        false
    );
    browser.screenshot("zones");
    assert_fits_a_phone(&browser, "zones-phone");
    assert_no_complaints(&browser);
}
