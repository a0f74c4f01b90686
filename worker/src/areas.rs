//! Median profit and empty taxis for each cell.

use crate::operator::Table;
use crate::ranking::Ranking;
use gridtide_engine::{Action, Candidate, Cell, Cents, Millis, Position, RunningMedian, SlidingWindow, Window};
use hashbrown::HashMap;

#[derive(Default)]
struct Area {
    profits: RunningMedian,
    /// The median of `profits`, doubled. Taxis come and go without touching the amounts themselves.
    doubled_median: Option<Cents>,
    latest_profit: Position,
    empty_taxis: u32,
}

impl Area {
    #[inline]
    fn candidate(&self, cell: Cell, counts_taxis: bool) -> Option<Candidate> {
        let divisor = if counts_taxis { self.empty_taxis } else { 1 };
        let median = self.doubled_median.filter(|_| divisor > 0)?;
        Some(Candidate::area(cell, median, divisor, self.latest_profit))
    }
}

pub(crate) struct Areas {
    profit_window: Window,
    /// None where taxis do not count.
    empty_window: Option<Window>,
    profits: SlidingWindow<(Cell, Cents)>,
    /// Where each taxi became empty, or None once it has left.
    arrivals: SlidingWindow<Option<Cell>>,
    areas: HashMap<u32, Area>,
}

impl Areas {
    pub fn new(profit_window: Window, empty_window: Option<Window>) -> Areas {
        let (profits, arrivals) = Default::default();
        Areas { profit_window, empty_window, profits, arrivals, areas: HashMap::new() }
    }

    #[inline]
    fn change(&mut self, cell: Cell, ranking: &mut Ranking, change: impl FnOnce(&mut Area)) {
        let counts_taxis = self.empty_window.is_some();
        let area = self.areas.entry(cell.to_bits()).or_default();
        let old = area.candidate(cell, counts_taxis);
        change(area);
        ranking.update(old, area.candidate(cell, counts_taxis));
        if area.empty_taxis == 0 && area.doubled_median.is_none() {
            self.areas.remove(&cell.to_bits());
        }
    }
}

impl Table for Areas {
    #[inline]
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking) {
        while let Some((cell, profit)) = self.profits.pop_before(self.profit_window.start(clock)) {
            self.change(cell, ranking, |area| {
                area.profits.remove(profit);
                area.doubled_median = area.profits.doubled();
            });
        }
        // Unlike a profit, a taxi stops counting when it is exactly as old as its window.
        let start = self.empty_window.map_or(Millis::NEVER, |window| window.start(clock) + Millis(1));
        while let Some(arrival) = self.arrivals.pop_before(start) {
            if let Some(cell) = arrival {
                self.change(cell, ranking, |area| area.empty_taxis -= 1);
            }
        }
    }

    #[inline]
    fn apply(&mut self, action: Action, position: Position, clock: Millis, ranking: &mut Ranking) {
        match action {
            Action::Profit { cell, profit } => {
                if self.profit_window != Window::All {
                    self.profits.push(clock, (cell, profit));
                }
                self.change(cell, ranking, |area| {
                    area.profits.insert(profit);
                    area.doubled_median = area.profits.doubled();
                    area.latest_profit = position;
                });
            }
            Action::Arrive { cell } => {
                self.arrivals.push(clock, Some(cell));
                self.change(cell, ranking, |area| area.empty_taxis += 1);
            }
            Action::Leave { arrival } => {
                if let Some(cell) = self.arrivals.get_mut(arrival).and_then(Option::take) {
                    self.change(cell, ranking, |area| area.empty_taxis -= 1);
                }
                while self.arrivals.pop_oldest_if(Option::is_none).is_some() {}
            }
            Action::Advance { .. } | Action::Route { .. } => {}
        }
    }

    fn capacity(&self) -> usize {
        self.areas.capacity()
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.areas.iter().filter_map(|(cell, area)| area.candidate(Cell::from_bits(*cell), self.empty_window.is_some()))
    }
}
