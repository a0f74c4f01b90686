//! Cuts out of a stream what one query reads, and fans it out to that query's workers.

mod rows;
mod wants;

use crate::Plan;
use crate::event_graphs::{LISTS_NAME, Layer, write_pair};
use foldhash::HashSet;
use gridtide_instants::{Place, share_of};
use gridtide_language::parse_geography;
use gridtide_model::{Content, EventBatch, Millis, Position, Trips, format_rfc3339};
use gridtide_rdf::projected_batch::{ProjectedBatch, ProjectedBatchWriter};
use gridtide_rdf::{ColumnGraphs, GENERATED_AT_TIME, TripGraphs, event_triples, removal};
use rows::RowSelector;
use std::ops::Range;
use std::sync::Arc;
use wants::Wants;

pub struct Selector {
    plan: Arc<Plan>,
    source: usize,
    shares: u32,
    wants: Wants,
    /// What is wanted of the graphs of single events. None if the query reads none.
    event_wants: Option<Wants>,
    /// The grid setting that was last seen, and what turns trips into triples under it.
    trips: Option<(String, TripGraphs)>,
    own_events: ColumnGraphs,
    /// Writes trips and own events as values in place of triples, if the plan has stars.
    whole_rows: Option<RowSelector>,
}

impl Selector {
    /// A selector for the query's stream with the index `source`. More than one share needs a plan that is partitioned.
    pub fn new(plan: &Arc<Plan>, source: usize, shares: u32) -> Selector {
        let stream = &plan.query.streams[source];
        let wants = Wants::new(plan, source, shares, Layer::Merged);
        Selector {
            plan: plan.clone(),
            whole_rows: plan
                .stars(shares)
                .map(|stars| RowSelector::new(plan, stars, &wants, stream)),
            source,
            shares: shares.max(1),
            wants,
            event_wants: plan
                .reads
                .has_events
                .then(|| Wants::new(plan, source, shares, Layer::Paired)),
            trips: None,
            own_events: ColumnGraphs::new(stream),
        }
    }

    /// A projected batch of `rows` of `events` for each worker.
    pub fn select(&mut self, events: &EventBatch, rows: Range<usize>, place: Place) -> Vec<ProjectedBatch> {
        let writers = self.write_events(events, rows.clone(), &place);
        place.project(events, rows, writers)
    }

    /// Writes every event for every share, with only the triples that the share wants.
    fn write_events(&mut self, events: &EventBatch, rows: Range<usize>, place: &Place) -> Vec<ProjectedBatchWriter> {
        let shares = self.shares;
        let wants = &self.wants;
        let event_wants = self.event_wants.as_ref();
        let stream = &self.plan.query.streams[self.source];
        let (_, trips) = match &mut self.trips {
            Some(known) if known.0 == place.grid => known,
            outdated => {
                let geography = parse_geography(place.grid).ok();
                let is_wanted = |predicate: &str| {
                    [wants]
                        .into_iter()
                        .chain(event_wants)
                        .any(|wants| wants.has_predicate(predicate))
                };
                let trips = TripGraphs::new(stream, geography, is_wanted);
                outdated.insert((place.grid.to_owned(), trips))
            }
        };
        let mut writers: Vec<ProjectedBatchWriter> = (0..shares).map(|_| ProjectedBatchWriter::default()).collect();
        // The shares that have the present triple already. Several patterns may want it for the same share.
        let mut served = Vec::new();
        let mut pair = Vec::new();
        let columns = Trips::of(events);
        let sources = self.whole_rows.as_ref().map(|selector| selector.sources(events, trips));
        for row in rows {
            let time = events.time(row);
            let content = events.content(row);
            let size = (content != Content::Tick).then(|| events.triples(row));
            for writer in &mut writers {
                writer.begin_event(time, size);
            }
            let position = place.after.after(row + 1);
            if let (Content::Columns, Some(selector), Some(sources)) = (content, &mut self.whole_rows, &sources) {
                let kind = selector.read(&columns, row, sources, trips);
                selector.write(kind, position, &mut writers);
                for writer in &mut writers {
                    writer.end_event();
                }
                continue;
            }
            if let Content::Graph { encoded, .. } = content
                && place.replaces_subjects
            {
                write_replacements(&mut writers, encoded);
            }
            let mut name = Vec::new();
            // A query that reads single events has one share.
            if event_wants.is_some() && size.is_some() {
                name = event_name(content, stream, position);
                write_heading(&mut writers[0], &name, time, wants);
            }
            let mut fan_out = |number: u32, item: [&[u8]; 3]| {
                let [subject, predicate, object] = item;
                let removed = removal::unmarked(subject);
                let triple = [removed.unwrap_or(subject), predicate, object];
                // An event's own graph has what that event added, whatever is removed later.
                if removed.is_none() && event_wants.is_some_and(|wants| wants.includes(triple)) {
                    write_pair(&mut pair, &name, subject);
                    writers[0].triple(number, [&pair, predicate, object]);
                }
                served.clear();
                for want in wants.of_predicate(triple[1]) {
                    if !want.fits(triple) {
                        continue;
                    }
                    let share = share_of(triple[want.key], shares);
                    if !served.contains(&share) {
                        served.push(share);
                        writers[share as usize].triple(number, item);
                    }
                }
            };
            if let Content::Graph {
                triples: size, encoded, ..
            } = content
            {
                for (number, triple) in (1..=size).zip(event_triples(encoded)) {
                    fan_out(number, triple);
                }
            }
            trips.of_columns(&columns, row, position, &mut fan_out);
            self.own_events.of_event(events, row, position, &mut fan_out);
            for writer in &mut writers {
                writer.end_event();
            }
        }
        writers
    }
}

/// Removes all that was said of the subjects of an event. Any share may have some of that.
fn write_replacements(writers: &mut [ProjectedBatchWriter], encoded: &[u8]) {
    let mut subjects = HashSet::default();
    for [subject, ..] in event_triples(encoded) {
        if removal::unmarked(subject).is_none() && subjects.insert(subject) {
            let marked = removal::marked(subject);
            for writer in &mut *writers {
                writer.triple(1, [&marked, &[], &[]]);
            }
        }
    }
}

/// The stored name of an event's graph. One that came without a name is called by its place in its stream.
fn event_name(content: Content, stream: &str, position: Position) -> Vec<u8> {
    match content.name() {
        [] => format!("<urn:gridtide:event/{stream}/{}", position.0).into_bytes(),
        name => name.to_vec(),
    }
}

/// Lists an event's name, and gives its time. In a window of triples, both go with the event's first.
fn write_heading(writer: &mut ProjectedBatchWriter, name: &[u8], time: Millis, wants: &Wants) {
    writer.triple(1, [LISTS_NAME.as_bytes(), LISTS_NAME.as_bytes(), name]);
    let time = format!("#dateTime {}", format_rfc3339(time));
    let triple = [name, GENERATED_AT_TIME.as_bytes(), time.as_bytes()];
    if wants.includes(triple) {
        writer.triple(1, triple);
    }
}
