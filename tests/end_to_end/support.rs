//! Inputs, and what `gridtide run` makes of them.

use gridtide_testkit::{Cluster, Gridtide, Process, read_data, test_data, wait_for};
use std::io::Write;
use std::path::Path;
use std::sync::mpsc;
use tempfile::TempDir;

pub const QUERIES: [&str; 2] = ["routes", "areas"];

pub fn gridtide() -> Gridtide {
    Gridtide::new(env!("CARGO_BIN_EXE_gridtide"))
}

pub fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

pub fn wait_for_position(cluster: &Cluster, position: usize) {
    wait_for("the stream to move on", || {
        (cluster.position() >= position as u64).then_some(())
    });
}

/// Compares long outputs, and shows only the first line that differs.
#[track_caller]
pub fn assert_same(found: &str, expected: &str) {
    let difference = found
        .lines()
        .zip(expected.lines())
        .enumerate()
        .find(|(_, (found, expected))| found != expected);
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
    results
        .split_inclusive('\n')
        .filter(|line| cursor_of(line) > cursor)
        .collect()
}

pub fn cursor_of(line: &str) -> String {
    line.split("\"cursor\":\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap()
        .to_owned()
}

/// N-Quads with an event in each of these seconds. `triples` gives its triples, one to a line and without their full
/// stops.
pub fn quads(seconds: std::ops::Range<u32>, triples: impl Fn(u32) -> String) -> String {
    let mut quads = String::new();
    for second in seconds {
        let time = format!(
            "2020-01-01T{:02}:{:02}:{:02}Z",
            second / 3600,
            second / 60 % 60,
            second % 60
        );
        quads += &format!(
            "<urn:event:{second}> <http://www.w3.org/ns/prov#generatedAtTime> \"{time}\"^^<http://www.w3.org/2001/XMLSchema#dateTime> .\n"
        );
        for triple in triples(second).lines() {
            quads += &format!("{triple} <urn:event:{second}> .\n");
        }
    }
    quads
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
        let trips = Trips {
            path: text(&folder.path().join("trips.csv")),
            folder,
            rows,
        };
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
            self.rows
                .split_inclusive('\n')
                .take(rows.end)
                .skip(rows.start)
                .collect::<String>(),
        )
    }

    /// The oracle, in JSON lines.
    pub fn results(&self, name: &str, query: &str) -> String {
        gridtide().ok(&["run", &self.path, "--query", query, "--name", name])
    }
}

/// A paced `send` that keeps the last tenth of its trips until it is told to finish. However slow the machine is, what
/// a test does before then happens in mid-stream.
pub struct Feed {
    sender: Process,
    release: mpsc::Sender<()>,
}

impl Feed {
    /// How long the whole input takes if nothing holds it up.
    const SECONDS: usize = 5;

    pub fn start(cli: &Gridtide, trips: &Trips) -> Feed {
        let mut command = cli.command(&[
            "send",
            "-",
            "--end",
            "--rate",
            &(trips.len() / Feed::SECONDS).to_string(),
        ]);
        command.stdin(std::process::Stdio::piped());
        let mut sender = Process::spawn(command);
        let mut pipe = sender.take_stdin();
        let rows = trips.rows.clone();
        let (release, released) = mpsc::channel();
        // A write fails only if the sender has, which `finish` reports.
        std::thread::spawn(move || {
            let (early, late) = rows.as_bytes().split_at(rows.len() / 10 * 9);
            pipe.write_all(early)?;
            if released.recv().is_ok() {
                pipe.write_all(late)?;
            }
            std::io::Result::Ok(())
        });
        Feed { sender, release }
    }

    /// Sends the rest, and waits until all is acknowledged.
    #[track_caller]
    pub fn finish(self) {
        let is_writing = self.release.send(()).is_ok();
        self.sender.succeed();
        assert!(is_writing, "the sender ended before it had all trips");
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

    /// Checks that the watchers have printed the bytes that `gridtide run` prints, and so does a new subscriber.
    #[track_caller]
    pub fn assert_exact(mut self, cli: &Gridtide, trips: &Trips) {
        for (watcher, query) in self.0.iter_mut().zip(QUERIES) {
            let expected = trips.results(query, query);
            assert_same(
                &cli.ok(&["query", "watch", query, "--from", "start", "--until-caught-up"]),
                &expected,
            );
            assert_same(&watcher.wait_for_lines(expected.lines().count()), &expected);
        }
    }
}
