//! Where a connector reads or writes at a broker.

use super::read_text;
use crate::Usage;
use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gridtide_gateway::{TopicAddress, TopicChoice};
use gridtide_proto::v1::{AmqpAddress, SaslMechanism};
use std::fs::File;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;
const PASSWORD_VARIABLE: &str = "GRIDTIDE_BROKER_PASSWORD";

#[derive(clap::Args)]
#[command(next_help_heading = "RabbitMQ")]
pub struct AmqpFlags {
    #[arg(long, value_name = "NAME", conflicts_with_all = ["exchange", "routing_key"])]
    queue: Option<String>,
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
    #[arg(long, value_name = "KEY")]
    routing_key: Option<String>,
    /// amqp://USER:PASSWORD@HOST:PORT/VHOST [default: the coordinators' own]
    #[arg(long, value_name = "URL")]
    broker: Option<String>,
}

impl From<AmqpFlags> for AmqpAddress {
    fn from(flags: AmqpFlags) -> AmqpAddress {
        AmqpAddress {
            broker: flags.broker.unwrap_or_default(),
            queue: flags.queue.unwrap_or_default(),
            exchange: flags.exchange.unwrap_or_default(),
            routing_key: flags.routing_key,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka and MQTT")]
#[command(group = clap::ArgGroup::new("topic_broker").args(["kafka", "mqtt"]).requires("topic").conflicts_with("AmqpFlags"))]
pub struct TopicFlags {
    /// One or more of Kafka's brokers
    #[arg(long, value_name = "HOST:PORT,…")]
    kafka: Option<String>,
    /// mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
    /// In MQTT, a binding's may have + and #, and an observer's {query} for the query's name
    #[arg(long, value_name = "TOPIC", requires = "topic_broker")]
    topic: Option<String>,
    /// Reach Kafka over TLS
    #[arg(long, requires = "topic_broker")]
    tls: bool,
    /// Trust this authority for the broker's TLS [default: the system's]
    #[arg(long, value_name = "FILE", requires = "topic_broker")]
    broker_ca: Option<PathBuf>,
    /// Log in to the broker as this user
    #[arg(long, value_name = "NAME", requires = "topic_broker")]
    broker_user: Option<String>,
    /// A file with that user's password; GRIDTIDE_BROKER_PASSWORD may hold the password itself
    #[arg(long, value_name = "FILE", requires = "broker_user")]
    broker_password_file: Option<PathBuf>,
    /// How to log in to Kafka [default: plain]
    #[arg(long, value_name = "MECHANISM", requires = "broker_user", ignore_case = true, value_parser = mechanism_parser())]
    sasl: Option<SaslMechanism>,
}

fn mechanism_parser() -> impl TypedValueParser<Value = SaslMechanism> {
    PossibleValuesParser::new(SaslMechanism::CHOICES.map(|(word, _)| word)).map(|given| {
        let chosen = SaslMechanism::CHOICES
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(&given));
        chosen.expect("only the listed words get here").1
    })
}

fn read(path: &Path) -> anyhow::Result<String> {
    read_text(File::open(path), MAX_FILE_BYTES).with_context(|| format!("cannot read {}", path.display()))
}

/// Whether a URL names a user, and gives no password.
fn has_user_alone(url: &str) -> bool {
    let login = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    login.is_some_and(|(login, _)| !login.contains(':'))
}

impl TopicFlags {
    /// None if the flags name no topic.
    pub fn address(self) -> anyhow::Result<Option<TopicAddress>> {
        let password = match &self.broker_password_file {
            Some(path) => Some(read(path)?.trim_end_matches(['\r', '\n']).to_owned()),
            None if self.broker_user.is_some() || self.mqtt.as_deref().is_some_and(has_user_alone) => {
                std::env::var(PASSWORD_VARIABLE).ok()
            }
            None => None,
        };
        let choice = TopicChoice {
            kafka: self.kafka,
            mqtt: self.mqtt,
            topic: self.topic,
            tls: self.tls,
            ca_pem: self.broker_ca.as_deref().map(read).transpose()?,
            sasl: self.sasl,
            user: self.broker_user,
            password,
        };
        Ok(choice.into_address().map_err(Usage)?)
    }
}
