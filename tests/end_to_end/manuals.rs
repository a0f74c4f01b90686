//! The commands in the manuals work as they stand.

use crate::rest::start;
use crate::security::Secured;
use crate::support::gridtide;
use gridtide_peers::{Rabbit, Receiver};
use gridtide_testkit::{Cluster, Process, wait_for};
use std::path::Path;
use std::process::Command;

/// A fenced block of a page.
struct Block<'a> {
    language: &'a str,
    text: &'a str,
}

fn all_blocks(page: &str) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    for fenced in page.split("```").skip(1).step_by(2) {
        let (language, text) = fenced.split_once('\n').unwrap();
        blocks.push(Block { language, text });
    }
    blocks
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    all_blocks(page)
        .into_iter()
        .filter(|block| block.language == language)
        .map(|block| block.text)
        .collect()
}

/// Runs a script in `folder`, and returns its output.
fn run_script(script: &str, folder: &Path, variables: &[(&str, String)]) -> String {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &format!("gridtide() {{ \"$GRIDTIDE\" \"$@\"; }}\n{script}")])
        .current_dir(folder)
        .env("GRIDTIDE", env!("CARGO_BIN_EXE_gridtide"))
        .env("no_proxy", "127.0.0.1")
        .envs(variables.iter().cloned());
    Process::spawn(shell).succeed()
}

/// As [`run_script`], with `cluster` in place of the one at the default addresses.
fn run_against(cluster: &Cluster, script: &str, folder: &Path, variables: &[(&str, String)]) -> String {
    let script = script
        .replace("127.0.0.1:7420", cluster.cli.server())
        .replace("http://127.0.0.1:8175", &cluster.nodes[0].http);
    let server = ("GRIDTIDE_SERVER", cluster.cli.server().to_owned());
    run_script(&script, folder, &[&[server], variables].concat())
}

/// Runs a page's `sh` blocks in an empty folder, against `cluster`. Returns their output.
fn follow(page: &str, cluster: &Cluster) -> String {
    follow_with(page, cluster, &[])
}

