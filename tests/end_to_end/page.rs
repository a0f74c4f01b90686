//! The web page, in headless Chromium.

use crate::rest::start;
use crate::security::Secured;
use crate::support::{Trips, gridtide, text};
use gridtide_peers::{BasicProperties, Browser, Http, Rabbit, Receiver};
use gridtide_testkit::{read_data, test_data, wait_for};
use serde_json::{Value, json};

const VIEWS: [&str; 4] = ["Map", "Queries", "Streams", "Cluster"];
pub const MARKUP: &str = "<img/src=x/onerror=document.title=1><b>";

pub fn open(http: &Http) -> Browser {
    let browser = Browser::start();
    browser.open(&http.0);
    browser.sees("#pulse", "Live");
    browser
}

fn register(browser: &Browser, name: &str, query: &str) {
    browser.click("Queries");
    browser.click("New query");
    browser.fill("[name=name]", name);
    browser.fill("textarea", query);
    browser.click("Register");
    browser.sees("h2", name);
}

/// Goes through the views, waiting in each for a text.
fn tour(browser: &Browser, label: &str, texts: [&str; 4]) {
    for (view, text) in VIEWS.into_iter().zip(texts) {
        browser.click(view);
        browser.sees("nav [aria-current]", view);
        browser.sees("main", text);
        let has_loaded = "!$('#trouble').hidden || !$('main').innerText.includes('Waiting for the cluster')";
        wait_for(&format!("all of {view}"), || {
            (browser.evaluate(has_loaded, Value::Null) == true).then_some(())
        });
        let overflows = "[document.documentElement, $('main')].some(e => e.scrollWidth > e.clientWidth)";
        assert_eq!(browser.evaluate(overflows, Value::Null), false, "{view} is too wide");
        browser.screenshot(&format!("{label}-{view}"));
    }
}

/// How many of the map's pixels have the colour of the swatch beside a node.
fn pixels_of(browser: &Browser, node: &str) -> u64 {
    let count = "(() => {
        const swatch = $$('#nodes tr').find(row => row.innerText.includes(given)).querySelector('.swatch');
        const colour = getComputedStyle(swatch).backgroundColor.match(/\\d+/g), map = $('.atlas canvas');
        const data = map.getContext('2d').getImageData(0, 0, map.width, map.height).data;
        return data.filter((_, at) => at % 4 == 0 && data[at + 3] > 80 && colour.every((part, i) => Math.abs(part - data[at + i]) < 6)).length;
    })()";
    browser.evaluate(count, json!(node)).as_u64().unwrap()
}

