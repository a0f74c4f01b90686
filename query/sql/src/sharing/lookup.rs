//! How an event finds the members whose `WHERE` it may meet: equations by hash, and one place, range or pattern by an index.

use super::member::EventOfMember;
use super::parameters::Argument;
use super::template::FIRST_PARAMETER;
use crate::index::hash_of;
use gridtide_cells::expression::{Comparison, Environment, Expression, Function, Target, Value, point_of};
use gridtide_cells::regions::{Coord, Rect, box_around, on_earth};
use gridtide_instants::{MemberIndex, Offered, Wanted, combinations};
use gridtide_model::Decimal;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// What a member wants of an event, besides its keys. Numbers are places among the event's values, and expressions read
/// only parameters.
#[derive(Debug)]
enum Wish {
    /// A longitude, a latitude and metres.
    Circle([usize; 2], [Expression; 3]),
    /// The number of the parameter.
    Shape([usize; 2], usize),
    /// Two ranges that each have both ends.
    Box([Range; 2]),
    Like(usize, Expression),
    Range(Range),
}

#[derive(Debug)]
struct Range {
    value: usize,
    lower: Option<Expression>,
    upper: Option<Expression>,
}

#[derive(Debug)]
enum Key {
    Equal(Expression),
    /// The number of the parameter.
    AnyOf(usize),
}

#[derive(Debug)]
pub(super) struct Lookup {
    /// Each with a place among the event's values.
    keys: Vec<(usize, Key)>,
    wish: Option<Wish>,
}

fn value_place(expression: &Expression) -> Option<usize> {
    match expression {
        Expression::Input(input) if *input < FIRST_PARAMETER => Some(*input),
        _ => None,
    }
}

/// Whether an expression is the same for all events, whatever their time zone.
fn is_of_member(expression: &Expression) -> bool {
    !expression.any(&mut |part| match part {
        Expression::Call(function, _) => *function == Function::Cast(Target::Timestamp),
        _ => value_place(part).is_some(),
    })
}

/// A comparison with the member's side second.
fn oriented(condition: &Expression) -> Option<(&Expression, Comparison, &Expression)> {
    use Comparison::*;
    let Expression::Call(Function::Compare(comparison), sides) = condition else {
        return None;
    };
    let mirrored = match comparison {
        Less => Greater,
        LessOrEqual => GreaterOrEqual,
        Greater => Less,
        GreaterOrEqual => LessOrEqual,
        Equal | NotEqual => *comparison,
    };
    let ways = [(&sides[0], *comparison, &sides[1]), (&sides[1], mirrored, &sides[0])];
    ways.into_iter().find(|(_, _, own)| is_of_member(own))
}

fn circle(distance: &Expression, metres: &Expression) -> Option<Wish> {
    let Expression::Call(Function::Distance, degrees) = distance else {
        return None;
    };
    let (first, second) = degrees.split_at(2);
    [(first, second), (second, first)]
        .into_iter()
        .find_map(|(point, centre)| {
            let point = [value_place(&point[0])?, value_place(&point[1])?];
            let circle = || Wish::Circle(point, [centre[0].clone(), centre[1].clone(), metres.clone()]);
            centre.iter().all(is_of_member).then(circle)
        })
}

/// A condition that wants a place or a pattern.
fn wish_of(condition: &Expression) -> Option<Wish> {
    if let Some((distance, Comparison::Less | Comparison::LessOrEqual, metres)) = oriented(condition) {
        return circle(distance, metres);
    }
    let Expression::Call(function, operands) = condition else {
        return None;
    };
    match (function, &operands[..]) {
        (Function::Covers(_), [Expression::Input(shape), longitude, latitude]) => Some(Wish::Shape(
            [value_place(longitude)?, value_place(latitude)?],
            shape.checked_sub(FIRST_PARAMETER)?,
        )),
        (Function::Like, [text, pattern]) => Some(Wish::Like(value_place(text)?, pattern.clone())),
        _ => None,
    }
}

