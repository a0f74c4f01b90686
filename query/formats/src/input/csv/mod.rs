//! CSV. Each line is one row, since `quoted_breaks` has joined those that had several.
//!
//! For trips, `detect` finds a file's `dialect`. A row that `bulk` does not take goes to the `plain` parser, which has `split`
//! cut it into fields. For any other columns, `header` finds their names, and `rows` gives each line's values.

mod detect;
mod dialect;
mod header;
mod plain;
mod rows;
mod single_trips;
mod split;

pub(super) use header::{find_header, is_only_cut_by_commas, rows_without_header};
pub(super) use single_trips::SingleTrips;

use super::chunk::Chunk;
use super::own::records::RowFormat;
use super::quoted_breaks::RowShape;
use super::time::DateFormat;
use super::trips::field::Field;
use super::trips::layout::Layout;
use super::trips::line_format::{LineFormat, Unknown};
use super::trips::lines::{Reading, read_lines};
use super::trips::naming::Naming;
use dialect::Dialect;
use gridtide_model::StreamColumns;
use plain::PlainParser;
use rows::CsvRows;
use split::Splitter;
use std::sync::Arc;

pub(super) fn detect(head: &[u8], naming: Naming, dates: &DateFormat) -> Result<Arc<dyn LineFormat>, Unknown> {
    Ok(Arc::new(detect::dialect_of(head, naming, dates)?))
}

impl LineFormat for Dialect {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn preamble(&self) -> usize {
        self.preamble
    }

    fn row_shape(&self) -> Option<RowShape> {
        Some(RowShape {
            separator: self.separator,
            columns: self.layout.width(),
        })
    }

    fn survey(&self, lines: &mut dyn Iterator<Item = &[u8]>, visit: &mut dyn FnMut(Field, &[u8])) {
        let mut splitter = Splitter::new(self.separator);
        for line in lines {
            // A line that cannot be split is reported when it is read.
            let Ok(texts) = splitter.split(line) else {
                continue;
            };
            for (text, roles) in texts.zip(self.layout.columns()) {
                for role in roles {
                    visit(role.field, text);
                }
            }
        }
    }

    fn parse(&self, mut chunk: Chunk, start: usize, reading: Reading) -> Result<Chunk, String> {
        chunk.has_other_columns = self.layout.has_others();
        read_lines(&mut PlainParser::new(self), &mut chunk, start, reading)?;
        Ok(chunk)
    }

    fn other_columns(&self) -> Option<Box<dyn RowFormat>> {
        let is_other = |place: usize| self.layout.is_other(place);
        let has_others = (0..self.header.len()).any(is_other) && self.header.len() <= StreamColumns::MAX;
        has_others.then(|| Box::new(CsvRows::new(self.separator, &self.header, is_other)) as _)
    }
}
