//! What ingest tells a worker.

use crate::{Cell, zone_names};
use gridtide_model::columns::{DecodeError, Reader, put_len, put_slice};
use gridtide_model::{Cause, MISSING, Millis, Position};

/// What one round of one query brings one worker, with a row for each event that concerns it. [`MISSING`] stands where an
/// event has no such effect on this worker. A row that has none only moves the clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Updates {
    pub(crate) positions: Vec<i64>,
    /// The event's pickup time, which a result names.
    pub(crate) pickups: Vec<i64>,
    /// The event's time, which is the stream's clock.
    pub(crate) times: Vec<i64>,
    /// The cell in which the event's route begins or its profit counts.
    pub(crate) cells: Vec<i64>,
    /// The cell in which that route ends, or that profit in cents.
    pub(crate) values: Vec<i64>,
    /// The cell in which the event's taxi becomes empty. A worker numbers its arrivals from 0. This column and the next have
    /// no rows if the query does not count taxis.
    pub(crate) arrivals: Vec<i64>,
    /// The number of the taxi's last arrival, which it has now left.
    pub(crate) departures: Vec<i64>,
}

impl Updates {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// How many routes, profits and moves of taxis there are.
    pub fn effects(&self) -> usize {
        let count = |column: &Vec<i64>| column.iter().filter(|value| **value != MISSING).count();
        [&self.cells, &self.arrivals, &self.departures].map(count).iter().sum()
    }

    #[inline]
    pub(crate) fn cause(&self, row: usize) -> Cause {
        Cause {
            position: Position(self.positions[row] as u64),
            pickup: Millis(self.pickups[row]),
            time: Millis(self.times[row]),
        }
    }

    /// Adds an event, to the updates of a query that does not count taxis.
    pub fn push_route(&mut self, cause: Cause, route: Option<[Cell; 2]>) {
        let [from, to] = route.map_or([MISSING; 2], |cells| cells.map(|cell| cell.0 as i64));
        let values = [cause.position.0 as i64, cause.pickup.0, cause.time.0, from, to];
        for (column, value) in self.columns_mut().into_iter().zip(values) {
            column.push(value);
        }
    }

    pub(crate) fn append(&mut self, mut later: Updates) {
        if self.is_empty() {
            *self = later;
            return;
        }
        for (column, more) in self.columns_mut().into_iter().zip(later.columns_mut()) {
            column.append(more);
        }
    }

    fn columns_mut(&mut self) -> [&mut Vec<i64>; 7] {
        let Updates {
            positions,
            pickups,
            times,
            cells,
            values,
            arrivals,
            departures,
        } = self;
        [positions, pickups, times, cells, values, arrivals, departures]
    }

    /// Two tables of [`gridtide_model::columns`], of which the second is about taxis.
    pub fn pack(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(128 + 24 * self.len());
        let of_trips = [&self.positions, &self.pickups, &self.times, &self.cells, &self.values];
        for table in [&of_trips[..], &[&self.arrivals, &self.departures]] {
            put_len(&mut out, table[0].len());
            for column in table {
                put_slice(&mut out, column);
            }
        }
        // A value that is no cell has no name.
        let cells = [&self.cells, &self.values, &self.arrivals].into_iter().flatten();
        zone_names::append(&mut out, cells.map(|cell| Cell(*cell as u64)));
        out
    }

    pub fn unpack(bytes: &[u8]) -> Result<Updates, DecodeError> {
        let mut reader = Reader(bytes);
        let (rows, [positions, pickups, times, cells, values]) = reader.table()?;
        let (taxi_rows, [arrivals, departures]) = reader.table()?;
        if taxi_rows != 0 && taxi_rows != rows {
            return Err(DecodeError::new("its columns differ in length"));
        }
        zone_names::learn(reader)?;
        Ok(Updates {
            positions,
            pickups,
            times,
            cells,
            values,
            arrivals,
            departures,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_cells_and_times_near_and_far_come_back() {
        let mut updates = Updates::default();
        for (number, pickup) in (0..).zip([5, 6, -7, i64::MIN, -(1 << 31), 1 << 40, 5]) {
            let cause = Cause {
                position: Position(9 + number),
                pickup: Millis(pickup),
                time: Millis(5 + ((number as i64) << 29)),
            };
            updates.push_route(
                cause,
                (number != 3).then_some([Cell(number << 40), Cell((1 << 62) - 1 - number)]),
            );
        }
        let packed = updates.pack();
        assert_eq!(Updates::unpack(&packed), Ok(updates));
        assert!((0..packed.len()).all(|end| Updates::unpack(&packed[..end]).is_err()));
    }
}
