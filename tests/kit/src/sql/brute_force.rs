//! SQL by its definition: at each instant, every window is evaluated from nothing.

use super::events::{Row, Value};
use super::queries::{Extent, Join, Query, Scan};
use super::tables::{self, Versions, version_at};
use gridtide_model::{GraphResult, Millis, ResultKind};
use gridtide_rdf::{Plain, Table};
use std::cmp::Ordering;

type Rows = Vec<Vec<Value>>;

/// A result's time and its rows.
pub type Shown = (Millis, Rows);

/// The engine's results in the form of [`results`].
pub fn shown(results: &[GraphResult]) -> Vec<Shown> {
    let of_result = |result: &GraphResult| {
        let table = Table::decode(&result.table).expect("a result is a table");
        let value = |cell: &u32| match Plain::of(table.term(*cell)) {
            Plain::Boolean(truth) => Value::Boolean(truth),
            Plain::Text(text) => Value::Text(text.to_owned()),
            other => Value::of_number(other.to_f64()),
        };
        (
            result.cursor.time,
            table.rows().map(|row| row.iter().map(value).collect()).collect(),
        )
    };
    results
        .iter()
        .filter(|result| result.kind == ResultKind::Shown)
        .map(of_result)
        .collect()
}

#[derive(Clone, Copy)]
struct Instant {
    time: i64,
    /// For an instant that an event makes: how many events there are up to it.
    events: Option<usize>,
}

/// The results of a query whose streams have these rows, and then end.
pub fn results(query: &Query, streams: &[Vec<Row>]) -> Vec<Shown> {
    results_with_table(query, streams, &[])
}

/// As [`results`]. With several versions of the table, the query must have one stream.
pub fn results_with_table(query: &Query, streams: &[Vec<Row>], versions: &Versions) -> Vec<Shown> {
    let has_step = !matches!(query.scans[0].extent, Extent::Time { step: None, .. });
    let mut results = Vec::new();
    let mut before = Rows::new();
    let mut was_empty = true;
    for instant in instants(query, streams) {
        let windows: Vec<Vec<&Row>> = query
            .scans
            .iter()
            .map(|scan| window(scan, &streams[scan.stream], instant))
            .collect();
        let is_empty = windows.iter().all(Vec::is_empty);
        // While all windows stay empty, there are no instants.
        if std::mem::replace(&mut was_empty, is_empty) && is_empty {
            continue;
        }
        // An instant sees the table that the event which causes it sees.
        let cause = instant
            .events
            .map_or(streams[0].partition_point(|row| row.time.0 < instant.time), |count| {
                count - 1
            });
        let rows = evaluate(query, &windows, version_at(versions, cause));
        let emitted = match query.emission {
            "ISTREAM" => Some(without(&rows, &before)).filter(|added| !added.is_empty()),
            "DSTREAM" => Some(without(&before, &rows)).filter(|removed| !removed.is_empty()),
            _ if has_step => (!rows.is_empty() || !before.is_empty()).then(|| rows.clone()),
            _ => (rows != before).then(|| rows.clone()),
        };
        results.extend(emitted.map(|emitted| (Millis(instant.time), emitted)));
        before = rows;
    }
    results
}

fn instants(query: &Query, streams: &[Vec<Row>]) -> Vec<Instant> {
    let every = match query.scans[0].extent {
        Extent::Time { step: Some(step), .. } => {
            let times = || streams.iter().flatten().map(|row| row.time.0);
            let steps = times().min().unwrap_or(0) / step + 1..=times().max().unwrap_or(-step) / step + 1;
            return steps
                .map(|number| Instant {
                    time: number * step,
                    events: None,
                })
                .collect();
        }
        Extent::Time { step: None, .. } => 1,
        Extent::Elements { step, .. } => step,
    };
    let instant = |(row, events): (&Row, usize)| Instant {
        time: row.time.0,
        events: Some(events),
    };
    streams[0]
        .iter()
        .zip(1..)
        .filter(|(_, events)| events % every == 0)
        .map(instant)
        .collect()
}

fn window<'a>(scan: &Scan, stream: &'a [Row], instant: Instant) -> Vec<&'a Row> {
    let end = instant
        .events
        .unwrap_or(stream.partition_point(|row| row.time.0 < instant.time));
    let start = match scan.extent {
        Extent::Elements { count, .. } => end.saturating_sub(count),
        Extent::Time { range: None, .. } => 0,
        Extent::Time { range: Some(range), .. } => stream.partition_point(|row| row.time.0 < instant.time - range),
    };
    stream[start..end].iter().collect()
}

