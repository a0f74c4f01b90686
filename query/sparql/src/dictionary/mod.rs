//! Numbers for terms. Their texts are in pages, each of which is in memory or on disk.

mod marks;
mod spilled;
mod sweep;

pub(crate) use marks::Marks;

use ecow::EcoVec;
use foldhash::fast::RandomState;
use gridtide_instants::{Archive, Failure, Kept, Spill, SpillStore, Spillable, keep};
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use spilled::Spilled;
use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;
use sweep::Sweep;

/// What a term costs besides its text.
const OVERHEAD_BYTES: usize = 48;
/// How many numbers a page has.
const PAGE: usize = 4096;
/// The highest bit of a number is left to those who hold it.
const MAX_PAGES: usize = (1 << 31) / PAGE;
/// The most pages that go to disk at once.
const SPILLED_PAGES: usize = 64;

/// Terms in their stored form. That form is never empty, so an empty text means an unused number. A snapshot shares a
/// page, which is then copied when it is next changed.
type Page = EcoVec<Box<str>>;

/// Which term has which number depends on history, so no result may depend on the numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TermId(pub u32);

impl TermId {
    pub const UNBOUND: TermId = TermId(0);

    pub fn is_bound(self) -> bool {
        self != TermId::UNBOUND
    }

    #[inline]
    fn page(self) -> usize {
        self.0 as usize / PAGE
    }

    #[inline]
    fn place(self) -> usize {
        self.0 as usize % PAGE
    }
}

fn ids_of(page: usize) -> impl Iterator<Item = TermId> {
    (page * PAGE..(page + 1) * PAGE).map(|number| TermId(number as u32))
}

pub struct Dictionary {
    /// A page that is on disk, or vacant, is empty here.
    pages: Vec<Page>,
    /// The terms in memory, and some of those on disk that have been looked up.
    ids: HashTable<TermId>,
    hasher: RandomState,
    /// The numbers of freed terms in memory, to be used again.
    free: Vec<TermId>,
    /// The page whose end takes new terms when no number is free.
    open: Option<usize>,
    /// The pages that have no terms.
    vacant: Vec<usize>,
    /// This many terms at the start are never freed.
    pinned: u32,
    /// What the terms in `pages` take.
    bytes: usize,
    spilled: Option<Box<Spilled>>,
    /// What the terms take that have come since the last sweep began, and at how much the next is due.
    grown: usize,
    sweep_after: usize,
    sweep: Option<Box<Sweep>>,
}

impl Default for Dictionary {
    fn default() -> Dictionary {
        Dictionary {
            pages: vec![Page::from(["".into()])],
            ids: HashTable::new(),
            hasher: RandomState::default(),
            free: Vec::new(),
            open: Some(0),
            vacant: Vec::new(),
            pinned: 1,
            bytes: 0,
            spilled: None,
            grown: 0,
            sweep_after: 0,
            sweep: None,
        }
    }
}

/// Only a plan's constants are copied, and those are never swept and never spill.
impl Clone for Dictionary {
    fn clone(&self) -> Dictionary {
        Dictionary {
            pages: self.pages.clone(),
            ids: self.ids.clone(),
            hasher: self.hasher.clone(),
            open: self.open,
            pinned: self.pinned,
            bytes: self.bytes,
            ..Dictionary::default()
        }
    }
}

impl std::fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.pages.iter().flatten()).finish()
    }
}

#[inline]
fn text_in<'a>(pages: &'a [Page], spilled: &'a Option<Box<Spilled>>, term: TermId) -> &'a str {
    match pages[term.page()].get(term.place()) {
        Some(text) => text,
        None => recall(spilled, term),
    }
}

#[cold]
fn recall(spilled: &Option<Box<Spilled>>, term: TermId) -> &str {
    if !term.is_bound() {
        return "";
    }
    spilled
        .as_ref()
        .expect("a term that is not in memory is on disk")
        .text(term)
}

impl Dictionary {
    /// Keeps every term so far for good.
    pub fn pin(&mut self) {
        self.pinned = self.pages.iter().map(Page::len).sum::<usize>() as u32;
    }

    /// How many terms there are, and about as many again for those on disk that were looked up of late.
    pub fn len(&self) -> usize {
        self.ids.len() + self.spilled.as_ref().map_or(0, |spilled| spilled.len())
    }

