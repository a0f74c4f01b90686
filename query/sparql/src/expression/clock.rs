//! For how long an expression with `NOW()` keeps its value.
//!
//! Where `NOW()` is only added to, subtracted from and compared, the two sides of the comparison move along straight
//! lines. So the value can change only near the time at which those cross. Any other use may change at any time.

use super::{Arithmetic, Expression, Function, Scope};
use gridtide_model::Millis;
use gridtide_rdf::Term;
use oxsdatatypes::{DateTime, Decimal, Double, Duration};

const DAY: f64 = 86_400_000.0;
const MEAN_MONTH: f64 = 365.2425 / 12.0 * DAY;
/// Any number of months differs from as many mean months by less than this.
const MONTHS_SLACK: f64 = 7.0 * DAY;
/// A time without a zone may be in any.
const ZONE_SLACK: f64 = DAY;
/// The share of a value that rounding may take.
const ROUNDING: f64 = 1e-14;
const SOON: Millis = Millis(1);
const FOR_EVER: Millis = Millis(i64::MAX);

/// A time or a duration, as it moves with the clock.
struct Line {
    /// The present value.
    millis: f64,
    /// By how much the value grows in a millisecond.
    slope: f64,
    /// How far the true value may be from the line.
    slack: f64,
}

impl Line {
    fn of(term: Term, slope: f64) -> Option<Line> {
        let in_millis = |seconds: Decimal| f64::from(Double::from(seconds)) * 1000.0;
        let Term::Xsd { name, value } = term else { return None };
        let (millis, slack) = match name {
            "dateTime" | "dateTimeStamp" => {
                let time: DateTime = value.parse().ok()?;
                let seconds = Decimal::from_be_bytes(*time.to_be_bytes().first_chunk()?);
                (
                    in_millis(seconds),
                    if time.timezone().is_some() { 0.0 } else { ZONE_SLACK },
                )
            }
            "duration" | "dayTimeDuration" | "yearMonthDuration" => {
                let span: Duration = value.parse().ok()?;
                let months = span.years() as f64 * 12.0 + span.months() as f64;
                let minutes = (span.days() as f64 * 24.0 + span.hours() as f64) * 60.0 + span.minutes() as f64;
                let millis = months * MEAN_MONTH + minutes * 60_000.0 + in_millis(span.seconds());
                (millis, if months == 0.0 { 0.0 } else { MONTHS_SLACK })
            }
            _ => return None,
        };
        Some(Line {
            millis,
            slope,
            slack: slack + millis.abs() * ROUNDING,
        })
    }

    fn plus(self, sign: f64, other: Line) -> Line {
        Line {
            millis: self.millis + sign * other.millis,
            slope: self.slope + sign * other.slope,
            slack: self.slack + other.slack,
        }
    }

    /// For how long the value is sure to stay on its side of zero.
    fn keeps_sign_for(self) -> Millis {
        if self.slope == 0.0 {
            return if self.millis.abs() > self.slack { FOR_EVER } else { SOON };
        }
        let crosses_in = -self.millis / self.slope;
        if crosses_in < -self.slack {
            return FOR_EVER;
        }
        Millis((crosses_in - self.slack) as i64).max(SOON)
    }
}

impl Expression {
    /// Whether the value moves along a straight line, if it is a time or a duration.
    fn is_linear(&self) -> bool {
        match self {
            Expression::Call(Function::Now, _) => true,
            Expression::Call(Function::Arithmetic(Arithmetic::Add | Arithmetic::Subtract), operands) => {
                operands.iter().all(Expression::is_linear)
            }
            _ => !self.reads_clock(),
        }
    }

    /// The two sides, if this is a comparison of straight lines.
    fn compared_lines(&self) -> Option<[&Expression; 2]> {
        match self {
            Expression::Call(Function::Compare(_) | Function::Equal, sides)
                if sides.iter().all(Expression::is_linear) =>
            {
                Some([&sides[0], &sides[1]])
            }
            _ => None,
        }
    }

    /// Whether the value may change at any instant, and not only when two lines cross.
    pub fn follows_clock(&self) -> bool {
        match self {
            Expression::Call(Function::Now, _) => true,
            Expression::Call(_, arguments) if self.compared_lines().is_none() => {
                arguments.iter().any(Expression::follows_clock)
            }
            _ => false,
        }
    }
}

impl Scope<'_> {
    /// The least time after which the value of `expression` may differ from the present one.
    pub fn steady_for(&self, expression: &Expression) -> Millis {
        match (expression, expression.compared_lines()) {
            (Expression::Call(Function::Now, _), _) => SOON,
            (_, Some([first, second])) if expression.reads_clock() => match (self.line(first), self.line(second)) {
                (Some(first), Some(second)) => first.plus(-1.0, second).keeps_sign_for(),
                // An operand that is neither a time nor a duration gives an error, or false, at any time.
                _ => FOR_EVER,
            },
            (Expression::Call(_, arguments), None) => {
                let each = arguments.iter().map(|argument| self.steady_for(argument));
                each.min().unwrap_or(FOR_EVER)
            }
            _ => FOR_EVER,
        }
    }

    fn line(&self, expression: &Expression) -> Option<Line> {
        match expression {
            Expression::Call(Function::Arithmetic(operation), operands) if expression.reads_clock() => {
                let sign = if let Arithmetic::Add = operation { 1.0 } else { -1.0 };
                Some(self.line(&operands[0])?.plus(sign, self.line(&operands[1])?))
            }
            _ => {
                let slope = if expression.reads_clock() { 1.0 } else { 0.0 };
                Line::of(Term::of(&self.value(expression)?.stored()), slope)
            }
        }
    }
}
