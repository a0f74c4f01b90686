//! `/streams/{iri}/bindings`.

use super::answer::{Answer, Message, Url};
use super::call::Call;
use super::connector_answer::ConnectorAnswer;
use super::connectors::{self, TIMES, address, topic_address};
use super::streams;
use gridtide_proto::v1::Binding;
use gridtide_proto::v1::connector::Kind;
use utoipa::ToSchema;

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
#[expect(dead_code, reason = "the values are read through `Fields`")]
struct BindingForm {
    /// The queue to read.
    queue: Option<String>,
    /// The exchange to read.
    exchange: Option<String>,
    /// The key with which the exchange is bound, by default `#`.
    routing_key: Option<String>,
    /// The URL of a broker other than the coordinators' own.
    broker: Option<String>,
    /// Kafka's brokers, as `HOST:PORT,…`.
    kafka: Option<String>,
    /// An MQTT broker's URL.
    mqtt: Option<String>,
    /// The topic in Kafka or MQTT.
    topic: Option<String>,
    /// `true` reaches Kafka over TLS.
    tls: Option<String>,
    /// The authorities to trust for the broker, in PEM.
    broker_ca: Option<String>,
    /// How to log in to Kafka: `plain`, `scram-sha-256` or `scram-sha-512`.
    sasl: Option<String>,
    /// The user to log in to Kafka or MQTT as.
    broker_user: Option<String>,
    /// The password of `brokerUser`.
    broker_password: Option<String>,
    /// Where to begin in Kafka: `earliest`, the default, or `latest`.
    from: Option<String>,
    /// The column for the topics of MQTT's messages, by default `topic`. Empty for none.
    topic_column: Option<String>,
    /// What a message is timed by: `arrival`, `timestamp` or `data`.
    time: Option<String>,
}

/// Feed a stream from a queue, an exchange or a topic
#[utoipa::path(
    post,
    path = "/streams/{iri}/bindings",
    request_body(content(
        (inline(BindingForm) = "application/x-www-form-urlencoded"),
        (inline(BindingForm) = "application/json"),
    )),
    responses((status = 200, description = "Its URL", body = inline(Url))),
)]
pub(super) async fn add(call: Call) -> Answer {
    let fields = call.fields()?.only_of::<BindingForm>()?;
    let stream = streams::find(&call).await?.name;
    let time = fields.choice("time", TIMES)?.unwrap_or_default().into();
    let source = match topic_address(&fields)? {
        Some(topic) => topic.into_binding(),
        None => Binding {
            source: Some(address(&fields)),
            ..Binding::default()
        },
    };
    let binding = Binding {
        stream: stream.clone(),
        time,
        from_latest: fields
            .choice("from", &[("earliest", false), ("latest", true)])?
            .unwrap_or(false),
        topic_column: fields.get("topicColumn").map(str::to_owned),
        ..source
    };
    connectors::add(&call, Kind::Binding(binding), String::new(), "streams", &stream).await
}

/// List a stream's bindings
#[utoipa::path(
    get,
    path = "/streams/{iri}/bindings",
    responses((status = 200, description = "The bindings", body = [ConnectorAnswer])),
)]
pub(super) async fn list(call: Call) -> Answer {
    connectors::list(call).await
}

/// Show a binding
#[utoipa::path(
    get,
    path = "/streams/{iri}/bindings/{id}",
    responses((status = 200, description = "The binding", body = ConnectorAnswer)),
)]
pub(super) async fn show(call: Call) -> Answer {
    connectors::show(call).await
}

/// Remove a binding
#[utoipa::path(delete, path = "/streams/{iri}/bindings/{id}", responses(Message))]
pub(super) async fn delete(call: Call) -> Answer {
    connectors::delete(call).await
}
