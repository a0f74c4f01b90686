//! `health`: a probe for images that have no `curl`.

use crate::flags::{DEFAULT_SERVER, address};
use crate::listing;
use anyhow::{Context, bail};
use gridtide_node::shell::{LIVENESS_PATH, READINESS_PATH, http_beside};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: u64 = 4096;

#[derive(clap::Args)]
pub struct Health {
    /// Ask only whether it is alive
    #[arg(long)]
    live: bool,
    /// Where the node serves HTTP [default: the host of --listen, 755 ports higher]
    #[arg(long, env = "GRIDTIDE_HTTP", value_name = "ADDR", value_parser = address)]
    http: Option<String>,
    /// Where the node listens
    #[arg(long, env = "GRIDTIDE_LISTEN", value_name = "ADDR", default_value = DEFAULT_SERVER, value_parser = address)]
    listen: String,
}

impl Health {
    pub fn run(self) -> anyhow::Result<()> {
        let given = self.http.as_ref().unwrap_or(&self.listen);
        let found = given
            .to_socket_addrs()
            .with_context(|| format!("cannot find {given}"))?;
        let path = if self.live { LIVENESS_PATH } else { READINESS_PATH };
        let mut outcome = Err(anyhow::anyhow!("cannot find {given}"));
        for node in found.map(|found| if self.http.is_some() { found } else { http_beside(found) }) {
            outcome = outcome.or_else(|_| get(node, path).with_context(|| format!("no node answers at {node}")));
        }
        let answer = outcome?;
        let text = listing::one_line(answer.split_once("\r\n\r\n").unwrap_or_default().1);
        match answer.split(' ').nth(1) {
            Some("200") => Ok(listing::print([text])?),
            Some("503") => bail!("the node is not {}: {text}", if self.live { "well" } else { "ready" }),
            _ => bail!("what answers there is not a node's HTTP port; name that with --http"),
        }
    }
}

fn get(mut node: SocketAddr, path: &str) -> io::Result<String> {
    if node.ip().is_unspecified() {
        node.set_ip(if node.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let mut connection = TcpStream::connect_timeout(&node, PATIENCE)?;
    let mut answer = Vec::new();
    connection.set_read_timeout(Some(PATIENCE))?;
    connection.write_all(format!("GET {path} HTTP/1.1\r\nHost: {node}\r\nConnection: close\r\n\r\n").as_bytes())?;
    connection.take(MAX_ANSWER_BYTES).read_to_end(&mut answer)?;
    Ok(String::from_utf8_lossy(&answer).into_owned())
}
