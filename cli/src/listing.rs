//! Nodes, streams and queries, as tables.

use crate::report::{describe_rejected, lateness_warning};
use gridtide_display::described::{clock, state};
use gridtide_formats::output::align;
use gridtide_proto::v1::{Node, Query, Role, Stream};
use indicatif::HumanCount;
use serde_json::Value;
use std::io::{self, Write};

/// How much of a query's text a table shows.
const SHOWN_TEXT: usize = 80;

pub fn print(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    lines
        .into_iter()
        .try_for_each(|line| writeln!(out, "{line}"))
        .and_then(|()| out.flush())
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

/// A value on one line. An object in a list, such as a column, is its values.
fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => one_line(text),
        Value::Object(fields) => fields.values().map(text).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

fn flatten(name: &str, value: &Value, rows: &mut Vec<Vec<String>>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(field, value)| flatten(format!("{name} {field}").trim_start(), value, rows)),
        Value::Array(items) => rows.push(vec![
            name.to_owned(),
            items.iter().map(text).collect::<Vec<_>>().join(", "),
        ]),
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

pub fn node_table(nodes: &[Node]) -> Vec<String> {
    let row = |node: &Node| {
        let states = [
            (!node.alive, "dead"),
            (node.drained, "drained"),
            (node.draining, "draining"),
            (node.leader, "leader"),
            (node.role() == Role::Coordinator && !node.voter, "non-voting"),
        ];
        let state = states
            .iter()
            .find(|(applies, _)| *applies)
            .map_or("alive", |(_, state)| state);
        let shards = if node.role() == Role::Worker {
            node.shards.to_string()
        } else {
            String::new()
        };
        vec![
            node.id.clone(),
            node.address.clone(),
            node.version.clone(),
            state.to_owned(),
            shards,
        ]
    };
    align(
        &["node", "address", "version", "state", "shards"],
        &nodes.iter().map(row).collect::<Vec<_>>(),
        |column| column == 4,
    )
}

pub fn stream_table(streams: &[Stream]) -> Vec<String> {
    let row = |stream: &Stream| {
        let accepted = HumanCount(stream.accepted).to_string();
        let lag = HumanCount(stream.lag).to_string();
        let rejected = describe_rejected(&stream.rejected.unwrap_or_default().into());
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
    align(
        &["stream", "clock", "accepted", "lag", "copies", "rejected"],
        &rows,
        |column| (2..5).contains(&column),
    )
}

pub fn stream_warnings(stream: &Stream) -> impl Iterator<Item = String> {
    let leaderless = stream
        .leader
        .is_empty()
        .then(|| "no ingest node leads it; most of those that hold it must be running".to_owned());
    let late = lateness_warning(&stream.rejected.unwrap_or_default().into(), stream.accepted);
    leaderless
        .into_iter()
        .chain(late)
        .map(|warning| format!("stream {}: {warning}", stream.name))
}

pub fn query_row(query: &Query) -> Vec<String> {
    let text = console::truncate_str(&one_line(&query.text), SHOWN_TEXT, "…").into_owned();
    vec![
        query.name.clone(),
        state(query).to_owned(),
        HumanCount(query.lag).to_string(),
        text,
    ]
}

pub fn query_table(rows: &[Vec<String>]) -> Vec<String> {
    align(&["name", "state", "lag", "query"], rows, |column| column == 2)
}
