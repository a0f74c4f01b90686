//! What an expression gives.

use crate::Cell;
use gridtide_model::{Datum, Decimal, Millis, Zone, format_rfc3339};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::cmp::Ordering;
use std::fmt;

/// To a query, a cell and a hexagon are text. They stay numbers until they are shown, which is far quicker.
///
/// Values are ordered as SQL sorts them: text by code point, and NULL last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
// With a tag of one byte, every copy would be made of unaligned pieces.
#[repr(u64)]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    Number(Decimal),
    /// Always finite, and never −0.
    Double(f64),
    Timestamp(Millis),
    Text(SmolStr),
    Cell(Cell),
    Hexagon(u64),
}

/// Room for the text of a cell or a hexagon.
pub(super) type Spelling = [u8; 16];

impl Value {
    /// None for what is infinite or not a number.
    #[inline]
    pub fn double(value: f64) -> Option<Value> {
        // Adding 0 turns −0 into 0.
        value.is_finite().then_some(Value::Double(value + 0.0))
    }

    #[inline]
    pub fn whole(number: i64) -> Value {
        Value::Number(Decimal::whole(number))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    #[inline]
    pub(super) fn truth(&self) -> Option<bool> {
        match self {
            Value::Boolean(truth) => Some(*truth),
            _ => None,
        }
    }

    #[inline]
    pub fn to_f64(&self) -> Option<f64> {
        match self {
            Value::Number(number) => Some(number.to_f64()),
            Value::Double(double) => Some(*double),
            _ => None,
        }
    }

    /// What the value takes besides its own size.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Value::Text(text) if text.is_heap_allocated() => 16 + text.len(),
            _ => 0,
        }
    }

    /// The UTF-8 of a text, a cell or a hexagon. The last two are spelled out in `buffer`.
    #[inline]
    pub(super) fn text<'a>(&'a self, buffer: &'a mut Spelling) -> Option<&'a [u8]> {
        let mut start = buffer.len();
        let mut prepend_digits = |mut number: u64, base: u64, lead: Option<u8>| {
            loop {
                start -= 1;
                buffer[start] = b"0123456789abcdef"[(number % base) as usize];
                number /= base;
                if number == 0 {
                    break;
                }
            }
            if let Some(lead) = lead {
                start -= 1;
                buffer[start] = lead;
            }
        };
        match self {
            Value::Text(text) => return Some(text.as_bytes()),
            Value::Hexagon(id) => prepend_digits(*id, 16, None),
            Value::Cell(cell) => {
                prepend_digits(cell.y().into(), 10, Some(b'.'));
                prepend_digits(cell.x().into(), 10, None);
            }
            _ => return None,
        }
        Some(&buffer[start..])
    }

    /// How a query compares two values. None if either is NULL. A text stands for the number or the time that it spells,
    /// as in `at > '2024-01-01'`.
    #[inline]
    pub(super) fn compare(&self, other: &Value, zone: &mut Zone) -> Option<Ordering> {
        match (self, other) {
            (Value::Number(left), Value::Number(right)) => Some(left.cmp(right)),
            (Value::Null, _) | (_, Value::Null) => None,
            (Value::Timestamp(time), Value::Text(text)) => Some(time.cmp(&zone.parse(text)?)),
            (Value::Number(_) | Value::Double(_), Value::Text(text)) => {
                Some(self.cmp(&Value::Number(Decimal::parse(text.trim().as_bytes())?)))
            }
            (Value::Text(_), Value::Timestamp(_) | Value::Number(_) | Value::Double(_)) => {
                other.compare(self, zone).map(Ordering::reverse)
            }
            _ => Some(self.cmp(other)),
        }
    }

    /// Orders values of different types, which no query that is well typed compares.
    fn rank(&self) -> u8 {
        match self {
            Value::Boolean(_) => 0,
            Value::Number(_) | Value::Double(_) => 1,
            Value::Timestamp(_) => 2,
            Value::Text(_) | Value::Cell(_) | Value::Hexagon(_) => 3,
            Value::Null => 4,
        }
    }

    fn cmp_mixed(&self, other: &Value) -> Ordering {
        if let (Some(left), Some(right)) = (self.to_f64(), other.to_f64()) {
            return left.total_cmp(&right);
        }
        match (
            self.text(&mut Spelling::default()),
            other.text(&mut Spelling::default()),
        ) {
            (Some(left), Some(right)) => left.cmp(right),
            _ => self.rank().cmp(&other.rank()),
        }
    }

    /// Appends the value as a result shows it, and NULL as nothing.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Value::Null => {}
            Value::Boolean(truth) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
            Value::Number(number) => number.write(out),
            // This is the shortest spelling that reads back as the same double, and it is JSON's too.
            Value::Double(double) => out.extend_from_slice(format!("{double:?}").as_bytes()),
            Value::Timestamp(time) => out.extend_from_slice(format_rfc3339(*time).as_bytes()),
            Value::Text(_) | Value::Cell(_) | Value::Hexagon(_) => {
                out.extend_from_slice(self.text(&mut Spelling::default()).unwrap_or_default())
            }
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl From<Datum<'_>> for Value {
    #[inline(always)]
    fn from(datum: Datum) -> Value {
        match datum {
            Datum::Number(number) => Value::Number(number),
            Datum::Text(text) => Value::Text(SmolStr::new(text)),
            Datum::Boolean(truth) => Value::Boolean(truth),
            Datum::Timestamp(time) => Value::Timestamp(time),
        }
    }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Number(left), Value::Number(right)) => left.cmp(right),
            (Value::Text(left), Value::Text(right)) => left.cmp(right),
            (Value::Boolean(left), Value::Boolean(right)) => left.cmp(right),
            (Value::Timestamp(left), Value::Timestamp(right)) => left.cmp(right),
            _ => self.cmp_mixed(other),
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}
