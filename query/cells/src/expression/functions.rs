//! The functions that evaluate all their arguments. Each gives None for NULL.

use super::like::is_like;
use super::value::Spelling;
use super::{Arithmetic, Axis, Comparison, Environment, Function, Target, Value};
use crate::Cell;
use gridtide_model::{ColumnType, Decimal, Millis, Point};
use h3o::{CellIndex, LatLng, Resolution};
use smol_str::SmolStr;
use std::cmp::Ordering;

const UNIT: i128 = Decimal::UNIT as i128;
/// 1 January 1970 was a Thursday, and Sunday is day 0.
const FIRST_DAY_OF_WEEK: i64 = 4;

#[inline]
pub(super) fn of_one(function: Function, value: Value, environment: &mut Environment) -> Option<Value> {
    let local = |time: Millis| environment.zone.local(time).0;
    match (function, value) {
        (_, Value::Null) => None,
        (Function::Cast(target), value) => cast(value, target, environment),
        (Function::Centre(axis, metres), value) => centre(value, axis, metres, environment),
        (Function::Lower, value) => text(&value.to_string().to_lowercase()),
        (Function::Upper, value) => text(&value.to_string().to_uppercase()),
        (Function::Abs, Value::Number(number)) => Some(Value::Number(Decimal(number.0.checked_abs()?))),
        (Function::Abs, Value::Double(double)) => Value::double(double.abs()),
        (Function::Floor, Value::Number(number)) => Some(Value::Number(Decimal(floor(number.0)?))),
        (Function::Floor, Value::Double(double)) => Value::double(double.floor()),
        (Function::Ceiling, Value::Number(number)) => Some(Value::Number(Decimal(-floor(number.0.checked_neg()?)?))),
        (Function::Ceiling, Value::Double(double)) => Value::double(double.ceil()),
        (Function::Round(places), Value::Number(number)) => round(number, places).map(Value::Number),
        (Function::Round(places), Value::Double(double)) => round_double(double, places),
        (Function::Epoch, Value::Timestamp(time)) => Some(Value::Number(Decimal(i128::from(time.0) * (UNIT / 1000)))),
        (Function::Hour, Value::Timestamp(time)) => Some(Value::whole(
            local(time).div_euclid(Millis::minutes(60).0).rem_euclid(24),
        )),
        (Function::DayOfWeek, Value::Timestamp(time)) => {
            let day = local(time).div_euclid(Millis::days(1).0);
            Some(Value::whole((day + FIRST_DAY_OF_WEEK).rem_euclid(7)))
        }
        _ => None,
    }
}

#[inline(always)]
pub(super) fn of_two(function: Function, left: &Value, right: &Value, environment: &mut Environment) -> Option<Value> {
    match function {
        Function::Compare(comparison) => {
            let order = left.compare(right, &mut environment.zone)?;
            Some(Value::Boolean(comparison.accepts(order)))
        }
        Function::Arithmetic(operation) => operation.apply(left, right),
        Function::Cell(metres) => cell((to_number(left)?, to_number(right)?), metres, environment).map(Value::Cell),
        Function::Hexagon(resolution) => hexagon(left.to_f64()?, right.to_f64()?, resolution),
        Function::NullIf => {
            let is_equal = left.compare(right, &mut environment.zone) == Some(Ordering::Equal);
            (!is_equal).then(|| left.clone())
        }
        Function::Concatenate if !left.is_null() && !right.is_null() => text(&format!("{left}{right}")),
        Function::Like => like(left, right).map(Value::Boolean),
        _ => None,
    }
}

