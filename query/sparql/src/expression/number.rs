//! The four kinds of number, and how they mix.

use gridtide_rdf::Term;
use oxsdatatypes::{Decimal, Double, Float, Integer};
use std::cmp::Ordering;

const INTEGER_TYPES: [&str; 13] = [
    "integer",
    "int",
    "long",
    "short",
    "byte",
    "nonNegativeInteger",
    "positiveInteger",
    "nonPositiveInteger",
    "negativeInteger",
    "unsignedLong",
    "unsignedInt",
    "unsignedShort",
    "unsignedByte",
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(Integer),
    Decimal(Decimal),
    Float(Float),
    Double(Double),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// The kinds of number. Of two kinds that are mixed, the earlier is promoted to the later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Integer,
    Decimal,
    Float,
    Double,
}

impl Number {
    pub fn of(term: Term) -> Option<Number> {
        let Term::Xsd { name, value } = term else { return None };
        match name {
            "double" => value.parse().ok().map(Number::Double),
            "decimal" => value.parse().ok().map(Number::Decimal),
            "float" => value.parse().ok().map(Number::Float),
            _ if INTEGER_TYPES.contains(&name) => value.parse().ok().map(Number::Integer),
            _ => None,
        }
    }

    pub fn whole(value: i64) -> Number {
        Number::Integer(value.into())
    }

    pub fn stored(self) -> String {
        match self {
            Number::Integer(value) => format!("#integer {value}"),
            Number::Decimal(value) => format!("#decimal {value}"),
            Number::Float(value) => format!("#float {value}"),
            Number::Double(value) => format!("#double {value}"),
        }
    }

    /// The mean of two numbers. None if their sum is too large.
    pub fn halfway_to(self, other: Number) -> Option<Number> {
        let sum = self.apply(Arithmetic::Add, other)?;
        sum.apply(Arithmetic::Divide, Number::whole(2))
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Number::Integer(value) => Double::from(value),
            Number::Decimal(value) => value.into(),
            Number::Float(value) => value.into(),
            Number::Double(value) => value,
        }
        .into()
    }

    /// The number in units of 10^-18.
    pub fn to_i128(self) -> Option<i128> {
        let decimal = match self {
            Number::Integer(value) => value.into(),
            Number::Decimal(value) => value,
            _ => Decimal::try_from(Double::from(self.to_f64())).ok()?,
        };
        Some(i128::from_be_bytes(decimal.to_be_bytes()))
    }

    fn rank(self) -> Rank {
        match self {
            Number::Integer(_) => Rank::Integer,
            Number::Decimal(_) => Rank::Decimal,
            Number::Float(_) => Rank::Float,
            Number::Double(_) => Rank::Double,
        }
    }

    fn promoted(self, rank: Rank) -> Number {
        match (self, rank) {
            (_, Rank::Double) => Number::Double(self.to_f64().into()),
            (Number::Integer(value), Rank::Decimal) => Number::Decimal(value.into()),
            (Number::Integer(value), Rank::Float) => Number::Float(value.into()),
            (Number::Decimal(value), Rank::Float) => Number::Float(value.into()),
            _ => self,
        }
    }

    /// None if either operand is NaN.
    pub fn compare(self, other: Number) -> Option<Ordering> {
        match (self.promoted(other.rank()), other.promoted(self.rank())) {
            (Number::Integer(a), Number::Integer(b)) => a.partial_cmp(&b),
            (Number::Decimal(a), Number::Decimal(b)) => a.partial_cmp(&b),
            (a, b) => a.to_f64().partial_cmp(&b.to_f64()),
        }
    }

    pub fn apply(self, operation: Arithmetic, other: Number) -> Option<Number> {
        use Arithmetic::*;
        // The quotient of two integers is a decimal.
        let least = if matches!(operation, Divide) {
            Rank::Decimal
        } else {
            Rank::Integer
        };
        let rank = self.rank().max(other.rank()).max(least);
        Some(match (self.promoted(rank), other.promoted(rank)) {
            (Number::Integer(a), Number::Integer(b)) => Number::Integer(match operation {
                Add => a.checked_add(b)?,
                Subtract => a.checked_sub(b)?,
                Multiply | Divide => a.checked_mul(b)?,
            }),
            (Number::Decimal(a), Number::Decimal(b)) => Number::Decimal(match operation {
                Add => a.checked_add(b)?,
                Subtract => a.checked_sub(b)?,
                Multiply => a.checked_mul(b).or_else(|| rounded(self.to_f64() * other.to_f64()))?,
                Divide => a.checked_div(b).or_else(|| rounded(self.to_f64() / other.to_f64()))?,
            }),
            (a, b) => {
                let a = a.to_f64();
                let b = b.to_f64();
                let value = match operation {
                    Add => a + b,
                    Subtract => a - b,
                    Multiply => a * b,
                    Divide => a / b,
                };
                if rank == Rank::Float {
                    Number::Float((value as f32).into())
                } else {
                    Number::Double(value.into())
                }
            }
        })
    }
}

/// A double as a decimal, cut off after 18 places.
///
/// `oxsdatatypes` gives no product or quotient that needs more than its 18 places, and none for some zeros.
fn rounded(value: f64) -> Option<Decimal> {
    let text = value.to_string();
    let end = match text.find('.') {
        Some(point) => text.len().min(point + 19),
        None => text.len(),
    };
    text[..end].parse().ok()
}
