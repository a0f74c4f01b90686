//! A row of a result, ready to be sorted and shown by a node that knows nothing of its query.

use gridtide_cells::expression::{Direction, Environment, Expression, Inputs, Value};
use gridtide_language::sql::SqlQuery;
use gridtide_model::columns::{DecodeError, Reader};
use gridtide_model::{Datum, TimeWriter};
use gridtide_rdf::write_literal;
use std::cmp::Ordering;
use std::sync::Arc;

/// A sort key, and then the columns as terms. The key has the values of `ORDER BY` and then those of every column, so rows
/// with equal keys are equal. Each term follows its length in four bytes, and NULL has none.
///
/// A row that comes earlier in a result is the *greater*, since a range tree gives its greatest entries first.
#[derive(Clone)]
pub(crate) struct Row {
    bytes: Arc<[u8]>,
    /// Where the key's first value ends, and where the key does.
    lead_len: u32,
    key_len: u32,
}

impl Row {
    pub fn new(bytes: &[u8], lead_len: usize, key_len: usize) -> Row {
        Row {
            bytes: bytes.into(),
            lead_len: lead_len as u32,
            key_len: key_len as u32,
        }
    }

    /// The first value of the sort key.
    #[inline]
    pub fn lead(&self) -> &[u8] {
        &self.bytes[..self.lead_len as usize]
    }

    #[inline]
    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_len as usize]
    }

    /// All that a reader sees of the row.
    pub fn shown(&self) -> &[u8] {
        &self.bytes[self.key_len as usize..]
    }

    /// Each column's term in its stored form, which is empty for NULL.
    pub fn terms(&self) -> impl Iterator<Item = &str> {
        terms_in(self.shown())
    }

    /// About what the row takes, with its place in a tree.
    pub fn memory(&self) -> usize {
        96 + self.bytes.len()
    }
}

/// What a query's rows are first sorted by.
#[inline]
pub(crate) fn lead_of(query: &SqlQuery) -> (&Expression, Direction) {
    match query.order.first() {
        Some(first) => (&first.expression, first.direction),
        None => (&query.columns[0].expression, Direction::default()),
    }
}

/// Makes rows in two steps, since most rows of a top k get no further than their lead.
#[derive(Default)]
pub(crate) struct RowWriter {
    buffer: Vec<u8>,
    times: TimeWriter,
}

impl RowWriter {
    pub fn begin(&mut self, lead: &Value, direction: Direction) {
        self.buffer.clear();
        lead.encode_for_sorting(direction, &mut self.buffer);
    }

    /// The lead of the row that has been begun.
    pub fn lead(&self) -> &[u8] {
        &self.buffer
    }

    pub fn complete(&mut self, query: &SqlQuery, figures: &impl Inputs, environment: &mut Environment) -> Row {
        let lead_len = self.buffer.len();
        for key in query.order.iter().skip(1) {
            key.expression
                .evaluate(figures, environment)
                .encode_for_sorting(key.direction, &mut self.buffer);
        }
        let values: Vec<_> = query
            .columns
            .iter()
            .map(|column| column.expression.evaluate(figures, environment))
            .collect();
        for value in &values {
            value.encode_for_sorting(Direction::default(), &mut self.buffer);
        }
        let key_len = self.buffer.len();
        for value in &values {
            write_term(&mut self.buffer, value, &mut self.times);
        }
        Row::new(&self.buffer, lead_len, key_len)
    }

    pub fn whole_row(&mut self, query: &SqlQuery, figures: &impl Inputs, environment: &mut Environment) -> Row {
        let (lead, direction) = lead_of(query);
        self.begin(&lead.evaluate(figures, environment), direction);
        self.complete(query, figures, environment)
    }
}

/// The terms that [`write_term`] has written.
pub(crate) fn terms_in(mut bytes: &[u8]) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (len, after) = bytes.split_first_chunk()?;
        let (term, after) = after.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        bytes = after;
        str::from_utf8(term).ok()
    })
}

/// Appends a column to the bytes of a row.
pub(crate) fn write_term(out: &mut Vec<u8>, value: &Value, times: &mut TimeWriter) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    match value {
        Value::Null => {}
        Value::Boolean(truth) => write_literal(out, &Datum::Boolean(*truth), times),
        Value::Number(number) => write_literal(out, &Datum::Number(*number), times),
        Value::Timestamp(time) => write_literal(out, &Datum::Timestamp(*time), times),
        Value::Double(_) => {
            out.extend_from_slice(b"#double ");
            value.write(out);
        }
        Value::Text(_) | Value::Cell(_) | Value::Hexagon(_) => {
            out.push(b'"');
            value.write(out);
        }
    }
    let len = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&len.to_le_bytes());
}

/// A row and how often it is there. In a list of changes, that is how many copies have come, or if negative, gone.
///
/// The count plays no part in the order.
#[derive(Clone)]
pub(crate) struct Copies {
    pub row: Row,
    pub count: i64,
}

impl Copies {
    pub fn negated(self) -> Copies {
        Copies {
            count: -self.count,
            ..self
        }
    }

    /// Changes as a share reports them.
    pub fn pack(changes: &[Copies]) -> Vec<u8> {
        let mut out = Vec::new();
        for Copies { row, count } in changes {
            out.extend_from_slice(&count.to_le_bytes());
            out.extend_from_slice(&row.key_len.to_le_bytes());
            out.extend_from_slice(&(row.bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(&row.bytes);
        }
        out
    }

    /// The rows have no lead, which only a worker uses.
    pub fn unpack(bytes: &[u8]) -> Result<Vec<Copies>, DecodeError> {
        let mut reader = Reader(bytes);
        let mut changes = Vec::new();
        while !reader.0.is_empty() {
            let count = i64::from_le_bytes(reader.array()?);
            let key_len = u32::from_le_bytes(reader.array()?) as usize;
            let len = u32::from_le_bytes(reader.array()?) as usize;
            let row = Row::new(reader.bytes(len)?, 0, key_len.min(len));
            changes.push(Copies { row, count });
        }
        Ok(changes)
    }
}

impl Ord for Copies {
    #[inline]
    fn cmp(&self, other: &Copies) -> Ordering {
        other.row.key().cmp(self.row.key())
    }
}

impl PartialOrd for Copies {
    #[inline]
    fn partial_cmp(&self, other: &Copies) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Copies {
    #[inline]
    fn eq(&self, other: &Copies) -> bool {
        self.row.key() == other.row.key()
    }
}

impl Eq for Copies {}
