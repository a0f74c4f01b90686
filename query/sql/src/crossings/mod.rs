//! `crossings` on one worker: the keys of its share, and the regions that each is in.
//!
//! Every event is an instant, and has one key. So the share that has the key gives that instant's whole result, and the
//! others keep silent. A snapshot has a part from each share, and a share of a later job takes its own keys from them all.

mod regions;
mod sides;

use crate::groups::{Key, spilled_bytes};
use crate::items::{Item, WaitingItems};
use crate::row::write_term;
use crate::tables::{Statics, TableVersion};
use gridtide_cells::expression::{Value, point_of};
use gridtide_instants::{
    Archive, Budget, Evaluator, Failure, Instant, Items, Kept, Pause, Schedule, Start, check_result_bytes, guarded,
    keep, share_of,
};
use gridtide_language::sql::{Crossings, SqlQuery};
use gridtide_model::{GraphResult, Millis, ResultKind, TimeWriter, WindowSize};
use gridtide_rdf::Table;
use hashbrown::HashMap;
use regions::Regions;
use serde::{Deserialize, Serialize};
use sides::{Event, Side, Sides};

/// Silent keys are looked for once in this many positions, or once for each key if there are more.
const LEAST_POSITIONS_PER_SWEEP: u64 = 4096;

/// A key with the names of its regions, which mean the same under any version of the table.
#[derive(Serialize, Deserialize)]
struct NamedKey {
    key: Key,
    sides: Sides,
    /// One for each of the sides.
    names: Vec<Value>,
}

pub struct CrossingsEvaluator {
    rules: Crossings,
    table_version: TableVersion,
    regions: Regions,
    keys: HashMap<Key, Sides>,
    /// What the keys take besides their own size.
    heap_bytes: usize,
    start: Start,
    /// The number of the first item that has not been looked at.
    next: u64,
    /// How many positions have been taken, and how many must have been when silent keys are next looked for.
    taken: u64,
    sweep_at: u64,
    /// The regions that cover the latest position, and what that position has caused.
    here: Vec<u32>,
    events: Vec<(Event, u32)>,
    /// The key of those events.
    key: Key,
    /// The terms of a result, as a row has them.
    terms: Vec<u8>,
    times: TimeWriter,
    max_bytes: usize,
    context: (),
}

impl CrossingsEvaluator {
    pub fn new(query: &SqlQuery, rules: &Crossings, start: &Start, budget: Budget) -> CrossingsEvaluator {
        CrossingsEvaluator {
            rules: rules.clone(),
            table_version: TableVersion::new(query, start),
            regions: Regions::new(&query.tables[0], &rules.name),
            keys: HashMap::new(),
            heap_bytes: 0,
            start: *start,
            next: 0,
            taken: 0,
            sweep_at: LEAST_POSITIONS_PER_SWEEP,
            here: Vec::new(),
            events: Vec::new(),
            key: Key::new(),
            terms: Vec::new(),
            times: TimeWriter::default(),
            max_bytes: budget.bytes,
            context: (),
        }
    }

    /// Gives the evaluator some rows of a version of its table.
    pub fn supply_part(&mut self, statics: &Statics) -> Kept {
        let mut versions = statics.values().flat_map(|table| &table.versions);
        let mut keys = Vec::new();
        if versions.any(|version| version.is_whole) {
            keys = self.take_named_keys();
            self.regions.clear();
        }
        guarded(|| self.regions.take(statics))?;
        self.put_named_keys(keys);
        self.check_memory(self.regions.bytes())
    }

    /// Completes a version of the table, after any parts of it.
    pub fn finish_supply(&mut self, version: u64) -> Kept {
        self.table_version.supplied = Some(version);
        guarded(|| self.regions.finish())
    }

    /// The version of the table that was last completed.
    pub fn statics(&self) -> Option<u64> {
        self.table_version.supplied
    }

    fn check_memory(&self, bytes: usize) -> Kept {
        if bytes > self.max_bytes {
            return Err(Failure(format!(
                "its regions and keys need more than its budget of {} MB of memory on one worker; shorten `forget`, \
                 add workers, or raise --query-memory",
                self.max_bytes as f64 / 1e6
            )));
        }
        Ok(())
    }

    /// In order of key, so that a snapshot is the same in every run of a simulation.
    fn take_named_keys(&mut self) -> Vec<NamedKey> {
        let with_names = |(key, sides): (Key, Sides)| {
            let names = sides.list.iter().map(|side| self.regions.name(side.region).clone());
            let names = names.collect();
            NamedKey { key, sides, names }
        };
        let mut keys: Vec<NamedKey> = self.keys.drain().map(with_names).collect();
        keys.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        self.heap_bytes = 0;
        keys
    }

    fn put_named_keys(&mut self, keys: Vec<NamedKey>) {
        for NamedKey { key, mut sides, names } in keys {
            for (side, name) in sides.list.iter_mut().zip(names) {
                side.region = self.regions.number_of(name);
            }
            sides.list.sort_unstable_by_key(|side| side.region);
            self.heap_bytes += spilled_bytes(&key) + spilled_sides(&sides);
            self.keys.insert(key, sides);
        }
    }

