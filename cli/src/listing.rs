//! Nodes, streams and queries, as tables and as JSON.

use crate::report::{describe_rejected, lateness_warning};
use gridtide_engine::Millis;
use gridtide_language::{format_duration, format_rfc3339};
use gridtide_output::align;
use gridtide_proto::v1::{Node, Query, QueryState, Role, Stream};
use gridtide_proto::{duration_millis, timestamp_millis};
use indicatif::HumanCount;
use serde_json::{Value, json};
use std::io::{self, Write};

/// How much of a query's text a table shows.
const SHOWN_TEXT: usize = 80;

pub fn print(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    lines.into_iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub fn print_json(value: &Value) -> io::Result<()> {
    print([format!("{value:#}")])
}

/// Prints one thing: as JSON, or as a line for each of its fields.
pub fn show(value: &Value, as_json: bool) -> io::Result<()> {
    if as_json {
        return print_json(value);
    }
    let mut rows = Vec::new();
    flatten("", value, &mut rows);
    print(align(&["", ""], &rows, |_| false).into_iter().skip(1))
}

fn flatten(name: &str, value: &Value, rows: &mut Vec<Vec<String>>) {
    let text = |value: &Value| {
        value.as_str().map_or_else(|| if value.is_null() { "-".to_owned() } else { value.to_string() }, one_line)
    };
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(field, value)| flatten(format!("{name} {field}").trim_start(), value, rows))
        }
        Value::Array(items) => rows.push(vec![name.to_owned(), items.iter().map(text).collect::<Vec<_>>().join(", ")]),
        _ => rows.push(vec![name.to_owned(), text(value)]),
    }
}

/// Users' text, with nothing in it that a terminal would act on.
pub fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn node_json(node: &Node) -> Value {
    let Node { id, address, alive, leader, shards, voter, draining, drained, messages, .. } = node;
    json!({
        "id": id, "role": node.role().name(), "address": address, "alive": alive, "leader": leader, "shards": shards,
        "voter": voter, "draining": draining, "drained": drained, "messages": messages,
    })
}

pub fn node_table(nodes: &[Node]) -> Vec<String> {
    let row = |node: &Node| {
        let states =
            [(!node.alive, "dead"), (node.drained, "drained"), (node.draining, "draining"), (node.leader, "leader")];
        let state = states.iter().find(|(applies, _)| *applies).map_or("alive", |(_, state)| state);
        let shards = if node.role() == Role::Worker { node.shards.to_string() } else { String::new() };
        vec![node.id.clone(), node.address.clone(), state.to_owned(), shards]
    };
    align(&["node", "address", "state", "shards"], &nodes.iter().map(row).collect::<Vec<_>>(), |column| column == 3)
}

fn clock(stream: &Stream) -> Option<String> {
    stream.clock.map(|clock| format_rfc3339(Millis(timestamp_millis(clock))))
}

pub fn stream_json(stream: &Stream) -> Value {
    let (settings, rejected) = (stream.settings.clone().unwrap_or_default(), stream.rejected.unwrap_or_default());
    let length = |millis: i64| format_duration(Millis(millis));
    json!({
        "name": stream.name, "position": stream.position, "clock": clock(stream), "accepted": stream.accepted, "held": stream.held,
        "rejected": {"unreadable": rejected.unreadable, "late": rejected.late, "jump": rejected.jump, "future": rejected.future},
        "lateness_needed": rejected.lateness_needed.map(duration_millis).map(length),
        "lag": stream.lag, "leader": Some(&stream.leader).filter(|leader| !leader.is_empty()), "replicas": stream.replicas,
        "log_bytes": stream.log_bytes, "retained_after": stream.retained_after,
        "settings": {
            "grid": settings.grid(), "lacks_fares": settings.lacks_fares(), "lacks_taxi_ids": settings.lacks_taxi_ids(),
            "timezone": settings.timezone(), "time": if settings.stamp_on_arrival() { "arrival" } else { "data" },
            "lateness": length(settings.lateness_millis()), "max_jump": length(settings.max_jump_millis()),
            "idle_timeout": length(settings.idle_timeout_millis()),
            "retain_for": length(settings.retain_for_millis()), "retain_bytes": settings.retain_bytes(),
        },
    })
}

pub fn stream_table(streams: &[Stream]) -> Vec<String> {
    let row = |stream: &Stream| {
        let (accepted, lag) = (HumanCount(stream.accepted).to_string(), HumanCount(stream.lag).to_string());
        let rejected = describe_rejected(&stream.rejected.unwrap_or_default());
        vec![
            stream.name.clone(),
            clock(stream).unwrap_or_else(|| "-".to_owned()),
            accepted,
            lag,
            stream.replicas.len().to_string(),
            rejected,
        ]
    };
    let rows: Vec<_> = streams.iter().map(row).collect();
    align(&["stream", "clock", "accepted", "lag", "copies", "rejected"], &rows, |column| (2..5).contains(&column))
}

pub fn stream_warnings(stream: &Stream) -> impl Iterator<Item = String> {
    let leaderless = stream
        .leader
        .is_empty()
        .then(|| "no ingest node leads it; most of those that hold it must be running".to_owned());
    let late = lateness_warning(&stream.rejected.unwrap_or_default(), stream.accepted);
    leaderless.into_iter().chain(late).map(|warning| format!("stream {}: {warning}", stream.name))
}

fn state(query: &Query) -> &'static str {
    match query.state() {
        QueryState::Starting | QueryState::Unspecified => "starting",
        QueryState::Running => "running",
        QueryState::Paused => "paused",
        QueryState::Failed => "failed",
    }
}

pub fn query_json(query: &Query) -> Value {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    json!({
        "name": query.name, "query": query.text, "streams": query.streams, "into": given(&query.into),
        "state": state(query), "failure": given(&query.failure), "cursor": query.cursor, "lag": query.lag,
        "waits_for": given(&query.waits_for), "earlier_failure": given(&query.earlier_failure),
    })
}

pub fn query_table(queries: &[Query]) -> Vec<String> {
    let row = |query: &Query| {
        let text = console::truncate_str(&one_line(&query.text), SHOWN_TEXT, "…").into_owned();
        vec![query.name.clone(), state(query).to_owned(), HumanCount(query.lag).to_string(), text]
    };
    align(&["name", "state", "lag", "query"], &queries.iter().map(row).collect::<Vec<_>>(), |column| column == 2)
}
