//! Inputs, and what `gridtide run` makes of them.

use gridtide_testkit::{Gridtide, Process, read_data, test_data};
use std::path::Path;
use tempfile::TempDir;

pub const QUERIES: [&str; 2] = ["routes", "areas"];

pub fn gridtide() -> Gridtide {
    Gridtide::new(env!("CARGO_BIN_EXE_gridtide"))
}

pub fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

/// Compares long outputs, and shows only the first line that differs.
#[track_caller]
pub fn assert_same(found: &str, expected: &str) {
    let difference = found.lines().zip(expected.lines()).enumerate().find(|(_, (found, expected))| found != expected);
    assert!(
        found == expected,
        "{} lines for {}; first difference: {difference:#?}",
        found.lines().count(),
        expected.lines().count()
    );
}

/// The results in JSON lines that follow this position.
pub fn after(results: &str, position: usize) -> String {
    let cursor = format!("{position:016x}");
    results.split_inclusive('\n').filter(|line| cursor_of(line) > cursor).collect()
}

pub fn cursor_of(line: &str) -> String {
    line.split("\"cursor\":\"").nth(1).unwrap().split('"').next().unwrap().to_owned()
}

/// A file of trips, in a folder for more.
pub struct Trips {
    pub folder: TempDir,
    pub rows: String,
    pub path: String,
}

impl Trips {
    pub fn new(rows: String) -> Trips {
        let folder = tempfile::tempdir().unwrap();
        let trips = Trips { path: text(&folder.path().join("trips.csv")), folder, rows };
        trips.file("trips.csv", &trips.rows);
        trips
    }

    pub fn generated(count: usize) -> Trips {
        Trips::new(gridtide().ok(&["generate", "trips", "--count", &count.to_string()]))
    }

    pub fn real_day() -> Trips {
        Trips::new(read_data(&test_data("trips/2015-12-01.csv.xz")))
    }

    pub fn len(&self) -> usize {
        self.rows.lines().count()
    }

    /// Writes another file beside it.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.folder.path().join(name), content).unwrap();
        text(&self.folder.path().join(name))
    }

    pub fn part(&self, rows: std::ops::Range<usize>) -> String {
        self.file(
            &format!("{rows:?}.csv"),
            self.rows.split_inclusive('\n').take(rows.end).skip(rows.start).collect::<String>(),
        )
    }

    /// The oracle, in JSON lines.
    pub fn results(&self, name: &str, query: &str) -> String {
        gridtide().ok(&["run", &self.path, "--query", query, "--name", name])
    }
}

/// Both queries, registered under their own names and followed from the start.
pub struct Watchers([Process; 2]);

impl Watchers {
    pub fn start(cli: &Gridtide) -> Watchers {
        Watchers(QUERIES.map(|query| {
            cli.ok(&["query", "add", query, query]);
            cli.spawn(&["query", "watch", query, "--from", "start"])
        }))
    }

    /// They have printed the bytes that `gridtide run` prints, and so does a new subscriber.
    #[track_caller]
    pub fn assert_exact(mut self, cli: &Gridtide, trips: &Trips) {
        for (watcher, query) in self.0.iter_mut().zip(QUERIES) {
            let expected = trips.results(query, query);
            assert_same(&cli.ok(&["query", "watch", query, "--from", "start", "--until-caught-up"]), &expected);
            assert_same(&watcher.wait_for_lines(expected.lines().count()), &expected);
        }
    }
}
