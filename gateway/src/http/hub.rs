//! RabbitHub's routes, in front of the configured broker: `/endpoint/{facet}/{name}` and `/subscribe/{facet}/{name}`.

use super::answer::{Answer, Refusal, bad_request, not_found};
use super::call::Call;
use super::fields::Fields;
use super::server::MAX_VERIFICATIONS;
use crate::amqp::{Line, Purpose, short};
use crate::callbacks::parse_url;
use crate::connectors::{complete, page, retire};
use crate::gateway::Gateway;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use gridtide_model::wall_micros;
use gridtide_proto::timestamp_from_micros;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::{AmqpAddress, HubSubscription, ListConnectorsRequest};
use lapin::{BasicProperties, ExchangeKind};
use tonic::Status;
use url::Url;
use utoipa::ToSchema;

const DEFAULT_LEASE_SECONDS: u64 = 30 * 86_400;
const LONGEST_LEASE_SECONDS: u64 = 100 * 365 * 86_400;

/// Runs `work` on a channel to the broker. The channel is kept for the next request unless `work` fails.
async fn with_line(call: &Call, work: impl AsyncFnOnce(&Line) -> Result<(), Status>) -> Result<(), Status> {
    let line = match call.server.take_idle_line() {
        Some(line) => line,
        None => call.gateway().brokers.open("", Purpose::Publishing).await?,
    };
    work(&line).await?;
    call.server.keep_idle_line(line);
    Ok(())
}

/// The exchange or queue that the path names, with `topic` as its routing key.
fn address(call: &Call, topic: Option<&str>) -> Result<AmqpAddress, Refusal> {
    let name = call.segment(2);
    let base = AmqpAddress {
        routing_key: topic.map(str::to_owned),
        ..AmqpAddress::default()
    };
    match call.segment(1).as_str() {
        "x" => Ok(AmqpAddress { exchange: name, ..base }),
        "q" => Ok(AmqpAddress { queue: name, ..base }),
        _ => Err(not_found("the facet is x for an exchange, or q for a queue".to_owned())),
    }
}

/// Make an exchange (x) or a queue (q) on the broker
#[utoipa::path(
    put,
    path = "/endpoint/{facet}/{name}",
    params(("amqp.exchange_type" = Option<String>, Query, description = "`fanout`, `direct`, `topic` or `headers`")),
    responses(
        (status = 201, description = "It was made"),
        (status = 204, description = "It exists"),
    ),
)]
pub(super) async fn create(call: Call) -> Answer {
    let kinds = [
        ("fanout", &ExchangeKind::Fanout),
        ("direct", &ExchangeKind::Direct),
        ("topic", &ExchangeKind::Topic),
        ("headers", &ExchangeKind::Headers),
    ];
    let kind = call
        .fields()?
        .choice("amqp.exchange_type", &kinds)?
        .map_or(ExchangeKind::Fanout, Clone::clone);
    let is_new = call.gateway().brokers.ensure(&address(&call, None)?, kind).await?;
    let status = if is_new {
        StatusCode::CREATED
    } else {
        StatusCode::NO_CONTENT
    };
    Ok(status.into_response())
}

/// Delete an exchange or a queue, with its subscriptions
#[utoipa::path(delete, path = "/endpoint/{facet}/{name}", responses((status = 204, description = "It is gone")))]
pub(super) async fn delete(call: Call) -> Answer {
    let address = address(&call, None)?;
    with_line(&call, async |line| {
        line.find(&address).await?;
        line.delete(&address).await
    })
    .await?;
    let is_deleted = |source: &AmqpAddress| source.queue == address.queue && source.exchange == address.exchange;
    let reads_deleted = |subscription: &HubSubscription| subscription.source.as_ref().is_some_and(is_deleted);
    unsubscribe(call.gateway(), reads_deleted).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Publish a message
#[utoipa::path(
    post,
    path = "/endpoint/{facet}/{name}",
    params(("hub.topic" = Option<String>, Query, description = "The routing key")),
    request_body(content = String, description = "The message"),
    responses((status = 202, description = "The broker has it")),
)]
pub(super) async fn publish(call: Call) -> Answer {
    let address = address(&call, call.all_parameters()?.get("hub.topic"))?;
    let mut properties = BasicProperties::default();
    if let Some(content_type) = call.header("content-type") {
        let content_type = short(&content_type).map_err(|_| bad_request("a content type has at most 255 bytes"))?;
        properties = properties.with_content_type(content_type);
    }
    with_line(&call, async |line| {
        line.publish(&address, vec![(properties, &call.body[..])]).await
    })
    .await?;
    Ok(StatusCode::ACCEPTED.into_response())
}

