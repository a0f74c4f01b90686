//! From accepted trips to updates for the workers that own their cells.
//!
//! A trip touches up to three cells: its route or profit goes to its pickup cell, its taxi becomes empty in the
//! dropoff cell, and that taxi stops being empty wherever it was. A worker also hears when the clock moves, if
//! something of its own expires with that.

use crate::expression::FilterState;
use crate::taxis::{Stand, Taxis};
use crate::timetable::{Timetable, Workers};
use crate::{Action, Cell, CellQuery, Ends, Measure, SHARDS, Shard, Update, locate_ends};
use gridtide_model::{Cause, Cents, EventBatch, MISSING, Millis, Number, Position, Text, Trip, Trips, Window};
use std::borrow::Cow;
use std::ops::Range;

/// Routes one query's trips, under one placement. Its workers must start with it and get all that it produces.
pub struct Router {
    query: CellQuery,
    filter: Option<FilterState>,
    owners: [usize; SHARDS],
    clock: Millis,
    /// Of the routes or profits, and of the empty taxis.
    trip_times: Timetable,
    taxi_times: Timetable,
    taxis: Taxis,
    /// The workers have the trips up to here from snapshots, and lack only the taxis of those trips.
    restored_through: Position,
    /// Set until `trip_times` knows of the trips in those snapshots.
    lacks_restored_times: bool,
    /// How many arrivals each worker has been sent.
    arrivals: Vec<u64>,
    load: [u64; SHARDS],
}

impl Router {
    /// `owners` gives each shard's worker, from 0 and below `workers`.
    pub fn new(query: &CellQuery, owners: [usize; SHARDS], workers: usize) -> Router {
        let territory = query.grid.map(|grid| grid.territory());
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
        Router {
            query: query.clone(),
            filter: query.filter.as_ref().map(|filter| FilterState::new(filter, territory)),
            owners,
            clock: Millis::NEVER,
            trip_times: Timetable::new(trip_window),
            taxi_times: Timetable::new(taxi_window),
            taxis: Taxis::default(),
            restored_through: Position(0),
            lacks_restored_times: false,
            arrivals: vec![0; workers],
            load: [0; SHARDS],
        }
    }

    /// For workers that have restored snapshots of the trips up to `position`.
    pub fn resuming_after(self, position: Position) -> Router {
        Router {
            restored_through: position,
            lacks_restored_times: position > Position(0),
            ..self
        }
    }

    /// The updates for each shard since this was last called.
    pub fn take_load(&mut self) -> [u64; SHARDS] {
        std::mem::replace(&mut self.load, [0; SHARDS])
    }

    /// An empty list of updates for each worker, with room for about `trips` trips.
    pub fn new_round(&self, trips: usize) -> Vec<Vec<Update>> {
        let per_trip = if self.query.taxi_window().is_some() { 3 } else { 1 };
        let room = trips * per_trip / self.arrivals.len() + trips / 4;
        self.arrivals.iter().map(|_| Vec::with_capacity(room)).collect()
    }

    /// Adds the updates for `rows` of `events` to each worker's list. Row 0 of `events` has the position after `after`.
    pub fn route(&mut self, events: &EventBatch, after: Position, rows: Range<usize>, round: &mut [Vec<Update>]) {
        let ends = locate_ends(self.query.grid.as_ref(), events, rows.clone());
        self.route_located(events, after, rows, &ends, round);
    }

