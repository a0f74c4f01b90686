//! One stream of a query: the projected batches that wait, and the events that its windows may still need.

use crate::numbered::Numbered;
use crate::{Archive, Kept, Spill, keep};
use gridtide_model::{Millis, Position, Tally};
use gridtide_rdf::projected_batch::{ProjectedBatch, ProjectedBatchReader};
use std::collections::VecDeque;
use std::ops::Range;

/// What a source keeps of its events besides their times: triples for a graph query, and rows for SQL. Items are numbered
/// from 0 in order, and a window holds a range of them.
pub trait Items {
    /// What taking an item needs of its query.
    type Context;

    /// Keeps the items of an event, and tells `count` the place of each in the event.
    fn take(&mut self, event: Unread, context: &mut Self::Context, count: impl FnMut(u32));

    /// The numbers of the items that are kept.
    fn numbers(&self) -> &Range<u64>;

    fn drop_before(&mut self, number: u64);

    fn bytes(&self) -> usize;

    fn archive(&mut self, archive: &mut Archive) -> Kept;
}

/// An event of a projected batch.
pub struct Unread<'a> {
    pub time: Millis,
    pub position: Position,
    reader: &'a mut ProjectedBatchReader,
    events: &'a [u8],
}

impl<'a> Unread<'a> {
    /// Passes on each item with its place in the event.
    #[inline]
    pub fn read(self, take: impl FnMut(u32, [&'a [u8]; 3])) {
        self.reader.read(self.events, take);
    }
}

/// What comes next in a source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Head {
    Event(Millis),
    EndOfInput,
    /// The next projected batch has not come.
    Missing,
    EndOfQueryVersion,
}

pub struct Source<I> {
    waiting: VecDeque<ProjectedBatch>,
    /// The place within the first waiting batch, once that batch is begun.
    reader: Option<ProjectedBatchReader>,
    /// Set once no more projected batches will be offered.
    pub(crate) is_closed: bool,
    /// Set once the merge has reached an end of input.
    pub(crate) has_ended: bool,
    /// The stream's position at the head. The next five fields are as of the head too.
    pub position: u64,
    pub(crate) tally: Tally,
    pub(crate) is_past_history: bool,
    pub(crate) read_at_micros: i64,
    pub grid: String,
    pub timezone: String,
    /// Rises whenever the grid or the time zone may have changed, so that nobody need compare them at each instant.
    pub settings_version: u64,
    /// After a snapshot: the snapshot's position. Whatever precedes the next event after it has been seen, and is
    /// skipped.
    resumes_after: Option<u64>,
    /// How many projected batches the source is done with.
    pub used: u64,
    /// Each event's time, and the number of its first item.
    events: Numbered<(Millis, u64)>,
    pub items: I,
    /// The number of each item among all triples of the stream, from 1, if a window counts triples.
    places: Option<Numbered<u64>>,
}

impl<I: Items> Source<I> {
    pub(crate) fn new(items: I, counts_triples: bool) -> Source<I> {
        Source {
            waiting: VecDeque::new(),
            reader: None,
            is_closed: false,
            has_ended: false,
            position: 0,
            tally: Tally::default(),
            is_past_history: false,
            read_at_micros: 0,
            grid: String::new(),
            timezone: String::new(),
            settings_version: 0,
            resumes_after: None,
            used: 0,
            events: Numbered::default(),
            items,
            places: counts_triples.then(Numbered::default),
        }
    }

