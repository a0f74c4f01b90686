//! The encoding of a column of [`Decimal`]s.
//!
//! It begins with a power of ten that divides all the billionths, and the quotients follow as a column of integers. If a
//! number is too large for that, [`WIDE`] stands in place of the power, and two columns follow: wholes and billionths.

use crate::columns::{DecodeError, Reader, put_column};
use crate::schema::MISSING_NUMBER;
use crate::{Decimal, MISSING};

const WIDE: u8 = 0xff;

pub(crate) fn pack(out: &mut Vec<u8>, values: &[i128]) {
    let narrowed = |value: &i128| match *value {
        MISSING_NUMBER => Some(MISSING),
        value => i64::try_from(value).ok().filter(|narrow| *narrow != MISSING),
    };
    let Some(mut narrow) = values.iter().map(narrowed).collect::<Option<Vec<i64>>>() else {
        return pack_wide(out, values);
    };

    let mut power = Decimal::PLACES;
    let mut divisor = Decimal::UNIT;
    for value in narrow.iter().filter(|value| **value != MISSING) {
        while value % divisor != 0 {
            power -= 1;
            divisor /= 10;
        }
    }
    for value in narrow.iter_mut().filter(|value| **value != MISSING) {
        *value /= divisor;
    }
    out.push(power as u8);
    put_column(out, narrow.iter().copied());
}

fn pack_wide(out: &mut Vec<u8>, values: &[i128]) {
    let mut wholes = Vec::with_capacity(values.len());
    let mut fractions = Vec::with_capacity(values.len());
    for value in values {
        let (whole, billionths) = match *value {
            MISSING_NUMBER => (MISSING.into(), 0),
            value => Decimal(value).split(),
        };
        wholes.push(whole as i64);
        fractions.push(billionths);
    }
    out.push(WIDE);
    put_column(out, wholes.iter().copied());
    put_column(out, fractions.iter().copied());
}

pub(crate) fn unpack(reader: &mut Reader, rows: usize) -> Result<Vec<i128>, DecodeError> {
    let scaled = |value: i64, factor: i64, added: i64| match value {
        MISSING => MISSING_NUMBER,
        value => i128::from(value) * i128::from(factor) + i128::from(added),
    };
    let values: Vec<i128> = match reader.array()? {
        [WIDE] => {
            let [wholes, fractions] = reader.columns(rows)?;
            let parts = wholes.into_iter().zip(fractions);
            parts
                .map(|(whole, billionths)| scaled(whole, Decimal::UNIT, billionths))
                .collect()
        }
        [power] if u32::from(power) <= Decimal::PLACES => {
            let factor = 10i64.pow(power.into());
            reader
                .column(rows)?
                .into_iter()
                .map(|value| scaled(value, factor, 0))
                .collect()
        }
        _ => return Err(DecodeError::new("a column of numbers has an unknown scale")),
    };
    if !values
        .iter()
        .all(|value| *value == MISSING_NUMBER || Decimal(*value).fits_column())
    {
        return Err(DecodeError::new("a number is out of range"));
    }
    Ok(values)
}
