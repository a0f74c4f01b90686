//! Finds a worker's best candidates for one query.
//!
//! Most routes and areas never come near the top, and a change to one of those costs one comparison. The best are on a
//! [`Shortlist`], which is trimmed when it grows and refilled when fewer than k are left. Refilling looks at every
//! candidate. Where there are many, it keeps the next best in a range tree as a reserve, and so lasts for a fixed share
//! of that many changes.

use crate::shortlist::{LOWEST, Shortlist};
use crate::{Candidate, Change, Floor, RangeTree};
use gridtide_model::{Cause, Position};

/// One candidate in this many is kept in the reserve.
const RESERVE_SHARE: usize = 256;
/// A shortlist is trimmed and refilled to k and a slack, which is k too, but at least this.
const LEAST_SLACK: usize = 8;

/// A route with no trips and an area with no profit have no latest trip. An area with no empty taxi has no score.
#[inline(always)]
fn is_ranked(candidate: &Candidate) -> bool {
    (candidate.latest != Position(0)) & (candidate.divisor != 0)
}

/// The candidates that one event has changed. A gap in the data can expire millions of trips of a few routes at once, so
/// from time to time only the last figures of each are kept.
#[derive(Default)]
struct Changed {
    candidates: Vec<Candidate>,
    /// How many there were after they were last thinned out.
    distinct: usize,
}

impl Changed {
    /// With fewer candidates, thinning out is not worth its cost.
    const FEW: usize = 1024;

    fn push(&mut self, candidate: Candidate) {
        self.candidates.push(candidate);
        if self.candidates.len() >= Changed::FEW.max(2 * self.distinct) {
            self.thin_out();
        }
    }

    fn thin_out(&mut self) {
        let key = |candidate: &Candidate| (candidate.cell, candidate.destination);
        // The sort is stable, so the latest figures of each come first, and stay.
        self.candidates.reverse();
        self.candidates.sort_by_key(key);
        self.candidates.dedup_by_key(|candidate| key(candidate));
        self.distinct = self.candidates.len();
    }

    fn drain(&mut self) -> impl Iterator<Item = Candidate> {
        if self.distinct > 0 {
            self.thin_out();
            self.distinct = 0;
        }
        self.candidates.drain(..)
    }
}

/// For a worker that is to report every candidate that changes, in place of its best.
#[derive(Default)]
struct AllChanges {
    of_event: Changed,
    changes: Vec<Change>,
}

pub(crate) struct Ranking {
    k: usize,
    shortlist: Shortlist,
    /// The ranked candidates from `threshold` up that are not on the shortlist.
    reserve: RangeTree<Candidate>,
    threshold: Candidate,
    /// The highest that admits the threshold.
    floor: Floor,
    is_touched: bool,
    all_changes: Option<AllChanges>,
}

impl Ranking {
    pub fn new(k: usize) -> Ranking {
        Ranking {
            k,
            shortlist: Shortlist::new(),
            reserve: RangeTree::default(),
            threshold: LOWEST,
            floor: Floor::NONE,
            is_touched: false,
            all_changes: None,
        }
    }

    pub fn of_all_changes() -> Ranking {
        Ranking {
            all_changes: Some(AllChanges::default()),
            ..Ranking::new(1)
        }
    }

    /// No change matters that is below this before and after.
    #[inline(always)]
    pub fn threshold(&self) -> &Candidate {
        &self.threshold
    }

    /// As [`Ranking::threshold`], and a little lower.
    #[inline(always)]
    pub fn floor(&self) -> Floor {
        self.floor
    }

    fn set_threshold(&mut self, threshold: Candidate) {
        self.threshold = threshold;
        self.floor = Floor(threshold.amount / u64::from(threshold.divisor));
    }

    /// One route or area goes from `old` to `new`. Either may be one that is not ranked.
    #[inline(always)]
    pub fn update(&mut self, old: Candidate, new: Candidate) {
        // One branch that is seldom taken costs far less than several that cannot be predicted.
        if self.is_kept(&old) | self.is_kept(&new) {
            self.update_kept(old, new);
        }
    }

    #[inline(never)]
    fn update_kept(&mut self, old: Candidate, new: Candidate) {
        self.is_touched = true;
        if let Some(all_changes) = &mut self.all_changes {
            return all_changes.of_event.push(new);
        }
        if self.is_on_shortlist(&old) {
            self.shortlist.remove(old);
        } else if self.is_kept(&old) {
            self.reserve.remove(&old);
        }
        if self.is_on_shortlist(&new) {
            self.shortlist.insert(new);
        } else if self.is_kept(&new) {
            self.reserve.insert(new);
        }
    }

    /// Whether a candidate belongs on the shortlist or in the reserve.
    #[inline(always)]
    fn is_kept(&self, candidate: &Candidate) -> bool {
        is_ranked(candidate) & candidate.is_at_least(&self.threshold)
    }

    #[inline(always)]
    fn is_on_shortlist(&self, candidate: &Candidate) -> bool {
        is_ranked(candidate) & candidate.is_at_least(&self.shortlist.threshold)
    }

    /// Whether [`Ranking::end_event`] has anything to do.
    #[inline]
    pub fn is_touched(&self) -> bool {
        self.is_touched
    }

