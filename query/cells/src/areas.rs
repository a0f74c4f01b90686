//! Median profit and empty taxis for each cell.
//!
//! Most areas are far from the top, and a sum and a count show that. Only an area that may reach the ranking is *tracked*: its
//! profits are then gathered from the window, and its median is kept up to date until it has been out of reach for a while.

use crate::area::{Area, HUGE_PROFIT};
use crate::arrivals::Arrivals;
use crate::operator::Table;
use crate::ranking::Ranking;
use crate::slots::{Slot, Slots};
use crate::snapshot::{Expiry, Total};
use crate::window::SlidingWindow;
use crate::{Candidate, Cell, Floor, RunningMedian, Updates};
use gridtide_model::{Cents, MISSING, Millis, Position, Window, WindowSize};
use itertools::Either;
use std::ops::Range;

struct Profit {
    slot: Slot,
    /// The tag of the profit before it in the same area, if that area had one.
    previous: u32,
    amount: Cents,
}

/// What is kept of a tracked area besides.
#[derive(Default)]
struct Tracked {
    profits: RunningMedian,
    /// As the ranking last heard of it.
    candidate: Option<Candidate>,
    /// How often it has changed since it was last within reach.
    idle_changes: u64,
}

/// What has happened to an area's profits.
#[derive(Clone, Copy)]
enum Step {
    Neither,
    Gained(Cents),
    Lost(Cents),
}

pub(crate) struct Areas {
    profit_window: Window,
    counts_taxis: bool,
    min_trips: u64,
    /// Empty if nothing leaves the window. Every area is then always tracked.
    profits: SlidingWindow<Profit>,
    /// The empty taxis. There are none under a measure that does not count taxis.
    arrivals: Arrivals,
    areas: Slots<Cell, Area>,
    /// Indexed by slot.
    tracked: Vec<Tracked>,
    /// True until a profit has come that sums cannot take. From then on no area is ruled out.
    are_sums_exact: bool,
    /// For each of the rows that are being processed, the slots of its profit and its arrival.
    slots: [Vec<Slot>; 2],
    /// How many profits have ever entered the window.
    taken: u64,
    /// The memory that the tracked areas' amounts took when it was last added up, and `taken` at that time.
    amount_bytes: usize,
    added_up_at: u64,
}

impl Areas {
    pub fn new(profit_window: Window, empty_window: Option<Window>, min_trips: u64) -> Areas {
        let blank = Area {
            empty_taxis: empty_window.is_none().into(),
            is_tracked: profit_window == Window::All,
            ..Area::default()
        };
        Areas {
            min_trips: min_trips.max(1),
            profit_window,
            counts_taxis: empty_window.is_some(),
            profits: SlidingWindow::default(),
            arrivals: Arrivals::new(empty_window.unwrap_or(Window::All)),
            areas: Slots::new(blank),
            tracked: Vec::new(),
            are_sums_exact: true,
            slots: Default::default(),
            taken: 0,
            amount_bytes: 0,
            added_up_at: 0,
        }
    }

    #[inline(always)]
    fn may_reach(&self, area: &Area, floor: Floor) -> bool {
        area.may_reach(if self.are_sums_exact { floor } else { Floor::NONE })
    }

    /// Changes an area's figures, and tells the ranking if that may matter to it.
    #[inline(always)]
    fn change(&mut self, slot: Slot, step: Step, ranking: &mut Ranking, change: impl FnOnce(&mut Area)) {
        change(self.areas.get_mut(slot));
        let area = self.areas.get(slot);
        // One branch that is seldom taken costs far less than two.
        if area.is_tracked | self.may_reach(area, ranking.floor()) {
            self.rank(slot, step, ranking);
        }
    }

    #[inline(never)]
    fn rank(&mut self, slot: Slot, step: Step, ranking: &mut Ranking) {
        let area = *self.areas.get(slot);
        let profits = &mut self.tracked[slot.index()].profits;
        match step {
            _ if !area.is_tracked => self.track(slot),
            Step::Neither => {}
            Step::Gained(amount) => profits.insert(amount),
            Step::Lost(amount) => profits.remove(amount),
        }
        self.report(slot, ranking);
        let is_within_reach = self.may_reach(&area, ranking.floor());
        let tracked = &mut self.tracked[slot.index()];
        tracked.idle_changes = if is_within_reach { 0 } else { tracked.idle_changes + 1 };
        // By now, tracking has cost about as much as it would to begin again.
        if 2 * tracked.idle_changes > area.profits && self.profit_window != Window::All {
            tracked.profits.clear();
            tracked.candidate = None;
            self.areas.get_mut(slot).is_tracked = false;
        }
    }

