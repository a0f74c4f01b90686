//! Entries in order of key, as one string of bytes.
//!
//! Each entry is the length of its key, the length of its value plus one, the key and the value. The lengths are varints. A
//! second length of 0 makes the entry a *removal*, which hides the key in all older runs.

use crate::key::compare;
use bytes::Bytes;
use integer_encoding::VarInt;
use std::ops::Range;

/// Appends an entry to a block that is being written. None is a removal.
pub(crate) fn push_entry(block: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    push_length(block, key.len());
    push_length(block, value.map_or(0, |value| value.len() + 1));
    block.extend_from_slice(key);
    block.extend_from_slice(value.unwrap_or_default());
}

fn push_length(block: &mut Vec<u8>, length: usize) {
    let mut digits = [0; 10];
    let count = length.encode_var(&mut digits);
    block.extend_from_slice(&digits[..count]);
}

/// Where an entry is in its block. Its value follows its key.
struct Place {
    key_start: u32,
    key_end: u32,
    /// 0 for a removal.
    value_end: u32,
}

impl Place {
    /// Reads the entry at `offset`, and moves that past it. None if the entry does not lie within `bytes`.
    fn read(bytes: &[u8], offset: &mut usize) -> Option<Place> {
        let key_length = read_length(bytes, offset)?;
        let value_length = read_length(bytes, offset)?.checked_sub(1);
        let key_start = *offset;
        let key_end = key_start + key_length;
        *offset = key_end + value_length.unwrap_or(0);
        if *offset > bytes.len() {
            return None;
        }
        Some(Place {
            key_start: key_start as u32,
            key_end: key_end as u32,
            value_end: value_length.map_or(0, |_| *offset as u32),
        })
    }

    fn key(&self) -> Range<usize> {
        self.key_start as usize..self.key_end as usize
    }

    fn value(&self) -> Option<Range<usize>> {
        (self.value_end > 0).then_some(self.key_end as usize..self.value_end as usize)
    }
}

fn read_length(bytes: &[u8], offset: &mut usize) -> Option<usize> {
    let (length, digits) = u32::decode_var(bytes.get(*offset..)?)?;
    *offset += digits;
    Some(length as usize)
}

/// A block that has been read. Its entries are known by their numbers, from 0.
pub(crate) struct Block {
    bytes: Bytes,
    places: Vec<Place>,
}

impl Block {
    /// None unless `bytes` are one or more whole entries.
    pub fn parse(bytes: Vec<u8>) -> Option<Block> {
        /// Few entries are shorter, so that the list of places seldom grows.
        const SHORT_ENTRY_BYTES: usize = 24;
        let mut places = Vec::with_capacity(bytes.len() / SHORT_ENTRY_BYTES);
        let mut offset = 0;
        while offset < bytes.len() {
            places.push(Place::read(&bytes, &mut offset)?);
        }
        let bytes = Bytes::from(bytes);
        (!places.is_empty()).then_some(Block { bytes, places })
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// The length of the block before compression.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_removals(&self) -> bool {
        self.places.iter().any(|place| place.value().is_none())
    }

    pub fn last_key(&self) -> &[u8] {
        self.key(self.len() - 1)
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + self.places.capacity() * size_of::<Place>()
    }

    /// The number of the first entry whose key is `key` or after it. None if all are before.
    pub fn seek(&self, key: &[u8]) -> Option<usize> {
        let number = self
            .places
            .partition_point(|place| compare(&self.bytes[place.key()], key).is_lt());
        (number < self.len()).then_some(number)
    }

    pub fn key(&self, number: usize) -> &[u8] {
        &self.bytes[self.places[number].key()]
    }

    /// None for a removal.
    pub fn value(&self, number: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.places[number].value()?])
    }

    /// As [`Block::value`], but the value keeps the block's bytes alive.
    pub fn shared_value(&self, number: usize) -> Option<Bytes> {
        Some(self.bytes.slice(self.places[number].value()?))
    }
}
