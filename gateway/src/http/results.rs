//! `/queries/{name}/results` and `/results`: server-sent events, each with its cursor as its id. For a tied query,
//! the id has its name too.

use super::answer::{Answer, Refusal, bad_request};
use super::call::Call;
use super::event_stream::EventStream;
use super::fields::Fields;
use super::server::MAX_EVENT_STREAMS;
use super::sse::{LAST_EVENT_ID, event, events_response, id_again};
use crate::gateway::acting_for;
use axum::body::Body;
use axum::http::StatusCode;
use futures_util::stream::{self, StreamExt};
use gridtide_client::Code;
use gridtide_display::Follower;
use gridtide_formats::output::{Detail, Messages, Style};
use gridtide_model::{GraphCursor, Zone};
use gridtide_proto::v1::{Start, SubscribeRequest};
use gridtide_proto::{TIED_PREFIX, timestamp};
use std::convert::Infallible;
use std::time::Duration;

const STYLES: [(&str, Style); 3] = [
    ("json", Style::JsonLine),
    ("geojson", Style::Features(Detail::Shapes)),
    ("centres", Style::Features(Detail::Centres)),
];
/// The longest silence on an event stream. Proxies allow a connection to be silent for this long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How long the status waits for a first answer, so that a bad cursor gets a 4xx.
const OPENING: Duration = Duration::from_secs(2);

/// Follow a query's results, after the header Last-Event-ID if that is given
#[utoipa::path(
    get,
    path = "/queries/{name}/results",
    params(
        ("from" = Option<String>, Query, description = "`now`, `start`, a cursor or a time"),
        ("untilCaughtUp" = Option<String>, Query, description = "Ends after the results of all events so far"),
        ("includeEmpty" = Option<String>, Query, description = "Adds evaluations with no rows"),
        ("latest" = Option<String>, Query, description = "Sends only the newest result, for displays"),
        ("format" = Option<String>, Query, description = "`json`, `geojson`, or `centres` for GeoJSON with a point for each region"),
    ),
    responses((status = 200, description = "An event for each result", content_type = "text/event-stream")),
)]
pub(super) async fn subscribe(call: Call) -> Answer {
    let parameters = call.described_parameters()?;
    let last_id = call.header(LAST_EVENT_ID);
    // A time has a dash, and a cursor's digits must not be taken for a date.
    let time = parameters
        .get("from")
        .filter(|from| from.get(4..5) == Some("-") && GraphCursor::parse(from).is_none());
    let time = time.and_then(|text| Zone::default().parse(text));
    let (start, from) = match parameters.get("from") {
        _ if time.is_some() => (Start::Oldest, ""),
        None | Some("now" | "current") => (Start::Now, ""),
        Some("start") => (Start::Oldest, ""),
        Some(cursor) => (Start::Unspecified, cursor),
    };
    let after = last_id.as_deref().filter(|id| !id.is_empty()).unwrap_or(from);
    let query = call.client().query(&call.segment(1)).await?.name;
    let request = SubscribeRequest {
        query,
        start: start.into(),
        after: after.to_owned(),
        from_time: time.map(|time| timestamp(time.0)),
        ..SubscribeRequest::default()
    };
    stream_events(&call, &parameters, request, false).await
}

/// Follow the results of a query that lasts only as long as it is followed
#[utoipa::path(
    get,
    path = "/results",
    params(
        ("query" = Option<String>, Query, description = "The query's text, unless Last-Event-ID is given"),
        ("untilCaughtUp" = Option<String>, Query, description = "Ends after the results of all events so far"),
        ("includeEmpty" = Option<String>, Query, description = "Adds evaluations with no rows"),
        ("latest" = Option<String>, Query, description = "Sends only the newest result, for displays"),
        ("format" = Option<String>, Query, description = "`json`, `geojson`, or `centres` for GeoJSON with a point for each region"),
    ),
    responses((status = 200, description = "An event for each result", content_type = "text/event-stream")),
)]
pub(super) async fn subscribe_tied(call: Call) -> Answer {
    let parameters = call.described_parameters()?;
    let mut request = SubscribeRequest::default();
    request.set_start(Start::Now);
    match call.header(LAST_EVENT_ID).filter(|id| !id.is_empty()) {
        Some(id) => {
            let name_at = id
                .find(TIED_PREFIX)
                .ok_or_else(|| bad_request("Last-Event-ID is not one that this route gave"))?;
            let (cursor, name) = id.split_at(name_at);
            request.after = cursor.to_owned();
            request.query = name.to_owned();
        }
        None => request.text = parameters.required("query")?.to_owned(),
    }
    stream_events(&call, &parameters, request, true).await
}

async fn stream_events(call: &Call, parameters: &Fields, request: SubscribeRequest, wants_name: bool) -> Answer {
    let request = SubscribeRequest {
        until_caught_up: parameters.flag("untilCaughtUp")?,
        include_empty: parameters.flag("includeEmpty")?,
        packed: true,
        ..request
    };
    let Ok(permit) = call.server.event_streams.clone().try_acquire_owned() else {
        let problem = format!("a coordinator serves at most {MAX_EVENT_STREAMS} event streams");
        return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, problem));
    };
    let subscription = acting_for(&call.caller, call.gateway().separate_client()?).subscribe(request);
    let messages = Messages::new(parameters.choice("format", &STYLES)?.unwrap_or(Style::JsonLine));
    let subscription = Follower::new(subscription, call.client(), &messages);
    let mut events = EventStream::new(subscription, messages, parameters.flag("latest")?, wants_name, permit);
    let first = opening_bytes(call, &mut events).await?;
    let rest = stream::unfold(Some(events), async |events| {
        let mut events = events?;
        Some(match events.next(KEEP_ALIVE).await {
            Ok(Some(bytes)) => (bytes, Some(events)),
            Ok(None) => (event("end", "caught up"), None),
            Err(status) => (event("failure", status.message()), None),
        })
    });
    let chunks = stream::iter([first]).chain(rest).map(Ok::<_, Infallible>);
    Ok(events_response(Body::from_stream(chunks)))
}

/// The first bytes of an event stream. They are awaited before the status is sent, so a failure is still a refusal.
async fn opening_bytes(call: &Call, events: &mut EventStream) -> Result<Vec<u8>, Refusal> {
    match events.next(OPENING).await {
        Ok(Some(bytes)) if bytes.starts_with(b"id: ") => Ok(bytes),
        Ok(bytes) => {
            let last_id = id_again(call.header(LAST_EVENT_ID).as_deref().map(str::as_bytes));
            Ok([last_id, bytes.unwrap_or_default()].concat())
        }
        Err(status) if status.code() == Code::OutOfRange => {
            Err(Refusal::new(StatusCode::GONE, status.message().to_owned()))
        }
        Err(status) => Err(status.into()),
    }
}
