//! Runs the real binary.

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Far longer than anything takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `condition` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((began.elapsed() / 50).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
}

/// Signals a process that the caller started.
pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).expect("a process has an id"), signal).expect("the process is there");
}

/// A line of a process's status, such as `VmRSS`, in MB. None once it has ended.
pub fn memory_mb(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// How to call `gridtide`.
#[derive(Clone)]
pub struct Gridtide {
    /// The binary, after any command that it is run through.
    words: Vec<OsString>,
    server: Option<String>,
    variables: Vec<(String, String)>,
}

impl Gridtide {
    pub fn new(binary: impl AsRef<Path>) -> Gridtide {
        Gridtide {
            words: vec![binary.as_ref().into()],
            server: None,
            variables: Vec::new(),
        }
    }

    pub fn through(&self, wrapper: &[&str]) -> Gridtide {
        Gridtide {
            words: wrapper.iter().map(OsString::from).chain(self.words.clone()).collect(),
            ..self.clone()
        }
    }

    pub fn with_server(&self, server: &str) -> Gridtide {
        Gridtide {
            server: Some(server.to_owned()),
            ..self.clone()
        }
    }

    pub fn with_variable(&self, name: &str, value: &str) -> Gridtide {
        Gridtide {
            variables: [&self.variables[..], &[(name.to_owned(), value.to_owned())]].concat(),
            ..self.clone()
        }
    }

    pub fn server(&self) -> &str {
        self.server.as_deref().expect("it has a server")
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .args(arguments)
            .envs(self.variables.clone())
            .stdin(Stdio::null());
        command.envs(self.server.iter().map(|server| ("GRIDTIDE_SERVER", server)));
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(self.command(arguments))
    }

    /// The output of a call that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.spawn(arguments).succeed()
    }

    /// The message of a call that must end with this status.
    #[track_caller]
    pub fn fails(&self, status: i32, arguments: &[&str]) -> String {
        self.spawn(arguments).end_with(status).1
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.ok(&[arguments, &["--json"]].concat())).expect("the output is JSON")
    }
}

type Lines = Arc<Mutex<Vec<(Instant, String)>>>;

/// A running process whose output is being collected. It is killed when dropped.
pub struct Process {
    child: Child,
    description: String,
    stdout: Lines,
    stderr: Lines,
    readers: Vec<JoinHandle<()>>,
}

impl Process {
    pub fn spawn(mut command: Command) -> Process {
        let description = format!("{command:?}");
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{description}: {error}"));
        let stdout = Lines::default();
        let stderr = Lines::default();
        let readers = vec![
            collect(child.stdout.take(), stdout.clone()),
            collect(child.stderr.take(), stderr.clone()),
        ];
        Process {
            child,
            description,
            stdout,
            stderr,
            readers,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("its input is a pipe")
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn line_count(&self) -> usize {
        self.stdout.lock().expect("no reader panics").len()
    }

    /// When each line of output came.
    pub fn line_times(&self) -> Vec<Instant> {
        self.stdout
            .lock()
            .expect("no reader panics")
            .iter()
            .map(|(at, _)| *at)
            .collect()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("it is a child").is_some()
    }

    /// Waits for that many lines, and returns all output.
    #[track_caller]
    pub fn wait_for_lines(&mut self, count: usize) -> String {
        wait_for(&format!("{count} lines from {}", self.description), || {
            let has_ended = self.has_ended() && self.readers.iter().all(JoinHandle::is_finished);
            assert!(
                self.line_count() >= count || !has_ended,
                "{} ended: {}",
                self.description,
                self.stderr()
            );
            (self.line_count() >= count).then(|| self.stdout())
        })
    }

    /// Waits for the end, and returns the output and the messages.
    #[track_caller]
    pub fn end_with(mut self, status: i32) -> (String, String) {
        let ended = wait_for(&self.description.clone(), || {
            self.child.try_wait().expect("it is a child")
        });
        self.readers
            .drain(..)
            .for_each(|reader| reader.join().expect("no reader panics"));
        assert_eq!(
            ended.code(),
            Some(status),
            "{} said: {}",
            self.description,
            self.stderr()
        );
        (self.stdout(), self.stderr())
    }

    #[track_caller]
    pub fn succeed(self) -> String {
        self.end_with(0).0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if thread::panicking() {
            eprintln!("{} said:\n{}", self.description, self.stderr());
        }
    }
}

fn collect(pipe: Option<impl Read + Send + 'static>, lines: Lines) -> JoinHandle<()> {
    let pipe = BufReader::new(pipe.expect("it is piped"));
    thread::spawn(move || {
        for line in pipe.split(b'\n').map_while(Result::ok) {
            lines
                .lock()
                .expect("no reader panics")
                .push((Instant::now(), String::from_utf8_lossy(&line).into_owned()));
        }
    })
}

fn text(lines: &Lines) -> String {
    lines
        .lock()
        .expect("no reader panics")
        .iter()
        .flat_map(|(_, line)| [line, "\n"])
        .collect()
}
