//! The adaptive range tree: an ordered set in two levels.
//!
//! The upper level is a search tree (binary search over sorted bounds) whose nodes each own a range of entries.
//! A node holds its entries sorted. It splits when it passes its capacity and merges with a neighbour when the two
//! have drained, so the ranges follow the data. The best entries are a walk from the highest node.

/// An ordered set in which a change moves at most one node's entries, unless a node splits or merges.
///
/// ```
/// let mut tree = gridtide_cells::RangeTree::with_node_capacity(4);
/// (1..=100).for_each(|score| tree.insert(score));
/// tree.remove(&99);
/// assert!(tree.descending().take(3).eq(&[100, 98, 97]));
/// ```
#[derive(Debug)]
pub struct RangeTree<T> {
    /// `bounds[n]` is where the range of `nodes[n + 1]` begins.
    bounds: Vec<T>,
    /// Lowest range first. There is always at least one.
    nodes: Vec<Vec<T>>,
    node_capacity: usize,
    len: usize,
}

impl<T: Ord + Clone> Default for RangeTree<T> {
    fn default() -> Self {
        RangeTree::with_node_capacity(64)
    }
}

impl<T: Ord + Clone> RangeTree<T> {
    pub fn with_node_capacity(capacity: usize) -> Self {
        RangeTree {
            bounds: Vec::new(),
            nodes: vec![Vec::new()],
            node_capacity: capacity.max(2),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds `entry`, or replaces the one that is equal to it.
    pub fn insert(&mut self, entry: T) {
        let index = self.node_for(&entry);
        let node = &mut self.nodes[index];
        match node.binary_search(&entry) {
            Ok(place) => return node[place] = entry,
            Err(place) => node.insert(place, entry),
        }
        self.len += 1;
        if node.len() > self.node_capacity {
            let upper = node.split_off(node.len() / 2);
            self.bounds.insert(index, upper[0].clone());
            self.nodes.insert(index + 1, upper);
        }
    }

    /// The entry that is equal to `entry`. A change to it must leave its place in the order as it is.
    pub fn get_mut(&mut self, entry: &T) -> Option<&mut T> {
        let index = self.node_for(entry);
        let node = &mut self.nodes[index];
        let place = node.binary_search(entry).ok()?;
        Some(&mut node[place])
    }

    /// Takes `entry` out, and tells whether it was there.
    pub fn remove(&mut self, entry: &T) -> bool {
        let index = self.node_for(entry);
        let Ok(place) = self.nodes[index].binary_search(entry) else {
            return false;
        };
        self.nodes[index].remove(place);
        self.len -= 1;
        if !self.merge_with_next(index) && index > 0 {
            self.merge_with_next(index - 1);
        }
        true
    }

    pub fn clear(&mut self) {
        self.bounds.clear();
        self.nodes.truncate(1);
        self.nodes[0].clear();
        self.len = 0;
    }

    /// Drops the lowest nodes for as long as `keep` entries remain. Returns the least entry left, if any went.
    pub fn shed_below(&mut self, keep: usize) -> Option<T> {
        let mut dropped = 0;
        while dropped + 1 < self.nodes.len() && self.len - self.nodes[dropped].len() >= keep {
            self.len -= self.nodes[dropped].len();
            dropped += 1;
        }
        if dropped == 0 {
            return None;
        }
        self.nodes.drain(..dropped);
        self.bounds.drain(..dropped);
        self.nodes[0].first().cloned()
    }

    /// The entries from the greatest down.
    pub fn descending(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().rev().flat_map(|node| node.iter().rev())
    }

    fn node_for(&self, entry: &T) -> usize {
        self.bounds.partition_point(|bound| bound <= entry)
    }

    fn merge_with_next(&mut self, index: usize) -> bool {
        let [lower, upper, ..] = &self.nodes[index..] else {
            return false;
        };
        let drained = lower.is_empty() || upper.is_empty() || lower.len() + upper.len() <= self.node_capacity / 2;
        if drained {
            let mut upper = self.nodes.remove(index + 1);
            self.bounds.remove(index);
            self.nodes[index].append(&mut upper);
        }
        drained
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use std::collections::BTreeSet;

    #[test]
    fn agrees_with_a_plain_ordered_set() {
        for seed in 0..40 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            let capacity = rng.random_range(2..20);
            let mut tree = RangeTree::with_node_capacity(capacity);
            let mut plain = BTreeSet::new();
            for step in 0..1500 {
                let entry = rng.random_range(0..200);
                if rng.random_bool(if step % 750 < 300 { 0.8 } else { 0.1 }) {
                    tree.insert(entry);
                    plain.insert(entry);
                } else {
                    assert_eq!(tree.remove(&entry), plain.remove(&entry));
                }
                if rng.random_bool(0.005)
                    && let Some(least) = tree.shed_below(30)
                {
                    plain.retain(|entry| *entry >= least);
                    assert!(plain.len() >= 30);
                }
                assert!(tree.descending().eq(plain.iter().rev()), "seed {seed}, step {step}");
                assert_eq!(tree.len(), plain.len());
                assert!(tree.nodes.iter().all(|node| node.len() <= capacity));
                assert!(tree.nodes.len() == 1 || tree.nodes.iter().all(|node| !node.is_empty()));
            }
        }
    }
}
