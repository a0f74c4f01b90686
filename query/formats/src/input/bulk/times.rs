//! Reads times as programs write them. Those of one column mostly have the date of the one before.

use super::Fields;
use crate::input::notation::Notation;
use crate::input::time::{WrittenTime, parse_time, time_of_day};
use gridtide_model::{Millis, Zone};

const DATE_LEN: usize = "2024-01-31T".len();

pub(crate) struct IsoTimes {
    /// The last date seen, with the letter or space after it.
    date: [u8; DATE_LEN],
    /// The start of that date, in local time.
    midnight: Millis,
}

impl Default for IsoTimes {
    fn default() -> IsoTimes {
        IsoTimes {
            date: *b"1970-01-01T",
            midnight: Millis(0),
        }
    }
}

impl IsoTimes {
    /// Replaces `times` by the milliseconds of a column's first `lines`. Returns the lines that are not plainly written.
    pub fn read_column(
        &mut self,
        text: &[u8],
        fields: &Fields,
        lines: usize,
        notation: &mut Notation,
        times: &mut Vec<i64>,
    ) -> Vec<usize> {
        times.resize(lines, 0);
        if notation.dates.has_pattern() {
            return (0..lines).collect();
        }
        let mut unread = Vec::new();
        for (line, (time, field)) in times.iter_mut().zip(fields.iter(text, 0..lines)).enumerate() {
            match self.read(field, &mut notation.zone) {
                Some(read) => *time = read.0,
                None => unread.push(line),
            }
        }
        unread
    }

    /// A time such as `2024-01-31 08:00:00` or `2024-01-31T08:00:00.250Z`. None for any other form.
    #[inline(always)]
    fn read(&mut self, text: &[u8], zone: &mut Zone) -> Option<Millis> {
        let (date, rest) = text.split_first_chunk::<DATE_LEN>()?;
        let (clock, rest) = rest.split_first_chunk::<8>()?;
        if *date != self.date {
            self.learn(date)?;
        }
        let digits = u64::from_le_bytes(*clock) ^ u64::from_le_bytes(*b"00:00:00");
        let non_digits = (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0;
        let non_colons = digits & 0x0000_ff00_00ff_0000;
        if non_digits | non_colons != 0 {
            return None;
        }
        // Each byte now has the number of two digits that starts there.
        let pairs = digits * 10 + (digits >> 8);
        let pair = |byte: u32| (pairs >> (8 * byte)) as u32 & 0xff;
        let time = self.midnight + time_of_day(pair(0), pair(3), pair(6))?;
        match rest {
            [] => Some(zone.instant(time)),
            [b'Z'] => Some(time),
            [b'.', fraction @ .., b'Z'] => Some(time + millis_of(fraction)?),
            [b'.', fraction @ ..] => Some(zone.instant(time + millis_of(fraction)?)),
            _ => None,
        }
    }

    #[cold]
    fn learn(&mut self, date: &[u8; DATE_LEN]) -> Option<()> {
        // Near the ends of the range of times, the time of day and the zone decide. Those are left to the plain reader.
        let [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b'T' | b' '] = date else {
            return None;
        };
        let mut midnight = *b"0000-00-00T00:00:00";
        midnight[..DATE_LEN].copy_from_slice(date);
        let are_digits = [1, 2, 3, 5, 6, 8, 9].iter().all(|place| date[*place].is_ascii_digit());
        match parse_time(&midnight, &Default::default()) {
            Ok(WrittenTime::Local(midnight)) if are_digits => self.midnight = midnight,
            _ => return None,
        }
        self.date = *date;
        Some(())
    }
}

/// Digits after the third are dropped.
#[inline(always)]
fn millis_of(fraction: &[u8]) -> Option<Millis> {
    let [hundreds, tens, ones] = fraction.first_chunk()?.map(|digit| i64::from(digit.wrapping_sub(b'0')));
    fraction
        .iter()
        .all(u8::is_ascii_digit)
        .then_some(Millis(100 * hundreds + 10 * tens + ones))
}
