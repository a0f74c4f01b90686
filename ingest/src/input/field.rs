//! The fields of a trip, and how each is read from text.

use super::time::parse_time;
use gridtide_engine::{Label, MISSING, Number, Text, Trip};
use gridtide_language::{Zone, parse_decimal};

/// How much of a bad value is shown.
const SHOWN_CHARACTERS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Number(Number),
    Text(Text),
}

/// The 17 columns of the challenge's files, in order.
pub(super) const DEBS_FIELDS: [Field; 17] = {
    use {Field::Number as N, Field::Text as T, Number::*};
    [
        T(Text::Medallion),
        T(Text::Licence),
        N(PickupTime),
        N(DropoffTime),
        N(Seconds),
        N(Distance),
        N(PickupLongitude),
        N(PickupLatitude),
        N(DropoffLongitude),
        N(DropoffLatitude),
        T(Text::PaymentType),
        N(Fare),
        N(Surcharge),
        N(Tax),
        N(Tip),
        N(Tolls),
        N(Total),
    ]
};

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Field::Number(column) => column.name(),
            Field::Text(column) => column.name(),
        }
    }

    /// Sets this field of `trip` from `text`, or says why not.
    pub fn read(self, text: &[u8], zone: &mut Zone, trip: &mut Trip) -> Result<(), String> {
        let text = text.trim_ascii();
        let wanted = match self {
            Field::Text(column) => match str::from_utf8(text).map(Label::new) {
                Ok(Some(label)) => {
                    trip[column] = label;
                    return Ok(());
                }
                Ok(None) => "at most 255 bytes long",
                Err(_) => "UTF-8 text",
            },
            Field::Number(column) => match read_number(column, text, zone) {
                Some(value) => {
                    trip[column] = value;
                    return Ok(());
                }
                None if column.is_time() => "a date and time",
                None => "a number in range",
            },
        };
        let shown: String = String::from_utf8_lossy(text).chars().take(SHOWN_CHARACTERS).collect();
        Err(format!("{} {shown:?} is not {wanted}", self.name()))
    }
}

pub(super) fn read_number(column: Number, text: &[u8], zone: &mut Zone) -> Option<i64> {
    if text.is_empty() {
        return Some(MISSING);
    }
    let value = if column.is_time() { parse_time(text, zone)?.0 } else { parse_decimal(text, column.decimals())? };
    column.range().contains(&value).then_some(value)
}
