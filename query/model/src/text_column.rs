//! A column of texts, stored end to end.

use crate::columns::{DecodeError, Reader, put_column};
use std::ops::Range;

/// Each text is in its stored form, and the empty one stands for NULL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TextColumn {
    /// Where each row's text ends in `bytes`.
    ends: Vec<u32>,
    bytes: Vec<u8>,
}

impl TextColumn {
    /// Has room for `rows` packed hashes, which are the usual ids.
    pub fn with_capacity(rows: usize) -> TextColumn {
        TextColumn {
            ends: Vec::with_capacity(rows),
            bytes: Vec::with_capacity(rows * 17),
        }
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.start(row)..self.ends[row] as usize]
    }

    #[inline(always)]
    pub fn push(&mut self, stored: &[u8]) {
        // A copy of known length, written so, needs no call.
        if let Ok(hash) = <&[u8; 17]>::try_from(stored) {
            self.bytes.extend((0..17).map(|index| hash[index]));
        } else if let Ok(code) = <&[u8; 3]>::try_from(stored) {
            self.bytes.extend((0..3).map(|index| code[index]));
        } else {
            self.bytes.extend_from_slice(stored);
        }
        self.ends.push(self.bytes.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The size of the texts in `rows`.
    pub fn bytes_in(&self, rows: Range<usize>) -> usize {
        self.start(rows.end) - self.start(rows.start)
    }

    /// Drops the texts past the first `rows`.
    #[inline]
    pub fn truncate(&mut self, rows: usize) {
        if rows < self.ends.len() {
            self.bytes.truncate(self.start(rows));
            self.ends.truncate(rows);
        }
    }

    /// Adds empty texts until the column has `rows`.
    pub fn pad_to(&mut self, rows: usize) {
        self.ends.resize(rows, self.bytes.len() as u32);
    }

    pub fn extend_from(&mut self, source: &TextColumn, rows: Range<usize>) {
        let taken = source.start(rows.start)..source.start(rows.end);
        let base = self.bytes.len() as u32;
        let moved = |end: &u32| end - taken.start as u32 + base;
        self.ends.extend(source.ends[rows].iter().map(moved));
        self.bytes.extend_from_slice(&source.bytes[taken]);
    }

    /// Writes the texts' lengths as a column, and then their bytes.
    pub fn pack(&self, out: &mut Vec<u8>) {
        let length = |row: usize| i64::from(self.ends[row]) - self.start(row) as i64;
        put_column(out, (0..self.ends.len()).map(length));
        out.extend_from_slice(&self.bytes);
    }

    pub fn unpack(reader: &mut Reader, rows: usize, max_len: usize) -> Result<TextColumn, DecodeError> {
        let lengths = reader.column(rows)?;
        let possible = 0..=max_len as i64;
        if !lengths.iter().all(|length| possible.contains(length)) || lengths.iter().sum::<i64>() > u32::MAX.into() {
            return Err(DecodeError::new("a text has an impossible length"));
        }
        let mut end = 0;
        let advance = |length: &i64| {
            end += *length as u32;
            end
        };
        let ends = lengths.iter().map(advance).collect();
        let bytes = reader.bytes(end as usize)?.to_vec();
        Ok(TextColumn { ends, bytes })
    }
}
