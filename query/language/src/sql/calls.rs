//! The named functions, and the aggregates.

use super::expressions::{Planned, Scope, alternatives, comparable, condition, operand, plan};
use super::places::test_of_point;
use super::query::{Aggregate, AggregateFunction};
use super::source::Words;
use super::types::{Type, Typed};
use crate::QueryError;
use crate::error::suggest;
use gridtide_cells::expression::{Axis, Expression, Function, Value};
use gridtide_model::{Decimal, ValueType};
use sqlparser::ast::{self, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};
use std::ops::RangeInclusive;

/// Each function's name, and how it is called.
const FUNCTIONS: [(&str, &str); 23] = [
    ("abs", "abs(x)"),
    ("ceil", "ceil(x)"),
    ("cell", "cell(lon, lat, metres)"),
    ("cell_lat", "cell_lat(c), where c is a cell(…) or an h3(…)"),
    ("cell_lon", "cell_lon(c), where c is a cell(…) or an h3(…)"),
    ("coalesce", "coalesce(x, y, …)"),
    ("dayofweek", "dayofweek(t)"),
    ("distance", "distance(lon, lat, lon, lat)"),
    ("epoch", "epoch(t)"),
    ("floor", "floor(x)"),
    ("greatest", "greatest(x, y, …)"),
    ("h3", "h3(lon, lat, resolution)"),
    ("hour", "hour(t)"),
    ("least", "least(x, y, …)"),
    ("lower", "lower(text)"),
    ("nullif", "nullif(x, y)"),
    ("round", "round(x) or round(x, places)"),
    ("st_contains", "ST_Contains(shape, ST_Point(lon, lat))"),
    ("st_coveredby", "ST_CoveredBy(ST_Point(lon, lat), shape)"),
    ("st_covers", "ST_Covers(shape, ST_Point(lon, lat))"),
    ("st_intersects", "ST_Intersects(shape, ST_Point(lon, lat))"),
    ("st_within", "ST_Within(ST_Point(lon, lat), shape)"),
    ("upper", "upper(text)"),
];
const AGGREGATES: [(&str, &str); 7] = [
    ("avg", "avg(x)"),
    ("count", "count(*), count(x) or count(DISTINCT x)"),
    ("max", "max(x)"),
    ("median", "median(x)"),
    ("min", "min(x)"),
    ("quantile_cont", "quantile_cont(x, 0.9)"),
    ("sum", "sum(x)"),
];
/// What other databases call some of them.
const OTHER_NAMES: [(&str, &str); 12] = [
    ("approx_count_distinct", "count(DISTINCT x)"),
    ("average", "avg(x)"),
    ("ifnull", "coalesce(x, y)"),
    ("mean", "avg(x)"),
    (
        "now",
        "a window such as [RANGE 5m] for recent events, or max(t) for the time of the latest",
    ),
    ("percentile", "quantile_cont(x, 0.9)"),
    ("percentile_cont", "quantile_cont(x, 0.9)"),
    ("quantile", "quantile_cont(x, 0.9)"),
    ("st_distance", "distance(lon, lat, lon, lat)"),
    ("st_dwithin", "distance(lon, lat, lon, lat) <= metres"),
    ("st_x", "depots.geometry.lon, for a table of points called depots"),
    ("st_y", "depots.geometry.lat, for a table of points called depots"),
];

fn usage_in(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(known, _)| *known == name).map(|(_, usage)| *usage)
}

pub(super) fn has_aggregate(parsed: &Expr) -> bool {
    Words::of(parsed)
        .called
        .iter()
        .any(|name| usage_in(&AGGREGATES, name).is_some())
}

/// An aggregate as it is written.
pub(super) struct AggregateCall<'a> {
    pub whole: &'a Expr,
    name: &'a str,
    arguments: &'a [&'a Expr],
    is_distinct: bool,
    filter: Option<&'a Expr>,
}

pub(super) fn call(scope: &mut dyn Scope, function: &ast::Function, whole: &Expr) -> Planned {
    let name = function.name.to_string().to_lowercase();
    let list = match &function.args {
        FunctionArguments::List(list) => list,
        // `sqlparser` takes a few words, such as `user`, for functions with no brackets.
        _ => {
            let parts: Vec<_> = function
                .name
                .0
                .iter()
                .filter_map(|part| part.as_ident().cloned())
                .collect();
            return scope.name(&parts, whole);
        }
    };
    let Some(usage) = usage_in(&FUNCTIONS, &name).or(usage_in(&AGGREGATES, &name)) else {
        return Err(scope.source().error_at(&function.name, unknown_function(&name)));
    };
    if function.over.is_some() {
        let problem = "there is no OVER; put a window after the stream's name, and use GROUP BY";
        return Err(scope.source().error_at(whole, problem));
    }
    let mut arguments = Vec::new();
    let mut is_plain = list.clauses.is_empty() && function.within_group.is_empty() && function.null_treatment.is_none();
    for argument in &list.args {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => arguments.push(argument),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "count" && list.args.len() == 1 => {}
            _ => is_plain = false,
        }
    }

    let call = AggregateCall {
        whole,
        name: &name,
        arguments: &arguments,
        is_distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
        filter: function.filter.as_deref(),
    };
    if is_plain && usage_in(&AGGREGATES, &name).is_some() {
        return scope.aggregate(&call);
    }
    if is_plain
        && !call.is_distinct
        && call.filter.is_none()
        && let Some(planned) = scalar(scope, &name, &arguments)?
    {
        return Ok(planned);
    }
    Err(scope.source().error_at(whole, format!("write {usage}")))
}

