//! A text that holds each of its repeated parts once.
//!
//! A result names a term once however many rows have it, so one megabyte of result can stand for gigabytes of JSON.
//! A [`PackedText`] stays in proportion to the result. It knows its length, and is spelled out a chunk at a time.

use std::io::{self, Write};
use std::ops::{Deref, Range};

const CHUNK_BYTES: usize = 64 << 10;

/// Some bytes that a text may use many times.
#[derive(Clone, Copy)]
pub(crate) struct Piece(u32);

/// A stretch of a text's pieces that stands there more than once.
struct Repeat {
    /// Indices into the text's `order`. It is never empty.
    pieces: Range<usize>,
    times: u64,
}

#[derive(Default)]
pub struct PackedText {
    /// The bytes of every piece, end to end.
    bytes: Vec<u8>,
    /// Where each piece ends in `bytes`.
    piece_ends: Vec<usize>,
    order: Vec<Piece>,
    /// In order, and none within another.
    repeats: Vec<Repeat>,
    len: u64,
}

impl PackedText {
    /// Makes room for this many more bytes and uses of pieces.
    pub(crate) fn reserve(&mut self, bytes: usize, pieces: usize) {
        self.bytes.reserve(bytes);
        self.piece_ends.reserve(pieces);
        self.order.reserve(pieces);
    }

    /// Makes a piece of what `write` appends. The text has it only where it is then added.
    pub(crate) fn define(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Piece {
        let piece = Piece(self.piece_ends.len() as u32);
        write(&mut self.bytes);
        self.piece_ends.push(self.bytes.len());
        piece
    }

    pub(crate) fn define_str(&mut self, text: &str) -> Piece {
        self.define(|bytes| bytes.extend_from_slice(text.as_bytes()))
    }

    pub(crate) fn add(&mut self, piece: Piece) {
        self.order.push(piece);
        self.len = self.len.saturating_add(self.bytes_of(piece).len() as u64);
    }

    /// Adds what `write` appends, for a part that comes only once.
    pub(crate) fn add_new(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let piece = self.define(write);
        self.add(piece);
    }

    pub(crate) fn add_str(&mut self, text: &str) {
        let piece = self.define_str(text);
        self.add(piece);
    }

    /// Adds what `add_once` adds, that many times. `add_once` must not repeat anything itself.
    pub(crate) fn repeat(&mut self, times: u64, add_once: impl FnOnce(&mut PackedText)) {
        if times == 0 {
            return;
        }
        let first_piece = self.order.len();
        let len_before = self.len;
        add_once(self);
        let len_once = self.len - len_before;
        if times > 1 && len_once > 0 {
            self.repeats.push(Repeat {
                pieces: first_piece..self.order.len(),
                times,
            });
            self.len = len_before.saturating_add(len_once.saturating_mul(times));
        }
    }

    fn bytes_of(&self, Piece(index): Piece) -> &[u8] {
        let index = index as usize;
        let start = if index == 0 { 0 } else { self.piece_ends[index - 1] };
        &self.bytes[start..self.piece_ends[index]]
    }

    /// How many bytes it has once it is spelled out.
    pub fn spelled_len(&self) -> u64 {
        self.len
    }

    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        for chunk in Chunks::new(self) {
            out.write_all(&chunk)?;
        }
        Ok(())
    }

    /// All of it at once. Look at [`PackedText::spelled_len`] first.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut whole = Vec::with_capacity(self.len as usize);
        Chunks::new(self).fill(&mut whole, self.len as usize);
        whole
    }
}

impl From<Vec<u8>> for PackedText {
    fn from(bytes: Vec<u8>) -> PackedText {
        let len = bytes.len();
        PackedText {
            bytes,
            piece_ends: vec![len],
            order: vec![Piece(0)],
            repeats: Vec::new(),
            len: len as u64,
        }
    }
}

/// Spells a text out, 64 KiB at a time. `T` is a reference to the text, or an `Arc` of it.
pub struct Chunks<T> {
    text: T,
    /// The index in the text's `order` of the piece that comes next, and how many of its bytes have been given.
    piece: usize,
    bytes_given: usize,
    /// The index of the first repeat that is not complete, and how many times it has been given.
    repeat: usize,
    times_given: u64,
    bytes_left: u64,
}

impl<T: Deref<Target = PackedText>> Chunks<T> {
    pub fn new(text: T) -> Chunks<T> {
        Chunks {
            bytes_left: text.len,
            text,
            piece: 0,
            bytes_given: 0,
            repeat: 0,
            times_given: 0,
        }
    }

    /// Appends to an empty `chunk` the next `len` bytes, which the text must have.
    fn fill(&mut self, chunk: &mut Vec<u8>, len: usize) {
        while chunk.len() < len {
            let rest = &self.text.bytes_of(self.text.order[self.piece])[self.bytes_given..];
            let room = len - chunk.len();
            if rest.len() > room {
                chunk.extend_from_slice(&rest[..room]);
                self.bytes_given += room;
            } else {
                chunk.extend_from_slice(rest);
                self.move_to_next_piece();
            }
        }
        self.bytes_left -= len as u64;
    }

    fn move_to_next_piece(&mut self) {
        self.piece += 1;
        self.bytes_given = 0;
        let Some(repeat) = self
            .text
            .repeats
            .get(self.repeat)
            .filter(|repeat| repeat.pieces.end == self.piece)
        else {
            return;
        };
        self.times_given += 1;
        if self.times_given < repeat.times {
            self.piece = repeat.pieces.start;
        } else {
            self.repeat += 1;
            self.times_given = 0;
        }
    }
}

impl<T: Deref<Target = PackedText>> Iterator for Chunks<T> {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if self.bytes_left == 0 {
            return None;
        }
        let len = self.bytes_left.min(CHUNK_BYTES as u64) as usize;
        let mut chunk = Vec::with_capacity(len);
        self.fill(&mut chunk, len);
        Some(chunk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_give_what_plain_appending_gives() {
        let parts = [
            String::new(),
            "a".to_owned(),
            "bc".to_owned(),
            "long ".repeat(CHUNK_BYTES / 3),
        ];
        let mut text = PackedText::default();
        let mut plain = String::new();
        let pieces = parts.each_ref().map(|part| text.define_str(part));
        for first in 0..parts.len() {
            for second in 0..parts.len() {
                for times in 0..4 {
                    text.repeat(times, |text| {
                        text.add(pieces[first]);
                        text.add(pieces[second]);
                    });
                    plain += &format!("{}{}", parts[first], parts[second]).repeat(times as usize);
                }
            }
        }
        assert_eq!(text.spelled_len(), plain.len() as u64);
        assert!(text.to_vec() == plain.as_bytes());
        assert!(Chunks::new(&text).flatten().eq(plain.bytes()));
        assert!(Chunks::new(&text).all(|chunk| chunk.len() <= CHUNK_BYTES));
    }

    #[test]
    fn a_text_that_fits_no_memory_has_a_length_and_a_beginning() {
        let mut text = PackedText::default();
        text.repeat(1 << 50, |text| text.add_str("ab"));
        assert_eq!(text.spelled_len(), 1 << 51);
        assert!(Chunks::new(&text).next().unwrap().starts_with(b"abab"));
    }
}
