//! What only a coordinator serves.

use super::duration;
use gridtide_coordinator::Limits;
use gridtide_gateway::{IpNet, MapTiles, Url, parse_public_url, parse_range};
use gridtide_security::AllowedOrigin;
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Coordinator")]
pub struct GatewayFlags {
    /// What the URLs in HTTP answers begin with [default: the one that was called]
    #[arg(long, env = "GRIDTIDE_PUBLIC_URL", value_name = "URL", value_parser = parse_public_url)]
    pub public_url: Option<Url>,
    /// Let web pages of these origins call the HTTP API, such as https://app.example.org; * needs --credentials
    #[arg(long, env = "GRIDTIDE_ALLOW_ORIGIN", value_name = "ORIGIN,…", value_delimiter = ',')]
    pub allow_origin: Vec<AllowedOrigin>,
    /// RabbitMQ, as amqp://USER:PASSWORD@HOST:PORT/VHOST; the variable keeps the password out of `ps`
    #[arg(long, env = "GRIDTIDE_BROKER", value_name = "URL", hide_env_values = true)]
    pub broker: Option<String>,
    /// Where callbacks and other brokers may be, such as 10.0.0.0/8 [default: loopback, if it listens there]
    #[arg(long, env = "GRIDTIDE_ALLOW_DESTINATION", value_name = "RANGE,…", value_delimiter = ',', value_parser = parse_range)]
    pub allow_destination: Vec<IpNet>,
    /// Cut off a subscriber that takes nothing for this long
    #[arg(long, env = "GRIDTIDE_SUBSCRIBER_TIMEOUT", value_name = "D", default_value = "30s", value_parser = duration)]
    subscriber_timeout: Duration,
    /// How many subscriptions a coordinator serves at once
    #[arg(long, env = "GRIDTIDE_MAX_SUBSCRIPTIONS", value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    max_subscriptions: u32,
    /// How many queries may be registered
    #[arg(long, env = "GRIDTIDE_MAX_QUERIES", value_name = "N", default_value_t = 100_000_000)]
    max_queries: u64,
    /// How much memory they may take on one coordinator and all workers together
    #[arg(long, env = "GRIDTIDE_MAX_QUERIES_MEMORY", value_name = "SIZE", default_value = "16GB", value_parser = gridtide_language::parse_size)]
    max_queries_memory: u64,
    #[command(flatten)]
    pub map: MapFlags,
}

#[derive(Clone, Default, clap::Args)]
pub struct MapFlags {
    /// Streets under the web page's map, such as https://tile.openstreetmap.org/{z}/{x}/{y}.png
    #[arg(long, env = "GRIDTIDE_MAP_TILES", value_name = "URL_TEMPLATE", value_parser = MapTiles::parse, hide_env_values = true)]
    pub map_tiles: Option<MapTiles>,
    /// Whom the map credits for them [default: their host]
    #[arg(long, env = "GRIDTIDE_MAP_ATTRIBUTION", value_name = "TEXT", requires = "map_tiles")]
    pub map_attribution: Option<String>,
}

impl MapFlags {
    /// These settings as environment variables, for a node that the launcher starts.
    pub fn to_variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        if let Some(tiles) = &self.map_tiles {
            variables.push(("GRIDTIDE_MAP_TILES", tiles.template.clone()));
        }
        if let Some(attribution) = &self.map_attribution {
            variables.push(("GRIDTIDE_MAP_ATTRIBUTION", attribution.clone()));
        }
        variables
    }
}

impl GatewayFlags {
    pub fn limits(&self) -> Limits {
        Limits {
            subscriber_timeout: self.subscriber_timeout,
            max_subscriptions: self.max_subscriptions as usize,
            max_queries: self.max_queries,
            max_query_bytes: self.max_queries_memory,
        }
    }

    /// These settings as environment variables, for a node that the launcher starts.
    pub fn to_variables(&self) -> Vec<(&'static str, String)> {
        let all = [
            ("GRIDTIDE_PUBLIC_URL", self.public_url.as_ref().map(Url::to_string)),
            ("GRIDTIDE_BROKER", self.broker.clone()),
            ("GRIDTIDE_ALLOW_ORIGIN", joined(&self.allow_origin)),
            ("GRIDTIDE_ALLOW_DESTINATION", joined(&self.allow_destination)),
            (
                "GRIDTIDE_SUBSCRIBER_TIMEOUT",
                Some(format!("{}ms", self.subscriber_timeout.as_millis())),
            ),
            ("GRIDTIDE_MAX_SUBSCRIPTIONS", Some(self.max_subscriptions.to_string())),
            ("GRIDTIDE_MAX_QUERIES", Some(self.max_queries.to_string())),
            ("GRIDTIDE_MAX_QUERIES_MEMORY", Some(self.max_queries_memory.to_string())),
        ];
        all.into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .chain(self.map.to_variables())
            .collect()
    }
}

/// The values with commas between them. None if there are none.
fn joined(values: &[impl ToString]) -> Option<String> {
    let texts: Vec<String> = values.iter().map(ToString::to_string).collect();
    (!texts.is_empty()).then(|| texts.join(","))
}
