//! The varints of `integer-encoding`, appended to a vector and taken off the front of a slice.
//!
//! Use `u64` or `i64`. The library inlines its code only for those two.

use integer_encoding::VarInt;

/// What 64 bits take, at seven to a byte.
const MAX_BYTES: usize = 10;

#[inline(always)]
pub(crate) fn put<N: VarInt>(out: &mut Vec<u8>, value: N) {
    let mut encoded = [0; MAX_BYTES];
    let len = value.encode_var(&mut encoded);
    // Nearly every number is one byte, and a copy of unknown length would be a call.
    if len == 1 {
        out.push(encoded[0]);
    } else {
        out.extend_from_slice(&encoded[..len]);
    }
}

/// None if the number is cut short, or has more than 64 bits.
#[inline]
pub(crate) fn take<N: VarInt>(bytes: &mut &[u8]) -> Option<N> {
    let (value, len) = N::decode_var(bytes)?;
    *bytes = bytes.get(len..)?;
    Some(value)
}

/// As [`take`], and quicker for a number that is mostly below 128.
#[inline(always)]
pub(crate) fn take_small(bytes: &mut &[u8]) -> Option<u64> {
    match bytes.split_first()? {
        (byte @ 0..0x80, rest) => {
            *bytes = rest;
            Some(u64::from(*byte))
        }
        _ => take(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Logs and snapshots hold these bytes, so no version of the library may change them.
    #[test]
    fn the_stored_bytes_stay_the_same() {
        let mut out = Vec::new();
        for value in [0, 127, 128, 300, u64::MAX] {
            put(&mut out, value);
        }
        for value in [-1_i64, 1, -65] {
            put(&mut out, value);
        }
        assert_eq!(
            out,
            b"\x00\x7f\x80\x01\xac\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x01\x02\x81\x01"
        );

        let mut rest = out.as_slice();
        for value in [0, 127, 128, 300, u64::MAX] {
            assert_eq!(take_small(&mut &*rest), Some(value));
            assert_eq!(take(&mut rest), Some(value));
        }
        for value in [-1_i64, 1, -65] {
            assert_eq!(take(&mut rest), Some(value));
        }
        assert!(rest.is_empty());
    }

    #[test]
    fn a_number_that_does_not_end_is_refused() {
        for len in 0..2 * MAX_BYTES {
            assert_eq!(take::<u64>(&mut vec![0xff; len].as_slice()), None, "{len} bytes");
        }
    }
}
