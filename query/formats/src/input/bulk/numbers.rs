//! Converts a column of numbers, several at once.
//!
//! Each field's bytes are first copied into a few words. The loop over those has no branch and no look-up, so the compiler
//! gives each field a lane of the processor's vectors.

use super::fixed_point::FixedPoint;
use super::words::{EACH_BYTE, non_digits, shift_down, shift_up, value_of};
use super::{Fields, Processor, window};

/// Stands for a field that is not plainly a number.
pub(super) const UNREAD: i64 = i64::MAX;

/// With more fields left to the plain reader than one in this many, it is quicker to convert the column again.
const ONE_UNREAD_IN: usize = 32;

/// The values of a column. A field is read if it has up to 24 characters: perhaps a minus, and digits. A decimal mark
/// may be among its first eight, but not last. Without one it has eight at most.
#[derive(Default)]
pub(crate) struct NumberColumn {
    /// One for each line. The caller fills in those that are [unread](NumberColumn::unread).
    pub values: Vec<i64>,
    words: [Vec<u64>; 3],
    /// How many values are unread.
    unread: usize,
}

/// A field, taken apart. Each byte of a word is a digit's value.
struct Digits {
    is_number: bool,
    is_negative: bool,
    /// The digits before the mark, with zeros before them.
    whole: u64,
    /// The digits after the mark, with zeros after them.
    fraction: [u64; 3],
    /// The whole part is one digit, or several of which the first is no zero.
    is_like_json: bool,
}

impl Digits {
    /// `words` are the first of a field of `len` bytes. The others are taken for empty.
    ///
    /// A word's lowest byte is the first in the text. For `-73.98`, the whole part with its minus is 24 bits long, `whole`
    /// has the digits `00000073`, and the first word of `fraction` has `98000000`.
    #[inline(always)]
    fn of<const WORDS: usize>(words: [u64; WORDS], len: u64, mark: u8) -> Digits {
        let mut digits = [0; 3];
        for (index, word) in words.into_iter().enumerate() {
            let own_bits = (8 * len).saturating_sub(64 * index as u64);
            digits[index] = (word ^ (u64::from(b'0') * EACH_BYTE)) & !shift_up(u64::MAX, own_bits);
        }
        // A minus becomes a leading zero.
        let is_negative = digits[0] & 0xff == u64::from(b'-' ^ b'0');
        let sign_bits = if is_negative { 8 } else { 0 };
        digits[0] = digits[0] >> sign_bits << sign_bits;

        let whole_bits = (u64::from(non_digits(digits[0]).trailing_zeros()) & !7).min(8 * len);
        let has_mark = shift_down(digits[0], whole_bits) & 0xff == u64::from(mark ^ b'0');
        // The whole part must end the field, or be followed by the mark and at least one more byte.
        let ends_well = (whole_bits == 8 * len) | has_mark & (whole_bits + 8 < 8 * len);
        // Only an empty field and a lone minus have nothing but a sign.
        let has_digit = (whole_bits > sign_bits) | (whole_bits < 8 * len);
        let skipped = whole_bits + 8;
        let moved = |low: u64, high: u64| shift_down(low, skipped) | shift_up(high, 64u64.wrapping_sub(skipped));
        let fraction = [
            moved(digits[0], digits[1]),
            moved(digits[1], digits[2]),
            moved(digits[2], 0),
        ];
        let has_only_digits = non_digits(fraction[0]) | non_digits(fraction[1]) | non_digits(fraction[2]) == 0;
        Digits {
            is_number: (len <= 8 * WORDS as u64) & has_digit & ends_well & has_only_digits,
            is_negative,
            whole: shift_up(digits[0], 64 - whole_bits),
            fraction,
            is_like_json: (whole_bits == sign_bits + 8)
                | (whole_bits > sign_bits) & ((digits[0] >> sign_bits) & 0xff != 0),
        }
    }

    /// As a whole number of nine decimals.
    #[inline(always)]
    fn billionths(&self) -> i64 {
        let [first, second, third] = self.fraction;
        let kept = value_of(self.whole) * 1_000_000_000 + value_of(first) * 10 + (second & 0xff);
        self.rounded(kept, (second >> 8) & 0xff, second >> 16 | third)
    }

    /// As a whole number of fewer than eight `decimals`. `unit` is ten to that power.
    #[inline(always)]
    fn with_few_decimals(&self, decimals: u64, unit: u64) -> i64 {
        let [first, second, third] = self.fraction;
        let kept = value_of(self.whole) * unit + value_of(shift_up(first, 64 - 8 * decimals));
        let dropped = first >> (8 * decimals);
        self.rounded(kept, dropped & 0xff, dropped >> 8 | second | third)
    }

