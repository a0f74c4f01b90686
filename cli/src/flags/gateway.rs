//! What a coordinator serves besides gRPC.

use anyhow::Context;
use gridtide_gateway::{IpNet, Options, parse_public_url, parse_range};
use std::net::SocketAddr;
use tokio::net::{TcpListener, lookup_host};

/// By default HTTP is this far above gRPC: 8175 for 7420.
const HTTP_PORT_OFFSET: u16 = 755;

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway")]
pub struct GatewayFlags {
    /// What the URLs in HTTP answers begin with [default: the one that was called]
    #[arg(long, env = "GRIDTIDE_PUBLIC_URL", value_name = "URL", value_parser = |text: &str| parse_public_url(text).map(String::from))]
    public_url: Option<String>,
    /// RabbitMQ, as amqp://USER:PASSWORD@HOST:PORT/VHOST; the variable keeps the password out of `ps`
    #[arg(long, env = "GRIDTIDE_BROKER", value_name = "URL", hide_env_values = true)]
    broker: Option<String>,
    /// Where callbacks and other brokers may be, such as 10.0.0.0/8 [default: loopback, if it listens there]
    #[arg(long, env = "GRIDTIDE_ALLOW_DESTINATION", value_name = "RANGE,…", value_delimiter = ',', value_parser = parse_range)]
    allow_destination: Vec<IpNet>,
}

impl GatewayFlags {
    /// The same settings, for another process.
    pub fn to_variables(&self) -> Vec<(&'static str, String)> {
        let ranges = self.allow_destination.iter().map(IpNet::to_string).reduce(|all, next| format!("{all},{next}"));
        let all = [
            ("GRIDTIDE_PUBLIC_URL", self.public_url.clone()),
            ("GRIDTIDE_BROKER", self.broker.clone()),
            ("GRIDTIDE_ALLOW_DESTINATION", ranges),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// Listens on `http`, or else beside `grpc`.
    pub async fn open(self, http: Option<&str>, grpc: &str) -> anyhow::Result<(TcpListener, Options)> {
        let grpc = lookup_host(grpc)
            .await
            .ok()
            .and_then(|mut found| found.next())
            .with_context(|| format!("cannot listen on {grpc}: there is no such host"))?;
        let beside = SocketAddr::new(
            grpc.ip(),
            grpc.port().checked_add(HTTP_PORT_OFFSET).filter(|_| grpc.port() != 0).unwrap_or(0),
        );
        let listener = match http {
            Some(http) => TcpListener::bind(http).await.with_context(|| format!("cannot serve HTTP on {http}"))?,
            None => match TcpListener::bind(beside).await {
                Ok(listener) => listener,
                Err(error) => {
                    let listener =
                        TcpListener::bind((grpc.ip(), 0)).await.with_context(|| format!("cannot listen on {grpc}"))?;
                    tracing::warn!("cannot serve HTTP on {beside} ({error}), so it is on {}", listener.local_addr()?);
                    listener
                }
            },
        };
        let options = Options {
            public_url: self.public_url.as_deref().map(parse_public_url).transpose().map_err(anyhow::Error::msg)?,
            broker: self.broker.filter(|broker| !broker.is_empty()),
            allowed: self.allow_destination,
            is_on_loopback: grpc.ip().is_loopback() && listener.local_addr()?.ip().is_loopback(),
        };
        Ok((listener, options))
    }
}
