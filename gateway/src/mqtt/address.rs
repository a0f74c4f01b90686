//! An MQTT broker's URL, and topics.

use crate::callbacks::parse_with_scheme;
use crate::dialer::parse_authorities;
use gridtide_proto::v1::MqttAddress;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rumqttc::v5::mqttbytes::v5::Login;
use rumqttc::v5::mqttbytes::{valid_filter, valid_topic};
use tonic::Status;
use url::{Position, Url};

const PLAIN_PORT: u16 = 1883;
const TLS_PORT: u16 = 8883;
const MAX_TOPIC_BYTES: usize = 1024;
/// In an observer's topic, this stands for the name of the query.
const QUERY_PLACEHOLDER: &str = "{query}";

pub(crate) struct Broker {
    pub host: String,
    pub port: u16,
    pub has_tls: bool,
    pub login: Option<Login>,
}

/// What a connector does with a topic.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    Subscribing,
    Publishing,
}

/// Errors never repeat the text, since it may hold a password.
fn parse_url(text: &str) -> Result<Url, String> {
    let url = parse_with_scheme(text, ["mqtt", "mqtts"]).map_err(|problem| format!("mqtt: {problem}"))?;
    // After a bare `/`, `?` or `#`, part of a password would be taken for the host, and be shown.
    if !matches!(&url[Position::BeforePath..], "" | "/") {
        return Err(
            "mqtt: its URL ends after the port. Give the topic apart, and percent-encode any / ? # or @ in a password"
                .to_owned(),
        );
    }
    Ok(url)
}

/// A broker's URL, with the user and the password that were given apart from it.
pub(crate) fn url_with_login(text: &str, user: Option<&str>, password: Option<&str>) -> Result<String, String> {
    let mut url = parse_url(text)?;
    let encoded = |part: &str| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string();
    let refused = |()| "mqtt: its URL needs a host".to_owned();
    if let Some(user) = user {
        url.set_username(&encoded(user)).map_err(refused)?;
    }
    if let Some(password) = password {
        url.set_password(Some(&encoded(password))).map_err(refused)?;
    }
    Ok(url.into())
}

pub(crate) fn parse_broker(text: &str) -> Result<Broker, Status> {
    let url = parse_url(text).map_err(Status::invalid_argument)?;
    let has_tls = url.scheme() == "mqtts";
    let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let has_login = !url.username().is_empty() || url.password().is_some();
    Ok(Broker {
        host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        port: url.port().unwrap_or(if has_tls { TLS_PORT } else { PLAIN_PORT }),
        has_tls,
        login: has_login.then(|| Login::new(decoded(url.username()), decoded(url.password().unwrap_or_default()))),
    })
}

/// Checks an address, and trims its URL.
pub(crate) fn complete(address: &mut MqttAddress, purpose: Use) -> Result<(), Status> {
    let broker = parse_broker(&address.broker)?;
    address.broker = address.broker.trim().trim_end_matches('/').to_owned();
    if !address.ca_pem.is_empty() {
        if !broker.has_tls {
            return Err(Status::invalid_argument(
                "mqtt: an authority is of use only with mqtts://",
            ));
        }
        parse_authorities(&address.ca_pem)?;
    }
    let topic = &address.topic;
    let problem = match purpose {
        _ if !(1..=MAX_TOPIC_BYTES).contains(&topic.len()) || topic.contains(char::is_control) => {
            format!("it has 1 to {MAX_TOPIC_BYTES} bytes, and no control character")
        }
        Use::Subscribing if !valid_filter(topic) => "+ stands for one whole level, and # only for the last".to_owned(),
        Use::Publishing if !valid_topic(topic) => {
            format!("results cannot go to a wildcard; {QUERY_PLACEHOLDER} stands for the query's name")
        }
        _ => return Ok(()),
    };
    Err(Status::invalid_argument(format!("topic: {problem}")))
}

/// The topic for a query's results.
pub(crate) fn topic_for(address: &MqttAddress, query: &str) -> String {
    // A name may have these, and in a topic they would be wildcards.
    let name = query.replace('+', "%2B").replace('#', "%23");
    address.topic.replace(QUERY_PLACEHOLDER, &name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_password_reaches_the_broker_as_it_is_and_none_is_quoted() {
        let url = url_with_login("mqtts://[::1]", Some("ann"), Some("s3/cr%41t@é")).unwrap();
        let broker = parse_broker(&url).unwrap();
        assert_eq!((broker.host.as_str(), broker.port), ("::1", 8883));
        assert_eq!(broker.login, Some(Login::new("ann", "s3/cr%41t@é")));
        for url in ["mqtt://ann:1/s3cret@host", "ann:s3cret@host", "mqtt://host/s3cret"] {
            assert!(!parse_broker(url).err().unwrap().message().contains("s3cret"), "{url}");
        }
    }

    #[test]
    fn a_querys_name_brings_no_wildcard_into_a_topic() {
        let address = MqttAddress {
            topic: "results/{query}".to_owned(),
            ..MqttAddress::default()
        };
        assert_eq!(topic_for(&address, "zoë/c++#1"), "results/zoë/c%2B%2B%231");
    }
}
