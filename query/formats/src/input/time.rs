//! Times as people write them.

use gridtide_language::{Zone, local_midnight, parse_decimal};
use gridtide_model::Millis;
use std::str::FromStr;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Spreadsheets count days from here.
const SPREADSHEET_EPOCH: Millis = Millis::days(-25_569);

/// How to read a date that is all numbers and does not start with four digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

/// Reads `dmy`, `mdy` or `ymd`, or a pattern such as `%d/%m/%Y %H:%M` or `DD.MM.YYYY`.
impl FromStr for DateOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<DateOrder, String> {
        let first_letter = text.chars().find(char::is_ascii_alphabetic);
        match first_letter.map(|letter| letter.to_ascii_lowercase()) {
            Some('d') => Ok(DateOrder::DayFirst),
            Some('m') => Ok(DateOrder::MonthFirst),
            Some('y') => Ok(DateOrder::YearFirst),
            _ => Err("give dmy, mdy or ymd, or a pattern such as %d/%m/%Y".to_owned()),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum TimeError {
    Unreadable,
    /// Day-first and month-first both fit, and differ.
    Ambiguous,
}

#[derive(Clone, Copy)]
enum DatePart {
    Number { value: u32, digits: usize },
    Month(u32),
}

/// Holds the text that is still to be read.
struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let len = self.0.iter().take_while(|byte| is_wanted(byte)).count();
        self.0.split_off(..len).expect("that many were just seen")
    }