async fn unsubscribe(gateway: &Gateway, is_meant: impl Fn(&HubSubscription) -> bool) -> Result<(), Status> {
    let mut request = ListConnectorsRequest::default();
    loop {
        let page = page(&request, &gateway.client).await?;
        for connector in page.connectors {
            if matches!(&connector.kind, Some(Kind::HubSubscription(subscription)) if is_meant(subscription)) {
                retire(&connector.id, &gateway.client).await?;
            }
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(());
        }
    }
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "the values are read through `Fields`")]
struct SubscriptionForm {
    /// `subscribe` or `unsubscribe`.
    #[schema(rename = "hub.mode")]
    mode: Option<String>,
    /// The URL that messages are posted to.
    #[schema(rename = "hub.callback")]
    callback: Option<String>,
    /// The routing key.
    #[schema(rename = "hub.topic")]
    topic: Option<String>,
    /// `sync` to answer only once the callback is verified, or `async`.
    #[schema(rename = "hub.verify")]
    verify: Option<String>,
    /// Text that is passed to the callback when it is verified.
    #[schema(rename = "hub.verify_token")]
    verify_token: Option<String>,
    /// How long the subscription lasts, by default 30 days.
    #[schema(rename = "hub.lease_seconds")]
    lease_seconds: Option<String>,
}

/// The field `hub.mode`.
#[derive(Clone, Copy)]
enum Mode {
    Subscribe,
    Unsubscribe,
}

impl Mode {
    fn of(fields: &Fields) -> Result<Mode, Refusal> {
        let choices = [Mode::Subscribe, Mode::Unsubscribe].map(|mode| (mode.name(), mode));
        let mode = fields.choice("hub.mode", &choices)?;
        mode.ok_or_else(|| bad_request("the field hub.mode is missing"))
    }

    fn name(self) -> &'static str {
        match self {
            Mode::Subscribe => "subscribe",
            Mode::Unsubscribe => "unsubscribe",
        }
    }
}

/// The field `hub.verify`: whether the answer waits until the callback is verified.
#[derive(PartialEq)]
enum Verification {
    Sync,
    Async,
}

impl Verification {
    /// The first known word among those that the request lists.
    fn of(fields: &Fields) -> Result<Verification, Refusal> {
        for word in fields.all("hub.verify").flat_map(|words| words.split(',')) {
            match word.trim() {
                "sync" => return Ok(Verification::Sync),
                "async" => return Ok(Verification::Async),
                _ => {}
            }
        }
        Err(bad_request("hub.verify is sync or async"))
    }
}

fn lease_seconds(fields: &Fields) -> Result<u64, Refusal> {
    let Some(given) = fields.non_empty("hub.lease_seconds") else {
        return Ok(DEFAULT_LEASE_SECONDS);
    };
    match given.parse::<u64>() {
        Ok(seconds) if seconds > 0 => Ok(seconds.min(LONGEST_LEASE_SECONDS)),
        _ => Err(bad_request("hub.lease_seconds is a whole number above 0")),
    }
}

/// A change to a subscription, which its callback is asked to confirm.
struct Intent {
    mode: Mode,
    subscription: HubSubscription,
    lease_seconds: u64,
    token: Option<String>,
}

