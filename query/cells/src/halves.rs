//! A changing multiset in order, for medians, quantiles and extremes.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// A lower and an upper part, with no item of the lower above one of the upper. The items at their border are at hand.
///
/// The border stays where it was last moved, so following one rank through small changes takes few steps.
#[derive(Debug, Serialize, Deserialize)]
pub struct Halves<T: Ord> {
    lower: Multiset<T>,
    upper: Multiset<T>,
}

impl<T: Ord> Default for Halves<T> {
    fn default() -> Self {
        Halves {
            lower: Multiset::new(),
            upper: Multiset::new(),
        }
    }
}

impl<T: Ord + Clone> Halves<T> {
    pub fn len(&self) -> u64 {
        self.lower.len + self.upper.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many entries the trees have. An item at the border may have one in each.
    pub fn entries(&self) -> usize {
        self.lower.counts.len() + self.upper.counts.len()
    }

    pub fn insert(&mut self, item: T, times: u64) {
        self.half_for(&item).insert(item, times);
    }

    /// Removes one `item`, which must have been inserted.
    pub fn remove(&mut self, item: T) {
        self.half_for(&item).remove(item, 1);
    }

    fn half_for(&mut self, item: &T) -> &mut Multiset<T> {
        if self.lower.greatest().is_some_and(|greatest| item <= greatest) {
            &mut self.lower
        } else {
            &mut self.upper
        }
    }

    /// Moves the items nearest to the border across, until the lower part has `wanted` of them.
    pub fn move_border(&mut self, wanted: u64) {
        while self.lower.len > wanted
            && let Some(item) = self.lower.greatest().cloned()
        {
            let moved = self.lower.remove(item.clone(), self.lower.len - wanted);
            self.upper.insert(item, moved);
        }
        while self.lower.len < wanted
            && let Some(item) = self.upper.least().cloned()
        {
            let moved = self.upper.remove(item.clone(), wanted - self.lower.len);
            self.lower.insert(item, moved);
        }
    }

    /// The greatest item of the lower part.
    pub fn below_border(&self) -> Option<&T> {
        self.lower.greatest()
    }

    /// The least item of the upper part.
    pub fn above_border(&self) -> Option<&T> {
        self.upper.least()
    }

    pub fn least(&self) -> Option<&T> {
        self.lower.least().or(self.upper.least())
    }

    pub fn greatest(&self) -> Option<&T> {
        self.upper.greatest().or(self.lower.greatest())
    }

    /// The items in order, each with how often it is there. The item at the border may be listed twice.
    pub fn counts(&self) -> impl Iterator<Item = (&T, u64)> {
        let both = self.lower.counts.iter().chain(&self.upper.counts);
        both.map(|(item, times)| (item, *times))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Multiset<T: Ord> {
    counts: BTreeMap<T, u64>,
    len: u64,
}

impl<T: Ord> Multiset<T> {
    fn new() -> Self {
        Multiset {
            counts: BTreeMap::new(),
            len: 0,
        }
    }

    fn insert(&mut self, item: T, times: u64) {
        *self.counts.entry(item).or_default() += times;
        self.len += times;
    }

    /// Removes `item` up to this many times, and tells how often it did.
    fn remove(&mut self, item: T, most: u64) -> u64 {
        let Entry::Occupied(mut entry) = self.counts.entry(item) else {
            panic!("only inserted items are removed");
        };
        let removed = most.min(*entry.get());
        *entry.get_mut() -= removed;
        if *entry.get() == 0 {
            entry.remove();
        }
        self.len -= removed;
        removed
    }

    fn least(&self) -> Option<&T> {
        self.counts.first_key_value().map(|(item, _)| item)
    }

    fn greatest(&self) -> Option<&T> {
        self.counts.last_key_value().map(|(item, _)| item)
    }
}
