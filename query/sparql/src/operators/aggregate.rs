//! One aggregate of one group, with values that come and go.

use super::sum::Sum;
use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::expression::Number;
use crate::plan::{Aggregate, Aggregation};
use crate::rows::{Bag, ROW_BYTES, Row};
use crate::{Failure, order};
use gridtide_rdf::Term;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Terms with their counts, in order.
#[derive(Default, Serialize, Deserialize)]
struct Sorted {
    /// Each term and its copies, by its sort key.
    terms: BTreeMap<Vec<u8>, (TermId, i64)>,
    /// The copies of all terms together.
    count: i64,
    /// The length of the keys, each of which has a copy of its term's text.
    key_bytes: usize,
}

impl Sorted {
    fn add(&mut self, key: Vec<u8>, term: TermId, copies: i64) {
        self.count += copies;
        match self.terms.entry(key) {
            Entry::Occupied(held) if held.get().1 + copies == 0 => {
                let (key, _) = held.remove_entry();
                self.key_bytes -= key.len();
            }
            Entry::Occupied(mut held) => held.get_mut().1 += copies,
            Entry::Vacant(place) => {
                self.key_bytes += place.key().len();
                place.insert((term, copies));
            }
        }
    }

    fn first(&self) -> Option<TermId> {
        self.terms.values().next().map(|(term, _)| *term)
    }

    fn last(&self) -> Option<TermId> {
        self.terms.values().next_back().map(|(term, _)| *term)
    }
}

/// Sorted terms, split at a border. No term of `lower` is above a term of `upper`. A term at the border may be in both.
#[derive(Default, Serialize, Deserialize)]
struct Halves {
    lower: Sorted,
    upper: Sorted,
}

impl Halves {
    fn add(&mut self, key: Vec<u8>, term: TermId, copies: i64) {
        let to_lower = if copies < 0 {
            // Copies go from the lower half as far as it has them.
            let held = self.lower.terms.get(&key).map_or(0, |(_, held)| *held);
            copies.max(-held)
        } else {
            match self.lower.terms.last_key_value() {
                Some((greatest, _)) if key < *greatest => copies,
                _ => 0,
            }
        };
        for (half, copies) in [(&mut self.lower, to_lower), (&mut self.upper, copies - to_lower)] {
            if copies != 0 {
                half.add(key.clone(), term, copies);
            }
        }
    }

    fn count(&self) -> i64 {
        self.lower.count + self.upper.count
    }

    /// The term at this place in order, counted from 1. The border moves there, so the next call has little to do.
    fn nth(&mut self, rank: i64) -> Option<TermId> {
        while self.lower.count != rank {
            let surplus = self.lower.count - rank;
            let (from, to) = if surplus > 0 {
                (&mut self.lower, &mut self.upper)
            } else {
                (&mut self.upper, &mut self.lower)
            };
            let border = if surplus > 0 {
                from.terms.last_key_value()
            } else {
                from.terms.first_key_value()
            };
            let Some((key, &(term, held))) = border else {
                break;
            };
            let key = key.clone();
            let moved = held.min(surplus.abs());
            from.add(key.clone(), term, -moved);
            to.add(key, term, moved);
        }
        self.lower.last()
    }

    /// The middle term, twice, or the middle two.
    fn middle(&mut self) -> Option<[TermId; 2]> {
        let below = self.nth((self.count() + 1) / 2)?;
        let above = if self.lower.count > self.upper.count {
            below
        } else {
            self.upper.first()?
        };
        Some([below, above])
    }
}

