//! `/queries/{name}/results` and `/results`: server-sent events, each with its cursor as its id. For a tied query,
//! the id has its name too.

use super::answer::{Answer, Refusal, bad_request, typed};
use super::call::{Call, Fields};
use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use futures_util::stream::{self, StreamExt};
use gridtide_client::{Code, Subscription};
use gridtide_output::{Messages, Style, deliver};
use gridtide_proto::TIED_PREFIX;
use gridtide_proto::v1::{Start, SubscribeRequest, SubscribeResponse};
use serde_json::Value;
use std::convert::Infallible;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

pub(super) const MAX_EVENT_STREAMS: usize = 1024;
pub(super) const PARAMETERS: &[&str] = &["from", "untilCaughtUp", "includeEmpty", "latest"];
pub(super) const TIED_PARAMETERS: &[&str] = &["query", "untilCaughtUp", "includeEmpty", "latest"];
/// Within what proxies allow a connection to be silent.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How long the status waits for a first answer, so that a bad cursor gets a 4xx.
const OPENING: Duration = Duration::from_secs(2);

/// With `latest`, no more than one result is sent in this time.
const FRAME: Duration = Duration::from_millis(200);

struct Follower {
    subscription: Subscription,
    messages: Messages,
    /// Whether to leave out results that a later one overtakes before it can be sent.
    wants_latest: bool,
    wants_name: bool,
    _place: OwnedSemaphorePermit,
}

fn event(name: &str, text: &str) -> Vec<u8> {
    format!("event: {name}\ndata: {}\n\n", Value::from(text)).into_bytes()
}

impl Follower {
    /// Reads on for a frame's time, and leaves the newest results in `response`. Those before are not even unpacked.
    async fn skip_ahead(&mut self, response: &mut SubscribeResponse) -> Result<(), Status> {
        let end = tokio::time::Instant::now() + FRAME;
        // A failure comes again with the next call, after the results before it have been sent.
        while tokio::time::Instant::now() < end
            && let Ok(Ok(Some(next))) = tokio::time::timeout_at(end, self.subscription.next()).await
        {
            if next.baseline.is_none() && next.results.is_empty() && next.packed_results.is_empty() {
                response.cursor = next.cursor;
            } else {
                let SubscribeResponse { query, baseline, .. } = std::mem::replace(response, next);
                deliver(&SubscribeResponse { query, baseline, ..SubscribeResponse::default() }, 0, &mut self.messages)?;
            }
        }
        response.results.drain(..response.results.len().saturating_sub(1));
        Ok(())
    }

    /// The next events, or a comment after `patience`. None at the end that was asked for.
    async fn next(&mut self, patience: Duration) -> Result<Option<Vec<u8>>, Status> {
        let Ok(response) = tokio::time::timeout(patience, self.subscription.next()).await else {
            return Ok(Some(b":\n\n".to_vec()));
        };
        let Some(mut response) = response? else { return Ok(None) };
        if self.wants_latest {
            self.skip_ahead(&mut response).await?;
        }
        deliver(&response, 0, &mut self.messages)?;
        let (mut events, mut messages) = (Vec::new(), self.messages.take());
        messages.drain(..if self.wants_latest { messages.len().saturating_sub(1) } else { 0 });
        let name = if self.wants_name { response.query.as_str() } else { "" };
        for message in &messages {
            // A body is one line, with its line feed.
            events.extend(
                [b"id: ", message.cursor.as_bytes(), name.as_bytes(), b"\ndata: ", &message.body, b"\n"].concat(),
            );
        }
        if !response.gap.is_empty() {
            events.extend(event("gap", &response.gap));
        }
        // With no data it is no event, but a browser resumes from it.
        if messages.last().is_none_or(|last| last.cursor != response.cursor) {
            events.extend(format!("id: {}{name}\n\n", response.cursor).into_bytes());
        }
        Ok(Some(events))
    }
}

pub(super) async fn follow(call: Call) -> Answer {
    let parameters = call.parameters(PARAMETERS)?;
    let (start, after) = match call.header("last-event-id").filter(|id| !id.is_empty()).or(parameters.get("from")) {
        None | Some("now") => (Start::Now, ""),
        Some("start") => (Start::Oldest, ""),
        Some(cursor) => (Start::Unspecified, cursor),
    };
    let query = call.client().query(&call.segment(1)).await?.name;
    let request =
        SubscribeRequest { query, start: start.into(), after: after.to_owned(), ..SubscribeRequest::default() };
    stream_events(&call, &parameters, request, false).await
}

pub(super) async fn follow_tied(call: Call) -> Answer {
    let (parameters, mut request) = (call.parameters(TIED_PARAMETERS)?, SubscribeRequest::default());
    match call.header("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => {
            let name_at =
                id.find(TIED_PREFIX).ok_or_else(|| bad_request("Last-Event-ID is not one that this route gave"))?;
            (request.after, request.query) = (id[..name_at].to_owned(), id[name_at..].to_owned());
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
    let full = |_| {
        Refusal(
            StatusCode::TOO_MANY_REQUESTS,
            format!("a coordinator serves at most {MAX_EVENT_STREAMS} event streams"),
        )
    };
    let mut follower = Follower {
        _place: call.server.event_streams.clone().try_acquire_owned().map_err(full)?,
        subscription: call.gateway().separate_client()?.subscribe(request),
        messages: Messages::new(Style::JsonLine),
        wants_latest: parameters.flag("latest")?,
        wants_name,
    };
    let first = match follower.next(OPENING).await {
        Err(status) if status.code() == Code::OutOfRange => {
            return Err(Refusal(StatusCode::GONE, status.message().to_owned()));
        }
        first => first?,
    };
    let rest = stream::unfold(Some(follower), async |follower| {
        let mut follower = follower?;
        Some(match follower.next(KEEP_ALIVE).await {
            Ok(Some(events)) => (events, Some(follower)),
            Ok(None) => (event("end", "caught up"), None),
            Err(status) => (event("failure", status.message()), None),
        })
    });
    let mut response =
        typed("text/event-stream", Body::from_stream(stream::iter(first).chain(rest).map(Ok::<_, Infallible>)));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    Ok(response)
}
