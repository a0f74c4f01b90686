//! The expressions of SQL, which the presets' `where` has too.
//!
//! An expression is planned from a query's text alone, and its types are checked apart, against its stream's columns.
//! Evaluating never fails: what has no answer, such as a division by zero, is NULL.

mod encoding;
mod filter;
mod functions;
mod like;
mod value;

pub use encoding::Direction;
pub use filter::{Filter, FilterState};
pub use functions::hexagon;
pub use value::Value;

use crate::regions::{Boundary, Coord, Location, Region, metres_between};
use crate::{Grid, Territory};
use gridtide_model::{ColumnValues, Decimal, EventBatch, Zone};
use std::cmp::Ordering;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Constant(Value),
    /// A column of an event, or a figure of a group, by its number in the plan.
    Input(usize),
    /// A costly expression with a number of its own. It is evaluated once for a row, however often it stands there.
    Remembered(usize, Box<Expression>),
    /// A shape, which has no value and stands only in [`Function::Covers`].
    Region(Arc<Region>),
    Call(Function, Vec<Expression>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// What a `CAST` makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Number,
    /// A number, rounded to a whole one.
    Integer,
    Double,
    Text,
    Boolean,
    Timestamp,
}

/// An operator or a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    And,
    Or,
    /// Conditions and results in turn, and then the result for all other cases.
    Case,
    Coalesce,
    /// A value, and the list that it is looked for in.
    In,
    /// A value, and an input that is the list.
    InList,
    /// The name of the stream's time zone. No query can call it.
    TimeZone,
    IsNull,
    NullIf,
    Least,
    Greatest,
    Not,
    Compare(Comparison),
    Arithmetic(Arithmetic),
    Cast(Target),
    Concatenate,
    Like,
    Lower,
    Upper,
    Abs,
    Floor,
    Ceiling,
    /// To this many decimal places, which may be negative.
    Round(i8),
    Epoch,
    Hour,
    DayOfWeek,
    /// The square of this many metres at a longitude and a latitude.
    Cell(u32),
    /// The H3 cell of this resolution at a longitude and a latitude.
    Hexagon(u8),
    Distance,
    /// Whether a shape has the point at a longitude and a latitude. The shape is a region, or a table's as an input.
    Covers(Boundary),
    /// One coordinate of the centre of a square of this many metres, or with None, of an H3 cell.
    Centre(Axis, Option<u32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Longitude,
    Latitude,
}

impl Function {
    #[inline(always)]
    fn is_logical(self) -> bool {
        matches!(self, Function::And | Function::Or | Function::Not | Function::IsNull)
    }
}

/// Gives an expression its inputs.
pub trait Inputs {
    fn get(&self, input: usize) -> Value;

    /// The input, if it is an exact number. This is mostly quicker than making a [`Value`].
    fn number(&self, input: usize) -> Option<Decimal>;

    fn is_null(&self, input: usize) -> bool {
        self.get(input).is_null()
    }

    /// Where a point is, relative to an input that is a shape. None if the input is NULL.
    fn locate(&self, _input: usize, _point: Coord) -> Option<Location> {
        None
    }

    /// An input that is a list.
    fn list(&self, _input: usize) -> &[Value] {
        &[]
    }
}

/// What expressions need of their stream's settings, and what they remember of the present row.
#[derive(Default)]
pub struct Environment {
    zone: Zone,
    /// None in a stream of zones.
    territory: Option<Territory>,
    /// The grid of each size that has been asked for, if the territory has one.
    grids: Vec<(u32, Option<Grid>)>,
    remembered: Vec<Option<Value>>,
}

impl Environment {
    pub fn new(zone: Zone, territory: Option<Territory>) -> Environment {
        Environment {
            zone,
            territory,
            ..Environment::default()
        }
    }

    /// The same territory in another zone, which has a name that [`Function::TimeZone`] gave.
    pub fn in_zone(&self, name: &str) -> Environment {
        Environment::new(Zone::named(name).unwrap_or_default(), self.territory)
    }

    /// Must be called before the expressions of each row.
    #[inline]
    pub fn begin_row(&mut self) {
        for value in &mut self.remembered {
            *value = None;
        }
    }

    #[inline]
    fn grid(&mut self, metres: u32) -> Option<&Grid> {
        let known = self.grids.iter().position(|(size, _)| *size == metres);
        let index = known.unwrap_or_else(|| {
            let grid = self.territory.and_then(|territory| Grid::new(territory, metres));
            self.grids.push((metres, grid));
            self.grids.len() - 1
        });
        self.grids[index].1.as_ref()
    }
}

