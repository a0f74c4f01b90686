//! Reads a run: a file of entries in order of key.
//!
//! After its header the file is a series of *frames*. A frame is compressed with LZ4, and ends with a CRC-32. A *section* is
//! the frames of some blocks of entries, then its *index*, then its filter. The last frame is the *directory*, and the last
//! eight bytes give its offset.
//!
//! An index is a block with an entry for each block of its section: that block's last key, and where its frame is. The
//! directory has an entry for each section: its last key, and where its index and its filter are.
//!
//! Opening a run reads only the directory. Indexes and filters are read when first needed and then kept, and blocks of entries
//! go through a cache.

use crate::Result;
use crate::block::Block;
use crate::filter::{Filter, KeyHash};
use bytes::Bytes;
use gridtide_storage::file_format::{HEADER_LEN, Kind, check_header};
use gridtide_storage::{Disk, OpenFile, StorageError};
use quick_cache::Weighter;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) const RUN_KIND: Kind = b"runs";
const TRAILER_LEN: u64 = 8;
const CHECKSUM_LEN: usize = 4;

/// What a snapshot says of one of its runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunInfo {
    /// The name of the run's file.
    pub name: String,
    /// The length of that file.
    pub bytes: u64,
    pub entries: u64,
    /// How many of the entries are removals.
    pub removals: u64,
}

/// Names a block among those of all runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CacheKey {
    /// The run's number in this process.
    run: u64,
    /// The offset of the block's frame.
    offset: u64,
}

#[derive(Clone)]
pub(crate) struct ByMemory;

impl Weighter<CacheKey, Arc<Block>> for ByMemory {
    fn weight(&self, _: &CacheKey, block: &Arc<Block>) -> u64 {
        block.memory() as u64
    }
}

pub(crate) type BlockCache = quick_cache::sync::Cache<CacheKey, Arc<Block>, ByMemory>;

/// The parts of a section that stay in memory once they have been read.
#[derive(Default)]
struct Section {
    index: OnceLock<Block>,
    filter: OnceLock<Filter>,
}

/// A block of entries, by the number of its section and its own number in that.
#[derive(Clone, Copy, Default)]
pub(crate) struct BlockNumber {
    section: usize,
    block: usize,
}

/// Whether a reader is likely to come back for a block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caching {
    Keep,
    ReadOnce,
}

pub(crate) struct Run {
    pub info: RunInfo,
    file: Arc<dyn OpenFile>,
    /// The file's path, for messages.
    path: String,
    directory: Block,
    sections: Vec<Section>,
    cache: Arc<BlockCache>,
    /// Tells this run's blocks from those of others in the cache.
    number: u64,
}

impl Run {
    pub fn open(disk: &dyn Disk, info: RunInfo, cache: Arc<BlockCache>) -> Result<Run> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let file = disk.open(&info.name)?;
        if file.size() != info.bytes || info.bytes < HEADER_LEN as u64 + TRAILER_LEN {
            let problem = format!("it has {} bytes, but was written with {}", file.size(), info.bytes);
            return Err(disk.damaged(&info.name, &problem));
        }
        check_header(disk, &info.name, RUN_KIND, &file.read(0..HEADER_LEN as u64)?)?;
        let directory_end = info.bytes - TRAILER_LEN;
        let trailer = file.read(directory_end..info.bytes)?;
        let directory_start = offset_at(&trailer, 0);
        let path = disk.path(&info.name);
        let directory = read_frame(file.as_ref(), &path, directory_start..directory_end, Block::parse)?;
        Ok(Run {
            info,
            file,
            path,
            sections: (0..directory.len()).map(|_| Section::default()).collect(),
            directory,
            cache,
            number: OPENED.fetch_add(1, Ordering::Relaxed),
        })
    }

    /// None after the last block.
    pub fn block_after(&self, number: BlockNumber) -> Result<Option<BlockNumber>> {
        let BlockNumber { section, block } = number;
        if block + 1 < self.index(section)?.len() {
            return Ok(Some(BlockNumber {
                section,
                block: block + 1,
            }));
        }
        let section = section + 1;
        Ok((section < self.sections.len()).then_some(BlockNumber { section, block: 0 }))
    }

    pub fn block(&self, number: BlockNumber, caching: Caching) -> Result<Arc<Block>> {
        let frame = frame_at(self.index(number.section)?, number.block, 0);
        let key = CacheKey {
            run: self.number,
            offset: frame.start,
        };
        if caching == Caching::Keep
            && let Some(block) = self.cache.get(&key)
        {
            return Ok(block);
        }
        let block = Arc::new(read_frame(self.file.as_ref(), &self.path, frame, Block::parse)?);
        if caching == Caching::Keep {
            self.cache.insert(key, block.clone());
        }
        Ok(block)
    }

    /// A block's frame, as it is in the file.
    pub fn frame(&self, number: BlockNumber) -> Result<Vec<u8>> {
        let frame = frame_at(self.index(number.section)?, number.block, 0);
        read_checked(self.file.as_ref(), &self.path, frame)
    }

    /// Reads the whole file, and fails if any of it is damaged.
    pub fn verify(&self) -> Result<()> {
        let mut next = Some(BlockNumber::default());
        while let Some(number) = next {
            self.filter(number.section)?;
            self.block(number, Caching::ReadOnce)?;
            next = self.block_after(number)?;
        }
        Ok(())
    }

    fn index(&self, section: usize) -> Result<&Block> {
        self.resident(&self.sections[section].index, section, 0, Block::parse)
    }

    fn filter(&self, section: usize) -> Result<&Filter> {
        self.resident(&self.sections[section].filter, section, 1, Filter::parse)
    }

    /// What is in `slot`. The first call reads it from the section's frame with this number in the directory.
    fn resident<'a, T>(
        &self,
        slot: &'a OnceLock<T>,
        section: usize,
        frame_number: usize,
        parse: fn(Vec<u8>) -> Option<T>,
    ) -> Result<&'a T> {
        if let Some(known) = slot.get() {
            return Ok(known);
        }
        let frame = frame_at(&self.directory, section, frame_number);
        let read = read_frame(self.file.as_ref(), &self.path, frame, parse)?;
        Ok(slot.get_or_init(|| read))
    }
}

