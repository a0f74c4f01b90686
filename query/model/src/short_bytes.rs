//! Comparing the short keys and names that every event has.

/// Equality, with no call into the C library for up to 16 bytes.
#[inline(always)]
pub fn same_bytes(one: &[u8], other: &[u8]) -> bool {
    match one.len() {
        len if len != other.len() => false,
        0 => true,
        1 => one[0] == other[0],
        2..4 => same_ends::<2>(one, other),
        4..8 => same_ends::<4>(one, other),
        8..=16 => same_ends::<8>(one, other),
        _ => one == other,
    }
}

/// Whether the first `N` bytes agree, and the last `N`.
#[inline(always)]
fn same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
    one.first_chunk::<N>() == other.first_chunk() && one.last_chunk::<N>() == other.last_chunk()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_found_at_any_place_and_length() {
        for len in 0..20 {
            let one = vec![7; len];
            assert!(same_bytes(&one, &one.clone()));
            assert!(!same_bytes(&one, &vec![7; len + 1]));
            for place in 0..len {
                let mut other = one.clone();
                other[place] = 8;
                assert!(!same_bytes(&one, &other), "{place} of {len}");
            }
        }
    }
}