fn key_of(condition: &Expression) -> Option<(usize, Key)> {
    match (condition, oriented(condition)) {
        (_, Some((value, Comparison::Equal, own))) => Some((value_place(value)?, Key::Equal(own.clone()))),
        (Expression::Call(Function::InList, operands), _) => match operands[1] {
            Expression::Input(list) => Some((value_place(&operands[0])?, Key::AnyOf(list - FIRST_PARAMETER))),
            _ => None,
        },
        _ => None,
    }
}

/// The ranges that `conditions` put values in, those with both ends first.
fn ranges_of(conditions: &[Expression]) -> Vec<Range> {
    let mut ranges: Vec<Range> = Vec::new();
    for (value, comparison, bound) in conditions.iter().filter_map(oriented) {
        let is_upper = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
        let is_lower = matches!(comparison, Comparison::Greater | Comparison::GreaterOrEqual);
        if !is_upper && !is_lower {
            continue;
        }
        let Some(value) = value_place(value) else {
            continue;
        };
        let known = ranges
            .iter()
            .position(|range| range.value == value)
            .unwrap_or(ranges.len());
        if known == ranges.len() {
            ranges.push(Range {
                value,
                lower: None,
                upper: None,
            });
        }
        let end = if is_upper {
            &mut ranges[known].upper
        } else {
            &mut ranges[known].lower
        };
        *end = Some(bound.clone());
    }
    ranges.sort_by_key(|range| !range.has_both_ends());
    ranges
}

impl Range {
    fn has_both_ends(&self) -> bool {
        self.lower.is_some() && self.upper.is_some()
    }
}

/// A value as the number that a comparison with a number takes it for.
fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::Text(text) => Decimal::parse(text.trim().as_bytes()).map(Decimal::to_f64),
        _ => value.to_f64(),
    }
}

fn combined(hashes: impl IntoIterator<Item = u64>) -> u64 {
    hashes
        .into_iter()
        .fold(0, |all, hash| xxh3_64_with_seed(&hash.to_le_bytes(), all))
}

/// An area, and its copies on the other side of the antimeridian if it reaches past that.
fn areas(bounds: Rect) -> Vec<Wanted<'static>> {
    let (least, greatest) = (bounds.min(), bounds.max());
    let is_on_earth = |turn: &f64| *turn == 0.0 || least.x + turn <= 180.0 && greatest.x + turn >= -180.0;
    let turned = |turn: f64| Wanted::Area([least.x + turn, least.y], [greatest.x + turn, greatest.y]);
    [0.0, -360.0, 360.0]
        .into_iter()
        .filter(is_on_earth)
        .map(turned)
        .collect()
}

impl Lookup {
    /// `conditions` must all hold.
    pub fn of(conditions: &[Expression]) -> Lookup {
        let mut ranges = ranges_of(conditions).into_iter();
        let of_ranges = match (ranges.next(), ranges.next().filter(Range::has_both_ends)) {
            (Some(first), Some(second)) => Some(Wish::Box([first, second])),
            (first, _) => first.map(Wish::Range),
        };
        Lookup {
            keys: conditions.iter().filter_map(key_of).collect(),
            wish: conditions.iter().find_map(wish_of).or(of_ranges),
        }
    }

    /// Adds a member to `index`, or removes it.
    pub fn file(
        &self,
        index: &mut MemberIndex,
        id: u32,
        arguments: &[Argument],
        is_added: bool,
        environment: &mut Environment,
    ) {
        let inputs = EventOfMember { values: &[], arguments };
        let mut evaluate = |expression: &Expression| expression.evaluate(&inputs, environment);
        let hash = |value: Value| hash_of([value].into_iter());
        let lists = self.keys.iter().map(|(_, key)| match key {
            Key::Equal(own) => Vec::from_iter(hash(evaluate(own))),
            Key::AnyOf(list) => arguments[*list].list().iter().cloned().filter_map(hash).collect(),
        });
        let Some(all_keys) = combinations(lists) else {
            return index.change(id, None, Wanted::Anything, is_added);
        };
        let pattern = match &self.wish {
            Some(Wish::Like(_, pattern)) => evaluate(pattern).to_string(),
            _ => String::new(),
        };
        for wanted in self.wanted(arguments, &pattern, evaluate) {
            for keys in &all_keys {
                index.change(id, Some(combined(keys.iter().copied())), wanted, is_added);
            }
        }
    }

