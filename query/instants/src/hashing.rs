//! Hash tables whose order can be made to repeat.
//!
//! No result depends on the order of a table. But that order numbers a query's terms, and so decides the bytes of what
//! spills, and the simulation must write the same files each time it replays a seed. These tables are for keys that
//! gridtide numbers itself. Those for users' texts have secret seeds.

use foldhash::fast::{FixedState, FoldHasher, RandomState};
use std::cell::Cell;
use std::hash::BuildHasher;

pub type HashMap<K, V> = std::collections::HashMap<K, V, TableSeed>;
pub type HashSet<K> = std::collections::HashSet<K, TableSeed>;

thread_local! {
    static LAST_SEED: Cell<u64> = Cell::new(RandomState::default().hash_one(0));
}

/// Makes `seed` decide the order of each table that this thread makes from now on.
pub fn seed_tables(seed: u64) {
    LAST_SEED.set(seed);
}

/// Each table has a seed of its own, since filling one in the order of another with the same seed takes quadratic time.
#[derive(Clone, Debug)]
pub struct TableSeed(FixedState);

impl Default for TableSeed {
    fn default() -> TableSeed {
        let seed = foldhash::quality::FixedState::default().hash_one(LAST_SEED.get());
        LAST_SEED.set(LAST_SEED.get().wrapping_add(1));
        TableSeed(FixedState::with_seed(seed))
    }
}

impl BuildHasher for TableSeed {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order() -> Vec<u32> {
        Vec::from_iter(HashSet::from_iter(0..100))
    }

    #[test]
    fn a_seed_repeats_the_order_of_each_table_and_no_two_have_the_same() {
        seed_tables(7);
        let [first, second] = [order(), order()];
        assert_ne!(first, second);
        seed_tables(7);
        assert_eq!([order(), order()], [first, second]);
    }
}
