//! The groups of one share: their keys, their events in each scan, and their aggregates.
//!
//! A group has a *slot*, which is its place in a few flat arrays. Windows remember the slot, so an event leaves its group
//! without a look-up.

use crate::aggregate::State;
use crate::row::Copies;
use crate::sharing::Argument;
use foldhash::fast::RandomState;
use gridtide_cells::expression::{Inputs, Value};
use gridtide_cells::regions::{Coord, Location};
use gridtide_instants::{Archive, Kept};
use gridtide_language::graph::Extent;
use gridtide_language::sql::{AggregateFunction, Figure, Route, SqlQuery};
use gridtide_model::{Decimal, same_bytes};
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::hash::BuildHasher;
use std::sync::Arc;

/// Encoded values. Two cells, or a hexagon and a number, fit in place.
pub(crate) type Key = SmallVec<[u8; 24]>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Slot(u32);

/// The group with the empty key, in a query that has one. It is there even with no events.
const KEYLESS: Slot = Slot(0);

/// Each event looks at two groups far apart, so a group is kept within one line of the processor's cache.
#[derive(Default, Serialize, Deserialize)]
#[repr(align(64))]
struct Group {
    key: Key,
    /// In all scans together.
    events: u64,
    is_in_use: bool,
    #[serde(skip)]
    hash: u64,
    /// Whether the slot is among the changed.
    #[serde(skip)]
    has_changed: bool,
    /// The row that the group last gave its ranking.
    #[serde(skip)]
    row: Option<Box<Copies>>,
}

/// One aggregate of one scan.
#[derive(Clone, Copy)]
struct Measure {
    function: AggregateFunction,
    has_removals: bool,
}

pub(crate) struct Groups {
    /// The aggregates of all scans end to end, and where those of each scan begin.
    measures: Vec<Measure>,
    first_measures: Vec<usize>,
    /// Whether the query has no key, or has a scan that is a single row.
    has_keyless: bool,
    /// A bit for each scan that is a single row. Every group sees the keyless group's figures for those.
    single_rows: u32,
    hasher: RandomState,
    by_key: HashTable<Slot>,
    groups: Vec<Group>,
    /// For each slot in turn, a count for each scan. It is empty if there is one scan, whose count the group has.
    events: Vec<u64>,
    /// For each slot in turn, a state for each measure.
    states: Vec<State>,
    free: Vec<Slot>,
    /// The slots whose figures may differ from those that their rows were made of.
    changed: Vec<Slot>,
    /// What long keys and the states take besides their own size.
    heap_bytes: isize,
    row_bytes: usize,
    /// For a member of a template: what it has for the parameters among the figures.
    arguments: Arc<[Argument]>,
}

impl Groups {
    pub fn new(query: &SqlQuery) -> Groups {
        Groups::with_arguments(query, Arc::default())
    }

    pub fn with_arguments(query: &SqlQuery, arguments: Arc<[Argument]>) -> Groups {
        let mut measures = Vec::new();
        let mut first_measures = Vec::new();
        let mut single_rows = 0;
        for (scan, window) in query.scans.iter().zip(&query.windows) {
            let has_removals =
                scan.latest_by.is_some() || scan.joins.is_some() || !matches!(window.extent, Extent::All { .. });
            single_rows |= u32::from(scan.route == Route::ToAll) << first_measures.len();
            first_measures.push(measures.len());
            measures.extend(scan.aggregates.iter().map(|function| Measure {
                function: *function,
                has_removals,
            }));
        }
        let mut groups = Groups {
            measures,
            first_measures,
            has_keyless: query.key_width == 0 || single_rows != 0,
            single_rows,
            hasher: RandomState::default(),
            by_key: HashTable::new(),
            groups: Vec::new(),
            events: Vec::new(),
            states: Vec::new(),
            free: Vec::new(),
            changed: Vec::new(),
            heap_bytes: 0,
            row_bytes: 0,
            arguments,
        };
        if groups.has_keyless {
            let slot = groups.slot_for(&[]);
            groups.note_change(slot);
        }
        groups
    }

    /// The slot of the group with this key. A new group must be given an event at once.
    #[inline(always)]
    pub fn slot_for(&mut self, key: &[u8]) -> Slot {
        let hash = self.hasher.hash_one(key);
        if let Some(slot) = self
            .by_key
            .find(hash, |slot| same_bytes(&self.groups[slot.0 as usize].key, key))
        {
            return *slot;
        }
        let slot = self.free.pop().unwrap_or_else(|| self.add_slot());
        let group = &mut self.groups[slot.0 as usize];
        // Writing in place saves a copy, unless the last key was long and its memory should go.
        if group.key.spilled() {
            group.key = Key::new();
        }
        group.key.clear();
        group.key.extend_from_slice(key);
        group.hash = hash;
        group.is_in_use = true;
        self.heap_bytes += spilled_bytes(&group.key) as isize;
        self.by_key
            .insert_unique(hash, slot, |slot| self.groups[slot.0 as usize].hash);
        slot
    }

