//! A sum of doubles that is exact, so that it depends neither on the order of its terms nor on those that have left it.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

const LIMB_BITS: u32 = 32;

#[derive(Default, Serialize, Deserialize)]
pub struct DoubleSum {
    /// Limb n counts units of 2^(32n − 1074).
    limbs: BTreeMap<u32, i128>,
}

impl DoubleSum {
    /// Adds a finite value this many times, or for negative `copies`, takes it out.
    pub fn add(&mut self, value: f64, copies: i64) {
        let exponent = (value.to_bits() >> 52 & 0x7ff) as u32;
        let fraction = value.to_bits() & ((1 << 52) - 1);
        // The magnitude is mantissa × 2^(shift − 1074). A subnormal number has no leading 1.
        let (mantissa, shift) = if exponent == 0 {
            (fraction, 0)
        } else {
            (fraction | 1 << 52, exponent - 1)
        };
        let signed_copies = if value < 0.0 { -copies } else { copies };
        let amount = (i128::from(mantissa) << (shift % LIMB_BITS)).wrapping_mul(signed_copies.into());
        let limb = self.limbs.entry(shift / LIMB_BITS).or_default();
        *limb = limb.wrapping_add(amount);
    }

    /// The sum, rounded once.
    pub fn total(&self) -> f64 {
        let Some((lowest, highest)) = self.limbs.keys().next().zip(self.limbs.keys().next_back()) else {
            return 0.0;
        };
        let digits = |sign: i128| Some((sign as f64, self.digits(sign, *lowest..highest + 5)?));
        let (sign, digits) = digits(1).or_else(|| digits(-1)).unwrap_or_default();
        let len = digits.iter().rposition(|digit| *digit != 0).map_or(0, |top| top + 1);
        let (low, high) = digits[..len].split_at(len.saturating_sub(3));
        let mut leading = 0u128;
        for digit in high.iter().rev() {
            leading = leading << LIMB_BITS | u128::from(*digit);
        }
        // The last bit stands for all below, which is enough to break a tie.
        leading |= u128::from(low.iter().any(|digit| *digit != 0));
        let exponent = ((lowest + low.len() as u32) * LIMB_BITS) as i32 - 1074;
        sign * leading as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
    }

    /// The digits of `sign` times the sum of the limbs, one for each of `places`. None if that product is negative.
    fn digits(&self, sign: i128, places: Range<u32>) -> Option<Vec<u32>> {
        let mut digits = Vec::with_capacity(places.len());
        let mut carry = 0;
        for place in places {
            carry += sign * self.limbs.get(&place).copied().unwrap_or(0);
            digits.push(carry as u32);
            carry >>= LIMB_BITS;
        }
        (carry == 0).then_some(digits)
    }
}
