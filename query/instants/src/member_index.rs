//! Finds the members of a query group whose constants a row may fit. A look-up may give too many, but misses none.
//!
//! A member is filed under a hash of the values that a row must equal, its *keys*, and by one more thing that it wants: a
//! piece of text, a range of numbers or an area. Ranges and areas are sorted into classes by their size, so that a look-up
//! need reach back only as far as the largest of a class is wide.

use crate::{Archive, Kept};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::collections::hash_map::Entry as MapEntry;
use std::ops::RangeInclusive;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A piece of text is filed by at most this many of its first bytes.
const MAX_TEXT_BYTES: usize = 64;
/// A member with several lists is filed under each combination of their items, up to this many more than its longest has.
const MAX_COMBINATIONS: usize = 1024;
/// Areas of one class lie in rows by their southern edge, and this many rows are as high as the class is large.
const ROWS_PER_AREA: f64 = 4.0;
/// An area counts as at least this share of its coordinates, so that the numbers of its rows are exact.
const LEAST_AREA: f64 = 1e-9;
const ENTRY_BYTES: usize = 56;

/// What a member wants of a row, besides its keys.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    Anything,
    Text(&'a [u8]),
    /// None is no bound.
    Range {
        lower: Option<f64>,
        upper: Option<f64>,
    },
    /// The least x and y, and the greatest.
    Area([f64; 2], [f64; 2]),
}

/// What a row has, besides its keys.
#[derive(Clone, Copy, Debug)]
pub enum Offered<'a> {
    Nothing,
    /// A text that must begin with the wanted one.
    Beginning(&'a [u8]),
    /// A text that may have the wanted one anywhere.
    Text(&'a [u8]),
    /// A number that is somewhere between these two.
    Number(f64, f64),
    Point([f64; 2]),
}

/// Each way to take one item of every list. None if there are too many.
pub fn combinations<T: Clone + Ord>(lists: impl IntoIterator<Item = Vec<T>>) -> Option<Vec<Vec<T>>> {
    let mut all = vec![Vec::new()];
    let mut longest_list = 0;
    for mut items in lists {
        items.sort_unstable();
        items.dedup();
        longest_list = longest_list.max(items.len());
        if all.len() * items.len() > longest_list + MAX_COMBINATIONS {
            return None;
        }
        let mut longer = Vec::with_capacity(all.len() * items.len());
        for start in &all {
            for item in &items {
                longer.push([&start[..], std::slice::from_ref(item)].concat());
            }
        }
        all = longer;
    }
    Some(all)
}

/// How a member is filed among those with the same keys.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Filing {
    /// The member has no keys that can be hashed, so any row may fit.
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
    /// By its row and its least x, among the areas that are at most √2 to this power wide and high.
    Area(i8),
}

impl Filing {
    /// A hash for all entries that have these keys and are filed in this way. `detail` is a text, or the row of an area.
    fn slot(self, keys: u64, detail: &[u8]) -> u64 {
        let seed = match self {
            Filing::Unkeyed => 0,
            Filing::Always => return keys,
            Filing::From => keys ^ 1,
            Filing::UpTo => keys ^ 2,
            Filing::Text(_) => keys ^ 3,
            Filing::Between(bits) => keys ^ (0x100 + u64::from(bits)),
            Filing::Area(class) => keys ^ (0x200 + u64::from(class.cast_unsigned())),
        };
        xxh3_64_with_seed(detail, seed)
    }
}

fn size_of_class(class: i8) -> f64 {
    let odd_factor = if class % 2 == 0 { 1.0 } else { std::f64::consts::SQRT_2 };
    2f64.powi(class.div_euclid(2).into()) * odd_factor
}

/// None if the area is larger than any class.
fn class_of(least: [f64; 2], greatest: [f64; 2]) -> Option<i8> {
    let extent = |axis: usize| (greatest[axis] - least[axis]).max(least[axis].abs() * LEAST_AREA);
    // The margin covers all rounding.
    let size = extent(0).max(extent(1)) * 1.001;
    let class = (2.0 * size.log2()).ceil().max(i8::MIN.into());
    (class <= i8::MAX.into()).then_some(class as i8)
}

fn row_of(y: f64, class: i8) -> i64 {
    (y / size_of_class(class) * ROWS_PER_AREA).floor() as i64
}

/// Maps a number to an integer, so that the integers are in the same order as the numbers.
fn ordered(number: f64) -> u64 {
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

/// Entries sort by these fields in turn, so the members in a range of places are next to each other.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    slot: u64,
    place: u64,
    member: u32,
}

/// How a member is filed, its slot, and its place in that.
fn address(keys: Option<u64>, wanted: Wanted) -> (Filing, u64, u64) {
    let at = |filing: Filing, detail: &[u8], place: u64| (filing, filing.slot(keys.unwrap_or(0), detail), place);
    match wanted {
        _ if keys.is_none() => at(Filing::Unkeyed, &[], 0),
        Wanted::Text(text) if !text.is_empty() => {
            let length = text.len().min(MAX_TEXT_BYTES);
            at(Filing::Text(length as u8), &text[..length], 0)
        }
        Wanted::Range {
            lower: Some(lower),
            upper: Some(upper),
        } => {
            let width = ordered(upper).saturating_sub(ordered(lower));
            at(
                Filing::Between((u64::BITS - width.leading_zeros()) as u8),
                &[],
                ordered(lower),
            )
        }
        Wanted::Range { lower: Some(lower), .. } => at(Filing::From, &[], ordered(lower)),
        Wanted::Range { upper: Some(upper), .. } => at(Filing::UpTo, &[], ordered(upper)),
        Wanted::Area(least, greatest) => match class_of(least, greatest) {
            Some(class) => at(
                Filing::Area(class),
                &row_of(least[1], class).to_le_bytes(),
                ordered(least[0]),
            ),
            None => at(Filing::Always, &[], 0),
        },
        Wanted::Anything | Wanted::Text(_) | Wanted::Range { .. } => at(Filing::Always, &[], 0),
    }
}

