//! Converts a column whose numbers all have the same count of decimals, as `printf` writes them.
//!
//! The decimal mark is then at a known distance from each field's end, and nothing has to be searched for.

use super::Fields;
use super::numbers::UNREAD;
use super::words::{EACH_BYTE, non_digits, shift_down, shift_up, value_of};

const MAX_DIGITS: usize = 8;
/// How many fields are looked at before a column is tried.
const SAMPLES: usize = 4;

/// How a column's numbers are written: perhaps a minus, and up to eight digits, of which `decimals` follow the mark.
#[derive(Clone, Copy)]
pub(super) struct FixedPoint {
    mark: u8,
    /// With none, there is no mark.
    pub decimals: u32,
    /// The fields are expected to fit in one word. That saves loading a second.
    is_short: bool,
}

impl FixedPoint {
    /// The form that a few of the fields share, if they do.
    pub fn guess(text: &[u8], fields: &Fields, mark: u8) -> Option<FixedPoint> {
        let lines = fields.starts.len();
        if lines == 0 {
            return None;
        }
        let samples: [&[u8]; SAMPLES] = std::array::from_fn(|sample| fields.get(text, sample * lines / SAMPLES));
        let longest = samples.iter().map(|field| field.len()).max()?;
        if longest > "-.".len() + MAX_DIGITS {
            return None;
        }
        let counts = samples.map(|field| field.iter().rev().position(|byte| *byte == mark).unwrap_or(0));
        (counts == [counts[0]; SAMPLES] && counts[0] < MAX_DIGITS).then_some(FixedPoint {
            mark,
            decimals: counts[0] as u32,
            is_short: longest < 8,
        })
    }

    /// Sets `values` to the fields' digits times `scale`, or to [`UNREAD`]. With no `scale`, the fields are only checked.
    #[inline(always)]
    pub fn convert(
        self,
        text: &[u8],
        fields: &Fields,
        scale: Option<u32>,
        words: &mut [Vec<u64>; 3],
        values: &mut Vec<i64>,
    ) {
        let [last, earlier, _] = words;
        values.resize(fields.ends.len(), 0);
        gather_before(text, &fields.ends, 0, last);
        if self.is_short {
            let all = last.iter().zip(fields.lengths());
            self.fill(values, all.map(|(last, len)| ([0, *last], len)), scale);
        } else {
            gather_before(text, &fields.ends, 8, earlier);
            let all = earlier.iter().zip(&*last).zip(fields.lengths());
            self.fill(
                values,
                all.map(|((earlier, last), len)| ([*earlier, *last], len)),
                scale,
            );
        }
    }

    #[inline(always)]
    fn fill(self, values: &mut [i64], fields: impl Iterator<Item = ([u64; 2], u32)>, scale: Option<u32>) {
        // In a loop of its own, a constant scale of 0 leaves out the conversion.
        if let Some(scale) = scale {
            for (value, (words, len)) in values.iter_mut().zip(fields) {
                *value = self.read(words, len.into(), scale);
            }
        } else {
            for (value, (words, len)) in values.iter_mut().zip(fields) {
                *value = self.read(words, len.into(), 0);
            }
        }
    }

    /// A field of `len` bytes is the end of the two words. A word that was not loaded is 0, which has no digit, so a field
    /// that reaches into one is unread.
    #[inline(always)]
    fn read(self, [earlier, last]: [u64; 2], len: u64, scale: u32) -> i64 {
        let decimals = u64::from(self.decimals);
        let has_mark = decimals > 0;
        // A shift by 64 or more gives 0, so only the word that has the first byte counts, and the other shift may wrap.
        let first_bit = 128u64.wrapping_sub(8 * len);
        let first_byte = (shift_down(earlier, first_bit) | shift_down(last, first_bit.wrapping_sub(64))) & 0xff;
        let is_negative = first_byte == u64::from(b'-');
        let digit_count = len as i64 - i64::from(has_mark) - i64::from(is_negative);

        // The whole part moves up by a byte, over the mark.
        let staying = if has_mark {
            u64::MAX << (64 - 8 * decimals)
        } else {
            u64::MAX
        };
        let characters = last & staying | (last << 8 | earlier >> 56) & !staying;
        let own_bytes = shift_up(u64::MAX, (64 - 8 * digit_count) as u64);
        let digits = (characters ^ (u64::from(b'0') * EACH_BYTE)) & own_bytes;

        // Each of these is 0 if that much is right.
        let mark_bits = if has_mark { 0xff << (56 - 8 * decimals) } else { 0 };
        let wrong_mark = (last ^ (u64::from(self.mark) * EACH_BYTE)) & mark_bits;
        // Too few digits make the first difference negative and too many the second, which the sign bit shows.
        let wrong_length = ((digit_count - 1 - decimals as i64) | (MAX_DIGITS as i64 - digit_count)) as u64 >> 63;
        let magnitude = ((value_of(digits) & 0xffff_ffff) * u64::from(scale)) as i64;
        let value = if is_negative { -magnitude } else { magnitude };
        if wrong_mark | wrong_length | non_digits(digits) == 0 {
            value
        } else {
            UNREAD
        }
    }
}

/// Replaces `words` by those that end `distance` bytes before each of `ends`. Zeros stand for one that is not all in the text.
#[inline(always)]
fn gather_before(text: &[u8], ends: &[u32], distance: u32, words: &mut Vec<u64>) {
    words.resize(ends.len(), 0);
    for (word, end) in words.iter_mut().zip(ends) {
        let start = end.wrapping_sub(distance + 8) as usize;
        let bytes = text.get(start..start + 8).and_then(<[u8]>::first_chunk);
        *word = bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes));
    }
}
