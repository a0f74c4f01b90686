//! Trips for each route.

use crate::operator::Table;
use crate::ranking::Ranking;
use crate::snapshot::{Expiry, Total};
use crate::window::SlidingWindow;
use crate::{Action, Candidate, Cell, make_room};
use gridtide_model::{Millis, Position, Window, WindowSize};
use hashbrown::HashMap;

/// A route's entry in the table, which is about two thirds full.
const BYTES_PER_ROUTE: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    from: Cell,
    to: Cell,
}

#[derive(Default)]
struct Count {
    trips: u64,
    latest: Position,
}

impl Route {
    /// The route in a row of a snapshot.
    fn restored(from: Cell, value: i64) -> Route {
        Route {
            from,
            to: Cell(value as u64),
        }
    }

    #[inline]
    fn candidate(self, count: &Count, min_trips: u64) -> Candidate {
        // A route with too few trips has no latest trip, and so is not ranked. The product says so without a branch.
        let latest = Position(count.latest.0 * u64::from(count.trips >= min_trips));
        Candidate::route(self.from, self.to, count.trips, latest)
    }
}

pub(crate) struct Routes {
    window: Window,
    min_trips: u64,
    trips: SlidingWindow<Route>,
    counts: HashMap<Route, Count>,
    /// How many trips have ever entered the window.
    taken: u64,
}

impl Routes {
    pub fn new(window: Window, min_trips: u64) -> Routes {
        Routes {
            window,
            min_trips,
            trips: SlidingWindow::default(),
            counts: HashMap::new(),
            taken: 0,
        }
    }
}

impl Table for Routes {
    #[inline]
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking) {
        while let Some(route) = self.trips.pop_before(self.window.start(clock)) {
            let count = self.counts.get_mut(&route).expect("a trip in the window is counted");
            let old = route.candidate(count, self.min_trips);
            count.trips -= 1;
            ranking.update(old, route.candidate(count, self.min_trips));
        }
    }

    #[inline]
    fn apply(&mut self, action: Action, position: Position, clock: Millis, ranking: &mut Ranking) {
        let Action::Route { from, to } = action else { return };
        let route = Route { from, to };
        make_room(&mut self.counts, |count| count.trips == 0);
        let count = self.counts.entry(route).or_default();
        let old = route.candidate(count, self.min_trips);
        *count = Count {
            trips: count.trips + 1,
            latest: position,
        };
        ranking.update(old, route.candidate(count, self.min_trips));
        self.taken += 1;
        if self.window != Window::All {
            self.trips.push(clock, route);
        }
    }

    fn warm(&self, uses: usize) {
        crate::warm(self.counts.values().map(|count| count.trips), uses);
    }

    fn capacity(&self) -> usize {
        self.counts.capacity()
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.counts
            .iter()
            .map(|(route, count)| route.candidate(count, self.min_trips))
    }

    fn size(&mut self) -> WindowSize {
        WindowSize {
            held: if self.window == Window::All {
                self.taken
            } else {
                self.trips.len() as u64
            },
            taken: self.taken,
            bytes: self.trips.bytes() + self.counts.len() * BYTES_PER_ROUTE,
        }
    }

    fn totals(&self) -> impl Iterator<Item = Total> {
        let in_use = self.counts.iter().filter(|(_, count)| count.trips > 0);
        in_use.map(|(route, count)| Total {
            cell: route.from,
            value: route.to.0 as i64,
            trips: count.trips,
            latest: count.latest,
        })
    }

    fn expiries(&self) -> impl Iterator<Item = Expiry> {
        self.trips.iter().map(|(time, route)| Expiry {
            time: *time,
            cell: route.from,
            value: route.to.0 as i64,
        })
    }

    fn restore_totals(&mut self, totals: &[Total], ranking: &mut Ranking) {
        for total in totals {
            let route = Route::restored(total.cell, total.value);
            let count = Count {
                trips: total.trips,
                latest: total.latest,
            };
            ranking.update(
                route.candidate(&Count::default(), self.min_trips),
                route.candidate(&count, self.min_trips),
            );
            self.counts.insert(route, count);
            self.taken += total.trips;
        }
    }

    fn restore_expiry(&mut self, expiry: Expiry) {
        self.trips.push(expiry.time, Route::restored(expiry.cell, expiry.value));
    }

    fn sort_window(&mut self) {
        self.trips.sort();
    }
}