    fn track(&mut self, slot: Slot) {
        let area = self.areas.get_mut(slot);
        area.is_tracked = true;
        let tracked = &mut self.tracked[slot.index()];
        tracked.idle_changes = 0;
        for amount in amounts_of(area, &self.profits) {
            tracked.profits.insert(amount);
        }
    }

    /// The candidate of a tracked area.
    #[inline(always)]
    fn candidate(&self, slot: Slot) -> Candidate {
        let area = self.areas.get(slot);
        let doubled_median = self.tracked[slot.index()].profits.doubled().unwrap_or_default();
        // An area with too few profits has no latest trip, and so is not ranked.
        let latest = if area.profits >= self.min_trips {
            area.latest
        } else {
            Position(0)
        };
        Candidate::area(self.areas.key(slot), doubled_median, area.empty_taxis, latest)
    }

    /// Tells the ranking of a tracked area's new figures.
    #[inline(always)]
    fn report(&mut self, slot: Slot, ranking: &mut Ranking) {
        let new = self.candidate(slot);
        let old = self.tracked[slot.index()].candidate.replace(new);
        ranking.update(
            old.unwrap_or(Candidate {
                latest: Position(0),
                ..new
            }),
            new,
        );
    }

    #[inline(always)]
    fn add_profit(&mut self, slot: Slot, amount: Cents, time: Millis, position: Position, ranking: &mut Ranking) {
        self.taken += 1;
        self.heed_size_of(amount);
        let newest = self.profits.next_tag();
        if self.profit_window != Window::All {
            let previous = self.areas.get(slot).newest;
            self.profits.push(time, Profit { slot, previous, amount });
        }
        self.change(slot, Step::Gained(amount), ranking, |area| {
            area.profit_sum = area.profit_sum.wrapping_add(amount.0 as u64);
            area.profits += 1;
            area.latest = position;
            area.newest = newest;
        });
    }

    #[inline(always)]
    fn heed_size_of(&mut self, profit: Cents) {
        if profit.0 >= HUGE_PROFIT.0 {
            self.are_sums_exact = false;
        }
    }

    fn slot_of(&mut self, cell: Cell) -> Slot {
        let slot = self.areas.find(cell);
        self.tracked.resize_with(self.areas.len(), Tracked::default);
        slot
    }
}

/// An area's profits in the window, newest first.
#[inline]
fn amounts_of(area: &Area, window: &SlidingWindow<Profit>) -> impl Iterator<Item = Cents> {
    let mut tag = area.newest;
    (0..area.profits).map(move |_| {
        let profit = window.by_tag(tag);
        tag = profit.previous;
        profit.amount
    })
}

impl Table for Areas {
    fn prepare(&mut self, updates: &Updates, rows: Range<usize>) {
        let without_taxis = u32::from(!self.counts_taxis);
        // A spent area has nothing in `tracked` that would matter to the next one in its slot.
        self.areas
            .sweep_if_due(|area| area.profits == 0 && area.empty_taxis == without_taxis);
        for (slots, cells) in self.slots.iter_mut().zip([&updates.cells, &updates.arrivals]) {
            let cells = cells.get(rows.clone()).unwrap_or_default();
            slots.clear();
            slots.extend(cells.iter().map(|cell| self.areas.find(Cell(*cell as u64))));
        }
        self.tracked.resize_with(self.areas.len(), Tracked::default);
    }