    /// Follows the last update of an event. `all` gives every candidate that a floor admits, at a cost of `count` steps.
    pub fn end_event(&mut self, cause: Cause, count: usize, all: impl FnMut(Floor) -> Vec<Candidate>) {
        self.is_touched = false;
        if let Some(AllChanges { of_event, changes }) = &mut self.all_changes {
            return changes.extend(of_event.drain().map(|candidate| Change {
                cause,
                enters: is_ranked(&candidate),
                candidate,
            }));
        }
        let slack = self.k.max(LEAST_SLACK);
        // A reserve that is no larger than the slack would cost more than it saves.
        let reserve_size = if count / RESERVE_SHARE > slack {
            count / RESERVE_SHARE
        } else {
            0
        };
        if self.shortlist.len() > self.k + 2 * slack {
            self.trim_shortlist(self.k + slack, reserve_size);
        } else if self.shortlist.len() < self.k && self.shortlist.threshold != LOWEST {
            self.refill_shortlist(self.k + slack, reserve_size, all);
        }
        if self.reserve.len() > 2 * reserve_size {
            self.trim_reserve(reserve_size);
        }
        self.shortlist.end_event(cause);
    }

    fn trim_shortlist(&mut self, size: usize, reserve_size: usize) {
        let dropped = self.shortlist.trim(size);
        if reserve_size == 0 {
            return self.trim_reserve(0);
        }
        for candidate in dropped {
            self.reserve.insert(candidate);
        }
    }

    fn trim_reserve(&mut self, size: usize) {
        if size == 0 {
            self.reserve.clear();
            self.set_threshold(self.shortlist.threshold);
        } else if let Some(least) = self.reserve.shed_below(size) {
            self.set_threshold(least);
        }
    }

    fn refill_shortlist(&mut self, size: usize, reserve_size: usize, all: impl FnMut(Floor) -> Vec<Candidate>) {
        let lacking = size - self.shortlist.len();
        if self.reserve.len() < lacking && self.threshold != LOWEST {
            self.refill_reserve(all, lacking + reserve_size - self.reserve.len());
        }
        let next_best: Vec<Candidate> = self.reserve.descending().take(lacking).copied().collect();
        self.shortlist.threshold = next_best.get(lacking - 1).copied().unwrap_or(LOWEST);
        for candidate in next_best {
            self.reserve.remove(&candidate);
            self.shortlist.insert(candidate);
        }
    }

    /// Lowers the threshold so that the best `count` of the candidates below it are kept.
    fn refill_reserve(&mut self, mut all: impl FnMut(Floor) -> Vec<Candidate>, count: usize) {
        // The next best are mostly near, and a table need not work out the scores of those that are far below.
        let mut below = Vec::new();
        for quarters in (0..4).rev() {
            let floor = Floor(self.floor.0 * quarters / 4);
            below = all(floor);
            below.retain(|candidate| is_ranked(candidate) & floor.admits(candidate) & !self.is_kept(candidate));
            if below.len() > count || floor == Floor::NONE {
                break;
            }
        }
        if below.len() > count {
            self.set_threshold(*below.select_nth_unstable_by(count - 1, |a, b| b.cmp(a)).1);
        } else {
            self.set_threshold(LOWEST);
        }
        for candidate in below.into_iter().take(count) {
            self.reserve.insert(candidate);
        }
    }

    /// The members of the shortlist, in an order that differs from run to run.
    pub fn shortlist(&self) -> Vec<Candidate> {
        self.shortlist.members()
    }

    /// The changes of the events that have ended since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        match &mut self.all_changes {
            Some(all_changes) => std::mem::take(&mut all_changes.changes),
            None => self.shortlist.take_changes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cell;
    use rand::{RngExt, SeedableRng};
    use std::collections::BTreeSet;

    #[test]
    fn the_changes_add_up_to_the_best_candidates_with_a_reserve_and_without() {
        for seed in 0..24 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            let k = [1, 3, 20][seed as usize % 3];
            let route = |index: usize, trips: u64, latest: u64| {
                Candidate::route(Cell(index as u64), Cell(0), trips, Position(latest * trips.min(1)))
            };
            let mut table: Vec<Candidate> = (0..300).map(|index| route(index, 0, 0)).collect();
            let mut ranking = Ranking::new(k);
            let mut reported = BTreeSet::new();
            let mut latest = 0;
            for event in 0..600 {
                // The table fills and drains in turn, and the cost of a walk over it changes as it goes.
                let most_trips = if event / 150 % 2 == 0 { 50 } else { 1 };
                let count = [300, 10_000][(event / 100 + seed as usize) % 2];
                for _ in 0..if rng.random_bool(0.02) { 2000 } else { 3 } {
                    latest += 1;
                    let index = rng.random_range(0..table.len());
                    let new = route(index, rng.random_range(0..most_trips), latest);
                    ranking.update(table[index], new);
                    table[index] = new;
                }
                ranking.end_event(Cause::default(), count, |_| table.clone());

                let changes = ranking.take_changes();
                assert!(
                    changes.len() < 1000,
                    "seed {seed}: changes that undo each other are kept"
                );
                for change in changes {
                    let is_news = if change.enters {
                        reported.insert(change.candidate)
                    } else {
                        reported.remove(&change.candidate)
                    };
                    assert!(is_news, "seed {seed}, event {event}");
                }
                let ranked: BTreeSet<Candidate> = table.iter().copied().filter(is_ranked).collect();
                let sizes = k.min(ranked.len())..=k + 2 * k.max(LEAST_SLACK);
                assert!(sizes.contains(&reported.len()), "seed {seed}, event {event}");
                let best = ranked.iter().rev().take(reported.len());
                assert!(best.eq(reported.iter().rev()), "seed {seed}, event {event}");
            }
        }
    }
}
