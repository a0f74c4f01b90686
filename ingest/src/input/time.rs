//! Times as files have them.

use gridtide_engine::Millis;
use gridtide_language::{Zone, local_midnight};

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        any_of.contains(self.0.first()?).then(|| *self.0.split_off_first().expect("it was just seen"))
    }

    fn digits(&mut self, count: usize) -> Option<u32> {
        let digit = |value: u32, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + u32::from(byte - b'0'));
        self.0.split_off(..count)?.iter().try_fold(0, digit)
    }

    fn digits_after(&mut self, separators: &[u8], count: usize) -> Option<u32> {
        self.take(separators)?;
        self.digits(count)
    }

    fn fraction_millis(&mut self) -> i64 {
        let digits = std::iter::from_fn(|| self.take(b"0123456789")).map(|digit| i64::from(digit - b'0'));
        digits.enumerate().map(|(place, digit)| digit * [100, 10, 1].get(place).unwrap_or(&0)).sum()
    }

    fn offset(&mut self) -> Option<Millis> {
        let sign = match self.take(b"Z+-")? {
            b'Z' => return Some(Millis(0)),
            b'+' => 1,
            _ => -1,
        };
        let hours = self.digits(2).filter(|hours| *hours < 24)?;
        self.take(b":");
        let minutes = if self.0.is_empty() { 0 } else { self.digits(2).filter(|minutes| *minutes < 60)? };
        Some(Millis::minutes(sign * i64::from(hours * 60 + minutes)))
    }
}

/// Reads `2013-01-01 00:02:00`, also with a `T`, a fraction or an offset.
pub(super) fn parse_time(text: &[u8], zone: &mut Zone) -> Option<Millis> {
    let mut scanner = Scanner(text);
    let midnight = local_midnight(scanner.digits(4)?, scanner.digits_after(b"-", 2)?, scanner.digits_after(b"-", 2)?)?;
    let (hour, minute, second) =
        (scanner.digits_after(b" T", 2)?, scanner.digits_after(b":", 2)?, scanner.digits_after(b":", 2)?);
    let millis = scanner.take(b".").map_or(0, |_| scanner.fraction_millis());
    let local = midnight + time_of_day(hour, minute, second)? + Millis(millis);
    let instant = if scanner.0.is_empty() { zone.instant(local) } else { local - scanner.offset()? };
    scanner.0.is_empty().then_some(instant)
}

#[inline]
pub(super) fn time_of_day(hour: u32, minute: u32, second: u32) -> Option<Millis> {
    ((hour < 24) & (minute < 60) & (second < 60)).then(|| Millis::seconds((hour * 3600 + minute * 60 + second).into()))
}
