//! Finds the variants whose values a row may fit. A look-up may give too many variants, but misses none.

use crate::dictionary::{Marks, TermId};
use crate::expression::{Number, equality_key};
use crate::plan::{Key, Lookup, Wish};
use crate::rows::as_rows;
use crate::{order, variant};
use foldhash::HashMap;
use gridtide_instants::{Archive, Kept};
use gridtide_rdf::Term;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::collections::hash_map::Entry as MapEntry;
use std::ops::RangeInclusive;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A piece of text is filed by at most this many of its first bytes.
const MAX_TEXT_BYTES: usize = 64;
/// A variant with several lists is filed under each combination of their terms, up to this many more than its longest has.
const MAX_COMBINATIONS: usize = 1024;
/// Comparing with a float first rounds the other number to one, which moves it by less than this share.
const ROUNDING: f64 = 1e-6;
const ENTRY_BYTES: usize = 56;

/// How a variant is filed among those with the same keys.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Filing {
    /// Its keys are too many, so any row may fit.
    Unkeyed,
    /// Any row with its keys may fit.
    Always,
    /// By its lower bound.
    From,
    /// By its upper bound.
    UpTo,
    /// By its lower bound, among the ranges whose width has this many bits.
    Between(u8),
    /// By a text of this length.
    Text(u8),
}

impl Filing {
    /// A hash for all entries that have these keys and are filed in this way. `text` is empty but for [`Filing::Text`].
    fn slot(self, keys: u64, text: &[u8]) -> u64 {
        let seed = match self {
            Filing::Unkeyed => 0,
            Filing::Always => return keys,
            Filing::From => keys ^ 1,
            Filing::UpTo => keys ^ 2,
            Filing::Text(_) => keys ^ 3,
            Filing::Between(bits) => keys ^ (4 + u64::from(bits)),
        };
        xxh3_64_with_seed(text, seed)
    }
}

/// Entries sort by these fields in turn, so the variants in a range of places are next to each other.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    slot: u64,
    place: u64,
    variant: u32,
}

/// A hash of the terms in a row's key columns, or of those that a variant wants there.
pub(super) fn hash_keys<'a>(terms: impl IntoIterator<Item = &'a str>) -> u64 {
    terms
        .into_iter()
        .fold(0, |hash, term| xxh3_64_with_seed(term.as_bytes(), hash))
}

/// Each combination of terms that a variant wants in the key columns. None if there are too many.
pub(super) fn wanted_keys<'a>(keys: &[Key], packed: &'a str) -> Option<Vec<Vec<Cow<'a, str>>>> {
    let mut combinations = vec![Vec::with_capacity(keys.len())];
    let mut longest_list = 0;
    for key in keys {
        let mut choices: Vec<Cow<str>> = match key {
            Key::Term(position) => vec![variant::value(packed, *position).into()],
            Key::Variant(positions) => vec![variant::narrowed(packed, positions).into()],
            Key::AnyOf(position) => variant::values(variant::value(packed, *position))
                .map(equality_key)
                .collect(),
        };
        choices.sort_unstable();
        choices.dedup();
        longest_list = longest_list.max(choices.len());
        if combinations.len() * choices.len() > longest_list + MAX_COMBINATIONS {
            return None;
        }
        let mut longer = Vec::with_capacity(combinations.len() * choices.len());
        for combination in &combinations {
            for choice in &choices {
                longer.push([&combination[..], std::slice::from_ref(choice)].concat());
            }
        }
        combinations = longer;
    }
    Some(combinations)
}

/// Maps a number to an integer, so that the integers are in the same order as the numbers.
fn ordered(number: f64) -> u64 {
    if number.is_sign_negative() {
        !number.to_bits()
    } else {
        number.to_bits() | 1 << 63
    }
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

/// How a variant is filed, with its text and its place.
fn filing_of<'a>(wish: Option<&Wish>, packed: &'a str) -> (Filing, &'a [u8], u64) {
    let place_of = |position: &Option<usize>| Some(ordered(magnitude(variant::value(packed, (*position)?))?.0));
    match wish {
        None => (Filing::Always, &[], 0),
        Some(Wish::Prefix(position) | Wish::Part(position)) => {
            let text = Term::of(variant::value(packed, *position)).value().as_bytes();
            match text.len().min(MAX_TEXT_BYTES) {
                0 => (Filing::Always, &[], 0),
                length => (Filing::Text(length as u8), &text[..length], 0),
            }
        }
        Some(Wish::Between { lower, upper }) => match (place_of(lower), place_of(upper)) {
            (Some(lower), Some(upper)) => {
                let bits = u64::BITS - upper.saturating_sub(lower).leading_zeros();
                (Filing::Between(bits as u8), &[], lower)
            }
            (Some(lower), None) => (Filing::From, &[], lower),
            (None, Some(upper)) => (Filing::UpTo, &[], upper),
            (None, None) => (Filing::Always, &[], 0),
        },
    }
}

