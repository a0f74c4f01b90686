//! The triples of nested windows, each held once.
//!
//! Nested windows end at the same event, and are numbered from the shortest. A triple's *age* is the number of the
//! shortest that has it, so window n has the triples whose age is at most n.

use crate::Failure;
use crate::dictionary::{Marks, TermId};
use crate::meter::Meter;
use crate::packed::{Held, Packed};
use crate::rows::as_rows;
use crate::store::Triple;
use crate::triples::{Item, Triples};
use gridtide_instants::hashing::{HashMap, HashSet};
use gridtide_instants::{Archive, Kept, Spill};
use gridtide_model::Millis;
use smallvec::SmallVec;
use std::ops::Range;

/// How old the latest copy of a triple is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Recency {
    pub age: usize,
    /// Zero unless times are kept.
    pub time: Millis,
}

/// A triple that has come, grown older, come again or gone.
pub(crate) struct Shift {
    pub triple: Triple,
    pub before: Option<Recency>,
    pub after: Option<Recency>,
}

/// One copy of a triple in the stream.
#[derive(Clone, Copy)]
struct Occurrence {
    number: u64,
    time: Millis,
}

impl Occurrence {
    /// A packed row with no copies is gone, so the number is counted from 1 there.
    fn as_held(self) -> Held {
        Held {
            copies: self.number as i64 + 1,
            matches: self.time.0,
        }
    }

    fn of_held(held: Held) -> Occurrence {
        Occurrence {
            number: held.copies as u64 - 1,
            time: Millis(held.matches),
        }
    }

    /// None if it is in none of the windows that have these numbers.
    fn recency(self, holds: &[Range<u64>]) -> Option<Recency> {
        let age = holds.iter().position(|hold| hold.contains(&self.number))?;
        Some(Recency { age, time: self.time })
    }
}

pub(crate) struct NestedTriples {
    /// The latest occurrence of each triple, by predicate, subject and object.
    latest: Packed,
    /// Every predicate that a triple has had, for finding the triples of a subject.
    predicates: HashSet<TermId>,
    /// For each window, the numbers of the stream's triples that it holds.
    holds: Vec<Range<u64>>,
    /// By predicate, what has changed since the last step. A triple is there once at most.
    shifts: HashMap<TermId, Vec<Shift>>,
}

fn predicate_first([subject, predicate, object]: Triple) -> Triple {
    [predicate, subject, object]
}

impl NestedTriples {
    pub fn new(windows: usize, has_times: bool) -> NestedTriples {
        NestedTriples {
            latest: Packed::new(3, has_times),
            predicates: HashSet::default(),
            holds: vec![0..0; windows],
            shifts: HashMap::default(),
        }
    }

    pub fn rows(&self) -> usize {
        as_rows(self.latest.bytes())
    }

    /// The triples that have this predicate, or all.
    pub fn iter(&self, predicate: Option<TermId>) -> impl Iterator<Item = (Triple, Option<Recency>)> {
        let rows = self.latest.starting_with(predicate.as_slice());
        rows.map(|(row, held)| ([row[1], row[0], row[2]], Occurrence::of_held(held).recency(&self.holds)))
    }

    /// The changes to the triples that have this predicate, or to all.
    pub fn shifts(&self, predicate: Option<TermId>) -> impl Iterator<Item = &Shift> {
        let is_read = move |(own, _): &(&TermId, _)| predicate.is_none_or(|wanted| wanted == **own);
        self.shifts.iter().filter(is_read).flat_map(|(_, shifts)| shifts)
    }

    pub fn forget_changes(&mut self) {
        self.shifts.clear();
    }

    /// What the windows hold on the way to `holds`, once no more than `most` triples have left or entered each. They are
    /// still nested then.
    pub fn towards(&self, holds: &[Range<u64>], most: u64) -> SmallVec<[Range<u64>; 2]> {
        let old_end = self.holds[0].end;
        let pairs = || self.holds.iter().zip(holds);
        let last_start = |new: &Range<u64>| new.start.min(old_end);
        if pairs().any(|(old, new)| old.start.saturating_add(most) < last_start(new)) {
            let start = |(old, new): (&Range<u64>, &Range<u64>)| last_start(new).min(old.start.saturating_add(most));
            return pairs().map(|pair| start(pair)..old_end).collect();
        }
        let longest = &holds[holds.len() - 1];
        let end = longest.end.min(longest.start.max(old_end).saturating_add(most));
        holds.iter().map(|new| new.start.min(end)..end).collect()
    }

