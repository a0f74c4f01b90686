//! What a query emits.

use crate::{Candidate, Cell, zone_names};
use gridtide_model::columns::{DecodeError, Reader, put_column, put_len};
use gridtide_model::{Cause, Millis, Position};

const FORMAT_VERSION: u8 = 1;

/// A query's top k after an event that changed it.
#[derive(Clone, Debug, Default)]
pub struct QueryResult {
    pub cause: Cause,
    /// When the event was read, in microseconds since 1970. It measures delay and decides nothing.
    pub read_at_micros: i64,
    /// Best first.
    pub rows: Vec<Candidate>,
}

impl QueryResult {
    /// Whether `rows` would show the same as this result.
    pub fn shows<'a>(&self, mut rows: impl Iterator<Item = &'a Candidate>) -> bool {
        self.rows
            .iter()
            .all(|shown| rows.next().is_some_and(|row| row.looks_like(shown)))
            && rows.next().is_none()
    }

    /// Encodes what results show, as columns.
    pub fn pack(results: &[&QueryResult]) -> Vec<u8> {
        let heads: [fn(&&QueryResult) -> i64; 5] = [
            |result| result.cause.position.0 as i64,
            |result| result.cause.pickup.0,
            |result| result.cause.time.0,
            |result| result.read_at_micros,
            |result| result.rows.len() as i64,
        ];
        let mut out = vec![FORMAT_VERSION];
        put_len(&mut out, results.len());
        for column in heads {
            put_column(&mut out, results.iter().map(column));
        }
        let rows: Vec<&Candidate> = results.iter().flat_map(|result| &result.rows).collect();
        put_len(&mut out, rows.len());
        put_column(&mut out, rows.iter().map(|row| row.cell.0 as i64));
        put_column(&mut out, rows.iter().map(|row| row.destination.0 as i64));
        put_column(&mut out, rows.iter().map(|row| row.amount as i64));
        put_column(&mut out, rows.iter().map(|row| row.divisor.into()));
        zone_names::append(&mut out, rows.iter().flat_map(|row| row.cells()));
        out
    }

    pub fn unpack(bytes: &[u8]) -> Result<Vec<QueryResult>, DecodeError> {
        let mut reader = Reader(bytes);
        reader.version(FORMAT_VERSION)?;
        let (results, [position, pickup, time, read_at, lengths]) = reader.table()?;
        let (rows, [cell, destination, amount, divisor]) = reader.table()?;
        let mut rows = (0..rows).map(|row| Candidate {
            cell: Cell(cell[row] as u64),
            destination: Cell(destination[row] as u64),
            amount: amount[row] as u64,
            divisor: (divisor[row] as u32).max(1),
            latest: Position(0),
        });
        let result = |index: usize| QueryResult {
            cause: Cause {
                position: Position(position[index] as u64),
                pickup: Millis(pickup[index]),
                time: Millis(time[index]),
            },
            read_at_micros: read_at[index],
            rows: rows.by_ref().take(lengths[index] as usize).collect(),
        };
        zone_names::learn(reader)?;
        Ok((0..results).map(result).collect())
    }

    /// As [`QueryResult::pack`], with what it takes to go on ranking the rows.
    pub fn pack_in_full(results: &[&QueryResult]) -> Vec<u8> {
        let rows = Vec::from_iter(results.iter().flat_map(|result| &result.rows));
        let mut out = Vec::new();
        put_len(&mut out, rows.len());
        put_column(&mut out, rows.iter().map(|row| row.latest.0 as i64));
        put_column(&mut out, rows.iter().map(|row| i64::from(row.divisor == 0)));
        out.extend(QueryResult::pack(results));
        out
    }

    pub fn unpack_in_full(bytes: &[u8]) -> Result<Vec<QueryResult>, DecodeError> {
        let mut reader = Reader(bytes);
        let (_, [latest, has_no_score]) = reader.table()?;
        let mut results = QueryResult::unpack(reader.0)?;
        let rows = results.iter_mut().flat_map(|result| &mut result.rows);
        for ((row, latest), has_no_score) in rows.zip(latest).zip(has_no_score) {
            row.latest = Position(latest as u64);
            if has_no_score != 0 {
                row.divisor = 0;
            }
        }
        Ok(results)
    }
}

impl PartialEq for QueryResult {
    fn eq(&self, other: &QueryResult) -> bool {
        self.cause == other.cause && self.shows(other.rows.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_packed_in_full_keeps_freshness_and_an_area_without_taxis() {
        let area = |taxis, latest| Candidate::area(Cell(7), gridtide_model::Cents(900), taxis, Position(latest));
        let result = QueryResult {
            rows: vec![area(3, 41), area(0, 17)],
            ..QueryResult::default()
        };
        let unpacked = QueryResult::unpack_in_full(&QueryResult::pack_in_full(&[&result])).unwrap();
        assert_eq!(format!("{unpacked:?}"), format!("{:?}", [result]));
    }
}
