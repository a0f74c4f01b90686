//! A sum that is exact, so that it depends neither on the order of its terms nor on those that have left it.

use crate::expression::{Arithmetic, Number};
use gridtide_cells::DoubleSum;
use oxsdatatypes::Decimal;
use serde::{Deserialize, Serialize};

const DECIMAL_UNIT: i128 = 10i128.pow(18);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sum {
    /// How many integers, decimals, floats and doubles there are.
    counts: [i64; 4],
    /// The sum of the whole parts of the integers and decimals.
    wholes: i128,
    /// The sum of the fractional parts of the decimals, in units of 10^-18.
    fractions: i128,
    /// The sum of the finite floats and doubles.
    finite: DoubleSum,
    /// How many floats and doubles are −∞, not a number, and +∞.
    specials: [i64; 3],
}

impl Sum {
    pub fn add(&mut self, number: Number, copies: i64) {
        let kind = match number {
            Number::Integer(_) => 0,
            Number::Decimal(_) => 1,
            Number::Float(_) => 2,
            Number::Double(_) => 3,
        };
        self.counts[kind] += copies;
        match number {
            Number::Integer(_) | Number::Decimal(_) => self.add_exact(number.to_i128().unwrap_or(0), copies),
            Number::Float(_) | Number::Double(_) => self.add_floating(number.to_f64(), copies),
        }
    }

    /// Adds a number that is given in units of 10^-18.
    fn add_exact(&mut self, units: i128, copies: i64) {
        let wholes = (units / DECIMAL_UNIT).wrapping_mul(copies.into());
        let fractions = (units % DECIMAL_UNIT).wrapping_mul(copies.into());
        self.wholes = self.wholes.wrapping_add(wholes);
        self.fractions = self.fractions.wrapping_add(fractions);
    }

    fn add_floating(&mut self, value: f64, copies: i64) {
        if !value.is_finite() {
            let [negative_infinities, not_numbers, positive_infinities] = &mut self.specials;
            if value.is_nan() {
                *not_numbers += copies;
            } else if value > 0.0 {
                *positive_infinities += copies;
            } else {
                *negative_infinities += copies;
            }
            return;
        }
        self.finite.add(value, copies);
    }

    /// The sum, in the widest type among its terms. None if the sum is too large for that type.
    pub fn total(&self) -> Option<Number> {
        let exact = || {
            let units = self.wholes.checked_mul(DECIMAL_UNIT)?.checked_add(self.fractions)?;
            Some(Number::Decimal(Decimal::from_be_bytes(units.to_be_bytes())))
        };
        match self.counts {
            [_, 0, 0, 0] => self.wholes.try_into().ok().map(Number::whole),
            [_, _, 0, 0] => exact(),
            [_, _, _, 0] => Some(Number::Float(((self.floating() + exact()?.to_f64()) as f32).into())),
            _ => Some(Number::Double((self.floating() + exact()?.to_f64()).into())),
        }
    }

    pub fn mean(&self) -> Option<Number> {
        match self.counts.iter().sum() {
            0 => self.total(),
            count => self.total()?.apply(Arithmetic::Divide, Number::whole(count)),
        }
    }

    /// The sum of the floats and doubles, rounded once.
    fn floating(&self) -> f64 {
        match self.specials {
            [0, 0, 0] => {}
            [_, 0, 0] => return f64::NEG_INFINITY,
            [0, 0, _] => return f64::INFINITY,
            _ => return f64::NAN,
        }
        self.finite.total()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn doubles_are_summed_exactly_whatever_has_come_and_gone() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..2000 {
            let mut sum = Sum::default();
            let mut exact = 0i128;
            let scale = 2f64.powi(rng.random_range(-900..800));
            for _ in 0..rng.random_range(1..8) {
                let value = i128::from(rng.random_range(-1i64 << 50..1 << 50)) << rng.random_range(0..70);
                let passing = Number::Double(f64::from_bits(rng.random()).into());
                sum.add(passing, 3);
                sum.add(Number::Double((value as f64 * scale).into()), 1);
                sum.add(passing, -3);
                exact += value;
            }
            assert_eq!(sum.total().unwrap().to_f64(), exact as f64 * scale);
        }
    }
}
