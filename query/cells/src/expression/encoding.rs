//! Values as bytes, in two forms: one for keys and messages, and one that sorts as the values do.
//!
//! Static tables store the first form, so it may gain tags but must not change.

use super::value::{Spelling, Value};
use crate::Cell;
use gridtide_model::{Decimal, Millis};
use smol_str::SmolStr;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const NARROW_NUMBER: u8 = 3;
const WIDE_NUMBER: u8 = 4;
const DOUBLE: u8 = 5;
const TIMESTAMP: u8 = 6;
const TEXT: u8 = 7;
const CELL: u8 = 8;
const HEXAGON: u8 = 9;

/// The hexadecimal digits of every H3 cell.
const HEXAGON_DIGITS: usize = 15;

/// How one key of an `ORDER BY` sorts. The default is ascending, with NULLs last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Direction {
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

impl Value {
    /// Appends the value. Equal values of one type give equal bytes, so a text that spells a cell is written as that cell.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Value::Null => out.push(NULL),
            Value::Boolean(truth) => out.push(if *truth { TRUE } else { FALSE }),
            Value::Number(number) => match i64::try_from(number.0) {
                Ok(narrow) => put(out, NARROW_NUMBER, narrow.to_le_bytes()),
                Err(_) => put(out, WIDE_NUMBER, number.0.to_le_bytes()),
            },
            Value::Double(double) => put(out, DOUBLE, double.to_le_bytes()),
            Value::Timestamp(time) => put(out, TIMESTAMP, time.0.to_le_bytes()),
            Value::Cell(cell) => put(out, CELL, (cell.0 as u32).to_le_bytes()),
            Value::Hexagon(id) => put(out, HEXAGON, id.to_le_bytes()),
            Value::Text(text) => encode_text(text, out),
        }
    }

    /// Takes an encoded value off the front of `bytes`. None if they are damaged or have ended.
    #[inline]
    pub fn decode(bytes: &mut &[u8]) -> Option<Value> {
        let [tag] = take(bytes)?;
        Some(match tag {
            NULL => Value::Null,
            FALSE | TRUE => Value::Boolean(tag == TRUE),
            NARROW_NUMBER => Value::Number(Decimal(i64::from_le_bytes(take(bytes)?).into())),
            WIDE_NUMBER => Value::Number(Decimal(i128::from_le_bytes(take(bytes)?))),
            DOUBLE => Value::double(f64::from_le_bytes(take(bytes)?))?,
            TIMESTAMP => Value::Timestamp(Millis(i64::from_le_bytes(take(bytes)?))),
            CELL => Value::Cell(Cell(u32::from_le_bytes(take(bytes)?).into())),
            HEXAGON => Value::Hexagon(u64::from_le_bytes(take(bytes)?)),
            TEXT => {
                let len = u32::from_le_bytes(take(bytes)?) as usize;
                Value::Text(SmolStr::new(str::from_utf8(bytes.split_off(..len)?).ok()?))
            }
            _ => return None,
        })
    }

    /// Appends bytes that compare as values of this type sort in `direction`. No value's bytes begin with another's, so
    /// those of several values can stand end to end.
    #[inline]
    pub fn encode_for_sorting(&self, direction: Direction, out: &mut Vec<u8>) {
        if self.is_null() {
            return out.push(if direction.has_nulls_first { 0 } else { 2 });
        }
        out.push(1);
        let start = out.len();
        // Flipping the sign bit puts negative numbers first.
        match self {
            Value::Boolean(truth) => out.push(u8::from(*truth)),
            Value::Number(number) => out.extend_from_slice(&(number.0 ^ i128::MIN).to_be_bytes()),
            Value::Timestamp(time) => out.extend_from_slice(&(time.0 ^ i64::MIN).to_be_bytes()),
            Value::Double(double) => {
                let bits = double.to_bits() as i64;
                let ordered = if bits < 0 { !bits } else { bits ^ i64::MIN };
                out.extend_from_slice(&ordered.to_be_bytes());
            }
            // UTF-8 has no byte 0xff, so each can be raised by one. That leaves 0 to end the text.
            _ => {
                out.extend(
                    self.text(&mut Spelling::default())
                        .unwrap_or_default()
                        .iter()
                        .map(|byte| byte + 1),
                );
                out.push(0);
            }
        }
        if direction.is_descending {
            for byte in &mut out[start..] {
                *byte = !*byte;
            }
        }
    }

    /// The exact number that [`Value::encode_for_sorting`] made these bytes of. Of a text's bytes it makes nonsense.
    pub fn sorted_number(bytes: &[u8], direction: Direction) -> Option<Decimal> {
        let bits = i128::from_be_bytes(bytes.strip_prefix(&[1])?.try_into().ok()?);
        let ascending = if direction.is_descending { !bits } else { bits };
        Some(Decimal(ascending ^ i128::MIN))
    }

    /// The cell or the hexagon that `text` spells exactly, if it does.
    #[inline]
    pub fn place_spelled(text: &str) -> Option<Value> {
        if text.len() > HEXAGON_DIGITS || !text.starts_with(|first: char| first.is_ascii_digit()) {
            return None;
        }
        let place = match text.split_once('.') {
            Some((x, y)) => Value::Cell(Cell::square(x.parse().ok()?, y.parse().ok()?)),
            None if text.len() == HEXAGON_DIGITS => Value::Hexagon(u64::from_str_radix(text, 16).ok()?),
            None => return None,
        };
        let is_exact = place.text(&mut Spelling::default()) == Some(text.as_bytes());
        is_exact.then_some(place)
    }
}

