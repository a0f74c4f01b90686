//! A single event, apart from its batch.

use crate::schema::MISSING_NUMBER;
use crate::{Content, Label, MISSING, Millis, Schema};
use smallvec::SmallVec;

/// A time, a value for each column of a schema, and perhaps a graph. Events in bulk travel as an [`crate::EventBatch`].
///
/// The values of a trip fit in place, so holding trips back for lateness allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// [`Millis::NEVER`] if the event has no time yet.
    pub time: Millis,
    pub(crate) schema: Schema,
    /// In the order of [`Schema::integer_columns`].
    pub(crate) integers: SmallVec<[i64; 15]>,
    /// In the order of [`Schema::text_columns`].
    pub(crate) texts: SmallVec<[Label; 3]>,
    /// In the order of [`Schema::number_columns`].
    pub(crate) numbers: Vec<i128>,
    /// The stored form of the event's [`Content`].
    pub(crate) content: Vec<u8>,
}

impl Event {
    /// An event with a time and no column.
    pub fn at(time: Millis) -> Event {
        Event {
            time,
            schema: Schema::default(),
            integers: SmallVec::new(),
            texts: SmallVec::new(),
            numbers: Vec::new(),
            content: Vec::new(),
        }
    }

    /// An event that only moves the clock to `time`.
    pub fn tick(time: Millis) -> Event {
        Event::at(time).with_content(Content::Tick)
    }

    /// This event with another content.
    pub fn with_content(mut self, content: Content) -> Event {
        self.content = content.to_stored();
        self
    }

    /// What the event is besides its columns.
    pub fn content(&self) -> Content<'_> {
        Content::of(&self.content)
    }

    /// Whether the event has no time, no value and no content. Such an event keeps the place of one that could not be read.
    pub fn is_blank(&self) -> bool {
        self.time == Millis::NEVER && self.content.is_empty() && !self.has_values()
    }

    /// Whether any column is not NULL.
    pub(crate) fn has_values(&self) -> bool {
        self.integers.iter().any(|value| *value != MISSING)
            || self.texts.iter().any(|text| !text.stored().is_empty())
            || self.numbers.iter().any(|value| *value != MISSING_NUMBER)
    }

    /// What the event takes besides a trip's columns. NULLs do not count, since which of them an event has depends on
    /// the batch that it came in.
    pub(crate) fn extra_bytes(&self) -> usize {
        if !self.schema.has_user_columns() {
            return self.content.len();
        }
        let integers = self.schema.integer_columns().iter().zip(&self.integers);
        let integers = integers.filter(|(column, value)| !column.is_of_trips() && **value != MISSING);
        let numbers = self.numbers.iter().filter(|value| **value != MISSING_NUMBER);
        let texts = self.schema.text_columns().iter().zip(&self.texts);
        let texts = texts.filter(|(column, _)| !column.is_of_trips());
        let text_bytes: usize = texts.map(|(_, text)| text.stored().len()).sum();
        self.content.len() + size_of::<i128>() * (integers.count() + numbers.count()) + text_bytes
    }
}
