//! Functions that the planner puts into a pattern for `spareval`, so that what its expressions make counts against the
//! budget. Queries cannot call them.

use super::median::Median;
use super::or_unwind;
use crate::expression::pattern;
use crate::meter::Room;
use gridtide_language::graph::MEDIAN;
use gridtide_model::Millis;
use gridtide_rdf::Term;
use oxrdf::{Literal, NamedNode};
use spareval::QueryEvaluator;
use spargebra::algebra::{Expression, Function};
use std::sync::atomic::{AtomicUsize, Ordering};

/// `NOW`, `REGEX` and `REPLACE` stand for SPARQL's functions of the same names.
pub(crate) const NOW: &str = "urn:gridtide:fn#now";
pub(crate) const REGEX: &str = "urn:gridtide:fn#regex";
pub(crate) const REPLACE: &str = "urn:gridtide:fn#replace";
/// Gives its argument, which may have grown, if there is room for it.
pub(crate) const MEASURE: &str = "urn:gridtide:fn#measure";
/// Gives its first argument, and counts all its arguments as held until the pattern is done.
pub(crate) const KEEP: &str = "urn:gridtide:fn#keep";

pub(crate) fn named(hook: &str) -> Function {
    Function::Custom(NamedNode::new_unchecked(hook))
}

/// Puts a call of `hook` around `expression`, with `text` as a second argument.
pub(crate) fn wrap(expression: &mut Expression, hook: &str, text: Option<&str>) {
    let inner = std::mem::replace(expression, Expression::Coalesce(Vec::new()));
    let text = text.map(|text| Literal::new_simple_literal(text).into());
    *expression = Expression::FunctionCall(named(hook), [inner].into_iter().chain(text).collect());
}

/// `room` is for the whole pattern, and `value_room` for each value of an expression.
pub(super) fn evaluator(time: Millis, room: Room, value_room: Room) -> QueryEvaluator {
    let now = Literal::new_typed_literal(gridtide_language::format_rfc3339(time), oxrdf::vocab::xsd::DATE_TIME);
    let kept_bytes = AtomicUsize::new(0);
    QueryEvaluator::new()
        .with_custom_aggregate_function(NamedNode::new_unchecked(MEDIAN), || Box::<Median>::default())
        .with_custom_function(NamedNode::new_unchecked(NOW), move |_| Some(now.clone().into()))
        .with_custom_function(NamedNode::new_unchecked(REGEX), move |arguments| {
            or_unwind(pattern::regex(&terms(arguments), room)).map(|is_match| Literal::from(is_match).into())
        })
        .with_custom_function(NamedNode::new_unchecked(REPLACE), move |arguments| {
            or_unwind(pattern::replace(&terms(arguments), value_room)).map(|stored| Term::of(&stored).into())
        })
        .with_custom_function(NamedNode::new_unchecked(MEASURE), move |arguments| {
            or_unwind(value_room.check_bytes(text_bytes(arguments)));
            arguments.first().cloned()
        })
        .with_custom_function(NamedNode::new_unchecked(KEEP), move |arguments| {
            kept_bytes.fetch_add(text_bytes(arguments), Ordering::Relaxed);
            // A concatenation of all of them is copied when it becomes a term.
            or_unwind(room.divided_by(3).check_bytes(kept_bytes.load(Ordering::Relaxed)));
            arguments.first().cloned()
        })
}

fn terms(arguments: &[oxrdf::Term]) -> Vec<Term<'_>> {
    arguments.iter().map(|argument| argument.as_ref().into()).collect()
}

fn text_bytes(arguments: &[oxrdf::Term]) -> usize {
    let bytes = |term: Term| match term {
        Term::Tagged {
            language: qualifier,
            value,
        }
        | Term::Typed {
            datatype: qualifier,
            value,
        } => qualifier.len() + value.len(),
        _ => term.value().len(),
    };
    terms(arguments).into_iter().map(bytes).sum()
}
