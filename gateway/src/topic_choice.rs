//! A topic in Kafka or MQTT, as flags and forms give it.

use crate::mqtt;
use gridtide_proto::v1::observer::Destination;
use gridtide_proto::v1::{Binding, KafkaAddress, KafkaLogin, MqttAddress, SaslMechanism};

/// What a user has said of a topic and its broker. Anything may be left out.
#[derive(Default, PartialEq)]
pub struct TopicChoice {
    /// Brokers with commas between them.
    pub kafka: Option<String>,
    /// A broker's URL.
    pub mqtt: Option<String>,
    pub topic: Option<String>,
    pub tls: bool,
    pub ca_pem: Option<String>,
    pub sasl: Option<SaslMechanism>,
    pub user: Option<String>,
    pub password: Option<String>,
}

pub enum TopicAddress {
    Kafka(KafkaAddress),
    Mqtt(MqttAddress),
}

impl TopicChoice {
    /// None if nothing was said. The cluster checks the address itself.
    pub fn into_address(mut self) -> Result<Option<TopicAddress>, String> {
        if self == TopicChoice::default() {
            return Ok(None);
        }
        let address = match (self.kafka.take(), self.mqtt.take(), self.topic.take()) {
            (Some(brokers), None, Some(topic)) => TopicAddress::Kafka(self.in_kafka(&brokers, topic)),
            (None, Some(url), Some(topic)) => TopicAddress::Mqtt(self.in_mqtt(&url, topic)?),
            _ => return Err("give a topic, and either kafka or mqtt".to_owned()),
        };
        Ok(Some(address))
    }

    fn in_kafka(self, brokers: &str, topic: String) -> KafkaAddress {
        let has_login = self.sasl.is_some() || self.user.is_some() || self.password.is_some();
        let login = has_login.then(|| KafkaLogin {
            mechanism: self.sasl.unwrap_or_default().into(),
            user: self.user.unwrap_or_default(),
            password: self.password.unwrap_or_default(),
        });
        let brokers = brokers.split(',').map(str::trim).filter(|broker| !broker.is_empty());
        KafkaAddress {
            brokers: brokers.map(str::to_owned).collect(),
            topic,
            tls: self.tls,
            ca_pem: self.ca_pem.unwrap_or_default(),
            login,
        }
    }

    fn in_mqtt(self, url: &str, topic: String) -> Result<MqttAddress, String> {
        if self.tls || self.sasl.is_some() {
            return Err(
                "tls and sasl are for Kafka; for MQTT over TLS, give a URL that begins with mqtts://".to_owned(),
            );
        }
        Ok(MqttAddress {
            broker: mqtt::url_with_login(url, self.user.as_deref(), self.password.as_deref())?,
            topic,
            ca_pem: self.ca_pem.unwrap_or_default(),
        })
    }
}

impl TopicAddress {
    pub fn into_destination(self) -> Destination {
        match self {
            TopicAddress::Kafka(address) => Destination::Kafka(address),
            TopicAddress::Mqtt(address) => Destination::Mqtt(address),
        }
    }

    /// A binding that has only its source.
    pub fn into_binding(self) -> Binding {
        let mut binding = Binding::default();
        match self {
            TopicAddress::Kafka(address) => binding.kafka = Some(address),
            TopicAddress::Mqtt(address) => binding.mqtt = Some(address),
        }
        binding
    }
}
