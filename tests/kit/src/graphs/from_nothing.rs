//! A graph query by its definition: at every instant, a new dataset is built and `spareval` evaluates the query over
//! it.

use super::ontology::entail;
use gridtide_language::graph::{Emission, Extent, GraphQuery, StaticRole};
use gridtide_model::{Length, Millis, Timing};
use gridtide_rdf::Table;
use oxrdf::{Dataset, GraphName, NamedNode, Term, Triple};
use spareval::{QueryEvaluator, QueryResults};
use std::collections::HashMap;

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub time: i64,
    pub triples: Vec<Triple>,
    /// The indexes of those of `triples` that it removes. It adds the others.
    pub removals: Vec<usize>,
    /// The event's stream is set to replace subjects.
    pub replaces: bool,
}

/// What an event does to a window, step by step.
#[derive(Clone, Copy)]
struct Row<'a> {
    event: &'a Event,
    index: usize,
}

impl Event {
    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.triples.len()).map(|index| Row { event: self, index })
    }

    fn added(&self) -> impl Iterator<Item = &Triple> {
        let added = self
            .triples
            .iter()
            .enumerate()
            .filter(|(index, _)| !self.removals.contains(index));
        added.map(|(_, triple)| triple)
    }
}

/// The triples that stand after these rows.
fn standing<'a>(rows: impl IntoIterator<Item = Row<'a>>) -> Vec<&'a Triple> {
    let mut triples: Vec<&Triple> = Vec::new();
    for Row { event, index } in rows {
        if event.replaces && index == 0 {
            triples.retain(|old| event.added().all(|new| new.subject != old.subject));
        }
        let triple = &event.triples[index];
        if event.removals.contains(&index) {
            triples.retain(|old| *old != triple);
        } else {
            triples.push(triple);
        }
    }
    triples
}

pub type Rows = Vec<Vec<Option<Term>>>;

pub fn rows_of(table: &[u8]) -> Rows {
    let table = Table::decode(table).expect("it is a table");
    table
        .rows()
        .map(|row| row.iter().map(|cell| table.term(*cell).map(Term::from)).collect())
        .collect()
}

/// An ASK gives one empty row for true.
pub fn evaluate(evaluator: &QueryEvaluator, query: &GraphQuery, dataset: &Dataset) -> Rows {
    match evaluator
        .prepare(&query.sparql)
        .execute(dataset)
        .expect("the query can be evaluated")
    {
        QueryResults::Solutions(solutions) => solutions
            .map(|solution| solution.expect("it is a solution").values().to_vec())
            .collect(),
        QueryResults::Boolean(truth) => vec![Vec::new(); usize::from(truth)],
        QueryResults::Graph(triples) => {
            let triples: std::collections::HashSet<Triple> =
                triples.map(|triple| triple.expect("it is a triple")).collect();
            triples
                .into_iter()
                .map(|triple| {
                    vec![
                        Some(triple.subject.into()),
                        Some(triple.predicate.into()),
                        Some(triple.object),
                    ]
                })
                .collect()
        }
    }
}

struct Oracle<'a> {
    query: &'a GraphQuery,
    evaluator: &'a QueryEvaluator,
    statics: &'a [Triple],
    /// For each window: its triples, or None while it has no event.
    holds: Vec<Option<Vec<&'a Triple>>>,
    was_empty: bool,
    previous: Rows,
    results: Vec<(i64, Rows)>,
}

fn triples_of(events: &[Event]) -> Option<Vec<&Triple>> {
    (!events.is_empty()).then(|| standing(events.iter().flat_map(Event::rows)))
}

fn without(these: &Rows, those: &Rows) -> Rows {
    let mut counts: HashMap<&[Option<Term>], usize> = HashMap::new();
    for row in those.iter() {
        *counts.entry(row).or_default() += 1;
    }
    let is_left = |row: &&Vec<Option<Term>>| {
        counts
            .get_mut(&row[..])
            .filter(|count| **count > 0)
            .map(|count| *count -= 1)
            .is_none()
    };
    these.iter().filter(is_left).cloned().collect()
}

impl<'a> Oracle<'a> {
    fn instant(&mut self, time: i64) {
        let is_empty = self.holds.iter().all(Option::is_none);
        if std::mem::replace(&mut self.was_empty, is_empty) && is_empty {
            return;
        }
        let mut dataset = Dataset::new();
        for (window, triples) in self.query.windows.iter().zip(&self.holds) {
            let graph = window
                .graph
                .as_ref()
                .map_or(GraphName::DefaultGraph, |name| NamedNode::new_unchecked(name).into());
            dataset.extend(triples.iter().flatten().map(|triple| triple.as_ref().in_graph(&graph)));
        }
        dataset.extend(
            self.statics
                .iter()
                .map(|triple| triple.as_ref().in_graph(oxrdf::GraphNameRef::DefaultGraph)),
        );
        if self
            .query
            .statics
            .iter()
            .any(|clause| clause.role == StaticRole::Ontology)
        {
            entail(&mut dataset, self.statics);
        }
        let rows = evaluate(self.evaluator, self.query, &dataset);
        let emitted = match self.query.emission {
            Emission::Whole => rows,
            emission => {
                let before = std::mem::replace(&mut self.previous, rows);
                if emission == Emission::Added {
                    without(&self.previous, &before)
                } else {
                    without(&before, &self.previous)
                }
            }
        };
        self.results.push((time, emitted));
    }

