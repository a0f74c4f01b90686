//! A query on the command line: its text, or a file that holds it.

use crate::Usage;
use anyhow::Context;
use gridtide_engine::CellQuery;
use gridtide_language::parse_query;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Enough for the parser to say that a file is too long, without reading all of it.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The query's text and its plan.
pub fn read_query(argument: &str) -> anyhow::Result<(String, CellQuery)> {
    let as_text = match parse_query(argument) {
        Ok(query) => return Ok((argument.to_owned(), query)),
        Err(error) => error,
    };
    if !Path::new(argument).exists() {
        let looks_like_a_path = !argument.contains('(') && argument.contains(['/', '.']);
        return Err(Usage(if looks_like_a_path {
            format!("there is no query file {argument}")
        } else {
            format!("query, {as_text}")
        })
        .into());
    }
    let mut bytes = Vec::new();
    File::open(argument)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {argument}"))?;
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end().to_owned();
    let query = parse_query(&text).map_err(|error| Usage(format!("{argument}, {error}")))?;
    Ok((text, query))
}
