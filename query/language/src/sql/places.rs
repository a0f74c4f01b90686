//! The functions that test a point against a shape.

use super::expressions::{Planned, Scope, operand};
use super::types::{Type, Typed};
use crate::QueryError;
use gridtide_cells::expression::{Expression, Function};
use gridtide_cells::regions::{Boundary, Region};
use gridtide_model::ValueType;
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};
use std::sync::Arc;

pub(super) const NO_SHAPE: &str =
    "a shape is the `geometry` of a table that is joined, or ST_GeomFromText('POLYGON((lon lat, …))')";

/// The arguments of a call of one of these functions.
fn arguments_of<'a>(parsed: &'a Expr, names: &[&str]) -> Option<Vec<&'a Expr>> {
    let function = match parsed {
        Expr::Nested(inner) => return arguments_of(inner, names),
        Expr::Function(function) => function,
        _ => return None,
    };
    let FunctionArguments::List(list) = &function.args else {
        return None;
    };
    if !names.contains(&function.name.to_string().to_lowercase().as_str()) {
        return None;
    }
    let plain = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
        _ => None,
    };
    list.args.iter().map(plain).collect()
}

fn coordinates_of(parsed: &Expr) -> Option<[&Expr; 2]> {
    arguments_of(parsed, &["st_point", "st_makepoint"])?.try_into().ok()
}

/// Plans the function `name` of two arguments. None if the point does not stand where that function has it.
pub(super) fn test_of_point(scope: &mut dyn Scope, name: &str, first: &Expr, second: &Expr) -> Option<Planned> {
    let shape_first = coordinates_of(second).map(|point| (first, point));
    let point_first = coordinates_of(first).map(|point| (second, point));
    let ((shape, point), boundary) = match name {
        "st_covers" => (shape_first?, Boundary::Included),
        "st_contains" => (shape_first?, Boundary::Excluded),
        "st_coveredby" => (point_first?, Boundary::Included),
        "st_within" => (point_first?, Boundary::Excluded),
        "st_intersects" => (shape_first.or(point_first)?, Boundary::Included),
        _ => return None,
    };
    Some(plan_test(scope, shape, point, boundary))
}

fn plan_test(scope: &mut dyn Scope, shape: &Expr, point: [&Expr; 2], boundary: Boundary) -> Planned {
    let mut arguments = vec![plan_shape(scope, shape)?];
    for degrees in point {
        arguments.push(operand(scope, degrees, ValueType::Number, "`ST_Point`")?.expression);
    }
    Ok(Typed {
        expression: Expression::Call(Function::Covers(boundary), arguments),
        kind: Type::Boolean,
    })
}

fn plan_shape(scope: &mut dyn Scope, parsed: &Expr) -> Result<Expression, QueryError> {
    match parsed {
        Expr::Identifier(name) => return scope.shape(std::slice::from_ref(name), parsed),
        Expr::CompoundIdentifier(parts) => return scope.shape(parts, parsed),
        _ => {}
    }
    let refuse = |problem: String| scope.source().error_at(parsed, problem);
    let literal = match arguments_of(parsed, &["st_geomfromtext"]).as_deref() {
        Some([Expr::Value(literal)]) => literal,
        // PostGIS's number for longitude and latitude.
        Some([Expr::Value(literal), system]) if system.to_string() == "4326" => literal,
        _ => return Err(refuse(NO_SHAPE.to_owned())),
    };
    let ast::Value::SingleQuotedString(text) = &literal.value else {
        return Err(refuse(NO_SHAPE.to_owned()));
    };
    Ok(Expression::Region(Arc::new(Region::parse(text).map_err(refuse)?)))
}

/// What is doubtful about the shapes that are written out in an expression.
pub(super) fn warn_of_regions(expression: &Expression, warnings: &mut Vec<String>) {
    expression.any(&mut |part| {
        if let Expression::Region(region) = part {
            for warning in region.cover.shapes().warnings() {
                let warning = format!("a shape in it {}", warning.problem);
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
        }
        false
    });
}
