//! A query on the command line: its text, or a file that holds it.

use super::duration;
use crate::Usage;
use anyhow::Context;
use gridtide_formats::encoding::{LossyText, decode_lossy};
use gridtide_language::graph::{find_outside_comments, is_graph_query, rename_streams, served_stream};
use gridtide_language::sql::{find_incomplete, is_sql};
use gridtide_language::{
    QueryError, is_preset, minute_warnings, parse_query_for, parse_size, parse_stream_name, stream_of,
};
use gridtide_local::{Query, StaticGraphs};
use gridtide_model::Settings;
use gridtide_plans::{Budget, Form, Plan, StreamFacts, cell_warnings};
use gridtide_rdf::term::check_iri;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Enough for the longest update in UTF-16.
const MAX_FILE_BYTES: u64 = 17 << 20;

/// What can be said of a graph query in its text, or beside it.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Graph queries")]
pub struct GraphFlags {
    /// Make each CONSTRUCT result an event of this stream; with several such queries, give one for each, in order
    #[arg(long, value_name = "IRI", value_parser = parse_stream_name)]
    into: Vec<String>,
    /// Apply RDFS entailment, with the classes, properties, domains and ranges in this static graph
    #[arg(long, value_name = "IRI", value_parser = graph_iri)]
    schema: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Budgets")]
pub struct BudgetFlags {
    /// The memory of a query on one worker. A graph query keeps more on disk, in `run` in TMPDIR; any other fails. `run`
    /// applies it only to SQL and graph queries
    #[arg(long, env = "GRIDTIDE_QUERY_MEMORY", value_name = "SIZE", default_value = "1GB", value_parser = parse_size)]
    query_memory: u64,
    /// Have a graph query fail at --query-memory, and keep nothing on disk
    #[arg(long, env = "GRIDTIDE_NO_SPILL", value_parser = clap::builder::BoolishValueParser::new())]
    no_spill: bool,
    /// A graph query that needs more processor time than this for one instant fails
    #[arg(long, env = "GRIDTIDE_QUERY_TIME", value_name = "D", default_value = "10s", value_parser = duration)]
    query_time: Duration,
}

impl BudgetFlags {
    pub fn budget(&self) -> Budget {
        let mut budget = Budget::new(self.query_memory as usize, self.query_time);
        if self.no_spill {
            budget.spills_from_percent = usize::MAX;
        }
        budget
    }

    pub fn to_flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("--query-memory={}", self.query_memory),
            format!("--query-time={}ms", self.query_time.as_millis()),
        ];
        flags.extend(self.no_spill.then(|| "--no-spill".to_owned()));
        flags
    }
}

pub fn graph_iri(text: &str) -> Result<String, String> {
    let iri = text
        .strip_prefix('<')
        .and_then(|rest| rest.strip_suffix('>'))
        .unwrap_or(text);
    // As in a query, where <n> is a relative IRI.
    let iri = if iri.contains(':') {
        iri.to_owned()
    } else {
        [gridtide_language::STREAM_PREFIX, iri].concat()
    };
    check_iri(&iri).map(|()| iri)
}

/// A query that is well formed. Whether a cell query's values are right depends on its stream.
pub struct QueryText {
    pub text: String,
    pub streams: Vec<String>,
    /// None for a cell query, and for SQL with a `*` or a table that has not been fitted to its columns.
    pub graph: Option<Arc<Plan>>,
    /// Where it came from, for messages.
    source: String,
}

/// The text that `argument` is, if `is_text`, or else that of the file it names. Also returns what to call it.
pub fn text_or_file(argument: &str, is_text: bool) -> anyhow::Result<(String, String)> {
    let read = |file: std::io::Result<Box<dyn Read>>| {
        read_text(file, MAX_FILE_BYTES).with_context(|| format!("cannot read {argument}"))
    };
    if argument == "-" {
        Ok((read(Ok(Box::new(std::io::stdin())))?, "standard input".to_owned()))
    } else if !is_text && Path::new(argument).exists() {
        Ok((
            read(File::open(argument).map(|file| Box::new(file) as _))?,
            argument.to_owned(),
        ))
    } else if !is_text && !argument.contains(['(', '#', '{', '<']) && argument.contains(['/', '.']) {
        Err(Usage(format!("there is no query file {argument}")).into())
    } else {
        Ok((argument.to_owned(), "query".to_owned()))
    }
}

/// Whether an argument is a query's text beyond doubt, though it may have a `/` or a `.` as paths do.
fn is_query(argument: &str) -> bool {
    stream_of(argument).is_ok()
        || is_sql(argument) && argument.contains(char::is_whitespace) && !Path::new(argument).exists()
}

impl QueryText {
    /// False if the stream's grid makes no difference to the query. Every function and predicate that goes by the grid
    /// has `cell` in its name.
    pub fn may_use_grid(&self) -> bool {
        self.graph.is_none() || self.text.to_ascii_lowercase().contains("cell")
    }