impl Intent {
    fn verification_url(&self, challenge: &str) -> Result<Url, Status> {
        let topic = self.subscription.source.as_ref().map_or("", AmqpAddress::routing_key);
        let mut url = parse_url(&self.subscription.callback_url)?;
        url.query_pairs_mut()
            .append_pair("hub.mode", self.mode.name())
            .append_pair("hub.topic", topic)
            .append_pair("hub.challenge", challenge)
            .append_pair("hub.lease_seconds", &self.lease_seconds.to_string());
        if let Some(token) = &self.token {
            url.query_pairs_mut().append_pair("hub.verify_token", token);
        }
        Ok(url)
    }

    async fn verify(&self, gateway: &Gateway) -> Result<(), Status> {
        let challenge = format!("{:032x}", rand::random::<u128>());
        let url = self.verification_url(&challenge)?;
        let failed = |cause: &str| Status::invalid_argument(format!("the verification failed: {cause}"));
        let answer = gateway
            .callbacks
            .get(url)
            .await
            .map_err(|status| failed(status.message()))?;
        if answer.trim_ascii() == challenge.as_bytes() {
            Ok(())
        } else {
            Err(failed("the callback's answer is not hub.challenge"))
        }
    }

    async fn carry_out(self, gateway: &Gateway) -> Result<(), Status> {
        self.verify(gateway).await?;
        match self.mode {
            Mode::Subscribe => {
                let lease_ends = timestamp_from_micros(wall_micros() + self.lease_seconds as i64 * 1_000_000);
                let subscription = HubSubscription {
                    lease_ends: Some(lease_ends),
                    ..self.subscription
                };
                gateway
                    .add(Kind::HubSubscription(subscription), String::new(), &gateway.client)
                    .await?;
                Ok(())
            }
            Mode::Unsubscribe => {
                let meant = &self.subscription;
                let is_meant =
                    |known: &HubSubscription| known.source == meant.source && known.callback_url == meant.callback_url;
                unsubscribe(gateway, is_meant).await
            }
        }
    }
}

/// Subscribe or unsubscribe a callback
#[utoipa::path(
    post,
    path = "/subscribe/{facet}/{name}",
    request_body(content(
        (inline(SubscriptionForm) = "application/x-www-form-urlencoded"),
        (inline(SubscriptionForm) = "application/json"),
    )),
    responses(
        (status = 202, description = "It will be verified"),
        (status = 204, description = "It is verified and done"),
    ),
)]
pub(super) async fn subscribe(call: Call) -> Answer {
    let fields = call.fields()?;
    let mode = Mode::of(&fields)?;
    let verification = Verification::of(&fields)?;
    let lease_seconds = lease_seconds(&fields)?;
    let source = address(&call, Some(fields.required("hub.topic")?))?;
    let callback_url = fields.required("hub.callback")?.trim().to_owned();
    let subscription = HubSubscription {
        source: Some(source.clone()),
        callback_url,
        lease_ends: None,
    };
    complete(Kind::HubSubscription(subscription.clone()))?;
    let callback = parse_url(&subscription.callback_url)?;
    call.gateway().destinations.check(&callback).await?;
    with_line(&call, async |line| line.find(&source).await).await?;

    let Ok(permit) = call.server.verifications.clone().try_acquire_owned() else {
        let problem = format!("{MAX_VERIFICATIONS} verifications are under way; send again");
        return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, problem));
    };
    let gateway = call.server.gateway.clone();
    let intent = Intent {
        mode,
        subscription,
        lease_seconds,
        token: fields.get("hub.verify_token").map(str::to_owned),
    };
    if verification == Verification::Sync {
        intent.carry_out(&gateway).await?;
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    tokio::spawn(async move {
        if let Err(status) = intent.carry_out(&gateway).await {
            tracing::warn!("a subscription to {source} was not changed: {}", status.message());
        }
        drop(permit);
    });
    Ok(StatusCode::ACCEPTED.into_response())
}
