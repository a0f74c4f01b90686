//! What stands between a window's square brackets.

use super::tokens::{Kind, Reader, Token, tokenise};
use crate::quantity::LONGEST_DURATION;
use crate::{QueryError, format_duration, parse_decimal, parse_duration};
use gridtide_model::Millis;
use std::fmt;
use std::ops::Range;

const UNITS_IN_WORDS: [&str; 8] = ["SECOND", "SECONDS", "MINUTE", "MINUTES", "HOUR", "HOURS", "DAY", "DAYS"];

const MAX_COUNT: u64 = 1_000_000_000;
const DAY: i64 = 86_400_000;

/// When a window moves, and what it then holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// At each multiple T of `step`, the events with T − `range` ≤ time < T.
    Stepped { range: Millis, step: Millis },
    /// After every event, those with clock − time ≤ `range`.
    Moving { range: Millis },
    /// After every `step` events, the last `count`.
    Events { count: u64, step: u64 },
    /// After every `count` triples, those.
    Triples { count: u64 },
    /// Every event so far: at each multiple of `step`, or with none, after every event. Only SQL has this.
    All { step: Option<Millis> },
}

impl Extent {
    /// The time between the window's instants, if the clock makes them.
    pub fn step(self) -> Option<Millis> {
        match self {
            Extent::Stepped { step, .. } => Some(step),
            Extent::All { step } => step,
            Extent::Moving { .. } | Extent::Events { .. } | Extent::Triples { .. } => None,
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Extent::Stepped { range, step } => {
                write!(f, "RANGE {} STEP {}", format_duration(range), format_duration(step))
            }
            Extent::Moving { range } => write!(f, "RANGE {}", format_duration(range)),
            Extent::Events { count, step } => write!(f, "ELEMENTS {count} STEP {step}"),
            Extent::Triples { count } => write!(f, "TRIPLES {count}"),
            Extent::All { step: Some(step) } => write!(f, "RANGE ALL STEP {}", format_duration(step)),
            Extent::All { step: None } => write!(f, "RANGE ALL"),
        }
    }
}

pub(super) fn extent(reader: &mut Reader) -> Result<Extent, QueryError> {
    if !reader.take("[") {
        return Err(reader.expected("a window, such as [RANGE 10s STEP 1s]"));
    }
    extent_and_bracket(reader, "`RANGE`, `ELEMENTS` or `TRIPLES`")
}

fn has_step(reader: &mut Reader) -> bool {
    reader.take("STEP") || reader.take("SLIDE")
}

/// A name and its place.
type Name = (String, Range<usize>);

/// Reads the window at `place` in the text of an SQL query: its extent, and the name after any `LATEST BY`.
pub(crate) fn sql_window(text: &str, place: Range<usize>) -> Result<(Extent, Option<Name>), QueryError> {
    let in_whole_text = |token| Token {
        start: place.start + Token::place(&token).start,
        ..token
    };
    let tokens: Vec<Token> = tokenise(&text[place.clone()]).map(in_whole_text).collect();
    let reader = &mut Reader {
        text,
        tokens: &tokens,
        next: 0,
    };
    reader.expect("[")?;
    let mut latest_by = None;
    if reader.take("LATEST") {
        reader.expect("BY")?;
        latest_by = Some(column_name(reader)?);
        if reader.peek().is_some_and(|token| token.text == ",") {
            return Err(reader.expected("`RANGE`, `ELEMENTS` or `]`, since `LATEST BY` takes one column"));
        }
    }

    let next_is =
        |ahead: usize, words: &[&str]| tokens.get(reader.next + ahead).is_some_and(|token| token.is_any(words));
    let expected = "`RANGE`, `ELEMENTS` or `LATEST BY`";
    if next_is(0, &["TRIPLES"]) || next_is(1, &["TRIPLES"]) {
        return Err(reader.expected(expected));
    }
    if next_is(0, &["RANGE"]) && next_is(1, &["ALL"]) {
        reader.next += 2;
    } else if latest_by.is_none() || !next_is(0, &["STEP", "SLIDE", "]"]) {
        return Ok((extent_and_bracket(reader, expected)?, latest_by));
    }
    let step = if has_step(reader) {
        Some(duration(reader)?)
    } else {
        None
    };
    reader.expect("]")?;
    Ok((Extent::All { step }, latest_by))
}

