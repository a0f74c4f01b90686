//! A line of CSV as values that its file's header names.

use super::split::Splitter;
use crate::input::bulk::Shape;
use crate::input::notation::Flaw;
use crate::input::own::raw::Raw;
use crate::input::own::records::{ColumnNames, RowFormat, Take};
use crate::input::quoted_breaks::RowShape;
use gridtide_model::same_name;
use std::sync::Arc;

pub(crate) struct CsvRows {
    splitter: Splitter,
    /// The header as it is written, so that it is known where files were joined end to end.
    header: Arc<[String]>,
    /// The name of each field's column. None for a field that is passed over.
    names: Arc<[Option<String>]>,
}

impl CsvRows {
    pub fn shape(&self) -> RowShape {
        RowShape {
            separator: self.splitter.separator(),
            columns: self.names.len(),
        }
    }

    /// Rows of the fields that `is_wanted` picks by their places.
    pub(super) fn new(separator: u8, header: &[String], is_wanted: impl Fn(usize) -> bool) -> CsvRows {
        let names = distinct_names(header).into_iter().enumerate();
        CsvRows {
            splitter: Splitter::new(separator),
            header: header.into(),
            names: names.map(|(place, name)| is_wanted(place).then_some(name)).collect(),
        }
    }
}

/// A column with no name is called by its number, as `column1`. A second `price` becomes `price_2`.
fn distinct_names(header: &[String]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for (given, number) in header.iter().zip(1..) {
        let stem = if given.is_empty() {
            format!("column{number}")
        } else {
            given.clone()
        };
        let earlier = header[..number - 1]
            .iter()
            .filter(|other| same_name(other, &stem))
            .count();
        names.push(if earlier == 0 {
            stem
        } else {
            format!("{stem}_{}", earlier + 1)
        });
    }
    names
}

impl RowFormat for CsvRows {
    fn read(&mut self, line: &[u8], take: Take) -> Result<bool, Flaw> {
        let Some(fields) = self.splitter.split_row(line, self.names.len(), &self.header)? else {
            return Ok(false);
        };
        for (text, name) in fields.zip(self.names.iter()) {
            if let Some(name) = name {
                take(name, Raw::of_field(text))?;
            }
        }
        Ok(true)
    }

    fn shape_of(&mut self, _: &[u8]) -> Option<(Shape, ColumnNames)> {
        let shape = Shape::Csv {
            separator: self.splitter.separator(),
            columns: self.names.len(),
        };
        Some((shape, self.names.to_vec()))
    }

    fn renew(&self) -> Box<dyn RowFormat> {
        Box::new(CsvRows {
            splitter: Splitter::new(self.splitter.separator()),
            header: self.header.clone(),
            names: self.names.clone(),
        })
    }
}
