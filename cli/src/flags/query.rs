//! A query on the command line: its text, or a file that holds it.

use crate::Usage;
use anyhow::Context;
use gridtide_engine::CellQuery;
use gridtide_language::{parse_query_for, stream_of};
use gridtide_proto::v1::StreamSettings;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Enough for the parser to say that a file is too long, without reading all of it.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A query that is well formed. Whether its values are right depends on its stream.
pub struct QueryText {
    pub text: String,
    pub stream: String,
    /// Where it came from, for messages.
    source: String,
}

impl QueryText {
    pub fn read(argument: &str) -> anyhow::Result<QueryText> {
        let (text, source) = if stream_of(argument).is_err() && Path::new(argument).exists() {
            (
                read_text(File::open(argument), MAX_FILE_BYTES).with_context(|| format!("cannot read {argument}"))?,
                argument,
            )
        } else if !argument.contains(['(', '#']) && argument.contains(['/', '.']) {
            return Err(Usage(format!("there is no query file {argument}")).into());
        } else {
            (argument.to_owned(), "query")
        };
        let stream = stream_of(&text).map_err(|error| Usage(format!("{source}, {error}")))?;
        Ok(QueryText { text: text.trim_end().to_owned(), stream, source: source.to_owned() })
    }

    pub fn plan(&self, settings: &StreamSettings) -> anyhow::Result<CellQuery> {
        Ok(parse_query_for(&self.text, settings).map_err(|error| Usage(format!("{}, {error}", self.source)))?)
    }
}

/// Up to `limit` bytes of text in UTF-8, or in UTF-16 with a byte order mark.
pub fn read_text(file: std::io::Result<impl Read>, limit: u64) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    file?.take(limit).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
