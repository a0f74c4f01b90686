//! Median profit and empty taxis for each cell.

use crate::arrivals::Arrivals;
use crate::operator::Table;
use crate::ranking::Ranking;
use crate::slots::{Slot, Slots};
use crate::snapshot::{Expiry, Total};
use crate::window::SlidingWindow;
use crate::{Action, Candidate, Cell, RunningMedian};
use gridtide_model::{Cents, Millis, Position, Window, WindowSize};

/// An area with its entry in the table, but without its amounts.
const BYTES_PER_AREA: usize = size_of::<Area>() + 24;

#[derive(Default)]
struct Area {
    cell: Cell,
    empty_taxis: u32,
    /// The median of `profits`, doubled. Taxis come and go without touching the amounts themselves.
    doubled_median: Cents,
    /// 0 while it has no profit.
    latest_profit: Position,
    /// `latest_profit`, or 0 while the area has too few profits to be ranked.
    ranked_at: Position,
    profits: RunningMedian,
}

impl Area {
    #[inline(always)]
    fn candidate(&self, counts_taxis: bool) -> Candidate {
        Candidate::area(
            self.cell,
            self.doubled_median,
            if counts_taxis { self.empty_taxis } else { 1 },
            self.ranked_at,
        )
    }

    #[inline(always)]
    fn profits_changed(&mut self, latest: Position, min_trips: u64) {
        let median = self.profits.doubled();
        self.doubled_median = median.unwrap_or_default();
        self.latest_profit = if median.is_some() { latest } else { Position(0) };
        self.ranked_at = if self.profits.len() >= min_trips {
            latest
        } else {
            Position(0)
        };
    }
}

pub(crate) struct Areas {
    profit_window: Window,
    counts_taxis: bool,
    min_trips: u64,
    profits: SlidingWindow<(Slot, Cents)>,
    /// The empty taxis. There are none under a measure that does not count taxis.
    arrivals: Arrivals,
    areas: Slots<Cell, Area>,
    /// How many profits have ever entered the window.
    taken: u64,
    /// The memory that all areas' amounts took when it was last added up, and `taken` at that time.
    amount_bytes: usize,
    added_up_at: u64,
}

impl Areas {
    pub fn new(profit_window: Window, empty_window: Option<Window>, min_trips: u64) -> Areas {
        Areas {
            min_trips,
            profit_window,
            counts_taxis: empty_window.is_some(),
            profits: SlidingWindow::default(),
            arrivals: Arrivals::new(empty_window.unwrap_or(Window::All)),
            areas: Slots::default(),
            taken: 0,
            amount_bytes: 0,
            added_up_at: 0,
        }
    }

    #[inline(always)]
    fn slot(&mut self, cell: Cell) -> Slot {
        let is_spent = |area: &Area| area.empty_taxis == 0 && area.profits.is_empty();
        self.areas.find(
            cell,
            || Area {
                cell,
                ..Area::default()
            },
            is_spent,
        )
    }

    #[inline(always)]
    fn change(&mut self, slot: Slot, ranking: &mut Ranking, change: impl FnOnce(&mut Area)) {
        let area = self.areas.get_mut(slot);
        let counts_taxis = self.counts_taxis;
        let old = area.candidate(counts_taxis);
        change(area);
        ranking.update(old, area.candidate(counts_taxis));
    }
}

impl Table for Areas {
    #[inline]
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking) {
        let min_trips = self.min_trips;
        while let Some((slot, profit)) = self.profits.pop_before(self.profit_window.start(clock)) {
            self.change(slot, ranking, |area| {
                area.profits.remove(profit);
                area.profits_changed(area.latest_profit, min_trips);
            });
        }
        while let Some(slot) = self.arrivals.expire(clock) {
            self.change(slot, ranking, |area| area.empty_taxis -= 1);
        }
    }

    #[inline]
    fn apply(&mut self, action: Action, position: Position, clock: Millis, ranking: &mut Ranking) {
        match action {
            Action::Profit { cell, profit } => {
                let slot = self.slot(cell);
                let min_trips = self.min_trips;
                self.taken += 1;
                if self.profit_window != Window::All {
                    self.profits.push(clock, (slot, profit));
                }
                self.change(slot, ranking, |area| {
                    area.profits.insert(profit);
                    area.profits_changed(position, min_trips);
                });
            }
            Action::Arrive { cell } => {
                let slot = self.slot(cell);
                self.arrivals.arrive(clock, slot);
                self.change(slot, ranking, |area| area.empty_taxis += 1);
            }
            Action::Leave { arrival } => {
                if let Some(slot) = self.arrivals.leave(arrival) {
                    self.change(slot, ranking, |area| area.empty_taxis -= 1);
                }
            }
            Action::Expire | Action::Route { .. } => {}
        }
    }

    fn warm(&self, uses: usize) {
        self.arrivals.warm(uses);
        self.areas
            .warm(|area| area.profits.any() + u64::from(area.empty_taxis), uses);
    }

    fn capacity(&self) -> usize {
        self.areas.values().len()
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.areas.values().iter().map(|area| area.candidate(self.counts_taxis))
    }

    fn size(&mut self) -> WindowSize {
        let areas = self.areas.values();
        if self.taken - self.added_up_at >= areas.len() as u64 {
            // Which free slots are used again depends on a hash, so the room that they keep is not counted.
            let in_use = areas.iter().filter(|area| !area.profits.is_empty());
            self.amount_bytes = in_use.map(|area| area.profits.bytes()).sum();
            self.added_up_at = self.taken;
        }
        WindowSize {
            held: if self.profit_window == Window::All {
                self.taken
            } else {
                self.profits.len() as u64
            },
            taken: self.taken,
            bytes: self.profits.bytes() + self.arrivals.bytes() + areas.len() * BYTES_PER_AREA + self.amount_bytes,
        }
    }

    fn totals(&self) -> impl Iterator<Item = Total> {
        self.areas.values().iter().flat_map(|area| {
            area.profits.counts().map(|(profit, trips)| Total {
                cell: area.cell,
                value: profit.0,
                trips,
                latest: area.latest_profit,
            })
        })
    }

    fn expiries(&self) -> impl Iterator<Item = Expiry> {
        self.profits.iter().map(|(time, (slot, profit))| Expiry {
            time: *time,
            cell: self.areas.get(*slot).cell,
            value: profit.0,
        })
    }

    fn restore_totals(&mut self, totals: &[Total], ranking: &mut Ranking) {
        let min_trips = self.min_trips;
        for of_area in totals.chunk_by(|one, next| one.cell == next.cell) {
            let slot = self.slot(of_area[0].cell);
            self.change(slot, ranking, |area| {
                for total in of_area {
                    area.profits.insert_many(Cents(total.value), total.trips);
                }
                area.profits_changed(of_area[0].latest, min_trips);
            });
        }
        self.taken += totals.iter().map(|total| total.trips).sum::<u64>();
    }

    fn restore_expiry(&mut self, expiry: Expiry) {
        let slot = self.slot(expiry.cell);
        self.profits.push(expiry.time, (slot, Cents(expiry.value)));
    }

    fn sort_window(&mut self) {
        self.profits.sort();
    }
}
