//! Rows in their order, and how the first of them change. A worker has one for its share, and a gatherer one for all.

use crate::row::Copies;
use gridtide_cells::RangeTree;

pub(crate) struct Board {
    limit: Option<usize>,
    /// Whether `tree` is kept. Without a limit, only a result of all rows needs it.
    has_tree: bool,
    tree: RangeTree<Copies>,
    /// The copies of all rows in the tree, and their memory.
    copies: i64,
    bytes: usize,
    /// With a limit: the rows within it, as of the last settling.
    top: Vec<Copies>,
    /// Whether `top` has as many copies as the limit allows, and whether any change has reached it since.
    is_full: bool,
    is_touched: bool,
    /// Without a limit: the changes since the last settling.
    pending: Vec<Copies>,
}

impl Board {
    pub fn new(limit: Option<usize>, lists_rows: bool) -> Board {
        Board {
            limit,
            has_tree: lists_rows || limit.is_some(),
            tree: RangeTree::default(),
            copies: 0,
            bytes: 0,
            top: Vec::new(),
            is_full: false,
            is_touched: false,
            pending: Vec::new(),
        }
    }

    /// Adds copies of a row, or takes some away that it has.
    pub fn change(&mut self, change: Copies) {
        if self.limit.is_none() {
            self.pending.push(change.clone());
        } else {
            self.is_touched |= !self.is_full || self.top.last().is_some_and(|last| change >= *last);
        }
        if !self.has_tree {
            return;
        }
        self.copies += change.count;
        match self.tree.get_mut(&change) {
            Some(held) if held.count + change.count != 0 => held.count += change.count,
            Some(_) => {
                self.bytes -= change.row.memory();
                self.tree.remove(&change);
            }
            None => {
                self.bytes += change.row.memory();
                self.tree.insert(change);
            }
        }
    }

    /// How the rows within the limit have changed since the last call, in their order.
    #[inline]
    pub fn settle(&mut self) -> Vec<Copies> {
        if let Some(limit) = self.limit
            && std::mem::take(&mut self.is_touched)
        {
            return self.renew_top(limit);
        }
        if self.pending.is_empty() {
            return Vec::new();
        }
        consolidated(std::mem::take(&mut self.pending))
    }

    fn renew_top(&mut self, limit: usize) -> Vec<Copies> {
        let mut changes = Vec::with_capacity(2 * self.top.len());
        changes.extend(self.top.drain(..).map(Copies::negated));
        let mut room = limit as i64;
        for copies in self.tree.descending() {
            if room == 0 {
                break;
            }
            let count = copies.count.min(room);
            room -= count;
            self.top.push(Copies {
                row: copies.row.clone(),
                count,
            });
        }
        self.is_full = room == 0;
        changes.extend(self.top.iter().cloned());
        consolidated(changes)
    }

    /// The rows within the limit in their order, as of the last settling.
    pub fn rows(&self) -> impl Iterator<Item = &Copies> {
        let all = self.limit.is_none().then(|| self.tree.descending());
        self.top.iter().chain(all.into_iter().flatten())
    }

    /// Every distinct row in order, past the limit too.
    pub fn all(&self) -> impl Iterator<Item = &Copies> {
        self.tree.descending()
    }

    /// How many distinct rows there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.tree.len()
    }

    #[inline]
    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    /// Whether there are too few rows to fill the limit.
    #[inline]
    pub fn is_short(&self) -> bool {
        self.limit.is_some_and(|limit| self.copies < limit as i64)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// One change for each row that has any left, in the rows' order.
pub(crate) fn consolidated(mut changes: Vec<Copies>) -> Vec<Copies> {
    changes.sort_by(|one, other| other.cmp(one));
    changes.dedup_by(|later, kept| {
        let is_same = later == kept;
        if is_same {
            kept.count += later.count;
        }
        is_same
    });
    changes.retain(|change| change.count != 0);
    changes
}
