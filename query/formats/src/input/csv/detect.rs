//! Tells a file of trips' separator and columns from its first lines.

use super::dialect::Dialect;
use super::plain::PlainParser;
use super::split::{SEPARATORS, Splitter};
use crate::input::lines::{HEAD_LINES, lines};
use crate::input::notation::{Flaw, Notation};
use crate::input::time::DateOrder;
use crate::input::trips::columns::{ColumnChoice, Layout};
use crate::input::trips::field::DEBS_FIELDS;
use crate::input::trips::line_format::Unknown;
use gridtide_model::{Millis, Trip};

/// A title may happen to have a word or two that are also names of columns.
const NAMES_IN_A_HEADER: usize = 3;

/// A line, cut at one of the separators.
struct Split {
    separator: u8,
    /// The fields, without the empty ones at the end.
    fields: Vec<String>,
    /// How many of the fields are known as names of columns.
    score: usize,
}

/// What the lines so far have shown, none of which was a known header or a row of the challenge.
#[derive(Default)]
struct Search {
    /// The index of the first line that may be a row.
    first_row: Option<usize>,
    /// The fields of the last line that may be a header.
    unknown_header: Option<Vec<String>>,
    /// What is wrong with the first line that was tried as a row.
    first_flaw: Option<String>,
}

/// Looks for a header with known names, or else for a row in the challenge's columns.
pub(super) fn dialect_of(head: &[u8], choices: &[ColumnChoice]) -> Result<Dialect, Unknown> {
    let mut splitters = SEPARATORS.map(Splitter::new);
    let mut search = Search::default();
    for (index, line) in lines(head).take(HEAD_LINES).enumerate() {
        let Some(split) = best_split(&mut splitters, line, choices) else {
            search.first_row.get_or_insert(index);
            continue;
        };
        if split.score >= NAMES_IN_A_HEADER {
            return Ok(Dialect {
                separator: split.separator,
                layout: Layout::from_names(&split.fields, choices).map_err(Unknown::Ever)?,
                header: split.fields,
                preamble: index + 1,
            });
        }
        if split.fields.len() < NAMES_IN_A_HEADER {
            continue;
        }
        if !line.iter().any(u8::is_ascii_digit) {
            search.unknown_header = Some(split.fields);
            continue;
        }
        // Columns that are chosen by name need a header.
        if let Some(dialect) = search.try_as_row(index, line, &split)
            && choices.is_empty()
        {
            return Ok(dialect);
        }
    }
    Err(Unknown::Yet(search.problem(choices)))
}

impl Search {
    /// The dialect of a file with no known header, if the line with this index is a trip in the challenge's columns.
    fn try_as_row(&mut self, index: usize, line: &[u8], split: &Split) -> Option<Dialect> {
        let mut dialect = Dialect::debs(split.separator);
        dialect.preamble = *self.first_row.get_or_insert(index);
        dialect.layout.0.resize(split.fields.len().max(DEBS_FIELDS.len()), None);
        if let Err(reason) = check_row(&dialect, line) {
            self.first_flaw.get_or_insert(format!("line {}: {reason}", index + 1));
            return None;
        }
        // Under a header of which nothing is known, only the challenge's exact number of columns is taken for its
        // layout.
        if self.unknown_header.is_some() && split.fields.len() != DEBS_FIELDS.len() {
            return None;
        }
        Some(dialect)
    }

    /// Why no dialect was found.
    fn problem(&self, choices: &[ColumnChoice]) -> String {
        if let Some(names) = &self.unknown_header
            && let Err(problem) = Layout::from_names(names, choices)
        {
            return problem;
        }
        if !choices.is_empty() {
            return "--column needs a header with those names".to_owned();
        }
        format!(
            "it has no header that names its columns, and is not in the 17 of the DEBS challenge ({})",
            self.first_flaw.as_deref().unwrap_or("it has no rows")
        )
    }
}

/// The split with the most known names, and then with the most fields. None if a quote is never closed.
fn best_split(splitters: &mut [Splitter], line: &[u8], choices: &[ColumnChoice]) -> Option<Split> {
    let splits = splitters
        .iter_mut()
        .filter_map(|splitter| split(splitter, line, choices));
    splits.max_by_key(|split| (split.score, split.fields.len()))
}

fn split(splitter: &mut Splitter, line: &[u8], choices: &[ColumnChoice]) -> Option<Split> {
    let fields = splitter.names(line)?;
    Some(Split {
        separator: splitter.separator(),
        score: Layout::score(&fields, choices),
        fields,
    })
}

/// Checks that a line is a trip with a time, however its dates are ordered.
fn check_row(dialect: &Dialect, line: &[u8]) -> Result<(), String> {
    match parse_in_any_order(dialect, line) {
        Ok(Some(trip)) if trip.time() != Millis::NEVER => Ok(()),
        Ok(_) => Err("it has no dropoff time".to_owned()),
        Err(flaw) => Err(flaw.into_problem()),
    }
}

/// If no order of dates fits, the flaw is that of month-first.
fn parse_in_any_order(dialect: &Dialect, line: &[u8]) -> Result<Option<Trip>, Flaw> {
    let parse = |order: DateOrder| {
        let notation = Notation {
            date_order: Some(order),
            ..Notation::default()
        };
        PlainParser::new(dialect, notation).parse(line)
    };
    let flaw = match parse(DateOrder::MonthFirst) {
        Ok(row) => return Ok(row),
        Err(flaw) => flaw,
    };
    for order in [DateOrder::DayFirst, DateOrder::YearFirst] {
        if let Ok(row) = parse(order) {
            return Ok(row);
        }
    }
    Err(flaw)
}
