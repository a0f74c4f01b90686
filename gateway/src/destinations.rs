//! Which addresses users may make the gateway connect to.

use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tonic::Status;
use url::{Host, Url};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The machine itself, its link and clouds' metadata services. An address in one of these ranges is allowed only by a
/// range that lies within it, so that a wide range does not allow it by accident.
static GUARDED: LazyLock<[IpNet; 7]> = LazyLock::new(|| {
    [
        "0.0.0.0/8",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "::/127",
        "fe80::/10",
        "fd00:ec2::254/128",
        "100.100.100.200/32",
    ]
    .map(|range| range.parse().expect("it is a range"))
});

/// An address, or a range such as `10.0.0.0/8`.
pub fn parse_range(text: &str) -> Result<IpNet, String> {
    if let Ok(range) = text.parse::<IpNet>() {
        return Ok(range);
    }
    match text.parse::<IpAddr>() {
        Ok(address) => Ok(address.to_canonical().into()),
        Err(_) => Err("give an address or a range, such as 10.1.2.3 or 10.0.0.0/8".to_owned()),
    }
}

#[derive(Clone)]
pub(crate) struct Destinations {
    ranges: Arc<[IpNet]>,
    allows_loopback: bool,
}

impl Destinations {
    pub fn new(ranges: Vec<IpNet>, allows_loopback: bool) -> Destinations {
        Destinations {
            ranges: ranges.into(),
            allows_loopback,
        }
    }

    fn allows(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let guard = GUARDED.iter().find(|guarded| guarded.contains(&address));
        let admits = |range: &IpNet| range.contains(&address) && guard.is_none_or(|guarded| guarded.contains(range));
        (self.allows_loopback && address.is_loopback()) || self.ranges.iter().any(admits)
    }

    /// Keeps a host's allowed addresses. Fails if the host has addresses and none is allowed.
    fn sift(&self, host: &str, addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Status> {
        let (allowed, refused): (Vec<_>, Vec<_>) = addresses.into_iter().partition(|address| self.allows(address.ip()));
        if allowed.is_empty()
            && let Some(address) = refused.first().map(SocketAddr::ip)
        {
            return Err(Status::permission_denied(format!(
                "{host} is not an allowed destination; the coordinators would need --allow-destination {address}"
            )));
        }
        Ok(allowed)
    }

    /// The allowed addresses of a name. Only these may be connected to, since another lookup could give others.
    pub async fn resolve(&self, name: &str) -> Result<Vec<SocketAddr>, Status> {
        let unknown = |cause: String| Status::invalid_argument(format!("cannot find the host {name}: {cause}"));
        let lookup = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((name, 0))).await;
        let found = lookup
            .map_err(|late| unknown(late.to_string()))?
            .map_err(|error| unknown(error.to_string()))?;
        self.sift(name, found.collect())
    }

    /// Checks a URL whose host is an address, and so is never looked up.
    pub fn check_literal(&self, url: &Url) -> Result<(), Status> {
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return Ok(()),
        };
        self.sift(&address.to_string(), vec![(address, 0).into()]).map(drop)
    }

    pub async fn check(&self, url: &Url) -> Result<(), Status> {
        match url.host() {
            Some(Host::Domain(name)) => self.resolve(name).await.map(drop),
            _ => self.check_literal(url),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(ranges: &[&str], allows_loopback: bool) -> Destinations {
        Destinations::new(
            ranges.iter().map(|range| parse_range(range).unwrap()).collect(),
            allows_loopback,
        )
    }

    #[test]
    fn an_address_is_allowed_only_by_a_range_that_means_it() {
        let addresses = [
            "127.0.0.1",
            "::1",
            "::ffff:127.0.0.9",
            "0.0.0.0",
            "::",
            "10.1.2.3",
            "::ffff:10.1.2.3",
            "169.254.169.254",
            "fe80::1",
            "192.0.2.1",
        ];
        let allowed = |rule: Destinations| {
            addresses
                .into_iter()
                .filter(|address| rule.allows(address.parse().unwrap()))
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(allowed(rule(&[], false)), "");
        assert_eq!(allowed(rule(&[], true)), "127.0.0.1 ::1 ::ffff:127.0.0.9");
        assert_eq!(allowed(rule(&["10.0.0.0/8"], false)), "10.1.2.3 ::ffff:10.1.2.3");
        assert_eq!(
            allowed(rule(&["0.0.0.0/0", "::/0"], false)),
            "10.1.2.3 ::ffff:10.1.2.3 192.0.2.1"
        );
        assert_eq!(
            allowed(rule(&["127.0.0.1", "169.254.0.0/16"], false)),
            "127.0.0.1 169.254.169.254"
        );
    }

    #[tokio::test]
    async fn no_connection_is_made_to_a_mock_that_is_not_allowed() {
        use crate::{amqp::Brokers, amqp::ReadAhead, callbacks::Callbacks, dialer::Dialer};
        use gridtide_kafka::Dial;
        crate::install_crypto();
        let mock = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let rule = rule(&[], false);
        let callbacks = Callbacks::new(rule.clone());
        let dialer = Dialer::new(&rule, false, "").unwrap();
        let brokers = Brokers::new(None, rule).unwrap();
        for host in ["127.0.0.1", "localhost"] {
            let place = format!("{host}:{}", mock.local_addr().unwrap().port());
            let by_http = callbacks.get(format!("http://{place}/").parse().unwrap()).await.err();
            let by_amqp = brokers
                .open_consuming(&format!("amqp://{place}"), &ReadAhead::default())
                .await
                .err();
            let by_dialer = dialer.dial(host, mock.local_addr().unwrap().port()).await.err();
            for refusal in [by_http, by_amqp, by_dialer].map(Option::unwrap) {
                assert!(refusal.message().contains("not an allowed destination"), "{refusal}");
            }
        }
        mock.set_nonblocking(true).unwrap();
        assert!(mock.accept().is_err());
    }

    #[test]
    fn every_spelling_of_an_address_and_every_address_of_a_name_is_checked() {
        let rule = rule(&["10.0.0.0/8"], false);
        for host in [
            "127.1",
            "2130706433",
            "0x7f.0.0.1",
            "[::ffff:7f00:1]",
            "10.0.0.1@127.0.0.1",
        ] {
            assert!(
                rule.check_literal(&format!("http://{host}/").parse().unwrap()).is_err(),
                "{host}"
            );
        }
        assert!(rule.check_literal(&"http://10.0.0.1/".parse().unwrap()).is_ok());
        let [inside, outside] = ["10.0.0.1:0", "192.0.2.1:0"].map(|address| address.parse().unwrap());
        assert_eq!(rule.sift("name", vec![outside, inside]).unwrap(), [inside]);
        assert!(
            rule.sift("name", vec![outside])
                .unwrap_err()
                .message()
                .ends_with("--allow-destination 192.0.2.1")
        );
    }
}
