//! The durations in a window, as they are written.

use super::tokens::{Kind, Reader, Token, tokenise};
use crate::quantity::LONGEST_DURATION;
use crate::{QueryError, format_duration, parse_decimal, parse_duration};
use gridtide_model::{CalendarUnit, CalendarZone, Length, Millis};

const DAY: i64 = 86_400_000;

#[derive(Clone, Copy)]
enum Unit {
    /// By its usual short name.
    Fixed(&'static str),
    Days,
    Weeks,
    /// So many months.
    Months(u32),
}

const UNITS: [(Unit, &[&str]); 8] = [
    (Unit::Fixed("ms"), &["ms", "msec", "millisecond", "milliseconds"]),
    (Unit::Fixed("s"), &["s", "sec", "secs", "second", "seconds"]),
    (Unit::Fixed("m"), &["m", "min", "mins", "minute", "minutes"]),
    (Unit::Fixed("h"), &["h", "hour", "hours"]),
    (Unit::Days, &["d", "day", "days"]),
    (Unit::Weeks, &["w", "week", "weeks"]),
    (Unit::Months(1), &["mo", "month", "months"]),
    (Unit::Months(12), &["y", "year", "years"]),
];

fn unit_named(name: &str) -> Option<Unit> {
    let has_name = |(_, names): &&(Unit, &[&str])| names.iter().any(|own| own.eq_ignore_ascii_case(name));
    UNITS.iter().find(has_name).map(|(unit, _)| *unit)
}

/// A duration whose meaning may still depend on its window's time zone.
#[derive(Clone, Copy)]
pub(super) struct Written {
    /// What it is in a window that names no zone. None if that is of the calendar too.
    fixed: Option<Millis>,
    /// None unless it is a whole number of a calendar's units.
    calendar: Option<(u32, CalendarUnit)>,
}

impl Written {
    pub const ZERO: Written = Written::of_fixed(Millis::ZERO);

    const fn of_fixed(length: Millis) -> Written {
        Written {
            fixed: Some(length),
            calendar: None,
        }
    }

    fn of_calendar(count: u32, unit: CalendarUnit) -> Written {
        Written {
            fixed: None,
            calendar: Some((count, unit)),
        }
    }

    /// Days are 24 hours each, unless their window names a zone.
    fn of_days(length: Millis) -> Written {
        let count = if length.0 % DAY == 0 {
            u32::try_from(length.0 / DAY).ok()
        } else {
            None
        };
        Written {
            fixed: Some(length),
            calendar: count.map(|count| (count, CalendarUnit::Day)),
        }
    }

