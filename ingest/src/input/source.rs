//! Opens inputs, one after another.

use super::blocks::Blocks;
use super::pool::Source;
use super::{Chunks, InputError, csv, sort};
use gridtide_language::Zone;
use std::fmt;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    File(PathBuf),
    Stdin,
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Input::File(path) => path.display().fmt(f),
            Input::Stdin => f.write_str("standard input"),
        }
    }
}

impl Input {
    /// The size of a regular file. A pipe or a terminal has none, and counts as a live feed.
    pub fn size(&self) -> Result<Option<u64>, InputError> {
        let metadata = match self {
            Input::File(path) => path.metadata(),
            Input::Stdin => self.open().and_then(|file| file.metadata()),
        };
        let metadata = metadata.map_err(|cause| self.io_error(cause))?;
        if metadata.is_dir() {
            return Err(self.format_error("it is a folder; name the files in it"));
        }
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    fn open(&self) -> io::Result<File> {
        let file = match self {
            Input::File(path) => File::open(path)?,
            Input::Stdin => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        // A larger pipe lets a fast writer fill whole blocks. It fails harmlessly on anything else.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        Ok(file)
    }

    pub(super) fn io_error(&self, cause: io::Error) -> InputError {
        InputError::Io { input: self.to_string(), cause }
    }

    pub(super) fn format_error(&self, problem: impl Into<String>) -> InputError {
        InputError::Format { input: self.to_string(), problem: problem.into() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Of times that are written without one.
    pub zone: Zone,
    /// Order all the inputs together by time.
    pub sort: bool,
}

/// Starts to read `inputs`.
pub fn read(inputs: Vec<Input>, options: &ReadOptions) -> Chunks {
    let (mut remaining, zone) = (inputs.into_iter().zip(0..), options.zone.clone());
    let mut current: Source = Box::new(|| Ok(None));
    let chunks = Chunks::parse(Box::new(move || {
        loop {
            if let Some(piece) = current()? {
                return Ok(Some(piece));
            }
            let Some((input, number)) = remaining.next() else { return Ok(None) };
            let file = input.open().map_err(|cause| input.io_error(cause))?;
            current = csv::source(input, number, Blocks::new(Box::new(file)), zone.clone());
        }
    }));
    if options.sort { sort::sorted(chunks) } else { chunks }
}
