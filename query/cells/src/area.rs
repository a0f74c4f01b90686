//! What is known of one area without its median.

use crate::Floor;
use gridtide_model::{Cents, Position};

/// The sum of an area's profits is exact while each is below this.
pub(crate) const HUGE_PROFIT: Cents = Cents(1 << 30);

#[derive(Clone, Copy, Default)]
pub(crate) struct Area {
    pub profit_sum: u64,
    pub profits: u64,
    /// The trip of the latest profit.
    pub latest: Position,
    /// The tag of that profit in its window, from which the others are linked.
    pub newest: u32,
    /// Always 1 under a measure that does not count taxis.
    pub empty_taxis: u32,
    /// Whether its median is kept up to date.
    pub is_tracked: bool,
}

impl Area {
    /// False if it has no score, or surely one below `floor`. It takes no branch.
    ///
    /// Half of the profits are at least the median and none is negative, so the median is at most twice their mean.
    #[inline(always)]
    pub fn may_reach(&self, floor: Floor) -> bool {
        let weight = self.profits.wrapping_mul(self.empty_taxis.into());
        let most_doubled = u128::from(self.profit_sum.wrapping_mul(4));
        (weight != 0) & (most_doubled >= u128::from(floor.0) * u128::from(weight))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Candidate, Cell, RunningMedian};
    use rand::{RngExt, SeedableRng};

    #[test]
    fn an_area_may_reach_every_floor_that_admits_it() {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(1);
        let mut ruled_out = 0;
        for _ in 0..5000 {
            let mut area = Area {
                empty_taxis: rng.random_range(1..4),
                ..Area::default()
            };
            let mut median = RunningMedian::default();
            for _ in 0..rng.random_range(1..6) {
                let profit = [0, 0, 1, 100, 100][rng.random_range(0..5)];
                median.insert(Cents(profit));
                area.profit_sum += profit as u64;
                area.profits += 1;
            }
            let candidate = Candidate::area(Cell(1), median.doubled().unwrap(), area.empty_taxis, Position(1));
            let floor = Floor(rng.random_range(0..210));
            assert!(area.may_reach(floor) || !floor.admits(&candidate));
            ruled_out += usize::from(!area.may_reach(floor));
        }
        assert!(ruled_out > 1000, "{ruled_out}");
    }
}
