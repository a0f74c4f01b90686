//! Rows, multisets of them, and changes to those multisets.

use crate::dictionary::{Marks, TermId};
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::hash_map::Entry;

/// A row of up to this many terms needs no allocation.
const SHORT_ROW: usize = 4;

pub(crate) type Row = SmallVec<[TermId; SHORT_ROW]>;

/// As `collect`, but a short row is made in place, with no call and no check for room.
#[inline(always)]
pub(crate) fn row_of(mut terms: impl ExactSizeIterator<Item = TermId>) -> Row {
    let len = terms.len();
    if len > SHORT_ROW {
        return Row::from_vec(terms.collect());
    }
    let short = std::array::from_fn(|_| terms.next().unwrap_or_default());
    Row::from_buf_and_len(short, len)
}

/// As `clone`, with the speed of [`row_of`].
#[inline(always)]
pub(crate) fn copy_of(row: &[TermId]) -> Row {
    row_of(row.iter().copied())
}

/// What a short row costs in a hash table. All that a query holds is counted in rows of this size.
pub(crate) const ROW_BYTES: usize = 96;

pub(crate) fn as_rows(bytes: usize) -> usize {
    bytes / ROW_BYTES
}

/// Rows, each with how many copies come or, if negative, go. What goes was there before, so a delta may be applied in
/// any order.
pub(crate) type Delta = Vec<(Row, i64)>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Bag(HashMap<Row, i64>);

impl Bag {
    /// Returns how many copies there were before.
    #[inline]
    pub fn add(&mut self, row: Row, count: i64) -> i64 {
        match self.0.entry(row) {
            Entry::Occupied(entry) if *entry.get() + count == 0 => entry.remove(),
            Entry::Occupied(mut entry) => entry.insert(*entry.get() + count),
            Entry::Vacant(entry) => {
                if count != 0 {
                    entry.insert(count);
                }
                0
            }
        }
    }

    pub fn apply(&mut self, delta: impl IntoIterator<Item = (Row, i64)>) {
        for (row, count) in delta {
            self.add(row, count);
        }
    }

    pub fn count(&self, row: &[TermId]) -> i64 {
        self.0.get(row).copied().unwrap_or(0)
    }

    /// How many distinct rows there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Row, i64)> {
        self.0.iter().map(|(row, count)| (row, *count))
    }

    pub fn to_delta(&self) -> Delta {
        self.iter().map(|(row, count)| (row.clone(), count)).collect()
    }

    /// Becomes the sum of `rows`, and returns what that changed.
    pub fn replace(&mut self, rows: Delta) -> Delta {
        let mut before = std::mem::take(self);
        self.apply(rows);
        before.apply(self.iter().map(|(row, count)| (row.clone(), -count)));
        before.0.into_iter().map(|(row, count)| (row, -count)).collect()
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep_each(&mut self.0)
    }

    pub fn mark(&self, marks: &mut Marks) {
        marks.mark(self.0.keys().flatten());
    }
}

/// Sums each row's changes, and leaves out those that cancel.
pub(crate) fn consolidate(changes: Delta) -> Delta {
    if changes.len() < 2 {
        return changes;
    }
    let mut sums = Bag(HashMap::with_capacity_and_hasher(changes.len(), Default::default()));
    sums.apply(changes);
    sums.0.into_iter().collect()
}

/// Takes some columns of a row, in another order. A column that the row lacks is unbound.
#[derive(Clone)]
pub(crate) struct Picker(Vec<usize>);

impl Picker {
    pub fn new<T: PartialEq>(wanted: &[T], from: &[T]) -> Picker {
        let place_of = |column: &T| from.iter().position(|other| other == column).unwrap_or(usize::MAX);
        Picker(wanted.iter().map(place_of).collect())
    }

    #[inline(always)]
    pub fn pick(&self, row: &[TermId]) -> Row {
        row_of(
            self.0
                .iter()
                .map(|column| row.get(*column).copied().unwrap_or_default()),
        )
    }

    /// Picks from the columns of `first` with those of `second` after them.
    #[inline(always)]
    pub fn pick_from_both(&self, first: &[TermId], second: &[TermId]) -> Row {
        let term = |column: &usize| first.get(*column).or_else(|| second.get(column - first.len())).copied();
        row_of(self.0.iter().map(|column| term(column).unwrap_or_default()))
    }
}