    /// Makes the windows hold these numbers of `triples`.
    pub fn show(&mut self, holds: &[Range<u64>], triples: &Triples, meter: &Meter) -> Result<(), Failure> {
        let old_end = self.holds[0].end;
        let longest = &holds[holds.len() - 1];
        // The latest item about a triple goes first, so that the others change nothing.
        let mut removed = HashSet::default();
        let mut cleared = HashSet::default();
        for number in (longest.start.max(old_end)..longest.end).rev() {
            match triples.at(number) {
                (Item::Adds(triple), _) if removed.contains(&triple) || cleared.contains(&triple[0]) => {}
                (Item::Adds(triple), time) => {
                    let known = self.find(triple);
                    if known.is_none_or(|known| known.number < number) {
                        let time = time.unwrap_or_default();
                        self.predicates.insert(triple[1]);
                        self.shift(triple, known, Occurrence { number, time }, holds);
                    }
                }
                (Item::Removes(triple), _) => {
                    removed.insert(triple);
                    self.remove_before(triple, number);
                }
                (Item::Clears(subject), _) => {
                    cleared.insert(subject);
                    for triple in self.triples_of(subject) {
                        self.remove_before(triple, number);
                    }
                }
            }
            meter.step(0)?;
        }
        // The triples of each age lie between the start of that window and the start of the next shorter one.
        let mut end_of_age = old_end;
        for age in 0..holds.len() {
            let start = self.holds[age].start;
            for number in start..end_of_age.min(holds[age].start) {
                if let (Item::Adds(triple), _) = triples.at(number)
                    && let Some(known) = self.find(triple).filter(|known| known.number == number)
                {
                    self.shift(triple, Some(known), known, holds);
                }
                meter.step(0)?;
            }
            end_of_age = start;
        }
        self.holds.clone_from_slice(holds);
        Ok(())
    }

    fn triples_of(&self, subject: TermId) -> Vec<Triple> {
        let rows = self
            .predicates
            .iter()
            .flat_map(|predicate| self.latest.starting_with(&[*predicate, subject]));
        rows.map(|(row, _)| [subject, row[0], row[2]]).collect()
    }

    /// Takes a triple out of all windows, unless it has come again since the item `number`.
    fn remove_before(&mut self, triple: Triple, number: u64) {
        if let Some(known) = self.find(triple).filter(|known| known.number < number) {
            self.shift(triple, Some(known), known, &[]);
        }
    }

    fn find(&self, triple: Triple) -> Option<Occurrence> {
        let held = self.latest.get(&predicate_first(triple));
        (held.copies != 0).then(|| Occurrence::of_held(held))
    }

    /// Notes how old a triple is among `holds`, with `latest` in the place of `known`.
    fn shift(&mut self, triple: Triple, known: Option<Occurrence>, latest: Occurrence, holds: &[Range<u64>]) {
        let row = predicate_first(triple);
        let after = latest.recency(holds);
        let stays = after.is_some() && known.is_some_and(|known| known.number == latest.number);
        if !stays {
            self.latest
                .update(&row, |_| after.map_or(Held::default(), |_| latest.as_held()));
        }
        let before = known.and_then(|known| known.recency(&self.holds));
        if before != after {
            let shifts = self.shifts.entry(triple[1]).or_default();
            shifts.push(Shift { triple, before, after });
        }
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.latest.spill(spill)
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.holds)?;
        archive.keep_each(&mut self.predicates)?;
        self.latest.archive(archive)
    }

    /// The terms of the triples that are held are marked with the stream's own.
    pub fn mark(&self, marks: &mut Marks) {
        marks.mark(&self.predicates);
        marks.mark(self.shifts(None).flat_map(|shift| &shift.triple));
    }
}
