//! One of a query's static graphs, and the changes to it that have yet to reach the tables.

use crate::Failure;
use crate::dataflow::Dataflow;
use crate::dictionary::Marks;
use crate::packed::{Held, Packed};
use crate::rows::as_rows;
use crate::store::Triple;
use gridtide_instants::{Archive, Kept, Numbered, Spill};
use gridtide_rdf::row;
use gridtide_rdf::statics::{StaticGraph, replay};
use itertools::{EitherOrBoth, Itertools};

pub(super) struct StaticPart {
    /// The graph as it was last loaded.
    triples: Packed,
    /// What replaces `triples`, while a whole new version is being loaded.
    next: Option<Packed>,
    /// Each change in order, and whether it is an insertion.
    pending: Numbered<(Triple, bool)>,
    /// Set from the first triple on that may alter a row of a stream.
    pub alters_rows: bool,
}

impl StaticPart {
    pub fn new() -> StaticPart {
        StaticPart {
            triples: Packed::new(3, false),
            next: None,
            pending: Numbered::default(),
            alters_rows: false,
        }
    }

    /// Takes versions of the graph. Unless one is whole, they are changes to what was last loaded.
    pub fn load(&mut self, graph: &StaticGraph, flow: &mut Dataflow) -> Kept {
        if graph.versions.iter().any(|version| version.is_whole) && !self.triples.is_empty() {
            self.next = Some(Packed::new(3, false));
        }
        let mut within_budget = Ok(());
        let mut count = 0;
        let mut known_bytes = self.bytes();
        let read = replay(graph, |triple, is_added| {
            if within_budget.is_err() {
                return;
            }
            self.alters_rows |= row::may_be_altered_by(triple);
            let triple = triple.map(|term| flow.dictionary.intern_bytes(term));
            let copies = i64::from(is_added);
            if let Some(next) = &mut self.next {
                next.update(&triple, |_| Held::copies(copies));
            } else if self.triples.update(&triple, |_| Held::copies(copies)).copies != copies {
                self.pending.push((triple, is_added));
            }
            count += 1;
            if count % flow.meter.piece() == 0 {
                within_budget = self.make_room(&mut known_bytes, flow);
            }
        });
        read.map_err(|error| Failure(error.to_string()))?;
        within_budget?;
        self.make_room(&mut known_bytes, flow)
    }

    /// Spills if it must. `known_bytes` is what the dataflow takes this part's memory to be, and is brought up to date.
    fn make_room(&mut self, known_bytes: &mut usize, flow: &mut Dataflow) -> Kept {
        let mut recount = |bytes: usize, flow: &mut Dataflow| {
            flow.other_rows = (flow.other_rows + as_rows(bytes)).saturating_sub(as_rows(*known_bytes));
            *known_bytes = bytes;
        };
        recount(self.bytes(), flow);
        flow.relieve(0, &mut |spill| self.spill(spill))?;
        recount(self.bytes(), flow);
        flow.check_memory()
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.triples.spill(spill)?;
        if let Some(next) = &mut self.next {
            next.spill(spill)?;
        }
        self.pending.spill(spill)
    }

    /// After a whole new version, only the triples in which it differs from the one before become changes.
    pub fn finish_loading(&mut self, flow: &mut Dataflow) -> Kept {
        let Some(next) = self.next.take() else { return Ok(()) };
        let [old, new] =
            [&self.triples, &next].map(|triples| triples.starting_with(&[]).map(|(row, _)| [row[0], row[1], row[2]]));
        let both = old.merge_join_by(new, |old, new| old.map(|term| term.0).cmp(&new.map(|term| term.0)));
        for (pair, count) in both.zip(1..) {
            match pair {
                EitherOrBoth::Left(old) => self.pending.push((old, false)),
                EitherOrBoth::Right(new) => self.pending.push((new, true)),
                EitherOrBoth::Both(..) => {}
            }
            if count % flow.meter.piece() == 0 {
                flow.relieve(self.pending.bytes(), &mut |spill| self.pending.spill(spill))?;
            }
        }
        self.triples = next;
        Ok(())
    }

    pub fn triples(&self) -> impl Iterator<Item = Triple> {
        self.triples.starting_with(&[]).map(|(row, _)| [row[0], row[1], row[2]])
    }

    pub fn has_changes(&self) -> bool {
        !self.pending.numbers.is_empty()
    }

    /// Passes on the first changes, but no more than `most`.
    pub fn take_changes(&mut self, most: u64, mut take: impl FnMut(Triple, bool) -> Kept) -> Kept {
        let numbers = self.pending.numbers.clone();
        let end = numbers.end.min(numbers.start.saturating_add(most));
        for number in numbers.start..end {
            let (triple, is_inserted) = self.pending.at(number);
            take(triple, is_inserted)?;
        }
        self.pending.drop_before(end);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.triples.bytes() + self.next.as_ref().map_or(0, Packed::bytes) + self.pending.bytes()
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.alters_rows)?;
        self.triples.archive(archive)?;
        self.pending.archive(archive)
    }

    pub fn mark(&self, marks: &mut Marks) {
        self.triples.mark(marks);
        marks.mark(self.pending.in_memory().flat_map(|(triple, _)| triple));
        for changes in self.pending.on_disk() {
            marks.mark_later(changes.flat_map(|(triple, _)| triple));
        }
    }
}
