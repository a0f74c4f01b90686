//! How an input writes its values, and what can be wrong with a row.

use super::advice::Channel;
use super::time::{DateFormat, TimeError, WrittenTime, parse_time};
use crate::encoding::utf8_or_windows_1252;
use gridtide_model::{Millis, Zone};

/// How much of a bad value is shown.
const SHOWN_CHARACTERS: usize = 40;

/// Why a row is no event.
#[derive(Debug)]
pub(crate) enum Flaw {
    /// The row is rejected.
    Unreadable(String),
    /// The input as a whole cannot be read without a guess.
    Ambiguous(String),
}

impl Flaw {
    pub fn into_problem(self) -> String {
        let (Flaw::Unreadable(problem) | Flaw::Ambiguous(problem)) = self;
        problem
    }

    /// The column `name` has `text`, where it should have `wanted`.
    pub fn of_value(name: &str, text: &[u8], wanted: &str) -> Flaw {
        Flaw::Unreadable(format!("{name} {:?} is not {wanted}", shown(text)))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Notation {
    pub zone: Zone,
    pub dates: DateFormat,
    pub decimal_comma: bool,
    /// Decides what is advised about a date that cannot be read.
    pub channel: Channel,
}

impl Notation {
    pub fn decimal_mark(&self) -> u8 {
        if self.decimal_comma { b',' } else { b'.' }
    }

    /// Reads a date and a time of day in the column `name`.
    pub fn time(&mut self, name: &str, text: &[u8]) -> Result<Millis, Flaw> {
        self.instant(name, text, parse_time(text, &self.dates))
    }

    /// Words what has come of reading `text` as a time.
    #[inline]
    pub fn instant(&mut self, name: &str, text: &[u8], time: Result<WrittenTime, TimeError>) -> Result<Millis, Flaw> {
        match time.map(|time| time.instant(&mut self.zone)) {
            Ok(Some(instant)) => Ok(instant),
            Ok(None) | Err(TimeError::Unreadable) => Err(Flaw::of_value(name, text, "a date and time")),
            Err(TimeError::Ambiguous) => Err(Flaw::Ambiguous(format!(
                "the date in {:?} may be day-first or month-first; {}",
                shown(text),
                self.channel.name_date_order()
            ))),
        }
    }
}

/// The start of a value, for a message.
pub(crate) fn shown(text: &[u8]) -> String {
    utf8_or_windows_1252(text).chars().take(SHOWN_CHARACTERS).collect()
}

/// Whether `text` is one of the ways in which programs write that a value is missing.
pub(crate) fn is_blank(text: &[u8]) -> bool {
    text.len() <= 4
        && ["", "NA", "N/A", "#N/A", "NaN", "null", "None", "\\N"]
            .iter()
            .any(|blank| text.eq_ignore_ascii_case(blank.as_bytes()))
}
