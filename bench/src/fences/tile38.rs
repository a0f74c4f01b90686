//! Tile38 as the peer: a channel for each fence, one subscriber to them all, and one connection that sets positions.

use super::{Counts, Measured, Position, Square};
use crate::machine::cpu_seconds;
use gridtide_peers::free_port;
use gridtide_testkit::{Process, memory_mb, wait_for};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

/// Commands are sent this many at a time, before their answers are read.
const PIPELINE: usize = 1000;
/// A message to this channel tells the subscriber that it has had all others.
const LAST_CHANNEL: &str = "last";

/// A connection in Redis's protocol, whose commands may be plain lines.
struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(port: u16) -> Connection {
        let socket = wait_for("the peer to listen", || TcpStream::connect(("127.0.0.1", port)).ok());
        Connection(BufReader::new(socket))
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        let length = self.0.read_line(&mut line).expect("the peer answers");
        assert!(length > 0 && !line.starts_with('-'), "the peer says {line:?}");
        line
    }

    /// Each command's answer must be one line.
    fn call(&mut self, commands: &[String]) {
        for some in commands.chunks(PIPELINE) {
            let text = some.join("\r\n") + "\r\n";
            self.0.get_mut().write_all(text.as_bytes()).expect("the peer listens");
            for _ in some {
                self.read_line();
            }
        }
    }

    fn count_messages(mut self) -> Counts {
        let mut counts = Counts::default();
        loop {
            let line = self.read_line();
            if line.trim_end() == LAST_CHANNEL {
                return counts;
            }
            counts.entries += u64::from(line.contains(r#""detect":"enter""#));
            counts.exits += u64::from(line.contains(r#""detect":"exit""#));
        }
    }
}

/// `program` is `tile38-server`. It keeps no log, as `run` keeps none.
pub(super) fn measure(program: &Path, squares: &[Square], positions: &[Position]) -> Measured {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let port = free_port();
    let mut command = Command::new(program);
    command.args(["-q", "-h", "127.0.0.1", "-p", &port.to_string()]);
    command.args(["--appendonly", "no", "-d"]).arg(folder.path());
    let server = Process::spawn(command);

    let mut connection = Connection::open(port);
    let channels: Vec<String> = squares.iter().enumerate().map(set_channel).collect();
    connection.call(&channels);
    let load_seconds = cpu_seconds(server.pid());

    let mut subscriber = Connection::open(port);
    subscriber.call(&["PSUBSCRIBE *".to_owned()]);
    let counting = std::thread::spawn(move || subscriber.count_messages());
    connection.call(&Vec::from_iter(positions.iter().map(set_point)));
    // Tile38 may hold its last messages back until it has another for that subscriber.
    wait_for("the subscriber to get every message", || {
        connection.call(&[format!("PUBLISH {LAST_CHANNEL} end")]);
        counting.is_finished().then_some(())
    });
    let counts = counting.join().expect("the subscriber got every message");
    Measured {
        load_seconds,
        seconds: cpu_seconds(server.pid()) - load_seconds,
        peak_mb: memory_mb(server.pid(), "VmHWM").expect("it runs"),
        counts,
    }
}

fn set_channel((number, square): (usize, &Square)) -> String {
    let Square {
        west,
        south,
        east,
        north,
    } = square;
    format!("SETCHAN f{number} INTERSECTS fleet FENCE DETECT enter,exit BOUNDS {south} {west} {north} {east}")
}

fn set_point(position: &Position) -> String {
    format!("SET fleet {} POINT {} {}", position.key, position.lat, position.lon)
}
