//! Divides the updates of one query among its workers.
//!
//! A worker gets the events that have an effect on its shards. It also hears when the clock moves, if something of its own
//! expires with that.

use crate::timetable::{Timetable, Workers};
use crate::{CellQuery, Measure, Updates};
use gridtide_model::{MISSING, Millis, Position, Window};
use std::hint::select_unpredictable;

/// Stands for the worker of an effect that an event does not have.
pub(crate) const NOBODY: u16 = u16::MAX;

/// For each event, the index of the worker of each of its effects.
#[derive(Default)]
pub(crate) struct Recipients {
    pub of_cells: Vec<u16>,
    pub of_arrivals: Vec<u16>,
    pub of_departures: Vec<u16>,
}

pub(crate) struct Distributor {
    clock: Millis,
    /// Of the routes or profits, and of the empty taxis.
    trip_times: Timetable,
    taxi_times: Timetable,
    /// The position up to which the workers have trips from snapshots, until `trip_times` knows of those.
    pub unlisted_through: Option<Position>,
}

#[inline(always)]
fn only(worker: u16) -> Workers {
    select_unpredictable(worker == NOBODY, Workers::default(), Workers::only(worker.into()))
}

impl Distributor {
    pub fn new(query: &CellQuery) -> Distributor {
        let (Measure::Trips { window: trip_window }
        | Measure::Profit {
            profit_window: trip_window,
        }
        | Measure::Profitability {
            profit_window: trip_window,
            ..
        }) = query.measure;
        // Unlike a trip, a taxi stops counting when it is exactly as old as its window.
        let taxi_window = match query.taxi_window() {
            Some(Window::Last(length)) => Window::Last(length - Millis(1)),
            Some(Window::All) | None => Window::All,
        };
        Distributor {
            clock: Millis::NEVER,
            trip_times: Timetable::new(trip_window),
            taxi_times: Timetable::new(taxi_window),
            unlisted_through: None,
        }
    }

    /// Adds to each worker's updates what concerns it of `all`.
    pub fn distribute(&mut self, all: &Updates, recipients: &Recipients, round: &mut [Updates]) {
        let concerned = self.concerned_workers(all, recipients);
        let mut rows = vec![0; all.len() + 1];
        for (worker, own) in round.iter_mut().enumerate() {
            // Each row is written, and kept only if it concerns the worker. That takes no branch.
            let mut count = 0;
            for (row, workers) in concerned.iter().enumerate() {
                rows[count] = row as u32;
                count += usize::from(workers.has(worker));
            }
            add_rows(own, worker as u16, &rows[..count], all, recipients);
        }
    }

    fn concerned_workers(&mut self, all: &Updates, recipients: &Recipients) -> Vec<Workers> {
        let mut concerned = Vec::with_capacity(all.len());
        for (row, (time, of_cell)) in all.times.iter().zip(&recipients.of_cells).enumerate() {
            let mut workers = Workers::default();
            if Millis(*time) != self.clock {
                workers = self.move_clock(Millis(*time), all.cause(row).position);
            }
            workers.include(only(*of_cell));
            self.trip_times.latest.include(only(*of_cell));
            if let Some(of_arrival) = recipients.of_arrivals.get(row) {
                workers.include(only(*of_arrival));
                workers.include(only(recipients.of_departures[row]));
                self.taxi_times.latest.include(only(*of_arrival));
            }
            concerned.push(workers);
        }
        concerned
    }

    /// Sets the clock to an event's time, and returns the workers on which something may expire with that.
    #[inline]
    fn move_clock(&mut self, time: Millis, position: Position) -> Workers {
        let before = std::mem::replace(&mut self.clock, time);
        if self.unlisted_through.take_if(|through| position > *through).is_some() {
            self.trip_times.assume_items_through(time);
        }
        let mut due = self.trip_times.advance(before, time);
        due.include(self.taxi_times.advance(before, time));
        due
    }
}

/// Copies some rows of `all`, without the effects that are other workers'.
fn add_rows(own: &mut Updates, worker: u16, rows: &[u32], all: &Updates, recipients: &Recipients) {
    for (column, values) in [
        (&mut own.positions, &all.positions),
        (&mut own.pickups, &all.pickups),
        (&mut own.times, &all.times),
    ] {
        column.extend(rows.iter().map(|row| values[*row as usize]));
    }
    let effects = [
        (&mut own.cells, &all.cells, &recipients.of_cells),
        (&mut own.values, &all.values, &recipients.of_cells),
        (&mut own.arrivals, &all.arrivals, &recipients.of_arrivals),
        (&mut own.departures, &all.departures, &recipients.of_departures),
    ];
    for (column, values, workers) in effects.into_iter().filter(|(_, values, _)| !values.is_empty()) {
        let own_value = |row: usize| select_unpredictable(workers[row] == worker, values[row], MISSING);
        column.extend(rows.iter().map(|row| own_value(*row as usize)));
    }
}
