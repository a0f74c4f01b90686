//! Rows by a key: hashed while they are few, and packed once they are many.

use super::Within;
use crate::Failure;
use crate::dictionary::{Marks, TermId};
use crate::packed::{Held, Packed};
use crate::plan::{Variable, distinct};
use crate::rows::{Picker, ROW_BYTES, Row, as_rows};
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept, Spill, Spillable};
use serde::{Deserialize, Serialize};
use std::collections::hash_map::Entry;

/// Up to here, looking through a list is cheaper than hashing.
const MAX_LISTED: usize = 8;

/// The rows with one key.
#[derive(Serialize, Deserialize)]
enum Bucket {
    Few(smallvec::SmallVec<[(Row, Held); 1]>),
    Many(HashMap<Row, Held>),
}

impl Bucket {
    #[inline]
    fn each(&mut self, mut visit: impl FnMut(&[TermId], &mut Held) -> Result<(), Failure>) -> Result<(), Failure> {
        match self {
            Bucket::Few(rows) => {
                for (row, held) in rows {
                    visit(row, held)?;
                }
            }
            Bucket::Many(rows) => {
                for (row, held) in rows {
                    visit(row, held)?;
                }
            }
        }
        Ok(())
    }

    fn iter(&self) -> Box<dyn Iterator<Item = (&Row, Held)> + '_> {
        match self {
            Bucket::Few(rows) => Box::new(rows.iter().map(|(row, held)| (row, *held))),
            Bucket::Many(rows) => Box::new(rows.iter().map(|(row, held)| (row, *held))),
        }
    }

    fn len(&self) -> usize {
        match self {
            Bucket::Few(rows) => rows.len(),
            Bucket::Many(rows) => rows.len(),
        }
    }

    fn add(&mut self, row: Row, change: Held) {
        match self {
            Bucket::Few(rows) => match rows.iter().position(|(other, _)| *other == row) {
                Some(place) if rows[place].1.copies + change.copies == 0 => {
                    rows.swap_remove(place);
                }
                Some(place) => rows[place].1.copies += change.copies,
                None if rows.len() < MAX_LISTED => rows.push((row, change)),
                None => *self = Bucket::Many(rows.drain(..).chain([(row, change)]).collect()),
            },
            Bucket::Many(rows) => match rows.entry(row) {
                Entry::Occupied(held) if held.get().copies + change.copies == 0 => {
                    held.remove();
                }
                Entry::Occupied(mut held) => held.get_mut().copies += change.copies,
                Entry::Vacant(place) => {
                    place.insert(change);
                }
            },
        }
    }
}

/// The rows that one side of a join holds, or that a template keeps for its members.
pub(crate) struct Side {
    /// Picks the key of a row.
    pub key: Picker,
    /// The rows are either all in `buckets` or all in `packed`.
    buckets: HashMap<Row, Bucket>,
    packed: Packed,
    hashed_rows: usize,
    /// Makes a packed row, which has its key first.
    pack: Picker,
    /// Puts the columns of a packed row back in their own order.
    unpack: Picker,
}

impl Side {
    pub fn new(keys: &[Variable], columns: &[Variable], has_matches: bool) -> Side {
        let order = distinct(keys.iter().chain(columns).copied());
        Side {
            key: Picker::new(keys, columns),
            buckets: HashMap::default(),
            packed: Packed::new(order.len(), has_matches).keyed_by(keys.len().min(order.len())),
            hashed_rows: 0,
            pack: Picker::new(&order, columns),
            unpack: Picker::new(columns, &order),
        }
    }

    /// Adds or removes copies of a row. The side is packed once it has `packs_from` rows.
    #[inline]
    pub fn add(&mut self, key: Row, row: Row, change: Held, packs_from: usize) {
        if !self.packed.is_empty() {
            self.packed.add(&self.pack.pick(&row), change);
            return;
        }
        match self.buckets.entry(key) {
            Entry::Vacant(place) => {
                place.insert(Bucket::Few(smallvec::smallvec![(row, change)]));
                self.hashed_rows += 1;
            }
            Entry::Occupied(mut bucket) => {
                self.hashed_rows -= bucket.get().len();
                bucket.get_mut().add(row, change);
                self.hashed_rows += bucket.get().len();
                if bucket.get().len() == 0 {
                    bucket.remove();
                }
            }
        }
        if self.hashed_rows >= packs_from {
            self.pack_all();
        }
    }

    #[cold]
    fn pack_all(&mut self) {
        for (row, held) in std::mem::take(&mut self.buckets).values().flat_map(Bucket::iter) {
            self.packed.add(&self.pack.pick(row), held);
        }
        self.hashed_rows = 0;
    }

    /// Visits the rows with this key, and may change their matches.
    #[inline]
    pub fn each(
        &mut self,
        key: &Row,
        mut visit: impl FnMut(&[TermId], &mut Held) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        match self.buckets.get_mut(key) {
            Some(bucket) => bucket.each(visit),
            None if self.packed.is_empty() => Ok(()),
            None => self.packed.each(key, |row, held| visit(&self.unpack.pick(row), held)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.hashed_rows == 0 && self.packed.is_empty()
    }

    /// Every row, with its copies.
    pub fn iter(&self) -> impl Iterator<Item = (Row, i64)> {
        let hashed = self
            .buckets
            .values()
            .flat_map(Bucket::iter)
            .map(|(row, held)| (row.clone(), held.copies));
        let packed = self
            .packed
            .starting_with(&[])
            .map(|(row, held)| (self.unpack.pick(&row), held.copies));
        hashed.chain(packed)
    }

    /// The size of what the side holds, counted in hashed rows.
    pub fn rows(&self) -> usize {
        self.hashed_rows + as_rows(self.packed.bytes())
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        if spill.offer(Spillable::Table, self.hashed_rows * ROW_BYTES).is_some() {
            self.pack_all();
        }
        self.packed.spill(spill)
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.hashed_rows)?;
        archive.keep_each(&mut self.buckets)?;
        self.packed.archive(archive)
    }

    pub fn mark(&self, marks: &mut Marks) {
        for bucket in self.buckets.values() {
            match bucket {
                Bucket::Few(rows) => marks.mark(rows.iter().flat_map(|(row, _)| row)),
                Bucket::Many(rows) => marks.mark(rows.keys().flatten()),
            }
        }
        self.packed.mark(marks);
    }
}

/// The rows of a side, as one that reads them sees them.
pub(crate) struct HeldRows<'a> {
    pub side: &'a mut Side,
    /// Set if the rows are aged.
    pub window: Option<Within>,
}

impl HeldRows<'_> {
    /// Visits the rows with this key, each with its copies. An aged row may come once for each of its ages.
    #[inline]
    pub fn each(
        &mut self,
        key: &Row,
        mut visit: impl FnMut(&[TermId], i64) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let window = self.window;
        self.side.each(key, |row, held| {
            match window.map_or(Some(row), |window| window.view(row)) {
                Some(row) => visit(row, held.copies),
                None => Ok(()),
            }
        })
    }
}
