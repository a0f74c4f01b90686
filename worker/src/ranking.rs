//! A worker's own top k for one query.
//!
//! Most routes and areas never come near the top, so only those at or above a floor are kept in the range tree; a
//! change to any other costs one comparison. The floor rises when the tree grows, and falls when fewer than k are left
//! above it. Finding the new floor looks at every candidate, but then lasts for a fixed share of that many changes.

use gridtide_engine::{Candidate, Cause, Change, RangeTree};

/// One candidate in this many is kept in the tree.
const TREE_SHARE: usize = 128;

pub(crate) struct Ranking {
    k: usize,
    tree: RangeTree<Candidate>,
    /// None while the tree holds every candidate.
    floor: Option<Candidate>,
    /// The top k as the coordinator has it, best first.
    reported: Vec<Candidate>,
    previous: Vec<Candidate>,
    top_changed: bool,
}

impl Ranking {
    pub fn new(k: usize) -> Ranking {
        Ranking {
            k,
            tree: RangeTree::default(),
            floor: None,
            reported: Vec::new(),
            previous: Vec::new(),
            top_changed: false,
        }
    }

    /// One route or area goes from `old` to `new`.
    #[inline]
    pub fn update(&mut self, old: Option<Candidate>, new: Option<Candidate>) {
        if let Some(old) = old.filter(|old| self.is_in_tree(old)) {
            self.tree.remove(&old);
            self.top_changed |= self.reaches_top(&old);
        }
        if let Some(new) = new.filter(|new| self.is_in_tree(new)) {
            self.tree.insert(new);
            self.top_changed |= self.reaches_top(&new);
        }
    }

    #[inline]
    fn is_in_tree(&self, candidate: &Candidate) -> bool {
        self.floor.as_ref().is_none_or(|floor| candidate >= floor)
    }

    fn reaches_top(&self, candidate: &Candidate) -> bool {
        self.reported.get(self.k - 1).is_none_or(|last| candidate >= last)
    }

    /// Reports how the top k differs after a whole event. `all` gives every candidate, of which there are at most `count`.
    #[inline]
    pub fn report<I: Iterator<Item = Candidate>>(
        &mut self,
        cause: Cause,
        count: usize,
        all: impl FnOnce() -> I,
        changes: &mut Vec<Change>,
    ) {
        let depth = (3 * self.k).max(count / TREE_SHARE);
        if self.tree.len() > 2 * depth {
            self.floor = self.tree.shed_below(depth).or(self.floor);
        }
        if std::mem::take(&mut self.top_changed) {
            if self.tree.len() < self.k && self.floor.is_some() {
                self.lower_floor(all().filter(|candidate| !self.is_in_tree(candidate)).collect(), depth);
            }
            self.report_differences(cause, changes);
        }
    }

    fn lower_floor(&mut self, mut below: Vec<Candidate>, depth: usize) {
        self.floor = (below.len() > depth).then(|| *below.select_nth_unstable_by(depth - 1, |a, b| b.cmp(a)).1);
        below.into_iter().take(depth).for_each(|candidate| self.tree.insert(candidate));
    }

    fn report_differences(&mut self, cause: Cause, changes: &mut Vec<Change>) {
        std::mem::swap(&mut self.previous, &mut self.reported);
        self.reported.clear();
        self.reported.extend(self.tree.descending().take(self.k));
        for (enters, these, those) in [(false, &self.previous, &self.reported), (true, &self.reported, &self.previous)]
        {
            let mut those = those.iter().peekable();
            for candidate in these {
                while those.next_if(|other| *other > candidate).is_some() {}
                if those.next_if(|other| *other == candidate && other.looks_like(candidate)).is_none() {
                    changes.push(Change { cause, enters, candidate: *candidate });
                }
            }
        }
    }
}
