//! Cuts out of trips, and events of own columns, the values that a plan's stars read.

use super::wants::{Want, Wants};
use crate::Plan;
use crate::plan::Stars;
use gridtide_instants::share_of;
use gridtide_model::{ColumnValues, EventBatch, Position, TimeWriter, Trips};
use gridtide_rdf::projected_batch::ProjectedBatchWriter;
use gridtide_rdf::row::{RowKind, RowSubjects, write_value};
use gridtide_rdf::{TripGraphs, column_predicate, write_literal};

pub(super) struct RowSelector {
    /// The stars' predicates, each with what is wanted of it in this stream.
    predicates: Vec<(String, Vec<Want>)>,
    subjects: RowSubjects,
    times: TimeWriter,
    /// Buffers for the row that is being written.
    values: Vec<u8>,
    object: Vec<u8>,
}

/// Where one batch has the values of the predicates, which are given by their numbers.
pub(super) struct Sources<'a> {
    /// For each triple that is wanted of trips.
    of_trips: Vec<Option<u8>>,
    own: Vec<(u8, ColumnValues<'a>)>,
}

impl RowSelector {
    pub fn new(plan: &Plan, stars: &Stars, wants: &Wants, stream: &str) -> RowSelector {
        let texts = stars.predicates.iter().map(|predicate| plan.constants.text(*predicate));
        let with_wants = |text: &str| (text.to_owned(), wants.of_predicate(text.as_bytes()).cloned().collect());
        RowSelector {
            predicates: texts.map(with_wants).collect(),
            subjects: RowSubjects::new(stream),
            times: TimeWriter::default(),
            values: Vec::new(),
            object: Vec::new(),
        }
    }

    pub fn sources<'a>(&self, events: &'a EventBatch, trips: &TripGraphs) -> Sources<'a> {
        let number_of = |predicate: &str| {
            let number = self.predicates.iter().position(|(text, _)| text == predicate)?;
            Some(number as u8)
        };
        let mut own = Vec::new();
        // A batch with only a trip's columns has no own event, and its names need not be spelt as predicates.
        if events.schema().has_user_columns() {
            for (column, values) in events.columns() {
                if let Some(number) = number_of(&column_predicate(&column.name)) {
                    own.push((number, values));
                }
            }
        }
        Sources {
            of_trips: trips.wanted_predicates().map(number_of).collect(),
            own,
        }
    }

    /// Gathers the wanted values of a row, and returns its kind.
    #[inline]
    pub fn read(&mut self, columns: &Trips, row: usize, sources: &Sources, trips: &mut TripGraphs) -> RowKind {
        self.values.clear();
        let mut add = |predicate: u8, object: &[u8]| {
            let (_, wants) = &self.predicates[usize::from(predicate)];
            if wants.iter().any(|want| want.fits([&[], &[], object])) {
                write_value(&mut self.values, predicate, object);
            }
        };
        if !columns.events().is_own_event(row) {
            trips.values(columns, row, |triple, object| {
                if let Some(predicate) = sources.of_trips[triple] {
                    add(predicate, object);
                }
            });
            return RowKind::Trip;
        }
        for (predicate, values) in &sources.own {
            if let Some(value) = values.get(row) {
                self.object.clear();
                write_literal(&mut self.object, &value, &mut self.times);
                add(*predicate, &self.object);
            }
        }
        RowKind::Own
    }

    /// Writes the row that was last read for the share of its subject.
    #[inline]
    pub fn write(&mut self, kind: RowKind, position: Position, writers: &mut [ProjectedBatchWriter]) {
        if self.values.is_empty() {
            return;
        }
        let share = match writers.len() {
            1 => 0,
            shares => share_of(self.subjects.of(kind, position), shares as u32),
        };
        writers[share as usize].item(kind.item(&self.values));
    }
}
