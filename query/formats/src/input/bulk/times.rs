//! Reads times as programs write them. Those of one column mostly have the date of the one before.

use super::{Fields, Processor, window};
use crate::input::notation::Notation;
use crate::input::time::{WrittenTime, parse_time};
use gridtide_model::{Millis, Zone};

const DATE_LEN: usize = "2024-01-31T".len();
const CLOCK_LEN: usize = "08:00:00".len();
/// Stands for a time that has not been read.
const UNREAD: i64 = i64::MAX;

pub(crate) struct IsoTimes {
    /// The last date seen, with the letter or space after it.
    date: [u8; DATE_LEN],
    /// The start of that date, in local time.
    midnight: Millis,
    /// For each line of a column: the eight bytes that begin its date, those that end it, and those of its time of day.
    words: [Vec<u64>; 3],
}

impl Default for IsoTimes {
    fn default() -> IsoTimes {
        IsoTimes {
            date: *b"1970-01-01T",
            midnight: Millis(0),
            words: Default::default(),
        }
    }
}

impl IsoTimes {
    /// Replaces `times` by the milliseconds of a column. Returns the lines that are not plainly written.
    pub fn read_column(
        &mut self,
        processor: Processor,
        text: &[u8],
        fields: &Fields,
        notation: &mut Notation,
        times: &mut Vec<i64>,
    ) -> Vec<usize> {
        times.resize(fields.starts.len(), 0);
        if notation.dates.has_pattern() {
            return (0..times.len()).collect();
        }
        let are_all_read = processor.vectorise(
            #[inline(always)]
            || self.read_seconds_of_known_date(text, fields, times),
        );
        let mut unread = Vec::new();
        if are_all_read && notation.zone.is_utc() {
            return unread;
        }
        for (line, time) in times.iter_mut().enumerate() {
            if *time != UNREAD {
                *time = notation.zone.instant(Millis(*time)).0;
            } else if let Some(read) = self.read(fields.get(text, line), &mut notation.zone) {
                *time = read.0;
            } else {
                unread.push(line);
            }
        }
        unread
    }

    /// Gives the local time of each field that has the last date seen, and nothing after its seconds. The others are
    /// [`UNREAD`]. Tells whether there were no others.
    #[inline(always)]
    fn read_seconds_of_known_date(&mut self, text: &[u8], fields: &Fields, times: &mut [i64]) -> bool {
        for words in &mut self.words {
            words.resize(times.len(), 0);
        }
        let [heads, tails, clocks] = &mut self.words;
        let all = heads.iter_mut().zip(tails.iter_mut()).zip(clocks.iter_mut());
        for (((head, tail), clock), start) in all.zip(&fields.starts) {
            let bytes: [u8; DATE_LEN + CLOCK_LEN] = window(text, *start as usize);
            *head = word_at(&bytes, 0);
            *tail = word_at(&bytes, DATE_LEN - 8);
            *clock = word_at(&bytes, DATE_LEN);
        }
        let known_head = word_at(&self.date, 0);
        let known_tail = word_at(&self.date, DATE_LEN - 8);
        let all = heads.iter().zip(&*tails).zip(&*clocks).zip(fields.lengths());
        let mut are_all_read = true;
        for (time, (((head, tail), clock), len)) in times.iter_mut().zip(all) {
            let (is_clock, since_midnight) = read_clock(*clock);
            let has_date = (*head == known_head) & (*tail == known_tail);
            let is_read = is_clock & has_date & (len as usize == DATE_LEN + CLOCK_LEN);
            *time = if is_read {
                self.midnight.0 + since_midnight.0
            } else {
                UNREAD
            };
            are_all_read &= is_read;
        }
        are_all_read
    }

    /// A time such as `2024-01-31 08:00:00` or `2024-01-31T08:00:00.250Z`. None for any other form.
    #[inline(always)]
    fn read(&mut self, text: &[u8], zone: &mut Zone) -> Option<Millis> {
        let (date, rest) = text.split_first_chunk::<DATE_LEN>()?;
        let (clock, rest) = rest.split_first_chunk::<CLOCK_LEN>()?;
        if *date != self.date {
            self.learn(date)?;
        }
        let (true, since_midnight) = read_clock(u64::from_le_bytes(*clock)) else {
            return None;
        };
        let time = self.midnight + since_midnight;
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

#[inline(always)]
fn word_at(bytes: &[u8], start: usize) -> u64 {
    u64::from_le_bytes(window(bytes, start))
}

/// Whether eight bytes are a time of day such as `08:00:00`, and which. It takes no branch.
#[inline(always)]
fn read_clock(word: u64) -> (bool, Millis) {
    let digits = word ^ u64::from_le_bytes(*b"00:00:00");
    let non_digits = (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0;
    let non_colons = digits & 0x0000_ff00_00ff_0000;
    // Each byte now has the number of two digits that starts there.
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8);
    let [hour, minute, second] = [pairs & 0xff, (pairs >> 24) & 0xff, (pairs >> 48) & 0xff];
    let is_clock = (non_digits | non_colons == 0) & (hour < 24) & (minute < 60) & (second < 60);
    (is_clock, Millis::seconds((hour * 3600 + minute * 60 + second) as i64))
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
