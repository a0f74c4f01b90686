//! A plan in words.

use crate::{can_be_partitioned, follows_events};
use gridtide_language::format_duration;
use gridtide_language::graph::Emission;
use gridtide_language::sql::{Crossings, Lookup, Route, Scan, SqlQuery};
use gridtide_model::Millis;

/// What each role does for `query`.
pub fn explain(query: &SqlQuery) -> String {
    let mut ingest = Vec::new();
    let mut workers = Vec::new();
    for (scan, window) in query.scans.iter().zip(&query.windows) {
        let stream = &query.streams[window.source];
        ingest.extend(on_ingest(scan, stream));
        workers.extend(on_workers(scan, stream));
    }
    let (workers, coordinator, placement) = match &query.crossings {
        Some(crossings) => (
            crossings_on_workers(crossings, &query.tables[0].name),
            "puts the workers' results in order, and emits them".to_owned(),
            "partitioned by key, unless the workers have many queries; each has all the regions".to_owned(),
        ),
        None => {
            workers.extend(query.steps.iter().cloned());
            if can_be_partitioned(query) {
                workers.push(format!("send the changes to their own {}", rows_of(query)));
            }
            (workers, on_coordinator(query), placement(query))
        }
    };
    let sections = [
        ("ingest", ingest),
        ("workers", workers),
        ("coordinator", vec![coordinator]),
        ("placement", vec![placement]),
    ];
    let mut lines = Vec::new();
    for (heading, section) in sections {
        lines.push(format!("{heading:13}{}", section.join("\n             ")));
    }
    lines.join("\n")
}

fn on_ingest(scan: &Scan, stream: &str) -> Vec<String> {
    let described = &scan.described;
    let columns = if scan.columns.is_empty() {
        "only the time".to_owned()
    } else {
        scan.columns.join(", ")
    };
    let mut lines = vec![format!("reads {columns} of `{stream}`")];
    if let Some(filter) = &described.filter
        && scan.filter.is_some()
    {
        let extent = if scan.joins.is_some() {
            ", as far as that needs no table"
        } else {
            ""
        };
        lines.push(format!("  keeps the events where {filter}{extent}"));
    }
    let key = described.key.join(", ");
    match &scan.route {
        Route::ToAll => lines.push("  sends each to every worker".to_owned()),
        Route::ByKey if !key.is_empty() => lines.push(format!("  sends each to the owner of its key: {key}")),
        Route::ByParts(parts) if !parts.is_empty() => lines.push(format!(
            "  sends each to the owner of what needs no table in its key: {key}"
        )),
        Route::ByKey | Route::ByParts(_) => {}
    }
    if scan.latest_by.is_some() {
        lines.push("  tells every worker which event it replaces".to_owned());
    }
    lines
}

fn on_workers(scan: &Scan, stream: &str) -> Vec<String> {
    let described = &scan.described;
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
    let mut lines = vec![format!(
        "hold `{stream}` {}, and {groups} keep {figures}",
        described.window
    )];
    for (join, text) in scan.joins.iter().flat_map(|joins| &joins.tables).zip(&described.joins) {
        let index = match join.lookup {
            Lookup::Equal { .. } => "a hash table",
            Lookup::Place { .. } => "a cover of cells",
            Lookup::Near { .. } => "a cover of cells over the circles",
        };
        lines.push(format!(
            "  find the rows of table {} through {index}: {text}",
            join.table
        ));
    }
    lines
}

fn crossings_on_workers(crossings: &Crossings, table: &str) -> Vec<String> {
    let [dwell, forget] = [crossings.dwell, crossings.forget].map(format_duration);
    let days = crossings.memory().0 as f64 / Millis::days(1).0 as f64;
    vec![
        format!("find the regions of table {table} that cover each position, through a cover of cells"),
        format!("keep each key's regions, and report a crossing once the key has stayed on the other side for {dwell}"),
        format!("forget a key after {forget} of silence; the log keeps {days:.1} days for that"),
    ]
}

fn rows_of(query: &SqlQuery) -> String {
    query.limit.map_or("rows".to_owned(), |limit| format!("top {limit}"))
}

fn on_coordinator(query: &SqlQuery) -> String {
    let merging = if can_be_partitioned(query) {
        "merges those in a range tree; "
    } else {
        ""
    };
    let rows = rows_of(query);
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
    format!("{merging}emits {emitted} {when}")
}

fn placement(query: &SqlQuery) -> String {
    let place = if can_be_partitioned(query) {
        "partitioned by key, unless its windows are long or the workers have many queries"
    } else if query.key_width == 0 {
        "on one worker, since it has one group"
    } else {
        "on one worker, since only a table tells an event's group"
    };
    format!("{place}; every step is incremental")
}