    /// Moves past `word`, in upper or lower case, if it comes next.
    fn take(&mut self, word: &str) -> bool {
        let found = self
            .0
            .get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    /// Newer programs put a narrow no-break space before AM and PM.
    fn skip_spaces(&mut self) {
        while self.take(" ") || self.take("\u{202f}") || self.take("\u{a0}") {}
    }

    /// Reads a run of digits, which must have one of these lengths.
    fn number(&mut self, lengths: &[usize]) -> Option<u32> {
        let digits = self.take_while(u8::is_ascii_digit);
        if !lengths.contains(&digits.len()) {
            return None;
        }
        Some(
            digits
                .iter()
                .fold(0, |value, digit| value * 10 + u32::from(digit - b'0')),
        )
    }

    fn date_part(&mut self) -> Option<DatePart> {
        let word = self.take_while(u8::is_ascii_alphabetic);
        if word.is_empty() {
            let digits = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
            return Some(DatePart::Number {
                value: self.number(&[1, 2, 4])?,
                digits,
            });
        }
        let is_named = |month: &&str| {
            word.len() >= 3
                && month
                    .as_bytes()
                    .get(..word.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        MONTHS
            .iter()
            .position(is_named)
            .map(|index| DatePart::Month(index as u32 + 1))
    }

    fn date(&mut self) -> Option<[DatePart; 3]> {
        let mut parts = [self.date_part()?; 3];
        for part in &mut parts[1..] {
            let separator = self.take_while(|byte| b"-/. ,".contains(byte));
            if !(1..=2).contains(&separator.len()) {
                return None;
            }
            *part = self.date_part()?;
        }
        Some(parts)
    }

    fn time_of_day(&mut self) -> Option<Millis> {
        if !self.take("T") {
            self.take(",");
        }
        self.skip_spaces();
        let hour = self.number(&[1, 2])?;
        let minute = self.minutes_after_colon()?;
        let mut second = 0;
        let mut fraction = Millis(0);
        if self.take(":") {
            second = self.number(&[2])?;
            fraction = self.fraction_of_second();
        }
        self.skip_spaces();
        let hour = self.hour_of_day(hour)?;
        Some(time_of_day(hour, minute, second)? + fraction)
    }

    fn minutes_after_colon(&mut self) -> Option<u32> {
        if !self.take(":") {
            return None;
        }
        self.number(&[2])
    }

    /// Digits after the third are dropped.
    fn fraction_of_second(&mut self) -> Millis {
        let has_mark = self.take(".") || self.take(",");
        if !has_mark {
            return Millis(0);
        }
        let digits = self.take_while(u8::is_ascii_digit);
        let worths = digits.iter().zip([100, 10, 1]);
        Millis(worths.map(|(digit, worth)| i64::from(digit - b'0') * worth).sum())
    }

    /// `hour` on the clock of 24 hours. AM or PM may come next.
    fn hour_of_day(&mut self, hour: u32) -> Option<u32> {
        for (word, first_hour) in [("AM", 0), ("PM", 12), ("a.m.", 0), ("p.m.", 12)] {
            if self.take(word) {
                return (1..=12).contains(&hour).then_some(first_hour + hour % 12);
            }
        }
        Some(hour)
    }

    /// What is left must be an offset from UTC.
    fn offset(mut self) -> Option<Millis> {
        let names_utc = self.take("Z") || self.take("UTC") || self.take("GMT");
        if names_utc && self.0.is_empty() {
            return Some(Millis(0));
        }
        let sign = if self.take("+") {
            1
        } else if self.take("-") {
            -1
        } else {
            return None;
        };
        let offset = match self.0.len() {
            2 => time_of_day(self.number(&[2])?, 0, 0)?,
            4 => {
                let both = self.number(&[4])?;
                time_of_day(both / 100, both % 100, 0)?
            }
            _ => {
                let hours = self.number(&[2])?;
                let minutes = self.minutes_after_colon()?;
                time_of_day(hours, minutes, 0)?
            }
        };
        self.0.is_empty().then_some(Millis(sign * offset.0))
    }
}

fn midnight(year: DatePart, month: DatePart, day: DatePart) -> Option<Millis> {
    let year = match year {
        DatePart::Number { value, digits: 4 } => value,
        DatePart::Number { value, digits: 2 } => value + if value < 69 { 2000 } else { 1900 },
        _ => return None,
    };
    let month = match month {
        DatePart::Month(value) | DatePart::Number { value, digits: 1 | 2 } => value,
        DatePart::Number { .. } => return None,
    };
    let DatePart::Number {
        value: day,
        digits: 1 | 2,
    } = day
    else {
        return None;
    };
    local_midnight(year, month, day)
}

/// The midnight of a date, in a file that puts the day first and in one that puts the month first.
struct Readings {
    day_first: Option<Millis>,
    month_first: Option<Millis>,
}

impl Readings {
    fn of([first, second, third]: [DatePart; 3]) -> Readings {
        if let DatePart::Number { digits: 4, .. } = first {
            return Readings::alike(midnight(first, second, third));
        }
        let day_first = midnight(third, second, first);
        let month_first = midnight(third, first, second);
        if matches!(first, DatePart::Month(_)) || matches!(second, DatePart::Month(_)) {
            return Readings::alike(day_first.or(month_first));
        }
        Readings { day_first, month_first }
    }

    fn alike(date: Option<Millis>) -> Readings {
        Readings {
            day_first: date,
            month_first: date,
        }
    }

    /// The date, in a file whose order is not known.
    fn only_one(self) -> Result<Option<Millis>, TimeError> {
        match (self.day_first, self.month_first) {
            (Some(one), Some(other)) if one != other => Err(TimeError::Ambiguous),
            _ => Ok(self.day_first.or(self.month_first)),
        }
    }
}

/// What one date says about the order of the dates in its file.
pub(super) enum OrderClue {
    DayFirst,
    MonthFirst,
    /// The date needs an order, and fits both or neither.
    Undecided,
}

/// None if `text` has no date, or one that is the same in any order.
pub(super) fn order_of(text: &[u8]) -> Option<OrderClue> {
    let parts = Scanner(text.trim_ascii()).date()?;
    let [DatePart::Number { digits: 1 | 2, .. }, DatePart::Number { .. }, _] = parts else {
        return None;
    };
    let readings = Readings::of(parts);
    Some(match (readings.day_first, readings.month_first) {
        (Some(_), None) => OrderClue::DayFirst,
        (None, Some(_)) => OrderClue::MonthFirst,
        _ => OrderClue::Undecided,
    })
}

#[inline]
pub(super) fn parse_time(text: &[u8], order: Option<DateOrder>, zone: &mut Zone) -> Result<Millis, TimeError> {
    match parse_iso(text) {
        Some((local, [])) => Ok(zone.instant(local)),
        Some((time, b"Z")) => Ok(time),
        _ => parse_any_form(text, order, zone),
    }
}

/// A time as programs write it, such as `2024-01-31T08:00:00.250`, and what follows it. None for any other form.
#[inline]
fn parse_iso(text: &[u8]) -> Option<(Millis, &[u8])> {
    let (start, rest) = text.split_first_chunk::<19>()?;
    let [
        _,
        _,
        _,
        _,
        b'-',
        _,
        _,
        b'-',
        _,
        _,
        b'T' | b' ',
        _,
        _,
        b':',
        _,
        _,
        b':',
        _,
        _,
    ] = start
    else {
        return None;
    };
    let pair = |at: usize| {
        let [tens, ones] = [start[at], start[at + 1]].map(|digit| u32::from(digit.wrapping_sub(b'0')));
        (tens < 10 && ones < 10).then_some(10 * tens + ones)
    };
    let midnight = local_midnight(100 * pair(0)? + pair(2)?, pair(5)?, pair(8)?)?;
    let time = midnight + time_of_day(pair(11)?, pair(14)?, pair(17)?)?;
    let mut scanner = Scanner(rest);
    let fraction = if rest.len() > 1 {
        scanner.fraction_of_second()
    } else {
        Millis(0)
    };
    Some((time + fraction, scanner.0))
}

fn parse_any_form(text: &[u8], order: Option<DateOrder>, zone: &mut Zone) -> Result<Millis, TimeError> {
    let mut scanner = Scanner(text);
    let Some(parts) = scanner.date() else {
        return parse_count(text, zone).ok_or(TimeError::Unreadable);
    };
    let time_of_day = scanner.time_of_day().ok_or(TimeError::Unreadable)?;
    let local = date_of(parts, order)? + time_of_day;
    scanner.skip_spaces();
    if scanner.0.is_empty() {
        Ok(zone.instant(local))
    } else {
        Ok(local - scanner.offset().ok_or(TimeError::Unreadable)?)
    }
}

/// The local midnight of a date that has no time of day. None if `text` is not of that form.
pub(super) fn parse_date(text: &[u8], order: Option<DateOrder>) -> Option<Result<Millis, TimeError>> {
    let mut scanner = Scanner(text);
    let parts = scanner.date()?;
    scanner.0.is_empty().then(|| date_of(parts, order))
}

fn date_of(parts: [DatePart; 3], order: Option<DateOrder>) -> Result<Millis, TimeError> {
    let date = match order {
        Some(DateOrder::YearFirst) => midnight(parts[0], parts[1], parts[2]),
        Some(DateOrder::DayFirst) => Readings::of(parts).day_first,
        Some(DateOrder::MonthFirst) => Readings::of(parts).month_first,
        None => Readings::of(parts).only_one()?,
    };
    date.ok_or(TimeError::Unreadable)
}

/// A time as one number, told by its digits: a spreadsheet's days, or seconds or milliseconds since 1970.
fn parse_count(text: &[u8], zone: &mut Zone) -> Option<Millis> {
    match text.iter().take_while(|byte| byte.is_ascii_digit()).count() {
        5 => {
            let with_point: Vec<u8> = text
                .iter()
                .map(|byte| if *byte == b',' { b'.' } else { *byte })
                .collect();
            let seconds = (i128::from(parse_decimal(&with_point, 9)?) * 86_400 + 500_000_000) / 1_000_000_000;
            Some(zone.instant(SPREADSHEET_EPOCH + Millis::seconds(seconds as i64)))
        }
        10 => parse_decimal(text, 3).map(Millis),
        13 => parse_decimal(text, 0).map(Millis),
        _ => None,
    }
}

#[inline]
pub(super) fn time_of_day(hour: u32, minute: u32, second: u32) -> Option<Millis> {
    ((hour < 24) & (minute < 60) & (second < 60)).then(|| Millis::seconds((hour * 3600 + minute * 60 + second).into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_language::format_rfc3339;

    fn read(text: &str, order: Option<DateOrder>) -> Result<String, TimeError> {
        parse_time(text.as_bytes(), order, &mut Zone::default()).map(format_rfc3339)
    }

    #[test]
    fn one_time_in_many_spellings() {
        for text in [
            "2013-01-25 12:05",
            "2013/1/25T12:05:00.0001",
            "2013-01-25 07:05:00-0500",
            "2013-01-25 13:05:00 +01",
            "2013-01-25 12:05:00 UTC",
            "1/25/13 12:05 pm",
            "25.01.2013, 12:05:00",
            "25-Jan-13 12:05",
            "January 25, 2013 12:05\u{202f}PM",
            "2013 Jan 25 12:05:00 PM",
            "41299.503472222",
            "1359115500",
            "1359115500000",
        ] {
            assert_eq!(read(text, None).as_deref(), Ok("2013-01-25T12:05:00Z"), "{text}");
        }
        for text in [
            "2013-01-25",
            "2013-02-30 00:00",
            "1/25/13 13:05 PM",
            "2013-01-25 12:05:00 EST",
            "1/25/013 0:00",
            "20130125",
            "12:05",
        ] {
            assert_eq!(read(text, None), Err(TimeError::Unreadable), "{text}");
        }
    }

    #[test]
    fn the_quick_way_reads_as_the_general_one() {
        use rand::{RngExt, SeedableRng};
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let zone = &mut Zone::named("America/New_York").unwrap();
        let mut quick = 0;
        for _ in 0..30_000 {
            let ending = ["", "Z", ".5", ".123456Z", "+01:00", " PM"][rng.random_range(0..6)];
            let mut text = format!("2024-02-29T01:05:09{ending}").into_bytes();
            for _ in 0..rng.random_range(0..3) {
                let at = rng.random_range(0..text.len());
                text[at] = b"0123469 T:.Z/"[rng.random_range(0..13)];
            }
            quick += usize::from(parse_iso(&text).is_some());
            let order = [None, Some(DateOrder::DayFirst), Some(DateOrder::YearFirst)][rng.random_range(0..3)];
            assert_eq!(
                parse_time(&text, order, zone),
                parse_any_form(&text, order, zone),
                "{}",
                text.escape_ascii()
            );
        }
        assert!(quick > 10_000, "{quick}");
    }

    #[test]
    fn day_and_month_are_never_guessed() {
        assert_eq!(read("1/2/68 12:00 AM", None), Err(TimeError::Ambiguous));
        assert_eq!(
            read("1/2/68 12:00 AM", Some(DateOrder::DayFirst)).unwrap(),
            "2068-02-01T00:00:00Z"
        );
        assert_eq!(
            read("1/2/69 0:00", Some(DateOrder::MonthFirst)).unwrap(),
            "1969-01-02T00:00:00Z"
        );
        assert_eq!(
            read("13/01/02 0:00", Some(DateOrder::YearFirst)).unwrap(),
            "2013-01-02T00:00:00Z"
        );
        assert_eq!(
            read("13/1/2013 0:00", Some(DateOrder::MonthFirst)),
            Err(TimeError::Unreadable)
        );
    }
}
