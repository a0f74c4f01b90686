//! librdkafka's mock cluster, run by `kafka_mock.py` in the Python that `GRIDTIDE_TEST_PYTHON` names.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Kafka {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// The brokers' addresses, with commas between them.
    pub brokers: String,
}

impl Kafka {
    /// The login that a front takes.
    pub const USER: &str = "ann";
    pub const PASSWORD: &str = "s3cret,of=Kafka";
    /// The timestamp of the first record of each [`Kafka::produce`]. Each later one is a second on.
    pub const FIRST_TIME: i64 = 1_700_000_000_000;

    pub fn start(brokers: usize) -> Kafka {
        let python = std::env::var("GRIDTIDE_TEST_PYTHON").expect("GRIDTIDE_TEST_PYTHON is set");
        let mut process = Command::new(python)
            .args([
                "-B",
                concat!(env!("CARGO_MANIFEST_DIR"), "/kafka_mock.py"),
                &brokers.to_string(),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Python starts");
        let mut kafka = Kafka {
            answers: BufReader::new(process.stdout.take().expect("it is piped")),
            process,
            brokers: String::new(),
        };
        kafka.brokers = kafka.ask("address", json!({})).as_str().expect("it is text").to_owned();
        kafka
    }

    /// Calls a method of the script's class `Mock`.
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        let input = self.process.stdin.as_mut().expect("it is piped");
        let line = format!("{}\n", json!([command, arguments]));
        input.write_all(line.as_bytes()).expect("the mock runs");
        let mut answer = String::new();
        self.answers.read_line(&mut answer).expect("the mock runs");
        answer
            .parse()
            .unwrap_or_else(|_| panic!("the mock has failed at {command}"))
    }

    pub fn create(&mut self, topic: &str, partitions: usize) {
        self.ask("create", json!({"topic": topic, "partitions": partitions}));
    }

    /// The mock keeps only about the last 5 MB of a partition, as they are compressed.
    pub fn produce(&mut self, topic: &str, partition: usize, values: &[impl AsRef<str>], compression: &str) {
        let values = Vec::from_iter(values.iter().map(AsRef::as_ref));
        let arguments = json!({
            "topic": topic, "partition": partition, "values": values, "compression": compression, "first_time": Kafka::FIRST_TIME,
        });
        self.ask("produce", arguments);
    }

    /// Puts a proxy with these settings before the only broker, and returns its address.
    pub fn front(&mut self, settings: Value) -> String {
        format!("127.0.0.1:{}", self.ask("front", settings))
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