#[derive(Default)]
pub(super) struct VariantIndex {
    entries: BTreeSet<Entry>,
    /// How many entries each slot has. Most rows fit no variant, and a hash table says so soonest.
    slots: HashMap<u64, u32>,
    /// Each filing that has ever been used.
    filings: BTreeSet<Filing>,
}

/// What a row is looked up by.
pub(super) struct Sought<'a> {
    /// See [`hash_keys`].
    pub keys: u64,
    /// The term in the probe's column, or else empty.
    pub probed: &'a str,
    /// The search ends once it has found this many variants.
    pub limit: usize,
}

impl VariantIndex {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds a variant or removes it, and returns how many entries that took. `packed` is its text.
    pub fn change(&mut self, lookup: &Lookup, variant: TermId, packed: &str, is_added: bool) -> usize {
        let Some(combinations) = wanted_keys(&lookup.keys, packed) else {
            self.change_entry(Filing::Unkeyed, Filing::Unkeyed.slot(0, &[]), 0, variant, is_added);
            return 1;
        };
        let (filing, text, place) = filing_of(lookup.probe.as_ref().map(|probe| &probe.wish), packed);
        for combination in &combinations {
            let keys = hash_keys(combination.iter().map(AsRef::as_ref));
            self.change_entry(filing, filing.slot(keys, text), place, variant, is_added);
        }
        combinations.len()
    }

    fn change_entry(&mut self, filing: Filing, slot: u64, place: u64, variant: TermId, is_added: bool) {
        let entry = Entry {
            slot,
            place,
            variant: variant.0,
        };
        if is_added {
            self.filings.insert(filing);
            *self.slots.entry(slot).or_default() += u32::from(self.entries.insert(entry));
        } else if self.entries.remove(&entry)
            && let MapEntry::Occupied(mut count) = self.slots.entry(slot)
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    /// Puts the variants that may want a row into `found`, each once. Returns how many slots were looked at.
    pub fn find(&self, wish: Option<&Wish>, sought: &Sought, found: &mut Vec<TermId>) -> usize {
        found.clear();
        let mut looks = 0;
        let mut look = |filing: Filing, text: &[u8], places: RangeInclusive<u64>| {
            looks += 1;
            let slot = filing.slot(sought.keys, text);
            if self.slots.contains_key(&slot) {
                let entry = |place: u64, variant: u32| Entry { slot, place, variant };
                let entries = self
                    .entries
                    .range(entry(*places.start(), 0)..=entry(*places.end(), u32::MAX));
                found.extend(entries.take(sought.limit).map(|entry| TermId(entry.variant)));
                // A long text may have the same part any number of times.
                if found.len() > 2 * self.entries.len() {
                    drop_repeats(found);
                }
            }
        };
        let span = matches!(wish, Some(Wish::Between { .. }))
            .then(|| magnitude(sought.probed))
            .flatten();
        let span = span.map(|(size, margin)| (ordered(size - margin), ordered(size + margin)));
        for &filing in &self.filings {
            match (filing, span) {
                (Filing::Unkeyed | Filing::Always, _) => look(filing, &[], 0..=0),
                (Filing::From, Some((_, high))) => look(filing, &[], 0..=high),
                (Filing::UpTo, Some((low, _))) => look(filing, &[], low..=u64::MAX),
                (Filing::Between(bits), Some((low, high))) => {
                    let widest = 1u64.checked_shl(bits.into()).unwrap_or(u64::MAX);
                    look(filing, &[], low.saturating_sub(widest)..=high);
                }
                (Filing::From | Filing::UpTo | Filing::Between(_), None) => {}
                (Filing::Text(length), _) => {
                    let parts = Term::of(sought.probed).value().as_bytes().windows(length.into());
                    let count = if let Some(Wish::Prefix(_)) = wish {
                        1
                    } else {
                        usize::MAX
                    };
                    for part in parts.take(count) {
                        look(filing, part, 0..=0);
                    }
                }
            }
        }
        drop_repeats(found);
        looks
    }

    pub fn rows(&self) -> usize {
        as_rows(self.entries.len() * ENTRY_BYTES)
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep_each(&mut self.entries)?;
        archive.keep_each(&mut self.slots)?;
        archive.keep(&mut self.filings)
    }

    pub fn mark(&self, marks: &mut Marks) {
        for entry in &self.entries {
            marks.mark([&TermId(entry.variant)]);
        }
    }
}

fn drop_repeats(variants: &mut Vec<TermId>) {
    variants.sort_unstable_by_key(|variant| variant.0);
    variants.dedup();
}
