//! The first events of an input, by which is decided whether it must be put in order.

use super::chunk::{Chunk, Unreadable};
use super::error::InputError;
use super::file::Input;
use super::pool::{Chunks, Next};
use std::time::{Duration, Instant};

pub(super) const SAMPLE_EVENTS: usize = 10_000;
/// Bounds the sample where rows are huge, or hardly any is readable.
const SAMPLE_BYTES: usize = 16 << 20;
/// A pipe that takes longer than this to give a sample is a live feed.
const PIPE_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Sample {
    /// The chunks may have more events than [`SAMPLE_EVENTS`].
    pub chunks: Vec<Chunk>,
    /// The input is a live feed, whose end must not be waited for.
    pub is_live: bool,
}

impl Sample {
    pub fn take(chunks: &mut Chunks, input: &Input) -> Result<Sample, InputError> {
        let is_pipe = input.size()?.is_none();
        let deadline = is_pipe.then(|| Instant::now() + PIPE_PATIENCE);
        let mut sample = Sample {
            chunks: Vec::new(),
            is_live: false,
        };
        let mut events = 0;
        let mut bytes = 0;
        while events < SAMPLE_EVENTS && bytes < SAMPLE_BYTES {
            let chunk = match next_before(chunks, deadline)? {
                Next::Chunk(chunk) => chunk,
                Next::Silence => {
                    return Ok(Sample {
                        is_live: true,
                        ..sample
                    });
                }
                Next::End => break,
            };
            events += chunk.events.len();
            bytes += chunk.text.len()
                + chunk.events.extra_bytes(0..chunk.events.len())
                + chunk.unreadable.len() * size_of::<Unreadable>();
            sample.chunks.push(chunk);
        }
        Ok(sample)
    }
}

fn next_before(chunks: &mut Chunks, deadline: Option<Instant>) -> Result<Next, InputError> {
    let Some(deadline) = deadline else {
        return chunks.next_within(Duration::MAX);
    };
    match deadline.checked_duration_since(Instant::now()) {
        Some(patience) => chunks.next_within(patience),
        None => Ok(Next::Silence),
    }
}
