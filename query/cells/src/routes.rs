//! Trips for each route.

use crate::operator::Table;
use crate::ranking::Ranking;
use crate::slots::{Slot, Slots};
use crate::snapshot::{Expiry, Total};
use crate::window::SlidingWindow;
use crate::{Candidate, Cell, Floor, Updates};
use gridtide_model::{MISSING, Millis, Position, Window, WindowSize};
use std::ops::Range;

/// A route's two cells as one number, which is hashed and compared at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route(u128);

impl Route {
    #[inline(always)]
    fn new(from: i64, to: i64) -> Route {
        Route(u128::from(from as u64) << 64 | u128::from(to as u64))
    }

    #[inline(always)]
    fn cells(self) -> [Cell; 2] {
        [Cell((self.0 >> 64) as u64), Cell(self.0 as u64)]
    }
}

/// Ordered as its candidate is.
#[derive(Clone, Copy, Default)]
struct Count {
    trips: u64,
    latest: Position,
}

impl Count {
    /// Whether it ranks at or above a route's candidate. It takes no branch.
    #[inline(always)]
    fn reaches(self, threshold: &Candidate) -> bool {
        self.trips + u64::from(self.latest >= threshold.latest) > threshold.amount
    }
}

pub(crate) struct Routes {
    window: Window,
    min_trips: u64,
    trips: SlidingWindow<Slot>,
    counts: Slots<Route, Count>,
    /// For each of the rows that are being processed, the slot of its route.
    slots: Vec<Slot>,
    /// How many trips have ever entered the window.
    taken: u64,
}

impl Routes {
    pub fn new(window: Window, min_trips: u64) -> Routes {
        Routes {
            window,
            min_trips: min_trips.max(1),
            trips: SlidingWindow::default(),
            counts: Slots::new(Count::default()),
            slots: Vec::new(),
            taken: 0,
        }
    }

    #[inline]
    fn candidate(&self, slot: Slot, count: Count) -> Candidate {
        let [from, to] = self.counts.key(slot).cells();
        // A route with too few trips has no latest trip, and so is not ranked.
        let latest = if count.trips >= self.min_trips {
            count.latest
        } else {
            Position(0)
        };
        Candidate::route(from, to, count.trips, latest)
    }

    /// Tells the ranking that a route's count was `old` until now.
    #[inline(never)]
    fn rank(&self, slot: Slot, old: Count, ranking: &mut Ranking) {
        ranking.update(self.candidate(slot, old), self.candidate(slot, *self.counts.get(slot)));
    }
}

impl Table for Routes {
    fn prepare(&mut self, updates: &Updates, rows: Range<usize>) {
        self.counts.sweep_if_due(|count| count.trips == 0);
        let routes = updates.cells[rows.clone()].iter().zip(&updates.values[rows]);
        self.slots.clear();
        self.slots
            .extend(routes.map(|(from, to)| self.counts.find(Route::new(*from, *to))));
    }

    #[inline(always)]
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking) {
        let start = self.window.start(clock);
        while let Some(slot) = self.trips.pop_before(start) {
            let count = self.counts.get_mut(slot);
            let old = *count;
            count.trips -= 1;
            if old.reaches(ranking.threshold()) {
                self.rank(slot, old, ranking);
            }
        }
    }

    #[inline(always)]
    fn apply(&mut self, updates: &Updates, row: usize, prepared: usize, ranking: &mut Ranking) {
        if updates.cells[row] == MISSING {
            return;
        }
        let slot = self.slots[prepared];
        let count = self.counts.get_mut(slot);
        let old = *count;
        *count = Count {
            trips: old.trips + 1,
            latest: Position(updates.positions[row] as u64),
        };
        if count.reaches(ranking.threshold()) {
            self.rank(slot, old, ranking);
        }
        self.taken += 1;
        if self.window != Window::All {
            self.trips.push(Millis(updates.times[row]), slot);
        }
    }

    fn capacity(&self) -> usize {
        self.counts.len()
    }

    fn candidates_from(&mut self, floor: Floor) -> Vec<Candidate> {
        let enough = self.counts.iter().filter(|(_, count)| count.trips >= floor.0.max(1));
        enough.map(|(slot, count)| self.candidate(slot, *count)).collect()
    }

    fn size(&mut self) -> WindowSize {
        WindowSize {
            held: if self.window == Window::All {
                self.taken
            } else {
                self.trips.len() as u64
            },
            taken: self.taken,
            bytes: self.trips.bytes() + self.counts.bytes(),
        }
    }

    fn totals(&self) -> impl Iterator<Item = Total> {
        let in_use = self.counts.iter().filter(|(_, count)| count.trips > 0);
        in_use.map(|(slot, count)| {
            let [from, to] = self.counts.key(slot).cells();
            Total {
                cell: from,
                value: to.0 as i64,
                trips: count.trips,
                latest: count.latest,
            }
        })
    }

    fn expiries(&self) -> impl Iterator<Item = Expiry> {
        self.trips.iter().map(|(time, slot)| {
            let [from, to] = self.counts.key(*slot).cells();
            Expiry {
                time: *time,
                cell: from,
                value: to.0 as i64,
            }
        })
    }

    fn restore_totals(&mut self, totals: &[Total], ranking: &mut Ranking) {
        for total in totals {
            let slot = self.counts.find(Route::new(total.cell.0 as i64, total.value));
            *self.counts.get_mut(slot) = Count {
                trips: total.trips,
                latest: total.latest,
            };
            self.rank(slot, Count::default(), ranking);
            self.taken += total.trips;
        }
    }

    fn restore_expiry(&mut self, expiry: Expiry) {
        let slot = self.counts.find(Route::new(expiry.cell.0 as i64, expiry.value));
        self.trips.push(expiry.time, slot);
    }

    fn sort_window(&mut self) {
        self.trips.sort();
    }
}