    #[inline]
    fn take_position(&mut self, Item { key, mut values, .. }: Item, time: Millis) {
        let longitude = Value::decode(&mut values).unwrap_or_default();
        let latitude = Value::decode(&mut values).unwrap_or_default();
        let Some(point) = point_of(&longitude, &latitude) else {
            return;
        };
        self.regions.find(point, &mut self.here);
        if let Some(sides) = self.keys.get_mut(key) {
            self.heap_bytes -= spilled_sides(sides);
            if time - sides.last_seen < self.rules.forget {
                sides.step(time, &self.here, &self.rules, &mut self.events);
            } else {
                *sides = Sides::first(time, &self.here, &mut self.events);
            }
            self.heap_bytes += spilled_sides(sides);
        } else {
            let key = Key::from_slice(key);
            let sides = Sides::first(time, &self.here, &mut self.events);
            self.heap_bytes += spilled_bytes(&key) + spilled_sides(&sides);
            self.keys.insert(key, sides);
        }
        if !self.events.is_empty() {
            self.key = Key::from_slice(key);
        }
        self.taken += 1;
        if self.taken >= self.sweep_at {
            self.forget_silent_keys(time);
        }
    }

    /// This only frees memory. A silent key that is still here counts as new all the same.
    #[cold]
    fn forget_silent_keys(&mut self, time: Millis) {
        for (key, sides) in self
            .keys
            .extract_if(|_, sides| time - sides.last_seen >= self.rules.forget)
        {
            self.heap_bytes -= spilled_bytes(&key) + spilled_sides(&sides);
        }
        self.sweep_at = self.taken + LEAST_POSITIONS_PER_SWEEP.max(self.keys.len() as u64);
    }

    /// A row for each of the events: exits before entries, and each by name.
    fn encode_events(&mut self) -> Vec<u8> {
        self.events
            .sort_unstable_by_key(|(event, region)| (*event, self.regions.name(*region)));
        self.terms.clear();
        let key = Value::decode(&mut &self.key[..]).unwrap_or_default();
        write_term(&mut self.terms, &key, &mut self.times);
        for (_, region) in &self.events {
            write_term(&mut self.terms, self.regions.name(*region), &mut self.times);
        }
        let mut table = Table {
            width: 3,
            terms: Vec::with_capacity(self.events.len() + 3),
            cells: Vec::with_capacity(3 * self.events.len()),
            counts: vec![1; self.events.len()],
        };
        table.terms.extend(crate::row::terms_in(&self.terms));
        // A table numbers its terms from 1. The key is the first, the regions follow, and each kind of event comes last.
        for (row, (event, _)) in self.events.iter().enumerate() {
            if row == 0 || self.events[row - 1].0 != *event {
                table.terms.push(event.term());
            }
            let key_term = 1;
            let region_term = 2 + row as u32;
            let event_term = table.terms.len() as u32;
            table.cells.extend([key_term, region_term, event_term]);
        }
        table.encode()
    }
}

#[inline]
fn spilled_sides(sides: &Sides) -> usize {
    if sides.list.spilled() {
        sides.list.capacity() * size_of::<Side>()
    } else {
        0
    }
}

impl Evaluator for CrossingsEvaluator {
    type Items = WaitingItems;

    fn new_items(&self) -> WaitingItems {
        WaitingItems::default()
    }

    #[inline]
    fn context(&mut self) -> &mut () {
        &mut self.context
    }

    fn is_cumulative(&self) -> bool {
        true
    }

    #[inline]
    fn awaited_for(&mut self, instant: &Instant) -> Option<Pause> {
        self.table_version.awaited_for(instant)
    }

    #[inline]
    fn step_towards(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant, _: bool) -> Result<bool, Failure> {
        let items = &schedule.sources[0].items;
        items.check()?;
        self.events.clear();
        // The instant's event has one item at most.
        if self.next < instant.holds[0].end {
            self.take_position(items.at(self.next), instant.cursor.time);
            self.next += 1;
        }
        Ok(true)
    }

    #[inline]
    fn emit(&mut self, _: &Instant, is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        let mut result = GraphResult::default();
        if !is_wanted {
            result.kind = ResultKind::Baseline;
        } else if self.events.is_empty() {
            return Ok(None);
        } else {
            result.table = self.encode_events().into();
            check_result_bytes(result.table.len())?;
        }
        Ok(Some(result))
    }

    fn tidy(&mut self, schedule: &mut Schedule<WaitingItems>) -> Kept {
        let items = &mut schedule.sources[0].items;
        items.check()?;
        items.drop_before(self.next);
        self.check_memory(self.size(schedule).bytes)
    }

    fn work(&self) -> u64 {
        self.taken
    }

    fn size(&self, schedule: &Schedule<WaitingItems>) -> WindowSize {
        // The table of keys is about two thirds full.
        let keys = self.keys.len() * size_of::<(Key, Sides)>() * 3 / 2 + self.heap_bytes;
        WindowSize {
            held: self.taken,
            taken: self.taken,
            bytes: schedule.sources[0].bytes() + self.regions.bytes() + keys,
        }
    }

    /// Loading adds one part of a snapshot to those before. Between events, the shares' schedules differ only in how they
    /// number their items, so that of any part serves.
    fn archive(&mut self, schedule: &mut Schedule<WaitingItems>, archive: &mut Archive) -> Kept {
        schedule.sources[0].items.check()?;
        schedule.archive(archive)?;
        keep!(archive, self.next);
        let mut keys = if archive.is_loading() {
            Vec::new()
        } else {
            self.take_named_keys()
        };
        let kept = archive.keep_each(&mut keys);
        keys.retain(|named| share_of(&named.key, self.start.shares) == self.start.share);
        self.put_named_keys(keys);
        kept
    }
}

/// The result at one instant, if there is one, from what any of `shares` runners have reported for it.
pub fn gather_crossings(parts: &[GraphResult], shares: usize) -> Option<GraphResult> {
    // Every share reports its baseline, so one that has not is still catching up.
    let is_whole = |first: &&GraphResult| first.kind != ResultKind::Baseline || parts.len() == shares;
    parts.first().filter(is_whole).cloned()
}
