//! Eight characters as one number, the first in its lowest byte. Nothing here takes a branch.

pub(super) const EACH_BYTE: u64 = u64::MAX / 0xff;
const TOP_BITS: u64 = 0x80 * EACH_BYTE;

/// Sets the top bit of each byte that is over 9.
#[inline(always)]
pub(super) fn non_digits(word: u64) -> u64 {
    (((word & !TOP_BITS) + 0x76 * EACH_BYTE) | word) & TOP_BITS
}

/// The number that eight digits spell.
#[inline(always)]
pub(super) fn value_of(digits: u64) -> u64 {
    // Each step joins neighbours: digits into pairs, pairs into fours, and the two fours into the value.
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs & 0x0000_00ff_0000_00ff) * 100 + ((pairs >> 16) & 0x0000_00ff_0000_00ff);
    (fours & 0xffff) * 10_000 + (fours >> 32)
}

#[inline(always)]
pub(super) fn shift_down(word: u64, bits: u64) -> u64 {
    if bits < 64 { word >> bits } else { 0 }
}

#[inline(always)]
pub(super) fn shift_up(word: u64, bits: u64) -> u64 {
    if bits < 64 { word << bits } else { 0 }
}
