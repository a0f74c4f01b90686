//! What a variant wants of a row, and what a row offers, as an index of members takes them.

use crate::dictionary::TermId;
use crate::expression::{Number, equality_key};
use crate::plan::{Key, Lookup, Wish};
use crate::{order, variant};
use gridtide_instants::{MemberIndex, Offered, Wanted, combinations};
use gridtide_rdf::Term;
use std::borrow::Cow;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Comparing with a float first rounds the other number to one, which moves it by less than this share.
const ROUNDING: f64 = 1e-6;

/// A hash of the terms in a row's key columns, or of those that a variant wants there.
pub(super) fn hash_keys<'a>(terms: impl IntoIterator<Item = &'a str>) -> u64 {
    terms
        .into_iter()
        .fold(0, |hash, term| xxh3_64_with_seed(term.as_bytes(), hash))
}

/// Each combination of terms that a variant wants in the key columns. None if there are too many.
pub(super) fn wanted_keys<'a>(keys: &[Key], packed: &'a str) -> Option<Vec<Vec<Cow<'a, str>>>> {
    combinations(keys.iter().map(|key| {
        match key {
            Key::Term(position) => vec![variant::value(packed, *position).into()],
            Key::Variant(positions) => vec![variant::narrowed(packed, positions).into()],
            Key::AnyOf(position) => variant::values(variant::value(packed, *position))
                .map(equality_key)
                .collect(),
        }
    }))
}

/// Where a number or a time stands among its kind, and by how much a comparison may take it to be off.
fn magnitude(stored: &str) -> Option<(f64, f64)> {
    let term = Term::of(stored);
    if let Term::Xsd {
        name: name @ ("dateTime" | "dateTimeStamp" | "date"),
        value,
    } = term
    {
        return Some((order::measure(name, value)?.1 as f64, 0.0));
    }
    let number = Number::of(term)?.to_f64();
    let margin = if number.is_finite() {
        number.abs() * ROUNDING + f64::from(f32::MIN_POSITIVE)
    } else {
        0.0
    };
    (!number.is_nan()).then_some((number, margin))
}

fn wanted<'a>(wish: &Wish, packed: &'a str) -> Wanted<'a> {
    let bound = |position: Option<usize>| Some(magnitude(variant::value(packed, position?))?.0);
    match *wish {
        Wish::Prefix(position) | Wish::Part(position) => {
            Wanted::Text(Term::of(variant::value(packed, position)).value().as_bytes())
        }
        Wish::Between { lower, upper } => Wanted::Range {
            lower: bound(lower),
            upper: bound(upper),
        },
    }
}

pub(super) fn offered<'a>(wish: &Wish, stored: &'a str) -> Offered<'a> {
    match wish {
        Wish::Prefix(_) => Offered::Beginning(Term::of(stored).value().as_bytes()),
        Wish::Part(_) => Offered::Text(Term::of(stored).value().as_bytes()),
        Wish::Between { .. } => match magnitude(stored) {
            Some((size, margin)) => Offered::Number(size - margin, size + margin),
            None => Offered::Nothing,
        },
    }
}

/// Adds a variant to `index` or removes it, and returns how many entries that took. `packed` is its text.
pub(super) fn file(index: &mut MemberIndex, lookup: &Lookup, variant: TermId, packed: &str, is_added: bool) -> usize {
    let Some(combinations) = wanted_keys(&lookup.keys, packed) else {
        index.change(variant.0, None, Wanted::Anything, is_added);
        return 1;
    };
    let wanted = lookup
        .probe
        .as_ref()
        .map_or(Wanted::Anything, |probe| wanted(&probe.wish, packed));
    for combination in &combinations {
        let keys = hash_keys(combination.iter().map(AsRef::as_ref));
        index.change(variant.0, Some(keys), wanted, is_added);
    }
    combinations.len()
}
