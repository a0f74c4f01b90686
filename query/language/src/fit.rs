//! Checks a query of any language against the columns of its streams and tables.

use crate::cell_query::parse_query_for_events;
use crate::sql::{Known, KnownStream, check_sql, complete, is_sql};
use crate::{QueryError, is_preset, stream_of};
use gridtide_cells::table::TableSchema;
use gridtide_model::Settings;

/// Whether a text may name columns: SQL does, and so does a preset's `where`.
pub fn names_columns(text: &str) -> bool {
    is_sql(text) || text.contains("where") && is_preset(text)
}

/// What a query is submitted to: a cluster, or the files of one run.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// The settings of a stream that exists, and whether it has had events.
    pub streams: &'a dyn Fn(&str) -> Option<(Settings, bool)>,
    pub tables: &'a dyn Fn(&str) -> Option<TableSchema>,
    /// Says how to give a table that is not there.
    pub remedy: &'a dyn Fn(&str) -> String,
}

/// How to give a cluster a table.
pub fn put_table_remedy(name: &str) -> String {
    format!("first run `gridtide table put {name} FILE`")
}

/// The text to register for a query, with all its columns spelled out. It is an error if the query does not fit the
/// columns of its streams and tables.
pub fn fit_to_columns(text: &str, surroundings: Surroundings) -> Result<String, QueryError> {
    let Surroundings {
        streams,
        tables,
        remedy,
    } = surroundings;
    if is_sql(text) {
        let streams = &|name: &str| {
            let (settings, has_events) = streams(name)?;
            Some(KnownStream::new(&settings.columns, &settings.grid, has_events))
        };
        let known = Known { streams, tables };
        let completed = complete(text, known, remedy)?;
        check_sql(&completed, known)?.check_tables(|name| tables(name).is_some(), remedy)?;
        return Ok(completed);
    }
    if names_columns(text)
        && let Some((settings, true)) = streams(&stream_of(text)?)
    {
        parse_query_for_events(text, &settings)?;
    }
    Ok(text.to_owned())
}
