//! From accepted trips to updates for the workers that own their cells.
//!
//! A trip touches up to three cells: its route or profit goes to its pickup cell, its taxi becomes empty in the
//! dropoff cell, and that taxi stops being empty wherever it was. Each of those is worked out for all trips in a loop of its
//! own. Short loops let the processor work on many trips at once, where one long one would wait on each.

use crate::distributor::{Distributor, NOBODY, Recipients};
use crate::expression::FilterState;
use crate::taxis::{Stand, Taxis};
use crate::{Cell, CellQuery, Ends, Measure, SHARDS, Shard, Updates, locate_ends};
use gridtide_model::{EventBatch, MISSING, Millis, Number, Position, Text, Trip, Trips, Window};
use gridtide_vectors::Processor;
use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

/// Routes one query's trips, under one placement. Its workers must start with it and get all that it produces.
pub struct Router {
    query: CellQuery,
    filter: Option<FilterState>,
    owners: [u16; SHARDS],
    distributor: Distributor,
    taxis: Taxis,
    /// The workers have the trips up to here from snapshots, and lack only the taxis of those trips.
    restored_through: Position,
    /// How many arrivals each worker has been sent.
    arrivals: Vec<u64>,
    /// None unless it is [counted](Router::counting_load).
    load: Option<Box<[u64; SHARDS]>>,
}

impl Router {
    /// `owners` gives each shard's worker, from 0 and below `workers`.
    pub fn new(query: &CellQuery, owners: [usize; SHARDS], workers: usize) -> Router {
        let territory = query.grid.map(|grid| grid.territory());
        Router {
            query: query.clone(),
            filter: query.filter.as_ref().map(|filter| FilterState::new(filter, territory)),
            owners: owners.map(|owner| owner as u16),
            distributor: Distributor::new(query),
            taxis: Taxis::default(),
            restored_through: Position(0),
            arrivals: vec![0; workers],
            load: None,
        }
    }

    /// For workers that have restored snapshots of the trips up to `position`.
    pub fn resuming_after(mut self, position: Position) -> Router {
        self.restored_through = position;
        self.distributor.unlisted_through = (position > Position(0)).then_some(position);
        self
    }

    /// For a caller of [`Router::take_load`].
    pub fn counting_load(self) -> Router {
        Router {
            load: Some(Box::new([0; SHARDS])),
            ..self
        }
    }

    /// The routes, profits and moves of taxis for each shard since this was last called.
    pub fn take_load(&mut self) -> [u64; SHARDS] {
        self.load
            .as_deref_mut()
            .map_or([0; SHARDS], |load| std::mem::replace(load, [0; SHARDS]))
    }

    /// Empty updates for each worker.
    pub fn new_round(&self) -> Vec<Updates> {
        vec![Updates::default(); self.arrivals.len()]
    }

    /// Adds the updates for `rows` of `events` to each worker's. Row 0 of `events` has the position after `after`.
    pub fn route(&mut self, events: &EventBatch, after: Position, rows: Range<usize>, round: &mut [Updates]) {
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
        round: &mut [Updates],
    ) {
        let trips = &Trips::of(events);
        let mut ends = Cow::Borrowed(ends);
        if let Some(filter) = &mut self.filter {
            filter.apply(events, rows.clone(), ends.to_mut());
        }
        let mut all = Processor::default().vectorise(
            #[inline(always)]
            || effects_of(self.query.measure, trips, after, rows.clone(), &ends),
        );
        let restored = self.restored_through.events_since(after.after(rows.start)) as usize;
        all.cells[..restored.min(rows.len())].fill(MISSING);
        self.leave_out_unranked(&mut all);
        let departure_shards = match self.query.taxi_window() {
            Some(window) => self.move_taxis(&mut all, window, trips, rows, &ends),
            None => Vec::new(),
        };

        // Nearly every event then concerns the one worker.
        let sends_all = round.len() == 1 && self.filter.is_none() && self.query.within.is_none();
        if !sends_all || self.load.is_some() {
            let shard_of = |cell: &i64| Shard::of(Cell(*cell as u64));
            let recipients = Recipients {
                of_cells: self.recipients(&all.cells, all.cells.iter().map(shard_of)),
                of_arrivals: self.recipients(&all.arrivals, all.arrivals.iter().map(shard_of)),
                of_departures: self.recipients(&all.departures, departure_shards.into_iter()),
            };
            if !sends_all {
                return self.distributor.distribute(&all, &recipients, round);
            }
        }
        round[0].append(all);
    }

    /// Drops the effects on cells that the query does not rank.
    fn leave_out_unranked(&self, all: &mut Updates) {
        let Some(within) = self.query.within else { return };
        for cell in all.cells.iter_mut().chain(&mut all.arrivals) {
            if *cell != MISSING && !within.contains(Cell(*cell as u64), self.query.grid.as_ref()) {
                *cell = MISSING;
            }
        }
    }

