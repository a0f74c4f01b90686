//! The commands in the manual work as they stand.

use crate::support::gridtide;
use gridtide_testkit::{Cluster, Process};
use std::process::Command;

#[test]
#[ignore = "needs grpcurl"]
fn the_documented_grpcurl_session_works() {
    let cluster = Cluster::start(&gridtide(), &[]);
    let blocks = |fence: &str| -> Vec<&str> {
        include_str!("../../docs/grpc.md")
            .split(fence)
            .skip(1)
            .map(|block| block.split("```").next().unwrap())
            .collect()
    };
    let mut shell = Command::new("sh");
    shell.args(["-ec", &blocks("```sh\n").concat().replace("127.0.0.1:7420", cluster.cli.server())]);
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let output = squeezed(&Process::spawn(shell).succeed());
    assert!(output.contains("gridtide.v1.Queries") && output.contains("SERVING"), "{output}");
    let shown: Vec<String> = blocks("```json\n").into_iter().map(squeezed).collect();
    assert!(shown.len() == 2 && shown.iter().all(|shown| output.contains(shown)), "{output}");
}
