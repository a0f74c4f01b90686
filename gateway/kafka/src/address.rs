//! The names of brokers and topics.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

const DEFAULT_PORT: u16 = 9092;
const MAX_HOST_BYTES: usize = 253;
const MAX_TOPIC_BYTES: usize = 249;

/// Where a broker listens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BrokerAddress {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The broker's TCP port.
    pub port: u16,
}

/// Reads `HOST:PORT` or `HOST`. An error never repeats the text, which may have been mistaken for a URL with a password.
impl FromStr for BrokerAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<BrokerAddress, String> {
        let unreadable = || "give each broker as HOST:PORT, with no scheme, user or password".to_owned();
        let text = text.trim();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().map_err(|_| unreadable())?),
            _ => (text, DEFAULT_PORT),
        };
        let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inner) if inner.parse::<Ipv6Addr>().is_ok() => inner,
            None if is_plain_name(host, MAX_HOST_BYTES) => host,
            _ => return Err(unreadable()),
        };
        Ok(BrokerAddress {
            host: host.to_owned(),
            port,
        })
    }
}

impl fmt::Display for BrokerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

fn is_plain_name(name: &str, max_bytes: usize) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=max_bytes).contains(&name.len()) && name.bytes().all(is_plain)
}

/// Refuses a name that Kafka allows no topic.
pub fn check_topic(name: &str) -> Result<(), String> {
    if is_plain_name(name, MAX_TOPIC_BYTES) && name != "." && name != ".." {
        return Ok(());
    }
    Err(format!(
        "a Kafka topic's name has 1 to {MAX_TOPIC_BYTES} letters, digits, dots, dashes and underscores"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_has_a_host_and_a_port_and_nothing_else() {
        for (given, read) in [
            (" kafka-1.example:19092", "kafka-1.example:19092"),
            ("kafka", "kafka:9092"),
            ("[::1]:9093", "[::1]:9093"),
            ("[::1]", "[::1]:9092"),
        ] {
            assert_eq!(given.parse::<BrokerAddress>().unwrap().to_string(), read);
        }
        for given in [
            "",
            "::1",
            "kafka:",
            "kafka:70000",
            "SSL://kafka:9092",
            "ann:s3cret@kafka:9092",
        ] {
            assert!(!given.parse::<BrokerAddress>().unwrap_err().contains("s3cret"));
        }
    }
}
