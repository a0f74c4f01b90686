//! Decimal numbers as exact integers.

use std::fmt;

/// A `number` of a stream or of SQL, in billionths. A column holds those below 10^18, and a sum may be larger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Decimal(pub i128);

impl Decimal {
    /// The decimal places of every number.
    pub const PLACES: u32 = 9;
    /// The billionths in 1.
    pub const UNIT: i64 = 1_000_000_000;
    /// The billionths of the least number that is too large for a column.
    pub const LIMIT: i128 = 10i128.pow(18 + Decimal::PLACES);

    /// A whole number.
    #[inline]
    pub const fn whole(number: i64) -> Decimal {
        Decimal(number as i128 * Decimal::UNIT as i128)
    }

    /// Whether a column can hold the number.
    #[inline]
    pub const fn fits_column(self) -> bool {
        self.0.unsigned_abs() < Decimal::LIMIT as u128
    }

    /// As [`parse_decimal`] reads it. None for a number that no column can hold.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Decimal> {
        if let Some(number) = Decimal::parse_short(text) {
            return Some(number);
        }
        let number = Decimal(parse_wide(text, Decimal::PLACES)?);
        number.fits_column().then_some(number)
    }

    /// Reads the usual number, which has up to nine digits on each side of its point and so fits 64 bits.
    #[inline]
    fn parse_short(text: &[u8]) -> Option<Decimal> {
        const SCALES: [i64; 10] = [
            1_000_000_000,
            100_000_000,
            10_000_000,
            1_000_000,
            100_000,
            10_000,
            1000,
            100,
            10,
            1,
        ];
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let mut value: i64 = 0;
        let mut point = None;
        for (place, byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => value = value.wrapping_mul(10).wrapping_add(i64::from(byte - b'0')),
                b'.' if point.is_none() => point = Some(place),
                _ => return None,
            }
        }
        if !(1..=9).contains(&point.unwrap_or(digits.len())) {
            return None;
        }
        let places = point.map_or(0, |point| digits.len() - point - 1);
        let magnitude = value * SCALES.get(places)?;
        let is_negative = digits.len() < text.len();
        Some(Decimal(if is_negative { -magnitude } else { magnitude }.into()))
    }

    /// The number that a double's shortest spelling stands for. None if no column can hold it.
    pub fn from_f64(value: f64) -> Option<Decimal> {
        // Below a million, the product is within a tenth of a billionth of that spelling's.
        let scaled = value * Decimal::UNIT as f64;
        if value.abs() < 1e6 && (scaled - scaled.round()).abs() < 0.3 {
            return Some(Decimal((scaled.round() as i64).into()));
        }
        Decimal::parse(format!("{value:e}").as_bytes())
    }

    /// The nearest double, or for over 15 digits, one of the two nearest.
    #[inline]
    pub fn to_f64(self) -> f64 {
        let unit = Decimal::UNIT as f64;
        if self.0.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS {
            return self.0 as i64 as f64 / unit;
        }
        let (whole, billionths) = self.split();
        whole as f64 + billionths as f64 / unit
    }

    /// The whole part and the billionths, both with the number's sign.
    #[inline]
    pub fn split(self) -> (i128, i64) {
        // Dividing 128 bits is many times slower than dividing 64.
        if let Ok(narrow) = i64::try_from(self.0) {
            return ((narrow / Decimal::UNIT).into(), narrow % Decimal::UNIT);
        }
        let unit = i128::from(Decimal::UNIT);
        (self.0 / unit, (self.0 % unit) as i64)
    }

    /// Appends the number, with no point if it is whole.
    pub fn write(self, out: &mut Vec<u8>) {
        if let Ok(narrow) = i64::try_from(self.0) {
            return format_decimal(out, narrow, Decimal::PLACES, 0);
        }
        let (whole, billionths) = self.split();
        out.extend_from_slice(whole.to_string().as_bytes());
        let mut fraction = Vec::new();
        format_decimal(&mut fraction, billionths.abs(), Decimal::PLACES, 0);
        // The fraction was written with a 0 before its point.
        out.extend_from_slice(&fraction[1..]);
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

/// Reads a number such as `-73.98` or `1.5e-3` as an integer of `decimals` places, rounding half to even.
/// Gives nothing for other text, or a number that does not fit.
pub fn parse_decimal(text: &[u8], decimals: u32) -> Option<i64> {
    let value = parse_wide(text, decimals)?;
    i64::try_from(value).ok().filter(|value| *value != i64::MIN)
}

fn parse_wide(text: &[u8], decimals: u32) -> Option<i128> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let (digits, exponent) = match text.iter().position(|byte| byte.eq_ignore_ascii_case(&b'e')) {
        Some(place) => (
            &text[..place],
            str::from_utf8(&text[place + 1..]).ok()?.parse::<i16>().ok()?,
        ),
        None => (text, 0),
    };
    let (whole, fraction) = match digits.iter().position(|byte| *byte == b'.') {
        Some(place) => (&digits[..place], &digits[place + 1..]),
        None => (digits, &[][..]),
    };
    if whole.len() + fraction.len() == 0 || !whole.iter().chain(fraction).all(u8::is_ascii_digit) {
        return None;
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(decimals)) else {
        return Some(0);
    };
    let mut digits = whole.iter().chain(fraction).map(|digit| i128::from(digit - b'0'));
    let mut value: i128 = 0;
    for _ in 0..kept {
        if value >= Decimal::LIMIT {
            return None;
        }
        value = value * 10 + digits.next().unwrap_or(0);
    }
    let rounds_up = match digits.next() {
        Some(5) => value % 2 == 1 || digits.any(|digit| digit != 0),
        first_dropped => first_dropped > Some(5),
    };
    let value = value + i128::from(rounds_up);
    Some(if negative { -value } else { value })
}