/// The section of a run in which a key would be.
pub(crate) struct Candidate<'a> {
    pub run: &'a Run,
    section: usize,
    filter: Option<&'a Filter>,
}

impl Candidate<'_> {
    /// The first block with a key that is `key` or after it.
    pub fn find_block(&self, key: &[u8]) -> Result<Option<BlockNumber>> {
        let section = self.section;
        let block = self.run.index(section)?.seek(key);
        Ok(block.map(|block| BlockNumber { section, block }))
    }
}

/// The runs that have `key` or a later one, in their order. With a hash, those are left out whose filter shows that no such
/// key has the hash, or a stem with it.
pub(crate) fn candidates<'a>(
    runs: &'a [Arc<Run>],
    key: &[u8],
    hash: Option<KeyHash>,
) -> Result<SmallVec<[Candidate<'a>; 32]>> {
    let mut candidates: SmallVec<[Candidate; 32]> = SmallVec::new();
    for run in runs {
        if let Some(section) = run.directory.seek(key) {
            let filter = if hash.is_some() {
                Some(run.filter(section)?)
            } else {
                None
            };
            candidates.push(Candidate { run, section, filter });
        }
    }
    // Each test misses the processor's cache. In a loop of their own, the tests wait for memory at the same time.
    if let Some(hash) = hash {
        candidates.retain(|candidate| candidate.filter.is_some_and(|filter| filter.may_have(hash)));
    }
    Ok(candidates)
}

/// The value that a key has in runs that are listed newest first.
pub(crate) fn look_up(runs: &[Arc<Run>], key: &[u8]) -> Result<Option<Bytes>> {
    for candidate in &candidates(runs, key, Some(KeyHash::of(key)))? {
        let Some(number) = candidate.find_block(key)? else {
            continue;
        };
        let block = candidate.run.block(number, Caching::Keep)?;
        if let Some(entry) = block.seek(key)
            && block.key(entry) == key
        {
            return Ok(block.shared_value(entry));
        }
    }
    Ok(None)
}

/// The value of an entry of an index or of the directory: the offsets between which its frames lie.
pub(crate) fn pack_offsets(offsets: &[u64]) -> Vec<u8> {
    offsets.iter().flat_map(|offset| offset.to_le_bytes()).collect()
}

/// A missing offset is given as one past any file, so that reading there fails.
fn offset_at(packed: &[u8], number: usize) -> u64 {
    let offset = packed.as_chunks().0.get(number);
    offset.map_or(u64::MAX, |offset| u64::from_le_bytes(*offset))
}

/// Where one of the frames is that an entry of an index or of the directory lists.
fn frame_at(list: &Block, entry: usize, frame_number: usize) -> Range<u64> {
    let offsets = list.value(entry).unwrap_or_default();
    offset_at(offsets, frame_number)..offset_at(offsets, frame_number + 1)
}

pub(crate) fn push_frame(file: &mut Vec<u8>, contents: &[u8]) {
    let compressed = lz4_flex::compress_prepend_size(contents);
    file.extend_from_slice(&compressed);
    file.extend_from_slice(&crc32fast::hash(&compressed).to_le_bytes());
}

fn damaged_frame(path: &str, start: u64) -> StorageError {
    StorageError::Damaged {
        path: path.to_owned(),
        problem: format!("what begins at byte {start} does not match its checksum"),
    }
}

/// A frame with its checksum, which is found to be right.
fn read_checked(file: &dyn OpenFile, path: &str, frame: Range<u64>) -> Result<Vec<u8>> {
    if frame.is_empty() || frame.end > file.size() {
        return Err(damaged_frame(path, frame.start));
    }
    let bytes = file.read(frame.clone())?;
    match bytes.split_last_chunk() {
        Some((compressed, sum)) if crc32fast::hash(compressed) == u32::from_le_bytes(*sum) => Ok(bytes),
        _ => Err(damaged_frame(path, frame.start)),
    }
}

fn read_frame<T>(file: &dyn OpenFile, path: &str, frame: Range<u64>, parse: fn(Vec<u8>) -> Option<T>) -> Result<T> {
    let bytes = read_checked(file, path, frame.clone())?;
    let compressed = &bytes[..bytes.len() - CHECKSUM_LEN];
    let contents = lz4_flex::decompress_size_prepended(compressed).ok();
    contents.and_then(parse).ok_or_else(|| damaged_frame(path, frame.start))
}