    #[cold]
    fn add_slot(&mut self) -> Slot {
        self.groups.push(Group::default());
        if self.first_measures.len() > 1 {
            self.events.extend(self.first_measures.iter().map(|_| 0));
        }
        self.states.extend(
            self.measures
                .iter()
                .map(|measure| State::new(measure.function, measure.has_removals)),
        );
        Slot(self.groups.len() as u32 - 1)
    }

    /// Counts an event of a scan, with an argument for each of that scan's aggregates.
    #[inline]
    pub fn insert<'a>(&mut self, slot: Slot, scan: usize, arguments: impl Iterator<Item = &'a Value>) {
        let index = slot.0 as usize;
        self.groups[index].events += 1;
        if let Some(events) = self.events.get_mut(index * self.first_measures.len() + scan) {
            *events += 1;
        }
        for (argument, measure) in arguments.zip(self.first_measures[scan]..) {
            let state = &mut self.states[index * self.measures.len() + measure];
            self.heap_bytes += state.insert(self.measures[measure].function, argument);
        }
        self.note_change(slot);
    }

    /// Undoes an [`insert`](Groups::insert).
    #[inline]
    pub fn remove<'a>(&mut self, slot: Slot, scan: usize, arguments: impl Iterator<Item = &'a Value>) {
        let index = slot.0 as usize;
        self.groups[index].events -= 1;
        if let Some(events) = self.events.get_mut(index * self.first_measures.len() + scan) {
            *events -= 1;
        }
        for (argument, measure) in arguments.zip(self.first_measures[scan]..) {
            self.heap_bytes += self.states[index * self.measures.len() + measure].remove(argument);
        }
        if !self.free_if_spent(slot) {
            self.note_change(slot);
        }
    }

    #[inline]
    fn note_change(&mut self, slot: Slot) {
        let group = &mut self.groups[slot.0 as usize];
        if !group.has_changed {
            group.has_changed = true;
            self.changed.push(slot);
        }
    }

    /// Frees a group that has no event and no row, and tells whether it did. Its states are then as new.
    #[inline]
    pub fn free_if_spent(&mut self, slot: Slot) -> bool {
        let group = &mut self.groups[slot.0 as usize];
        if group.events > 0 || group.row.is_some() || self.has_keyless && slot == KEYLESS {
            return false;
        }
        group.is_in_use = false;
        self.heap_bytes -= spilled_bytes(&group.key) as isize;
        let entry = self.by_key.find_entry(group.hash, |other| other.0 == slot.0);
        entry.ok().expect("a group in use is in the table").remove();
        self.free.push(slot);
        true
    }

    /// A group that has changed since it was last given here, with its figures up to date.
    #[inline]
    pub fn next_changed(&mut self) -> Option<Slot> {
        loop {
            let slot = self.changed.pop()?;
            let index = slot.0 as usize;
            self.groups[index].has_changed = false;
            if !self.groups[index].is_in_use {
                continue;
            }
            for (measure, state) in self
                .measures
                .iter()
                .zip(&mut self.states[index * self.measures.len()..])
            {
                self.heap_bytes += state.settle(measure.function);
            }
            if self.single_rows != 0 && slot == KEYLESS {
                for other in self.slots().into_iter().filter(|other| *other != KEYLESS) {
                    self.note_change(other);
                }
            }
            return Some(slot);
        }
    }

    pub fn note_all_changed(&mut self) {
        for slot in self.slots() {
            self.note_change(slot);
        }
    }

    /// The slots in use.
    pub fn slots(&self) -> Vec<Slot> {
        let numbered = self.groups.iter().zip(0..);
        numbered
            .filter(|(group, _)| group.is_in_use)
            .map(|(_, index)| Slot(index))
            .collect()
    }

    /// What a pass over all groups costs.
    pub fn capacity(&self) -> usize {
        self.groups.len()
    }

    pub fn key(&self, slot: Slot) -> &[u8] {
        &self.groups[slot.0 as usize].key
    }

    #[inline]
    pub fn events(&self, slot: Slot) -> u64 {
        self.groups[slot.0 as usize].events
    }

    #[inline]
    pub fn row(&self, slot: Slot) -> Option<&Copies> {
        self.groups[slot.0 as usize].row.as_deref()
    }

    /// Gives a group another row, or none, and returns the one that it had.
    #[inline]
    pub fn replace_row(&mut self, slot: Slot, row: Option<Copies>) -> Option<Copies> {
        let bytes = |row: &Option<Copies>| row.as_ref().map_or(0, |copies| copies.row.memory());
        self.row_bytes += bytes(&row);
        let old = std::mem::replace(&mut self.groups[slot.0 as usize].row, row.map(Box::new)).map(|old| *old);
        self.row_bytes -= bytes(&old);
        old
    }

    /// A group's figures, as the inputs of expressions that number them as `figures` does.
    #[inline]
    pub fn figures<'a>(&'a self, slot: Slot, figures: &'a [Figure]) -> Figures<'a> {
        Figures {
            groups: self,
            index: slot.0 as usize,
            figures,
        }
    }

    /// About the memory of the groups in use, with their rows.
    pub fn bytes(&self) -> usize {
        let per_group =
            size_of::<Group>() + 8 + 8 * self.first_measures.len() + size_of::<State>() * self.measures.len();
        (self.by_key.len() * per_group + self.row_bytes).saturating_add_signed(self.heap_bytes)
    }

    /// Rows are not kept. After loading, every group has changed and so makes its row anew.
    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.heap_bytes)?;
        archive.keep_each(&mut self.groups)?;
        archive.keep_each(&mut self.events)?;
        archive.keep_each(&mut self.states)?;
        archive.keep_each(&mut self.free)?;
        if archive.is_loading() {
            self.changed.clear();
            self.by_key.clear();
            for slot in self.slots() {
                let group = &mut self.groups[slot.0 as usize];
                group.hash = self.hasher.hash_one(&group.key[..]);
                self.by_key
                    .insert_unique(group.hash, slot, |slot| self.groups[slot.0 as usize].hash);
            }
            self.note_all_changed();
        }
        Ok(())
    }
}

