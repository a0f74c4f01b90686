//! The median of a changing multiset of amounts.

use crate::Cents;
use std::collections::BTreeMap;

/// Up to here, shifting a sorted array is cheaper than walking a tree.
const ARRAY_LIMIT: usize = 512;

/// Insertion and removal take O(log n) once the set is large; reading the median takes no search.
#[derive(Debug, Default)]
pub struct RunningMedian {
    few: Vec<Cents>,
    /// Holds everything in place of `few` from the time that overflows until the set is empty again.
    many: Option<Box<Halves>>,
}

impl RunningMedian {
    #[inline]
    pub fn insert(&mut self, amount: Cents) {
        if let Some(halves) = &mut self.many {
            return halves.insert(amount);
        }
        let place = self.few.partition_point(|held| *held <= amount);
        self.few.insert(place, amount);
        if self.few.len() > ARRAY_LIMIT {
            let halves = self.many.insert(Box::default());
            std::mem::take(&mut self.few).into_iter().for_each(|amount| halves.insert(amount));
        }
    }

    /// Removes one `amount`, which must have been inserted.
    #[inline]
    pub fn remove(&mut self, amount: Cents) {
        if let Some(halves) = &mut self.many {
            halves.remove(amount);
            if halves.lower.len == 0 {
                self.many = None;
            }
        } else {
            let place = self.few.binary_search(&amount).expect("only inserted amounts are removed");
            self.few.remove(place);
        }
    }

    /// Twice the median, which is a whole number of cents even when the median is not.
    #[inline]
    pub fn doubled(&self) -> Option<Cents> {
        if let Some(halves) = &self.many {
            return halves.doubled();
        }
        let last = self.few.len().checked_sub(1)?;
        Some(Cents(self.few[last / 2].0 + self.few[last.div_ceil(2)].0))
    }

    pub fn is_empty(&self) -> bool {
        self.few.is_empty() && self.many.is_none()
    }
}

/// `lower` holds as many amounts as `upper` or one more, and none above any of `upper`.
#[derive(Debug, Default)]
struct Halves {
    lower: Multiset,
    upper: Multiset,
}

impl Halves {
    fn insert(&mut self, amount: Cents) {
        self.half_for(amount).insert(amount);
        self.balance();
    }

    fn remove(&mut self, amount: Cents) {
        self.half_for(amount).remove(amount);
        self.balance();
    }

    fn half_for(&mut self, amount: Cents) -> &mut Multiset {
        if self.lower.greatest().is_none_or(|greatest| amount <= greatest) { &mut self.lower } else { &mut self.upper }
    }

    fn balance(&mut self) {
        let (from, to, amount) = if self.lower.len > self.upper.len + 1 {
            let amount = self.lower.greatest();
            (&mut self.lower, &mut self.upper, amount)
        } else if self.upper.len > self.lower.len {
            let amount = self.upper.least();
            (&mut self.upper, &mut self.lower, amount)
        } else {
            return;
        };
        let amount = amount.expect("the larger half is not empty");
        from.remove(amount);
        to.insert(amount);
    }

    fn doubled(&self) -> Option<Cents> {
        let below = self.lower.greatest()?;
        let above = if self.lower.len == self.upper.len { self.upper.least()? } else { below };
        Some(Cents(below.0 + above.0))
    }
}

#[derive(Debug, Default)]
struct Multiset {
    counts: BTreeMap<Cents, u64>,
    len: u64,
}

impl Multiset {
    fn insert(&mut self, amount: Cents) {
        *self.counts.entry(amount).or_default() += 1;
        self.len += 1;
    }

    fn remove(&mut self, amount: Cents) {
        let count = self.counts.get_mut(&amount).expect("only inserted amounts are removed");
        *count -= 1;
        if *count == 0 {
            self.counts.remove(&amount);
        }
        self.len -= 1;
    }

    fn least(&self) -> Option<Cents> {
        self.counts.first_key_value().map(|(amount, _)| *amount)
    }

    fn greatest(&self) -> Option<Cents> {
        self.counts.last_key_value().map(|(amount, _)| *amount)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn agrees_with_sorting_while_it_grows_past_the_array_and_drains() {
        for seed in 0..8 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            let spread = [3, 100_000][seed as usize % 2];
            let (mut median, mut plain) = (RunningMedian::default(), Vec::new());
            let mut outgrew_array = false;
            for step in 0..4000 {
                if plain.is_empty() || rng.random_bool(if step < 1500 { 0.8 } else { 0.2 }) {
                    plain.push(rng.random_range(0..spread));
                    median.insert(Cents(*plain.last().unwrap()));
                } else {
                    median.remove(Cents(plain.swap_remove(rng.random_range(0..plain.len()))));
                }
                plain.sort();
                let n = plain.len();
                let expected = (n > 0).then(|| Cents(plain[(n - 1) / 2] + plain[n / 2]));
                assert_eq!(median.doubled(), expected, "seed {seed}, step {step}");
                assert_eq!(median.is_empty(), n == 0);
                outgrew_array |= median.many.is_some();
            }
            assert!(outgrew_array && median.many.is_none());
        }
    }
}
