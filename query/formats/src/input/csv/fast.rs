//! The parser for rows as the challenge's files have them. It does not allocate, and reads eight digits at a time.
//!
//! It gives up on anything unusual, and the plain parser then decides. It never accepts what that would not.

use super::scan::{SPAN, Scan};
use crate::input::notation::Notation;
use crate::input::time::time_of_day;
use gridtide_language::{local_midnight, parse_decimal};
use gridtide_model::{EventBatch, Label, MISSING, Millis, Number};
use std::ops::Range;

/// How many bytes from the start of a row may be looked at.
pub(super) const WINDOW: usize = 512;
const HASH_LEN: usize = 32;
const TIME_LEN: usize = 19;
const FIELDS_AFTER_TIMES: usize = 13;
const ZEROS: u64 = 0x3030_3030_3030_3030;

type Window = [u8; WINDOW];

pub(super) struct FastParser {
    notation: Notation,
    /// The last date seen, with the space after it.
    date: [u8; 11],
    /// The start of that date, in local time.
    midnight: Millis,
}

impl FastParser {
    pub fn new(notation: Notation) -> FastParser {
        FastParser {
            notation,
            date: *b"1970-01-01 ",
            midnight: Millis(0),
        }
    }

    /// Adds the row at the start of `row` to `trips`, and returns its length with its newline.
    #[inline(always)]
    pub fn parse(&mut self, row: &Window, scan: impl Scan, trips: &mut EventBatch) -> Option<usize> {
        let mut packed_medallion = [0; 17];
        let mut packed_licence = [0; 17];
        let medallion = id(row, 0, &mut packed_medallion)?;
        let licence = id(row, medallion.next_field, &mut packed_licence)?;
        let pickup = self.time(row, licence.next_field)?;
        let dropoff = self.time(row, licence.next_field + TIME_LEN + 1)?;

        let start = licence.next_field + 2 * (TIME_LEN + 1);
        let rest: &[u8; SPAN] = row.get(start..)?.first_chunk()?;
        let len = scan.find(rest, b'\n').trailing_zeros();
        let mut commas = scan.find(rest, b',') & (1u128.checked_shl(len)? - 1);
        if commas.count_ones() as usize != FIELDS_AFTER_TIMES - 1 {
            return None;
        }
        // Field n lies between bounds n and n + 1.
        let mut bounds = [start - 1; FIELDS_AFTER_TIMES + 1];
        for bound in &mut bounds[1..FIELDS_AFTER_TIMES] {
            *bound = start + commas.trailing_zeros() as usize;
            commas &= commas.wrapping_sub(1);
        }
        let newline = start + len as usize;
        bounds[FIELDS_AFTER_TIMES] = newline - usize::from(row[newline - 1] == b'\r');

        let field = |index: usize| bounds[index] + 1..bounds[index + 1];
        let numbers = [
            pickup.0,
            dropoff.0,
            self.number::<0>(row, field(0), Number::Seconds)?,
            self.number::<2>(row, field(1), Number::Distance)?,
            self.number::<6>(row, field(2), Number::PickupLongitude)?,
            self.number::<6>(row, field(3), Number::PickupLatitude)?,
            self.number::<6>(row, field(4), Number::DropoffLongitude)?,
            self.number::<6>(row, field(5), Number::DropoffLatitude)?,
            self.number::<2>(row, field(7), Number::Fare)?,
            self.number::<2>(row, field(8), Number::Surcharge)?,
            self.number::<2>(row, field(9), Number::Tax)?,
            self.number::<2>(row, field(10), Number::Tip)?,
            self.number::<2>(row, field(11), Number::Tolls)?,
            self.number::<2>(row, field(12), Number::Total)?,
            MISSING,
            MISSING,
        ];
        let payment_type = row
            .get(field(6))
            .filter(|text| text.len() < HASH_LEN && text.iter().all(is_plain))?;
        trips.push_trip_values(&numbers, [medallion.stored, licence.stored, payment_type]);
        Some(newline + 1)
    }

    /// Reads `2013-01-01 00:02:00,` at `start`.
    #[inline(always)]
    fn time(&mut self, row: &Window, start: usize) -> Option<Millis> {
        let text: &[u8; TIME_LEN + 1] = row.get(start..)?.first_chunk()?;
        if text[..11] != self.date {
            self.learn_date(text)?;
        }
        let digits = u64::from_le_bytes(*text[11..].first_chunk()?) ^ u64::from_le_bytes(*b"00:00:00");
        if !are_digits(digits) | (digits & 0x0000_ff00_00ff_0000 != 0) | (text[TIME_LEN] != b',') {
            return None;
        }
        // Each byte now has the number of two digits that starts there.
        let pairs = digits * 10 + (digits >> 8);
        let pair = |byte: u32| (pairs >> (8 * byte)) as u32 & 0xff;
        let local = self.midnight + time_of_day(pair(0), pair(3), pair(6))?;
        Some(self.notation.zone.instant(local))
    }

