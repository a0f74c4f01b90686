//! The rows of a packed table that are in memory: sorted, in pages, and with next to nothing besides the terms' numbers.

use super::layout::{Layout, Words};
use super::{Held, terms};
use crate::dictionary::TermId;
use ecow::EcoVec;
use gridtide_instants::{Archive, Kept, keep};
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

const PAGE_ROWS: usize = 256;
/// A page grows by this many rows at a time, so it has little room to spare.
const GROWTH_ROWS: usize = 16;
/// What a page costs besides its rows.
const PAGE_BYTES: usize = 96;

/// Rows end to end. A snapshot shares a page, which is then copied when it is next changed.
type Page = EcoVec<u32>;

/// A page of these words, with room for `spare` more.
fn page_of(words: &[&[u32]], spare: usize) -> Page {
    let mut page = Page::with_capacity(words.iter().map(|part| part.len()).sum::<usize>() + spare);
    for part in words {
        page.extend_from_slice(part);
    }
    page
}

pub(super) struct Pages {
    pub layout: Layout,
    /// No row of a page is below the page's key. The first page has the empty key.
    pages: BTreeMap<Words, Page>,
    len: usize,
}

impl Pages {
    pub fn new(width: usize, has_matches: bool) -> Pages {
        let layout = Layout {
            width,
            has_wide_copies: false,
            has_matches,
        };
        Pages {
            layout,
            pages: BTreeMap::from([(Words::new(), Page::new())]),
            len: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        let pages = self.pages.len().min(self.len);
        (self.len + pages * GROWTH_ROWS) * 4 * self.layout.stride() + pages * PAGE_BYTES
    }

    /// Replaces what is held of a row, and returns what that was. A row of which nothing is held is dropped.
    #[inline]
    pub fn update(&mut self, key: &[u32], mut change: impl FnMut(Held) -> Held) -> Held {
        let layout = self.layout;
        let stride = layout.stride();
        let mut up_to = self.pages.range_mut::<[u32], _>((Unbounded, Included(key)));
        let (first, page) = up_to.next_back().expect("the first page takes any row");
        let at = layout.find(page, key);
        let known = page
            .get(at..at + stride)
            .filter(|found| found.starts_with(key))
            .map(|found| layout.read(found));
        let held = change(known.unwrap_or_default());
        if !layout.has_wide_copies && i32::try_from(held.copies).is_err() {
            self.widen();
            return self.update(key, change);
        }
        match (known, held == Held::default()) {
            (None, true) => {}
            (Some(_), true) => {
                page.make_mut().copy_within(at + stride.., at);
                page.truncate(page.len() - stride);
                self.len -= 1;
                if page.capacity() - page.len() > 2 * GROWTH_ROWS * stride {
                    *page = page_of(&[page], 0);
                }
                if page.len() < PAGE_ROWS / 4 * stride {
                    let first = first.clone();
                    self.merge_down(&first);
                }
            }
            (Some(_), _) => layout.write(&mut page.make_mut()[at..at + stride], held),
            (None, _) => {
                let end = page.len();
                if page.capacity() < end + stride {
                    *page = page_of(&[page], GROWTH_ROWS * stride);
                }
                page.extend(std::iter::repeat_n(0, stride));
                let words = page.make_mut();
                words.copy_within(at..end, at + stride);
                words[at..at + key.len()].copy_from_slice(key);
                layout.write(&mut words[at..at + stride], held);
                self.len += 1;
                if page.len() > PAGE_ROWS * stride {
                    let (lower, upper) = page.split_at(PAGE_ROWS / 2 * stride);
                    let lower = page_of(&[lower], 0);
                    let upper = page_of(&[upper], 0);
                    *page = lower;
                    self.pages.insert(upper[..layout.width].into(), upper);
                }
            }
        }
        known.unwrap_or_default()
    }

    /// Puts a page that has become small into the one before, if that has room.
    fn merge_down(&mut self, first: &[u32]) {
        let len = self.pages[first].len();
        let full = PAGE_ROWS * self.layout.stride();
        let mut earlier = self.pages.range::<[u32], _>((Unbounded, Excluded(first)));
        let Some((key_before, page_before)) = earlier.next_back() else {
            return;
        };
        let has_room = len == 0 || page_before.len() + len <= full * 3 / 4;
        if !has_room {
            return;
        }
        let key_before = key_before.clone();
        let page = self.pages.remove(first).unwrap_or_default();
        if let Some(page_before) = self.pages.get_mut(&key_before) {
            *page_before = page_of(&[page_before, &page], 0);
        }
    }

    /// Rewrites every row with two words for its copies.
    fn widen(&mut self) {
        let narrow = self.layout;
        let wide = Layout {
            has_wide_copies: true,
            ..narrow
        };
        for page in self.pages.values_mut() {
            let mut wider = vec![0; page.len() / narrow.stride() * wide.stride()];
            let old_rows = page.chunks_exact(narrow.stride());
            for (old, new) in old_rows.zip(wider.chunks_exact_mut(wide.stride())) {
                new[..wide.width].copy_from_slice(&old[..wide.width]);
                wide.write(new, narrow.read(old));
            }
            *page = wider.into();
        }
        self.layout = wide;
    }

    fn first_page_for(&self, start: &[u32]) -> Words {
        self.pages
            .range::<[u32], _>((Unbounded, Included(start)))
            .next_back()
            .map(|(first, _)| first.clone())
            .unwrap_or_default()
    }

    /// The rows that are not below `start`.
    #[inline]
    pub fn from(&self, start: Words) -> impl Iterator<Item = &[u32]> {
        let layout = self.layout;
        let pages = self.pages.range(self.first_page_for(&start)..);
        pages.flat_map(move |(_, page)| page[layout.find(page, &start)..].chunks_exact(layout.stride()))
    }

    /// Drops the rows from `first` to `last`, both included.
    pub fn remove_between(&mut self, first: &[u32], last: &[u32]) {
        let layout = self.layout;
        let keys = self.first_page_for(first)..=Words::from_slice(last);
        let mut emptied = Vec::new();
        for (key, page) in self.pages.range_mut(keys) {
            let spent = layout.find(page, first)..layout.starting_with(page, last).end;
            self.len -= spent.len() / layout.stride();
            *page = page_of(&[&page[..spent.start], &page[spent.end..]], 0);
            if page.is_empty() && !key.is_empty() {
                emptied.push(key.clone());
            }
        }
        for key in emptied {
            self.pages.remove(&key);
        }
    }

    /// Visits the rows that begin with these terms, and may change their matches.
    pub fn each<E>(
        &mut self,
        start: &[u32],
        mut visit: impl FnMut(&[TermId], &mut Held) -> Result<(), E>,
    ) -> Result<(), E> {
        let layout = self.layout;
        for (_, page) in self.pages.range_mut(self.first_page_for(start)..) {
            let stride = layout.stride();
            for at in (layout.find(page, start)..page.len()).step_by(stride) {
                let row = &page[at..at + stride];
                if !row.starts_with(start) {
                    return Ok(());
                }
                let before = layout.read(row);
                let mut held = before;
                visit(&terms(&row[..layout.width]), &mut held)?;
                if held != before {
                    layout.write(&mut page.make_mut()[at..at + stride], held);
                }
            }
        }
        Ok(())
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.layout, self.len);
        archive.keep_shared(&mut self.pages)
    }
}
