//! Rows of which a slice is taken.
//!
//! Only the best are kept in order, in a range tree: those whose first column is not past a *border*. A change to any other row
//! costs a look-up. The border comes in when the tree has doubled, and goes out when the tree no longer has the slice.

use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::rows::{Bag, Delta, Row, copy_of};
use crate::{Failure, order};
use gridtide_cells::RangeTree;
use gridtide_instants::hashing::{HashMap, HashSet};
use gridtide_instants::{Archive, Kept, keep};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// What a ranking costs besides its rows.
const RANKING_ROWS: usize = 4;
const LEAST_SPARE: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
struct Ranked {
    key: Box<[u8]>,
    row: Row,
}

/// The tree has its greatest entry first, so the order of the keys is reversed.
impl Ord for Ranked {
    fn cmp(&self, other: &Ranked) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Ranked) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Ranked) -> bool {
        self.key == other.key
    }
}

impl Eq for Ranked {}

#[inline]
fn first_term(row: &Row) -> TermId {
    row.first().copied().unwrap_or_default()
}

/// The key that sorts rows of these terms.
fn key_of(terms: &[TermId], context: &Context) -> Result<Box<[u8]>, Failure> {
    let text = |term: &TermId| term.is_bound().then(|| context.dictionary.text(*term));
    let bytes: usize = terms.iter().filter_map(text).map(str::len).sum();
    context.meter.steps(8, 0)?;
    context.meter.read_text(bytes)?;
    // The key is written, and may then be copied.
    context.meter.check_bytes(2 * bytes)?;
    let mut key = Vec::with_capacity(bytes + 4 * terms.len());
    for term in terms {
        order::write_key(&mut key, text(term));
    }
    Ok(key.into())
}

#[derive(Default)]
pub(super) struct Ranking {
    start: i64,
    length: i64,
    /// Every row, with its copies. It has only the columns that rows are sorted by.
    rows: Bag,
    /// Each of `rows` once that is within the border, in order.
    tree: RangeTree<Ranked>,
    /// The key of the last first term that is within. None if all are.
    border: Option<Box<[u8]>>,
    /// How many rows past the slice the border is to leave in the tree.
    spare: usize,
    /// How many rows the tree had when the border last moved.
    settled_len: usize,
    /// How many changes there have been since the border last went out.
    changes: usize,
    /// The length of all keys in the tree.
    key_bytes: usize,
    /// The rows that have been put out.
    slice: Bag,
}

impl Ranking {
    pub fn new(start: usize, length: usize) -> Ranking {
        Ranking {
            start: start.try_into().unwrap_or(i64::MAX),
            length: length.try_into().unwrap_or(i64::MAX),
            spare: LEAST_SPARE,
            ..Ranking::default()
        }
    }

    /// Applies the changes, and returns those to the slice.
    pub fn update(&mut self, changes: Delta, context: &Context) -> Result<Delta, Failure> {
        self.changes += changes.len();
        let mut are_within: HashMap<TermId, bool> = HashMap::default();
        for (row, count) in changes {
            context.meter.step(0)?;
            let before = self.rows.add(copy_of(&row), count);
            let comes_or_goes = (before == 0) != (before + count == 0);
            if !comes_or_goes || !self.is_within(first_term(&row), &mut are_within, context)? {
                continue;
            }
            if before == 0 {
                self.insert(row, context)?;
            } else {
                self.remove(row, context)?;
            }
        }
        if self.tree.len() < self.needed() && self.border.is_some() {
            self.move_border_out(context)?;
        } else if self.tree.len() / 2 > self.wanted().max(self.settled_len) {
            self.move_border_in(context)?;
        }
        Ok(self.slice.replace(self.current_slice()))
    }

    /// `known` has the answers so far. Many rows have the same first term, such as a count.
    #[inline]
    fn is_within(&self, term: TermId, known: &mut HashMap<TermId, bool>, context: &Context) -> Result<bool, Failure> {
        let Some(border) = &self.border else { return Ok(true) };
        if let Some(is_within) = known.get(&term) {
            return Ok(*is_within);
        }
        let is_within = key_of(&[term], context)? <= *border;
        known.insert(term, is_within);
        Ok(is_within)
    }

    fn insert(&mut self, row: Row, context: &Context) -> Result<(), Failure> {
        let key = key_of(&row, context)?;
        context.meter.grow(key.len())?;
        self.key_bytes += key.len();
        self.tree.insert(Ranked { key, row });
        Ok(())
    }

