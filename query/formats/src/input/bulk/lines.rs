//! Goes through a text a tile at a time, and keeps to the shape that its lines have.

use super::{Processor, Shape, Tile};

/// `T` is what the caller knows of the shape's columns.
pub(crate) struct Tiles<T> {
    pub tile: Tile,
    /// That of the present tile. None if no line has shown one.
    pub shape: Option<(Shape, T)>,
    /// How many lines come before the present tile.
    pub lines_before: usize,
    /// Where the next tile begins.
    next: usize,
}

impl<T> Tiles<T> {
    /// For the lines from `start` on, which have `lines_before` them.
    pub fn new(processor: Processor, start: usize, lines_before: usize) -> Tiles<T> {
        Tiles {
            tile: Tile::new(processor),
            shape: None,
            lines_before,
            next: start,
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
        if 2 * fit_lines <= self.tile.lines() {
            let line = &rest[..memchr::memchr(b'\n', rest).expect("every line ends in a newline")];
            self.shape = shape_of(line).or(self.shape.take());
        }
        self.next = self
            .tile
            .cut(text, self.next, self.shape.as_ref().map(|(shape, _)| shape));
        true
    }
}