    pub fn in_zone(self, zone: Option<CalendarZone>) -> Length {
        match (self.calendar, self.fixed) {
            (Some((count, unit)), fixed) if zone.is_some() || fixed.is_none() => Length::Calendar {
                count,
                unit,
                zone: zone.unwrap_or_default(),
            },
            (_, fixed) => Length::Fixed(fixed.unwrap_or_default()),
        }
    }
}

/// `5s`, `5 s`, `5 SECONDS`, `PT5S`, `1mo`, or a bare number of milliseconds.
pub(super) fn duration(reader: &mut Reader) -> Result<Written, QueryError> {
    let first = reader.next;
    let is_duration = |token: &Token| {
        token.kind == Kind::Word
            && token
                .text
                .starts_with(|c: char| c.is_ascii_digit() || c == 'P' || c == 'p')
    };
    let text = reader
        .take_if(is_duration)
        .ok_or_else(|| reader.expected("a duration, such as 10s or PT10S"))?
        .text;
    let written = if let Some(parts) = text.strip_prefix(['P', 'p']) {
        iso_8601(&parts.to_ascii_uppercase()).ok_or_else(|| {
            format!("`{text}` is not a duration such as PT90S, P30D or P1Y6M; years and months go with no other unit")
        })
    } else {
        let (number, mut unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        if unit.is_empty() {
            unit = reader
                .take_if(|word| unit_named(word.text).is_some())
                .map_or("ms", |word| word.text);
        }
        with_unit(number, unit)
    };
    written
        .and_then(in_range)
        .map_err(|problem| QueryError::new(reader.text, reader.since(first), problem))
}

/// A duration that has the same length at any time.
pub(super) fn fixed_duration(reader: &mut Reader) -> Result<Millis, QueryError> {
    let first = reader.next;
    let problem = "this must be in days or less; for weeks, months or years, give the window such a STEP";
    duration(reader)?
        .fixed
        .ok_or_else(|| QueryError::new(reader.text, reader.since(first), problem))
}

fn with_unit(number: &str, name: &str) -> Result<Written, String> {
    let whole = || {
        number
            .parse::<u32>()
            .map_err(|_| format!("`{number}{name}` must be a whole number of them"))
    };
    Ok(match unit_named(name) {
        Some(Unit::Fixed(short)) => Written::of_fixed(parse_duration(&format!("{number}{short}"))?),
        Some(Unit::Days) => Written::of_days(parse_duration(&format!("{number}d"))?),
        Some(Unit::Weeks) => Written::of_calendar(whole()?, CalendarUnit::Week),
        Some(Unit::Months(each)) => Written::of_calendar(whole()?.saturating_mul(each), CalendarUnit::Month),
        None => {
            return Err(format!(
                "`{number}{name}` is not a duration, such as 500ms, 90s, 30m, 2h, 7d, 1w, 3mo or 1y"
            ));
        }
    })
}

fn in_range(written: Written) -> Result<Written, String> {
    if (Millis(1)..=LONGEST_DURATION).contains(&written.in_zone(None).average()) {
        return Ok(written);
    }
    Err(format!(
        "a duration is from 1ms to {}",
        format_duration(LONGEST_DURATION)
    ))
}

/// Each duration in a query as it is written, without any space before its unit.
pub(crate) fn written_durations(text: &str) -> Vec<String> {
    let tokens: Vec<Token> = tokenise(text).collect();
    let mut durations = Vec::new();
    for (index, keyword) in tokens.iter().enumerate() {
        let mut reader = Reader {
            text,
            tokens: &tokens,
            next: index + 1,
        };
        let may_be_keyword = !keyword.is("-") || index > 0 && tokens[index - 1].is("NOW");
        if may_be_keyword && keyword.is_any(&["RANGE", "STEP", "SLIDE", "EVERY", "-"]) && duration(&mut reader).is_ok()
        {
            durations.push(tokens[index + 1..reader.next].iter().map(|token| token.text).collect());
        }
    }
    durations
}

/// What follows the `P`, in capitals.
fn iso_8601(parts: &str) -> Option<Written> {
    let (date, time) = parts.split_once('T').unwrap_or((parts, ""));
    if date.contains(['Y', 'M']) {
        if !time.is_empty() {
            return None;
        }
        let months = sum(date, &[('Y', 12), ('M', 1)])?;
        return Some(Written::of_calendar(
            whole(months)?.try_into().ok()?,
            CalendarUnit::Month,
        ));
    }
    let of_date = sum(date, &[('W', 7 * DAY), ('D', DAY)])?;
    let of_time = sum(time, &[('H', 3_600_000), ('M', 60_000), ('S', 1000)])?;
    let length = Millis(whole(of_date + of_time)?);
    let weeks = date.strip_suffix('W').and_then(|weeks| weeks.parse().ok());
    Some(match weeks {
        _ if of_time != 0 => Written::of_fixed(length),
        // With no zone, `P1W` is seven days, and so begins on a Thursday as 1970 did.
        Some(weeks) => Written {
            fixed: Some(length),
            calendar: Some((weeks, CalendarUnit::Week)),
        },
        None => Written::of_days(length),
    })
}

/// Adds up numbers that are each followed by one of `units`, in that order. The sum is in millionths.
fn sum(mut parts: &str, units: &[(char, i64)]) -> Option<i128> {
    let mut millionths = 0;
    for (unit, factor) in units {
        if let Some((number, after)) = parts.split_once(*unit) {
            millionths += i128::from(parse_decimal(number.as_bytes(), 6)?) * i128::from(*factor);
            parts = after;
        }
    }
    parts.is_empty().then_some(millionths)
}

fn whole(millionths: i128) -> Option<i64> {
    if millionths % 1_000_000 != 0 {
        return None;
    }
    (millionths / 1_000_000).try_into().ok()
}
