//! From parsed expressions to planned ones, with their types checked. `calls` has the named functions.

use super::calls::{self, AggregateCall};
use super::source::Source;
use super::types::{Type, Typed};
use crate::QueryError;
use gridtide_cells::expression::{Arithmetic, Comparison, Expression, Function, Target, Value};
use gridtide_model::{Decimal, ValueType, Zone};
use sqlparser::ast::{
    self, BinaryOperator, CaseWhen, CeilFloorKind, DataType, DateTimeField, Expr, Ident, InTarget, UnaryOperator,
};

/// Expressions are evaluated by recursion, on ordinary stacks. A chain of `AND` or `OR` is one level.
const MAX_DEPTH: usize = 100;
/// An alias stands for a copy of its expression, so a short text can make a large plan.
const MAX_SIZE: usize = 40_000;
/// Matching takes up to the text's length times the pattern's.
const MAX_PATTERN_BYTES: usize = 256;

pub(super) type Planned = Result<Typed, QueryError>;

/// Gives names and aggregates their meaning in one clause.
pub(super) trait Scope {
    fn source(&self) -> &Source<'_>;

    /// A column or an alias. `parts` has what stands between the dots of its name.
    fn name(&mut self, parts: &[Ident], whole: &Expr) -> Planned;

    fn aggregate(&mut self, call: &AggregateCall) -> Planned;

    /// The shapes of a table, as an input.
    fn shape(&mut self, _parts: &[Ident], whole: &Expr) -> Result<Expression, QueryError> {
        Err(self.source().error_at(whole, super::places::NO_SHAPE))
    }

    /// An error says why the stream has no cells of this size.
    fn check_cells(&self, _metres: u32) -> Result<(), String> {
        Ok(())
    }
}

/// Plans an expression that must be true or false. `clause` is what messages call its place.
pub(super) fn condition(scope: &mut dyn Scope, parsed: &Expr, clause: &str) -> Result<Expression, QueryError> {
    Ok(operand(scope, parsed, ValueType::Boolean, clause)?.expression)
}

/// Plans an expression that `user` needs to be of one type.
pub(super) fn operand(scope: &mut dyn Scope, parsed: &Expr, wanted: ValueType, user: &str) -> Planned {
    let typed = plan(scope, parsed)?;
    if typed.kind.may_be(wanted) {
        return Ok(typed);
    }
    let remedy = match (typed.kind.value_type(), wanted) {
        (_, ValueType::Boolean) => "compare it with something".to_owned(),
        (Some(ValueType::Timestamp), ValueType::Number) => format!("`epoch({parsed})` gives its seconds"),
        _ => format!("`CAST({parsed} AS {wanted})` converts it"),
    };
    let wanted = Type::from(Some(wanted));
    let problem = format!("{user} needs {wanted}, but `{parsed}` is {}; {remedy}", typed.kind);
    Err(scope.source().error_at(parsed, problem))
}

pub(super) fn plan(scope: &mut dyn Scope, parsed: &Expr) -> Planned {
    let typed = plan_unchecked(scope, parsed)?;
    check_limits(&typed.expression).map_err(|problem| scope.source().error_at(parsed, problem))?;
    Ok(typed)
}

