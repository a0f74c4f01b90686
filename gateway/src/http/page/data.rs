//! What the page shows. `page/types.d.ts` has the same shapes.

use super::map::{drawing, settings_of, streets};
use crate::http::answer::{Answer, found, json};
use crate::http::call::Call;
use gridtide_client::Code;
use gridtide_display::described::{node_json, query_json, stream_json};
use gridtide_display::fit_to_cluster;
use gridtide_language::graph::{is_graph_query, parse_graph_query};
use gridtide_language::sql::is_sql;
use gridtide_language::{QueryError, check_name, format_rfc3339, parse_query_for, stream_of};
use gridtide_model::Millis;
use gridtide_proto::timestamp_millis;
use gridtide_proto::v1::{CellGeometry, Graph, ListQueriesRequest, RejectedEvent, Stream, Table};
use serde_json::{Value, json};
use std::time::Duration;

/// How long the status waits for a cluster that is unavailable. The page should soon say so, and asks again by itself.
const PATIENCE: Duration = Duration::from_secs(1);
const PAGE_SIZE: u32 = 50;

pub(super) async fn status(call: Call) -> Answer {
    let status = call.client().clone().retry_for(PATIENCE).status().await?;
    let node_index = |owner: &String| status.nodes.iter().position(|node| node.id == *owner);
    json(json!({
        "cluster": status.cluster,
        "queries": status.queries,
        "nodes": status.nodes.iter().map(node_json).collect::<Value>(),
        "streams": status.streams.iter().map(stream_json).collect::<Value>(),
        "shard_owners": status.shard_owners.iter().map(node_index).collect::<Value>(),
        "streets": streets(call.gateway()),
        "delay_ms": status.delay.map(|delay| delay.seconds as f64 * 1e3 + f64::from(delay.nanos) / 1e6),
    }))
}

pub(super) async fn activity(call: Call) -> Answer {
    let parameters = call.parameters(&["stream"])?;
    let activity = call.client().activity(parameters.required("stream")?).await?;
    let cells = activity
        .cells
        .iter()
        .map(|cell| json!([cell.x, cell.y, cell.ends, cell.shard]));
    json(json!({
        "geometry": activity.geometry.map(geometry_json),
        "cells": cells.collect::<Value>(),
        "rejected": activity.rejected.iter().map(rejected_json).collect::<Value>(),
    }))
}

fn geometry_json(geometry: CellGeometry) -> Value {
    json!({
        "metres": geometry.metres,
        "side": geometry.side,
        "origin": [geometry.latitude, geometry.longitude],
        "step": [geometry.latitude_step, geometry.longitude_step],
    })
}

fn rejected_json(event: &RejectedEvent) -> Value {
    let as_text = |time| format_rfc3339(Millis(timestamp_millis(time)));
    let reason = event.reason().as_str_name().trim_start_matches("REJECT_REASON_");
    json!({
        "reason": reason.to_lowercase(),
        "arrived_at": event.arrived_at.map(as_text),
        "time": event.time.map(as_text),
        "clock": event.clock.map(as_text),
        "producer": event.producer,
        "detail": event.detail,
    })
}

pub(super) async fn graphs(call: Call) -> Answer {
    let graphs = call.client().graphs().await?;
    let graph_json = |graph: &Graph| json!({"iri": graph.iri, "triples": graph.triples, "bytes": graph.bytes});
    json(graphs.iter().map(graph_json).collect::<Value>())
}

pub(super) async fn queries(call: Call) -> Answer {
    let parameters = call.parameters(&["prefix", "first"])?;
    let request = ListQueriesRequest {
        prefix: parameters.or_empty("prefix"),
        page_size: PAGE_SIZE,
        page_token: parameters.or_empty("first"),
        ..ListQueriesRequest::default()
    };
    let page = call.client().query_page(request).await?;
    let queries: Value = page.queries.iter().map(query_json).collect();
    json(json!({"queries": queries, "next": page.next_page_token}))
}

/// One query with its plan and warnings, or null if no query has the name.
pub(super) async fn query(call: Call) -> Answer {
    let name = call.parameters(&["name"])?.or_empty("name");
    let client = call.client();
    let answers = tokio::try_join!(client.query(&name), client.explain(&name), client.streams());
    let Some((query, plan, streams)) = found(answers)? else {
        return json(Value::Null);
    };
    let mut described = query_json(&query);
    described["plan"] = plan.into();
    described["warnings"] = query.warnings.clone().into();
    described["drawing"] = call
        .gateway()
        .reading
        .run(move || drawing(&query, &streams))
        .await?
        .into();
    json(described)
}

/// What is wrong with a query that is being written, or null. A mistake is no failure of this request.
pub(super) async fn check(call: Call) -> Answer {
    let fields = call.fields()?;
    let name = fields.or_empty("name");
    let text = fields.or_empty("query");
    let client = call.client();
    let graphs = client.graphs().await?;
    let streams = client.streams().await?;
    let tables = client.tables().await?;
    let (is_taken, refusal) = match client.query(&name).await {
        Err(error) if error.code() == Code::PermissionDenied => (false, Some(error.to_string())),
        outcome => (found(outcome)?.is_some(), None),
    };
    let read = move || check_text(&text, &graphs, &streams, &tables);
    if let Err(error) = call.gateway().reading.run(read).await? {
        return json(json!({"line": error.line, "column": error.column, "problem": error.problem}));
    }
    match name_problem(&name, is_taken, refusal) {
        Some(problem) => json(json!({"line": null, "column": null, "problem": problem})),
        None => json(Value::Null),
    }
}

fn check_text(text: &str, graphs: &[Graph], streams: &[Stream], tables: &[Table]) -> Result<(), QueryError> {
    fit_to_cluster(text, streams, tables, &|_| "upload it under Streams first".to_owned())?;
    if is_sql(text) {
        Ok(())
    } else if is_graph_query(text) {
        let exists = |iri: &str| graphs.iter().any(|graph| graph.iri == iri);
        parse_graph_query(text)?.check_statics(exists, |_| "upload it under Streams first".to_owned())
    } else {
        parse_query_for(text, &settings_of(&stream_of(text)?, streams)).map(drop)
    }
}

/// What is wrong with a new query's name. An empty name has not been typed yet, so it is not invalid.
/// `refusal` says why a user may not have the name.
fn name_problem(name: &str, is_taken: bool, refusal: Option<String>) -> Option<String> {
    if name.is_empty() {
        return None;
    }
    if is_taken {
        return Some("a query has this name already".to_owned());
    }
    check_name(name).err().or(refusal)
}