/// What a key takes besides its own size.
#[inline]
pub(crate) fn spilled_bytes(key: &Key) -> usize {
    if key.spilled() { key.len() } else { 0 }
}

fn part_of(mut key: &[u8], place: usize) -> Value {
    let mut parts = std::iter::from_fn(|| Value::decode(&mut key));
    parts.nth(place).unwrap_or_default()
}

pub(crate) struct Figures<'a> {
    groups: &'a Groups,
    index: usize,
    figures: &'a [Figure],
}

impl Figures<'_> {
    fn argument(&self, input: usize) -> Option<&Argument> {
        let Figure::Parameter(number) = self.figures[input] else {
            return None;
        };
        Some(&self.groups.arguments[number])
    }

    /// The index of the group that has this scan's figures.
    #[inline(always)]
    fn index_for(&self, scan: usize) -> usize {
        let is_single_row = self.groups.single_rows & 1 << scan != 0;
        if is_single_row { KEYLESS.0 as usize } else { self.index }
    }

    #[inline(always)]
    fn events(&self, scan: usize) -> u64 {
        let groups = self.groups;
        let of_scan = groups
            .events
            .get(self.index_for(scan) * groups.first_measures.len() + scan);
        *of_scan.unwrap_or(&groups.groups[self.index].events)
    }
}

impl Inputs for Figures<'_> {
    #[inline(always)]
    fn number(&self, input: usize) -> Option<Decimal> {
        match self.figures[input] {
            Figure::Events(scan) => Some(Decimal::whole(self.events(scan) as i64)),
            _ => match self.get(input) {
                Value::Number(number) => Some(number),
                _ => None,
            },
        }
    }

    #[inline]
    fn get(&self, input: usize) -> Value {
        let groups = self.groups;
        match self.figures[input] {
            Figure::Events(scan) => Value::whole(self.events(scan) as i64),
            Figure::HasEvents(scan) => Value::Boolean(self.events(scan) > 0),
            Figure::Key(place) => part_of(&groups.groups[self.index].key, place),
            Figure::Aggregate { scan, number } => {
                let measure = groups.first_measures[scan] + number;
                let state = &groups.states[self.index_for(scan) * groups.measures.len() + measure];
                state.value(groups.measures[measure].function).unwrap_or_default()
            }
            Figure::Parameter(number) => groups.arguments[number].value(),
        }
    }

    fn locate(&self, input: usize, point: Coord) -> Option<Location> {
        self.argument(input)?.locate(point)
    }

    fn list(&self, input: usize) -> &[Value] {
        self.argument(input).map_or(&[], Argument::list)
    }
}

/// The figures of a group whose key is its whole row, as in a query without `GROUP BY`.
pub(crate) struct KeyAlone<'a> {
    pub key: &'a [u8],
    pub figures: &'a [Figure],
}

impl Inputs for KeyAlone<'_> {
    fn get(&self, input: usize) -> Value {
        match self.figures[input] {
            Figure::Key(place) => part_of(self.key, place),
            _ => Value::Null,
        }
    }

    fn number(&self, input: usize) -> Option<Decimal> {
        match self.get(input) {
            Value::Number(number) => Some(number),
            _ => None,
        }
    }
}
