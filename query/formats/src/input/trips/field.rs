//! The fields of a trip, and how each is read from text.

use crate::encoding::utf8_or_windows_1252;
use crate::input::notation::{Flaw, Notation, is_blank};
use crate::input::number::{NumberStyle, parse_number};
use gridtide_model::{Label, MISSING, Number, Text, Trip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Number(Number),
    Text(Text),
}

/// The 17 columns of the challenge's files, in order.
pub(crate) const DEBS_FIELDS: [Field; 17] = {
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

/// The fields that trips have in place of coordinates, where their source gives only zones.
pub(crate) const ZONE_FIELDS: [Field; 2] = [Field::Number(Number::PickupZone), Field::Number(Number::DropoffZone)];

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Field::Number(column) => column.name(),
            Field::Text(column) => column.name(),
        }
    }
}

impl Notation {
    /// Sets a field of `trip` from `text`, or says why not.
    pub fn read(&mut self, field: Field, text: &[u8], trip: &mut Trip) -> Result<(), Flaw> {
        let text = text.trim_ascii();
        match field {
            Field::Text(column) => {
                let label = Label::new(&utf8_or_windows_1252(text));
                trip[column] = label.ok_or_else(|| Flaw::of_value(field.name(), text, "at most 255 bytes long"))?;
            }
            Field::Number(column) if column.is_time() && is_blank(text) => trip[column] = MISSING,
            Field::Number(column) if column.is_time() => trip[column] = self.time(column.name(), text)?.0,
            Field::Number(column) => {
                let number = self.number(column, text);
                trip[column] = number.ok_or_else(|| Flaw::of_value(field.name(), text, "a number in range"))?;
            }
        }
        Ok(())
    }

    /// The value of a field that is not a time.
    pub fn number(&self, column: Number, text: &[u8]) -> Option<i64> {
        if is_blank(text) {
            return Some(MISSING);
        }
        parse_number(style_of(column), text, self.decimal_comma).filter(|value| column.range().contains(value))
    }
}

pub(crate) fn style_of(column: Number) -> NumberStyle {
    NumberStyle {
        decimals: column.decimals(),
        may_be_grouped: !column.is_coordinate(),
    }
}
