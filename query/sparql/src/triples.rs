//! The triples and removals of one stream that a query's windows hold, or may yet hold.

use crate::dictionary::{Dictionary, Marks, TermId};
use crate::store::Triple;
use gridtide_instants::{Archive, Items, Kept, Numbered, Spill, Unread};
use gridtide_model::{Millis, Position};
use gridtide_rdf::removal;
use gridtide_rdf::row::{self, RowKind};
use std::ops::Range;

/// Set in the predicate of a removal. No dictionary has that many terms.
const REMOVAL: u32 = 1 << 31;

/// Set in the subject of a row's value.
const ROW: u32 = 1 << 31;

/// An item that is one value of a row, in a plan that has stars. The values of a row follow each other.
#[derive(Clone, Copy)]
pub(crate) struct RowValue {
    /// The item's number in its stream.
    pub number: u64,
    pub kind: RowKind,
    pub position: Position,
    pub is_first: bool,
    /// An index into the stars' predicates.
    pub predicate: usize,
    pub object: TermId,
}

impl RowValue {
    /// A value takes the room of a triple. The subject has [`ROW`] and the low bits of the position. The predicate has its index
    /// in the lowest byte, then these two flags, and then the rest of the position.
    const IS_FIRST: u32 = 1 << 8;
    const IS_OWN: u32 = 1 << 9;
    const HIGH_BITS_AT: u32 = 10;
    const LOW_BITS: u32 = ROW.ilog2();

    #[inline]
    fn pack(self) -> Triple {
        let is_first = if self.is_first { RowValue::IS_FIRST } else { 0 };
        let is_own = if self.kind == RowKind::Own { RowValue::IS_OWN } else { 0 };
        let high_bits = (self.position.0 >> RowValue::LOW_BITS) as u32;
        let predicate = self.predicate as u32 | is_first | is_own | (high_bits << RowValue::HIGH_BITS_AT);
        [TermId(self.position.0 as u32 | ROW), TermId(predicate), self.object]
    }

    #[inline]
    fn unpack([TermId(subject), TermId(predicate), object]: Triple, number: u64) -> Option<RowValue> {
        let low_bits = u64::from(subject.checked_sub(ROW)?);
        let high_bits = u64::from(predicate >> RowValue::HIGH_BITS_AT);
        Some(RowValue {
            number,
            kind: if predicate & RowValue::IS_OWN == 0 {
                RowKind::Trip
            } else {
                RowKind::Own
            },
            position: Position((high_bits << RowValue::LOW_BITS) | low_bits),
            is_first: predicate & RowValue::IS_FIRST != 0,
            predicate: usize::from(predicate as u8),
            object,
        })
    }
}

/// What any other item of a stream does.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    Adds(Triple),
    Removes(Triple),
    /// Removes every triple of this subject.
    Clears(TermId),
}

impl Item {
    #[inline]
    fn of([subject, predicate, object]: Triple) -> Item {
        match predicate.0 {
            ..REMOVAL => Item::Adds([subject, predicate, object]),
            REMOVAL => Item::Clears(subject),
            marked => Item::Removes([subject, TermId(marked - REMOVAL), object]),
        }
    }
}

pub struct Triples {
    items: Numbered<Triple>,
    /// The time of each item, if the query needs it.
    times: Option<Numbered<Millis>>,
    /// Set from the first removal on.
    pub(crate) has_removals: bool,
    has_stars: bool,
    /// Set, if the plan has stars, from the first triple on that may alter a row.
    pub(crate) alters_rows: bool,
}

impl Triples {
    pub(crate) fn new(has_times: bool, has_stars: bool) -> Triples {
        Triples {
            items: Numbered::default(),
            times: has_times.then(Numbered::default),
            has_removals: false,
            has_stars,
            alters_rows: false,
        }
    }

    /// None if the item with this number is no value of a row.
    #[inline]
    pub(crate) fn value_at(&self, number: u64) -> Option<RowValue> {
        RowValue::unpack(self.items.at(number), number)
    }

    /// The values of the row that begins with `first`.
    #[inline]
    pub(crate) fn row_from(&self, first: RowValue) -> impl Iterator<Item = RowValue> {
        let later = (first.number + 1..self.items.numbers.end).map_while(|number| self.value_at(number));
        std::iter::once(first).chain(later.take_while(|value| !value.is_first))
    }

