//! Gathers what the rows of one chunk turn out to be.

use crate::input::chunk::{Chunk, Place, Unreadable};
use crate::input::notation::Flaw;
use gridtide_model::{EventBatch, Trip};
use std::sync::Arc;

pub(crate) struct Rows {
    pub trips: EventBatch,
    /// The place of each trip.
    pub places: Vec<Place>,
    unreadable: Vec<Unreadable>,
}

impl Rows {
    pub fn with_capacity(trips: usize) -> Rows {
        Rows {
            trips: EventBatch::with_capacity(Trip::schema(), trips),
            places: Vec::with_capacity(trips),
            unreadable: Vec::new(),
        }
    }

    /// Adds what `line` turned out to be, which is None if it is no row. An error is about the whole input.
    pub fn add_line(&mut self, row: Result<Option<Trip>, Flaw>, place: Place, line: &[u8]) -> Result<(), String> {
        match row {
            Ok(None) => {}
            Ok(Some(trip)) => self.add_trip(&trip, place),
            Err(flaw) => self.reject(flaw, place, line.to_vec())?,
        }
        Ok(())
    }

    pub fn add_trip(&mut self, trip: &Trip, place: Place) {
        self.trips.push_trip(trip);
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
        chunk.events = Arc::new(self.trips);
        chunk.places = self.places;
        chunk.unreadable.extend(self.unreadable);
    }
}
