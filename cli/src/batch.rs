//! A file of queries to register, which may hold millions.

use crate::json_lines::{JsonLines, MAX_LINE_BYTES};
use anyhow::Context;
use gridtide_client::Client;
use gridtide_language::{check_name, is_preset, stream_of};
use gridtide_plans::Recogniser;
use gridtide_proto::MAX_QUERIES_PER_CALL;
use gridtide_proto::v1::{QueryDefinition, RegisterRequest};
use indicatif::HumanCount;
use prost::Message;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

#[derive(serde::Deserialize)]
struct Line {
    name: String,
    query: String,
}

/// The calls that register a file's queries. They wait on disk until every line has been checked.
pub struct Batch {
    spool: File,
    lengths: Vec<usize>,
}

fn definition(line: &[u8], recogniser: &mut Recogniser) -> Result<QueryDefinition, String> {
    let Line { name, query } =
        serde_json::from_slice(line).map_err(|error| format!("expected {{\"name\": …, \"query\": …}} ({error})"))?;
    check_name(&name)?;
    let checked = if is_preset(&query) {
        stream_of(&query).map(drop)
    } else {
        recogniser.recognise(&query).map(drop)
    };
    checked.map_err(|error| format!("query {name}, {error}"))?;
    Ok(QueryDefinition { name, text: query })
}

impl Batch {
    pub fn read(path: &Path) -> anyhow::Result<Batch> {
        let mut lines = JsonLines::open(path)?;
        let mut batch = Batch {
            spool: tempfile::tempfile().context("cannot make a temporary file")?,
            lengths: Vec::new(),
        };
        let mut recogniser = Recogniser::default();
        let mut call = Vec::new();
        let mut bytes = 0;
        while let Some((query, length)) = lines.next(|line| definition(line, &mut recogniser))? {
            if call.len() == MAX_QUERIES_PER_CALL || bytes + length > MAX_LINE_BYTES {
                batch.add(std::mem::take(&mut call))?;
                bytes = 0;
            }
            bytes += length;
            call.push(query);
        }
        batch.add(call)?;
        Ok(batch)
    }

    fn add(&mut self, queries: Vec<QueryDefinition>) -> anyhow::Result<()> {
        let call = RegisterRequest {
            queries,
            ..RegisterRequest::default()
        }
        .encode_to_vec();
        self.lengths.push(call.len());
        self.spool.write_all(&call).context("cannot write a temporary file")
    }

    pub async fn register(mut self, client: &Client, include_existing: bool) -> anyhow::Result<()> {
        self.spool.rewind()?;
        let mut done = 0;
        for length in self.lengths {
            let mut call = vec![0; length];
            self.spool.read_exact(&mut call)?;
            let request = RegisterRequest {
                include_existing,
                ..RegisterRequest::decode(&call[..])?
            };
            let count = request.queries.len() as u64;
            match client.register_with(request).await {
                Ok(response) => {
                    crate::screen::warn(response.warnings);
                    done += count;
                }
                Err(error) if done == 0 => return Err(error.into()),
                Err(error) => {
                    let done = HumanCount(done);
                    return Err(error).context(format!(
                        "only the first {done} queries are registered; it does no harm to send them again"
                    ));
                }
            }
        }
        Ok(())
    }
}
