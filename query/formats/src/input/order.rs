//! Finds out from its start whether a file must be sorted.

use super::chunk::{Chunk, Unreadable};
use super::error::InputError;
use super::file::Input;
use super::pool::{Chunks, Next};
use super::sort;
use gridtide_model::{Admission, Boundary, Millis, Settings, wall_micros};
use std::sync::Arc;
use std::time::{Duration, Instant};

const SAMPLE_EVENTS: usize = 10_000;
/// Bounds the sample where rows are huge, or hardly any is readable.
const SAMPLE_BYTES: usize = 16 << 20;
/// A file is sorted if its stream would reject more of the sample than this as late, or as too far ahead.
const LATE_PERCENT: u64 = 1;
const JUMP_PERCENT: u64 = 10;
/// A pipe that takes longer than this to give a sample is a live feed, which is never sorted unasked.
const PIPE_PATIENCE: Duration = Duration::from_millis(500);

/// The first chunks of an input, and what a stream would make of their events.
struct Sample {
    chunks: Vec<Chunk>,
    admission: Admission,
    /// How many events `admission` has had.
    events: usize,
    /// About how much memory `chunks` take.
    bytes: usize,
}

impl Sample {
    fn new(settings: &Settings) -> Sample {
        Sample {
            chunks: Vec::new(),
            admission: Admission::new(settings),
            events: 0,
            bytes: 0,
        }
    }

    fn is_full(&self) -> bool {
        self.events >= SAMPLE_EVENTS || self.bytes >= SAMPLE_BYTES
    }

    fn add(&mut self, chunk: Chunk) {
        let wanted = chunk.events.len().min(SAMPLE_EVENTS - self.events);
        let events = Arc::new(chunk.events.slice(0..wanted));
        self.admission.admit(&events, "", 0, Millis(wall_micros() / 1000));
        self.events += wanted;
        self.bytes += chunk.text.len()
            + chunk.events.extra_bytes(0..chunk.events.len())
            + chunk.unreadable.len() * size_of::<Unreadable>();
        self.chunks.push(chunk);
    }

    /// Ends the sample. Returns how many of its events are out of order, if that is too many to leave them so.
    fn conclude(&mut self) -> Option<u64> {
        self.admission.reach(Boundary::EndOfInput);
        let rejected = self.admission.rejected();
        let events = self.events as u64;
        let needs_sorting = rejected.late * 100 > LATE_PERCENT * events || rejected.jump * 100 > JUMP_PERCENT * events;
        needs_sorting.then_some(rejected.late + rejected.jump)
    }
}

pub(super) fn sorted_if_needed(mut chunks: Chunks, input: &Input, settings: &Settings) -> Result<Chunks, InputError> {
    let is_pipe = input.size()?.is_none();
    let deadline = is_pipe.then(|| Instant::now() + PIPE_PATIENCE);
    let mut sample = Sample::new(settings);
    while !sample.is_full() {
        match next_before(&mut chunks, deadline)? {
            Next::Chunk(chunk) => sample.add(chunk),
            Next::Silence => return Ok(chunks.after(sample.chunks)),
            Next::End => break,
        }
    }
    let Some(out_of_order) = sample.conclude() else {
        return Ok(chunks.after(sample.chunks));
    };
    let (unit, time) = if settings.columns.is_own {
        ("events", "time")
    } else {
        ("trips", "dropoff time")
    };
    let notice = Chunk::of_notice(format!(
        "{input}: {out_of_order} of its first {} {unit} are out of order, so it is being sorted by {time}",
        sample.events
    ));
    let sorted = sort::sorted(chunks.after(sample.chunks));
    Ok(sorted.after(vec![notice]))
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
