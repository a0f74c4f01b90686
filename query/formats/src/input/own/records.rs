//! Rows of named values, as each format gives them.

use super::raw::Raw;
use crate::input::bulk::Shape;
use crate::input::notation::Flaw;
use std::ops::Range;

/// Takes the values of one row, each with the name of its column. An error ends the row.
pub(crate) type Take<'a> = &'a mut dyn FnMut(&str, Raw) -> Result<(), Flaw>;

/// The name of each column of a shape. None for one that is passed over.
pub(crate) type ColumnNames = Vec<Option<String>>;

/// The rows of one chunk. A row's number is its line within the chunk.
pub(crate) trait Records: Send {
    fn rows(&self) -> Range<usize>;

    /// Gives `take` a row's values. False for a line that is no row, such as a blank one.
    fn read(&mut self, row: usize, take: Take) -> Result<bool, Flaw>;

    /// A row as its user would know it again.
    fn text_of(&self, row: usize) -> Vec<u8>;

    /// These records as lines of text. None if they are of another format.
    fn as_lines(&mut self) -> Option<&mut LineRecords> {
        None
    }
    /// Gives back the text that the rows were made of, if there was any.
    fn take_text(&mut self) -> Vec<u8> {
        Vec::new()
    }
}

/// One way of putting named values on a line.
pub(crate) trait RowFormat: Send {
    /// As [`Records::read`], for a line without its newline.
    fn read(&mut self, line: &[u8], take: Take) -> Result<bool, Flaw>;

    /// The shape that other lines are expected to have, going by this one.
    fn shape_of(&mut self, line: &[u8]) -> Option<(Shape, ColumnNames)>;
    /// The same format with buffers of its own, for another thread.
    fn renew(&self) -> Box<dyn RowFormat>;
}

/// Text with a row on each line.
pub(crate) struct LineRecords {
    pub format: Box<dyn RowFormat>,
    pub text: Vec<u8>,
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

    /// Where the first row begins.
    pub fn start(&self) -> usize {
        if self.rows().is_empty() {
            self.text.len()
        } else {
            self.place_of(self.preamble).start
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

    fn as_lines(&mut self) -> Option<&mut LineRecords> {
        Some(self)
    }

    fn take_text(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.text)
    }
}