pub(super) fn check_limits(expression: &Expression) -> Result<(), String> {
    fn depth(expression: &Expression) -> usize {
        match expression {
            Expression::Call(_, arguments) => 1 + arguments.iter().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    if depth(expression) > MAX_DEPTH || expression.size() > MAX_SIZE {
        return Err(format!(
            "with its aliases written out, an expression has at most {MAX_SIZE} parts, in {MAX_DEPTH} levels"
        ));
    }
    Ok(())
}

fn plan_unchecked(scope: &mut dyn Scope, parsed: &Expr) -> Planned {
    match parsed {
        Expr::Identifier(name) => scope.name(std::slice::from_ref(name), parsed),
        Expr::CompoundIdentifier(parts) => scope.name(parts, parsed),
        Expr::Nested(inner) => plan(scope, inner),
        Expr::Value(literal) => constant(&literal.value).map_err(|problem| scope.source().error_at(parsed, problem)),
        Expr::TypedString(typed) => cast(scope, &Expr::Value(typed.value.clone()), &typed.data_type),
        Expr::Cast {
            expr,
            data_type,
            format: None,
            ..
        } => cast(scope, expr, data_type),
        Expr::UnaryOp { op, expr } => unary(scope, op, expr, parsed),
        Expr::BinaryOp { left, op, right } => binary(scope, left, op, right, parsed),
        Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
            let is_null = Typed::call(Function::IsNull, [plan(scope, inner)?], Type::Boolean);
            Ok(negated_if(matches!(parsed, Expr::IsNotNull(_)), is_null))
        }
        Expr::IsTrue(inner) | Expr::IsNotTrue(inner) => {
            is_truth(scope, inner, true, matches!(parsed, Expr::IsNotTrue(_)))
        }
        Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
            is_truth(scope, inner, false, matches!(parsed, Expr::IsNotFalse(_)))
        }
        Expr::In {
            expr,
            target: InTarget::List(list),
            negated,
            ..
        } => Ok(negated_if(*negated, in_list(scope, expr, list)?)),
        Expr::Between {
            expr,
            negated,
            low,
            high,
        } => {
            let above = comparison(scope, expr, Comparison::GreaterOrEqual, low)?;
            let below = comparison(scope, expr, Comparison::LessOrEqual, high)?;
            Ok(negated_if(
                *negated,
                Typed::call(Function::And, [above, below], Type::Boolean),
            ))
        }
        Expr::Like {
            negated,
            any: false,
            expr,
            pattern,
            escape_char: None,
        }
        | Expr::ILike {
            negated,
            any: false,
            expr,
            pattern,
            escape_char: None,
        } => {
            let ignores_case = matches!(parsed, Expr::ILike { .. });
            Ok(negated_if(*negated, like(scope, expr, pattern, ignores_case)?))
        }
        Expr::Case {
            operand,
            conditions,
            else_result,
            ..
        } => case(scope, operand.as_deref(), conditions, else_result.as_deref()),
        Expr::Floor {
            expr,
            field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
        } => calls::of_number(scope, Function::Floor, expr, "`floor`"),
        Expr::Ceil {
            expr,
            field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
        } => calls::of_number(scope, Function::Ceiling, expr, "`ceil`"),
        Expr::Function(function) => calls::call(scope, function, parsed),
        _ => Err(scope.source().error_at(parsed, refusal(parsed))),
    }
}

/// Why an expression is not taken, with the nearest form that is.
fn refusal(parsed: &Expr) -> &'static str {
    match parsed {
        Expr::Subquery(_) | Expr::In { .. } | Expr::Exists { .. } => {
            "a subquery can stand only after FROM or JOIN; group it, and join it with USING"
        }
        Expr::Extract { .. } => "there is no EXTRACT; write `hour(t)`, `dayofweek(t)` or `epoch(t)`",
        Expr::Interval(_) => {
            "there is no INTERVAL; a window such as [RANGE 5m] picks recent events, and `epoch(t)` gives seconds"
        }
        Expr::Like { .. } | Expr::ILike { .. } | Expr::SimilarTo { .. } | Expr::RLike { .. } => {
            "write `text LIKE 'pattern'`, with % and _"
        }
        Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => {
            "there is no IS DISTINCT FROM; use `=` with IS NULL, or `coalesce`"
        }
        _ => {
            "this kind of expression is not supported; there are arithmetic, comparisons, IN, BETWEEN, LIKE, CASE, CAST and functions"
        }
    }
}

fn constant(literal: &ast::Value) -> Result<Typed, String> {
    Ok(match literal {
        ast::Value::Null => Typed::constant(Value::Null, Type::Unknown),
        ast::Value::Boolean(truth) => Typed::constant(Value::Boolean(*truth), Type::Boolean),
        ast::Value::SingleQuotedString(text) => Typed::constant(Value::Text(text.into()), Type::Text),
        ast::Value::Number(digits, false) => {
            let number = Decimal::parse(digits.replace('_', "").as_bytes());
            let number = number.ok_or_else(|| format!("`{digits}` is not a number below 10^18"))?;
            Typed::constant(Value::Number(number), Type::Number)
        }
        _ => return Err("a literal is a number, a text in single quotes, TRUE, FALSE or NULL".to_owned()),
    })
}

fn negated_if(is_negated: bool, condition: Typed) -> Typed {
    if is_negated {
        Typed::call(Function::Not, [condition], Type::Boolean)
    } else {
        condition
    }
}

fn is_truth(scope: &mut dyn Scope, parsed: &Expr, truth: bool, is_negated: bool) -> Planned {
    let tested = negated_if(!truth, operand(scope, parsed, ValueType::Boolean, "IS")?);
    let otherwise = Typed::constant(Value::Boolean(false), Type::Boolean);
    Ok(negated_if(
        is_negated,
        Typed::call(Function::Coalesce, [tested, otherwise], Type::Boolean),
    ))
}

