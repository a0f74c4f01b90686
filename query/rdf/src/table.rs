//! Rows of terms, as a result carries them.

use crate::term::Term;
use crate::varint;
use gridtide_model::DecodeError;

/// Cells refer to terms, so a term need be held only once. A table with no rows is no bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table<'a> {
    pub width: usize,
    /// The terms, in their stored form.
    pub terms: Vec<&'a str>,
    /// Row by row: 0 where the variable is unbound, or else 1 plus an index into `terms`.
    pub cells: Vec<u32>,
    /// How often each row stands there. Only in the changes that a worker reports is that ever negative.
    pub counts: Vec<i64>,
}

impl<'a> Table<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.counts.is_empty() {
            return out;
        }
        // Lengths, cells and counts mostly take a byte each.
        let term_bytes: usize = self.terms.iter().map(|term| 1 + term.len()).sum();
        out.reserve(16 + term_bytes + self.cells.len() + self.counts.len());
        for len in [self.width, self.counts.len(), self.terms.len()] {
            varint::put(&mut out, len as u64);
        }
        for term in &self.terms {
            varint::put(&mut out, term.len() as u64);
            out.extend_from_slice(term.as_bytes());
        }
        for cell in &self.cells {
            varint::put(&mut out, u64::from(*cell));
        }
        for count in &self.counts {
            varint::put(&mut out, *count);
        }
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Table<'a>, DecodeError> {
        if bytes.is_empty() {
            return Ok(Table::default());
        }
        Table::read(bytes).ok_or_else(|| DecodeError("a table of terms is damaged".to_owned()))
    }

    fn read(mut bytes: &'a [u8]) -> Option<Table<'a>> {
        let width: u64 = varint::take(&mut bytes)?;
        let row_count: u64 = varint::take(&mut bytes)?;
        let term_count: u64 = varint::take(&mut bytes)?;
        // The counts may be damaged, and whatever is counted takes a byte at least.
        let room = |count: u64| count.min(bytes.len() as u64) as usize;
        let mut table = Table {
            width: width as usize,
            terms: Vec::with_capacity(room(term_count)),
            cells: Vec::with_capacity(room(row_count.checked_mul(width)?)),
            counts: Vec::with_capacity(room(row_count)),
        };
        for _ in 0..term_count {
            let len = varint::take_small(&mut bytes)?;
            let term = bytes.split_off(..len as usize)?;
            table.terms.push(str::from_utf8(term).ok()?);
        }
        for _ in 0..row_count.checked_mul(width)? {
            let cell = varint::take_small(&mut bytes)?;
            if cell > term_count {
                return None;
            }
            table.cells.push(cell as u32);
        }
        for _ in 0..row_count {
            table.counts.push(varint::take(&mut bytes)?);
        }
        Some(table)
    }

    /// Each row's cells and its count.
    pub fn counted(&self) -> impl Iterator<Item = (&[u32], i64)> {
        self.counts
            .iter()
            .enumerate()
            .map(|(row, count)| (&self.cells[row * self.width..][..self.width], *count))
    }

    /// Each row's cells, as often as it stands there.
    pub fn rows(&self) -> impl Iterator<Item = &[u32]> {
        self.counted()
            .flat_map(|(row, count)| std::iter::repeat_n(row, count.max(0) as usize))
    }

    pub fn stored(&self, cell: u32) -> Option<&'a str> {
        cell.checked_sub(1).map(|index| self.terms[index as usize])
    }

    pub fn term(&self, cell: u32) -> Option<Term<'a>> {
        self.stored(cell).map(Term::of)
    }
}
