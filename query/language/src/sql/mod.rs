//! SQL over windows.
//!
//! `outline` takes out what gridtide adds to SQL, and `sqlparser` reads the rest. The clauses of each `SELECT` then become
//! [`Scan`]s, and all that stands above those becomes expressions of one group's figures.
//!
//! A plan follows from the text alone, so every node makes the same one. [`check_sql`] plans the text again with what
//! is known of its streams, only to find the columns and types that do not fit.
//!
//! ```
//! let query = gridtide_language::sql::parse_sql("SELECT zip, count(*) AS n FROM orders [RANGE 5m] GROUP BY zip").unwrap();
//! assert_eq!(query.streams, ["orders"]);
//! assert_eq!(query.scans[0].columns, ["zip"]);
//! ```

mod calls;
mod event_scope;
mod expressions;
mod grouping;
mod joins;
mod outline;
mod planner;
mod query;
mod source;
#[cfg(test)]
mod tests;
mod types;
mod window;

pub use outline::is_sql;
pub use query::{Aggregate, AggregateFunction, Figure, KnownStream, ResultColumn, Scan, SortKey, SqlQuery};
pub use types::Type;

use crate::QueryError;
use crate::graph::with_deep_stack;
use event_scope::EventScope;
use gridtide_cells::expression::Filter;
use planner::Planner;
use source::Source;
use sqlparser::ast::{Expr, SelectItem, SetExpr, TableFactor};
use std::ops::Range;

/// Tells what is known of the stream with this name.
pub type Streams<'a> = &'a dyn Fn(&str) -> Option<KnownStream>;

pub fn parse_sql(text: &str) -> Result<SqlQuery, QueryError> {
    check_sql(text, &|_| None)
}

/// As [`parse_sql`], and refuses a query that does not fit its streams.
pub fn check_sql(text: &str, streams: Streams) -> Result<SqlQuery, QueryError> {
    with_deep_stack(|| {
        let source = Source::new(text)?;
        let query = source.parse_query()?;
        Planner::new(&source, streams).plan(&query)
    })
}

/// The text with the stream's columns in place of `SELECT *`. A plan must not depend on its stream, so this is done once,
/// when a query is submitted. Any other text is returned as it is.
pub fn expand_star(text: &str, streams: Streams) -> String {
    let Some((place, stream)) = with_deep_stack(|| find_star(text)) else {
        return text.to_owned();
    };
    // Before its first event, a stream that has been given only its time column has the others still to come.
    let has_columns = |known: &KnownStream| known.columns.len() > usize::from(!known.is_complete);
    let Some(known) = streams(&stream).filter(has_columns) else {
        return text.to_owned();
    };
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let names: Vec<String> = known.columns.iter().map(|column| quoted(&column.name)).collect();
    [&text[..place.start], &names.join(", "), &text[place.end..]].concat()
}

/// The stream of an SQL query that has a `SELECT *`. Such a query can be planned only after [`expand_star`].
pub fn stream_of_star(text: &str) -> Option<String> {
    if !is_sql(text) {
        return None;
    }
    with_deep_stack(|| find_star(text)).map(|(_, stream)| stream)
}

/// Where a query over one window has its `*`, and the stream of that window.
fn find_star(text: &str) -> Option<(Range<usize>, String)> {
    let source = Source::new(text).ok()?;
    let query = source.parse_query().ok()?;
    let (SetExpr::Select(select), None) = (&*query.body, &query.with) else {
        return None;
    };
    let TableFactor::Table { name, .. } = &select.from.first()?.relation else {
        return None;
    };
    let star = select.projection.iter().find_map(|item| match item {
        SelectItem::Wildcard(options) => Some(options.wildcard_token.0.span),
        _ => None,
    })?;
    Some((source.place(star), window::stream_name(&source, name).ok()?))
}

/// Reads the `where` of a preset. An error's place is within `text`.
pub(crate) fn parse_filter(
    text: &str,
    stream: &str,
    known: Option<KnownStream>,
    timezone: &str,
) -> Result<Filter, QueryError> {
    with_deep_stack(|| {
        let source = Source::new(text)?;
        let mut parsed = source.parse_expression()?;
        while let Expr::Nested(inner) = parsed {
            parsed = *inner;
        }
        if let Some(brackets) = source.outline.windows.first() {
            return Err(source.error(brackets.clone(), "a condition has no square brackets"));
        }
        let mut scope = EventScope::new(&source, stream, None, known);
        let condition = expressions::condition(&mut scope, &parsed, "where")?;
        Ok(Filter {
            text: parsed.to_string(),
            timezone: timezone.to_owned(),
            columns: scope.into_columns(),
            condition,
        })
    })
}

/// Each duration in a query's windows, as it is written.
pub(crate) fn written_durations(text: &str) -> Vec<String> {
    let windows = outline::Outline::of(text).windows.into_iter();
    windows
        .flat_map(|window| crate::graph::written_durations(&text[window]))
        .collect()
}