    pub fn read_all(arguments: &[String], flags: &GraphFlags) -> anyhow::Result<Vec<QueryText>> {
        let mut intos = flags.into.iter();
        let mut queries = Vec::new();
        for argument in arguments {
            let (text, source) = text_or_file(argument, is_query(argument))?;
            let mut query = QueryText {
                text: text.trim_end().to_owned(),
                streams: Vec::new(),
                graph: None,
                source,
            };
            if is_graph_query(&query.text) {
                if Plan::parse(&query.text).map_err(|error| query.refuse(error))?.form == Form::Triples {
                    query
                        .text
                        .extend(intos.next().map(|stream| format!("\nINTO <{stream}>")));
                }
                query
                    .text
                    .extend(flags.schema.iter().map(|iri| format!("\nFROM SCHEMA <{iri}>")));
                query.parse()?;
            } else if let Some(incomplete) = find_incomplete(&query.text) {
                query.streams = incomplete.streams;
            } else if query.is_sql() {
                query.parse()?;
            } else {
                query
                    .streams
                    .push(stream_of(&query.text).map_err(|error| query.refuse(error))?);
            }
            queries.push(query);
        }
        if let Some(stream) = intos.next() {
            return Err(Usage(format!("--into {stream} needs a CONSTRUCT or DESCRIBE query")).into());
        } else if flags.schema.is_some() && queries.iter().all(|query| !is_graph_query(&query.text)) {
            return Err(Usage("--schema needs a graph query".to_owned()).into());
        }
        Ok(queries)
    }

    fn parse(&mut self) -> anyhow::Result<()> {
        let plan = Plan::parse(&self.text).map_err(|error| self.refuse(error))?;
        self.streams = plan.streams.clone();
        self.graph = Some(plan);
        Ok(())
    }

    pub fn is_sql(&self) -> bool {
        is_sql(&self.text)
    }

    pub fn is_preset(&self) -> bool {
        is_preset(&self.text)
    }

    /// Takes the text that `fit` makes of the query's, as `fit_to_columns` does.
    pub fn fit(&mut self, fit: impl FnOnce(&str) -> Result<String, QueryError>) -> anyhow::Result<()> {
        self.text = fit(&self.text).map_err(|error| self.refuse(error))?;
        if self.is_sql() {
            self.parse()?;
        }
        Ok(())
    }

    /// The stream that its results make.
    pub fn made_stream(&self) -> Option<&String> {
        self.graph.as_ref()?.into.as_ref()
    }

    /// Lets queries read the stream x that one of them makes as `HOST/streams/x`, unless that is among the `fed`
    /// streams.
    pub fn name_made_streams(queries: &mut [QueryText], fed: &[&String]) -> anyhow::Result<()> {
        let made: Vec<String> = queries.iter().filter_map(QueryText::made_stream).cloned().collect();
        let stands_for_made = |iri: &&String| {
            let names_one = served_stream(iri).is_some_and(|served| made.iter().any(|name| name == served.name));
            names_one && !fed.contains(iri) && !made.contains(iri)
        };
        for query in queries.iter_mut().filter(|query| is_graph_query(&query.text)) {
            let iris: Vec<String> = query.streams.iter().filter(stands_for_made).cloned().collect();
            if iris.is_empty() {
                continue;
            }
            query.text = rename_streams(&query.text, &iris).map_err(|error| query.refuse(error))?;
            query.parse()?;
        }
        Ok(())
    }

    /// Says what a cluster would warn of. `streams` has one for each of the query's.
    pub fn warn(&self, name: &str, plan: &Query, streams: &[StreamFacts], statics: &StaticGraphs) {
        let mut warnings = minute_warnings(&self.text);
        warnings.extend(match plan {
            Query::Cell(query) => cell_warnings(query, &streams[0]),
            Query::Graph(plan) => plan.warnings(streams, statics),
        });
        let subject = if name == "query" {
            String::new()
        } else {
            format!("query {name}: ")
        };
        crate::screen::warn(warnings.iter().map(|warning| format!("{subject}{warning}")));
    }

    pub fn refuse(&self, error: QueryError) -> anyhow::Error {
        Usage(format!("{}, {error}", self.source)).into()
    }

    /// `settings` are those of its first stream.
    pub fn plan(&self, settings: &Settings) -> anyhow::Result<Query> {
        let cell = || {
            parse_query_for(&self.text, settings)
                .map(Query::Cell)
                .map_err(|error| self.refuse(error))
        };
        self.graph.clone().map_or_else(cell, |plan| Ok(Query::Graph(plan)))
    }
}

/// A text of at most `limit` bytes in UTF-8, or in UTF-16 with a byte order mark.
pub fn read_text(file: std::io::Result<impl Read>, limit: u64) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    file?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(std::io::Error::other(format!("it may have at most {limit} bytes")));
    }
    let LossyText { text, has_errors } = decode_lossy(&bytes);
    // In a comment, a byte of another encoding does no harm. In a literal it would silently match nothing.
    if has_errors && let Some(place) = find_outside_comments(&text, char::REPLACEMENT_CHARACTER) {
        let line = 1 + text[..place].matches('\n').count();
        return Err(std::io::Error::other(format!(
            "line {line} is not UTF-8; save it as that"
        )));
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_read_whole_and_right_or_not_at_all() {
        let read = |bytes: &[u8]| read_text(Ok(bytes), 40).map_err(|error| error.to_string());
        assert!(read(b"ASK {} # P\xe4rnu").is_ok());
        assert!(
            read(b"ASK {\n?s <urn:a#b> 'P\xe4rnu' }")
                .unwrap_err()
                .contains("line 2 is not UTF-8")
        );
        let utf_16: Vec<u8> = "\u{feff}CLEAR GRAPH <urn:a>; CLEAR ALL"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert!(read(&utf_16).unwrap_err().contains("at most 40 bytes"));
    }
}
