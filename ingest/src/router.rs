//! From accepted trips to updates for the workers that own their cells.
//!
//! A trip touches up to three cells: its route or profit goes to its pickup cell, its taxi becomes empty in the
//! dropoff cell, and that taxi stops being empty wherever it was. Every worker also hears when the clock moves.

use crate::taxis::{Stand, Taxis};
use gridtide_engine::{
    Action, Cell, CellQuery, Cents, MISSING, Measure, Millis, Number, Point, Position, SHARDS, Shard, Text, TripBatch,
    Update,
};
use std::ops::Range;

/// Routes one query's trips, under one placement. Its workers must start with it and get all that it produces.
pub struct Router {
    query: CellQuery,
    owners: [usize; SHARDS],
    clock: Millis,
    taxis: Taxis,
    /// For each worker.
    arrivals: Vec<u64>,
    load: [u64; SHARDS],
}

impl Router {
    /// `owners` gives each shard's worker, from 0 and below `workers`.
    pub fn new(query: &CellQuery, owners: [usize; SHARDS], workers: usize) -> Router {
        Router {
            query: query.clone(),
            owners,
            clock: Millis::NEVER,
            taxis: Taxis::default(),
            arrivals: vec![0; workers],
            load: [0; SHARDS],
        }
    }

    /// The updates for each shard since this was last called.
    pub fn take_load(&mut self) -> [u64; SHARDS] {
        std::mem::replace(&mut self.load, [0; SHARDS])
    }

    /// An empty list of updates for each worker, with room for about `trips` trips.
    pub fn new_round(&self, trips: usize) -> Vec<Vec<Update>> {
        let per_trip = if matches!(self.query.measure, Measure::Profitability { .. }) { 3 } else { 1 };
        let room = trips * per_trip / self.arrivals.len() + trips / 2;
        self.arrivals.iter().map(|_| Vec::with_capacity(room)).collect()
    }

    /// Adds the updates for `rows` of `trips` to each worker's list. Row 0 of `trips` has the position after `after`.
    pub fn route(&mut self, trips: &TripBatch, after: Position, rows: Range<usize>, round: &mut [Vec<Update>]) {
        use Number::*;
        let columns =
            [PickupTime, DropoffTime, PickupLongitude, PickupLatitude, DropoffLongitude, DropoffLatitude, Fare, Tip];
        let [pickups, times, from_x, from_y, to_x, to_y, fares, tips] =
            columns.map(|column| &trips.numbers(column)[..rows.end]);
        let (grid, within, measure) = (self.query.grid, self.query.within, self.query.measure);
        let is_ranked = |cell: Cell| within.is_none_or(|rectangle| rectangle.contains(cell));
        for row in rows {
            let update =
                |action: Action| Update { position: after.after(row + 1), pickup: Millis(pickups[row]), action };
            let time = Millis(times[row]);
            if time != self.clock {
                self.clock = time;
                round.iter_mut().for_each(|updates| updates.push(update(Action::Advance { time })));
            }
            let from = grid.locate(Point { longitude: from_x[row], latitude: from_y[row] });
            let Some((from, to)) = from.zip(grid.locate(Point { longitude: to_x[row], latitude: to_y[row] })) else {
                continue;
            };
            let at_pickup = match measure {
                Measure::Trips { .. } => Some(Action::Route { from, to }),
                _ => profit(fares[row], tips[row]).map(|profit| Action::Profit { cell: from, profit }),
            };
            if let Some(action) = at_pickup.filter(|_| is_ranked(from)) {
                self.send(Shard::of(from), update(action), round);
            }
            if let Measure::Profitability { empty_window, .. } = measure {
                let stand = is_ranked(to).then(|| self.next_stand(Shard::of(to)));
                if let Some(left) =
                    self.taxis.relocate(trips.text(Text::Medallion, row), stand, empty_window.start(time))
                {
                    self.send(left.shard(), update(Action::Leave { arrival: left.arrival() }), round);
                }
                if let Some(stand) = stand {
                    self.send(stand.shard(), update(Action::Arrive { cell: to }), round);
                }
            }
        }
    }

    #[inline]
    fn send(&mut self, shard: Shard, update: Update, round: &mut [Vec<Update>]) {
        self.load[shard.index()] += 1;
        round[self.owners[shard.index()]].push(update);
    }

    #[inline]
    fn next_stand(&mut self, shard: Shard) -> Stand {
        let arrivals = &mut self.arrivals[self.owners[shard.index()]];
        *arrivals += 1;
        Stand::new(shard, *arrivals - 1, self.clock)
    }
}

/// Fare and tip, if the trip counts towards a median.
#[inline]
fn profit(fare: i64, tip: i64) -> Option<Cents> {
    let tip = if tip == MISSING { 0 } else { tip };
    Some(Cents(fare.saturating_add(tip))).filter(|profit| profit.0 >= 0)
}
