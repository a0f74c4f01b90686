//! Reads trips in the challenge's columns, for a caller that brings one line at a time.
//!
//! Converting a tile of one line costs several times what a line costs in a full tile. So the lines that are likely to be asked
//! for next are converted along with the first.

use super::dialect::Dialect;
use crate::input::bulk::Tile;
use crate::input::notation::Notation;
use crate::input::trips::lines::{Columns, Source};
use gridtide_model::{EventBatch, TripColumns};
use std::ops::Range;

/// Reading ahead stops at this size, which is a little less than one tile takes.
const AHEAD_BYTES: usize = 24 << 10;

pub(crate) struct SingleTrips {
    dialect: Dialect,
    notation: Notation,
    /// The lines of the tile, each with its newline.
    text: Vec<u8>,
    tile: Tile,
    columns: Columns,
    /// The latest run of the tile's lines that `read` has accepted. They are not yet in `trips`.
    pending_lines: Range<usize>,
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
            pending_lines: 0..0,
            trips: TripColumns::new(capacity, |_| true),
        }
    }

    /// Adds the trip in a line that has no newline. False if the line is anything unusual. The lines `ahead` only make
    /// later calls quicker, and any of them may be passed over.
    pub fn read<'a>(&mut self, line: &[u8], ahead: impl Iterator<Item = &'a [u8]>) -> bool {
        if !has_years_first(line) {
            return false;
        }
        let in_tile =
            (self.pending_lines.end..self.tile.lines()).find(|index| self.tile.line(&self.text, *index) == line);
        if in_tile.is_none() {
            self.begin_tile(line, ahead);
        }
        let index = in_tile.unwrap_or(0);
        if !self.tile.are_fit[index] {
            return false;
        }
        if index != self.pending_lines.end {
            self.add_pending_lines();
            self.pending_lines = index..index;
        }
        self.pending_lines.end += 1;
        true
    }

    fn begin_tile<'a>(&mut self, first: &[u8], ahead: impl Iterator<Item = &'a [u8]>) {
        self.add_pending_lines();
        self.pending_lines = 0..0;
        first.clone_into(&mut self.text);
        self.text.push(b'\n');
        for line in ahead.filter(|line| has_years_first(line)) {
            if self.text.len() >= AHEAD_BYTES {
                break;
            }
            self.text.extend_from_slice(line);
            self.text.push(b'\n');
        }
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
    }

    fn add_pending_lines(&mut self) {
        if self.pending_lines.is_empty() {
            return;
        }
        self.columns.add_to(
            &mut self.trips,
            &self.text,
            self.pending_lines.clone(),
            self.tile.processor,
        );
        self.pending_lines.start = self.pending_lines.end;
    }

    pub fn take_events(&mut self) -> EventBatch {
        self.add_pending_lines();
        std::mem::replace(&mut self.trips, TripColumns::new(0, |_| true)).into_batch()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::TripGenerator;
    use crate::input::bulk::mangling::mangled;
    use crate::input::csv::is_only_cut_by_commas;
    use crate::input::{ReadOptions, TripWriter};
    use gridtide_model::{Trip, Trips};

    /// Which lines are taken, and their trips. Every seventh line is passed over.
    fn read(lines: &[&[u8]], lines_ahead: usize) -> (Vec<bool>, Vec<Trip>) {
        let mut reader = SingleTrips::new(ReadOptions::default().notation(), 0);
        let mut are_taken = Vec::new();
        let mut trips = Vec::new();
        for (index, line) in lines.iter().enumerate().filter(|(index, _)| index % 7 != 3) {
            let ahead = lines[index + 1..].iter().copied().take(lines_ahead);
            are_taken.push(reader.read(line, ahead));
            if index % 200 == 0 {
                trips.extend(Trips::of(&reader.take_events()).iter());
            }
        }
        trips.extend(Trips::of(&reader.take_events()).iter());
        (are_taken, trips)
    }

    #[test]
    fn reading_ahead_changes_no_trip() {
        let clean = Vec::from_iter(
            TripGenerator::new(1)
                .take(500)
                .map(|trip| TripWriter::default().line(&trip)),
        );
        let clean = Vec::from_iter(clean.iter().map(Vec::as_slice));
        for seed in 0..10 {
            let text = mangled(seed, &clean);
            let lines = text
                .split(|byte| *byte == b'\n')
                .filter(|line| is_only_cut_by_commas(line));
            let lines = Vec::from_iter(lines);
            let (are_taken, trips) = read(&lines, 0);
            assert!(are_taken.contains(&true) && are_taken.contains(&false));
            assert_eq!(trips.len(), are_taken.iter().filter(|is_taken| **is_taken).count());
            let expected = (are_taken, trips);
            for lines_ahead in [1, 20, 500] {
                assert!(
                    read(&lines, lines_ahead) == expected,
                    "seed {seed}, {lines_ahead} ahead"
                );
            }
        }
    }
}
