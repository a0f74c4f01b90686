//! A piece of input, parsed.

use super::error::InputError;
use gridtide_model::EventBatch;
use std::fmt;
use std::sync::Arc;

/// Where a row is in the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Which of the inputs, from 0.
    pub input: u32,
    /// From 1.
    pub line: u64,
}

impl Place {
    /// A place as a parser knows it, with `line` counted from 0 at the start of its chunk. See [`Chunk::in_turn`].
    pub(super) fn within_chunk(line: u64) -> Place {
        Place { input: 0, line }
    }
}

/// A row that makes no event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub place: Place,
    pub reason: String,
    pub text: Vec<u8>,
}

/// Parsing that must wait for all earlier chunks. An error is about the whole input.
pub(crate) struct Deferred {
    /// The name of the input, for an error.
    pub(super) input: String,
    parse: Box<dyn FnOnce() -> Result<Chunk, String> + Send>,
}

impl Deferred {
    pub(super) fn new(parse: impl FnOnce() -> Result<Chunk, String> + Send + 'static) -> Deferred {
        Deferred {
            input: String::new(),
            parse: Box::new(parse),
        }
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Deferred({})", self.input)
    }
}

#[derive(Debug, Default)]
pub struct Chunk {
    pub events: Arc<EventBatch>,
    /// The place of each event.
    pub places: Vec<Place>,
    pub unreadable: Vec<Unreadable>,
    /// How much of the input the chunk took, for progress.
    pub bytes: u64,
    /// Microseconds since 1970.
    pub read_at_micros: i64,
    /// Something that the user should know about how the input is being read.
    pub notice: Option<String>,
    /// Where the chunk begins. Its parser counts lines from 0, and [`Chunk::in_turn`] puts them right.
    pub(crate) start: Place,
    /// How many lines of the input the chunk spans.
    pub(crate) lines: u64,
    /// The lines as they were read. Empty if there was no such text, or the events are no longer in its order.
    pub(crate) text: Vec<u8>,
    /// Whether the chunk's trips have values on their lines that are no field of a trip.
    pub(crate) has_other_columns: bool,
    /// If set, the chunk only stands in for the one that this gives.
    pub(crate) deferred: Option<Deferred>,
}

impl Chunk {
    /// A chunk with no rows, which only tells the user something.
    pub(super) fn of_notice(notice: String) -> Chunk {
        Chunk {
            notice: Some(notice),
            ..Chunk::default()
        }
    }

    pub(super) fn of_deferred(deferred: Deferred) -> Chunk {
        Chunk {
            deferred: Some(deferred),
            ..Chunk::default()
        }
    }

    /// Completes a chunk whose turn has come. It begins at `next`, which moves past it.
    pub(super) fn in_turn(mut self, next: &mut Place) -> Result<Chunk, InputError> {
        if let Some(Deferred { input, parse }) = self.deferred.take() {
            self = parse().map_err(|problem| InputError::Format { input, problem })?;
        }
        self.locate(next);
        Ok(self)
    }

    fn locate(&mut self, next: &mut Place) {
        self.start = *next;
        let unreadable = self.unreadable.iter_mut().map(|row| &mut row.place);
        for place in self.places.iter_mut().chain(unreadable) {
            *place = Place {
                input: next.input,
                line: next.line + place.line,
            };
        }
        next.line += self.lines;
    }
}
