//! The parser that decides what a row means.

use super::dialect::Dialect;
use super::split::Splitter;
use crate::input::notation::{Flaw, Notation};
use gridtide_model::Trip;

pub(super) struct PlainParser<'a> {
    dialect: &'a Dialect,
    notation: Notation,
    splitter: Splitter,
}

impl PlainParser<'_> {
    pub fn new(dialect: &Dialect, notation: Notation) -> PlainParser<'_> {
        PlainParser {
            dialect,
            notation,
            splitter: Splitter::new(dialect.separator),
        }
    }

    /// Reads a line without its newline. A blank one, or the header again, is no row.
    pub fn parse(&mut self, line: &[u8]) -> Result<Option<Trip>, Flaw> {
        let Dialect { layout, header, .. } = self.dialect;
        let Some(fields) = self.splitter.split_row(line, layout.0.len(), header)? else {
            return Ok(None);
        };
        let mut trip = Trip::default();
        for (text, field) in fields.zip(&layout.0) {
            if let Some(field) = field {
                self.notation.read(*field, text, &mut trip)?;
            }
        }
        Ok(Some(trip))
    }
}
