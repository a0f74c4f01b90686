//! Gathers what the rows of one chunk turn out to be.

use super::field::Draft;
use crate::input::chunk::{Chunk, Place, Unreadable};
use crate::input::notation::Flaw;
use gridtide_model::{Datum, EventBatch, Label, RowWriter, StreamColumn, TripColumns, ValueType, ZONE_TEXT_COLUMNS};
use std::sync::Arc;

pub(crate) struct Rows {
    pub trips: TripColumns,
    /// The place of each trip.
    pub places: Vec<Place>,
    unreadable: Vec<Unreadable>,
    /// The rows that have a zone as text, in order.
    zone_texts: Vec<(usize, [Option<Label>; 2])>,
}

impl Rows {
    /// With room for so many trips. `is_kept` picks their columns by name.
    pub fn new(trips: usize, is_kept: impl Fn(&str) -> bool) -> Rows {
        Rows {
            trips: TripColumns::new(trips, is_kept),
            places: Vec::with_capacity(trips),
            unreadable: Vec::new(),
            zone_texts: Vec::new(),
        }
    }

    /// Adds what `line` turned out to be, which is None if it is no row. An error is about the whole input.
    pub fn add_line(&mut self, row: Result<Option<Draft>, Flaw>, place: Place, line: &[u8]) -> Result<(), String> {
        match row {
            Ok(None) => {}
            Ok(Some(draft)) => self.add_trip(draft, place),
            Err(flaw) => self.reject(flaw, place, line.to_vec())?,
        }
        Ok(())
    }

    pub fn add_trip(&mut self, draft: Draft, place: Place) {
        if draft.zone_texts.iter().any(Option::is_some) {
            self.zone_texts.push((self.trips.rows(), draft.zone_texts));
        }
        self.trips.push(&draft.trip);
        self.places.push(place);
    }

    /// Keeps the `text` of a row that is no trip. An error is about the whole input.
    pub fn reject(&mut self, flaw: Flaw, place: Place, text: Vec<u8>) -> Result<(), String> {
        match flaw {
            Flaw::Unreadable(reason) => self.unreadable.push(Unreadable { place, reason, text }),
            Flaw::Ambiguous(problem) => return Err(problem),
        }
        Ok(())
    }

    /// Puts the rows into `chunk`, which has no events yet.
    pub fn fill(self, chunk: &mut Chunk) {
        let zone_texts = (!self.zone_texts.is_empty()).then(|| self.zone_text_columns());
        let mut trips = self.trips.into_batch();
        if let Some(columns) = zone_texts {
            trips.join_columns(columns);
        }
        chunk.events = Arc::new(trips);
        chunk.places = self.places;
        chunk.unreadable.extend(self.unreadable);
    }

    fn zone_text_columns(&self) -> EventBatch {
        let columns = ZONE_TEXT_COLUMNS.map(|name| StreamColumn {
            name: name.to_owned(),
            kind: Some(ValueType::Text),
        });
        let mut writer = RowWriter::new(&columns, self.trips.rows());
        let mut rows_with_texts = self.zone_texts.iter().peekable();
        for row in 0..self.trips.rows() {
            let texts = rows_with_texts.next_if(|(with_text, _)| *with_text == row);
            for (column, text) in texts.iter().flat_map(|(_, texts)| texts.iter().enumerate()) {
                if let Some(text) = text {
                    writer.set(column, &Datum::Text(String::from_utf8_lossy(text.text(&mut [0; 32]))));
                }
            }
            writer.finish_row(None);
        }
        writer.into_batch()
    }
}
