//! Triples as bytes. Each term is its length plus one and its stored form, or 0 if the triple before has it there too.

use crate::varint;
use std::ops::Range;

#[derive(Default)]
pub struct GraphWriter {
    pub(crate) bytes: Vec<u8>,
    previous: [Range<usize>; 3],
    len: u32,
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
    }

    pub fn triples(&self) -> u32 {
        self.len
    }

    pub fn encoded(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        (self.previous, self.len) = Default::default();
    }
}

/// Reads the triple that follows `triple` over it.
#[inline]
pub(crate) fn take_triple<'a>(bytes: &mut &'a [u8], triple: &mut [&'a [u8]; 3]) -> Option<()> {
    for term in triple {
        if let Some(len) = varint::take(bytes)?.checked_sub(1) {
            *term = bytes.split_off(..len as usize)?;
        }
    }
    Some(())
}

/// The triples that a [`GraphWriter`] encoded. In other bytes it stops where they make no sense.
pub fn triples(mut encoded: &[u8]) -> impl Iterator<Item = [&[u8]; 3]> {
    let mut triple: [&[u8]; 3] = [&[]; 3];
    std::iter::from_fn(move || take_triple(&mut encoded, &mut triple).map(|()| triple))
}
