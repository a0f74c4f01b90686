//! Goes through a text a tile at a time, and keeps to the shape that its lines have.

use super::{Processor, Shape, Tile};

/// After this many tiles in a row whose lines were mostly unfit, a shape is tried only on one tile in [`RETRY_EVERY`]. Lines with
/// differing keys would otherwise be read twice.
const MAX_MISSES: usize = 2;
const RETRY_EVERY: usize = 16;

/// `T` is what the caller knows of the shape's columns.
pub(crate) struct Tiles<T> {
    pub tile: Tile,
    /// The shape of the present tile's fit lines. None if no line has shown one.
    pub shape: Option<(Shape, T)>,
    /// How many lines come before the present tile.
    pub lines_before: usize,
    /// Where the next tile begins.
    next: usize,
    /// How many tiles in a row have been mostly unfit.
    misses: usize,
}

impl<T> Tiles<T> {
    /// For the lines from `start` on, which have `lines_before` them.
    pub fn new(processor: Processor, start: usize, lines_before: usize) -> Tiles<T> {
        Tiles {
            tile: Tile::new(processor),
            shape: None,
            lines_before,
            next: start,
            misses: 0,
        }
    }

    /// Cuts the next tile, and tells whether there was one. Where most lines were not of the shape, `shape_of` is asked for
    /// that of the next line.
    pub fn advance(&mut self, text: &[u8], shape_of: impl FnOnce(&[u8]) -> Option<(Shape, T)>) -> bool {
        self.lines_before += self.tile.lines();
        let rest = &text[self.next..];
        if rest.is_empty() {
            self.tile.are_fit.clear();
            return false;
        }
        let fit_lines = self.tile.are_fit.iter().filter(|is_fit| **is_fit).count();
        let has_missed = 2 * fit_lines < self.tile.lines();
        self.misses = if has_missed { self.misses + 1 } else { 0 };
        let tries_shape = self.misses < MAX_MISSES || self.misses.is_multiple_of(RETRY_EVERY);
        if tries_shape && (has_missed || self.shape.is_none()) {
            let line = &rest[..memchr::memchr(b'\n', rest).expect("every line ends in a newline")];
            self.shape = shape_of(line).or(self.shape.take());
        }
        let shape = match &self.shape {
            Some((shape, _)) if tries_shape => Some(shape),
            _ => None,
        };
        self.next = self.tile.cut(text, self.next, shape);
        true
    }
}
