//! Writes a run, in the layout that `run` describes.

use crate::block::{Block, push_entry};
use crate::filter::{Filter, KeyHash};
use crate::map::stem_of;
use crate::run::{RUN_KIND, RunInfo, pack_offsets, push_frame};
use crate::{Result, Sizes, StemLength};
use gridtide_storage::Disk;
use gridtide_storage::file_format::{HEADER_LEN, header};

/// The file is synced whenever it has grown by this much. One large sync at its end would hold up those of the Raft log.
const SYNC_BYTES: u64 = 16 << 20;

pub(crate) struct RunWriter<'a> {
    disk: &'a dyn Disk,
    sizes: Sizes,
    stem_length: StemLength,
    /// `info.bytes` counts the bytes that the file has so far.
    info: RunInfo,
    synced_bytes: u64,
    /// The frames of the present section.
    unwritten: Vec<u8>,
    block: Vec<u8>,
    last_key: Vec<u8>,
    /// The index of the present section, and how many blocks it lists.
    index: Vec<u8>,
    blocks: usize,
    /// The hashes of the keys and the stems in the present section.
    hashes: Vec<KeyHash>,
    directory: Vec<u8>,
}

impl<'a> RunWriter<'a> {
    pub fn new(disk: &'a dyn Disk, name: String, sizes: Sizes, stem_length: StemLength) -> RunWriter<'a> {
        RunWriter {
            disk,
            sizes,
            stem_length,
            info: RunInfo {
                name,
                bytes: HEADER_LEN as u64,
                ..RunInfo::default()
            },
            synced_bytes: 0,
            unwritten: Vec::new(),
            block: Vec::new(),
            last_key: Vec::new(),
            index: Vec::new(),
            blocks: 0,
            hashes: Vec::new(),
            directory: Vec::new(),
        }
    }

    /// Adds an entry whose key is after all so far. None is a removal.
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.begin_file_if_new()?;
        self.info.removals += u64::from(value.is_none());
        push_entry(&mut self.block, key, value);
        self.note_key(key);
        if self.block.len() >= self.sizes.block_bytes {
            self.end_block();
            self.end_section_if_full()?;
        }
        Ok(())
    }

    /// Whether a block of another run may become one of this run as it is. A small block is better packed with its neighbours,
    /// and a removal may no longer be needed.
    pub fn may_copy(&self, block: &Block) -> bool {
        block.size() >= self.sizes.block_bytes / 2 && !block.has_removals()
    }

    /// Adds a block that [may be copied](RunWriter::may_copy), by its frame, which spares compressing it again.
    pub fn copy_block(&mut self, block: &Block, frame: &[u8]) -> Result<()> {
        self.begin_file_if_new()?;
        if !self.block.is_empty() {
            self.end_block();
        }
        for entry in 0..block.len() {
            self.note_key(block.key(entry));
        }
        let start = self.end();
        self.unwritten.extend_from_slice(frame);
        self.index_block(start);
        self.end_section_if_full()
    }

    /// Makes the file durable. None if the run has no entry, and so no file.
    pub fn finish(mut self) -> Result<Option<RunInfo>> {
        if self.info.entries == 0 {
            return Ok(None);
        }
        if !self.block.is_empty() {
            self.end_block();
        }
        if self.blocks > 0 {
            self.end_section();
        }
        let directory_start = self.end();
        push_frame(&mut self.unwritten, &self.directory);
        self.unwritten.extend(pack_offsets(&[directory_start]));
        self.write_out()?;
        self.disk.sync(&self.info.name)?;
        Ok(Some(self.info))
    }

    fn begin_file_if_new(&mut self) -> Result<()> {
        if self.info.entries == 0 {
            self.disk.write(&self.info.name, &header(RUN_KIND))?;
        }
        Ok(())
    }

    /// Counts an entry, and keeps the hashes of its key and its stem for the section's filter.
    fn note_key(&mut self, key: &[u8]) {
        self.info.entries += 1;
        if let Some(stem) = stem_of(key, self.stem_length)
            && (self.hashes.is_empty() || !self.last_key.starts_with(stem))
        {
            self.hashes.push(KeyHash::of(stem));
        }
        self.hashes.push(KeyHash::of(key));
        key.clone_into(&mut self.last_key);
    }

    /// The offset of the next frame.
    fn end(&self) -> u64 {
        self.info.bytes + self.unwritten.len() as u64
    }

    fn end_block(&mut self) {
        let start = self.end();
        push_frame(&mut self.unwritten, &self.block);
        self.block.clear();
        self.index_block(start);
    }

    /// Lists the last block, whose frame begins at `start`, in the section's index.
    fn index_block(&mut self, start: u64) {
        let offsets = pack_offsets(&[start, self.end()]);
        push_entry(&mut self.index, &self.last_key, Some(&offsets));
        self.blocks += 1;
    }

    fn end_section_if_full(&mut self) -> Result<()> {
        if self.blocks >= self.sizes.section_blocks {
            self.end_section();
            self.write_out()?;
        }
        Ok(())
    }

    fn end_section(&mut self) {
        let index_start = self.end();
        push_frame(&mut self.unwritten, &self.index);
        let filter_start = self.end();
        push_frame(&mut self.unwritten, Filter::of(&self.hashes).bytes());
        let offsets = pack_offsets(&[index_start, filter_start, self.end()]);
        push_entry(&mut self.directory, &self.last_key, Some(&offsets));
        self.index.clear();
        self.hashes.clear();
        self.blocks = 0;
    }

    fn write_out(&mut self) -> Result<()> {
        self.disk.append(&self.info.name, &self.unwritten)?;
        self.info.bytes = self.end();
        self.unwritten.clear();
        if self.info.bytes - self.synced_bytes >= SYNC_BYTES {
            self.disk.sync(&self.info.name)?;
            self.synced_bytes = self.info.bytes;
        }
        Ok(())
    }
}