    #[inline(always)]
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking) {
        let start = self.profit_window.start(clock);
        while let Some(Profit { slot, amount, .. }) = self.profits.pop_before(start) {
            self.change(slot, Step::Lost(amount), ranking, |area| {
                area.profit_sum = area.profit_sum.wrapping_sub(amount.0 as u64);
                area.profits -= 1;
            });
        }
        while let Some(slot) = self.arrivals.expire(clock) {
            self.change(slot, Step::Neither, ranking, |area| area.empty_taxis -= 1);
        }
    }

    #[inline(always)]
    fn apply(&mut self, updates: &Updates, row: usize, prepared: usize, ranking: &mut Ranking) {
        let time = Millis(updates.times[row]);
        if updates.cells[row] != MISSING {
            let position = Position(updates.positions[row] as u64);
            self.add_profit(
                self.slots[0][prepared],
                Cents(updates.values[row]),
                time,
                position,
                ranking,
            );
        }
        let Some((departure, arrival)) = updates.departures.get(row).zip(updates.arrivals.get(row)) else {
            return;
        };
        if let Some(slot) = self.arrivals.leave(*departure as u64) {
            self.change(slot, Step::Neither, ranking, |area| area.empty_taxis -= 1);
        }
        if *arrival != MISSING {
            let slot = self.slots[1][prepared];
            self.arrivals.arrive(time, slot);
            self.change(slot, Step::Neither, ranking, |area| area.empty_taxis += 1);
        }
    }

    fn capacity(&self) -> usize {
        self.areas.len()
    }

    fn candidates_from(&mut self, floor: Floor) -> Vec<Candidate> {
        let within_reach = self.areas.iter().filter(|(_, area)| self.may_reach(area, floor));
        let slots = Vec::from_iter(within_reach.map(|(slot, _)| slot));
        let mut candidates = Vec::with_capacity(slots.len());
        for slot in slots {
            if !self.areas.get(slot).is_tracked {
                self.track(slot);
            }
            let candidate = self.candidate(slot);
            self.tracked[slot.index()].candidate = Some(candidate);
            candidates.push(candidate);
        }
        candidates
    }

    fn size(&mut self) -> WindowSize {
        if self.taken - self.added_up_at >= self.areas.len() as u64 {
            self.amount_bytes = self.tracked.iter().map(|tracked| tracked.profits.bytes()).sum();
            self.added_up_at = self.taken;
        }
        let of_areas = self.areas.bytes() + size_of_val(&self.tracked[..]) + self.amount_bytes;
        WindowSize {
            held: if self.profit_window == Window::All {
                self.taken
            } else {
                self.profits.len() as u64
            },
            taken: self.taken,
            bytes: self.profits.bytes() + self.arrivals.bytes() + of_areas,
        }
    }

    fn totals(&self) -> impl Iterator<Item = Total> {
        self.areas.iter().flat_map(move |(slot, area)| {
            let counts = if area.is_tracked {
                Either::Left(self.tracked[slot.index()].profits.counts())
            } else {
                Either::Right(amounts_of(area, &self.profits).map(|amount| (amount, 1)))
            };
            counts.map(move |(profit, trips)| Total {
                cell: self.areas.key(slot),
                value: profit.0,
                trips,
                latest: area.latest,
            })
        })
    }

    fn expiries(&self) -> impl Iterator<Item = Expiry> {
        self.profits.iter().map(|(time, profit)| Expiry {
            time: *time,
            cell: self.areas.key(profit.slot),
            value: profit.amount.0,
        })
    }

    /// Each restored area is tracked, since its profits are not linked yet.
    fn restore_totals(&mut self, totals: &[Total], ranking: &mut Ranking) {
        for of_area in totals.chunk_by(|one, next| one.cell == next.cell) {
            let slot = self.slot_of(of_area[0].cell);
            for total in of_area {
                self.heed_size_of(Cents(total.value));
                self.tracked[slot.index()]
                    .profits
                    .insert_many(Cents(total.value), total.trips);
                let area = self.areas.get_mut(slot);
                area.profit_sum = area
                    .profit_sum
                    .wrapping_add((total.value as u64).wrapping_mul(total.trips));
                area.profits += total.trips;
                area.latest = total.latest;
                area.is_tracked = true;
                self.taken += total.trips;
            }
            self.report(slot, ranking);
        }
    }

    fn restore_expiry(&mut self, expiry: Expiry) {
        let profit = Profit {
            slot: self.slot_of(expiry.cell),
            previous: 0,
            amount: Cents(expiry.value),
        };
        self.profits.push(expiry.time, profit);
    }

    fn sort_window(&mut self) {
        self.profits.sort();
        for (tag, profit) in self.profits.tagged_mut() {
            profit.previous = std::mem::replace(&mut self.areas.get_mut(profit.slot).newest, tag);
        }
    }
}
