//! Fills a batch with trips, of which it may keep only some columns.

use crate::{EventBatch, Number, Schema, Text, Trip};

/// A batch of trips that is being filled.
pub struct TripColumns {
    batch: EventBatch,
    /// The columns that are kept besides the time, in the order of the batch's.
    numbers: Vec<Number>,
    texts: Vec<Text>,
}

impl TripColumns {
    /// With room for `rows` trips. `is_kept` is asked for each column's name.
    pub fn new(rows: usize, is_kept: impl Fn(&str) -> bool) -> TripColumns {
        let all = Trip::schema();
        let kept = all.columns().iter().filter(|column| is_kept(&column.name));
        let schema = if kept.clone().count() == all.columns().len() {
            all.clone()
        } else {
            Schema::new(kept.cloned())
        };
        TripColumns {
            batch: EventBatch::with_capacity(&schema, rows),
            numbers: Number::BESIDES_TIME
                .into_iter()
                .filter(|column| is_kept(column.name()))
                .collect(),
            texts: Text::ALL.into_iter().filter(|column| is_kept(column.name())).collect(),
        }
    }

    /// How many trips it has.
    pub fn rows(&self) -> usize {
        self.batch.len()
    }

    /// Whether the batch has a column of numbers.
    pub fn keeps(&self, column: Number) -> bool {
        column == Number::DropoffTime || self.numbers.contains(&column)
    }

    /// Adds a trip.
    pub fn push(&mut self, trip: &Trip) {
        self.batch.times.push(trip.time().0);
        for (values, column) in self.batch.integers.iter_mut().zip(&self.numbers) {
            values.push(trip[*column]);
        }
        for (values, column) in self.batch.texts.iter_mut().zip(&self.texts) {
            values.push(trip[*column].stored());
        }
    }

    /// Adds `rows` trips, a column at a time. `numbers` gives a column's values, and `texts` adds a column's. A column that
    /// they have nothing for is NULL.
    #[inline(always)]
    pub fn extend<'a>(
        &mut self,
        rows: usize,
        numbers: impl Fn(Number) -> &'a [i64],
        mut texts: impl FnMut(Text, LabelWriter),
    ) {
        let len = self.batch.len() + rows;
        let columns = self.batch.integers.iter_mut().zip(&self.numbers);
        for (values, column) in columns.chain([(&mut self.batch.times, &Number::DropoffTime)]) {
            values.extend_from_slice(numbers(*column));
            values.resize(len, crate::MISSING);
        }
        for (values, column) in self.batch.texts.iter_mut().zip(&self.texts) {
            texts(*column, LabelWriter(values));
            values.pad_to(len);
        }
    }

    /// The trips.
    pub fn into_batch(self) -> EventBatch {
        self.batch
    }
}

/// Adds to one column of a trip's texts.
pub struct LabelWriter<'a>(&'a mut crate::text_column::TextColumn);

impl LabelWriter<'_> {
    /// Adds a text in the stored form of a [`Label`](crate::Label).
    #[inline(always)]
    pub fn push(&mut self, stored: &[u8]) {
        self.0.push(stored);
    }
}
