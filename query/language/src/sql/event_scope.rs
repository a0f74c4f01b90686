//! The names in an expression over one event: its stream's columns, and some aliases of the `SELECT`.

use super::calls::{AggregateCall, has_aggregate};
use super::expressions::{Planned, Scope, plan};
use super::planner::Item;
use super::query::KnownStream;
use super::source::{Source, Words};
use super::types::{Type, Typed};
use crate::{Geography, QueryError, nearest};
use gridtide_cells::expression::Expression;
use gridtide_model::{StreamColumn, same_name};
use sqlparser::ast::{Expr, Ident, Spanned};
use std::ops::Range;

/// A message lists at most this many of a stream's columns.
const LISTED_COLUMNS: usize = 30;

pub(super) struct EventScope<'a> {
    source: &'a Source<'a>,
    stream: String,
    /// What may stand before a dot to name the window.
    qualifier: String,
    known: Option<KnownStream>,
    /// The columns that have been named, each with its latest place. They are the expressions' inputs.
    columns: Vec<(String, Range<usize>)>,
    aliases: Vec<(&'a str, &'a Expr)>,
}

pub(super) fn dotted(parts: &[Ident]) -> String {
    let parts: Vec<&str> = parts.iter().map(|part| part.value.as_str()).collect();
    parts.join(".")
}

impl<'a> EventScope<'a> {
    pub fn new(
        source: &'a Source<'a>,
        stream: &str,
        alias: Option<&str>,
        known: Option<KnownStream>,
    ) -> EventScope<'a> {
        EventScope {
            source,
            stream: stream.to_owned(),
            qualifier: alias.unwrap_or(stream).to_owned(),
            known,
            columns: Vec::new(),
            aliases: Vec::new(),
        }
    }

    /// Lets expressions use the aliases of `items`. In SQL a column comes before an alias of the same name, but a plan must
    /// follow from the text alone. So a name is taken for a column if any item reads it.
    pub fn allow_aliases(&mut self, items: &[Item<'a>]) {
        let read: Vec<String> = items.iter().flat_map(|item| Words::of(item.parsed).named).collect();
        for item in items {
            if let Some(alias) = item.alias
                && !read.iter().any(|name| same_name(name, alias))
                && !has_aggregate(item.parsed)
            {
                self.aliases.push((alias, item.parsed));
            }
        }
    }

    pub fn into_columns(self) -> Vec<String> {
        self.columns.into_iter().map(|(name, _)| name).collect()
    }

    /// The name and the latest place of the column that is this input.
    pub fn mention(&self, input: usize) -> &(String, Range<usize>) {
        &self.columns[input]
    }

    /// The input for a column, if an expression has named it.
    pub fn input_of(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|(known, _)| same_name(known, name))
    }

    fn known_column(&self, name: &str) -> Option<&StreamColumn> {
        self.known
            .as_ref()?
            .columns
            .iter()
            .find(|column| same_name(&column.name, name))
    }

    pub fn column(&mut self, name: &str, place: Range<usize>) -> Planned {
        let kind = match self.known_column(name) {
            Some(column) => column.kind.into(),
            None if self.known.as_ref().is_some_and(|known| known.is_complete) => return Err(self.unknown(name, place)),
            None => Type::Unknown,
        };
        let input = self.input_of(name).unwrap_or(self.columns.len());
        match self.columns.get_mut(input) {
            Some((_, latest)) => *latest = place,
            None => self.columns.push((name.to_owned(), place)),
        }
        Ok(Typed {
            expression: Expression::Input(input),
            kind,
        })
    }

    fn unknown(&self, name: &str, place: Range<usize>) -> QueryError {
        let columns = self.known.iter().flat_map(|known| &known.columns);
        let names: Vec<&str> = columns.map(|column| column.name.as_str()).collect();
        let ends_alike = |known: &&str| known.rsplit_once('.').is_some_and(|(_, last)| same_name(last, name));
        let is_quoted = self.source.text[place.clone()].starts_with('"');
        let remedy = match names.iter().copied().find(ends_alike).or_else(|| nearest(name, &names)) {
            Some(meant) if is_quoted => format!("did you mean `{meant}`, or the text '{name}' in single quotes?"),
            Some(meant) => format!("did you mean `{meant}`?"),
            None if is_quoted => {
                format!("a text goes in single quotes, as in '{name}'")
            }
            None => format!(
                "its columns are {}. `--columns` declares one that has yet to appear",
                names[..names.len().min(LISTED_COLUMNS)].join(", ")
            ),
        };
        self.source.error(
            place,
            format!("stream {} has no column `{name}`; {remedy}", self.stream),
        )
    }
}

impl Scope for EventScope<'_> {
    fn source(&self) -> &Source<'_> {
        self.source
    }

    fn name(&mut self, parts: &[Ident], whole: &Expr) -> Planned {
        let place = self.source.place(whole.span());
        if let [only] = parts
            && let Some(&(alias, meaning)) = self.aliases.iter().find(|(alias, _)| same_name(alias, &only.value))
        {
            if self.known_column(alias).is_some() {
                let problem = format!(
                    "`{alias}` is both a column and an alias; rename the alias, or write `{}.{alias}`",
                    self.qualifier
                );
                return Err(self.source.error(place, problem));
            }
            return plan(self, meaning);
        }
        let name = match parts {
            [first, rest @ ..] if !rest.is_empty() && same_name(&first.value, &self.qualifier) => dotted(rest),
            _ => dotted(parts),
        };
        self.column(&name, place)
    }

    fn aggregate(&mut self, call: &AggregateCall) -> Planned {
        let problem = "an aggregate cannot stand in WHERE, in GROUP BY or in another aggregate; test it in HAVING";
        Err(self.source.error_at(call.whole, problem))
    }

    fn check_cells(&self, metres: u32) -> Result<(), String> {
        match self.known.as_ref().map(|known| known.geography) {
            Some(Geography::Zones) => Err(format!(
                "stream {} has zones and no grid; group by its zones",
                self.stream
            )),
            Some(Geography::Grid(territory)) if !territory.cell_sizes().contains(&metres) => {
                let (least, greatest) = territory.cell_sizes().into_inner();
                Err(format!(
                    "on this stream's grid a cell is from {least} to {greatest} metres wide"
                ))
            }
            _ => Ok(()),
        }
    }
}
