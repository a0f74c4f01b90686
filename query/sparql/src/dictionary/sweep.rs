//! Frees terms by marking and sweeping, once the dictionary has grown by a quarter, so no operator counts references.
//!
//! What is in memory is marked at once. Files are then read one at a time while the query goes on, which is safe because a
//! term that nothing held at the start can come into use only through the dictionary, which then marks it. A page on disk
//! keeps its unused terms until most of it is unused, and is then read back.

use super::{Dictionary, Marks, OVERHEAD_BYTES, PAGE, TermId, ids_of};

/// What reading a page back counts as, in terms that were marked.
const WORK_OF_A_PAGE: usize = 16 * PAGE;

/// A sweep that is under way.
pub(super) struct Sweep {
    pub marks: Marks,
    /// The growth that would pay for marking what has been gone through.
    cost: usize,
    /// The pages on disk that are still to be looked at. None while files are being marked.
    pages: Option<Vec<usize>>,
}

impl Dictionary {
    /// Begins a sweep if enough terms have come to pay for a walk over `rows` rows, and at least `least_bytes` of them.
    /// Or else goes on with one. Returns how many terms on disk it went through.
    pub(crate) fn sweep_if_due(&mut self, rows: usize, least_bytes: usize, mark: impl FnOnce(&mut Marks)) -> usize {
        let mut sweep = match self.sweep.take() {
            Some(sweep) => sweep,
            None if self.grown < self.sweep_after.max(least_bytes).max(1) => return 0,
            None => {
                let mut marks = Marks::new(self.pages.len() * PAGE);
                marks.mark(&Vec::from_iter((0..self.pinned).map(TermId)));
                mark(&mut marks);
                self.grown = 0;
                Box::new(Sweep {
                    marks,
                    cost: 8 * rows,
                    pages: None,
                })
            }
        };
        if let Some(terms) = sweep.marks.read_next() {
            sweep.cost += terms / 3;
            self.sweep = Some(sweep);
            return terms;
        }
        let pages = sweep.pages.get_or_insert_with(|| {
            self.free_in_memory(&sweep.marks);
            Vec::from_iter(self.spilled.iter().flat_map(|spilled| spilled.pages()))
        });
        while let Some(page) = pages.pop() {
            if ids_of(page).filter(|id| sweep.marks.has(*id)).count() <= PAGE / 2 {
                self.read_back(page, &sweep.marks);
                self.sweep = Some(sweep);
                return WORK_OF_A_PAGE;
            }
        }
        let on_disk = self
            .spilled
            .as_ref()
            .map_or(0, |spilled| spilled.len() * 2 * OVERHEAD_BYTES);
        self.sweep_after = ((self.bytes + on_disk) / 4).max(sweep.cost);
        0
    }

    fn free_in_memory(&mut self, marks: &Marks) {
        let is_unused = |id: &mut TermId| !marks.has(*id) && !self.pages[id.page()].is_empty();
        let mut unused = Vec::from_iter(self.ids.extract_if(is_unused));
        // Numbers are given out again from the lowest, so that terms of one time share their pages.
        unused.sort_unstable_by_key(|id| std::cmp::Reverse(id.0));
        for id in &unused {
            let text = std::mem::take(&mut self.pages[id.page()].make_mut()[id.place()]);
            self.bytes -= text.len() + OVERHEAD_BYTES;
        }
        self.free.extend(unused);
    }

    /// Brings the terms of a page that are in use into memory, and frees the others.
    fn read_back(&mut self, number: usize, marks: &Marks) {
        self.forget_recalled();
        let mut page = self.spilled.as_mut().expect("the page is on disk").remove(number);
        let is_used = |id: TermId, text: &str| id.0 < self.pinned || marks.has(id) && !text.is_empty();
        let last_used = ids_of(number).zip(&page).filter(|(id, text)| is_used(*id, text)).last();
        let Some((last_used, _)) = last_used else {
            self.vacant.push(number);
            return;
        };
        page.truncate(last_used.place() + 1);
        let mut kept = Vec::new();
        for (id, text) in ids_of(number).zip(page.make_mut()) {
            if is_used(id, text) {
                kept.extend(id.is_bound().then_some(id));
            } else {
                *text = "".into();
                self.free.push(id);
            }
        }
        self.pages[number] = page;
        for id in kept {
            self.bytes += self.text(id).len() + OVERHEAD_BYTES;
            self.file(id);
        }
    }
}
