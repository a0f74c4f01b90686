//! Median profit and empty taxis for each cell.

use crate::operator::Table;
use crate::ranking::Ranking;
use gridtide_engine::{
    Action, Candidate, Cell, Cents, Millis, Position, RunningMedian, SlidingWindow, Window, make_room,
};
use hashbrown::HashMap;

#[derive(Default)]
struct Area {
    profits: RunningMedian,
    /// The median of `profits`, doubled. Taxis come and go without touching the amounts themselves.
    doubled_median: Cents,
    /// 0 while it has no profit.
    latest_profit: Position,
    empty_taxis: u32,
}

impl Area {
    #[inline(always)]
    fn candidate(&self, cell: Cell, counts_taxis: bool) -> Candidate {
        Candidate::area(cell, self.doubled_median, if counts_taxis { self.empty_taxis } else { 1 }, self.latest_profit)
    }

    #[inline]
    fn profits_changed(&mut self, latest: Position) {
        (self.doubled_median, self.latest_profit) =
            self.profits.doubled().map_or_else(Default::default, |median| (median, latest));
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

    #[inline(always)]
    fn change(&mut self, cell: Cell, ranking: &mut Ranking, change: impl FnOnce(&mut Area)) {
        let counts_taxis = self.empty_window.is_some();
        make_room(&mut self.areas, |area| area.empty_taxis == 0 && area.profits.is_empty());
        let area = self.areas.entry(cell.to_bits()).or_default();
        let old = area.candidate(cell, counts_taxis);
        change(area);
        ranking.update(old, area.candidate(cell, counts_taxis));
    }
}

impl Table for Areas {
    #[inline]
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking) {
        while let Some((cell, profit)) = self.profits.pop_before(self.profit_window.start(clock)) {
            self.change(cell, ranking, |area| {
                area.profits.remove(profit);
                area.profits_changed(area.latest_profit);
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
                    area.profits_changed(position);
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
                // With no end to the window, nothing else would ever free them.
                if self.empty_window == Some(Window::All) {
                    while self.arrivals.pop_oldest_if(Option::is_none).is_some() {}
                }
            }
            Action::Advance { .. } | Action::Route { .. } => {}
        }
    }

    fn capacity(&self) -> usize {
        self.areas.capacity()
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.areas.iter().map(|(cell, area)| area.candidate(Cell::from_bits(*cell), self.empty_window.is_some()))
    }
}