    /// Fills in where each trip's taxi stops being empty, and returns the shards of those places.
    fn move_taxis(
        &mut self,
        all: &mut Updates,
        window: Window,
        trips: &Trips,
        rows: Range<usize>,
        ends: &[Ends],
    ) -> Vec<Shard> {
        let mut moves = Vec::with_capacity(rows.len());
        let mut stands = Vec::with_capacity(rows.len());
        for (index, ends) in ends.iter().enumerate().filter(|(_, ends)| ends.are_inside()) {
            moves.push(index);
            stands.push(match all.arrivals[index] {
                MISSING => Stand::NOWHERE,
                _ => self.next_stand(Shard::of(ends.to), Millis(all.times[index])),
            });
        }
        // Most taxis are out of the cache, and in a loop of their own the look-ups overlap.
        let medallions = Vec::from_iter(
            moves
                .iter()
                .map(|index| trips.text(Text::Medallion, rows.start + index)),
        );
        self.taxis.relocate(&medallions, &mut stands);

        all.departures = vec![MISSING; rows.len()];
        let mut shards = vec![Shard(0); rows.len()];
        for (index, left) in moves.into_iter().zip(stands) {
            let still_counts = left.since > window.start(Millis(all.times[index]));
            all.departures[index] = select_unpredictable(still_counts, left.arrival() as i64, MISSING);
            shards[index] = left.shard();
        }
        if let Some(time) = all.times.last() {
            self.taxis.forget_idle(window.start(Millis(*time)));
        }
        shards
    }

    #[inline(always)]
    fn next_stand(&mut self, shard: Shard, since: Millis) -> Stand {
        let arrivals = &mut self.arrivals[usize::from(self.owners[shard.index()])];
        *arrivals += 1;
        Stand::new(shard, *arrivals - 1, since)
    }

    /// The worker for each of a column's effects, which counts towards the load of its shard.
    fn recipients(&mut self, effects: &[i64], shards: impl Iterator<Item = Shard>) -> Vec<u16> {
        let mut uncounted = [0; SHARDS];
        let load = self.load.as_deref_mut().unwrap_or(&mut uncounted);
        let recipient = |(effect, shard): (&i64, Shard)| {
            load[shard.index()] += u64::from(*effect != MISSING);
            select_unpredictable(*effect == MISSING, NOBODY, self.owners[shard.index()])
        };
        effects.iter().zip(shards).map(recipient).collect()
    }
}

/// A column that has a value for each pair of `one` and `other`.
#[inline(always)]
fn column_of<A: Copy, B: Copy>(one: &[A], other: &[B], value: impl Fn(A, B) -> i64) -> Vec<i64> {
    let mut column = vec![0; one.len()];
    for (own, (one, other)) in column.iter_mut().zip(one.iter().zip(other)) {
        *own = value(*one, *other);
    }
    column
}

/// What some trips do on all workers together, but for the places that their taxis leave.
#[inline(always)]
fn effects_of(measure: Measure, trips: &Trips, after: Position, rows: Range<usize>, ends: &[Ends]) -> Updates {
    let [pickups, times, fares, tips] = [Number::PickupTime, Number::DropoffTime, Number::Fare, Number::Tip]
        .map(|column| &trips.numbers(column)[rows.clone()]);
    let or_missing = |cell: Cell| if cell == Cell::NONE { MISSING } else { cell.0 as i64 };
    let mut all = Updates {
        positions: (after.0 as i64 + rows.start as i64 + 1..).take(rows.len()).collect(),
        pickups: column_of(pickups, times, |pickup, time| Trip::pickup_or(pickup, Millis(time)).0),
        times: times.to_vec(),
        ..Updates::default()
    };
    if let Measure::Trips { .. } = measure {
        all.cells = column_of(ends, ends, |ends, _| or_missing(ends.from));
        all.values = column_of(ends, ends, |ends, _| or_missing(ends.to));
        return all;
    }
    all.values = column_of(fares, tips, profit);
    all.cells = column_of(ends, &all.values, |ends, profit| {
        if profit == MISSING {
            MISSING
        } else {
            or_missing(ends.from)
        }
    });
    if let Measure::Profitability { .. } = measure {
        all.arrivals = column_of(ends, ends, |ends, _| or_missing(ends.to));
    }
    all
}

/// Fare and tip, if the trip counts towards a median.
#[inline(always)]
fn profit(fare: i64, tip: i64) -> i64 {
    let profit = fare.wrapping_add(if tip == MISSING { 0 } else { tip });
    if (fare == MISSING) | (profit < 0) {
        MISSING
    } else {
        profit
    }
}