    pub fn offer(&mut self, projected_batch: ProjectedBatch) {
        self.waiting.push_back(projected_batch);
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    #[inline]
    pub(crate) fn head(&mut self) -> Head {
        while let Some(projected_batch) = self.waiting.front() {
            if self.reader.is_none() {
                self.position = projected_batch.after;
                self.tally = projected_batch.tally;
                self.is_past_history = !projected_batch.is_history;
                self.read_at_micros = projected_batch.read_at_micros;
                self.grid.clone_from(&projected_batch.grid);
                self.timezone.clone_from(&projected_batch.timezone);
                self.settings_version += 1;
            }
            let reader = self.reader.get_or_insert_default();
            match reader.peek(&projected_batch.events) {
                Some((_, size)) if self.resumes_after > Some(self.position) => {
                    reader.read(&projected_batch.events, |_, _| {});
                    self.count(size);
                }
                Some((time, _)) => {
                    self.resumes_after = None;
                    return Head::Event(time);
                }
                None if projected_batch.ends && self.resumes_after.is_none() => return Head::EndOfInput,
                None => self.next_projected_batch(),
            }
        }
        if self.is_closed {
            Head::EndOfQueryVersion
        } else {
            Head::Missing
        }
    }

    pub(crate) fn next_projected_batch(&mut self) {
        self.waiting.pop_front();
        self.reader = None;
        self.used += 1;
    }

    /// Discards the batches that follow a final end of input. Tells whether any had the query version's own events.
    pub(crate) fn drain(&mut self) -> bool {
        self.used += self.waiting.len() as u64;
        self.waiting
            .drain(..)
            .any(|projected_batch| !projected_batch.is_history)
    }

    /// Takes in the event at the head, and returns its size unless it is a tick.
    pub(crate) fn take(&mut self, context: &mut I::Context) -> Option<u32> {
        let events = &self.waiting.front()?.events;
        let reader = self.reader.as_mut()?;
        let (time, size) = reader.peek(events)?;
        if size.is_some() {
            self.events.push((time, self.items.numbers().end));
        }
        let event = Unread {
            time,
            position: Position(self.position + 1),
            reader,
            events,
        };
        self.items.take(event, context, |place| {
            if let Some(places) = &mut self.places {
                places.push(self.tally.triples + u64::from(place));
            }
        });
        self.count(size);
        size
    }

    /// Moves the position and the tally past one event of `size` triples, or with None, past a tick.
    fn count(&mut self, size: Option<u32>) {
        self.position += 1;
        self.tally.events += u64::from(size.is_some());
        self.tally.triples += u64::from(size.unwrap_or(0));
    }

    /// The number that the next event will have.
    pub(crate) fn events_end(&self) -> u64 {
        self.events.numbers.end
    }

    /// The first event at or after `time`, which is known not to be before the event `earliest`.
    #[inline]
    pub(crate) fn first_event_from(&self, time: Millis, earliest: u64) -> u64 {
        self.events.partition_point(earliest, |(own, _)| own < time)
    }

    /// The time of an event that is kept.
    pub(crate) fn time_of(&self, event: u64) -> Millis {
        let (time, _) = self.events.at(event.max(self.events.numbers.start));
        time
    }

    /// The numbers of the kept items of these events.
    #[inline]
    pub(crate) fn items_of(&self, events: &Range<u64>) -> Range<u64> {
        let start = |event: u64| {
            let event = event.max(self.events.numbers.start);
            if event >= self.events.numbers.end {
                return self.items.numbers().end;
            }
            let (_, first_item) = self.events.at(event);
            first_item
        };
        start(events.start)..start(events.end)
    }

    /// How many items are kept up to the stream's triple `number`.
    pub(crate) fn kept_through(&self, number: u64) -> u64 {
        self.places
            .as_ref()
            .map_or(0, |places| places.partition_point(0, |place| place <= number))
    }

    pub(crate) fn drop_before(&mut self, event: u64, item: u64) {
        self.events.drop_before(event);
        self.items.drop_before(item);
        if let Some(places) = &mut self.places {
            places.drop_before(item);
        }
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.position, self.tally, self.grid);
        self.resumes_after = archive.is_loading().then_some(self.position);
        self.events.archive(archive)?;
        self.items.archive(archive)?;
        if let Some(places) = &mut self.places {
            places.archive(archive)?;
        }
        Ok(())
    }

    /// Offers all but the items.
    pub fn spill_events(&mut self, spill: &mut Spill) -> Kept {
        self.events.spill(spill)?;
        self.places.as_mut().map_or(Ok(()), |places| places.spill(spill))
    }

    /// The memory that the events and their items take.
    pub fn bytes(&self) -> usize {
        self.events.bytes() + self.items.bytes() + self.places.as_ref().map_or(0, Numbered::bytes)
    }
}
