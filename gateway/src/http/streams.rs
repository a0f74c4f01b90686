//! `/streams`.

use super::answer::{Answer, Refusal, bad_request, conflict, found, json, not_found};
use super::call::Call;
use crate::events;
use crate::feeder::{fit_stream, time_stream};
use gridtide_engine::TripBatch;
use gridtide_language::Zone;
use gridtide_proto::v1::{Boundary, ListConnectorsRequest, Stream, StreamSettings};
use serde_json::{Value, json};

fn describe(stream: &Stream) -> Value {
    json!({"streamIRI": stream.name, "status": "RUNNING"})
}

pub(super) async fn find(call: &Call) -> Result<Stream, Refusal> {
    let name = call.stream()?;
    let stream = found(call.client().stream(&name).await)?.filter(|stream| !stream.is_leaving);
    stream.ok_or_else(|| not_found(format!("there is no stream {name}; PUT it first")))
}

pub(super) async fn list(call: Call) -> Answer {
    json(call.client().streams().await?.iter().filter(|stream| !stream.is_leaving).map(describe).collect::<Value>())
}

pub(super) async fn show(call: Call) -> Answer {
    json(describe(&find(&call).await?))
}

pub(super) async fn put(call: Call) -> Answer {
    let (name, client) = (call.stream()?, call.client());
    let by_arrival = call.parameters(&["time"])?.choice("time", &[("arrival", true), ("data", false)])?;
    let known = found(client.stream(&name).await)?;
    if known.as_ref().is_some_and(|stream| stream.is_created) {
        return Err(conflict(format!("stream {name} is registered already")));
    }
    let is_blank = known.is_none_or(|stream| stream.accepted + stream.held == 0);
    // Its clock starts now, so that a query over several streams does not wait for a quiet one.
    if let Some(by_arrival) = by_arrival.or(is_blank.then_some(true)) {
        time_stream(client, &name, by_arrival).await?;
    }
    client.create_stream(&name, StreamSettings::default()).await?;
    json(format!("stream {name} is registered"))
}

pub(super) async fn delete(call: Call) -> Answer {
    let (name, client) = (find(&call).await?.name, call.client());
    for connector in client.connectors(ListConnectorsRequest { stream: name.clone(), ..Default::default() }).await? {
        call.gateway().retire(&connector.id).await?;
    }
    client.remove_stream_when_unused(&name).await?;
    json(format!("stream {name} is unregistered"))
}

pub(super) async fn feed(call: Call) -> Answer {
    let ends = call.parameters(&["end"])?.flag("end")?;
    let (stream, text, gateway) = (find(&call).await?, call.text()?, call.gateway());
    let zone = Zone::named(stream.settings.as_ref().map_or("UTC", StreamSettings::timezone)).map_err(bad_request)?;
    let events = match text.trim() {
        "" if ends => TripBatch::default(),
        "" => return Err(bad_request("the body is empty; send RDF, or trips as CSV")),
        _ => gateway
            .aside(move || events::read(&text, &zone, &rand::random::<[u8; 16]>()))
            .await?
            .map_err(bad_request)?,
    };
    fit_stream(&gateway.client, &stream, &events).await?;
    let boundary = if ends { Boundary::EndOfInput } else { Boundary::Unspecified };
    let rejections = gateway.feeder.publish(&gateway.client, &stream.name, &events, boundary).await?;
    let (name, taken) = (stream.name, events.len() - rejections.len());
    let taken = format!("stream {name} took {taken} event{}", if taken == 1 { "" } else { "s" });
    match rejections.first() {
        None => json(taken),
        Some(first) => Err(conflict(format!(
            "{taken} and rejected {}, first event {}: {}",
            rejections.len(),
            first.offset + 1,
            events::explain(first)
        ))),
    }
}
