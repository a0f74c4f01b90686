//! Which regions one key is in, and how a new position changes that.

use gridtide_language::sql::Crossings;
use gridtide_model::Millis;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// In the order in which one position gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Inside,
    Exit,
    Enter,
}

impl Event {
    /// As a term in its stored form, in which text begins with a quote and has none at its end.
    pub fn term(self) -> &'static str {
        match self {
            Event::Inside => "\"inside",
            Event::Exit => "\"exit",
            Event::Enter => "\"enter",
        }
    }
}

/// A key and a region that it is in, or is about to enter.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Side {
    pub region: u32,
    /// What the results have said.
    is_inside: bool,
    /// Whether the region covers the last position, and since when all positions have been on that side.
    is_covered: bool,
    since: Millis,
    /// The last time at which the key had stayed inside for the whole dwell.
    settled_at: Millis,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sides {
    pub last_seen: Millis,
    /// In order of region.
    pub list: SmallVec<[Side; 1]>,
}

impl Sides {
    /// A key at its first position, which the regions `here` cover.
    pub fn first(time: Millis, here: &[u32], events: &mut Vec<(Event, u32)>) -> Sides {
        events.extend(here.iter().map(|region| (Event::Inside, *region)));
        let inside = |region: &u32| Side {
            region: *region,
            is_inside: true,
            is_covered: true,
            since: time,
            settled_at: time,
        };
        Sides {
            last_seen: time,
            list: here.iter().map(inside).collect(),
        }
    }

    /// Takes a further position. `here` must be in order.
    #[inline]
    pub fn step(&mut self, time: Millis, here: &[u32], rules: &Crossings, events: &mut Vec<(Event, u32)>) {
        self.last_seen = time;
        let known = self.list.len();
        for region in here {
            if self.list[..known]
                .binary_search_by_key(region, |side| side.region)
                .is_err()
            {
                self.list.push(Side {
                    region: *region,
                    is_inside: false,
                    is_covered: true,
                    since: time,
                    settled_at: time,
                });
            }
        }
        if self.list.len() > known {
            self.list.sort_unstable_by_key(|side| side.region);
        }
        self.list.retain(|side| {
            let event = side.step(time, here.binary_search(&side.region).is_ok(), rules);
            events.extend(event.map(|event| (event, side.region)));
            side.is_inside || side.is_covered
        });
    }
}

impl Side {
    #[inline]
    fn step(&mut self, time: Millis, is_covered: bool, rules: &Crossings) -> Option<Event> {
        if is_covered != self.is_covered {
            self.is_covered = is_covered;
            self.since = time;
        }
        let has_stayed = time - self.since >= rules.dwell;
        let was_inside = self.is_inside;
        if is_covered && has_stayed {
            self.is_inside = true;
            self.settled_at = time;
        } else if !is_covered && (has_stayed || time - self.settled_at >= rules.longest_wavering()) {
            self.is_inside = false;
        }
        match (was_inside, self.is_inside) {
            (false, true) => Some(Event::Enter),
            (true, false) => Some(Event::Exit),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    /// Each position's time and the events that it causes, for a key that is never silent for `forget`.
    fn events_of(positions: &[(Millis, bool)], rules: &Crossings) -> Vec<(Millis, Vec<(Event, u32)>)> {
        let mut state: Option<Sides> = None;
        let mut all = Vec::new();
        for (time, is_covered) in positions {
            let here: &[u32] = if *is_covered { &[0] } else { &[] };
            let mut events = Vec::new();
            match &mut state {
                Some(sides) => sides.step(*time, here, rules, &mut events),
                None => state = Some(Sides::first(*time, here, &mut events)),
            }
            all.push((*time, events));
        }
        all
    }

    #[test]
    fn no_result_hangs_on_a_position_from_before_the_memory() {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(1);
        let hours = |count: i64| Millis::minutes(60 * count);
        let mut early_differences = 0;
        for _ in 0..3000 {
            let rules = Crossings {
                name: String::new(),
                dwell: hours(rng.random_range(0..40)),
                forget: hours(rng.random_range(2..12)),
            };
            let flips = rng.random_range(0.05..1.0);
            let mut positions = vec![(Millis(0), rng.random())];
            for _ in 0..200 {
                let (time, side) = positions[positions.len() - 1];
                let gap = Millis(rng.random_range(0..rules.forget.0));
                positions.push((time + gap, side ^ rng.random_bool(flips)));
            }
            let whole = events_of(&positions, &rules);
            let skipped = rng.random_range(1..50);
            // The job began to read just after the last position that it has not seen.
            let trusted_from = positions[skipped - 1].0 + rules.memory();
            for (own, right) in events_of(&positions[skipped..], &rules).iter().zip(&whole[skipped..]) {
                assert!(
                    own == right || own.0 <= trusted_from,
                    "{rules:?}: {own:?}, not {right:?}"
                );
                early_differences += usize::from(own != right);
            }
        }
        assert!(early_differences > 1000, "{early_differences}");
    }
}
