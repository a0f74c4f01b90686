//! Reads lines of CSV or JSON a column at a time, with vector instructions.
//!
//! A [`Tile`] is some hundred lines. `marks` finds all their separators at once, and the tile then gives each column as
//! [`Fields`]. `numbers` and `times` convert a whole column, if it is written as programs write it.
//!
//! Nothing here decides what a line means. A line that is not plainly of the file's [`Shape`] is *unfit*, and is left to the
//! format's plain reader. A value that is not plainly written is left to the function that the plain reader calls.

mod fields;
mod fixed_point;
#[cfg(test)]
pub(crate) mod mangling;
mod marks;
mod numbers;
mod shape;
mod tile;
mod tiles;
mod times;
mod words;

pub(crate) use fields::Fields;
pub(crate) use gridtide_vectors::Processor;
pub(crate) use numbers::NumberColumn;
pub(crate) use shape::Shape;
pub(crate) use tile::{Run, Tile};
pub(crate) use tiles::Tiles;
pub(crate) use times::IsoTimes;

/// The `N` bytes of `text` from `start` on, with zeros past its end.
#[inline(always)]
fn window<const N: usize>(text: &[u8], start: usize) -> [u8; N] {
    match text.get(start..start + N) {
        Some(bytes) => bytes.try_into().expect("it has that length"),
        None => padded(text.get(start..).unwrap_or_default()),
    }
}

#[cold]
fn padded<const N: usize>(rest: &[u8]) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..rest.len()].copy_from_slice(rest);
    bytes
}
