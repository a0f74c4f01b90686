//! Counts how many of the tables' triples have each anchor, whether or not a member has it yet.
//!
//! A triple counts from just before the step that brings it until just after the step that takes it away, since both
//! steps may have rows for its members.

use crate::QueryGroupPlan;
use crate::dictionary::Dictionary;
use crate::plan::{End, Site};
use crate::store::{Store, Triple};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A hash of a term at a site. Anchors that collide only keep a member awake for longer than it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct AnchorKey(pub u32);

impl AnchorKey {
    pub fn of(term: &str, site: Site) -> AnchorKey {
        let predicate = u64::from(site.predicate.unwrap_or_default().0);
        let seed = predicate << 1 | u64::from(site.end == End::Object);
        AnchorKey(xxh3_64_with_seed(term.as_bytes(), seed) as u32)
    }
}

pub(super) struct Presence {
    /// The sites of the anchors of all templates.
    sites: HashSet<Site>,
    /// Has no key whose count is 0.
    counts: HashMap<AnchorKey, u32>,
}

impl Presence {
    /// Counts what the tables hold. If a step is under way, that includes the triples that it takes away.
    pub fn new(query_group: &QueryGroupPlan, store: &Store, dictionary: &Dictionary) -> Presence {
        let anchorings = query_group.templates.iter().flat_map(|own| &own.pieces.anchoring);
        let anchors = anchorings.flat_map(|anchoring| &anchoring.anchors);
        let mut presence = Presence {
            sites: anchors.map(|anchor| anchor.site).collect(),
            counts: HashMap::default(),
        };
        for triple in store.triples().chain(store.removed()) {
            presence.add(triple, dictionary, |_| {});
        }
        presence
    }

    pub fn bytes(&self) -> usize {
        self.counts.capacity() * (size_of::<(AnchorKey, u32)>() + 1)
    }

    pub fn has(&self, key: AnchorKey) -> bool {
        self.counts.contains_key(&key)
    }

    fn keys_of(&self, [subject, predicate, object]: Triple, dictionary: &Dictionary) -> SmallVec<[AnchorKey; 4]> {
        let mut keys = SmallVec::new();
        for (term, end) in [(subject, End::Subject), (object, End::Object)] {
            for predicate in [Some(predicate), None] {
                let site = Site { predicate, end };
                if self.sites.contains(&site) {
                    keys.push(AnchorKey::of(dictionary.text(term), site));
                }
            }
        }
        keys
    }

    /// Counts a triple, and calls `appeared` with each of its anchors that no other triple has.
    pub fn add(&mut self, triple: Triple, dictionary: &Dictionary, mut appeared: impl FnMut(AnchorKey)) {
        for key in self.keys_of(triple, dictionary) {
            let count = self.counts.entry(key).or_default();
            *count += 1;
            if *count == 1 {
                appeared(key);
            }
        }
    }

    /// Stops counting a triple, and calls `vanished` with each of its anchors that no other triple has.
    pub fn remove(&mut self, triple: Triple, dictionary: &Dictionary, mut vanished: impl FnMut(AnchorKey)) {
        for key in self.keys_of(triple, dictionary) {
            let count = self.counts.get_mut(&key).expect("a triple that leaves was counted");
            *count -= 1;
            if *count == 0 {
                self.counts.remove(&key);
                vanished(key);
            }
        }
    }
}
