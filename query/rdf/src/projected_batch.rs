//! What a worker is sent of a stream: every event's time and size, and only the triples that its query reads.
//!
//! An event is its time in eight bytes, its number of triples plus one (0 for a tick), each triple behind its place in
//! the event (from 1), and a 0. In place of a triple's terms, an SQL query has three other strings of bytes, and so has a
//! [row](crate::row) that is matched whole.

use crate::graph::{GraphWriter, take_triple};
use crate::varint;
use bytes::Bytes;
use gridtide_model::{Millis, Tally};

/// What a query reads of one entry of a stream's log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProjectedBatch {
    /// The stream's position before the events.
    pub after: u64,
    /// The stream's counts before the events.
    pub tally: Tally,
    /// The events as a [`ProjectedBatchWriter`] wrote them.
    pub events: Bytes,
    /// An end of input follows the events.
    pub ends: bool,
    /// The events are from before the query version began, and only fill its windows.
    pub is_history: bool,
    pub read_at_micros: i64,
    /// The stream's grid, as its settings give it.
    pub grid: String,
    /// The stream's time zone. Empty stands for UTC.
    pub timezone: String,
}

#[derive(Default)]
pub struct ProjectedBatchWriter(GraphWriter);

impl ProjectedBatchWriter {
    /// `size` is None for a tick.
    #[inline]
    pub fn begin_event(&mut self, time: Millis, size: Option<u32>) {
        self.0.bytes.extend_from_slice(&time.0.to_le_bytes());
        varint::put(&mut self.0.bytes, size.map_or(0, |size| u64::from(size) + 1));
    }

    #[inline]
    pub fn triple(&mut self, place: u32, triple: [&[u8]; 3]) {
        varint::put(&mut self.0.bytes, u64::from(place));
        self.0.push(triple);
    }

    /// Writes an SQL query's strings, or a whole row, as the event's first triple.
    #[inline]
    pub fn item(&mut self, parts: [&[u8]; 3]) {
        self.0.bytes.push(1);
        self.0.push_in_full(parts);
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.0.bytes.reserve(bytes);
    }

    #[inline]
    pub fn end_event(&mut self) {
        self.0.bytes.push(0);
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes.len()
    }

    pub fn finish(self) -> Vec<u8> {
        self.0.bytes
    }
}

/// A place in a projected batch. It borrows nothing, so it can be kept beside the bytes.
#[derive(Default)]
pub struct ProjectedBatchReader {
    offset: usize,
    /// Where the terms of the last triple are.
    previous: [Span; 3],
}

/// Some bytes of a projected batch.
#[derive(Clone, Copy, Default)]
struct Span {
    start: usize,
    len: usize,
}

impl ProjectedBatchReader {
    /// The time and size of the next event.
    #[inline]
    pub fn peek(&self, projected_batch: &[u8]) -> Option<(Millis, Option<u32>)> {
        header(&mut projected_batch.get(self.offset..)?)
    }

    /// Passes on each triple of the next event with its place, and moves past it.
    pub fn read<'a>(&mut self, projected_batch: &'a [u8], take: impl FnMut(u32, [&'a [u8]; 3])) {
        let mut rest = &projected_batch[self.offset..];
        let mut triple = self
            .previous
            .map(|span| &projected_batch[span.start..span.start + span.len]);
        self.offset = match take_event(&mut rest, &mut triple, take) {
            Some(()) => projected_batch.len() - rest.len(),
            // Nothing can be read after damage.
            None => projected_batch.len(),
        };
        self.previous = triple.map(|term| Span {
            start: term.as_ptr().addr() - projected_batch.as_ptr().addr(),
            len: term.len(),
        });
    }
}

/// Passes on each triple of the event at the start of `bytes`. `triple` is the last one before it, and then its last.
fn take_event<'a>(
    bytes: &mut &'a [u8],
    triple: &mut [&'a [u8]; 3],
    mut take: impl FnMut(u32, [&'a [u8]; 3]),
) -> Option<()> {
    header(bytes)?;
    loop {
        let place = varint::take_small(bytes)?;
        if place == 0 {
            return Some(());
        }
        take_triple(bytes, triple)?;
        take(place as u32, *triple);
    }
}

#[inline(always)]
fn header(bytes: &mut &[u8]) -> Option<(Millis, Option<u32>)> {
    let time = i64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
    let size_plus_one = varint::take_small(bytes)?;
    let size = size_plus_one.checked_sub(1).map(|size| size as u32);
    Some((Millis(time), size))
}
