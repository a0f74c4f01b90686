//! What a format must do if it has a trip on each line.

use super::field::Field;
use super::layout::Layout;
use super::lines::Reading;
use crate::input::chunk::Chunk;
use crate::input::lines::start_of_line;
use crate::input::notation::Notation;
use crate::input::own::records::RowFormat;
use crate::input::quoted_breaks::RowShape;

/// One way of putting a trip on a line.
pub(crate) trait LineFormat: Send + Sync {
    fn layout(&self) -> &Layout;
    /// How many lines come before the rows.
    fn preamble(&self) -> usize;
    /// None unless a quoted field may have line breaks.
    fn row_shape(&self) -> Option<RowShape> {
        None
    }
    /// Shows `visit` each field of each of these lines, as far as they can be told apart.
    fn survey(&self, lines: &mut dyn Iterator<Item = &[u8]>, visit: &mut dyn FnMut(Field, &[u8]));
    /// Fills in a chunk from its text, which has rows from `start` on. An error is about the whole input.
    fn parse(&self, chunk: Chunk, start: usize, reading: Reading) -> Result<Chunk, String>;
    /// A format for the values on a line that are no field of its trip. None if there can be none.
    fn other_columns(&self) -> Option<Box<dyn RowFormat>>;

    /// The trips in the first lines of an input.
    fn parse_head(&self, head: &[u8], notation: Notation) -> Result<Chunk, String> {
        let chunk = Chunk {
            text: head.to_vec(),
            ..Chunk::default()
        };
        let reading = Reading {
            notation,
            ..Reading::default()
        };
        self.parse(chunk, start_of_line(head, self.preamble()), reading)
    }
}

/// Why the first lines of an input are not understood.
pub(crate) enum Unknown {
    /// More lines may help.
    Yet(String),
    Ever(String),
    /// Nothing is wrong with the lines so far, but none is a row.
    NoRows,
}

impl Unknown {
    pub fn problem(&self) -> &str {
        match self {
            Unknown::Yet(problem) | Unknown::Ever(problem) => problem,
            Unknown::NoRows => "it has no rows",
        }
    }

    /// The same verdict in other words.
    pub fn map(self, reword: impl FnOnce(String) -> String) -> Unknown {
        match self {
            Unknown::Yet(problem) => Unknown::Yet(reword(problem)),
            Unknown::Ever(problem) => Unknown::Ever(reword(problem)),
            Unknown::NoRows => Unknown::NoRows,
        }
    }
}
