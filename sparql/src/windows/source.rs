//! One stream of a query: the excerpts that wait, and the events that its windows may still need.

use crate::dictionary::Dictionary;
use crate::store::Triple;
use gridtide_engine::Millis;
use gridtide_proto::internal::{Excerpt, Tally};
use gridtide_rdf::excerpt::ExcerptReader;
use std::collections::VecDeque;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Head {
    Event(Millis),
    EndOfInput,
    /// The next excerpt has not come.
    Missing,
    EndOfSpan,
}

#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub triple: Triple,
    pub time: Millis,
    /// Among all triples of the stream, from 1.
    number: u64,
}

/// A queue whose items keep their numbers as those before them leave.
struct Numbered<T> {
    items: VecDeque<T>,
    first: u64,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { items: VecDeque::new(), first: 0 }
    }
}

impl<T> Numbered<T> {
    fn end(&self) -> u64 {
        self.first + self.items.len() as u64
    }

    fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> u64 {
        self.first + self.items.partition_point(is_before) as u64
    }

    fn drop_before(&mut self, number: u64) {
        let count = number.clamp(self.first, self.end()) - self.first;
        self.items.drain(..count as usize);
        self.first += count;
    }
}

#[derive(Default)]
pub(crate) struct Source {
    waiting: VecDeque<Excerpt>,
    /// Within the first of those, once that is begun.
    reader: Option<ExcerptReader>,
    pub(super) is_closed: bool,
    pub(super) has_ended: bool,
    /// These are as of the head.
    pub position: u64,
    pub(super) tally: Tally,
    pub(super) is_past_history: bool,
    pub(super) read_at_micros: i64,
    pub grid: String,
    /// How many excerpts it is done with.
    pub used: u64,
    /// Each with the number of its first triple.
    events: Numbered<(Millis, u64)>,
    triples: Numbered<Kept>,
}

impl Source {
    pub fn offer(&mut self, excerpt: Excerpt) {
        self.waiting.push_back(excerpt);
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub(super) fn head(&mut self) -> Head {
        while let Some(excerpt) = self.waiting.front() {
            let reader = self.reader.get_or_insert_with(|| {
                (self.position, self.tally) = (excerpt.after, excerpt.tally.unwrap_or_default());
                (self.is_past_history, self.read_at_micros) = (!excerpt.is_history, excerpt.read_at_micros);
                self.grid.clone_from(&excerpt.grid);
                ExcerptReader::default()
            });
            match reader.peek(&excerpt.events) {
                Some((time, _)) => return Head::Event(time),
                None if excerpt.ends => return Head::EndOfInput,
                None => self.next_excerpt(),
            }
        }
        if self.is_closed { Head::EndOfSpan } else { Head::Missing }
    }

    pub(super) fn next_excerpt(&mut self) {
        self.waiting.pop_front();
        (self.reader, self.used) = (None, self.used + 1);
    }

    /// Passes over what follows an end of input for good, and tells whether the span's own events have begun.
    pub(super) fn drain(&mut self) -> bool {
        self.used += self.waiting.len() as u64;
        self.waiting.drain(..).any(|excerpt| !excerpt.is_history)
    }

    /// Takes in the event at the head, and returns its size unless it is a tick.
    pub(super) fn take(&mut self, dictionary: &mut Dictionary) -> Option<u32> {
        let (excerpt, reader) = (&self.waiting.front()?.events, self.reader.as_mut()?);
        let (time, size) = reader.peek(excerpt)?;
        self.events.items.extend(size.map(|_| (time, self.triples.end())));
        let (mut texts, mut triple): ([&[u8]; 3], Triple) = Default::default();
        reader.read(excerpt, |place, terms| {
            for ((term, text), id) in terms.into_iter().zip(&mut texts).zip(&mut triple) {
                // A term that the triple before has too is the very same bytes.
                if !std::ptr::eq::<[u8]>(std::mem::replace::<&[u8]>(text, term), term) {
                    *id = dictionary.intern_bytes(term);
                }
            }
            self.triples.items.push_back(Kept { triple, time, number: self.tally.triples + u64::from(place) });
        });
        self.position += 1;
        self.tally.events += u64::from(size.is_some());
        self.tally.triples += u64::from(size.unwrap_or(0));
        size
    }

    /// The number that the next event will have.
    pub(super) fn events_end(&self) -> u64 {
        self.events.end()
    }

    pub(super) fn first_event_from(&self, time: Millis) -> u64 {
        self.events.partition_point(|(own, _)| *own < time)
    }

    /// The numbers of the kept triples of these events.
    pub(super) fn triples_of(&self, events: &Range<u64>) -> Range<u64> {
        let start = |event: u64| {
            self.events
                .items
                .get(event.saturating_sub(self.events.first) as usize)
                .map_or(self.triples.end(), |(_, first)| *first)
        };
        start(events.start)..start(events.end)
    }

    /// How many triples are kept up to the stream's triple `number`.
    pub(super) fn kept_through(&self, number: u64) -> u64 {
        self.triples.partition_point(|kept| kept.number <= number)
    }

    pub(super) fn kept(&self, numbers: Range<u64>) -> impl Iterator<Item = &Kept> {
        let place = |number: u64| (number - self.triples.first) as usize;
        self.triples.items.range(if numbers.is_empty() { 0..0 } else { place(numbers.start)..place(numbers.end) })
    }

    pub(super) fn drop_before(&mut self, event: u64, triple: u64) {
        self.events.drop_before(event);
        self.triples.drop_before(triple);
    }

    /// What it holds, in rows.
    pub fn rows(&self) -> usize {
        (self.events.items.len() + 2 * self.triples.items.len()) / 4
    }

    pub fn triples(&self) -> impl Iterator<Item = &Triple> {
        self.triples.items.iter().map(|kept| &kept.triple)
    }
}
