//! Counts how many of the tables' triples have each anchor, whether or not a member has it yet.
//!
//! A triple counts from just before the step that brings it until just after the step that takes it away, since both
//! steps may have rows for its members.

use crate::QueryGroupPlan;
use crate::counts::Counts;
use crate::dictionary::{Dictionary, TermId};
use crate::plan::{End, Site};
use crate::store::{Store, Triple};
use gridtide_instants::hashing::HashSet;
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
    /// The keys stand where terms would, and are none. The counts are packed only if they must spill.
    pub counts: Counts<1>,
}

impl Presence {
    pub fn empty(query_group: &QueryGroupPlan) -> Presence {
        let anchorings = query_group.templates.iter().flat_map(|own| &own.pieces.anchoring);
        let anchors = anchorings.flat_map(|anchoring| &anchoring.anchors);
        Presence {
            sites: anchors.map(|anchor| anchor.site).collect(),
            counts: Counts::default(),
        }
    }

    /// Counts what the tables hold. If a step is under way, that includes the triples that it takes away.
    pub fn new(query_group: &QueryGroupPlan, store: &Store, dictionary: &Dictionary) -> Presence {
        let mut presence = Presence::empty(query_group);
        for triple in store.triples().chain(store.removed()) {
            presence.add(triple, dictionary, |_| {});
        }
        presence
    }

    pub fn bytes(&self) -> usize {
        self.counts.bytes()
    }

    pub fn has(&self, key: AnchorKey) -> bool {
        self.counts.get([TermId(key.0)]).is_some()
    }

    fn keys_of(&self, [subject, predicate, object]: Triple, dictionary: &Dictionary) -> SmallVec<[AnchorKey; 4]> {
        let mut keys = SmallVec::new();
        for (term, end) in [(subject, End::Subject), (object, End::Object)] {
            for predicate in [Some(predicate), None] {
                let site = Site { predicate, end };
                if self.sites.contains(&site) {
                    keys.push(AnchorKey::of(&dictionary.text_in_passing(term), site));
                }
            }
        }
        keys
    }

    /// Counts a triple, and calls `appeared` with each of its anchors that no other triple has.
    pub fn add(&mut self, triple: Triple, dictionary: &Dictionary, mut appeared: impl FnMut(AnchorKey)) {
        for key in self.keys_of(triple, dictionary) {
            if self.counts.update([TermId(key.0)], usize::MAX, |count| count + 1) == 0 {
                appeared(key);
            }
        }
    }

    /// Stops counting a triple, and calls `vanished` with each of its anchors that no other triple has.
    pub fn remove(&mut self, triple: Triple, dictionary: &Dictionary, mut vanished: impl FnMut(AnchorKey)) {
        for key in self.keys_of(triple, dictionary) {
            let less = |count: u32| count.checked_sub(1).expect("a triple that leaves was counted");
            if self.counts.update([TermId(key.0)], usize::MAX, less) == 1 {
                vanished(key);
            }
        }
    }
}
