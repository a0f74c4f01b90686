//! Rows of named values, as each format gives them.

use super::raw::Raw;
use crate::input::notation::Flaw;
use std::ops::Range;

/// Takes the values of one row, each with the name of its column. An error ends the row.
pub(crate) type Take<'a> = &'a mut dyn FnMut(&str, Raw) -> Result<(), Flaw>;

/// The rows of one chunk. A row's number is its line within the chunk.
pub(crate) trait Records: Send {
    fn rows(&self) -> Range<usize>;

    /// Gives `take` a row's values. False for a line that is no row, such as a blank one.
    fn read(&mut self, row: usize, take: Take) -> Result<bool, Flaw>;

    /// A row as its user would know it again.
    fn text_of(&self, row: usize) -> Vec<u8>;

    /// Gives back the text that the rows were made of, if there was any.
    fn take_text(&mut self) -> Vec<u8> {
        Vec::new()
    }
}

/// One way of putting named values on a line.
pub(crate) trait RowFormat: Send {
    /// As [`Records::read`], for a line without its newline.
    fn read(&mut self, line: &[u8], take: Take) -> Result<bool, Flaw>;

    /// The same format with buffers of its own, for another thread.
    fn renew(&self) -> Box<dyn RowFormat>;
}

/// Text with a row on each line.
pub(crate) struct LineRecords {
    format: Box<dyn RowFormat>,
    text: Vec<u8>,
    /// Where each line ends.
    ends: Vec<usize>,
    /// How many lines come before the rows.
    preamble: usize,
}

impl LineRecords {
    pub fn new(format: &dyn RowFormat, text: Vec<u8>, preamble: usize) -> LineRecords {
        LineRecords {
            format: format.renew(),
            ends: memchr::memchr_iter(b'\n', &text).collect(),
            text,
            preamble,
        }
    }

    fn place_of(&self, row: usize) -> Range<usize> {
        let start = if row == 0 { 0 } else { self.ends[row - 1] + 1 };
        start..self.ends[row]
    }
}

impl Records for LineRecords {
    fn rows(&self) -> Range<usize> {
        self.preamble..self.ends.len().max(self.preamble)
    }

    fn read(&mut self, row: usize, take: Take) -> Result<bool, Flaw> {
        let place = self.place_of(row);
        self.format.read(&self.text[place], take)
    }

    fn text_of(&self, row: usize) -> Vec<u8> {
        self.text[self.place_of(row)].to_vec()
    }

    fn take_text(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.text)
    }
}
