//! The triples of one stream that a query's windows hold, or may yet hold.

use crate::dictionary::Dictionary;
use crate::store::Triple;
use gridtide_instants::{Archive, Items, Kept, Numbered, Unread};
use gridtide_model::Millis;
use std::ops::Range;

pub struct Triples {
    triples: Numbered<Triple>,
    /// The time of each triple, if the query needs it.
    times: Option<Numbered<Millis>>,
}

impl Triples {
    pub(crate) fn new(has_times: bool) -> Triples {
        Triples {
            triples: Numbered::default(),
            times: has_times.then(Numbered::default),
        }
    }

    /// The triple with this number, and its time if that is kept.
    #[inline]
    pub(crate) fn at(&self, number: u64) -> (Triple, Option<Millis>) {
        (
            self.triples.at(number),
            self.times.as_ref().map(|times| times.at(number)),
        )
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Triple> {
        self.triples.iter()
    }
}

impl Items for Triples {
    type Context = Dictionary;

    #[inline]
    fn take(&mut self, event: Unread, dictionary: &mut Dictionary, mut count: impl FnMut(u32)) {
        let time = event.time;
        let mut previous_texts: [&[u8]; 3] = Default::default();
        let mut triple = Triple::default();
        event.read(|place, texts| {
            for ((text, previous), id) in texts.into_iter().zip(&mut previous_texts).zip(&mut triple) {
                // A term that the triple before has too is the very same bytes, so its id is already in place.
                if !std::ptr::eq::<[u8]>(*previous, text) {
                    *id = dictionary.intern_bytes(text);
                }
                *previous = text;
            }
            self.triples.push(triple);
            if let Some(times) = &mut self.times {
                times.push(time);
            }
            count(place);
        });
    }

    #[inline]
    fn numbers(&self) -> &Range<u64> {
        &self.triples.numbers
    }

    fn drop_before(&mut self, number: u64) {
        self.triples.drop_before(number);
        if let Some(times) = &mut self.times {
            times.drop_before(number);
        }
    }

    fn bytes(&self) -> usize {
        self.triples.bytes() + self.times.as_ref().map_or(0, Numbered::bytes)
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.triples.archive(archive)?;
        match &mut self.times {
            Some(times) => times.archive(archive),
            None => Ok(()),
        }
    }
}