/// Some columns of a batch, as the inputs of expressions. A column that the batch lacks is NULL.
pub struct EventInputs<'a> {
    columns: Vec<Option<ColumnValues<'a>>>,
    /// The event whose values are given.
    pub row: usize,
}

impl<'a> EventInputs<'a> {
    pub fn new(events: &'a EventBatch, names: &[String]) -> EventInputs<'a> {
        EventInputs {
            columns: names.iter().map(|name| events.column(name)).collect(),
            row: 0,
        }
    }
}

impl Inputs for EventInputs<'_> {
    #[inline(always)]
    fn get(&self, input: usize) -> Value {
        match self.columns[input].and_then(|column| column.get(self.row)) {
            Some(datum) => datum.into(),
            None => Value::Null,
        }
    }

    #[inline(always)]
    fn number(&self, input: usize) -> Option<Decimal> {
        self.columns[input]?.number(self.row)
    }

    #[inline(always)]
    fn is_null(&self, input: usize) -> bool {
        self.columns[input].and_then(|column| column.get(self.row)).is_none()
    }
}

impl Expression {
    pub const NULL: Expression = Expression::Constant(Value::Null);
    pub const TRUE: Expression = Expression::Constant(Value::Boolean(true));

    #[inline(always)]
    pub fn evaluate(&self, inputs: &impl Inputs, environment: &mut Environment) -> Value {
        match self {
            Expression::Constant(value) => value.clone(),
            Expression::Input(input) => inputs.get(*input),
            Expression::Region(_) => Value::Null,
            Expression::Remembered(number, inner) => recall(*number, inner, inputs, environment).clone(),
            Expression::Call(function, arguments) => call(*function, arguments, inputs, environment),
        }
    }

    /// Shows `look` the expression's value. That saves copying one which is remembered, and a copy of a value that has
    /// only just been written stalls the processor.
    #[inline(always)]
    pub fn inspect<T>(&self, inputs: &impl Inputs, environment: &mut Environment, look: impl FnOnce(&Value) -> T) -> T {
        match self {
            Expression::Remembered(number, inner) => look(recall(*number, inner, inputs, environment)),
            _ => look(&self.evaluate(inputs, environment)),
        }
    }

    /// Whether the expression is true, and not false or NULL.
    #[inline]
    pub fn holds(&self, inputs: &impl Inputs, environment: &mut Environment) -> bool {
        self.truth(inputs, environment) == Some(true)
    }

    /// The expression as a condition, with None for NULL.
    #[inline(always)]
    fn truth(&self, inputs: &impl Inputs, environment: &mut Environment) -> Option<bool> {
        match self {
            Expression::Call(function, arguments) if function.is_logical() => {
                test(*function, arguments, inputs, environment)
            }
            _ => self.inspect(inputs, environment, Value::truth),
        }
    }

    /// Whether the expression, or any within it, passes `test`.
    pub fn any(&self, test: &mut impl FnMut(&Expression) -> bool) -> bool {
        if test(self) {
            return true;
        }
        match self {
            Expression::Constant(_) | Expression::Input(_) | Expression::Region(_) => false,
            Expression::Remembered(_, inner) => inner.any(test),
            Expression::Call(_, arguments) => arguments.iter().any(|argument| argument.any(test)),
        }
    }

    /// The expression and all within it, each as often as it stands there.
    pub fn size(&self) -> usize {
        match self {
            Expression::Constant(_) | Expression::Input(_) | Expression::Region(_) => 1,
            Expression::Remembered(_, inner) => inner.size(),
            Expression::Call(_, arguments) => 1 + arguments.iter().map(Expression::size).sum::<usize>(),
        }
    }
}

#[inline(always)]
fn recall<'a>(number: usize, inner: &Expression, inputs: &impl Inputs, environment: &'a mut Environment) -> &'a Value {
    if !matches!(environment.remembered.get(number), Some(Some(_))) {
        remember(number, inner, inputs, environment);
    }
    environment.remembered[number].as_ref().unwrap_or(&Value::Null)
}

fn remember(number: usize, inner: &Expression, inputs: &impl Inputs, environment: &mut Environment) {
    if environment.remembered.len() <= number {
        environment.remembered.resize(number + 1, None);
    }
    // The cell of two columns is the commonest key, so it is found without making values of them.
    if let Expression::Call(Function::Cell(metres), arguments) = inner
        && let [Expression::Input(longitude), Expression::Input(latitude)] = arguments[..]
        && let Some(degrees) = inputs.number(longitude).zip(inputs.number(latitude))
    {
        environment.remembered[number] = Some(match functions::cell(degrees, *metres, environment) {
            Some(cell) => Value::Cell(cell),
            None => Value::Null,
        });
        return;
    }
    environment.remembered[number] = Some(inner.evaluate(inputs, environment));
}

