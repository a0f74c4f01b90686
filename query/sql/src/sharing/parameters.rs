//! The constants of an SQL query, as the parameters of its template.
//!
//! Each number, text and shape is a parameter of its own, and so is the whole list of an `IN` or of a run of `OR` between
//! equations. `TRUE`, `FALSE` and `NULL` stay, and so does a literal that is part of a function, such as the size of a cell.

use gridtide_cells::expression::{Comparison, Expression, Function, Value};
use gridtide_cells::regions::{Coord, Location, Region};
use gridtide_model::Decimal;
use std::sync::Arc;

/// What a parameter is. The planner's checks go by the types of constants, so those are part of a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Number,
    Text,
    Numbers,
    Texts,
    Shape,
}

/// What one query has for a parameter.
#[derive(Clone)]
pub(crate) enum Argument {
    Value(Value),
    List(Box<[Value]>),
    Shape(Arc<Region>),
}

impl Argument {
    pub fn value(&self) -> Value {
        match self {
            Argument::Value(value) => value.clone(),
            Argument::List(_) | Argument::Shape(_) => Value::Null,
        }
    }

    pub fn list(&self) -> &[Value] {
        match self {
            Argument::List(values) => values,
            Argument::Value(_) | Argument::Shape(_) => &[],
        }
    }

    pub fn locate(&self, point: Coord) -> Option<Location> {
        match self {
            Argument::Shape(region) => Some(region.cover.locate(point, 0)),
            Argument::Value(_) | Argument::List(_) => None,
        }
    }

    pub fn bytes(&self) -> usize {
        let heap_bytes = match self {
            Argument::Value(value) => value.heap_bytes(),
            Argument::List(values) => size_of_val(&values[..]) + values.iter().map(Value::heap_bytes).sum::<usize>(),
            Argument::Shape(region) => size_of::<Region>() + region.text.len() + region.cover.bytes(),
        };
        size_of::<Argument>() + heap_bytes
    }
}

/// The parameters of a query so far, and its arguments for them.
#[derive(Default)]
pub(super) struct Parameters {
    pub kinds: Vec<Kind>,
    pub arguments: Vec<Argument>,
}

fn literal(expression: &Expression) -> Option<(Kind, &Value)> {
    match expression {
        Expression::Constant(value @ Value::Number(_)) => Some((Kind::Number, value)),
        Expression::Constant(value @ Value::Text(_)) => Some((Kind::Text, value)),
        _ => None,
    }
}

/// What is compared and what with, if this is `IN` or `=` with literals of one type.
fn membership(condition: &Expression) -> Option<(&Expression, Kind, Vec<Value>)> {
    let (subject, items) = match condition {
        Expression::Call(Function::In | Function::Compare(Comparison::Equal), operands) => operands.split_first()?,
        Expression::Call(Function::Or, alternatives) => {
            let (subject, kind, mut values) = membership(alternatives.first()?)?;
            for alternative in &alternatives[1..] {
                let is_alike = |(own, own_kind, _): &(&Expression, Kind, _)| *own == subject && *own_kind == kind;
                values.extend(membership(alternative).filter(is_alike)?.2);
            }
            return Some((subject, kind, values));
        }
        _ => return None,
    };
    let (kind, _) = literal(items.first()?)?;
    let value = |item| Some(literal(item).filter(|(own, _)| *own == kind)?.1.clone());
    Some((subject, kind, items.iter().map(value).collect::<Option<_>>()?))
}

impl Parameters {
    pub fn add(&mut self, kind: Kind, argument: Argument) -> usize {
        self.kinds.push(kind);
        self.arguments.push(argument);
        self.kinds.len() - 1
    }

    /// Puts an input in the place of each constant, and tells whether there was any. `input_of` numbers them.
    pub fn take_from(&mut self, expression: &mut Expression, input_of: &mut dyn FnMut(usize) -> usize) -> bool {
        let mut input = |this: &mut Parameters, kind, argument| Expression::Input(input_of(this.add(kind, argument)));
        if let Some((kind, value)) = literal(expression) {
            *expression = input(self, kind, Argument::Value(value.clone()));
            return true;
        }
        if let Some((subject, kind, values)) = membership(expression) {
            let mut subject = subject.clone();
            let kind = if kind == Kind::Number {
                Kind::Numbers
            } else {
                Kind::Texts
            };
            let list = input(self, kind, Argument::List(values.into()));
            self.take_from(&mut subject, input_of);
            *expression = Expression::Call(Function::InList, vec![subject, list]);
            return true;
        }
        match expression {
            Expression::Region(region) => {
                *expression = input(self, Kind::Shape, Argument::Shape(region.clone()));
                true
            }
            // What is remembered of a row must be the same for all members.
            Expression::Remembered(_, inner) => {
                let had_any = self.take_from(inner, input_of);
                if had_any {
                    *expression = (**inner).clone();
                }
                had_any
            }
            // Only the shared join has a table's shapes.
            Expression::Call(Function::Covers(_), operands) if matches!(operands[0], Expression::Input(_)) => false,
            Expression::Call(_, operands) => {
                let before = self.kinds.len();
                for operand in operands {
                    self.take_from(operand, input_of);
                }
                self.kinds.len() > before
            }
            Expression::Constant(_) | Expression::Input(_) => false,
        }
    }

    /// The arguments as text. A list is its length and then its items.
    pub fn spell_out(&self) -> Vec<String> {
        let mut constants = Vec::new();
        for argument in &self.arguments {
            match argument {
                Argument::Value(value) => constants.push(value.to_string()),
                Argument::Shape(region) => constants.push(region.text.clone()),
                Argument::List(values) => {
                    constants.push(values.len().to_string());
                    constants.extend(values.iter().map(Value::to_string));
                }
            }
        }
        constants
    }
}

/// Reads what [`Parameters::spell_out`] gave. None if that was for other kinds.
pub(super) fn read_arguments(kinds: &[Kind], mut constants: &[&str]) -> Option<Arc<[Argument]>> {
    let value = |kind: Kind, text: &str| match kind {
        Kind::Number | Kind::Numbers => Decimal::parse(text.as_bytes()).map(Value::Number),
        _ => Some(Value::Text(text.into())),
    };
    let mut arguments = Vec::with_capacity(kinds.len());
    for &kind in kinds {
        let first = constants.split_off_first()?;
        arguments.push(match kind {
            Kind::Number | Kind::Text => Argument::Value(value(kind, first)?),
            Kind::Shape => Argument::Shape(Arc::new(Region::parse(first).ok()?)),
            Kind::Numbers | Kind::Texts => {
                let items = constants.split_off(..first.parse().ok()?)?;
                Argument::List(items.iter().map(|item| value(kind, item)).collect::<Option<_>>()?)
            }
        });
    }
    constants.is_empty().then(|| arguments.into())
}
