//! Headless Chromium, driven by WebDriver.

use crate::Http;
use gridtide_testkit::{Process, wait_for};
use serde_json::{Value, json};
use std::process::Command;
use tempfile::TempDir;

pub struct Browser {
    driver: Http,
    session: String,
    _process: Process,
    _profile: TempDir,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const TAB: &str = "\u{e004}";

    pub fn start() -> Browser {
        let mut command = Command::new("chromedriver");
        let profile = tempfile::tempdir().expect("there is a temporary folder");
        command.arg("--port=0").env("HOME", profile.path());
        let process = Process::spawn(command);
        let port = wait_for("chromedriver", || {
            Some(
                process
                    .stdout()
                    .split_once("successfully on port ")?
                    .1
                    .split_once('.')?
                    .0
                    .to_owned(),
            )
        });
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--remote-debugging-pipe",
            &format!("--user-data-dir={}", profile.path().display()),
        ];
        // The tests' clusters have authorities of their own.
        let wanted = json!({"acceptInsecureCerts": true, "goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}});
        let driver = Http(format!("http://127.0.0.1:{port}"));
        let started = driver
            .post("/session", json!({"capabilities": {"alwaysMatch": wanted}}).to_string())
            .json();
        let session = format!(
            "/session/{}",
            started["value"]["sessionId"].as_str().expect("it has an id")
        );
        let browser = Browser {
            driver,
            session,
            _process: process,
            _profile: profile,
        };
        browser.resize(1360, 860);
        browser
    }

    #[track_caller]
    fn send(&self, command: &str, parameters: Value) -> Value {
        self.driver
            .post(&format!("{}/{command}", self.session), parameters.to_string())
            .json()["value"]
            .take()
    }

    pub fn resize(&self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.send(
            "goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}),
        );
    }

    pub fn open(&self, url: &str) {
        self.send("url", json!({"url": url}));
    }

    /// The value of an expression, in which `$` and `$$` select elements and `given` is `given`.
    #[track_caller]
    pub fn evaluate(&self, expression: &str, given: Value) -> Value {
        let script = format!(
            "const given = arguments[0], $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)]; return {expression}"
        );
        self.send("execute/sync", json!({"script": script, "args": [given]}))
    }

    /// Waits until what matches `selector` shows `text`.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let shows = "$$(given[0]).some(e => e.checkVisibility() && e.innerText.includes(given[1]))";
        wait_for(&format!("{text:?} in {selector}"), || {
            (self.evaluate(shows, json!([selector, text])) == true).then_some(())
        });
    }

    /// The cells of the table within `selector`.
    pub fn rows(&self, selector: &str) -> Vec<Vec<String>> {
        let rows = self.evaluate(
            "$$(given + ' tbody tr').map(row => [...row.cells].map(cell => cell.innerText))",
            json!(selector),
        );
        serde_json::from_value(rows).expect("they are texts")
    }

    #[track_caller]
    fn element(&self, expression: &str, given: Value) -> String {
        let found = || {
            Some(
                self.evaluate(expression, given.clone())
                    .as_object()?
                    .values()
                    .next()?
                    .as_str()?
                    .to_owned(),
            )
        };
        format!("element/{}", wait_for(&given.to_string(), found))
    }

    /// Clicks the last button, link or option with this text.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let last = "$$('a, button, option').findLast(e => e.textContent === given && !e.disabled)";
        wait_for(&format!("{text:?} to take a click"), || {
            let reply = self.driver.post(
                &format!("{}/{}/click", self.session, self.element(last, json!(text))),
                "{}",
            );
            // A form that is about to close may cover it, or a new view replace it.
            let is_early = ["click intercepted", "stale element"]
                .iter()
                .any(|cause| reply.body.contains(cause));
            (!is_early).then(|| reply.json())
        });
    }

    /// Types over what a field holds. For a file, `text` is its path.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        let element = self.element("$(given)", json!(selector));
        self.send(&format!("{element}/clear"), json!({}));
        self.send(&format!("{element}/value"), json!({"text": text}));
    }

    pub fn press(&self, keys: &str) {
        let actions: Vec<Value> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})))
            .collect();
        self.send(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Moves the mouse to the first point, and if there is a second, drags it there.
    pub fn point(&self, points: &[(i64, i64)]) {
        let mut actions: Vec<Value> = points
            .iter()
            .map(|(x, y)| json!({"type": "pointerMove", "x": x, "y": y}))
            .collect();
        if points.len() > 1 {
            actions.insert(1, json!({"type": "pointerDown", "button": 0}));
            actions.push(json!({"type": "pointerUp", "button": 0}));
        }
        self.send(
            "actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }

    /// The errors and warnings in its console since this was last called.
    pub fn complaints(&self) -> Vec<String> {
        let entries = self.send("se/log", json!({"type": "browser"}));
        let is_complaint = |entry: &&Value| entry["level"] == "SEVERE" || entry["level"] == "WARNING";
        entries
            .as_array()
            .expect("it is a list")
            .iter()
            .filter(is_complaint)
            .map(|entry| entry["message"].to_string())
            .collect()
    }

    /// Saves a picture in the folder that `GRIDTIDE_TEST_SCREENSHOTS` names, if it names one.
    pub fn screenshot(&self, name: &str) {
        use base64::Engine;
        if let Some(folder) = std::env::var_os("GRIDTIDE_TEST_SCREENSHOTS") {
            let picture = self.driver.get(&format!("{}/screenshot", self.session)).json();
            let picture = base64::prelude::BASE64_STANDARD
                .decode(picture["value"].as_str().expect("it is text"))
                .expect("it is Base64");
            std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), picture)
                .expect("the folder is there");
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "the page shows: {}\nits console: {:?}",
                self.evaluate("document.body.innerText", Value::Null),
                self.complaints()
            );
        }
        self.driver.delete(&self.session);
    }
}