fn unary(scope: &mut dyn Scope, operator: &UnaryOperator, inner: &Expr, whole: &Expr) -> Planned {
    match operator {
        UnaryOperator::Not => Ok(negated_if(true, operand(scope, inner, ValueType::Boolean, "NOT")?)),
        UnaryOperator::Plus => operand(scope, inner, ValueType::Number, "`+`"),
        UnaryOperator::Minus => {
            let inner = operand(scope, inner, ValueType::Number, "`-`")?;
            if let Expression::Constant(Value::Number(number)) = inner.expression {
                return Ok(Typed::constant(Value::Number(Decimal(-number.0)), Type::Number));
            }
            Ok(arithmetic(
                Typed::constant(Value::whole(0), Type::Number),
                Arithmetic::Subtract,
                inner,
            ))
        }
        _ => Err(scope
            .source()
            .error_at(whole, format!("there is no operator `{operator}`"))),
    }
}

fn binary(scope: &mut dyn Scope, left: &Expr, operator: &BinaryOperator, right: &Expr, whole: &Expr) -> Planned {
    let operation = match operator {
        BinaryOperator::And => return chain(scope, Function::And, [left, right], "AND"),
        BinaryOperator::Or => return chain(scope, Function::Or, [left, right], "OR"),
        BinaryOperator::Eq => return comparison(scope, left, Comparison::Equal, right),
        BinaryOperator::NotEq => return comparison(scope, left, Comparison::NotEqual, right),
        BinaryOperator::Lt => return comparison(scope, left, Comparison::Less, right),
        BinaryOperator::LtEq => return comparison(scope, left, Comparison::LessOrEqual, right),
        BinaryOperator::Gt => return comparison(scope, left, Comparison::Greater, right),
        BinaryOperator::GtEq => return comparison(scope, left, Comparison::GreaterOrEqual, right),
        BinaryOperator::StringConcat => {
            return Ok(Typed::call(
                Function::Concatenate,
                [plan(scope, left)?, plan(scope, right)?],
                Type::Text,
            ));
        }
        BinaryOperator::Plus => Arithmetic::Add,
        BinaryOperator::Minus => Arithmetic::Subtract,
        BinaryOperator::Multiply => Arithmetic::Multiply,
        BinaryOperator::Divide => Arithmetic::Divide,
        BinaryOperator::Modulo => Arithmetic::Remainder,
        _ => {
            let problem = format!("there is no operator `{operator}`; there are + - * / % || and the comparisons");
            return Err(scope.source().error_at(whole, problem));
        }
    };
    let user = format!("`{operator}`");
    let left = operand(scope, left, ValueType::Number, &user)?;
    let right = operand(scope, right, ValueType::Number, &user)?;
    Ok(arithmetic(left, operation, right))
}

fn arithmetic(left: Typed, operation: Arithmetic, right: Typed) -> Typed {
    let is_double = operation == Arithmetic::Divide || left.kind == Type::Double || right.kind == Type::Double;
    let kind = if is_double { Type::Double } else { Type::Number };
    Typed::call(Function::Arithmetic(operation), [left, right], kind)
}

/// `AND` or `OR`. A chain of them becomes one call, so that a long one is not deep.
fn chain(scope: &mut dyn Scope, function: Function, sides: [&Expr; 2], keyword: &str) -> Planned {
    let mut operands = Vec::new();
    for side in sides {
        match condition(scope, side, keyword)? {
            Expression::Call(inner, more) if inner == function => operands.extend(more),
            other => operands.push(other),
        }
    }
    Ok(Typed {
        expression: Expression::Call(function, operands),
        kind: Type::Boolean,
    })
}

/// Plans `right`, which is to be compared with `left`.
pub(super) fn comparable(scope: &mut dyn Scope, left: &Typed, right: &Expr) -> Planned {
    let typed = plan(scope, right)?;
    if left.is_comparable_to(&typed) {
        return Ok(typed);
    }
    let remedy = match left.kind {
        Type::Timestamp => "write a time as '2024-01-31 08:00:00'",
        Type::Text | Type::Cell(_) | Type::Hexagon => "put a literal in single quotes, or use CAST",
        _ => "use CAST",
    };
    let problem = format!(
        "`{right}` is {}, and cannot be compared with {}; {remedy}",
        typed.kind, left.kind
    );
    Err(scope.source().error_at(right, problem))
}

fn comparison(scope: &mut dyn Scope, left: &Expr, comparison: Comparison, right: &Expr) -> Planned {
    let left = plan(scope, left)?;
    let right = comparable(scope, &left, right)?;
    Ok(Typed::call(Function::Compare(comparison), [left, right], Type::Boolean))
}

fn in_list(scope: &mut dyn Scope, wanted: &Expr, list: &[Expr]) -> Planned {
    let mut arguments = vec![plan(scope, wanted)?];
    for item in list {
        arguments.push(comparable(scope, &arguments[0], item)?);
    }
    Ok(Typed::call(Function::In, arguments, Type::Boolean))
}