fn follow_with(page: &str, cluster: &Cluster, variables: &[(&str, String)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    run_against(cluster, &blocks(page, "sh").concat(), folder.path(), variables)
}

/// Does what the tutorial's reader does in the second terminal: stops the cluster that runs there, if any, and starts
/// one on the same data. It has free ports, and `cluster` in `folder` leads to its data.
fn start_again(running: Option<Cluster>, flags: &str, folder: &Path) -> Cluster {
    let data = tempfile::tempdir().unwrap();
    let link = folder.join("cluster");
    if let Some(mut running) = running {
        running.stop();
        std::fs::rename(running.folder(), &data).unwrap();
        std::fs::remove_file(&link).unwrap();
    }
    std::os::unix::fs::symlink(&data, link).unwrap();
    let flags: Vec<&str> = flags.split_whitespace().collect();
    Cluster::start_in(data, &gridtide(), &flags)
}

/// Each `sh` block is run in turn. A `text` block is the whole output of the block before it, and a `json` block is the
/// first message that the callback gets.
#[test]
fn the_tutorial_gives_the_output_that_it_shows() {
    let callback = Receiver::start();
    let page = include_str!("../../docs/tutorial.md")
        .replace("http://127.0.0.1:9000", &callback.url(""))
        .replace("--speed 30", "--speed 30000");
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("vans.csv"), include_str!("../../examples/vans.csv")).unwrap();

    let mut cluster = None;
    let mut output = String::new();
    for Block { language, text } in all_blocks(&page) {
        if let Some(flags) = text.strip_prefix("gridtide cluster --data cluster") {
            cluster = Some(start_again(cluster, flags, folder));
            continue;
        }
        match (language, &cluster) {
            ("sh", None) => output = run_script(text, folder, &[]),
            ("sh", Some(cluster)) => output = run_against(cluster, text, folder, &[]),
            ("text", _) => assert_eq!(output.trim_end(), text.trim_end()),
            ("json", _) => assert_eq!(callback.wait_for("/alerts", 1)[0].body.trim_end(), text.trim_end()),
            _ => panic!("nothing checks this block of the tutorial: {text}"),
        }
    }
    wait_for("the alert that follows the crash", || {
        let alerts = callback.taken("/alerts");
        alerts.into_iter().find(|alert| alert.body.contains(r#""enter""#))
    });
}

#[test]
fn graph_queries() {
    let output = follow(
        include_str!("../../docs/graph-queries.md"),
        &Cluster::start(&gridtide(), &[]),
    );
    let [of_run, of_cluster] = [0, 1].map(|line| output.lines().nth(line).unwrap().split_once("cursor").unwrap().1);
    assert!(of_run == of_cluster && of_run.contains("ee-11215399"), "{output}");
    assert!(
        output.contains("partitioned by ?org") && output.contains("\"you\""),
        "{output}"
    );
}

#[test]
fn sql() {
    let output = follow(include_str!("../../docs/sql.md"), &Cluster::start(&gridtide(), &[]));
    let [of_run, of_cluster] = [0, 1].map(|line| output.lines().nth(line).unwrap().split_once("cursor").unwrap().1);
    assert!(of_run == of_cluster && of_run.contains("p90"), "{output}");
    assert!(output.contains("partitioned by key"), "{output}");
}

#[test]
fn places() {
    let output = follow(include_str!("../../docs/places.md"), &Cluster::start(&gridtide(), &[]));
    let [of_run, of_cluster] = [0, 1].map(|line| output.lines().nth(line).unwrap().split_once("cursor").unwrap().1);
    assert!(of_run == of_cluster && of_run.contains("region"), "{output}");
}

#[test]
fn the_readme_begins_with_a_command_that_answers_a_question() {
    let first = blocks(include_str!("../../README.md"), "sh")[0];
    let page = format!("```sh\ngridtide generate pings --count 10000 > pings.csv\n{first}```");
    let output = follow(&page, &Cluster::start(&gridtide(), &[]));
    assert!(output.contains(r#""rows":[{"cell":"88"#), "{output}");
}

#[test]
fn scaling() {
    let output = follow(include_str!("../../docs/scaling.md"), &Cluster::start(&gridtide(), &[]));
    assert!(
        output.contains("one of 3 sets of constants") && output.contains(r#"{"query":"user/2""#),
        "{output}"
    );
    assert!(
        output.contains("urn:ann") && !output.contains(r#""user/1""#),
        "{output}"
    );
}

#[test]
fn users() {
    let secured = Secured::start(&[]);
    let as_admin = [
        ("GRIDTIDE_CA", secured.path("ca.pem")),
        ("GRIDTIDE_TOKEN_FILE", secured.path("tokens/admin.token")),
    ];
    let output = follow_with(include_str!("../../docs/users.md"), &secured.cluster, &as_admin);
    assert!(output.contains("ann/hires") && output.contains("100"), "{output}");
}

#[test]
#[ignore = "needs grpcurl"]
fn grpc() {
    let (page, squeezed) = (include_str!("../../docs/grpc.md"), |text: &str| {
        text.split_whitespace().collect::<String>()
    });
    let output = squeezed(&follow(page, &Cluster::start(&gridtide(), &[])));
    assert!(
        output.contains("gridtide.v1.Queries") && output.contains("SERVING"),
        "{output}"
    );
    let shown: Vec<String> = blocks(page, "json").into_iter().map(squeezed).collect();
    assert!(
        shown.len() == 3 && shown.iter().all(|shown| output.contains(shown)),
        "{output}"
    );
}

#[test]
#[ignore = "needs curl"]
fn rest() {
    let output = follow(include_str!("../../docs/rest.md"), &start(&[]).0);
    assert!(
        output.contains(r#""value":"urn:ann""#)
            && output.contains(r#"data: {"query":"busiest""#)
            && output.contains(r#"{"zip":"01234","total":8.5}"#),
        "{output}"
    );
}

#[test]
#[ignore = "needs curl, Python and RabbitMQ"]
fn connectors() {
    let (rabbit, mut callback) = (
        Rabbit::start(),
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/callback.py")),
    );
    callback.arg("0");
    let (mut callback, (cluster, _)) = (Process::spawn(callback), start(&["--broker", &rabbit.url()]));
    let address = callback.wait_for_lines(1).split_whitespace().last().unwrap().to_owned();
    follow(
        &include_str!("../../docs/connectors.md").replace("127.0.0.1:9000", &address),
        &cluster,
    );
    let has_both = |text: &str| text.contains("urn:globex") && text.contains("urn:initech");
    for path in ["/subscriber?hub.topic=shared ", "/observer "] {
        wait_for(path, || {
            callback
                .stdout()
                .lines()
                .any(|line| line.starts_with(path) && has_both(line))
                .then_some(())
        });
    }
    let amqp = rabbit.connect();
    wait_for("the queue", || {
        has_both(str::from_utf8(&amqp.take("results").data).unwrap()).then_some(())
    });
}

#[test]
#[ignore = "needs curl and grpcurl"]
fn security() {
    let (port, folder) = (gridtide_peers::free_port(), tempfile::tempdir().unwrap());
    let script = blocks(include_str!("../../docs/security.md"), "sh").concat();
    let script = script
        .replace("localhost:7420", "localhost:$GRIDTIDE_PORT")
        .replace(":8175", ":$GRIDTIDE_HTTP_PORT");
    let binary = Path::new(env!("CARGO_BIN_EXE_gridtide"));
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &format!("trap 'kill $!; wait' EXIT\n{script}")])
        .current_dir(&folder)
        .env(
            "PATH",
            format!(
                "{}:{}",
                binary.parent().unwrap().display(),
                std::env::var("PATH").unwrap()
            ),
        )
        .env("GRIDTIDE_PORT", port.to_string())
        .env("GRIDTIDE_HTTP_PORT", gridtide_peers::free_port().to_string())
        .env("GRIDTIDE_SERVER", format!("localhost:{port}"))
        .env("no_proxy", "localhost");
    let output = Process::spawn(shell).succeed();
    assert!(
        output.contains(r#""streamIRI":"trips""#) && output.contains("ROLE_WORKER"),
        "{output}"
    );
    assert!(output.contains(r#"{"query":"watched""#), "{output}");
}