fn unknown_function(name: &str) -> String {
    if ["st_point", "st_makepoint", "st_geomfromtext"].contains(&name) {
        return "a point or a shape stands only in a test such as ST_Covers(shape, ST_Point(lon, lat))".to_owned();
    }
    let remedy = match usage_in(&OTHER_NAMES, name) {
        Some(usage) => format!("write {usage}"),
        None => {
            let known: Vec<&str> = FUNCTIONS.iter().chain(&AGGREGATES).map(|(known, _)| *known).collect();
            suggest(name, &known)
        }
    };
    format!("there is no function `{name}`; {remedy}")
}

/// None if the function does not take this many arguments.
fn scalar(scope: &mut dyn Scope, name: &str, arguments: &[&Expr]) -> Result<Option<Typed>, QueryError> {
    let user = &format!("`{name}`");
    let mut of_one = |function: Function, argument: &Expr, takes: ValueType, gives: Type| {
        Ok(Typed::call(function, [operand(scope, argument, takes, user)?], gives))
    };
    let planned = match (name, arguments) {
        ("lower", [text]) => of_one(Function::Lower, text, ValueType::Text, Type::Text),
        ("upper", [text]) => of_one(Function::Upper, text, ValueType::Text, Type::Text),
        ("epoch", [time]) => of_one(Function::Epoch, time, ValueType::Timestamp, Type::Number),
        ("hour", [time]) => of_one(Function::Hour, time, ValueType::Timestamp, Type::Number),
        ("dayofweek", [time]) => of_one(Function::DayOfWeek, time, ValueType::Timestamp, Type::Number),
        ("abs", [number]) => of_number(scope, Function::Abs, number, user),
        ("round", [number]) => of_number(scope, Function::Round(0), number, user),
        ("round", [number, places]) => {
            let places = whole_literal(scope, places, -18..=18, "the number of places")?;
            of_number(scope, Function::Round(places as i8), number, user)
        }
        ("coalesce", [_, ..]) => one_of(scope, Function::Coalesce, arguments, user),
        ("least", [_, ..]) => one_of(scope, Function::Least, arguments, user),
        ("greatest", [_, ..]) => one_of(scope, Function::Greatest, arguments, user),
        ("nullif", [value, other]) => {
            let value = plan(scope, value)?;
            let other = comparable(scope, &value, other)?;
            let kind = value.kind;
            Ok(Typed::call(Function::NullIf, [value, other], kind))
        }
        ("cell", [_, _, size]) => {
            let metres = whole_literal(scope, size, 1..=2_000_000, "a cell's width in metres")? as u32;
            scope
                .check_cells(metres)
                .map_err(|problem| scope.source().error_at(*size, problem))?;
            of_degrees(scope, Function::Cell(metres), &arguments[..2], user, Type::Cell(metres))
        }
        ("h3", [_, _, resolution]) => {
            let resolution = whole_literal(scope, resolution, 0..=15, "an H3 resolution")? as u8;
            of_degrees(
                scope,
                Function::Hexagon(resolution),
                &arguments[..2],
                user,
                Type::Hexagon,
            )
        }
        ("distance", [_, _, _, _]) => of_degrees(scope, Function::Distance, arguments, user, Type::Double),
        ("cell_lon", [cell]) => return centre(scope, Axis::Longitude, cell),
        ("cell_lat", [cell]) => return centre(scope, Axis::Latitude, cell),
        (_, [first, second]) => return test_of_point(scope, name, first, second).transpose(),
        _ => return Ok(None),
    };
    planned.map(Some)
}

/// None if the argument is not known to be a cell.
fn centre(scope: &mut dyn Scope, axis: Axis, cell: &Expr) -> Result<Option<Typed>, QueryError> {
    let cell = plan(scope, cell)?;
    let metres = match cell.kind {
        Type::Cell(metres) => Some(metres),
        Type::Hexagon => None,
        _ => return Ok(None),
    };
    Ok(Some(Typed::call(Function::Centre(axis, metres), [cell], Type::Number)))
}

/// A function that gives a double for a double, and otherwise an exact number.
pub(super) fn of_number(scope: &mut dyn Scope, function: Function, argument: &Expr, user: &str) -> Planned {
    let argument = operand(scope, argument, ValueType::Number, user)?;
    let kind = same_kind_of_number(argument.kind);
    Ok(Typed::call(function, [argument], kind))
}