#[derive(Default)]
pub struct MemberIndex {
    entries: BTreeSet<Entry>,
    /// How many entries each slot has. Most rows fit no member, and a hash table says so soonest.
    slots: HashMap<u64, u32>,
    /// Each filing that has ever been used.
    filings: BTreeSet<Filing>,
}

impl MemberIndex {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Files a member, which may be filed in other places too, or takes it out. With no `keys`, it is found for every row.
    pub fn change(&mut self, member: u32, keys: Option<u64>, wanted: Wanted, is_added: bool) {
        let (filing, slot, place) = address(keys, wanted);
        let entry = Entry { slot, place, member };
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

    /// Adds to `found` the members that may want a row: all of them, or at least `limit`. It then has each once, in
    /// order. Returns how many slots were looked at.
    pub fn find(&self, keys: u64, offered: Offered, limit: usize, found: &mut Vec<u32>) -> usize {
        let mut looks = 0;
        let mut look = |filing: Filing, detail: &[u8], places: RangeInclusive<u64>| {
            looks += 1;
            let slot = filing.slot(keys, detail);
            if self.slots.contains_key(&slot) {
                let entry = |place: u64, member: u32| Entry { slot, place, member };
                let entries = self
                    .entries
                    .range(entry(*places.start(), 0)..=entry(*places.end(), u32::MAX));
                found.extend(entries.take(limit).map(|entry| entry.member));
                // A long text may have the same part any number of times.
                if found.len() > 2 * self.entries.len() {
                    drop_repeats(found);
                }
            }
        };
        for &filing in &self.filings {
            match (filing, offered) {
                (Filing::Unkeyed | Filing::Always, _) => look(filing, &[], 0..=0),
                (Filing::From, Offered::Number(_, high)) => look(filing, &[], 0..=ordered(high)),
                (Filing::UpTo, Offered::Number(low, _)) => look(filing, &[], ordered(low)..=u64::MAX),
                (Filing::Between(bits), Offered::Number(low, high)) => {
                    let widest = 1u64.checked_shl(bits.into()).unwrap_or(u64::MAX);
                    look(filing, &[], ordered(low).saturating_sub(widest)..=ordered(high));
                }
                (Filing::Text(length), Offered::Beginning(text)) if text.len() >= length.into() => {
                    look(filing, &text[..length.into()], 0..=0);
                }
                (Filing::Text(length), Offered::Text(text)) => {
                    for part in text.windows(length.into()) {
                        look(filing, part, 0..=0);
                    }
                }
                (Filing::Area(class), Offered::Point([x, y])) => {
                    let size = size_of_class(class);
                    // There are more rows only where y is too large for any area of this class to lie.
                    for row in (row_of(y - size, class)..=row_of(y, class)).take(2 * ROWS_PER_AREA as usize) {
                        look(filing, &row.to_le_bytes(), ordered(x - size)..=ordered(x));
                    }
                }
                _ => {}
            }
        }
        drop_repeats(found);
        looks
    }

    /// Each member, as often as it is filed.
    pub fn members(&self) -> impl Iterator<Item = u32> {
        self.entries.iter().map(|entry| entry.member)
    }

    pub fn bytes(&self) -> usize {
        self.entries.len() * ENTRY_BYTES
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep_each(&mut self.entries)?;
        archive.keep_each(&mut self.slots)?;
        archive.keep(&mut self.filings)
    }
}

fn drop_repeats(members: &mut Vec<u32>) {
    members.sort_unstable();
    members.dedup();
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn it_misses_no_range_or_area_that_has_a_point_and_gives_few_others() {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(1);
        // How many members fitted, and how many were found.
        let mut totals = [0, 0];
        for round in 0..200 {
            let scale = 10f64.powi(rng.random_range(-6..7));
            let origin = scale * f64::from(rng.random_range(-2..2) * 1000);
            let mut point = || [(); 2].map(|()| origin + scale * f64::from(rng.random_range(-50..50)));
            let corners: Vec<[f64; 2]> = (0..300).map(|_| point()).collect();
            let points: Vec<[f64; 2]> = (0..30).map(|_| point()).collect();
            let far_corner = |number: usize| corners[number].map(|least| least + scale * (number % 12) as f64);
            let axes = 1 + round % 2;
            let wanted = |number: usize| match axes {
                1 => Wanted::Range {
                    lower: Some(corners[number][0]),
                    upper: Some(far_corner(number)[0]),
                },
                _ => Wanted::Area(corners[number], far_corner(number)),
            };
            let mut index = MemberIndex::default();
            for (numbers, is_added) in [(0..300, true), (250..300, false)] {
                for number in numbers {
                    index.change(number as u32, Some(7), wanted(number), is_added);
                }
            }
            for point in points {
                let offered = if axes == 1 {
                    Offered::Number(point[0], point[0])
                } else {
                    Offered::Point(point)
                };
                let mut found = Vec::new();
                index.find(7, offered, usize::MAX, &mut found);
                let has_point = |number: &usize| {
                    (0..axes).all(|axis| (corners[*number][axis]..=far_corner(*number)[axis]).contains(&point[axis]))
                };
                for number in (0..250).filter(has_point) {
                    assert!(found.contains(&(number as u32)), "{:?} {point:?}", wanted(number));
                    totals[0] += 1;
                }
                assert!(found.iter().all(|member| *member < 250));
                totals[1] += found.len();
            }
        }
        assert!(totals[0] > 10_000 && totals[1] < 3 * totals[0], "{totals:?}");
    }
}