fn evaluate(query: &Query, windows: &[Vec<&Row>], table: Option<&tables::Table>) -> Rows {
    let mut rows = scanned(&query.scans[0], &windows[0], table);
    if let Some(right) = query.scans.get(1) {
        rows = joined(&rows, &scanned(right, &windows[1], table), query.join);
    }
    rows.sort_by(|one, other| {
        let by = |(column, descends): (usize, bool)| {
            let order = one[column].partial_cmp(&other[column]).expect("no number is NaN");
            let has_null = one[column] == Value::Null || other[column] == Value::Null;
            if descends && !has_null { order.reverse() } else { order }
        };
        let keys = query
            .order
            .iter()
            .copied()
            .chain((0..one.len()).map(|column| (column, false)));
        keys.map(by).fold(Ordering::Equal, Ordering::then)
    });
    rows.truncate(query.limit.unwrap_or(usize::MAX));
    rows
}

fn scanned(scan: &Scan, window: &[&Row], table: Option<&tables::Table>) -> Rows {
    let mut events: Vec<&[Value]> = window.iter().map(|row| &row.values[..]).collect();
    if let Some(by) = &scan.latest_by {
        let values: Vec<Value> = events.iter().map(|event| (by.of)(event)).collect();
        let is_latest = |index: &usize| values[*index] != Value::Null && !values[index + 1..].contains(&values[*index]);
        events = (0..events.len()).filter(is_latest).map(|index| events[index]).collect();
    }
    let with_table: Rows;
    if let Some(((condition, is_outer), table)) = scan.table.as_ref().zip(table) {
        let join = |event: &&[Value]| {
            let mut rows: Rows = table.0.iter().map(|row| [event, &row[..]].concat()).collect();
            rows.retain(|row| condition.holds(row));
            if rows.is_empty() && *is_outer {
                rows.push([event, &[const { Value::Null }; 6][..]].concat());
            }
            rows
        };
        with_table = events.iter().flat_map(join).collect();
        events = with_table.iter().map(Vec::as_slice).collect();
    }
    events.retain(|event| scan.filter.as_ref().is_none_or(|filter| filter.holds(event)));
    let key_of = |event: &[Value]| scan.keys.iter().map(|key| (key.of)(event)).collect::<Vec<Value>>();
    if scan.aggregates.is_empty() {
        return events.into_iter().map(key_of).collect();
    }

    let mut groups: Vec<(Vec<Value>, Vec<&[Value]>)> = Vec::new();
    if scan.keys.is_empty() {
        groups.push(Default::default());
    }
    for event in events {
        let key = key_of(event);
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, members)) => members.push(event),
            None => groups.push((key, vec![event])),
        }
    }
    let mut rows = Rows::new();
    for (mut row, members) in groups {
        row.extend(scan.aggregates.iter().map(|aggregate| aggregate.over(&members)));
        if scan
            .having
            .is_none_or(|least| row[scan.keys.len()].number() > Some(least))
        {
            rows.push(row);
        }
    }
    rows
}

fn joined(left: &Rows, right: &Rows, join: Join) -> Rows {
    let partner = |row: &[Value], among: &Rows| {
        let found = among.iter().find(|other| other[0] == row[0] && row[0] != Value::Null);
        found.map(|other| other[1].clone())
    };
    let row = |key: &Value, left: Value, right: Value| {
        let gap = left.number().unwrap_or(0.0) - right.number().unwrap_or(0.0);
        vec![key.clone(), left, right, Value::Number(gap)]
    };
    let mut rows = Rows::new();
    for own in left {
        if join == Join::SingleRow {
            rows.extend(right.iter().map(|only| row(&own[0], own[1].clone(), only[0].clone())));
            continue;
        }
        match partner(own, right) {
            None if join == Join::Inner => {}
            other => rows.push(row(&own[0], own[1].clone(), other.unwrap_or(Value::Null))),
        }
    }
    if join == Join::Full {
        let alone = right.iter().filter(|own| partner(own, left).is_none());
        rows.extend(alone.map(|own| row(&own[0], Value::Null, own[1].clone())));
    }
    rows
}

/// The difference of two multisets, in the order of the first.
fn without(rows: &Rows, others: &Rows) -> Rows {
    let mut rest = rows.clone();
    for other in others {
        if let Some(index) = rest.iter().position(|row| row == other) {
            rest.remove(index);
        }
    }
    rest
}
