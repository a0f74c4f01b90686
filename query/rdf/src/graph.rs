//! Triples as bytes. Each term is its length plus one and its stored form, or 0 if the triple before has it there too.

use crate::allowance::Allowance;
use crate::varint;
use gridtide_model::{Content, EventBatch};
use std::ops::Range;

/// The most that an event's terms come to when each is counted as often as it stands there.
const MAX_SPELT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct GraphWriter {
    pub(crate) bytes: Vec<u8>,
    /// Where the terms of the last triple are in `bytes`.
    previous: [Range<usize>; 3],
    /// How many triples have been pushed.
    len: u32,
    /// The length of all their terms, each counted as often as it stands there.
    spelt_bytes: usize,
}

impl GraphWriter {
    #[inline]
    pub fn push(&mut self, triple: [&[u8]; 3]) {
        for (term, previous) in triple.into_iter().zip(&mut self.previous) {
            if *term == self.bytes[previous.clone()] {
                self.bytes.push(0);
            } else {
                varint::put(&mut self.bytes, term.len() as u64 + 1);
                *previous = self.bytes.len()..self.bytes.len() + term.len();
                self.bytes.extend_from_slice(term);
            }
        }
        self.len += 1;
        self.spelt_bytes += spelt_bytes(&triple);
    }

    /// For strings that seldom repeat, and so are not compared with the last.
    #[inline]
    pub(crate) fn push_in_full(&mut self, parts: [&[u8]; 3]) {
        for (part, previous) in parts.into_iter().zip(&mut self.previous) {
            varint::put(&mut self.bytes, part.len() as u64 + 1);
            *previous = self.bytes.len()..self.bytes.len() + part.len();
            // Copying nothing from where nothing is allocated can be very slow.
            if !part.is_empty() {
                self.bytes.extend_from_slice(part);
            }
        }
    }

    pub fn triples(&self) -> u32 {
        self.len
    }

    pub fn encoded(&self) -> &[u8] {
        &self.bytes
    }

    /// Checks that the graph is within the limits of an event, even with this many more triples and bytes.
    #[inline]
    pub fn check_size(&self, more_triples: u32, more_bytes: usize) -> Result<(), String> {
        let triples = Content::MAX_TRIPLES;
        let bytes = Content::MAX_BYTES;
        if self.len + more_triples > triples
            || self.bytes.len() + more_bytes > bytes
            || self.spelt_bytes + more_bytes > MAX_SPELT_BYTES
        {
            return Err(format!(
                "an event has at most {triples} triples and {bytes} bytes, or {MAX_SPELT_BYTES} with every repeated term spelt out"
            ));
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.previous = Default::default();
        self.len = 0;
        self.spelt_bytes = 0;
    }
}

/// Replaces `triple` by the one that follows it in `bytes`. None if those are damaged or have ended.
#[inline(always)]
pub(crate) fn take_triple<'a>(bytes: &mut &'a [u8], triple: &mut [&'a [u8]; 3]) -> Option<()> {
    for term in triple {
        if let Some(len) = varint::take_small(bytes)?.checked_sub(1) {
            *term = bytes.split_off(..len as usize)?;
        }
    }
    Some(())
}

/// The triples that a [`GraphWriter`] encoded. In other bytes it stops where they make no sense.
pub fn triples(mut encoded: &[u8]) -> impl Iterator<Item = [&[u8]; 3]> {
    let mut triple: [&[u8]; 3] = [&[]; 3];
    std::iter::from_fn(move || {
        take_triple(&mut encoded, &mut triple)?;
        Some(triple)
    })
}

#[inline]
pub(crate) fn spelt_bytes(triple: &[&[u8]; 3]) -> usize {
    triple.iter().map(|term| term.len()).sum()
}

/// The [`triples`] of an event, whose bytes a producer may have made up. It stops at the limit of an event.
pub fn event_triples(encoded: &[u8]) -> impl Iterator<Item = [&[u8]; 3]> {
    let mut total = 0;
    triples(encoded).take_while(move |triple| {
        total += spelt_bytes(triple);
        total <= MAX_SPELT_BYTES
    })
}

/// Checks the graphs of a batch that a producer packed itself, since [`event_triples`] would cut a bad one short.
pub fn check_packed_graphs(events: &EventBatch) -> Result<(), String> {
    let allowance = Allowance::default();
    for row in 0..events.len() {
        let Content::Graph {
            triples: claimed,
            mut encoded,
            name,
        } = events.content(row)
        else {
            continue;
        };
        if !matches!(name, [] | [b'<' | b'_', ..]) || str::from_utf8(name).is_err() {
            return Err(format!("the name of event {row} is no IRI or blank node"));
        }
        allowance.earn(encoded.len());
        let mut triple: [&[u8]; 3] = [&[]; 3];
        let mut count = 0;
        let mut bytes = 0;
        while !encoded.is_empty() {
            take_triple(&mut encoded, &mut triple).ok_or_else(|| format!("the graph of event {row} is damaged"))?;
            count += 1;
            bytes += spelt_bytes(&triple);
        }
        if count != claimed {
            return Err(format!(
                "the graph of event {row} claims {claimed} triples and has {count}"
            ));
        }
        if bytes > MAX_SPELT_BYTES {
            return Err(format!(
                "event {row} has over {MAX_SPELT_BYTES} bytes with every repeated term spelt out"
            ));
        }
        allowance.spend_on_terms(bytes).map_err(|error| error.to_string())?;
    }
    Ok(())
}