fn encode_text(text: &str, out: &mut Vec<u8>) {
    if let Some(place) = Value::place_spelled(text) {
        return place.encode(out);
    }
    put(out, TEXT, (text.len() as u32).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}

#[inline(always)]
fn put<const N: usize>(out: &mut Vec<u8>, tag: u8, payload: [u8; N]) {
    out.push(tag);
    out.extend_from_slice(&payload);
}

#[inline(always)]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    fn random_value(kind: u32, rng: &mut Pcg64) -> Value {
        let texts = [
            "",
            "\0",
            "a",
            "a\0",
            "é",
            "9.10",
            "09.10",
            "10.9",
            "882a100d25fffff",
            "882A100D25FFFFF",
            "0.0",
        ];
        match (kind, rng.random_range(0..8)) {
            (_, 0) => Value::Null,
            (0, _) => Value::Boolean(rng.random()),
            (1, _) => Value::Number(Decimal(rng.random_range(-3..3i128) << rng.random_range(0..100))),
            (2, _) => {
                Value::double(f64::from(rng.random_range(-3..3)) * -1e-3f64.powi(rng.random_range(-3..3))).unwrap()
            }
            (3, _) => Value::Timestamp(Millis(rng.random_range(-300..300))),
            (_, 1 | 2) => Value::Cell(Cell::square(rng.random_range(8..12), rng.random_range(8..12))),
            (_, 3) => Value::Hexagon(0x882a100d25fffff + rng.random_range(0..2)),
            _ => Value::Text(SmolStr::new(texts.choose(rng).unwrap())),
        }
    }

    #[test]
    fn both_forms_agree_with_the_order_of_values() {
        let mut rng = Pcg64::seed_from_u64(1);
        for _ in 0..20_000 {
            let kind = rng.random_range(0..6);
            let values = [random_value(kind, &mut rng), random_value(kind, &mut rng)];
            let is_descending = rng.random();
            let direction = Direction {
                is_descending,
                has_nulls_first: is_descending,
            };
            let mut keys = [Vec::new(), Vec::new()];
            let mut sorted = [Vec::new(), Vec::new()];
            for side in 0..2 {
                values[side].encode(&mut keys[side]);
                values[side].encode_for_sorting(direction, &mut sorted[side]);
                let decoded = Value::decode(&mut &keys[side][..]).unwrap();
                assert_eq!(decoded.to_string(), values[side].to_string());
            }
            let order = values[0].cmp(&values[1]);
            assert_eq!(keys[0] == keys[1], order.is_eq(), "{values:?}");
            assert_eq!(
                sorted[0].cmp(&sorted[1]),
                if is_descending { order.reverse() } else { order },
                "{values:?}"
            );
        }
    }
}