/// Appends `value`, an integer of `decimals` places, with trailing zeros cut down to `least_decimals` places.
pub fn format_decimal(out: &mut Vec<u8>, value: i64, decimals: u32, least_decimals: u32) {
    let mut rest = value.unsigned_abs();
    let mut decimals = decimals;
    while decimals > least_decimals && rest.is_multiple_of(10) {
        rest /= 10;
        decimals -= 1;
    }
    let mut text = [0; 32];
    let mut start = text.len();
    let mut prepend = |byte: u8| {
        start -= 1;
        text[start] = byte;
    };
    for place in 0.. {
        if place == decimals && decimals > 0 {
            prepend(b'.');
        }
        prepend(b'0' + (rest % 10) as u8);
        rest /= 10;
        if rest == 0 && place >= decimals {
            break;
        }
    }
    if value < 0 {
        prepend(b'-');
    }
    out.extend_from_slice(&text[start..]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn the_short_paths_agree_with_the_plain_one_and_numbers_read_back() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..50_000 {
            let length = rng.random_range(0..24);
            let text: Vec<u8> = (0..length)
                .map(|_| b"00112345678999.-"[rng.random_range(0..16)])
                .collect();
            let plain = parse_wide(&text, 9).map(Decimal).filter(|number| number.fits_column());
            assert_eq!(Decimal::parse(&text), plain, "{}", text.escape_ascii());
            if let Some(number) = plain {
                assert_eq!(Decimal::parse(number.to_string().as_bytes()), plain);
            }
            let double = rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-10..20));
            assert_eq!(Decimal::from_f64(double), Decimal::parse(double.to_string().as_bytes()));
        }
        assert_eq!(Decimal::parse(b"1e18"), None);
        assert_eq!(Decimal::from_f64(f64::NAN), None);
    }

    #[test]
    fn reads_exactly_and_rounds_half_to_even() {
        for (text, cents) in [
            ("12.34", 1234),
            ("-.5", -50),
            ("+7.", 700),
            ("0.125", 12),
            ("0.135", 14),
            ("0.12500001", 13),
            ("3.4999999999999996", 350),
            ("1.5E2", 15000),
            ("6e-3", 1),
            ("9e-400", 0),
        ] {
            assert_eq!(parse_decimal(text.as_bytes(), 2), Some(cents), "{text}");
        }
        for text in [
            "",
            "-",
            ".",
            "1.2.3",
            "1e",
            "1e400",
            "NaN",
            "1 2",
            "99999999999999999999",
        ] {
            assert_eq!(parse_decimal(text.as_bytes(), 2), None, "{text}");
        }
    }

    #[test]
    fn writes_what_it_reads() {
        for (value, decimals, least, expected) in [
            (-5, 2, 2, "-0.05"),
            (0, 9, 6, "0.000000"),
            (1200, 2, 1, "12.0"),
            (1200, 2, 0, "12"),
            (7, 0, 0, "7"),
        ] {
            let mut text = Vec::new();
            format_decimal(&mut text, value, decimals, least);
            assert_eq!(text, expected.as_bytes());
            assert_eq!(parse_decimal(&text, decimals), Some(value));
        }
    }
}
