//! The tables that a window is joined with, and the names of their columns.

use super::types::{Type, Typed};
use crate::nearest;
use gridtide_cells::expression::Expression;
use gridtide_cells::table::{GEOMETRY, TableSchema};
use gridtide_model::same_name;
use std::ops::Range;

/// While a scan is planned, its inputs from this number on are columns of tables.
pub(super) const FIRST_TABLE_INPUT: usize = 1 << 29;
/// A message lists at most this many columns.
const LISTED_COLUMNS: usize = 30;

pub(super) struct JoinedTable {
    pub name: String,
    /// What stands before a dot to name it.
    pub alias: String,
    pub place: Range<usize>,
    pub schema: Option<TableSchema>,
}

/// A column of a table that an expression has named.
pub(super) struct TableMention {
    /// An index into the joined tables.
    pub join: usize,
    pub column: String,
    /// Where it was last named.
    pub place: Range<usize>,
}

#[derive(Default)]
pub(super) struct TableScope {
    /// In the order of their joins.
    pub joined: Vec<JoinedTable>,
    /// One for each input, from [`FIRST_TABLE_INPUT`] on.
    pub mentions: Vec<TableMention>,
}

impl TableScope {
    pub fn with_alias(&self, alias: &str) -> Option<usize> {
        self.joined.iter().position(|table| same_name(&table.alias, alias))
    }

    /// The tables that are known to have a column.
    pub fn having(&self, column: &str) -> Vec<usize> {
        let has_column = |join: &usize| {
            let schema = self.joined[*join].schema.as_ref();
            schema.is_some_and(|schema| schema.column(column).is_some() || schema.rows > 0 && schema.offers(column))
        };
        (0..self.joined.len()).filter(has_column).collect()
    }

    /// A column with values, which the shapes are not.
    pub fn column(&mut self, join: usize, column: &str, place: Range<usize>) -> Result<Typed, String> {
        if same_name(column, GEOMETRY) {
            return Err(format!(
                "`{column}` can stand only in a function such as ST_Covers. Select a column that names the row, and \
                 --format geojson gives its shape"
            ));
        }
        let schema = self.joined[join].schema.as_ref();
        let kind = schema.and_then(|schema| schema.column(column)?.kind);
        Ok(Typed {
            expression: self.input(join, column, place)?,
            kind: Type::from(kind),
        })
    }

    pub fn input(&mut self, join: usize, column: &str, place: Range<usize>) -> Result<Expression, String> {
        let table = &self.joined[join];
        if let Some(schema) = table.schema.as_ref().filter(|schema| !schema.offers(column)) {
            return Err(unknown_in_table(&table.name, schema, column));
        }
        let is_same = |known: &TableMention| known.join == join && same_name(&known.column, column);
        let number = self.mentions.iter().position(is_same).unwrap_or(self.mentions.len());
        match self.mentions.get_mut(number) {
            Some(known) => known.place = place,
            None => self.mentions.push(TableMention {
                join,
                column: column.to_owned(),
                place,
            }),
        }
        Ok(Expression::Input(FIRST_TABLE_INPUT + number))
    }

    /// The mention that an expression is, if it is a table's column.
    pub fn mention(&self, expression: &Expression) -> Option<&TableMention> {
        let Expression::Input(input) = expression else {
            return None;
        };
        self.mentions.get(input.checked_sub(FIRST_TABLE_INPUT)?)
    }

    pub fn is_read_by(&self, expression: &Expression) -> bool {
        expression.any(&mut |part| self.mention(part).is_some())
    }
}

/// Says that a table lacks a column, and what it has.
pub fn unknown_in_table(name: &str, table: &TableSchema, column: &str) -> String {
    if same_name(column, GEOMETRY) {
        return format!(
            "table {name} has no shapes; they come from GeoJSON, or from a column of well-known text such as POLYGON((…))"
        );
    }
    let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let remedy = match nearest(column, &names) {
        Some(meant) => format!("did you mean `{}`?", as_typed(meant)),
        None if names.is_empty() => "it has only shapes".to_owned(),
        None => format!("its columns are {}", list_columns(&names)),
    };
    format!("table {name} has no column `{column}`; {remedy}")
}

/// A column's name as a query must have it: in double quotes, unless it is words with dots between them.
pub(super) fn as_typed(name: &str) -> String {
    let is_word = |word: &str| {
        let begins_well = word.starts_with(|first: char| first.is_alphabetic() || first == '_');
        begins_well
            && word
                .chars()
                .all(|character| character.is_alphanumeric() || character == '_')
    };
    if name.split('.').all(is_word) {
        return name.to_owned();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The first of these columns, for a message.
pub(super) fn list_columns(names: &[&str]) -> String {
    let typed: Vec<String> = names.iter().copied().take(LISTED_COLUMNS).map(as_typed).collect();
    typed.join(", ")
}
