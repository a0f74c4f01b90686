//! A plan in words.

use crate::{can_be_partitioned, follows_events};
use gridtide_language::graph::Emission;
use gridtide_language::sql::SqlQuery;

/// What each role does for `query`.
pub fn explain(query: &SqlQuery) -> String {
    let mut ingest = Vec::new();
    let mut workers = Vec::new();
    for (scan, window) in query.scans.iter().zip(&query.windows) {
        let stream = &query.streams[window.source];
        let described = &scan.described;
        let columns = if scan.columns.is_empty() {
            "only the time".to_owned()
        } else {
            scan.columns.join(", ")
        };
        ingest.push(format!("reads {columns} of `{stream}`"));
        ingest.extend(
            described
                .filter
                .iter()
                .map(|filter| format!("  keeps the events where {filter}")),
        );
        if !described.key.is_empty() {
            ingest.push(format!(
                "  sends each to the owner of its key: {}",
                described.key.join(", ")
            ));
        }
        if scan.latest_by.is_some() {
            ingest.push("  tells every worker which event it replaces".to_owned());
        }
        let figures = if described.aggregates.is_empty() {
            "its events".to_owned()
        } else {
            described.aggregates.join(", ")
        };
        let groups = if described.key.is_empty() {
            "for one group"
        } else {
            "for each key"
        };
        workers.push(format!(
            "hold `{stream}` {}, and {groups} keep {figures}",
            described.window
        ));
    }
    workers.extend(query.steps.iter().cloned());
    let rows = query.limit.map_or("rows".to_owned(), |limit| format!("top {limit}"));
    let merging = if can_be_partitioned(query) {
        workers.push(format!("send the changes to their own {rows}"));
        "merges those in a range tree; "
    } else {
        ""
    };

    let emitted = match query.emission {
        Emission::Whole => format!("the {rows}"),
        Emission::Added => format!("what is added to the {rows}"),
        Emission::Removed => format!("what is removed from the {rows}"),
    };
    let when = if follows_events(query) {
        "after each event that makes a change"
    } else {
        "at each step"
    };
    let placement = if can_be_partitioned(query) {
        "partitioned by key, unless its windows are long or the workers have many queries; every step is incremental"
    } else {
        "on one worker, since it has one group; every step is incremental"
    };
    let sections = [
        ("ingest", ingest),
        ("workers", workers),
        ("coordinator", vec![format!("{merging}emits {emitted} {when}")]),
        ("placement", vec![placement.to_owned()]),
    ];
    let mut lines = Vec::new();
    for (heading, section) in sections {
        lines.push(format!("{heading:13}{}", section.join("\n             ")));
    }
    lines.join("\n")
}