/// Applies a function that [is logical](Function::is_logical).
fn test(
    function: Function,
    arguments: &[Expression],
    inputs: &impl Inputs,
    environment: &mut Environment,
) -> Option<bool> {
    let mut truth = |argument: &Expression| argument.truth(inputs, environment);
    match (function, arguments) {
        (Function::And, _) => decide(false, arguments.iter().map(truth)),
        (Function::Or, _) => decide(true, arguments.iter().map(truth)),
        (Function::Not, [argument]) => Some(!truth(argument)?),
        (Function::IsNull, [Expression::Input(input)]) => Some(inputs.is_null(*input)),
        (Function::IsNull, [argument]) => Some(argument.inspect(inputs, environment, Value::is_null)),
        _ => unreachable!("a plan gives {function:?} the arguments that it takes"),
    }
}

fn call(function: Function, arguments: &[Expression], inputs: &impl Inputs, environment: &mut Environment) -> Value {
    let mut evaluate = |argument: &Expression| argument.evaluate(inputs, environment);
    match (function, arguments) {
        _ if function.is_logical() => {
            test(function, arguments, inputs, environment).map_or(Value::Null, Value::Boolean)
        }
        (Function::Case, [cases @ .., otherwise]) => {
            let taken = cases.chunks(2).find(|case| evaluate(&case[0]).truth() == Some(true));
            evaluate(taken.map_or(otherwise, |case| &case[1]))
        }
        (Function::Coalesce, _) => {
            let first = arguments.iter().map(evaluate).find(|value| !value.is_null());
            first.unwrap_or_default()
        }
        (Function::Least, _) => arguments
            .iter()
            .map(evaluate)
            .filter(|value| !value.is_null())
            .min()
            .unwrap_or_default(),
        (Function::Greatest, _) => arguments
            .iter()
            .map(evaluate)
            .filter(|value| !value.is_null())
            .max()
            .unwrap_or_default(),
        (Function::In, [wanted, list @ ..]) => {
            let wanted = evaluate(wanted);
            let equals = |item: &Expression| {
                let item = item.evaluate(inputs, environment);
                wanted.compare(&item, &mut environment.zone).map(Ordering::is_eq)
            };
            decide(true, list.iter().map(equals)).map_or(Value::Null, Value::Boolean)
        }
        (Function::InList, [wanted, Expression::Input(list)]) => {
            let wanted = evaluate(wanted);
            let equals = |item: &Value| wanted.compare(item, &mut environment.zone).map(Ordering::is_eq);
            decide(true, inputs.list(*list).iter().map(equals)).map_or(Value::Null, Value::Boolean)
        }
        (Function::TimeZone, []) => Value::Text(environment.zone.name().into()),
        (Function::Distance, [lon, lat, other_lon, other_lat]) => {
            let from = point_of(&evaluate(lon), &evaluate(lat));
            let to = point_of(&evaluate(other_lon), &evaluate(other_lat));
            let metres = from.zip(to).map(|(from, to)| metres_between(from, to));
            metres.and_then(Value::double).unwrap_or_default()
        }
        (Function::Covers(boundary), [shape, longitude, latitude]) => {
            let point = point_of(&evaluate(longitude), &evaluate(latitude));
            let location = point.and_then(|point| match shape {
                Expression::Region(region) => Some(region.cover.locate(point, 0)),
                Expression::Input(input) => inputs.locate(*input, point),
                _ => None,
            });
            location.map_or(Value::Null, |location| Value::Boolean(boundary.admits(location)))
        }
        (_, [argument]) => {
            let value = evaluate(argument);
            functions::of_one(function, value, environment).unwrap_or_default()
        }
        (_, [left, right]) => {
            let left = evaluate(left);
            let right = evaluate(right);
            functions::of_two(function, &left, &right, environment).unwrap_or_default()
        }
        _ => unreachable!("a plan gives {function:?} the arguments that it takes"),
    }
}

/// The point at a longitude and a latitude, unless either is NULL.
#[inline]
pub fn point_of(longitude: &Value, latitude: &Value) -> Option<Coord> {
    Some(Coord {
        x: longitude.to_f64()?,
        y: latitude.to_f64()?,
    })
}

/// SQL's logic of three values: `decisive` if any operand is that, or else NULL if any is, or else the opposite.
#[inline(always)]
fn decide(decisive: bool, operands: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut has_null = false;
    for operand in operands {
        match operand {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => has_null = true,
        }
    }
    (!has_null).then_some(!decisive)
}
