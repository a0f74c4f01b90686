//! Reads the layers of a map side by side, in order of key. Of several entries with one key, only the newest counts.

use crate::Result;
use crate::block::Block;
use crate::filter::KeyHash;
use crate::key::{Key, compare};
use crate::map::Changes;
use crate::run::{BlockNumber, Caching, Candidate, Run, candidates};
use bytes::Bytes;
use std::ops::Bound;
use std::sync::Arc;

/// A reader that has come through this many blocks of a run would only push others' blocks out of the cache.
const MAX_CACHED_BLOCKS: usize = 64;

/// Stands at one entry of a run.
struct RunCursor<'a> {
    run: &'a Run,
    block_number: BlockNumber,
    block: Arc<Block>,
    entry: usize,
    blocks_read: usize,
}

impl RunCursor<'_> {
    /// Moves to the next entry, and tells whether there is one.
    fn advance(&mut self) -> Result<bool> {
        self.entry += 1;
        if self.entry < self.block.len() {
            return Ok(true);
        }
        let Some(number) = self.run.block_after(self.block_number)? else {
            return Ok(false);
        };
        self.blocks_read += 1;
        let caching = if self.blocks_read < MAX_CACHED_BLOCKS {
            Caching::Keep
        } else {
            Caching::ReadOnce
        };
        self.block = self.run.block(number, caching)?;
        self.block_number = number;
        self.entry = 0;
        Ok(true)
    }
}

/// Stands at one of the changes that are in memory.
struct MemoryCursor<'a> {
    key: &'a Key,
    value: &'a Option<Bytes>,
    rest: Box<dyn Iterator<Item = (&'a Key, &'a Option<Bytes>)> + Send + 'a>,
}

enum Layer<'a> {
    Memory(MemoryCursor<'a>),
    Run(RunCursor<'a>),
}

/// Stands at one entry of one layer.
pub(crate) struct Cursor<'a> {
    layer: Layer<'a>,
    /// How many of the scan's layers are newer.
    age: usize,
}

impl Cursor<'_> {
    pub fn key(&self) -> &[u8] {
        match &self.layer {
            Layer::Memory(cursor) => cursor.key,
            Layer::Run(cursor) => cursor.block.key(cursor.entry),
        }
    }

    /// None for a removal.
    pub fn value(&self) -> Option<&[u8]> {
        match &self.layer {
            Layer::Memory(cursor) => cursor.value.as_deref(),
            Layer::Run(cursor) => cursor.block.value(cursor.entry),
        }
    }

    /// As [`Cursor::value`], but the value outlasts the cursor.
    pub fn shared_value(&self) -> Option<Bytes> {
        match &self.layer {
            Layer::Memory(cursor) => cursor.value.clone(),
            Layer::Run(cursor) => cursor.block.shared_value(cursor.entry),
        }
    }

    /// Moves to the next entry, and tells whether there is one.
    fn advance(&mut self) -> Result<bool> {
        match &mut self.layer {
            Layer::Run(cursor) => cursor.advance(),
            Layer::Memory(cursor) => {
                let Some((key, value)) = cursor.rest.next() else {
                    return Ok(false);
                };
                cursor.key = key;
                cursor.value = value;
                Ok(true)
            }
        }
    }

    fn is_before(&self, other: &Cursor) -> bool {
        compare(self.key(), other.key()).then(self.age.cmp(&other.age)).is_lt()
    }
}

/// A block of a run, all of whose entries come next in a scan.
pub(crate) struct WholeBlock<'a> {
    pub run: &'a Run,
    pub number: BlockNumber,
    pub entries: &'a Block,
}

/// Goes through the keys that begin with a prefix. Layers are added newest first.
pub(crate) struct Scan<'a> {
    prefix: Key,
    /// The layers that have keys left, in order of their next key, and the newest first among equals.
    cursors: Vec<Cursor<'a>>,
}

