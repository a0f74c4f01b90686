//! A queue whose items keep their numbers as those before them leave. It grows and shrinks by blocks, so even a
//! month of events is never copied and has no room to spare. Its older items may be on disk.

use crate::{Archive, Kept, Spill, SpillFile, SpillWriter, Spillable, keep};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

const BLOCK: u64 = 4096;
/// A file has at most this many blocks, and is freed once all of those have left.
const FILE_BLOCKS: usize = 512;
/// So many blocks stay in memory after they were read. Each window reads at two places.
const RECALLED_BLOCKS: usize = 20;

/// Items on disk. Its blocks are full, except perhaps the last.
#[derive(Clone, Default)]
struct Stretch {
    numbers: Range<u64>,
    file: SpillFile,
}

#[derive(Default)]
pub struct Numbered<T> {
    /// The full blocks in memory. They never change, so a snapshot shares them.
    blocks: VecDeque<Arc<[T]>>,
    /// The items after those.
    open: Vec<T>,
    /// The number of the first item in memory. Those before it are in `spilled`.
    first_in_memory: u64,
    spilled: Vec<Stretch>,
    /// The blocks that were last read from disk, each with the number of its first item. The latest is last.
    recalled: RefCell<Vec<(u64, Vec<T>)>>,
    /// The numbers of the items that are in the queue.
    pub numbers: Range<u64>,
}

impl<T: Copy + Serialize + DeserializeOwned + Send + Sync + 'static> Numbered<T> {
    #[inline]
    pub fn push(&mut self, item: T) {
        self.open.push(item);
        self.numbers.end += 1;
        if self.open.len() == BLOCK as usize {
            self.close_block();
        }
    }

    #[cold]
    fn close_block(&mut self) {
        self.blocks.push_back(self.open[..].into());
        self.open.clear();
    }

    #[inline]
    pub fn at(&self, number: u64) -> T {
        let Some(offset) = number.checked_sub(self.first_in_memory) else {
            return self.recall(number);
        };
        let place = (offset % BLOCK) as usize;
        match self.blocks.get((offset / BLOCK) as usize) {
            Some(block) => block[place],
            None => self.open[place],
        }
    }

    #[inline(never)]
    fn recall(&self, number: u64) -> T {
        let mut recalled = self.recalled.borrow_mut();
        for (first, block) in recalled.iter().rev() {
            if let Some(item) = block.get(number.wrapping_sub(*first) as usize) {
                return *item;
            }
        }
        let stretch = &self.spilled[self.spilled.partition_point(|stretch| stretch.numbers.end <= number)];
        let offset = number - stretch.numbers.start;
        let block: Vec<T> = stretch.file.value((offset / BLOCK) as usize);
        let item = block[(offset % BLOCK) as usize];
        if recalled.len() == RECALLED_BLOCKS {
            recalled.remove(0);
        }
        recalled.push((number - offset % BLOCK, block));
        item
    }

    /// The items that are in memory.
    pub fn in_memory(&self) -> impl Iterator<Item = &T> {
        let left = self.numbers.start.saturating_sub(self.first_in_memory);
        let in_blocks = self.blocks.iter().flat_map(|block| block.iter());
        in_blocks.chain(&self.open).skip(left as usize)
    }

    /// For each file, a reader of its items. It outlives the queue.
    pub fn on_disk(&self) -> impl Iterator<Item = impl Iterator<Item = T> + use<T>> {
        self.spilled.iter().cloned().map(|Stretch { numbers, file }| {
            let left = self.numbers.start.saturating_sub(numbers.start) as usize;
            let items = (0..file.blocks()).flat_map(move |index| file.value::<Vec<T>>(index));
            items.skip(left)
        })
    }

    /// The number of the first item from `from` on that is not before. The nearer it is to `from`, the sooner it is found.
    #[inline(always)]
    pub fn partition_point(&self, from: u64, is_before: impl Fn(T) -> bool) -> u64 {
        let mut start = from.clamp(self.numbers.start, self.numbers.end);
        let mut end = start;
        let mut stride = 1;
        while end < self.numbers.end && is_before(self.at(end)) {
            start = end + 1;
            end = self.numbers.end.min(end + stride);
            stride *= 2;
        }
        while start < end {
            let middle = start.midpoint(end);
            if is_before(self.at(middle)) {
                start = middle + 1
            } else {
                end = middle
            }
        }
        start
    }

    pub fn drop_before(&mut self, number: u64) {
        let start = number.clamp(self.numbers.start, self.numbers.end);
        let spent_blocks = start.saturating_sub(self.first_in_memory) / BLOCK;
        self.blocks.drain(..spent_blocks as usize);
        self.first_in_memory += spent_blocks * BLOCK;
        if self.spilled.first().is_some_and(|stretch| stretch.numbers.end <= start) {
            self.spilled.retain(|stretch| stretch.numbers.end > start);
        }
        self.numbers.start = start;
    }

    /// The memory that the items take.
    pub fn bytes(&self) -> usize {
        (self.numbers.end - self.numbers.start.max(self.first_in_memory)) as usize * size_of::<T>()
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        let Some(store) = spill.offer(Spillable::Queue, self.bytes()) else {
            return Ok(());
        };
        // The open block stays where it is until it is on disk, since writing may fail.
        while self.first_in_memory < self.numbers.end {
            let mut writer = SpillWriter::default();
            let mut numbers = self.first_in_memory..self.first_in_memory;
            let blocks = self.blocks.iter().map(|block| &block[..]).chain([&self.open[..]]);
            for block in blocks.filter(|block| !block.is_empty()).take(FILE_BLOCKS) {
                writer.push_value(&block);
                numbers.end += block.len() as u64;
            }
            let file = writer.finish(store)?;
            self.blocks.drain(..file.blocks().min(self.blocks.len()));
            if numbers.end == self.numbers.end {
                self.open.clear();
            }
            self.first_in_memory = numbers.end;
            self.spilled.push(Stretch { numbers, file });
        }
        Ok(())
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.numbers, self.first_in_memory);
        archive.keep_shared(&mut self.blocks)?;
        archive.keep(&mut self.open)?;
        archive.keep_parts(&mut self.spilled, |stretch, archive| {
            archive.keep(&mut stretch.numbers)?;
            archive.keep_file(&mut stretch.file)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MemoryStore, Spiller};

    #[test]
    fn items_keep_their_numbers_across_blocks() {
        let mut queue = Numbered::default();
        let mut spiller = Spiller::new(MemoryStore::new(), crate::Budget::new(0, Default::default()));
        for (end, start) in [
            (10, 3),
            (21, 5),
            (30, 6),
            (BLOCK, BLOCK),
            (3 * BLOCK + 5, 2 * BLOCK - 1),
            (3 * BLOCK + 6, u64::MAX),
            (5 * BLOCK, 0),
        ] {
            for number in queue.numbers.end..end {
                queue.push(number);
            }
            queue.drop_before(start);
            if end % 2 == 1 {
                spiller.relieve(1, &mut |spill| queue.spill(spill)).unwrap();
                assert_eq!(queue.bytes(), 0);
            }
            let items = queue.on_disk().flatten().chain(queue.in_memory().copied());
            assert!(items.eq(queue.numbers.clone()));
            assert!(queue.numbers.clone().all(|number| queue.at(number) == number));
            assert_eq!(
                queue.partition_point(0, |number| number < end - 2),
                queue.numbers.start.max(end - 2)
            );
        }
    }
}