    /// Rounds half to even, by the `next` digit and the `later` ones.
    #[inline(always)]
    fn rounded(&self, kept: u64, next: u64, later: u64) -> i64 {
        let tips_a_half = (later | kept & 1) != 0;
        let magnitude = (kept + u64::from(next + u64::from(tips_a_half) > 5)) as i64;
        let value = if self.is_negative { -magnitude } else { magnitude };
        if self.is_number { value } else { UNREAD }
    }
}

impl NumberColumn {
    /// Reads each field as a whole number of `decimals` places, which are nine or fewer than eight.
    pub fn convert(&mut self, processor: Processor, text: &[u8], fields: &Fields, mark: u8, decimals: u32) {
        if self.fill_if_fixed(processor, text, fields, mark, Some(decimals)) {
            return;
        }
        if decimals == 9 {
            return self.fill(processor, text, fields, mark, Digits::billionths);
        }
        let unit = 10u64.pow(decimals);
        let value = |digits: &Digits| digits.with_few_decimals(decimals.into(), unit);
        self.fill(processor, text, fields, mark, value);
    }

    /// Only finds out which fields could be read, which costs half as much. Their values are 0.
    pub fn check(&mut self, processor: Processor, text: &[u8], fields: &Fields, mark: u8) {
        if self.fill_if_fixed(processor, text, fields, mark, None) {
            return;
        }
        let verdict = |digits: &Digits| if digits.is_number { 0 } else { UNREAD };
        self.fill(processor, text, fields, mark, verdict);
    }

    /// As [`NumberColumn::check`], by the rules of JSON.
    pub(super) fn check_json(&mut self, processor: Processor, text: &[u8], fields: &Fields) {
        let verdict = |digits: &Digits| {
            if digits.is_number & digits.is_like_json {
                0
            } else {
                UNREAD
            }
        };
        self.fill(processor, text, fields, b'.', verdict);
    }

    /// Counts the values as unread that are outside a range.
    pub fn limit_to(&mut self, processor: Processor, range: std::ops::RangeInclusive<i64>) {
        let (least, most) = range.into_inner();
        processor.vectorise(
            #[inline(always)]
            || {
                for value in &mut self.values {
                    *value = if (least <= *value) & (*value <= most) {
                        *value
                    } else {
                        UNREAD
                    };
                }
                self.count_unread();
            },
        );
    }

    /// The lines whose fields are not plainly numbers.
    pub fn unread(&self) -> impl Iterator<Item = usize> + use<> {
        let mut lines = Vec::new();
        if self.unread > 0 {
            lines.extend((0..self.values.len()).filter(|line| self.values[*line] == UNREAD));
        }
        lines.into_iter()
    }

    /// Fills `values` by the shorter loop, with `kept` decimals, or with None only checks the fields. Returns false, with
    /// anything in `values`, unless nearly all fields have one count of decimals that is no more than `kept`.
    fn fill_if_fixed(
        &mut self,
        processor: Processor,
        text: &[u8],
        fields: &Fields,
        mark: u8,
        kept: Option<u32>,
    ) -> bool {
        let Some(form) = FixedPoint::guess(text, fields, mark) else {
            return false;
        };
        if kept.is_some_and(|kept| kept < form.decimals) {
            return false;
        }
        let scale = kept.map(|kept| 10u32.pow(kept - form.decimals));
        processor.vectorise(
            #[inline(always)]
            || {
                form.convert(text, fields, scale, &mut self.words, &mut self.values);
                self.count_unread();
            },
        );
        self.unread <= self.values.len() / ONE_UNREAD_IN
    }

    #[inline(always)]
    fn count_unread(&mut self) {
        self.unread = self.values.iter().filter(|value| **value == UNREAD).count();
    }

    #[inline(always)]
    fn fill(&mut self, processor: Processor, text: &[u8], fields: &Fields, mark: u8, value: impl Fn(&Digits) -> i64) {
        processor.vectorise(
            #[inline(always)]
            || {
                match fields.lengths().max().unwrap_or(0) {
                    0..=8 => self.fill_by::<1>(text, fields, mark, value),
                    9..=16 => self.fill_by::<2>(text, fields, mark, value),
                    _ => self.fill_by::<3>(text, fields, mark, value),
                }
                self.count_unread();
            },
        );
    }

