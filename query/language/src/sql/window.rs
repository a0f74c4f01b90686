//! The stream after a `FROM`, and its window.

use super::source::Source;
use crate::graph::{Extent, sql_window};
use crate::{QueryError, parse_stream_name};
use sqlparser::ast::{ObjectName, Spanned, TableAlias};
use sqlparser::tokenizer::Span;
use std::ops::Range;

/// What stands between a window's brackets.
pub(super) struct Window {
    /// With the brackets.
    pub place: Range<usize>,
    pub extent: Extent,
    /// The name after `LATEST BY`, and its place.
    pub latest_by: Option<(String, Range<usize>)>,
}

pub(super) fn dotted_name(name: &ObjectName) -> String {
    let parts = name.0.iter().filter_map(|part| part.as_ident());
    parts.map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

pub(super) fn stream_name(source: &Source, name: &ObjectName) -> Result<String, QueryError> {
    parse_stream_name(&dotted_name(name)).map_err(|problem| source.error_at(name, problem))
}

/// The place of the window that follows a name, or else its alias. A name with no window is a table's.
pub(super) fn find_window(source: &Source, name: &ObjectName, alias: Option<&TableAlias>) -> Option<Range<usize>> {
    let follows = |window: &Range<usize>, span: Span| {
        let end = source.place(span).end;
        end <= window.start && source.outline.plain[end..window.start].trim().is_empty()
    };
    let is_its_own = |window: &&Range<usize>| {
        follows(window, name.span()) || alias.is_some_and(|alias| follows(window, alias.name.span))
    };
    source.outline.windows.iter().find(is_its_own).cloned()
}

pub(super) fn window_after(
    source: &Source,
    name: &ObjectName,
    alias: Option<&TableAlias>,
) -> Result<Window, QueryError> {
    let Some(place) = find_window(source, name, alias) else {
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
