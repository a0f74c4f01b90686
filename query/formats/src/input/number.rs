//! Numbers as people write them: with currency signs, decimal commas and grouped thousands.

use crate::encoding::utf8_or_windows_1252;
use gridtide_model::{Decimal, parse_decimal};

/// What a column's numbers are like.
#[derive(Clone, Copy)]
pub(crate) struct NumberStyle {
    /// A value is held as a whole number, with this many decimal places.
    pub decimals: u32,
    /// False for numbers that never reach a thousand, in which a point or a comma can only be the decimal mark.
    pub may_be_grouped: bool,
}

impl NumberStyle {
    /// For a column of which nothing is known.
    pub const ANY: NumberStyle = NumberStyle {
        decimals: Decimal::PLACES,
        may_be_grouped: true,
    };
}

/// In the column's units. `decimal_comma` decides only what could be read either way, such as `1,234`.
pub(super) fn parse_number(style: NumberStyle, text: &[u8], decimal_comma: bool) -> Option<i64> {
    if !decimal_comma && let Some(value) = parse_decimal(text, style.decimals) {
        return Some(value);
    }
    parse_decimal(plainly(style, text, decimal_comma)?.as_bytes(), style.decimals)
}

/// As [`parse_number`], for a column of a user's own.
#[inline]
pub(super) fn parse_exact(text: &[u8], decimal_comma: bool) -> Option<Decimal> {
    if !decimal_comma && let Some(number) = Decimal::parse(text) {
        return Some(number);
    }
    Decimal::parse(plainly(NumberStyle::ANY, text, decimal_comma)?.as_bytes())
}

/// A number with nothing but a minus, digits and a point.
fn plainly(style: NumberStyle, text: &[u8], decimal_comma: bool) -> Option<String> {
    let Signed { is_negative, digits } = without_signs(&utf8_or_windows_1252(text))?;
    let usual_mark = if decimal_comma { b',' } else { b'.' };
    let mark = decimal_mark(digits.as_bytes(), style).unwrap_or(usual_mark);
    let (whole, fraction) = digits.split_once(char::from(mark)).unwrap_or((&digits, ""));
    let sign = if is_negative { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    Some([sign, &ungrouped(whole, style)?, point, fraction].concat())
}

struct Signed {
    is_negative: bool,
    digits: String,
}

/// Takes off currencies, a minus at either end, and the brackets that stand for one in accounts. None if the number is
/// negative twice over.
fn without_signs(text: &str) -> Option<Signed> {
    let text = text.replace('\u{2212}', "-");
    let bracketed = text.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let amount = bracketed
        .unwrap_or(&text)
        .replace("USD", "")
        .replace("US$", "")
        .replace("EUR", "");
    let digits = amount.trim_matches(|c: char| c.is_whitespace() || "$€£¥°+-'".contains(c));
    let trimmed_minuses = amount.matches('-').count() - digits.matches('-').count();
    let negations = trimmed_minuses + usize::from(bracketed.is_some());
    if negations > 1 {
        return None;
    }
    Some(Signed {
        is_negative: negations == 1,
        digits: digits.to_owned(),
    })
}

/// The whole part of a number, without the marks between its thousands. None if a mark stands anywhere else.
fn ungrouped(whole: &str, style: NumberStyle) -> Option<String> {
    let groups: Vec<&str> = whole
        .split(|c: char| c.is_whitespace() || ".,'\u{2019}".contains(c))
        .collect();
    let is_grouped_well =
        style.may_be_grouped && (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !is_grouped_well {
        return None;
    }
    Some(groups.concat())
}

/// The point or comma that must be this number's decimal mark, if it shows that.
pub(super) fn decimal_mark(text: &[u8], style: NumberStyle) -> Option<u8> {
    let is_mark = |byte: &u8| matches!(byte, b'.' | b',');
    let first = text.iter().position(is_mark)?;
    let last = text.iter().rposition(is_mark)?;
    let mark = text[last];
    if text[first] != mark {
        return Some(mark);
    }
    if first != last {
        // A mark that is repeated groups thousands, so the decimal mark is the other one.
        return Some(if mark == b'.' { b',' } else { b'.' });
    }
    let before = text[..last]
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let after = text[last + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let may_group = style.may_be_grouped && after == 3 && (1..=3).contains(&before) && text[last - before] != b'0';
    if may_group { None } else { Some(mark) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONEY: NumberStyle = NumberStyle {
        decimals: 2,
        may_be_grouped: true,
    };
    const DEGREES: NumberStyle = NumberStyle {
        decimals: 9,
        may_be_grouped: false,
    };

    #[test]
    fn only_what_could_be_either_depends_on_the_file() {
        let read = |text: &str| [false, true].map(|comma| parse_number(MONEY, text.as_bytes(), comma));
        for (text, cents) in [
            ("$3.50", 350),
            ("3,50 €", 350),
            ("($1,234.5)", -123_450),
            ("1.234,50", 123_450),
            ("1 234,5", 123_450),
            ("-$ 2", -200),
            ("2.5-", -250),
            ("0,500", 50),
            ("1.5e1", 1500),
        ] {
            assert_eq!(read(text), [Some(cents); 2], "{text}");
        }
        assert_eq!(read("1,234"), [Some(123_400), Some(123)]);
        assert_eq!(read("1.234"), [Some(123), Some(123_400)]);
        for text in ["1,2,3", "--1", "1 2", "$", "3.5%", "12:30"] {
            assert_eq!(read(text), [None; 2], "{text}");
        }
        assert_eq!(parse_number(DEGREES, b"40.716", true), Some(40_716_000_000));
        assert_eq!(parse_number(DEGREES, b"40.716.976", true), None);
    }
}
