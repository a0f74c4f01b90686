//! Cuts a stream of bytes into blocks of whole lines.

use std::io::{self, ErrorKind, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// About 5,500 rows. Each later stage finds its tables out of cache when its turn comes, so it needs that many to pay.
const BLOCK_BYTES: usize = 1 << 20;
/// A longer line is rejected without being held in memory.
pub(super) const MAX_LINE_BYTES: usize = 1 << 20;
/// How much of such a line is kept, to show.
const SHOWN_BYTES: usize = 1024;

/// The most texts of blocks that wait to be read into again.
const MAX_SPARE_TEXTS: usize = 4;

/// A reader can only fill bytes that have values, and zeroing a new block takes as long as reading it.
fn spare_texts() -> MutexGuard<'static, Vec<Vec<u8>>> {
    static SPARE_TEXTS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    SPARE_TEXTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes back the text of a block that nothing needs any more.
pub(super) fn recycle(text: Vec<u8>) {
    let mut spare = spare_texts();
    if spare.len() < MAX_SPARE_TEXTS && (BLOCK_BYTES / 2..2 * BLOCK_BYTES).contains(&text.len()) {
        spare.push(text);
    }
}

pub(super) enum Block {
    /// Each line ends in a newline, even the last of an input that has none.
    Lines(Vec<u8>),
    /// The start of one line that is too long.
    TooLong(Vec<u8>),
}

pub(super) struct Blocks {
    reader: Box<dyn Read + Send>,
    /// The start of a line whose end is still to be read.
    carried: Vec<u8>,
    /// How many bytes to ask the reader for. It shrinks while input trickles, so that a single line does not
    /// cost a whole block.
    appetite: usize,
    /// The rest of a line that is too long is still to be passed over.
    is_skipping: bool,
}

impl Blocks {
    pub fn new(reader: Box<dyn Read + Send>) -> Blocks {
        Blocks {
            reader,
            carried: Vec::new(),
            appetite: BLOCK_BYTES,
            is_skipping: false,
        }
    }

    /// Leaves ample room for `bytes`, which is what the last read gave, or all that the input has.
    pub fn size_next_read(&mut self, bytes: usize) {
        self.appetite = bytes.saturating_mul(4).clamp(8192, BLOCK_BYTES);
    }

    /// Returns as soon as there is a whole line, so slow input is never kept waiting for more.
    pub fn next(&mut self) -> io::Result<Option<Block>> {
        if self.is_skipping {
            self.is_skipping = false;
            self.skip_line()?;
        }
        let mut text = std::mem::take(&mut self.carried);
        let mut searched = 0;
        loop {
            if let Some(last) = memchr::memrchr(b'\n', &text[searched..]) {
                self.carried = text.split_off(searched + last + 1);
                return Ok(Some(Block::Lines(text)));
            }
            if text.len() > MAX_LINE_BYTES {
                text.truncate(SHOWN_BYTES);
                self.is_skipping = true;
                return Ok(Some(Block::TooLong(text)));
            }
            searched = text.len();
            if self.read_more(&mut text)? == 0 {
                if text.is_empty() {
                    return Ok(None);
                }
                // A terminal would be read again after its end.
                self.reader = Box::new(io::empty());
                text.push(b'\n');
            }
        }
    }

    fn skip_line(&mut self) -> io::Result<()> {
        let mut text = Vec::new();
        while self.read_more(&mut text)? > 0 {
            if let Some(end) = memchr::memchr(b'\n', &text) {
                self.carried = text.split_off(end + 1);
                break;
            }
            text.clear();
        }
        Ok(())
    }

    fn read_more(&mut self, text: &mut Vec<u8>) -> io::Result<usize> {
        let start = text.len();
        if self.appetite == BLOCK_BYTES
            && let Some(mut spare) = spare_texts().pop()
        {
            spare.resize(start + BLOCK_BYTES, 0);
            spare[..start].copy_from_slice(text);
            *text = spare;
        }
        text.resize(start + self.appetite, 0);
        let read = loop {
            match self.reader.read(&mut text[start..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        text.truncate(start + read);
        self.size_next_read(read);
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_a_recycled_block_shows_in_a_later_one() {
        let lines = (0..500_000).map(|number| format!("{number}\n"));
        let input = String::from_iter(lines).into_bytes();
        let mut blocks = Blocks::new(Box::new(io::Cursor::new(input.clone())));
        let mut seen = Vec::new();
        while let Some(Block::Lines(text)) = blocks.next().unwrap() {
            seen.extend_from_slice(&text);
            recycle(text);
        }
        assert!(seen == input);
    }

    #[test]
    fn a_short_message_does_not_take_a_whole_block() {
        let mut blocks = Blocks::new(Box::new(&b"a,b\n"[..]));
        blocks.size_next_read(4);
        let Some(Block::Lines(text)) = blocks.next().unwrap() else {
            panic!("it has a line");
        };
        assert_eq!(text, b"a,b\n");
        assert!(text.capacity() < BLOCK_BYTES / 16);
    }

    #[test]
    fn a_huge_line_is_skipped_and_its_neighbours_are_kept() {
        let huge = io::repeat(b'x').take(20 * MAX_LINE_BYTES as u64);
        let mut blocks = Blocks::new(Box::new(b"a\nb".chain(&b"c\n"[..]).chain(huge).chain(&b"\nd\ne"[..])));
        let mut seen = String::new();
        while let Some(block) = blocks.next().unwrap() {
            match block {
                Block::Lines(text) => seen += str::from_utf8(&text).unwrap(),
                Block::TooLong(start) => seen += &format!("<{} bytes>", start.len()),
            }
        }
        assert_eq!(seen, "a\nbc\n<1024 bytes>d\ne\n");
    }
}
