//! What one event gives one scan, from the selector until its window takes it in.
//!
//! An item has three parts: a [`Tag`], the key of its group, and its values. Those are the value of any `LATEST BY`, and
//! then the scan's own: for most scans, an argument for each aggregate.

use gridtide_instants::{Archive, Failure, Items, Kept, Numbered, Unread};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The bytes of the waiting items go into a snapshot in pieces of this size.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    /// An event that counts in this scan.
    Row(u8),
    /// An event that does not count here, but still replaces the last with its value of this scan's `LATEST BY`.
    Replacement(u8),
    /// The query does not fit its stream. The item's key is the reason.
    Failure,
}

impl Tag {
    const REPLACEMENT_BIT: u8 = 0x40;
    const FAILURE: u8 = 0xff;

    #[inline]
    pub fn byte(self) -> u8 {
        match self {
            Tag::Row(scan) => scan,
            Tag::Replacement(scan) => scan | Tag::REPLACEMENT_BIT,
            Tag::Failure => Tag::FAILURE,
        }
    }

    #[inline]
    fn of(byte: u8) -> Tag {
        match byte {
            Tag::FAILURE => Tag::Failure,
            _ if byte & Tag::REPLACEMENT_BIT != 0 => Tag::Replacement(byte & !Tag::REPLACEMENT_BIT),
            _ => Tag::Row(byte),
        }
    }
}

pub(crate) struct Item<'a> {
    pub tag: Tag,
    pub key: &'a [u8],
    pub values: &'a [u8],
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Stored {
    /// Where its key begins, among the bytes of all items so far.
    start: u64,
    key_len: u32,
    values_len: u32,
    tag: u8,
}

/// The items of one stream that some window has yet to take in.
#[derive(Default)]
pub struct WaitingItems {
    items: Numbered<Stored>,
    bytes: Vec<u8>,
    /// How many bytes have been dropped from the front of `bytes`.
    dropped: u64,
    /// Why the query cannot go on, once the selector has said so.
    failure: Option<String>,
}

impl WaitingItems {
    /// An error if the selector has said that the query cannot go on.
    #[inline]
    pub(crate) fn check(&self) -> Kept {
        self.failure
            .as_ref()
            .map_or(Ok(()), |reason| Err(Failure(reason.clone())))
    }

    #[inline]
    pub(crate) fn at(&self, number: u64) -> Item<'_> {
        let stored = self.items.at(number);
        let (key, rest) = self.bytes[(stored.start - self.dropped) as usize..].split_at(stored.key_len as usize);
        Item {
            tag: Tag::of(stored.tag),
            key,
            values: &rest[..stored.values_len as usize],
        }
    }
}

impl Items for WaitingItems {
    type Context = ();

    #[inline]
    fn take(&mut self, event: Unread, _: &mut (), _: impl FnMut(u32)) {
        event.read(|_, [tag, key, values]| {
            let tag = tag.first().copied().unwrap_or(Tag::FAILURE);
            if tag == Tag::FAILURE {
                self.failure
                    .get_or_insert_with(|| String::from_utf8_lossy(key).into_owned());
                return;
            }
            self.items.push(Stored {
                start: self.dropped + self.bytes.len() as u64,
                key_len: key.len() as u32,
                values_len: values.len() as u32,
                tag,
            });
            self.bytes.extend_from_slice(key);
            if !values.is_empty() {
                self.bytes.extend_from_slice(values);
            }
        });
    }

    #[inline]
    fn numbers(&self) -> &Range<u64> {
        &self.items.numbers
    }

    fn drop_before(&mut self, number: u64) {
        self.items.drop_before(number);
        let spent = if self.items.numbers.is_empty() {
            self.bytes.len()
        } else {
            (self.items.at(self.items.numbers.start).start - self.dropped) as usize
        };
        // Waiting until half is spent pays for moving the rest.
        if 2 * spent >= self.bytes.len() {
            self.bytes.drain(..spent);
            self.dropped += spent as u64;
        }
    }

    fn bytes(&self) -> usize {
        self.items.bytes() + self.bytes.len()
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.items.archive(archive)?;
        archive.keep(&mut self.dropped)?;
        let mut pieces: Vec<Vec<u8>> = self.bytes.chunks(PIECE_BYTES).map(<[u8]>::to_vec).collect();
        archive.keep_each(&mut pieces)?;
        self.bytes = pieces.concat();
        Ok(())
    }
}
