//! Tells a file of trips' separator and columns from its first lines.

use super::dialect::Dialect;
use super::plain::PlainParser;
use super::split::Splitter;
use crate::input::lines::{HEAD_LINES, lines};
use crate::input::notation::{Flaw, Notation};
use crate::input::quoted_breaks::SEPARATORS;
use crate::input::time::{DateFormat, DateOrder};
use crate::input::trips::field::{DEBS_FIELDS, Draft};
use crate::input::trips::layout::Layout;
use crate::input::trips::line_format::Unknown;
use crate::input::trips::lines::TripLines;
use crate::input::trips::naming::{ColumnChoice, Naming, resemble_trips, score};
use gridtide_model::Millis;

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
pub(super) fn dialect_of(head: &[u8], naming: Naming, dates: &DateFormat) -> Result<Dialect, Unknown> {
    let choices = naming.choices;
    let mut splitters = SEPARATORS.map(Splitter::new);
    let mut search = Search::default();
    for (index, line) in lines(head).take(HEAD_LINES).enumerate() {
        let Some(split) = best_split(&mut splitters, line, choices) else {
            search.first_row.get_or_insert(index);
            continue;
        };
        if split.score >= NAMES_IN_A_HEADER {
            // A header that only has some names in common with trips may be that of rows which are still to come.
            let is_meant = naming.wants_trips || resemble_trips(split.fields.iter().map(String::as_str));
            let unknown = if is_meant { Unknown::Ever } else { Unknown::Yet };
            return Ok(Dialect {
                separator: split.separator,
                layout: Layout::from_names(&split.fields, naming).map_err(unknown)?,
                header: split.fields,
                preamble: index + 1,
            });
        }
        if split.fields.len() < NAMES_IN_A_HEADER {
            continue;
        }
        let is_name = |field: &String| field.contains(char::is_alphabetic) || !field.contains(char::is_numeric);
        if split.fields.iter().all(is_name) {
            search.unknown_header = Some(split.fields);
            continue;
        }
        // Columns that are chosen by name need a header.
        if let Some(dialect) = search.try_as_row(index, line, &split, dates)
            && choices.is_empty()
        {
            return Ok(dialect);
        }
    }
    Err(Unknown::Yet(search.problem(naming)))
}

impl Search {
    /// The dialect of a file with no known header, if the line with this index is a trip in the challenge's columns.
    fn try_as_row(&mut self, index: usize, line: &[u8], split: &Split, dates: &DateFormat) -> Option<Dialect> {
        let mut dialect = Dialect::debs(split.separator);
        dialect.preamble = *self.first_row.get_or_insert(index);
        dialect.layout = Layout::debs(split.fields.len());
        if let Err(reason) = check_row(&dialect, line, dates) {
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
    fn problem(&self, naming: Naming) -> String {
        if let Some(names) = &self.unknown_header
            && let Err(problem) = Layout::from_names(names, naming)
        {
            return problem;
        }
        if !naming.choices.is_empty() {
            return "it has no header with the names that were chosen for its columns".to_owned();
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
        score: score(&fields, choices),
        fields,
    })
}

/// Checks that a line is a trip with a time, however its dates are ordered.
fn check_row(dialect: &Dialect, line: &[u8], dates: &DateFormat) -> Result<(), String> {
    match parse_in_any_order(dialect, line, dates) {
        Ok(Some(draft)) if draft.trip.time() != Millis::NEVER => Ok(()),
        Ok(_) => Err("it has no dropoff time".to_owned()),
        Err(flaw) => Err(flaw.into_problem()),
    }
}

/// If no order of dates fits, the flaw is that of month-first.
fn parse_in_any_order(dialect: &Dialect, line: &[u8], dates: &DateFormat) -> Result<Option<Draft>, Flaw> {
    let parse = |order: DateOrder| {
        let mut notation = Notation {
            dates: dates.clone(),
            ..Notation::default()
        };
        notation.dates.order = Some(order);
        PlainParser::new(dialect).read(line, &mut notation)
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
