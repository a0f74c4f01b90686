//! Picks rows from several batches, a column at a time.

use crate::schema::{MISSING_NUMBER, number_of};
use crate::text_column::TextColumn;
use crate::{EventBatch, MISSING, Schema};

/// A row of one of several batches.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub batch: u32,
    pub row: u32,
}

/// The picked values of one column. `arrays` has the column in each batch that has it.
fn gather<T: Copy>(arrays: &[Option<&[T]>], picks: &[Pick], missing: T) -> Vec<T> {
    let value = |pick: &Pick| arrays[pick.batch as usize].map_or(missing, |values| values[pick.row as usize]);
    picks.iter().map(value).collect()
}

fn gather_texts(arrays: &[Option<&TextColumn>], picks: &[Pick]) -> TextColumn {
    let mut gathered = TextColumn::with_capacity(picks.len());
    for pick in picks {
        gathered.push(arrays[pick.batch as usize].map_or(&[], |texts| texts.get(pick.row as usize)));
    }
    gathered
}

/// The picked rows in their order, with the columns of all `batches`.
pub(crate) fn interleave(batches: &[&EventBatch], picks: &[Pick]) -> EventBatch {
    let mut schema = Schema::default();
    for batch in batches {
        schema = schema.union(batch.schema());
    }
    let mut result = EventBatch::with_capacity(&schema, 0);

    let times = Vec::from_iter(batches.iter().map(|batch| Some(batch.times())));
    result.times = gather(&times, picks, MISSING);
    for (column, values) in schema.integer_columns().iter().zip(&mut result.integers) {
        let arrays = Vec::from_iter(batches.iter().map(|batch| batch.integers(column)));
        *values = gather(&arrays, picks, MISSING);
    }
    for (column, values) in schema.text_columns().iter().zip(&mut result.texts) {
        let arrays = Vec::from_iter(batches.iter().map(|batch| batch.texts(column)));
        *values = gather_texts(&arrays, picks);
    }
    for (column, values) in schema.number_columns().iter().zip(&mut result.numbers) {
        let arrays = batches.iter().map(|batch| {
            let number = number_of(column, batch.schema.number_columns())?;
            Some(&batch.numbers[number][..])
        });
        *values = gather(&Vec::from_iter(arrays), picks, MISSING_NUMBER);
    }
    if batches.iter().any(|batch| batch.contents.rows() > 0) {
        for (place, pick) in picks.iter().enumerate() {
            let content = batches[pick.batch as usize].contents.get(pick.row as usize);
            result.contents.set(place, content);
        }
    }
    result
}