fn same_kind_of_number(kind: Type) -> Type {
    if kind == Type::Double { kind } else { Type::Number }
}

fn one_of(scope: &mut dyn Scope, function: Function, arguments: &[&Expr], user: &str) -> Planned {
    let (arguments, kind) = alternatives(scope, arguments, user)?;
    Ok(Typed::call(function, arguments, kind))
}

fn of_degrees(scope: &mut dyn Scope, function: Function, arguments: &[&Expr], user: &str, gives: Type) -> Planned {
    let mut degrees = Vec::new();
    for argument in arguments {
        degrees.push(operand(scope, argument, ValueType::Number, user)?);
    }
    Ok(Typed::call(function, degrees, gives))
}

fn number_literal(scope: &mut dyn Scope, parsed: &Expr) -> Result<Option<Decimal>, QueryError> {
    Ok(match plan(scope, parsed)?.expression {
        Expression::Constant(Value::Number(number)) => Some(number),
        _ => None,
    })
}

pub(super) fn whole_literal(
    scope: &mut dyn Scope,
    parsed: &Expr,
    range: RangeInclusive<i64>,
    what: &str,
) -> Result<i64, QueryError> {
    if let Some((whole, 0)) = number_literal(scope, parsed)?.map(Decimal::split)
        && range.contains(&(whole as i64))
    {
        return Ok(whole as i64);
    }
    let problem = format!("{what} is a whole number from {} to {}", range.start(), range.end());
    Err(scope.source().error_at(parsed, problem))
}

impl AggregateCall<'_> {
    /// Whether it is a bare `count(*)`, which needs no state of its own.
    pub fn counts_events(&self) -> bool {
        self.name == "count" && self.arguments.is_empty() && self.filter.is_none() && !self.is_distinct
    }

    /// The aggregate and the type of its value. `events` is the scope of its arguments.
    pub fn plan(&self, events: &mut dyn Scope) -> Result<(Aggregate, Type), QueryError> {
        let (function, argument, kind) = self.plan_unfiltered(events)?;
        let argument = match self.filter {
            Some(filter) => {
                let cases = vec![
                    condition(events, filter, "FILTER")?,
                    argument.expression,
                    Expression::NULL,
                ];
                Expression::Call(Function::Case, cases)
            }
            None => argument.expression,
        };
        Ok((Aggregate { function, argument }, kind))
    }

    fn plan_unfiltered(&self, events: &mut dyn Scope) -> Result<(AggregateFunction, Typed, Type), QueryError> {
        let user = &format!("`{}`", self.name);
        Ok(match (self.name, self.arguments, self.is_distinct) {
            ("count", [], false) => (
                AggregateFunction::Count,
                Typed::constant(Value::Boolean(true), Type::Boolean),
                Type::Number,
            ),
            ("count", [counted], false) => (AggregateFunction::Count, plan(events, counted)?, Type::Number),
            ("count", [counted], true) => (AggregateFunction::CountDistinct, plan(events, counted)?, Type::Number),
            ("sum", [term], false) => {
                let term = operand(events, term, ValueType::Number, user)?;
                let kind = same_kind_of_number(term.kind);
                (AggregateFunction::Sum, term, kind)
            }
            ("avg", [term], false) => (
                AggregateFunction::Average,
                operand(events, term, ValueType::Number, user)?,
                Type::Double,
            ),
            ("min" | "max", [value], _) => {
                let value = plan(events, value)?;
                let kind = value.kind;
                let function = if self.name == "min" {
                    AggregateFunction::Least
                } else {
                    AggregateFunction::Greatest
                };
                (function, value, kind)
            }
            ("median", [value], false) => {
                let half = Decimal((Decimal::UNIT / 2).into());
                (
                    AggregateFunction::Quantile(half),
                    operand(events, value, ValueType::Number, user)?,
                    Type::Double,
                )
            }
            ("quantile_cont", [value, fraction], false) => {
                let is_fraction = |number: &Decimal| (Decimal(0)..=Decimal::whole(1)).contains(number);
                let Some(fraction) = number_literal(events, fraction)?.filter(is_fraction) else {
                    return Err(events
                        .source()
                        .error_at(*fraction, "a quantile is a number from 0 to 1, such as 0.9"));
                };
                (
                    AggregateFunction::Quantile(fraction),
                    operand(events, value, ValueType::Number, user)?,
                    Type::Double,
                )
            }
            (name, [_] | [_, _], true) if name != "count" => {
                return Err(events.source().error_at(self.whole, "only `count` takes DISTINCT"));
            }
            _ => {
                let usage = usage_in(&AGGREGATES, self.name).unwrap_or_default();
                return Err(events.source().error_at(self.whole, format!("write {usage}")));
            }
        })
    }
}
