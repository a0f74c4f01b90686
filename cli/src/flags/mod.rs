//! Flags that several commands share.

mod access;
mod brokers;
mod columns;
mod gateway;
mod input;
mod output;
mod query;
mod settings;
mod start;

pub use access::{GuardFlags, as_node};
pub use brokers::{AmqpFlags, TopicFlags};
pub use columns::ColumnFlags;
pub use gateway::{GatewayFlags, MapFlags};
pub use input::{Expectation, InputFlags, StreamInput, input_of};
pub use output::{CsvFlags, OutputFlags};
pub use query::{BudgetFlags, GraphFlags, QueryText, graph_iri, read_text, text_or_file};
pub use settings::{ClusterStreamFlags, StreamFlags};
pub use start::StartingPoint;

use gridtide_client::Client;
use gridtide_language::{minute_warning, parse_duration};
use gridtide_model::Millis;
use std::time::Duration;

pub const DEFAULT_SERVER: &str = "127.0.0.1:7420";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ServerFlags {
    /// Addresses of coordinators; any one is enough
    #[arg(long, env = "GRIDTIDE_SERVER", global = true, value_name = "ADDR,…", value_delimiter = ',', default_value = DEFAULT_SERVER, value_parser = address)]
    server: Vec<String>,
    /// How long to go on trying while the cluster is unavailable [default: 60s for send, watch and init; else 10s]
    #[arg(long, env = "GRIDTIDE_RETRY_FOR", global = true, value_name = "D", value_parser = duration)]
    retry_for: Option<Duration>,
    #[command(flatten)]
    credentials: access::ClientCredentialFlags,
}

impl ServerFlags {
    /// For a call that someone is waiting for.
    pub fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::with_credentials(&self.server, self.credentials.load()?)?
            .retry_for(self.retry_for.unwrap_or(Duration::from_secs(10))))
    }

    /// For work that should outlast a restart of the cluster.
    pub fn patient_client(&self) -> anyhow::Result<Client> {
        Ok(self
            .client()?
            .retry_for(self.retry_for.unwrap_or(Duration::from_secs(60))))
    }
}

/// The duration of a flag. It warns of one that may not mean what it seems to.
pub fn millis(text: &str) -> Result<Millis, String> {
    crate::screen::warn(minute_warning(text));
    parse_duration(text)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    millis(text).map(|length| Duration::from_millis(length.0 as u64))
}

pub fn address(text: &str) -> Result<String, String> {
    gridtide_client::parse_address(text).map_err(|_| format!("an address is HOST:PORT, such as {DEFAULT_SERVER}"))
}

pub fn positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or_else(|| "it must be a number above 0".to_owned())
}

pub fn name(text: &str) -> Result<String, String> {
    gridtide_language::check_name(text).map(|()| text.to_owned())
}