    #[cold]
    fn learn_date(&mut self, text: &[u8; TIME_LEN + 1]) -> Option<()> {
        let date: [u8; 11] = *text.first_chunk()?;
        let year = whole_number(&date[..4])?;
        // Near the ends of the range of times, the time of day and the zone decide. Those are left to the plain parser.
        if !(1900..2200).contains(&year) || [date[4], date[7], date[10]] != *b"-- " {
            return None;
        }
        self.midnight = local_midnight(year, whole_number(&date[5..7])?, whole_number(&date[8..10])?)?;
        self.date = date;
        Some(())
    }

    /// Reads a field that is usually written with `DECIMALS` places.
    #[inline(always)]
    fn number<const DECIMALS: u32>(&mut self, row: &Window, field: Range<usize>, column: Number) -> Option<i64> {
        match fixed_point::<DECIMALS>(row, field.start, field.end) {
            Some(value) => Some(value * 10i64.pow(column.decimals() - DECIMALS)),
            None => self.notation.number(column, row.get(field)?),
        }
    }
}

/// None unless `text` is all digits.
fn whole_number(text: &[u8]) -> Option<u32> {
    if !text.iter().all(u8::is_ascii_digit) {
        return None;
    }
    parse_decimal(text, 0).map(|number| number as u32)
}

/// A medallion or a licence.
struct Id<'a> {
    /// The id in the form that a batch stores.
    stored: &'a [u8],
    /// Where the field after the id starts.
    next_field: usize,
}

/// Reads the id at `start`. A hash is packed into `packed`.
#[inline(always)]
fn id<'a>(row: &'a Window, start: usize, packed: &'a mut [u8; 17]) -> Option<Id<'a>> {
    let text: &[u8; HASH_LEN + 1] = row.get(start..)?.first_chunk()?;
    if let Some(hash) = Label::pack_hash(text.first_chunk()?)
        && text[HASH_LEN] == b','
    {
        *packed = hash;
        return Some(Id {
            stored: packed,
            next_field: start + HASH_LEN + 1,
        });
    }
    let len = row[start..].iter().take(SPAN + 1).position(|byte| !is_plain(byte))?;
    if row[start + len] != b',' {
        return None;
    }
    Some(Id {
        stored: &row[start..start + len],
        next_field: start + len + 1,
    })
}

#[inline(always)]
fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_graphic() & (*byte != b'"') & (*byte != b',')
}

/// Whether every byte is from 0 to 9.
#[inline(always)]
fn are_digits(digits: u64) -> bool {
    (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 == 0
}

/// Reads an optional minus and up to nine characters with exactly `DECIMALS` places, as a whole number.
#[inline(always)]
fn fixed_point<const DECIMALS: u32>(row: &Window, start: usize, end: usize) -> Option<i64> {
    // No index reaches the end of the window. The masks only tell the compiler so.
    let start = start % WINDOW;
    let ninth_last = end.wrapping_sub(9) % WINDOW;
    let negative = row[start] == b'-';
    let len = end.wrapping_sub(start + usize::from(negative));
    let shortest = if DECIMALS == 0 { 1 } else { DECIMALS as usize + 2 };
    let longest = if DECIMALS == 0 { 8 } else { 9 };
    if !(shortest..=longest).contains(&len) {
        return None;
    }
    // Take the last eight bytes, and clear those that stand before the number.
    let before = 8 * 8u32.saturating_sub(len as u32);
    let mut digits = (u64::from_le_bytes(*row[ninth_last + 1..].first_chunk()?) ^ ZEROS) >> before << before;
    let mut has_point = true;
    if DECIMALS > 0 {
        let point = 8 * (7 - DECIMALS);
        has_point = (digits >> point) as u8 == b'.' ^ b'0';
        // The digits before the point move up over it, which makes room for the first of nine characters.
        let first = if len == 9 { row[ninth_last] ^ b'0' } else { 0 };
        digits = digits >> (point + 8) << (point + 8) | (digits & ((1 << point) - 1)) << 8 | u64::from(first);
    }
    if !(has_point & are_digits(digits)) {
        return None;
    }
    // Each product joins neighbours: digits into pairs, pairs into fours, and the two fours into the value.
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    let value = (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64;
    Some(if negative { -value } else { value })
}
