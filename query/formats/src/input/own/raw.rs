//! One value as its format has it, and as a column of each type takes it.

use crate::encoding::utf8_or_windows_1252;
use crate::input::notation::{Flaw, Notation, is_blank};
use crate::input::number::parse_exact;
use crate::input::time::{WrittenTime, parse_date, parse_time};
use gridtide_model::{ColumnType, Datum, Decimal, Millis, ValueType, format_rfc3339};
use std::borrow::Cow;

#[derive(Clone, Copy)]
pub(crate) enum Raw<'a> {
    Null,
    /// A field of CSV, which may stand for a value of any type.
    Field(&'a [u8]),
    /// What JSON or Parquet calls a string.
    Text(&'a [u8]),
    /// A number, spelled plainly.
    Digits(&'a [u8]),
    Double(f64),
    Boolean(bool),
    Time(WrittenTime),
    /// A text of more than [`ColumnType::MAX_TEXT_BYTES`].
    TooLong,
}

impl<'a> Raw<'a> {
    /// A field of CSV. Databases write the two words for NULL, and no text is likely to be either.
    #[inline]
    pub fn of_field(text: &'a [u8]) -> Raw<'a> {
        match text.trim_ascii() {
            b"" | b"NULL" | b"\\N" => Raw::Null,
            text => Raw::Field(text),
        }
    }

    /// A value of JSON that is neither a string nor an object.
    #[inline(always)]
    pub fn of_json(json: &'a [u8]) -> Raw<'a> {
        match json.first() {
            None | Some(b'n') => Raw::Null,
            Some(b'[') => Raw::Text(json),
            Some(b't') => Raw::Boolean(true),
            Some(b'f') => Raw::Boolean(false),
            _ => Raw::Digits(json),
        }
    }

    /// The value in the column `name`, whose type is `kind`. None for NULL.
    #[inline(always)]
    pub fn read(self, name: &str, kind: ValueType, notation: &mut Notation) -> Result<Option<Datum<'a>>, Flaw> {
        let datum = match (self, kind) {
            (Raw::Null, _) => return Ok(None),
            (Raw::TooLong, _) => return Err(too_long(name)),
            (_, ValueType::Text) => Some(Datum::Text(self.to_text(name, notation)?)),
            (Raw::Field(text) | Raw::Text(text), _) if is_blank(text.trim_ascii()) => return Ok(None),
            (_, ValueType::Number) => self.to_number(notation).map(Datum::Number),
            (_, ValueType::Boolean) => self.to_boolean().map(Datum::Boolean),
            (_, ValueType::Timestamp) => Some(Datum::Timestamp(self.to_time(name, notation)?)),
        };
        let wanted = if kind == ValueType::Boolean {
            "true or false"
        } else {
            "a number below 10^18"
        };
        datum
            .map(Some)
            .ok_or_else(|| Flaw::of_value(name, &self.spelling(), wanted))
    }

    pub fn spelling(self) -> Cow<'a, [u8]> {
        match self {
            Raw::Null | Raw::TooLong => Cow::Borrowed(b""),
            Raw::Field(text) | Raw::Text(text) | Raw::Digits(text) => Cow::Borrowed(text),
            Raw::Double(number) => number.to_string().into_bytes().into(),
            Raw::Boolean(truth) => truth.to_string().into_bytes().into(),
            Raw::Time(WrittenTime::Local(time) | WrittenTime::Instant(time)) => {
                format_rfc3339(time).into_bytes().into()
            }
        }
    }

    #[inline]
    fn to_text(self, name: &str, notation: &mut Notation) -> Result<Cow<'a, str>, Flaw> {
        let text = match self {
            Raw::Field(text) | Raw::Text(text) | Raw::Digits(text) => utf8_or_windows_1252(text),
            Raw::Time(_) => format_rfc3339(self.to_time(name, notation)?).into(),
            _ => utf8_or_windows_1252(&self.spelling()).into_owned().into(),
        };
        if text.len() > ColumnType::MAX_TEXT_BYTES {
            return Err(too_long(name));
        }
        Ok(text)
    }

    #[inline]
    fn to_number(self, notation: &Notation) -> Option<Decimal> {
        match self {
            Raw::Field(text) | Raw::Text(text) => parse_exact(text.trim_ascii(), notation.decimal_comma),
            Raw::Digits(digits) => Decimal::parse(digits),
            Raw::Double(number) => Decimal::from_f64(number),
            _ => None,
        }
    }

    pub fn to_boolean(self) -> Option<bool> {
        if let Raw::Boolean(truth) = self {
            return Some(truth);
        }
        let spelling = self.spelling();
        let is_among = |words: [&str; 5]| words.iter().any(|word| spelling.eq_ignore_ascii_case(word.as_bytes()));
        if is_among(["true", "t", "yes", "y", "1"]) {
            return Some(true);
        }
        is_among(["false", "f", "no", "n", "0"]).then_some(false)
    }

    /// A bare date stands for its midnight.
    #[inline]
    fn to_time(self, name: &str, notation: &mut Notation) -> Result<Millis, Flaw> {
        if let Raw::Time(time) = self {
            let instant = time.instant(&mut notation.zone);
            return instant.ok_or_else(|| Flaw::Unreadable(format!("its {name} is not in the years 1 to 9998")));
        }
        let spelling = self.spelling();
        let text = spelling.trim_ascii();
        let dates = &notation.dates;
        let time = parse_time(text, dates).or_else(|error| parse_date(text, dates).unwrap_or(Err(error)));
        notation.instant(name, text, time)
    }
}

fn too_long(name: &str) -> Flaw {
    Flaw::Unreadable(format!("its {name} has more than {} bytes", ColumnType::MAX_TEXT_BYTES))
}
