//! Writes into a query's text what only its streams and tables can tell: the columns of a `SELECT *`, and the table of each
//! column that is named without one. A plan must not depend on those, so this is done once, when a query is submitted.

use super::Known;
use super::event_scope::Unqualified;
use super::outline::is_select;
use super::planner::Planner;
use super::query::KnownStream;
use super::source::Source;
use super::window::{dotted_name, find_window, stream_name};
use crate::QueryError;
use crate::graph::with_deep_stack;
use gridtide_model::same_name;
use sqlparser::ast::{Query, SelectItem, SetExpr, Spanned, TableFactor};
use std::ops::Range;

/// What a query reads, for one that can be planned only once it is [complete].
#[derive(Default)]
pub struct Incomplete {
    /// In order of name.
    pub streams: Vec<String>,
    tables: Vec<NamedTable>,
    /// The `*` of a query over one window.
    star: Option<Range<usize>>,
}

struct NamedTable {
    name: String,
    alias: String,
    place: Range<usize>,
}

/// None unless the text is a `SELECT` with a `*` or a table.
pub fn find_incomplete(text: &str) -> Option<Incomplete> {
    if !is_select(text) {
        return None;
    }
    with_deep_stack(|| {
        let source = Source::new(text).ok()?;
        let query = source.parse_query().ok()?;
        let mut found = Incomplete {
            star: find_star(&source, &query),
            ..Incomplete::default()
        };
        found.add_relations(&source, &query)?;
        found.streams.sort_unstable();
        found.streams.dedup();
        let is_incomplete = found.star.is_some() || !found.tables.is_empty();
        (is_incomplete && !found.streams.is_empty()).then_some(found)
    })
}

fn find_star(source: &Source, query: &Query) -> Option<Range<usize>> {
    let (SetExpr::Select(select), None) = (&*query.body, &query.with) else {
        return None;
    };
    let TableFactor::Table { .. } = &select.from.first()?.relation else {
        return None;
    };
    select.projection.iter().find_map(|item| match item {
        SelectItem::Wildcard(options) => Some(source.place(options.wildcard_token.0.span)),
        _ => None,
    })
}

impl Incomplete {
    /// None for a query that the planner will refuse whatever its columns are.
    fn add_relations(&mut self, source: &Source, query: &Query) -> Option<()> {
        let SetExpr::Select(select) = &*query.body else {
            return None;
        };
        let [from] = &select.from[..] else { return None };
        for factor in [&from.relation]
            .into_iter()
            .chain(from.joins.iter().map(|join| &join.relation))
        {
            match factor {
                TableFactor::Derived { subquery, .. } => self.add_relations(source, subquery)?,
                TableFactor::Table { name, alias, .. } if find_window(source, name, alias.as_ref()).is_some() => {
                    self.streams.push(stream_name(source, name).ok()?);
                }
                TableFactor::Table { name, alias, .. } => self.tables.push(NamedTable {
                    name: dotted_name(name),
                    alias: alias
                        .as_ref()
                        .map_or(dotted_name(name), |alias| alias.name.value.clone()),
                    place: source.place(name.span()),
                }),
                _ => return None,
            }
        }
        Some(())
    }

    /// What a `*` stands for. None until the stream has columns.
    fn all_columns(&self, known: Known) -> Option<String> {
        // Before its first event, a stream that has been given only its time column has the others still to come.
        let has_columns = |stream: &KnownStream| stream.columns.len() > usize::from(!stream.is_complete);
        let stream = (known.streams)(&self.streams[0]).filter(has_columns)?;
        let mut names: Vec<String> = stream.columns.into_iter().map(|column| column.name).collect();
        let mut items: Vec<String> = names.iter().map(|name| quoted(name)).collect();
        for table in &self.tables {
            for column in (known.tables)(&table.name)?.columns {
                let mut item = format!("{}.{}", quoted(&table.alias), quoted(&column.name));
                if names.iter().any(|name| same_name(name, &column.name)) {
                    item += &format!(" AS {}", quoted(&format!("{}.{}", table.alias, column.name)));
                }
                items.push(item);
                names.push(column.name);
            }
        }
        Some(items.join(", "))
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The text to register for a query. `remedy` says how to give a table that is not there.
pub fn complete(text: &str, known: Known, remedy: &dyn Fn(&str) -> String) -> Result<String, QueryError> {
    let mut text = text.to_owned();
    let Some(incomplete) = find_incomplete(&text) else {
        return Ok(text);
    };
    if let Some(table) = incomplete
        .tables
        .iter()
        .find(|table| (known.tables)(&table.name).is_none())
    {
        let problem = format!(
            "there is no table {}; {}. If it is a stream, it needs a window such as [RANGE 5m]",
            table.name,
            remedy(&table.name)
        );
        return Err(QueryError::new(&text, table.place.clone(), problem));
    }
    if let Some((star, columns)) = incomplete.star.clone().zip(incomplete.all_columns(known)) {
        text.replace_range(star, &columns);
    }
    for Unqualified { offset, alias } in find_unqualified(&text, known)?.into_iter().rev() {
        let is_word = alias
            .chars()
            .all(|character| character.is_ascii_alphabetic() || character == '_');
        text.insert_str(offset, &format!("{}.", if is_word { alias } else { quoted(&alias) }));
    }
    Ok(text)
}

/// In the order of the text.
fn find_unqualified(text: &str, known: Known) -> Result<Vec<Unqualified>, QueryError> {
    with_deep_stack(|| {
        let source = Source::new(text)?;
        let query = source.parse_query()?;
        let mut planner = Planner::new(&source, known);
        planner.plan(&query)?;
        let mut found = planner.unqualified;
        found.sort_unstable();
        found.dedup();
        Ok(found)
    })
}
