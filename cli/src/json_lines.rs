//! A file with a JSON object on each line, as `--batch` takes it.

use anyhow::{Context, anyhow};
use gridtide_formats::encoding::transcode;
use gridtide_proto::MAX_REQUEST_BYTES;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// So that any line fits in a call.
pub const MAX_LINE_BYTES: usize = MAX_REQUEST_BYTES - 64;

pub struct JsonLines {
    path: PathBuf,
    text: Box<dyn BufRead>,
    line: Vec<u8>,
    /// The number of `line`, from 1.
    number: u64,
}

impl JsonLines {
    /// `-` is standard input.
    pub fn open(path: &Path) -> anyhow::Result<JsonLines> {
        let file: Box<dyn Read> = if path.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
        };
        Ok(JsonLines {
            path: path.to_owned(),
            text: Box::new(BufReader::new(transcode(file, None))),
            line: Vec::new(),
            number: 0,
        })
    }

    /// What `parse` makes of the next line that is not blank, with the line's length. An error gets the line's number.
    pub fn next<T>(&mut self, parse: impl FnOnce(&[u8]) -> Result<T, String>) -> anyhow::Result<Option<(T, usize)>> {
        self.line.clear();
        while self.line.trim_ascii().is_empty() {
            self.line.clear();
            self.number += 1;
            let mut limited = self.text.by_ref().take(MAX_LINE_BYTES as u64 + 1);
            let read = limited.read_until(b'\n', &mut self.line);
            if read.with_context(|| format!("cannot read {}", self.path.display()))? == 0 {
                return Ok(None);
            }
        }
        let parsed = if self.line.len() > MAX_LINE_BYTES {
            Err(format!("it has more than {MAX_LINE_BYTES} bytes"))
        } else {
            parse(&self.line)
        };
        match parsed {
            Ok(value) => Ok(Some((value, self.line.len()))),
            Err(problem) => Err(anyhow!("{}, line {}: {problem}", self.path.display(), self.number)),
        }
    }
}
