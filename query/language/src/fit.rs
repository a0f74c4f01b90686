//! Checks a query of any language against the columns of its streams.

use crate::cell_query::parse_query_for_events;
use crate::sql::{KnownStream, check_sql, expand_star, is_sql};
use crate::{QueryError, is_preset, stream_of};
use gridtide_model::Settings;

/// Whether a text may name columns: SQL does, and so does a preset's `where`.
pub fn names_columns(text: &str) -> bool {
    is_sql(text) || text.contains("where") && is_preset(text)
}

/// The text to register for a query, with any `SELECT *` spelled out. It is an error if the query does not fit the columns
/// of its streams. `streams` gives the settings of a stream that exists, and whether it has had events.
pub fn fit_to_streams(text: &str, streams: &dyn Fn(&str) -> Option<(Settings, bool)>) -> Result<String, QueryError> {
    if is_sql(text) {
        let known = |name: &str| {
            let (settings, has_events) = streams(name)?;
            Some(KnownStream::new(&settings.columns, &settings.grid, has_events))
        };
        let expanded = expand_star(text, &known);
        check_sql(&expanded, &known)?;
        return Ok(expanded);
    }
    if names_columns(text)
        && let Some((settings, true)) = streams(&stream_of(text)?)
    {
        parse_query_for_events(text, &settings)?;
    }
    Ok(text.to_owned())
}