impl Comparison {
    #[inline]
    fn accepts(self, order: Ordering) -> bool {
        match self {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::Less => order.is_lt(),
            Comparison::LessOrEqual => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl Arithmetic {
    fn apply(self, left: &Value, right: &Value) -> Option<Value> {
        if let (Value::Number(Decimal(left)), Value::Number(Decimal(right))) = (left, right) {
            let exact = match self {
                Arithmetic::Add => left.checked_add(*right),
                Arithmetic::Subtract => left.checked_sub(*right),
                Arithmetic::Multiply => multiply(Decimal(*left), Decimal(*right)),
                Arithmetic::Remainder => left.checked_rem(*right),
                Arithmetic::Divide => return Value::double(Decimal(*left).to_f64() / Decimal(*right).to_f64()),
            };
            return Some(Value::Number(Decimal(exact?)));
        }
        let left = left.to_f64()?;
        let right = right.to_f64()?;
        Value::double(match self {
            Arithmetic::Add => left + right,
            Arithmetic::Subtract => left - right,
            Arithmetic::Multiply => left * right,
            Arithmetic::Divide => left / right,
            Arithmetic::Remainder => left % right,
        })
    }
}

/// The billionths of a product, rounded half away from zero. It goes by parts, since the whole product of two numbers
/// of billionths can overflow where the answer does not.
fn multiply(left: Decimal, right: Decimal) -> Option<i128> {
    let (whole, billionths) = right.split();
    let of_whole = left.0.checked_mul(whole)?;
    if billionths == 0 {
        return Some(of_whole);
    }
    let of_fraction = round(Decimal(left.0.checked_mul(billionths.into())?), 0)?;
    of_whole.checked_add(of_fraction.split().0)
}

fn floor(billionths: i128) -> Option<i128> {
    billionths.div_euclid(UNIT).checked_mul(UNIT)
}

/// Half goes away from zero.
fn round(number: Decimal, places: i8) -> Option<Decimal> {
    let Ok(dropped) = u32::try_from(Decimal::PLACES as i32 - i32::from(places)) else {
        return Some(number);
    };
    let step = 10i128.checked_pow(dropped)?;
    let pushed_out = number.0.checked_add(number.0.signum() * (step / 2))?;
    Some(Decimal(pushed_out / step * step))
}

fn round_double(double: f64, places: i8) -> Option<Value> {
    // Powers of ten are exact and their reciprocals are not, so each direction has its own formula.
    let scale = 10f64.powi(places.unsigned_abs().into());
    let rounded = if places >= 0 {
        (double * scale).round() / scale
    } else {
        (double / scale).round() * scale
    };
    Value::double(rounded).or(Some(Value::Double(double)))
}

/// None for a text that no column could hold, which bounds what nested calls can make.
fn text(text: &str) -> Option<Value> {
    (text.len() <= ColumnType::MAX_TEXT_BYTES).then(|| Value::Text(SmolStr::new(text)))
}

fn like(text: &Value, pattern: &Value) -> Option<bool> {
    let Value::Text(pattern) = pattern else { return None };
    let mut spelling = Spelling::default();
    Some(is_like(str::from_utf8(text.text(&mut spelling)?).ok()?, pattern))
}

fn cast(value: Value, target: Target, environment: &mut Environment) -> Option<Value> {
    match (target, &value) {
        (Target::Text, Value::Text(_) | Value::Cell(_) | Value::Hexagon(_)) => Some(value),
        (Target::Text, _) => text(&value.to_string()),
        (Target::Timestamp, Value::Timestamp(_)) | (Target::Boolean, Value::Boolean(_)) => Some(value),
        (Target::Timestamp, Value::Text(text)) => environment.zone.parse(text).map(Value::Timestamp),
        (Target::Timestamp, _) => None,
        (Target::Boolean, Value::Text(text)) => match text.trim().to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Some(Value::Boolean(true)),
            "false" | "f" | "no" | "n" | "0" => Some(Value::Boolean(false)),
            _ => None,
        },
        (Target::Boolean, _) => Some(Value::Boolean(value.to_f64()? != 0.0)),
        (Target::Double, Value::Text(text)) => Value::double(text.trim().parse().ok()?),
        (Target::Double, Value::Double(_)) => Some(value),
        (Target::Double, _) => Value::double(to_number(&value)?.to_f64()),
        (Target::Integer, Value::Double(double)) => Decimal::from_f64(double.round_ties_even()).map(Value::Number),
        (Target::Integer, _) => round(to_number(&value)?, 0).map(Value::Number),
        (Target::Number, _) => to_number(&value).map(Value::Number),
    }
}

fn to_number(value: &Value) -> Option<Decimal> {
    match value {
        Value::Number(number) => Some(*number),
        Value::Double(double) => Decimal::from_f64(*double),
        Value::Boolean(truth) => Some(Decimal::whole(i64::from(*truth))),
        Value::Null | Value::Timestamp(_) => None,
        Value::Text(_) | Value::Cell(_) | Value::Hexagon(_) => {
            Decimal::parse(value.text(&mut Spelling::default())?.trim_ascii())
        }
    }
}

/// The square at a longitude and a latitude.
#[inline(always)]
pub(super) fn cell(degrees: (Decimal, Decimal), metres: u32, environment: &mut Environment) -> Option<Cell> {
    let (Decimal(longitude), Decimal(latitude)) = degrees;
    let point = Point {
        longitude: longitude.try_into().ok()?,
        latitude: latitude.try_into().ok()?,
    };
    environment.grid(metres)?.locate(point)
}

/// The H3 cell at a longitude and a latitude.
pub fn hexagon(longitude: f64, latitude: f64, resolution: u8) -> Option<Value> {
    if latitude.abs() > 90.0 {
        return None;
    }
    let cell = LatLng::new(latitude, longitude)
        .ok()?
        .to_cell(Resolution::try_from(resolution).ok()?);
    Some(Value::Hexagon(cell.into()))
}

fn centre(place: Value, axis: Axis, metres: Option<u32>, environment: &mut Environment) -> Option<Value> {
    let point = match (place, metres) {
        (Value::Cell(cell), Some(metres)) => environment.grid(metres)?.centre(cell),
        (Value::Hexagon(id), None) => {
            let centre = LatLng::from(CellIndex::try_from(id).ok()?);
            Point::of_degrees(centre.lng(), centre.lat())
        }
        _ => return None,
    };
    let billionths = match axis {
        Axis::Longitude => point.longitude,
        Axis::Latitude => point.latitude,
    };
    Some(Value::Number(Decimal(billionths.into())))
}
