//! A Bloom filter, by which a look-up passes over the runs that lack its key.
//!
//! All bits of one key are in one line of 64 bytes, so a test costs one miss of the processor's cache. Filters are stored, so
//! the hash and the choice of bits must stay as they are.

const LINE_BYTES: usize = 64;
/// With these, about one test in 1,000 is wrongly answered with yes.
const BITS_PER_KEY: usize = 16;
const PROBES: usize = 7;
/// So many bits of a hash pick one bit of a line.
const BITS_PER_PROBE: usize = 9;
/// Spreads a hash again, so that the bits within a line do not depend on the choice of the line.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The hash of a key or of a stem.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    pub fn of(key: &[u8]) -> KeyHash {
        KeyHash(xxhash_rust::xxh3::xxh3_64(key))
    }

    /// The bits that stand for this hash in a filter of `length` bytes, each as an offset and a mask.
    fn bits(self, length: usize) -> impl Iterator<Item = (usize, u8)> {
        let line = (((self.0 >> 32) * (length / LINE_BYTES) as u64) >> 32) as usize;
        let probes = self.0.wrapping_mul(MIXER);
        (0..PROBES).map(move |probe| {
            let bit = (probes >> (probe * BITS_PER_PROBE)) as usize % (8 * LINE_BYTES);
            (line * LINE_BYTES + bit / 8, 1 << (bit % 8))
        })
    }
}

pub(crate) struct Filter(Vec<u8>);

impl Filter {
    pub fn of(hashes: &[KeyHash]) -> Filter {
        let lines = (hashes.len() * BITS_PER_KEY).div_ceil(8 * LINE_BYTES).max(1);
        let mut bytes = vec![0; lines * LINE_BYTES];
        for hash in hashes {
            for (offset, mask) in hash.bits(bytes.len()) {
                bytes[offset] |= mask;
            }
        }
        Filter(bytes)
    }

    /// None unless `bytes` are one or more whole lines.
    pub fn parse(bytes: Vec<u8>) -> Option<Filter> {
        let is_whole = !bytes.is_empty() && bytes.len().is_multiple_of(LINE_BYTES);
        is_whole.then_some(Filter(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn may_have(&self, hash: KeyHash) -> bool {
        // All bits are tested, since the processor could not predict an early exit and would wait for the memory there.
        let mut missing = 0;
        for (offset, mask) in hash.bits(self.0.len()) {
            missing |= !self.0[offset] & mask;
        }
        missing == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_all_of_its_keys_and_few_others() {
        let hashes: Vec<KeyHash> = (0..40_000u32).map(|key| KeyHash::of(&key.to_be_bytes())).collect();
        let (own, others) = hashes.split_at(20_000);
        let filter = Filter::of(own);
        assert!(own.iter().all(|hash| filter.may_have(*hash)));
        let mistakes = others.iter().filter(|hash| filter.may_have(**hash)).count();
        assert!(mistakes < others.len() / 400, "{mistakes}");
    }
}
