//! What ingest tells a worker.

use crate::columns::{DecodeError, Reader, put_column, put_len};
use crate::{Cell, Cents, Millis, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The stream's clock moves to `time`. Every worker hears of it, since its windows expire on others' events.
    Advance {
        time: Millis,
    },
    Route {
        from: Cell,
        to: Cell,
    },
    Profit {
        cell: Cell,
        profit: Cents,
    },
    /// A taxi becomes empty in `cell`. A worker numbers its arrivals from 0.
    Arrive {
        cell: Cell,
    },
    /// The taxi of that arrival has made another trip.
    Leave {
        arrival: u64,
    },
}

/// One effect of the event at `position` on one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    pub position: Position,
    /// The event's pickup time, which a result names. Its dropoff time is the clock.
    pub pickup: Millis,
    pub action: Action,
}

const KINDS: usize = 5;

impl Update {
    /// Encodes updates as columns. Each kind of action has its own column of values, which keeps them narrow.
    pub fn pack(updates: &[Update]) -> Vec<u8> {
        let mut out = Vec::with_capacity(128 + updates.len() * 14);
        put_len(&mut out, updates.len());
        put_column(&mut out, updates.iter().map(|update| update.position.0 as i64));
        put_column(&mut out, updates.iter().map(|update| update.pickup.0));
        let mut cells = Vec::with_capacity(updates.len());
        let mut values = [const { Vec::new() }; KINDS];
        for update in updates {
            let (kind, cell, value) = match update.action {
                Action::Advance { time } => (0, Cell::default(), time.0),
                Action::Route { from, to } => (1, from, to.to_bits().into()),
                Action::Profit { cell, profit } => (2, cell, profit.0),
                Action::Arrive { cell } => (3, cell, 0),
                Action::Leave { arrival } => (4, Cell::default(), arrival as i64),
            };
            out.push(kind);
            cells.push(cell.to_bits());
            values[usize::from(kind)].push(value);
        }
        put_column(&mut out, cells.iter().map(|bits| i64::from(*bits)));
        for column in values {
            put_len(&mut out, column.len());
            put_column(&mut out, column.iter().copied());
        }
        out
    }

    pub fn unpack(bytes: &[u8]) -> Result<Vec<Update>, DecodeError> {
        let mut reader = Reader(bytes);
        let (rows, [positions, pickups]) = reader.table()?;
        let kinds = reader.bytes(rows)?;
        let cells = reader.column(rows)?;
        let mut values = Vec::with_capacity(KINDS);
        for _ in 0..KINDS {
            let len = reader.len()?;
            values.push(reader.column(len)?.into_iter());
        }
        let mut updates = Vec::with_capacity(rows);
        for row in 0..rows {
            let value = values.get_mut(usize::from(kinds[row])).and_then(Iterator::next);
            let value = value.ok_or_else(|| DecodeError::new("an update has no value"))?;
            let cell = Cell::from_bits(cells[row] as u32);
            let action = match kinds[row] {
                0 => Action::Advance { time: Millis(value) },
                1 => Action::Route { from: cell, to: Cell::from_bits(value as u32) },
                2 => Action::Profit { cell, profit: Cents(value) },
                3 => Action::Arrive { cell },
                _ => Action::Leave { arrival: value as u64 },
            };
            updates.push(Update { position: Position(positions[row] as u64), pickup: Millis(pickups[row]), action });
        }
        reader.finish().map(|()| updates)
    }
}
