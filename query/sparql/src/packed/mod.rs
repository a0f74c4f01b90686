//! A multiset of rows for tables of millions. It is in memory until it has to spill.
//!
//! From then on, what is held of a row is the sum of its entries on disk and in memory. So a change whose outcome nobody
//! asks for reads nothing.

mod layout;
mod pages;
mod run;
mod spilled;
#[cfg(test)]
mod tests;

use crate::dictionary::{Marks, TermId};
use gridtide_instants::{Archive, Kept, Spill, Spillable};
use itertools::Either;
use layout::{Entry, Words};
use pages::Pages;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use spilled::{Spilled, summed};

/// What is known of one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Held {
    pub copies: i64,
    /// On the left of a join: how many rows on the right it goes with.
    pub matches: i64,
}

impl Held {
    /// For a row whose matches are not counted.
    #[inline]
    pub fn copies(copies: i64) -> Held {
        Held { copies, matches: 0 }
    }

    fn plus(self, other: Held) -> Held {
        Held {
            copies: self.copies.wrapping_add(other.copies),
            matches: self.matches.wrapping_add(other.matches),
        }
    }

    fn minus(self, other: Held) -> Held {
        Held {
            copies: self.copies.wrapping_sub(other.copies),
            matches: self.matches.wrapping_sub(other.matches),
        }
    }
}

pub(crate) struct Packed {
    pages: Pages,
    spilled: Option<Box<Spilled>>,
    /// Most lookups give at least this many of a row's first terms.
    key_width: usize,
    /// The copies of all rows together.
    copies: i64,
}

fn words(row: &[TermId]) -> Words {
    row.iter().map(|term| term.0).collect()
}

fn terms(row: &[u32]) -> SmallVec<[TermId; 4]> {
    row.iter().copied().map(TermId).collect()
}

impl Packed {
    pub fn new(width: usize, has_matches: bool) -> Packed {
        Packed {
            pages: Pages::new(width, has_matches),
            spilled: None,
            key_width: width,
            copies: 0,
        }
    }

    /// For a table that is looked up by its first terms, and not by whole rows.
    pub fn keyed_by(self, key_width: usize) -> Packed {
        Packed { key_width, ..self }
    }

    pub fn copies(&self) -> i64 {
        self.copies
    }

    pub fn is_empty(&self) -> bool {
        self.copies == 0
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let of_spilled = self
            .spilled
            .as_ref()
            .map_or(0, |spilled| spilled.index_bytes + spilled.filter_bytes);
        self.pages.bytes() + of_spilled
    }

    /// Adds copies. The matches count only for a row that is new.
    #[inline]
    pub fn add(&mut self, row: &[TermId], change: Held) {
        if !self.pages.layout.has_matches {
            self.copies = self.copies.wrapping_add(change.copies);
            self.pages
                .update(&words(row), |held| Held::copies(held.copies + change.copies));
            return;
        }
        self.update(row, |known| match known.copies {
            0 => change,
            copies => Held {
                copies: copies + change.copies,
                ..known
            },
        });
    }

    /// Replaces what is held of a row, and returns what that was. A row with no copies is not held.
    #[inline]
    pub fn update(&mut self, row: &[TermId], change: impl Fn(Held) -> Held) -> Held {
        let key = words(row);
        let on_disk = self
            .spilled
            .as_ref()
            .map_or(Held::default(), |spilled| spilled.get(&key));
        let mut copies_after = 0;
        let in_memory = self.pages.update(&key, |in_memory| {
            let after = change(in_memory.plus(on_disk));
            copies_after = after.copies;
            let kept = if after.copies == 0 { Held::default() } else { after };
            kept.minus(on_disk)
        });
        let before = in_memory.plus(on_disk);
        self.copies = self.copies.wrapping_add(copies_after - before.copies);
        before
    }

    pub fn get(&self, row: &[TermId]) -> Held {
        let key = words(row);
        let on_disk = self
            .spilled
            .as_ref()
            .map_or(Held::default(), |spilled| spilled.get(&key));
        self.in_memory(key)
            .next()
            .map_or(on_disk, |(_, held)| held.plus(on_disk))
    }

    #[inline]
    fn in_memory(&self, start: Words) -> impl Iterator<Item = Entry> {
        let layout = self.pages.layout;
        let rows = self.pages.from(start.clone());
        rows.take_while(move |row| row.starts_with(&start))
            .map(move |row| layout.entry(row))
    }

    /// The rows that begin with these terms.
    pub fn starting_with(&self, start: &[TermId]) -> impl Iterator<Item = (SmallVec<[TermId; 4]>, Held)> + use<'_> {
        let in_memory = self.in_memory(words(start));
        let entries = match &self.spilled {
            None => Either::Left(in_memory),
            Some(spilled) => {
                let sources = [
                    Either::Left(in_memory),
                    Either::Right(spilled.starting_with(words(start))),
                ];
                Either::Right(Box::new(summed(sources)))
            }
        };
        entries.map(|(row, held)| (terms(&row), held))
    }

    /// Visits the rows that begin with these terms, and may change their matches.
    #[inline]
    pub fn each<E>(
        &mut self,
        start: &[TermId],
        mut visit: impl FnMut(&[TermId], &mut Held) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.spilled.is_none() {
            return self.pages.each(&words(start), visit);
        }
        let mut changes = Vec::new();
        for (row, before) in self.starting_with(start) {
            let mut held = before;
            visit(&row, &mut held)?;
            if held != before && self.pages.layout.has_matches {
                changes.push((words(&row), held.minus(before)));
            }
        }
        for (key, change) in changes {
            self.pages.update(&key, |held| held.plus(change));
        }
        Ok(())
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        if let Some(store) = spill.offer(Spillable::Table, self.pages.bytes()) {
            let spilled = self
                .spilled
                .get_or_insert_with(|| Box::new(Spilled::new(self.key_width)));
            spilled.take_from(&mut self.pages, store)?;
        }
        let filter_bytes = self.spilled.as_ref().map_or(0, |spilled| spilled.filter_bytes);
        if spill.offer(Spillable::Filters, filter_bytes).is_some()
            && let Some(spilled) = &mut self.spilled
        {
            spilled.drop_filters();
        }
        Ok(())
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.copies)?;
        self.pages.archive(archive)?;
        if archive.exchange(self.spilled.is_some())? {
            self.spilled.get_or_insert_default().archive(archive)?;
        }
        Ok(())
    }

    /// The terms of rows that have gone count too, until their entries have cancelled out.
    pub fn mark(&self, marks: &mut Marks) {
        let width = self.pages.layout.width;
        for term in self.pages.from(Words::new()).flat_map(|row| &row[..width]) {
            marks.mark([&TermId(*term)]);
        }
        for entries in self.spilled.iter().flat_map(|spilled| spilled.readers()) {
            marks.mark_later(entries.flat_map(|(row, _)| row).map(TermId));
        }
    }
}
