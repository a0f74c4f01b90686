//! Where each taxi last became empty.

use crate::Shard;
use gridtide_model::{Label, Millis};
use hashbrown::HashMap;
use std::hash::Hash;

/// An arrival, as its worker knows it. It is packed so that a city's fleet fits in a core's cache.
#[derive(Clone, Copy)]
pub(crate) struct Stand {
    arrival_and_shard: u64,
    pub since: Millis,
}

impl Stand {
    pub const NOWHERE: Stand = Stand {
        arrival_and_shard: 0,
        since: Millis::NEVER,
    };

    /// `arrival` is its number among the arrivals at the shard's worker.
    pub fn new(shard: Shard, arrival: u64, since: Millis) -> Stand {
        Stand {
            arrival_and_shard: arrival << 8 | u64::from(shard.0),
            since,
        }
    }

    pub fn shard(self) -> Shard {
        Shard(self.arrival_and_shard as u8)
    }

    pub fn arrival(self) -> u64 {
        self.arrival_and_shard >> 8
    }
}

/// Fewer taxis than this are not worth forgetting.
const FEW: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Taxis {
    /// The usual ids are compared as one number.
    by_hash: HashMap<u128, Stand>,
    by_label: HashMap<Label, Stand>,
    /// How many were left when idle ones were last forgotten.
    remembered: usize,
}

impl Taxis {
    /// Records where some taxis now stand, in turn. Each of `stands` is replaced by where its taxi stood, which is
    /// [`Stand::NOWHERE`] if that is not known.
    pub fn relocate(&mut self, medallions: &[&[u8]], stands: &mut [Stand]) {
        for (medallion, stand) in medallions.iter().zip(stands) {
            let known = match Label::as_hash(medallion) {
                Some(hash) => stand_of(&mut self.by_hash, hash),
                None => stand_of(&mut self.by_label, Label::from_stored(medallion)),
            };
            std::mem::swap(known, stand);
        }
    }

    /// Drops the taxis that have stood since `start` or before, once there are enough to pay for that. Most taxis are soon
    /// back, so that is cheaper than dropping each at once.
    pub fn forget_idle(&mut self, start: Millis) {
        if self.by_hash.len() + self.by_label.len() > FEW.max(2 * self.remembered) {
            self.by_hash.retain(|_, stand| stand.since > start);
            self.by_label.retain(|_, stand| stand.since > start);
            self.remembered = self.by_hash.len() + self.by_label.len();
        }
    }
}

#[inline(always)]
fn stand_of<K: Eq + Hash>(stands: &mut HashMap<K, Stand>, taxi: K) -> &mut Stand {
    stands.entry(taxi).or_insert(Stand::NOWHERE)
}
