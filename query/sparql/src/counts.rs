//! Counts by a few terms: hashed while they are few, and packed once they are many or have to spill.

use crate::dictionary::{Marks, TermId};
use crate::packed::{Held, Packed};
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept, Spill, Spillable};
use gridtide_model::Millis;
use itertools::Either;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::hash_map::Entry;

/// What is counted for one key. The default is what a key has that is not there.
pub(crate) trait Count: Copy + Default + PartialEq + Serialize + DeserializeOwned {
    const HAS_MATCHES: bool;

    fn to_held(self) -> Held;

    fn of_held(held: Held) -> Self;
}

impl Count for u32 {
    const HAS_MATCHES: bool = false;

    fn to_held(self) -> Held {
        Held::copies(self.into())
    }

    fn of_held(held: Held) -> u32 {
        held.copies as u32
    }
}

/// The copies of one triple in one window.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Occurrences {
    pub copies: u32,
    /// The time of the latest copy.
    pub latest: Millis,
}

impl Count for Occurrences {
    const HAS_MATCHES: bool = true;

    fn to_held(self) -> Held {
        Held {
            copies: self.copies.into(),
            matches: self.latest.0,
        }
    }

    fn of_held(held: Held) -> Occurrences {
        Occurrences {
            copies: held.copies as u32,
            latest: Millis(held.matches),
        }
    }
}

pub(crate) enum Counts<const WIDTH: usize, C = u32> {
    Hashed(HashMap<[TermId; WIDTH], C>),
    Packed(Packed),
}

impl<const WIDTH: usize, C> Default for Counts<WIDTH, C> {
    fn default() -> Self {
        Counts::Hashed(HashMap::default())
    }
}

impl<const WIDTH: usize, C: Count> Counts<WIDTH, C>
where
    [TermId; WIDTH]: Serialize + DeserializeOwned,
{
    /// Changes the count of a key, and returns what it was. The counts are packed once there are `packs_from`.
    #[inline]
    pub fn update(&mut self, key: [TermId; WIDTH], packs_from: usize, change: impl Fn(C) -> C) -> C {
        let counts = match self {
            Counts::Hashed(counts) if counts.len() < packs_from => counts,
            _ => return C::of_held(self.packed().update(&key, |held| change(C::of_held(held)).to_held())),
        };
        match counts.entry(key) {
            Entry::Occupied(mut count) => match change(*count.get()) {
                changed if changed.to_held().copies == 0 => count.remove(),
                changed => count.insert(changed),
            },
            Entry::Vacant(place) => {
                place.insert(change(C::default()));
                C::default()
            }
        }
    }

    pub fn get(&self, key: [TermId; WIDTH]) -> Option<C> {
        match self {
            Counts::Hashed(counts) => counts.get(&key).copied(),
            Counts::Packed(packed) => Some(packed.get(&key)).filter(|held| held.copies != 0).map(C::of_held),
        }
    }

    /// The counts in their packed form. Hashed counts are packed first, and stay packed.
    fn packed(&mut self) -> &mut Packed {
        match self {
            Counts::Packed(packed) => packed,
            Counts::Hashed(counts) => {
                let mut packed = Packed::new(WIDTH, C::HAS_MATCHES);
                for (key, count) in counts {
                    packed.add(key, count.to_held());
                }
                *self = Counts::Packed(packed);
                self.packed()
            }
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = [TermId; WIDTH]> {
        match self {
            Counts::Hashed(counts) => Either::Left(counts.keys().copied()),
            Counts::Packed(packed) => {
                let rows = packed.starting_with(&[]);
                Either::Right(rows.map(|(row, _)| std::array::from_fn(|column| row[column])))
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Counts::Hashed(counts) => counts.is_empty(),
            Counts::Packed(packed) => packed.is_empty(),
        }
    }

    /// The memory that they take.
    #[inline]
    pub fn bytes(&self) -> usize {
        match self {
            Counts::Hashed(counts) => counts.len() * size_of::<([TermId; WIDTH], C)>() * 3 / 2,
            Counts::Packed(packed) => packed.bytes(),
        }
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        match self {
            Counts::Packed(packed) => packed.spill(spill),
            Counts::Hashed(_) => {
                if spill.offer(Spillable::Table, self.bytes()).is_some() {
                    self.packed();
                }
                Ok(())
            }
        }
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        if archive.exchange(matches!(self, Counts::Packed(_)))? {
            self.packed();
        }
        match self {
            Counts::Hashed(counts) => archive.keep_each(counts),
            Counts::Packed(packed) => packed.archive(archive),
        }
    }

    pub fn mark(&self, marks: &mut Marks) {
        match self {
            Counts::Hashed(counts) => marks.mark(counts.keys().flatten()),
            Counts::Packed(packed) => packed.mark(marks),
        }
    }
}
