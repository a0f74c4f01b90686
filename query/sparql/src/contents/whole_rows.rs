//! Matches the rows of one window against the plan's stars.
//!
//! That is right only while nothing else speaks of those rows. Once a removal comes, or a triple that may alter a row, the
//! rows are *split* into triples for good.

use crate::dataflow::Dataflow;
use crate::dictionary::TermId;
use crate::plan::{Star, Stars, Test};
use crate::rows::row_of;
use crate::store::Triple;
use crate::triples::{RowValue, Triples};
use gridtide_instants::{Archive, Kept};
use gridtide_rdf::row::RowSubjects;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct WholeRows {
    stars: Arc<Stars>,
    graph: usize,
    subjects: RowSubjects,
    /// The number of the first item that has not been split. None once all have.
    whole_from: Option<u64>,
    /// The values of the row that is being matched, by predicate.
    values: Vec<TermId>,
}

impl WholeRows {
    pub fn new(stars: &Arc<Stars>, graph: usize, stream: &str) -> WholeRows {
        WholeRows {
            stars: stars.clone(),
            graph,
            subjects: RowSubjects::new(stream),
            whole_from: Some(0),
            values: vec![TermId::UNBOUND; stars.predicates.len()],
        }
    }

    pub fn is_split(&self) -> bool {
        self.whole_from.is_none()
    }

    /// Takes a value of which the window gains `copies`, which only whole rows heed. Returns its triple, if the rows are split.
    #[inline]
    pub fn take(&mut self, value: RowValue, copies: i64, items: &Triples, flow: &mut Dataflow) -> Option<Triple> {
        if self.is_split() {
            return Some(self.triple(value, flow));
        }
        if value.is_first {
            self.match_row(value, copies, items, flow);
        }
        None
    }

    /// Splits the next rows among the `applied` items, of about `most` values, and returns their triples.
    pub fn split(&mut self, applied: &Range<u64>, most: u64, items: &Triples, flow: &mut Dataflow) -> Vec<Triple> {
        let mut triples = Vec::new();
        let Some(whole_from) = self.whole_from.take() else {
            return triples;
        };
        for value in (whole_from.max(applied.start)..applied.end).filter_map(|number| items.value_at(number)) {
            if value.is_first && triples.len() as u64 >= most {
                self.whole_from = Some(value.number);
                break;
            }
            if value.is_first {
                self.match_row(value, -1, items, flow);
            }
            triples.push(self.triple(value, flow));
        }
        triples
    }

    fn triple(&mut self, value: RowValue, flow: &mut Dataflow) -> Triple {
        let subject = flow
            .dictionary
            .intern_bytes(self.subjects.of(value.kind, value.position));
        [subject, self.stars.predicates[value.predicate], value.object]
    }

    /// Gives `copies` of the row that begins with `first` to each star that it matches.
    #[inline]
    fn match_row(&mut self, first: RowValue, copies: i64, items: &Triples, flow: &mut Dataflow) {
        self.values.fill(TermId::UNBOUND);
        for value in items.row_from(first) {
            self.values[value.predicate] = value.object;
        }
        for (star, changes) in self.stars.all.iter().zip(&mut flow.stars) {
            if star.graph != self.graph || !passes(&self.values, star) {
                continue;
            }
            let term = |column: &Option<usize>| match column {
                Some(predicate) => self.values[*predicate],
                None => flow
                    .dictionary
                    .intern_bytes(self.subjects.of(first.kind, first.position)),
            };
            changes.push((row_of(star.columns.iter().map(term)), copies));
        }
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.whole_from)
    }
}

#[inline]
fn passes(values: &[TermId], star: &Star) -> bool {
    star.tests.iter().all(|(predicate, test)| {
        let value = values[*predicate];
        match test {
            Test::Is(term) => value == *term,
            Test::SameAs(other) => value.is_bound() && value == values[*other],
            Test::IsSubject => false,
        }
    })
}
