//! `gt:median` for `spareval`, which meets it in a subquery inside an EXISTS.

use crate::expression::Number;
use crate::order;
use gridtide_rdf::Term;
use gridtide_rdf::term::stored;
use spareval::AggregateFunctionAccumulator;

/// The values of one group, in their stored form. The hook `KEEP` has counted them against the budget.
#[derive(Default)]
pub(super) struct Median(Vec<String>);

impl AggregateFunctionAccumulator for Median {
    fn accumulate(&mut self, value: oxrdf::Term) {
        self.0.push(stored(&value));
    }

    fn finish(&mut self) -> Option<oxrdf::Term> {
        let values = &mut self.0;
        let number = |value: &String| Number::of(Term::of(value));
        if values.is_empty() || values.iter().any(|value| number(value).is_none()) {
            return None;
        }
        values.sort_by_cached_key(|value| order::key(value));
        let below = &values[(values.len() - 1) / 2];
        let above = &values[values.len() / 2];
        if below == above {
            return Some(Term::of(below).into());
        }
        let middle = number(below)?.halfway_to(number(above)?)?;
        Some(Term::of(&middle.stored()).into())
    }
}
