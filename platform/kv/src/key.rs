//! Keys and their order.

use smallvec::SmallVec;
use std::cmp::Ordering;

/// The order of `[u8]`. Keys are short, and for those a call to `memcmp` costs more than comparing them does.
#[inline]
pub(crate) fn compare(mut left: &[u8], mut right: &[u8]) -> Ordering {
    while let Some((left_word, left_rest)) = left.split_first_chunk()
        && let Some((right_word, right_rest)) = right.split_first_chunk()
    {
        if left_word != right_word {
            return u64::from_be_bytes(*left_word).cmp(&u64::from_be_bytes(*right_word));
        }
        left = left_rest;
        right = right_rest;
    }
    left.iter().cmp(right)
}

/// A key in memory.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Key(SmallVec<[u8; 40]>);

impl Key {
    pub fn new(bytes: &[u8]) -> Key {
        Key(SmallVec::from_slice(bytes))
    }
}

impl std::ops::Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Key) -> Ordering {
        compare(self, other)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Key) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn keys_are_ordered_as_bytes_are() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let mut random_key = || -> Vec<u8> {
            let length = rng.random_range(0..28);
            (0..length)
                .map(|_| if rng.random_bool(0.9) { 0 } else { rng.random() })
                .collect()
        };
        for _ in 0..20_000 {
            let (left, right) = (random_key(), random_key());
            assert_eq!(compare(&left, &right), left.cmp(&right), "{left:?} {right:?}");
        }
    }
}
