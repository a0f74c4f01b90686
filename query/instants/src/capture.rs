//! A runner's state as it was at one moment, to be written while the runner goes on.
//!
//! Small parts of the state are packed at once. Large ones are made of pages that are copied when they are next changed, so
//! a capture only shares them, and packs them when it is read.

use crate::Failure;
use serde::Serialize;
use std::collections::VecDeque;

/// A chunk ends with the first value that takes it past this size.
const CHUNK_BYTES: usize = 1 << 20;

/// Adds the next of some values to a chunk, and tells whether there was one.
type Packer = Box<dyn FnMut(&mut Vec<u8>) -> Result<bool, Failure> + Send>;

enum Stretch {
    Packed(Vec<u8>),
    Shared(Packer),
}

/// Gives the state in chunks. No value is split between two.
#[derive(Default)]
pub struct Capture {
    stretches: VecDeque<Stretch>,
}

fn pack(value: &impl Serialize, chunk: &mut Vec<u8>) -> Result<(), Failure> {
    *chunk = postcard::to_extend(value, std::mem::take(chunk)).map_err(|error| Failure(error.to_string()))?;
    Ok(())
}

impl Capture {
    pub(crate) fn push(&mut self, value: &impl Serialize) -> Result<(), Failure> {
        if let Some(Stretch::Packed(last)) = self.stretches.back_mut()
            && last.len() < CHUNK_BYTES
        {
            return pack(value, last);
        }
        let mut packed = Vec::new();
        pack(value, &mut packed)?;
        self.stretches.push_back(Stretch::Packed(packed));
        Ok(())
    }

    /// Each of the values is packed, and dropped, when its chunk is asked for.
    pub(crate) fn push_later(&mut self, mut values: impl Iterator<Item: Serialize> + Send + 'static) {
        let packer = move |chunk: &mut Vec<u8>| match values.next() {
            Some(value) => pack(&value, chunk).map(|()| true),
            None => Ok(false),
        };
        self.stretches.push_back(Stretch::Shared(Box::new(packer)));
    }

    fn fill(&mut self, chunk: &mut Vec<u8>) -> Result<(), Failure> {
        while chunk.len() < CHUNK_BYTES {
            let has_more = match self.stretches.front_mut() {
                None => break,
                Some(Stretch::Shared(packer)) => packer(chunk)?,
                Some(Stretch::Packed(packed)) => {
                    chunk.append(packed);
                    false
                }
            };
            if !has_more {
                self.stretches.pop_front();
            }
        }
        Ok(())
    }
}

impl Iterator for Capture {
    type Item = Result<Vec<u8>, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut chunk = Vec::new();
        match self.fill(&mut chunk) {
            Err(failure) => Some(Err(failure)),
            Ok(()) if chunk.is_empty() => None,
            Ok(()) => Some(Ok(chunk)),
        }
    }
}
