//! From a connector's address in Kafka to a client for its cluster.

use crate::destinations::Destinations;
use crate::dialer::{Dialer, parse_authorities};
use gridtide_kafka::{BrokerAddress, Cluster, Login, Mechanism, check_topic};
use gridtide_proto::v1::{KafkaAddress, KafkaLogin, SaslMechanism};
use tonic::Status;

const MAX_BROKERS: usize = 32;
const MAX_LOGIN_BYTES: usize = 4096;

pub(crate) fn parse_brokers(address: &KafkaAddress) -> Result<Vec<BrokerAddress>, Status> {
    let invalid = |problem: String| Status::invalid_argument(format!("kafka: {problem}"));
    if !(1..=MAX_BROKERS).contains(&address.brokers.len()) {
        return Err(invalid(format!("give 1 to {MAX_BROKERS} brokers")));
    }
    let brokers = address.brokers.iter();
    brokers.map(|broker| broker.parse().map_err(invalid)).collect()
}

/// Checks an address, and puts it in the one form that all its spellings have.
pub(crate) fn complete(address: &mut KafkaAddress) -> Result<(), Status> {
    let mut brokers = parse_brokers(address)?;
    brokers.sort();
    brokers.dedup();
    address.brokers = brokers.iter().map(ToString::to_string).collect();
    check_topic(&address.topic).map_err(|problem| Status::invalid_argument(format!("topic: {problem}")))?;
    if !address.ca_pem.is_empty() {
        parse_authorities(&address.ca_pem)?;
        address.tls = true;
    }
    address.login.as_mut().map_or(Ok(()), complete_login)
}

fn complete_login(login: &mut KafkaLogin) -> Result<(), Status> {
    match SaslMechanism::try_from(login.mechanism) {
        Ok(SaslMechanism::Unspecified) => login.set_mechanism(SaslMechanism::Plain),
        Ok(_) => {}
        Err(_) => return Err(Status::invalid_argument("login: its mechanism is unknown")),
    }
    // In a login by PLAIN, a zero byte ends the name.
    let is_fit = |text: &str| (1..=MAX_LOGIN_BYTES).contains(&text.len()) && !text.contains('\0');
    if !is_fit(&login.user) || !is_fit(&login.password) {
        return Err(Status::invalid_argument(format!(
            "a login needs a user and a password, each of 1 to {MAX_LOGIN_BYTES} bytes and with no zero byte"
        )));
    }
    Ok(())
}

pub(crate) fn cluster_at(address: &KafkaAddress, destinations: &Destinations) -> Result<Cluster, Status> {
    let login = address.login.as_ref().map(|login| Login {
        mechanism: match login.mechanism() {
            SaslMechanism::Unspecified | SaslMechanism::Plain => Mechanism::Plain,
            SaslMechanism::ScramSha256 => Mechanism::ScramSha256,
            SaslMechanism::ScramSha512 => Mechanism::ScramSha512,
        },
        user: login.user.clone(),
        password: login.password.clone(),
    });
    Ok(Cluster {
        bootstrap: parse_brokers(address)?,
        login,
        dial: Box::new(Dialer::new(destinations, address.tls, &address.ca_pem)?),
    })
}
