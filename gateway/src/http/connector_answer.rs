//! An observer, a binding or a mirror, as a GET shows it.

use super::connectors::TIMES;
use gridtide_language::format_rfc3339;
use gridtide_model::Millis;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::{Connector, ConnectorState};
use gridtide_proto::{Address, timestamp_millis};
use serde::Serialize;
use utoipa::ToSchema;

/// A connector has exactly one of the fields `observer`, `binding` and `mirror`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Connector)]
pub(super) struct ConnectorAnswer {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, value_type = Definition)]
    observer: Option<Definition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, value_type = Definition)]
    binding: Option<Definition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, value_type = Definition)]
    mirror: Option<Definition>,
    #[schema(inline)]
    status: ConnectorStatus,
    messages: u64,
    rejected: u64,
    repeated: u64,
    cursor: Option<String>,
    last_error: Option<String>,
    last_error_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum ConnectorStatus {
    Starting,
    Running,
    Retrying,
}

// The outer `Option` of each field says whether the field applies, and the inner one whether it is set.
/// Where messages come from or go. A field that does not apply is left out, and one that is not set is null.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Definition {
    #[serde(skip_serializing_if = "Option::is_none")]
    broker: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    routing_key: Option<Option<String>>,
    /// Kafka's brokers.
    #[serde(skip_serializing_if = "Option::is_none")]
    kafka: Option<String>,
    /// An MQTT broker's URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    mqtt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    /// An observer's callback, or its queue, exchange or topic in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    client_address: Option<Option<String>>,
    /// What a binding's messages are timed by.
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Option<String>>,
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

impl ConnectorAnswer {
    pub fn of(connector: &Connector) -> ConnectorAnswer {
        let state = match connector.state() {
            ConnectorState::Unspecified | ConnectorState::Starting => ConnectorStatus::Starting,
            ConnectorState::Running => ConnectorStatus::Running,
            ConnectorState::Retrying => ConnectorStatus::Retrying,
        };
        let status = connector.status.clone().unwrap_or_default();
        let last_error_at = status
            .last_error_at
            .map(|time| format_rfc3339(Millis(timestamp_millis(time))));
        let mut answer = ConnectorAnswer {
            id: connector.id.clone(),
            observer: None,
            binding: None,
            mirror: None,
            status: state,
            messages: status.messages,
            rejected: status.rejected,
            repeated: status.repeated,
            cursor: non_empty(&status.cursor),
            last_error: non_empty(&status.last_error),
            last_error_at,
        };
        let mut definition = connector.address().map(Definition::of).unwrap_or_default();
        match &connector.kind {
            Some(Kind::Observer(_)) => {
                let callback = connector.callback_url().map(str::to_owned);
                let at_broker = connector.address().map(|address| address.to_string());
                definition.client_address = Some(callback.or(at_broker));
                answer.observer = Some(definition);
            }
            Some(Kind::Binding(binding)) => {
                let known = TIMES.iter().find(|(_, time)| *time == binding.time());
                definition.time = Some(known.map(|(name, _)| (*name).to_owned()));
                answer.binding = Some(definition);
            }
            Some(Kind::Mirror(_)) => answer.mirror = Some(definition),
            // No route shows a connector of any other kind.
            Some(Kind::HubSubscription(_)) | None => {}
        }
        answer
    }
}

impl Definition {
    fn of(address: Address) -> Definition {
        match address {
            Address::Amqp(amqp) => Definition {
                broker: Some(non_empty(&amqp.broker)),
                queue: Some(non_empty(&amqp.queue)),
                exchange: Some(non_empty(&amqp.exchange)),
                routing_key: Some(amqp.routing_key.clone()),
                ..Definition::default()
            },
            Address::Kafka(kafka) => Definition {
                kafka: Some(address.broker()),
                topic: Some(kafka.topic.clone()),
                ..Definition::default()
            },
            Address::Mqtt(mqtt) => Definition {
                mqtt: Some(address.broker()),
                topic: Some(mqtt.topic.clone()),
                ..Definition::default()
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_proto::v1::observer::Destination;
    use gridtide_proto::v1::{AmqpAddress, Binding, Mirror, Observer};

    const IN_QUEUE: &str = r#""broker":null,"queue":"q","exchange":null,"routingKey":null"#;

    fn queue() -> AmqpAddress {
        AmqpAddress {
            queue: "q".to_owned(),
            ..AmqpAddress::default()
        }
    }

    fn observer(destination: Destination) -> Kind {
        Kind::Observer(Observer {
            destination: Some(destination),
            ..Observer::default()
        })
    }

    #[track_caller]
    fn assert_shown(kind: Kind, definition: &str) {
        let connector = Connector {
            id: "7".to_owned(),
            kind: Some(kind),
            ..Connector::default()
        };
        let counts = r#""status":"STARTING","messages":0,"rejected":0,"repeated":0"#;
        let unset = r#""cursor":null,"lastError":null,"lastErrorAt":null"#;
        assert_eq!(
            serde_json::to_string(&ConnectorAnswer::of(&connector)).unwrap(),
            format!(r#"{{"id":"7",{definition},{counts},{unset}}}"#)
        );
    }

    #[test]
    fn an_observer_has_the_fields_of_a_broker_only_if_it_uses_one() {
        assert_shown(
            observer(Destination::CallbackUrl("http://example.org/".to_owned())),
            r#""observer":{"clientAddress":"http://example.org/"}"#,
        );
        assert_shown(
            observer(Destination::Amqp(queue())),
            &format!(r#""observer":{{{IN_QUEUE},"clientAddress":"queue q"}}"#),
        );
    }

    #[test]
    fn a_binding_has_a_time_even_if_it_is_null_and_a_mirror_has_none() {
        let binding = Binding {
            source: Some(queue()),
            ..Binding::default()
        };
        assert_shown(
            Kind::Binding(binding),
            &format!(r#""binding":{{{IN_QUEUE},"time":null}}"#),
        );
        let mirror = Mirror {
            destination: Some(queue()),
            ..Mirror::default()
        };
        assert_shown(Kind::Mirror(mirror), &format!(r#""mirror":{{{IN_QUEUE}}}"#));
    }
}
