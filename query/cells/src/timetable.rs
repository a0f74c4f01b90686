//! When each worker has something to expire, so that the router need not tell the others that the clock has moved.

use gridtide_model::{Millis, Window};
use std::collections::VecDeque;

/// Beyond this, the last stretch grows longer, and its workers hear of more moves of the clock than they need to.
const MAX_STRETCHES: usize = 8192;

/// A set of workers, by index. Workers whose indexes differ by 64 share a bit, and so are in a set together.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Workers(u64);

impl Workers {
    pub const ALL: Workers = Workers(u64::MAX);

    #[inline(always)]
    pub fn only(worker: usize) -> Workers {
        Workers(1 << (worker % 64))
    }

    #[inline(always)]
    pub fn include(&mut self, others: Workers) {
        self.0 |= others.0;
    }

    #[inline(always)]
    pub fn has(self, worker: usize) -> bool {
        self.0 >> (worker % 64) & 1 == 1
    }
}

/// A stretch of time, and the workers that were sent items in it.
struct Stretch {
    first: Millis,
    last: Millis,
    workers: Workers,
}

/// The times of the items in one window, as its workers hold them.
pub(crate) struct Timetable {
    window: Window,
    /// Oldest first.
    stretches: VecDeque<Stretch>,
    /// The workers that have been sent an item since the clock last moved.
    pub latest: Workers,
}

impl Timetable {
    /// For a window whose items expire once they are from before its start.
    pub fn new(window: Window) -> Timetable {
        Timetable {
            window,
            stretches: VecDeque::new(),
            latest: Workers::default(),
        }
    }

    /// Notes that any worker may hold items of any time up to `time`, as it does after restoring a snapshot.
    pub fn assume_items_through(&mut self, time: Millis) {
        self.stretches.push_front(Stretch {
            first: Millis::NEVER,
            last: time,
            workers: Workers::ALL,
        });
    }

    /// Moves the clock on from `before` to `clock`, and returns the workers on which items may expire with that.
    #[inline]
    pub fn advance(&mut self, before: Millis, clock: Millis) -> Workers {
        let mut due = Workers::default();
        if self.window == Window::All {
            return due;
        }
        self.record_latest(before);
        let start = self.window.start(clock);
        while let Some(expired) = self.stretches.pop_front_if(|stretch| stretch.last < start) {
            due.include(expired.workers);
        }
        if let Some(partly_expired) = self.stretches.front().filter(|stretch| stretch.first < start) {
            due.include(partly_expired.workers);
        }
        due
    }

    #[inline]
    fn record_latest(&mut self, time: Millis) {
        let workers = std::mem::take(&mut self.latest);
        if workers == Workers::default() {
            return;
        }
        if self.stretches.len() < MAX_STRETCHES {
            self.stretches.push_back(Stretch {
                first: time,
                last: time,
                workers,
            });
        } else if let Some(stretch) = self.stretches.back_mut() {
            stretch.last = time;
            stretch.workers.include(workers);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use std::collections::BTreeSet;

    /// Runs a timetable beside a plain list of items. Returns how often it named a worker on which nothing expired.
    fn needless_messages(seed: u64, workers: usize, length: i64, moves: usize) -> usize {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let mut timetable = Timetable::new(Window::Last(Millis(length)));
        let mut items = VecDeque::new();
        let mut clock = 0;
        let mut needless = 0;
        for _ in 0..moves {
            for _ in 0..rng.random_range(0..4) {
                let worker = rng.random_range(0..workers);
                timetable.latest.include(Workers::only(worker));
                items.push_back((clock, worker));
            }
            let before = clock;
            clock += rng.random_range(1..4);
            let named = timetable.advance(Millis(before), Millis(clock));
            let due = BTreeSet::from_iter((0..workers).filter(|worker| named.has(*worker)));
            let mut expiring = BTreeSet::new();
            while let Some((_, worker)) = items.pop_front_if(|(time, _)| *time < clock - length) {
                expiring.insert(worker);
            }
            assert!(expiring.is_subset(&due), "seed {seed}, at {clock}");
            assert!(timetable.stretches.len() <= MAX_STRETCHES);
            needless += due.len() - expiring.len();
        }
        needless
    }

    #[test]
    fn exactly_the_workers_with_items_that_expire_are_due() {
        for seed in 0..20 {
            assert_eq!(needless_messages(seed, 8, seed as i64 * 5, 1000), 0);
        }
    }

    #[test]
    fn beyond_its_limits_it_names_too_many_workers_and_never_too_few() {
        assert!(needless_messages(1, 200, 50, 1000) > 0);
        assert!(needless_messages(2, 8, 40_000, 70_000) > 0);
    }
}
