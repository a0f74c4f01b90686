//! The stream after a `FROM`, and its window.

use super::source::Source;
use crate::graph::{Extent, sql_window};
use crate::{QueryError, parse_stream_name};
use sqlparser::ast::{ObjectName, Spanned};
use std::ops::Range;

/// What stands between a window's brackets.
pub(super) struct Window {
    /// With the brackets.
    pub place: Range<usize>,
    pub extent: Extent,
    /// The name after `LATEST BY`, and its place.
    pub latest_by: Option<(String, Range<usize>)>,
}

pub(super) fn stream_name(source: &Source, name: &ObjectName) -> Result<String, QueryError> {
    let parts: Vec<&str> = name
        .0
        .iter()
        .filter_map(|part| part.as_ident())
        .map(|part| part.value.as_str())
        .collect();
    parse_stream_name(&parts.join(".")).map_err(|problem| source.error_at(name, problem))
}

/// The window that follows a stream's name, or else its alias, which ends at `alias_end`.
pub(super) fn window_after(source: &Source, name: &ObjectName, alias_end: Option<usize>) -> Result<Window, QueryError> {
    let follows = |window: &Range<usize>, end: usize| {
        end <= window.start && source.outline.plain[end..window.start].trim().is_empty()
    };
    let name_end = source.place(name.span()).end;
    let mut windows = source.outline.windows.iter();
    let found = windows.find(|window| follows(window, name_end) || alias_end.is_some_and(|end| follows(window, end)));
    let Some(place) = found.cloned() else {
        let problem = format!(
            "a stream needs a window, as in `{name} [RANGE 5m STEP 1m]`, or `{name} [RANGE ALL]` for all its events"
        );
        return Err(source.error_at(name, problem));
    };
    let (extent, latest_by) = sql_window(source.text, place.clone())?;
    Ok(Window {
        place,
        extent,
        latest_by,
    })
}
