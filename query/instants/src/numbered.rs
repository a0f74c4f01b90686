//! A queue whose items keep their numbers as those before them leave. It grows and shrinks by blocks, so even a
//! month of events is never copied and has no room to spare.

use crate::{Archive, Kept};
use std::collections::VecDeque;
use std::ops::Range;

const BLOCK: u64 = 4096;

#[derive(Default)]
pub struct Numbered<T> {
    /// Each block begins at a number that is a multiple of `BLOCK`.
    blocks: VecDeque<Vec<T>>,
    /// The numbers of the items that are in the queue.
    pub numbers: Range<u64>,
}

impl<T: Copy> Numbered<T> {
    #[inline]
    pub fn push(&mut self, item: T) {
        let begins_block = self.numbers.end.is_multiple_of(BLOCK);
        match self.blocks.back_mut() {
            Some(block) if !begins_block => block.push(item),
            _ => self.blocks.push_back(vec![item]),
        }
        self.numbers.end += 1;
    }

    #[inline]
    pub fn at(&self, number: u64) -> T {
        self.blocks[(number / BLOCK - self.numbers.start / BLOCK) as usize][(number % BLOCK) as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.blocks.iter().flatten().skip((self.numbers.start % BLOCK) as usize)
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
        let spent_blocks = (start / BLOCK - self.numbers.start / BLOCK) as usize;
        self.blocks.drain(..spent_blocks);
        self.numbers.start = start;
    }

    pub fn bytes(&self) -> usize {
        (self.numbers.end - self.numbers.start) as usize * size_of::<T>()
    }
}

impl<T: serde::Serialize + serde::de::DeserializeOwned> Numbered<T> {
    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.numbers)?;
        archive.keep_each(&mut self.blocks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_keep_their_numbers_across_blocks() {
        let mut queue = Numbered::default();
        for (end, start) in [
            (10, 3),
            (BLOCK, BLOCK),
            (3 * BLOCK + 5, 2 * BLOCK - 1),
            (3 * BLOCK + 6, u64::MAX),
            (5 * BLOCK, 0),
        ] {
            for number in queue.numbers.end..end {
                queue.push(number);
            }
            queue.drop_before(start);
            assert!(queue.iter().copied().eq(queue.numbers.clone()));
            assert!(queue.numbers.clone().all(|number| queue.at(number) == number));
            assert_eq!(
                queue.partition_point(0, |number| number < end - 2),
                queue.numbers.start.max(end - 2)
            );
        }
    }
}
