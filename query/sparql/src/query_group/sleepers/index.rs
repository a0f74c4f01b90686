//! Finds the records that have an anchor. It is a chained hash table in two vectors, and takes about 17 bytes an anchor,
//! where the `MemberIndex` of the members that are awake, which can also remove entries and search ranges, takes 56.

use super::make_room;
use super::presence::AnchorKey;
use super::records::RecordId;

/// The end of a chain. No link has this number, since the index is full before that.
const NO_LINK: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Link {
    key: AnchorKey,
    record: RecordId,
    /// The number of the next link in the same bucket.
    next: u32,
}

#[derive(Default)]
pub(super) struct AnchorIndex {
    /// The number of the first link in each bucket. There is a bucket for every one or two links.
    buckets: Vec<u32>,
    links: Vec<Link>,
    /// How many links, from the first, are in their buckets.
    chained: usize,
}

impl AnchorIndex {
    pub fn bytes(&self) -> usize {
        self.buckets.capacity() * size_of::<u32>() + self.links.capacity() * size_of::<Link>()
    }

    pub fn has_room_for(&self, anchors: usize) -> bool {
        self.links.len() + anchors < NO_LINK as usize
    }

    /// The count of buckets is a power of two.
    fn bucket_of(&self, key: AnchorKey) -> usize {
        key.0 as usize & self.buckets.len().wrapping_sub(1)
    }

    pub fn add(&mut self, key: AnchorKey, record: RecordId) {
        make_room(&mut self.links, 1);
        self.links.push(Link {
            key,
            record,
            next: NO_LINK,
        });
    }

    /// Puts the new links in their buckets. Doing that for many at once lets their cache misses overlap.
    fn chain_new_links(&mut self) {
        if self.links.len() > 2 * self.buckets.len() {
            self.buckets = vec![NO_LINK; self.links.len().div_ceil(2).next_power_of_two()];
            self.chained = 0;
        }
        for link in self.chained..self.links.len() {
            let bucket = self.bucket_of(self.links[link].key);
            self.links[link].next = self.buckets[bucket];
            self.buckets[bucket] = link as u32;
        }
        self.chained = self.links.len();
    }

    pub fn find(&mut self, key: AnchorKey) -> impl Iterator<Item = RecordId> {
        self.chain_new_links();
        let link = |number: &u32| self.links.get(*number as usize);
        let first = self.buckets.get(self.bucket_of(key)).and_then(link);
        let chain = std::iter::successors(first, move |previous| link(&previous.next));
        chain.filter(move |link| link.key == key).map(|link| link.record)
    }

    /// Gives the records their new numbers, and drops the anchors of those that have none.
    pub fn renumber(&mut self, new_id: impl Fn(RecordId) -> Option<RecordId>) {
        let renumbered = |link: &Link| {
            let record = new_id(link.record)?;
            Some(Link { record, ..*link })
        };
        let mut links: Vec<Link> = self.links.iter().filter_map(renumbered).collect();
        links.shrink_to_fit();
        *self = AnchorIndex {
            links,
            ..AnchorIndex::default()
        };
    }
}
