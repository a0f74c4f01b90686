//! Reads trips in the challenge's columns one line at a time.

use super::dialect::Dialect;
use crate::input::bulk::Tile;
use crate::input::notation::Notation;
use crate::input::trips::lines::{Columns, Source};
use gridtide_model::{EventBatch, TripColumns};

pub(crate) struct SingleTrips {
    dialect: Dialect,
    notation: Notation,
    /// The line that is being read, with its newline.
    text: Vec<u8>,
    tile: Tile,
    columns: Columns,
    trips: TripColumns,
}

/// Whether both times begin with their years. The order of any other date is told from its whole input.
fn has_years_first(line: &[u8]) -> bool {
    let mut commas = memchr::memchr_iter(b',', line).skip(1).take(2);
    commas.all(|comma| matches!(line[comma..], [_, b'1' | b'2', _, _, _, b'-', ..]))
}

impl SingleTrips {
    pub fn new(notation: Notation, capacity: usize) -> SingleTrips {
        SingleTrips {
            dialect: Dialect::debs(b','),
            notation,
            text: Vec::new(),
            tile: Tile::default(),
            columns: Columns::default(),
            trips: TripColumns::new(capacity, |_| true),
        }
    }

    /// Adds the trip in a line that has no newline. False if the line is anything unusual.
    pub fn read(&mut self, line: &[u8]) -> bool {
        if !has_years_first(line) {
            return false;
        }
        line.clone_into(&mut self.text);
        self.text.push(b'\n');
        let source = Source {
            text: &self.text,
            shape: &self.dialect.shape(),
            roles: self.dialect.layout.columns(),
            layout: &self.dialect.layout,
        };
        self.tile.cut(source.text, 0, Some(source.shape));
        if self.tile.has_fit_lines() {
            self.columns
                .convert(&mut self.tile, source, &self.trips, &mut self.notation);
        }
        if self.tile.has_fit_lines() {
            self.columns
                .add_to(&mut self.trips, source.text, 0..1, self.tile.processor);
        }
        self.tile.has_fit_lines()
    }

    pub fn take_events(&mut self) -> EventBatch {
        std::mem::replace(&mut self.trips, TripColumns::new(0, |_| true)).into_batch()
    }
}
