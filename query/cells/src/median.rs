//! The median of a changing multiset of amounts.

use crate::Halves;
use gridtide_model::Cents;

/// Up to here, a pass over a sorted array is cheaper than walking a tree.
const ARRAY_LIMIT: usize = 512;
/// The array is passed over this many amounts at a time.
const LANES: usize = 8;
/// An amount and its count, in a tree whose nodes are about half full.
const BYTES_PER_TREE_ENTRY: usize = 32;

/// Insertion and removal take O(log n) once the set is large; reading the median takes no search.
#[derive(Debug, Default)]
pub struct RunningMedian {
    few: Few,
    /// Holds everything in place of `few` from the time that cannot take an amount until the set is empty again.
    many: Option<Box<Halves<Cents>>>,
}

impl RunningMedian {
    #[inline(always)]
    pub fn insert(&mut self, amount: Cents) {
        if self.array_takes(amount, 1) {
            self.few.insert(amount.0 as f32)
        } else {
            self.insert_into_many(amount, 1)
        }
    }

    /// Inserts `amount` this many times.
    pub fn insert_many(&mut self, amount: Cents, times: u64) {
        if !self.array_takes(amount, times) {
            return self.insert_into_many(amount, times);
        }
        for _ in 0..times {
            self.few.insert(amount.0 as f32);
        }
    }

    #[inline(always)]
    fn array_takes(&self, amount: Cents, times: u64) -> bool {
        let is_exact = (0..1 << f32::MANTISSA_DIGITS).contains(&amount.0);
        self.many.is_none() && self.few.len as u64 + times <= ARRAY_LIMIT as u64 && is_exact
    }

    #[cold]
    fn insert_into_many(&mut self, amount: Cents, times: u64) {
        let halves = self.many.get_or_insert_default();
        let few = std::mem::take(&mut self.few);
        for index in 0..few.len {
            halves.insert(few.at(index), 1);
        }
        halves.insert(amount, times);
        balance(halves);
    }

    /// Removes one `amount`, which must have been inserted.
    #[inline(always)]
    pub fn remove(&mut self, amount: Cents) {
        let Some(halves) = &mut self.many else {
            return self.few.remove(amount.0 as f32);
        };
        halves.remove(amount);
        balance(halves);
        if halves.is_empty() {
            self.many = None;
        }
    }

    /// The amounts in order, each with how often it is there. An amount may be listed more than once.
    pub fn counts(&self) -> impl Iterator<Item = (Cents, u64)> {
        let in_array = (0..self.few.len).map(|index| (self.few.at(index), 1));
        let in_trees = self.many.iter().flat_map(|halves| halves.counts());
        in_array.chain(in_trees.map(|(amount, times)| (*amount, times)))
    }

    /// About the memory that the amounts take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.few.padded[..]) + self.many.as_deref().map_or(0, Halves::entries) * BYTES_PER_TREE_ENTRY
    }

    /// Twice the median, which is a whole number of cents even when the median is not.
    #[inline(always)]
    pub fn doubled(&self) -> Option<Cents> {
        if let Some(halves) = &self.many {
            return doubled_median(halves);
        }
        let last = self.few.len.checked_sub(1)?;
        Some(Cents(self.few.at(last / 2).0 + self.few.at(last.div_ceil(2)).0))
    }

    /// Removes all amounts, and keeps some of their room.
    pub fn clear(&mut self) {
        self.many = None;
        self.few.padded.clear();
        self.few.len = 0;
    }

    /// How many amounts there are.
    #[inline(always)]
    pub fn len(&self) -> u64 {
        self.many.as_ref().map_or(self.few.len as u64, |halves| halves.len())
    }

    pub fn is_empty(&self) -> bool {
        self.few.len == 0 && self.many.is_none()
    }
}

/// Amounts in order, between −∞ and some +∞. A change is one pass with no search and no branch.
///
/// They are floats, which hold them exactly, since every processor can take the lesser of several floats at once.
#[derive(Debug, Default)]
struct Few {
    padded: Vec<f32>,
    len: usize,
}

impl Few {
    #[inline(always)]
    fn at(&self, index: usize) -> Cents {
        Cents(self.padded[1 + index] as i64)
    }

    /// The amounts from `start` on, and the same moved by one.
    #[inline(always)]
    fn pairs(&self, start: usize) -> [[f32; LANES]; 2] {
        [start, start + 1].map(|start| *self.padded[start..].first_chunk().expect("there is padding"))
    }

    #[inline(always)]
    fn insert(&mut self, amount: f32) {
        if self.padded.len() < self.len + LANES + 2 {
            self.padded.resize(2 * (self.len + LANES), f32::INFINITY);
            self.padded[0] = f32::NEG_INFINITY;
        }
        for start in (0..=self.len / LANES).rev().map(|pass| pass * LANES) {
            let [before, own] = self.pairs(start);
            let new: [f32; LANES] = std::array::from_fn(|lane| {
                let floor = if before[lane] > amount { before[lane] } else { amount };
                if own[lane] < floor { own[lane] } else { floor }
            });
            self.padded[start + 1..][..LANES].copy_from_slice(&new);
        }
        self.len += 1;
    }

    #[inline(always)]
    fn remove(&mut self, amount: f32) {
        self.len -= 1;
        for start in (0..=self.len / LANES).map(|pass| 1 + pass * LANES) {
            let [own, after] = self.pairs(start);
            let new: [f32; LANES] =
                std::array::from_fn(|lane| if own[lane] < amount { own[lane] } else { after[lane] });
            self.padded[start..][..LANES].copy_from_slice(&new);
        }
    }
}

/// Puts the border after the middle amount, or between the middle two.
fn balance(halves: &mut Halves<Cents>) {
    halves.move_border(halves.len().div_ceil(2));
}

fn doubled_median(balanced: &Halves<Cents>) -> Option<Cents> {
    let below = balanced.below_border()?;
    let above = if balanced.len().is_multiple_of(2) {
        balanced.above_border()?
    } else {
        below
    };
    Some(Cents(below.0 + above.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn agrees_with_sorting_while_it_grows_past_the_array_and_drains() {
        // The last two reach just past what the array can hold, at either end.
        let spreads = [0..3, 0..100_000, (1 << 24) - 300..(1 << 24) + 2, -1..300];
        for seed in 0..12 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            let spread = &spreads[seed as usize % spreads.len()];
            let mut median = RunningMedian::default();
            let mut plain = Vec::new();
            let mut outgrew_array = false;
            for step in 0..4000 {
                if plain.is_empty() || rng.random_bool(if step < 1500 { 0.8 } else { 0.2 }) {
                    plain.push(rng.random_range(spread.clone()));
                    median.insert(Cents(*plain.last().unwrap()));
                } else {
                    median.remove(Cents(plain.swap_remove(rng.random_range(0..plain.len()))));
                }
                plain.sort();
                let n = plain.len();
                let expected = (n > 0).then(|| Cents(plain[(n - 1) / 2] + plain[n / 2]));
                assert_eq!(median.doubled(), expected, "seed {seed}, step {step}");
                assert_eq!(median.is_empty(), n == 0);
                if step % 100 == 0 {
                    let mut copy = RunningMedian::default();
                    for (amount, times) in median.counts() {
                        copy.insert_many(amount, times);
                    }
                    assert_eq!(copy.doubled(), expected, "seed {seed}, step {step}");
                }
                outgrew_array |= median.many.is_some();
            }
            assert!(outgrew_array && median.many.is_none());
        }
    }
}
