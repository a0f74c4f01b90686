//! Web pages on other origins: `--allow-origin`, and the cookie by which their `EventSource` shows a token.

use crate::rest::start;
use crate::security::Secured;
use crate::support::{Trips, assert_same, gridtide, text};
use gridtide_peers::{Browser, Receiver, Reply};
use gridtide_testkit::wait_for;
use serde_json::{Value, json};

const APP: &str = "https://app.example.org";
const QUERY: &str = "routes(k=2)";
const EVENTS: (&str, &str) = ("GET", "/queries/r/results?untilCaughtUp");

fn from(origin: &str) -> [(&str, &str); 2] {
    [("Origin", origin), ("Sec-Fetch-Site", "cross-site")]
}

fn header<'a>(reply: &'a Reply, name: &str) -> Option<&'a str> {
    let mut lines = reply.head.lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

#[test]
fn only_pages_of_the_named_origins_are_served() {
    let (_cluster, http) = start(&["--allow-origin", "http://localhost:3000, https://App.example.org/"]);
    let asking = [
        ("Access-Control-Request-Method", "PUT"),
        ("Access-Control-Request-Headers", "authorization,last-event-id"),
    ];
    let preflight = |origin| http.call("OPTIONS", "/queries/r", &[from(origin), asking].concat(), "");
    let allowed = preflight(APP);
    assert_eq!(allowed.status, 200);
    assert_eq!(header(&allowed, "access-control-allow-origin"), Some(APP));
    assert_eq!(header(&allowed, "access-control-allow-headers"), Some(asking[1].1));
    assert_eq!(
        header(&preflight("https://other.example"), "access-control-allow-origin"),
        None
    );

    // A page can read why it was refused, too.
    for (path, status) in [("/queries/r", 200), ("/nothing", 404)] {
        let reply = http.call("PUT", path, &from(APP), QUERY);
        assert_eq!(reply.status, status);
        assert_eq!(header(&reply, "access-control-allow-origin"), Some(APP));
    }
    let foreign = http.call("DELETE", "/queries/r", &from("https://other.example"), "");
    foreign.is_refusal(403, "--allow-origin");
    assert_eq!(header(&foreign, "access-control-allow-origin"), None);
}

#[test]
fn every_origin_is_allowed_only_with_credentials() {
    let folder = tempfile::tempdir().unwrap();
    let data = text(folder.path());
    let arguments = [
        "coordinator",
        "--data",
        &data,
        "--listen",
        "127.0.0.1:0",
        "--allow-origin",
        "*",
    ];
    let refusal = gridtide().fails(1, &arguments);
    assert!(refusal.contains("needs --credentials"), "{refusal}");
}

#[test]
fn the_cookie_opens_only_event_streams_and_only_for_named_origins() {
    let origins = format!("*,{APP}");
    let secured = Secured::start(&["--allow-origin", &origins, "--allow-old-clients", "127.0.0.1"]);
    secured.cluster.cli.ok(&["query", "add", "r", QUERY]);
    let coordinator = secured.cluster.busy("coordinator");
    let stored = secured.request(&coordinator, "admin", ("POST", "/cookie"), &from(APP));
    assert_eq!(header(&stored, "access-control-allow-credentials"), Some("true"));
    let (cookie, attributes) = header(&stored, "set-cookie").unwrap().split_once("; ").unwrap();
    assert!(attributes.contains("Secure; HttpOnly"), "{attributes}");

    let with_cookie = |origin, target| {
        let headers = [&from(origin)[..], &[("Cookie", cookie)]].concat();
        secured.request(&coordinator, "anyone", target, &headers)
    };
    assert!(with_cookie(APP, EVENTS).body.contains("event: end"));
    with_cookie(APP, ("GET", "/tables")).is_refusal(401, "needs a token");
    with_cookie(APP, ("POST", "/cookie")).is_refusal(401, "needs a token");

    // A page that only `*` allows has neither the cookie's rights nor those of its visitor's address.
    let stranger = "https://other.example";
    with_cookie(stranger, EVENTS).is_refusal(401, "needs a token");
    with_cookie(stranger, ("DELETE", "/queries/r")).is_refusal(401, "needs a token");
    let with_own_token = secured.request(&coordinator, "read", EVENTS, &from(stranger));
    assert_eq!(with_own_token.status, 200);
    assert_eq!(header(&with_own_token, "access-control-allow-origin"), Some(stranger));
    assert_eq!(header(&with_own_token, "access-control-allow-credentials"), None);
}

/// Signs in, registers a query and shows its results, as docs/rest.md has it.
const SHOW_RESULTS: &str = "(async () => {
    const headers = {Authorization: `Bearer ${given.token}`};
    await fetch(`${given.server}/queries/r`, {method: 'PUT', headers, body: given.query});
    await fetch(`${given.server}/cookie`, {method: 'POST', headers, credentials: 'include'});
    const source = new EventSource(`${given.server}/queries/r/results?from=start`, {withCredentials: true});
    const shown = document.body.appendChild(document.createElement('output'));
    source.onmessage = event => shown.append(event.data + '\\n');
    await new Promise((opened, failed) => [source.onopen, source.onerror] = [opened, failed]);
    return null;
})()";

/// Signs out, and gives the status that an event stream then has.
const SIGN_OUT: &str = "(async () => {
    await fetch(`${given}/cookie`, {method: 'DELETE', credentials: 'include'});
    return (await fetch(`${given}/queries/r/results`, {credentials: 'include'})).status;
})()";

#[test]
#[ignore = "needs Chromium"]
fn a_page_on_another_site_shows_live_results() {
    // The page comes by HTTP and the results by HTTPS, so for a browser they are on different sites.
    let site = Receiver::start();
    let secured = Secured::start(&["--allow-origin", &site.url("")]);
    let server = secured.cluster.busy("coordinator").http;
    let browser = Browser::start();
    browser.open(&site.url("/?hub.challenge=page"));
    let given = json!({"server": server, "token": secured.token("admin"), "query": QUERY});
    browser.evaluate(SHOW_RESULTS, given);

    let trips = Trips::generated(300);
    secured.cli("publish").ok(&["send", &trips.path, "--end"]);
    let expected = trips.results("r", QUERY);
    let shown = wait_for("the results", || {
        let shown = browser.evaluate("$('output').textContent", Value::Null);
        Some(shown.as_str()?.to_owned()).filter(|shown| shown.len() >= expected.len())
    });
    assert_same(&shown, &expected);
    assert_eq!(browser.evaluate(SIGN_OUT, json!(server)), 401);
}
