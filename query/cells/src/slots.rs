//! A table whose values stay in their places, so that a window finds them again without hashing.

use hashbrown::{DefaultHashBuilder, HashTable};
use std::hash::{BuildHasher, Hash};

/// So many spent keys are always left where they are.
const FEW: usize = 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Slot(u32);

impl Slot {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct Slots<K, V> {
    by_key: HashTable<Slot>,
    hasher: DefaultHashBuilder,
    /// Both are indexed by slot. A free slot keeps its last key, and its value, which is spent.
    keys: Vec<K>,
    values: Vec<V>,
    /// What a new key has.
    blank: V,
    /// The lowest is last.
    free: Vec<Slot>,
    /// How many keys were left by the last sweep.
    swept_to: usize,
}

impl<K: Copy + Eq + Hash, V: Copy> Slots<K, V> {
    pub fn new(blank: V) -> Slots<K, V> {
        Slots {
            by_key: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            keys: Vec::new(),
            values: Vec::new(),
            blank,
            free: Vec::new(),
            swept_to: 0,
        }
    }

    /// A slot stays its key's until a sweep finds its value spent.
    #[inline(always)]
    pub fn find(&mut self, key: K) -> Slot {
        let hash = self.hasher.hash_one(key);
        match self.by_key.find(hash, |slot| self.keys[slot.index()] == key) {
            Some(slot) => *slot,
            None => self.add(key, hash),
        }
    }

    #[inline]
    fn add(&mut self, key: K, hash: u64) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.keys.push(key);
            self.values.push(self.blank);
            Slot(self.keys.len() as u32 - 1)
        });
        self.keys[slot.index()] = key;
        self.values[slot.index()] = self.blank;
        self.by_key
            .insert_unique(hash, slot, |slot| self.hasher.hash_one(self.keys[slot.index()]));
        slot
    }

    /// Frees the slots whose values are spent, once the keys have doubled. Most routes and cells are soon in use again, so
    /// that is cheaper than freeing each at once.
    pub fn sweep_if_due(&mut self, is_spent: impl Fn(&V) -> bool) {
        if self.by_key.len() <= 2 * self.swept_to + FEW {
            return;
        }
        self.by_key.clear();
        self.free.clear();
        let hash = |slot: &Slot| self.hasher.hash_one(self.keys[slot.index()]);
        for slot in (0..self.keys.len() as u32).rev().map(Slot) {
            if is_spent(&self.values[slot.index()]) {
                self.free.push(slot);
            } else {
                self.by_key.insert_unique(hash(&slot), slot, hash);
            }
        }
        self.swept_to = self.by_key.len();
    }

    #[inline(always)]
    pub fn key(&self, slot: Slot) -> K {
        self.keys[slot.index()]
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> &V {
        &self.values[slot.index()]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, slot: Slot) -> &mut V {
        &mut self.values[slot.index()]
    }

    /// How many slots there are, among them some that are spent.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Each slot with its value, among them some that are spent.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Slot, &V)> {
        (0..).map(Slot).zip(&self.values)
    }

    /// About the memory that it takes. Its table is about two thirds full.
    pub fn bytes(&self) -> usize {
        self.len() * (size_of::<K>() + size_of::<V>() + 8)
    }
}