/// A word, or words with dots between them. Each may stand in double quotes.
fn column_name(reader: &mut Reader) -> Result<Name, QueryError> {
    let first = reader.next;
    let mut parts = Vec::new();
    loop {
        let part = reader.take_if(|token| token.kind == Kind::Word || token.text.starts_with('"'));
        parts.push(
            part.ok_or_else(|| reader.expected("a column's name"))?
                .text
                .trim_matches('"'),
        );
        if !reader.take(".") {
            return Ok((parts.join("."), reader.since(first)));
        }
    }
}

/// Reads on from a window's first keyword, which is one of `expected`.
fn extent_and_bracket(reader: &mut Reader, expected: &str) -> Result<Extent, QueryError> {
    let is_range = reader.take("RANGE");
    let extent = if reader.take("TRIPLES") {
        Extent::Triples { count: count(reader)? }
    } else if reader.take("ELEMENTS") {
        let size = count(reader)?;
        Extent::Events {
            count: size,
            step: if has_step(reader) { count(reader)? } else { size },
        }
    } else if is_range {
        match duration(reader)? {
            range if has_step(reader) => Extent::Stepped {
                range,
                step: duration(reader)?,
            },
            range if reader.take("TUMBLING") => Extent::Stepped { range, step: range },
            range => Extent::Moving { range },
        }
    } else {
        return Err(reader.expected(expected));
    };
    match extent {
        _ if reader.take("]") => Ok(extent),
        _ if reader.peek().is_some_and(|token| token.is_any(&["LATEST"])) => {
            Err(reader.expected("`]`, since SQL's `LATEST BY` comes first in a window"))
        }
        _ if reader.peek().is_some_and(|token| token.is_any(&UNITS_IN_WORDS)) => {
            Err(reader.expected("a duration such as `30s`, `5m`, `1h` or `7d`"))
        }
        Extent::Moving { .. } => Err(reader.expected("`STEP`, `TUMBLING` or `]`")),
        _ => Err(reader.expected("`]`")),
    }
}

fn count(reader: &mut Reader) -> Result<u64, QueryError> {
    let count = reader
        .peek()
        .and_then(|token| token.text.parse().ok())
        .filter(|count| (1..=MAX_COUNT).contains(count));
    count
        .ok_or_else(|| reader.expected(&format!("a count from 1 to {MAX_COUNT}")))
        .inspect(|_| reader.next += 1)
}

/// `5s`, `5 s`, `PT5S`, or a bare number of milliseconds.
pub(super) fn duration(reader: &mut Reader) -> Result<Millis, QueryError> {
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
    let length = if let Some(parts) = text.strip_prefix(['P', 'p']) {
        iso_8601(parts).ok_or_else(|| {
            format!("`{text}` is not a duration in weeks, days, hours, minutes and seconds, such as PT90S or P30D")
        })
    } else if text.ends_with(|c: char| c.is_ascii_digit()) {
        let unit = reader
            .take_if(|unit| unit.is_any(&["ms", "s", "m", "h", "d"]))
            .map_or("ms", |unit| unit.text);
        parse_duration(&format!("{text}{unit}"))
    } else {
        parse_duration(text)
    };
    let in_range = |length: Millis| {
        if (Millis(1)..=LONGEST_DURATION).contains(&length) {
            Ok(length)
        } else {
            Err(format!(
                "a duration is from 1ms to {}",
                format_duration(LONGEST_DURATION)
            ))
        }
    };
    length
        .and_then(in_range)
        .map_err(|problem| QueryError::new(reader.text, reader.since(first), problem))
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
        if keyword.is_any(&["RANGE", "STEP", "SLIDE", "EVERY"]) && duration(&mut reader).is_ok() {
            durations.push(tokens[index + 1..reader.next].iter().map(|token| token.text).collect());
        }
    }
    durations
}

/// What follows the `P`. Months and years have no fixed length, and so are none.
fn iso_8601(parts: &str) -> Option<Millis> {
    let parts = parts.to_ascii_uppercase();
    let (date, time) = parts.split_once('T').unwrap_or((&parts, ""));
    let mut millionths = 0;
    for (mut rest, units) in [
        (date, &[('W', 7 * DAY), ('D', DAY)][..]),
        (time, &[('H', 3_600_000), ('M', 60_000), ('S', 1000)]),
    ] {
        for (unit, factor) in units {
            if let Some((number, after)) = rest.split_once(*unit) {
                millionths += i128::from(parse_decimal(number.as_bytes(), 6)?) * i128::from(*factor);
                rest = after;
            }
        }
        rest.is_empty().then_some(())?;
    }
    (millionths % 1_000_000 == 0).then(|| (millionths / 1_000_000).try_into().ok().map(Millis))?
}
