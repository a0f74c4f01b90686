//! Sorted rows in a file, with the first row of each block in memory.

use super::layout::{Entry, Layout, Words};
use gridtide_instants::{Archive, Failure, Kept, SpillFile, SpillStore, SpillWriter, keep};
use std::sync::{Arc, OnceLock};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const BLOCK_ROWS: usize = 256;
/// A word of the filter serves this many keys, each of which sets this many of its bits.
const KEYS_PER_WORD: usize = 6;
const BITS_PER_KEY: u32 = 5;

/// The first words of a row, as a Bloom filter knows them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct KeyHash(u64);

impl KeyHash {
    pub fn of(key: &[u32]) -> KeyHash {
        KeyHash(
            key.iter()
                .fold(0, |hash, word| xxh3_64_with_seed(&word.to_le_bytes(), hash)),
        )
    }

    /// Which of a filter's words is this key's, and its bits there.
    fn place(self, words: usize) -> (usize, u64) {
        let bits = (0..BITS_PER_KEY).fold(0, |bits, turn| bits | 1 << (self.0 >> (6 * turn) & 63));
        ((((self.0 >> 32) * words as u64) >> 32) as usize, bits)
    }
}

#[derive(Default)]
pub(super) struct Run {
    /// The blocks of rows, and then one that is the filter.
    file: SpillFile,
    layout: Layout,
    pub rows: usize,
    /// The terms of each block's first row.
    firsts: Vec<u32>,
    filter_words: usize,
    /// Read when it is first needed, so that a snapshot need not have it.
    filter: OnceLock<Vec<u64>>,
}

impl Run {
    /// `entries` are sorted, and are not empty. The filter is of the first `key_width` words of each.
    pub fn write(
        entries: &[Entry],
        mut layout: Layout,
        key_width: usize,
        store: &Arc<dyn SpillStore>,
    ) -> Result<Run, Failure> {
        layout.has_wide_copies = entries.iter().any(|(_, held)| i32::try_from(held.copies).is_err());
        let mut writer = SpillWriter::default();
        let mut firsts = Vec::new();
        let mut row = vec![0; layout.stride()];
        for block in entries.chunks(BLOCK_ROWS) {
            firsts.extend_from_slice(&block[0].0);
            writer.push(|bytes| {
                for (words, held) in block {
                    row[..layout.width].copy_from_slice(words);
                    layout.write(&mut row, *held);
                    bytes.extend(row.iter().flat_map(|word| word.to_le_bytes()));
                }
            });
        }
        let mut keys = Vec::from_iter(entries.iter().map(|(words, _)| KeyHash::of(&words[..key_width])));
        keys.dedup();
        let mut filter = vec![0_u64; keys.len().div_ceil(KEYS_PER_WORD)];
        for key in keys {
            let (word, bits) = key.place(filter.len());
            filter[word] |= bits;
        }
        writer.push(|bytes| bytes.extend(filter.iter().flat_map(|word| word.to_le_bytes())));
        Ok(Run {
            file: writer.finish(store)?,
            layout,
            rows: entries.len(),
            firsts,
            filter_words: filter.len(),
            filter: OnceLock::new(),
        })
    }

    /// The memory that it takes without its filter.
    pub fn index_bytes(&self) -> usize {
        size_of::<Run>() + self.file.bytes() + size_of_val(&self.firsts[..])
    }

    pub fn filter_bytes(&self) -> usize {
        self.filter_words * size_of::<u64>()
    }

    pub fn drop_filter(&mut self) {
        self.filter.take();
    }

    #[inline]
    pub fn may_have(&self, key: KeyHash) -> bool {
        let filter = self.filter.get_or_init(|| {
            let bytes = self.file.block(self.file.blocks() - 1);
            bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
        });
        let (word, bits) = key.place(filter.len());
        filter[word] & bits == bits
    }

    /// The rows that begin with `start`. The reader outlives the run.
    pub fn starting_with(&self, start: &[u32]) -> impl Iterator<Item = Entry> + use<> {
        let layout = self.layout;
        let blocks = self.blocks_below(start, false).saturating_sub(1)..self.blocks_below(start, true);
        let (file, start) = (self.file.clone(), Words::from_slice(start));
        blocks.flat_map(move |index| {
            let page = Vec::from_iter(file.block(index).as_chunks().0.iter().copied().map(u32::from_le_bytes));
            let offsets = layout.starting_with(&page, &start).step_by(layout.stride());
            offsets.map(move |offset| layout.entry(&page[offset..offset + layout.stride()]))
        })
    }

    /// How many blocks have a first row that is below `start`, or with `or_alike`, that begins with it.
    fn blocks_below(&self, start: &[u32], or_alike: bool) -> usize {
        let (mut low, mut high) = (0, self.file.blocks() - 1);
        while low < high {
            let middle = low.midpoint(high);
            let first = &self.firsts[middle * self.layout.width..][..start.len()];
            if first < start || or_alike && first == start {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.layout, self.rows, self.firsts, self.filter_words);
        archive.keep_file(&mut self.file)
    }
}
