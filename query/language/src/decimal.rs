//! Decimal numbers as exact integers.

/// Reads a number such as `-73.98` or `1.5e-3` as an integer of `decimals` places, rounding half to even.
/// Gives nothing for other text, or a number that does not fit.
pub fn parse_decimal(text: &[u8], decimals: u32) -> Option<i64> {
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
    let mut digits = whole.iter().chain(fraction).map(|digit| i64::from(digit - b'0'));
    let mut value: i64 = 0;
    for _ in 0..kept {
        value = value.checked_mul(10)?.checked_add(digits.next().unwrap_or(0))?;
    }
    let rounds_up = match digits.next() {
        Some(5) => value % 2 == 1 || digits.any(|digit| digit != 0),
        first_dropped => first_dropped > Some(5),
    };
    let value = value.checked_add(rounds_up.into())?;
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
