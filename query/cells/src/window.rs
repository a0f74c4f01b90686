//! A first-in, first-out window over time.

use gridtide_model::Millis;
use std::collections::VecDeque;

/// Items in order of time. Each has a number, counting from 0, by which it can be reached until it expires.
#[derive(Debug)]
pub(crate) struct SlidingWindow<T> {
    items: VecDeque<(Millis, T)>,
    expired: u64,
}

impl<T> Default for SlidingWindow<T> {
    fn default() -> Self {
        SlidingWindow {
            items: VecDeque::new(),
            expired: 0,
        }
    }
}

impl<T> SlidingWindow<T> {
    /// Adds an item that is no older than those already held.
    #[inline(always)]
    pub fn push(&mut self, time: Millis, item: T) {
        self.items.push_back((time, item));
    }

    /// Takes out the oldest item if it is from before `start`.
    #[inline(always)]
    pub fn pop_before(&mut self, start: Millis) -> Option<T> {
        let (_, item) = self.items.pop_front_if(|(time, _)| *time < start)?;
        self.expired += 1;
        Some(item)
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The memory that the items take.
    pub fn bytes(&self) -> usize {
        self.items.len() * size_of::<(Millis, T)>()
    }

    /// The items with their times, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &(Millis, T)> {
        self.items.iter()
    }

    /// Puts items that were added out of order in order of time. This changes their numbers.
    pub fn sort(&mut self) {
        self.items.make_contiguous().sort_by_key(|(time, _)| *time);
    }

    /// The lowest bits of the number that the next item gets. They tell apart all that a window can hold.
    #[inline(always)]
    pub fn next_tag(&self) -> u32 {
        (self.expired + self.items.len() as u64) as u32
    }

    #[inline(always)]
    pub fn by_tag(&self, tag: u32) -> &T {
        &self.items[tag.wrapping_sub(self.expired as u32) as usize].1
    }

    /// The items with their tags, oldest first.
    pub fn tagged_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        let tags = (self.expired..).map(|number| number as u32);
        tags.zip(self.items.iter_mut().map(|(_, item)| item))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        let index = usize::try_from(number.checked_sub(self.expired)?).ok()?;
        self.items.get_mut(index).map(|(_, item)| item)
    }
}