    fn remove(&mut self, row: Row, context: &Context) -> Result<(), Failure> {
        let key = key_of(&row, context)?;
        self.key_bytes -= key.len();
        self.tree.remove(&Ranked { key, row });
        Ok(())
    }

    /// So many rows in the tree are sure to have the slice.
    fn needed(&self) -> usize {
        self.start.saturating_add(self.length) as usize
    }

    fn wanted(&self) -> usize {
        self.needed().saturating_add(self.spare)
    }

    fn move_border_in(&mut self, context: &Context) -> Result<(), Failure> {
        let mut best = self.tree.descending().cloned();
        let mut kept = Vec::from_iter(best.by_ref().take(self.wanted()));
        let last = first_term(&kept[kept.len() - 1].row);
        kept.extend(best.take_while(|ranked| first_term(&ranked.row) == last));
        self.border = Some(key_of(&[last], context)?);
        self.key_bytes = kept.iter().map(|ranked| ranked.key.len()).sum();
        self.settled_len = kept.len();
        self.tree.clear();
        for ranked in kept.into_iter().rev() {
            self.tree.insert(ranked);
        }
        Ok(())
    }

    fn move_border_out(&mut self, context: &Context) -> Result<(), Failure> {
        // Moving out looks at every row, which is paid for only by as many changes. If there were fewer since the last move, the
        // spare rows grow fast. Otherwise they shrink slowly, since each change to one of them costs a key.
        self.spare = if std::mem::take(&mut self.changes) < self.rows.len() {
            self.spare.saturating_mul(4)
        } else {
            (self.spare / 2).max(LEAST_SPARE)
        };
        let mut beyond = self.terms_beyond_border(context)?.into_iter();
        let mut lacking = self.wanted() - self.tree.len();
        let mut entering = HashSet::default();
        while lacking > 0
            && let Some(FirstTerm { key, term, rows }) = beyond.next()
        {
            lacking = lacking.saturating_sub(rows);
            entering.insert(term);
            self.border = Some(key);
        }
        if lacking > 0 {
            self.border = None;
        }
        let rows = self.rows.iter().filter(|(row, _)| entering.contains(&first_term(row)));
        for row in Vec::from_iter(rows.map(|(row, _)| copy_of(row))) {
            self.insert(row, context)?;
        }
        self.settled_len = self.tree.len();
        Ok(())
    }

    /// The first terms of the rows that are not in the tree, in order.
    fn terms_beyond_border(&self, context: &Context) -> Result<Vec<FirstTerm>, Failure> {
        let mut counts: HashMap<TermId, usize> = HashMap::default();
        for (row, _) in self.rows.iter() {
            *counts.entry(first_term(row)).or_default() += 1;
        }
        let mut terms = Vec::new();
        for (term, rows) in counts {
            let key = key_of(&[term], context)?;
            if self.border.as_ref().is_some_and(|border| key > *border) {
                terms.push(FirstTerm { key, term, rows });
            }
        }
        terms.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        Ok(terms)
    }

    /// The rows that are in the slice now.
    fn current_slice(&self) -> Delta {
        let mut slice = Delta::new();
        let mut to_skip = self.start;
        let mut to_take = self.length;
        for Ranked { row, .. } in self.tree.descending() {
            if to_take == 0 {
                break;
            }
            let copies = self.rows.count(row);
            let taken = (copies - to_skip).clamp(0, to_take);
            to_skip = (to_skip - copies).max(0);
            to_take -= taken;
            if taken > 0 {
                slice.push((copy_of(row), taken));
            }
        }
        slice
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 0
    }

    pub fn rows(&self) -> usize {
        RANKING_ROWS + self.rows.len() + self.slice.len() + self.key_bytes / 64
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.start, self.length, self.key_bytes, self.slice);
        keep!(archive, self.border, self.spare, self.settled_len, self.changes);
        let mut ranked: Vec<Ranked> = self.tree.descending().cloned().collect();
        archive.keep_each(&mut ranked)?;
        if archive.is_loading() {
            for entry in ranked.into_iter().rev() {
                self.tree.insert(entry);
            }
        }
        self.rows.archive(archive)
    }

    pub fn mark(&self, marks: &mut Marks) {
        self.rows.mark(marks);
    }
}

/// A term that some rows begin with.
struct FirstTerm {
    key: Box<[u8]>,
    term: TermId,
    rows: usize,
}
