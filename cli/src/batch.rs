//! A file of queries to register, which may hold millions.

use anyhow::{Context, anyhow};
use gridtide_client::Client;
use gridtide_formats::encoding::transcode;
use gridtide_language::{check_name, is_preset, stream_of};
use gridtide_plans::Recogniser;
use gridtide_proto::v1::{QueryDefinition, RegisterRequest};
use gridtide_proto::{MAX_QUERIES_PER_CALL, MAX_REQUEST_BYTES};
use indicatif::HumanCount;
use prost::Message;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;

/// So that any line fits in a call.
const MAX_LINE_BYTES: usize = MAX_REQUEST_BYTES - 64;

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
    if line.len() > MAX_LINE_BYTES {
        return Err(format!("it has more than {MAX_LINE_BYTES} bytes"));
    }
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
        let unreadable = || format!("cannot read {}", path.display());
        let file: Box<dyn Read> = if path.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path).with_context(unreadable)?)
        };
        let mut text = BufReader::new(transcode(file, None));
        let mut batch = Batch {
            spool: tempfile::tempfile().context("cannot make a temporary file")?,
            lengths: Vec::new(),
        };
        let mut recogniser = Recogniser::default();
        let mut line = Vec::new();
        let mut call = Vec::new();
        let mut bytes = 0;
        for number in 1u64.. {
            line.clear();
            if text
                .by_ref()
                .take(MAX_LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut line)
                .with_context(unreadable)?
                == 0
            {
                break;
            } else if line.trim_ascii().is_empty() {
                continue;
            }
            let query = definition(&line, &mut recogniser)
                .map_err(|problem| anyhow!("{}, line {number}: {problem}", path.display()))?;
            if call.len() == MAX_QUERIES_PER_CALL || bytes + line.len() > MAX_LINE_BYTES {
                bytes = batch.add(std::mem::take(&mut call)).map(|()| 0)?;
            }
            bytes += line.len();
            call.push(query);
        }
        batch.add(call).map(|()| batch)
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

    pub async fn register(mut self, client: &Client) -> anyhow::Result<()> {
        self.spool.rewind()?;
        let mut done = 0;
        for length in self.lengths {
            let mut call = vec![0; length];
            self.spool.read_exact(&mut call)?;
            let request = RegisterRequest::decode(&call[..])?;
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