    #[inline(always)]
    fn fill_by<const WORDS: usize>(&mut self, text: &[u8], fields: &Fields, mark: u8, value: impl Fn(&Digits) -> i64) {
        let lines = fields.starts.len();
        for (index, words) in self.words.iter_mut().enumerate().take(WORDS) {
            words.resize(lines, 0);
            for (word, start) in words.iter_mut().zip(&fields.starts) {
                *word = u64::from_le_bytes(window(text, *start as usize + 8 * index));
            }
        }
        self.values.resize(lines, 0);
        let words: [&[u64]; WORDS] = std::array::from_fn(|index| &self.words[index][..lines]);
        let (starts, ends, values) = (
            &fields.starts[..lines],
            &fields.ends[..lines],
            &mut self.values[..lines],
        );
        for line in 0..lines {
            let mut own = [0; WORDS];
            for index in 0..WORDS {
                own[index] = words[index][line];
            }
            values[line] = value(&Digits::of(own, ends[line].wrapping_sub(starts[line]).into(), mark));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_model::parse_decimal;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn what_is_read_has_the_value_that_the_plain_parser_gives() {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(1);
        let mut read = 0;
        for round in 0..600 {
            let mut text = Vec::new();
            let mut fields = Fields::default();
            for _ in 0..50 {
                let start = text.len();
                let len = rng.random_range(0..=[8, 16, 26][round % 3]);
                text.extend((0..len).map(|_| b"0000550123456789"[rng.random_range(0..[6, 16][round % 2])]));
                for (byte, chance, reach) in [(b'.', 0.8, 9), (b'-', 0.3, 1), (b".-+e, /:\xb0"[round % 9], 0.1, len)] {
                    if len > 0 && rng.random_bool(chance) {
                        text[start + rng.random_range(0..len.min(reach))] = byte;
                    }
                }
                fields.starts.push(start as u32);
                fields.ends.push(text.len() as u32);
            }
            let mut column = NumberColumn::default();
            for (processor, decimals) in Processor::available().flat_map(|one| [0, 2, 3, 9].map(|own| (one, own))) {
                column.check(processor, &text, &fields, b'.');
                let unread = Vec::from_iter(column.unread());
                read += compare(&mut column, processor, &text, &fields, decimals);
                assert!(column.unread().eq(unread));
            }
        }
        assert!(read > 50_000, "{read}");
    }

    #[test]
    fn a_column_with_fixed_decimals_has_the_values_that_the_plain_parser_gives() {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(1);
        let mut fixed = 0;
        for round in 0..1000 {
            let mut text = Vec::new();
            let mut fields = Fields::default();
            let (decimals, most_digits) = (round % 8, rng.random_range(1..=8));
            for _ in 0..64 {
                let magnitude = rng.random_range(0..10i64.pow(most_digits)) * [1, -1][rng.random_range(0..2)];
                let mut field = format!("{:.decimals$}", magnitude as f64 / 10f64.powi(decimals as i32)).into_bytes();
                if rng.random_bool(0.02) {
                    let start = rng.random_range(0..field.len());
                    let end = start + rng.random_range(0..2);
                    let slips: [&[u8]; 8] = [b"", b"-", b".", b"7", b"777", b" ", b"/", b"\xb0"];
                    field.splice(start..end, slips[rng.random_range(0..8)].iter().copied());
                }
                fields.starts.push(text.len() as u32);
                text.extend(field);
                fields.ends.push(text.len() as u32);
            }
            let mut column = NumberColumn::default();
            for (processor, kept) in Processor::available().flat_map(|one| [0, 2, 9].map(|own| (one, own))) {
                compare(&mut column, processor, &text, &fields, kept);
            }
            fixed += usize::from(column.fill_if_fixed(Processor::default(), &text, &fields, b'.', Some(9)));
        }
        assert!(fixed > 200, "{fixed}");
    }

    /// Checks and converts the fields, compares both with the plain parser, and returns how many were converted.
    fn compare(column: &mut NumberColumn, processor: Processor, text: &[u8], fields: &Fields, decimals: u32) -> usize {
        let lines = 0..fields.starts.len();
        column.check(processor, text, fields, b'.');
        for (field, value) in fields.iter(text, lines.clone()).zip(&column.values) {
            assert!(
                *value == UNREAD || parse_decimal(field, decimals).is_some(),
                "{}",
                field.escape_ascii()
            );
        }
        column.convert(processor, text, fields, b'.', decimals);
        for (field, value) in fields.iter(text, lines.clone()).zip(&column.values) {
            assert!(
                *value == UNREAD || parse_decimal(field, decimals) == Some(*value),
                "{}",
                field.escape_ascii()
            );
        }
        assert!(
            column
                .unread()
                .eq(lines.clone().filter(|line| column.values[*line] == UNREAD))
        );
        lines.len() - column.unread
    }
}