fn like(scope: &mut dyn Scope, text: &Expr, pattern: &Expr, ignores_case: bool) -> Planned {
    let mut text = operand(scope, text, ValueType::Text, "LIKE")?;
    let mut literal = match plan(scope, pattern)?.expression {
        Expression::Constant(Value::Text(literal)) if literal.len() <= MAX_PATTERN_BYTES => literal,
        _ => {
            let problem =
                format!("a pattern is a text in single quotes of at most {MAX_PATTERN_BYTES} bytes, such as 'ab%'");
            return Err(scope.source().error_at(pattern, problem));
        }
    };
    if ignores_case {
        text = Typed::call(Function::Lower, [text], Type::Text);
        literal = literal.to_lowercase().into();
    }
    let pattern = Typed::constant(Value::Text(literal), Type::Text);
    Ok(Typed::call(Function::Like, [text, pattern], Type::Boolean))
}

/// Plans expressions of which any may be the result, and gives them their common type.
pub(super) fn alternatives(scope: &mut dyn Scope, all: &[&Expr], user: &str) -> Result<(Vec<Typed>, Type), QueryError> {
    let mut planned = Vec::new();
    let mut kind = Type::Unknown;
    for parsed in all {
        let typed = plan(scope, parsed)?;
        let Some(common) = kind.common(typed.kind) else {
            let problem = format!(
                "{user} must give one type, but `{parsed}` is {} and what comes before it is {kind}; use CAST",
                typed.kind
            );
            return Err(scope.source().error_at(*parsed, problem));
        };
        kind = common;
        planned.push(typed);
    }
    Ok((planned.into_iter().map(|typed| typed.widened(kind)).collect(), kind))
}

fn case(scope: &mut dyn Scope, subject: Option<&Expr>, cases: &[CaseWhen], otherwise: Option<&Expr>) -> Planned {
    let results: Vec<&Expr> = cases.iter().map(|case| &case.result).chain(otherwise).collect();
    let (results, kind) = alternatives(scope, &results, "CASE")?;
    let mut results = results.into_iter();
    let mut arguments = Vec::new();
    for case in cases {
        arguments.push(match subject {
            Some(subject) => comparison(scope, subject, Comparison::Equal, &case.condition)?,
            None => operand(scope, &case.condition, ValueType::Boolean, "WHEN")?,
        });
        arguments.extend(results.next());
    }
    arguments.push(results.next().unwrap_or(Typed::constant(Value::Null, kind)));
    Ok(Typed::call(Function::Case, arguments, kind))
}

fn cast(scope: &mut dyn Scope, parsed: &Expr, data_type: &DataType) -> Planned {
    let inner = plan(scope, parsed)?;
    let name = data_type.to_string().to_lowercase();
    let (target, kind) = match name.split([' ', '(']).next().unwrap_or_default() {
        "number" | "decimal" | "numeric" => (Target::Number, Type::Number),
        "integer" | "int" | "bigint" | "smallint" => (Target::Integer, Type::Number),
        "double" | "float" | "real" => (Target::Double, Type::Double),
        "text" | "varchar" | "string" => (Target::Text, Type::Text),
        "boolean" | "bool" => (Target::Boolean, Type::Boolean),
        "timestamp" | "timestamptz" | "datetime" => (Target::Timestamp, Type::Timestamp),
        _ => {
            let problem =
                format!("there is no type {data_type}; there are number, integer, double, text, boolean and timestamp");
            return Err(scope.source().error_at(parsed, problem));
        }
    };
    let is_possible = match (&inner.expression, target) {
        (Expression::Constant(Value::Text(text)), Target::Timestamp) => Zone::default().parse(text).is_some(),
        (_, Target::Timestamp) => inner.kind.may_be(ValueType::Text) || inner.kind == Type::Timestamp,
        (_, Target::Text) => true,
        _ => inner.kind != Type::Timestamp,
    };
    if !is_possible {
        let problem = format!(
            "`{parsed}` cannot become {kind}; a time is written '2024-01-31 08:00:00', and `epoch(t)` gives its seconds"
        );
        return Err(scope.source().error_at(parsed, problem));
    }
    let cast = Typed::call(Function::Cast(target), [inner], kind);
    // DECIMAL(10, 2) rounds to its places.
    let places = name
        .strip_suffix(')')
        .and_then(|sized| sized.split_once(',')?.1.trim().parse().ok());
    Ok(match places {
        Some(places) if target == Target::Number => Typed::call(Function::Round(places), [cast], kind),
        _ => cast,
    })
}