    /// Empty if no event can fit.
    fn wanted<'a>(
        &self,
        arguments: &[Argument],
        pattern: &'a str,
        mut evaluate: impl FnMut(&Expression) -> Value,
    ) -> Vec<Wanted<'a>> {
        let mut ends = |range: &Range| [&range.lower, &range.upper].map(|end| evaluate(end.as_ref()?).to_f64());
        match &self.wish {
            None => vec![Wanted::Anything],
            Some(Wish::Like(..)) => {
                let longest_part = pattern.split(['%', '_']).max_by_key(|part| part.len());
                vec![Wanted::Text(longest_part.unwrap_or_default().as_bytes())]
            }
            Some(Wish::Range(range)) => {
                let [lower, upper] = ends(range);
                vec![Wanted::Range { lower, upper }]
            }
            Some(Wish::Box(ranges)) => match ranges.each_ref().map(ends) {
                [[Some(west), Some(east)], [Some(south), Some(north)]] => {
                    vec![Wanted::Area([west, south], [east, north])]
                }
                _ => vec![Wanted::Anything],
            },
            Some(Wish::Circle(_, circle)) => {
                let [longitude, latitude, metres] = circle.each_ref().map(evaluate);
                let circle = point_of(&longitude, &latitude).zip(as_number(&metres).filter(|metres| *metres >= 0.0));
                circle.map_or_else(Vec::new, |(centre, metres)| areas(box_around(centre, metres)))
            }
            Some(Wish::Shape(_, parameter)) => match &arguments[*parameter] {
                Argument::Shape(region) => region.cover.shapes().bounds().map_or_else(Vec::new, areas),
                _ => Vec::new(),
            },
        }
    }

    /// Makes `found` the members of `index` that may want an event.
    pub fn find(&self, index: &MemberIndex, values: &[Value], found: &mut Vec<u32>) {
        found.clear();
        let key_values = || self.keys.iter().map(|(place, _)| &values[*place]);
        // Which time a member's text spells depends on the event's zone.
        if key_values().any(|value| matches!(value, Value::Timestamp(_))) {
            found.extend(index.members());
            found.sort_unstable();
            return found.dedup();
        }
        let hashes: Option<Vec<u64>> = key_values().map(|value| hash_of([value.clone()].into_iter())).collect();
        let Some(keys) = hashes.map(combined) else { return };
        let mut look_for = |offered: Offered| {
            index.find(keys, offered, usize::MAX, found);
        };
        let as_offered = |point: Coord| Offered::Point([point.x, point.y]);
        match &self.wish {
            None => look_for(Offered::Nothing),
            Some(Wish::Like(place, _)) => look_for(Offered::Text(values[*place].to_string().as_bytes())),
            Some(Wish::Range(range)) => {
                look_for(
                    as_number(&values[range.value]).map_or(Offered::Nothing, |number| Offered::Number(number, number)),
                );
            }
            Some(Wish::Box(ranges)) => match ranges.each_ref().map(|range| as_number(&values[range.value])) {
                [Some(x), Some(y)] => look_for(Offered::Point([x, y])),
                _ => look_for(Offered::Nothing),
            },
            Some(Wish::Circle([x, y], _) | Wish::Shape([x, y], _)) => {
                let Some(point) = point_of(&values[*x], &values[*y]) else {
                    return;
                };
                look_for(as_offered(point));
                if on_earth(point) != point {
                    look_for(as_offered(on_earth(point)));
                }
            }
        }
    }
}
