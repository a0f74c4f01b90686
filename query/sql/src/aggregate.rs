//! The state of one aggregate of one group. Its value depends only on the values that it holds now.

use gridtide_cells::expression::Value;
use gridtide_cells::{DoubleSum, Halves};
use gridtide_language::sql::AggregateFunction;
use gridtide_model::Decimal;
use serde::{Deserialize, Serialize};

/// A value and its count, in a tree whose nodes are about half full.
const BYTES_PER_TREE_ENTRY: isize = 80;
/// The first node of each tree has room for eleven.
const BYTES_PER_TREE: isize = 900;

#[derive(Serialize, Deserialize)]
pub(crate) enum State {
    Count(u64),
    Sum(Sum),
    /// The values in order. None while there are none.
    Ordered(Option<Box<Halves<Value>>>),
    /// The least or the greatest so far, in a window that nothing ever leaves.
    Extreme(Value),
}

/// An aggregate's terms are all exact or all doubles.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    count: u64,
    billionths: i128,
    doubles: Option<Box<DoubleSum>>,
}

impl State {
    pub fn new(function: AggregateFunction, has_removals: bool) -> State {
        match function {
            AggregateFunction::Count => State::Count(0),
            AggregateFunction::Sum | AggregateFunction::Average => State::Sum(Sum::default()),
            AggregateFunction::Least | AggregateFunction::Greatest if !has_removals => State::Extreme(Value::Null),
            AggregateFunction::Least
            | AggregateFunction::Greatest
            | AggregateFunction::CountDistinct
            | AggregateFunction::Quantile(_) => State::Ordered(None),
        }
    }

    /// Returns by about how many bytes the state has grown.
    #[inline]
    pub fn insert(&mut self, function: AggregateFunction, value: &Value) -> isize {
        match self {
            _ if value.is_null() => {}
            State::Count(count) => *count += 1,
            State::Sum(sum) => sum.add(value, 1),
            State::Ordered(values) => {
                let before = tree_bytes(values, value);
                values.get_or_insert_default().insert(value.clone(), 1);
                return tree_bytes(values, value) - before;
            }
            State::Extreme(extreme) => {
                let is_further = match function {
                    AggregateFunction::Least => *value < *extreme,
                    _ => *value > *extreme,
                };
                if is_further || extreme.is_null() {
                    let grown = value.heap_bytes() as isize - extreme.heap_bytes() as isize;
                    *extreme = value.clone();
                    return grown;
                }
            }
        }
        0
    }

    /// Takes out a value that was inserted. Returns by about how many bytes the state has grown, which is at most 0.
    #[inline]
    pub fn remove(&mut self, value: &Value) -> isize {
        match self {
            _ if value.is_null() => {}
            State::Count(count) => *count -= 1,
            State::Sum(sum) => sum.add(value, -1),
            State::Ordered(values) => {
                let before = tree_bytes(values, value);
                values
                    .as_mut()
                    .expect("only inserted values are removed")
                    .remove(value.clone());
                values.take_if(|values| values.is_empty());
                return tree_bytes(values, value) - before;
            }
            State::Extreme(_) => unreachable!("nothing leaves the window of a bare extreme"),
        }
        0
    }

    /// Must be called before [`State::value`] once the values have changed. Returns by how many bytes the state has grown.
    #[inline]
    pub fn settle(&mut self, function: AggregateFunction) -> isize {
        let (State::Ordered(Some(values)), AggregateFunction::Quantile(fraction)) = (self, function) else {
            return 0;
        };
        let before = values.entries() as isize;
        values.move_border(Position::of(fraction, values.len()).below + 1);
        (values.entries() as isize - before) * BYTES_PER_TREE_ENTRY
    }

    #[inline]
    pub fn value(&self, function: AggregateFunction) -> Option<Value> {
        match (self, function) {
            (State::Count(count), _) => Some(Value::whole(*count as i64)),
            (State::Sum(sum), AggregateFunction::Sum) => sum.total(),
            (State::Sum(sum), _) => sum.mean(),
            (State::Extreme(extreme), _) => Some(extreme.clone()),
            // Only a quantile moves the border, so here no value has two entries.
            (State::Ordered(values), AggregateFunction::CountDistinct) => {
                Some(Value::whole(values.as_deref().map_or(0, Halves::entries) as i64))
            }
            (State::Ordered(values), AggregateFunction::Quantile(fraction)) => quantile(values.as_ref()?, fraction),
            (State::Ordered(values), AggregateFunction::Least) => values.as_ref()?.least().cloned(),
            (State::Ordered(values), _) => values.as_ref()?.greatest().cloned(),
        }
    }
}

/// What a tree would take if all its values were as large as `changed`. Only the difference that it makes is used.
#[inline]
fn tree_bytes(values: &Option<Box<Halves<Value>>>, changed: &Value) -> isize {
    let per_entry = BYTES_PER_TREE_ENTRY + changed.heap_bytes() as isize;
    values
        .as_ref()
        .map_or(0, |values| BYTES_PER_TREE + values.entries() as isize * per_entry)
}

impl Sum {
    #[inline]
    fn add(&mut self, value: &Value, copies: i64) {
        match value {
            // Wrapping keeps even a sum that has overflowed right again once its large terms have left.
            Value::Number(number) => {
                self.billionths = self.billionths.wrapping_add(number.0.wrapping_mul(copies.into()))
            }
            Value::Double(double) => self.doubles.get_or_insert_default().add(*double, copies),
            _ => return,
        }
        self.count = self.count.wrapping_add_signed(copies);
        if self.count == 0 {
            self.doubles = None;
        }
    }

    fn total(&self) -> Option<Value> {
        match &self.doubles {
            Some(doubles) => Value::double(doubles.total()),
            None => (self.count > 0).then_some(Value::Number(Decimal(self.billionths))),
        }
    }

    fn mean(&self) -> Option<Value> {
        let count = self.count as f64;
        match &self.doubles {
            Some(doubles) => Value::double(doubles.total() / count),
            // One division of two numbers that are usually exact gives equal means the same double.
            None => Value::double(self.billionths as f64 / (count * Decimal::UNIT as f64)),
        }
    }
}

/// Where a quantile lies among values in order.
struct Position {
    /// The index of the value at or before it.
    below: u64,
    /// How far on it is towards the next, in billionths.
    onward: i64,
}

impl Position {
    fn of(fraction: Decimal, values: u64) -> Position {
        let (below, onward) = Decimal(fraction.0 * i128::from(values - 1)).split();
        Position {
            below: below as u64,
            onward,
        }
    }
}

/// `values` must have its border just after the position of the quantile.
fn quantile(values: &Halves<Value>, fraction: Decimal) -> Option<Value> {
    let Position { onward, .. } = Position::of(fraction, values.len());
    let below = values.below_border()?;
    if onward == 0 {
        return Value::double(below.to_f64()?);
    }
    let above = values.above_border()?;
    if let (Value::Number(below), Value::Number(above)) = (below, above)
        && let Some(step) = above
            .0
            .checked_sub(below.0)
            .and_then(|gap| gap.checked_mul(onward.into()))
    {
        // The step is in billionths of billionths. Rounding only at the end gives equal quantiles the same double.
        let (billionths, rest) = Decimal(step).split();
        return Value::double(Decimal(below.0 + billionths).to_f64() + rest as f64 * 1e-18);
    }
    let below = below.to_f64()?;
    Value::double(below + (above.to_f64()? - below) * Decimal(onward.into()).to_f64())
}
