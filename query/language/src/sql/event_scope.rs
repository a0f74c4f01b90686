//! The names in an expression over one event: its stream's columns, those of the tables that it is joined with, and
//! some aliases of the `SELECT`.

use super::calls::{AggregateCall, has_aggregate};
use super::expressions::{Planned, Scope, plan};
use super::places::NO_SHAPE;
use super::planner::Item;
use super::query::KnownStream;
use super::source::{Source, Words};
use super::table_scope::{TableScope, as_typed, list_columns};
use super::types::{Type, Typed};
use crate::{Geography, QueryError, nearest};
use gridtide_cells::expression::Expression;
use gridtide_cells::table::GEOMETRY;
use gridtide_model::{StreamColumn, same_name};
use sqlparser::ast::{Expr, Ident, Spanned};
use std::ops::Range;

/// A table's column that the text names without its table. A plan must follow from the text alone, so `alias` is written
/// into the text at `offset` before the query is registered.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Unqualified {
    pub offset: usize,
    pub alias: String,
}

pub(super) struct EventScope<'a> {
    source: &'a Source<'a>,
    stream: String,
    /// What may stand before a dot to name the window.
    qualifier: String,
    known: Option<KnownStream>,
    /// The columns that have been named, each with its latest place. They are the expressions' inputs.
    columns: Vec<(String, Range<usize>)>,
    aliases: Vec<(&'a str, &'a Expr)>,
    pub tables: TableScope,
    pub unqualified: Vec<Unqualified>,
    /// The `ON` that is being planned, in lower case.
    pub join_condition: String,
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
            tables: TableScope::default(),
            unqualified: Vec::new(),
            join_condition: String::new(),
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

    pub fn columns(&self) -> Vec<String> {
        self.columns.iter().map(|(name, _)| name.clone()).collect()
    }

    /// The name and the latest place of the column that is this input.
    pub fn mention(&self, input: usize) -> (String, Range<usize>) {
        match self.tables.mention(&Expression::Input(input)) {
            Some(mention) => {
                let alias = &self.tables.joined[mention.join].alias;
                (format!("{alias}.{}", mention.column), mention.place.clone())
            }
            None => self.columns[input].clone(),
        }
    }

    /// The input for a column of the stream, if an expression has named it.
    pub fn input_of(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|(known, _)| same_name(known, name))
    }

    pub fn has_alias(&self, alias: &str) -> bool {
        same_name(&self.qualifier, alias) || self.tables.with_alias(alias).is_some()
    }

    /// The table that a name without a qualifier is a column of. The stream's own columns come first.
    fn table_having(&self, name: &str, place: &Range<usize>) -> Result<Option<usize>, QueryError> {
        if self.known_column(name).is_some() || self.input_of(name).is_some() {
            return Ok(None);
        }
        let alias = |join: usize| &self.tables.joined[join].alias;
        // Before the stream has columns, `ON id = depots.id` still plainly compares two things.
        let is_set_against = |join: usize| {
            self.join_condition
                .contains(&format!("{}.{name}", alias(join)).to_lowercase())
        };
        match self.tables.having(name)[..] {
            [] => Ok(None),
            [.., last] if is_set_against(last) => Ok(None),
            [only] => Ok(Some(only)),
            [first, second, ..] => {
                let (first, second) = (alias(first), alias(second));
                let problem = format!("several tables have `{name}`; write `{first}.{name}` or `{second}.{name}`");
                Err(self.source.error(place.clone(), problem))
            }
        }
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
        let schemas = self.tables.joined.iter().filter_map(|table| table.schema.as_ref());
        let of_tables = schemas
            .flat_map(|schema| &schema.columns)
            .map(|column| column.name.as_str());
        let choices: Vec<&str> = names.iter().copied().chain(of_tables).collect();
        let ends_alike = |known: &&str| known.rsplit_once('.').is_some_and(|(_, last)| same_name(last, name));
        let is_quoted = self.source.text[place.clone()].starts_with('"');
        let meant = names
            .iter()
            .copied()
            .find(ends_alike)
            .or_else(|| nearest(name, &choices));
        let remedy = match meant.map(as_typed) {
            Some(meant) if is_quoted => format!("did you mean `{meant}`, or the text '{name}' in single quotes?"),
            Some(meant) => format!("did you mean `{meant}`?"),
            None if is_quoted => {
                format!("a text goes in single quotes, as in '{name}'")
            }
            None => format!(
                "its columns are {}. `--columns` declares one that has yet to appear",
                list_columns(&names)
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
        let source = self.source;
        let refuse = |problem: String| source.error_at(whole, problem);
        if let [first, rest @ ..] = parts
            && !rest.is_empty()
        {
            if same_name(&first.value, &self.qualifier) {
                return self.column(&dotted(rest), place);
            }
            if let Some(join) = self.tables.with_alias(&first.value) {
                return self.tables.column(join, &dotted(rest), place).map_err(refuse);
            }
        }
        let name = dotted(parts);
        let Some(join) = self.table_having(&name, &place)? else {
            return self.column(&name, place);
        };
        self.unqualified.push(Unqualified {
            offset: place.start,
            alias: self.tables.joined[join].alias.clone(),
        });
        self.tables.column(join, &name, place).map_err(refuse)
    }

    /// A bare `geometry` is that of the latest table.
    fn shape(&mut self, parts: &[Ident], whole: &Expr) -> Result<Expression, QueryError> {
        let (column, qualifier) = parts.split_last().expect("a name has a part");
        let join = match qualifier {
            [] => self.tables.joined.len().checked_sub(1),
            _ => self.tables.with_alias(&dotted(qualifier)),
        };
        let problem = match join {
            Some(join) if same_name(&column.value, GEOMETRY) => {
                let input = self.tables.input(join, GEOMETRY, self.source.place(whole.span()));
                return input.map_err(|problem| self.source.error_at(whole, problem));
            }
            Some(join) => format!(
                "a table's shapes are called `{}.{GEOMETRY}`",
                self.tables.joined[join].alias
            ),
            None => NO_SHAPE.to_owned(),
        };
        Err(self.source.error_at(whole, problem))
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
