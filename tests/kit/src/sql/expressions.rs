//! Random expressions and aggregates, each as its text and as a plain function.

use super::events::{NAMES, Value};
use crate::random::{Pcg64, RngExt, pick};
use std::rc::Rc;

type OfRow = dyn Fn(&[Value]) -> Value;
/// Takes the values that are not NULL, in ascending order.
type OfValues = fn(Vec<Value>) -> Value;

#[derive(Clone)]
pub(super) struct Expression {
    pub text: String,
    pub of: Rc<OfRow>,
}

impl Expression {
    pub fn new(text: impl Into<String>, of: impl Fn(&[Value]) -> Value + 'static) -> Expression {
        Expression {
            text: text.into(),
            of: Rc::new(of),
        }
    }

    pub fn holds(&self, row: &[Value]) -> bool {
        (self.of)(row) == Value::Boolean(true)
    }
}

impl Value {
    pub(super) fn number(&self) -> Option<f64> {
        if let Value::Number(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    fn truth(&self) -> Option<bool> {
        if let Value::Boolean(truth) = self {
            Some(*truth)
        } else {
            None
        }
    }

    fn text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn of_number(number: Option<f64>) -> Value {
        number.map_or(Value::Null, Value::Number)
    }

    pub(super) fn of_truth(truth: Option<bool>) -> Value {
        truth.map_or(Value::Null, Value::Boolean)
    }
}

pub(super) fn column(name: &str) -> Expression {
    let index = NAMES.iter().position(|known| *known == name).expect("it is a column");
    Expression::new(name, move |row| row[index].clone())
}

/// An expression of two numbers.
fn binary(text: String, one: Expression, other: Expression, of: fn(Option<f64>, Option<f64>) -> Value) -> Expression {
    Expression::new(text, move |row| of((one.of)(row).number(), (other.of)(row).number()))
}

pub(super) fn number(rng: &mut Pcg64, depth: u32) -> Expression {
    if depth == 0 || rng.random_bool(0.5) {
        return column(pick(rng, &["n", "x"]));
    }
    let one = number(rng, depth - 1);
    let other = if rng.random() {
        number(rng, 0)
    } else {
        let constant = f64::from(rng.random_range(0..4));
        Expression::new(constant.to_string(), move |_| Value::Number(constant))
    };
    let (a, b) = (one.text.clone(), other.text.clone());
    match rng.random_range(0..8) {
        0 => binary(format!("({a} + {b})"), one, other, |a, b| {
            Value::of_number(a.zip(b).map(|(a, b)| a + b))
        }),
        1 => binary(format!("({a} - {b})"), one, other, |a, b| {
            Value::of_number(a.zip(b).map(|(a, b)| a - b))
        }),
        2 => binary(format!("(-2 * {a})"), one, other, |a, _| {
            Value::of_number(a.map(|a| -2.0 * a))
        }),
        3 => binary(format!("coalesce({a}, {b})"), one, other, |a, b| {
            Value::of_number(a.or(b))
        }),
        4 => binary(format!("nullif({a}, {b})"), one, other, |a, b| {
            Value::of_number(a.filter(|_| a != b))
        }),
        // DuckDB rounds a quantile to the places of its argument, and `floor` leaves none.
        5 => binary(format!("abs(floor({a}) + 0.000000000)"), one, other, |a, _| {
            Value::of_number(a.map(|a| a.floor().abs()))
        }),
        6 => binary(format!("greatest({a}, {b})"), one, other, |a, b| {
            Value::of_number(a.into_iter().chain(b).reduce(f64::max))
        }),
        _ => {
            let test = condition(rng, 0);
            let text = format!("CASE WHEN {} THEN {a} ELSE {b} END", test.text);
            Expression::new(text, move |row| {
                if test.holds(row) {
                    (one.of)(row)
                } else {
                    (other.of)(row)
                }
            })
        }
    }
}

pub(super) fn condition(rng: &mut Pcg64, depth: u32) -> Expression {
    if depth > 0 && rng.random_bool(0.4) {
        return connective(rng, depth - 1);
    }
    let one = number(rng, depth);
    let other = number(rng, 0);
    let (a, b) = (one.text.clone(), other.text.clone());
    let of_text = |text: &str, name: &str, holds: fn(&str) -> bool| {
        let column = column(name);
        Expression::new(text, move |row| Value::of_truth((column.of)(row).text().map(holds)))
    };
    match rng.random_range(0..8) {
        0 => binary(format!("{a} <= {b}"), one, other, |a, b| {
            Value::of_truth(a.zip(b).map(|(a, b)| a <= b))
        }),
        1 => binary(format!("{a} <> 1"), one, other, |a, _| {
            Value::of_truth(a.map(|a| a != 1.0))
        }),
        2 => binary(format!("{a} BETWEEN -1 AND 2.5"), one, other, |a, _| {
            Value::of_truth(a.map(|a| (-1.0..=2.5).contains(&a)))
        }),
        3 => binary(format!("{a} IS NOT NULL"), one, other, |a, _| {
            Value::Boolean(a.is_some())
        }),
        4 => of_text("area IN ('north', 'east', '')", "area", |area| {
            ["north", "east", ""].contains(&area)
        }),
        5 => of_text("lower(area) NOT LIKE '%or_h'", "area", |area| !area.ends_with("orth")),
        6 => of_text("who > 'p0'", "who", |who| who > "p0"),
        _ => column("flag"),
    }
}

/// `AND`, `OR` or `NOT`, in the logic of three values.
fn connective(rng: &mut Pcg64, depth: u32) -> Expression {
    let one = condition(rng, depth);
    let other = condition(rng, depth);
    let Some((word, decides)) = pick(rng, &[Some(("AND", false)), Some(("OR", true)), None]) else {
        let text = format!("(NOT ({}))", one.text);
        return Expression::new(text, move |row| {
            Value::of_truth((one.of)(row).truth().map(|truth| !truth))
        });
    };
    Expression::new(format!("({} {word} {})", one.text, other.text), move |row| {
        let truths = [(one.of)(row).truth(), (other.of)(row).truth()];
        if truths.contains(&Some(decides)) {
            return Value::Boolean(decides);
        }
        Value::of_truth(truths[0].and(truths[1]))
    })
}

pub(super) fn key(rng: &mut Pcg64) -> Expression {
    match rng.random_range(0..6) {
        0 => number(rng, 1),
        _ => column(pick(rng, &["who", "who", "area", "flag"])),
    }
}

#[derive(Clone)]
pub(super) struct Aggregate {
    pub text: String,
    argument: Expression,
    filter: Option<Expression>,
    of: OfValues,
}

fn sum(values: &[Value]) -> Option<f64> {
    values.iter().filter_map(Value::number).reduce(|sum, value| sum + value)
}

fn quantile(values: &[Value], fraction: f64) -> Value {
    let place = fraction * (values.len().max(1) - 1) as f64;
    let at = |index: f64| values.get(index as usize)?.number();
    let ends = at(place.floor()).zip(at(place.ceil()));
    Value::of_number(ends.map(|(below, above)| below + (above - below) * place.fract()))
}

fn count_distinct(mut values: Vec<Value>) -> Value {
    values.dedup();
    Value::Number(values.len() as f64)
}

impl Aggregate {
    /// An aggregate whose value is a number.
    pub fn random(rng: &mut Pcg64) -> Aggregate {
        let functions: [(&str, OfValues); 10] = [
            ("count(*)", |values| Value::Number(values.len() as f64)),
            ("count(§)", |values| Value::Number(values.len() as f64)),
            ("count(DISTINCT §)", count_distinct),
            ("sum(§)", |values| Value::of_number(sum(&values))),
            ("avg(§)", |values| {
                Value::of_number(sum(&values).map(|sum| sum / values.len() as f64))
            }),
            ("min(§)", |values| values.first().cloned().unwrap_or(Value::Null)),
            ("max(§)", |values| values.last().cloned().unwrap_or(Value::Null)),
            ("median(§)", |values| quantile(&values, 0.5)),
            ("quantile_cont(§, 0.25)", |values| quantile(&values, 0.25)),
            ("quantile_cont(§, 1.0)", |values| quantile(&values, 1.0)),
        ];
        let (form, of) = pick(rng, &functions);
        let argument = match form {
            "count(*)" => Expression::new("*", |_| Value::Boolean(true)),
            _ if form.starts_with("count") => key(rng),
            _ => number(rng, 1),
        };
        let filter = rng.random_bool(0.2).then(|| condition(rng, 1));
        let clause = filter.as_ref().map(|filter| format!(" FILTER (WHERE {})", filter.text));
        Aggregate {
            text: form.replace('§', &argument.text) + &clause.unwrap_or_default(),
            argument,
            filter,
            of,
        }
    }

    pub fn over(&self, rows: &[&[Value]]) -> Value {
        let counted = rows
            .iter()
            .filter(|row| self.filter.as_ref().is_none_or(|filter| filter.holds(row)));
        let mut values: Vec<Value> = counted.map(|row| (self.argument.of)(row)).collect();
        values.retain(|value| *value != Value::Null);
        values.sort_by(|one, other| one.partial_cmp(other).expect("no number is NaN"));
        (self.of)(values)
    }
}
