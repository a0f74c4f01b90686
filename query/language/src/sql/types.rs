//! The types of expressions.

use gridtide_cells::expression::{Expression, Function, Target, Value};
use gridtide_model::{Decimal, ValueType, Zone};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// NULL, or a column whose type is not known. It fits anywhere, and is never a double.
    Unknown,
    Number,
    Double,
    Text,
    /// Text that names a square of this many metres.
    Cell(u32),
    /// Text that names an H3 cell.
    Hexagon,
    Boolean,
    Timestamp,
}

impl Type {
    /// The type as users know it. None if it is unknown.
    pub fn value_type(self) -> Option<ValueType> {
        match self {
            Type::Unknown => None,
            Type::Number | Type::Double => Some(ValueType::Number),
            Type::Text | Type::Cell(_) | Type::Hexagon => Some(ValueType::Text),
            Type::Boolean => Some(ValueType::Boolean),
            Type::Timestamp => Some(ValueType::Timestamp),
        }
    }

    pub(super) fn may_be(self, wanted: ValueType) -> bool {
        self.value_type().is_none_or(|own| own == wanted)
    }

    /// The type that holds the values of both, if one does.
    pub(super) fn common(self, other: Type) -> Option<Type> {
        match (self, other) {
            (Type::Unknown, known) | (known, Type::Unknown) => Some(known),
            _ if self == other => Some(self),
            _ if self.value_type() != other.value_type() => None,
            (Type::Number | Type::Double, _) => Some(Type::Double),
            _ => Some(Type::Text),
        }
    }
}

impl From<Option<ValueType>> for Type {
    fn from(kind: Option<ValueType>) -> Type {
        match kind {
            None => Type::Unknown,
            Some(ValueType::Number) => Type::Number,
            Some(ValueType::Text) => Type::Text,
            Some(ValueType::Boolean) => Type::Boolean,
            Some(ValueType::Timestamp) => Type::Timestamp,
        }
    }
}

/// As a message has it after "is".
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value_type() {
            None => f.write_str("NULL"),
            Some(ValueType::Text) => f.write_str("text"),
            Some(kind) => write!(f, "a {kind}"),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Typed {
    pub expression: Expression,
    pub kind: Type,
}

impl Typed {
    pub fn constant(value: Value, kind: Type) -> Typed {
        Typed {
            expression: Expression::Constant(value),
            kind,
        }
    }

    pub fn call(function: Function, arguments: impl IntoIterator<Item = Typed>, kind: Type) -> Typed {
        let arguments = arguments.into_iter().map(|argument| argument.expression).collect();
        Typed {
            expression: Expression::Call(function, arguments),
            kind,
        }
    }

    /// The expression as one of `kind`, which is the [common](Type::common) type of it and others. A column's values must
    /// be all doubles or all exact, or equal values would not be equal as bytes.
    pub fn widened(self, kind: Type) -> Typed {
        if kind == Type::Double && self.kind != Type::Double {
            return Typed::call(Function::Cast(Target::Double), [self], kind);
        }
        Typed { kind, ..self }
    }

    /// Whether the two can be compared. A literal text can be with the number or the time that it spells.
    pub fn is_comparable_to(&self, other: &Typed) -> bool {
        self.kind.common(other.kind).is_some() || self.spells(other.kind) || other.spells(self.kind)
    }

    fn spells(&self, kind: Type) -> bool {
        let Expression::Constant(Value::Text(text)) = &self.expression else {
            return false;
        };
        match kind {
            Type::Number | Type::Double => Decimal::parse(text.trim().as_bytes()).is_some(),
            Type::Timestamp => Zone::default().parse(text).is_some(),
            _ => false,
        }
    }
}