    /// The item with this number, which is no value of a row, and its time if that is kept.
    #[inline]
    pub(crate) fn at(&self, number: u64) -> (Item, Option<Millis>) {
        (
            Item::of(self.items.at(number)),
            self.times.as_ref().map(|times| times.at(number)),
        )
    }

    /// Calls `count` for each item that it adds.
    #[inline]
    fn take_row(
        &mut self,
        kind: RowKind,
        position: Position,
        values: &[u8],
        dictionary: &mut Dictionary,
        mut count: impl FnMut(),
    ) {
        let first = self.items.numbers.end;
        for (predicate, object) in row::read_values(values) {
            let number = self.items.numbers.end;
            let value = RowValue {
                number,
                kind,
                position,
                is_first: number == first,
                predicate: predicate.into(),
                object: dictionary.intern_bytes(object),
            };
            self.items.push(value.pack());
            count();
        }
    }

    pub(crate) fn mark(&self, marks: &mut Marks) {
        let terms = |[subject, predicate, object]: Triple| match subject.0 {
            ROW.. => [object; 3],
            _ => [subject, TermId(predicate.0 & !REMOVAL), object],
        };
        for item in self.items.in_memory() {
            marks.mark(&terms(*item));
        }
        for items in self.items.on_disk() {
            marks.mark_later(items.flat_map(terms));
        }
    }

    pub(crate) fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.items.spill(spill)?;
        self.times.as_mut().map_or(Ok(()), |times| times.spill(spill))
    }
}

fn intern_removal([subject, predicate, object]: [&[u8]; 3], dictionary: &mut Dictionary) -> Triple {
    let subject = dictionary.intern_bytes(subject);
    if predicate.is_empty() {
        return [subject, TermId(REMOVAL), TermId::UNBOUND];
    }
    let predicate = TermId(dictionary.intern_bytes(predicate).0 + REMOVAL);
    [subject, predicate, dictionary.intern_bytes(object)]
}

impl Items for Triples {
    type Context = Dictionary;

    #[inline]
    fn take(&mut self, event: Unread, dictionary: &mut Dictionary, mut count: impl FnMut(u32)) {
        let Unread { time, position, .. } = event;
        let mut previous_texts: [&[u8]; 3] = Default::default();
        let mut triple = Triple::default();
        event.read(|place, texts| {
            if self.has_stars {
                if let Some(kind) = RowKind::of_item(texts) {
                    return self.take_row(kind, position, texts[2], dictionary, || count(place));
                }
                self.alters_rows |= row::may_be_altered_by(texts);
            }
            if let Some(subject) = removal::unmarked(texts[0]) {
                self.has_removals = true;
                self.items
                    .push(intern_removal([subject, texts[1], texts[2]], dictionary));
            } else {
                for ((text, previous), id) in texts.into_iter().zip(&mut previous_texts).zip(&mut triple) {
                    // A term that the triple before has too is the very same bytes, so its id is already in place.
                    if !std::ptr::eq::<[u8]>(*previous, text) {
                        *id = dictionary.intern_bytes(text);
                    }
                    *previous = text;
                }
                self.items.push(triple);
            }
            if let Some(times) = &mut self.times {
                times.push(time);
            }
            count(place);
        });
    }

    #[inline]
    fn numbers(&self) -> &Range<u64> {
        &self.items.numbers
    }

    fn drop_before(&mut self, number: u64) {
        self.items.drop_before(number);
        if let Some(times) = &mut self.times {
            times.drop_before(number);
        }
    }

    fn bytes(&self) -> usize {
        self.items.bytes() + self.times.as_ref().map_or(0, Numbered::bytes)
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.has_removals)?;
        archive.keep(&mut self.alters_rows)?;
        self.items.archive(archive)?;
        match &mut self.times {
            Some(times) => times.archive(archive),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_a_position_of_over_31_bits() {
        for position in [1, (1 << 31) - 1, 1 << 31, (1 << 53) - 1].map(Position) {
            let value = RowValue {
                number: 3,
                kind: RowKind::Own,
                position,
                is_first: false,
                predicate: 255,
                object: TermId(9),
            };
            let unpacked = RowValue::unpack(value.pack(), 3).unwrap();
            assert_eq!(
                (unpacked.position, unpacked.predicate, unpacked.is_first),
                (position, 255, false)
            );
        }
    }
}