#[derive(Serialize, Deserialize)]
enum State {
    Count(i64),
    Sum(Box<Sum>),
    Sorted(Box<Sorted>),
    Halves(Box<Halves>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Accumulator {
    state: State,
    /// For DISTINCT: the copies of each value, of which only the first counts.
    seen: Option<Box<Bag>>,
    /// How many values are unbound or of the wrong type. While there are any, most aggregates are unbound.
    errors: i64,
}

impl Accumulator {
    pub fn new(aggregate: &Aggregate) -> Accumulator {
        let state = match aggregate.aggregation {
            Aggregation::Count => State::Count(0),
            Aggregation::Sum | Aggregation::Average => State::Sum(Box::default()),
            Aggregation::Median | Aggregation::Percentile(_) => State::Halves(Box::default()),
            Aggregation::Least | Aggregation::Greatest | Aggregation::Sample | Aggregation::Concatenation(_) => {
                State::Sorted(Box::default())
            }
        };
        Accumulator {
            state,
            seen: aggregate.is_distinct.then(Box::default),
            errors: 0,
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        aggregate: &Aggregate,
        arguments: Row,
        mut copies: i64,
        context: &Context,
    ) -> Result<(), Failure> {
        let term = arguments.first().copied().unwrap_or_default();
        if let Some(seen) = &mut self.seen {
            let before = seen.add(arguments, copies);
            copies = i64::from(before + copies > 0) - i64::from(before > 0);
        }
        if let State::Count(count) = &mut self.state {
            if term.is_bound() || aggregate.counts_rows {
                *count += copies;
            }
            return Ok(());
        }
        let text = context.dictionary.text(term);
        context.meter.read_text(text.len())?;
        let key_bytes_before = self.key_bytes();
        let number = || Number::of(Term::of(text));
        match &mut self.state {
            State::Count(_) => unreachable!("a count needs no text"),
            _ if copies == 0 => {}
            _ if !term.is_bound() => self.errors += copies,
            State::Sum(sum) => match number() {
                Some(number) => sum.add(number, copies),
                None => self.errors += copies,
            },
            State::Sorted(sorted) => sorted.add(order::key(text), term, copies),
            State::Halves(halves) if number().is_some() => halves.add(order::key(text), term, copies),
            State::Halves(_) => self.errors += copies,
        }
        context.meter.grow(self.key_bytes().saturating_sub(key_bytes_before))
    }

    pub fn value(&mut self, aggregate: &Aggregate, context: &mut Context) -> Result<TermId, Failure> {
        let stored = match (&mut self.state, &aggregate.aggregation) {
            (State::Count(count), _) => return context.intern_count(*count),
            (State::Sorted(sorted), Aggregation::Sample) => return Ok(sorted.first().unwrap_or_default()),
            _ if self.errors > 0 => None,
            (State::Sum(sum), Aggregation::Sum) => sum.total().map(Number::stored),
            (State::Sum(sum), Aggregation::Average) => sum.mean().map(Number::stored),
            (State::Sorted(sorted), Aggregation::Concatenation(separator)) => concatenate(sorted, separator, context)?,
            (State::Sorted(sorted), Aggregation::Greatest) => return Ok(sorted.last().unwrap_or_default()),
            (State::Sorted(sorted), Aggregation::Least) => return Ok(sorted.first().unwrap_or_default()),
            (State::Halves(halves), Aggregation::Percentile(percentile)) => {
                let rank = percentile.rank(halves.count() as u64);
                return Ok(halves.nth(rank as i64).unwrap_or(TermId::UNBOUND));
            }
            (State::Halves(halves), Aggregation::Median) => match halves.middle() {
                Some([below, above]) if below == above => return Ok(below),
                Some([below, above]) => halfway(below, above, context).map(Number::stored),
                None => None,
            },
            (_, aggregation) => unreachable!("{aggregation:?} has the state that `Accumulator::new` gave it"),
        };
        match stored {
            Some(stored) => context.intern(&stored),
            None => Ok(TermId::UNBOUND),
        }
    }

    /// The terms that the state holds. They must be marked, or the dictionary frees them, and they count in the budget.
    fn sorted(&self) -> impl Iterator<Item = &Sorted> {
        let parts = match &self.state {
            State::Sorted(sorted) => [Some(&**sorted), None],
            State::Halves(halves) => [Some(&halves.lower), Some(&halves.upper)],
            State::Count(_) | State::Sum(_) => [None, None],
        };
        parts.into_iter().flatten()
    }

    fn key_bytes(&self) -> usize {
        self.sorted().map(|sorted| sorted.key_bytes).sum()
    }

    pub fn rows(&self) -> usize {
        let seen = self.seen.as_ref().map_or(0, |seen| seen.len());
        let sorted: usize = self.sorted().map(|sorted| sorted.terms.len()).sum();
        1 + seen + sorted + self.key_bytes() / ROW_BYTES
    }

    pub fn mark(&self, marks: &mut Marks) {
        if let Some(seen) = &self.seen {
            seen.mark(marks);
        }
        for sorted in self.sorted() {
            marks.mark(sorted.terms.values().map(|(term, _)| term));
        }
    }
}

/// The value of an aggregate over no rows.
pub(crate) fn aggregate_of_nothing(aggregate: &Aggregate, context: &mut Context) -> Result<TermId, Failure> {
    Accumulator::new(aggregate).value(aggregate, context)
}

/// The mean of two terms. None if either is not a number, or their sum is too large.
fn halfway(below: TermId, above: TermId, context: &Context) -> Option<Number> {
    let number = |term: TermId| Number::of(Term::of(context.dictionary.text(term)));
    number(below)?.halfway_to(number(above)?)
}

/// Joins the terms' texts, as Jena does. None if a term is a blank node, which has no text.
fn concatenate(sorted: &Sorted, separator: &str, context: &Context) -> Result<Option<String>, Failure> {
    let mut stored = String::from('"');
    let mut before = "";
    for (term, copies) in sorted.terms.values() {
        let term = Term::of(context.dictionary.text(*term));
        if let Term::Blank(_) = term {
            return Ok(None);
        }
        for _ in 0..*copies {
            let added = term.value().len() + separator.len();
            context.meter.steps(1 + added / 64, 0)?;
            // The dictionary takes a copy.
            context.meter.check_bytes(2 * (stored.len() + added))?;
            stored.push_str(before);
            stored.push_str(term.value());
            before = separator;
        }
    }
    Ok(Some(stored))
}
