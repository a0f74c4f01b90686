//! A real Mosquitto with a port and a folder of its own, and its own clients.

use crate::free_port;
use gridtide_testkit::{Process, Signal, signal, wait_for};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub struct Mosquitto {
    server: Option<Process>,
    port: u16,
    folder: TempDir,
}

impl Mosquitto {
    pub const USER: &str = "ann";
    pub const PASSWORD: &str = "s3cret-of-mosquitto";

    /// `more_settings` are lines for its configuration, which come after its plain listener.
    pub fn start(more_settings: &str) -> Mosquitto {
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let passwords = folder.path().join("passwords");
        let mut add_user = Command::new("mosquitto_passwd");
        add_user
            .args(["-b", "-c"])
            .arg(&passwords)
            .args([Mosquitto::USER, Mosquitto::PASSWORD]);
        Process::spawn(add_user).succeed();
        let port = free_port();
        // Started by root, Mosquitto would turn into a user who cannot read the folder.
        let settings = format!(
            "user root\npassword_file {}\npersistence true\npersistence_location {}/\nmax_queued_messages 0\n\
             listener {port} 127.0.0.1\n{more_settings}\n",
            passwords.display(),
            folder.path().display()
        );
        std::fs::write(folder.path().join("settings"), settings).expect("the disk has room");
        let mut mosquitto = Mosquitto {
            server: None,
            port,
            folder,
        };
        mosquitto.launch();
        mosquitto
    }

    pub fn launch(&mut self) {
        let mut command = Command::new("mosquitto");
        command.arg("-c").arg(self.folder.path().join("settings"));
        let server = self.server.insert(Process::spawn(command));
        wait_for("Mosquitto to start", || {
            assert!(!server.has_ended(), "Mosquitto has ended: {}", server.stderr());
            server.stderr().contains(" running").then_some(())
        });
    }

    /// Stops it in order, so that it saves its sessions.
    pub fn stop(&mut self) {
        let server = self.server.take().expect("it runs");
        signal(server.pid(), Signal::TERM);
        server.succeed();
    }

    /// Has a stopped Mosquitto lose its sessions.
    pub fn forget_sessions(&self) {
        std::fs::remove_file(self.folder.path().join("mosquitto.db")).expect("it has saved them");
    }

    pub fn log(&self) -> String {
        self.server.as_ref().map(Process::stderr).unwrap_or_default()
    }

    pub fn url(&self) -> String {
        format!(
            "mqtt://{}:{}@127.0.0.1:{}",
            Mosquitto::USER,
            Mosquitto::PASSWORD,
            self.port
        )
    }

    fn client(&self, program: &str, topic: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-q", "1", "-t", topic]);
        command.args(["-u", Mosquitto::USER, "-P", Mosquitto::PASSWORD]);
        command
    }

    /// Publishes each line as a message, with QoS 1 and as a device of MQTT 3.1.1 would.
    pub fn publish(&self, topic: &str, lines: &str, flags: &[&str]) {
        let mut command = self.client("mosquitto_pub", topic);
        command.arg("-l").args(flags).stdin(Stdio::piped());
        let mut process = Process::spawn(command);
        process.take_stdin().write_all(lines.as_bytes()).expect("it reads");
        process.succeed();
    }

    pub fn publish_file(&self, topic: &str, file: &Path) {
        let mut command = self.client("mosquitto_pub", topic);
        command.arg("-f").arg(file);
        Process::spawn(command).succeed();
    }

    /// A subscriber with a lasting session, which prints each message as a line of JSON.
    pub fn subscribe(&self, topic: &str) -> Process {
        let command = |flags: &[&str]| {
            let mut command = self.client("mosquitto_sub", topic);
            command
                .args(["-V", "5", "-c", "-i", "subscriber", "-F", "%j"])
                .args(flags);
            Process::spawn(command)
        };
        // The first ends as soon as it has subscribed, and the session keeps for the second what comes meanwhile.
        command(&["-E"]).succeed();
        command(&[])
    }
}