impl<'a> Scan<'a> {
    pub fn new(prefix: &[u8]) -> Scan<'a> {
        Scan {
            prefix: Key::new(prefix),
            cursors: Vec::new(),
        }
    }

    pub fn add_changes(&mut self, changes: &'a Changes, first: &[u8]) {
        let mut rest = changes.range::<_, Key>((Bound::Included(Key::new(first)), Bound::Unbounded));
        if let Some((key, value)) = rest.next()
            && key.starts_with(&self.prefix)
        {
            let rest = Box::new(rest);
            self.add(Layer::Memory(MemoryCursor { key, value, rest }));
        }
    }

    /// `stem` is that of all keys with the prefix, if they have the same.
    pub fn add_runs(&mut self, runs: &'a [Arc<Run>], first: &[u8], stem: Option<KeyHash>) -> Result<()> {
        for candidate in &candidates(runs, first, stem)? {
            self.add_run(candidate, first)?;
        }
        Ok(())
    }

    fn add_run(&mut self, candidate: &Candidate<'a>, first: &[u8]) -> Result<()> {
        let run = candidate.run;
        let Some(block_number) = candidate.find_block(first)? else {
            return Ok(());
        };
        let block = run.block(block_number, Caching::Keep)?;
        if let Some(entry) = block.seek(first)
            && block.key(entry).starts_with(&self.prefix)
        {
            self.add(Layer::Run(RunCursor {
                run,
                block_number,
                block,
                entry,
                blocks_read: 1,
            }));
        }
        Ok(())
    }

    fn add(&mut self, layer: Layer<'a>) {
        let cursor = Cursor {
            layer,
            age: self.cursors.len(),
        };
        let place = self.cursors.partition_point(|other| other.is_before(&cursor));
        self.cursors.insert(place, cursor);
    }

    /// The newest entry of the next key, which may be a removal. None at the end.
    pub fn current(&self) -> Option<&Cursor<'a>> {
        self.cursors.first()
    }

    /// The block that begins with the current entry, if no other layer has a key up to that block's last.
    pub fn whole_block(&self) -> Option<WholeBlock<'_>> {
        let (current, others) = self.cursors.split_first()?;
        let Layer::Run(cursor) = &current.layer else {
            return None;
        };
        if cursor.entry > 0 {
            return None;
        }
        let last_key = cursor.block.last_key();
        let is_whole = last_key.starts_with(&self.prefix) && others.first().is_none_or(|next| last_key < next.key());
        is_whole.then_some(WholeBlock {
            run: cursor.run,
            number: cursor.block_number,
            entries: &cursor.block,
        })
    }

    /// Moves past the block that [`Scan::whole_block`] has given.
    pub fn skip_block(&mut self) -> Result<()> {
        if let Layer::Run(cursor) = &mut self.cursors[0].layer {
            cursor.entry = cursor.block.len() - 1;
        }
        self.advance()
    }

    /// Moves past the current key.
    pub fn advance(&mut self) -> Result<()> {
        while self.cursors.len() > 1 && self.cursors[1].key() == self.cursors[0].key() {
            self.advance_cursor(1)?;
        }
        self.advance_cursor(0)
    }

    /// Moves one cursor on, and then to its new place among the cursors after it.
    fn advance_cursor(&mut self, place: usize) -> Result<()> {
        let has_more = self.cursors[place].advance()?;
        if !has_more || !self.cursors[place].key().starts_with(&self.prefix) {
            self.cursors.remove(place);
            return Ok(());
        }
        let (moved, later) = self.cursors[place..].split_first().expect("the cursor is still there");
        // Keys mostly come in stretches from one layer, so this is seldom more than one comparison.
        let overtaking = later.iter().take_while(|other| other.is_before(moved)).count();
        if overtaking > 0 {
            self.cursors[place..=place + overtaking].rotate_left(1);
        }
        Ok(())
    }
}
