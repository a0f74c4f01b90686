//! What a user can do about input that is refused. It depends on how the input came: a request has no flags.

/// The way by which input comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Channel {
    #[default]
    CommandLine,
    Rest,
    /// A broker's message or a table, for which nothing can be said about columns or dates.
    WithoutOptions,
}

impl Channel {
    /// How to say which column holds each of a trip's `fields`.
    pub(crate) fn name_columns(self, fields: &[&str]) -> String {
        let each = |before: &str| Vec::from_iter(fields.iter().map(|field| format!("{before}{field}=NAME")));
        match self {
            Channel::CommandLine => each("--column ").join(" "),
            Channel::Rest => format!("?{}", each("column=").join("&")),
            Channel::WithoutOptions => format!("a header that has {}", fields.join(", ")),
        }
    }

    /// How to say which column holds the events' time.
    pub(crate) fn name_time_column(self) -> &'static str {
        match self {
            Channel::CommandLine => "--time-column NAME",
            Channel::Rest => "the parameter timeColumn=NAME when the stream is PUT",
            Channel::WithoutOptions => "gridtide stream set STREAM --time-column NAME",
        }
    }

    /// How to say whether the day or the month comes first.
    pub(crate) fn name_date_order(self) -> &'static str {
        match self {
            Channel::CommandLine => "say which with --date-format dmy or mdy",
            Channel::Rest => "say which with the parameter dateFormat=dmy or mdy",
            Channel::WithoutOptions => "write the year first, as in 2025-01-31",
        }
    }
}

/// A sentence that names an input's columns, or the first of very many.
pub(super) fn listed(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const LISTED_COLUMNS: usize = 40;
    let names = Vec::from_iter(names.into_iter().take(LISTED_COLUMNS));
    format!("Its columns are {:?}", Vec::from_iter(names.iter().map(AsRef::as_ref)))
}
