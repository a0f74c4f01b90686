//! A stream's own columns as flags.

use crate::Usage;
use gridtide_language::parse_stream_name;
use gridtide_model::{StreamColumn, StreamColumns};

/// A flag's value, for one stream or for all.
#[derive(Clone)]
struct ForStream<T> {
    stream: Option<String>,
    value: T,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stream")]
pub struct ColumnFlags {
    /// The column with each event's time; may be repeated for several streams [default: the only one with timestamps]
    #[arg(long, value_name = "[STREAM=]NAME", value_parser = time_column)]
    time_column: Vec<ForStream<String>>,
    /// The types of some columns, as in 'at timestamp, zip text, price number, paid boolean'; the others' are inferred
    #[arg(long = "columns", id = "column_types", value_name = "[STREAM=]NAME TYPE, …", value_parser = column_list)]
    columns: Vec<ForStream<Vec<StreamColumn>>>,
}

impl ColumnFlags {
    /// What the flags say of one stream. Either flag means that its input is not to be taken for trips.
    pub fn given(&self, stream: &str) -> Result<StreamColumns, Usage> {
        let applies = |named: &Option<String>| named.as_ref().is_none_or(|named| named == stream);
        let times = self.time_column.iter().filter(|flag| applies(&flag.stream));
        let lists = self.columns.iter().filter(|flag| applies(&flag.stream));
        let mut given = StreamColumns {
            list: lists.flat_map(|flag| flag.value.clone()).collect(),
            time: times
                .max_by_key(|flag| flag.stream.is_some())
                .map(|flag| flag.value.clone()),
            is_own: false,
        };
        given.is_own = given.time.is_some() || !given.list.is_empty();
        let agreed = StreamColumns::default().merge(&given);
        agreed.map_err(|problem| Usage(format!("--columns: {problem}")))?;
        Ok(given)
    }

    /// The types that `run` is given for a table, whose name then stands in a stream's place.
    pub fn of_table(&self, table: &str) -> Vec<StreamColumn> {
        let lists = self.columns.iter().filter(|flag| flag.stream.as_deref() == Some(table));
        lists.flat_map(|flag| flag.value.clone()).collect()
    }

    /// Refuses a flag for a stream that is none of `streams`.
    pub fn check_streams(&self, streams: &[&String]) -> Result<(), Usage> {
        let times = self.time_column.iter().map(|flag| ("--time-column", &flag.stream));
        let lists = self.columns.iter().map(|flag| ("--columns", &flag.stream));
        for (flag, stream) in times.chain(lists) {
            if let Some(stream) = stream.as_ref().filter(|stream| !streams.contains(stream)) {
                return Err(Usage(format!(
                    "{flag} names the stream {stream}, which is not among {streams:?}"
                )));
            }
        }
        Ok(())
    }
}

fn for_stream<T>(text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<ForStream<T>, String> {
    let (stream, value) = match text.rsplit_once('=') {
        Some((stream, value)) => (Some(parse_stream_name(stream)?), value),
        None => (None, text),
    };
    let value = parse(value)?;
    Ok(ForStream { stream, value })
}

fn time_column(text: &str) -> Result<ForStream<String>, String> {
    for_stream(text, |name| {
        let name = name.trim().trim_matches('"');
        StreamColumns::default().check_room_for(name)?;
        Ok(name.to_owned())
    })
}

fn column_list(text: &str) -> Result<ForStream<Vec<StreamColumn>>, String> {
    for_stream(text, StreamColumns::parse_list)
}
