//! `/queries/{name}/result`: the current result, as one plain answer.

use super::accept::best_offer;
use super::answer::{Answer, Refusal, bad_request, conflict, typed};
use super::call::Call;
use axum::http::StatusCode;
use gridtide_display::{Current, Follower};
use gridtide_formats::output::{Atlas, CsvText, Destination, Detail, Features, Format, Selection, Writer};
use gridtide_proto::MAX_RESPONSE_BYTES;
use gridtide_proto::v1::SubscribeResponse;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

/// Each format's name in `?format=`, and its media type. The first is the default.
const FORMATS: [(&str, &str, Format); 5] = [
    ("json", "application/json", Format::Jsonl),
    ("jsonl", "application/json", Format::Jsonl),
    ("csv", "text/csv; charset=utf-8", Format::Csv(CsvText::Guarded)),
    (
        "geojson",
        "application/geo+json",
        Format::Geojson(Features::Collected, Detail::Shapes),
    ),
    (
        "geojsonl",
        "application/x-ndjson",
        Format::Geojson(Features::OnLines, Detail::Shapes),
    ),
];

/// Show a query's current result
///
/// It is the result after all events that were acknowledged before the request.
#[utoipa::path(
    get,
    path = "/queries/{name}/result",
    params(("format" = Option<String>, Query, description = "`json`, `csv`, `geojson` or `geojsonl`; by default as Accept says")),
    responses((status = 200, description = "The result", content_type = "application/json")),
)]
pub(super) async fn show(call: Call) -> Answer {
    let choices = FORMATS.map(|(name, media_type, format)| (name, (media_type, format)));
    let chosen = call.described_parameters()?.choice("format", &choices)?;
    let (media_type, format) = chosen.unwrap_or_else(|| accepted(&call.accept()));
    let name = call.segment(1);
    let body = Body::default();
    let sink = Writer::new(format, Selection::Final, Destination::Shared(Box::new(body.clone())));
    let mut subscription = Follower::new(call.client().subscribe(Current::request(&name)), call.client(), &sink);
    let mut responses = Vec::new();
    while let Some(response) = subscription.next().await? {
        if !response.gap.is_empty() && response.results.is_empty() {
            return Err(Refusal::new(StatusCode::GONE, response.gap));
        }
        responses.push(response);
    }
    let write = move || write(&responses, subscription.atlas(), sink, body);
    let written = call.gateway().reading.run(write).await?;
    match written.map_err(|error| bad_request(error.to_string()))? {
        Some(body) => Ok(typed(media_type, body)),
        None => Err(conflict(format!(
            "query {name} is paused, and so has no current result"
        ))),
    }
}

/// The format of the media type that an Accept header likes best. Without any of them, it is JSON.
fn accepted(header: &str) -> (&'static str, Format) {
    let best = best_offer(header, &FORMATS, |(_, media_type, _)| media_type);
    let (_, media_type, format) = *best.unwrap_or(&FORMATS[0]);
    (media_type, format)
}

/// The bytes that `sink` writes to `body`. None if the query is paused.
fn write(responses: &[SubscribeResponse], atlas: &Atlas, mut sink: Writer, body: Body) -> io::Result<Option<Vec<u8>>> {
    let mut current = Current::default();
    for response in responses {
        current.take(response, atlas, &mut sink)?;
    }
    let has_result = current.finish(&mut sink)?;
    let bytes = std::mem::take(&mut *body.0.lock().expect("no holder of the lock panics"));
    Ok(has_result.then_some(bytes))
}

/// An answer's bytes. Clones share them.
#[derive(Clone, Default)]
struct Body(Arc<Mutex<Vec<u8>>>);

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut body = self.0.lock().expect("no holder of the lock panics");
        if body.len() + bytes.len() > MAX_RESPONSE_BYTES {
            let problem = format!("the result takes more than {MAX_RESPONSE_BYTES} bytes; give the query a LIMIT");
            return Err(io::Error::other(problem));
        }
        body.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