#[test]
#[ignore = "needs Chromium and the public data"]
fn queries_from_the_editor_show_the_real_top_ten_and_a_dead_workers_cells_change_owner() {
    let (mut cluster, http) = start(&["--workers", "3"]);
    let browser = open(&http);
    tour(
        &browser,
        "empty",
        ["No trips yet", "No queries yet", "No streams yet", "No trips yet"],
    );
    register(&browser, "busy", "routes");
    register(&browser, "rich", "areas");
    browser.click("Map");
    cluster
        .cli
        .ok(&["send", &text(&test_data("trips/2013-01-01-first-hour.csv")), "--end"]);
    for (kind, width) in [("routes", 2), ("areas", 4)] {
        let expected = read_data(&test_data(&format!("expected/2013-01-01-first-hour.{kind}.csv")));
        let fields: Vec<&str> = expected.lines().last().unwrap().split(',').skip(2).collect();
        // The challenge's format has a route's two cells, or an area's cell and its empty taxis.
        let expected: Vec<&[&str]> = fields.chunks_exact(width).map(|row| &row[..2]).collect();
        let shown = || {
            browser
                .rows(&format!("#{kind}"))
                .into_iter()
                .map(|row| [row[1].clone(), row[1 + width / 2].clone()])
                .collect::<Vec<_>>()
        };
        wait_for(&format!("the top {kind}"), || {
            (expected.len() == 10
                && expected
                    .iter()
                    .zip(shown())
                    .filter(|(own, shown)| shown == *own)
                    .count()
                    == 10)
                .then_some(())
        });
    }
    browser.sees(".ruler", "m");
    tour(&browser, "real", ["Empty taxis", "busy", "10,799", "worker-"]);

    browser.click("Map");
    browser.sees("#routes", "From");
    browser.sees(".ruler", "m");
    let tip = |x: i64, y: i64| {
        browser.point(&[(x, y)]);
        browser
            .evaluate("$('.tip').hidden ? '' : $('.tip').innerText", Value::Null)
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (x, under) = (250..650)
        .step_by(10)
        .map(|x| (x, tip(x, 400)))
        .find(|(_, tip)| tip.contains("recent pickups"))
        .unwrap();
    browser.point(&[(x, 400), (x + 80, 460)]);
    assert_eq!(tip(x + 80, 460), under);
    let ruler = || browser.evaluate("$('.ruler').innerText + $('.ruler').style.width", Value::Null);
    let before = ruler();
    browser.press("+");
    wait_for("the map to zoom", || (ruler() != before).then_some(()));
    // A row brings its place to the middle, which is where the keyboard's figures are of.
    browser.evaluate("$('#areas tbody tr:last-child').focus()", Value::Null);
    browser.press(Browser::ENTER);
    browser.evaluate("$('.atlas canvas').focus()", Value::Null);
    browser.press("+");
    browser.sees(".tip", "Area 10: median profit 27.10");
    browser.press("0");
    browser.click("Select an area");
    browser.point(&[(480, 420), (330, 280)]);
    browser.fill("[name=name]", "here");
    browser.screenshot("real-rectangle");
    browser.click("Register");
    wait_for("the map to show it", || {
        (browser.evaluate("$('#areas select').value", Value::Null) == "here").then_some(())
    });
    browser.sees("#areas", "Median");
    let text = cluster.cli.json(&["query", "show", "here"])["query"]
        .as_str()
        .unwrap()
        .to_owned();
    let corners: Vec<u32> = text
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|number| number.parse().ok())
        .collect();
    for row in browser.rows("#areas") {
        let cell: Vec<u32> = row[1].split('.').map(|number| number.parse().unwrap()).collect();
        assert!(
            (0..2).all(|axis| (corners[axis]..=corners[axis + 2]).contains(&cell[axis])),
            "{text} {row:?}"
        );
    }
    browser.screenshot("real-within");

    browser.click("Cluster");
    browser.sees(".ruler", "m");
    let workers = cluster.of_role("worker");
    let before = wait_for("three colours", || {
        Some([0, 1, 2].map(|index| pixels_of(&browser, &workers[index].id)))
            .filter(|all| all.iter().all(|pixels| *pixels > 500))
    });
    browser.screenshot("real-workers");
    cluster.kill(&workers[0]);
    browser.sees("#nodes", "dead");
    wait_for("its cells to go", || {
        (pixels_of(&browser, &workers[0].id) < before[0] / 100).then_some(())
    });
    assert!((1..3).all(|index| pixels_of(&browser, &workers[index].id) > before[index]));
    browser.screenshot("real-failover");
    browser.resize(375, 740);
    tour(&browser, "narrow", ["Empty taxis", "busy", "10,799", "dead"]);
    let complaints: Vec<_> = browser
        .complaints()
        .into_iter()
        .filter(|complaint| !complaint.contains("getImageData"))
        .collect();
    assert_eq!(complaints, [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_mistake_is_shown_at_its_place_markup_stays_text_and_everything_can_be_managed() {
    let ((cluster, http), receiver, files) = (start(&[]), Receiver::start(), Trips::new(String::new()));
    let browser = open(&http);
    browser.click("Streams");
    browser.click("New stream");
    browser.fill("[name=name]", "urn:s?a&b#c");
    browser.click("By their arrival");
    browser.click("Create");
    browser.sees("main dl", "arrival");
    browser.click("Upload a graph");
    browser.fill("[name=iri]", "urn:g");
    browser.fill(
        "[type=file]",
        &files.file("g.ttl", format!("<urn:a> <urn:label> '{MARKUP}' .")),
    );
    browser.click("Upload");
    browser.sees("#graphs", "urn:g");

    // By the keyboard alone.
    browser.open(&format!("{}/#/queries", http.0));
    browser.sees("main", "No queries yet");
    wait_for("the button to get the focus", || {
        browser.press(Browser::TAB);
        (browser.evaluate("document.activeElement.textContent", Value::Null) == "New query").then_some(())
    });
    browser.press(Browser::ENTER);
    for example in browser
        .evaluate("$$('dialog option').map(e => e.textContent)", Value::Null)
        .as_array()
        .unwrap()
    {
        browser.click(example.as_str().unwrap());
        let verdict = http.post(
            "/page/check",
            browser
                .evaluate("JSON.stringify({query: $('textarea').value})", Value::Null)
                .as_str()
                .unwrap(),
        );
        assert_eq!(verdict.json(), Value::Null, "{example}");
    }
    let query = "SELECT ?label FROM <urn:g>\nFROM STREAM <urn:s?a&b#c> [ELEMENTS 1]\nWHERE { ?x <urn:p> ?y . ?y <urn:label> ?label }";
    browser.fill("textarea", &query.replace("ELEMENTS", "ELEPHANTS"));
    browser.click("Line 2, column 28");
    let marked = "[$('.gutter .wrong').innerText, $('mark').innerText, $('textarea').selectionStart]";
    assert_eq!(
        browser.evaluate(marked, Value::Null),
        json!(["2", "ELEPHANTS", query.find("ELEMENTS")])
    );
    browser.screenshot("mistake");
    browser.click("Cancel");

    register(&browser, MARKUP, query);
    browser.click("Add an observer");
    browser.fill("[name=target]", &receiver.url(&format!("/{MARKUP}")));
    browser.click("Add");
    browser.sees("main table", MARKUP);
    http.post("/streams/urn:s%3Fa&b%23c", "<urn:x> <urn:p> <urn:a> .")
        .message();
    browser.sees("#results", MARKUP);
    browser.sees("#plan", "runs on");
    browser.screenshot("query");
    browser.click("Pause");
    browser.click("Resume");
    browser.sees(".badge", "running");

    let trips = cluster.cli.ok(&["generate", "trips", "--count", "500"]);
    cluster
        .cli
        .spawn(&[
            "send",
            &files.file(
                "trips.csv",
                format!("{trips}{MARKUP}\n{}\n", trips.lines().next().unwrap()),
            ),
        ])
        .succeed();
    browser.click("Streams");
    browser.sees("#rejected", MARKUP);
    browser.sees("#rejected", "late");
    browser.screenshot("rejected");

    let lines: String = (0..120)
        .map(|number| json!({"name": format!("many-{number:03}"), "query": "routes(stream=none)"}).to_string() + "\n")
        .collect();
    cluster
        .cli
        .ok(&["query", "add", "--batch", &files.file("batch.jsonl", lines)]);
    browser.click("Queries");
    browser.sees("#queries", MARKUP);
    assert_eq!(
        (
            browser.rows("#queries").len(),
            browser.evaluate("$$('main img, main b').length", Value::Null)
        ),
        (50, json!(0))
    );
    browser.click("Next");
    browser.sees("#queries", "many-098");
    browser.fill("[type=search]", "many-11");
    wait_for("the search", || (browser.rows("#queries").len() == 10).then_some(()));
    browser.click("many-117");
    browser.click("Remove");
    browser.click("Remove");
    browser.sees("#queries", "many-000");
    assert_eq!(
        (http.get("/queries/many-117").status, browser.complaints()),
        (404, vec![])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_query_shows_its_warnings_once_it_is_registered() {
    let (_cluster, http) = start(&[]);
    let browser = open(&http);
    register(&browser, "monthly", "routes(window=1M)");
    browser.sees(".warning", "`1M` means 1 minute");
    browser.screenshot("warning");
}

#[test]
#[ignore = "needs Chromium and RabbitMQ"]
fn a_queue_is_bound_and_unbound() {
    let rabbit = Rabbit::start();
    let ((_cluster, http), amqp) = (start(&[]), rabbit.connect());
    amqp.declare("inbox");
    amqp.publish(
        "",
        "inbox",
        [(BasicProperties::default(), "<a:s> <a:p> 1 .".to_owned())],
    );
    http.put("/streams/s", "").message();
    let browser = open(&http);
    browser.click("Streams");
    browser.click("Add a binding");
    browser.fill("[name=target]", "inbox");
    browser.click("Add");
    browser.sees("dialog [role=alert]", "--broker");
    browser.fill("[name=broker]", &rabbit.url());
    browser.click("Add");
    browser.sees("main table", "queue inbox");
    wait_for("the event", || (browser.rows("#streams")[0][3] == "1").then_some(()));
    browser.screenshot("binding");
    browser.click("Remove");
    browser.click("Remove");
    browser.sees("main", "None. A binding");
    assert_eq!(http.get("/streams/s/bindings").json(), json!([]));
}

/// Has the page's requests that match `METHOD PATH` answered with 403, as for a token with too low a role.
fn refuse(browser: &Browser, pattern: &str) {
    let replace = "void (window.realFetch ??= fetch, window.fetch = async (path, request) =>
        new RegExp(given[0]).test(`${request.method ?? 'GET'} ${path}`)
            ? Response.json(given[1], {status: 403})
            : realFetch(path, request))";
    browser.evaluate(replace, json!([pattern, format!("this needs admin {MARKUP}")]));
}

#[test]
#[ignore = "needs Chromium"]
fn refusals_are_shown_where_they_happen_and_signing_out_forgets_the_token() {
    let (_cluster, http) = start(&[]);
    http.put("/queries/q", "SELECT ?o FROM STREAM <s> [ELEMENTS 1] { ?s ?p ?o }")
        .message();
    let (browser, reason) = (open(&http), format!("Not allowed: this needs admin {MARKUP}"));
    assert_eq!(browser.evaluate("$('#account').checkVisibility()", Value::Null), false);
    browser.evaluate("sessionStorage.setItem('gridtide-token', 'reader')", Value::Null);
    browser.sees("#account", "Sign out");

    refuse(&browser, "^(PUT|POST|DELETE) |/observers");
    browser.click("Queries");
    browser.click("New query");
    browser.sees("#verdict", &reason);
    browser.click("Register");
    browser.sees("dialog [role=alert]", &reason);
    browser.click("Cancel");
    browser.click("q");
    browser.sees(".card .empty", &reason);
    browser.click("Pause");
    browser.sees("main [role=alert]", &reason);
    browser.click("Remove");
    browser.click("Remove");
    browser.sees("dialog [role=alert]", &reason);
    browser.screenshot("refused");
    browser.click("Cancel");
    http.post("/streams/s", "<urn:s> <urn:p> 'still live' .").message();
    browser.sees("#results", "still live");

    // Another query under the same name has other columns.
    http.delete("/queries/q").message();
    http.put("/queries/q", "routes").message();
    http.post(
        "/streams/trips?end",
        gridtide().ok(&["generate", "trips", "--count", "50"]),
    )
    .message();
    browser.sees("#results", "From");

    browser.click("Map");
    for (pattern, pulse) in [("page/activity", "Live"), ("", "No access")] {
        refuse(&browser, pattern);
        browser.sees("#trouble", &reason);
        browser.sees("#pulse", pulse);
        refuse(&browser, "^$");
        wait_for("the notice to go", || {
            (browser.evaluate("$('#trouble').hidden", Value::Null) == true).then_some(())
        });
    }
    browser.resize(375, 740);
    tour(&browser, "signed-in", ["From", "running", "trips", "worker-"]);
    browser.click("Sign out");
    wait_for("a fresh page", || {
        (browser.evaluate("'realFetch' in window", Value::Null) == false).then_some(())
    });
    browser.sees("#nodes", "worker-");
    assert_eq!(
        browser.evaluate("[sessionStorage.length, $('#account').hidden]", Value::Null),
        json!([0, true])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn it_asks_for_a_token_and_comes_back_after_a_restart() {
    let port = gridtide_peers::free_port().to_string();
    let (mut secured, trips, browser) = (
        Secured::start(&["--http-port", &port]),
        Trips::generated(4000),
        Browser::start(),
    );
    let (token, cluster) = (secured.token("read"), &mut secured.cluster);
    cluster.cli.ok(&["query", "add", "routes", "routes"]);
    cluster.cli.ok(&["send", &trips.part(0..2000)]);
    browser.open(&cluster.nodes[0].http);
    browser.fill("[name=token]", &format!("wrong{}", Browser::ENTER));
    browser.sees("dialog", "was refused");
    browser.screenshot("token");
    browser.fill("[name=token]", &format!("{token}{}", Browser::ENTER));
    browser.sees("#routes", "From");
    browser.click("Queries");
    browser.click("routes");
    browser.click("Pause");
    browser.sees("main [role=alert]", "this token has the role read");
    browser.click("Map");
    browser.sees("#routes", "From");

    cluster.stop();
    browser.sees("#trouble", "Disconnected");
    browser.screenshot("lost-in-place");
    tour(
        &browser,
        "lost",
        ["Top routes", "New query", "New stream", "Throughput"],
    );
    browser.click("Map");
    cluster.launch();
    browser.sees("#routes", "From");
    cluster.cli.ok(&["send", &trips.part(2000..4000)]);
    let last: Value = cluster
        .results("routes", "jsonl")
        .lines()
        .last()
        .unwrap()
        .parse()
        .unwrap();
    browser.sees(
        "#routes",
        &last["time"].as_str().unwrap().replace('T', " ").replace('Z', " UTC"),
    );
    assert_eq!(browser.evaluate("$('#trouble').hidden", Value::Null), true);
    assert!(
        browser
            .complaints()
            .iter()
            .all(|complaint| complaint.contains("Failed to load resource"))
    );
}