    /// Like [`Router::route`], for a caller that has the `ends` of those rows in this router's grid.
    pub fn route_located(
        &mut self,
        events: &EventBatch,
        after: Position,
        rows: Range<usize>,
        ends: &[Ends],
        round: &mut [Vec<Update>],
    ) {
        let trips = &Trips::of(events);
        // Short loops let the processor work on many trips at once, where one long one would wait on each.
        let mut ends = Cow::Borrowed(ends);
        if let Some(filter) = &mut self.filter {
            filter.apply(events, rows.clone(), ends.to_mut());
        }
        let moves = self.move_taxis(trips, rows.clone(), &ends);
        let [pickups, times, fares, tips] = [Number::PickupTime, Number::DropoffTime, Number::Fare, Number::Tip]
            .map(|column| &trips.numbers(column)[rows.clone()]);
        for (index, ends) in ends.iter().enumerate() {
            let time = Millis(times[index]);
            let position = after.after(rows.start + index + 1);
            let pickup = Trip::pickup_or(pickups[index], time);
            let cause = Cause { position, pickup, time };
            let update = |action: Action| Update::new(cause, action);
            if time != self.clock {
                let due = self.move_clock(cause);
                due.for_each(round.len(), |worker| round[worker].push(update(Action::Expire)));
            }
            let Some((from, to)) = *ends else { continue };
            let at_pickup = match self.query.measure {
                Measure::Trips { .. } => Some(Action::Route { from, to }),
                Measure::Profitability { .. } | Measure::Profit { .. } => {
                    profit(fares[index], tips[index]).map(|profit| Action::Profit { cell: from, profit })
                }
            };
            if let Some(action) = at_pickup
                && position > self.restored_through
                && self.is_ranked(from)
            {
                self.send(Shard::of(from), update(action), round);
                self.trip_times.latest.insert(self.owner(Shard::of(from)));
            }
            if let Some(left) = moves.get(index) {
                if let Some(left) = left {
                    self.send(
                        left.shard(),
                        update(Action::Leave {
                            arrival: left.arrival(),
                        }),
                        round,
                    );
                }
                if self.is_ranked(to) {
                    self.send(Shard::of(to), update(Action::Arrive { cell: to }), round);
                    self.taxi_times.latest.insert(self.owner(Shard::of(to)));
                }
            }
        }
    }

    /// Sets the clock to an event's time, and returns the workers on which something may expire with that.
    #[inline]
    fn move_clock(&mut self, event: Cause) -> Workers {
        let before = std::mem::replace(&mut self.clock, event.time);
        if self.lacks_restored_times && event.position > self.restored_through {
            self.lacks_restored_times = false;
            self.trip_times.assume_items_through(event.time);
        }
        let mut due = self.trip_times.advance(before, event.time);
        due.include(self.taxi_times.advance(before, event.time));
        due
    }

    /// For each trip, where its taxi stops being empty. Nothing at all if the query does not count taxis.
    fn move_taxis(&mut self, trips: &Trips, rows: Range<usize>, ends: &[Ends]) -> Vec<Option<Stand>> {
        let Some(empty_window) = self.query.taxi_window() else {
            return Vec::new();
        };
        self.taxis.warm(rows.len());
        let relocate = |(row, ends): (usize, &Ends)| {
            let (time, (_, to)) = (trips.events().time(row), (*ends)?);
            let stand = self.is_ranked(to).then(|| self.next_stand(Shard::of(to), time));
            self.taxis
                .relocate(trips.text(Text::Medallion, row), stand, empty_window.start(time))
        };
        rows.zip(ends).map(relocate).collect()
    }

    #[inline]
    fn is_ranked(&self, cell: Cell) -> bool {
        self.query
            .within
            .is_none_or(|within| within.contains(cell, self.query.grid.as_ref()))
    }

    #[inline]
    fn owner(&self, shard: Shard) -> usize {
        self.owners[shard.index()]
    }

    #[inline]
    fn send(&mut self, shard: Shard, update: Update, round: &mut [Vec<Update>]) {
        self.load[shard.index()] += 1;
        round[self.owner(shard)].push(update);
    }

    #[inline]
    fn next_stand(&mut self, shard: Shard, since: Millis) -> Stand {
        let arrivals = &mut self.arrivals[self.owners[shard.index()]];
        *arrivals += 1;
        Stand::new(shard, *arrivals - 1, since)
    }
}

/// Fare and tip, if the trip counts towards a median.
#[inline]
fn profit(fare: i64, tip: i64) -> Option<Cents> {
    let tip = if tip == MISSING { 0 } else { tip };
    Some(Cents(fare.saturating_add(tip))).filter(|profit| profit.0 >= 0)
}
