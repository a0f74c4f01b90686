//! Numbers for terms.
//!
//! Terms are freed by marking and sweeping, once the dictionary has grown by a quarter, so no operator counts
//! references.

use foldhash::fast::RandomState;
use gridtide_instants::{Archive, Kept, keep};
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// What a term costs besides its text.
const OVERHEAD_BYTES: usize = 48;
const LEAST_SWEPT_BYTES: usize = 1 << 20;

/// Which term has which number depends on history, so no result may depend on the numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TermId(pub u32);

impl TermId {
    pub const UNBOUND: TermId = TermId(0);

    pub fn is_bound(self) -> bool {
        self != TermId::UNBOUND
    }
}

#[derive(Clone, Debug)]
pub struct Dictionary {
    /// The terms by number, in their stored form. That form is never empty, so an empty text means an unused number.
    texts: Vec<Box<str>>,
    ids: HashTable<TermId>,
    hasher: RandomState,
    /// The numbers of freed terms, to be used again.
    free: Vec<TermId>,
    /// This many terms at the start are never freed.
    pinned: usize,
    bytes: usize,
    /// The next sweep is due when `bytes` reaches this size.
    sweep_at: usize,
}

/// The terms that are still in use.
pub(crate) struct Marks(Vec<bool>);

impl Marks {
    pub fn mark<'a>(&mut self, terms: impl IntoIterator<Item = &'a TermId>) {
        // Callers pass whole windows as flattened iterators, which `for_each` walks as nested loops and `for` does not.
        terms.into_iter().for_each(|term| self.0[term.0 as usize] = true);
    }
}

impl Default for Dictionary {
    fn default() -> Dictionary {
        Dictionary {
            texts: vec!["".into()],
            ids: HashTable::new(),
            hasher: RandomState::default(),
            free: Vec::new(),
            pinned: 1,
            bytes: 0,
            sweep_at: LEAST_SWEPT_BYTES,
        }
    }
}

impl Dictionary {
    /// Keeps every term so far for good.
    pub fn pin(&mut self) {
        self.pinned = self.texts.len();
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn text(&self, term: TermId) -> &str {
        &self.texts[term.0 as usize]
    }

    pub(crate) fn find(&self, stored: &str) -> Option<TermId> {
        self.ids
            .find(self.hasher.hash_one(stored.as_bytes()), |id| self.text(*id) == stored)
            .copied()
    }

    pub(crate) fn intern(&mut self, stored: &str) -> TermId {
        self.intern_bytes(stored.as_bytes())
    }

    /// Bytes that are no text stand for the nearest text.
    #[inline]
    pub(crate) fn intern_bytes(&mut self, stored: &[u8]) -> TermId {
        let hash = self.hasher.hash_one(stored);
        if let Some(id) = self.ids.find(hash, |id| self.texts[id.0 as usize].as_bytes() == stored) {
            return *id;
        }
        let Some(text) = str::from_utf8(stored).ok().filter(|text| !text.is_empty()) else {
            return self.intern(&["\"", &String::from_utf8_lossy(stored)].concat());
        };
        let id = match self.free.pop() {
            Some(id) => id,
            None => {
                self.texts.push("".into());
                TermId(self.texts.len() as u32 - 1)
            }
        };
        self.texts[id.0 as usize] = text.into();
        self.bytes += text.len() + OVERHEAD_BYTES;
        let rehash = |id: &TermId| self.hasher.hash_one(self.texts[id.0 as usize].as_bytes());
        self.ids.insert_unique(hash, id, rehash);
        id
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        let constants = self.texts[..self.pinned].to_vec();
        archive.keep_each(&mut self.texts)?;
        keep!(archive, self.free, self.bytes, self.sweep_at);
        if !self.texts.starts_with(&constants) {
            return Err(crate::Failure("it is of another plan".to_owned()));
        }
        if archive.is_loading() {
            self.rebuild_ids();
        }
        Ok(())
    }

    fn rebuild_ids(&mut self) {
        let hash = |id: &TermId| self.hasher.hash_one(self.texts[id.0 as usize].as_bytes());
        self.ids = HashTable::with_capacity(self.texts.len());
        for (text, id) in self.texts.iter().zip((0..).map(TermId)) {
            if !text.is_empty() {
                self.ids.insert_unique(hash(&id), id, hash);
            }
        }
    }

    /// Frees the terms that `mark` leaves unmarked, if enough have come to pay for its walk over `rows` rows.
    pub(crate) fn sweep_if_due(&mut self, rows: usize, mark: impl FnOnce(&mut Marks)) {
        if self.bytes < self.sweep_at {
            return;
        }
        let mut marks = Marks(vec![false; self.texts.len()]);
        marks.0[..self.pinned].fill(true);
        mark(&mut marks);
        for id in self.ids.extract_if(|id| !marks.0[id.0 as usize]) {
            let text = std::mem::take(&mut self.texts[id.0 as usize]);
            self.bytes -= text.len() + OVERHEAD_BYTES;
            self.free.push(id);
        }
        self.sweep_at = self.bytes + (self.bytes / 4).max(8 * rows).max(LEAST_SWEPT_BYTES);
    }
}
