//! `/queries/{name}/observers`.

use super::answer::{Answer, Message, Refusal, Url, bad_request};
use super::call::Call;
use super::connector_answer::ConnectorAnswer;
use super::connectors::{self, ADDRESS_FIELDS, address, topic_address};
use super::fields::Fields;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::observer::Destination;
use gridtide_proto::v1::{AmqpAddress, Observer};
use utoipa::ToSchema;

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
#[expect(dead_code, reason = "the values are read through `Fields`")]
struct ObserverForm {
    /// The URL that results are posted to.
    callback_url: Option<String>,
    /// The exchange to publish to.
    exchange: Option<String>,
    /// The routing key to publish with.
    routing_key: Option<String>,
    /// The queue to publish to.
    queue: Option<String>,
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
    /// Where to begin: `now`, `start` or a cursor.
    from: Option<String>,
    /// `true` leaves out evaluations with no rows.
    skip_empty: Option<String>,
}

/// The request's body, if the body is a URL and not a form.
pub(super) fn bare_callback(call: &Call) -> Result<Option<String>, Refusal> {
    let text = call.text()?;
    let scheme = text.trim_start().split_once("://").map(|(scheme, _)| scheme);
    let is_url = scheme.is_some_and(|scheme| scheme.bytes().all(|byte| byte.is_ascii_alphabetic()));
    Ok(is_url.then_some(text))
}

/// Add an observer
///
/// In place of a name, `PREFIX*` observes all queries whose names begin so.
#[utoipa::path(
    post,
    path = "/queries/{name}/observers",
    request_body(content(
        (inline(ObserverForm) = "application/x-www-form-urlencoded"),
        (inline(ObserverForm) = "application/json"),
    )),
    responses((status = 200, description = "Its URL", body = inline(Url))),
)]
pub(super) async fn add(call: Call) -> Answer {
    let query = call.segment(1);
    let bare = bare_callback(&call)?;
    let mut fields = if bare.is_some() {
        Fields::default()
    } else {
        call.fields()?
    };
    let callback = bare.or(fields.get("callbackUrl").map(str::to_owned));
    // Old clients may send more fields with their callback.
    let mut topic = None;
    if callback.is_none() {
        fields = fields.only_of::<ObserverForm>()?;
        topic = topic_address(&fields)?;
    }
    let destination = match (callback, topic) {
        (None, Some(topic)) => topic.into_destination(),
        (Some(url), _) if address(&fields) == AmqpAddress::default() => Destination::CallbackUrl(url),
        (None, None) if ADDRESS_FIELDS.iter().any(|name| fields.get(name).is_some()) => {
            Destination::Amqp(address(&fields))
        }
        _ => {
            return Err(bad_request(
                "give one of a callback's URL, exchange=, queue=, kafka=, mqtt=, action=pause and action=restart",
            ));
        }
    };
    let observer = Observer {
        query: query.clone(),
        destination: Some(destination),
        skip_empty: fields.flag("skipEmpty")?,
    };
    connectors::add(
        &call,
        Kind::Observer(observer),
        fields.or_empty("from"),
        "queries",
        &query,
    )
    .await
}

/// List a query's observers
#[utoipa::path(
    get,
    path = "/queries/{name}/observers",
    responses((status = 200, description = "The observers", body = [ConnectorAnswer])),
)]
pub(super) async fn list(call: Call) -> Answer {
    connectors::list(call).await
}

/// Show an observer
#[utoipa::path(
    get,
    path = "/queries/{name}/observers/{id}",
    responses((status = 200, description = "The observer", body = ConnectorAnswer)),
)]
pub(super) async fn show(call: Call) -> Answer {
    connectors::show(call).await
}

/// Remove an observer
#[utoipa::path(delete, path = "/queries/{name}/observers/{id}", responses(Message))]
pub(super) async fn delete(call: Call) -> Answer {
    connectors::delete(call).await
}