    /// The memory that it takes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes + self.spilled.as_ref().map_or(0, |spilled| spilled.bytes())
    }

    #[inline]
    pub(crate) fn text(&self, term: TermId) -> &str {
        text_in(&self.pages, &self.spilled, term)
    }

    /// As [`Dictionary::text`], for a walk over very many terms. One on disk does not stay in memory.
    pub(crate) fn text_in_passing(&self, term: TermId) -> Cow<'_, str> {
        match &self.spilled {
            Some(spilled) if self.pages[term.page()].is_empty() => spilled.read(term).into(),
            _ => self.text(term).into(),
        }
    }

    pub(crate) fn find(&self, stored: &str) -> Option<TermId> {
        let in_memory = self.find_filed(self.hasher.hash_one(stored.as_bytes()), stored.as_bytes());
        let id = in_memory.or_else(|| self.spilled.as_ref()?.find(stored.as_bytes()))?;
        self.note_use(id);
        Some(id)
    }

    #[inline]
    fn find_filed(&self, hash: u64, stored: &[u8]) -> Option<TermId> {
        self.ids.find(hash, |id| self.text(*id).as_bytes() == stored).copied()
    }

    #[inline]
    fn note_use(&self, id: TermId) {
        if let Some(sweep) = &self.sweep {
            sweep.marks.note_use(id);
        }
    }

    pub(crate) fn intern(&mut self, stored: &str) -> TermId {
        self.intern_bytes(stored.as_bytes())
    }

    /// Bytes that are no text stand for the nearest text.
    #[inline]
    pub(crate) fn intern_bytes(&mut self, stored: &[u8]) -> TermId {
        let hash = self.hasher.hash_one(stored);
        let id = self
            .find_filed(hash, stored)
            .unwrap_or_else(|| self.intern_unfiled(hash, stored));
        self.note_use(id);
        id
    }

    fn intern_unfiled(&mut self, hash: u64, stored: &[u8]) -> TermId {
        let Some(text) = str::from_utf8(stored).ok().filter(|text| !text.is_empty()) else {
            return self.intern(&["\"", &String::from_utf8_lossy(stored)].concat());
        };
        let on_disk = self.spilled.as_ref().and_then(|spilled| spilled.find(stored));
        let id = on_disk.unwrap_or_else(|| {
            let id = self.free.pop().unwrap_or_else(|| self.new_id());
            self.pages[id.page()].make_mut()[id.place()] = text.into();
            self.bytes += text.len() + OVERHEAD_BYTES;
            self.grown += text.len() + OVERHEAD_BYTES;
            id
        });
        self.file_under(hash, id);
        id
    }

    fn new_id(&mut self) -> TermId {
        let open = self.open.filter(|open| self.pages[*open].len() < PAGE);
        let number = open.or_else(|| self.vacant.pop()).unwrap_or(self.pages.len());
        if number == MAX_PAGES {
            let failure = Failure(format!(
                "it holds more than {} terms; shorten its windows",
                MAX_PAGES * PAGE
            ));
            std::panic::resume_unwind(Box::new(failure));
        }
        if number == self.pages.len() {
            self.pages.push(Page::new());
        }
        self.open = Some(number);
        let page = &mut self.pages[number];
        page.push("".into());
        TermId((number * PAGE + page.len() - 1) as u32)
    }

    /// Puts a term into `ids`.
    fn file(&mut self, id: TermId) {
        self.file_under(self.hasher.hash_one(self.text(id).as_bytes()), id);
    }

    #[inline]
    fn file_under(&mut self, hash: u64, id: TermId) {
        let rehash = |id: &TermId| {
            self.hasher
                .hash_one(text_in(&self.pages, &self.spilled, *id).as_bytes())
        };
        self.ids.insert_unique(hash, id, rehash);
    }

    fn unfile(&mut self, id: TermId, text: &str) {
        if let Ok(entry) = self
            .ids
            .find_entry(self.hasher.hash_one(text.as_bytes()), |own| *own == id)
        {
            entry.remove();
        }
    }

    fn forget_recalled(&mut self) {
        let recalled = self.spilled.as_mut().map(|spilled| spilled.take_recalled());
        for (id, text) in recalled.unwrap_or_default() {
            self.unfile(TermId(id), &text);
        }
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        if let Some(store) = spill.offer(Spillable::Table, self.bytes) {
            self.spill_pages(store)?;
        }
        let recalled_bytes = self.spilled.as_ref().map_or(0, |spilled| spilled.recalled_bytes());
        if spill.offer(Spillable::Table, recalled_bytes).is_some() {
            self.forget_recalled();
        }
        match &mut self.spilled {
            Some(spilled) => spilled.index().spill(spill),
            None => Ok(()),
        }
    }

    fn spill_pages(&mut self, store: &Arc<dyn SpillStore>) -> Kept {
        let in_memory = self.pages.iter().enumerate().filter(|(_, page)| !page.is_empty());
        let pages = Vec::from_iter(in_memory.take(SPILLED_PAGES));
        let spilled = self.spilled.get_or_insert_default();
        spilled.add(&pages, store)?;
        self.free.retain(|id| !spilled.has_page(id.page()));
        self.open.take_if(|open| spilled.has_page(*open));
        for number in Vec::from_iter(pages.into_iter().map(|(number, _)| number)) {
            let page = std::mem::take(&mut self.pages[number]);
            for (id, text) in ids_of(number).zip(&page).filter(|(_, text)| !text.is_empty()) {
                self.bytes -= text.len() + OVERHEAD_BYTES;
                self.unfile(id, text);
            }
        }
        Ok(())
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        let pinned = || (1..self.pinned).map(TermId);
        let constants = Vec::from_iter(pinned().map(|id| self.text_in_passing(id).into_owned()));
        if archive.exchange(constants.clone())? != constants {
            return Err(Failure("it is of another plan".to_owned()));
        }
        archive.keep_parts(&mut self.pages, |page, archive| archive.keep_shared(page))?;
        archive.keep_each(&mut self.free)?;
        keep!(
            archive,
            self.open,
            self.vacant,
            self.bytes,
            self.grown,
            self.sweep_after
        );
        if archive.exchange(self.spilled.is_some())? {
            self.spilled.get_or_insert_default().archive(archive)?;
        }
        if archive.is_loading() {
            self.rebuild_ids();
        }
        Ok(())
    }

    fn rebuild_ids(&mut self) {
        self.ids = HashTable::with_capacity(self.pages.iter().map(Page::len).sum());
        for number in 0..self.pages.len() {
            for id in ids_of(number).take(self.pages[number].len()) {
                if !self.text(id).is_empty() {
                    self.file(id);
                }
            }
        }
    }
}
