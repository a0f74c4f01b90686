//! SQL over windows.
//!
//! `outline` takes out what gridtide adds to SQL, and `sqlparser` reads the rest. The clauses of each `SELECT` then become
//! [`Scan`]s, and all that stands above those becomes expressions of one group's figures.
//!
//! A plan follows from the text alone, so every node makes the same one. [`check_sql`] plans the text again with what
//! is known of its streams and tables, only to find the columns and types that do not fit. `completion` writes into the
//! text whatever does depend on them.
//!
//! ```
//! let query = gridtide_language::sql::parse_sql("SELECT zip, count(*) AS n FROM orders [RANGE 5m] GROUP BY zip").unwrap();
//! assert_eq!(query.streams, ["orders"]);
//! assert_eq!(query.scans[0].columns, ["zip"]);
//! ```

mod calls;
mod completion;
mod crossings;
mod division;
mod event_scope;
mod expressions;
mod grouping;
mod joins;
mod outline;
mod places;
mod planner;
mod query;
mod source;
mod stencil;
mod table_joins;
mod table_scope;
#[cfg(test)]
mod tests;
mod types;
mod window;

pub use completion::{Incomplete, complete, find_incomplete};
pub use crossings::Crossings;
pub use division::extract_values;
pub use grouping::{all_of, conjuncts};
pub(crate) use outline::is_select;
pub use outline::is_sql;
pub use query::{
    AggregateFunction, Figure, KnownStream, Origin, ResultColumn, Route, Scan, SortKey, SqlQuery, TableRead,
};
pub use stencil::{Literals, SqlStencil};
pub use table_joins::{Joins, Lookup, TableJoin};
pub use table_scope::unknown_in_table;
pub use types::Type;

use crate::QueryError;
use crate::graph::with_deep_stack;
use event_scope::EventScope;
use gridtide_cells::expression::Filter;
use gridtide_cells::table::TableSchema;
use planner::Planner;
use source::Source;
use sqlparser::ast::Expr;

/// What is known of the streams and the tables, by their names.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub streams: &'a dyn Fn(&str) -> Option<KnownStream>,
    pub tables: &'a dyn Fn(&str) -> Option<TableSchema>,
}

impl Known<'_> {
    pub const NOTHING: Known<'static> = Known {
        streams: &|_| None,
        tables: &|_| None,
    };
}

pub fn parse_sql(text: &str) -> Result<SqlQuery, QueryError> {
    check_sql(text, Known::NOTHING)
}

/// As [`parse_sql`], and refuses a query that does not fit its streams and tables.
pub fn check_sql(text: &str, known: Known) -> Result<SqlQuery, QueryError> {
    if outline::is_crossings(text) {
        return crossings::plan(text, known);
    }
    with_deep_stack(|| {
        let source = Source::new(text)?;
        let query = source.parse_query()?;
        Planner::new(&source, known).plan(&query)
    })
}

/// Reads the `where` of a preset or of `crossings`. An error's place is within `text`.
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
            columns: scope.columns(),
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