    /// The instants after `from`, up to `to`. With `is_final`, each period has only its first.
    fn pass_time(&mut self, from: i64, to: i64, is_final: bool, streams: &'a [Vec<Event>]) {
        let after = |time: i64, period: &Length| period.next_edge(Millis(time)).0;
        let is_edge = |time: i64, period: &Length| after(time - 1, period) == time;
        let is_due = |time: i64, period: &Length| is_edge(time, period) && (!is_final || time == after(from, period));
        let Timing { periods, steps, .. } = self.query.windowing().timing();
        // Under COMPUTED EVERY, the instant that first sees a window's last step.
        let sees_last = |time: i64, period: &Length| {
            is_final && steps.iter().any(|step| after(after(from, step) - 1, period) == time)
        };
        let next = |time: &i64| steps.iter().chain(&periods).map(|period| after(*time, period)).min();
        for time in std::iter::successors(next(&from), next).take_while(|time| *time <= to) {
            for (window, hold) in self.query.windows.iter().zip(&mut self.holds) {
                if window.extent.step().is_some_and(|step| is_due(time, &step)) {
                    let events = &streams[window.source];
                    let before =
                        |length: Length| events.partition_point(|event| event.time < length.before(Millis(time)).0);
                    let start = window.extent.bounds().map_or(0, |(from, _)| before(from));
                    *hold = triples_of(&events[start..before(window.extent.lag()).max(start)]);
                }
            }
            if periods
                .iter()
                .any(|period| is_due(time, period) || self.query.every.is_some() && sees_last(time, period))
            {
                self.instant(time);
            }
        }
    }

    /// `seen` ends with the event that has just come.
    fn take_event(&mut self, source: usize, seen: &'a [Event]) {
        let event = &seen[seen.len() - 1];
        let counts_triples = self
            .query
            .windows
            .iter()
            .any(|window| matches!(window.extent, Extent::Triples { .. }));
        let all: Vec<Row> = seen
            .iter()
            .take_while(|_| counts_triples)
            .flat_map(Event::rows)
            .collect();
        let before = all.len().saturating_sub(event.triples.len());
        for number in (before + 1).min(all.len())..=all.len() {
            let mut fires = false;
            let is_last = number == all.len();
            for (window, hold) in self
                .query
                .windows
                .iter()
                .zip(&mut self.holds)
                .filter(|(window, _)| window.source == source)
            {
                *hold = match window.extent {
                    Extent::Triples { count } if number > before && number % count as usize == 0 => {
                        Some(standing(all[number - count as usize..number].iter().copied()))
                    }
                    Extent::Moving { range } if is_last => {
                        triples_of(&seen[seen.partition_point(|other| event.time - other.time > range.0)..])
                    }
                    Extent::Between { from, to, step: None } if is_last => {
                        let start = seen.partition_point(|other| other.time < from.before(Millis(event.time)).0);
                        let end = seen.partition_point(|other| other.time <= to.before(Millis(event.time)).0);
                        triples_of(&seen[start..end.max(start)])
                    }
                    Extent::All { step: None } if is_last => triples_of(seen),
                    Extent::Events { count, step } if is_last && seen.len().is_multiple_of(step as usize) => {
                        triples_of(&seen[seen.len().saturating_sub(count as usize)..])
                    }
                    _ => continue,
                };
                fires = true;
            }
            if fires && self.query.every.is_none() {
                self.instant(event.time);
            }
        }
    }
}

/// The time and the rows of every instant that is not skipped. `streams` are in the order of the query's, and each
/// ends.
pub fn from_nothing(
    evaluator: &QueryEvaluator,
    query: &GraphQuery,
    streams: &[Vec<Event>],
    statics: &[Triple],
) -> Vec<(i64, Rows)> {
    let statics = if query.statics.is_empty() { &[] } else { statics };
    let mut oracle = Oracle {
        query,
        evaluator,
        statics,
        holds: vec![None; query.windows.len()],
        was_empty: true,
        previous: Vec::new(),
        results: Vec::new(),
    };
    let mut merged: Vec<(i64, usize, usize)> = Vec::new();
    for (source, events) in streams.iter().enumerate() {
        merged.extend(
            events
                .iter()
                .enumerate()
                .map(|(index, event)| (event.time, source, index)),
        );
    }
    merged.sort_unstable();
    let Some(mut clock) = merged.first().map(|(time, ..)| *time) else {
        return Vec::new();
    };
    for (time, source, index) in merged {
        oracle.pass_time(std::mem::replace(&mut clock, time), time, false, streams);
        oracle.take_event(source, &streams[source][..=index]);
    }
    let timing = query.windowing().timing();
    let end = timing.end_at(Millis(clock)).0;
    oracle.pass_time(clock, end, false, streams);
    oracle.pass_time(end, end + timing.longest_lead().0, true, streams);
    oracle.results
}
